//! ZADD and ZINCRBY, and the storing half of GEOADD.

use collections::zset::{LargeZSet, Scored};
use keyspace::{Db, Event};
use resp::Reply;
use smallvec::SmallVec;

use super::limits;
use crate::{Args, CommandError, FromArg, Keyword, Outcome};

const NX_AND_XX: CommandError =
    CommandError::fixed("ERR XX and NX options at the same time are not compatible");
const TWO_CONDITIONS: CommandError =
    CommandError::fixed("ERR GT, LT, and/or NX options at the same time are not compatible");
const INCR_OF_SEVERAL: CommandError =
    CommandError::fixed("ERR INCR option supports a single increment-element pair");
const NOT_A_NUMBER: CommandError = CommandError::fixed("ERR resulting score is not a number (NaN)");

#[derive(Clone, Copy, Default)]
pub(crate) struct AddOptions {
    pub only_new: bool,
    pub only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_updates: bool,
    increments: bool,
}

impl AddOptions {
    /// GEOADD has no options that compare or add scores.
    #[inline]
    pub fn parse(args: &mut Args, with_score_options: bool) -> Self {
        let mut options = Self::default();
        while let Some(word @ [b'A'..=b'z', ..]) = args.rest().first() {
            let option = match (&*Keyword::new(word), with_score_options) {
                (b"NX", _) => &mut options.only_new,
                (b"XX", _) => &mut options.only_existing,
                (b"CH", _) => &mut options.counts_updates,
                (b"GT", true) => &mut options.only_greater,
                (b"LT", true) => &mut options.only_less,
                (b"INCR", true) => &mut options.increments,
                _ => break,
            };
            *option = true;
            args.optional();
        }
        options
    }

    /// The score that a member should now have, or `None` if a condition fails.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let fails =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!fails).then_some(new)
    }
}

pub fn zadd(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    parse_and_add(db, args, reply, false)
}

/// Redis reads ZADD's options here too, which shows in the errors.
pub fn zincrby(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    parse_and_add(db, args, reply, true)
}

fn parse_and_add(db: &mut Db, mut args: Args, reply: &mut Reply, increments: bool) -> Outcome {
    let key = args.bytes()?;
    let mut options = AddOptions::parse(&mut args, true);
    options.increments |= increments;
    let (pairs @ [_, ..], []) = args.rest().as_chunks() else { return Err(CommandError::SYNTAX) };
    if options.only_new && options.only_existing {
        return Err(NX_AND_XX);
    }
    if u8::from(options.only_new) + u8::from(options.only_greater) + u8::from(options.only_less) > 1
    {
        return Err(TWO_CONDITIONS);
    }
    if options.increments && pairs.len() > 1 {
        return Err(INCR_OF_SEVERAL);
    }
    let mut items = SmallVec::<[Scored; 16]>::new();
    for [score, member] in pairs {
        items.push(Scored { score: f64::from_arg(score)?, member });
    }
    add(db, key, options, &items, reply)
}

pub(crate) fn add(
    db: &mut Db,
    key: &[u8],
    options: AddOptions,
    items: &[Scored],
    reply: &mut Reply,
) -> Outcome {
    db.upsert::<LargeZSet, _, _>(key, |mut set, edit| {
        let limits = limits(edit.config());
        let (mut added, mut updated, mut last_score) = (0, 0, None);
        set.expect_members(items.len(), limits);
        for item in items {
            set.update(item.member, limits, |old| {
                last_score = options.decide(old, item.score);
                let new = last_score.filter(|new| !new.is_nan())?;
                added += usize::from(old.is_none());
                updated += usize::from(old.is_some_and(|old| old != new));
                Some(new)
            });
        }
        if added + updated > 0 {
            edit.changed(
                Event::zset(if options.increments { "zincr" } else { "zadd" }),
                added + updated,
            );
        }
        match last_score {
            _ if !options.increments => {
                Ok(reply.count(added + if options.counts_updates { updated } else { 0 }))
            }
            Some(score) if score.is_nan() => Err(NOT_A_NUMBER),
            Some(score) => Ok(reply.double(score)),
            None => Ok(reply.null()),
        }
    })
}
