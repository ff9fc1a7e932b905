//! A parsed request: one flat vector of nodes, whose strings borrow the body.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::{Json, Object};
use crate::error::{Error, Fault, Result};

/// Enough for the deepest item, at two levels of JSON for each of its own, inside any request.
const MAX_DEPTH: usize = 96;

pub struct Tape<'a> {
    nodes: Vec<Node<'a>>,
    depth: usize,
}

/// A list is followed by its elements, and an object by its names and values in turn. `span`
/// counts the node and all that it holds.
#[derive(Debug)]
pub(super) enum Node<'a> {
    Null,
    Flag(bool),
    Integer(i64),
    Decimal(f64),
    Text(Cow<'a, str>),
    List { len: usize, span: usize },
    Object { len: usize, span: usize },
}

impl<'a> Tape<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Tape<'a>> {
        let malformed = |cause: &dyn fmt::Display| Fault::Serialization.saying(cause.to_string());
        let text = std::str::from_utf8(body).map_err(|error| malformed(&error))?;
        let mut tape = Tape { nodes: Vec::with_capacity((body.len() / 6).min(4096)), depth: 0 };
        let mut parser = serde_json::Deserializer::from_str(text);
        match (&mut tape).deserialize(&mut parser).and_then(|()| parser.end()) {
            Ok(()) => Ok(tape),
            Err(_) if tape.depth > MAX_DEPTH => Err(Error::nested_too_deeply()),
            Err(error) => Err(malformed(&error)),
        }
    }

    pub fn root(&self) -> Result<Object<'_>> {
        Json::first_of(&self.nodes).object()
    }

    fn push<E>(&mut self, node: Node<'a>) -> std::result::Result<(), E> {
        self.nodes.push(node);
        Ok(())
    }

    /// Reserves the place of a list or an object, whose length is not yet known.
    fn enter<E: de::Error>(&mut self) -> std::result::Result<usize, E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(E::custom("nested too deeply"));
        }
        self.nodes.push(Node::Null);
        Ok(self.nodes.len() - 1)
    }
}

impl<'a> DeserializeSeed<'a> for &mut Tape<'a> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'a>>(self, from: D) -> std::result::Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Tape<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> std::result::Result<(), E> {
        self.push(Node::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> std::result::Result<(), E> {
        self.push(Node::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> std::result::Result<(), E> {
        self.push(Node::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> std::result::Result<(), E> {
        self.push(Node::Integer(i64::try_from(number).unwrap_or(i64::MAX)))
    }

    fn visit_f64<E>(self, number: f64) -> std::result::Result<(), E> {
        self.push(Node::Decimal(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> std::result::Result<(), E> {
        self.push(Node::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<(), E> {
        self.push(Node::Text(Cow::Owned(text.into())))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> std::result::Result<(), A::Error> {
        let (at, mut len) = (self.enter::<A::Error>()?, 0);
        while list.next_element_seed(&mut *self)?.is_some() {
            len += 1;
        }
        self.nodes[at] = Node::List { len, span: self.nodes.len() - at };
        self.depth -= 1;
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> std::result::Result<(), A::Error> {
        let (at, mut len) = (self.enter::<A::Error>()?, 0);
        while object.next_key_seed(&mut *self)?.is_some() {
            object.next_value_seed(&mut *self)?;
            len += 1;
        }
        self.nodes[at] = Node::Object { len, span: self.nodes.len() - at };
        self.depth -= 1;
        Ok(())
    }
}
