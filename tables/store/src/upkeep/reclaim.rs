//! Gives disk space back. Merges happen only as new writes arrive, so a tree that has gone quiet
//! would keep what was deleted, dropped or trimmed for ever.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use fjall::AbstractTree;
use foldhash::HashMap;

use crate::catalog::stored;
use crate::engine::{Bounds, Engine, Kept, Tree};
use crate::key::{Direction, Range};
use crate::store::Core;
use crate::{Micros, Position, Result, SECOND};

pub(super) const PAUSE: Duration = Duration::from_secs(5);
const TRIM_PAUSE: Micros = 60 * SECOND;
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
    trimmed_at: Micros,
}

#[derive(Default)]
struct Watch {
    written_at_tick: u64,
    /// What the tree still has of each range that nothing uses.
    dead: HashMap<Bounds, Remains>,
}

#[derive(Clone, Copy, Default)]
struct Remains {
    entries: u64,
    bytes: u64,
}

impl Reclaimer {
    pub fn tick(&mut self, core: &Core) -> Result<()> {
        if core.upkeep.is_stopping() {
            return Ok(());
        }
        if core.engine.clock.now().abs_diff(self.trimmed_at) >= TRIM_PAUSE as u64 {
            self.trimmed_at = trim_feeds(core)?;
        }
        self.reclaim(core, QUIET_BYTES)
    }

    pub fn catch_up(&mut self, core: &Core) -> Result<()> {
        trim_feeds(core)?;
        self.reclaim(core, u64::MAX)
    }

    pub fn compact_all(&mut self, core: &Core) -> Result<()> {
        trim_feeds(core)?;
        publish_kept(core)?;
        Tree::ALL
            .into_iter()
            .try_for_each(|tree| self.trees[tree as usize].compact(&core.engine, tree))
    }

    fn reclaim(&mut self, core: &Core, quiet_bytes: u64) -> Result<()> {
        let (engine, kept) = (&*core.engine, publish_kept(core)?);
        let mut has_old_files = false;
        for tree in Tree::ALL {
            let (watch, files) = (&mut self.trees[tree as usize], engine.tree(tree));
            let written = engine.written_bytes[tree as usize].load(Relaxed);
            let is_quiet =
                written - std::mem::replace(&mut watch.written_at_tick, written) < quiet_bytes;
            // Deletes that sit in a buffer are not counted, and any write keeps its journal file.
            let (buffered, is_small) =
                (files.tree.active_memtable().len(), files.disk_space() <= SMALL_BYTES);
            let may_free_much = !is_small && buffered > files.approximate_len() / 16;
            if is_quiet && (may_free_much || engine.database.journal_count() > 1) {
                engine.flush(tree)?;
            }
            if tree == Tree::Catalog || is_small {
                continue;
            }
            watch.survey(engine, tree, &kept)?;
            if is_quiet && watch.is_worth_compacting(engine, tree)? {
                watch.compact(engine, tree)?;
            }
            has_old_files |= is_quiet && files.tree.version_free_list_len() > 0;
        }
        if has_old_files { engine.release() } else { Ok(()) }
    }
}

impl Watch {
    /// Of each range that is newly dead, drops the whole files and measures the rest.
    fn survey(&mut self, engine: &Engine, tree: Tree, kept: &Kept) -> Result<()> {
        let known = std::mem::take(&mut self.dead);
        for bounds in kept.dead_ranges() {
            let remains = match known.get(&bounds) {
                Some(remains) => *remains,
                None => match measure(engine, tree, &bounds, FILE_BYTES)? {
                    remains if remains.bytes < FILE_BYTES => remains,
                    _ => {
                        engine.drop_files(tree, bounds.clone())?;
                        measure(engine, tree, &bounds, u64::MAX)?
                    }
                },
            };
            self.dead.insert(bounds, remains);
        }
        Ok(())
    }

    fn is_worth_compacting(&self, engine: &Engine, tree: Tree) -> Result<bool> {
        let files = engine.tree(tree);
        let (entries, bytes) = (files.approximate_len().max(1) as f64, files.disk_space() as f64);
        let dead = |figure: fn(&Remains) -> u64| self.dead.values().map(figure).sum::<u64>() as f64;
        // A tombstone stands for itself and for the entry that it hides. Dead entries may also be
        // few and large; their bytes are taken to compress by half.
        let by_entries =
            (dead(|it| it.entries) + 2.0 * files.tree.tombstone_count() as f64) / entries;
        let waste = by_entries.max(dead(|it| it.bytes) / 2.0 / bytes).min(1.0);
        // The output needs room before the input can go.
        let has_room = engine.folder.free_bytes()? as f64 > bytes * (1.2 - waste);
        Ok(waste * WASTE_SHARE as f64 >= 1.0 && has_room)
    }

    fn compact(&mut self, engine: &Engine, tree: Tree) -> Result<()> {
        engine.compact(tree)?;
        self.dead.values_mut().for_each(|remains| *remains = Remains::default());
        Ok(())
    }
}

/// Stops at `most_bytes`.
fn measure(engine: &Engine, tree: Tree, bounds: &Bounds, most_bytes: u64) -> Result<Remains> {
    let mut remains = Remains::default();
    for pair in engine.moment().scan_bounds(tree, bounds.clone()) {
        let (key, value) = pair?;
        remains.entries += 1;
        remains.bytes += (key.len() + value.len()) as u64;
        if remains.bytes >= most_bytes {
            break;
        }
    }
    Ok(remains)
}

/// Tells merges what they may drop, once a crash can no longer bring it back into use.
fn publish_kept(core: &Core) -> Result<Arc<Kept>> {
    let (kept, shared) = (Arc::new(core.registry.kept()), &core.engine.kept);
    if *shared.read().unwrap_or_else(PoisonError::into_inner) != kept {
        core.ticket().wait()?;
        *shared.write().unwrap_or_else(PoisonError::into_inner) = kept.clone();
    }
    Ok(kept)
}

/// Moves each feed's start past the changes that are older than its retention. Gives the time.
fn trim_feeds(core: &Core) -> Result<Micros> {
    // An edit saves feeds too.
    let _editing = core.registry.editing.lock();
    let now = core.engine.clock.now();
    for (protocol, feed) in core.registry.feeds() {
        let (feed, trimmed) = (&feed.state, feed.state.trimmed.load(Acquire));
        let horizon = Position::after((now.max(0) as u64).saturating_sub(feed.retention_micros()));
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
    Ok(now)
}
