//! Reading messages by their IDs.

use collections::stream::{Message, Messages, Stream};
use keyspace::Db;
use resp::Reply;

use super::ids::{parse_end, parse_start};
use super::{write_each, write_message};
use crate::{Args, CommandError, Outcome};

pub fn xlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(db.find::<Stream>(args.bytes()?)?.map_or(0, |stream| stream.messages.len())))
}

pub fn xrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, start, end) = (args.bytes()?, parse_start(args.bytes()?)?, parse_end(args.bytes()?)?);
    write_range(db, key, args, reply, |messages| {
        messages.ascending(start).take_while(move |message| message.id <= end)
    })
}

pub fn xrevrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, end) = (args.bytes()?, args.bytes()?);
    let (start, end) = (parse_start(args.bytes()?)?, parse_end(end)?);
    write_range(db, key, args, reply, |messages| {
        messages.descending(end).take_while(move |message| message.id >= start)
    })
}

fn write_range<'a, I: Iterator<Item = Message<'a>>>(
    db: &'a Db,
    key: &[u8],
    mut options: Args,
    reply: &mut Reply,
    select: impl FnOnce(&'a Messages) -> I,
) -> Outcome {
    let mut count = usize::MAX;
    while !options.is_empty() {
        if !options.eat("COUNT") {
            return Err(CommandError::SYNTAX);
        }
        count = options.parse::<i64>()?.max(0) as usize;
    }
    Ok(match db.find::<Stream>(key)? {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(stream) => write_each(reply, select(&stream.messages).take(count), write_message),
    })
}
