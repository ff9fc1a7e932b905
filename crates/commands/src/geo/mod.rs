//! Places, kept in a sorted set.

mod query;
mod search;

use collections::geo::Point;
use collections::zset::Scored;
use keyspace::Db;
use resp::{Replied, Reply};
use smallvec::SmallVec;

use self::query::Command;
use crate::sorted_sets::{AddOptions, add, find};
use crate::{Args, Binding, CommandError, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("geoadd", geoadd).member_at(-1),
    bind("geodist", geodist).wants(PartAt::TwoMembers(2)),
    bind("geohash", geohash),
    bind("geopos", geopos),
    bind("georadius", |db, args, reply| {
        search::run(db, args, reply, Command::Radius { may_store: true })
    })
    .wants(PartAt::Whole),
    bind("georadius_ro", |db, args, reply| {
        search::run(db, args, reply, Command::Radius { may_store: false })
    })
    .wants(PartAt::Whole),
    bind("georadiusbymember", |db, args, reply| {
        search::run(db, args, reply, Command::RadiusByMember { may_store: true })
    }),
    bind("georadiusbymember_ro", |db, args, reply| {
        search::run(db, args, reply, Command::RadiusByMember { may_store: false })
    }),
    bind("geosearch", |db, args, reply| search::run(db, args, reply, Command::Search)).member_at(3),
    bind("geosearchstore", |db, args, reply| search::run(db, args, reply, Command::SearchStore))
        .wants(PartAt::Whole),
];

fn geoadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let options = AddOptions::parse(&mut args, false);
    if args.is_empty()
        || !args.len().is_multiple_of(3)
        || (options.only_new && options.only_existing)
    {
        return Err(CommandError::SYNTAX);
    }
    let mut items = SmallVec::<[Scored; 16]>::new();
    while !args.is_empty() {
        items.push(Scored { score: parse_point(&mut args)?.to_score(), member: args.bytes()? });
    }
    add(db, key, options, &items, reply)
}

fn geodist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let unit = if args.len() == 1 { parse_unit(&mut args)? } else { 1.0 };
    args.finish()?;
    let set = find(db, key)?;
    let [Some(from), Some(to)] = [from, to].map(|member| set.score(member).map(Point::from_score))
    else {
        return Ok(reply.null());
    };
    Ok(write_distance(reply, from.distance_to(to) / unit))
}

fn geohash(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = find(db, args.bytes()?)?;
    let replied = reply.array(args.len());
    for member in args.rest() {
        reply.bulk_or_null(set.score(member).map(|score| Point::from_score(score).geohash()));
    }
    Ok(replied)
}

fn geopos(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = find(db, args.bytes()?)?;
    let replied = reply.array(args.len());
    for member in args.rest() {
        match set.score(member) {
            Some(score) => write_point(reply, Point::from_score(score)),
            None => reply.null_array(),
        };
    }
    Ok(replied)
}

fn parse_point(args: &mut Args) -> Result<Point, CommandError> {
    let point @ Point { longitude, latitude } =
        Point { longitude: args.parse()?, latitude: args.parse()? };
    point.is_on_map().then_some(point).ok_or_else(|| {
        CommandError::new(format!(
            "ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"
        ))
    })
}

/// In meters.
fn parse_unit(args: &mut Args) -> Result<f64, CommandError> {
    match args.keyword().as_deref() {
        Some(b"M") => Ok(1.0),
        Some(b"KM") => Ok(1000.0),
        Some(b"FT") => Ok(0.3048),
        Some(b"MI") => Ok(1609.34),
        _ => Err(CommandError::fixed("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn write_point(reply: &mut Reply, point: Point) -> Replied {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude)
}

/// As text with four decimals, in both protocols.
fn write_distance(reply: &mut Reply, distance: f64) -> Replied {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    let mut text =
        SmallVec::<[u8; 32]>::from_slice(itoa::Buffer::new().format(scaled / 10_000).as_bytes());
    text.push(b'.');
    text.extend([1000, 100, 10, 1].map(|place| b'0' + (scaled / place % 10) as u8));
    reply.bulk(text)
}
