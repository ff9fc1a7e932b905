use dynamodb::Options;
use serde_json::{Value, json};

use crate::{Rig, item, key};

const THROTTLED: &str = "ProvisionedThroughputExceededException";

fn throttled() -> Rig {
    Rig::with(&Options { dynamodb_throttle: true, ..Options::default() })
}

/// An item that costs 100 write units, or 25 read units.
fn heavy(pk: &str, sk: usize) -> Value {
    json!({ "Item": item(pk, sk, "v", json!({ "S": "x".repeat(100 * 1024 - 20) })) })
}

#[test]
fn a_partition_serves_1000_write_units_a_second() {
    let rig = throttled();
    for _ in 0..2 {
        assert_eq!((0..15).filter(|&sk| rig.call("PutItem", heavy("hot", sk)).is_ok()).count(), 10);
        rig.refuses("DeleteItem", json!({ "Key": key("hot", 0) }), THROTTLED);
        rig.ok("PutItem", heavy("cold", 0));
        rig.advance(1);
    }
}

#[test]
fn a_partition_serves_3000_read_units_a_second() {
    let rig = throttled();
    rig.ok("PutItem", heavy("hot", 0));
    for (consistent, served) in [(true, 120), (false, 240)] {
        let get = json!({
            "Key": key("hot", 0),
            "ConsistentRead": consistent,
            "AttributesToGet": ["pk"],
        });
        let reads = (0..300).filter(|_| rig.call("GetItem", get.clone()).is_ok());
        assert!((served..=served + 1).contains(&reads.count()));
        rig.advance(2);
    }
}

#[test]
fn a_batch_hands_back_its_throttled_part() {
    let rig = throttled();
    let puts: Vec<_> = (0..12).map(|sk| json!({ "PutRequest": heavy("hot", sk) })).collect();
    let reply = rig.ok("BatchWriteItem", json!({ "RequestItems": { "things": puts } }));
    assert!(reply["UnprocessedItems"] == json!({ "things": puts[10..] }));
    rig.refuses("BatchWriteItem", json!({ "RequestItems": reply["UnprocessedItems"] }), THROTTLED);
}

#[test]
fn a_hot_index_key_throttles_writes_to_its_table() {
    let rig = throttled();
    let put =
        |pk: usize, who| json!({ "Item": item(&pk.to_string(), 0, "who", json!({ "S": who })) });
    for batch in 0..40 {
        let puts: Value =
            (0..25).map(|it| json!({ "PutRequest": put(batch * 25 + it, "ada") })).collect();
        rig.ok("BatchWriteItem", json!({ "RequestItems": { "things": puts } }));
    }
    rig.refuses("PutItem", put(1000, "ada"), "one partition of index owners");
    rig.ok("PutItem", put(1000, "grace"));
}

#[test]
fn capacity_counts_index_entries_and_doubles_in_a_transaction() {
    let rig = Rig::new();
    let owned = |who| item("a", 1, "who", json!({ "S": who }));
    for (who, index_units) in [("ada", json!(1.0)), ("ada", Value::Null), ("grace", json!(2.0))] {
        let put = json!({ "Item": owned(who), "ReturnConsumedCapacity": "INDEXES" });
        let consumed = &rig.ok("PutItem", put)["ConsumedCapacity"];
        assert_eq!(consumed["Table"]["CapacityUnits"], 1.0);
        assert_eq!(consumed["GlobalSecondaryIndexes"]["owners"]["CapacityUnits"], index_units);
    }
    let get = json!({ "Get": { "TableName": "things", "Key": key("a", 1) } });
    let request = json!({ "TransactItems": [get], "ReturnConsumedCapacity": "TOTAL" });
    let reply = rig.ok("TransactGetItems", request);
    assert_eq!(reply["ConsumedCapacity"][0]["ReadCapacityUnits"], 2.0);
}
