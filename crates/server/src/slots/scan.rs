//! CLUSTERSCAN. A cursor is `layout-{tag}-position`: the tag makes clients send it to the node that
//! has the next slot, and the layout says in which process the position means something.

use std::sync::LazyLock;

use commands::{Args, CommandError, Outcome};
use resp::{Reply, parse_u64};
use topology::cluster::SLOT_COUNT;

use crate::cluster::parse_slot;
use crate::dispatch::Call;

const TYPES: [&str; 6] = ["string", "list", "set", "zset", "hash", "stream"];

/// For each slot, a hash tag that picks it.
static TAGS: LazyLock<Vec<[u8; 3]>> = LazyLock::new(|| {
    let letters = || (b'0'..=b'z').rev().filter(u8::is_ascii_alphanumeric);
    let mut tags = vec![[0; 3]; SLOT_COUNT];
    for tag in
        letters().flat_map(|a| letters().flat_map(move |b| letters().map(move |c| [a, b, c])))
    {
        tags[usize::from(spec::slot(&tag))] = tag;
    }
    tags
});

struct Options<'a> {
    pattern: Option<&'a [u8]>,
    count: usize,
    type_name: Option<&'a [u8]>,
    slot: Option<u16>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self { pattern: None, count: 10, type_name: None, slot: None };
        while let Some(word) = args.keyword() {
            match &*word {
                b"MATCH" => options.pattern = Some(args.bytes()?),
                b"COUNT" => {
                    let count = usize::try_from(args.parse::<i64>()?).ok();
                    options.count = count.filter(|&count| count > 0).ok_or(CommandError::SYNTAX)?;
                }
                b"TYPE" => {
                    let name = args.bytes()?;
                    if !TYPES.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes())) {
                        return Err(CommandError::new(
                            [b"ERR unknown type name '", name, b"'"].concat(),
                        ));
                    }
                    options.type_name = Some(name);
                }
                b"SLOT" if options.slot.is_some() => {
                    return Err(CommandError::fixed("ERR SLOT option can only be specified once"));
                }
                b"SLOT" => options.slot = Some(parse_slot(args.bytes()?)?),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }
}

/// A position from another process, whose tables have another order, starts its slot again.
fn parse_position(cursor: &[u8], own_layout: &str) -> Option<u32> {
    let (layout, rest) = str::from_utf8(cursor).ok()?.split_once("-{")?;
    let position = parse_u64(rest.rsplit_once("}-")?.1.as_bytes())?;
    if layout == own_layout { position.try_into().ok() } else { Some(0) }
}

pub fn cluster_scan(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let cursor = args.bytes()?;
    let options = Options::parse(args)?;
    let matching_slot = options.pattern.and_then(spec::slot_of_pattern);
    let only_slot = options.slot.or(matching_slot);
    let (shared, db) = (&call.worker.shared, &call.worker.db);
    let layout = &shared.observer.gauges.run_id[..8];

    let mut keys = Vec::new();
    let next = if options.slot.zip(matching_slot).is_some_and(|(one, other)| one != other) {
        None
    } else if cursor == b"0" {
        Some((only_slot.unwrap_or(0).into(), 0))
    } else {
        let position =
            parse_position(cursor, layout).ok_or(CommandError::fixed("ERR Invalid cursor"))?;
        let (slot, routing) = (spec::slot(cursor), shared.routing()?);
        if options.slot.is_some_and(|wanted| wanted != slot) {
            return Err(CommandError::fixed("ERR Cursor slot mismatch with SLOT argument"));
        }
        let is_end = |&next: &u16| only_slot.is_some() || !routing.is_in_my_shard(next);
        let end = usize::from((slot + 1..).find(is_end).expect("no slot past the last is served"));
        match only_slot.filter(|only| *only != slot) {
            Some(only) => Some((only.into(), 0)),
            None => match db.scan_until(
                end,
                u64::from(slot) << 32 | u64::from(position),
                options.count,
                |entry| {
                    let has_type =
                        |name: &[u8]| name.eq_ignore_ascii_case(entry.type_name().as_bytes());
                    let fits = |pattern| spec::glob::selects(pattern, entry.key());
                    if options.type_name.is_none_or(has_type) && options.pattern.is_none_or(fits) {
                        keys.push(entry.key().to_vec());
                    }
                },
            ) {
                0 => (only_slot.is_none() && end < SLOT_COUNT).then_some((end, 0)),
                next => Some(((next >> 32) as usize, next as u32)),
            },
        }
    };
    reply.array(2);
    reply.bulk(next.map_or("0".into(), |(slot, position)| {
        let layout = if position == 0 { "0" } else { layout };
        format!("{layout}-{{{}}}-{position}", TAGS[slot].escape_ascii())
    }));
    Ok(reply.bulks(keys))
}
