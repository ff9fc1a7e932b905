//! The writes of a writable replica's own clients. The log there is the primary's stream, to which
//! nothing may be added, so they wait here for the AOF, each with its place in that stream.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use resp::write_request;

use crate::log::Effects;
use crate::{Keyspace, LogCursor};

/// The log's offset at which it happened, and its effects.
type Unread = (u64, Vec<u8>);

#[derive(Default)]
pub(crate) struct LocalWrites {
    /// Nothing while there is no AOF. Its lock comes before the log's.
    unread: Mutex<Option<Vec<Unread>>>,
    total_bytes: AtomicU64,
}

impl Keyspace {
    /// Starts afresh, or stops. No write may be running.
    pub fn keep_local_writes(&self, keeps: bool) {
        *self.local_writes.unread.lock() = keeps.then(Vec::new);
    }

    /// The bytes of all the local writes that were ever kept.
    #[inline]
    pub fn local_bytes(&self) -> u64 {
        self.local_writes.total_bytes.load(Ordering::Acquire)
    }

    /// Appends what the log holds past the cursor, which is at `offset`, with the local writes in
    /// their places. Returns the cursor's new offset, and the [`Keyspace::local_bytes`] up to there.
    pub fn read_with_local_writes(
        &self,
        cursor: &LogCursor,
        mut offset: u64,
        out: &mut Vec<u8>,
    ) -> (u64, u64) {
        let mut unread = self.local_writes.unread.lock();
        for (place, bytes) in unread.iter_mut().flat_map(std::mem::take) {
            offset = self.log.read(cursor, (place - offset) as usize, out);
            out.extend(bytes);
        }
        (self.log.read(cursor, usize::MAX, out), self.local_bytes())
    }

    /// The shards that the effects concern are still locked, so the primary's commands on the same
    /// keys are wholly before or after them.
    #[cold]
    pub(crate) fn append_local(&self, effects: &mut Effects) {
        if let Some(unread) = self.local_writes.unread.lock().as_mut() {
            let (place, selected) = self.log.position();
            let (database, commands) = effects.contents();
            let mut bytes = Vec::new();
            write_request(&mut bytes, &["MULTI"]);
            write_request(&mut bytes, &["SELECT", &database.to_string()]);
            bytes.extend_from_slice(commands);
            write_request(&mut bytes, &["SELECT", &selected.unwrap_or(0).to_string()]);
            write_request(&mut bytes, &["EXEC"]);
            self.local_writes.total_bytes.fetch_add(bytes.len() as u64, Ordering::Release);
            unread.push((place, bytes));
        }
        effects.clear();
    }
}
