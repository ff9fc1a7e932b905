//! RATE.TAKE and CL.THROTTLE: the generic cell rate algorithm.
//!
//! The key holds the time at which the bucket will be full again, and expires then. That is Unix
//! time in nanoseconds, as redis-cell stores it, with three decimals where they are needed.

use keyspace::{Db, Expiry};
use resp::{Reply, parse_u64};

use crate::strings::log_set;
use crate::{Args, CommandError, Outcome};

/// Times are picoseconds, so that limits on bytes, of billions a second, still come out right.
const NANOSECOND: u128 = 1000;
const MILLISECOND: u128 = 1_000_000_000;
const SECOND: u128 = 1000 * MILLISECOND;
/// In the year 2262.
const LATEST: u128 = i64::MAX as u128 * NANOSECOND;

const OUT_OF_RANGE: CommandError = CommandError::fixed("ERR the rate limit is out of range");
const NEGATIVE: CommandError =
    CommandError::fixed("ERR value is out of range, must not be negative");

struct Limit {
    /// The time in which one unit comes back.
    interval: u128,
    /// The time in which an empty bucket fills.
    depth: u128,
}

struct Verdict {
    is_allowed: bool,
    remaining: i64,
    /// Nothing if the cost is above the capacity.
    retry_after: Option<u128>,
    reset_after: u128,
}

impl Limit {
    /// Reads the count and the period.
    #[inline]
    fn parse(capacity: u64, args: &mut Args, unit: u128) -> Result<Self, CommandError> {
        let (count, period) = (positive(args)?, positive(args)?);
        let interval = u128::from(period) * unit / u128::from(count);
        let depth =
            interval.checked_mul(capacity.into()).filter(|depth| (1..LATEST).contains(depth));
        Ok(Self { interval, depth: depth.ok_or(OUT_OF_RANGE)? })
    }

    #[inline]
    fn take(
        &self,
        db: &mut Db,
        key: &[u8],
        cost: u64,
        peeks: bool,
    ) -> Result<Verdict, CommandError> {
        let now = db.now().max(0) as u128 * MILLISECOND;
        let full_at =
            db.string(key)?.map(|text| parse_time(&text).ok_or(CommandError::NOT_AN_INTEGER));
        let mut backlog = full_at.transpose()?.unwrap_or(0).saturating_sub(now);
        let price = self.interval.checked_mul(cost.into()).filter(|price| *price <= self.depth);
        let retry_after = price.map(|price| (backlog + price).saturating_sub(self.depth));
        let is_allowed = retry_after == Some(0);
        if let Some(price) = price.filter(|&price| is_allowed && !peeks && price > 0) {
            backlog += price;
            store(db, key, now + backlog)?;
        }
        let counters = db.counters();
        if is_allowed { &counters.cache.rates_allowed } else { &counters.cache.rates_denied }
            .add((!peeks).into());
        let remaining = (self.depth.saturating_sub(backlog) / self.interval) as i64;
        Ok(Verdict { is_allowed, remaining, retry_after, reset_after: backlog })
    }
}

#[inline]
fn parse_time(text: &[u8]) -> Option<u128> {
    let (whole, thousandths) = match text {
        // The 1 lets the decimals begin with zeros.
        &[ref whole @ .., b'.', a, b, c] => (whole, parse_u64(&[b'1', a, b, c])? - 1000),
        _ => (text, 0),
    };
    Some(u128::from(parse_u64(whole)?) * NANOSECOND + u128::from(thousandths))
}

#[inline]
fn store(db: &mut Db, key: &[u8], full_at: u128) -> Result<(), CommandError> {
    let whole = i64::try_from(full_at / NANOSECOND).or(Err(OUT_OF_RANGE))?;
    let thousandths = (full_at - whole as u128 * NANOSECOND) as u32;
    let mut text =
        smallvec::SmallVec::<[u8; 24]>::from_slice(itoa::Buffer::new().format(whole).as_bytes());
    if thousandths != 0 {
        text.push(b'.');
        text.extend([100, 10, 1].map(|place| b'0' + (thousandths / place % 10) as u8));
    }
    let expiry = Expiry::At(whole / 1_000_000 + 1);
    db.set_string(key, &text, expiry);
    log_set(db, key, &text, expiry);
    Ok(())
}

#[inline]
fn positive(args: &mut Args) -> Result<u64, CommandError> {
    u64::try_from(args.parse::<i64>()?)
        .ok()
        .filter(|number| *number > 0)
        .ok_or(CommandError::NOT_POSITIVE)
}

fn not_negative(args: &mut Args) -> Result<u64, CommandError> {
    u64::try_from(args.parse::<i64>()?).or(Err(NEGATIVE))
}

/// A caller that waits this long has waited long enough.
#[inline]
fn rounded_up(time: u128, unit: u128) -> i64 {
    time.div_ceil(unit) as i64
}

pub fn take(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let limit = Limit::parse(positive(&mut args)?, &mut args, MILLISECOND)?;
    let (mut cost, mut peeks) = (1, false);
    while let Some(word) = args.keyword() {
        match &*word {
            b"COST" => cost = not_negative(&mut args)?,
            b"PEEK" => peeks = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let verdict = limit.take(db, key, cost, peeks)?;
    reply.array(4);
    reply.flag(verdict.is_allowed);
    reply.integer(verdict.remaining);
    reply.integer(verdict.retry_after.map_or(-1, |time| rounded_up(time, MILLISECOND)));
    Ok(reply.integer(rounded_up(verdict.reset_after, MILLISECOND)))
}

pub fn throttle(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let capacity = not_negative(&mut args)? + 1;
    let shown_capacity = i64::try_from(capacity).or(Err(OUT_OF_RANGE))?;
    let limit = Limit::parse(capacity, &mut args, SECOND)?;
    let quantity = if args.is_empty() { 1 } else { not_negative(&mut args)? };
    args.finish().or(Err(CommandError::arity("cl.throttle")))?;
    let verdict = limit.take(db, key, quantity, false)?;
    let retry_after = verdict.retry_after.filter(|_| !verdict.is_allowed);
    reply.array(5);
    reply.flag(!verdict.is_allowed);
    reply.integer(shown_capacity);
    reply.integer(verdict.remaining);
    reply.integer(retry_after.map_or(-1, |time| rounded_up(time, SECOND)));
    Ok(reply.integer(rounded_up(verdict.reset_after, SECOND)))
}
