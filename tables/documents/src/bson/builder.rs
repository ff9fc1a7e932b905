//! Writes documents and arrays, nested ones included, straight into one buffer.

use std::mem;

use super::{Doc, Document, Element, Value, tag};

/// A small document: `doc! { "ok": 1.0, "n": count }`.
#[macro_export]
macro_rules! doc {
    () => { $crate::Document::default() };
    ($($name:tt: $value:expr),+ $(,)?) => {{
        let mut builder = $crate::Builder::new();
        $(builder.push($name, $value);)+
        builder.finish()
    }};
}

#[derive(Clone)]
pub struct Builder {
    bytes: Vec<u8>,
    start: usize,
}

impl Builder {
    pub fn new() -> Builder {
        Builder::with_capacity(128)
    }

    pub fn with_capacity(bytes: usize) -> Builder {
        Builder::append_to(Vec::with_capacity(bytes))
    }

    /// Starts a document after what `bytes` holds. [`Builder::into_bytes`] gives all of it back.
    pub fn append_to(mut bytes: Vec<u8>) -> Builder {
        let start = bytes.len();
        bytes.extend_from_slice(&[0; 4]);
        Builder { bytes, start }
    }

    /// Adds a field, unless the value is missing. The name must hold no zero byte.
    #[inline]
    pub fn push<'a>(&mut self, name: &str, value: impl Into<Value<'a>>) -> &mut Builder {
        self.push_value(name, value.into());
        self
    }

    fn push_value(&mut self, name: &str, value: Value) {
        if !value.is_missing() {
            self.header(value.tag(), name.as_bytes());
            value.encode(&mut |piece| self.bytes.extend_from_slice(piece));
        }
    }

    /// Copies a field without decoding it.
    #[inline]
    pub fn copy(&mut self, element: Element) {
        self.header(element.tag, element.name);
        self.bytes.extend_from_slice(element.payload);
    }

    pub fn extend(&mut self, fields: Doc) -> &mut Builder {
        self.bytes.extend_from_slice(fields.body());
        self
    }

    pub fn document<T>(&mut self, name: &str, fill: impl FnOnce(&mut Builder) -> T) -> T {
        let mut inner = self.open(tag::DOCUMENT, name);
        let result = fill(&mut inner);
        self.bytes = inner.into_bytes();
        result
    }

    pub fn array<T>(&mut self, name: &str, fill: impl FnOnce(&mut ArrayBuilder) -> T) -> T {
        let mut inner = ArrayBuilder { fields: self.open(tag::ARRAY, name), count: 0 };
        let result = fill(&mut inner);
        self.bytes = inner.fields.into_bytes();
        result
    }

    fn open(&mut self, tag: u8, name: &str) -> Builder {
        self.header(tag, name.as_bytes());
        Builder::append_to(mem::take(&mut self.bytes))
    }

    #[inline]
    fn header(&mut self, tag: u8, name: &[u8]) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(name);
        self.bytes.push(0);
    }

    /// The bytes of this document so far.
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 4
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.push(0);
        let length = (self.len() as u32).to_le_bytes();
        self.bytes[self.start..][..4].copy_from_slice(&length);
        self.bytes
    }

    pub fn finish(self) -> Document {
        let start = self.start;
        let mut bytes = self.into_bytes();
        bytes.drain(..start);
        Document::trusted(bytes)
    }
}

impl Default for Builder {
    fn default() -> Builder {
        Builder::new()
    }
}

#[derive(Clone, Default)]
pub struct ArrayBuilder {
    fields: Builder,
    count: usize,
}

impl ArrayBuilder {
    pub fn new() -> ArrayBuilder {
        ArrayBuilder::default()
    }

    /// Adds an element. An array has no gaps, so a missing value becomes null.
    pub fn push<'a>(&mut self, value: impl Into<Value<'a>>) -> &mut ArrayBuilder {
        self.next(|fields, name| fields.push_value(name, value.into().or(Value::Null)));
        self
    }

    pub fn document<T>(&mut self, fill: impl FnOnce(&mut Builder) -> T) -> T {
        self.next(|fields, name| fields.document(name, fill))
    }

    pub fn array<T>(&mut self, fill: impl FnOnce(&mut ArrayBuilder) -> T) -> T {
        self.next(|fields, name| fields.array(name, fill))
    }

    /// Lets `write` add exactly one field, under the name given.
    pub(crate) fn next<T>(&mut self, write: impl FnOnce(&mut Builder, &str) -> T) -> T {
        self.count += 1;
        write(&mut self.fields, itoa::Buffer::new().format(self.count - 1))
    }

    /// The bytes of this array so far.
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn finish(self) -> Document {
        self.fields.finish()
    }
}

impl<'a, T: Into<Value<'a>>> Extend<T> for ArrayBuilder {
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        for value in values {
            self.push(value);
        }
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for ArrayBuilder {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> ArrayBuilder {
        let mut array = ArrayBuilder::new();
        array.extend(values);
        array
    }
}
