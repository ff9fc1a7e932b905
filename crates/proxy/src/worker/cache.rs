//! One thread's copies of hot strings, which the servers' tracking keeps right.
//!
//! An entry is reserved before its value is read, and whatever would make that value stale removes
//! the reservation. So a fill that has been overtaken stores nothing.

use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::join_all;
use spec::CommandId;

use super::Handle;
use super::links::{LinkKey, Role};
use crate::class::TRAITS;
use crate::frame;
use crate::node::Lane;
use crate::settings::CacheSettings;

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Box<[u8]>, Entry>,
    /// By node.
    links: HashMap<usize, LinkKey>,
    tickets: u64,
    pub hits: u64,
}

struct Entry {
    ticket: u64,
    /// The reply to GET, once it is known.
    frame: Option<Vec<u8>>,
    expires: Instant,
}

impl Cache {
    pub fn get(&self, key: &[u8], now: Instant) -> Option<&[u8]> {
        self.entries.get(key).filter(|entry| now < entry.expires)?.frame.as_deref()
    }

    pub fn reserve(&mut self, key: &[u8], settings: &CacheSettings, now: Instant) -> Option<u64> {
        let is_taken = self.entries.get(key).is_some_and(|entry| now < entry.expires);
        if is_taken || self.entries.len() >= settings.max_keys {
            return None;
        }
        self.tickets += 1;
        let expires = now + Duration::from_millis(settings.max_age_ms.into());
        self.entries.insert(key.into(), Entry { ticket: self.tickets, frame: None, expires });
        Some(self.tickets)
    }

    /// A client must read its own write, which the server's invalidation could arrive after.
    pub fn note_request(&mut self, id: CommandId, args: &[&[u8]]) {
        if self.entries.is_empty() || TRAITS[id.index()].is_read {
            return;
        }
        match id.command().name {
            "flushall" | "flushdb" | "swapdb" | "lease.drop" | "tag.inval" => self.clear(),
            _ => id.command().for_each_key(args, |index, _| _ = self.entries.remove(args[index])),
        }
    }

    pub fn handle_push(&mut self, push: &[u8]) {
        match frame::items(push).nth(1) {
            Some(keys @ [b'*', ..]) => {
                frame::items(keys)
                    .filter_map(frame::bulk)
                    .for_each(|key| _ = self.entries.remove(key));
            }
            _ => self.clear(),
        }
    }

    pub fn handle_lost_link(&mut self, link: LinkKey) {
        self.links.retain(|_, other| *other != link);
        self.clear();
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// Frees what has expired, and returns the hits since the last sweep.
    pub fn sweep(&mut self, now: Instant) -> u64 {
        self.entries.retain(|_, entry| now < entry.expires);
        mem::take(&mut self.hits)
    }
}

/// If it fails, the reservation stays, and keeps the key from being tried again until it expires.
pub async fn fill(worker: &Handle, key: &[u8], ticket: u64, site: usize) -> Option<()> {
    let view = worker.view(site);
    let node = view.ready_shard(view.place(key))?.primary.clone();
    // Writes that this thread has already sent must land before the value is read.
    let earlier = worker.core().links.all_shared(&node);
    join_all(earlier.into_iter().map(|link| worker.send(Ok(link), &["PING"]))).await;

    let known = worker.core().cache.links.get(&node.id).copied();
    let link = known.or_else(|| worker.core().links.open(&node, Lane::RESP3, Role::Cache).ok())?;
    worker.core().cache.links.insert(node.id, link);
    let asked_at = Instant::now();
    let requests: [&[&[u8]]; 3] =
        [&[b"CLIENT", b"TRACKING", b"ON"], &[b"GET", key], &[b"PTTL", key]];
    let answers = join_all(requests.map(|args| worker.send(Ok(link), args))).await;
    let [Ok(tracked), Ok(value), Ok(ttl)] = &answers[..] else { return None };
    let limit = view.settings.cache?.max_value_bytes;
    frame::bulk(value).filter(|bytes| bytes.len() <= limit && !frame::is_error(tracked))?;

    let mut core = worker.core();
    let entry = core.cache.entries.get_mut(key).filter(|entry| entry.ticket == ticket)?;
    match frame::integer(ttl)? {
        -1 => {}
        millis => {
            let ends = asked_at.checked_add(Duration::from_millis(millis.try_into().ok()?));
            entry.expires = ends.map_or(entry.expires, |ends| ends.min(entry.expires));
        }
    }
    entry.frame = Some(value.clone());
    Some(())
}
