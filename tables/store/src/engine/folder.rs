//! The data folder: its lock, its format and its room.

use std::ffi::CString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{Error, FORMAT_VERSION, Result};

const FORMAT_FILE: &str = "FORMAT";
const FORMAT_WORDS: &str = "larder tables ";
/// Is there until the folder is whole, so that a crash while it is made leaves no doubt.
const UNFINISHED_FILE: &str = "UNFINISHED";
/// What that file holds during a restore, whose remains must not pass for an empty store.
const RESTORING: &[u8] = b"restore";
const ENGINE: &str = "engine";
const SCRATCH: &str = "scratch";

pub(crate) struct Folder {
    pub path: PathBuf,
    /// Locked for as long as it is open.
    handle: File,
    is_new: bool,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let mut folder = Self::lock(path)?;
        match fs::read(folder.path.join(FORMAT_FILE)) {
            Ok(format) => folder.check_format(&String::from_utf8_lossy(&format))?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            Err(_)
                if fs::read(folder.path.join(UNFINISHED_FILE)).is_ok_and(|it| it == RESTORING) =>
            {
                return Err(folder.unsuitable("holds a restore that did not finish; run it again"));
            }
            Err(_) => folder.begin(&[])?,
        }
        remove_folder(&folder.scratch())?;
        fs::create_dir(folder.scratch())?;
        Ok(folder)
    }

    pub fn for_restore(path: &Path) -> Result<Self> {
        let mut folder = Self::lock(path)?;
        if Self::holds_store(path) {
            return Err(folder.unsuitable("holds a table store already; restore into a new folder"));
        }
        folder.begin(RESTORING)?;
        Ok(folder)
    }

    /// Whether a server has ever finished starting there.
    pub fn holds_store(path: &Path) -> bool {
        path.join(FORMAT_FILE).exists()
    }

    fn lock(path: &Path) -> Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let (path, handle) = (path.canonicalize()?, File::open(path)?);
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(path.clone()),
            TryLockError::Error(error) => error.into(),
        })?;
        Ok(Self { path, handle, is_new: false })
    }

    fn check_format(&self, format: &str) -> Result<()> {
        match format.trim().strip_prefix(FORMAT_WORDS).and_then(|number| number.parse().ok()) {
            Some(FORMAT_VERSION) if self.engine().is_dir() => Ok(()),
            Some(FORMAT_VERSION) => Err(self.unsuitable("has lost its `engine` folder")),
            Some(found) if found > FORMAT_VERSION => {
                Err(Error::LaterFormat { path: self.path.clone(), found, known: FORMAT_VERSION })
            }
            _ => Err(self.unsuitable("has a FORMAT file that larder did not write")),
        }
    }

    fn begin(&mut self, purpose: &[u8]) -> Result<()> {
        let unfinished = self.path.join(UNFINISHED_FILE);
        if !unfinished.exists() {
            for entry in fs::read_dir(&self.path)? {
                if entry?.file_name() != "lost+found" {
                    return Err(self.unsuitable("is not empty, and holds no table store"));
                }
            }
        }
        let mut file = File::create(unfinished)?;
        file.write_all(purpose)?;
        file.sync_all()?;
        self.handle.sync_all()?;
        self.is_new = true;
        Ok(remove_folder(&self.engine())?)
    }

    /// Declares a new folder whole.
    pub fn finish(&self) -> Result<()> {
        if self.is_new {
            let unfinished = self.path.join(UNFINISHED_FILE);
            let mut file = File::create(&unfinished)?;
            writeln!(file, "{FORMAT_WORDS}{FORMAT_VERSION}")?;
            file.sync_all()?;
            fs::rename(unfinished, self.path.join(FORMAT_FILE))?;
            self.handle.sync_all()?;
            self.path.parent().map(|parent| File::open(parent)?.sync_all()).transpose()?;
        }
        Ok(())
    }

    fn unsuitable(&self, reason: &'static str) -> Error {
        Error::Unsuitable { path: self.path.clone(), reason }
    }

    pub fn engine(&self) -> PathBuf {
        self.path.join(ENGINE)
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let path = CString::new(self.path.as_os_str().as_bytes())?;
        let mut figures = MaybeUninit::<libc::statvfs>::uninit();
        // SAFETY: both pointers are valid for the call, which fills `figures` if it returns 0.
        let figures = unsafe {
            if libc::statvfs(path.as_ptr(), figures.as_mut_ptr()) != 0 {
                return Err(io::Error::last_os_error());
            }
            figures.assume_init()
        };
        Ok((u128::from(figures.f_bavail) * u128::from(figures.f_frsize)) as u64)
    }
}

impl Drop for Folder {
    /// Closing would not do while a child process, between its fork and its exec, shares the handle.
    fn drop(&mut self) {
        _ = self.handle.unlock();
    }
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}
