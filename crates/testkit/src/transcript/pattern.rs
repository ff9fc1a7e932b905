//! What a reply is expected to look like.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use resp::Value;

/// The texts that `${name}` patterns have captured.
pub type Variables = HashMap<String, Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    /// This very value, which is not an aggregate.
    Scalar(Value),
    Array(Order, Vec<Pattern>),
    /// Keys and values in turn.
    Map(Order, Vec<Pattern>),
    Set(Vec<Pattern>),
    Push(Vec<Pattern>),
    Any,
    /// As an aggregate's last item: any further items.
    Rest,
    Between(RangeInclusive<i64>),
    /// A string of any kind, where `*` stands for any bytes.
    Like(Vec<u8>),
    ErrorStarting(Vec<u8>),
    Either(Vec<Pattern>),
    /// A string or integer, captured when first met and compared after that.
    Variable(String),
    /// No reply, because the server closed the connection.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Fixed,
    Any,
    /// Neighbours stay together, as a field and its value do.
    AnyPairs,
}

impl From<&Value> for Pattern {
    fn from(value: &Value) -> Self {
        let all = |items: &[Value]| items.iter().map(Pattern::from).collect();
        match value {
            Value::Array(items) => Pattern::Array(Order::Fixed, all(items)),
            Value::Set(items) => Pattern::Set(all(items)),
            Value::Push(items) => Pattern::Push(all(items)),
            Value::Map(pairs) => Pattern::Map(Order::Fixed, all(&flatten(pairs))),
            scalar => Pattern::Scalar(scalar.clone()),
        }
    }
}

impl Pattern {
    pub fn matches(&self, value: &Value, variables: &mut Variables) -> bool {
        match (self, value) {
            (Pattern::Any, _) => true,
            (Pattern::Scalar(expected), _) => expected == value,
            (Pattern::Array(order, expected), Value::Array(items)) => {
                items_match(*order, expected, items, variables)
            }
            (Pattern::Map(order, expected), Value::Map(pairs)) => {
                items_match(*order, expected, &flatten(pairs), variables)
            }
            (Pattern::Set(expected), Value::Set(items)) => {
                items_match(Order::Any, expected, items, variables)
            }
            (Pattern::Push(expected), Value::Push(items)) => {
                items_match(Order::Fixed, expected, items, variables)
            }
            (Pattern::Between(range), Value::Integer(number)) => range.contains(number),
            (Pattern::Like(glob), _) => value.as_bytes().is_some_and(|text| is_like(glob, text)),
            (Pattern::ErrorStarting(start), Value::Error(message)) => message.starts_with(start),
            (Pattern::Either(choices), _) => {
                choices.iter().any(|one| one.matches(value, variables))
            }
            (Pattern::Variable(name), _) => text_of(value).is_some_and(|text| {
                *variables.entry(name.clone()).or_insert_with(|| text.clone()) == text
            }),
            _ => false,
        }
    }
}

fn flatten(pairs: &[(Value, Value)]) -> Vec<Value> {
    pairs.iter().flat_map(|(key, value)| [key.clone(), value.clone()]).collect()
}

fn text_of(value: &Value) -> Option<Vec<u8>> {
    let number = value.as_integer().map(|number| number.to_string().into_bytes());
    number.or_else(|| value.as_bytes().map(<[u8]>::to_vec))
}

fn items_match(
    order: Order,
    expected: &[Pattern],
    items: &[Value],
    variables: &mut Variables,
) -> bool {
    let (expected, fits) = match expected {
        [first @ .., Pattern::Rest] => (first, first.len() <= items.len()),
        _ => (expected, expected.len() == items.len()),
    };
    let mut in_turn = |patterns: &[Pattern], items: &[Value]| {
        patterns.iter().zip(items).all(|(pattern, item)| pattern.matches(item, variables))
    };
    let width = match order {
        Order::Fixed => return fits && in_turn(expected, items),
        Order::Any => 1,
        Order::AnyPairs => 2,
    };
    let mut unclaimed: Vec<_> = items.chunks(width).collect();
    fits && expected.chunks(width).all(|patterns| {
        let found = unclaimed.iter().position(|group| in_turn(patterns, group));
        found.map(|index| unclaimed.remove(index)).is_some()
    })
}

fn is_like(glob: &[u8], text: &[u8]) -> bool {
    let mut pieces = glob.split(|byte| *byte == b'*');
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        match rest.windows(piece.len()).position(|window| window == piece) {
            Some(at) => rest = &rest[at + piece.len()..],
            None => return false,
        }
    }
    rest.ends_with(last)
}
