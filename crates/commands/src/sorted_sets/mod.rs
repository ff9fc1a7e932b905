//! Sorted sets.

mod add;
mod algebra;
mod bounds;
mod members;
mod pop;
mod range;

use collections::zset::Order::{Ascending, Descending};
use collections::zset::{LargeZSet, Limits, Scored, ZSet};
use collections::{Collection, Entry, StoredMut};
use config::Config;
use keyspace::Db;
use resp::{Replied, Reply};

pub(crate) use self::add::{AddOptions, add};
use self::algebra::Operation::{Difference, Intersection, Union};
use self::bounds::By;
use crate::{Binding, CommandError, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("bzmpop", pop::bzmpop).wants(PartAt::First),
    bind("bzpopmax", |db, args, reply| pop::bzpop(db, args, reply, Descending)).wants(PartAt::Last),
    bind("bzpopmin", |db, args, reply| pop::bzpop(db, args, reply, Ascending)).wants(PartAt::First),
    bind("zadd", add::zadd).wants(PartAt::LastScored),
    bind("zcard", members::zcard).wants(PartAt::Size),
    bind("zcount", |db, args, reply| range::count(db, args, reply, By::Score))
        .wants(PartAt::Score(2)),
    bind("zdiff", |db, args, reply| algebra::list(db, args, reply, Difference))
        .wants(PartAt::Whole),
    bind("zdiffstore", |db, args, reply| algebra::store(db, args, reply, Difference))
        .wants(PartAt::Whole),
    bind("zincrby", add::zincrby).member_at(3),
    bind("zinter", |db, args, reply| algebra::list(db, args, reply, Intersection))
        .wants(PartAt::Whole),
    bind("zintercard", algebra::zintercard).wants(PartAt::Whole),
    bind("zinterstore", |db, args, reply| algebra::store(db, args, reply, Intersection))
        .wants(PartAt::Whole),
    bind("zlexcount", |db, args, reply| range::count(db, args, reply, By::Member))
        .wants(PartAt::Whole),
    bind("zmpop", pop::zmpop).wants(PartAt::First),
    bind("zmscore", members::zmscore),
    bind("zpopmax", |db, args, reply| pop::zpop(db, args, reply, Descending)).wants(PartAt::Last),
    bind("zpopmin", |db, args, reply| pop::zpop(db, args, reply, Ascending)).wants(PartAt::First),
    bind("zrandmember", members::zrandmember).wants(PartAt::Whole),
    bind("zrange", |db, args, reply| range::list(db, args, reply, None)).wants(PartAt::Rank(2)),
    bind("zrangebylex", |db, args, reply| {
        range::list(db, args, reply, Some((By::Member, Ascending)))
    })
    .wants(PartAt::Whole),
    bind("zrangebyscore", |db, args, reply| {
        range::list(db, args, reply, Some((By::Score, Ascending)))
    })
    .wants(PartAt::Score(2)),
    bind("zrangestore", range::zrangestore).wants(PartAt::Whole),
    bind("zrank", |db, args, reply| members::rank(db, args, reply, Ascending)),
    bind("zrem", members::zrem),
    bind("zremrangebylex", |db, args, reply| range::remove(db, args, reply, By::Member))
        .wants(PartAt::Whole),
    bind("zremrangebyrank", |db, args, reply| range::remove(db, args, reply, By::Rank))
        .wants(PartAt::Rank(2)),
    bind("zremrangebyscore", |db, args, reply| range::remove(db, args, reply, By::Score))
        .wants(PartAt::Score(2)),
    bind("zrevrange", |db, args, reply| range::list(db, args, reply, Some((By::Rank, Descending))))
        .wants(PartAt::ReverseRank(2)),
    bind("zrevrangebylex", |db, args, reply| {
        range::list(db, args, reply, Some((By::Member, Descending)))
    })
    .wants(PartAt::Whole),
    bind("zrevrangebyscore", |db, args, reply| {
        range::list(db, args, reply, Some((By::Score, Descending)))
    })
    .wants(PartAt::Score(2)),
    bind("zrevrank", |db, args, reply| members::rank(db, args, reply, Descending)),
    bind("zscan", members::zscan).wants(PartAt::Whole),
    bind("zscore", members::zscore),
    bind("zunion", |db, args, reply| algebra::list(db, args, reply, Union)).wants(PartAt::Whole),
    bind("zunionstore", |db, args, reply| algebra::store(db, args, reply, Union))
        .wants(PartAt::Whole),
];

/// The set at a key, which is empty if the key does not exist.
#[inline(always)]
pub(crate) fn find<'a>(db: &'a Db, key: &[u8]) -> Result<ZSet<'a>, CommandError> {
    Ok(db.find::<LargeZSet>(key)?.unwrap_or_default())
}

/// Builds what a STORE command will put at `key`, from distinct members in any order.
pub(crate) fn build(db: &Db, key: &[u8], items: &mut [Scored]) -> Entry {
    let mut entry = Entry::empty::<LargeZSet>(key);
    let stored = StoredMut::new(&mut entry).expect("it was made a sorted set");
    LargeZSet::view_mut(stored).assign(items, limits(db.config()));
    entry
}

#[inline]
fn limits(config: &Config) -> Limits {
    Limits {
        entries: config.zset_max_listpack_entries,
        member_bytes: config.zset_max_listpack_value,
    }
}

/// How a reply lists items.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Members,
    /// Members and scores in turn.
    Flat,
    /// An array for each member and its score.
    Pairs,
}

impl Listing {
    #[inline]
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline]
    fn header(self, reply: &mut Reply, items: usize) -> Replied {
        reply.array(if self == Self::Flat { items * 2 } else { items })
    }

    #[inline(always)]
    fn write(self, reply: &mut Reply, item: Scored) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(item.member);
        if self != Self::Members {
            reply.double(item.score);
        }
    }
}
