//! MIGRATE, which moves keys to another server.
//!
//! No client may see a key in both places or in neither, so the worker holds the keys' shards while
//! it waits for the target. Redis stops altogether for that time; here the other workers go on.

mod links;

use std::io;
use std::time::Duration;

use collections::Entry;
use commands::{Args, CommandError, Outcome};
use keyspace::Db;
use resp::{Reply, write_request};

use self::links::is_timeout;
pub use self::links::{Link, Links, Target};
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[bind("migrate", migrate)];

/// For a timeout that is not positive.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// Requests are sent when this many bytes of them have gathered.
const SEND_BYTES: usize = 64 << 10;

struct Request<'a> {
    target: Target,
    keys: &'a [&'a [u8]],
    database: &'a [u8],
    timeout: Duration,
    copies: bool,
    replaces: bool,
}

impl<'a> Request<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let (host, port) = (args.bytes()?, args.bytes()?);
        let mut keys = args.take(1).ok_or(CommandError::SYNTAX)?;
        let mut numbers = args;
        let (database, _) = (args.bytes()?, args.bytes()?);
        let (mut credentials, mut copies, mut replaces) = (&[][..], false, false);
        while let Some(word) = args.keyword() {
            match &*word {
                b"COPY" => copies = true,
                b"REPLACE" => replaces = true,
                b"AUTH" => credentials = args.take(1).ok_or(CommandError::SYNTAX)?,
                b"AUTH2" => credentials = args.take(2).ok_or(CommandError::SYNTAX)?,
                b"KEYS" if keys[0].is_empty() => keys = args.take(args.len()).unwrap_or_default(),
                b"KEYS" => {
                    return Err(CommandError::fixed(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the \
                         empty string",
                    ));
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        numbers.parse::<i64>()?;
        let timeout = match numbers.parse::<i64>()? {
            ..=0 => DEFAULT_TIMEOUT,
            millis => Duration::from_millis(millis.cast_unsigned()),
        };
        let target = Target::new(host, port, credentials);
        Ok(Self { target, keys, database, timeout, copies, replaces })
    }
}

/// The step at which the network failed.
enum Breakdown {
    Connecting,
    Writing(io::Error),
    Reading(io::Error),
}

/// What the target has answered so far.
#[derive(Default)]
struct Answers<'a> {
    accepted: Vec<&'a [u8]>,
    first_error: Option<Vec<u8>>,
    count: usize,
}

fn migrate(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let request = Request::parse(args)?;
    let (links, db) = (&call.worker.shared.migrate_links, &mut call.worker.db);
    db.count_lookups(true);
    let found = request.keys.iter().filter_map(|&key| Some((key, db.entry(key)?)));
    let entries = Vec::from_iter(found);
    if entries.is_empty() {
        return Ok(reply.simple("NOKEY"));
    }

    let mut answers = Answers::default();
    let mut exchange_over = |mut link: Link| {
        let result = exchange(&mut link, &request, &entries, db, &mut answers);
        if result.is_ok() {
            links.keep(request.target.clone(), link, db.now());
        }
        (result, answers.count)
    };
    let outcome = match links.take(&request.target).map(&mut exchange_over) {
        // The target may have closed a link while it lay idle.
        Some((Err(Breakdown::Writing(error) | Breakdown::Reading(error)), 0))
            if !is_timeout(&error) =>
        {
            None
        }
        tried => tried.map(|(outcome, _)| outcome),
    };
    let outcome = outcome.unwrap_or_else(|| exchange_over(connect(&request, db)?).0);

    if !request.copies && !answers.accepted.is_empty() {
        answers.accepted.iter().for_each(|key| _ = db.remove(key));
        db.log(&[&[&b"DEL"[..]], &answers.accepted[..]].concat());
    }
    if let Some(error) = answers.first_error {
        let message = [b"ERR Target instance replied with error: ", &error[..]].concat();
        return Err(CommandError::new(message));
    }
    outcome.map(|()| reply.ok()).map_err(|breakdown| {
        CommandError::fixed(match breakdown {
            Breakdown::Connecting => "IOERR error or timeout connecting to the client",
            Breakdown::Writing(_) => "IOERR error or timeout writing to target instance",
            Breakdown::Reading(_) => "IOERR error or timeout reading to target instance",
        })
    })
}

fn connect(request: &Request, db: &Db) -> Result<Link, Breakdown> {
    request.target.connect(request.timeout, db.config()).map_err(|error| match error.kind() {
        // Redis learns of a refusal only when it writes.
        io::ErrorKind::ConnectionRefused => Breakdown::Writing(error),
        _ => Breakdown::Connecting,
    })
}

fn exchange<'a>(
    link: &mut Link,
    request: &Request,
    entries: &[(&'a [u8], &Entry)],
    db: &Db,
    answers: &mut Answers<'a>,
) -> Result<(), Breakdown> {
    link.set_timeout(request.timeout).map_err(Breakdown::Writing)?;
    let (mut out, mut preliminaries) = (Vec::new(), 1);
    if let Some(auth) = request.target.auth_request() {
        write_request(&mut out, &auth);
        preliminaries += 1;
    }
    write_request(&mut out, &[b"SELECT", request.database]);
    for (_, entry) in entries {
        write_restore(&mut out, entry, request.replaces, db);
        if out.len() >= SEND_BYTES {
            link.send(&mut out).map_err(Breakdown::Writing)?;
        }
    }
    link.send(&mut out).map_err(Breakdown::Writing)?;

    let mut is_accepted = |answers: &mut Answers| {
        let error = link.read_status().map_err(Breakdown::Reading)?.err();
        answers.count += 1;
        let is_accepted = error.is_none();
        answers.first_error = answers.first_error.take().or(error);
        Ok(is_accepted)
    };
    // If AUTH or SELECT failed, a key that the target took is not where it should be.
    let mut is_in_place = true;
    for _ in 0..preliminaries {
        is_in_place &= is_accepted(answers)?;
    }
    for (key, _) in entries {
        if is_accepted(answers)? && is_in_place {
            answers.accepted.push(key);
        }
    }
    Ok(())
}

fn write_restore(out: &mut Vec<u8>, entry: &Entry, replaces: bool, db: &Db) {
    let ttl = entry.deadline().map_or(0, |at| at.saturating_sub(db.now()).max(1)).to_string();
    let payload = rdb::payload::dump(entry, db.config());
    let name = if db.config().cluster_enabled { "RESTORE-ASKING" } else { "RESTORE" };
    let args: [&[u8]; 5] = [name.as_bytes(), entry.key(), ttl.as_bytes(), &payload, b"REPLACE"];
    write_request(out, &args[..4 + usize::from(replaces)]);
}
