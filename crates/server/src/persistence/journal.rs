//! Appends the change log to the AOF.
//!
//! Each worker writes what the log holds before it lets any reply go, so a killed process loses
//! nothing that was answered. One thread syncs: once a second, or with `appendfsync always` as
//! soon as there is something to sync. Every reply that waits meanwhile shares the next sync.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use config::AppendFsync;
use keyspace::{Keyspace, LogCursor};
use parking_lot::{Condvar, Mutex, MutexGuard};
use storage::DiskFile;

use crate::shared::{Gates, Shared};

const RETRY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Journal {
    pub(super) writer: Mutex<Option<Writer>>,
    is_on: AtomicBool,
    /// The manifest names the file that is appended to, so what is synced to it is durable.
    is_named: AtomicBool,
    /// Offsets in the change log. All before `synced` is in files that the manifest names.
    written: AtomicU64,
    synced: AtomicU64,
    /// How many of a writable replica's [`Keyspace::local_bytes`] have been written.
    local_written: AtomicU64,
    /// Held through each sync, so that nobody takes a file for synced while one is failing.
    pub(super) syncing: Mutex<()>,
    trouble: Mutex<Option<Trouble>>,
    /// The bytes of all the AOF's files.
    pub(super) size: AtomicU64,
    wake: (Mutex<bool>, Condvar),
}

/// While there is any, writes are refused.
struct Trouble {
    text: String,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Trying again may work.
    WriteFailed,
    /// The file may have a hole now, so nothing more goes into it. Only a rewrite can help.
    SyncFailed,
    /// That rewrite has begun.
    Mending,
}

pub(super) struct Writer {
    cursor: LogCursor,
    /// The cursor's.
    offset: u64,
    pub file: Arc<dyn DiskFile>,
    file_size: u64,
    /// Read from the log but not yet written.
    pending: Vec<u8>,
    /// What the file must start with: the database that was selected where it begins.
    preface: Vec<u8>,
    stamped_second: i64,
}

impl Journal {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    #[inline]
    pub fn synced(&self) -> u64 {
        self.synced.load(SeqCst)
    }

    pub fn problem(&self) -> Option<String> {
        self.trouble.lock().as_ref().map(|trouble| trouble.text.clone())
    }

    /// Whether loading the files would give all that has been synced.
    pub fn is_whole(&self) -> bool {
        self.is_named.load(SeqCst) && !self.has_failed_sync()
    }

    /// Whether `appendfsync` holds. It does not while a newly turned on AOF gets its first base.
    #[inline]
    pub fn is_promising(&self) -> bool {
        self.is_named.load(SeqCst) || self.is_on() && self.stage().is_some()
    }

    fn stage(&self) -> Option<Stage> {
        self.trouble.lock().as_ref().map(|trouble| trouble.stage)
    }

    pub(super) fn has_failed_sync(&self) -> bool {
        self.stage() == Some(Stage::SyncFailed)
    }

    pub(super) fn unwritten_bytes(&self, keyspace: &Keyspace) -> u64 {
        if self.is_on() {
            keyspace.log().end().saturating_sub(self.written.load(SeqCst))
                + keyspace.local_bytes().saturating_sub(self.local_written.load(SeqCst))
        } else {
            0
        }
    }

    /// Has the syncing thread look at once.
    pub fn nudge(&self) {
        *self.wake.0.lock() = true;
        self.wake.1.notify_one();
    }
}

impl Writer {
    /// Takes what the log holds, and returns how many local bytes there have been so far.
    fn read_log(&mut self, keyspace: &Keyspace) -> u64 {
        let before = self.pending.len();
        let local_bytes;
        (self.offset, local_bytes) =
            keyspace.read_with_local_writes(&self.cursor, self.offset, &mut self.pending);
        if self.pending.len() > before {
            let mut lead = std::mem::take(&mut self.preface);
            let second = keyspace.clock().unix_ms() / 1000;
            if second != std::mem::replace(&mut self.stamped_second, second)
                && keyspace.config().aof_timestamp_enabled
            {
                lead.splice(..0, format!("#TS:{second}\r\n").into_bytes());
            }
            if !lead.is_empty() {
                self.pending.splice(before..before, lead);
            }
        }
        local_bytes
    }

