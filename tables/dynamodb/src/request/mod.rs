//! The parameters that several operations share, checked in DynamoDB's order.

pub mod constraints;
pub mod legacy;

use crate::error::{Result, invalid};
use crate::expression::{Condition, Expressions, Projection};
use crate::json::Object;
use constraints::Rule;

/// The table that a request names, by name or by ARN. DynamoDB checks this first, and alone.
pub fn table_name<'a>(request: Object<'a>) -> Result<&'a str> {
    let Some(name) = request.text("TableName")? else {
        return Err(constraints::violated("null", "tableName", Rule::Required));
    };
    checked_table_name(name)
}

pub fn checked_table_name(name: &str) -> Result<&str> {
    let name = match name.strip_prefix("arn:").and_then(|arn| arn.split_once(":table/")) {
        Some((_, name)) => name,
        None => name,
    };
    let rule = match name.len() {
        0 => Rule::MinLength(1),
        _ if !constraints::is_name(name) => Rule::NameCharacters,
        1 | 2 => Rule::MinLength(3),
        256.. => Rule::MaxLength(255),
        _ => return Ok(name),
    };
    Err(constraints::violated(&format!("'{name}'"), "tableName", rule))
}

/// Refuses a request that mixes the two styles, or has names or values but no use for them.
pub fn check_style(request: Object, expressions: &[&str], legacy: &[&str]) -> Result<()> {
    let any = |names: &[&str]| names.iter().any(|name| request.has(name));
    let listed = |names: &[&str]| {
        names.iter().copied().filter(|name| request.has(name)).collect::<Vec<_>>().join(", ")
    };
    if !any(expressions) {
        if request.has("ExpressionAttributeNames") {
            return Err(invalid!(
                "ExpressionAttributeNames can only be specified when using expressions"
            ));
        }
    } else if any(legacy) {
        return Err(invalid!(
            "Can not use both expression and non-expression parameters in the same request: \
             Non-expression parameters: {{{}}} Expression parameters: {{{}}}",
            listed(legacy),
            listed(expressions)
        ));
    }
    let with_values = expressions.strip_prefix(&["ProjectionExpression"]).unwrap_or(expressions);
    if !with_values.is_empty() && !any(with_values) && request.has("ExpressionAttributeValues") {
        return Err(invalid!(
            "ExpressionAttributeValues can only be specified when using expressions: {} {} null",
            with_values.join(" and "),
            if with_values.len() > 1 { "are" } else { "is" }
        ));
    }
    Ok(())
}

/// The condition of a write, in either style.
pub fn condition(request: Object, expressions: &mut Expressions) -> Result<Option<Condition>> {
    match expressions.condition("ConditionExpression")? {
        None => legacy::expected(request),
        given => Ok(given),
    }
}

/// The attributes that a read asks for, in either style.
pub fn projection(request: Object, expressions: &mut Expressions) -> Result<Option<Projection>> {
    match expressions.projection()? {
        None => legacy::attributes_to_get(request),
        given => Ok(given),
    }
}

/// [`projection`], for a request that has no other expression.
pub fn sole_projection(request: Object) -> Result<Option<Projection>> {
    check_style(request, &["ProjectionExpression"], &["AttributesToGet"])?;
    let mut expressions = Expressions::of(request)?;
    let projection = projection(request, &mut expressions)?;
    expressions.finish()?;
    Ok(projection)
}

pub fn is_consistent(request: Object) -> Result<bool> {
    Ok(request.flag("ConsistentRead")?.unwrap_or(false))
}

pub fn wants_item_on_failure(request: Object) -> Result<bool> {
    Ok(request.text("ReturnValuesOnConditionCheckFailure")? == Some("ALL_OLD"))
}
