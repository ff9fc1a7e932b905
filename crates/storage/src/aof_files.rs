//! The files of an AOF: a base, increments, and the manifest that names them.
//!
//! The manifest is the one thing that is ever replaced, and it names only files that are already
//! durable. When replacing it fails, either version may be the one on disk. So files are removed
//! only after it has succeeded, and no name is used twice.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::manifest::{Manifest, Part};
use crate::{Disk, DiskFile, Draft, FileError, FileLock, FileReader, OnFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseFormat {
    Rdb,
    Commands,
}

pub struct AofFiles {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    name: String,
    manifest: Manifest,
    /// The increment that follows the next base.
    newest: Option<Part>,
    last_base_seq: u64,
    last_increment_seq: u64,
    /// Files that only a manifest of unknown fate names.
    doubtful: Vec<Part>,
    _lock: FileLock,
}

impl AofFiles {
    /// Claims the files, and reads the manifest if there is one.
    pub fn open(disk: &Arc<dyn Disk>, dir: &Path, name: &str) -> Result<Self, FileError> {
        disk.create_dir(dir).on("create", dir)?;
        let parent = dir.parent().expect("the AOF's directory is in `dir`");
        disk.sync_dir(parent).on("sync", parent)?;
        let mut files = Self {
            _lock: disk.claim(&dir.join(name))?,
            disk: disk.clone(),
            dir: dir.to_owned(),
            name: name.to_owned(),
            manifest: Manifest::default(),
            newest: None,
            last_base_seq: 0,
            last_increment_seq: 0,
            doubtful: Vec::new(),
        };
        let path = files.manifest_path();
        if disk.exists(&path).on("look for", &path)? {
            files.manifest = read_manifest(&**disk, &path).on("read", &path)?;
        }
        files.last_base_seq = files.manifest.base.as_ref().map_or(0, |base| base.seq);
        files.last_increment_seq = files.manifest.increments.last().map_or(0, |last| last.seq);
        Ok(files)
    }

    /// What the manifest names, in the order of loading. Empty if there is no AOF yet.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.manifest.parts().map(|part| self.dir.join(&part.name)).collect()
    }

    /// The file to go on appending to after loading.
    pub fn last_increment(&self) -> Option<PathBuf> {
        self.manifest.increments.last().map(|part| self.dir.join(&part.name))
    }

    /// Makes a new increment. If it `continues` the present files, the manifest names it at once;
    /// if not, only together with the next base.
    pub fn start_increment(&mut self, continues: bool) -> Result<Arc<dyn DiskFile>, FileError> {
        self.last_increment_seq += 1;
        let part = self.part(self.last_increment_seq, "incr.aof");
        let path = self.dir.join(&part.name);
        let file = self.disk.create(&path).on("create", &path)?;
        self.doubtful.push(part.clone());
        file.sync().on("sync", &path)?;
        self.disk.sync_dir(&self.dir).on("sync", &self.dir)?;
        if continues {
            let mut manifest = self.manifest.clone();
            manifest.increments.push(part.clone());
            self.replace_manifest(manifest)?;
        }
        self.newest = Some(part);
        Ok(file)
    }

    /// The next base will have no increment after it.
    pub fn end_increments(&mut self) {
        self.newest = None;
    }

    pub fn draft_base(&self) -> Result<Draft, FileError> {
        Draft::new(&self.disk, &self.dir.join(&self.name))
    }

    /// Makes `draft` the base, followed by the newest increment alone.
    pub fn install_base(
        &mut self,
        draft: Draft,
        format: BaseFormat,
        keep_old: bool,
    ) -> Result<(), FileError> {
        self.last_base_seq += 1;
        let base = self.part(
            self.last_base_seq,
            if format == BaseFormat::Rdb { "base.rdb" } else { "base.aof" },
        );
        self.doubtful.push(base.clone());
        draft.publish(&self.dir.join(&base.name))?;
        let old = self.replace_manifest(Manifest {
            base: Some(base),
            increments: Vec::from_iter(self.newest.clone()),
        })?;
        for part in old.parts().chain(&std::mem::take(&mut self.doubtful)) {
            if !keep_old && self.manifest.parts().all(|needed| needed.name != part.name) {
                // One that stays costs only space.
                _ = self.disk.remove(&self.dir.join(&part.name));
            }
        }
        Ok(())
    }

    fn replace_manifest(&mut self, manifest: Manifest) -> Result<Manifest, FileError> {
        let path = self.manifest_path();
        let mut draft = Draft::new(&self.disk, &path)?;
        draft.append(manifest.to_text().as_bytes())?;
        draft.publish(&path)?;
        Ok(std::mem::replace(&mut self.manifest, manifest))
    }

    fn part(&self, seq: u64, ending: &str) -> Part {
        Part { name: format!("{}.{seq}.{ending}", self.name), seq }
    }

    fn manifest_path(&self) -> PathBuf {
        self.dir.join(format!("{}.manifest", self.name))
    }
}

fn read_manifest(disk: &dyn Disk, path: &Path) -> io::Result<Manifest> {
    let mut text = Vec::new();
    FileReader { file: disk.open(path, false)?, offset: 0 }.read_to_end(&mut text)?;
    Manifest::parse(&text).map_err(io::Error::other)
}
