//! DEBUG: the subcommands that tools and test suites use, where they mean something in larder.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use collections::Entry;
use commands::{Args, CommandError, Outcome};
use keyspace::{Hooks, Usage};
use rdb::digest;
use resp::Reply;

use crate::dispatch::{Binding, Call, Context, Locking, OUT_OF_MEMORY, bind};
use crate::persistence::Reload;
use crate::shared::Gates;

pub const HANDLERS: &[Binding] = &[bind("debug", debug).locking(Locking::Roam)];

struct Subcommand {
    /// Its name, and then its arguments.
    usage: &'static str,
    summary: &'static str,
    arguments: RangeInclusive<usize>,
    run: fn(&mut Call, Args, &mut Reply) -> Outcome,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        usage: "DIGEST",
        summary: "Gives a hash of all the data.",
        arguments: 0..=0,
        run: digest_all,
    },
    Subcommand {
        usage: "DIGEST-VALUE [key ...]",
        summary: "Gives a hash of each key's value.",
        arguments: 0..=usize::MAX,
        run: digest_values,
    },
    Subcommand {
        usage: "ERROR text",
        summary: "Answers with this error.",
        arguments: 1..=1,
        run: |_, mut args, reply| Ok(reply.error_bytes(args.bytes()?)),
    },
    Subcommand {
        usage: "LOADAOF",
        summary: "Replaces the data with what the AOF holds.",
        arguments: 0..=0,
        run: |call, _, reply| load(call, Reload::Aof, reply),
    },
    Subcommand { usage: "LOG text", summary: "Writes to the log.", arguments: 1..=1, run: log },
    Subcommand {
        usage: "OBJECT key",
        summary: "Describes how a value is stored.",
        arguments: 1..=1,
        run: object,
    },
    Subcommand {
        usage: "POPULATE count [prefix] [size]",
        summary: "Creates strings, without logging them.",
        arguments: 1..=3,
        run: populate,
    },
    Subcommand {
        usage: "PROTOCOL type",
        summary: "Answers with a sample of a reply type.",
        arguments: 1..=1,
        run: protocol,
    },
    Subcommand {
        usage: "RELOAD [NOSAVE] [NOFLUSH]",
        summary: "Saves the RDB file, empties the server and loads the file.",
        arguments: 0..=usize::MAX,
        run: reload,
    },
    Subcommand {
        usage: "SET-ACTIVE-EXPIRE 0|1",
        summary: "With 0, an expired key stays until a command meets it.",
        arguments: 1..=1,
        run: set_active_expire,
    },
    Subcommand {
        usage: "SLEEP seconds",
        summary: "Stops the whole server for a while.",
        arguments: 1..=1,
        run: sleep,
    },
    Subcommand {
        usage: "STRINGMATCH-TEST",
        summary: "Runs the glob matcher on random patterns.",
        arguments: 0..=0,
        run: try_globs,
    },
    Subcommand { usage: "HELP", summary: "Lists the subcommands.", arguments: 0..=0, run: help },
];

fn debug(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let name = args.bytes()?;
    let is_meant = |subcommand: &&Subcommand| {
        let own = subcommand.usage.split(' ').next().unwrap_or_default();
        name.eq_ignore_ascii_case(own.as_bytes()) && subcommand.arguments.contains(&args.len())
    };
    match SUBCOMMANDS.iter().find(is_meant) {
        Some(subcommand) => (subcommand.run)(call, args, reply),
        None => Err(CommandError::subcommand_syntax(args.all())),
    }
}

fn help(_: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let replied = reply.array(1 + 2 * SUBCOMMANDS.len());
    reply.simple("DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    for Subcommand { usage, summary, .. } in SUBCOMMANDS {
        reply.simple(usage);
        reply.simple(format!("    {summary}"));
    }
    Ok(replied)
}

fn write_digest(digest: digest::Digest, reply: &mut Reply) -> resp::Replied {
    reply.simple(digest.map(|byte| format!("{byte:02x}")).concat())
}

fn digest_all(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let mut dataset = digest::Dataset::default();
    call.db().all_stored().for_each(|(database, entry)| dataset.add(database, entry));
    Ok(write_digest(dataset.finish(), reply))
}

fn digest_values(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let replied = reply.array(args.len());
    for key in args.rest() {
        write_digest(call.db().stored(key).map(digest::value).unwrap_or_default(), reply);
    }
    Ok(replied)
}

fn log(_: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    tracing::warn!("DEBUG LOG: {}", args.bytes()?.escape_ascii());
    Ok(reply.ok())
}

fn object(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    /// A payload's type byte, version and checksum.
    const FRAME_BYTES: usize = 11;
    /// Redis shows the time of the last use in this many bits of Unix seconds.
    const LRU_BITS: u32 = 24;

    let (db, key) = (&call.worker.db, args.bytes()?);
    let (entry, usage) = db.stored(key).zip(db.usage(key)).ok_or(CommandError::NO_SUCH_KEY)?;
    let usage = match usage {
        Usage::IdleSeconds(idle) => {
            let used_at = (db.now() / 1000 - i64::from(idle)).rem_euclid(1 << LRU_BITS);
            format!("lru:{used_at} lru_seconds_idle:{idle}")
        }
        Usage::Frequency(count) => format!("lfu_freq:{count}"),
    };
    Ok(reply.simple(format!(
        "Value at:{:p} refcount:1 encoding:{} serializedlength:{} {usage}",
        entry.key().as_ptr(),
        commands::encoding_of(entry).unwrap_or("unknown"),
        rdb::payload::dump(entry, db.config()).len() - FRAME_BYTES,
    )))
}

