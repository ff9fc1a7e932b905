//! A file that replaces another only once it is whole and synced.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Disk, DiskFile, FileError, OnFile, with_suffix};

/// Dropping it unpublished removes it.
pub struct Draft {
    disk: Arc<dyn Disk>,
    file: Arc<dyn DiskFile>,
    path: PathBuf,
    size: u64,
    is_published: bool,
}

impl Draft {
    /// Its name follows from `beside`, so one that a crash left behind is overwritten by the next.
    pub fn new(disk: &Arc<dyn Disk>, beside: &Path) -> Result<Self, FileError> {
        let path = with_suffix(beside, ".tmp");
        let file = disk.create(&path).on("create", &path)?;
        Ok(Self { disk: disk.clone(), file, path, size: 0, is_published: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &Arc<dyn DiskFile> {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.overwrite(bytes, self.size)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub fn overwrite(&self, bytes: &[u8], offset: u64) -> Result<(), FileError> {
        self.file.write_at(bytes, offset).on("write", &self.path)
    }

    /// After a failure, `target` is either the old file or the new one, whole.
    pub fn publish(mut self, target: &Path) -> Result<(), FileError> {
        self.file.sync().on("sync", &self.path)?;
        self.disk.rename(&self.path, target).on("replace", target)?;
        self.is_published = true;
        let dir = target.parent().expect("a file is in a directory");
        self.disk.sync_dir(dir).on("sync", dir)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            _ = self.disk.remove(&self.path);
        }
    }
}
