//! Documents, and the walk over their elements.

use super::{Value, tag};

/// A borrowed document or array.
///
/// Reading never panics, whatever the bytes: a malformed document merely ends early.
/// Equality is that of the bytes; [`crate::compare`] gives MongoDB's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Doc<'a>(&'a [u8]);

impl<'a> Doc<'a> {
    pub const EMPTY: Doc<'static> = Doc(&[5, 0, 0, 0, 0]);

    /// For bytes that have passed [`Doc::validate`] before, or that a builder wrote.
    #[inline]
    pub fn trusted(bytes: &'a [u8]) -> Doc<'a> {
        Doc(bytes)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The elements, without the length before them and the zero after.
    #[inline]
    pub(super) fn body(self) -> &'a [u8] {
        self.0.get(4..self.0.len().saturating_sub(1)).unwrap_or_default()
    }

    #[inline]
    pub fn elements(self) -> Elements<'a> {
        Elements(self.body())
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        self.elements().map(|element| (element.name(), element.value()))
    }

    #[inline]
    pub fn values(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.elements().map(Element::value)
    }

    /// The first field of this name.
    pub fn get(self, name: &str) -> Value<'a> {
        let found = self.elements().find(|element| element.is_named(name));
        found.map_or(Value::Missing, Element::value)
    }

    pub fn has(self, name: &str) -> bool {
        self.elements().any(|element| element.is_named(name))
    }

    pub fn at(self, index: usize) -> Value<'a> {
        self.elements().nth(index).map_or(Value::Missing, Element::value)
    }

    /// For a walk that cannot keep a borrow: the value at a byte offset, and the next offset.
    pub(crate) fn value_at_offset(self, offset: usize) -> Option<(Value<'a>, usize)> {
        let mut elements = Elements(self.body().get(offset..)?);
        Some((elements.next()?.value(), self.body().len() - elements.0.len()))
    }

    pub fn first(self) -> Option<(&'a str, Value<'a>)> {
        self.iter().next()
    }

    pub fn is_empty(self) -> bool {
        self.0.len() <= 5
    }

    pub fn count(self) -> usize {
        self.elements().count()
    }

    /// One for a document that holds no document or array.
    pub fn depth(self) -> usize {
        // Not recursive, since this is the check that protects recursion elsewhere.
        let mut open = smallvec::SmallVec::<[_; 8]>::from_elem(self.elements(), 1);
        let mut deepest = 1;
        while let Some(elements) = open.last_mut() {
            match elements.next().map(Element::container) {
                Some(Some(inner)) => open.push(inner.elements()),
                Some(None) => {}
                None => _ = open.pop(),
            }
            deepest = deepest.max(open.len());
        }
        deepest
    }

    /// Free for small documents: each level takes at least seven bytes.
    pub fn is_deeper_than(self, limit: usize) -> bool {
        self.0.len() > 7 * limit && self.depth() > limit
    }

    pub fn to_owned(self) -> Document {
        Document(self.0.to_vec())
    }
}

/// A field whose name and value are decoded only when asked for.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub(super) tag: u8,
    pub(super) name: &'a [u8],
    pub(super) payload: &'a [u8],
}

impl<'a> Element<'a> {
    #[inline]
    pub fn name(self) -> &'a str {
        str::from_utf8(self.name).unwrap_or_default()
    }

    #[inline]
    pub fn name_bytes(self) -> &'a [u8] {
        self.name
    }

    #[inline]
    pub fn is_named(self, name: &str) -> bool {
        let name = name.as_bytes();
        // The first byte settles most comparisons without a call to memcmp.
        self.name.len() == name.len() && self.name.first() == name.first() && self.name == name
    }

    #[inline]
    pub fn value(self) -> Value<'a> {
        Value::decode(self.tag, self.payload)
    }

    fn container(self) -> Option<Doc<'a>> {
        matches!(self.tag, tag::DOCUMENT | tag::ARRAY).then_some(Doc(self.payload))
    }
}

#[derive(Clone)]
pub struct Elements<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        let (&tag, rest) = self.0.split_first()?;
        let name_length = c_string_length(rest)?;
        let (name, rest) = (rest.get(..name_length)?, rest.get(name_length + 1..)?);
        let (payload, rest) = rest.split_at_checked(payload_length(tag, rest)?)?;
        self.0 = rest;
        Some(Element { tag, name, payload })
    }
}

/// Names are short, so one word usually holds the terminator.
#[inline(always)]
fn c_string_length(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let mut at = 0;
    while let Some(word) = bytes.get(at..)?.first_chunk() {
        let word = u64::from_le_bytes(*word);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes.get(at..)?.iter().position(|&byte| byte == 0)?)
}

#[inline(always)]
pub(super) fn declared_length(bytes: &[u8]) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()
}

#[inline(always)]
fn payload_length(tag: u8, rest: &[u8]) -> Option<usize> {
    Some(match tag {
        tag::DOUBLE | tag::DATE | tag::TIMESTAMP | tag::LONG => 8,
        tag::INT => 4,
        tag::STRING | tag::CODE | tag::SYMBOL => declared_length(rest)? + 4,
        tag::DOCUMENT | tag::ARRAY | tag::CODE_WITH_SCOPE => declared_length(rest)?,
        tag::OBJECT_ID => 12,
        tag::BOOL => 1,
        tag::NULL | tag::UNDEFINED | tag::MIN_KEY | tag::MAX_KEY => 0,
        tag::BINARY => declared_length(rest)? + 5,
        tag::DECIMAL => 16,
        tag::DB_POINTER => declared_length(rest)? + 16,
        tag::REGEX => {
            let pattern = memchr::memchr(0, rest)? + 1;
            pattern + memchr::memchr(0, rest.get(pattern..)?)? + 1
        }
        _ => return None,
    })
}

/// An owned document or array.
#[derive(Clone, PartialEq, Eq)]
pub struct Document(Vec<u8>);

impl Document {
    /// See [`Doc::trusted`].
    #[inline]
    pub fn trusted(bytes: Vec<u8>) -> Document {
        Document(bytes)
    }

    #[inline]
    pub fn as_doc(&self) -> Doc<'_> {
        Doc(&self.0)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Default for Document {
    fn default() -> Document {
        Doc::EMPTY.to_owned()
    }
}
