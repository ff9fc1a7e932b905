//! `$jsonSchema`: draft 4 of JSON Schema, with MongoDB's `bsonType`.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::Types;
use crate::code::{BAD_VALUE, FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::number::Number;
use crate::{Builder, Doc, Document, Path, Regex, Result, Value, doc, fail, key};

/// Each rule, with the keyword and operand that it came from.
#[derive(Debug, Default)]
pub struct Schema(Vec<(Rule, Document)>);

#[derive(Debug)]
enum Rule {
    Type(Types),
    Enum(HashSet<Vec<u8>>),
    /// The bound, which side of it a number must be on, and whether the bound itself is out.
    Bound(Number, Ordering, bool),
    MultipleOf(Number),
    /// The type that it applies to, and the range of lengths.
    Length(u8, std::ops::RangeInclusive<usize>),
    Pattern(Regex),
    UniqueItems,
    /// Schemas for the first items, and one for the rest.
    Items(Vec<Schema>, Schema),
    Required(Vec<Path>),
    Properties(Vec<(Path, Schema)>),
    PatternProperties(Vec<(Regex, Schema)>),
    AdditionalProperties {
        names: HashSet<String>,
        patterns: Vec<Regex>,
        schema: Schema,
    },
    Dependencies(Vec<(String, Schema)>),
    /// How many of the schemas must hold.
    Combine(Vec<Schema>, std::ops::RangeInclusive<usize>),
}

impl Schema {
    pub(super) fn parse(spec: Value) -> Result<Schema> {
        let spec = typed("$jsonSchema", spec.as_document(), "an object")?;
        if spec.has("type") && spec.has("bsonType") {
            fail!(
                FAILED_TO_PARSE,
                "Cannot specify both $jsonSchema keywords 'type' and 'bsonType'"
            );
        }
        let (mut rules, mut seen) = (Vec::new(), HashSet::default());
        for (keyword, operand) in spec.iter() {
            if !seen.insert(keyword) {
                fail!(FAILED_TO_PARSE, "Duplicate $jsonSchema keyword: {keyword}");
            }
            rules.extend(
                parse_rule(keyword, operand, spec)?.map(|rule| (rule, doc! { keyword: operand })),
            );
        }
        Ok(Schema(rules))
    }

    /// Where a keyword also takes `true` for anything and `false` for nothing.
    fn parse_or_flag(spec: Value) -> Result<Schema> {
        match spec {
            Value::Missing | Value::Bool(true) => Ok(Schema::default()),
            Value::Bool(false) => Schema::parse((&doc! { "not": Doc::EMPTY }).into()),
            _ => Schema::parse(spec),
        }
    }

    pub(super) fn accepts(&self, value: Value) -> Result<bool> {
        all(&self.0, |(rule, _)| rule.holds(value))
    }

    /// Describes the first rule that `value` breaks.
    pub(super) fn first_violation(&self, value: Value) -> Result<Option<Document>> {
        for (rule, source) in &self.0 {
            if !rule.holds(value)? {
                return rule.describe(source.as_doc(), value).map(Some);
            }
        }
        Ok(None)
    }
}

fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if !test(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Rule {
    /// A rule says nothing about values of other types than its own.
    fn holds(&self, value: Value) -> Result<bool> {
        Ok(match (self, value) {
            (Rule::Type(types), _) => types.contains(value),
            (Rule::Enum(keys), _) => keys.contains(&unordered_key(value)),
            (Rule::Bound(bound, side, is_exclusive), _) => value.as_number().is_none_or(|number| {
                let order = number.compare(*bound);
                number.is_nan() == bound.is_nan()
                    && (order == *side || order.is_eq() && !is_exclusive)
            }),
            (Rule::MultipleOf(divisor), _) => value
                .as_number()
                .is_none_or(|number| number.to_decimal().remainder(divisor.to_decimal()).is_zero()),
            (Rule::Length(tag, _), _) if *tag != value.tag() => true,
            (Rule::Length(_, range), Value::String(text)) => range.contains(&text.chars().count()),
            (Rule::Length(_, range), Value::Array(doc) | Value::Document(doc)) => {
                range.contains(&doc.count())
            }
            (Rule::Pattern(regex), Value::String(text)) => regex.is_match(text)?,
            (Rule::UniqueItems, Value::Array(items)) => {
                let mut seen = HashSet::default();
                items.values().all(|item| seen.insert(unordered_key(item)))
            }
            (Rule::Items(first, rest), Value::Array(items)) => {
                all(items.values().enumerate(), |(index, item)| {
                    first.get(index).unwrap_or(rest).accepts(item)
                })?
            }
            (Rule::Required(paths), Value::Document(doc)) => {
                paths.iter().all(|path| !path.get(doc).is_missing())
            }
            (Rule::Properties(properties), Value::Document(doc)) => {
                all(properties, |(path, schema)| {
                    path.get(doc).present().map_or(Ok(true), |value| schema.accepts(value))
                })?
            }
            (Rule::PatternProperties(patterns), Value::Document(doc)) => {
                all(doc.iter(), |(name, value)| {
                    all(patterns, |(regex, schema)| {
                        Ok(!regex.is_match(name)? || schema.accepts(value)?)
                    })
                })?
            }
            (Rule::AdditionalProperties { names, patterns, schema }, Value::Document(doc)) => {
                all(doc.iter(), |(name, value)| {
                    Ok(names.contains(name)
                        || !all(patterns, |regex| Ok(!regex.is_match(name)?))?
                        || schema.accepts(value)?)
                })?
            }
            (Rule::Dependencies(dependencies), Value::Document(doc)) => {
                all(dependencies, |(name, schema)| Ok(!doc.has(name) || schema.accepts(value)?))?
            }
            (Rule::Combine(schemas, range), _) => {
                let held = schemas.iter().map(|schema| schema.accepts(value).map(usize::from));
                range.contains(&held.sum::<Result<_>>()?)
            }
            _ => true,
        })
    }

    fn describe(&self, source: Doc, value: Value) -> Result<Document> {
        let mut out = Builder::new();
        out.push("operatorName", source.first().map(|keyword| keyword.0));
        match (self, value) {
            (Rule::Properties(properties), Value::Document(doc)) => {
                out.array("propertiesNotSatisfied", |failed| {
                    for (path, schema) in properties {
                        let Some(value) = path.get(doc).present() else { continue };
                        if let Some(violation) = schema.first_violation(value)? {
                            failed.document(|property| {
                                property
                                    .push("propertyName", path.as_str())
                                    .array("details", |all| all.extend([&violation]));
                            });
                        }
                    }
                    Result::<()>::Ok(())
                })?
            }
            (Rule::Required(paths), Value::Document(doc)) => {
                out.push("specifiedAs", source).array("missingProperties", |names| {
                    names.extend(
                        paths.iter().filter(|path| path.get(doc).is_missing()).map(Path::as_str),
                    );
                })
            }
            (Rule::Type(_), _) => {
                out.push("specifiedAs", source).push("reason", "type did not match");
                out.push("consideredValue", value).push("consideredType", value.type_name());
            }
            _ => {
                _ = out
                    .push("specifiedAs", source)
                    .push("reason", "comparison failed")
                    .push("consideredValue", value)
            }
        }
        Ok(out.finish())
    }
}

/// JSON's objects have no order.
fn unordered_key(value: Value) -> Vec<u8> {
    let Some(container) = value.as_container() else { return key::of(value, None) };
    let mut fields: Vec<_> = container.iter().collect();
    if value.as_document().is_some() {
        fields.sort_by_key(|field| field.0);
    }
    let fields = fields
        .into_iter()
        .flat_map(|(name, value)| [key::of(name.into(), None), unordered_key(value)]);
    [value.rank()].into_iter().chain(fields.flatten()).chain([0]).collect()
}

fn typed<T>(keyword: &str, found: Option<T>, wanted: &str) -> Result<T> {
    match found {
        Some(found) => Ok(found),
        None => fail!(TYPE_MISMATCH, "$jsonSchema keyword '{keyword}' must be {wanted}"),
    }
}

/// An array that is not empty, and whose items differ.
fn distinct<'v>(keyword: &str, operand: Value<'v>) -> Result<Vec<Value<'v>>> {
    let items: Vec<_> = typed(keyword, operand.as_array(), "an array")?.values().collect();
    if items.is_empty() || !Rule::UniqueItems.holds(operand)? {
        fail!(
            FAILED_TO_PARSE,
            "$jsonSchema keyword '{keyword}' must not be empty or contain duplicate values"
        );
    }
    Ok(items)
}

