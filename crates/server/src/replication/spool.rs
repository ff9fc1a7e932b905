//! The stream that replicas have yet to be sent. It is in the change log, until so much gathers
//! that the oldest part moves to files: a replica that is far behind costs disk, not memory.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use config::Config;
use keyspace::{Keyspace, LogCursor};
use parking_lot::Mutex;
use storage::{DiskFile, Draft, FileError, FileReader};
use topology::replication::ReplicaId;

use super::Job;
use crate::shared::{Gates, Shared};

/// The reader that keeps the stream from where the snapshot that is being written began.
pub const SNAPSHOT: ReplicaId = 0;

/// The most that stays in memory, unless the backlog is larger.
const MAX_IN_MEMORY: u64 = 64 << 20;
/// A replica may fall behind by this much, or by four times the data, whichever is more.
const MAX_LAG: u64 = 4 << 30;
/// What memory may come to hold when the disk cannot keep up.
const MAX_UNSPILLED: u64 = 1 << 30;
const SEGMENT_BYTES: u64 = 64 << 20;
/// Copied from the log under its lock at one time.
const PIECE: usize = 128 * 1024;

#[derive(Default)]
pub struct Spool {
    state: Mutex<State>,
    is_spilling: AtomicBool,
    files_made: AtomicU64,
    /// Closing a large file takes long, so the last reference to each is here, not with a worker.
    files: Mutex<Vec<Arc<dyn DiskFile>>>,
}

#[derive(Default)]
struct State {
    readers: BTreeMap<ReplicaId, Reader>,
    segments: Vec<Segment>,
}

/// Offsets are the log's. Segments hold all from `next` to `cursor_at`, and the log the rest.
struct Reader {
    next: u64,
    cursor: LogCursor,
    cursor_at: u64,
}

struct Segment {
    start: u64,
    end: u64,
    file: Arc<dyn DiskFile>,
}

impl Spool {
    /// Adds a reader at the start of the backlog, and returns that offset.
    pub fn open(&self, keyspace: &Keyspace, id: ReplicaId) -> u64 {
        let (cursor, next) = keyspace.log().open_backlog();
        self.insert(keyspace, &mut self.state.lock(), id, Reader { next, cursor, cursor_at: next });
        next
    }

    /// Adds a reader in the place of another, and says whether that one is still there.
    pub fn fork(&self, keyspace: &Keyspace, original: ReplicaId, id: ReplicaId) -> bool {
        let mut state = self.state.lock();
        let Some(original) = state.readers.get(&original) else { return false };
        let reader = Reader { cursor: keyspace.log().fork(&original.cursor), ..*original };
        self.insert(keyspace, &mut state, id, reader);
        true
    }

    fn insert(&self, keyspace: &Keyspace, state: &mut State, id: ReplicaId, reader: Reader) {
        state.readers.insert(id, reader).into_iter().for_each(|old| keyspace.close_log(old.cursor));
    }

    pub fn skip_to(&self, keyspace: &Keyspace, id: ReplicaId, offset: u64) {
        if let Some(reader) = self.state.lock().readers.get_mut(&id) {
            keyspace.log().skip_to(&reader.cursor, offset);
            (reader.next, reader.cursor_at) = (offset, reader.cursor_at.max(offset));
        }
    }

    pub fn close(&self, keyspace: &Keyspace, id: ReplicaId) {
        self.state
            .lock()
            .readers
            .remove(&id)
            .into_iter()
            .for_each(|reader| keyspace.close_log(reader.cursor));
    }

    /// Appends the reader's next piece to `out`, if there is one.
    pub fn read(&self, keyspace: &Keyspace, id: ReplicaId, out: &mut Vec<u8>) -> io::Result<()> {
        let mut state = self.state.lock();
        let State { readers, segments } = &mut *state;
        let Some(reader) = readers.get_mut(&id) else { return Ok(()) };
        if reader.next == reader.cursor_at {
            reader.cursor_at = keyspace.log().read(&reader.cursor, PIECE, out);
            reader.next = reader.cursor_at;
            return Ok(());
        }
        let holds = |segment: &&Segment| (segment.start..segment.end).contains(&reader.next);
        let segment =
            segments.iter().find(holds).expect("what a cursor has passed is in a segment");
        let (file, offset) = (segment.file.clone(), reader.next - segment.start);
        let len = (segment.end.min(reader.cursor_at) - reader.next).min(PIECE as u64);
        reader.next += len;
        drop(state);
        read_exactly(file, offset, len, out)
    }

    /// How much of the stream is on disk.
    pub fn spilled_bytes(&self) -> u64 {
        self.state.lock().segments.iter().map(|segment| segment.end - segment.start).sum()
    }

    /// Closes the files that nobody needs any more.
    pub fn free_files(&self) {
        let mut state = self.state.lock();
        let needed = state.readers.values().map(|reader| reader.next).min().unwrap_or(u64::MAX);
        state.segments.retain(|segment| segment.end > needed);
        drop(state);
        let unused =
            Vec::from_iter(self.files.lock().extract_if(.., |file| Arc::strong_count(file) == 1));
        drop(unused);
    }

    /// A cursor of its own at the oldest offset that the log keeps for readers, if that is too old.
    fn overflow(&self, keyspace: &Keyspace, limit: u64) -> Option<(LogCursor, u64)> {
        let state = self.state.lock();
        let last = state.readers.values().min_by_key(|reader| reader.cursor_at)?;
        let is_over = keyspace.log().end().saturating_sub(last.cursor_at) > limit;
        is_over.then(|| (keyspace.log().fork(&last.cursor), last.cursor_at))
    }

