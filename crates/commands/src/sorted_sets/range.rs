//! Listing, counting, storing and removing ranges.

use std::ops::Range;

use collections::zset::{LargeZSet, Order, ZSet};
use keyspace::{Db, Event};
use resp::Reply;

use super::bounds::{Bounds, By, window};
use super::{Listing, build, find};
use crate::{Args, CommandError, Outcome};

const LIMIT_BY_RANK: CommandError = CommandError::fixed(
    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
);
const SCORES_BY_MEMBER: CommandError =
    CommandError::fixed("ERR syntax error, WITHSCORES not supported in combination with BYLEX");

struct Query<'a> {
    key: &'a [u8],
    bounds: Bounds<'a>,
    order: Order,
    skip: usize,
    take: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The older commands have the kind of range and its order `fixed` by their names.
    #[inline]
    fn parse(
        mut args: Args<'a>,
        fixed: Option<(By, Order)>,
        stores: bool,
    ) -> Result<Self, CommandError> {
        let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
        let (mut by, mut order) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores) = (0i64, -1i64, false);
        while let Some(word) = args.keyword() {
            match &*word {
                b"WITHSCORES" if !stores => with_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, limit) = (args.parse()?, args.parse()?),
                b"REV" if order.is_none() => order = Some(Order::Descending),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let (by, order) = (by.unwrap_or(By::Rank), order.unwrap_or(Order::Ascending));
        match by {
            By::Rank if limit != -1 => return Err(LIMIT_BY_RANK),
            By::Rank => offset = 0,
            By::Member if with_scores => return Err(SCORES_BY_MEMBER),
            By::Member | By::Score => {}
        }
        // A negative offset skips everything, and a negative limit takes everything.
        let [skip, take] =
            [offset, limit].map(|count| usize::try_from(count).unwrap_or(usize::MAX));
        Ok(Self {
            key,
            bounds: Bounds::parse(by, order, from, to)?,
            order,
            skip,
            take,
            with_scores,
        })
    }

    #[inline]
    fn ranks(&self, set: ZSet) -> Range<usize> {
        window(self.bounds.ranks(set), self.order, self.skip, self.take)
    }
}

pub fn list(db: &mut Db, args: Args, reply: &mut Reply, fixed: Option<(By, Order)>) -> Outcome {
    let query = Query::parse(args, fixed, false)?;
    let set = find(db, query.key)?;
    let (ranks, listing) = (query.ranks(set), Listing::new(query.with_scores, reply));
    let replied = listing.header(reply, ranks.len());
    set.for_each(ranks, query.order, |item| listing.write(reply, item));
    Ok(replied)
}

pub fn zrangestore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let destination = args.bytes()?;
    let query = Query::parse(args, None, true)?;
    db.count_lookups(true);
    let set = find(db, query.key)?;
    let mut items: Vec<_> = set.range(query.ranks(set)).collect();
    let (count, entry) = (items.len(), build(db, destination, &mut items));
    db.store_entry::<LargeZSet>(entry, Event::zset("zrangestore"));
    Ok(reply.count(count))
}

pub fn count(db: &mut Db, mut args: Args, reply: &mut Reply, by: By) -> Outcome {
    let key = args.bytes()?;
    let bounds = Bounds::parse(by, Order::Ascending, args.bytes()?, args.bytes()?)?;
    Ok(reply.count(bounds.ranks(find(db, key)?).len()))
}

pub fn remove(db: &mut Db, mut args: Args, reply: &mut Reply, by: By) -> Outcome {
    let key = args.bytes()?;
    let bounds = Bounds::parse(by, Order::Ascending, args.bytes()?, args.bytes()?)?;
    let event = Event::zset(match by {
        By::Rank => "zremrangebyrank",
        By::Score => "zremrangebyscore",
        By::Member => "zremrangebylex",
    });
    let removed = db.update::<LargeZSet, _, CommandError>(key, |mut set, edit| {
        let removed = set.remove_ranks(bounds.ranks(set.view()));
        if removed > 0 {
            edit.changed(event, removed);
        }
        Ok(removed)
    })?;
    Ok(reply.count(removed.unwrap_or(0)))
}
