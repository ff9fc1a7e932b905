//! What each update operator does to one value.

use std::cmp::Ordering;

use foldhash::HashSet;

use crate::code::{self, BAD_VALUE, TYPE_MISMATCH};
use crate::number::{Number, Pair};
use crate::sort::ElementOrder;
use crate::{
    ArrayBuilder, Context, Doc, Document, Filter, OwnedValue, Path, Result, Value, compare, doc,
    fail, key,
};

pub(super) enum Action {
    Set(OwnedValue),
    SetOnInsert(OwnedValue),
    Unset,
    /// The two halves of `$rename`.
    Move {
        from: Path,
        to: Path,
    },
    Vacate,
    Increment(Number),
    Multiply(Number),
    /// `$min` and `$max`: the value, and how it must compare with the old one to replace it.
    Limit(OwnedValue, Ordering),
    Bits(Vec<(Bitwise, Number)>),
    Push(Push),
    AddToSet(Document),
    Pop {
        is_first: bool,
    },
    /// Whether the filter is on the element itself, and not on a field with the empty name.
    Pull(Filter, bool),
    PullAll(HashSet<Vec<u8>>),
}

type Bitwise = fn(i64, i64) -> i64;

#[derive(Default)]
pub(super) struct Push {
    items: Document,
    position: Option<i64>,
    order: Option<ElementOrder>,
    slice: Option<i64>,
}

pub(super) struct Circumstances<'a> {
    pub old: Doc<'a>,
    pub is_insert: bool,
    pub context: &'a Context,
}

impl Action {
    pub const OPERATORS: [&str; 15] = [
        "$set",
        "$setOnInsert",
        "$unset",
        "$rename",
        "$inc",
        "$mul",
        "$min",
        "$max",
        "$currentDate",
        "$bit",
        "$push",
        "$addToSet",
        "$pop",
        "$pull",
        "$pullAll",
    ];

    pub fn parse(operator: &str, operand: Value, context: &Context) -> Result<Action> {
        let number = || match operand.as_number() {
            Some(number) => Ok(number),
            None => {
                fail!(TYPE_MISMATCH, "Cannot apply {operator} with non-numeric argument: {operand}")
            }
        };
        Ok(match operator {
            "$set" => Action::Set(operand.to_owned()),
            "$setOnInsert" => Action::SetOnInsert(operand.to_owned()),
            "$inc" => Action::Increment(number()?),
            "$mul" => Action::Multiply(number()?),
            "$min" => Action::Limit(operand.to_owned(), Ordering::Less),
            "$max" => Action::Limit(operand.to_owned(), Ordering::Greater),
            "$currentDate" => Action::Set(current_date(operand, context)?.to_owned()),
            "$bit" => Action::Bits(parse_bits(operand)?),
            "$push" => Action::Push(Push::parse(operand)?),
            "$addToSet" => Action::AddToSet(
                match operand.as_document().map(|spec| (spec.first(), spec.count())) {
                    Some((Some(("$each", Value::Array(items))), 1)) => items.to_owned(),
                    Some((Some(("$each", Value::Array(_))), _)) => fail!(
                        BAD_VALUE,
                        "Found unexpected fields after $each in $addToSet: {operand}"
                    ),
                    Some((Some(("$each", _)), _)) => fail!(
                        TYPE_MISMATCH,
                        "The argument to $each in $addToSet must be an array: {operand}"
                    ),
                    _ => doc! { "0": operand },
                },
            ),
            "$pop" => match operand.exact_i64() {
                Some(end @ (1 | -1)) => Action::Pop { is_first: end < 0 },
                _ => fail!(code::FAILED_TO_PARSE, "$pop expects 1 or -1, found: {operand}"),
            },
            "$pull" => {
                let filter = Filter::for_elements(operand, context)?;
                let is_direct = filter.source().is_empty();
                Action::Pull(filter, is_direct)
            }
            "$pullAll" => match operand {
                Value::Array(items) => Action::PullAll(
                    items.values().map(|item| key::of(item, context.collation())).collect(),
                ),
                _ => fail!(
                    BAD_VALUE,
                    "$pullAll requires an array argument but was given a {}",
                    operand.type_name()
                ),
            },
            _ => Action::Unset,
        })
    }

    /// Whether it gives a value to a field that has none.
    pub fn creates(&self, circumstances: &Circumstances) -> Result<bool> {
        Ok(match self {
            Action::SetOnInsert(_) => circumstances.is_insert,
            Action::Move { from, to } => !moved(from, to, circumstances.old)?.is_missing(),
            Action::Unset => false,
            _ => !self.must_traverse(),
        })
    }

