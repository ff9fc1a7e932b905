//! The change log: Redis's replication stream, byte for byte. Its readers are cursors.

use std::collections::VecDeque;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use resp::write_request;

use crate::{Hooks, Keyspace};

const CHUNK: usize = 64 * 1024;

/// What one command, transaction or script did, encoded privately and appended in one piece.
#[derive(Default)]
pub(crate) struct Effects {
    bytes: Vec<u8>,
    commands: usize,
    first_database: u32,
    last_database: u32,
    /// Some are a command's own, not just expiry or eviction on the side.
    pub has_writes: bool,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.commands == 0
    }

    pub fn push(&mut self, database: u32, args: &[impl AsRef<[u8]>]) {
        if self.is_empty() {
            self.first_database = database;
        } else if database != self.last_database {
            write_select(&mut self.bytes, database);
        }
        self.last_database = database;
        self.commands += 1;
        write_request(&mut self.bytes, args);
    }

    pub fn clear(&mut self) {
        self.commands = 0;
        self.bytes.clear();
        self.bytes.shrink_to(CHUNK);
    }
}

fn write_select(out: &mut Vec<u8>, database: u32) {
    write_request(out, &["SELECT", itoa::Buffer::new().format(database)]);
}

#[derive(Default)]
pub struct ChangeLog {
    state: Mutex<State>,
    /// Copies of what the state holds, to be read without its lock.
    end: AtomicU64,
    bytes: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// All but the last hold exactly [`CHUNK`] bytes.
    chunks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    selected: Option<u32>,
    /// Each reader's offset. Bytes before all of them are dropped.
    cursors: Vec<Option<u64>>,
    backlog: Option<Backlog>,
    /// The log is a primary's stream, to which nothing may be added here.
    is_relaying: bool,
    /// A dropped chunk, to be the next one.
    spare: Option<Vec<u8>>,
}

/// The last bytes, kept for replicas that come back.
#[derive(Clone, Copy)]
struct Backlog {
    since: u64,
    size: u64,
}

/// A reader's place. It holds back the log's memory until it is given to [`Keyspace::close_log`].
#[derive(Debug)]
pub struct LogCursor(usize);

impl ChangeLog {
    /// Appends the effects, as a transaction if `atomic` and there are several, and returns the
    /// offset of their end.
    pub(crate) fn append(&self, effects: &mut Effects, atomic: bool) -> u64 {
        let wrapped = atomic && effects.commands > 1;
        let mut state = self.state.lock();
        if state.is_relaying {
            effects.clear();
            return state.end;
        }
        if wrapped {
            state.push(b"*1\r\n$5\r\nMULTI\r\n");
        }
        if state.selected != Some(effects.first_database) {
            let mut select = Vec::new();
            write_select(&mut select, effects.first_database);
            state.push(&select);
        }
        state.push(&effects.bytes);
        if wrapped {
            state.push(b"*1\r\n$4\r\nEXEC\r\n");
        }
        state.selected = Some(effects.last_database);
        let end = state.end;
        self.publish(&state);
        drop(state);
        effects.clear();
        end
    }

    /// Appends a command that changes nothing, such as PING, unless the log is relayed.
    pub fn append_remark(&self, args: &[&str]) {
        let mut bytes = Vec::new();
        write_request(&mut bytes, args);
        let mut state = self.state.lock();
        if !state.is_relaying {
            state.push(&bytes);
            self.publish(&state);
        }
    }

    /// Appends some of a primary's stream, which leaves `database` selected. The locks under which
    /// it was applied must still be held.
    #[inline]
    pub fn relay(&self, bytes: &[u8], database: u32) {
        let mut state = self.state.lock();
        state.push(bytes);
        state.selected = Some(database);
        self.publish(&state);
    }

    /// Says which database a relayed stream has selected at the log's end.
    pub fn select(&self, database: u32) {
        self.state.lock().selected = Some(database);
    }

    /// Has the next write select its database, for a reader that begins here and skips the snapshot.
    pub fn forget_selection(&self) {
        let mut state = self.state.lock();
        state.selected = state.selected.filter(|_| state.is_relaying);
    }

    /// Its end and the database that is selected there, as of one instant.
    pub fn position(&self) -> (u64, Option<u32>) {
        let state = self.state.lock();
        (state.end, state.selected)
    }

    /// The oldest offset that a returning replica can go on from.
    pub fn backlog_start(&self) -> u64 {
        self.state.lock().backlog_start()
    }

