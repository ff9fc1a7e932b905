//! GEOSEARCH, GEOSEARCHSTORE and the GEORADIUS commands.

use std::ops::ControlFlow;

use collections::geo::{self, Hit, Point, Shape};
use collections::zset::{LargeZSet, Order, Scored, ZSet};
use keyspace::{Db, Event};
use resp::{DoubleText, Replied, Reply};
use smallvec::SmallVec;

use super::query::{Command, Options, Query};
use super::{write_distance, write_point};
use crate::sorted_sets::{build, find};
use crate::{Args, Outcome};

type Hits<'a> = SmallVec<[Hit<'a>; 128]>;

pub fn run(db: &mut Db, mut args: Args, reply: &mut Reply, command: Command) -> Outcome {
    let destination = if command == Command::SearchStore { args.optional() } else { None };
    db.count_lookups(true);
    let set = find(db, args.bytes()?)?;
    let query = Query::parse(args, command, set, destination)?;
    let mut hits = Hits::new();
    gather(set, &query, &mut hits);
    let Some(destination) = query.options.destination else {
        return Ok(write_hits(reply, &hits, &query));
    };
    let scored = |hit: &Hit<'_>| {
        if query.options.stores_distance { hit.meters / query.unit } else { hit.item.score }
    };
    let mut items: Vec<_> =
        hits.iter().map(|hit| Scored { score: scored(hit), ..hit.item }).collect();
    drop(hits);
    let (count, entry) = (items.len(), build(db, destination, &mut items));
    let event = if command == Command::SearchStore { "geosearchstore" } else { "georadiusstore" };
    // A Redis replica knows no polygons, and may keep others among members that tie for the last place.
    let is_repeatable = query.options.count.is_none() && !matches!(query.shape, Shape::Polygon(_));
    let effect =
        (db.is_logging() && !is_repeatable && count > 0).then(|| as_zadd(destination, &items));
    let existed = db.glance(destination).is_some();
    db.store_entry::<LargeZSet>(entry, Event::zset(event));
    if !is_repeatable && existed {
        db.log(&[b"DEL", destination]);
    }
    if let Some(zadd) = effect {
        db.log(&zadd);
    }
    Ok(reply.count(count))
}

fn as_zadd(key: &[u8], items: &[Scored]) -> Vec<Vec<u8>> {
    let spell =
        |item: &Scored| [DoubleText::new(item.score).as_bytes().to_vec(), item.member.to_vec()];
    [b"ZADD".to_vec(), key.to_vec()].into_iter().chain(items.iter().flat_map(spell)).collect()
}

fn gather<'a>(set: ZSet<'a>, query: &Query, hits: &mut Hits<'a>) {
    let Options { count, any, order, .. } = query.options;
    let enough = count.filter(|_| any);
    let nearest = count.filter(|_| !any && order != Some(Order::Descending));
    geo::search(set, &query.shape, nearest, |hit| {
        hits.push(hit);
        if Some(hits.len()) == enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let Some(order) = order.or((count.is_some() && !any).then_some(Order::Ascending)) else {
        return;
    };
    // Ties are broken by the item, so that the result does not depend on the way it was sorted.
    let compare = |a: &Hit, b: &Hit| {
        let by_distance = a.meters.total_cmp(&b.meters);
        let by_distance =
            if order == Order::Ascending { by_distance } else { by_distance.reverse() };
        by_distance.then_with(|| a.item.cmp(&b.item))
    };
    if let Some(count) = count.filter(|&count| count < hits.len()) {
        hits.select_nth_unstable_by(count, compare);
        hits.truncate(count);
    }
    hits.sort_unstable_by(compare);
}

fn write_hits(reply: &mut Reply, hits: &[Hit], Query { options, unit, .. }: &Query) -> Replied {
    let replied = reply.array(hits.len());
    for &Hit { item, meters } in hits {
        if options.details() > 0 {
            reply.array(1 + options.details());
        }
        reply.bulk(item.member);
        if options.with_distance {
            write_distance(reply, meters / unit);
        }
        if options.with_hash {
            reply.integer(item.score as i64);
        }
        if options.with_coordinates {
            write_point(reply, Point::from_score(item.score));
        }
    }
    replied
}