    /// Those that do nothing to a missing field, yet fail on a path that cannot exist.
    pub fn must_traverse(&self) -> bool {
        matches!(self, Action::Vacate | Action::Pop { .. } | Action::Pull(..) | Action::PullAll(_))
    }

    /// Gives `write` the new value, which is missing if there is to be none.
    pub fn apply(
        &self,
        name: &str,
        old: Value,
        circumstances: &Circumstances,
        write: impl FnOnce(Value),
    ) -> Result<()> {
        let collation = circumstances.context.collation();
        let array;
        write(match self {
            Action::SetOnInsert(_) if !circumstances.is_insert => old,
            Action::Limit(value, side)
                if !old.is_missing() && compare(value.get(), old, collation) != *side =>
            {
                old
            }
            Action::Set(value) | Action::SetOnInsert(value) | Action::Limit(value, _) => {
                value.get()
            }
            Action::Move { from, to } => moved(from, to, circumstances.old)?.or(old),
            Action::Unset | Action::Vacate => Value::Missing,
            Action::Increment(step) if old.is_missing() => (*step).into(),
            Action::Increment(step) => arithmetic("$inc", name, old, *step, Number::plus)?,
            Action::Multiply(factor) => {
                arithmetic("$mul", name, old.or(Value::Int(0)), *factor, Number::times)?
            }
            Action::Bits(operations) => {
                operations.iter().try_fold(old.or(Value::Int(0)), |value, (apply, operand)| {
                    match value.as_number().map(|number| number.widen(*operand)) {
                        Some(Pair::Ints(a, b)) => Ok(Value::integer(apply(a, b))),
                        Some(Pair::Longs(a, b)) => Ok(Value::Long(apply(a, b))),
                        _ => fail!(
                            BAD_VALUE,
                            "Cannot apply $bit to the field '{name}' of non-integer type {}",
                            old.type_name()
                        ),
                    }
                })?
            }
            _ if old.is_missing() && self.must_traverse() => old,
            _ => {
                let Value::Array(items) = old.or(Value::Array(Doc::EMPTY)) else {
                    let code =
                        if let Action::Pop { .. } = self { TYPE_MISMATCH } else { BAD_VALUE };
                    fail!(
                        code,
                        "The field '{name}' must be an array but is of type {}",
                        old.type_name()
                    );
                };
                array = self
                    .edit(items, circumstances.context)?
                    .into_iter()
                    .collect::<ArrayBuilder>()
                    .finish();
                Value::Array(array.as_doc())
            }
        });
        Ok(())
    }

    fn edit<'a>(&'a self, array: Doc<'a>, context: &Context) -> Result<Vec<Value<'a>>> {
        let key_of = |item: &Value| key::of(*item, context.collation());
        let mut items: Vec<_> = array.values().collect();
        match self {
            Action::Push(push) => push.apply(&mut items, context),
            Action::AddToSet(added) => {
                let mut seen: HashSet<_> = items.iter().map(key_of).collect();
                items.extend(added.as_doc().values().filter(|item| seen.insert(key_of(item))));
            }
            Action::Pop { is_first: true } => _ = items.drain(..items.len().min(1)),
            Action::Pop { is_first: false } => _ = items.pop(),
            Action::PullAll(keys) => items.retain(|item| !keys.contains(&key_of(item))),
            Action::Pull(filter, is_direct) => {
                items.clear();
                for item in array.values() {
                    if !if *is_direct {
                        filter.matches_value(item)?
                    } else {
                        filter.matches(doc! { "": item }.as_doc())?
                    } {
                        items.push(item);
                    }
                }
            }
            _ => {}
        }
        Ok(items)
    }
}

fn arithmetic(
    operator: &str,
    name: &str,
    old: Value,
    operand: Number,
    apply: fn(Number, Number) -> Number,
) -> Result<Value<'static>> {
    let Some(number) = old.as_number() else {
        fail!(
            TYPE_MISMATCH,
            "Cannot apply {operator} to a value of non-numeric type. The field '{name}' is of type {}",
            old.type_name()
        );
    };
    match (number.widen(operand), apply(number, operand)) {
        (Pair::Longs(..), Number::Double(_)) => fail!(
            BAD_VALUE,
            "Failed to apply {operator} operations to current value ({old}) of '{name}': it overflows"
        ),
        // So that adding zero keeps the very bytes, and counts as no change.
        (_, result) if Value::from(result).tag() == old.tag() && result.compare(number).is_eq() => {
            Ok(number.into())
        }
        (_, result) => Ok(result.into()),
    }
}

