//! What the files need when a full sync replaces the data.

use std::sync::atomic::Ordering::SeqCst;

use keyspace::Db;

use super::saver::Job;
use crate::shared::Shared;

impl Shared {
    /// Runs `replace` with the world stopped. If it succeeds, the AOF ends there, whole but old,
    /// until a rewrite has made another: no files ever hold some of each.
    pub fn replace_data(
        &self,
        db: &mut Db,
        replace: impl FnOnce(&mut Db) -> Result<(), String>,
    ) -> Result<(), String> {
        let saver = &self.persistence.saver;
        saver.cancel(Job::Rewrite);
        // A rewrite that has begun would go on from the old files.
        let _no_rewrite = self.persistence.aof_files.lock();
        // This leaves nothing for the sync below, which everyone waits for.
        self.sync_journal();
        db.refresh();
        db.wait_to_roam();
        db.stop_the_world();
        let outcome = replace(db);
        if outcome.is_ok() {
            self.stop_journal();
            self.invalidate_all();
        }
        self.settle(db);
        if outcome.is_ok() && db.config().appendonly {
            saver.schedule(Job::Rewrite);
        }
        if outcome.is_ok() && !db.config().save.is_empty() {
            saver.cancel(Job::Save);
            saver.schedule(Job::Save);
        }
        outcome
    }

    /// The size of the AOF's files, if they hold all that has been logged.
    pub fn synced_aof_bytes(&self) -> Option<u64> {
        let journal = &self.persistence.journal;
        (journal.is_whole() && self.sync_journal()).then(|| journal.size.load(SeqCst))
    }
}
