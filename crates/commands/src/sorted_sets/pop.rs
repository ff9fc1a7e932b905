//! Taking the lowest or highest members, at once or when there are some.

use collections::Kind;
use collections::zset::{LargeZSet, Order};
use keyspace::{Db, Event};
use resp::{Replied, Reply};

use super::Listing;
use super::bounds::window;
use crate::multi_pop::MultiPop;
use crate::{Args, Block, CommandError, Outcome, Timeout};

pub fn zpop(db: &mut Db, mut args: Args, reply: &mut Reply, order: Order) -> Outcome {
    let key = args.bytes()?;
    let (count, listing) = match args.len() {
        0 => (None, Listing::Flat),
        1 => {
            let count = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)?;
            (Some(count as usize), Listing::new(true, reply))
        }
        _ => return Err(CommandError::SYNTAX),
    };
    let header = |reply: &mut Reply, _: &[u8], len| listing.header(reply, len);
    let replied = pop(db, &[key], order, count, reply, listing, header)?;
    Ok(replied.unwrap_or_else(|| reply.array(0)))
}

pub fn bzpop(db: &mut Db, args: Args, reply: &mut Reply, order: Order) -> Outcome {
    let (timeout, keys) = args.rest().split_last().ok_or(CommandError::SYNTAX)?;
    let timeout = Timeout::from_seconds(timeout, db.now())?;
    let header = |reply: &mut Reply, key: &[u8], _| {
        reply.array(3);
        reply.bulk(key)
    };
    pop(db, keys, order, None, reply, Listing::Flat, header)?
        .ok_or_else(|| Block::on(keys, Kind::SortedSet, timeout).into())
}

pub fn zmpop(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    Ok(pop_many(db, &MultiPop::parse(args, SIDES)?, reply)?.unwrap_or_else(|| reply.null_array()))
}

pub fn bzmpop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let timeout = args.bytes()?;
    let request = MultiPop::parse(args, SIDES)?;
    let timeout = Timeout::from_seconds(timeout, db.now())?;
    pop_many(db, &request, reply)?
        .ok_or_else(|| Block::on(request.keys, Kind::SortedSet, timeout).into())
}

const SIDES: [(&str, Order); 2] = [("MIN", Order::Ascending), ("MAX", Order::Descending)];

fn pop_many(
    db: &mut Db,
    request: &MultiPop<Order>,
    reply: &mut Reply,
) -> Result<Option<Replied>, CommandError> {
    let header = |reply: &mut Reply, key: &[u8], len| {
        reply.array(2);
        reply.bulk(key);
        reply.array(len)
    };
    pop(db, request.keys, request.side, Some(request.count), reply, Listing::Pairs, header)
}

/// Pops from the first of `keys` that exists, or answers nothing if none does. The effect that is
/// logged names that key alone, and never blocks.
#[inline]
fn pop(
    db: &mut Db,
    keys: &[&[u8]],
    order: Order,
    count: Option<usize>,
    reply: &mut Reply,
    listing: Listing,
    header: impl Fn(&mut Reply, &[u8], usize) -> Replied,
) -> Result<Option<Replied>, CommandError> {
    let (command, event) = match order {
        Order::Ascending => (b"ZPOPMIN", Event::zset("zpopmin")),
        Order::Descending => (b"ZPOPMAX", Event::zset("zpopmax")),
    };
    for &key in keys {
        let replied = db.update::<LargeZSet, _, CommandError>(key, |mut set, edit| {
            let ranks = window(0..set.view().len(), order, 0, count.unwrap_or(1));
            let replied = header(reply, key, ranks.len());
            set.view().for_each(ranks.clone(), order, |item| listing.write(reply, item));
            let popped = set.remove_ranks(ranks);
            if popped > 0 {
                edit.changed(event, popped);
                match count {
                    None => edit.log(&[command, key]),
                    Some(_) => {
                        edit.log(&[command, key, itoa::Buffer::new().format(popped).as_bytes()])
                    }
                }
            }
            Ok(replied)
        })?;
        if replied.is_some() {
            return Ok(replied);
        }
    }
    Ok(None)
}
