//! What SRANDMEMBER, HRANDFIELD and ZRANDMEMBER share: their count, and their replies.

use collections::Population;
use fastrand::Rng;
use resp::{Replied, Reply};

use crate::{Args, CommandError, Outcome};

const OUT_OF_RANGE: CommandError = CommandError::fixed("ERR value is out of range");
/// The bytes of an empty bulk string.
const SHORTEST_ITEM: usize = 6;

/// What a command asks for after its key.
#[derive(Clone, Copy)]
pub struct Draw {
    /// A negative count allows repeats. Without one, the reply is a lone item.
    count: Option<i64>,
    with_values: bool,
}

impl Draw {
    /// `values_word` is the option that asks for pairs, if the command has one.
    pub fn parse(mut args: Args, values_word: Option<&str>) -> Result<Self, CommandError> {
        if args.is_empty() {
            return Ok(Self { count: None, with_values: false });
        }
        if values_word.is_none() && args.len() > 1 {
            return Err(CommandError::SYNTAX);
        }
        let count = args.integer_in(-i64::MAX..=i64::MAX)?;
        let with_values = values_word.is_some_and(|word| args.eat(word));
        args.finish()?;
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(OUT_OF_RANGE);
        }
        Ok(Self { count: Some(count), with_values })
    }

    /// Writes the chosen items by their identities, each followed by `write_value` if asked.
    pub fn write<P: Population>(
        self,
        population: P,
        rng: &mut Rng,
        reply: &mut Reply,
        write_value: impl Fn(&mut Reply, P::Item) -> Replied,
    ) -> Outcome {
        let Some(count) = self.count else {
            return Ok(reply.bulk_or_null(population.choose(rng).as_ref().map(P::identity)));
        };
        let (size, wanted) = (population.size(), count.unsigned_abs() as usize);
        let len = if count < 0 && size > 0 { wanted } else { wanted.min(size) };
        if len > reply.limit / SHORTEST_ITEM {
            return Err(CommandError::REPLY_TOO_LARGE);
        }
        let nests_pairs = self.with_values && reply.is_resp3();
        let replied = reply.array(if self.with_values && !nests_pairs { 2 * len } else { len });
        let write_item = |item| {
            if nests_pairs {
                reply.array(2);
            }
            reply.bulk(P::identity(&item));
            if self.with_values {
                write_value(reply, item);
            }
            if reply.is_full() { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(()) }
        };
        match count {
            0.. => population.choose_distinct(len, rng).try_for_each(write_item)?,
            _ => population.choose_repeatedly(len, rng).take(len).try_for_each(write_item)?,
        }
        Ok(replied)
    }
}
