//! Reads RDB and AOF files into the keyspace.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use keyspace::{Db, Keyspace, Usage};
use parking_lot::Mutex;
use rdb::Record;
use scripting::OnConflict;
use storage::{FileError, FileReader, OnFile};

use super::{load_in_parallel, take_prefetched};
use crate::replay::{Damage, Replayer};
use crate::shared::{Gates, Shared};

const READ_BYTES: usize = 1 << 20;
const MAX_LOADERS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("cannot load {}: {problem}", path.display())]
    Contents { path: PathBuf, problem: String },
}

#[derive(Default)]
pub(super) struct Progress {
    pub started_at: AtomicI64,
    pub total_bytes: AtomicU64,
    pub loaded_bytes: AtomicU64,
    pub keys_loaded: AtomicU64,
    pub keys_expired: AtomicU64,
    logged_at: AtomicI64,
}

/// What to do with a key whose time has passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expired {
    Drop,
    /// A log follows, whose commands may still refer to it.
    Keep,
}

/// An RDB's AUX fields.
pub type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// What an RDB holds besides keys.
#[derive(Default)]
pub struct Loaded {
    pub fields: Fields,
    pub functions: Vec<Vec<u8>>,
    pub len: u64,
}

impl Shared {
    /// Refuses data commands with LOADING from here until [`Shared::end_loading`].
    pub fn begin_loading(&self, total_bytes: u64) {
        self.reset_load_progress(total_bytes);
        self.keyspace.set_hooks(keyspace::Hooks::LOADING, true);
        self.set_gates(Gates::LOADING, true);
    }

    pub fn reset_load_progress(&self, total_bytes: u64) {
        let (progress, now) = (&self.persistence.loading, self.keyspace.clock().unix_ms());
        [&progress.started_at, &progress.logged_at].iter().for_each(|time| time.store(now, SeqCst));
        [&progress.loaded_bytes, &progress.keys_loaded, &progress.keys_expired]
            .iter()
            .for_each(|count| count.store(0, SeqCst));
        progress.total_bytes.store(total_bytes, SeqCst);
    }

    pub fn end_loading(&self) {
        self.keyspace.set_hooks(keyspace::Hooks::LOADING, false);
        self.set_gates(Gates::LOADING, false);
    }

    /// Fails if the server is stopping.
    fn note_loaded(&self, bytes: u64) -> Result<(), String> {
        let (progress, now) = (&self.persistence.loading, self.keyspace.clock().unix_ms());
        let done = progress.loaded_bytes.fetch_add(bytes, SeqCst) + bytes;
        if now - progress.logged_at.load(SeqCst) >= 2000 {
            progress.logged_at.store(now, SeqCst);
            tracing::info!(
                "Loading: {} of {} MB",
                done >> 20,
                progress.total_bytes.load(SeqCst) >> 20
            );
        }
        if self.gates().contains(Gates::STOPPING) {
            Err("the server is stopping".into())
        } else {
            Ok(())
        }
    }

    /// Loads one RDB on all cores, and reads nothing past its end. Returns its fields and length.
    pub fn load_rdb(&self, input: impl BufRead, expired: Expired) -> Result<(Fields, u64), String> {
        let Loaded { fields, functions, len } =
            self.load_rdb_into(&self.keyspace, input, expired)?;
        let mut db = Db::new(self.keyspace.clone());
        db.wait_to_roam();
        self.load_functions(&functions, OnConflict::Refuse).map(|()| (fields, len))
    }

    /// Loads all or none. The token must be held.
    pub fn load_functions(
        &self,
        sources: &[Vec<u8>],
        on_conflict: OnConflict,
    ) -> Result<(), String> {
        let sources = Vec::from_iter(sources.iter().map(Vec::as_slice));
        let loaded =
            self.scripting.change(|engine| engine.libraries.load(&sources, on_conflict, None));
        loaded.map(drop).map_err(|failure| {
            format!("a function library fails: {}", failure.message.escape_ascii())
        })
    }

    /// Like [`Shared::load_rdb`], for any keyspace. The functions are left to the caller.
    pub fn load_rdb_into(
        &self,
        keyspace: &Arc<Keyspace>,
        input: impl BufRead,
        expired: Expired,
    ) -> Result<Loaded, String> {
        let (config, loaded) = (self.keyspace.config(), Mutex::new(Loaded::default()));
        let len = load_in_parallel(input, config.rdbchecksum, MAX_LOADERS, |mut batches| {
            let mut db = Db::new(keyspace.clone());
            batches.try_for_each(|batch| self.load_batch(&mut db, &batch, expired, &loaded))
        })?;
        self.terms.note_fields(&loaded.lock().fields);
        Ok(Loaded { len, ..loaded.into_inner() })
    }