    /// Returns how many bytes the file grew by.
    fn write_pending(&mut self) -> io::Result<u64> {
        let len = self.pending.len() as u64;
        if len > 0 {
            // The next try overwrites a torn end anyway, and loading would cut it.
            self.file
                .write_at(&self.pending, self.file_size)
                .inspect_err(|_| _ = self.file.truncate(self.file_size))?;
            self.file_size += len;
            self.pending.clear();
            self.pending.shrink_to(1 << 20);
        }
        Ok(len)
    }
}

impl Shared {
    /// Makes sure that all in the log has reached the file, and says whether it has.
    #[inline]
    pub fn write_journal(&self) -> bool {
        let journal = &self.persistence.journal;
        journal.unwritten_bytes(&self.keyspace) == 0 || self.write_with(&mut journal.writer.lock())
    }

    pub(super) fn write_with(&self, writer: &mut Option<Writer>) -> bool {
        let (journal, Some(writer)) = (&self.persistence.journal, writer) else { return true };
        let (local_bytes, end) = (writer.read_log(&self.keyspace), writer.offset);
        if journal.has_failed_sync() {
            writer.pending.clear();
            return false;
        }
        let started = self.ticker.now();
        match writer.write_pending() {
            Ok(len) => _ = journal.size.fetch_add(len, SeqCst),
            Err(error) => {
                self.note_trouble(&error, Stage::WriteFailed);
                return false;
            }
        }
        let config = self.keyspace.config();
        self.note_latency(&config, "aof-write", self.ticker.now().saturating_sub(started));
        if local_bytes != journal.local_written.load(SeqCst) {
            // These have no offset by which their replies could be held.
            if config.appendfsync == AppendFsync::Always
                && let Err(error) = writer.file.sync()
            {
                self.note_trouble(&error, Stage::SyncFailed);
                return false;
            }
            journal.local_written.store(local_bytes, SeqCst);
        }
        if journal.written.swap(end, SeqCst) != end && config.appendfsync == AppendFsync::Always {
            journal.nudge();
        }
        if journal.trouble.lock().take_if(|trouble| trouble.stage == Stage::WriteFailed).is_some() {
            tracing::warn!("The AOF can be written again");
            self.review_disk_gate();
        }
        true
    }

    fn note_trouble(&self, error: &io::Error, stage: Stage) {
        let text = crate::handlers::config::without_code(error);
        let mut trouble = self.persistence.journal.trouble.lock();
        if trouble.as_ref().is_none_or(|known| stage == Stage::SyncFailed && known.stage != stage) {
            let action = if stage == Stage::SyncFailed { "sync" } else { "write" };
            tracing::warn!("Cannot {action} the AOF, so writes are refused: {text}");
            *trouble = Some(Trouble { text, stage });
            drop(trouble);
            self.review_disk_gate();
            // Replies that wait for this file would wait for long.
            self.ask_all(|worker| worker.drop_unsynced());
        }
    }

    /// Writes and syncs all that the log holds, and says whether that worked.
    pub fn sync_journal(&self) -> bool {
        let journal = &self.persistence.journal;
        let _syncing = journal.syncing.lock();
        self.sync_with(&mut journal.writer.lock(), true)
    }

    /// The caller holds `syncing`. With `lets_go`, workers can write on during the sync.
    pub(super) fn sync_with(
        &self,
        writer: &mut MutexGuard<'_, Option<Writer>>,
        lets_go: bool,
    ) -> bool {
        let journal = &self.persistence.journal;
        if !self.write_with(writer) {
            return false;
        }
        let Some(file) = writer.as_ref().map(|writer| writer.file.clone()) else { return true };
        let (is_named, written) = (journal.is_named.load(SeqCst), journal.written.load(SeqCst));
        let outcome =
            if lets_go { MutexGuard::unlocked(writer, || file.sync()) } else { file.sync() };
        match &outcome {
            Ok(()) if is_named => self.note_synced(written),
            Ok(()) => {}
            Err(error) => self.note_trouble(error, Stage::SyncFailed),
        }
        outcome.is_ok()
    }