fn parse_rule(keyword: &str, operand: Value, spec: Doc) -> Result<Option<Rule>> {
    let object = || typed(keyword, operand.as_document(), "an object");
    let number = || typed(keyword, operand.as_number(), "a number");
    let flag = || typed(keyword, operand.as_bool(), "a boolean");
    let text = || typed(keyword, operand.as_str(), "a string");
    let length = |tag| match operand.exact_i64().and_then(|length| usize::try_from(length).ok()) {
        Some(length) if keyword.starts_with("min") => Ok(Rule::Length(tag, length..=usize::MAX)),
        Some(length) => Ok(Rule::Length(tag, 0..=length)),
        None => {
            fail!(FAILED_TO_PARSE, "$jsonSchema keyword '{keyword}' must be a nonnegative integer")
        }
    };
    let schemas = || {
        typed(keyword, operand.as_array(), "an array")?
            .values()
            .map(Schema::parse)
            .collect::<Result<Vec<_>>>()
    };
    let sibling = |name| spec.get(name).as_document().unwrap_or(Doc::EMPTY).iter();
    Ok(Some(match keyword {
        "type" | "bsonType" => Rule::Type(parse_types(keyword, operand)?),
        "enum" => Rule::Enum(distinct(keyword, operand)?.into_iter().map(unordered_key).collect()),
        "minimum" => {
            Rule::Bound(number()?, Ordering::Greater, spec.get("exclusiveMinimum").truthy())
        }
        "maximum" => Rule::Bound(number()?, Ordering::Less, spec.get("exclusiveMaximum").truthy()),
        "exclusiveMinimum" | "exclusiveMaximum"
            if !spec.has(&keyword["exclusive".len()..].to_lowercase()) =>
        {
            fail!(
                FAILED_TO_PARSE,
                "$jsonSchema keyword '{keyword}' needs the bound that it qualifies"
            )
        }
        "exclusiveMinimum" | "exclusiveMaximum" => return flag().map(|_| None),
        "multipleOf" if number()?.sign() == Some(Ordering::Greater) => Rule::MultipleOf(number()?),
        "multipleOf" => {
            fail!(FAILED_TO_PARSE, "$jsonSchema keyword 'multipleOf' must have a positive value")
        }
        "minLength" | "maxLength" => length(crate::tag::STRING)?,
        "minItems" | "maxItems" => length(crate::tag::ARRAY)?,
        "minProperties" | "maxProperties" => length(crate::tag::DOCUMENT)?,
        "pattern" => Rule::Pattern(Regex::new(text()?, "")?),
        "uniqueItems" => return Ok(flag()?.then_some(Rule::UniqueItems)),
        "items" if operand.as_array().is_some() => {
            Rule::Items(schemas()?, Schema::parse_or_flag(spec.get("additionalItems"))?)
        }
        "items" => Rule::Items(Vec::new(), Schema::parse(operand)?),
        // Parsing it both here and with `items` would double the work at each level.
        "additionalItems" if spec.get("items").as_array().is_some() => return Ok(None),
        "additionalItems" => return Schema::parse_or_flag(operand).map(|_| None),
        "required" => {
            let names =
                distinct(keyword, operand)?.into_iter().map(|name| name.as_str().map(Path::new));
            Rule::Required(typed(keyword, names.collect(), "an array of strings")?)
        }
        "properties" => Rule::Properties(
            object()?
                .iter()
                .map(|(name, spec)| Ok((Path::new(name), Schema::parse(spec)?)))
                .collect::<Result<_>>()?,
        ),
        "patternProperties" => Rule::PatternProperties(
            object()?
                .iter()
                .map(|(pattern, spec)| Ok((Regex::new(pattern, "")?, Schema::parse(spec)?)))
                .collect::<Result<_>>()?,
        ),
        "additionalProperties" => Rule::AdditionalProperties {
            names: sibling("properties").map(|property| property.0.into()).collect(),
            patterns: sibling("patternProperties")
                .map(|property| Regex::new(property.0, ""))
                .collect::<Result<_>>()?,
            schema: Schema::parse_or_flag(operand)?,
        },
        "dependencies" => {
            let parse = |needs: Value| match needs {
                Value::Array(_) => Schema::parse((&doc! { "required": needs }).into()),
                _ => Schema::parse(needs),
            };
            Rule::Dependencies(
                object()?
                    .iter()
                    .map(|(name, needs)| Ok((name.into(), parse(needs)?)))
                    .collect::<Result<_>>()?,
            )
        }
        "allOf" | "anyOf" | "oneOf" => {
            let schemas = schemas()?;
            let range = match (keyword, schemas.len()) {
                (_, 0) => {
                    fail!(BAD_VALUE, "$jsonSchema keyword '{keyword}' must be a nonempty array")
                }
                ("allOf", count) => count..=count,
                ("anyOf", count) => 1..=count,
                _ => 1..=1,
            };
            Rule::Combine(schemas, range)
        }
        "not" => Rule::Combine(vec![Schema::parse(operand)?], 0..=0),
        "title" | "description" => return text().map(|_| None),
        _ => fail!(FAILED_TO_PARSE, "Unknown or unsupported $jsonSchema keyword: {keyword}"),
    }))
}

fn parse_types(keyword: &str, operand: Value) -> Result<Types> {
    let names =
        if operand.as_str().is_some() { vec![operand] } else { distinct(keyword, operand)? };
    let mut types = Types::default();
    for name in names {
        let name =
            match (keyword, typed(keyword, name.as_str(), "a string or an array of strings")?) {
                (_, "integer") => {
                    fail!(FAILED_TO_PARSE, "$jsonSchema type 'integer' is not currently supported.")
                }
                ("type", "boolean") => "bool",
                ("bsonType", name)
                | (_, name @ ("object" | "array" | "number" | "string" | "null")) => name,
                (_, name) => fail!(BAD_VALUE, "Unknown type name alias: {name}"),
            };
        types.insert(name.into())?;
    }
    Ok(types)
}
