//! Lets a few brief commands in a row share one append to the change log.
//!
//! The log is the one thing that all writers meet, and its cache line takes longer to pass between
//! cores than a command takes to run. So a thread that has more commands to run may put off its
//! append. It keeps their shards locked until then, so nobody sees a change that is not in the log,
//! and the log's bytes are those that separate appends would have made. It never waits meanwhile.

use super::Db;
use crate::Hooks;

/// A longer copy gains nothing from company.
const MAX_GROUP_BYTES: usize = 4096;

impl Db {
    /// In place of [`Db::unlock`], after a command on one key. If this returns true, the next call
    /// that concerns locks must be [`Db::lock_key`] or [`Db::end_group`], and come at once.
    #[inline(always)]
    pub fn extend_group(&mut self) -> bool {
        let Self { held, ledger } = self;
        let extends = ledger.effects.may_wait(MAX_GROUP_BYTES)
            && !ledger.eventful.get()
            && !ledger.wants(Hooks::REPLICA)
            && held.keep();
        if extends {
            ledger.effects.seal();
        }
        extends
    }

    /// Appends what was put off, and unlocks. Call it only between commands.
    #[inline(always)]
    pub fn end_group(&mut self) {
        if self.held.is_keeping() {
            self.let_go();
        }
    }

    /// Takes the next command's shard beside the group's, or else ends the group.
    #[inline(always)]
    pub(super) fn join_group(&mut self, shard: u16) {
        if self.held.is_keeping() && !self.held.try_lock_beside_kept(shard) {
            self.let_go();
        }
    }

    #[inline(never)]
    pub(super) fn let_go(&mut self) {
        self.commit();
        self.held.release_with_kept();
    }
}
