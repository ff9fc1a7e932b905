//! Gives disk space back. The engine compacts only as new writes arrive, so a tree that has gone
//! quiet would keep what was deleted, dropped or trimmed for ever.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use fjall::{AbstractTree, Slice};
use foldhash::HashMap;

use crate::catalog::stored;
use crate::engine::{Kept, Space, Tree};
use crate::key::{Direction, Range};
use crate::store::Core;
use crate::{Position, Result};

pub(super) const PAUSE: Duration = Duration::from_secs(5);
/// A tree is quiet when less than this was written to it during a pause.
const QUIET_BYTES: u64 = 1 << 20;
/// A smaller tree is not worth the trouble.
const SMALL_BYTES: u64 = 256 << 10;
/// A quiet tree is rewritten once one part in this many is waste.
const WASTE_SHARE: u64 = 4;
/// A dead range that is this big may fill whole files, which can go without being read.
const FILE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Reclaimer {
    trees: [Watch; Tree::ALL.len()],
}

#[derive(Default)]
struct Watch {
    written_at_tick: u64,
    written_at_flush: u64,
    /// What is left in the files of each dead range, by the key that ends it.
    dead: HashMap<Space, Dead>,
    is_surveyed: bool,
}

struct Dead {
    end: Slice,
    entries: u64,
    bytes: u64,
}

impl Reclaimer {
    pub fn tick(&mut self, core: &Core) -> Result<()> {
        if core.upkeep.is_stopping() {
            return Ok(());
        }
        self.reclaim(core, QUIET_BYTES)
    }

    pub fn catch_up(&mut self, core: &Core) -> Result<()> {
        self.reclaim(core, u64::MAX)
    }

    pub fn compact_all(&mut self, core: &Core) -> Result<()> {
        self.update_kept(core)?;
        Tree::ALL.into_iter().try_for_each(|tree| self.compact(core, tree))
    }

    fn reclaim(&mut self, core: &Core, quiet_bytes: u64) -> Result<()> {
        let engine = &core.engine;
        let kept = self.update_kept(core)?;
        let mut has_old_files = false;
        for tree in [Tree::Rows, Tree::Indexes, Tree::Log] {
            let (watch, files) = (&mut self.trees[tree as usize], engine.tree(tree));
            let written = engine.written_bytes[tree as usize].load(Relaxed);
            let is_quiet =
                written - std::mem::replace(&mut watch.written_at_tick, written) < quiet_bytes;
            // Deletes that sit in a buffer free nothing, and are not counted.
            if is_quiet && files.disk_space() > SMALL_BYTES && written > watch.written_at_flush {
                let buffered = files.tree.active_memtable().len() as u64;
                if buffered * WASTE_SHARE * 4 > files.approximate_len() as u64 {
                    engine.flush(tree)?;
                    watch.written_at_flush = engine.written_bytes[tree as usize].load(Relaxed);
                }
            }
            if files.disk_space() <= SMALL_BYTES {
                continue;
            }
            if !watch.is_surveyed {
                watch.survey(core, tree, &kept)?;
            }
            // A compaction needs room for its output before its input can go.
            if is_quiet && watch.is_wasteful(core, tree) && watch.has_room(core, tree)? {
                self.compact(core, tree)?;
            }
            has_old_files |= is_quiet && files.tree.version_free_list_len() > 0;
        }
        if has_old_files { engine.release() } else { Ok(()) }
    }

    fn compact(&mut self, core: &Core, tree: Tree) -> Result<()> {
        core.engine.compact(tree)?;
        let watch = &mut self.trees[tree as usize];
        watch.dead.clear();
        watch.written_at_flush = core.engine.written_bytes[tree as usize].load(Relaxed);
        Ok(())
    }

    /// Tells compactions what they may drop, once a crash can no longer bring it back into use.
    fn update_kept(&mut self, core: &Core) -> Result<Arc<Kept>> {
        trim_feeds(core)?;
        let kept = Arc::new(core.registry.kept());
        let shared = &core.engine.kept;
        if *shared.read().unwrap_or_else(PoisonError::into_inner) != kept {
            core.ticket().wait()?;
            *shared.write().unwrap_or_else(PoisonError::into_inner) = kept.clone();
            self.trees.iter_mut().for_each(|watch| watch.is_surveyed = false);
        }
        Ok(kept)
    }
}

