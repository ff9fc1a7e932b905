//! The first step of a change: finding and checking all its places. Only this step can fail, so a
//! change is made everywhere or nowhere.

use compact_str::CompactString;

use crate::path::{Location, Step};
use crate::value::text_size;
use crate::{Json, JsonError, MAX_DEPTH, Path, Query};

/// The values that a path matched, each once, in the order of their first match.
pub struct Targets {
    pub(crate) locations: Vec<Location>,
    /// Indexes of `locations`. Each value comes before its parent and its earlier siblings, so
    /// that a change never moves a value that is still to be changed.
    pub(crate) inside_out: Vec<usize>,
}

/// NX and XX.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Always,
    IfAbsent,
    IfPresent,
}

/// Where JSON.SET or JSON.MERGE puts its value.
pub struct Placement {
    pub(crate) targets: Targets,
    /// If the value is to be added, its name. The target is then the object that gains it.
    pub(crate) new_member: Option<CompactString>,
}

impl Query<'_, '_> {
    pub fn targets(&mut self, path: &Path) -> Result<Targets, JsonError> {
        self.locate(path.segments()).map(Targets::new)
    }

    /// The targets, of which each array may gain these values. `index` is as for [`Tree::insert`].
    ///
    /// [`Tree::insert`]: crate::Tree::insert
    pub fn targets_to_insert(
        &mut self,
        path: &Path,
        index: Option<i64>,
        values: &[Json],
    ) -> Result<Targets, JsonError> {
        let (targets, root) = (self.targets(path)?, self.root());
        let mut levels = Vec::new();
        for location in &targets.locations {
            let Some(items) = root.at(location).as_array() else { continue };
            if index.is_some_and(|index| index.unsigned_abs() > items.len() as u64) {
                return Err(JsonError::OutOfBounds);
            }
            levels.push(location.len() + 1);
        }
        self.check_copies(levels.into_iter(), values)?;
        Ok(targets)
    }

    /// The targets, of which each string may gain this suffix.
    pub fn targets_to_extend(&mut self, path: &Path, suffix: &str) -> Result<Targets, JsonError> {
        let targets = self.targets(path)?;
        let copies = targets.values(self.root()).filter_map(Json::as_str).skip(1).count();
        self.spend(text_size(suffix.len()).saturating_mul(copies as u64))?;
        Ok(targets)
    }

    /// `None` means that there is no place for the value, or that the condition does not hold.
    pub fn placement(
        &mut self,
        path: &Path,
        value: &Json,
        condition: Condition,
    ) -> Result<Option<Placement>, JsonError> {
        let targets = self.targets(path)?;
        let placement = match (targets.locations.is_empty(), condition) {
            (true, Condition::IfPresent) | (false, Condition::IfAbsent) => None,
            (true, _) => self.new_member(path)?,
            (false, _) => Some(Placement { targets, new_member: None }),
        };
        if let Some(Placement { targets, new_member }) = &placement {
            let below = usize::from(new_member.is_some());
            let levels = targets.locations.iter().map(|location| location.len() + below);
            self.check_copies(levels, std::slice::from_ref(value))?;
        }
        Ok(placement)
    }

    fn new_member(&mut self, path: &Path) -> Result<Option<Placement>, JsonError> {
        let (to_parent, last) = path.split_static().ok_or(JsonError::NotStatic)?;
        let targets = Targets::new(self.locate(to_parent)?);
        let parent = targets.values(self.root()).next();
        match (parent, last) {
            (Some(Json::Object(_)), Step::Name(name)) => {
                Ok(Some(Placement { targets, new_member: Some(name.into()) }))
            }
            (Some(Json::Array(_)), Step::Index) => Err(JsonError::OutOfBounds),
            _ => Ok(None),
        }
    }

    /// `levels` has, for each copy of the values, how many containers will enclose it.
    fn check_copies(
        &mut self,
        levels: impl Iterator<Item = usize>,
        values: &[Json],
    ) -> Result<(), JsonError> {
        let depth = values.iter().map(Json::depth).max().unwrap_or(0);
        let size = values.iter().map(Json::size).sum();
        for (copy, level) in levels.enumerate() {
            if level + depth > MAX_DEPTH {
                return Err(JsonError::TooDeep);
            }
            // The client sent the first copy.
            self.spend(if copy == 0 { 0 } else { size })?;
        }
        Ok(())
    }
}

impl Targets {
    fn new(mut locations: Vec<Location>) -> Self {
        let mut inside_out = descending_order(&locations);
        inside_out.dedup_by_key(|index| &locations[*index]);
        if inside_out.len() < locations.len() {
            inside_out.sort_unstable();
            locations = inside_out.iter().map(|&index| locations[index].clone()).collect();
            inside_out = descending_order(&locations);
        }
        Self { locations, inside_out }
    }

    pub fn values<'a>(&self, root: &'a Json) -> impl Iterator<Item = &'a Json> {
        self.locations.iter().map(|location| root.at(location))
    }

    /// The targets that lie within no other, in the document's order.
    pub(crate) fn outermost(&self) -> Vec<&[usize]> {
        let in_order = self.inside_out.iter().rev().map(|&index| &*self.locations[index]);
        let mut outermost: Vec<_> = in_order.collect();
        outermost.dedup_by(|later, earlier| later.starts_with(earlier));
        outermost
    }
}

/// The sort is stable, so of equal locations the first match comes first.
fn descending_order(locations: &[Location]) -> Vec<usize> {
    let mut order: Vec<_> = (0..locations.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(&locations[index]));
    order
}

const FOUND_HERE: &str = "the location was found in this tree";

impl Json {
    fn at(&self, location: &[usize]) -> &Json {
        location.iter().try_fold(self, |parent, &at| parent.child(at)).expect(FOUND_HERE)
    }

    pub(crate) fn at_mut(&mut self, location: &[usize]) -> &mut Json {
        location.iter().try_fold(self, |parent, &at| parent.child_mut(at)).expect(FOUND_HERE)
    }
}
