//! Client-side caching: remembers who has read which key, and tells them when it changes.
//!
//! Both happen while the key's shard is locked. A read that returned an old value is therefore
//! remembered before the write that replaces it looks.

mod handlers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
pub use handlers::{HANDLERS, redirect_of};
use keyspace::{ChangedKey, Db, Hooks};
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;
use spec::{Categories, Flags};

use crate::client::Client;
use crate::connection::{Connection, Modes};
use crate::dispatch::Route;
use crate::push::Frame;
use crate::shared::Shared;

const STRIPES: usize = 64;

/// As in Redis, a key is tracked by name in all databases at once.
type Readers = HashMap<Box<[u8]>, SmallVec<[u64; 2]>>;

pub struct Tracking {
    /// Client ids stay here after their clients have gone, until the key changes or is pushed out.
    readers: [Mutex<Readers>; STRIPES],
    key_count: AtomicUsize,
    trackers: RwLock<Trackers>,
}

#[derive(Default)]
struct Trackers {
    by_id: HashMap<u64, Arc<Tracker>>,
    by_prefix: BTreeMap<Vec<u8>, Vec<Arc<Tracker>>>,
}

/// One client's CLIENT TRACKING.
#[derive(Debug)]
pub struct Tracker {
    client: Arc<Client>,
    pub mode: Mode,
    pub redirect: Option<u64>,
    no_loop: bool,
    /// The memory of its prefixes.
    pub bytes: usize,
    pub redirect_broken: AtomicBool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Default,
    OptIn,
    OptOut,
    Broadcast { prefixes: Vec<Vec<u8>> },
}

impl Tracker {
    fn prefixes(&self) -> &[Vec<u8>] {
        if let Mode::Broadcast { prefixes } = &self.mode { prefixes } else { &[] }
    }

    /// `caching` says whether CLIENT CACHING came just before.
    pub fn remembers_reads(&self, caching: bool) -> bool {
        match self.mode {
            Mode::Default => true,
            Mode::OptIn => caching,
            Mode::OptOut => !caching,
            Mode::Broadcast { .. } => false,
        }
    }

    fn wants(&self, changed: &ChangedKey, writer: Option<u64>) -> bool {
        !(self.no_loop && changed.by_command && writer == Some(self.client.id))
    }
}

impl Default for Tracking {
    fn default() -> Self {
        let readers = std::array::from_fn(|_| Mutex::default());
        Self { readers, key_count: AtomicUsize::new(0), trackers: RwLock::default() }
    }
}

/// What INFO reports.
pub struct TrackingCensus {
    pub clients: usize,
    pub keys: usize,
    pub items: usize,
    pub prefixes: usize,
}

impl Tracking {
    pub fn census(&self) -> TrackingCensus {
        let items =
            |stripe: &Mutex<Readers>| stripe.lock().values().map(SmallVec::len).sum::<usize>();
        let items = self.readers.iter().map(items).sum();
        let trackers = self.trackers.read();
        let (clients, prefixes) = (trackers.by_id.len(), trackers.by_prefix.len());
        TrackingCensus { clients, keys: self.key_count.load(Relaxed), items, prefixes }
    }

    fn stripe(&self, key: &[u8]) -> &Mutex<Readers> {
        &self.readers[collections::hash_bytes(key) as usize % STRIPES]
    }

    fn remember(&self, client_id: u64, key: &[u8]) {
        let mut readers = self.stripe(key).lock();
        match readers.get_mut(key) {
            Some(ids) => {
                if let Err(at) = ids.binary_search(&client_id) {
                    ids.insert(at, client_id);
                }
            }
            None => {
                readers.insert(key.into(), smallvec::smallvec![client_id]);
                self.key_count.fetch_add(1, Relaxed);
            }
        }
    }
}

impl Shared {
    /// Replaces the connection's tracking.
    pub fn set_tracker(&self, conn: &mut Connection, tracker: Option<Arc<Tracker>>) {
        if conn.tracker.is_none() && tracker.is_none() {
            return;
        }
        let mut trackers = self.tracking.trackers.write();
        for prefix in trackers.by_id.remove(&conn.client.id).iter().flat_map(|old| old.prefixes()) {
            let others = trackers.by_prefix.entry(prefix.clone()).or_default();
            others.retain(|other| other.client.id != conn.client.id);
            if others.is_empty() {
                trackers.by_prefix.remove(prefix);
            }
        }
        if let Some(new) = &tracker {
            trackers.by_id.insert(conn.client.id, new.clone());
            for prefix in new.prefixes() {
                trackers.by_prefix.entry(prefix.clone()).or_default().push(new.clone());
            }
        }
        self.keyspace.set_hooks(Hooks::CHANGED_KEYS, !trackers.by_id.is_empty());
        if trackers.by_id.is_empty() {
            self.forget_readers();
        }
        conn.modes.set(Modes::TRACKING, tracker.is_some());
        conn.modes.remove(Modes::CACHING);
        conn.client.profile.lock().tracker.clone_from(&tracker);
        conn.tracker = tracker;
    }

