//! CF.*

use collections::module::Module;
use config::Config;
use keyspace::{Db, Event};
use resp::{Replied, Reply};
use sketches::cuckoo::{Full, MAX_BUCKET_SIZE, MAX_EXPANSION, MAX_ITERATIONS, Settings};
use sketches::{Cuckoo, TooLarge};
use smallvec::SmallVec;

use super::filters::{self, Filter, ITEM_EXISTS, NOT_FOUND};
use super::{Sketch, find, update, whole_number, write_each, write_info};
use crate::{Args, CommandError, Outcome};

impl Sketch for Cuckoo {
    const MISSING: CommandError = NOT_FOUND;
    const EXISTS: CommandError = ITEM_EXISTS;
}

impl Filter for Cuckoo {
    type Settings = Settings;
    const RESERVE: &'static str = "cf.reserve";
    const LOADCHUNK: &'static str = "cf.loadchunk";

    fn new(settings: Settings) -> Result<Self, TooLarge> {
        Self::new(settings)
    }

    fn spell(settings: Settings) -> Vec<String> {
        let Settings { capacity, bucket_size, max_iterations, expansion } = settings;
        let options = [
            ("BUCKETSIZE", bucket_size),
            ("MAXITERATIONS", max_iterations),
            ("EXPANSION", expansion),
        ];
        let words = options.into_iter().flat_map(|(name, value)| [name.into(), value.to_string()]);
        [capacity.to_string()].into_iter().chain(words).collect()
    }

    fn contains(&self, item: &[u8]) -> bool {
        self.contains(item)
    }

    fn write_end(reply: &mut Reply) -> Replied {
        reply.null()
    }
}

#[inline]
fn defaults(config: &Config) -> Settings {
    Settings {
        capacity: config.cf_initial_size.max(2 * config.cf_bucket_size),
        bucket_size: config.cf_bucket_size,
        max_iterations: config.cf_max_iterations,
        expansion: config.cf_expansion_factor,
    }
}

fn read_capacity(args: &mut Args) -> Result<u64, CommandError> {
    whole_number(args.optional(), 0..=u64::MAX, "ERR Bad capacity")
}

fn checked(settings: Settings) -> Result<Settings, CommandError> {
    let too_small = CommandError::fixed("ERR Capacity must be at least (BucketSize * 2)");
    (settings.capacity >= 2 * settings.bucket_size).then_some(settings).ok_or(too_small)
}

pub fn reserve(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let mut settings = Settings { capacity: read_capacity(&mut args)?, ..defaults(db.config()) };
    while let Some(word) = args.keyword() {
        let (setting, range, error) = match &*word {
            b"BUCKETSIZE" => (
                &mut settings.bucket_size,
                1..=MAX_BUCKET_SIZE,
                "ERR BUCKETSIZE must be from 1 to 255",
            ),
            b"MAXITERATIONS" => (
                &mut settings.max_iterations,
                1..=MAX_ITERATIONS,
                "ERR MAXITERATIONS must be from 1 to 65535",
            ),
            b"EXPANSION" => (
                &mut settings.expansion,
                0..=MAX_EXPANSION,
                "ERR EXPANSION must be from 0 to 32768",
            ),
            _ => return Err(CommandError::SYNTAX),
        };
        *setting = whole_number(args.optional(), range, error)?;
    }
    filters::reserve::<Cuckoo>(db, key, checked(settings)?)?;
    Ok(reply.ok())
}

pub fn add<const IF_ABSENT: bool>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, settings) = (args.bytes()?, defaults(db.config()));
    let outcomes = add_items(db, key, args.rest(), Some(settings), IF_ABSENT)?;
    Ok(reply.boolean(outcomes[0].or(Err(CommandError::fixed("ERR Filter is full")))?))
}

