//! Accumulators used as expressions, over their arguments or over one array.

use crate::accumulator::{Kind, State, parse_count};
use crate::expression::call::{Call, Function, Named, Syntax};
use crate::expression::{Expr, Parser};
use crate::{ArrayBuilder, OwnedValue, Result, Value};

const COUNTED: Named = Named::new(5787900, 5787901, &[("n", 5787906), ("input", 5787907)]);
const COUNTED_ENDS: Named = Named { not_object: 5787801, ..COUNTED };

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("$sum", |call| summarize(call, &Kind::Sum)),
    Function::variadic("$avg", |call| summarize(call, &Kind::Average)),
    Function::variadic("$min", |call| summarize(call, &Kind::Min)),
    Function::variadic("$max", |call| summarize(call, &Kind::Max)),
    Function::variadic("$stdDevPop", |call| summarize(call, &Kind::Deviation { is_sample: false })),
    Function::variadic("$stdDevSamp", |call| summarize(call, &Kind::Deviation { is_sample: true })),
    Function::named("$firstN", COUNTED_ENDS, |call| choose(call, &Kind::FirstN)),
    Function::named("$lastN", COUNTED_ENDS, |call| choose(call, &Kind::LastN)),
    Function::named("$minN", COUNTED, |call| choose(call, &Kind::MinN)),
    Function::named("$maxN", COUNTED, |call| choose(call, &Kind::MaxN)),
    Function::new("$median", Syntax::Custom(parse_percentile), percentile),
    Function::new("$percentile", Syntax::Custom(parse_percentile), percentile),
];

/// A lone array stands for its elements.
pub(super) fn operands<'a>(
    call: Call<'a>,
    mut visit: impl FnMut(Value<'a>) -> Result<()>,
) -> Result<()> {
    call.each().try_for_each(|value| match value? {
        Value::Array(array) if call.arguments().len() == 1 => {
            array.values().try_for_each(&mut visit)
        }
        value => visit(value),
    })
}

fn summarize<'a>(call: Call<'a>, kind: &Kind) -> Result<Value<'a>> {
    let mut state = State::new(kind, 1);
    operands(call, |value| state.add(kind, value, call.scope).map(drop))?;
    call.scope.keep(state.finish(kind).get())
}

fn over<'a>(
    call: Call<'a>,
    kind: &Kind,
    count: usize,
    items: impl IntoIterator<Item = Value<'a>>,
) -> Result<Value<'a>> {
    let mut state = State::new(kind, count);
    items.into_iter().try_for_each(|item| state.add(kind, item, call.scope).map(drop))?;
    call.scope.keep(state.finish(kind).get())
}

fn choose<'a>(call: Call<'a>, kind: &Kind) -> Result<Value<'a>> {
    let count = parse_count(call.get(0)?)?;
    over(call, kind, count, call.array(call.get(1)?, 5788200)?.values())
}

fn parse_percentile(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    let (kind, input) = Kind::percentile(name, spec, parser)?;
    let ranks = match kind {
        Kind::Percentile(Some(ranks)) => OwnedValue::array(ArrayBuilder::from_iter(ranks).finish()),
        _ => OwnedValue::default(),
    };
    Ok(vec![parser.expression(input)?, Expr::Constant(ranks)])
}

fn percentile(call: Call) -> Result<Value> {
    let ranks =
        call.get(1)?.as_array().map(|ranks| ranks.values().filter_map(Value::as_f64).collect());
    let kind = Kind::Percentile(ranks);
    match call.get(0)? {
        Value::Array(items) => over(call, &kind, 1, items.values()),
        value => over(call, &kind, 1, [value]),
    }
}
