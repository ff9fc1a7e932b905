//! Turns restrictions and their bound values into keys and ranges of keys.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};
use store::{KeyBuf, Range};

use super::expr::{Scope, candidates};
use super::predicate::{Form, Predicate};
use super::restrictions::Restrictions;
use crate::data::keys::{self, Clusterings, Partition};
use crate::error::{Result, invalid, require};
use crate::schema::{Column, TableDef};
use crate::syntax::ast::Operator;
use crate::types::{number, order, value};

/// Several INs multiply, so a short statement could name more keys than there is memory for.
const MAX_COMBINATIONS: usize = 65_536;
const MAX_COMBINED_BYTES: usize = 64 << 20;

/// Values of consecutive columns.
pub type Values<'a> = SmallVec<[Cow<'a, [u8]>; 3]>;
pub type Combinations<'a> = SmallVec<[Values<'a>; 1]>;

impl Restrictions {
    /// In the order of their keys' values, in which Cassandra returns them.
    pub fn partitions(&self, table: &TableDef, scope: &Scope) -> Result<SmallVec<[Partition; 1]>> {
        let keys = combinations(&self.partition, scope)?;
        keys.iter().map(|values| Partition::new(table, values)).collect()
    }

    /// The values that the first clustering columns may have.
    pub fn prefixes<'a>(&'a self, scope: &Scope<'a>) -> Result<Combinations<'a>> {
        combinations(&self.prefix, scope)
    }

    pub fn names_rows(&self, table: &TableDef) -> bool {
        self.prefix_len() == table.clustering().len()
    }

    pub fn clusterings(&self, table: &TableDef, scope: &Scope) -> Result<Clusterings> {
        let prefixes = self.prefixes(scope)?;
        let mut keys: SmallVec<[KeyBuf; 1]> =
            prefixes.iter().map(|values| keys::sort_key(table, values)).collect();
        keys.sort();
        if self.names_rows(table) {
            return Ok(Clusterings::Rows(keys));
        }
        let mut slices = SmallVec::<[Range; 1]>::new();
        for prefix in &keys {
            let mut ranges: SmallVec<[Range; 1]> = smallvec![Range::prefix(prefix)];
            for bound in &self.slice {
                let values = components(bound, bound.required(scope)?)?;
                let mut narrowed = SmallVec::new();
                ranges
                    .iter()
                    .for_each(|range| narrow(range, prefix, bound, &values, &mut narrowed));
                ranges = narrowed;
            }
            slices.extend(ranges);
        }
        slices.sort_by(|a, b| a.start().cmp(b.start()));
        Ok(Clusterings::Slices(slices))
    }

    /// The keys of the partitions that `token()` allows.
    pub fn token_range(&self, scope: &Scope) -> Result<Range> {
        let mut range = Range::all();
        for bound in &self.token {
            let token = number::integer(&bound.required(scope)?);
            let mut key = KeyBuf::new();
            key.int(token);
            range = match bound.op {
                Operator::Equal => range.from(&key).through_prefix(&key),
                // No key has the least token. As an upper bound it means the end of the ring.
                _ if token == i64::MIN => range,
                op => bounded(range, &key, op, false),
            };
        }
        Ok(range)
    }
}

/// Every way of choosing one value from each `=` and IN, in order and without repeats.
fn combinations<'a>(predicates: &'a [Predicate], scope: &Scope<'a>) -> Result<Combinations<'a>> {
    let mut all: Combinations = smallvec![Values::new()];
    for predicate in predicates {
        let operand = predicate.required(scope)?;
        if let (Operator::Equal, Form::Column, [only]) =
            (predicate.op, predicate.form, &mut all[..])
        {
            only.push(operand);
            continue;
        }
        let null =
            || invalid!("Invalid null value in condition for column {}", predicate.column().name);
        let mut options: Vec<&[u8]> = match predicate.op {
            Operator::In => {
                candidates(&operand).map(|item| item.ok_or_else(null)).collect::<Result<_>>()?
            }
            _ => vec![&operand],
        };
        options.sort_by_cached_key(|option| order::sort_key(&predicate.ty, option));
        options.dedup_by(|a, b| order::equal(&predicate.ty, a, b));
        let bytes: usize = all.iter().flatten().map(|value| value.len()).sum();
        require!(
            all.len() * options.len() <= MAX_COMBINATIONS
                && bytes * options.len() + operand.len() * all.len() <= MAX_COMBINED_BYTES,
            "The IN restrictions name more than {MAX_COMBINATIONS} keys, or {MAX_COMBINED_BYTES} bytes of them"
        );
        let options =
            options.into_iter().map(|option| components(predicate, option.to_vec().into()));
        let options: Vec<Values> = options.collect::<Result<_>>()?;
        let extended = all
            .iter()
            .flat_map(|start| options.iter().map(|end| start.iter().chain(end).cloned().collect()));
        all = extended.collect();
    }
    Ok(all)
}

/// One value for each of the predicate's columns.
fn components<'a>(predicate: &Predicate, operand: Cow<'a, [u8]>) -> Result<Values<'a>> {
    if predicate.form != Form::Tuple {
        return Ok(smallvec![operand]);
    }
    let mut fields = value::fields(&operand);
    let mut next = |column: &Column| match fields.next().flatten() {
        Some(field) => Ok(field.to_vec().into()),
        None => Err(invalid!("Invalid null value in condition for column {}", column.name)),
    };
    predicate.columns.iter().map(&mut next).collect()
}

/// The parts of `range` that satisfy a bound. `(a, b) > (1, 2)` is `a > 1`, or `a = 1 AND b > 2`;
/// those are apart when one of the columns is descending.
fn narrow(
    range: &Range,
    prefix: &[u8],
    bound: &Predicate,
    values: &Values,
    out: &mut SmallVec<[Range; 1]>,
) {
    let strict = if bound.is_lower_bound() { Operator::Greater } else { Operator::Less };
    let mut key = KeyBuf::from(prefix);
    for (i, (column, value)) in bound.columns.iter().zip(values).enumerate() {
        let equal_so_far = range.clone().from(&key).through_prefix(&key);
        keys::append(column, value, &mut key);
        let op = if i + 1 == values.len() { bound.op } else { strict };
        out.extend(
            Some(bounded(equal_so_far, &key, op, column.descending))
                .filter(|part| !part.is_empty()),
        );
    }
}

fn bounded(range: Range, key: &[u8], op: Operator, descending: bool) -> Range {
    let is_start = matches!(op, Operator::Greater | Operator::GreaterOrEqual) != descending;
    match (is_start, matches!(op, Operator::GreaterOrEqual | Operator::LessOrEqual)) {
        (true, true) => range.from(key),
        (true, false) => range.after_prefix(key),
        (false, true) => range.through_prefix(key),
        (false, false) => range.before(key),
    }
}
