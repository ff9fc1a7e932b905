//! Keeps the write buffers within the budget, and writes off a disk that is nearly full.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use fjall::AbstractTree;
use lsm_tree::Memtable;

use crate::Result;
use crate::engine::{Moment, Tree};
use crate::store::Core;

pub(super) const PAUSE: Duration = Duration::from_millis(250);

/// How long a moment may hold up the collection of old buffers, and of old files alone.
const PATIENCE: [Duration; 2] = [PAUSE, Duration::from_secs(30)];

#[derive(Default)]
pub(super) struct Buffers {
    /// Held until the engine has let go of them. Freeing one takes long, and the engine would do
    /// it under a lock that every reader needs.
    retired: Vec<Arc<Memtable>>,
    /// Moments that someone keeps, each with the time since which that is known.
    kept: VecDeque<(Instant, Weak<Moment>)>,
}

impl Buffers {
    pub fn tend(&mut self, core: &Core) -> Result<()> {
        let engine = &core.engine;
        engine.check()?;
        let filling = Tree::ALL.map(|tree| (tree, engine.tree(tree).tree.active_memtable()));
        if filling.iter().map(|(_, buffer)| buffer.size()).sum::<u64>() > engine.budget.buffer_bytes
            && let Some((tree, buffer)) = filling.into_iter().max_by_key(|(_, it)| it.size())
// At four the engine holds writers itself, and for good if the flush then fails.
&& engine.tree(tree).sealed_memtable_count() < 2
        {
            engine.tree(tree).rotate_memtable()?;
            self.retired.push(buffer);
            core.upkeep.mergers.get().into_iter().flatten().for_each(Thread::unpark);
        }
        engine.is_slowed.store(engine.is_behind(), Relaxed);
        self.detach_old_moments(core);
        if !self.retired.is_empty() {
            // The engine would keep a buffer that is on disk already until it retired the next.
            let unneeded = engine.unneeded_before();
            for tree in Tree::ALL.map(|tree| engine.tree(tree)) {
                let mut versions = tree.tree.get_version_history_lock();
                versions.maintenance(tree.path(), unneeded)?;
            }
            self.retired.retain(|buffer| Arc::strong_count(buffer) > 1);
        }
        watch_disk(core)
    }

    fn detach_old_moments(&mut self, core: &Core) {
        let (outdated, now) = (std::mem::take(&mut *core.engine.outdated.lock()), Instant::now());
        self.kept.extend(outdated.into_iter().map(|moment| (now, moment)));
        self.kept.retain(|(_, moment)| moment.strong_count() > 0);
        let patience = PATIENCE[usize::from(self.retired.is_empty())];
        while let Some((_, moment)) = self.kept.pop_front_if(|(since, _)| now - *since > patience) {
            moment.upgrade().inspect(|moment| moment.detach());
        }
    }
}

/// A write that really fails ends all writing until a restart, so writes are refused before that.
pub(super) fn watch_disk(core: &Core) -> Result<()> {
    let is_full = core.engine.folder.free_bytes()? < core.upkeep.reserved_disk_bytes;
    match (core.engine.is_disk_full.swap(is_full, Relaxed), is_full) {
        (false, true) => tracing::warn!("The disk is nearly full: only deletes are accepted"),
        (true, false) => tracing::info!("The disk has room again"),
        _ => {}
    }
    Ok(())
}
