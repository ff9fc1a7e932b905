use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Rig, assert_refused, key};

/// `units` billionths, in plain notation.
fn spelled(units: i128) -> String {
    let digits = format!("{:010}", units.abs());
    let (whole, fraction) = digits.split_at(digits.len() - 9);
    let text = format!("{}{whole}.{fraction}", if units < 0 { "-" } else { "" });
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// Of up to 37 digits, often with zeros at the end.
fn random(rng: &mut Rng) -> i128 {
    let length = rng.u32(0..=37);
    let scale = 10i128.pow(rng.u32(0..=length));
    rng.i128(1 - 10i128.pow(length)..10i128.pow(length)) / scale * scale
}

fn compute(rig: &Rig, left: &str, sign: char, right: &str) -> Result<Value, String> {
    let request = json!({
        "Key": key("sum", 0),
        "UpdateExpression": format!("SET n = :a {sign} :b"),
        "ExpressionAttributeValues": { ":a": { "N": left }, ":b": { "N": right } },
        "ReturnValues": "UPDATED_NEW",
    });
    rig.call("UpdateItem", request).map(|reply| reply["Attributes"]["n"]["N"].clone())
}

#[test]
fn sums_and_differences_are_exact() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(1));
    for _ in 0..100 {
        let (a, b) = (random(&mut rng), random(&mut rng));
        let (left, right) = (format!("{a}E-9"), spelled(b));
        assert_eq!(compute(&rig, &left, '+', &right).unwrap(), spelled(a + b));
        assert_eq!(compute(&rig, &left, '-', &right).unwrap(), spelled(a - b));
    }
}

#[test]
fn a_result_is_refused_and_never_rounded() {
    let (rig, nines) = (Rig::new(), "9".repeat(38));
    assert_eq!(compute(&rig, &nines, '+', "1").unwrap(), format!("1{}", "0".repeat(38)));
    assert_eq!(compute(&rig, "1e38", '-', "1").unwrap(), nines);
    assert_eq!(compute(&rig, "1e-130", '+', "0").unwrap(), format!("0.{}1", "0".repeat(129)));
    assert_refused(compute(&rig, &nines, '+', "2"), "38 significant digits");
    assert_refused(compute(&rig, "1e100", '+', "1e-100"), "38 significant digits");
    assert_refused(compute(&rig, "9e125", '+', "1e125"), "overflow");
    assert_refused(compute(&rig, "1.1e-130", '-', "1e-130"), "underflow");
    for malformed in ["", ".", "1e", "--1", "1.2.3", " 1", "NaN", "1e99999999999", "٣"] {
        assert_refused(compute(&rig, malformed, '+', "1"), "cannot be converted");
    }
}

#[test]
fn keys_sort_by_value() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(2));
    let numbers: std::collections::BTreeSet<_> = (0..500).map(|_| random(&mut rng)).collect();
    let puts = numbers.iter().map(|&it| json!({ "PutRequest": { "Item": key("n", spelled(it)) } }));
    for batch in puts.collect::<Vec<_>>().chunks(25) {
        rig.ok("BatchWriteItem", json!({ "RequestItems": { "things": batch } }));
    }
    let expected: Value = numbers.iter().map(|&number| key("n", spelled(number))).collect();
    assert_eq!(rig.ok("Scan", json!({}))["Items"], expected);
}
