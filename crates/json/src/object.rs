//! An object's members, in the order in which they were first written.

use compact_str::CompactString;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use thin_vec::ThinVec;

use crate::Json;

/// Up to here, comparing every name is as quick as hashing one.
const MAX_LISTED: usize = 16;

#[derive(Clone, Debug)]
pub struct Object(Members);

#[derive(Clone, Debug)]
enum Members {
    Listed(ThinVec<(CompactString, Json)>),
    Indexed(Box<IndexMap<CompactString, Json, RandomState>>),
}

impl Object {
    pub fn len(&self) -> usize {
        match &self.0 {
            Members::Listed(list) => list.len(),
            Members::Indexed(map) => map.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        (0..).map_while(|position| self.member(position))
    }

    pub(crate) fn member(&self, position: usize) -> Option<(&str, &Json)> {
        match &self.0 {
            Members::Listed(list) => list.get(position).map(|(name, value)| (&**name, value)),
            Members::Indexed(map) => map.get_index(position).map(|(name, value)| (&**name, value)),
        }
    }

    pub(crate) fn value_mut(&mut self, position: usize) -> Option<&mut Json> {
        match &mut self.0 {
            Members::Listed(list) => list.get_mut(position).map(|(_, value)| value),
            Members::Indexed(map) => map.get_index_mut(position).map(|(_, value)| value),
        }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        match &self.0 {
            Members::Listed(list) => list.iter().position(|(other, _)| other == name),
            Members::Indexed(map) => map.get_index_of(name),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Json> {
        self.member(self.position(name)?).map(|(_, value)| value)
    }

    /// The member of this name, which is added as a null if it is missing.
    pub(crate) fn entry(&mut self, name: CompactString) -> &mut Json {
        if let Members::Listed(list) = &mut self.0
            && list.len() == MAX_LISTED
            && list.iter().all(|(other, _)| *other != name)
        {
            self.0 = Members::Indexed(Box::new(list.drain(..).collect()));
        }
        match &mut self.0 {
            Members::Listed(list) => {
                let found = list.iter().position(|(other, _)| *other == name);
                let position = found.unwrap_or(list.len());
                if found.is_none() {
                    list.push((name, Json::Null));
                }
                &mut list[position].1
            }
            Members::Indexed(map) => map.entry(name).or_default(),
        }
    }

    /// Takes ascending positions, and moves each remaining member at most once.
    pub(crate) fn remove_all(&mut self, positions: &[usize]) {
        let mut keep = keeper(positions);
        match (&mut self.0, positions) {
            (_, []) => {}
            (Members::Listed(list), _) => list.retain(|_| keep()),
            (Members::Indexed(map), &[only]) => drop(map.shift_remove_index(only)),
            (Members::Indexed(map), _) => map.retain(|_, _| keep()),
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        match &self.0 {
            Members::Listed(list) => list.capacity(),
            Members::Indexed(map) => map.capacity(),
        }
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        match &mut self.0 {
            Members::Listed(list) => list.shrink_to_fit(),
            Members::Indexed(map) => map.shrink_to_fit(),
        }
    }
}

/// Says of each position in turn, from 0, whether it is missing from these ascending ones.
pub(crate) fn keeper(removed: &[usize]) -> impl FnMut() -> bool {
    let (mut removed, mut positions) = (removed.iter().copied().peekable(), 0..);
    move || {
        let position = positions.next();
        removed.next_if(|&next| Some(next) == position).is_none()
    }
}

impl Default for Object {
    fn default() -> Self {
        Self(Members::Listed(ThinVec::new()))
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}
