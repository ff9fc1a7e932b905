//! BF.*

use collections::module::Module;
use config::Config;
use keyspace::{Db, Event};
use resp::{Replied, Reply};
use sketches::bloom::{Full, Layer, MAX_EXPANSION, Settings};
use sketches::{Bloom, TooLarge};

use super::filters::{self, Filter, ITEM_EXISTS, NOT_FOUND};
use super::{Sketch, find, is_proper_fraction, real_number, update, whole_number, write_each};
use crate::{Args, CommandError, Outcome};

const UNKNOWN_ARGUMENT: CommandError = CommandError::fixed("ERR Unknown argument received");

impl Sketch for Bloom {
    const MISSING: CommandError = NOT_FOUND;
    const EXISTS: CommandError = ITEM_EXISTS;
}

impl Filter for Bloom {
    type Settings = Settings;
    const RESERVE: &'static str = "bf.reserve";
    const LOADCHUNK: &'static str = "bf.loadchunk";

    fn new(settings: Settings) -> Result<Self, TooLarge> {
        Self::new(settings)
    }

    fn spell(Settings { error_rate, capacity, expansion }: Settings) -> Vec<String> {
        vec![
            format!("{error_rate:?}"),
            capacity.to_string(),
            "EXPANSION".into(),
            expansion.to_string(),
        ]
    }

    fn contains(&self, item: &[u8]) -> bool {
        self.contains(item)
    }

    fn write_end(reply: &mut Reply) -> Replied {
        reply.bulk("")
    }
}

#[derive(Default)]
struct Options {
    error_rate: Option<f64>,
    capacity: Option<u64>,
    expansion: Option<u64>,
    is_nonscaling: bool,
}

impl Options {
    fn read_error_rate(&mut self, args: &mut Args) -> Result<(), CommandError> {
        let arg = args.optional();
        real_number(arg, |_| true, "ERR bad error rate")?;
        self.error_rate =
            Some(real_number(arg, is_proper_fraction, "ERR (0 < error rate range < 1)")?);
        Ok(())
    }

    fn read_capacity(&mut self, args: &mut Args) -> Result<(), CommandError> {
        let capacity =
            args.integer_or(i64::MIN..=i64::MAX, CommandError::fixed("ERR bad capacity"))?;
        let capacity = u64::try_from(capacity).ok().filter(|capacity| *capacity > 0);
        self.capacity =
            Some(capacity.ok_or(CommandError::fixed("ERR (capacity should be larger than 0)"))?);
        Ok(())
    }

    fn read_scaling(&mut self, word: &[u8], args: &mut Args) -> Result<(), CommandError> {
        match word {
            b"NONSCALING" => self.is_nonscaling = true,
            b"EXPANSION" => {
                self.expansion =
                    Some(whole_number(args.optional(), 0..=MAX_EXPANSION, "ERR bad expansion")?);
            }
            _ => return Err(UNKNOWN_ARGUMENT),
        }
        Ok(())
    }

    #[inline]
    fn or_defaults(&self, config: &Config) -> Settings {
        let expansion = self.expansion.unwrap_or(config.bf_expansion_factor);
        Settings {
            error_rate: self.error_rate.unwrap_or(config.bf_error_rate),
            capacity: self.capacity.unwrap_or(config.bf_initial_size),
            expansion: if self.is_nonscaling { 0 } else { expansion },
        }
    }
}

pub fn reserve(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut options) = (args.bytes()?, Options::default());
    options.read_error_rate(&mut args)?;
    options.read_capacity(&mut args)?;
    while let Some(word) = args.keyword() {
        options.read_scaling(&word, &mut args)?;
    }
    if options.is_nonscaling && options.expansion > Some(0) {
        return Err(CommandError::fixed("ERR Nonscaling filters cannot expand"));
    }
    filters::reserve::<Bloom>(db, key, options.or_defaults(db.config()))?;
    Ok(reply.ok())
}

pub fn add(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (settings, mut outcome) = (Options::default().or_defaults(db.config()), Ok(false));
    add_items(db, args.all(), 1, Some(settings), |only| outcome = only)?;
    Ok(reply.boolean(outcome.map_err(|full| CommandError::fixed(complaint(full)))?))
}

