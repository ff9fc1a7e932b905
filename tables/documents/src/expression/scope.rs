//! What an expression sees while it is evaluated, and where it puts what it makes.

use bumpalo::Bump;

use super::push_checked;
use crate::limits::{self, MAX_VALUE_BYTES};
use crate::{ArrayBuilder, Builder, Context, Doc, Meta, Part, Result, Value, code, fail};

/// All the values that one document's evaluation may have alive.
const MAX_ARENA_BYTES: usize = 4 * MAX_VALUE_BYTES;

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub root: Doc<'a>,
    pub meta: &'a Meta,
    pub context: &'a Context,
    arena: &'a Bump,
    locals: Option<&'a Local<'a>>,
}

struct Local<'a> {
    value: Value<'a>,
    outer: Option<&'a Local<'a>>,
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn new(root: Doc<'a>, meta: &'a Meta, arena: &'a Bump, context: &'a Context) -> Scope<'a> {
        Scope { root, meta, context, arena, locals: None }
    }

    /// The same scope on another arena, so that a loop can free each step's values.
    pub(super) fn on(&self, arena: &'a Bump) -> Scope<'a> {
        Scope { arena, ..*self }
    }

    pub fn with(&self, value: Value<'a>) -> &'a Scope<'a> {
        let local = self.arena.alloc(Local { value, outer: self.locals });
        self.arena.alloc(Scope { locals: Some(local), ..*self })
    }

    pub(super) fn local(&self, age: usize) -> Value<'a> {
        let found = std::iter::successors(self.locals, |local| local.outer).nth(age);
        found.map_or(Value::Missing, |local| local.value)
    }

    /// A path through an array gives the array of what each document in it has there.
    #[inline]
    pub(super) fn follow(&self, mut value: Value<'a>, mut parts: &[Part]) -> Result<Value<'a>> {
        while let Some((part, rest)) = parts.split_first() {
            value = match value {
                Value::Document(doc) => doc.get(&part.name),
                Value::Array(array) => return self.follow_each(array, parts),
                _ => return Ok(Value::Missing),
            };
            parts = rest;
        }
        Ok(value)
    }

    fn follow_each(&self, array: Doc<'a>, parts: &[Part]) -> Result<Value<'a>> {
        let documents = array.values().filter(|item| item.as_document().is_some());
        let found = documents.map(|item| self.follow(item, parts));
        self.collect(found.filter(|value| !matches!(value, Ok(Value::Missing))))
    }

    fn reserve(&self, bytes: usize) -> Result<()> {
        limits::check_size(bytes)?;
        if self.arena.allocated_bytes() + bytes > MAX_ARENA_BYTES {
            fail!(code::EXCEEDED_MEMORY_LIMIT, "An expression needs over {MAX_ARENA_BYTES} bytes");
        }
        Ok(())
    }

    pub fn bytes(&self, bytes: &[u8]) -> Result<&'a [u8]> {
        self.reserve(bytes.len())?;
        Ok(self.arena.alloc_slice_copy(bytes))
    }

    pub fn string(&self, text: &str) -> Result<Value<'a>> {
        limits::check_string(text.len())?;
        self.reserve(text.len())?;
        Ok(Value::String(self.arena.alloc_str(text)))
    }

    pub fn document(&self, fields: Builder) -> Result<Value<'a>> {
        let document = limits::intermediate(fields.finish())?;
        Ok(Value::Document(Doc::trusted(self.bytes(document.bytes())?)))
    }

    pub fn array(&self, items: ArrayBuilder) -> Result<Value<'a>> {
        let array = limits::intermediate(items.finish())?;
        Ok(Value::Array(Doc::trusted(self.bytes(array.bytes())?)))
    }

    pub fn collect<'v>(
        &self,
        items: impl IntoIterator<Item = Result<Value<'v>>>,
    ) -> Result<Value<'a>> {
        let mut array = ArrayBuilder::new();
        items.into_iter().try_for_each(|item| push_checked(&mut array, item?))?;
        self.array(array)
    }

    pub fn list<'v>(&self, items: impl IntoIterator<Item = Value<'v>>) -> Result<Value<'a>> {
        self.collect(items.into_iter().map(Ok))
    }

    /// Copies a value into the arena.
    pub fn keep(&self, value: Value) -> Result<Value<'a>> {
        self.reserve(value.size())?;
        let mut payload = bumpalo::collections::Vec::with_capacity_in(value.size(), self.arena);
        value.encode(&mut |piece| payload.extend_from_slice_copy(piece));
        Ok(Value::decode(value.tag(), payload.into_bump_slice()))
    }
}
