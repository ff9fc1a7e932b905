//! The reactor, through real sockets, on every backend that the machine allows.

mod closing;
mod input;
mod listeners;
mod mailbox;
mod output;
mod rig;
mod tls;
mod tls_settings;
