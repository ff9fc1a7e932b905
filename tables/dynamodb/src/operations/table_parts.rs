//! The parameters that define a table, which CreateTable and UpdateTable share.

use crate::error::{Result, invalid, invalid_parameter};
use crate::json::{List, Object};
use crate::request::constraints::{Rule::*, *};
use crate::schema::{Definition, Index, KeyAttribute, KeySchema, Projected, Throughput, View};
use crate::value::Kind;

const MAX_LOCAL_INDEXES: usize = 5;
const MAX_GLOBAL_INDEXES: usize = 20;
const MAX_PROJECTED: usize = 100;
const MAX_UNITS: i64 = 1_000_000_000_000;

pub const ATTRIBUTE_NAME: Field = ("AttributeName", &[Required, MinLength(1), MaxLength(255)]);
pub const ATTRIBUTE: Rule =
    Fields(&[ATTRIBUTE_NAME, ("AttributeType", &[Required, OneOf(&["B", "N", "S"])])]);
const KEY_ELEMENT: Rule =
    Fields(&[ATTRIBUTE_NAME, ("KeyType", &[Required, OneOf(&["HASH", "RANGE"])])]);
pub const KEY_SCHEMA: Field =
    ("KeySchema", &[Required, MinLength(1), MaxLength(2), EachElement(&[KEY_ELEMENT])]);
const UNITS: &[Rule] = &[Required, AtLeast(1)];
pub const THROUGHPUT: Field = (
    "ProvisionedThroughput",
    &[Fields(&[("WriteCapacityUnits", UNITS), ("ReadCapacityUnits", UNITS)])],
);
const PROJECTION: Rule = Fields(&[
    ("ProjectionType", &[OneOf(&["ALL", "INCLUDE", "KEYS_ONLY"])]),
    (
        "NonKeyAttributes",
        &[MinLength(1), MaxLength(20), EachElement(&[MinLength(1), MaxLength(255)])],
    ),
]);
pub const INDEX_NAME: Field = ("IndexName", REQUIRED_NAME);
pub const INDEX: Rule =
    Fields(&[("Projection", &[Required, PROJECTION]), INDEX_NAME, THROUGHPUT, KEY_SCHEMA]);
pub const SETTINGS: [Field; 4] = [
    ("BillingMode", &[OneOf(&["PROVISIONED", "PAY_PER_REQUEST"])]),
    THROUGHPUT,
    (
        "StreamSpecification",
        &[Fields(&[("StreamEnabled", &[Required]), ("StreamViewType", &[OneOf(&View::NAMES)])])],
    ),
    ("TableClass", &[OneOf(&["STANDARD", "STANDARD_INFREQUENT_ACCESS"])]),
];

/// Refuses what would promise a protection that is not there.
pub fn check_supported(request: Object) -> Result<()> {
    let encrypted = request.object_or_empty("SSESpecification")?.flag("Enabled")? == Some(true);
    let mut others = ["ResourcePolicy", "ReplicaUpdates"].into_iter();
    match encrypted.then_some("SSESpecification").or(others.find(|name| request.has(name))) {
        Some(parameter) => Err(invalid!("{parameter} is not supported by larder")),
        None => Ok(()),
    }
}

pub fn attributes(request: Object) -> Result<Vec<KeyAttribute>> {
    let attribute = |definition: Object| {
        let kind = Kind::named(definition.text_or_empty("AttributeType")?).unwrap_or(Kind::S);
        Ok(KeyAttribute { name: definition.text_or_empty("AttributeName")?.into(), kind })
    };
    request.list_or_empty("AttributeDefinitions")?.map(|it| attribute(it.object()?)).collect()
}

pub fn names<'a>(attributes: impl IntoIterator<Item = &'a KeyAttribute>) -> String {
    attributes.into_iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ")
}

pub fn key_schema(elements: List, defined: &[KeyAttribute]) -> Result<KeySchema> {
    let (mut names, mut roles) = (Vec::new(), Vec::new());
    for element in elements {
        names.push(element.object()?.text_or_empty("AttributeName")?);
        roles.push(element.object()?.text_or_empty("KeyType")?);
    }
    let find = |name: &&str| defined.iter().find(|it| it.name == *name).cloned();
    let Some(found) = names.iter().map(find).collect::<Option<Vec<_>>>() else {
        return Err(invalid_parameter!(
            "Some index key attributes are not defined in AttributeDefinitions. Keys: [{}], \
             AttributeDefinitions: [{}]",
            names.join(", "),
            self::names(defined)
        ));
    };
    match (&found[..], &roles[..]) {
        ([hash, range], _) if hash == range => Err(invalid!(
            "Both the Hash Key and the Range Key element in the KeySchema have the same name"
        )),
        ([hash, rest @ ..], ["HASH"] | ["HASH", "RANGE"]) => {
            Ok(KeySchema { hash: hash.clone(), range: rest.first().cloned() })
        }
        (_, ["HASH", _]) => {
            Err(invalid!("Invalid KeySchema: The second KeySchemaElement is not a RANGE key type"))
        }
        _ => Err(invalid!("Invalid KeySchema: The first KeySchemaElement is not a HASH key type")),
    }
}