    #[inline]
    fn publish(&self, state: &State) {
        self.end.store(state.end, Ordering::Release);
        if self.bytes() != state.chunks.len() * CHUNK {
            self.bytes.store(state.chunks.len() * CHUNK, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// The memory that it holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// The database that is selected at its end, if any is.
    pub fn selected(&self) -> Option<u32> {
        self.state.lock().selected
    }

    fn open(state: &mut State, offset: u64) -> LogCursor {
        let free = state.cursors.iter().position(Option::is_none).unwrap_or(state.cursors.len());
        let len = state.cursors.len().max(free + 1);
        state.cursors.resize(len, None);
        state.cursors[free] = Some(offset);
        LogCursor(free)
    }

    /// A cursor at the start of the backlog, and its offset.
    pub fn open_backlog(&self) -> (LogCursor, u64) {
        let mut state = self.state.lock();
        let offset = state.backlog_start();
        (Self::open(&mut state, offset), offset)
    }

    /// A second cursor in the same place.
    pub fn fork(&self, cursor: &LogCursor) -> LogCursor {
        let mut state = self.state.lock();
        let offset = state.offset_of(cursor);
        Self::open(&mut state, offset)
    }

    /// Moves a cursor on to `offset`, if it is not past that already.
    pub fn skip_to(&self, cursor: &LogCursor, offset: u64) {
        let mut state = self.state.lock();
        state.cursors[cursor.0] = Some(offset.clamp(state.offset_of(cursor), state.end));
        state.trim();
        self.publish(&state);
    }

    /// Appends up to `limit` unread bytes to `out`, and returns the cursor's new offset.
    pub fn read(&self, cursor: &LogCursor, limit: usize, out: &mut Vec<u8>) -> u64 {
        let mut state = self.state.lock();
        let mut offset = state.offset_of(cursor);
        let stop = state.end.min(offset.saturating_add(limit as u64));
        while offset < stop {
            let at = (offset - state.start) as usize;
            let rest = &state.chunks[at / CHUNK][at % CHUNK..];
            let piece = &rest[..rest.len().min((stop - offset) as usize)];
            out.extend_from_slice(piece);
            offset += piece.len() as u64;
        }
        state.cursors[cursor.0] = Some(offset);
        state.trim();
        self.publish(&state);
        offset
    }
}

impl Keyspace {
    /// A cursor at the log's end. There is a log only while one is open, so every shard must be
    /// locked, or a write could be half logged.
    pub fn open_log(&self) -> LogCursor {
        let mut state = self.log.state.lock();
        self.set_hooks(Hooks::LOG, true);
        let end = state.end;
        ChangeLog::open(&mut state, end)
    }

    /// Keeps the last `size` bytes from now on, or with nothing, stops. To start it, as to open a
    /// cursor, every shard must be locked.
    pub fn keep_backlog(&self, size: Option<u64>) {
        let mut state = self.log.state.lock();
        state.backlog = size.map(|size| Backlog { since: state.backlog_start(), size });
        self.review_log(&mut state);
    }

    /// Makes this a replica's keyspace, whose log holds only what [`ChangeLog::relay`] gives it, or
    /// a primary's again. No write may be running.
    pub fn set_replica(&self, is_replica: bool) {
        self.leases.void_all();
        let mut state = self.log.state.lock();
        self.set_hooks(Hooks::REPLICA, is_replica);
        state.is_relaying = is_replica;
        // Not every node that goes on from here knows what was selected.
        state.selected = state.selected.filter(|_| is_replica);
    }

    pub fn close_log(&self, cursor: LogCursor) {
        let mut state = self.log.state.lock();
        state.cursors[cursor.0] = None;
        self.review_log(&mut state);
    }

    fn review_log(&self, state: &mut State) {
        let has_readers = state.backlog.is_some() || state.cursors.iter().any(Option::is_some);
        self.set_hooks(Hooks::LOG, has_readers);
        state.trim();
        self.log.publish(state);
    }
}

impl State {
    fn offset_of(&self, cursor: &LogCursor) -> u64 {
        self.cursors[cursor.0].expect("the cursor is open")
    }

    fn backlog_start(&self) -> u64 {
        self.backlog
            .map_or(self.end, |Backlog { since, size }| since.max(self.end.saturating_sub(size)))
    }

    #[inline]
    fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.chunks.back().is_none_or(|chunk| chunk.len() == CHUNK) {
                self.trim();
                let chunk = self.spare.take().unwrap_or_else(|| Vec::with_capacity(CHUNK));
                self.chunks.push_back(chunk);
            }
            let chunk = self.chunks.back_mut().expect("there is a chunk with room");
            let (fits, rest) = bytes.split_at(bytes.len().min(CHUNK - chunk.len()));
            chunk.extend_from_slice(fits);
            self.end += fits.len() as u64;
            bytes = rest;
        }
    }

    fn trim(&mut self) {
        let needed = self.cursors.iter().flatten().copied().fold(self.backlog_start(), u64::min);
        while self.start + CHUNK as u64 <= needed {
            self.spare = self.chunks.pop_front();
            self.spare.iter_mut().for_each(Vec::clear);
            self.start += CHUNK as u64;
        }
    }
}
