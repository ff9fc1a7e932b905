//! The parts of the server that larder's other roles share.

pub use crate::info::server::cpu_fields;
pub use crate::listen::Listeners;
pub use crate::process::{Process, log};
pub use crate::pubsub::confirm as confirm_subscription;
pub use crate::security::load_users;
pub use crate::tls::connector as tls_connector;
pub use crate::worker::PROTECTED_MODE;

/// `http-port`, for a role that reads redis.conf's options.
pub mod http {
    pub use crate::http::{open_port, refusal_of};
}
