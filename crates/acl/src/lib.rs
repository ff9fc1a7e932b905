//! Users, their passwords, and what they may do. Knows nothing of connections, locks or the clock.

mod commands;
mod denial;
mod error;
mod file;
mod log;
mod password;
mod selector;
mod user;
mod users;

pub use denial::{Denial, Reason};
pub use error::{AclError, RuleError};
pub use log::{Context, Log, Refusal};
pub use password::generate_password;
pub use user::User;
pub use users::{DEFAULT_USER, Users};
