//! All that depends on the passing of time.

use serde_json::{Value, json};

use crate::{Rig, START, assert_refused, item, key};

const DAY: u64 = 24 * 3600;

impl Rig {
    fn streams(&self, operation: &str, request: Value) -> Result<Value, String> {
        self.send(&format!("DynamoDBStreams_20120810.{operation}"), request.to_string().as_bytes())
    }

    /// Gives the stream's ARN.
    fn enable_stream(&self) -> Value {
        let on = json!({ "StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES" });
        let reply = self.ok("UpdateTable", json!({ "StreamSpecification": on }));
        reply["TableDescription"]["LatestStreamArn"].clone()
    }

    fn iterator(&self, arn: &Value, kind: &str, number: &Value) -> Result<Value, String> {
        let stream = self.streams("DescribeStream", json!({ "StreamArn": arn }))?;
        let request = json!({
            "StreamArn": arn,
            "ShardId": stream["StreamDescription"]["Shards"][0]["ShardId"],
            "ShardIteratorType": kind,
            "SequenceNumber": number,
        });
        self.streams("GetShardIterator", request)
    }

    fn read(&self, arn: &Value, kind: &str, number: &Value) -> Value {
        self.streams("GetRecords", self.iterator(arn, kind, number).unwrap()).unwrap()
    }

    fn count(&self, index: Option<&str>) -> Value {
        self.store.catch_up().unwrap();
        self.ok("Scan", json!({ "IndexName": index }))["Count"].clone()
    }
}

fn events(page: &Value) -> Vec<&Value> {
    page["Records"].as_array().unwrap().iter().map(|record| &record["eventName"]).collect()
}

#[test]
fn expired_items_leave_the_table_and_its_index_and_tell_the_stream() {
    let rig = Rig::new();
    let number = |seconds: i64| json!({ "N": seconds.to_string() });
    let ends = [number(START + 60), number(START + 600), number(1), json!({ "S": "soon" })];
    for (sk, end) in ends.into_iter().enumerate() {
        let mut item = item("a", sk, "ends", end);
        item["who"] = json!({ "S": "ada" });
        rig.ok("PutItem", json!({ "Item": item }));
    }
    let arn = rig.enable_stream();
    let switch =
        |on| json!({ "TimeToLiveSpecification": { "Enabled": on, "AttributeName": "ends" } });
    rig.ok("UpdateTimeToLive", switch(true));
    rig.advance(59);
    assert_eq!(rig.count(None), 4);
    rig.advance(2);
    assert_eq!((rig.count(None), rig.count(Some("owners"))), (json!(3), json!(3)));

    rig.ok("UpdateTimeToLive", switch(false));
    let page = rig.read(&arn, "TRIM_HORIZON", &Value::Null);
    assert_eq!(events(&page), ["REMOVE"]);
    assert_eq!(page["Records"][0]["userIdentity"]["PrincipalId"], "dynamodb.amazonaws.com");
    assert_eq!(page["Records"][0]["dynamodb"]["Keys"], key("a", 0));
    rig.advance(DAY);
    assert_eq!(rig.count(None), 3);
}

#[test]
fn a_stream_is_read_from_any_record_for_a_day() {
    let rig = Rig::new();
    let arn = rig.enable_stream();
    for flag in [true, true, false] {
        rig.ok("PutItem", json!({ "Item": item("a", 1, "v", json!({ "BOOL": flag })) }));
    }
    let latest = rig.iterator(&arn, "LATEST", &Value::Null).unwrap();
    rig.ok("DeleteItem", json!({ "Key": key("a", 1) }));
    rig.ok("DeleteItem", json!({ "Key": key("a", 1) }));

    let all = rig.read(&arn, "TRIM_HORIZON", &Value::Null);
    assert_eq!(events(&all), ["INSERT", "MODIFY", "REMOVE"]);
    let second = &all["Records"][1]["dynamodb"]["SequenceNumber"];
    assert_eq!(events(&rig.read(&arn, "AT_SEQUENCE_NUMBER", second)), ["MODIFY", "REMOVE"]);
    assert_eq!(events(&rig.read(&arn, "AFTER_SEQUENCE_NUMBER", second)), ["REMOVE"]);
    assert_eq!(events(&rig.streams("GetRecords", latest.clone()).unwrap()), ["REMOVE"]);

    rig.advance(2 * DAY);
    rig.store.catch_up().unwrap();
    assert_refused(rig.streams("GetRecords", latest), "ExpiredIterator");
    assert_refused(rig.iterator(&arn, "AT_SEQUENCE_NUMBER", second), "TrimmedDataAccess");
    assert!(events(&rig.read(&arn, "TRIM_HORIZON", &Value::Null)).is_empty());
}

#[test]
fn a_stream_outlives_its_table_by_a_day() {
    let rig = Rig::new();
    let first = rig.enable_stream();
    rig.ok("UpdateTable", json!({ "StreamSpecification": { "StreamEnabled": false } }));
    let second = rig.enable_stream();
    rig.ok("PutItem", json!({ "Item": key("a", 1) }));
    rig.ok("DeleteTable", json!({}));

    assert!(events(&rig.read(&first, "TRIM_HORIZON", &Value::Null)).is_empty());
    let page = rig.read(&second, "TRIM_HORIZON", &Value::Null);
    assert_eq!(events(&page), ["INSERT"]);
    assert_eq!(page.get("NextShardIterator"), None);
    rig.advance(DAY + 1);
    assert_eq!(rig.streams("ListStreams", json!({})).unwrap()["Streams"], json!([]));
    assert_refused(rig.iterator(&second, "LATEST", &Value::Null), "ResourceNotFound");
}

#[test]
fn a_token_makes_a_transaction_happen_once_for_ten_minutes() {
    let rig = Rig::new();
    let add = |amount: &str| {
        let update = json!({
            "TableName": "things",
            "Key": key("a", 1),
            "UpdateExpression": "ADD n :n",
            "ExpressionAttributeValues": { ":n": { "N": amount } },
        });
        json!({ "TransactItems": [{ "Update": update }], "ClientRequestToken": "once" })
    };
    let total = || rig.ok("GetItem", json!({ "Key": key("a", 1) }))["Item"]["n"]["N"].clone();
    rig.ok("TransactWriteItems", add("1"));
    rig.advance(599);
    rig.ok("TransactWriteItems", add("1"));
    rig.refuses("TransactWriteItems", add("2"), "IdempotentParameterMismatch");
    assert_eq!(total(), "1");
    rig.advance(2);
    rig.ok("TransactWriteItems", add("2"));
    assert_eq!(total(), "3");
}
