//! Arrays taken as sets.

use std::collections::BTreeMap;

use crate::expression::Expr;
use crate::expression::call::{Call, Function, or_null};
use crate::{Doc, Result, Value, fail, key};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("$allElementsTrue", 1, |call| {
        Ok(call.array(call.get(0)?, 17040)?.values().all(Value::truthy).into())
    }),
    Function::fixed("$anyElementTrue", 1, |call| {
        Ok(call.array(call.get(0)?, 17041)?.values().any(Value::truthy).into())
    }),
    Function::variadic("$setUnion", union),
    Function::variadic("$setIntersection", intersection),
    Function::fixed("$setDifference", 2, difference),
    Function::variadic("$setEquals", equals).checked(check_equals),
    Function::fixed("$setIsSubset", 2, is_subset).checked(|arguments| match &arguments[1] {
        Expr::Constant(second)
            if second.get().as_array().is_none() && arguments[0].constant().is_none() =>
        {
            fail!(17311, "both operands of $setIsSubset must be arrays")
        }
        _ => Ok(()),
    }),
];

/// By key, so that equal values are one member, and the members come out in order.
type Set<'a> = BTreeMap<Vec<u8>, Value<'a>>;

fn insert_all<'a>(call: Call, mut set: Set<'a>, array: Doc<'a>) -> Set<'a> {
    for item in array.values() {
        set.entry(key::of(item, call.collation())).or_insert(item);
    }
    set
}

fn set_of<'a>(call: Call<'a>, value: Value<'a>, code: i32) -> Result<Set<'a>> {
    Ok(insert_all(call, Set::new(), call.array(value, code)?))
}

fn union(call: Call) -> Result<Value> {
    let mut set = Set::new();
    for array in call.each() {
        set = insert_all(call, set, call.array(or_null!(array?), 17043)?);
    }
    call.scope.list(set.into_values())
}

fn intersection(call: Call) -> Result<Value> {
    let mut common: Option<Set> = None;
    for array in call.each() {
        let next = set_of(call, or_null!(array?), 17047)?;
        match &mut common {
            Some(common) => common.retain(|key, _| next.contains_key(key)),
            None => common = Some(next),
        }
    }
    call.scope.list(common.unwrap_or_default().into_values())
}

fn difference(call: Call) -> Result<Value> {
    let [first, second] = call.first()?;
    let second = or_null!(second);
    let first = call.array(or_null!(first), 17048)?;
    let mut seen = set_of(call, second, 17049)?;
    call.scope.list(
        first.values().filter(|&item| seen.insert(key::of(item, call.collation()), item).is_none()),
    )
}

fn check_equals(arguments: &[Expr]) -> Result<()> {
    if arguments.len() < 2 {
        fail!(17045, "$setEquals needs at least two arguments had: {}", arguments.len());
    }
    if arguments.iter().any(
        |argument| matches!(argument, Expr::Constant(value) if value.get().as_array().is_none()),
    ) {
        fail!(5887502, "All operands of $setEquals must be arrays.");
    }
    Ok(())
}

fn equals(call: Call) -> Result<Value> {
    let first = set_of(call, call.get(0)?, 17044)?;
    for array in call.each().skip(1) {
        if !set_of(call, array?, 17044)?.keys().eq(first.keys()) {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn is_subset(call: Call) -> Result<Value> {
    let [first, second] = call.first()?;
    let (first, second) = (set_of(call, first, 17046)?, set_of(call, second, 17042)?);
    Ok(first.keys().all(|key| second.contains_key(key)).into())
}
