//! The parts of the server that larder's other roles share.

pub use crate::handlers::auth::{NO_PASSWORD_SET, WRONG_PASSWORD};
pub use crate::handlers::client::{client_name, library_label};
pub use crate::handlers::connection::{Greeting, REDIS_VERSION};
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

/// The subcommands of ACL that do more than call into the `acl` crate.
pub mod acl_command {
    pub use crate::handlers::acl::{NO_FILE, categories, new_password, save_to, show_log};
}
