//! Unions, intersections and differences. Plain sets take part with a score of 1.

use collections::Collection;
use collections::set::{LargeSet, Member, Set};
use collections::zset::{LargeZSet, Scored, ZSet};
use either::Either;
use foldhash::{HashMap, HashSet};
use keyspace::{Db, Event};
use resp::{Reply, parse_f64};
use smallvec::SmallVec;

use super::{Listing, build};
use crate::{Args, CommandError, Outcome};

const BAD_WEIGHT: CommandError = CommandError::fixed("ERR weight value is not a float");
const BAD_LIMIT: CommandError = CommandError::fixed("ERR LIMIT can't be negative");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

pub fn list(db: &mut Db, mut args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let mut query = Query::parse(db, &mut args)?;
    let mut with_scores = false;
    while let Some(word) = args.keyword() {
        match &*word {
            b"WITHSCORES" => with_scores = true,
            word => query.parse_option(word, &mut args, operation)?,
        }
    }
    let result = query.run(operation);
    let mut items = as_scored(&result);
    items.sort();
    let listing = Listing::new(with_scores, reply);
    let replied = listing.header(reply, items.len());
    items.into_iter().for_each(|item| listing.write(reply, item));
    Ok(replied)
}

pub fn store(db: &mut Db, mut args: Args, reply: &mut Reply, operation: Operation) -> Outcome {
    let destination = args.bytes()?;
    db.count_lookups(true);
    let mut query = Query::parse(db, &mut args)?;
    while let Some(word) = args.keyword() {
        query.parse_option(&word, &mut args, operation)?;
    }
    let result = query.run(operation);
    let (count, entry) = (result.len(), build(db, destination, &mut as_scored(&result)));
    let event = Event::zset(match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    });
    db.store_entry::<LargeZSet>(entry, event);
    Ok(reply.count(count))
}

