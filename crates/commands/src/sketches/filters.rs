//! What Bloom and cuckoo filters have in common.

use collections::module::Damaged;
use keyspace::{Db, Event};
use resp::{Replied, Reply};
use sketches::{Chunked, TooLarge};

use super::{Sketch, create, find, holds, store, update, whole_number, write_each};
use crate::{Args, CommandError, Outcome};

pub const NOT_FOUND: CommandError = CommandError::fixed("ERR not found");
pub const ITEM_EXISTS: CommandError = CommandError::fixed("ERR item exists");

pub trait Filter: Sketch + Chunked {
    type Settings: Copy;
    const RESERVE: &'static str;
    const LOADCHUNK: &'static str;

    fn new(settings: Self::Settings) -> Result<Self, TooLarge>;

    /// The arguments of a RESERVE that leaves nothing to the configuration.
    fn spell(settings: Self::Settings) -> Vec<String>;

    fn contains(&self, item: &[u8]) -> bool;

    /// The data of SCANDUMP's last reply.
    fn write_end(reply: &mut Reply) -> Replied;
}

/// The running command is not logged after this, unless it logs itself.
pub fn reserve<T: Filter>(
    db: &mut Db,
    key: &[u8],
    settings: T::Settings,
) -> Result<(), CommandError> {
    create(db, key, T::RESERVE, || T::new(settings))?;
    let (name, settings) = (T::RESERVE.to_uppercase(), T::spell(settings));
    db.log(&Vec::from_iter(
        [name.as_bytes(), key].into_iter().chain(settings.iter().map(String::as_bytes)),
    ));
    Ok(())
}

/// Makes sure of a filter, unless there are no settings. Says whether it is new.
#[inline]
pub fn provide<T: Filter>(
    db: &mut Db,
    key: &[u8],
    settings: Option<T::Settings>,
) -> Result<bool, CommandError> {
    if holds::<T>(db, key)? {
        return Ok(false);
    }
    reserve::<T>(db, key, settings.ok_or(NOT_FOUND)?).map(|()| true)
}

/// A key of another type answers as a missing one does.
pub fn exists<T: Filter>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (filter, item) = (db.module::<T>(args.bytes()?).unwrap_or(None), args.bytes()?);
    Ok(reply.boolean(filter.is_some_and(|filter| filter.contains(item))))
}

pub fn mexists<T: Filter>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let filter = db.module::<T>(args.bytes()?).unwrap_or(None);
    Ok(write_each(reply, args.rest(), |reply, item| {
        reply.boolean(filter.is_some_and(|filter| filter.contains(item)))
    }))
}

pub fn scandump<T: Filter>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let filter = find::<T>(db, args.bytes()?)?;
    let chunk = filter.chunk(cursor(&mut args)?);
    reply.array(2);
    reply.count(chunk.as_ref().map_or(0, |(next, _)| *next as usize));
    Ok(match chunk {
        Some((_, bytes)) => reply.bulk(bytes),
        None => T::write_end(reply),
    })
}

pub fn loadchunk<T: Filter>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, cursor, chunk) = (args.bytes()?, cursor(&mut args)?, args.bytes()?);
    let bad_data = |Damaged(why)| CommandError::new(format!("ERR received bad data: {why}"));
    if cursor == 1 {
        store(db, key, T::from_first_chunk(chunk).map_err(bad_data)?, T::LOADCHUNK)?;
    } else {
        update(db, key, |filter: &mut T, edit| {
            filter.load_chunk(cursor, chunk).map_err(bad_data)?;
            edit.changed(Event::module(T::LOADCHUNK), 1);
            Ok(())
        })?;
    }
    Ok(reply.ok())
}

fn cursor(args: &mut Args) -> Result<u64, CommandError> {
    whole_number(args.optional(), 0..=u64::MAX, "ERR Second argument must be numeric")
}
