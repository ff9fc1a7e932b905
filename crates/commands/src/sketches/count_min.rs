//! CMS.*

use keyspace::{Db, Event};
use resp::{Reply, parse_i64};
use sketches::CountMin;
use sketches::count_min::Overflow;

use super::{
    Sketch, create, find, increments, is_proper_fraction, real_number, size, store, update,
    write_each, write_info,
};
use crate::{Args, CommandError, Outcome};

impl Sketch for CountMin {
    const MISSING: CommandError = CommandError::fixed("CMS: key does not exist");
    const EXISTS: CommandError = CommandError::fixed("CMS: key already exists");
}

pub fn initbydim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let width = size(&mut args, "CMS: invalid width")?;
    let depth = size(&mut args, "CMS: invalid depth")?;
    create(db, key, "cms.init", || CountMin::new(width, depth))?;
    Ok(reply.ok())
}

pub fn initbyprob(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let error =
        real_number(args.optional(), is_proper_fraction, "CMS: invalid overestimation value")?;
    let probability = real_number(args.optional(), is_proper_fraction, "CMS: invalid prob value")?;
    let (width, depth) = CountMin::dimensions(error, probability);
    create(db, key, "cms.init", || CountMin::new(width, depth))?;
    Ok(reply.ok())
}

pub fn incrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let pairs = increments(args, "cms.incrby", |text| {
        let number = parse_i64(text).ok_or(CommandError::fixed("CMS: Cannot parse number"))?;
        number.try_into().or(Err(CommandError::fixed("CMS: Number cannot be negative")))
    })?;
    update(db, key, |sketch: &mut CountMin, edit| {
        edit.changed(Event::module("cms.incrby"), pairs.len());
        Ok(write_each(reply, &pairs, |reply, &(item, increment)| {
            match sketch.add(item, increment) {
                Ok(estimate) => reply.integer(estimate.into()),
                Err(Overflow) => reply.error("CMS: INCRBY overflow"),
            }
        }))
    })
}

pub fn query(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let sketch = find::<CountMin>(db, args.bytes()?)?;
    Ok(write_each(reply, args.rest(), |reply, item| reply.integer(sketch.estimate(item).into())))
}

pub fn merge(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (width, depth) = find(db, key).map(|it: &CountMin| (it.width(), it.depth()))?;
    let count = size(&mut args, "CMS: invalid numkeys")?;
    let names = args.take(count).ok_or(CommandError::fixed("CMS: wrong number of keys"))?;
    if !(args.is_empty() || args.eat("WEIGHTS") && args.len() == count) {
        return Err(CommandError::fixed("CMS: wrong number of keys/weights"));
    }
    let mut sources = Vec::new();
    for name in names {
        let weight = args.optional().map_or(Some(1), parse_i64);
        let source = find::<CountMin>(db, name)?;
        if (source.width(), source.depth()) != (width, depth) {
            return Err(CommandError::fixed("CMS: width/depth is not equal"));
        }
        sources.push((source, weight.ok_or(CommandError::fixed("CMS: invalid weight value"))?));
    }
    let mut sum = CountMin::new(width, depth)?;
    sum.assign_sum(&sources).or(Err(CommandError::fixed("CMS: MERGE overflow")))?;
    store(db, key, sum, "cms.merge")?;
    Ok(reply.ok())
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let sketch = find::<CountMin>(db, args.bytes()?)?;
    let (width, depth) = (sketch.width() as u64, sketch.depth() as u64);
    Ok(write_info(reply, &[("width", width), ("depth", depth), ("count", sketch.total())]))
}
