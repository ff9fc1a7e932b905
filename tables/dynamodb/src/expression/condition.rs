//! Conditions and filters, evaluated on stored bytes.

use std::cmp::Ordering;

use super::Path;
use crate::value::{Item, Kind, Literal, Number, Value};

#[derive(Clone, Debug)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Compare(Operand, Comparator, Operand),
    Between(Operand, Operand, Operand),
    In(Operand, Vec<Operand>),
    Exists(Path),
    Missing(Path),
    HasType(Operand, Operand),
    BeginsWith(Operand, Operand),
    Contains(Operand, Operand),
}

#[derive(Clone, Debug)]
pub enum Operand {
    Path(Path),
    Literal(Literal),
    Size(Box<Operand>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Condition {
    pub fn holds(&self, item: Item) -> bool {
        let both = |left: &Operand, right: &Operand, test: &dyn Fn(Value, Value) -> bool| {
            let (mut first, mut second) = Default::default();
            let pair = left.resolve(item, &mut first).zip(right.resolve(item, &mut second));
            pair.is_some_and(|(left, right)| test(left, right))
        };
        let compare = |left, comparator: Comparator, right| {
            both(left, right, &|left, right| comparator.accepts(left, right))
        };
        match self {
            Condition::All(parts) => parts.iter().all(|part| part.holds(item)),
            Condition::Any(parts) => parts.iter().any(|part| part.holds(item)),
            Condition::Not(inner) => !inner.holds(item),
            // What is missing is unequal to everything, though neither less nor greater.
            Condition::Compare(left, Comparator::NotEqual, right) => {
                !compare(left, Comparator::Equal, right)
            }
            Condition::Compare(left, comparator, right) => compare(left, *comparator, right),
            Condition::Between(subject, low, high) => {
                compare(subject, Comparator::AtLeast, low)
                    && compare(subject, Comparator::AtMost, high)
            }
            Condition::In(subject, choices) => {
                choices.iter().any(|choice| compare(subject, Comparator::Equal, choice))
            }
            Condition::Exists(path) => path.find(item).is_some(),
            Condition::Missing(path) => path.find(item).is_none(),
            Condition::HasType(subject, name) => both(subject, name, &|value, name| {
                name.kind == Kind::S && name.body == value.kind.name().as_bytes()
            }),
            Condition::BeginsWith(subject, prefix) => both(subject, prefix, &|value, prefix| {
                are_byte_strings(value, prefix) && value.body.starts_with(prefix.body)
            }),
            Condition::Contains(subject, part) => both(subject, part, &|value, part| {
                if are_byte_strings(value, part) {
                    part.body.len() <= value.body.len()
                        && memchr::memmem::find(value.body, part.body).is_some()
                } else {
                    value.elements().any(|element| element == part)
                }
            }),
        }
    }

    /// Every path that the condition reads.
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().flat_map(Condition::paths).collect()
            }
            Condition::Not(inner) => inner.paths(),
            Condition::Exists(path) | Condition::Missing(path) => vec![path],
            Condition::Compare(left, _, right)
            | Condition::HasType(left, right)
            | Condition::BeginsWith(left, right)
            | Condition::Contains(left, right) => paths_of([left, right]),
            Condition::Between(subject, low, high) => paths_of([subject, low, high]),
            Condition::In(subject, choices) => paths_of([subject].into_iter().chain(choices)),
        }
    }

    /// The conditions that must all hold, however they were bracketed.
    pub fn into_conjuncts(self, out: &mut Vec<Condition>) {
        match self {
            Condition::All(parts) => parts.into_iter().for_each(|part| part.into_conjuncts(out)),
            other => out.push(other),
        }
    }
}

fn paths_of<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Vec<&'a Path> {
    operands.into_iter().filter_map(Operand::path).collect()
}

fn are_byte_strings(left: Value, right: Value) -> bool {
    left.kind == right.kind && matches!(left.kind, Kind::S | Kind::B)
}

impl Operand {
    /// The kind that this has whatever the item.
    pub fn known_kind(&self) -> Option<Kind> {
        match self {
            Operand::Path(_) => None,
            Operand::Literal(literal) => Some(literal.kind),
            Operand::Size(_) => Some(Kind::N),
        }
    }

    fn path(&self) -> Option<&Path> {
        match self {
            Operand::Path(path) => Some(path),
            Operand::Literal(_) => None,
            Operand::Size(inner) => inner.path(),
        }
    }

    /// `scratch` holds the value if it has to be computed.
    fn resolve<'a>(&'a self, item: Item<'a>, scratch: &'a mut Number) -> Option<Value<'a>> {
        match self {
            Operand::Path(path) => path.find(item),
            Operand::Literal(literal) => Some(literal.value()),
            Operand::Size(inner) => {
                let length = length(inner.resolve(item, &mut Number::default())?)?;
                *scratch = Number::from_count(length);
                Some(Value::number(scratch))
            }
        }
    }
}

fn length(value: Value) -> Option<usize> {
    match value.kind {
        Kind::S => Some(String::from_utf8_lossy(value.body).encode_utf16().count()),
        Kind::B => Some(value.body.len()),
        Kind::SS | Kind::NS | Kind::BS | Kind::L => Some(value.elements().count()),
        Kind::M => Some(value.members().count()),
        Kind::N | Kind::Bool | Kind::Null => None,
    }
}

impl Comparator {
    const SYMBOLS: [(&str, Comparator); 6] = [
        ("=", Comparator::Equal),
        ("<>", Comparator::NotEqual),
        ("<", Comparator::Less),
        ("<=", Comparator::AtMost),
        (">", Comparator::Greater),
        (">=", Comparator::AtLeast),
    ];

    pub fn spelled(symbol: &str) -> Option<Comparator> {
        Self::SYMBOLS.into_iter().find(|pair| pair.0 == symbol).map(|pair| pair.1)
    }

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS[self as usize].0
    }

    /// The same comparison with its operands exchanged.
    pub fn mirrored(self) -> Comparator {
        match self {
            Comparator::Less => Comparator::Greater,
            Comparator::AtMost => Comparator::AtLeast,
            Comparator::Greater => Comparator::Less,
            Comparator::AtLeast => Comparator::AtMost,
            symmetric => symmetric,
        }
    }

    pub fn accepts(self, left: Value, right: Value) -> bool {
        let ordered = |test: fn(Ordering) -> bool| left.compare(right).is_some_and(test);
        match self {
            Comparator::Equal => left == right,
            Comparator::NotEqual => left != right,
            Comparator::Less => ordered(Ordering::is_lt),
            Comparator::AtMost => ordered(Ordering::is_le),
            Comparator::Greater => ordered(Ordering::is_gt),
            Comparator::AtLeast => ordered(Ordering::is_ge),
        }
    }
}
