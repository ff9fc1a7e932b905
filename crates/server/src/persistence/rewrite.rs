//! Gives the AOF a new base. Turning the AOF on, and mending it after a failed sync, are rewrites too.

use std::sync::atomic::Ordering::SeqCst;

use keyspace::Db;
use storage::{AofFiles, BaseFormat, FileError, OnFile};

use super::SaveError;
use super::dump::{Dump, Purpose};
use crate::shared::Shared;

impl Shared {
    /// Returns the size of the new base, or nothing if another snapshot is in the way.
    pub(super) fn rewrite_aof(
        &self,
        db: &mut Db,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<u64>, SaveError> {
        db.refresh();
        let (config, journal) = (db.config().clone(), &self.persistence.journal);
        let mut files = self.persistence.aof_files.lock();
        if !journal.is_on() {
            // `dir` may have changed since they were last used.
            *files = None;
        }
        let files = match &mut *files {
            Some(files) => files,
            none => none.insert(self.persistence.open_aof_files(&config)?),
        };
        let mut draft = files.draft_base()?;
        let Some(mut dump) = self.begin_base(db, files, config.appendonly)? else {
            return Ok(None);
        };
        let size_before = journal.size.load(SeqCst);

        dump.fields.push(("aof-base", "1".into()));
        let format =
            if config.aof_use_rdb_preamble { BaseFormat::Rdb } else { BaseFormat::Commands };
        dump.write(
            self,
            &mut draft,
            Purpose { format, writes_back: config.aof_rewrite_incremental_fsync, is_cancelled },
        )?;
        let base_size = draft.size();
        files.install_base(draft, format, config.aof_disable_auto_gc)?;

        journal.size.fetch_add(base_size.wrapping_sub(size_before), SeqCst);
        self.settle_journal();
        Ok(Some(base_size))
    }

    /// Begins the snapshot, and at the same instant a new increment if the AOF is to be `on`.
    fn begin_base(
        &self,
        db: &mut Db,
        files: &mut AofFiles,
        on: bool,
    ) -> Result<Option<Dump>, FileError> {
        let journal = &self.persistence.journal;
        if self.keyspace.hooks().contains(keyspace::Hooks::SNAPSHOT) {
            return Ok(None);
        }
        // Syncing now also leaves little for the sync below, which workers wait for.
        let continues = on && journal.is_whole() && self.sync_journal();
        let increment = on.then(|| files.start_increment(continues)).transpose()?;
        if !on {
            files.end_increments();
        }

        db.wait_to_roam();
        let _syncing = journal.syncing.lock();
        // Shards first: whoever holds one may be waiting to write.
        db.stop_the_world();
        let mut writer = journal.writer.lock();
        // The AOF may have been turned off meanwhile.
        let dump = (self.keyspace.config().appendonly == on).then(|| self.begin_dump(db)).flatten();
        if dump.is_none() {
            db.unlock();
            return Ok(None);
        }
        // The old increment must be durable before the new one gets a byte, or a power cut could
        // leave a gap between them. Workers may go on meanwhile, but cannot answer.
        let is_written = self.write_with(&mut writer);
        let old_file = writer.as_ref().filter(|_| continues).map(|old| old.file.clone());
        self.switch_journal(&mut writer, increment.map(|file| (file, 0)), continues);
        db.unlock();
        let closed = old_file.map_or(Ok(()), |file| match is_written {
            true => file.sync(),
            false => Err(std::io::Error::other("its last writes failed")),
        });
        // After a failure the new increment, which the manifest names already, must stay empty.
        closed
            .inspect_err(|error| self.break_journal(error))
            .on("sync", &db.config().appendfilename)?;
        Ok(dump)
    }

    /// Syncs the AOF and stops appending to it.
    pub(super) fn stop_journal(&self) {
        let journal = &self.persistence.journal;
        let syncing = journal.syncing.lock();
        let mut writer = journal.writer.lock();
        self.sync_with(&mut writer, false);
        self.switch_journal(&mut writer, None, false);
        drop((writer, syncing));
        self.settle_journal();
    }
}
