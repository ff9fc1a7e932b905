//! What is kept for a key outside the keyspace: its lease, a hold on fills, and a stale value or a
//! cached absence.
//!
//! Each record is an entry in a table of its own, so it expires, is sampled for eviction and
//! holds tags as a key does. None is ever saved or replicated.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use collections::Entry;
use collections::tags::Tag;

/// What all of a node's leases share.
pub(crate) struct Leases {
    /// Random, and replaced at each change of role. A record of another epoch is void.
    epoch: AtomicU64,
    granted: AtomicU64,
    pub records: AtomicUsize,
}

impl Default for Leases {
    fn default() -> Self {
        Self { epoch: fastrand::u64(..).into(), granted: 0.into(), records: 0.into() }
    }
}

impl Leases {
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    /// No command may be running.
    pub fn void_all(&self) {
        self.epoch.store(fastrand::u64(..), Relaxed);
    }

    pub fn next_token(&self) -> Token {
        Token { epoch: self.epoch(), serial: self.granted.fetch_add(1, Relaxed) + 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    epoch: u64,
    serial: u64,
}

impl Token {
    pub fn text(self) -> [u8; 32] {
        let number = u128::from(self.epoch) << 64 | u128::from(self.serial);
        std::array::from_fn(|at| b"0123456789abcdef"[(number >> (124 - 4 * at)) as usize & 15])
    }
}

/// Times are Unix milliseconds, and each is the first at which the thing no longer holds.
#[derive(Clone, Copy)]
pub struct Lease {
    pub token: Token,
    pub until: i64,
    /// The tag clock when it was granted.
    pub tag_clock: u64,
}

/// What answers for a key that has no value.
#[derive(Clone, Copy)]
pub enum Kept<'a> {
    Absence(&'a [Tag]),
    Stale(&'a [u8]),
}

/// The parts of a key's record that still hold.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    pub lease: Option<Lease>,
    pub hold_until: Option<i64>,
    pub kept: Option<(Kept<'a>, i64)>,
}

/// The stored numbers, of 8 bytes each. A stale value follows them.
const FIELDS: usize = 7;

impl<'a> Record<'a> {
    pub(crate) fn read(entry: &'a Entry, current_epoch: u64, now: i64) -> Self {
        let bytes = entry.as_str().expect("a record is a string").bytes();
        let (fields, stale) = bytes.split_at(FIELDS * 8);
        let fields = std::array::from_fn(|at| u64::from_ne_bytes(fields.as_chunks().0[at]));
        let [epoch, serial, lease_until, tag_clock, hold_until, kept_until, is_stale]: [u64;
            FIELDS] = fields;
        let future =
            |until: u64| Some(until as i64).filter(|&until| epoch == current_epoch && until > now);
        let kept = if is_stale == 1 { Kept::Stale(stale) } else { Kept::Absence(entry.tags()) };
        let token = Token { epoch, serial };
        Self {
            lease: future(lease_until).map(|until| Lease { token, until, tag_clock }),
            hold_until: future(hold_until),
            kept: future(kept_until)
                .filter(|_| !entry.was_dead_at(crate::db::PRESENT))
                .map(|until| (kept, until)),
        }
    }

    /// Nothing if there is nothing to keep.
    pub(crate) fn to_entry(self, key: &[u8], epoch: u64) -> Option<Entry> {
        let (lease_until, kept_until) = (self.lease.map(|it| it.until), self.kept.map(|it| it.1));
        let deadline = lease_until.max(self.hold_until).max(kept_until)?;
        let time = |until: Option<i64>| until.unwrap_or(i64::MIN) as u64;
        let fields: [u64; FIELDS] = [
            epoch,
            self.lease.map_or(0, |lease| lease.token.serial),
            time(lease_until),
            self.lease.map_or(0, |lease| lease.tag_clock),
            time(self.hold_until),
            time(kept_until),
            self.stale().is_some().into(),
        ];
        let bytes =
            [fields.map(u64::to_ne_bytes).as_flattened(), self.stale().unwrap_or(&[])].concat();
        let mut entry = Entry::string(key, &bytes, Some(deadline));
        if let Some((Kept::Absence(tags), _)) = self.kept {
            entry.set_tags(tags);
        }
        Some(entry)
    }

    pub fn stale(&self) -> Option<&'a [u8]> {
        if let Some((Kept::Stale(value), _)) = self.kept { Some(value) } else { None }
    }

    pub fn absent_until(&self) -> Option<i64> {
        if let Some((Kept::Absence(_), until)) = self.kept { Some(until) } else { None }
    }

    /// Until when no lease can be granted.
    pub fn busy_until(&self) -> Option<i64> {
        self.lease.map(|lease| lease.until).max(self.hold_until)
    }
}
