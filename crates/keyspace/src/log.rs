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
        if state.selected != Some(effects.first_database) {
            let mut select = Vec::new();
            write_select(&mut select, effects.first_database);
            state.push(&select);
        }
        if wrapped {
            state.push(b"*1\r\n$5\r\nMULTI\r\n");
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

    fn open(state: &mut State) -> LogCursor {
        let end = Some(state.end);
        let free = state.cursors.iter().position(Option::is_none).unwrap_or(state.cursors.len());
        let len = state.cursors.len().max(free + 1);
        state.cursors.resize(len, None);
        state.cursors[free] = end;
        LogCursor(free)
    }

    /// Appends up to `limit` unread bytes to `out`, and returns the cursor's new offset.
    pub fn read(&self, cursor: &LogCursor, limit: usize, out: &mut Vec<u8>) -> u64 {
        let mut state = self.state.lock();
        let mut offset = state.cursors[cursor.0].expect("the cursor is open");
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
        ChangeLog::open(&mut state)
    }

    pub fn close_log(&self, cursor: LogCursor) {
        let mut state = self.log.state.lock();
        state.cursors[cursor.0] = None;
        self.set_hooks(Hooks::LOG, state.cursors.iter().any(Option::is_some));
        state.trim();
        self.log.publish(&state);
    }
}

impl State {
    fn push(&mut self, mut bytes: &[u8]) {
        self.end += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.chunks.back().is_none_or(|chunk| chunk.len() == CHUNK) {
                self.chunks.push_back(Vec::with_capacity(CHUNK));
            }
            let chunk = self.chunks.back_mut().expect("there is a chunk with room");
            let (fits, rest) = bytes.split_at(bytes.len().min(CHUNK - chunk.len()));
            chunk.extend_from_slice(fits);
            bytes = rest;
        }
    }

    fn trim(&mut self) {
        let needed = self.cursors.iter().flatten().copied().min().unwrap_or(self.end);
        while self.start + CHUNK as u64 <= needed {
            self.chunks.pop_front();
            self.start += CHUNK as u64;
        }
    }
}
