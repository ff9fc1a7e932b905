//! Values in and out as RDB payloads.

use keyspace::{Db, Event, Usage};
use rdb::payload::{self, Payload};
use resp::{Reply, parse_i64};

use super::delete_as_del;
use crate::{Args, CommandError, Outcome};

pub fn dump(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let dumped = db.entry(args.bytes()?).map(|entry| payload::dump(entry, db.config()));
    Ok(reply.bulk_or_null(dumped))
}

pub fn restore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, ttl, payload) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args)?;
    if !options.replaces && db.glance(key).is_some() {
        return Err(CommandError::fixed("BUSYKEY Target key name already exists."));
    }
    // Redis looks at the TTL only now.
    let deadline = match parse_i64(ttl).ok_or(CommandError::NOT_AN_INTEGER)? {
        ..0 => return Err(CommandError::fixed("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        at if options.is_absolute => Some(at),
        millis => Some(db.now().saturating_add(millis)),
    };
    let payload = Payload::open(payload).or(Err(CommandError::BAD_PAYLOAD))?;
    let entry = payload.entry(key, deadline, db.config());
    let entry = entry.or(Err(CommandError::fixed("ERR Bad data format")))?;

    if deadline.is_some_and(|deadline| deadline <= db.expiry_time()) {
        delete_as_del(db, key);
        return Ok(reply.ok());
    }
    let needs_larder = db.needs_larder(&entry);
    db.install(entry, |db| db.notify(Event::generic("restore"), key));
    if let Some(usage) = options.usage {
        db.set_usage(key, usage);
    }
    if db.is_logging() {
        let mut digits = itoa::Buffer::new();
        let mut logged = args.all().to_vec();
        if needs_larder {
            logged[0] = rdb::RESTORE_MODULE;
        }
        if let Some(deadline) = deadline.filter(|_| !options.is_absolute) {
            logged[2] = digits.format(deadline).as_bytes();
            logged.push(b"ABSTTL");
        }
        db.log(&logged);
    }
    Ok(reply.ok())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    usage: Option<Usage>,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self, CommandError> {
        const BAD_IDLE_TIME: CommandError =
            CommandError::fixed("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQUENCY: CommandError =
            CommandError::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            match (&*word, options.usage) {
                (b"REPLACE", _) => options.replaces = true,
                (b"ABSTTL", _) => options.is_absolute = true,
                (b"IDLETIME", None | Some(Usage::IdleSeconds(_))) => {
                    let seconds = u64::try_from(args.parse::<i64>()?).or(Err(BAD_IDLE_TIME))?;
                    options.usage =
                        Some(Usage::IdleSeconds(seconds.try_into().unwrap_or(u32::MAX)));
                }
                (b"FREQ", None | Some(Usage::Frequency(_))) => {
                    let count = u8::try_from(args.parse::<i64>()?).or(Err(BAD_FREQUENCY))?;
                    options.usage = Some(Usage::Frequency(count.into()));
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }
}
