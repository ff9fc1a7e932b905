//! Compaction, on the store's own threads.
//!
//! Left to the engine, it would cost twice the CPU: while one worker compacts, the one that is kept
//! for flushes spins on the next request. So the engine gets one worker, and a strategy that never
//! finds anything to merge.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use fjall::AbstractTree;
use fjall::compaction::Leveled;
use lsm_tree::compaction::{CompactionStrategy, PullDown};
use parking_lot::RwLock;

use super::{Bounds, Engine, Tree};
use crate::Result;

const LAST_LEVEL: u8 = 6;

#[derive(Default)]
pub(crate) struct Merges {
    /// Shared by ordinary merges. The engine's own such lock would stop its flushes too.
    turns: [RwLock<()>; Tree::ALL.len()],
    pub busy_micros: AtomicU64,
}

pub(super) fn idle_strategy() -> Arc<Leveled> {
    Arc::new(Leveled::default().with_l0_threshold(u8::MAX).with_table_target_size(1 << 48))
}

impl Engine {
    /// Makes the tree's most urgent merge, if it needs one. Says whether its files have changed.
    pub fn merge(&self, tree: Tree) -> Result<bool> {
        let Some(_turn) = self.merges.turns[tree as usize].try_read() else { return Ok(false) };
        // The first level is four files. Were it much larger than the flushes that are merged into
        // it, each of them would cause many times its size to be rewritten.
        let file_bytes = (self.budget.buffer_bytes / 2).max(8 << 20);
        let version = || self.tree(tree).tree.current_version().id();
        let before = version();
        self.run(tree, Arc::new(Leveled::default().with_table_target_size(file_bytes)))?;
        Ok(version() != before)
    }

    /// Rewrites a tree into one level, without what is deleted, replaced or no longer kept.
    pub fn compact(&self, tree: Tree) -> Result<()> {
        self.flush(tree)?;
        let turn = self.merges.turns[tree as usize].write();
        let has_files = |level: u8| self.tree(tree).tree.level_table_count(level.into()) != Some(0);
        let mut from = 0;
        for to in (1..=LAST_LEVEL).filter(|&level| level == LAST_LEVEL || has_files(level)) {
            self.run(tree, Arc::new(PullDown(from, to)))?;
            from = to;
        }
        drop(turn);
        self.release()
    }

    /// Removes the files whose keys are all in the range.
    pub fn drop_files(&self, tree: Tree, range: Bounds) -> Result<()> {
        let turn = self.merges.turns[tree as usize].write();
        self.tree(tree).tree.drop_range(range)?;
        drop(turn);
        self.release()
    }

    /// A failure ends all writing: its half-written files stay until a restart.
    fn run(&self, tree: Tree, strategy: Arc<dyn CompactionStrategy>) -> Result<()> {
        self.journal.check()?;
        let started = Instant::now();
        let outcome = self.tree(tree).tree.compact(strategy, self.unneeded_before());
        self.merges.busy_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        outcome.map_err(|error| self.journal.fail(error.into()))
    }
}