impl Watch {
    /// Hops from space to space, dropping the files that are wholly dead and measuring the rest.
    fn survey(&mut self, core: &Core, tree: Tree, kept: &Kept) -> Result<()> {
        let mut known = std::mem::take(&mut self.dead);
        let mut from = Space(1);
        while let Some((first, _)) =
            core.engine.moment().scan_tree(tree, from).next().transpose()?
        {
            let space = Space::of(&first);
            from = space.next();
            if kept.has(&first) {
                continue;
            }
            let range = match kept.spaces.get(&space) {
                Some(Some(trimmed)) => Range::all().through(&Position::after(*trimmed).key()),
                _ => Range::all(),
            };
            let Some((start, end)) = space.bounds(&range) else { continue };
            let dead = match known.remove(&space).filter(|dead| dead.end == end) {
                Some(dead) => dead,
                None => {
                    let (mut entries, mut bytes) = measure(core, tree, space, &range, FILE_BYTES)?;
                    if bytes >= FILE_BYTES {
                        core.engine.drop_files(tree, start..end.clone())?;
                        (entries, bytes) = measure(core, tree, space, &range, u64::MAX)?;
                    }
                    Dead { end, entries, bytes }
                }
            };
            self.dead.insert(space, dead);
        }
        self.is_surveyed = true;
        Ok(())
    }

    /// By entries, or by bytes where the dead ones are few and large.
    fn is_wasteful(&self, core: &Core, tree: Tree) -> bool {
        let files = core.engine.tree(tree);
        let dead_bytes: u64 = self.dead.values().map(|dead| dead.bytes).sum();
        self.wasted_entries(core, tree) * WASTE_SHARE >= files.approximate_len() as u64
            || dead_bytes * WASTE_SHARE >= files.disk_space() * 2
    }

    fn has_room(&self, core: &Core, tree: Tree) -> Result<bool> {
        let files = core.engine.tree(tree);
        let waste = self.wasted_entries(core, tree) as f64 / files.approximate_len().max(1) as f64;
        Ok(core.engine.folder.free_bytes()? as f64
            > files.disk_space() as f64 * (1.2 - waste.min(1.0)))
    }

    /// A tombstone stands for itself and for the entry that it hides.
    fn wasted_entries(&self, core: &Core, tree: Tree) -> u64 {
        let dead: u64 = self.dead.values().map(|dead| dead.entries).sum();
        dead + 2 * core.engine.tree(tree).tree.tombstone_count()
    }
}

/// The entries of a range and their bytes, as far as `most_bytes`.
fn measure(
    core: &Core,
    tree: Tree,
    space: Space,
    range: &Range,
    most_bytes: u64,
) -> Result<(u64, u64)> {
    let (mut entries, mut bytes) = (0, 0);
    for pair in core.engine.moment().scan(tree, space, range, Direction::Forward) {
        let (key, value) = pair?;
        entries += 1;
        bytes += (key.len() + value.len()) as u64;
        if bytes >= most_bytes {
            break;
        }
    }
    Ok((entries, bytes))
}

/// Moves each feed's start past the changes that are older than its retention.
fn trim_feeds(core: &Core) -> Result<()> {
    // An edit saves feeds too.
    let _editing = core.registry.editing.lock();
    let now = core.engine.clock.now().max(0) as u64;
    for (protocol, feed) in core.registry.feeds() {
        let (feed, trimmed) = (&feed.state, feed.state.trimmed.load(Acquire));
        let horizon = Position::after(now.saturating_sub(feed.retention_micros()));
        let old = Range::all().after(&Position::after(trimmed).key()).through(&horizon.key());
        let last =
            core.engine.moment().scan(Tree::Log, feed.space, &old, Direction::Backward).next();
        if let Some((key, _)) = last.transpose()? {
            let trimmed = Position::decode(&key)?.seq;
            let op = stored::save_feed(&protocol, feed, feed.retention_micros(), trimmed);
            core.engine.commit(vec![op], |_, _| Ok(()))?;
            feed.trimmed.store(trimmed, Release);
        }
    }
    Ok(())
}
