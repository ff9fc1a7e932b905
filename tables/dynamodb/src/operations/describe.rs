//! DescribeTable and ListTables.

use serde_json::{Value as Tree, json};
use store::Micros;

use crate::api::{Api, Call, NAMESPACE};
use crate::error::Result;
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::schema::{Index, KeySchema, Projected, SECOND, Table, Throughput};

pub const LIST_LIMIT: Field = ("Limit", &[AtLeast(1), AtMost(100)]);

pub fn table(call: &mut Call) -> Result<()> {
    let table = call.api.named_table(request::table_name(call.request)?)?;
    call.out.key("Table").tree(&description(call.api, &table, "ACTIVE"));
    Ok(())
}

pub fn list_tables(call: &mut Call) -> Result<()> {
    check(call.request, &[LIST_LIMIT, ("ExclusiveStartTableName", NAME)])?;
    let after = call.request.text_or_empty("ExclusiveStartTableName")?;
    let tables = call.api.catalog.list(NAMESPACE);
    let mut names: Vec<_> =
        tables.iter().map(|it| it.name()).filter(|&name| name > after).collect();
    if let Some(last) = cut_to_limit(call, &mut names)? {
        call.out.key("LastEvaluatedTableName").text(last);
    }
    call.out.key("TableNames").tree(&names.into());
    Ok(())
}

/// Keeps one page of a listing, and gives its last entry if more follow.
pub fn cut_to_limit<'a, T>(call: &Call, entries: &'a mut Vec<T>) -> Result<Option<&'a T>> {
    let limit = call.request.integer("Limit")?.unwrap_or(100) as usize;
    let has_more = entries.len() > limit;
    entries.truncate(limit);
    Ok(entries.last().filter(|_| has_more))
}

/// Infrastructure tools ask this of every table. There is no point-in-time recovery.
pub fn continuous_backups(call: &mut Call) -> Result<()> {
    call.api.named_table(request::table_name(call.request)?)?;
    call.out.key("ContinuousBackupsDescription").tree(&json!({
        "ContinuousBackupsStatus": "DISABLED",
        "PointInTimeRecoveryDescription": { "PointInTimeRecoveryStatus": "DISABLED" },
    }));
    Ok(())
}

pub fn description(api: &Api, table: &Table, status: &str) -> Tree {
    let definition = table.schema();
    let attributes = definition.defined_attributes().into_iter();
    let attributes =
        attributes.map(|it| json!({ "AttributeName": it.name, "AttributeType": it.kind.name() }));
    let mut tree = json!({
        "TableName": table.name(),
        "TableArn": api.arn(table.name()),
        "TableId": definition.id,
        "TableStatus": status,
        "CreationDateTime": seconds(definition.created),
        "AttributeDefinitions": attributes.collect::<Tree>(),
        "KeySchema": key_schema(&definition.key),
        "ProvisionedThroughput": throughput(definition.throughput),
        "ItemCount": table.usage().count,
        "TableSizeBytes": table.usage().bytes,
        "DeletionProtectionEnabled": definition.deletion_protected,
    });
    if definition.throughput.is_none() {
        tree["BillingModeSummary"] = json!({ "BillingMode": "PAY_PER_REQUEST" });
    }
    if let Some(class) = &definition.class {
        tree["TableClassSummary"] = json!({ "TableClass": class });
    }
    for (member, local) in [("LocalSecondaryIndexes", true), ("GlobalSecondaryIndexes", false)] {
        let indexes = definition.indexes.iter().filter(|index| index.local == local);
        let indexes: Vec<_> = indexes.map(|index| index_description(api, table, index)).collect();
        if !indexes.is_empty() {
            tree[member] = indexes.into();
        }
    }
    if let Some(stream) = &definition.stream {
        tree["LatestStreamArn"] = api.arn(&stream.path()).into();
        tree["LatestStreamLabel"] = stream.label().into();
    }
    if let Some(stream) = definition.open_stream() {
        tree["StreamSpecification"] =
            json!({ "StreamEnabled": true, "StreamViewType": stream.view.name() });
    }
    tree
}

fn index_description(api: &Api, table: &Table, index: &Index) -> Tree {
    let stored = table.index(&index.name);
    let usage = stored.map(store::Index::usage).unwrap_or_default();
    let projection = match &index.projected {
        Projected::All => json!({ "ProjectionType": "ALL" }),
        Projected::KeysAnd(others) if others.is_empty() => json!({ "ProjectionType": "KEYS_ONLY" }),
        Projected::KeysAnd(others) => {
            json!({ "ProjectionType": "INCLUDE", "NonKeyAttributes": others })
        }
    };
    let mut tree = json!({
        "IndexName": index.name,
        "IndexArn": api.arn(&format!("{}/index/{}", table.name(), index.name)),
        "KeySchema": key_schema(&index.key),
        "Projection": projection,
        "ItemCount": usage.count,
        "IndexSizeBytes": usage.bytes,
    });
    if !index.local {
        let ready = stored.is_some_and(store::Index::is_ready);
        tree["ProvisionedThroughput"] = throughput(index.throughput);
        tree["IndexStatus"] = if ready { "ACTIVE" } else { "CREATING" }.into();
        if !ready {
            tree["Backfilling"] = true.into();
        }
    }
    tree
}

pub fn key_schema(key: &KeySchema) -> Tree {
    let elements = key.attributes().zip(["HASH", "RANGE"]);
    elements.map(|(it, role)| json!({ "AttributeName": it.name, "KeyType": role })).collect()
}

fn throughput(throughput: Option<Throughput>) -> Tree {
    let Throughput { read, write } = throughput.unwrap_or_default();
    json!({ "ReadCapacityUnits": read, "WriteCapacityUnits": write, "NumberOfDecreasesToday": 0 })
}

/// A time as the protocol has it, to the millisecond.
pub fn seconds(time: Micros) -> f64 {
    (time / 1000) as f64 / (SECOND / 1000) as f64
}
