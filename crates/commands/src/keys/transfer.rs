//! Values that go to another name or database. A key's shard is the same in every database, so the
//! locks of its names are enough.

use keyspace::{Db, Event};
use resp::Reply;

use crate::{Args, CommandError, Outcome};

const SAME_KEY: CommandError =
    CommandError::fixed("ERR source and destination objects are the same");
const RENAMED: [Event; 2] = [Event::generic("rename_from"), Event::generic("rename_to")];
const MOVED: [Event; 2] = [Event::generic("move_from"), Event::generic("move_to")];

pub fn rename(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, new_key) = (args.bytes()?, args.bytes()?);
    db.entry(key).ok_or(CommandError::NO_SUCH_KEY)?;
    if key != new_key {
        db.relocate(key, (db.database(), new_key), RENAMED);
    }
    Ok(reply.ok())
}

pub fn renamenx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, new_key) = (args.bytes()?, args.bytes()?);
    db.entry(key).ok_or(CommandError::NO_SUCH_KEY)?;
    let is_free = db.entry(new_key).is_none();
    Ok(reply.flag(is_free && db.relocate(key, (db.database(), new_key), RENAMED)))
}

pub fn move_key(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    if db.config().is_single_database_cluster() {
        return Err(CommandError::fixed("ERR MOVE is not allowed in cluster mode"));
    }
    let key = args.bytes()?;
    let database = parse_database(db, &mut args)?;
    if database == db.database() {
        return Err(SAME_KEY);
    }
    let is_free = db.in_database(database, |db| db.glance(key).is_none());
    Ok(reply.flag(is_free && db.relocate(key, (database, key), MOVED)))
}

pub fn copy(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, new_key) = (args.bytes()?, args.bytes()?);
    let (mut database, mut replaces) = (db.database(), false);
    while let Some(word) = args.keyword() {
        match &*word {
            b"REPLACE" => replaces = true,
            b"DB" => database = parse_database(db, &mut args)?,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if (database, new_key) == (db.database(), key) {
        return Err(SAME_KEY);
    }

    let may_write = replaces || db.in_database(database, |db| db.glance(new_key).is_none());
    db.count_lookups(true);
    let Some(source) = db.entry(key).filter(|_| may_write) else { return Ok(reply.count(0)) };
    let copy = source.duplicate(new_key);
    db.in_database(database, |db| {
        db.install(copy, |db| db.notify(Event::generic("copy_to"), new_key));
    });
    Ok(reply.count(1))
}

fn parse_database(db: &Db, args: &mut Args) -> Result<u32, CommandError> {
    let index = u32::try_from(args.integer_in(i32::MIN.into()..=i32::MAX.into())?).ok();
    index
        .filter(|&index| (index as usize) < db.config().database_count())
        .ok_or(CommandError::DB_OUT_OF_RANGE)
}
