//! Members with deadlines of their own. Only hashes have them.

use collections::hash::LargeHash;
use collections::{Collection, Entry};

use crate::{Db, Event, WrongType};

/// A sweep removes this many fields of one hash at a time, and comes back for the rest.
const SWEEP_SLICE: usize = 4096;

pub(crate) fn next_deadline(entry: &Entry) -> Option<i64> {
    LargeHash::next_deadline(entry.stored()?)
}

pub(crate) fn expire(db: &mut Db, key: &[u8]) {
    let touching = db.is_touching();
    db.set_touching(false);
    let _: Result<_, WrongType> = db.update::<LargeHash, _, _>(key, |mut hash, edit| {
        let names = hash.remove_expired(edit.now(), SWEEP_SLICE);
        if !names.is_empty() {
            let fields = names.iter().map(|name| &**name);
            edit.log_aside(&Vec::from_iter([b"HDEL", key].into_iter().chain(fields)));
            edit.counters().expired_members.add(names.len() as u64);
            edit.changed_members(Event::hash("hexpired"), names.len(), &names);
        }
        Ok(())
    });
    db.set_touching(touching);
}