    fn load_batch(
        &self,
        db: &mut Db,
        batch: &rdb::Batch,
        expired: Expired,
        loaded: &Mutex<Loaded>,
    ) -> Result<(), String> {
        db.refresh();
        let (config, progress) = (db.config().clone(), &self.persistence.loading);
        let mut keys = Vec::new();
        for record in batch.records(&config) {
            match record.map_err(|error| error.to_string())? {
                Record::Key { database, .. } if database as usize >= config.database_count() => {
                    return Err(format!(
                        "it has keys in database {database}, but `databases` is {}",
                        config.database_count()
                    ));
                }
                Record::Key { entry, .. }
                    if expired == Expired::Drop
                        && entry.deadline().is_some_and(|at| at < db.now()) =>
                {
                    progress.keys_expired.fetch_add(1, SeqCst);
                }
                Record::Key { database, entry, usage } => keys.push((database, entry, usage)),
                Record::Aux { name, value } => loaded.lock().fields.push((name, value)),
                Record::Function(source) => loaded.lock().functions.push(source),
            }
        }
        progress.keys_loaded.fetch_add(keys.len() as u64, SeqCst);
        while let Some(some) = take_prefetched(db, &mut keys) {
            for (database, entry, usage) in some {
                insert(db, database, entry, usage)?;
                self.settle(db);
                if config.key_load_delay > 0 {
                    std::thread::sleep(Duration::from_micros(config.key_load_delay as u64));
                    self.note_loaded(0)?;
                }
            }
        }
        self.note_loaded(batch.len() as u64)
    }

    /// The fields at the head of an RDB file. Whatever is wrong with it is for the load to report.
    pub(super) fn peek_fields(&self, path: &Path) -> Option<Fields> {
        let file = self.persistence.disk.open(path, false).ok()?;
        let batch = rdb::Reader::new(BufReader::new(FileReader { file, offset: 0 }), false)
            .ok()?
            .next_batch()
            .ok()??;
        let field = |record| match record {
            Ok(Record::Aux { name, value }) => Some((name, value)),
            _ => None,
        };
        Some(batch.records(&self.keyspace.config()).map_while(field).collect())
    }

    pub(super) fn load_rdb_file(&self, path: &Path, expired: Expired) -> Result<Fields, LoadError> {
        let file = self.persistence.disk.open(path, false).on("open", path)?;
        let input = BufReader::with_capacity(READ_BYTES, FileReader { file, offset: 0 });
        let loaded = self.load_rdb(input, expired);
        loaded
            .map(|(fields, _)| fields)
            .map_err(|problem| LoadError::Contents { path: path.to_owned(), problem })
    }

    /// Loads one file of an AOF. Only the last that has data may be torn.
    pub(super) fn load_aof_file(
        &self,
        replayer: &mut Replayer,
        path: &Path,
        is_last: bool,
    ) -> Result<(), LoadError> {
        let refuse = |problem: String| LoadError::Contents { path: path.to_owned(), problem };
        let (disk, config) = (&self.persistence.disk, self.keyspace.config());
        let file = disk.open(path, false).on("open", path)?;
        let size = file.size().on("measure", path)?;
        let mut input = BufReader::with_capacity(READ_BYTES, FileReader { file, offset: 0 });
        let mut offset = 0;
        if rdb::is_rdb(input.fill_buf().on("read", path)?) {
            offset = self.load_rdb(&mut input, Expired::Keep).map_err(refuse)?.1;
        }

        replayer.select(0);
        let (mut buffer, mut unfinished) = (Vec::new(), 0);
        let damage = loop {
            // Reading as much again as is waiting keeps a huge transaction linear.
            let wanted = buffer.len().max(READ_BYTES) as u64;
            if input.by_ref().take(wanted).read_to_end(&mut buffer).on("read", path)? == 0 {
                break (!storage::is_torn(&buffer[unfinished..]))
                    .then(|| "a length runs past the end of the file".into());
            }
            // A power cut can leave zeros where the last writes should be.
            let zeros = buffer.iter().rev().take_while(|byte| **byte == 0).count();
            match replayer.feed(&buffer[..buffer.len() - zeros]) {
                Ok(progress) => {
                    buffer.drain(..progress.applied);
                    (offset, unfinished) =
                        (offset + progress.applied as u64, progress.parsed - progress.applied);
                    self.note_loaded(progress.applied as u64).map_err(refuse)?;
                }
                Err(Damage { at, problem }) => {
                    offset += at as u64;
                    break Some(problem);
                }
            }
        };

        let cut = size - offset;
        let (problem, may_cut) = match damage {
            _ if cut == 0 => return Ok(()),
            Some(problem) => (problem, cut <= config.aof_load_corrupt_tail_max_size),
            None if is_last => (
                "it ends within a command or a transaction, and `aof-load-truncated` is no".into(),
                config.aof_load_truncated,
            ),
            None => {
                ("it ends within a command or a transaction, and later files follow".into(), false)
            }
        };
        if !(may_cut && is_last) {
            return Err(refuse(format!("at offset {offset}, {problem}. The file is unchanged")));
        }
        tracing::warn!(
            "Cutting the last {cut} bytes from {}, which are not whole commands",
            path.display()
        );
        Ok(disk
            .open(path, true)
            .and_then(|file| file.truncate(offset).and_then(|()| file.sync()))
            .on("cut", path)?)
    }
}

fn insert(
    db: &mut Db,
    database: u32,
    entry: collections::Entry,
    usage: Option<Usage>,
) -> Result<(), String> {
    db.select(database);
    while db.lock_key(entry.key(), true).is_err() {
        std::thread::yield_now();
        db.renew_patience();
    }
    db.load(entry, usage).map_err(|entry| {
        db.unlock();
        format!("it has the key {} twice", resp::quote(entry.key()))
    })
}
