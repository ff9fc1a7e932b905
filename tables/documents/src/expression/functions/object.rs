//! Operators on documents, and on the types and sizes of values.

use crate::accumulator::Fields;
use crate::expression::call::{Call, Function, Named, Syntax, or_null};
use crate::expression::{Expr, Parser};
use crate::{ArrayBuilder, Builder, Result, Value, fail};

const GET_FIELD: Named = Named::new(3041700, 3041701, &[("field", 3041702), ("input", 3041703)]);
const SET_FIELD: Named =
    Named::new(4161100, 4161101, &[("field", 4161102), ("input", 4161109), ("value", 4161103)]);
const UNSET_FIELD: Named = Named::new(4161100, 4161101, &[("field", 4161102), ("input", 4161109)]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("$mergeObjects", merge),
    Function::fixed("$objectToArray", 1, to_array),
    Function::fixed("$arrayToObject", 1, from_array),
    Function::new("$getField", Syntax::Custom(parse_get_field), get_field),
    Function::named("$setField", SET_FIELD, set_field).checked(check_field),
    Function::named("$unsetField", UNSET_FIELD, set_field).checked(check_field),
    Function::fixed("$type", 1, |call| Ok(call.get(0)?.type_name().into())),
    Function::fixed("$isNumber", 1, |call| Ok(call.get(0)?.is_number().into())),
    Function::fixed("$bsonSize", 1, |call| {
        let value = or_null!(call.get(0)?);
        Ok(Value::Int(
            call.need(value.as_document(), 31393, "a document", value)?.bytes().len() as i32
        ))
    }),
    Function::fixed("$binarySize", 1, |call| match or_null!(call.get(0)?) {
        Value::String(text) => Ok(Value::Int(text.len() as i32)),
        Value::Binary(_, bytes) => Ok(Value::Int(bytes.len() as i32)),
        other => call.need(None, 51276, "a string or BinData", other),
    }),
    Function::fixed("$tsSecond", 1, |call| timestamp_part(call, 5687301, 32)),
    Function::fixed("$tsIncrement", 1, |call| timestamp_part(call, 5687302, 0)),
];

fn timestamp_part(call: Call, code: i32, shift: u32) -> Result<Value> {
    match or_null!(call.get(0)?) {
        Value::Timestamp(time) => Ok(Value::Long(((time >> shift) as u32).into())),
        other => call.need(None, code, "a timestamp", other),
    }
}

fn merge(call: Call) -> Result<Value> {
    let mut fields = Fields::default();
    super::summary::operands(call, |value| match value {
        Value::Document(doc) => {
            for (name, value) in doc.iter() {
                fields.set(name, value);
            }
            Ok(())
        }
        _ if value.is_nullish() => Ok(()),
        _ => call.need(None, 40400, "object inputs", value),
    })?;
    call.scope.document(fields.to_builder())
}

fn to_array(call: Call) -> Result<Value> {
    let value = or_null!(call.get(0)?);
    let mut out = ArrayBuilder::new();
    for (name, value) in call.need(value.as_document(), 40390, "a document", value)?.iter() {
        out.document(|pair| {
            pair.push("k", name).push("v", value);
        });
    }
    call.scope.array(out)
}

fn from_array(call: Call) -> Result<Value> {
    let array = call.array(or_null!(call.get(0)?), 40386)?;
    let mut fields = Fields::default();
    let first = array.at(0);
    for item in array.values() {
        let (name, value, codes) = match (first, item) {
            (Value::Array(_), Value::Array(pair)) if pair.count() == 2 => {
                (pair.at(0), pair.at(1), [40395, 4940400])
            }
            (Value::Array(_), Value::Array(_)) => {
                call.need(None, 40397, "arrays of size 2", item)?
            }
            (Value::Array(_), _) => call.need(None, 40396, "a consistent input format", item)?,
            (Value::Document(_), Value::Document(pair)) if pair.count() != 2 => {
                call.need(None, 40392, "objects with exactly the keys 'k' and 'v'", item)?
            }
            (Value::Document(_), Value::Document(pair)) if pair.has("k") && pair.has("v") => {
                (pair.get("k"), pair.get("v"), [40394, 4940401])
            }
            (Value::Document(_), Value::Document(_)) => {
                call.need(None, 40393, "the keys 'k' and 'v'", item)?
            }
            (Value::Document(_), _) => call.need(None, 40391, "a consistent input format", item)?,
            _ => call.need(None, 40398, "an array of arrays or of objects", item)?,
        };
        let name = call.text(name, codes[0])?;
        if name.contains('\0') {
            fail!(codes[1], "Key field cannot contain an embedded null byte");
        }
        fields.set(name, value);
    }
    call.scope.document(fields.to_builder())
}

fn parse_get_field(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    let is_operator = |first: (&str, Value)| first.0.starts_with('$');
    match spec {
        Value::Document(named) if !named.first().is_some_and(is_operator) => {
            parser.each(GET_FIELD.read(name, spec)?)
        }
        _ => parser.each([spec, Value::String("$$CURRENT")]),
    }
}

fn get_field(call: Call) -> Result<Value> {
    let name = call.text(call.get(0)?, 3041704)?;
    Ok(match call.get(1)? {
        Value::Document(doc) => doc.get(name),
        Value::Null | Value::Undefined => Value::Null,
        _ => Value::Missing,
    })
}

fn check_field(arguments: &[Expr]) -> Result<()> {
    match &arguments[0] {
        Expr::Constant(name) => match name.get() {
            Value::String(name) if name.contains('\0') => {
                fail!(9534700, "'field' cannot contain an embedded null byte")
            }
            Value::String(_) => Ok(()),
            Value::Array(_) | Value::Document(_) => {
                fail!(4161106, "'field' must be a constant string")
            }
            other => fail!(
                4161107,
                "'field' must evaluate to type String, but got {}",
                other.type_name()
            ),
        },
        Expr::Field(_) | Expr::Local(..) | Expr::Bound(_) | Expr::Unknown => {
            fail!(
                4161108,
                "'field' cannot be a field path reference. Did you mean {{$literal: …}}?"
            )
        }
        _ => fail!(4161106, "'field' must evaluate to a constant, but got a non-constant argument"),
    }
}

fn set_field(call: Call) -> Result<Value> {
    let input = or_null!(call.get(1)?);
    let doc = call.need(input.as_document(), 4161105, "'input' to be an object", input)?;
    let (name, mut value) = (call.text(call.get(0)?, 4161107)?, call.get(2)?);
    let mut out = Builder::with_capacity(doc.bytes().len());
    for element in doc.elements() {
        if element.is_named(name) {
            out.push(name, std::mem::take(&mut value));
        } else {
            out.copy(element);
        }
    }
    out.push(name, value);
    call.scope.document(out)
}
