//! Members with deadlines of their own. Only hashes have them.

use collections::hash::{HashMut, LargeHash};
use collections::{Blob, Collection, Entry};

use crate::{Db, Event, Hooks, WrongType};

/// A sweep removes this many fields of one hash at a time, and comes back for the rest.
const SWEEP_SLICE: usize = 4096;

pub(crate) fn next_deadline(entry: &Entry) -> Option<i64> {
    LargeHash::next_deadline(entry.stored()?)
}

pub(crate) fn expire(db: &mut Db, key: &[u8]) {
    if !(db.keyspace().hooks().contains(Hooks::SNAPSHOT) && db.must_wait_for_snapshot(key)) {
        db.expire_some_fields(key, SWEEP_SLICE);
    }
}

impl Db {
    /// Removes up to `limit` of a hash's expired fields, unless writes are paused.
    #[cold]
    pub fn expire_some_fields(&mut self, key: &[u8], limit: usize) {
        if !self.keyspace().hooks().intersects(Hooks::KEEPS_KEYS) {
            self.expire_with(key, |mut hash, now| hash.remove_expired(now, limit));
        }
    }

    /// Removes those of these fields that have expired, as must be done before they are written.
    #[cold]
    pub fn expire_fields<'a>(&mut self, key: &[u8], names: impl Iterator<Item = &'a [u8]>) {
        self.expire_with(key, |mut hash, now| {
            let is_removed = |name: &&[u8]| {
                hash.view().get(name).is_some_and(|field| field.is_expired(now))
                    && hash.remove(name)
            };
            names.filter(is_removed).map(Blob::from).collect()
        });
    }

    fn expire_with(&mut self, key: &[u8], remove: impl FnOnce(HashMut<'_>, i64) -> Vec<Blob>) {
        let _: Result<_, WrongType> = self.on_the_side(|db| {
            db.update::<LargeHash, _, _>(key, |hash, edit| {
                let names = remove(hash, edit.expiry_time());
                if !names.is_empty() {
                    let fields = names.iter().map(|name| &**name);
                    edit.log_aside(&Vec::from_iter([b"HDEL", key].into_iter().chain(fields)));
                    edit.counters().expired_members.add(names.len() as u64);
                    edit.changed_members(Event::hash("hexpired"), names.len(), &names);
                }
                Ok(())
            })
        });
    }
}
