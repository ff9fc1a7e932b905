//! The shards' locks, and the rule that keeps them free of deadlock:
//! **holding a shard, nobody waits for another, except the holder of the one roaming token.**

use std::cell::{Cell, UnsafeCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use collections::hash_bytes;
use crossbeam_utils::CachePadded;
use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexTimed as _};

use crate::shard::Shard;

/// On a cluster node, each slot is a shard.
const MAX_SHARDS: usize = spec::SLOT_COUNT;
const STANDALONE_SHARDS: usize = 1024;

/// How long a thread waits for the token or a shard before its command is parked.
const PATIENCE: Duration = Duration::from_micros(500);

/// Each shard that a thread keeps is one more that the others may find busy.
const MOST_KEPT: usize = 7;

/// The locks could not be had quickly. Nothing is held; try again later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contended;

/// For a hash from [`Held::place`]. The table takes a hash's top 32 bits and its lowest byte.
#[inline(always)]
pub(crate) fn shard_of(hash: u64) -> usize {
    (hash >> 8) as usize % MAX_SHARDS
}

#[repr(C, align(64))]
struct Locked {
    locked: AtomicBool,
    /// The token's holder is waiting, and goes first.
    wanted: AtomicBool,
    shard: UnsafeCell<Shard>,
}

#[derive(Clone)]
pub(crate) struct Shards {
    all: Arc<[Locked]>,
    token: Arc<CachePadded<RawMutex>>,
}

// SAFETY: a shard is reached only through `Held`, which has its lock.
unsafe impl Sync for Locked {}

impl Shards {
    pub fn new(by_slot: bool) -> Self {
        let locked = |_| Locked {
            locked: AtomicBool::new(false),
            wanted: AtomicBool::new(false),
            shard: UnsafeCell::default(),
        };
        let count = if by_slot { MAX_SHARDS } else { STANDALONE_SHARDS };
        Self { all: (0..count).map(locked).collect(), token: Arc::new(RawMutex::INIT.into()) }
    }
}

/// The locks that one thread holds.
///
/// Invariant: `holds[n]` is true, and `n` is among the first `len` of `list`, exactly while this
/// may reach shard `n`. It owns the locks of those shards and of those in `kept`. Taking a lock needs
/// `&self` and releasing needs `&mut self`, so no reference to a shard outlives its lock.
pub(crate) struct Held {
    shards: Shards,
    holds: [Cell<bool>; MAX_SHARDS],
    list: [Cell<u16>; MAX_SHARDS],
    len: Cell<usize>,
    /// The shard of each earlier command whose effects are not yet in the log. One may stand twice.
    kept: ArrayVec<u16, MOST_KEPT>,
    has_token: bool,
    /// The address and length of a key whose place is known, and that place.
    known: (usize, usize, u64),
    /// A wait has just timed out, so further ones would only delay other connections.
    impatient: bool,
}

impl Held {
    pub fn new(shards: Shards) -> Self {
        Self {
            shards,
            holds: [const { Cell::new(false) }; _],
            list: [const { Cell::new(0) }; _],
            len: Cell::new(0),
            kept: ArrayVec::new(),
            has_token: false,
            known: (0, 0, 0),
            impatient: false,
        }
    }

    #[inline(always)]
    pub fn has_token(&self) -> bool {
        self.has_token
    }

    pub fn is_empty(&self) -> bool {
        self.len.get() == 0 && !self.has_token && !self.is_keeping()
    }

    pub fn shard_count(&self) -> usize {
        self.shards.all.len()
    }

    /// The one shard that is held, if there is one and no other can be reached.
    #[inline(always)]
    pub fn sole(&self) -> Option<u16> {
        (self.len.get() == 1 && !self.has_token).then(|| self.list[0].get())
    }

    #[inline(always)]
    pub fn remember(&mut self, key: &[u8], place: u64) {
        debug_assert_eq!(place, self.place_afresh(key));
        self.known = (key.as_ptr().addr(), key.len(), place);
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.known.0 = 0;
    }

    /// The shard of a key that is about to be locked.
    #[inline(always)]
    pub fn shard_for(&self, key: &[u8]) -> u16 {
        shard_of(self.place(key)) as u16
    }

    /// The key's hash, with its shard where [`shard_of`] looks.
    #[inline(always)]
    pub fn place(&self, key: &[u8]) -> u64 {
        let (address, len, place) = self.known;
        if (key.as_ptr().addr(), key.len()) == (address, len) {
            place
        } else {
            self.place_afresh(key)
        }
    }

    /// A command that holds one shard has all its keys there, which spares it their CRCs.
    #[inline(always)]
    pub fn place_afresh(&self, key: &[u8]) -> u64 {
        let hash = hash_bytes(key);
        if self.shard_count() != MAX_SHARDS {
            return hash & !((MAX_SHARDS - STANDALONE_SHARDS) << 8) as u64;
        }
        let slot = self.sole().unwrap_or_else(|| spec::slot(key));
        debug_assert_eq!(slot, spec::slot(key), "a command touched a key that it did not declare");
        hash & !((MAX_SHARDS - 1) << 8) as u64 | u64::from(slot) << 8
    }

    pub fn renew_patience(&mut self) {
        self.impatient = false;
    }

