//! The little that larder asks of a file system, so that tests can make it fail.

mod real;
mod simulated;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use real::RealDisk;
pub use simulated::SimulatedDisk;

use crate::{FileError, OnFile, with_suffix};

/// Held until it is dropped, or the process ends.
pub type FileLock = Box<dyn Send + Sync>;

/// A file's contents are safe from a power loss only after [`DiskFile::sync`], and its name only
/// after [`Disk::sync_dir`].
pub trait Disk: Send + Sync {
    /// Makes an empty file, in the place of any that has this name.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    fn open(&self, path: &Path, writable: bool) -> io::Result<Arc<dyn DiskFile>>;
    fn exists(&self, path: &Path) -> io::Result<bool>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Does nothing if it exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Fails with `WouldBlock` if someone else holds it.
    fn lock(&self, path: &Path) -> io::Result<FileLock>;

    /// Claims a data file for this server, by a lock on a small file beside it.
    fn claim(&self, path: &Path) -> Result<FileLock, FileError> {
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => io::Error::new(
                error.kind(),
                "another server is using it; give each its own `dir`, or its own file names",
            ),
            _ => error,
        };
        self.lock(&with_suffix(path, ".lock")).map_err(explain).on("claim", path)
    }
}

pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// After a failure, any part of the bytes may have been written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// After a failure the unsynced bytes may be gone, even if a later call succeeds.
    fn sync(&self) -> io::Result<()>;
    /// Starts writing a range out, so that a later sync is short. Promises nothing.
    fn start_writeback(&self, _offset: u64, _len: u64) {}
}

/// Reads a file from an offset on.
pub struct FileReader {
    pub file: Arc<dyn DiskFile>,
    pub offset: u64,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}
