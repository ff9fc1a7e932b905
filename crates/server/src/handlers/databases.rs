//! Numbered databases as wholes.

use commands::{Args, CommandError, Outcome};
use keyspace::{Db, Flush};
use resp::Reply;

use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("flushall", |call, args, reply| flush(call, args, reply, true)),
    bind("flushdb", |call, args, reply| flush(call, args, reply, false)),
    bind("select", select),
    bind("swapdb", swapdb),
];

const INT: std::ops::RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

fn existing(db: &Db, number: i64) -> Result<u32, CommandError> {
    let number = u32::try_from(number).ok();
    number
        .filter(|&number| (number as usize) < db.config().database_count())
        .ok_or(CommandError::DB_OUT_OF_RANGE)
}

fn select(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let number = args.integer_in(INT)?;
    if number != 0 && call.db().config().is_single_database_cluster() {
        return Err(CommandError::fixed("ERR SELECT is not allowed in cluster mode"));
    }
    let database = existing(call.db(), number)?;
    call.conn.database = database;
    call.db().select(database);
    Ok(reply.ok())
}

fn swapdb(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if call.shared().cluster.is_some() {
        return Err(CommandError::fixed("ERR SWAPDB is not allowed in cluster mode"));
    }
    let one = args.integer_or(INT, CommandError::fixed("ERR invalid first DB index"))?;
    let other = args.integer_or(INT, CommandError::fixed("ERR invalid second DB index"))?;
    let db = call.db();
    db.swap_databases(existing(db, one)?, existing(db, other)?);
    Ok(reply.ok())
}

pub fn flush_mode(db: &Db, mut args: Args) -> Result<Flush, CommandError> {
    let how = match args.keyword().as_deref() {
        None if db.config().lazyfree_lazy_user_flush => Flush::Async,
        Some(b"ASYNC") => Flush::Async,
        None | Some(b"SYNC") => Flush::Sync,
        Some(_) => return Err(CommandError::SYNTAX),
    };
    args.finish().map(|()| how)
}

fn flush(call: &mut Call, args: Args, reply: &mut Reply, all: bool) -> Outcome {
    let how = flush_mode(call.db(), args)?;
    if call.shared().cluster.is_some() {
        call.worker.shared.cancel_moves(&mut call.worker.db, "the keys were flushed");
    }
    call.db().flush(all, how);
    call.shared().invalidate_all();
    if all {
        call.save_after_flush(args.all());
    }
    Ok(reply.ok())
}
