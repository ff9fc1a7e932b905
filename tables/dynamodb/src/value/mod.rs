//! Attribute values, in the one form in which they are stored, compared and changed.
//!
//! A value is a byte for its kind, then the length of its body (LEB128), then the body:
//!
//! | Kind | Body |
//! |---|---|
//! | S, B | the bytes |
//! | N | see [`number`] |
//! | BOOL, NULL | one byte |
//! | SS, NS, BS | the elements' bodies in ascending order, each after its length |
//! | L | the values |
//! | M | in ascending order of name: the name after its length, then the value |
//!
//! Each value has exactly one encoding, so equality is that of the bytes. Strings, numbers and
//! binaries also sort as their bodies do.

mod decode;
mod item;
pub mod number;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub use decode::check_name;
pub use item::{Item, ItemBuf, MAX_ITEM_SIZE};
pub use number::Number;

/// How many levels a value may have, counting itself.
pub const MAX_NESTING: usize = 32;

/// The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    S = 0,
    N = 1,
    B = 2,
    Bool = 3,
    Null = 4,
    SS = 5,
    NS = 6,
    BS = 7,
    L = 8,
    M = 9,
}

impl Kind {
    const ALL: [Kind; 10] = {
        use Kind::*;
        [S, N, B, Bool, Null, SS, NS, BS, L, M]
    };

    pub fn name(self) -> &'static str {
        ["S", "N", "B", "BOOL", "NULL", "SS", "NS", "BS", "L", "M"][self as usize]
    }

    pub fn named(name: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Whether values of this kind have an order, and so can be keys.
    pub fn is_ordered(self) -> bool {
        matches!(self, Kind::S | Kind::N | Kind::B)
    }

    pub fn is_set(self) -> bool {
        self.of_elements().is_some()
    }

    pub fn of_elements(self) -> Option<Kind> {
        match self {
            Kind::SS => Some(Kind::S),
            Kind::NS => Some(Kind::N),
            Kind::BS => Some(Kind::B),
            _ => None,
        }
    }

    pub fn of_set(self) -> Option<Kind> {
        Kind::ALL.into_iter().find(|set| set.of_elements() == Some(self))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    pub kind: Kind,
    pub body: &'a [u8],
}

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value { kind: Kind::Null, body: &[0] };

    pub fn flag(flag: bool) -> Value<'static> {
        Value { kind: Kind::Bool, body: if flag { &[1] } else { &[0] } }
    }

    pub fn number(number: &'a Number) -> Value<'a> {
        Value { kind: Kind::N, body: number.as_bytes() }
    }

    /// The names and values of a map. Other kinds have none.
    pub fn members(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut rest = if self.kind == Kind::M { self.body } else { &[] };
        std::iter::from_fn(move || Some((take_bytes(&mut rest)?, take_value(&mut rest)?)))
    }

    pub fn member(self, name: &str) -> Option<Value<'a>> {
        self.members().find(|member| member.0 == name.as_bytes()).map(|member| member.1)
    }

    /// The elements of a list or a set. Other kinds have none.
    pub fn elements(self) -> impl Iterator<Item = Value<'a>> {
        let kind = self.kind.of_elements();
        let mut rest = if kind.is_some() || self.kind == Kind::L { self.body } else { &[] };
        std::iter::from_fn(move || match kind {
            Some(kind) => Some(Value { kind, body: take_bytes(&mut rest)? }),
            None => take_value(&mut rest),
        })
    }

    pub fn compare(self, other: Value) -> Option<Ordering> {
        (self.kind == other.kind && self.kind.is_ordered()).then(|| self.body.cmp(other.body))
    }

    /// The bytes that DynamoDB counts against its limits and capacity.
    pub fn size(self) -> usize {
        match self.kind {
            Kind::S | Kind::N | Kind::B | Kind::Bool | Kind::Null => self.body.len(),
            Kind::SS | Kind::NS | Kind::BS => self.elements().map(|it| it.body.len()).sum(),
            Kind::L => self.elements().fold(3, |size, element| size + 1 + element.size()),
            Kind::M => self.members().fold(3, |size, (name, it)| size + 1 + name.len() + it.size()),
        }
    }

    pub fn nesting(self) -> usize {
        let inner = match self.kind {
            Kind::L => self.elements().map(Value::nesting).max(),
            _ => self.members().map(|member| member.1.nesting()).max(),
        };
        1 + inner.unwrap_or(0)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        put_bytes(self.body, out);
    }
}

/// A string, number or binary as a request would spell it, for error messages.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut digits = Vec::new();
        match self.kind {
            Kind::S => f.write_str(&String::from_utf8_lossy(self.body)),
            Kind::N => {
                number::print(self.body, &mut digits);
                f.write_str(&String::from_utf8_lossy(&digits))
            }
            Kind::Bool | Kind::Null => (*self != Value::flag(false)).fmt(f),
            _ => f.write_str(&STANDARD.encode(self.body)),
        }
    }
}

/// A value that owns its bytes. Shared, since an expression may name a large one many times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    pub kind: Kind,
    body: Arc<[u8]>,
}

impl Literal {
    pub fn value(&self) -> Value<'_> {
        Value { kind: self.kind, body: &self.body }
    }
}

impl From<Value<'_>> for Literal {
    fn from(value: Value) -> Literal {
        Literal { kind: value.kind, body: value.body.into() }
    }
}

/// Appends a name, or an element of a set.
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Makes a value of the body that was appended from `start` on.
pub fn close_value(kind: Kind, start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    out.push(kind as u8);
    put_length(end - start, out);
    let header = out.len() - end;
    out[start..].rotate_right(header);
}

/// Appends the body of the set of `elements`, and says whether they were all different.
pub fn put_set<T: AsRef<[u8]>>(elements: &mut Vec<T>, out: &mut Vec<u8>) -> bool {
    let count = elements.len();
    // The stable sort merges the two ascending runs of a union in linear time.
    elements.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
    elements.dedup_by(|a, b| a.as_ref() == b.as_ref());
    elements.iter().for_each(|element| put_bytes(element.as_ref(), out));
    elements.len() == count
}

fn put_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        let byte = *rest.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return rest.split_off(..length);
        }
    }
    None
}

#[inline]
fn take_value<'a>(rest: &mut &'a [u8]) -> Option<Value<'a>> {
    let kind = *Kind::ALL.get(usize::from(*rest.split_off_first()?))?;
    Some(Value { kind, body: take_bytes(rest)? })
}
