//! Each operation checks its request in DynamoDB's order, acts, and writes its response.

mod batch;
mod describe;
mod item;
mod query;
mod settings;
mod statement;
mod stream;
mod table;
mod table_parts;
mod transaction;

use crate::api::Call;
use crate::error::{Fault, Result};

pub struct Operation {
    pub name: &'static str,
    pub run: fn(&mut Call) -> Result<()>,
}

const fn operation(name: &'static str, run: fn(&mut Call) -> Result<()>) -> Operation {
    Operation { name, run }
}

/// The most frequent come first.
const TABLES: &[Operation] = &[
    operation("GetItem", item::get),
    operation("PutItem", item::put),
    operation("Query", query::query),
    operation("UpdateItem", item::update),
    operation("DeleteItem", item::delete),
    operation("Scan", query::scan),
    operation("BatchGetItem", batch::get),
    operation("BatchWriteItem", batch::write),
    operation("TransactGetItems", transaction::get),
    operation("TransactWriteItems", transaction::write),
    operation("ExecuteStatement", statement::execute),
    operation("BatchExecuteStatement", statement::execute_batch),
    operation("ExecuteTransaction", statement::execute_transaction),
    operation("CreateTable", table::create),
    operation("UpdateTable", table::update),
    operation("DeleteTable", table::delete),
    operation("DescribeTable", describe::table),
    operation("ListTables", describe::list_tables),
    operation("DescribeContinuousBackups", describe::continuous_backups),
    operation("UpdateTimeToLive", settings::update_time_to_live),
    operation("DescribeTimeToLive", settings::describe_time_to_live),
    operation("TagResource", settings::tag),
    operation("UntagResource", settings::untag),
    operation("ListTagsOfResource", settings::list_tags),
];

const STREAMS: &[Operation] = &[
    operation("GetRecords", stream::records),
    operation("GetShardIterator", stream::shard_iterator),
    operation("DescribeStream", stream::describe),
    operation("ListStreams", stream::list),
];

pub fn find(target: &str) -> Result<&'static Operation> {
    let (operations, name) = match target.split_once('.') {
        Some(("DynamoDB_20120810", name)) => (TABLES, name),
        Some(("DynamoDBStreams_20120810", name)) => (STREAMS, name),
        _ => (&[][..], target),
    };
    operations.iter().find(|operation| operation.name == name).ok_or_else(|| {
        Fault::UnknownOperation.saying(format!("The operation \"{target}\" is not supported"))
    })
}
