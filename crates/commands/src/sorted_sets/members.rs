//! Commands about single members, and those that visit members in no order.

use collections::PREFETCH_BATCH;
use collections::zset::{LargeZSet, Order};
use keyspace::{Db, Event};
use resp::{DoubleText, Replied, Reply};

use super::find;
use crate::random::Draw;
use crate::scan::{ScanOptions, Subject, parse_cursor, write_page};
use crate::{Args, CommandError, Outcome};

pub fn zcard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(find(db, args.bytes()?)?.len()))
}

pub fn zscore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(write_score(reply, find(db, args.bytes()?)?.score(args.bytes()?)))
}

pub fn zmscore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = find(db, args.bytes()?)?;
    let replied = reply.array(args.len());
    for members in args.rest().chunks(PREFETCH_BATCH) {
        set.prefetch(members);
        for member in members {
            write_score(reply, set.score(member));
        }
    }
    Ok(replied)
}

pub fn rank(db: &mut Db, mut args: Args, reply: &mut Reply, order: Order) -> Outcome {
    let (key, member) = (args.bytes()?, args.bytes()?);
    if args.len() > 1 {
        return Err(CommandError::arity(if order == Order::Ascending {
            "zrank"
        } else {
            "zrevrank"
        }));
    }
    let with_score = args.eat("WITHSCORE");
    args.finish()?;
    let set = find(db, key)?;
    let Some((rank, score)) = set.rank(member) else {
        return Ok(if with_score { reply.null_array() } else { reply.null() });
    };
    let rank = if order == Order::Ascending { rank } else { set.len() - 1 - rank };
    if !with_score {
        return Ok(reply.count(rank));
    }
    reply.array(2);
    reply.count(rank);
    Ok(reply.double(score))
}

pub fn zrem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let removed = db.update::<LargeZSet, _, CommandError>(args.bytes()?, |mut set, edit| {
        let removed = args.rest().iter().filter(|member| set.remove(member)).count();
        if removed > 0 {
            edit.changed(Event::zset("zrem"), removed);
        }
        Ok(removed)
    })?;
    Ok(reply.count(removed.unwrap_or(0)))
}

pub fn zrandmember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, draw) = (args.bytes()?, Draw::parse(args, Some("WITHSCORES"))?);
    draw.write(find(db, key)?, &mut db.rng(), reply, |reply, item| reply.double(item.score))
}

pub fn zscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(set) = db.find::<LargeZSet>(key)? else { return Ok(write_page(reply, |_| 0)) };
    let options = ScanOptions::parse(args, Subject::Scores)?;
    Ok(write_page(reply, |page| {
        set.scan(cursor, options.count, |item| {
            if !options.selects(item.member) {
                return;
            }
            page.push(item.member);
            if options.with_values {
                // Only here, and only for the large form, Redis still prints scores the old way.
                let spell =
                    if set.is_listpack() { DoubleText::new } else { DoubleText::with_17_digits };
                page.push(spell(item.score).as_bytes());
            }
        })
    }))
}

#[inline]
fn write_score(reply: &mut Reply, score: Option<f64>) -> Replied {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}
