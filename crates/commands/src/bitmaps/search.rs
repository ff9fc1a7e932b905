//! BITCOUNT and BITPOS.

use std::ops::Range;

use collections::bitmap;
use keyspace::Db;
use resp::Reply;

use super::find;
use crate::{Args, CommandError, FromArg, Keyword, Outcome};

/// Both ends are included, and count from the string's end if negative.
struct Span {
    first: i64,
    last: i64,
    unit_bits: u64,
}

impl Span {
    const WHOLE: Self = Self { first: 0, last: -1, unit_bits: 8 };

    /// Unlike elsewhere, an end before the string's start is moved to that start.
    fn bits(&self, bytes: &[u8]) -> Range<u64> {
        let len = (bytes.len() as u64 * 8 / self.unit_bits) as i64;
        let absolute = |at: i64| if at < 0 { (at + len).max(0) } else { at };
        let end = absolute(self.last).min(len - 1) + 1;
        absolute(self.first).min(end) as u64 * self.unit_bits..end as u64 * self.unit_bits
    }
}

pub fn bitcount(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let span = match args.len() {
        0 => Span::WHOLE,
        2 | 3 => Span {
            first: args.parse()?,
            last: args.parse()?,
            unit_bits: parse_unit(args.optional())?,
        },
        _ => return Err(CommandError::SYNTAX),
    };
    let bytes = find(db, key)?;
    let is_backwards = span.last < span.first && span.first < 0;
    Ok(reply.integer(if is_backwards {
        0
    } else {
        bitmap::count_ones(bytes, span.bits(bytes)) as i64
    }))
}

pub fn bitpos(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let bit = match args.parse::<i64>()? {
        bit @ 0..=1 => bit == 1,
        _ => return Err(CommandError::fixed("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 3 {
        return Err(CommandError::SYNTAX);
    }
    let (first, last, unit) = (args.optional(), args.optional(), args.optional());
    // Redis checks the unit before the last position.
    let span = Span {
        first: first.map_or(Ok(Span::WHOLE.first), i64::from_arg)?,
        unit_bits: parse_unit(unit)?,
        last: last.map_or(Ok(Span::WHOLE.last), i64::from_arg)?,
    };
    let Some(bytes) = db.string(key)? else { return Ok(reply.integer(-i64::from(bit))) };
    let bits = span.bits(&bytes);
    // With no last position, the zeros that follow every string count.
    let padding = (!bit && last.is_none() && !bits.is_empty()).then_some(bits.end);
    Ok(reply.integer(bitmap::find(&bytes, bits, bit).or(padding).map_or(-1, |at| at as i64)))
}

fn parse_unit(arg: Option<&[u8]>) -> Result<u64, CommandError> {
    match arg.map(Keyword::new).as_deref() {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        _ => Err(CommandError::SYNTAX),
    }
}
