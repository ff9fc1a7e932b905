//! The parameters from before expressions, turned into what an expression would have given.

use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::{
    Action, Comparator, Condition, KeyCondition, Operand, Path, Projection, Source, Update,
};
use crate::json::{Json, Object};
use crate::value::{Kind, Literal, check_name};

/// Bounds a filter's work for each item, as its length bounds an expression's.
const MAX_COMPARISONS: usize = 4096;

pub fn attributes_to_get(request: Object) -> Result<Option<Projection>> {
    let Some(names) = request.get("AttributesToGet") else { return Ok(None) };
    let mut projection = Projection::default();
    for name in names.list()? {
        let name = name.text()?;
        let duplicate = |_| invalid_parameter!("Duplicate value in attribute name: {name}");
        projection.insert(Path::top_level(name), ()).map_err(duplicate)?;
    }
    Ok(Some(projection))
}

pub fn attribute_updates(request: Object) -> Result<Update> {
    let mut update = Update { legacy: true, ..Update::default() };
    for (name, entry) in request.object_or_empty("AttributeUpdates")?.members() {
        check_name(name)?;
        let entry = entry.object()?;
        let value = entry.get("Value").map(Literal::decode).transpose()?;
        let action = match (entry.text("Action")?.unwrap_or("PUT"), value) {
            ("DELETE", None) => Action::Remove,
            (_, None) => {
                return Err(invalid_parameter!(
                    "Only DELETE action is allowed when no attribute value is specified"
                ));
            }
            ("DELETE", Some(set)) if set.kind.is_set() => Action::Delete(set),
            ("DELETE", Some(Literal { kind, .. })) => {
                return Err(invalid_parameter!(
                    "DELETE action with value is not supported for the type {kind}"
                ));
            }
            ("ADD", Some(value))
                if value.kind.is_set() || matches!(value.kind, Kind::N | Kind::L) =>
            {
                Action::Add(value)
            }
            ("ADD", Some(Literal { kind, .. })) => {
                return Err(invalid_parameter!("ADD action is not supported for the type {kind}"));
            }
            (_, Some(value)) => Action::Set(Source::Literal(value)),
        };
        update.actions.insert(Path::top_level(name), action)?;
    }
    Ok(update)
}

pub fn expected(request: Object) -> Result<Option<Condition>> {
    combine(request, "Expected", expectation)
}

/// `QueryFilter` or `ScanFilter`.
pub fn filter(request: Object, parameter: &str) -> Result<Option<Condition>> {
    combine(request, parameter, listed_comparison)
}

pub fn key_conditions(conditions: Object) -> Result<Vec<KeyCondition>> {
    if !(1..=2).contains(&conditions.len()) {
        return Err(invalid!("Conditions can be of length 1 or 2 only"));
    }
    let convert = |(name, entry): (&str, Json)| {
        KeyCondition::of(&listed_comparison(name, entry.object()?)?)
            .map_err(|_| invalid!("Attempted conditional constraint is not an indexable operation"))
    };
    conditions.members().map(convert).collect()
}

fn combine(
    request: Object,
    parameter: &str,
    convert: fn(&str, Object) -> Result<Condition>,
) -> Result<Option<Condition>> {
    let entries = request.object_or_empty(parameter)?;
    if entries.is_empty() {
        return Ok(None);
    }
    let parts = entries.members().map(|(name, entry)| convert(name, entry.object()?));
    let parts: Vec<_> = parts.collect::<Result<_>>()?;
    let comparisons = parts.iter().map(|part| match part {
        Condition::In(_, choices) => choices.len(),
        _ => 1,
    });
    if comparisons.sum::<usize>() > MAX_COMPARISONS {
        return Err(invalid!("{parameter} can make at most {MAX_COMPARISONS} comparisons"));
    }
    let any = request.text("ConditionalOperator")? == Some("OR");
    Ok(Some(if any { Condition::Any(parts) } else { Condition::All(parts) }))
}

