//! The change log: Redis's replication stream, byte for byte. Its readers are cursors.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};
use resp::write_request;

use crate::{Hooks, Keyspace};

const CHUNK: usize = 64 * 1024;

/// What one command, transaction or script did, encoded privately and appended in one piece.
#[derive(Default)]
pub(crate) struct Effects {
    bytes: Vec<u8>,
    /// The bytes of earlier commands, which have waited to be appended with these.
    sealed: usize,
    /// How many commands follow those.
    commands: usize,
    first_database: u32,
    last_database: u32,
    /// Some are a command's own, not just expiry or eviction on the side.
    pub has_writes: bool,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether there are some, in no more than `most` bytes, and none needs a transaction.
    #[inline(always)]
    pub fn may_wait(&self, most: usize) -> bool {
        (1..=most).contains(&self.bytes.len()) && self.commands <= 1
    }

    /// What is pushed from here on is another command's.
    #[inline(always)]
    pub fn seal(&mut self) {
        (self.sealed, self.commands) = (self.bytes.len(), 0);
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

    /// The database in which they begin, and the commands.
    pub fn contents(&self) -> (u32, &[u8]) {
        (self.first_database, &self.bytes)
    }

    pub fn clear(&mut self) {
        (self.sealed, self.commands) = (0, 0);
        self.bytes.clear();
        self.bytes.shrink_to(CHUNK);
    }
}

fn write_select(out: &mut Vec<u8>, database: u32) {
    write_request(out, &["SELECT", itoa::Buffer::new().format(database)]);
}

#[derive(Default)]
pub struct ChangeLog {
    head: CachePadded<Head>,
    /// The memory that it holds. Writers read this before they lock, and it seldom changes.
    bytes: CachePadded<AtomicUsize>,
}

/// All that an append changes but the bytes themselves. It passes from core to core with every
/// write, so it is one cache line.
#[derive(Default)]
struct Head {
    state: Mutex<State>,
    /// A copy of the state's, to be read without its lock.
    end: AtomicU64,
}

const _: () = assert!(size_of::<Head>() <= 64);

#[derive(Default)]
struct State {
    /// The last bytes, fewer than a chunk.
    tail: Vec<u8>,
    selected: Option<u32>,
    /// The log is a primary's stream, to which nothing may be added here.
    is_relaying: bool,
    past: Box<Past>,
}

#[derive(Default)]
struct Past {
    /// Of exactly [`CHUNK`] bytes each. Readers copy from them without the lock.
    chunks: VecDeque<Arc<Vec<u8>>>,
    start: u64,
    /// Each reader's offset. Bytes before all of them are dropped.
    cursors: Vec<Option<u64>>,
    backlog: Option<Backlog>,
    /// A dropped chunk, to be the next tail.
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
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.head.state.lock()
    }

    /// Appends the effects, as a transaction if `atomic` and there are several, and returns the
    /// offset of their end.
    pub(crate) fn append(&self, effects: &mut Effects, atomic: bool) -> u64 {
        let wrapped = atomic && effects.commands > 1;
        let mut state = self.lock();
        if state.is_relaying {
            effects.clear();
            return state.end();
        }
        let (earlier, own) = effects.bytes.split_at(if wrapped { effects.sealed } else { 0 });
        if !earlier.is_empty() {
            state.select(effects.first_database);
            state.push(earlier);
        }
        if wrapped {
            state.push(b"*1\r\n$5\r\nMULTI\r\n");
        }
        state.select(effects.first_database);
        state.push(own);
        if wrapped {
            state.push(b"*1\r\n$4\r\nEXEC\r\n");
        }
        state.selected = Some(effects.last_database);
        let end = state.end();
        self.publish(&state);
        drop(state);
        effects.clear();
        end
    }

    /// Appends a command that changes nothing, such as PING, unless the log is relayed.
    pub fn append_remark(&self, args: &[&str]) {
        let mut bytes = Vec::new();
        write_request(&mut bytes, args);
        let mut state = self.lock();
        if !state.is_relaying {
            state.push(&bytes);
            self.publish(&state);
        }
    }

    /// Appends some of a primary's stream, which leaves `database` selected. The locks under which
    /// it was applied must still be held.
    #[inline]
    pub fn relay(&self, bytes: &[u8], database: u32) {
        let mut state = self.lock();
        state.push(bytes);
        state.selected = Some(database);
        self.publish(&state);
    }

    /// Says which database a relayed stream has selected at the log's end.
    pub fn select(&self, database: u32) {
        self.lock().selected = Some(database);
    }

    /// Has the next write select its database, for a reader that begins here and skips the snapshot.
    pub fn forget_selection(&self) {
        let mut state = self.lock();
        state.selected = state.selected.filter(|_| state.is_relaying);
    }

    /// Its end and the database that is selected there, as of one instant.
    pub fn position(&self) -> (u64, Option<u32>) {
        let state = self.lock();
        (state.end(), state.selected)
    }

    /// The oldest offset that a returning replica can go on from.
    pub fn backlog_start(&self) -> u64 {
        self.lock().backlog_start()
    }

