//! Compressed strings. Compressing or inflating an entry changes nothing that a client, a file or a
//! replica can see, so it does not go through the door.

use std::sync::Arc;

use collections::{Entry, Kind, Str, hash_bytes};
use elsa::FrozenMap;

use super::{Db, Ledger, WrongType};
use crate::fencing::Lock;
use crate::locks::shard_of;

/// Inflating a value of this length to read a few bytes of it takes tens of microseconds.
const MIN_KEPT_INFLATED: usize = 32 << 10;

/// The values that the running command has read, by the addresses of their entries' keys. They are
/// dropped before anything changes.
#[derive(Default)]
pub(super) struct Inflated(FrozenMap<usize, Box<Value>>);

struct Value(resp::SharedBytes);

impl Inflated {
    #[inline]
    pub fn is_empty(&mut self) -> bool {
        self.0.as_mut().is_empty()
    }

    pub fn clear(&mut self) {
        let values = self.0.as_mut();
        values.clear();
        values.shrink_to(16);
    }
}

/// A walk that compresses what was stored before the option or the newest dictionary came.
#[derive(Default)]
pub struct Repacker {
    /// The threshold and the number of dictionaries when the last walk began.
    begun_with: (usize, u8),
    /// A shard, a database, and a cursor in its table.
    place: Option<(usize, u32, u32)>,
}

impl Db {
    /// The entry's value, if it is a string of any form.
    #[inline(always)]
    pub fn string_of<'a>(&'a self, entry: &'a Entry) -> Result<Str<'a>, WrongType> {
        match entry.as_str() {
            Some(value) => Ok(value),
            None => self.inflated(entry),
        }
    }

    #[cold]
    fn inflated(&self, entry: &Entry) -> Result<Str<'_>, WrongType> {
        let (Inflated(values), address) = (&self.ledger.inflated, entry.key().as_ptr().addr());
        let Value(value) = match values.get(&address) {
            Some(value) => value,
            None => {
                let value = compression::inflate(entry).ok_or(WrongType)?;
                self.ledger.eventful.set(true);
                values.insert(address, Box::new(Value(Arc::new(value.into()))))
            }
        };
        Ok(Str::from(value))
    }

    /// Zero if the key does not exist.
    pub fn string_len(&self, key: &[u8]) -> Result<usize, WrongType> {
        self.entry(key).map_or(Ok(0), |entry| {
            let len = entry.as_str().map(|value| value.len());
            len.or_else(|| compression::inflated_len(entry)).ok_or(WrongType)
        })
    }

    /// For a command that is about to read a small part of a string. A long one is inflated for
    /// good, since it is probably a bitmap.
    #[inline]
    pub fn expect_partial_reads(&mut self, key: &[u8]) {
        if self.ledger.config.compress_strings_above != 0 {
            self.remove_stale();
            let hash = self.held.place(key);
            let partition = self.held.shard_mut(shard_of(hash)).partition_mut(self.ledger.database);
            let is_long =
                |entry: &&mut Entry| compression::inflated_len(entry) > Some(MIN_KEPT_INFLATED);
            partition
                .contents
                .table
                .get_mut(hash, key)
                .filter(is_long)
                .into_iter()
                .for_each(inflate_in_place);
        }
    }

    /// Deals with a few keys, and says whether more are left. Nothing may be held.
    pub fn repack_step(&mut self, repacker: &mut Repacker) -> bool {
        let Self { held, ledger } = self;
        let threshold = ledger.config.compress_strings_above;
        let current = (threshold, compression::dictionary_count());
        if std::mem::replace(&mut repacker.begun_with, current) != current {
            repacker.place = (threshold != 0).then_some((0, 0, 0));
        }
        let Some((index, database, cursor)) = repacker.place else { return false };
        if !held.try_lock(index) {
            return true;
        }
        let shard = held.shard_mut(index);
        let (table, mut keys) = (&mut shard.partition_mut(database).contents.table, Vec::new());
        let next = table.scan(cursor, |entry| {
            keys.extend(compression::may_shrink(entry, threshold).then(|| entry.key().to_vec()));
        });
        for key in keys {
            table
                .get_mut(hash_bytes(&key), &key)
                .into_iter()
                .for_each(|entry| ledger.compress(entry));
        }
        let next_database = shard.next_database(database + 1);
        held.release();
        repacker.place = match (next, next_database) {
            (Some(cursor), _) => Some((index, database, cursor)),
            (None, Some(database)) => Some((index, database, 0)),
            (None, None) => (index + 1 < held.shard_count()).then_some((index + 1, 0, 0)),
        };
        repacker.place.is_some()
    }
}

impl Ledger {
    /// For each entry that is stored whole.
    #[inline(always)]
    pub(super) fn compress(&self, entry: &mut Entry) {
        if self.config.compress_strings_above != 0 {
            compress(entry, self.config.compress_strings_above);
        }
    }
}

#[inline(never)]
fn compress(entry: &mut Entry, longer_than: usize) {
    // A lock is known by its bytes.
    if compression::may_shrink(entry, longer_than) && Lock::of(entry).is_none() {
        compression::compress(entry);
    }
}

/// Makes a compressed string one that can be edited, and that stays as it is.
#[inline(always)]
pub(super) fn inflate_in_place(entry: &mut Entry) {
    if entry.kind() == Kind::Compressed {
        entry.set_edited_string(&compression::inflate(entry).unwrap_or_default());
    }
}
