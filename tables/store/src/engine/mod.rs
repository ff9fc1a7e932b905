//! The LSM engine: four trees under one journal, one order of commits, and the last commit's view.

mod folder;
mod journal;
mod merges;
mod moment;
mod space;
mod trees;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use fjall::{
    AbstractTree, AnyTree, Database, Keyspace, OwnedWriteBatch, PersistMode, SeqNo, Slice,
};
use parking_lot::{Mutex, RwLock};

pub(crate) use folder::Folder;
pub(crate) use journal::Journal;
pub use journal::Ticket;
pub(crate) use moment::{Bounds, Moment, Pairs};
pub(crate) use space::Space;
pub(crate) use trees::{Budget, Kept, Tree};

use crate::record::{Fields, Reader};
use crate::{Clock, Error, Options, Result};

/// In every tree, the space of the engine's own keys.
const OWN: Space = Space(0);
const SEQ_CEILING: &[u8] = b"ceiling";
/// How far the saved ceiling runs ahead of the commits, so that few of them need to raise it.
const CEILING_LEAD: u64 = 500_000;
/// About what an entry takes in a write buffer besides its key and value.
const ENTRY_OVERHEAD: u64 = 64;
/// Each is one more place that a read must look in. The engine itself brakes at 20.
const MOST_UNMERGED_RUNS: usize = 16;

/// One key's new value in a commit; `None` deletes it.
pub(crate) struct Op {
    pub tree: Tree,
    pub key: Slice,
    pub value: Option<Slice>,
}

pub(crate) struct Engine {
    pub database: Database,
    pub journal: Arc<Journal>,
    pub clock: Arc<dyn Clock>,
    pub budget: Budget,
    pub kept: Arc<std::sync::RwLock<Arc<Kept>>>,
    pub merges: merges::Merges,
    pub is_disk_full: AtomicBool,
    pub is_slowed: AtomicBool,
    pub commits: AtomicU64,
    pub written_bytes: [AtomicU64; Tree::ALL.len()],
    /// Woken as the write buffers fill.
    pub keeper: OnceLock<Thread>,
    /// Moments that were still in use when the next commit came.
    pub outdated: Mutex<Vec<Weak<Moment>>>,
    trees: Vec<Keyspace>,
    readable: Arc<[lsm_tree::Tree]>,
    order: Mutex<Order>,
    moment: RwLock<Arc<Moment>>,
    /// Last, since it holds the lock on the folder.
    pub folder: Folder,
}

struct Order {
    last: u64,
    /// No commit, even a lost one that a client heard of, has a higher number.
    ceiling: u64,
    bytes_since_waking: u64,
}

impl Engine {
    pub fn open(folder: Folder, options: &Options) -> Result<Self> {
        let budget = Budget::new(options.memory_bytes);
        let kept = Arc::default();
        let (database, trees) = trees::open(&folder.engine(), budget, &kept)?;
        let ceiling = trees[Tree::Catalog as usize].get(OWN.key(SEQ_CEILING))?;
        let ceiling = ceiling.map_or(Ok(0), |bytes| Reader(&bytes).number())?;
        let readable = trees.iter().map(|tree| match &tree.tree {
            AnyTree::Standard(tree) => Ok(tree.clone()),
            AnyTree::Blob(_) => Err(Error::damaged("a tree is of the wrong kind")),
        });
        let readable = readable.collect::<Result<_>>()?;
        Ok(Self {
            journal: Journal::new(ceiling),
            clock: options.clock.clone(),
            merges: Default::default(),
            is_disk_full: false.into(),
            is_slowed: false.into(),
            commits: 0.into(),
            written_bytes: Default::default(),
            keeper: OnceLock::new(),
            order: Mutex::new(Order { last: ceiling, ceiling, bytes_since_waking: 0 }),
            moment: RwLock::new(Moment::new(ceiling, &database, &readable)),
            outdated: Mutex::default(),
            readable,
            database,
            budget,
            kept,
            trees,
            folder,
        })
    }

    pub fn tree(&self, tree: Tree) -> &Keyspace {
        &self.trees[tree as usize]
    }

    pub fn moment(&self) -> Arc<Moment> {
        self.moment.read().clone()
    }

