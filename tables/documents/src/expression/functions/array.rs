//! Array operators.

use crate::expression::call::{Call, Function, Named, OPTIONAL, Syntax, or_null};
use crate::expression::{Expr, Parser, push_checked};
use crate::order::equal;
use crate::sort::ElementOrder;
use crate::{ArrayBuilder, Doc, Result, Value, code, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("$arrayElemAt", 2, |call| element_at(call, call.get(0)?, call.get(1)?)),
    Function::fixed("$first", 1, |call| element_at(call, call.get(0)?, Value::Int(0))),
    Function::fixed("$last", 1, |call| element_at(call, call.get(0)?, Value::Int(-1))),
    Function::variadic("$concatArrays", concatenate),
    Function::fixed("$in", 2, contains),
    Function::ranged("$indexOfArray", 2, 4, index_of),
    Function::fixed("$isArray", 1, |call| Ok(call.get(0)?.as_array().is_some().into())),
    Function::ranged("$range", 2, 3, range),
    Function::fixed("$reverseArray", 1, |call| {
        let items: Vec<_> = call.array(or_null!(call.get(0)?), 34435)?.values().collect();
        call.scope.list(items.into_iter().rev())
    }),
    Function::fixed("$size", 1, |call| {
        Ok(Value::Int(call.array(call.get(0)?, 17124)?.count() as i32))
    }),
    Function::ranged("$slice", 2, 3, slice),
    Function::new("$sortArray", Syntax::Custom(parse_sort), sort),
    Function::new("$zip", Syntax::Custom(parse_zip), zip),
];

fn element_at<'a>(call: Call<'a>, array: Value<'a>, index: Value) -> Result<Value<'a>> {
    let index = or_null!(index);
    let array = call.array(or_null!(array), 28689)?;
    let index = call.int(index, 28690, 28691)? as isize;
    let start = if index < 0 { array.count() } else { 0 };
    Ok(start.checked_add_signed(index).map_or(Value::Missing, |index| array.at(index)))
}

fn concatenate(call: Call) -> Result<Value> {
    let mut out = ArrayBuilder::new();
    for array in call.each() {
        call.array(or_null!(array?), 28664)?
            .values()
            .try_for_each(|item| push_checked(&mut out, item))?;
    }
    call.scope.array(out)
}

fn contains(call: Call) -> Result<Value> {
    let [wanted, array] = call.first()?;
    Ok(call.array(array, 40081)?.values().any(|item| equal(item, wanted, call.collation())).into())
}

/// The optional start and end of a search, which are the third and fourth arguments.
pub(super) fn search_range(call: Call, not_int: i32, negative: i32) -> Result<(usize, usize)> {
    let bound = |index, default| match call.optional(index)? {
        Some(value) => {
            let bound = usize::try_from(call.int(value, not_int, not_int)?).ok();
            call.need(bound, negative, "a nonnegative index", value)
        }
        None => Ok(default),
    };
    Ok((bound(2, 0)?, bound(3, usize::MAX)?))
}

fn index_of(call: Call) -> Result<Value> {
    let array = call.array(or_null!(call.get(0)?), 40090)?;
    let (wanted, (start, end)) = (call.get(1)?, search_range(call, 9711600, 9711601)?);
    let mut items = array.values().enumerate().take(end).skip(start);
    let found = items.find(|item| equal(item.1, wanted, call.collation()));
    Ok(Value::Int(found.map_or(-1, |item| item.0 as i32)))
}

fn range(call: Call) -> Result<Value> {
    let [start, end] = call.first()?;
    let (start, end) = (call.int(start, 34443, 34444)?, call.int(end, 34445, 34446)?);
    let step = call.int(call.optional(2)?.unwrap_or(Value::Int(1)), 34447, 34448)?;
    if step == 0 {
        fail!(34449, "$range requires a non-zero step value");
    }
    let count = (i64::from(end) - i64::from(start)) / i64::from(step);
    if count > (crate::limits::MAX_VALUE_BYTES / 16) as i64 {
        fail!(code::EXCEEDED_MEMORY_LIMIT, "$range would use too much memory for {count} elements");
    }
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    call.scope
        .list(numbers.take_while(|&at| if step > 0 { at < end } else { at > end }).map(Value::Int))
}

