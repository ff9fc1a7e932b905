//! Files that survive a crash. Knows what order of writes, syncs and renames keeps them whole, and
//! nothing of what is in them.

mod aof_files;
mod disk;
mod draft;
mod manifest;
mod tail;

use std::io;
use std::path::{Path, PathBuf};

pub use aof_files::{AofFiles, BaseFormat};
pub use disk::{Disk, DiskFile, FileLock, FileReader, RealDisk, SimulatedDisk};
pub use draft::Draft;
pub use manifest::Manifest;
pub use tail::{is_torn, log_record};

/// A failure, with the file that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

pub trait OnFile<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError { action, path: path.to_owned(), source })
    }
}

/// `path` with more at the end of its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
