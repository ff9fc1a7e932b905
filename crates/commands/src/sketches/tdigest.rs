//! TDIGEST.*

use collections::module::Module;
use keyspace::{Db, Event};
use resp::{Reply, parse_i64};
use sketches::TDigest;
use sketches::tdigest::{Curve, MAX_COMPRESSION};
use smallvec::SmallVec;

use super::{Sketch, find, real_number, size, store, update, whole_number, write_each, write_info};
use crate::{Args, CommandError, Outcome};

const DEFAULT_COMPRESSION: usize = 100;
const WRONG_KEYWORD: CommandError = CommandError::fixed("ERR T-Digest: wrong keyword");

impl Sketch for TDigest {
    const MISSING: CommandError = CommandError::fixed("ERR T-Digest: key does not exist");
    const EXISTS: CommandError = CommandError::fixed("ERR T-Digest: key already exists");
}

fn read_compression(args: &mut Args) -> Result<usize, CommandError> {
    const ERROR: &str =
        "ERR T-Digest: compression parameter needs to be an integer from 1 to 100000";
    whole_number(args.optional(), 1..=MAX_COMPRESSION as u64, ERROR).map(|number| number as usize)
}

fn numbers(args: Args, error: &'static str) -> Result<SmallVec<[f64; 16]>, CommandError> {
    args.rest().iter().map(|arg| real_number(Some(arg), |_| true, error)).collect()
}

fn is_fraction(number: &f64) -> bool {
    (0.0..=1.0).contains(number)
}

pub fn create(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut compression) = (args.bytes()?, DEFAULT_COMPRESSION);
    if args.eat("COMPRESSION") {
        compression = read_compression(&mut args)?;
    }
    args.finish().or(Err(WRONG_KEYWORD))?;
    super::create(db, key, "tdigest.create", || Ok(TDigest::new(compression)))?;
    Ok(reply.ok())
}

pub fn reset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    update(db, args.bytes()?, |digest: &mut TDigest, edit| {
        *digest = TDigest::new(digest.compression());
        edit.changed(Event::module("tdigest.reset"), 1);
        Ok(reply.ok())
    })
}

pub fn add(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    update(db, args.bytes()?, |digest: &mut TDigest, edit| {
        let values = numbers(args, "ERR T-Digest: error parsing val parameter")?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(CommandError::fixed(
                "ERR T-Digest: val parameter needs to be a finite number",
            ));
        }
        digest.add(&values)?;
        edit.changed(Event::module("tdigest.add"), values.len());
        Ok(reply.ok())
    })
}

pub fn merge(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let count = size(&mut args, "ERR T-Digest: numkeys needs to be a positive integer")?;
    let names = args.take(count).ok_or_else(|| CommandError::arity("tdigest.merge"))?;
    let (mut compression, mut overrides) = (None, false);
    while let Some(word) = args.keyword() {
        match &*word {
            b"COMPRESSION" => compression = Some(read_compression(&mut args)?),
            b"OVERRIDE" => overrides = true,
            _ => return Err(WRONG_KEYWORD),
        }
    }
    let kept = db.module::<TDigest>(key)?.filter(|_| !overrides);
    let sources = kept.map(Ok).into_iter().chain(names.iter().map(|name| find(db, name)));
    let sources = sources.collect::<Result<Vec<&TDigest>, _>>()?;
    let finest = sources.iter().map(|source| source.compression()).max();
    let compression = compression.or(kept.map(TDigest::compression)).or(finest);
    let union = TDigest::union(compression.unwrap_or(DEFAULT_COMPRESSION), &sources)?;
    store(db, key, union, "tdigest.merge")?;
    Ok(reply.ok())
}

pub fn min(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.double(find::<TDigest>(db, args.bytes()?)?.range().map_or(f64::NAN, |(min, _)| min)))
}

pub fn max(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.double(find::<TDigest>(db, args.bytes()?)?.range().map_or(f64::NAN, |(_, max)| max)))
}

