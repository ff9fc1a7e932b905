//! INCREX: a counter with bounds and a deadline, which is a rate limiter in one command.

use keyspace::{Db, Event, Expiry};
use resp::{Replied, Reply};
use smallvec::SmallVec;

use super::options::Lifetime;
use super::set::{expire_at_birth, log_set};
use crate::long_double::LongDouble;
use crate::{Args, CommandError, FromArg, Outcome};

pub fn increx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let request = Request::parse(args)?;
    match request.step.unwrap_or(Step::Integer(1)) {
        Step::Integer(step) => apply(db, key, step, &request, reply),
        Step::Float(step) => apply(db, key, step, &request, reply),
    }
}

#[derive(Clone, Copy)]
enum Step {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Request<'a> {
    step: Option<Step>,
    /// The bounds are read once the kind of number is known.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    lifetime: Option<Lifetime<'a>>,
    /// ENX: an existing deadline stays.
    only_first_deadline: bool,
}

impl<'a> Request<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut request = Self::default();
        while let Some(word) = args.keyword() {
            let persists = matches!(request.lifetime, Some(Lifetime::Persist));
            match &*word {
                b"BYINT" if request.step.is_none() => {
                    request.step = Some(Step::Integer(Number::named(args.bytes()?, "Increment")?));
                }
                b"BYFLOAT" if request.step.is_none() => {
                    let step = LongDouble::named(args.bytes()?, "Increment")?;
                    if !step.is_finite() {
                        return Err(CommandError::fixed(
                            "ERR BYFLOAT increment cannot be Infinity",
                        ));
                    }
                    request.step = Some(Step::Float(step));
                }
                b"LBOUND" if request.lower.is_none() => request.lower = Some(args.bytes()?),
                b"UBOUND" if request.upper.is_none() => request.upper = Some(args.bytes()?),
                b"SATURATE" if !request.saturate => request.saturate = true,
                b"ENX" if !request.only_first_deadline && !persists => {
                    request.only_first_deadline = true;
                }
                b"PERSIST" if request.only_first_deadline => return Err(CommandError::SYNTAX),
                word if word != b"KEEPTTL" && request.lifetime.is_none() => {
                    let lifetime = Lifetime::parse(word, &mut args);
                    request.lifetime = Some(lifetime.ok_or(CommandError::SYNTAX)?);
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(request)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N), CommandError> {
        let (lowest, highest) = N::limits();
        let lower = self.lower.map_or(Ok(lowest), |text| N::named(text, "LBOUND"))?;
        let upper = self.upper.map_or(Ok(highest), |text| N::named(text, "UBOUND"))?;
        if lower > upper {
            return Err(CommandError::fixed("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn expiry(&self, now: i64) -> Result<Expiry, CommandError> {
        if self.only_first_deadline && self.lifetime.is_none() {
            return Err(CommandError::fixed("ERR ENX flag requires an expiration"));
        }
        self.lifetime.unwrap_or(Lifetime::Keep).expiry(now, "increx")
    }
}

fn apply<N: Number>(
    db: &mut Db,
    key: &[u8],
    step: N,
    request: &Request,
    reply: &mut Reply,
) -> Outcome {
    let (lower, upper) = request.bounds::<N>()?;
    let expiry = request.expiry(db.now())?;
    let (before, deadline) = match db.entry(key) {
        Some(entry) => (N::stored(&db.string_of(entry)?)?, entry.deadline()),
        None => (N::ZERO, None),
    };

    reply.array(2);
    let after = match before.plus(step) {
        Some(sum) if lower <= sum && sum <= upper => sum,
        _ if !request.saturate => {
            before.write(reply);
            return Ok(N::ZERO.write(reply));
        }
        Some(sum) if sum < lower => lower,
        None if step < N::ZERO => lower,
        _ => upper,
    };
    let applied = after.distance_from(before)?;
    after.write(reply);
    let stays = request.only_first_deadline && deadline.is_some();
    store(db, key, after, deadline, if stays { Expiry::Keep } else { expiry })?;
    Ok(applied.write(reply))
}

fn store<N: Number>(
    db: &mut Db,
    key: &[u8],
    number: N,
    old_deadline: Option<i64>,
    expiry: Expiry,
) -> Result<(), CommandError> {
    let deadline = match expiry {
        Expiry::At(deadline) if deadline <= db.expiry_time() => {
            expire_at_birth(db, key);
            return Ok(());
        }
        Expiry::At(deadline) => Some(deadline),
        Expiry::Keep => old_deadline,
        Expiry::Clear => None,
    };
    let text = number.text();
    db.upsert_string(key, |mut value, edit| {
        if N::IS_FLOAT {
            value.set_float(&text)
        } else {
            value.set(&text)
        }
        edit.changed(N::EVENT, 1);
        Ok::<_, CommandError>(())
    })?;
    if expiry != Expiry::Keep && deadline.or(old_deadline).is_some() {
        db.set_deadline(key, deadline);
    }
    log_set(db, key, &text, expiry);
    if expiry != Expiry::Keep {
        crate::cache::log_tags_again(db, key);
    }
    Ok(())
}

trait Number: Copy + PartialOrd + FromArg {
    const ZERO: Self;
    const EVENT: Event;
    const COMPLAINT: &str;
    const IS_FLOAT: bool = false;

    fn limits() -> (Self, Self);

    /// The sum, unless it overflows.
    fn plus(self, step: Self) -> Option<Self>;

    fn distance_from(self, before: Self) -> Result<Self, CommandError>;

    fn text(self) -> SmallVec<[u8; 64]>;

    fn write(self, reply: &mut Reply) -> Replied;

    fn stored(text: &[u8]) -> Result<Self, CommandError> {
        Self::from_arg(text)
    }

    fn named(text: &[u8], name: &str) -> Result<Self, CommandError> {
        let error = |_| CommandError::new(format!("ERR {name} is not {}", Self::COMPLAINT));
        Self::from_arg(text).map_err(error)
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = Event::string("incrby");
    const COMPLAINT: &str = "an integer or out of range";

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn plus(self, step: Self) -> Option<Self> {
        self.checked_add(step)
    }

    fn distance_from(self, before: Self) -> Result<Self, CommandError> {
        self.checked_sub(before).ok_or(CommandError::fixed("ERR applied increment would overflow"))
    }

    fn text(self) -> SmallVec<[u8; 64]> {
        SmallVec::from_slice(itoa::Buffer::new().format(self).as_bytes())
    }

    fn write(self, reply: &mut Reply) -> Replied {
        reply.integer(self)
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = Event::string("incrbyfloat");
    const COMPLAINT: &str = "a valid float";
    const IS_FLOAT: bool = true;

    fn limits() -> (Self, Self) {
        (Self::lowest(), Self::largest())
    }

    fn plus(self, step: Self) -> Option<Self> {
        self.checked_add(step).ok()
    }

    fn distance_from(self, before: Self) -> Result<Self, CommandError> {
        let infinite = CommandError::fixed("ERR applied increment would be Infinity");
        Some(self - before).filter(|distance| distance.is_finite()).ok_or(infinite)
    }

    fn text(self) -> SmallVec<[u8; 64]> {
        self.text()
    }

    fn write(self, reply: &mut Reply) -> Replied {
        reply.double_text(self.text())
    }

    fn stored(text: &[u8]) -> Result<Self, CommandError> {
        let infinite = CommandError::fixed("ERR value cannot be Infinity");
        Some(Self::from_arg(text)?).filter(|number| number.is_finite()).ok_or(infinite)
    }
}
