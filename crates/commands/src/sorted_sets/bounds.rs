//! The two arguments that bound a range, by rank, score or member.

use std::ops::Range;

use collections::zset::{End, Interval, Lex, Order, ZSet};
use resp::parse_f64;

use crate::args::up_to_nul;
use crate::{CommandError, FromArg};

const BAD_SCORE: CommandError = CommandError::fixed("ERR min or max is not a float");
const BAD_MEMBER: CommandError = CommandError::fixed("ERR min or max not valid string range item");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    /// Both are included. They count in the given order, and from its far end if negative.
    Ranks(i64, i64, Order),
    Scores(Interval<f64>),
    Members(Interval<Lex<'a>>),
}

impl<'a> Bounds<'a> {
    #[inline]
    pub fn parse(by: By, order: Order, from: &'a [u8], to: &'a [u8]) -> Result<Self, CommandError> {
        let (min, max) = if order == Order::Ascending { (from, to) } else { (to, from) };
        Ok(match by {
            By::Rank => Self::Ranks(i64::from_arg(from)?, i64::from_arg(to)?, order),
            By::Score => Self::Scores(Interval { min: score_end(min)?, max: score_end(max)? }),
            By::Member => Self::Members(Interval { min: member_end(min)?, max: member_end(max)? }),
        })
    }

    /// Counted from the lowest score.
    #[inline]
    pub fn ranks(self, set: ZSet) -> Range<usize> {
        match self {
            Self::Scores(scores) => set.ranks_of_scores(scores),
            Self::Members(members) => set.ranks_of_members(members),
            Self::Ranks(first, last, order) => {
                let len = set.len() as i64;
                let absolute = |rank: i64| if rank < 0 { rank + len } else { rank };
                let start = absolute(first).clamp(0, len);
                let end = absolute(last).saturating_add(1).clamp(start, len);
                window(0..set.len(), order, start as usize, (end - start) as usize)
            }
        }
    }
}

/// What is left of `ranks` after skipping and then taking some, in the given order.
#[inline]
pub fn window(ranks: Range<usize>, order: Order, skip: usize, take: usize) -> Range<usize> {
    let skip = skip.min(ranks.len());
    let take = take.min(ranks.len() - skip);
    match order {
        Order::Ascending => ranks.start + skip..ranks.start + skip + take,
        Order::Descending => ranks.end - skip - take..ranks.end - skip,
    }
}

#[inline]
fn score_end(arg: &[u8]) -> Result<End<f64>, CommandError> {
    let (text, is_exclusive) = arg.strip_prefix(b"(").map_or((arg, false), |text| (text, true));
    let value = parse_f64(text).or_else(|| loose_score(text)).ok_or(BAD_SCORE)?;
    Ok(End { value, is_exclusive })
}

/// Redis reads a bound as C's `strtod` does: nothing is zero, leading spaces are skipped, and a
/// number out of range is rounded.
#[cold]
fn loose_score(text: &[u8]) -> Option<f64> {
    let text = up_to_nul(text);
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    parse_f64(text).or_else(|| str::from_utf8(text).ok()?.parse().ok()).filter(|it| !it.is_nan())
}

fn member_end(arg: &[u8]) -> Result<End<Lex<'_>>, CommandError> {
    match arg {
        [b'[', member @ ..] => Ok(End::inclusive(Lex::Member(member))),
        [b'(', member @ ..] => Ok(End::exclusive(Lex::Member(member))),
        _ if up_to_nul(arg) == b"-" => Ok(End::exclusive(Lex::Lowest)),
        _ if up_to_nul(arg) == b"+" => Ok(End::exclusive(Lex::Highest)),
        _ => Err(BAD_MEMBER),
    }
}
