//! ACL LOG: the latest refusals, with repeats counted as one entry.

use std::collections::VecDeque;

use resp::{Replied, Reply};

use crate::Reason;

/// A refusal repeats an entry if that is among this many newest, and was updated this recently.
const REPEAT_AMONG: usize = 10;
const REPEAT_WITHIN_MS: u64 = 60_000;
/// Anyone can add entries by failing to log in, so the names that they choose are cut to this.
const MAX_NAME_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: usize,
    totals: [u64; Reason::COUNT],
}

#[derive(Clone, Copy, Debug)]
pub struct Refusal<'a> {
    pub reason: Reason,
    pub context: Context,
    /// The name of the command, key or channel.
    pub object: &'a [u8],
    pub username: &'a [u8],
    /// The connection's line of CLIENT LIST.
    pub client_info: &'a [u8],
}

/// Where the refused command came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    TopLevel,
    Multi,
    Lua,
}

#[derive(Debug)]
struct Entry {
    subject: Subject,
    id: usize,
    count: usize,
    client_info: Vec<u8>,
    created_ms: u64,
    updated_ms: u64,
}

#[derive(Debug, PartialEq, Eq)]
struct Subject {
    reason: Reason,
    context: Context,
    object: Vec<u8>,
    username: Vec<u8>,
}

impl Log {
    /// `max_len` is `acllog-max-len`, and `now_ms` is Unix time.
    pub fn record(&mut self, refusal: Refusal, max_len: usize, now_ms: u64) {
        let Refusal { reason, context, object, username, client_info } = refusal;
        self.totals[reason as usize] += 1;
        let clip = |name: &[u8]| name[..name.len().min(MAX_NAME_BYTES)].to_vec();
        let subject = Subject { reason, context, object: clip(object), username: clip(username) };

        let repeated = self.entries.iter().take(REPEAT_AMONG).position(|entry| {
            entry.subject == subject && entry.updated_ms.abs_diff(now_ms) <= REPEAT_WITHIN_MS
        });
        let (id, count, created_ms) = match repeated.and_then(|index| self.entries.remove(index)) {
            Some(old) => (old.id, old.count + 1, old.created_ms),
            None => {
                self.next_id += 1;
                (self.next_id - 1, 1, now_ms)
            }
        };
        let client_info = client_info.to_vec();
        let entry = Entry { subject, id, count, client_info, created_ms, updated_ms: now_ms };
        self.entries.push_front(entry);
        self.entries.truncate(max_len);
    }

    /// How many refusals there have been, for INFO's `acl_access_denied_*`.
    pub fn total(&self, reason: Reason) -> u64 {
        self.totals[reason as usize]
    }

    /// ACL LOG RESET, which leaves the totals.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// CONFIG RESETSTAT.
    pub fn reset_totals(&mut self) {
        self.totals = Default::default();
    }

    /// Writes the newest `count` entries.
    pub fn write(&self, count: usize, now_ms: u64, reply: &mut Reply) -> Replied {
        let entries = self.entries.iter().take(count);
        let header = reply.array(entries.len());
        entries.fold(header, |_, entry| entry.write(now_ms, reply))
    }
}

impl Entry {
    fn write(&self, now_ms: u64, reply: &mut Reply) -> Replied {
        reply.map(10);
        reply.bulk("count");
        reply.count(self.count);
        reply.bulk("reason");
        reply.bulk(self.subject.reason.name());
        reply.bulk("context");
        reply.bulk(match self.subject.context {
            Context::TopLevel => "toplevel",
            Context::Multi => "multi",
            Context::Lua => "lua",
        });
        reply.bulk("object");
        reply.bulk(&self.subject.object);
        reply.bulk("username");
        reply.bulk(&self.subject.username);
        reply.bulk("age-seconds");
        reply.double(now_ms.saturating_sub(self.updated_ms) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(&self.client_info);
        reply.bulk("entry-id");
        reply.count(self.id);
        reply.bulk("timestamp-created");
        reply.integer(self.created_ms.cast_signed());
        reply.bulk("timestamp-last-updated");
        reply.integer(self.updated_ms.cast_signed())
    }
}
