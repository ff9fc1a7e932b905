//! How handlers reach a hash, so that none of them meets an expired field.

use collections::hash::{Hash, HashLimits, HashMut, LargeHash};
use keyspace::{Db, Edit};

use crate::{CommandError, Outcome};

/// How many expired fields a read removes on its way out.
const FIELDS_PER_READ: usize = 64;

/// Reads a hash. A missing key gives an empty one.
#[inline(always)]
pub fn read(db: &mut Db, key: &[u8], answer: impl FnOnce(Hash<'_>) -> Outcome) -> Outcome {
    let hash = db.find::<LargeHash>(key)?.unwrap_or_default();
    let has_expired = has_expired_fields(hash, db.expiry_time());
    let outcome = answer(if has_expired { hash.at(db.expiry_time()) } else { hash });
    if has_expired {
        db.expire_some_fields(key, FIELDS_PER_READ);
    }
    outcome
}

/// Changes the fields that `names` gives. A missing key gives an empty hash, which is kept only if
/// it gains a field.
///
/// Those of the fields that have expired are removed first, as a change of their own. If that
/// empties the hash, its key and the key's deadline go too, just as where the log is replayed.
#[inline(always)]
pub fn write<'a>(
    db: &mut Db,
    key: &[u8],
    names: impl IntoIterator<Item = &'a &'a [u8]> + Clone,
    mut change: impl FnMut(HashMut<'_>, &mut Edit<'_>) -> Outcome,
) -> Outcome {
    let now = expiry_time(db);
    loop {
        let replied = db.upsert::<LargeHash, _, CommandError>(key, |hash, edit| {
            let view = hash.view();
            let is_expired =
                |name: &&[u8]| view.get(name).is_some_and(|field| field.is_expired(now));
            if has_expired_fields(view, now) && names.clone().into_iter().any(is_expired) {
                return Ok(None);
            }
            change(hash, edit).map(Some)
        })?;
        match replied {
            Some(replied) => return Ok(replied),
            None => db.expire_fields(key, names.clone().into_iter().copied()),
        }
    }
}

/// The time by which writes judge deadlines. In a replay none has passed, since the log says when
/// each field goes, and a later command may yet save it.
#[inline(always)]
pub fn expiry_time(db: &Db) -> i64 {
    if db.is_replaying() { i64::MIN } else { db.expiry_time() }
}

/// For the commands that report a key of the wrong type rather than a fault in their options.
pub fn type_first<T>(
    db: &Db,
    key: &[u8],
    options: Result<T, CommandError>,
) -> Result<T, CommandError> {
    options.map_err(|error| match db.peek(key) {
        Some(entry) if entry.stored::<LargeHash>().is_none() => CommandError::WRONG_TYPE,
        _ => error,
    })
}

#[inline]
pub fn limits(edit: &Edit<'_>) -> HashLimits {
    let config = edit.config();
    HashLimits {
        entries: config.hash_max_listpack_entries,
        value_len: config.hash_max_listpack_value,
    }
}

#[inline(always)]
fn has_expired_fields(hash: Hash<'_>, now: i64) -> bool {
    hash.next_deadline().is_some_and(|deadline| deadline < now)
}
