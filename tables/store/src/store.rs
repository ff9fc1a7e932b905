//! The store as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crate::catalog::Registry;
use crate::engine::{Engine, Folder, Tree};
use crate::upkeep::{self, Upkeep};
use crate::write::{Claims, Locks};
use crate::{
    AnyTable, Batch, Catalog, Clock, LockId, MAX_KEY_BYTES, Micros, Result, Row, Schema, Snapshot,
    SystemClock, Ticket, Transaction,
};

/// A folder of tables. Clones share it, and dropping the last one syncs and closes it.
///
/// Reads and writes run on the caller's thread. Only a [`Ticket`] is waited for.
#[derive(Clone)]
pub struct Store(Arc<Owner>);

#[derive(Clone)]
pub struct Options {
    /// For the cache and the write buffers together.
    pub memory_bytes: u64,
    /// With less than this free on the disk, only deletes are accepted.
    pub reserved_disk_bytes: u64,
    pub clock: Arc<dyn Clock>,
}

impl Default for Options {
    fn default() -> Self {
        Self { memory_bytes: 1 << 30, reserved_disk_bytes: 512 << 20, clock: Arc::new(SystemClock) }
    }
}

/// What the store's own threads share with its users.
pub(crate) struct Core {
    pub engine: Arc<Engine>,
    pub registry: Registry,
    pub locks: Locks,
    pub claims: Claims,
    pub upkeep: Upkeep,
}

struct Owner {
    core: Arc<Core>,
    /// The first syncs the journal. It is stopped last, since the others wait for it.
    threads: Vec<JoinHandle<()>>,
}

impl Store {
    /// Creates the folder if need be. One that is in use, or from a later version, is refused.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let engine = Arc::new(Engine::open(Folder::open(path.as_ref())?, &options)?);
        engine.folder.finish()?;
        let core = Arc::new(Core {
            registry: Registry::load(&engine)?,
            locks: Locks::new(),
            claims: Claims::default(),
            upkeep: Upkeep::new(options.reserved_disk_bytes),
            engine,
        });
        let mut owner = Owner { core, threads: Vec::new() };
        upkeep::start(&owner.core, &mut owner.threads)?;
        Ok(Self(Arc::new(owner)))
    }

    /// Whether the folder holds a store, so that opening it would not make a new one.
    pub fn exists(path: &Path) -> bool {
        Folder::holds_store(path)
    }

    /// A protocol's tables. Until this is called they are kept as they are, and nothing expires.
    pub fn catalog<S: Schema>(&self, protocol: &str) -> Result<Catalog<S>> {
        Catalog::open(self, protocol)
    }

    pub fn now(&self) -> Micros {
        self.core().engine.clock.now()
    }

    pub fn get(&self, table: &AnyTable, key: &[u8]) -> Result<Option<Row>> {
        self.snapshot().get(table, key)
    }

    /// Includes every commit that has returned, whether or not it is synced yet.
    pub fn snapshot(&self) -> Snapshot {
        self.core().snapshot()
    }

    /// Starts a batch that may write one row, or one partition if the table locks those.
    pub fn lock(&self, table: &AnyTable, key: &[u8]) -> Batch<'_> {
        self.lock_all([table.lock_id(key)])
    }

    /// Starts a batch that may write all of these. A thread must hold one batch at a time.
    pub fn lock_all(&self, ids: impl IntoIterator<Item = LockId>) -> Batch<'_> {
        Batch::new(self.core(), ids)
    }

    pub fn begin(&self) -> Transaction {
        Transaction::new(self.clone())
    }

    /// Whether an open transaction has written the row, and would fail if a batch did.
    pub fn is_claimed(&self, table: &AnyTable, key: &[u8]) -> bool {
        let claims = self.core().claims.0.lock();
        !claims.is_empty() && key.len() <= MAX_KEY_BYTES && claims.contains(&table.space().key(key))
    }

    /// Covers everything that can be read now.
    pub fn ticket(&self) -> Ticket {
        self.core().ticket()
    }

    /// Whether writes are accepted, or else why not.
    pub fn health(&self) -> Result<()> {
        let engine = &self.core().engine;
        engine.journal.check().and_then(|()| engine.check_room())
    }

    /// For files that need not survive a restart, which empties it.
    pub fn scratch_dir(&self) -> PathBuf {
        self.core().engine.folder.scratch()
    }

    pub fn memory_budget(&self) -> u64 {
        self.core().engine.budget.total_bytes
    }

    /// The size of the trees' files. The journal is not counted.
    pub fn disk_bytes(&self) -> u64 {
        Tree::ALL.iter().map(|tree| self.core().engine.tree(*tree).disk_space()).sum()
    }

    /// Does at once what the background would do soon: builds indexes, handles the rows that are
    /// due, trims feeds, and compacts a tree that is largely waste.
    pub fn catch_up(&self) -> Result<()> {
        upkeep::catch_up(self.core())
    }

    /// Writes the buffers out to the trees' files.
    pub fn flush(&self) -> Result<()> {
        Tree::ALL.into_iter().try_for_each(|tree| self.core().engine.flush(tree))
    }

    /// Rewrites all files, leaving out whatever is deleted, replaced, dropped or trimmed.
    pub fn compact(&self) -> Result<()> {
        upkeep::compact_all(self.core())
    }

    pub(crate) fn core(&self) -> &Core {
        &self.0.core
    }
}

impl Core {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { moment: self.engine.moment(), overlay: None }
    }

    pub fn ticket(&self) -> Ticket {
        self.engine.journal.ticket(self.engine.moment().seq)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.core.upkeep.stop();
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        while let Some(thread) = self.threads.pop() {
            if self.threads.is_empty() {
                self.core.engine.journal.close();
            }
            _ = thread.join();
        }
    }
}