pub fn throughput(request: Object) -> Result<Option<Throughput>> {
    let Some(given) = request.object("ProvisionedThroughput")? else { return Ok(None) };
    let units = |name| match given.integer(name)?.unwrap_or_default() {
        units @ ..=MAX_UNITS => Ok(units),
        units => Err(invalid!("Given value {units} for {name} is out of bounds")),
    };
    Ok(Some(Throughput { read: units("ReadCapacityUnits")?, write: units("WriteCapacityUnits")? }))
}

/// A table's throughput, which it has unless it is billed per request.
pub fn billing(request: Object, per_request: bool) -> Result<Option<Throughput>> {
    match (throughput(request)?, per_request) {
        (Some(_), true) => Err(invalid_parameter!(
            "Neither ReadCapacityUnits nor WriteCapacityUnits can be specified when BillingMode is \
             PAY_PER_REQUEST"
        )),
        (None, false) => Err(invalid_parameter!(
            "ReadCapacityUnits and WriteCapacityUnits must both be specified when BillingMode is \
             PROVISIONED"
        )),
        (throughput, _) => Ok(throughput),
    }
}

/// The view of the stream that a `StreamSpecification` turns on, or none if it turns it off.
pub fn stream_view(specification: Object) -> Result<Option<View>> {
    let view = specification.text("StreamViewType")?.and_then(View::named);
    match (specification.flag("StreamEnabled")? == Some(true), view) {
        (true, None) => {
            Err(invalid_parameter!("StreamViewType is required when StreamEnabled is true"))
        }
        (false, Some(_)) => Err(invalid_parameter!(
            "StreamViewType cannot be specified when StreamEnabled is false"
        )),
        _ => Ok(view),
    }
}

pub fn add_index(
    table: &mut Definition,
    request: Object,
    defined: &[KeyAttribute],
    local: bool,
) -> Result<()> {
    let name = request.text_or_empty("IndexName")?;
    let key = key_schema(request.list_or_empty("KeySchema")?, defined)?;
    if local {
        check_local_key(name, &key, &table.key)?;
    }
    let projected = projected(request.object_or_empty("Projection")?)?;
    let throughput = if local { None } else { throughput(request)? };
    let index = Index { name: name.into(), local, key, projected, throughput };
    check_index_throughput(&index, table)?;
    if table.index(name).is_some() {
        return Err(invalid_parameter!("Duplicate index name: {name}"));
    }
    table.indexes.push(index);
    check_index_limits(&table.indexes)
}

pub fn check_index_throughput(index: &Index, table: &Definition) -> Result<()> {
    let name = &index.name;
    match (index.throughput, table.throughput) {
        (Some(_), None) => Err(invalid_parameter!(
            "ProvisionedThroughput should not be specified for index: {name} when BillingMode is \
             PAY_PER_REQUEST"
        )),
        (None, Some(_)) if !index.local => {
            Err(invalid_parameter!("ProvisionedThroughput must be specified for index: {name}"))
        }
        _ => Ok(()),
    }
}

fn check_local_key(name: &str, key: &KeySchema, table_key: &KeySchema) -> Result<()> {
    if table_key.range.is_none() {
        Err(invalid_parameter!(
            "Table KeySchema does not have a range key, which is required when specifying a \
             LocalSecondaryIndex"
        ))
    } else if key.range.is_none() {
        Err(invalid_parameter!("Index KeySchema does not have a range key for index: {name}"))
    } else if key.hash != table_key.hash {
        Err(invalid_parameter!(
            "Index KeySchema does not have the same leading hash key as table KeySchema for index: \
             {name}. index hash key: {}, table hash key: {}",
            key.hash.name,
            table_key.hash.name
        ))
    } else {
        Ok(())
    }
}

fn projected(projection: Object) -> Result<Projected> {
    let others = projection.list_or_empty("NonKeyAttributes")?;
    let others = others.map(|name| name.text().map(String::from)).collect::<Result<Vec<_>>>()?;
    match (projection.text("ProjectionType")?, others.is_empty()) {
        (None, _) => Err(invalid_parameter!("Unknown ProjectionType: null")),
        (Some("ALL"), true) => Ok(Projected::All),
        (Some("KEYS_ONLY"), true) | (Some("INCLUDE"), false) => Ok(Projected::KeysAnd(others)),
        (Some(kind), none) => {
            let not = if none { "not " } else { "" };
            Err(invalid_parameter!(
                "ProjectionType is {kind}, but NonKeyAttributes is {not}specified"
            ))
        }
    }
}

fn check_index_limits(indexes: &[Index]) -> Result<()> {
    let local = indexes.iter().filter(|index| index.local).count();
    let projected = indexes.iter().map(|index| match &index.projected {
        Projected::All => 0,
        Projected::KeysAnd(others) => others.len(),
    });
    if local > MAX_LOCAL_INDEXES {
        Err(invalid_parameter!(
            "Number of LocalSecondaryIndexes exceeds per-table limit of {MAX_LOCAL_INDEXES}"
        ))
    } else if indexes.len() - local > MAX_GLOBAL_INDEXES {
        Err(invalid_parameter!(
            "GlobalSecondaryIndex count exceeds the per-table limit of {MAX_GLOBAL_INDEXES}"
        ))
    } else if projected.sum::<usize>() > MAX_PROJECTED {
        Err(invalid_parameter!(
            "Number of projected attributes in all indexes exceeds limit of {MAX_PROJECTED}"
        ))
    } else {
        Ok(())
    }
}
