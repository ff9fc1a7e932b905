//! The constraints that DynamoDB's API model puts on parameters. All that a request breaks are
//! reported together, before any other check.

use std::fmt;

use crate::error::{Error, Result, invalid};
use crate::json::{Json, Object};

const MAX_REPORTED: usize = 10;

/// A parameter's name and its rules.
pub type Field = (&'static str, &'static [Rule]);

#[derive(Clone, Copy)]
pub enum Rule {
    Required,
    MinLength(usize),
    MaxLength(usize),
    AtLeast(i64),
    AtMost(i64),
    OneOf(&'static [&'static str]),
    NameCharacters,
    Fields(&'static [Field]),
    EachElement(&'static [Rule]),
    EachValue(&'static [Rule]),
}

use Rule::*;

pub const NAME: &[Rule] = &[NameCharacters, MinLength(3), MaxLength(255)];
pub const REQUIRED_NAME: &[Rule] = &[Required, NameCharacters, MinLength(3), MaxLength(255)];
pub const KEY: Field = ("Key", &[Required]);
pub const CAPACITY: Field = ("ReturnConsumedCapacity", &[OneOf(&["INDEXES", "TOTAL", "NONE"])]);
pub const COLLECTION_METRICS: Field = ("ReturnItemCollectionMetrics", &[OneOf(&["SIZE", "NONE"])]);
pub const ON_FAILURE: Field =
    ("ReturnValuesOnConditionCheckFailure", &[OneOf(&["ALL_OLD", "NONE"])]);
pub const REQUEST_TOKEN: Field = ("ClientRequestToken", &[MinLength(1), MaxLength(36)]);
pub const ATTRIBUTES_TO_GET: Field = ("AttributesToGet", &[MinLength(1)]);
pub const CONDITIONAL_OPERATOR: Field = ("ConditionalOperator", &[OneOf(&["OR", "AND"])]);
pub const COMPARISON: Rule = OneOf(&[
    "IN",
    "NULL",
    "BETWEEN",
    "LT",
    "NOT_CONTAINS",
    "EQ",
    "GT",
    "NOT_NULL",
    "NE",
    "LE",
    "BEGINS_WITH",
    "GE",
    "CONTAINS",
]);

pub fn check<'a>(request: Object, fields: impl IntoIterator<Item = &'a Field>) -> Result<()> {
    let mut found = Vec::new();
    check_fields(request, fields, None, &mut found)?;
    if found.is_empty() { Ok(()) } else { Err(report(&found)) }
}

/// The error for one broken rule. `value` is as the message shows it, and may be empty.
pub fn violated(value: &str, path: &str, rule: impl fmt::Display) -> Error {
    report(&[violation(value, path, rule)])
}

pub fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    !name.is_empty() && name.bytes().all(allowed)
}

fn violation(value: &str, path: impl fmt::Display, rule: impl fmt::Display) -> String {
    let space = if value.is_empty() { "" } else { " " };
    format!("Value {value}{space}at '{path}' failed to satisfy constraint: {rule}")
}

fn report(found: &[String]) -> Error {
    let plural = if found.len() > 1 { "s" } else { "" };
    invalid!("{} validation error{plural} detected: {}", found.len(), found.join("; "))
}

/// Where a value is. It is spelled out only if a rule is broken.
#[derive(Clone, Copy)]
enum Place<'a> {
    Field(Option<&'a Place<'a>>, &'a str),
    Member(&'a Place<'a>, &'a dyn fmt::Display),
}

fn check_fields<'a>(
    object: Object,
    fields: impl IntoIterator<Item = &'a Field>,
    parent: Option<&Place>,
    found: &mut Vec<String>,
) -> Result<()> {
    fields.into_iter().try_for_each(|&(name, rules)| {
        check_value(object.get(name), rules, &Place::Field(parent, name), found)
    })
}

fn check_value(
    value: Option<Json>,
    rules: &[Rule],
    place: &Place,
    found: &mut Vec<String>,
) -> Result<()> {
    for &rule in rules {
        let kept = match (rule, value) {
            (Required, _) => value.is_some(),
            (_, None) => true,
            (MinLength(least), Some(value)) => value.length()? >= least,
            (MaxLength(most), Some(value)) => value.length()? <= most,
            (AtLeast(least), Some(value)) => value.integer()? >= least,
            (AtMost(most), Some(value)) => value.integer()? <= most,
            (OneOf(choices), Some(value)) => choices.contains(&value.text()?),
            (NameCharacters, Some(value)) => is_name(value.text()?),
            (Fields(fields), Some(value)) => {
                check_fields(value.object()?, fields, Some(place), found)?;
                true
            }
            (EachElement(rules), Some(value)) => {
                for (number, element) in (1usize..).zip(value.list()?) {
                    check_value(Some(element), rules, &Place::Member(place, &number), found)?;
                }
                true
            }
            (EachValue(rules), Some(value)) => {
                for (key, member) in value.object()?.members() {
                    check_value(Some(member), rules, &Place::Member(place, &key), found)?;
                }
                true
            }
        };
        if !kept && found.len() < MAX_REPORTED {
            let shown = value.map_or("null".into(), |value| format!("'{value}'"));
            found.push(violation(&shown, place, rule));
        }
    }
    Ok(())
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::Member(parent, key) => write!(f, "{parent}.{key}.member"),
            Place::Field(parent, name) => {
                if let Some(parent) = parent {
                    write!(f, "{parent}.")?;
                }
                write!(f, "{}{}", name[..1].to_ascii_lowercase(), &name[1..])
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Member must ")?;
        match self {
            Required => f.write_str("not be null"),
            MinLength(least) => write!(f, "have length greater than or equal to {least}"),
            MaxLength(most) => write!(f, "have length less than or equal to {most}"),
            AtLeast(least) => write!(f, "have value greater than or equal to {least}"),
            AtMost(most) => write!(f, "have value less than or equal to {most}"),
            OneOf(choices) => write!(f, "satisfy enum value set: [{}]", choices.join(", ")),
            NameCharacters => f.write_str("satisfy regular expression pattern: [a-zA-Z0-9_.-]+"),
            Fields(_) | EachElement(_) | EachValue(_) => f.write_str("have valid members"),
        }
    }
}