/// What a rename moves. Neither end may be inside an array.
fn moved<'d>(from: &Path, to: &Path, doc: Doc<'d>) -> Result<Value<'d>> {
    let is_in_array = |path: &Path| {
        let mut value = Value::Document(doc);
        path.parts().iter().any(|part| {
            let parent = std::mem::take(&mut value);
            value = parent.as_document().map_or(Value::Missing, |parent| parent.get(&part.name));
            parent.as_array().is_some()
        })
    };
    let value = from.get(doc);
    if !value.is_missing() && (is_in_array(from) || is_in_array(to)) {
        fail!(
            BAD_VALUE,
            "The source and destination of $rename cannot be array elements: '{from}' to '{to}'"
        );
    }
    Ok(value)
}

fn current_date(operand: Value, context: &Context) -> Result<Value<'static>> {
    let only = operand.as_document().filter(|spec| spec.count() == 1).and_then(Doc::first);
    match (operand, only) {
        (Value::Bool(_), _) | (_, Some(("$type", Value::String("date")))) => {
            Ok(Value::Date(context.now_millis))
        }
        (_, Some(("$type", Value::String("timestamp")))) => {
            let now = ((context.now_millis / 1000) as u64) << 32;
            Ok(Value::Timestamp(now.max(context.cluster_time.unwrap_or(0)) + 1))
        }
        _ => fail!(
            BAD_VALUE,
            "$currentDate takes a boolean, or {{$type: 'date'}} or {{$type: 'timestamp'}}, not {operand}"
        ),
    }
}

fn parse_bits(operand: Value) -> Result<Vec<(Bitwise, Number)>> {
    let Some(operations) = operand.as_document().filter(|operations| !operations.is_empty()) else {
        fail!(
            BAD_VALUE,
            "The $bit modifier needs an embedded document such as {{and: 5}}, not {operand}"
        );
    };
    let parsed = operations.iter().map(|(name, value)| {
        let apply: Bitwise = match name {
            "and" => |a, b| a & b,
            "or" => |a, b| a | b,
            "xor" => |a, b| a ^ b,
            _ => fail!(BAD_VALUE, "The $bit modifier only supports 'and', 'or', and 'xor', not '{name}'"),
        };
        match value.as_number() {
            Some(number @ (Number::Int(_) | Number::Long(_))) => Ok((apply, number)),
            _ => fail!(BAD_VALUE, "The $bit modifier field must be an Integer(32/64 bit); a '{}' is not supported here", value.type_name()),
        }
    });
    parsed.collect()
}

impl Push {
    fn parse(operand: Value) -> Result<Push> {
        let Some(modifiers) = operand.as_document().filter(|spec| spec.has("$each")) else {
            return Ok(Push { items: doc! { "0": operand }, ..Push::default() });
        };
        let mut push = Push::default();
        for (name, value) in modifiers.iter() {
            match (name, value, value.exact_i64()) {
                ("$each", Value::Array(items), _) => push.items = items.to_owned(),
                ("$position", _, position @ Some(_)) => push.position = position,
                ("$slice", _, slice @ Some(_)) => push.slice = slice,
                ("$sort", ..) => {
                    push.order = Some(
                        ElementOrder::parse(value).map_err(|error| error.with_code(BAD_VALUE))?,
                    )
                }
                _ => fail!(BAD_VALUE, "Unrecognized or invalid clause in $push: {name}: {value}"),
            }
        }
        Ok(push)
    }

    fn apply<'a>(&'a self, items: &mut Vec<Value<'a>>, context: &Context) {
        // A negative number counts from the end.
        let offset = |at: i64, length: usize| {
            if at < 0 { length.saturating_add_signed(at as isize) } else { length.min(at as usize) }
        };
        let at = offset(self.position.unwrap_or(i64::MAX), items.len());
        items.splice(at..at, self.items.as_doc().values());
        if let Some(order) = &self.order {
            order.sort(items, context.collation());
        }
        match self.slice {
            Some(slice @ 0..) => items.truncate(offset(slice, items.len())),
            Some(slice) => _ = items.drain(..offset(slice, items.len())),
            None => {}
        }
    }
}
