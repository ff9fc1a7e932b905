//! The LEASE commands.

use collections::Str;
use collections::tags::Tag;
use keyspace::{Db, Expiry, Kept, Lease, Token};
use resp::{Replied, Reply};
use spec::glob;

use super::tags::{check_tags, log_added, new_names};
use super::{check_primary, deadline, wait_until};
use crate::keys::delete_as_del;
use crate::strings::{log_set, write_string};
use crate::{Args, Block, CommandError, Outcome};

const DEFAULT_LEASE_MS: i64 = 3000;

struct GetOptions {
    lease_until: i64,
    wait_until: i64,
    takes_stale: bool,
    /// A value that expires before this is due to be refreshed.
    refresh_before: i64,
}

impl GetOptions {
    #[inline]
    fn parse(db: &Db, mut args: Args) -> Result<Self, CommandError> {
        let mut options = Self {
            lease_until: db.now() + DEFAULT_LEASE_MS,
            wait_until: i64::MIN,
            takes_stale: false,
            refresh_before: i64::MIN,
        };
        while let Some(word) = args.keyword() {
            match &*word {
                b"PX" => options.lease_until = deadline(db, &mut args, "lease.get")?,
                b"WAIT" => options.wait_until = wait_until(db, &mut args)?,
                b"STALE" => options.takes_stale = true,
                b"REFRESH" => options.refresh_before = deadline(db, &mut args, "lease.get")?,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }
}

pub fn get(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let options = GetOptions::parse(db, args)?;
    db.count_lookups(!db.is_resumed());
    let Some(entry) = db.entry(key) else { return miss(db, key, &options, reply) };
    let expires_at = entry.deadline();
    reply.raw(b"*4\r\n$3\r\nhit\r\n");
    write_string(reply, Some(db.string_of(entry)?));
    Ok(finish_fresh(db, key, expires_at, &options, reply))
}

/// Writes the token, if the caller is to refresh what it was given, and the time to live.
#[inline(always)]
fn finish_fresh(
    db: &mut Db,
    key: &[u8],
    expires_at: Option<i64>,
    options: &GetOptions,
    reply: &mut Reply,
) -> Replied {
    if db.config().min_replicas_to_ack > 0 {
        prove_tenure(db);
    }
    let refreshes = expires_at.is_some_and(|at| at < options.refresh_before)
        && db.lease_record(key).busy_until().is_none()
        && check_primary(db).is_ok();
    reply.bulk_or_null(refreshes.then(|| db.grant_lease(key, options.lease_until).text()));
    reply.integer(expires_at.map_or(-1, |at| at.saturating_sub(db.now())))
}

/// A primary that has been replaced, and does not know it, lacks its successor's invalidations. It
/// can have nothing acknowledged, so an answer that waits for that is never sent.
#[inline(never)]
fn prove_tenure(db: &mut Db) {
    let keyspace = db.keyspace();
    if check_primary(db).is_ok() && keyspace.tenure().needs_proof(|| keyspace.log().end()) {
        db.log(&["PING"]);
    }
}

#[inline(never)]
fn miss(db: &mut Db, key: &[u8], options: &GetOptions, reply: &mut Reply) -> Outcome {
    check_primary(db)?;
    let record = db.lease_record(key);
    if let Some(until) = record.absent_until() {
        db.counters().cache.empty_hits.add(1);
        reply.array(4);
        reply.bulk("empty");
        reply.null();
        return Ok(finish_fresh(db, key, Some(until), options, reply));
    }
    let Some(busy_until) = record.busy_until() else {
        let token = db.grant_lease(key, options.lease_until);
        return Ok(answer_miss(db, key, options, Some(token), options.lease_until, reply));
    };
    if !db.is_resumed() {
        db.counters().cache.lease_waits.add(1);
    }
    if options.wait_until > db.now() && db.may_wait() {
        return Err(Block::until_retry(key, busy_until.min(options.wait_until)).into());
    }
    Ok(answer_miss(db, key, options, None, busy_until, reply))
}

fn answer_miss(
    db: &Db,
    key: &[u8],
    options: &GetOptions,
    token: Option<Token>,
    until: i64,
    reply: &mut Reply,
) -> Replied {
    let stale = options.takes_stale.then(|| db.lease_record(key).stale()).flatten();
    db.counters().cache.stale_hits.add(stale.is_some().into());
    reply.array(4);
    reply.bulk(if token.is_some() { "fill" } else { "wait" });
    reply.bulk_or_null(stale);
    reply.bulk_or_null(token.map(Token::text));
    reply.integer(until - db.now())
}

/// The arguments of LEASE.SET after the token.
struct Fill<'a> {
    /// Nothing for EMPTY.
    value: Option<&'a [u8]>,
    expires_at: i64,
    /// [`Tag::LEASED`] first.
    tags: Vec<&'a [u8]>,
}

impl<'a> Fill<'a> {
    fn parse(db: &Db, mut args: Args<'a>) -> Result<Self, CommandError> {
        const BAD_JITTER: CommandError = CommandError::fixed("ERR JITTER must be from 0 to 100");
        const BAD_COUNT: CommandError =
            CommandError::fixed("ERR TAGS must be followed by their number, and that many tags");
        let (mut value, mut expires_at, mut percent, mut tags) = (None, None, 0, None);
        while let Some(word) = args.keyword() {
            match &*word {
                b"VALUE" if value.is_none() => value = Some(Some(args.bytes()?)),
                b"EMPTY" if value.is_none() => value = Some(None),
                b"PX" => expires_at = Some(deadline(db, &mut args, "lease.set")?),
                b"JITTER" => percent = args.integer_or(0..=100, BAD_JITTER)?,
                b"TAGS" if tags.is_none() => {
                    let count = args.integer_or(0..=i64::MAX, BAD_COUNT)?;
                    tags = Some(args.take(count as usize).ok_or(BAD_COUNT)?);
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let (value, expires_at) = value.zip(expires_at).ok_or(CommandError::SYNTAX)?;
        let tags = tags.unwrap_or_default();
        check_tags(db, tags)?;
        // Jitter only shortens, so that PX stays a bound on a value's age.
        let ttl = expires_at - db.now();
        let most = ((i128::from(ttl) * i128::from(percent) / 100) as i64).min(ttl - 1);
        let tags = new_names(&[], &[&[Tag::LEASED], tags].concat())?;
        Ok(Self { value, expires_at: expires_at - db.rng().i64(0..=most), tags })
    }
}

fn lease_under(db: &Db, key: &[u8], token: &[u8]) -> Option<Lease> {
    db.lease_record(key).lease.filter(|lease| lease.token.text() == token)
}

pub fn set(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, token) = (args.bytes()?, args.bytes()?);
    let Fill { value, expires_at, tags } = Fill::parse(db, args)?;
    let lease = lease_under(db, key, token);
    if lease.is_some() {
        db.release_lease(key);
    }
    let is_untouched =
        |lease: Lease| !tags[1..].iter().any(|tag| db.is_marked_since(tag, lease.tag_clock));
    if !lease.is_some_and(is_untouched) {
        db.counters().cache.fills_refused.add(1);
        return Ok(reply.count(0));
    }
    if let Some(value) = value {
        db.set_string(key, value, Expiry::At(expires_at));
        db.add_tags(key, &tags, None);
        log_set(db, key, value, Expiry::At(expires_at));
        log_added(db, key, &tags);
    } else {
        delete_as_del(db, key);
        let tags = db.tags_named(&tags[1..]);
        db.keep_for(key, Some((Kept::Absence(&tags), expires_at)), None);
    }
    db.counters().cache.fills_stored.add(1);
    Ok(reply.count(1))
}

pub fn release(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, token) = (args.bytes()?, args.bytes()?);
    let is_held = lease_under(db, key, token).is_some();
    if is_held {
        db.release_lease(key);
    }
    Ok(reply.flag(is_held))
}

/// A scan finds only keys, so whoever deletes by pattern sends this first.
pub fn drop_matching(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    db.revoke_leases(|key| args.rest().iter().any(|pattern| glob::selects(pattern, key)));
    Ok(reply.ok())
}

pub fn invalidate(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (mut stale_until, mut hold_until) = (None, None);
    while let Some(word) = args.keyword() {
        match &*word {
            b"STALE" => stale_until = Some(deadline(db, &mut args, "lease.inval")?),
            b"HOLD" => hold_until = Some(deadline(db, &mut args, "lease.inval")?),
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let stale = stale_until.and_then(|until| stale_value(db, key, until));
    let existed = db.remove(key);
    if existed || db.config().min_replicas_to_ack > 0 {
        db.log(&[b"DEL", key]);
    }
    // Holds are never evicted, so they need a bound of their own.
    let (limit, used) = (db.config().maxmemory, || db.keyspace().counted_bytes() as u64);
    if hold_until.is_some() && limit != 0 && used() > limit.saturating_add(limit / 8) {
        return Err(CommandError::fixed("OOM the key is deleted, but there is no memory for HOLD"));
    }
    if stale.is_some() || hold_until.is_some() {
        let kept = stale.as_ref().map(|(value, until)| (Kept::Stale(value), *until));
        db.keep_for(key, kept, hold_until);
    }
    Ok(reply.flag(existed))
}

/// A value that is stale already is kept no longer than was first asked.
fn stale_value(db: &Db, key: &[u8], until: i64) -> Option<(Vec<u8>, i64)> {
    match (db.string(key), db.lease_record(key).kept) {
        (Ok(Some(value)), _) => Some((Str::bytes(value).to_vec(), until)),
        (Ok(None), Some((Kept::Stale(value), before))) => Some((value.to_vec(), until.min(before))),
        _ => None,
    }
}