fn populate(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let db = call.db();
    let count = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)?;
    let prefix = args.optional().unwrap_or(b"key");
    let size = match args.is_empty() {
        true => 0,
        false => args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)? as usize,
    };
    if size > db.config().proto_max_bulk_len {
        return Err(CommandError::STRING_TOO_LONG);
    }
    for number in 0..count {
        if db.is_over_limit() {
            return Err(OUT_OF_MEMORY);
        }
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size, 0);
        }
        // A key that exists keeps its value.
        _ = db.load(Entry::string(&key, &value, None), None);
    }
    Ok(reply.ok())
}

/// The samples are Redis's, since client libraries' tests expect them.
fn protocol(_: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let numbers = |reply: &mut Reply| (0..3).for_each(|number| _ = reply.integer(number));
    Ok(match args.keyword().as_deref().unwrap_or_default() {
        b"STRING" => reply.bulk("Hello World"),
        b"INTEGER" => reply.integer(12345),
        b"DOUBLE" => reply.double_text("3.141"),
        b"BIGNUM" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"NULL" => reply.null(),
        b"TRUE" => reply.boolean(true),
        b"FALSE" => reply.boolean(false),
        b"VERBATIM" => reply.text("This is a verbatim\nstring"),
        kind @ (b"ARRAY" | b"SET") => {
            let replied = if kind == b"SET" { reply.set(3) } else { reply.array(3) };
            numbers(reply);
            replied
        }
        b"MAP" => {
            let replied = reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
            replied
        }
        b"ATTRIB" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n");
                reply.bulk("key-popularity");
                reply.array(2);
                reply.bulk("key:123");
                reply.integer(90);
            }
            reply.bulk("Some real reply following the attribute")
        }
        b"PUSH" if reply.is_resp3() => {
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.bulk("server-cpu-usage");
            reply.integer(42)
        }
        b"PUSH" => return Err(CommandError::fixed("ERR RESP2 is not supported by this command")),
        _ => {
            return Err(CommandError::fixed(
                "ERR Wrong protocol type name. Please use one of the following: \
                 string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
            ));
        }
    })
}

fn reload(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut saves, mut flushes) = (true, true);
    while let Some(option) = args.keyword() {
        match &*option {
            b"NOSAVE" => saves = false,
            b"NOFLUSH" => flushes = false,
            _ => {
                return Err(CommandError::fixed(
                    "ERR DEBUG RELOAD only supports the NOFLUSH and NOSAVE options.",
                ));
            }
        }
    }
    load(call, Reload::Rdb { saves, flushes }, reply)
}

fn load(call: &mut Call, how: Reload, reply: &mut Reply) -> Outcome {
    // Other threads do the loading, so the locks have to be let go.
    if call.context != Context::Alone {
        return Err(CommandError::fixed("ERR Command not allowed inside a transaction"));
    }
    if call.shared().gates().contains(Gates::LOADING) {
        return Err(CommandError::LOADING);
    }
    let worker = &mut *call.worker;
    crate::persistence::reload(&worker.shared, &mut worker.db, how).map_err(|error| {
        tracing::warn!("DEBUG could not reload the data: {error}");
        let what = if how == Reload::Aof { "AOF files" } else { "RDB dump" };
        CommandError::new(format!("ERR Error trying to load the {what}, check server logs."))
    })?;
    Ok(reply.ok())
}

fn set_active_expire(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let is_off = args.parse::<i64>()? == 0;
    call.db().stop_the_world();
    call.shared().keyspace.set_hooks(Hooks::UNSWEPT, is_off);
    Ok(reply.ok())
}

/// Every worker sleeps, since this is how tests make a server look hung.
fn sleep(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let length = Duration::try_from_secs_f64(args.parse::<f64>()?.max(0.0)).ok();
    let until = length.and_then(|length| Instant::now().checked_add(length));
    let until = until.ok_or(CommandError::fixed("ERR timeout is out of range"))?;
    let rest = move || Some(until.saturating_duration_since(Instant::now()));
    call.db().stop_the_world();
    call.shared().ask_all(move |worker| _ = worker.shared.wait_until_stopping(rest()));
    call.shared().wait_until_stopping(rest());
    Ok(reply.ok())
}

fn try_globs(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    const SYMBOLS: &[u8] = b"ab*?[]^-\\";
    let mut rng = call.db().rng();
    let mut draw =
        || Vec::from_iter((0..rng.usize(..32)).map(|_| SYMBOLS[rng.usize(..SYMBOLS.len())]));
    for _ in 0..100_000 {
        std::hint::black_box(spec::glob::matches(&draw(), &draw(), false));
    }
    Ok(reply.simple("Apparently Redis did not crash: test passed"))
}
