//! The EXPIRE and TTL families.

use keyspace::Db;
use resp::Reply;

use super::delete_as_del;
use crate::args::up_to_nul;
use crate::deadline::TimeForm;
use crate::{Args, CommandError, FromArg, Keyword, Outcome};

/// NX, XX, GT and LT.
#[derive(Default)]
struct Conditions {
    only_first: bool,
    only_replacing: bool,
    only_later: bool,
    only_earlier: bool,
}

impl Conditions {
    fn parse(words: &[&[u8]]) -> Result<Self, CommandError> {
        let mut all = Self::default();
        for &word in words {
            match &*Keyword::new(word) {
                b"NX" => all.only_first = true,
                b"XX" => all.only_replacing = true,
                b"GT" => all.only_later = true,
                b"LT" => all.only_earlier = true,
                _ => {
                    let message = [b"ERR Unsupported option ", up_to_nul(word)];
                    return Err(CommandError::new(message.concat()));
                }
            }
        }
        if all.only_first && (all.only_replacing || all.only_later || all.only_earlier) {
            return Err(CommandError::fixed(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if all.only_later && all.only_earlier {
            return Err(CommandError::fixed(
                "ERR GT and LT options at the same time are not compatible",
            ));
        }
        Ok(all)
    }

    /// A key without a deadline counts as expiring later than any other.
    fn allow(&self, current: Option<i64>, new: i64) -> bool {
        match current {
            None => !self.only_replacing && !self.only_later,
            Some(current) => {
                !self.only_first
                    && (!self.only_later || new > current)
                    && (!self.only_earlier || new < current)
            }
        }
    }
}

#[inline]
pub fn expire(db: &mut Db, mut args: Args, form: TimeForm, reply: &mut Reply) -> Outcome {
    let (key, amount) = (args.bytes()?, args.bytes()?);
    let conditions = Conditions::parse(args.rest())?;
    let deadline = form.deadline(i64::from_arg(amount)?, db.now()).ok_or_else(|| {
        CommandError::invalid_expire_time(&String::from_utf8_lossy(args.all()[0]).to_lowercase())
    })?;
    let applies = db.glance(key).is_some_and(|entry| conditions.allow(entry.deadline(), deadline));
    if applies {
        expire_at(db, key, deadline);
    } else if db.keyspace().lease_records() != 0 && db.glance(key).is_none() {
        db.revoke_lease(key);
    }
    Ok(reply.flag(applies))
}

/// Gives an existing key a deadline, or deletes it if that has come. The log gets a point in time,
/// so that replaying it later gives the same one.
pub fn expire_at(db: &mut Db, key: &[u8], deadline: i64) {
    if deadline <= db.expiry_time() {
        delete_as_del(db, key);
        return;
    }
    db.set_deadline(key, Some(deadline));
    if db.is_logging() {
        db.log(&[b"PEXPIREAT", key, itoa::Buffer::new().format(deadline).as_bytes()]);
    }
}

pub fn persist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let has_deadline = db.glance(key).is_some_and(|entry| entry.deadline().is_some());
    Ok(reply.flag(has_deadline && db.set_deadline(key, None)))
}

#[inline]
pub fn ttl(db: &mut Db, mut args: Args, form: TimeForm, reply: &mut Reply) -> Outcome {
    let Some(entry) = db.peek(args.bytes()?) else { return Ok(reply.integer(-2)) };
    let Some(deadline) = entry.deadline() else { return Ok(reply.integer(-1)) };
    // The source of an import sees keys whose deadline has passed.
    let left = (deadline - db.now()).max(0);
    let rounded = |millis: i64| millis / 1000 + i64::from(millis % 1000 >= 500);
    Ok(reply.integer(match form {
        TimeForm::Seconds => rounded(left),
        TimeForm::Millis => left,
        TimeForm::UnixSeconds => rounded(deadline),
        TimeForm::UnixMillis => deadline,
    }))
}
