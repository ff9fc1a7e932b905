//! Dotted paths, and how queries follow them through arrays.

use std::fmt;

use crate::{Builder, Doc, Document, MAX_DEPTH, Result, Value, code, fail};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    text: Box<str>,
    parts: Box<[Part]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: Box<str>,
    /// Set if the name can also be a position in an array.
    pub index: Option<usize>,
}

impl Part {
    pub(crate) fn new(name: &str) -> Part {
        let is_plain = name == "0" || !name.starts_with(['0', '+']);
        Part { name: name.into(), index: name.parse().ok().filter(|_| is_plain) }
    }
}

impl Path {
    pub fn new(text: &str) -> Path {
        // Nothing is deeper, so further parts could only waste memory.
        Path { text: text.into(), parts: text.splitn(MAX_DEPTH + 1, '.').map(Part::new).collect() }
    }

    /// A path in a pipeline, a projection or a sort, where not every name is allowed.
    pub fn checked(text: &str) -> Result<Path> {
        if text.is_empty() {
            fail!(40352, "FieldPath cannot be constructed with empty string");
        }
        if text.ends_with('.') {
            fail!(40353, "FieldPath must not end with a '.'.");
        }
        let path = Path::new(text);
        if path.parts.len() > MAX_DEPTH {
            fail!(code::OVERFLOW, "FieldPath is too long");
        }
        path.parts.iter().try_for_each(|part| check_field_name(&part.name))?;
        Ok(path)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether one of the two lies within the other.
    pub(crate) fn overlaps(&self, other: &Path) -> bool {
        self.parts.iter().zip(&other.parts).all(|(a, b)| a.name == b.name)
    }

    /// Follows names through documents, and numbers through arrays.
    pub fn get<'a>(&self, doc: Doc<'a>) -> Value<'a> {
        self.parts.iter().fold(Value::Document(doc), |value, part| match value {
            Value::Document(doc) => doc.get(&part.name),
            Value::Array(array) => part.index.map_or(Value::Missing, |index| array.at(index)),
            _ => Value::Missing,
        })
    }

    /// Follows names through documents only.
    pub(crate) fn get_nested<'a>(&self, doc: Doc<'a>) -> Value<'a> {
        self.parts.iter().fold(Value::Document(doc), |value, part| {
            value.as_document().map_or(Value::Missing, |doc| doc.get(&part.name))
        })
    }

    /// A copy of `doc` with `value` at this path, which a missing value removes. Whatever is in
    /// the way and is not a document gets replaced by one.
    pub(crate) fn set_nested(&self, doc: Doc, value: Value) -> Result<Document> {
        let mut out = Builder::with_capacity(doc.bytes().len().min(1024) + value.size() + 32);
        set_nested(&self.parts, doc, value, &mut out);
        crate::limits::intermediate(out.finish())
    }

    /// Visits each value that a filter would compare, with arrays at the end taken apart.
    pub fn leaves<'a>(&self, doc: Doc<'a>, visit: &mut dyn FnMut(Value<'a>)) {
        self.any(Value::Document(doc), Leaf::Elements, &mut |value, _| {
            visit(value);
            false
        });
    }

    /// Whether `test` holds for any value at this path. It also gets the value's position in the
    /// outermost array on the way.
    #[inline]
    pub(crate) fn any<'a>(&self, root: Value<'a>, leaf: Leaf, test: &mut Tester<'a, '_>) -> bool {
        if self.parts.is_empty() {
            test(root, None)
        } else {
            descend(root, &self.parts, leaf, None, test)
        }
    }
}

type Tester<'a, 't> = dyn FnMut(Value<'a>, Option<usize>) -> bool + 't;

/// What to test of an array at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leaf {
    Whole,
    Elements,
    Both,
}

fn descend<'a>(
    mut value: Value<'a>,
    mut parts: &[Part],
    leaf: Leaf,
    position: Option<usize>,
    test: &mut Tester<'a, '_>,
) -> bool {
    while let Some((part, rest)) = parts.split_first() {
        value = match value {
            Value::Document(doc) => doc.get(&part.name),
            Value::Array(array) => return descend_array(array, parts, leaf, position, test),
            _ => Value::Missing,
        };
        parts = rest;
    }
    match value {
        Value::Array(array) if leaf != Leaf::Whole => {
            array.values().enumerate().any(|(index, item)| test(item, position.or(Some(index))))
                || leaf == Leaf::Both && test(value, position)
        }
        _ => test(value, position),
    }
}

/// A name applies to each document in the array. A number also picks one element.
fn descend_array<'a>(
    array: Doc<'a>,
    parts: &[Part],
    leaf: Leaf,
    position: Option<usize>,
    test: &mut Tester<'a, '_>,
) -> bool {
    array.values().enumerate().any(|(index, item)| {
        let inside = position.or(Some(index));
        if matches!(item, Value::Document(_)) && descend(item, parts, leaf, inside, test) {
            return true;
        }
        parts[0].index == Some(index)
            && match (&parts[1..], item) {
                ([], _) => test(item, inside),
                (rest, Value::Document(_) | Value::Array(_)) => {
                    descend(item, rest, leaf, position, test)
                }
                _ => false,
            }
    })
}

fn set_nested(parts: &[Part], doc: Doc, value: Value, out: &mut Builder) {
    let Some((part, rest)) = parts.split_first() else { return };
    let write = |old: Value, out: &mut Builder| match old.as_document() {
        None if value.is_missing() && !rest.is_empty() => _ = out.push(&part.name, old),
        _ if rest.is_empty() => _ = out.push(&part.name, value),
        inner => out
            .document(&part.name, |out| set_nested(rest, inner.unwrap_or(Doc::EMPTY), value, out)),
    };
    let mut is_written = false;
    for element in doc.elements() {
        if !is_written && element.is_named(&part.name) {
            write(element.value(), out);
            is_written = true;
        } else {
            out.copy(element);
        }
    }
    if !is_written {
        write(Value::Missing, out);
    }
}

/// One name in a pipeline. Those of a DBRef are the only ones that may start with a dollar.
pub(crate) fn check_field_name(name: &str) -> Result<()> {
    if name.is_empty() {
        fail!(15998, "FieldPath field names may not be empty strings.");
    }
    if name.starts_with('$') && !is_reference_field(name) {
        fail!(
            16410,
            "FieldPath field names may not start with '$', given '{name}'. Consider using $getField or $setField."
        );
    }
    if name.contains('\0') {
        fail!(16411, "FieldPath field names may not contain '\\0'.");
    }
    if name.contains('.') {
        fail!(
            16412,
            "FieldPath field names may not contain '.', given '{name}'. Consider using $getField or $setField."
        );
    }
    Ok(())
}

pub(crate) fn is_reference_field(name: &str) -> bool {
    matches!(name, "$ref" | "$id" | "$db")
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