    /// Lets the log forget what a file now holds.
    fn note_spilled(&self, keyspace: &Keyspace, spilled: Segment) {
        let mut state = self.state.lock();
        for reader in state.readers.values_mut() {
            if (spilled.start..spilled.end).contains(&reader.cursor_at) {
                keyspace.log().skip_to(&reader.cursor, spilled.end);
                reader.cursor_at = spilled.end;
            }
        }
        state.segments.retain(|segment| !Arc::ptr_eq(&segment.file, &spilled.file));
        state.segments.push(spilled);
    }

    fn readers_where(&self, applies: impl Fn(&Reader) -> bool) -> Vec<ReplicaId> {
        self.state
            .lock()
            .readers
            .iter()
            .filter(|(_, reader)| applies(reader))
            .map(|(id, _)| *id)
            .collect()
    }
}

pub fn read_exactly(
    file: Arc<dyn DiskFile>,
    offset: u64,
    len: u64,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let start = out.len();
    out.resize(start + len as usize, 0);
    FileReader { file, offset }.read_exact(&mut out[start..])
}

fn memory_limit(config: &Config) -> u64 {
    let limit = config.client_output_buffer_limit.replica;
    let set = [limit.hard, limit.soft].into_iter().filter(|bytes| *bytes != 0);
    set.map(|bytes| bytes as u64).fold(MAX_IN_MEMORY, u64::min).max(config.repl_backlog_size)
}

impl Shared {
    /// A file without a name, so that a crash leaves nothing behind. It is in `dir`, or where the
    /// system keeps temporary files if `dir` cannot be written.
    pub fn scratch_file(&self) -> Result<Draft, FileError> {
        let (spool, disk) = (&self.replication.spool, &self.persistence.disk);
        let name = format!(
            "sync-{}-{}",
            self.observer.gauges.run_id,
            spool.files_made.fetch_add(1, SeqCst)
        );
        let draft = Draft::new(disk, &self.keyspace.config().dir.join(&name))
            .or_else(|error| Draft::new(disk, &std::env::temp_dir().join(&name)).or(Err(error)))?;
        // Should this fail, dropping the draft tries again.
        _ = disk.remove(draft.path());
        spool.files.lock().push(draft.file().clone());
        Ok(draft)
    }

    /// The work of moving the stream to disk, if that is due and not being done.
    pub(super) fn spill_job(&self) -> Option<Job> {
        let spool = &self.replication.spool;
        let (end, limit) = (self.keyspace.log().end(), memory_limit(&self.keyspace.config()));
        let is_over = |reader: &Reader| end.saturating_sub(reader.cursor_at) > limit;
        if spool.readers_where(is_over).is_empty() || spool.is_spilling.swap(true, SeqCst) {
            return None;
        }
        Some(Box::new(move |shared| {
            let spool = &shared.replication.spool;
            if let Err(error) = shared.spill(limit) {
                let is_over = |reader: &Reader| end.saturating_sub(reader.cursor_at) > limit;
                shared.drop_readers(spool.readers_where(is_over), &error.to_string());
            }
            let (end, most) = (shared.keyspace.log().end(), MAX_UNSPILLED.max(2 * limit));
            let unspilled =
                spool.readers_where(|reader| end.saturating_sub(reader.cursor_at) > most);
            shared.drop_readers(unspilled, "the disk is slower than the writes");
            let max_lag = MAX_LAG.max(4 * collections::heap::usage::used_bytes() as u64);
            let hopeless = spool.readers_where(|reader| end.saturating_sub(reader.next) > max_lag);
            shared.drop_readers(hopeless, "a new full sync would be quicker");
            spool.is_spilling.store(false, SeqCst);
            shared.replication.wake();
        }))
    }

    /// Fills at most one segment, or adds to the last.
    fn spill(&self, limit: u64) -> Result<(), FileError> {
        let (spool, log) = (&self.replication.spool, self.keyspace.log());
        let Some((cursor, from)) = spool.overflow(&self.keyspace, limit) else { return Ok(()) };
        let has_room =
            |segment: &&Segment| segment.end == from && segment.end - segment.start < SEGMENT_BYTES;
        let last = spool
            .state
            .lock()
            .segments
            .iter()
            .find(has_room)
            .map(|last| (last.start, last.file.clone()));
        let copy = || {
            let (start, file) = match last {
                Some(last) => last,
                None => (from, self.scratch_file()?.file().clone()),
            };
            let (mut at, mut piece) = (from, Vec::new());
            while log.end() - at > limit / 2
                && at - start < SEGMENT_BYTES
                && !self.gates().contains(Gates::STOPPING)
            {
                piece.clear();
                let end = log.read(&cursor, PIECE, &mut piece);
                storage::OnFile::on(
                    file.write_at(&piece, at - start),
                    "write to",
                    &self.keyspace.config().dir,
                )?;
                spool.note_spilled(&self.keyspace, Segment { start, end, file: file.clone() });
                at = end;
            }
            Ok(())
        };
        let outcome = copy();
        self.keyspace.close_log(cursor);
        outcome
    }

    fn drop_readers(&self, readers: Vec<ReplicaId>, why: &str) {
        for id in readers {
            self.replication.spool.close(&self.keyspace, id);
            self.drop_replica(id, &format!("it is too far behind, and {why}"));
        }
    }

    pub(super) fn drop_replica(&self, id: ReplicaId, why: &str) {
        if let Some(client) = self.replication.state.lock().replicas.get(&id) {
            tracing::warn!("Dropping the replica at {}: {why}", client.peer);
            self.kill(client);
        }
    }
}