    #[inline(always)]
    fn lock_of(&self, index: usize) -> &Locked {
        &self.shards.all[index]
    }

    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        collections::prefetch(self.shards.all.as_ptr().wrapping_add(index));
    }

    #[inline(always)]
    fn grab(&self, index: usize) -> bool {
        let got = !self.lock_of(index).locked.swap(true, Acquire);
        if got {
            self.note_held(index);
        }
        got
    }

    #[inline(always)]
    fn note_held(&self, index: usize) {
        self.holds[index % MAX_SHARDS].set(true);
        self.list[self.len.get() % MAX_SHARDS].set(index as u16);
        self.len.set(self.len.get() + 1);
    }

    #[inline(always)]
    pub fn try_lock(&self, index: usize) -> bool {
        self.holds[index % MAX_SHARDS].get()
            || !self.lock_of(index).wanted.load(Relaxed) && self.grab(index)
    }

    #[inline(always)]
    pub fn try_shard(&self, index: usize) -> Option<&Shard> {
        // SAFETY: the lock is held, and changes need `&mut self`.
        self.try_lock(index).then(|| unsafe { &*self.lock_of(index).shard.get() })
    }

    /// Locks all of `indexes`, starting with nothing held.
    #[inline(always)]
    pub fn lock(&mut self, indexes: &[u16]) -> Result<(), Contended> {
        match indexes.iter().all(|&index| self.try_lock(index.into())) {
            true => Ok(()),
            false => self.lock_contended(indexes),
        }
    }

    #[cold]
    fn lock_contended(&mut self, indexes: &[u16]) -> Result<(), Contended> {
        for round in 0..8 {
            self.release();
            (0..4 << round.min(4)).for_each(|_| std::hint::spin_loop());
            let is_free = |&index: &u16| !self.lock_of(index.into()).locked.load(Relaxed);
            if indexes.iter().all(is_free) && indexes.iter().all(|&at| self.try_lock(at.into())) {
                return Ok(());
            }
        }
        self.lock_with_token(indexes)
    }

    /// Lets go of everything, and then takes the token and all of `indexes`.
    pub fn lock_with_token(&mut self, indexes: &[u16]) -> Result<(), Contended> {
        self.release();
        let patience = if self.impatient { Duration::ZERO } else { PATIENCE };
        let token = &self.shards.token;
        self.has_token = token.try_lock() || token.try_lock_for(patience);
        let waits = |&index: &u16| self.wait_for(index.into(), Some(patience));
        if self.has_token && indexes.iter().all(waits) {
            return Ok(());
        }
        self.release();
        self.impatient = true;
        Err(Contended)
    }

    /// Takes the token, however long that takes. For threads that serve no connections.
    pub fn wait_for_token(&mut self) {
        self.release();
        self.shards.token.lock();
        self.has_token = true;
    }

    /// Others hold a shard only for one command and wait for nothing meanwhile, so this ends.
    #[inline]
    fn wait_for(&self, index: usize, patience: Option<Duration>) -> bool {
        if self.holds[index % MAX_SHARDS].get() || self.grab(index) {
            return true;
        }
        let lock = self.lock_of(index);
        lock.wanted.store(true, Relaxed);
        let start = Instant::now();
        let got = loop {
            if !lock.locked.load(Relaxed) && self.grab(index) {
                break true;
            }
            match start.elapsed() {
                waited if patience.is_some_and(|patience| waited >= patience) => break false,
                waited if waited < Duration::from_micros(3) => std::hint::spin_loop(),
                waited if waited < PATIENCE => std::thread::yield_now(),
                _ => std::thread::sleep(PATIENCE / 10),
            }
        };
        lock.wanted.store(false, Relaxed);
        got
    }

    /// A shard that is held already, or that the token's holder now waits for.
    #[inline(always)]
    pub fn shard(&self, index: usize) -> &Shard {
        // SAFETY: the lock is held, and changes need `&mut self`.
        unsafe { &*self.reach(index) }
    }

    #[inline(always)]
    pub fn shard_mut(&mut self, index: usize) -> &mut Shard {
        // SAFETY: the lock is held, and `&mut self` excludes other references.
        unsafe { &mut *self.reach(index) }
    }

    #[inline(always)]
    fn reach(&self, index: usize) -> *mut Shard {
        if !self.holds[index % MAX_SHARDS].get() {
            self.roam_to(index);
        }
        self.lock_of(index).shard.get()
    }

    #[inline(never)]
    fn roam_to(&self, index: usize) {
        debug_assert!(self.has_token, "a command touched a key that it did not declare");
        self.wait_for(index, None);
    }

    #[inline(always)]
    pub fn is_keeping(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Puts the sole shard aside, still locked, if there is room for it.
    #[inline(always)]
    pub fn keep(&mut self) -> bool {
        let Some(index) = self.sole().filter(|&index| self.kept.try_push(index).is_ok()) else {
            return false;
        };
        self.holds[usize::from(index) % MAX_SHARDS].set(false);
        self.len.set(0);
        true
    }

    /// Starts with nothing held but what is kept.
    #[inline(always)]
    pub fn try_lock_beside_kept(&mut self, index: u16) -> bool {
        assert_eq!(self.len.get(), 0);
        self.try_lock(index.into())
            || self.kept.contains(&index) && {
                self.note_held(index.into());
                true
            }
    }

    #[inline(always)]
    pub fn release_with_kept(&mut self) {
        while let Some(index) = self.kept.pop() {
            if !self.holds[usize::from(index) % MAX_SHARDS].get() {
                self.note_held(index.into());
            }
        }
        self.release();
    }

    #[inline(always)]
    pub fn release(&mut self) {
        assert!(!self.is_keeping(), "a group ends before its thread lets go or waits");
        for at in 0..self.len.replace(0) {
            let index = usize::from(self.list[at % MAX_SHARDS].get());
            self.holds[index % MAX_SHARDS].set(false);
            self.lock_of(index).locked.store(false, Release);
        }
        if std::mem::take(&mut self.has_token) {
            // SAFETY: `has_token` was true, so this locked it.
            unsafe { self.shards.token.unlock() };
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release_with_kept();
    }
}
