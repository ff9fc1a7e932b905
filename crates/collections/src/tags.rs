//! Tags, which entries hold and an invalidation ends.
//!
//! All entries that took a tag since it was last invalidated share one generation of it. An
//! invalidation stamps that generation and forgets it, so its cost does not depend on how many
//! entries there are. A generation is freed with its last entry.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::hash_bytes;

/// The most that one entry holds, [`Tag::LEASED`] included.
pub const MAX_TAGS: usize = 1001;
pub const MAX_TAG_LEN: usize = 1024;

const STRIPES: usize = 64;
/// A tag that has been in more shards than this counts as being in all.
const MAX_HOMES: usize = 64;
const FORMAT_VERSION: u8 = 1;

/// One generation of a tag.
#[derive(Clone)]
#[repr(transparent)]
pub struct Tag(Arc<Generation>);

struct Generation {
    name: Arc<[u8]>,
    /// A reading of the tag clock, or the largest number while it lives.
    invalidated_at: AtomicU64,
    /// Nothing for a tag that was read from a file, and is in no keyspace yet.
    book: Option<Arc<TagBook>>,
    /// The shards in which entries have held it.
    homes: Mutex<SmallVec<[u16; 8]>>,
}

type Stripe = Mutex<HashMap<Arc<[u8]>, Weak<Generation>>>;

/// The living generation of each tag.
pub struct TagBook {
    stripes: [Stripe; STRIPES],
    len: AtomicUsize,
}

/// Where the entries of a tag may be.
pub enum Homes {
    Shards(SmallVec<[u16; 8]>),
    Everywhere,
}

impl Tag {
    /// The tag of every entry that a lease filled. Clients cannot name it.
    pub const LEASED: &[u8] = b"";

    /// A tag that nothing invalidates until [`TagBook::enter`] has replaced it.
    pub fn loose(name: &[u8]) -> Self {
        Self::new(name, None)
    }

    fn new(name: &[u8], book: Option<Arc<TagBook>>) -> Self {
        let (invalidated_at, homes) = (AtomicU64::new(u64::MAX), Mutex::default());
        Self(Arc::new(Generation { name: name.into(), invalidated_at, book, homes }))
    }

    pub fn name(&self) -> &[u8] {
        &self.0.name
    }

    pub fn is_loose(&self) -> bool {
        self.0.book.is_none()
    }

    /// Whether it had been invalidated when the tag clock showed `clock`.
    #[inline]
    pub fn was_invalid_at(&self, clock: u64) -> bool {
        self.0.invalidated_at.load(Relaxed) <= clock
    }

    pub fn note_home(&self, shard: u16) {
        let mut homes = self.0.homes.lock();
        if homes.len() <= MAX_HOMES && !homes.contains(&shard) {
            homes.push(shard);
        }
    }

    /// The names as files and DUMP payloads hold them: a version, and each with its length.
    pub fn encode(tags: &[Self]) -> Vec<u8> {
        let mut bytes = vec![FORMAT_VERSION];
        for name in tags.iter().map(Self::name) {
            bytes.extend_from_slice(&(name.len() as u16).to_le_bytes());
            bytes.extend_from_slice(name);
        }
        bytes
    }

    /// Gives loose tags, or nothing for bytes that [`Tag::encode`] cannot have written.
    pub fn decode(bytes: &[u8]) -> Option<Vec<Self>> {
        let (mut rest, mut tags) = (bytes.strip_prefix(&[FORMAT_VERSION])?, Vec::new());
        while !rest.is_empty() {
            let (len, after) = rest.split_first_chunk()?;
            let (name, after) = after.split_at_checked(u16::from_le_bytes(*len).into())?;
            if tags.len() == MAX_TAGS || name.len() > MAX_TAG_LEN {
                return None;
            }
            tags.push(Self::loose(name));
            rest = after;
        }
        Some(tags)
    }
}

impl Default for TagBook {
    fn default() -> Self {
        Self { stripes: std::array::from_fn(|_| Mutex::default()), len: AtomicUsize::new(0) }
    }
}

impl TagBook {
    /// The living generation of a tag, which begins now if there is none.
    pub fn enter(self: &Arc<Self>, name: &[u8]) -> Tag {
        let mut stripe = self.stripe(name).lock();
        if let Some(generation) = stripe.get(name).and_then(Weak::upgrade) {
            return Tag(generation);
        }
        let tag = Tag::new(name, Some(self.clone()));
        if stripe.insert(tag.0.name.clone(), Arc::downgrade(&tag.0)).is_none() {
            self.len.fetch_add(1, Relaxed);
        }
        tag
    }

    /// Ends the tag's generation at `clock`, if it has one. Nobody may be reading its entries.
    pub fn invalidate(&self, name: &[u8], clock: u64) -> Option<Homes> {
        let known = self.stripe(name).lock().remove(name)?;
        self.len.fetch_sub(1, Relaxed);
        let generation = known.upgrade()?;
        generation.invalidated_at.store(clock, Relaxed);
        let homes = std::mem::take(&mut *generation.homes.lock());
        Some(if homes.len() > MAX_HOMES { Homes::Everywhere } else { Homes::Shards(homes) })
    }

    pub fn contains(&self, name: &[u8]) -> bool {
        self.stripe(name).lock().contains_key(name)
    }

    /// How many tags that clients gave are in use.
    pub fn count(&self) -> usize {
        self.len.load(Relaxed).saturating_sub(self.contains(Tag::LEASED).into())
    }

    fn stripe(&self, name: &[u8]) -> &Stripe {
        &self.stripes[hash_bytes(name) as usize % STRIPES]
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        let Some(book) = &self.book else { return };
        let mut stripe = book.stripe(&self.name).lock();
        // The name may have gone to a later generation.
        if stripe.get(&self.name).is_some_and(|known| std::ptr::eq(known.as_ptr(), self)) {
            stripe.remove(&self.name);
            book.len.fetch_sub(1, Relaxed);
        }
        if stripe.len() < stripe.capacity() / 8 {
            stripe.shrink_to_fit();
        }
    }
}
