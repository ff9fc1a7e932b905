//! Intersections, unions and differences.

use std::ops::ControlFlow;

use collections::set::{LargeSet, Member, Set, SetLimits};
use collections::{Collection, Entry, PREFETCH_BATCH, StoredMut};
use keyspace::{Db, Event};
use resp::Reply;
use smallvec::SmallVec;

use super::{find, limits, write_members};
use crate::{Args, CommandError, Outcome};

const NO_KEYS: CommandError = CommandError::fixed("ERR numkeys should be greater than 0");
const TOO_FEW_KEYS: CommandError =
    CommandError::fixed("ERR Number of keys can't be greater than number of args");
const NEGATIVE_LIMIT: CommandError = CommandError::fixed("ERR LIMIT can't be negative");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

/// SINTER, SUNION and SDIFF.
pub fn combine(db: &mut Db, args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let (mut sets, limits) = (find_all(db, args.rest())?, limits(db.config()));
    if operation == Operation::Union {
        // Building the union is what drops the repeats, and what sorts a union of integers.
        return Ok(write_members(reply, Draft::union(b"", &sets, limits).view()));
    }
    Ok(reply.counted(Reply::set, |reply| {
        let mut len = 0;
        let write = |members: &[Member<'_>]| {
            members.iter().for_each(|member| _ = reply.bulk(member));
            len += members.len();
            ControlFlow::Continue(())
        };
        match operation {
            Operation::Intersection => intersect(&mut sets, write),
            _ => subtract(&sets, limits, write),
        }
        len
    }))
}

/// SINTERSTORE, SUNIONSTORE and SDIFFSTORE.
pub fn store(db: &mut Db, mut args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let key = args.bytes()?;
    db.count_lookups(true);
    let result = build(key, find_all(db, args.rest())?, operation, limits(db.config()));
    let replied = reply.count(result.view().len());
    let event = Event::set(match operation {
        Operation::Intersection => "sinterstore",
        Operation::Union => "sunionstore",
        Operation::Difference => "sdiffstore",
    });
    db.store_entry::<LargeSet>(result.0, event);
    Ok(replied)
}

pub fn sintercard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key_count = args.integer_or(1..=i64::MAX, NO_KEYS)?;
    let keys = args.take(key_count as usize).ok_or(TOO_FEW_KEYS)?;
    let mut limit = 0;
    while args.eat("LIMIT") {
        limit = args.integer_or(0..=i64::MAX, NEGATIVE_LIMIT)? as usize;
    }
    args.finish()?;
    let limit = if limit == 0 { usize::MAX } else { limit };

    let mut len = 0;
    intersect(&mut find_all(db, keys)?, |members| {
        len += members.len();
        if len < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    Ok(reply.count(len.min(limit)))
}

type Sets<'a> = SmallVec<[Set<'a>; 4]>;

fn find_all<'a>(db: &'a Db, keys: &[&[u8]]) -> Result<Sets<'a>, CommandError> {
    keys.iter().map(|key| find(db, key)).collect()
}

fn build(key: &[u8], mut sets: Sets<'_>, operation: Operation, limits: SetLimits) -> Draft {
    if operation == Operation::Union {
        return Draft::union(key, &sets, limits);
    }
    let mut result = Draft::new(key);
    let add = |members: &[Member<'_>]| {
        result.add(members, limits);
        ControlFlow::Continue(())
    };
    match operation {
        Operation::Intersection => intersect(&mut sets, add),
        _ => subtract(&sets, limits, add),
    }
    result
}

fn intersect(sets: &mut [Set<'_>], sink: impl FnMut(&[Member<'_>]) -> ControlFlow<()>) {
    // The smallest set has the fewest candidates, and the next smallest rules out the most.
    sets.sort_by_key(|set| set.len());
    sieve(sets[0], &sets[1..], true, sink);
}

fn subtract(
    sets: &[Set<'_>],
    limits: SetLimits,
    sink: impl FnMut(&[Member<'_>]) -> ControlFlow<()>,
) {
    let (first, others) = (sets[0], &sets[1..]);
    let searches = first.len().saturating_mul(others.len().saturating_sub(1));
    let insertions: usize = others.iter().map(|set| set.len()).sum();
    // Many small sets are searched faster as one. An insertion costs about four searches.
    if searches / 4 > insertions {
        sieve(first, &[Draft::union(b"", others, limits).view()], false, sink);
    } else {
        sieve(first, others, false, sink);
    }
}

/// Passes on the members of `set` that are in all of `others` or, without `keeps_common`, in none.
/// It works in batches, so that the cache misses in large sets overlap.
fn sieve(
    set: Set<'_>,
    others: &[Set<'_>],
    keeps_common: bool,
    mut sink: impl FnMut(&[Member<'_>]) -> ControlFlow<()>,
) {
    let mut members = set.iter();
    let mut batch = SmallVec::<[Member<'_>; PREFETCH_BATCH]>::new();
    for _ in 0..set.len().div_ceil(PREFETCH_BATCH) {
        batch.clear();
        batch.extend(members.by_ref().take(PREFETCH_BATCH));
        for other in others {
            other.prefetch(&batch);
            batch.retain(|member| other.contains(member) == keeps_common);
            if batch.is_empty() {
                break;
            }
        }
        if sink(&batch).is_break() {
            return;
        }
    }
}

/// A set that is not in the keyspace, or not yet.
struct Draft(Entry);

impl Draft {
    fn new(key: &[u8]) -> Self {
        Self(Entry::empty::<LargeSet>(key))
    }

    fn union(key: &[u8], sets: &[Set<'_>], limits: SetLimits) -> Self {
        let mut union = Self::new(key);
        for &set in sets {
            sieve(set, &[], true, |members| {
                union.add(members, limits);
                ControlFlow::Continue(())
            });
        }
        union
    }

    fn view(&self) -> Set<'_> {
        LargeSet::view(self.0.stored().expect("a draft is a set"))
    }

    fn add(&mut self, members: &[Member<'_>], limits: SetLimits) {
        let mut set = LargeSet::view_mut(StoredMut::new(&mut self.0).expect("a draft is a set"));
        set.view().prefetch(members);
        members.iter().for_each(|member| _ = set.insert(member, limits));
    }
}