pub fn zintercard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut query = Query::parse(db, &mut args)?;
    let mut limit = 0;
    while args.eat("LIMIT") {
        limit = args.integer_or(0..=i64::MAX, BAD_LIMIT)? as usize;
    }
    args.finish()?;
    query.put_smallest_first();
    Ok(reply.count(query.intersection().take(if limit == 0 { usize::MAX } else { limit }).count()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights of the sets that hold the member.
    Count,
}

impl Aggregate {
    #[inline]
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    #[inline]
    fn combine(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(so_far + next),
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Sorted(ZSet<'a>),
    Plain(Set<'a>),
}

impl<'a> Source<'a> {
    fn find(db: &'a Db, key: &[u8]) -> Result<Self, CommandError> {
        let Some(entry) = db.entry(key) else { return Ok(Self::Sorted(ZSet::default())) };
        let sorted = entry.stored().map(LargeZSet::view).map(Self::Sorted);
        let plain = || entry.stored().map(LargeSet::view).map(Self::Plain);
        sorted.or_else(plain).ok_or(CommandError::WRONG_TYPE)
    }

    fn len(self) -> usize {
        match self {
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    #[inline]
    fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Sorted(set) => set.score(member),
            Self::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    fn items(self) -> impl Iterator<Item = Item<'a>> {
        match self {
            Self::Sorted(set) => {
                Either::Left(set.iter().map(|item| (item.member.into(), item.score)))
            }
            Self::Plain(set) => Either::Right(set.iter().map(|member| (member, 1.0))),
        }
    }
}

type Item<'a> = (Member<'a>, f64);

struct Query<'a> {
    /// Each with its weight. There is at least one.
    sources: SmallVec<[(Source<'a>, f64); 4]>,
    aggregate: Aggregate,
}

impl<'a> Query<'a> {
    /// Reads the keys. Redis checks their types before it looks at any option.
    fn parse(db: &'a Db, args: &mut Args) -> Result<Self, CommandError> {
        let count: i64 = args.parse()?;
        if count < 1 {
            let name = args.all()[0].to_ascii_lowercase();
            let parts: [&[u8]; 3] =
                [b"ERR at least 1 input key is needed for '", &name, b"' command"];
            return Err(CommandError::new(parts.concat()));
        }
        let keys = args.take(count as usize).ok_or(CommandError::SYNTAX)?;
        let sources = keys.iter().map(|key| Source::find(db, key).map(|source| (source, 1.0)));
        Ok(Self { sources: sources.collect::<Result<_, _>>()?, aggregate: Aggregate::Sum })
    }

    fn parse_option(
        &mut self,
        word: &[u8],
        args: &mut Args,
        operation: Operation,
    ) -> Result<(), CommandError> {
        match word {
            _ if operation == Operation::Difference => return Err(CommandError::SYNTAX),
            b"WEIGHTS" => {
                let weights = args.take(self.sources.len()).ok_or(CommandError::SYNTAX)?;
                for ((_, weight), arg) in self.sources.iter_mut().zip(weights) {
                    *weight = parse_f64(arg).ok_or(BAD_WEIGHT)?;
                }
            }
            b"AGGREGATE" => {
                self.aggregate = match args.keyword().as_deref() {
                    Some(b"SUM") => Aggregate::Sum,
                    Some(b"MIN") => Aggregate::Min,
                    Some(b"MAX") => Aggregate::Max,
                    Some(b"COUNT") => Aggregate::Count,
                    _ => return Err(CommandError::SYNTAX),
                }
            }
            _ => return Err(CommandError::SYNTAX),
        }
        Ok(())
    }

    /// The result, in no order.
    fn run(mut self, operation: Operation) -> Vec<Item<'a>> {
        if operation == Operation::Difference {
            return self.difference();
        }
        self.put_smallest_first();
        if operation == Operation::Union { self.union() } else { self.intersection().collect() }
    }

    /// An intersection walks the smallest. The order also decides how sums round, so a union
    /// follows Redis in it too.
    fn put_smallest_first(&mut self) {
        self.sources.sort_by_key(|(source, _)| source.len());
    }

    fn union(&self) -> Vec<Item<'a>> {
        let largest = self.sources.last().map_or(0, |(source, _)| source.len());
        // Kept in the order of their sets, the items are left in a few sorted runs.
        let mut items: Vec<Item<'a>> = Vec::with_capacity(2 * largest);
        let mut places = HashMap::with_capacity_and_hasher(2 * largest, Default::default());
        for &(source, weight) in &self.sources {
            source.items().for_each(|(name, score)| {
                let score = zero_if_nan(self.aggregate.weigh(score, weight));
                let at = *places.entry(name).or_insert(items.len());
                match items.get_mut(at) {
                    Some((_, so_far)) => *so_far = self.aggregate.combine(*so_far, score),
                    None => items.push((name, score)),
                }
            });
        }
        items
    }

    fn intersection(&self) -> impl Iterator<Item = Item<'a>> {
        let ((first, weight), aggregate) = (self.sources[0], self.aggregate);
        first.items().filter_map(move |(name, score)| {
            let start = zero_if_nan(aggregate.weigh(score, weight));
            let score = self.sources[1..].iter().try_fold(start, |so_far, &(source, weight)| {
                Some(aggregate.combine(so_far, aggregate.weigh(source.score(&name)?, weight)))
            })?;
            Some((name, score))
        })
    }

    fn difference(&self) -> Vec<Item<'a>> {
        let first = self.sources[0].0;
        // Asking each of many tiny sets about every member would take quadratic time.
        let (tiny, others): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = self.sources[1..]
            .iter()
            .map(|&(source, _)| source)
            .partition(|source| source.len() < first.len() / 2);
        let gathered: HashSet<_> =
            tiny.into_iter().flat_map(Source::items).map(|(name, _)| name).collect();
        let stays = |(name, _): &Item| {
            !gathered.contains(name) && others.iter().all(|other| other.score(name).is_none())
        };
        first.items().filter(stays).collect()
    }
}

fn as_scored<'a>(items: &'a [Item]) -> Vec<Scored<'a>> {
    items.iter().map(|(name, score)| Scored { score: *score, member: name }).collect()
}

#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}
