//! The operands of `$in`, `$type` and the bit tests.

use super::evaluate::matches_regex;
use super::parse::is_operators;
use crate::order::equal;
use crate::{Collation, Doc, OwnedValue, Regex, Result, Value, code, compare, fail, tag};

#[derive(Clone, Debug, Default)]
pub struct Set {
    values: Vec<OwnedValue>,
    regexes: Vec<Regex>,
}

impl Set {
    pub(super) fn parse(items: Doc, collation: Option<&Collation>) -> Result<Set> {
        let (mut values, mut regexes) = (Vec::new(), Vec::new());
        for item in items.values() {
            match item {
                Value::Regex(pattern, options) => regexes.push(Regex::new(pattern, options)?),
                Value::Undefined => {
                    fail!(code::BAD_VALUE, "InMatchExpression equality cannot be undefined")
                }
                Value::Document(doc) if is_operators(doc) => {
                    fail!(code::BAD_VALUE, "cannot nest $ under $in")
                }
                _ => values.push(item),
            }
        }
        values.sort_by(|a, b| compare(*a, *b, collation));
        values.dedup_by(|a, b| equal(*a, *b, collation));
        Ok(Set { values: values.into_iter().map(Value::to_owned).collect(), regexes })
    }

    /// In order, and distinct.
    pub fn values(&self) -> &[OwnedValue] {
        &self.values
    }

    pub fn regexes(&self) -> &[Regex] {
        &self.regexes
    }

    pub(super) fn contains(&self, value: Value, collation: Option<&Collation>) -> Result<bool> {
        let value = value.or(Value::Null);
        let is_listed =
            self.values.binary_search_by(|member| compare(member.get(), value, collation)).is_ok();
        self.regexes
            .iter()
            .try_fold(is_listed, |found, regex| Ok(found || matches_regex(regex, value)?))
    }
}

/// A set of BSON types, a bit each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Types(u32);

impl Types {
    const NUMBERS: u32 = 1 << tag::DOUBLE | 1 << tag::INT | 1 << tag::LONG | 1 << tag::DECIMAL;

    fn bit(tag: u8) -> u32 {
        match tag {
            tag::MIN_KEY => 1 << 30,
            tag::MAX_KEY => 1 << 31,
            tag => 1 << tag,
        }
    }

    /// One type or an array of them, by name or number.
    pub(super) fn parse(spec: Value) -> Result<Types> {
        let mut types = Types::default();
        match spec {
            Value::Array(all) => all.values().try_for_each(|one| types.insert(one))?,
            one => types.insert(one)?,
        }
        if types.0 == 0 {
            fail!(code::FAILED_TO_PARSE, "$type must match at least one type");
        }
        Ok(types)
    }

    pub(super) fn insert(&mut self, spec: Value) -> Result<()> {
        let bits = match spec {
            Value::String("number") => Some(Types::NUMBERS),
            Value::String(name) => tag::from_name(name).map(Types::bit),
            _ if spec.is_number() => spec.exact_i64().and_then(tag::from_number).map(Types::bit),
            _ => fail!(code::TYPE_MISMATCH, "type must be represented as a number or a string"),
        };
        let Some(bits) = bits else {
            fail!(code::BAD_VALUE, "Unknown type name alias or code: {spec}")
        };
        self.0 |= bits;
        Ok(())
    }

    pub fn contains(self, value: Value) -> bool {
        self.0 & Types::bit(value.tag()) != 0
    }
}

#[derive(Clone, Debug)]
pub struct Bits {
    positions: Vec<u32>,
    needs_all: bool,
    wants_set: bool,
}

impl Bits {
    pub(super) fn parse(operator: &str, spec: Value) -> Result<Bits> {
        let set_in =
            |bytes: &[u8]| (0..bytes.len() as u32 * 8).filter(|&at| bit_of(bytes, at)).collect();
        let position =
            |value: Value| value.exact_i32().and_then(|position| u32::try_from(position).ok());
        let positions = match spec {
            Value::Array(positions) => positions.values().map(position).collect(),
            Value::Binary(_, bytes) => Some(set_in(bytes)),
            _ => spec.exact_i64().filter(|&mask| mask >= 0).map(|mask| set_in(&mask.to_le_bytes())),
        };
        let Some(positions) = positions else {
            let code = if spec.is_number() { code::FAILED_TO_PARSE } else { code::BAD_VALUE };
            fail!(
                code,
                "{operator} takes a nonnegative integer, BinData or an array of bit positions, not {spec}"
            );
        };
        Ok(Bits {
            positions,
            needs_all: operator.starts_with("$bitsAll"),
            wants_set: operator.ends_with("Set"),
        })
    }

    pub(super) fn matches(&self, value: Value) -> bool {
        let test = |is_set: &dyn Fn(u32) -> bool| {
            let mut results = self.positions.iter().map(|&at| is_set(at) == self.wants_set);
            if self.needs_all { results.all(|result| result) } else { results.any(|result| result) }
        };
        match (value, value.exact_i64()) {
            (Value::Binary(_, bytes), _) => test(&|at| bit_of(bytes, at)),
            // A number's sign extends without end.
            (_, Some(number)) => test(&|at| number >> at.min(63) & 1 == 1),
            _ => false,
        }
    }
}

fn bit_of(bytes: &[u8], at: u32) -> bool {
    bytes.get(at as usize / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}
