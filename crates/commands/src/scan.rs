//! What SCAN, HSCAN, SSCAN and ZSCAN share: their options, and the shape of their reply.

use std::cell::Cell;

use resp::{Replied, Reply};
use spec::glob;

use crate::{Args, CommandError};

const INVALID_CURSOR: CommandError = CommandError::fixed("ERR invalid cursor");
const NOVALUES_ELSEWHERE: CommandError =
    CommandError::fixed("ERR NOVALUES option can only be used in HSCAN");

/// What is being scanned, which decides the options that it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Keys,
    Fields,
    Members,
    Scores,
}

pub struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
    /// SCAN's TYPE, as it was given.
    pub type_name: Option<&'a [u8]>,
    /// False after HSCAN's NOVALUES or ZSCAN's NOSCORES.
    pub with_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// Redis reads the options of a collection's scan only once it has found the key.
    pub fn parse(mut args: Args<'a>, subject: Subject) -> Result<Self, CommandError> {
        let mut options = Self { pattern: None, count: 10, type_name: None, with_values: true };
        while let Some(word) = args.keyword() {
            match &*word {
                b"MATCH" => options.pattern = Some(args.bytes()?),
                b"COUNT" => {
                    let count = usize::try_from(args.parse::<i64>()?).ok();
                    options.count = count.filter(|&count| count > 0).ok_or(CommandError::SYNTAX)?;
                }
                b"TYPE" if subject == Subject::Keys => options.type_name = Some(args.bytes()?),
                b"NOVALUES" if subject == Subject::Fields => options.with_values = false,
                b"NOSCORES" if subject == Subject::Scores => options.with_values = false,
                b"NOVALUES" => return Err(NOVALUES_ELSEWHERE),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }

    /// Whether MATCH lets this name through.
    #[inline]
    pub fn selects(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::selects(pattern, name))
    }
}

/// Unlike other integers, a cursor may have leading blanks, zeros and a sign. As in Redis, a
/// negative one wraps around, unless it is a plain integer.
pub fn parse_cursor(arg: &[u8]) -> Result<u64, CommandError> {
    let number = |text| str::from_utf8(text).ok()?.parse::<u64>().ok();
    let cursor = match arg.trim_ascii_start() {
        [b'-', digits @ ..] if resp::parse_i64(arg).is_none() && !digits.starts_with(b"+") => {
            number(digits).map(u64::wrapping_neg)
        }
        text => number(text),
    };
    cursor.ok_or(INVALID_CURSOR)
}

/// The strings of one reply.
pub struct Page<'a> {
    reply: &'a mut Reply,
    len: usize,
}

impl Page<'_> {
    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        self.reply.bulk(item);
        self.len += 1;
    }
}

/// Answers with the strings that `walk` pushes, and the cursor that it returns.
pub fn write_page(reply: &mut Reply, walk: impl FnOnce(&mut Page<'_>) -> u64) -> Replied {
    let cursor = Cell::new(0);
    let header = |reply: &mut Reply, len| {
        reply.array(2);
        reply.bulk_integer(cursor.get());
        reply.array(len)
    };
    reply.counted(header, |reply| {
        let mut page = Page { reply, len: 0 };
        cursor.set(walk(&mut page));
        page.len
    })
}