    /// A script's own keys are not remembered, since the commands that it runs are.
    pub fn remember_reads(&self, db: &Db, client: &Client, route: &Route, args: &[&[u8]]) {
        let is_script = route.command.categories.contains(Categories::SCRIPTING);
        let reads =
            route.flags.contains(Flags::READONLY) || route.id == const { spec::id("lease.get") };
        if reads && !is_script {
            route.keys(args, |key| self.tracking.remember(client.id, key));
            self.limit_tracked_keys(db.config().tracking_table_max_keys);
        }
    }

    /// Tells those who have read the keys. `writer` is the client that made the changes, if any.
    pub fn invalidate(&self, changed: &[ChangedKey], writer: Option<u64>) {
        let trackers = self.tracking.trackers.read();
        for changed in changed {
            let readers = self.tracking.stripe(&changed.key).lock().remove(changed.key.as_slice());
            if let Some(ids) = readers {
                self.tell_readers(&trackers, changed, &ids, writer);
            }
        }
    }

    pub fn has_broadcasts(&self) -> bool {
        !self.tracking.trackers.read().by_prefix.is_empty()
    }

    /// Tells those in BCAST mode, in one message for each prefix.
    pub fn broadcast(&self, changed: &[ChangedKey], writer: Option<u64>) {
        for (prefix, listeners) in &self.tracking.trackers.read().by_prefix {
            let matching =
                Vec::from_iter(changed.iter().filter(|changed| changed.key.starts_with(prefix)));
            for tracker in listeners.iter().filter(|_| !matching.is_empty()) {
                let wanted = matching.iter().filter(|changed| tracker.wants(changed, writer));
                let mut keys = Vec::from_iter(wanted.map(|changed| changed.key.clone()));
                keys.sort_unstable();
                keys.dedup();
                if !keys.is_empty() {
                    self.send_invalidation(tracker, Some(keys));
                }
            }
        }
    }

    /// After a flush.
    pub fn invalidate_all(&self) {
        let trackers = self.tracking.trackers.read();
        trackers.by_id.values().for_each(|tracker| self.send_invalidation(tracker, None));
        self.forget_readers();
    }

    /// Invalidates keys that have not changed, until at most `max_keys` are tracked.
    pub fn limit_tracked_keys(&self, max_keys: usize) {
        let count = &self.tracking.key_count;
        while max_keys != 0 && count.load(Relaxed) > max_keys {
            let trackers = self.tracking.trackers.read();
            // Several at a time, since finding a table's first key takes longer as it empties.
            let most = (max_keys / 4096).max(1);
            let mut stripe = self.tracking.readers[fastrand::usize(..STRIPES)].lock();
            let dropped = Vec::from_iter(stripe.extract_if(|_, _| true).take(most));
            drop(stripe);
            for (key, ids) in dropped {
                self.tell_readers(
                    &trackers,
                    &ChangedKey { key: key.into(), by_command: false },
                    &ids,
                    None,
                );
            }
        }
    }

    /// For a key that has been taken out of the table.
    fn tell_readers(
        &self,
        trackers: &Trackers,
        changed: &ChangedKey,
        ids: &[u64],
        writer: Option<u64>,
    ) {
        self.tracking.key_count.fetch_sub(1, Relaxed);
        for tracker in ids.iter().filter_map(|id| trackers.by_id.get(id)) {
            if tracker.prefixes().is_empty() && tracker.wants(changed, writer) {
                self.send_invalidation(tracker, Some(vec![changed.key.clone()]));
            }
        }
    }

    fn forget_readers(&self) {
        for stripe in &self.tracking.readers {
            let forgotten = std::mem::take(&mut *stripe.lock());
            self.tracking.key_count.fetch_sub(forgotten.len(), Relaxed);
        }
    }

    fn send_invalidation(&self, tracker: &Tracker, keys: Option<Vec<Vec<u8>>>) {
        let Some(id) = tracker.redirect else {
            return self.push(&tracker.client, Frame::Invalidation { keys, redirected: false });
        };
        match self.clients.get(id) {
            Some(target) => self.push(&target, Frame::Invalidation { keys, redirected: true }),
            None => {
                tracker.redirect_broken.store(true, Relaxed);
                self.push(&tracker.client, Frame::RedirectBroken(id));
            }
        }
    }
}