fn expectation(name: &str, entry: Object) -> Result<Condition> {
    let refuse = |why: &str| Err(invalid_parameter!("{why} for Attribute: {name}"));
    let value = entry.get("Value").map(Literal::decode).transpose()?;
    let (has_list, exists) = (entry.has("AttributeValueList"), entry.flag("Exists")?);
    if has_list && value.is_some() {
        return refuse("Value and AttributeValueList cannot be used together");
    }
    match (entry.text("ComparisonOperator")?, exists, value) {
        (Some(_), Some(_), _) => refuse("Exists and ComparisonOperator cannot be used together"),
        (Some(operator), _, Some(value)) => comparison(name, operator, vec![value]),
        (Some(operator), ..) if has_list || matches!(operator, "NULL" | "NOT_NULL") => {
            listed_comparison(name, entry)
        }
        (Some(operator), ..) => refuse(&format!(
            "Value or AttributeValueList must be used with ComparisonOperator: {operator}"
        )),
        _ if has_list => refuse("AttributeValueList can only be used with a ComparisonOperator"),
        (_, Some(false), None) => Ok(Condition::Missing(Path::top_level(name))),
        (_, Some(false), Some(_)) => refuse("Value cannot be used when Exists is false"),
        (_, _, Some(value)) => comparison(name, "EQ", vec![value]),
        (_, Some(true), None) => refuse("Value must be provided when Exists is true"),
        (_, None, None) => refuse("Value must be provided when Exists is null"),
    }
}

fn listed_comparison(name: &str, entry: Object) -> Result<Condition> {
    let values = entry.list_or_empty("AttributeValueList")?.map(Literal::decode);
    comparison(name, entry.text_or_empty("ComparisonOperator")?, values.collect::<Result<_>>()?)
}

fn comparison(name: &str, operator: &str, values: Vec<Literal>) -> Result<Condition> {
    let path = Path::top_level(name);
    let subject = || Operand::Path(path.clone());
    let operand = |index: usize| Operand::Literal(values[index].clone());
    let compare = |comparator| Condition::Compare(subject(), comparator, operand(0));
    let contains = || Condition::Contains(subject(), operand(0));
    let condition = match (operator, values.len()) {
        ("NULL", 0) => Condition::Missing(path.clone()),
        ("NOT_NULL", 0) => Condition::Exists(path.clone()),
        ("EQ", 1) => compare(Comparator::Equal),
        ("NE", 1) => compare(Comparator::NotEqual),
        ("LT", 1) => compare(Comparator::Less),
        ("LE", 1) => compare(Comparator::AtMost),
        ("GT", 1) => compare(Comparator::Greater),
        ("GE", 1) => compare(Comparator::AtLeast),
        ("CONTAINS", 1) => contains(),
        ("NOT_CONTAINS", 1) => Condition::Not(Box::new(contains())),
        ("BEGINS_WITH", 1) => Condition::BeginsWith(subject(), operand(0)),
        ("BETWEEN", 2) => Condition::Between(subject(), operand(0), operand(1)),
        ("IN", count @ 1..) => Condition::In(subject(), (0..count).map(operand).collect()),
        _ => {
            return Err(invalid_parameter!(
                "Invalid number of argument(s) for the {operator} ComparisonOperator"
            ));
        }
    };
    check_operands(operator, &values)?;
    Ok(condition)
}

fn check_operands(operator: &str, values: &[Literal]) -> Result<()> {
    let Some(kind) = values.first().map(|first| first.kind) else { return Ok(()) };
    if values.iter().any(|value| value.kind != kind) {
        return Err(invalid_parameter!(
            "AttributeValues inside AttributeValueList must be of same type"
        ));
    }
    let suitable = match operator {
        "EQ" | "NE" => true,
        "BEGINS_WITH" => matches!(kind, Kind::S | Kind::B),
        "CONTAINS" | "NOT_CONTAINS" => kind.is_ordered() || matches!(kind, Kind::Bool | Kind::Null),
        _ => kind.is_ordered(),
    };
    if !suitable {
        return Err(invalid_parameter!(
            "ComparisonOperator {operator} is not valid for {kind} AttributeValue type"
        ));
    }
    if operator == "BETWEEN" && values[0].value().body > values[1].value().body {
        return Err(invalid!(
            "The BETWEEN condition was provided a range where the lower bound is greater than the \
             upper bound"
        ));
    }
    Ok(())
}
