//! The operators that define variables.

use bumpalo::Bump;

use crate::expression::call::{Call, Function, Named, OPTIONAL, Syntax, or_null};
use crate::expression::{Expr, Parser, Scope, check_variable_name, push_checked};
use crate::{ArrayBuilder, Doc, Result, Value, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$let", Syntax::Custom(parse_let), evaluate_let),
    Function::new("$map", Syntax::Custom(parse_map), map),
    Function::new("$filter", Syntax::Custom(parse_filter), filter),
    Function::new("$reduce", Syntax::Custom(parse_reduce), reduce),
];

fn parse_let(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    let fields = Named::new(16874, 16875, &[("vars", 16876), ("in", 16877)]).read(name, spec)?;
    let Some(variables) = fields[0].as_container() else {
        fail!(10065, "invalid parameter: expected an object (vars)");
    };
    let names: Vec<_> = variables.iter().map(|variable| variable.0).collect();
    names.iter().try_for_each(|name| check_variable_name(name))?;
    let mut arguments = parser.each(variables.values())?;
    arguments.push(parser.within(&names, fields[1])?);
    Ok(arguments)
}

fn evaluate_let(call: Call) -> Result<Value> {
    let body = call.arguments().len() - 1;
    let mut scope = call.scope;
    for variable in 0..body {
        scope = scope.with(call.get(variable)?);
    }
    call.arguments()[body].evaluate(scope)
}

fn variable<'v>(given: Value<'v>, default: &'v str) -> Result<&'v str> {
    let name = given.or(default.into()).as_str().unwrap_or_default();
    check_variable_name(name).map(|()| name)
}

fn parse_map(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const NAMED: Named =
        Named::new(16878, 16879, &[("input", 16880), ("as", OPTIONAL), ("in", 16882)]);
    let fields = NAMED.read(name, spec)?;
    Ok(vec![
        parser.expression(fields[0])?,
        parser.within(&[variable(fields[1], "this")?], fields[2])?,
    ])
}

fn parse_filter(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const FIELDS: &[(&str, i32)] =
        &[("input", 28648), ("as", OPTIONAL), ("cond", 28650), ("limit", OPTIONAL)];
    let fields = Named::new(28646, 28647, FIELDS).read(name, spec)?;
    let input = parser.expression(fields[0])?;
    let condition = parser.within(&[variable(fields[1], "this")?], fields[2])?;
    Ok(vec![input, condition, parser.expression(fields[3])?])
}

fn parse_reduce(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const NAMED: Named =
        Named::new(40075, 40076, &[("input", 40077), ("initialValue", 40078), ("in", 40079)]);
    let fields = NAMED.read(name, spec)?;
    let (input, initial) = (parser.expression(fields[0])?, parser.expression(fields[1])?);
    Ok(vec![input, parser.within(&["this", "value"], fields[2])?, initial])
}

/// Binds each item in turn, until `step` says to stop. What a step allocates is freed after it,
/// so that a long `$reduce` does not keep every earlier value.
fn for_each(
    call: Call,
    items: Doc,
    mut step: impl for<'s> FnMut(Value<'s>, &'s Expr, &'s Scope<'s>) -> Result<bool>,
) -> Result<()> {
    let mut arena = Bump::new();
    for (index, item) in items.values().enumerate() {
        call.scope.context.poll(index)?;
        arena.reset();
        if !step(item, &call.arguments()[1], call.scope.on(&arena).with(item))? {
            break;
        }
    }
    Ok(())
}

fn map(call: Call) -> Result<Value> {
    let items = call.array(or_null!(call.get(0)?), 16883)?;
    let mut out = ArrayBuilder::new();
    for_each(call, items, |_, body, scope| {
        push_checked(&mut out, body.evaluate(scope)?).map(|()| true)
    })?;
    call.scope.array(out)
}

fn filter(call: Call) -> Result<Value> {
    let items = call.array(or_null!(call.get(0)?), 28651)?;
    if items.is_empty() {
        return Ok(Value::Array(items));
    }
    let limit = match call.get(2)? {
        none if none.is_nullish() => usize::MAX,
        limit => match call.int(limit, 327391, 327391)? {
            limit @ 1.. => limit as usize,
            limit => fail!(327392, "$filter: limit must be greater than 0: {limit}"),
        },
    };
    let mut out = ArrayBuilder::new();
    for_each(call, items, |item, condition, scope| {
        if condition.evaluate(scope)?.truthy() {
            out.push(item);
        }
        Ok(out.count() < limit)
    })?;
    call.scope.array(out)
}

fn reduce(call: Call) -> Result<Value> {
    let items = call.array(or_null!(call.get(0)?), 40080)?;
    let mut value = call.get(2)?.to_owned();
    for_each(call, items, |_, body, scope| {
        let next = body.evaluate(scope.with(value.get()))?.to_owned();
        value = next;
        Ok(true)
    })?;
    call.scope.keep(value.get())
}
