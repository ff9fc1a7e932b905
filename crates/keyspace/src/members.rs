//! Members with deadlines of their own. These are the fields of a hash, and the tokens of a
//! stream's idempotent producers.

use collections::hash::{HashMut, LargeHash};
use collections::stream::Stream;
use collections::{Blob, Collection, Entry};

use crate::{Db, Event, Hooks, WrongType};

/// A sweep removes this many fields of one hash at a time, and comes back for the rest.
const SWEEP_SLICE: usize = 4096;

pub(crate) fn next_deadline(entry: &Entry) -> Option<i64> {
    entry.stored().map_or_else(|| Stream::next_deadline(entry.stored()?), LargeHash::next_deadline)
}

pub(crate) fn expire(db: &mut Db, key: &[u8]) {
    if !(db.keyspace().hooks().contains(Hooks::SNAPSHOT) && db.must_wait_for_snapshot(key)) {
        db.expire_some_fields(key, SWEEP_SLICE);
        free_old_tokens(db, key);
    }
}

/// No client can see this, so it is no change.
fn free_old_tokens(db: &mut Db, key: &[u8]) {
    let _: Result<_, WrongType> = db.on_the_side(|db| {
        db.update::<Stream, _, _>(key, |stream, edit| {
            stream.producers.sweep(edit.now());
            Ok(())
        })
    });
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
