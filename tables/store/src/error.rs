//! What can go wrong.

use std::fmt::{self, Display, Formatter};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::MAX_KEY_BYTES;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("a table of that name exists")]
    Exists,
    #[error("the table, index or feed has been dropped")]
    Dropped,
    /// Another writer changed or claimed a row that this transaction writes.
    #[error("another write conflicts with this transaction")]
    Conflict,
    /// The row at `row_key` would have the entry `key`, which the row at `holder` has.
    #[error("the unique index {index} has that key already")]
    Duplicate { index: String, key: Vec<u8>, row_key: Vec<u8>, holder: Vec<u8> },
    #[error("{0}")]
    Refused(Refusal),
    #[error("a key of {bytes} bytes is over the limit of {MAX_KEY_BYTES}")]
    KeyTooLong { bytes: usize },
    #[error("the transaction has written more than {limit} bytes, a quarter of the memory budget")]
    TransactionTooLarge { limit: u64 },
    #[error("the changes at that position are past their retention")]
    Trimmed,
    #[error("the index was not complete when this read began")]
    IndexNotReady,
    /// Nothing was written. Deletes still work, and the rest does once there is room.
    #[error("the disk is full: only deletes are accepted until there is room")]
    DiskFull,
    /// The write may or may not be there after a restart, and no later one is accepted.
    #[error("writing to disk failed, so no write is accepted until a restart: {0}")]
    Failed(Arc<str>),
    #[error("stored data is damaged: {0}")]
    Damaged(Arc<str>),
    #[error("{} is in use by another process", .0.display())]
    InUse(PathBuf),
    #[error("{} has format {found}, from a later version; this one reads {known}", path.display())]
    LaterFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{} {reason}", path.display())]
    Unsuitable { path: PathBuf, reason: &'static str },
    #[error("the backup {0}")]
    BadBackup(&'static str),
    #[error("{0}")]
    Io(Arc<io::Error>),
    /// A front end broke one of the store's rules.
    #[error("internal error: {0}")]
    Misuse(&'static str),
}

impl Error {
    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::Damaged(what.to_string().into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<fjall::Error> for Error {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
                error.into()
            }
            fjall::Error::Poisoned => Self::Failed("a flush failed".into()),
            other => Self::damaged(format_args!("{other:?}")),
        }
    }
}

impl From<lsm_tree::Error> for Error {
    fn from(error: lsm_tree::Error) -> Self {
        fjall::Error::from(error).into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// A front end's own error, carried through the store and back.
#[derive(Clone, Debug)]
pub struct Refusal(Arc<dyn std::error::Error + Send + Sync>);

impl Refusal {
    pub fn new(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(error.into().into())
    }

    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.downcast_ref()
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
