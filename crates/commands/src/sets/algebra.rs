//! Intersections, unions and differences.

use std::ops::ControlFlow;

use collections::set::{LargeSet, Member, Set, SetLimits};
use collections::{Collection, Entry, PREFETCH_BATCH, StoredMut};
use foldhash::HashSet;
use keyspace::{Db, Event};
use resp::{Replied, Reply, parse_i64};
use smallvec::SmallVec;

use super::{find, limits, write_members};
use crate::{Args, CommandError, Outcome};

const NO_KEYS: CommandError = CommandError::fixed("ERR numkeys should be greater than 0");
const TOO_FEW_KEYS: CommandError =
    CommandError::fixed("ERR Number of keys can't be greater than number of args");
const NEGATIVE_LIMIT: CommandError = CommandError::fixed("ERR LIMIT can't be negative");
const A_SET: &str = "it was made a set";
/// Up to here, asking the earlier sets of a union about a member is quicker than remembering it.
const FEW_SETS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

/// SINTER, SUNION and SDIFF.
pub fn combine(db: &mut Db, args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let (mut sets, limits) = (find_all(db, args.rest())?, limits(db.config()));
    if operation == Operation::Union && sets.iter().all(|set| set.integers().is_some()) {
        return Ok(write_union_of_integers(reply, &sets));
    }
    if operation == Operation::Union {
        let members = gather(&mut sets, operation);
        // Redis lists the set that it builds, in which leading integers are sorted.
        let starts_sorted = members.first().is_some_and(|member| parse_i64(member).is_some());
        if starts_sorted && limits.may_pack(members.len()) {
            let union = build(b"", &members, operation, limits);
            return Ok(write_members(reply, LargeSet::view(union.stored().expect(A_SET))));
        }
        let header = reply.set(members.len());
        return Ok(members.iter().fold(header, |_, member| reply.bulk(member)));
    }
    Ok(reply.counted(Reply::set, |reply| {
        let mut len = 0;
        run(&mut sets, operation, |members| {
            members.iter().for_each(|member| _ = reply.bulk(member));
            len += members.len();
            ControlFlow::Continue(())
        });
        len
    }))
}

fn write_union_of_integers(reply: &mut Reply, sets: &[Set<'_>]) -> Replied {
    let mut all = SmallVec::<[i64; 64]>::new();
    sets.iter().filter_map(|set| set.integers()).flatten().for_each(|next| all.push(next));
    all.sort();
    all.dedup();
    let (header, mut digits) = (reply.set(all.len()), itoa::Buffer::new());
    all.iter().fold(header, |_, integer| reply.bulk(digits.format(*integer)))
}

/// SINTERSTORE, SUNIONSTORE and SDIFFSTORE.
pub fn store(db: &mut Db, mut args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let key = args.bytes()?;
    db.count_lookups(true);
    let members = gather(&mut find_all(db, args.rest())?, operation);
    let result = build(key, &members, operation, limits(db.config()));
    let replied = reply.count(members.len());
    let event = Event::set(match operation {
        Operation::Intersection => "sinterstore",
        Operation::Union => "sunionstore",
        Operation::Difference => "sdiffstore",
    });
    db.store_entry::<LargeSet>(result, event);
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
    run(&mut find_all(db, keys)?, Operation::Intersection, |members| {
        len += members.len();
        if len < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    Ok(reply.count(len.min(limit)))
}

type Sets<'a> = SmallVec<[Set<'a>; 4]>;

fn find_all<'a>(db: &'a Db, keys: &[&[u8]]) -> Result<Sets<'a>, CommandError> {
    keys.iter().map(|key| find(db, key)).collect()
}

fn build(key: &[u8], members: &[Member<'_>], operation: Operation, limits: SetLimits) -> Entry {
    let mut entry = Entry::empty::<LargeSet>(key);
    let members: SmallVec<[&[u8]; 32]> = members.iter().map(|member| &**member).collect();
    let mut set = LargeSet::view_mut(StoredMut::new(&mut entry).expect(A_SET));
    match operation {
        // Redis makes an intersection a set of integers only once it is whole.
        Operation::Intersection => set.assign(&members, limits),
        _ => set.fill(&members, limits),
    }
    entry
}

fn gather<'a>(sets: &mut [Set<'a>], operation: Operation) -> Vec<Member<'a>> {
    let mut result = Vec::with_capacity(2 * PREFETCH_BATCH);
    run(sets, operation, |members| {
        result.extend_from_slice(members);
        ControlFlow::Continue(())
    });
    result
}

/// Passes on the result's members, a few at a time.
fn run<'a>(
    sets: &mut [Set<'a>],
    operation: Operation,
    mut sink: impl FnMut(&[Member<'a>]) -> ControlFlow<()>,
) {
    match operation {
        Operation::Intersection => {
            // The smallest set has the fewest candidates, and the next smallest rules out the most.
            sets.sort_by_key(|set| set.len());
            sieve(sets[0], &sets[1..], true, sink);
        }
        Operation::Difference => subtract(sets[0], &sets[1..], sink),
        Operation::Union if sets.len() <= FEW_SETS => {
            (0..sets.len()).for_each(|at| sieve(sets[at], &sets[..at], false, &mut sink));
        }
        Operation::Union => {
            let mut seen = HashSet::default();
            let members = sets.iter().flat_map(|set| set.iter());
            _ = members.filter(|member| seen.insert(*member)).try_for_each(|it| sink(&[it]));
        }
    }
}

fn subtract<'a>(
    first: Set<'a>,
    others: &[Set<'a>],
    mut sink: impl FnMut(&[Member<'a>]) -> ControlFlow<()>,
) {
    let searches = first.len().saturating_mul(others.len().saturating_sub(1));
    let insertions: usize = others.iter().map(|set| set.len()).sum();
    // Many small sets are searched faster as one. An insertion costs about four searches.
    if searches / 4 > insertions {
        let gathered: HashSet<_> = others.iter().flat_map(|set| set.iter()).collect();
        _ = first.iter().filter(|member| !gathered.contains(member)).try_for_each(|it| sink(&[it]));
    } else {
        sieve(first, others, false, sink);
    }
}

/// Passes on the members of `set` that are in all of `others` or, without `keeps_common`, in none.
/// It works in batches, so that the cache misses in large sets overlap.
fn sieve<'a>(
    set: Set<'a>,
    others: &[Set<'_>],
    keeps_common: bool,
    mut sink: impl FnMut(&[Member<'a>]) -> ControlFlow<()>,
) {
    let mut pass_on = |mut batch: &mut [Member<'a>]| {
        for other in others {
            let (mut stays, mut at, mut kept) = ([false; PREFETCH_BATCH], 0, 0);
            other.contains_each(batch, |is_common| {
                stays[at] = is_common == keeps_common;
                at += 1;
            });
            for at in 0..batch.len() {
                batch[kept] = batch[at];
                kept += usize::from(stays[at]);
            }
            batch = &mut batch[..kept];
            if kept == 0 {
                break;
            }
        }
        sink(batch).is_continue()
    };
    let (mut batch, mut len) = ([Member::from(&[][..]); PREFETCH_BATCH], 0);
    let is_unfinished = set.iter().all(|member| {
        batch[len] = member;
        len = (len + 1) % PREFETCH_BATCH;
        len > 0 || pass_on(&mut batch)
    });
    if is_unfinished && len > 0 {
        pass_on(&mut batch[..len]);
    }
}
