//! The FENCE commands.

use collections::Entry;
use keyspace::{Db, Event, Expiry, Lock};
use resp::Reply;

use super::{check_primary, deadline, wait_until};
use crate::keys::{delete_as_del, expire_at};
use crate::strings::log_set;
use crate::{Args, Block, CommandError, Outcome};

const MAX_OWNER_LEN: usize = 1024;

/// The lock and its deadline. One that PERSIST has left without a deadline is still held.
#[inline]
fn held<'a>(entry: Option<&'a Entry>) -> Result<Option<(Lock<'a>, Option<i64>)>, CommandError> {
    let read = |entry: &'a Entry| Some((Lock::of(entry)?, entry.deadline()));
    entry.map(|entry| read(entry).ok_or(CommandError::WRONG_TYPE)).transpose()
}

pub fn lock(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, owner) = (args.bytes()?, args.bytes()?);
    let (mut expires_at, mut waits_until) = (None, i64::MIN);
    while let Some(word) = args.keyword() {
        match &*word {
            b"PX" => expires_at = Some(deadline(db, &mut args, "fence.lock")?),
            b"WAIT" => waits_until = wait_until(db, &mut args)?,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let expires_at = expires_at.ok_or(CommandError::SYNTAX)?;
    if !(1..=MAX_OWNER_LEN).contains(&owner.len()) {
        return Err(CommandError::fixed("ERR a lock's owner must have from 1 to 1024 bytes"));
    }
    check_primary(db)?;

    let token = match held(db.glance(key))? {
        Some((Lock { token, owner: holder }, _)) if holder == owner => {
            expire_at(db, key, expires_at);
            token
        }
        // A key lives through the millisecond of its deadline.
        Some((_, until)) => {
            let free_at = until.map_or(i64::MAX, |until| until.saturating_add(1));
            return wait(db, key, free_at, waits_until, reply);
        }
        // The lock has expired, and the first in line has yet to notice.
        None if db.has_earlier_turn(key) => {
            db.wake(key);
            return wait(db, key, db.now() + 1, waits_until, reply);
        }
        None => grant(db, key, owner, expires_at)?,
    };
    reply.array(2);
    reply.integer(token);
    Ok(reply.integer(expires_at - db.now()))
}

#[inline]
fn grant(db: &mut Db, key: &[u8], owner: &[u8], expires_at: i64) -> Result<i64, CommandError> {
    let token = db.keyspace().fencing().next_token(key);
    let token = token.map_err(|refusal| CommandError::new(refusal.to_string()))?;
    let text = Lock { token, owner }.text();
    // Stored as it is, since eviction must be able to read it.
    db.put(Entry::string(key, &text, Some(expires_at)), Some(Event::SET));
    db.notify(Event::EXPIRE, key);
    log_set(db, key, &text, Expiry::At(expires_at));
    db.counters().cache.locks_granted.add(1);
    Ok(token)
}

fn wait(db: &Db, key: &[u8], free_at: i64, waits_until: i64, reply: &mut Reply) -> Outcome {
    if waits_until > db.now() && db.may_wait() {
        let block = Block::until_retry(key, free_at.min(waits_until));
        return Err(Block { takes_turns: true, ..block }.into());
    }
    db.counters().cache.locks_refused.add(1);
    Ok(reply.null_array())
}

fn is_held_under(db: &Db, key: &[u8], token: i64) -> Result<bool, CommandError> {
    Ok(held(db.glance(key))?.is_some_and(|(lock, _)| lock.token == token))
}

pub fn extend(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, token) = (args.bytes()?, args.parse()?);
    args.eat("px").then_some(()).ok_or(CommandError::SYNTAX)?;
    let expires_at = deadline(db, &mut args, "fence.extend")?;
    let is_held = is_held_under(db, key, token)?;
    if is_held {
        expire_at(db, key, expires_at);
    }
    Ok(reply.flag(is_held))
}

pub fn unlock(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, token) = (args.bytes()?, args.parse()?);
    Ok(reply.flag(is_held_under(db, key, token)? && delete_as_del(db, key)))
}

pub fn info(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let Some((lock, until)) = held(db.peek(args.bytes()?))? else { return Ok(reply.null_array()) };
    reply.array(3);
    reply.bulk(lock.owner);
    reply.integer(lock.token);
    Ok(reply.integer(until.map_or(-1, |until| until.saturating_sub(db.now()))))
}
