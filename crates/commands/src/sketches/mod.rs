//! Bloom and cuckoo filters, Count-Min, Top-K and t-digest.
//!
//! Replicas run these commands again, so whatever a command takes from the configuration is spelled
//! out in the log.

mod bloom;
mod count_min;
mod cuckoo;
mod filters;
mod tdigest;
mod top_k;

use std::ops::RangeInclusive;

use collections::Entry;
use collections::module::Module;
use keyspace::{Db, Edit, Event};
use resp::{Replied, Reply, parse_f64, parse_i64};
use sketches::{Bloom, Cuckoo, TooLarge};

use crate::{Args, Binding, CommandError, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("bf.add", bloom::add),
    bind("bf.card", bloom::card),
    bind("bf.debug", bloom::debug),
    bind("bf.exists", filters::exists::<Bloom>),
    bind("bf.info", bloom::info),
    bind("bf.insert", bloom::insert).member_at(-1),
    bind("bf.loadchunk", filters::loadchunk::<Bloom>).wants(PartAt::Size),
    bind("bf.madd", bloom::madd),
    bind("bf.mexists", filters::mexists::<Bloom>),
    bind("bf.reserve", bloom::reserve),
    bind("bf.scandump", filters::scandump::<Bloom>),
    bind("cf.add", cuckoo::add::<false>),
    bind("cf.addnx", cuckoo::add::<true>),
    bind("cf.compact", cuckoo::compact),
    bind("cf.count", cuckoo::count),
    bind("cf.debug", cuckoo::debug),
    bind("cf.del", cuckoo::del),
    bind("cf.exists", filters::exists::<Cuckoo>),
    bind("cf.info", cuckoo::info),
    bind("cf.insert", cuckoo::insert::<false>).member_at(-1),
    bind("cf.insertnx", cuckoo::insert::<true>).member_at(-1),
    bind("cf.loadchunk", filters::loadchunk::<Cuckoo>).wants(PartAt::Size),
    bind("cf.mexists", filters::mexists::<Cuckoo>),
    bind("cf.reserve", cuckoo::reserve),
    bind("cf.scandump", filters::scandump::<Cuckoo>),
    bind("cms.incrby", count_min::incrby),
    bind("cms.info", count_min::info),
    bind("cms.initbydim", count_min::initbydim),
    bind("cms.initbyprob", count_min::initbyprob),
    bind("cms.merge", count_min::merge),
    bind("cms.query", count_min::query),
    bind("tdigest.add", tdigest::add),
    bind("tdigest.byrank", tdigest::byrank::<false>),
    bind("tdigest.byrevrank", tdigest::byrank::<true>),
    bind("tdigest.cdf", tdigest::cdf),
    bind("tdigest.create", tdigest::create),
    bind("tdigest.info", tdigest::info),
    bind("tdigest.max", tdigest::max),
    bind("tdigest.merge", tdigest::merge),
    bind("tdigest.min", tdigest::min),
    bind("tdigest.quantile", tdigest::quantile),
    bind("tdigest.rank", tdigest::rank::<false>),
    bind("tdigest.reset", tdigest::reset),
    bind("tdigest.revrank", tdigest::rank::<true>),
    bind("tdigest.trimmed_mean", tdigest::trimmed_mean),
    bind("topk.add", top_k::add),
    bind("topk.count", top_k::count),
    bind("topk.incrby", top_k::incrby),
    bind("topk.info", top_k::info),
    bind("topk.list", top_k::list),
    bind("topk.query", top_k::query),
    bind("topk.reserve", top_k::reserve),
];

/// Each type words the same failures in its own way.
trait Sketch: Module {
    const MISSING: CommandError;
    const EXISTS: CommandError;
}

impl From<TooLarge> for CommandError {
    fn from(_: TooLarge) -> Self {
        Self::fixed("ERR the filter or sketch would be too large")
    }
}

fn find<'a, T: Sketch>(db: &'a Db, key: &[u8]) -> Result<&'a T, CommandError> {
    db.module(key)?.ok_or(T::MISSING)
}

