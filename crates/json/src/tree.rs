//! The second step of a change: making it. The targets must have been found in this tree, since
//! its last change.

use std::mem;

use crate::object::keeper;
use crate::{Json, Number, Object, Placement, Targets};

/// A document that can be changed in place, with a running count of its memory.
#[derive(Clone, Debug)]
pub struct Tree {
    root: Json,
    memory: Tally,
}

#[derive(Clone, Debug)]
struct Tally(usize);

/// A result for each target, or `None` where the target has the wrong type.
type Results<R> = Vec<Option<R>>;

impl From<Json> for Tree {
    fn from(root: Json) -> Self {
        Self { memory: Tally(root.memory_usage()), root }
    }
}

impl Tree {
    pub fn root(&self) -> &Json {
        &self.root
    }

    pub fn memory_usage(&self) -> usize {
        self.memory.0
    }

    pub fn set(&mut self, placement: Placement, mut value: Json) {
        let mut copies_left = placement.targets.locations.len();
        self.place(placement, |target, memory| {
            copies_left -= 1;
            let copy = if copies_left == 0 { mem::take(&mut value) } else { value.clone() };
            memory.replace(target, copy);
        });
    }

    /// Applies an RFC 7396 merge patch.
    pub fn merge(&mut self, placement: Placement, patch: Json) {
        self.place(placement, |target, memory| merge(target, &patch, memory));
    }

    /// What a merge patch makes of a missing value: itself, without its null members.
    pub fn merged_into_nothing(patch: &Json) -> Json {
        let mut tree = Self::from(Json::Null);
        merge(&mut tree.root, patch, &mut tree.memory);
        tree.root
    }

    /// Takes a number or a boolean for each target that is to change.
    pub fn set_scalars(&mut self, targets: &Targets, values: &[Option<Json>]) {
        self.change(targets, |index, target, memory| {
            values[index].clone().map(|value| memory.replace(target, value))
        });
    }

    /// Returns the strings' new lengths in bytes.
    pub fn extend_strings(&mut self, targets: &Targets, suffix: &str) -> Results<usize> {
        self.change(targets, |_, target, memory| {
            let before = target.as_str().map(|_| target.memory_usage())?;
            if let Json::String(text) = target {
                text.push_str(suffix);
            }
            memory.0 += target.memory_usage() - before;
            target.as_str().map(str::len)
        })
    }

    /// Inserts before `index`, or appends without one. Returns the arrays' new lengths.
    pub fn insert(
        &mut self,
        targets: &Targets,
        index: Option<i64>,
        values: &[Json],
    ) -> Results<usize> {
        self.change(targets, |_, target, memory| {
            let Json::Array(items) = target else { return None };
            let position = index.map_or(items.len(), |index| clamped(index, items.len()));
            items.splice(position..position, values.iter().cloned());
            memory.0 += values.iter().map(Json::memory_usage).sum::<usize>();
            Some(items.len())
        })
    }

    /// An index out of range means the nearer end. An empty array gives `Some(None)`.
    pub fn pop(&mut self, targets: &Targets, index: i64) -> Results<Option<Json>> {
        self.change(targets, |_, target, memory| {
            let Json::Array(items) = target else { return None };
            let last = items.len().checked_sub(1);
            let popped = last.map(|last| items.remove(clamped(index, last + 1).min(last)));
            memory.0 -= popped.as_ref().map_or(0, Json::memory_usage);
            Some(popped)
        })
    }

    /// Keeps the elements from `start` to `stop`, both included. Returns the new lengths.
    pub fn trim(&mut self, targets: &Targets, start: i64, stop: i64) -> Results<usize> {
        self.change(targets, |_, target, memory| {
            let Json::Array(items) = target else { return None };
            let end = (clamped(stop, items.len()) + 1).min(items.len());
            let start = clamped(start, items.len()).min(end);
            items.drain(end..).for_each(|item| memory.0 -= item.memory_usage());
            items.drain(..start).for_each(|item| memory.0 -= item.memory_usage());
            Some(items.len())
        })
    }

