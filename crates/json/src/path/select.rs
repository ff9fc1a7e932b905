//! Finds what a path matches, in the order of RFC 9535, paying for each step.

use either::Either;
use jsonpath_rust::parser::model::{Segment, Selector};
use smallvec::SmallVec;

use super::Path;
use crate::value::text_size;
use crate::{Json, JsonError, Query};

/// The position of each child on the way from the root to a value.
pub(crate) type Location = SmallVec<[usize; 4]>;

/// What a walk keeps of its matches.
#[derive(Default)]
struct Walk<'doc> {
    here: Location,
    values: SmallVec<[&'doc Json; 4]>,
    locations: Option<Vec<Location>>,
}

type Walked = Result<(), JsonError>;

impl<'doc> Query<'doc, '_> {
    pub fn select(&mut self, path: &Path) -> Result<SmallVec<[&'doc Json; 4]>, JsonError> {
        self.select_from(self.root(), path.segments())
    }

    pub(super) fn select_from(
        &mut self,
        start: &'doc Json,
        segments: &[Segment],
    ) -> Result<SmallVec<[&'doc Json; 4]>, JsonError> {
        let mut walk = Walk::default();
        self.follow(start, segments, &mut walk)?;
        Ok(walk.values)
    }

    pub(crate) fn locate(&mut self, segments: &[Segment]) -> Result<Vec<Location>, JsonError> {
        let mut walk = Walk { locations: Some(Vec::new()), ..Walk::default() };
        self.follow(self.root(), segments, &mut walk)?;
        Ok(walk.locations.unwrap_or_default())
    }

    fn follow(&mut self, value: &'doc Json, segments: &[Segment], walk: &mut Walk<'doc>) -> Walked {
        if let Some((segment, rest)) = segments.split_first() {
            return self.apply(value, segment, rest, walk);
        }
        match &mut walk.locations {
            Some(locations) => {
                self.spend(walk.here.len() as u64)?;
                locations.push(walk.here.clone());
            }
            None => walk.values.push(value),
        }
        Ok(())
    }

    fn apply(
        &mut self,
        value: &'doc Json,
        segment: &Segment,
        rest: &[Segment],
        walk: &mut Walk<'doc>,
    ) -> Walked {
        match segment {
            Segment::Selector(selector) => self.pick(value, selector, rest, walk),
            Segment::Selectors(selectors) => {
                selectors.iter().try_for_each(|selector| self.pick(value, selector, rest, walk))
            }
            Segment::Descendant(inner) => {
                self.apply(value, inner, rest, walk)?;
                for (position, child) in value.children().enumerate() {
                    self.spend(1)?;
                    if child.child_count().is_some() {
                        walk.here.push(position);
                        self.apply(child, segment, rest, walk)?;
                        walk.here.pop();
                    }
                }
                Ok(())
            }
        }
    }

    fn pick(
        &mut self,
        parent: &'doc Json,
        selector: &Selector,
        rest: &[Segment],
        walk: &mut Walk<'doc>,
    ) -> Walked {
        self.spend(1)?;
        let array_len = parent.as_array().map_or(0, <[Json]>::len);
        let at_most_one = |position: Option<usize>| position.map_or(0..0, |at| at..at + 1);
        let positions = match selector {
            Selector::Name(name) => Either::Left(at_most_one(self.position_of(name, parent)?)),
            Selector::Index(index) => Either::Left(at_most_one(position_at(*index, array_len))),
            Selector::Wildcard | Selector::Filter(_) => {
                Either::Left(0..parent.child_count().unwrap_or(0))
            }
            Selector::Slice(start, end, step) => {
                Either::Right(slice(*start, *end, step.unwrap_or(1), array_len))
            }
        };
        for (position, child) in positions.filter_map(|at| Some((at, parent.child(at)?))) {
            self.spend(1)?;
            if let Selector::Filter(filter) = selector
                && !self.passes(child, filter)?
            {
                continue;
            }
            walk.here.push(position);
            self.follow(child, rest, walk)?;
            walk.here.pop();
        }
        Ok(())
    }

    pub(super) fn position_of(
        &mut self,
        name: &str,
        parent: &Json,
    ) -> Result<Option<usize>, JsonError> {
        self.spend(text_size(name.len()))?;
        Ok(parent.as_object().and_then(|object| object.position(name)))
    }
}

/// A negative index counts from the end.
pub(super) fn position_at(index: i64, len: usize) -> Option<usize> {
    usize::try_from(from_start(index, len as i64)).ok().filter(|&position| position < len)
}

fn from_start(index: i64, len: i64) -> i64 {
    if index < 0 { index + len } else { index }
}

fn slice(
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    len: usize,
) -> impl Iterator<Item = usize> {
    let len = len as i64;
    let (first, last) = if step < 0 { (len - 1, -1) } else { (0, len) };
    let bound = |index| from_start(index, len).clamp(first.min(last), first.max(last));
    let (start, end) = (start.map_or(first, bound), end.map_or(last, bound));
    std::iter::successors(Some(start), move |position| position.checked_add(step))
        .take_while(move |position| (end - position).signum() * step.signum() > 0)
        .map(|position| position as usize)
}
