//! What a client can be told has gone wrong.

use crate::protocol::{Consistency, StatementId};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One variant for each error code of the native protocol that this server sends.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Server(String),
    #[error("{0}")]
    Protocol(String),
    #[error("{0}")]
    BadCredentials(String),
    #[error("Cannot achieve consistency level {consistency}")]
    Unavailable { consistency: Consistency, required: u32, alive: u32 },
    #[error("Operation failed - received 0 responses and 1 failures: {reason}")]
    ReadFailure { consistency: Consistency, reason: String },
    #[error("{0}")]
    Syntax(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Config(String),
    #[error("Keyspace {0} already exists")]
    KeyspaceExists(String),
    #[error("Table {0}.{1} already exists")]
    TableExists(String, String),
    #[error("Prepared query with ID {} not found: prepare it again", hex::encode(.0))]
    Unprepared(StatementId),
    /// Never sent: the request is planned and run again.
    #[error("the table was altered during the request")]
    Stale,
}

impl Error {
    pub(crate) fn unsupported(what: &str) -> Self {
        Self::Invalid(format!("larder does not support {what}"))
    }

    pub(crate) fn damaged(what: &str) -> Self {
        Self::Server(format!("a stored {what} is damaged, or was written by a later version"))
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::KeyTooLong { .. } => Self::Invalid(error.to_string()),
            _ => Self::Server(error.to_string()),
        }
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)*));
        }
    };
}

pub(crate) use {invalid, require};
