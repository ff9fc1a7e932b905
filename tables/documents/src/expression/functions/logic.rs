//! Comparisons, boolean operators and conditionals.

use std::cmp::Ordering;

use crate::expression::call::{Call, Function, Named, OPTIONAL, Syntax};
use crate::expression::{Expr, Parser};
use crate::{Result, Value, compare, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("$cmp", 2, |call| Ok(Value::Int(order(call)? as i32))),
    Function::fixed("$eq", 2, |call| Ok(order(call)?.is_eq().into())),
    Function::fixed("$ne", 2, |call| Ok(order(call)?.is_ne().into())),
    Function::fixed("$lt", 2, |call| Ok(order(call)?.is_lt().into())),
    Function::fixed("$lte", 2, |call| Ok(order(call)?.is_le().into())),
    Function::fixed("$gt", 2, |call| Ok(order(call)?.is_gt().into())),
    Function::fixed("$gte", 2, |call| Ok(order(call)?.is_ge().into())),
    Function::variadic("$and", |call| Ok((!any_is(call, false)?).into())),
    Function::variadic("$or", |call| Ok(any_is(call, true)?.into())),
    Function::fixed("$not", 1, |call| Ok((!call.get(0)?.truthy()).into())),
    Function::new("$cond", Syntax::Custom(parse_cond), first_true),
    Function::new("$switch", Syntax::Custom(parse_switch), first_true).checked(check_switch),
    Function::variadic("$ifNull", if_null).checked(|arguments| match arguments.len() {
        given @ ..2 => fail!(1257300, "$ifNull needs at least two arguments, had: {given}"),
        _ => Ok(()),
    }),
];

fn order(call: Call) -> Result<Ordering> {
    Ok(compare(call.get(0)?, call.get(1)?, call.collation()))
}

fn any_is(call: Call, wanted: bool) -> Result<bool> {
    // MongoDB settles these by a constant alone, so that no other argument gets to fail.
    if call.arguments().iter().filter_map(Expr::constant).any(|value| value.truthy() == wanted) {
        return Ok(true);
    }
    for value in call.each() {
        if value?.truthy() == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse_cond(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const NAMED: Named =
        Named::new(16020, 17083, &[("if", 17080), ("then", 17081), ("else", 17082)]);
    match spec {
        Value::Array(items) if items.count() == 3 => parser.list(spec),
        Value::Document(_) => parser.each(NAMED.read(name, spec)?),
        _ => fail!(16020, "Expression $cond takes exactly 3 arguments."),
    }
}

fn parse_switch(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const SWITCH: Named = Named::new(40060, 40067, &[("branches", 40068), ("default", OPTIONAL)]);
    const BRANCH: Named = Named::new(40062, 40063, &[("case", 40064), ("then", 40065)]);
    let fields = SWITCH.read(name, spec)?;
    let Value::Array(branches) = fields[0] else {
        fail!(40061, "$switch expected an array for 'branches', found: {}", fields[0].type_name());
    };
    if branches.is_empty() {
        fail!(40068, "$switch requires at least one branch");
    }
    let mut arguments = Vec::new();
    for branch in branches.values() {
        arguments.extend(parser.each(BRANCH.read(name, branch)?)?);
    }
    arguments.push(parser.expression(fields[1])?);
    Ok(arguments)
}

fn check_switch(arguments: &[Expr]) -> Result<()> {
    let is_false =
        |branch: &[Expr]| matches!(&branch[0], Expr::Constant(case) if !case.get().truthy());
    if matches!(arguments.last(), Some(Expr::Absent)) && arguments.chunks_exact(2).all(is_false) {
        fail!(
            40069,
            "Cannot execute a switch statement where all the cases evaluate to false without a default"
        );
    }
    Ok(())
}

/// The arguments are pairs of a condition and a result, and then the default.
fn first_true(call: Call) -> Result<Value> {
    let default = call.arguments().len() - 1;
    for case in (0..default).step_by(2) {
        if call.get(case)?.truthy() {
            return call.get(case + 1);
        }
    }
    match call.optional(default)? {
        Some(value) => Ok(value),
        None => fail!(
            40066,
            "$switch could not find a matching branch for an input, and no default was specified."
        ),
    }
}

fn if_null(call: Call) -> Result<Value> {
    let mut value = Value::Null;
    for next in call.each() {
        value = next?;
        if !value.is_nullish() {
            break;
        }
    }
    Ok(value)
}