    #[inline]
    fn publish(&self, state: &State) {
        self.head.end.store(state.end(), Ordering::Release);
        let bytes = state.past.chunks.len() * CHUNK + state.tail.capacity();
        if self.bytes() != bytes {
            self.bytes.store(bytes, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.head.end.load(Ordering::Acquire)
    }

    /// The memory that it holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// The database that is selected at its end, if any is.
    pub fn selected(&self) -> Option<u32> {
        self.lock().selected
    }

    fn open(state: &mut State, offset: u64) -> LogCursor {
        let free =
            state.past.cursors.iter().position(Option::is_none).unwrap_or(state.past.cursors.len());
        let len = state.past.cursors.len().max(free + 1);
        state.past.cursors.resize(len, None);
        state.past.cursors[free] = Some(offset);
        LogCursor(free)
    }

    /// A cursor at the start of the backlog, and its offset.
    pub fn open_backlog(&self) -> (LogCursor, u64) {
        let mut state = self.lock();
        let offset = state.backlog_start();
        (Self::open(&mut state, offset), offset)
    }

    /// A second cursor in the same place.
    pub fn fork(&self, cursor: &LogCursor) -> LogCursor {
        let mut state = self.lock();
        let offset = state.offset_of(cursor);
        Self::open(&mut state, offset)
    }

    /// Moves a cursor on to `offset`, if it is not past that already.
    pub fn skip_to(&self, cursor: &LogCursor, offset: u64) {
        let mut state = self.lock();
        state.past.cursors[cursor.0] = Some(offset.clamp(state.offset_of(cursor), state.end()));
        state.trim();
        self.publish(&state);
    }

    /// Appends up to `limit` unread bytes to `out`, and returns the cursor's new offset.
    pub fn read(&self, cursor: &LogCursor, limit: usize, out: &mut Vec<u8>) -> u64 {
        let mut state = self.lock();
        let mut offset = state.offset_of(cursor);
        let stop = state.end().min(offset.saturating_add(limit as u64));
        out.reserve((stop - offset) as usize);
        while offset < stop {
            let (at, wanted) = ((offset - state.past.start) as usize, (stop - offset) as usize);
            let piece = at % CHUNK..CHUNK.min(at % CHUNK + wanted);
            offset += piece.len() as u64;
            match state.past.chunks.get(at / CHUNK).cloned() {
                // The cursor keeps what follows from being dropped meanwhile.
                Some(chunk) => {
                    MutexGuard::unlocked(&mut state, || out.extend_from_slice(&chunk[piece]));
                }
                None => out.extend_from_slice(&state.tail[piece]),
            }
        }
        state.past.cursors[cursor.0] = Some(offset);
        state.trim();
        self.publish(&state);
        offset
    }
}

impl Keyspace {
    /// A cursor at the log's end. There is a log only while one is open, so every shard must be
    /// locked, or a write could be half logged.
    pub fn open_log(&self) -> LogCursor {
        let mut state = self.log.lock();
        self.set_hooks(Hooks::LOG, true);
        let end = state.end();
        ChangeLog::open(&mut state, end)
    }

    /// Keeps the last `size` bytes from now on, or with nothing, stops. To start it, as to open a
    /// cursor, every shard must be locked.
    pub fn keep_backlog(&self, size: Option<u64>) {
        let mut state = self.log.lock();
        state.past.backlog = size.map(|size| Backlog { since: state.backlog_start(), size });
        self.review_log(&mut state);
    }

    /// Makes this a replica's keyspace, whose log holds only what [`ChangeLog::relay`] gives it, or
    /// a primary's again. No write may be running.
    pub fn set_replica(&self, is_replica: bool) {
        self.leases.void_all();
        let mut state = self.log.lock();
        self.set_hooks(Hooks::REPLICA, is_replica);
        state.is_relaying = is_replica;
        // Not every node that goes on from here knows what was selected.
        state.selected = state.selected.filter(|_| is_replica);
    }

    pub fn close_log(&self, cursor: LogCursor) {
        let mut state = self.log.lock();
        state.past.cursors[cursor.0] = None;
        self.review_log(&mut state);
    }

    fn review_log(&self, state: &mut State) {
        let has_readers =
            state.past.backlog.is_some() || state.past.cursors.iter().any(Option::is_some);
        self.set_hooks(Hooks::LOG, has_readers);
        state.trim();
        self.log.publish(state);
    }
}

impl State {
    #[inline]
    fn end(&self) -> u64 {
        self.past.start + (self.past.chunks.len() * CHUNK + self.tail.len()) as u64
    }

    fn offset_of(&self, cursor: &LogCursor) -> u64 {
        self.past.cursors[cursor.0].expect("the cursor is open")
    }

    fn backlog_start(&self) -> u64 {
        let end = self.end();
        self.past.backlog.map_or(end, |Backlog { since, size }| since.max(end.saturating_sub(size)))
    }

    #[inline]
    fn select(&mut self, database: u32) {
        if self.selected.replace(database) != Some(database) {
            let mut select = Vec::new();
            write_select(&mut select, database);
            self.push(&select);
        }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        match bytes.len() < self.tail.capacity() - self.tail.len() {
            true => self.tail.extend_from_slice(bytes),
            false => self.push_across_chunks(bytes),
        }
    }

    #[cold]
    fn push_across_chunks(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = CHUNK - self.tail.len();
            let (fits, rest) = bytes.split_at(bytes.len().min(room));
            self.tail.reserve_exact(room);
            self.tail.extend_from_slice(fits);
            if self.tail.len() == CHUNK {
                self.past.chunks.push_back(Arc::new(std::mem::take(&mut self.tail)));
                self.trim();
                self.tail = self.past.spare.take().unwrap_or_default();
            }
            bytes = rest;
        }
    }

    fn trim(&mut self) {
        let backlog_start = self.backlog_start();
        let past = &mut *self.past;
        let needed = past.cursors.iter().flatten().copied().fold(backlog_start, u64::min);
        while past.start + CHUNK as u64 <= needed {
            past.spare = past.chunks.pop_front().and_then(Arc::into_inner);
            past.spare.iter_mut().for_each(Vec::clear);
            past.start += CHUNK as u64;
        }
    }
}