    /// Applies `ops` as one. `finish` is told the commit's number while no other can be made, and
    /// may add to them or refuse.
    pub fn commit(
        &self,
        mut ops: Vec<Op>,
        finish: impl FnOnce(u64, &mut Vec<Op>) -> Result<()>,
    ) -> Result<Ticket> {
        let now = self.clock.now().max(0) as u64;
        let mut order = self.order.lock();
        self.journal.check()?;
        let seq = now.max(order.last + 1);
        finish(seq, &mut ops)?;
        if seq > order.ceiling {
            order.ceiling = seq + CEILING_LEAD;
            let value = Some(Vec::new().number(order.ceiling).as_slice().into());
            ops.push(Op { tree: Tree::Catalog, key: OWN.key(SEQ_CEILING), value });
        }
        let mut batch = OwnedWriteBatch::with_capacity(self.database.clone(), ops.len());
        for Op { tree, key, value } in ops {
            let bytes =
                ENTRY_OVERHEAD + (key.len() + value.as_ref().map_or(0, |it| it.len())) as u64;
            order.bytes_since_waking += bytes;
            add_unshared(&self.written_bytes[tree as usize], bytes);
            match value {
                Some(value) => batch.insert(self.tree(tree), key, value),
                None => batch.remove(self.tree(tree), key),
            }
        }
        batch.commit().map_err(|error| self.journal.fail(error.into()))?;
        order.last = seq;
        add_unshared(&self.commits, 1);

        let moment = Moment::new(seq, &self.database, &self.readable);
        let previous = std::mem::replace(&mut *self.moment.write(), moment);
        if Arc::strong_count(&previous) > 1 {
            self.outdated.lock().push(Arc::downgrade(&previous));
        }
        self.journal.applied(seq);

        if order.bytes_since_waking > self.budget.buffer_bytes / 16 {
            order.bytes_since_waking = 0;
            self.keeper.get().map(Thread::unpark);
        }
        drop((order, previous));
        Ok(self.journal.ticket(seq))
    }

    pub fn check_room(&self) -> Result<()> {
        if self.is_disk_full.load(Relaxed) { Err(Error::DiskFull) } else { Ok(()) }
    }

    /// Notices that a flush has failed, which the engine tells only when it is used.
    pub fn check(&self) -> Result<()> {
        self.journal.check()?;
        self.database.persist(PersistMode::Buffer).map_err(|error| self.journal.fail(error.into()))
    }

    /// Writes a tree's buffer out, and waits for that.
    pub fn flush(&self, tree: Tree) -> Result<()> {
        // With nothing to write, the engine would neither let old journals go nor collect old files.
        self.touch(tree)?;
        self.tree(tree).rotate_memtable()?;
        while self.tree(tree).sealed_memtable_count() > 0 {
            self.check()?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Lets go of the files and versions that no snapshot needs.
    pub fn release(&self) -> Result<()> {
        self.touch(Tree::Catalog)?;
        self.flush(Tree::Catalog)
    }

    /// No snapshot reads a version that the engine replaced before this number of its own.
    pub fn unneeded_before(&self) -> SeqNo {
        self.database.supervisor.snapshot_tracker.get_seqno_safe_to_gc()
    }

    /// Whether writes have outrun the flushes or the merges.
    pub fn is_behind(&self) -> bool {
        let is_flushing = self.trees.iter().any(|tree| tree.sealed_memtable_count() > 0);
        is_flushing && self.database.write_buffer_size() > self.budget.buffer_bytes * 2
            || self.trees.iter().any(|tree| tree.tree.l0_run_count() >= MOST_UNMERGED_RUNS)
    }

    /// Holds a writer back while the disk catches up. The engine's own brakes allow far more memory
    /// than the budget, and are never released if a flush has failed.
    pub fn pace(&self) {
        if self.is_slowed.load(Relaxed) {
            while self.is_behind() && self.journal.check().is_ok() {
                thread::sleep(Duration::from_millis(2));
            }
            self.is_slowed.store(false, Relaxed);
        }
    }

    fn touch(&self, tree: Tree) -> Result<()> {
        let op = Op { tree, key: OWN.key(&[]), value: Some(Slice::default()) };
        self.commit(vec![op], |_, _| Ok(())).map(drop)
    }
}

/// For a counter that is only changed under one lock.
pub(crate) fn add_unshared(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}
