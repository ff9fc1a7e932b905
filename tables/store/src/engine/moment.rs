//! The trees as one commit left them.

use std::sync::Arc;

use fjall::{AbstractTree, Database, KvPair, SeqNo, Slice};
use parking_lot::RwLock;

use super::{Space, Tree};
use crate::Result;
use crate::key::{Direction, KeyBuf, Range};

/// Of stored keys.
pub(crate) type Bounds = std::ops::Range<Slice>;
type Cursor = Box<dyn DoubleEndedIterator<Item = lsm_tree::Result<KvPair>> + Send>;

pub(crate) struct Moment {
    pub seq: u64,
    /// The engine's own number for it.
    instant: SeqNo,
    trees: Arc<[lsm_tree::Tree]>,
    hold: RwLock<Hold>,
}

/// What keeps a moment's data from being collected.
enum Hold {
    /// Cheap to take, but the engine then keeps every later write buffer in memory as well.
    Snapshot(#[expect(dead_code, reason = "only held")] fjall::Snapshot),
    /// For each tree, a way to scan just the buffers and files that it had.
    Files(Vec<Box<dyn Fn(Bounds) -> Cursor + Send + Sync>>),
}

impl Moment {
    /// No batch may be under way. The engine's snapshots can show half of one, since a flush that
    /// ends meanwhile moves their horizon past it.
    pub(super) fn new(seq: u64, database: &Database, trees: &Arc<[lsm_tree::Tree]>) -> Arc<Self> {
        let snapshot = database.snapshot();
        let (instant, hold) = (snapshot.seqno(), RwLock::new(Hold::Snapshot(snapshot)));
        Arc::new(Self { seq, instant, trees: trees.clone(), hold })
    }

    /// For a moment that is kept for long, such as an idle cursor's. From then on it costs no more
    /// memory as writes go on, and holds up no compaction, but its lookups use no Bloom filters.
    pub fn detach(&self) {
        let mut hold = self.hold.write();
        if let Hold::Snapshot(_) = *hold {
            let instant = self.instant;
            let scans = self.trees.iter().map(|tree| {
                let files = tree.get_version_history_lock().get_version_for_snapshot(instant);
                Box::new(move |bounds: Bounds| -> Cursor {
                    let entries = lsm_tree::Tree::create_internal_range(
                        files.clone(),
                        &bounds,
                        instant,
                        None,
                    );
                    Box::new(entries.map(|entry| entry.map(|it| (it.key.user_key, it.value))))
                }) as Box<_>
            });
            *hold = Hold::Files(scans.collect());
        }
    }

    pub fn get(&self, tree: Tree, stored_key: &[u8]) -> Result<Option<Slice>> {
        Ok(match &*self.hold.read() {
            Hold::Snapshot(_) => self.trees[tree as usize].get(stored_key, self.instant)?,
            Hold::Files(scans) => {
                let past = Slice::from(&**KeyBuf::from(stored_key).byte(0));
                scans[tree as usize](stored_key.into()..past).next().transpose()?.map(|pair| pair.1)
            }
        })
    }

    /// The scan holds its own buffers and files, so it can outlive the moment.
    pub fn scan(&self, tree: Tree, space: Space, range: &Range, direction: Direction) -> Pairs {
        Pairs {
            cursor: space.bounds(range).map(|(start, end)| self.cursor(tree, start..end)),
            direction,
        }
    }

    pub fn scan_space(&self, tree: Tree, space: Space) -> Pairs {
        self.scan(tree, space, &Range::all(), Direction::Forward)
    }

    pub fn scan_tree(&self, tree: Tree) -> Pairs {
        self.scan_bounds(tree, Slice::from([0])..Slice::from([u8::MAX]))
    }

    pub fn scan_bounds(&self, tree: Tree, bounds: Bounds) -> Pairs {
        Pairs { cursor: Some(self.cursor(tree, bounds)), direction: Direction::Forward }
    }

    fn cursor(&self, tree: Tree, bounds: Bounds) -> Cursor {
        match &*self.hold.read() {
            Hold::Snapshot(_) => {
                Box::new(self.trees[tree as usize].create_range(&bounds, self.instant, None))
            }
            Hold::Files(scans) => scans[tree as usize](bounds),
        }
    }
}

/// Stored keys with their values.
pub(crate) struct Pairs {
    cursor: Option<Cursor>,
    direction: Direction,
}

impl Iterator for Pairs {
    type Item = Result<(Slice, Slice)>;

    fn next(&mut self) -> Option<Self::Item> {
        let cursor = self.cursor.as_mut()?;
        let pair = match self.direction {
            Direction::Forward => cursor.next(),
            Direction::Backward => cursor.next_back(),
        };
        if pair.is_none() {
            self.cursor = None;
        }
        Some(pair?.map_err(Into::into))
    }
}