/// An estimate for each input, or NaN for each if the digest is empty.
fn write_estimates<T: Copy>(
    reply: &mut Reply,
    digest: &TDigest,
    inputs: &[T],
    estimate: impl Fn(&Curve, T) -> f64,
) -> Outcome {
    Ok(write_each(reply, inputs, |reply, input| {
        reply.double(digest.curve().map_or(f64::NAN, |curve| estimate(curve, *input)))
    }))
}

pub fn quantile(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find(db, args.bytes()?)?;
    let fractions = numbers(args, "ERR T-Digest: error parsing quantile")?;
    if !fractions.iter().all(is_fraction) {
        return Err(CommandError::fixed("ERR T-Digest: quantile should be in [0,1]"));
    }
    write_estimates(reply, digest, &fractions, Curve::quantile)
}

pub fn cdf(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find::<TDigest>(db, args.bytes()?)?;
    let (values, total) =
        (numbers(args, "ERR T-Digest: error parsing cdf")?, digest.observations());
    write_estimates(reply, digest, &values, |curve, value| curve.rank_of(value) / total as f64)
}

pub fn byrank<const REVERSED: bool>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find::<TDigest>(db, args.bytes()?)?;
    let ranks = args.rest().iter().map(|arg| {
        let rank = parse_i64(arg).ok_or(CommandError::fixed("ERR T-Digest: error parsing rank"))?;
        rank.try_into().or(Err(CommandError::fixed("ERR T-Digest: rank needs to be non negative")))
    });
    let ranks = ranks.collect::<Result<Vec<u64>, _>>()?;
    write_estimates(reply, digest, &ranks, |curve, rank| {
        match (digest.observations().checked_sub(rank + 1), REVERSED) {
            (None, false) => f64::INFINITY,
            (None, true) => f64::NEG_INFINITY,
            (Some(_), false) => curve.value_at(rank as f64),
            (Some(from_below), true) => curve.value_at(from_below as f64),
        }
    })
}

pub fn rank<const REVERSED: bool>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find::<TDigest>(db, args.bytes()?)?;
    let values = numbers(args, "ERR T-Digest: error parsing value")?;
    let total = digest.observations() as f64;
    Ok(write_each(reply, &values, |reply, &value| {
        let Some((curve, (min, max))) = digest.curve().zip(digest.range()) else {
            return reply.integer(-2);
        };
        let (is_before_all, rank) = match REVERSED {
            false => (value < min, curve.rank_of(value)),
            true => (value > max, total - curve.rank_of(value)),
        };
        // A half is rounded down, so that a value which was seen once has its own place.
        reply.integer(if is_before_all { -1 } else { (rank - 0.5).ceil() as i64 })
    }))
}

pub fn trimmed_mean(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find::<TDigest>(db, args.bytes()?)?;
    let cuts = numbers(args, "ERR T-Digest: error parsing a cut's quantile")?;
    if !cuts.iter().all(is_fraction) {
        return Err(CommandError::fixed(
            "ERR T-Digest: low_cut_percentile and high_cut_percentile should be in [0,1]",
        ));
    }
    if cuts[0] >= cuts[1] {
        return Err(CommandError::fixed(
            "ERR T-Digest: low_cut_percentile should be lower than high_cut_percentile",
        ));
    }
    Ok(reply.double(digest.curve().map_or(f64::NAN, |curve| curve.trimmed_mean(cuts[0], cuts[1]))))
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let digest = find::<TDigest>(db, args.bytes()?)?;
    let buffered = digest.buffered() as u64;
    let figures = [
        ("Compression", digest.compression() as u64),
        ("Capacity", digest.capacity() as u64),
        ("Merged nodes", digest.centroid_count() as u64),
        ("Unmerged nodes", buffered),
        ("Merged weight", digest.observations() - buffered),
        ("Unmerged weight", buffered),
        ("Observations", digest.observations()),
        ("Total compressions", digest.compressions()),
        ("Memory usage", (size_of::<TDigest>() + digest.heap_bytes()) as u64),
    ];
    Ok(write_info(reply, &figures))
}