#[inline]
fn update<T: Sketch, R>(
    db: &mut Db,
    key: &[u8],
    work: impl FnOnce(&mut T, &mut Edit) -> Result<R, CommandError>,
) -> Result<R, CommandError> {
    db.update_module(key, work)?.ok_or(T::MISSING)
}

/// Whether the key exists. It is an error if it holds another type.
#[inline]
fn holds<T: Sketch>(db: &Db, key: &[u8]) -> Result<bool, CommandError> {
    Ok(db.module::<T>(key)?.is_some())
}

fn create<T: Sketch>(
    db: &mut Db,
    key: &[u8],
    event: &'static str,
    build: impl FnOnce() -> Result<T, TooLarge>,
) -> Result<(), CommandError> {
    if holds::<T>(db, key)? { Err(T::EXISTS) } else { store(db, key, build()?, event) }
}

/// A key that exists must be of the same type, and keeps its deadline and its tags.
fn store<T: Sketch>(
    db: &mut Db,
    key: &[u8],
    value: T,
    event: &'static str,
) -> Result<(), CommandError> {
    // Eviction would otherwise make room by removing every other key, and then this one.
    let limit = db.config().maxmemory;
    if limit > 0 && value.heap_bytes() as u64 > limit && !db.is_replaying() {
        return Err(CommandError::fixed(
            "OOM the filter or sketch would be larger than 'maxmemory'",
        ));
    }
    if !holds::<T>(db, key)? {
        db.put(Entry::module(key, value, None), Some(Event::module(event)));
        return Ok(());
    }
    update(db, key, |old: &mut T, edit| {
        *old = value;
        edit.changed(Event::module(event), 1);
        Ok(())
    })
}

fn whole_number(
    arg: Option<&[u8]>,
    range: RangeInclusive<u64>,
    error: &'static str,
) -> Result<u64, CommandError> {
    let number = arg.and_then(parse_i64).and_then(|number| u64::try_from(number).ok());
    number.filter(|number| range.contains(number)).ok_or(CommandError::fixed(error))
}

/// A whole number from one up, for a size.
fn size(args: &mut Args, error: &'static str) -> Result<usize, CommandError> {
    whole_number(args.optional(), 1..=u64::MAX, error).map(|size| size as usize)
}

fn real_number(
    arg: Option<&[u8]>,
    is_valid: fn(f64) -> bool,
    error: &'static str,
) -> Result<f64, CommandError> {
    arg.and_then(parse_f64).filter(|number| is_valid(*number)).ok_or(CommandError::fixed(error))
}

fn is_proper_fraction(number: f64) -> bool {
    number > 0.0 && number < 1.0
}

type Increments<'a> = smallvec::SmallVec<[(&'a [u8], u64); 8]>;

/// The rest of the arguments, as items that each have an increment.
fn increments<'a>(
    args: Args<'a>,
    command: &str,
    parse: impl Fn(&[u8]) -> Result<u64, CommandError>,
) -> Result<Increments<'a>, CommandError> {
    let (pairs, []) = args.rest().as_chunks::<2>() else {
        return Err(CommandError::arity(command));
    };
    pairs.iter().map(|&[item, increment]| Ok((item, parse(increment)?))).collect()
}

#[inline]
fn write_each<T>(
    reply: &mut Reply,
    items: &[T],
    mut write: impl FnMut(&mut Reply, &T) -> Replied,
) -> Replied {
    let replied = reply.array(items.len());
    items.iter().for_each(|item| _ = write(reply, item));
    replied
}

/// Some of the pairs of an INFO reply.
fn write_figures(reply: &mut Reply, figures: &[(&str, u64)]) {
    for &(name, figure) in figures {
        reply.simple(name);
        reply.integer(figure.try_into().unwrap_or(i64::MAX));
    }
}

fn write_info(reply: &mut Reply, figures: &[(&str, u64)]) -> Replied {
    let replied = reply.map(figures.len());
    write_figures(reply, figures);
    replied
}