pub fn insert<const IF_ABSENT: bool>(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut settings, mut creates) = (args.bytes()?, defaults(db.config()), true);
    while let Some(word) = args.keyword() {
        match &*word {
            b"ITEMS" => break,
            b"CAPACITY" => {
                settings = checked(Settings { capacity: read_capacity(&mut args)?, ..settings })?
            }
            b"NOCREATE" => creates = false,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if args.is_empty() {
        return Err(CommandError::arity(if IF_ABSENT { "cf.insertnx" } else { "cf.insert" }));
    }
    let outcomes = add_items(db, key, args.rest(), creates.then_some(settings), IF_ABSENT)?;
    Ok(write_each(reply, &outcomes, |reply, outcome| match *outcome {
        Ok(is_added) if IF_ABSENT => reply.flag(is_added),
        Ok(is_added) => reply.boolean(is_added),
        Err(Full) => reply.integer(-1),
    }))
}

type Outcomes = SmallVec<[Result<bool, Full>; 16]>;

/// The log gets only the items that went in, so `cf-max-expansions` need not bind a replica.
#[inline]
fn add_items(
    db: &mut Db,
    key: &[u8],
    items: &[&[u8]],
    settings: Option<Settings>,
    if_absent: bool,
) -> Result<Outcomes, CommandError> {
    filters::provide::<Cuckoo>(db, key, settings)?;
    let max_layers = if db.is_replaying() { usize::MAX } else { db.config().cf_max_expansions };
    update(db, key, |filter: &mut Cuckoo, edit| {
        let outcomes = Outcomes::from_iter(items.iter().map(|item| {
            match if_absent && filter.contains(item) {
                true => Ok(false),
                false => filter.insert(item, max_layers).map(|()| true),
            }
        }));
        let added = items.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Ok(true));
        if let count @ 1.. = added.clone().count() {
            edit.changed(Event::module("cf.add"), count);
            if edit.is_logging() {
                let start: [&[u8]; 3] = [b"CF.INSERT", key, b"ITEMS"];
                edit.log(&SmallVec::<[_; 8]>::from_iter(
                    start.into_iter().chain(added.map(|(item, _)| *item)),
                ));
            }
        }
        Ok(outcomes)
    })
}

pub fn count(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (filter, item) = (db.module::<Cuckoo>(args.bytes()?)?, args.bytes()?);
    Ok(reply.count(filter.map_or(0, |filter| filter.count(item))))
}

pub fn del(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, item) = (args.bytes()?, args.bytes()?);
    update(db, key, |filter: &mut Cuckoo, edit| {
        let was_there = filter.remove(item);
        if was_there {
            edit.changed(Event::module("cf.del"), 1);
        }
        Ok(reply.boolean(was_there))
    })
}

pub fn compact(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    update(db, args.bytes()?, |filter: &mut Cuckoo, edit| {
        filter.compact();
        edit.changed(Event::module("cf.compact"), 1);
        Ok(reply.ok())
    })
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let filter = find::<Cuckoo>(db, args.bytes()?)?;
    let figures = [
        ("Size", filter.heap_bytes() as u64),
        ("Number of buckets", filter.buckets() as u64),
        ("Number of filters", filter.layer_count() as u64),
        ("Number of items inserted", filter.items()),
        ("Number of items deleted", filter.deletions()),
        ("Bucket size", filter.settings().bucket_size),
        ("Expansion rate", filter.settings().expansion),
        ("Max iterations", filter.settings().max_iterations),
    ];
    Ok(write_info(reply, &figures))
}

pub fn debug(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let filter = find::<Cuckoo>(db, args.bytes()?)?;
    let Settings { bucket_size, max_iterations, expansion, .. } = filter.settings();
    Ok(reply.bulk(format!(
        "bktsize:{bucket_size} buckets:{} items:{} deletes:{} filters:{} \
         max_iterations:{max_iterations} expansion:{expansion}",
        filter.buckets(),
        filter.items(),
        filter.deletions(),
        filter.layer_count(),
    )))
}