    fn note_synced(&self, offset: u64) {
        if self.persistence.journal.synced.fetch_max(offset, SeqCst) < offset {
            self.wake_holders();
        }
    }

    /// Goes on in another file from the log's present end, or stops. No write may be running.
    pub(super) fn switch_journal(
        &self,
        writer: &mut Option<Writer>,
        file: Option<(Arc<dyn DiskFile>, u64)>,
        is_named: bool,
    ) {
        let (journal, log) = (&self.persistence.journal, self.keyspace.log());
        let old = std::mem::replace(
            writer,
            file.map(|(file, file_size)| {
                let cursor = self.keyspace.open_log();
                let mut preface = Vec::new();
                log.selected().into_iter().for_each(|database| {
                    resp::write_request(&mut preface, &["SELECT", &database.to_string()])
                });
                let (offset, pending) = (log.end(), Vec::new());
                Writer { cursor, offset, file, file_size, pending, preface, stamped_second: 0 }
            }),
        );
        old.into_iter().for_each(|old| self.keyspace.close_log(old.cursor));
        self.keyspace.keep_local_writes(writer.is_some());
        journal.local_written.store(self.keyspace.local_bytes(), SeqCst);
        journal.written.store(log.end(), SeqCst);
        journal.is_on.store(writer.is_some(), SeqCst);
        journal.is_named.store(is_named, SeqCst);
        if let Some(trouble) = journal.trouble.lock().as_mut().filter(|_| !is_named) {
            trouble.stage = Stage::Mending;
        }
    }

    /// Stops all use of the file that is appended to.
    pub(super) fn break_journal(&self, error: &io::Error) {
        self.note_trouble(error, Stage::SyncFailed);
    }

    /// For when the manifest has come to name the file that is appended to, or the AOF is off.
    pub(super) fn settle_journal(&self) {
        let journal = &self.persistence.journal;
        let _syncing = journal.syncing.lock();
        let mut writer = journal.writer.lock();
        journal.is_named.store(writer.is_some(), SeqCst);
        if self.sync_with(&mut writer, true) {
            *journal.trouble.lock() = None;
        }
        drop(writer);
        self.review_disk_gate();
        self.wake_holders();
    }
}

/// The body of the syncing thread.
pub fn sync_forever(shared: Arc<Shared>) {
    let journal = &shared.persistence.journal;
    let (mut synced_at, mut synced_to) = (0, 0);
    while !shared.gates().contains(Gates::STOPPING) {
        let mut nudged = journal.wake.0.lock();
        let nap = if shared.keyspace.clock().is_manual() { RETRY / 20 } else { RETRY };
        journal.wake.1.wait_while_for(&mut nudged, |nudged| !*nudged, nap);
        *nudged = false;
        drop(nudged);
        if !journal.is_on() {
            continue;
        }
        // This also carries changes that no client made, such as expiry, and retries a failed write.
        shared.write_with(&mut journal.writer.lock());

        let (config, now) = (shared.keyspace.config(), shared.keyspace.clock().unix_ms());
        let is_due = match config.appendfsync {
            AppendFsync::Always => true,
            _ if config.no_appendfsync_on_rewrite && shared.persistence.saver.is_running() => false,
            AppendFsync::EverySec => now.abs_diff(synced_at) >= 1000,
            AppendFsync::No => false,
        };
        let written = journal.written.load(SeqCst) + journal.local_written.load(SeqCst);
        if (is_due || shared.durability.wants_sync(journal.synced()))
            && written > synced_to
            && shared.sync_journal()
        {
            (synced_at, synced_to) = (now, written);
        }
    }
    shared.sync_journal();
}
