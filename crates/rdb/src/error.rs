//! Why a file or a payload cannot be read.

use std::{fmt, io};

/// A problem in a file, and where it is.
#[derive(Debug)]
pub struct Error {
    /// Where the record starts, in bytes from the start of the header.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("the data ends too early")]
    Truncated,
    #[error("the data is damaged: {0}")]
    Damaged(&'static str),
    #[error("the value of module type {0} is damaged: {1}")]
    DamagedModule(&'static str, &'static str),
    #[error("the checksum is wrong")]
    Checksum,
    #[error("RDB version {0} is not supported")]
    Version(u16),
    #[error("{0} is not supported")]
    Unsupported(Box<str>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[inline]
pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Problem::Damaged(otherwise)) }
}

impl Problem {
    pub(crate) fn at(self, offset: u64) -> Error {
        Error { offset, key: None, problem: self }
    }
}

impl Error {
    /// Whether the input ended before the file did.
    pub fn is_truncated(&self) -> bool {
        matches!(self.problem, Problem::Truncated)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_KEY_BYTES: usize = 1024;
        write!(formatter, "at offset {}", self.offset)?;
        if let Some(key) = &self.key {
            let shown = &key[..key.len().min(SHOWN_KEY_BYTES)];
            write!(formatter, ", key \"{}\"", shown.escape_ascii())?;
        }
        write!(formatter, ": {}", self.problem)
    }
}

impl std::error::Error for Error {}
