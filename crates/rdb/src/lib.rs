//! Redis's RDB format, and the other ways in which a value leaves the server whole: as a DUMP
//! payload, as commands, or as a digest. Nothing here knows locks, sockets or the time.

mod checksum;
mod commands;
pub mod digest;
mod error;
mod format;
mod lzf;
mod modules;
mod packed;
pub mod payload;
mod read;
mod value;
pub mod wrapped;
mod write;

pub use checksum::{Checksum, footer};
pub use commands::{RESTORE_MODULE, write_commands};
pub use error::{Error, Problem};
pub use format::{HEADER_LEN, Version, is_rdb};
pub use read::{Batch, Reader, Record};
pub use value::Value;
pub use write::{Drain, Writer};

/// Buffers start at this size, so that a small value makes none of them grow.
const USUAL_BYTES: usize = 1024;