    /// Empties the containers and zeroes the numbers. Returns how many that changed.
    pub fn clear(&mut self, targets: &Targets) -> usize {
        let mut cleared = 0;
        for location in targets.outermost() {
            let target = self.root.at_mut(location);
            let blank = match target {
                Json::Array(items) if !items.is_empty() => Json::Array(Default::default()),
                Json::Object(object) if !object.is_empty() => Json::Object(Object::default()),
                Json::Number(number) if number.to_f64() != 0.0 => Json::Number(Number::Integer(0)),
                _ => continue,
            };
            self.memory.replace(target, blank);
            cleared += 1;
        }
        cleared
    }

    /// Removes the targets other than the root, and counts those that lay within no other.
    pub fn remove(&mut self, targets: &Targets) -> usize {
        let outermost = targets.outermost();
        let mut places: Vec<_> = outermost.iter().filter_map(|at| at.split_last()).collect();
        // Siblings go together, so that their parent closes its gaps in one pass.
        places.sort_by_key(|&(_, parent)| parent);
        for siblings in places.chunk_by(|a, b| a.1 == b.1).rev() {
            let positions: Vec<_> = siblings.iter().map(|&(&position, _)| position).collect();
            self.memory.remove_children(self.root.at_mut(siblings[0].1), &positions);
        }
        places.len()
    }

    fn place(&mut self, placement: Placement, mut change: impl FnMut(&mut Json, &mut Tally)) {
        self.change(&placement.targets, |_, target, memory| {
            match (&placement.new_member, target) {
                (Some(name), Json::Object(parent)) => change(memory.member(parent, name), memory),
                (_, target) => change(target, memory),
            }
            Some(())
        });
    }

    fn change<R>(
        &mut self,
        targets: &Targets,
        mut change: impl FnMut(usize, &mut Json, &mut Tally) -> Option<R>,
    ) -> Results<R> {
        let mut results: Results<R> = targets.locations.iter().map(|_| None).collect();
        for &index in &targets.inside_out {
            let target = self.root.at_mut(&targets.locations[index]);
            results[index] = change(index, target, &mut self.memory);
            target.shrink_if_sparse();
        }
        results
    }
}

impl Tally {
    fn replace(&mut self, target: &mut Json, value: Json) {
        self.0 = self.0 + value.memory_usage() - target.memory_usage();
        *target = value;
    }

    /// Adds the member as a null if it is missing.
    fn member<'a>(&mut self, object: &'a mut Object, name: &str) -> &'a mut Json {
        if object.get(name).is_none() {
            self.0 += Json::Null.memory_as_member(name);
        }
        object.entry(name.into())
    }

    /// Takes ascending positions.
    fn remove_children(&mut self, parent: &mut Json, positions: &[usize]) {
        match parent {
            Json::Array(items) => {
                self.0 -= positions.iter().map(|&at| items[at].memory_usage()).sum::<usize>();
                let mut keep = keeper(positions);
                match positions {
                    &[only] => drop(items.remove(only)),
                    _ => items.retain(|_| keep()),
                }
            }
            Json::Object(object) => {
                let members = positions.iter().filter_map(|&at| object.member(at));
                self.0 -= members.map(|(name, value)| value.memory_as_member(name)).sum::<usize>();
                object.remove_all(positions);
            }
            _ => unreachable!("only containers have children"),
        }
        parent.shrink_if_sparse();
    }
}

fn merge(target: &mut Json, patch: &Json, memory: &mut Tally) {
    let Json::Object(members) = patch else { return memory.replace(target, patch.clone()) };
    let Json::Object(object) = target else {
        memory.replace(target, Json::Object(Object::default()));
        return merge(target, patch, memory);
    };
    let mut removed = Vec::new();
    for (name, value) in members.iter() {
        match value {
            Json::Null => removed.extend(object.position(name)),
            _ => merge(memory.member(object, name), value, memory),
        }
    }
    removed.sort_unstable();
    memory.remove_children(target, &removed);
}

/// The position from 0 to `len` that is nearest to an index, which counts back if it is negative.
pub fn clamped(index: i64, len: usize) -> usize {
    let distance = index.unsigned_abs().min(len as u64) as usize;
    if index < 0 { len - distance } else { distance }
}