fn slice(call: Call) -> Result<Value> {
    let [array, position] = call.first()?;
    let position = or_null!(position);
    let array = call.array(or_null!(array), 28724)?;
    let position = call.int(position, 28725, 28726)?;
    let count = match call.optional(2)? {
        Some(count) => match call.int(or_null!(count), 28727, 28728)? {
            count @ 1.. => Some(count),
            count => fail!(28729, "Third argument to $slice must be positive: {count}"),
        },
        None => None,
    };
    call.scope.list(crate::projection::Slice::new(position, count).of(array))
}

fn parse_sort(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    let fields = Named::new(2942500, 2942501, &[("input", 2942502), ("sortBy", 2942503)])
        .read(name, spec)?;
    ElementOrder::parse(fields[1])?;
    Ok(vec![parser.expression(fields[0])?, Expr::Constant(fields[1].to_owned())])
}

fn sort(call: Call) -> Result<Value> {
    let mut items: Vec<_> = call.array(or_null!(call.get(0)?), 2942504)?.values().collect();
    call.prepared(&[1], || ElementOrder::parse(call.get(1)?))?.sort(&mut items, call.collation());
    call.scope.list(items)
}

/// The arguments become: whether to use the longest input, then each input and its default.
fn parse_zip(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const FIELDS: &[(&str, i32)] =
        &[("inputs", OPTIONAL), ("defaults", OPTIONAL), ("useLongestLength", OPTIONAL)];
    let fields = Named::new(34460, 34464, FIELDS).read(name, spec)?;
    let list =
        |value: Value<'_>, code, parser: &mut Parser| match value.or(Value::Array(Doc::EMPTY)) {
            array @ Value::Array(_) => parser.list(array),
            _ => fail!(
                code,
                "$zip's inputs and defaults must be arrays of expressions, found {}",
                value.type_name()
            ),
        };
    let (inputs, defaults) = (list(fields[0], 34461, parser)?, list(fields[1], 34462, parser)?);
    let Value::Bool(longest) = fields[2].or(Value::Bool(false)) else {
        fail!(34463, "useLongestLength must be a bool, found {}", fields[2].type_name());
    };
    if inputs.is_empty() {
        fail!(34465, "$zip requires at least one input array");
    }
    if !longest && !defaults.is_empty() {
        fail!(34466, "cannot specify defaults unless useLongestLength is true");
    }
    if !defaults.is_empty() && defaults.len() != inputs.len() {
        fail!(34467, "defaults and inputs must have the same length");
    }
    let defaults = defaults.into_iter().chain(std::iter::repeat_with(|| Expr::Absent));
    let pairs = inputs.into_iter().zip(defaults).flat_map(<[Expr; 2]>::from);
    Ok([Expr::Constant(Value::Bool(longest).to_owned())].into_iter().chain(pairs).collect())
}

fn zip(call: Call) -> Result<Value> {
    let mut inputs = Vec::new();
    for index in (1..call.arguments().len()).step_by(2) {
        inputs.push((call.array(or_null!(call.get(index)?), 34468)?.values(), index + 1));
    }
    let lengths = inputs.iter().map(|input| input.0.clone().count());
    let length = if call.get(0)?.truthy() { lengths.max() } else { lengths.min() };
    let mut out = ArrayBuilder::new();
    for _ in 0..length.unwrap_or(0) {
        out.array(|tuple| {
            inputs.iter_mut().try_for_each(|(items, default)| {
                push_checked(tuple, items.next().map_or_else(|| call.get(*default), Ok)?)
            })
        })?;
        crate::limits::check_size(out.len())?;
    }
    call.scope.array(out)
}
