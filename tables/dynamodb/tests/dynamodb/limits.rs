use serde_json::{Value, json};

use crate::{Rig, assert_refused, item, key};

fn text(bytes: usize) -> Value {
    json!({ "S": "x".repeat(bytes) })
}

fn nested(levels: usize) -> Value {
    (1..levels).fold(text(1), |inner, _| json!({ "L": [inner] }))
}

#[test]
fn an_item_may_have_400_kb_to_the_byte() {
    let rig = Rig::new();
    let sized = [
        (json!({ "S": "é€" }), 5),
        (json!({ "B": "AAEC" }), 3),
        (json!({ "N": "0" }), 1),
        (json!({ "N": "1200" }), 2),
        (json!({ "N": "-1.5" }), 4),
        (json!({ "BOOL": false }), 1),
        (json!({ "NS": ["1", "234"] }), 5),
        (json!({ "L": [{ "NULL": true }, { "S": "ab" }] }), 8),
        (json!({ "M": { "abc": { "L": [] } } }), 10),
    ];
    for (value, size) in sized {
        // The key is "pk", "a", "sk" and two bytes of number. Then come "v" and "pad".
        let room = 400 * 1024 - 7 - 1 - size - 3;
        let mut item = item("a", 1, "v", value);
        item["pad"] = text(room);
        let reply = rig.ok("PutItem", json!({ "Item": item, "ReturnConsumedCapacity": "TOTAL" }));
        assert_eq!(reply["ConsumedCapacity"]["CapacityUnits"], 400.0);
        item["pad"] = text(room + 1);
        rig.refuses("PutItem", json!({ "Item": item }), "Item size has exceeded");
    }
    let grow = json!({ "Key": key("a", 1), "UpdateExpression": "SET w = v" });
    rig.refuses("UpdateItem", grow, "Item size to update has exceeded");
}

#[test]
fn keys_have_limits_of_their_own() {
    let rig = Rig::new();
    rig.ok("PutItem", json!({ "Item": item(&"k".repeat(2048), 1, "who", text(2048)) }));
    rig.refuses("PutItem", json!({ "Item": key(&"k".repeat(2049), 1) }), "Size of hashkey");
    let indexed = |who| json!({ "Item": item("a", 1, "who", who) });
    rig.refuses("PutItem", indexed(text(2049)), "Size limit exceeded for Index Key who");
    rig.refuses("PutItem", indexed(text(0)), "cannot contain an empty string");
    rig.refuses("PutItem", indexed(json!({ "N": "1" })), "Type mismatch for Index Key who");

    let transaction = |who| {
        let put = |item| json!({ "Put": { "TableName": "things", "Item": item } });
        json!({ "TransactItems": [put(key("b", 1)), put(item("a", 1, "who", who))] })
    };
    rig.refuses("TransactWriteItems", transaction(json!({ "N": "1" })), "[None, ValidationError]");
    rig.refuses("TransactWriteItems", transaction(text(0)), "ValidationException");
}

#[test]
fn values_nest_32_deep_however_they_are_written() {
    let rig = Rig::new();
    rig.ok("PutItem", json!({ "Item": item("a", 1, "v", nested(32)) }));
    rig.refuses("PutItem", json!({ "Item": item("a", 1, "v", nested(33)) }), "Nesting Levels");
    let deepen = json!({ "Key": key("a", 1), "UpdateExpression": "SET v[0] = v" });
    rig.refuses("UpdateItem", deepen, "Nesting Levels");
    let (open, close) = ("[".repeat(33), "]".repeat(33));
    let insert = format!("INSERT INTO things VALUE {{'pk': 'b', 'sk': 1, 'v': {open}{close}}}");
    rig.refuses("ExecuteStatement", json!({ "Statement": insert }), "Nesting Levels");
}

#[test]
fn a_page_ends_at_one_megabyte_before_the_filter() {
    let rig = Rig::new();
    for sk in 1..=6 {
        rig.ok("PutItem", json!({ "Item": item("a", sk, "v", text(256 * 1024 - 8)) }));
    }
    let request =
        json!({ "FilterExpression": "attribute_exists(x)", "ReturnConsumedCapacity": "TOTAL" });
    let page = rig.ok("Scan", request);
    assert_eq!((&page["Count"], &page["ScannedCount"]), (&json!(0), &json!(4)));
    assert_eq!(page["LastEvaluatedKey"], key("a", 4));
    assert_eq!(page["ConsumedCapacity"]["CapacityUnits"], 128.0);
}

#[test]
fn a_batch_hands_back_what_is_past_16_megabytes() {
    let rig = Rig::new();
    for sk in 0..42 {
        rig.ok("PutItem", json!({ "Item": item("a", sk, "v", text(400 * 1024 - 8)) }));
    }
    let keys: Vec<_> = (0..42).map(|sk| key("a", sk)).collect();
    let wanted = |keys| json!({ "things": { "ProjectionExpression": "sk", "Keys": keys } });
    let reply = rig.ok("BatchGetItem", json!({ "RequestItems": wanted(&keys[..]) }));
    assert_eq!(reply["Responses"]["things"].as_array().unwrap().len(), 40);
    assert_eq!(reply["UnprocessedKeys"], wanted(&keys[40..]));
}

#[test]
fn deep_and_long_expressions_are_refused() {
    let rig = Rig::new();
    let refuses = |filter: String, words| {
        rig.refuses("Scan", json!({ "FilterExpression": filter }), words);
    };
    refuses("(".repeat(4000), "redundant parentheses");
    refuses("NOT ".repeat(1000), "too many operators");
    refuses("size(".repeat(800), "too many operators");
    refuses("a=b OR (".repeat(500), "too many operators");
    refuses(format!("a{} = b", ".a".repeat(32)), "too many nesting levels");
    refuses("a".repeat(4097), "Expression size has exceeded");
    let choices = json!({ "ComparisonOperator": "IN", "AttributeValueList": vec![text(1); 4097] });
    rig.refuses("Scan", json!({ "ScanFilter": { "a": choices } }), "at most 4096 comparisons");
    let deepest = format!("{}a = b{}", "NOT (".repeat(299), ")".repeat(299));
    assert_eq!(rig.ok("Scan", json!({ "FilterExpression": deepest }))["Count"], 0);
    for opener in ["(", "NOT ", "["] {
        let statement = format!("SELECT * FROM things WHERE {}", opener.repeat(2000));
        rig.refuses("ExecuteStatement", json!({ "Statement": statement }), "Nesting Levels");
    }
}

#[test]
fn bad_json_is_a_serialization_error() {
    let rig = Rig::new();
    let put = |body: &[u8]| rig.send("DynamoDB_20120810.PutItem", body);
    let mistyped = br#"{"TableName":"things","Item":{"pk":{"S":1}}}"#;
    for body in [&b""[..], b"{", b"[]", b"{}x", b"{\"a\":\"\xff\"}", b"{\"TableName\":1}", mistyped]
    {
        assert_refused(put(body), "SerializationException");
    }
    assert_refused(put(&[b'['; 100_000]), "Nesting Levels");
    assert_refused(rig.send("DynamoDB_20120810.Frobnicate", b"{}"), "UnknownOperationException");
}
