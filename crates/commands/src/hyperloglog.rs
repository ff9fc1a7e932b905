//! HyperLogLog sketches, which are strings.

use collections::StrMut;
use collections::hyperloglog::{self, EMPTY, Invalid, Registers, Sketch, SketchMut, Union};
use keyspace::{Db, Edit, Event};
use resp::Reply;

use crate::{Args, Binding, CommandError, Keyword, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("pfadd", pfadd),
    bind("pfcount", pfcount),
    bind("pfdebug", pfdebug),
    bind("pfmerge", pfmerge).wants(PartAt::Whole),
    bind("pfselftest", pfselftest),
];

const PFADD: Event = Event::string("pfadd");

impl From<Invalid> for CommandError {
    fn from(invalid: Invalid) -> Self {
        Self::fixed(match invalid {
            Invalid::NotASketch => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Invalid::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}

fn pfadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    upsert(db, args.bytes()?, |sketch, edit| {
        let mut changes = usize::from(edit.is_new());
        // Damage may come to light only after some elements have been added.
        let outcome = args.rest().iter().try_for_each(|element| {
            sketch.add(element).map(|changed| changes += usize::from(changed))
        });
        if changes > 0 {
            edit.changed(PFADD, changes);
        }
        outcome?;
        Ok(reply.flag(changes > 0))
    })
}

fn pfcount(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let &[key] = args.rest() else {
        let mut union = Union::default();
        merge(db, args.rest(), &mut union)?;
        return Ok(reply.integer(union.count()));
    };
    let Some(sketch) = find(db, key)? else { return Ok(reply.count(0)) };
    if let Some(count) = sketch.cached_count() {
        return Ok(reply.integer(count));
    }
    let count = sketch.count()?;
    // The cache is part of the string, so even this read is a change for WATCH and replicas.
    upsert(db, key, |sketch, edit| {
        sketch.cache_count(count);
        edit.changed_silently(1);
        Ok(reply.integer(count))
    })
}

fn pfmerge(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let mut union = Union::default();
    db.count_lookups(true);
    merge(db, args.rest(), &mut union)?;
    upsert(db, args.rest()[0], |sketch, edit| {
        sketch.assign(&union);
        edit.changed(PFADD, 1);
        Ok(reply.ok())
    })
}

fn pfdebug(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (name, key) = (args.bytes()?, args.bytes()?);
    let subcommand = Keyword::new(name);
    if &*subcommand == b"SIMD" {
        // There is one implementation, so there is nothing to switch.
        return match &*Keyword::new(key) {
            b"ON" => Ok(reply.simple("enabled")),
            b"OFF" => Ok(reply.simple("disabled")),
            _ => Err(CommandError::fixed("ERR Argument must be ON or OFF")),
        };
    }
    let sketch =
        find(db, key)?.ok_or(CommandError::fixed("ERR The specified key does not exist"))?;
    match &*subcommand {
        b"ENCODING" => Ok(reply.simple(if sketch.is_dense() { "dense" } else { "sparse" })),
        b"DECODE" => {
            let runs = sketch.describe_runs();
            Ok(reply.bulk(runs.ok_or(CommandError::fixed("ERR HLL encoding is not sparse"))?))
        }
        b"TODENSE" => Ok(reply.flag(make_dense(db, key)?)),
        b"GETREG" => {
            let registers = Registers::of(sketch)?;
            make_dense(db, key)?;
            let header = reply.array(registers.values().len());
            Ok(registers.values().iter().fold(header, |_, &value| reply.count(value.into())))
        }
        _ => Err(CommandError::new([b"ERR Unknown PFDEBUG subcommand '", name, b"'"].concat())),
    }
}

fn pfselftest(db: &mut Db, _: Args, reply: &mut Reply) -> Outcome {
    hyperloglog::self_test(db.rng().u64(..), db.config().hll_sparse_max_bytes)
        .map_err(|failure| CommandError::new(format!("ERR TESTFAILED {}", failure.0)))?;
    Ok(reply.ok())
}

fn make_dense(db: &mut Db, key: &[u8]) -> Result<bool, CommandError> {
    upsert(db, key, |sketch, edit| {
        let was_sparse = sketch.make_dense()?;
        if was_sparse {
            edit.changed_unseen(1);
        }
        Ok(was_sparse)
    })
}

#[inline]
fn find<'a>(db: &'a Db, key: &[u8]) -> Result<Option<Sketch<'a>>, CommandError> {
    Ok(db.string(key)?.map(|value| Sketch::new(value.bytes())).transpose()?)
}

fn merge(db: &Db, keys: &[&[u8]], union: &mut Union) -> Result<(), CommandError> {
    for key in keys {
        if let Some(sketch) = find(db, key)? {
            union.merge(sketch)?;
        }
    }
    Ok(())
}

/// Changes a sketch, starting from an empty one if the key does not exist.
#[inline(always)]
fn upsert<R>(
    db: &mut Db,
    key: &[u8],
    work: impl FnOnce(&mut SketchMut<StrMut>, &mut Edit) -> Result<R, CommandError>,
) -> Result<R, CommandError> {
    db.upsert_string(key, |mut value, edit| {
        if edit.is_new() {
            value.set(EMPTY);
        }
        Sketch::new(&value)?;
        value.mark_edited();
        work(&mut SketchMut::new(&mut value, edit.config().hll_sparse_max_bytes)?, edit)
    })
}
