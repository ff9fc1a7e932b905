//! The in-process level's entries.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

/// A store expires unless its trust is renewed, so a stuck thread cannot leave it stale.
const TRUST: Duration = Duration::from_secs(3);

/// The entries that one set of tracking connections vouches for. It ends with any of them.
pub(crate) struct Store {
    pub prefix: String,
    has_ended: AtomicBool,
    trusted_until: Mutex<Instant>,
    slots: Mutex<LruCache<Vec<u8>, Arc<Slot>>>,
}

/// The place for one key's value, taken before the server is asked.
///
/// An invalidation removes the slot from its store. So a reply that was overtaken by its own
/// invalidation fills a slot that nobody will find.
#[derive(Default)]
pub(crate) struct Slot(Mutex<Option<Entry>>);

struct Entry {
    data: Arc<[u8]>,
    asked_at: Instant,
    ttl: Duration,
}

impl Store {
    pub fn new(prefix: &str, max_entries: NonZeroUsize) -> Self {
        let mut slots = LruCache::unbounded();
        slots.resize(max_entries);
        Self {
            prefix: prefix.to_owned(),
            has_ended: AtomicBool::new(false),
            trusted_until: Mutex::new(Instant::now()),
            slots: Mutex::new(slots),
        }
    }

    pub fn successor(&self) -> Self {
        Self::new(&self.prefix, self.slots.lock().cap())
    }

    pub fn slot(&self, key: &str) -> Option<Arc<Slot>> {
        let is_trusted = !self.has_ended() && Instant::now() < *self.trusted_until.lock();
        (is_trusted && key.starts_with(&self.prefix))
            .then(|| self.slots.lock().get_or_insert_ref(key.as_bytes(), Arc::default).clone())
    }

    pub fn forget(&self, key: &[u8]) {
        self.slots.lock().pop(key);
    }

    pub fn clear(&self) {
        self.slots.lock().clear();
    }

    pub fn renew_trust(&self) {
        *self.trusted_until.lock() = Instant::now() + TRUST;
    }

    pub fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }
}

impl Slot {
    pub fn read(&self) -> Option<Arc<[u8]>> {
        let entry = self.0.lock();
        let fresh = entry.as_ref().filter(|entry| entry.asked_at.elapsed() < entry.ttl);
        fresh.map(|entry| Arc::clone(&entry.data))
    }

    /// A negative TTL stands for none.
    pub fn fill(&self, data: Arc<[u8]>, asked_at: Instant, ttl_ms: i64) {
        let ttl = u64::try_from(ttl_ms).map_or(Duration::MAX, Duration::from_millis);
        *self.0.lock() = Some(Entry { data, asked_at, ttl });
    }
}
