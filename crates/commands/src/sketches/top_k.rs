//! TOPK.*

use keyspace::{Db, Event};
use resp::Reply;
use sketches::TopK;
use sketches::top_k::Settings;

use super::{
    Sketch, create, find, increments, real_number, size, update, whole_number, write_each,
    write_figures,
};
use crate::{Args, CommandError, Outcome};

impl Sketch for TopK {
    const MISSING: CommandError = CommandError::fixed("TopK: key does not exist");
    const EXISTS: CommandError = CommandError::fixed("TopK: key already exists");
}

pub fn reserve(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    const BAD_DECAY: &str = "TopK: invalid decay value. must be '<= 1' & '> 0'";
    let (key, k) = (args.bytes()?, size(&mut args, "TopK: invalid k")?);
    let settings = match args.len() {
        0 => Settings { k, width: 8, depth: 7, decay: 0.9 },
        3 => Settings {
            k,
            width: size(&mut args, "TopK: invalid width")?,
            depth: size(&mut args, "TopK: invalid depth")?,
            decay: real_number(args.optional(), |decay| decay > 0.0 && decay <= 1.0, BAD_DECAY)?,
        },
        _ => return Err(CommandError::arity("topk.reserve")),
    };
    create(db, key, "topk.reserve", || TopK::new(settings))?;
    Ok(reply.ok())
}

pub fn add(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    update(db, args.bytes()?, |top: &mut TopK, edit| {
        edit.changed(Event::module("topk.add"), args.len());
        Ok(write_each(reply, args.rest(), |reply, item| reply.bulk_or_null(top.add(item, 1))))
    })
}

pub fn incrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    const BAD_INCREMENT: &str = "TopK: increment must be an integer from 1 to 100,000";
    let key = args.bytes()?;
    let pairs = increments(args, "topk.incrby", |text| {
        whole_number(Some(text), 1..=100_000, BAD_INCREMENT)
    })?;
    update(db, key, |top: &mut TopK, edit| {
        edit.changed(Event::module("topk.add"), pairs.len());
        Ok(write_each(reply, &pairs, |reply, &(item, increment)| {
            reply.bulk_or_null(top.add(item, increment as u32))
        }))
    })
}

pub fn query(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let top = find::<TopK>(db, args.bytes()?)?;
    Ok(write_each(reply, args.rest(), |reply, item| reply.boolean(top.contains(item))))
}

pub fn count(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let top = find::<TopK>(db, args.bytes()?)?;
    Ok(write_each(reply, args.rest(), |reply, item| reply.integer(top.estimate(item).into())))
}

pub fn list(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, with_counts) = (args.bytes()?, args.eat("WITHCOUNT"));
    args.finish()?;
    let leaders = find::<TopK>(db, key)?.list();
    let replied = reply.array(leaders.len() * if with_counts { 2 } else { 1 });
    for (item, count) in leaders {
        reply.bulk(item);
        if with_counts {
            reply.integer(count.into());
        }
    }
    Ok(replied)
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let Settings { k, width, depth, decay } = find::<TopK>(db, args.bytes()?)?.settings();
    reply.map(4);
    write_figures(reply, &[("k", k as u64), ("width", width as u64), ("depth", depth as u64)]);
    reply.simple("decay");
    Ok(reply.double(decay))
}
