//! TLS for accepted connections, on rustls.

mod files;
mod resumption;
mod session;
mod settings;
mod subject;
mod suites;

pub(crate) use session::Session;
pub use settings::{ClientAuth, TlsAcceptor, TlsError, TlsSettings};