pub fn madd(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let settings = Options::default().or_defaults(db.config());
    add_several(db, args.all(), args.len() - 1, Some(settings), reply)
}

pub fn insert(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (_key, mut options, mut creates) = (args.bytes()?, Options::default(), true);
    while let Some(word) = args.keyword() {
        match &*word {
            b"ITEMS" => break,
            b"CAPACITY" => options.read_capacity(&mut args)?,
            b"ERROR" => options.read_error_rate(&mut args)?,
            b"NOCREATE" => creates = false,
            other => options.read_scaling(other, &mut args)?,
        }
    }
    if args.is_empty() {
        return Err(CommandError::arity("bf.insert"));
    }
    let settings = creates.then(|| options.or_defaults(db.config()));
    add_several(db, args.all(), args.len(), settings, reply)
}

fn add_several(
    db: &mut Db,
    request: &[&[u8]],
    count: usize,
    settings: Option<Settings>,
    reply: &mut Reply,
) -> Outcome {
    let replied = reply.array(count);
    add_items(db, request, count, settings, |outcome| {
        _ = match outcome {
            Ok(is_new) => reply.boolean(is_new),
            Err(full) => reply.error(complaint(full)),
        }
    })?;
    Ok(replied)
}

/// The items are the last `count` arguments of the request.
#[inline]
fn add_items(
    db: &mut Db,
    request: &[&[u8]],
    count: usize,
    settings: Option<Settings>,
    mut answer: impl FnMut(Result<bool, Full>),
) -> Result<(), CommandError> {
    let key = request[1];
    if filters::provide::<Bloom>(db, key, settings)? {
        db.log(request);
    }
    update(db, key, |filter: &mut Bloom, edit| {
        let outcomes = request[request.len() - count..].iter().map(|item| filter.insert(item));
        let added =
            outcomes.inspect(|outcome| answer(*outcome)).filter(|it| *it == Ok(true)).count();
        if added > 0 {
            edit.changed(Event::module("bf.add"), added);
        }
        Ok(())
    })
}

fn complaint(full: Full) -> &'static str {
    match full {
        Full::NotScaling => "ERR non scaling filter is full",
        Full::AtLimit => "ERR Maximum expansions reached",
    }
}

pub fn card(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(db.module(args.bytes()?)?.map_or(0, Bloom::items) as usize))
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::arity("bf.info"));
    }
    let filter = find::<Bloom>(db, args.bytes()?)?;
    let mut figures = vec![
        ("CAPACITY", "Capacity", Some(filter.capacity())),
        ("SIZE", "Size", Some(filter.heap_bytes() as u64)),
        ("FILTERS", "Number of filters", Some(filter.layers().len() as u64)),
        ("ITEMS", "Number of items inserted", Some(filter.items())),
        ("EXPANSION", "Expansion rate", Some(filter.settings().expansion).filter(|it| *it > 0)),
    ];
    if let Some(wanted) = args.keyword() {
        figures.retain(|(word, ..)| word.as_bytes() == &*wanted);
    }
    let is_named = match figures.len() {
        0 => return Err(CommandError::fixed("ERR Invalid information value")),
        1 => reply.is_resp3(),
        _ => true,
    };
    let replied = if is_named { reply.map(figures.len()) } else { reply.array(1) };
    for (_, name, figure) in figures {
        if is_named {
            reply.simple(name);
        }
        match figure {
            Some(figure) => reply.count(figure as usize),
            None => reply.null(),
        };
    }
    Ok(replied)
}

pub fn debug(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let filter = find::<Bloom>(db, args.bytes()?)?;
    let describe = |layer @ Layer { capacity, items, hashes, .. }: &Layer| {
        let bytes = layer.bytes();
        format!("bytes:{bytes} bits:{} hashes:{hashes} capacity:{capacity} size:{items}", 8 * bytes)
    };
    let total = format!("size:{}", filter.items());
    let lines = Vec::from_iter([total].into_iter().chain(filter.layers().iter().map(describe)));
    Ok(write_each(reply, &lines, |reply, line| reply.bulk(line)))
}
