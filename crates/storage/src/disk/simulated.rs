//! A disk in memory that fails on demand, and loses at a power cut whatever was not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use fastrand::Rng;
use parking_lot::Mutex;

use super::{Disk, DiskFile, FileLock};

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    locks: BTreeMap<PathBuf, Weak<()>>,
    /// How many operations that change the disk there have been, and which of them fail.
    steps: usize,
    failing: std::ops::Range<usize>,
    is_full: bool,
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    /// As on Linux, a failed sync forgets the bytes that it could not write, and the next succeeds.
    forgotten: Vec<std::ops::Range<usize>>,
}

struct File(SimulatedDisk, usize);

impl SimulatedDisk {
    /// How many operations have changed the disk, or tried to.
    pub fn steps(&self) -> usize {
        self.0.lock().steps
    }

    pub fn fail_steps(&self, steps: std::ops::Range<usize>) {
        self.0.lock().failing = steps;
    }

    /// While it is full, no file can grow.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Every operation waits until `work` has returned.
    pub fn while_stalled<R>(&self, work: impl FnOnce() -> R) -> R {
        let _state = self.0.lock();
        work()
    }

    /// The disk as it might be found after a power cut now. Each unsynced name may or may not have
    /// changed, and any start of a file's unsynced end may have been written.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let (state, mut rng) = (self.0.lock(), Rng::with_seed(seed));
        let survivor = |contents: &Contents| {
            let mut bytes = contents.synced.clone();
            if let Some(end) = contents.bytes.strip_prefix(bytes.as_slice()) {
                bytes.extend_from_slice(&end[..rng.usize(..=end.len())]);
            }
            Contents { synced: bytes.clone(), bytes, forgotten: Vec::new() }
        };
        let files = state.files.iter().map(survivor).collect();
        let mut names = BTreeMap::new();
        for path in state.names.keys().chain(state.synced_names.keys()) {
            let version = if rng.bool() { &state.names } else { &state.synced_names };
            match version.get(path) {
                Some(&file) => names.insert(path.clone(), file),
                None => names.remove(path),
            };
        }
        Self(Arc::new(Mutex::new(State {
            files,
            synced_names: names.clone(),
            names,
            ..State::default()
        })))
    }

    /// The names of all its files.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.lock().names.keys().cloned().collect()
    }

    fn change<R>(&self, work: impl FnOnce(&mut State) -> io::Result<R>) -> io::Result<R> {
        let mut state = self.0.lock();
        state.step()?;
        work(&mut state)
    }
}

impl State {
    fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        match self.failing.contains(&(self.steps - 1)) {
            true => Err(io::Error::from_raw_os_error(libc::EIO)),
            false => Ok(()),
        }
    }
}

impl Disk for SimulatedDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.change(|state| {
            state.names.insert(path.to_owned(), state.files.len());
            state.files.push(Contents::default());
            Ok(Arc::new(File(self.clone(), state.files.len() - 1)) as Arc<dyn DiskFile>)
        })
    }

    fn open(&self, path: &Path, _writable: bool) -> io::Result<Arc<dyn DiskFile>> {
        let file = *self.0.lock().names.get(path).ok_or(ErrorKind::NotFound)?;
        Ok(Arc::new(File(self.clone(), file)))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0.lock().names.contains_key(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(|state| {
            let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
            state.names.insert(to.to_owned(), file);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(|state| state.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into()))
    }

    fn create_dir(&self, _path: &Path) -> io::Result<()> {
        self.change(|_| Ok(()))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.change(|State { names, synced_names, .. }| {
            synced_names.retain(|path, _| path.parent() != Some(dir));
            let inside = names.iter().filter(|(path, _)| path.parent() == Some(dir));
            synced_names.extend(inside.map(|(path, file)| (path.clone(), *file)));
            Ok(())
        })
    }

    fn lock(&self, path: &Path) -> io::Result<FileLock> {
        let mut state = self.0.lock();
        let holder = state.locks.entry(path.to_owned()).or_default();
        if holder.strong_count() > 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let lock = Arc::new(());
        *holder = Arc::downgrade(&lock);
        Ok(Box::new(lock))
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().files[self.1].bytes.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.0.0.lock();
        io::Read::read(
            &mut state.files[self.1].bytes.get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.0.lock();
        let outcome = match state.is_full {
            true => Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            false => state.step(),
        };
        let written = &bytes[..if outcome.is_ok() { bytes.len() } else { bytes.len() / 2 }];
        let (contents, range) =
            (&mut state.files[self.1].bytes, offset as usize..offset as usize + written.len());
        contents.resize(contents.len().max(range.end), 0);
        contents[range].copy_from_slice(written);
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.change(|state| {
            state.files[self.1].bytes.resize(size as usize, 0);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.0.lock();
        let outcome = state.step();
        let Contents { bytes, synced, forgotten } = &mut state.files[self.1];
        match outcome {
            Ok(()) => {
                synced.clone_from(bytes);
                for range in forgotten.iter() {
                    synced.iter_mut().take(range.end).skip(range.start).for_each(|byte| *byte = 0);
                }
            }
            Err(_) => forgotten.push(synced.len()..bytes.len()),
        }
        outcome
    }
}
