//! A JSON value as a tree.

use compact_str::CompactString;
use thin_vec::ThinVec;

use crate::{Number, Object};

/// Three words wide, with strings of up to 24 bytes inline. `==` tells 1 from 1.0.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(CompactString),
    Array(ThinVec<Json>),
    Object(Object),
}

const _: () = assert!(size_of::<Json>() == 24);

impl Json {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(Number::Float(_)) => "number",
            Self::Number(_) => "integer",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_number(&self) -> Option<Number> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Json]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The number of elements or members, if this is an array or an object.
    pub fn child_count(&self) -> Option<usize> {
        self.as_array().map(<[Json]>::len).or_else(|| self.as_object().map(Object::len))
    }

    pub(crate) fn child(&self, position: usize) -> Option<&Json> {
        match self {
            Self::Array(items) => items.get(position),
            Self::Object(object) => object.member(position).map(|(_, value)| value),
            _ => None,
        }
    }

    pub(crate) fn child_mut(&mut self, position: usize) -> Option<&mut Json> {
        match self {
            Self::Array(items) => items.get_mut(position),
            Self::Object(object) => object.value_mut(position),
            _ => None,
        }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Json> {
        (0..).map_while(|position| self.child(position))
    }

    /// How many arrays and objects nest here. A scalar has none.
    pub fn depth(&self) -> usize {
        self.child_count().map_or(0, |_| 1 + self.children().map(Self::depth).max().unwrap_or(0))
    }

    /// The steps that it takes to read or copy this value.
    pub fn size(&self) -> u64 {
        1 + match self {
            Self::String(text) => text_size(text.len()),
            Self::Object(object) => {
                object.iter().map(|(name, value)| text_size(name.len()) + value.size()).sum()
            }
            _ => self.children().map(Self::size).sum(),
        }
    }

    /// The bytes that this value takes in a tree, without the spare room of its containers.
    pub fn memory_usage(&self) -> usize {
        match self {
            Self::String(text) => text_memory(text.len()),
            Self::Object(object) => {
                let members = object.iter().map(|(name, value)| value.memory_as_member(name));
                size_of::<Self>() + members.sum::<usize>()
            }
            _ => size_of::<Self>() + self.children().map(Self::memory_usage).sum::<usize>(),
        }
    }

    pub(crate) fn memory_as_member(&self, name: &str) -> usize {
        text_memory(name.len()) + self.memory_usage()
    }

    /// Gives back the room of a container that has lost most of its children.
    pub(crate) fn shrink_if_sparse(&mut self) {
        match self {
            Self::Array(items) if items.len() < items.capacity() / 4 => items.shrink_to_fit(),
            Self::Object(object) if object.len() < object.capacity() / 4 => object.shrink_to_fit(),
            _ => {}
        }
    }
}

/// The steps that it takes to read or copy so many bytes.
pub(crate) fn text_size(len: usize) -> u64 {
    len as u64 / 8
}

fn text_memory(len: usize) -> usize {
    let inline = size_of::<CompactString>();
    if len > inline { inline + len } else { inline }
}
