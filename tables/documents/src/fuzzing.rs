//! Entry points for the fuzzer of parsers.

use crate::{Context, Doc, Filter, MAX_DEPTH, Meta, Projection, Regex, Sort, Update, Value};
use crate::{Pipeline, compare, key};

/// `{a: [1]}`
const ARRAY: &[u8] = b"\x14\0\0\0\x04a\0\x0c\0\0\0\x100\0\x01\0\0\0\0\0";
/// `{a: {$gt: 1}}`
const FILTER: &[u8] = b"\x16\0\0\0\x03a\0\x0e\0\0\0\x10$gt\0\x01\0\0\0\0\0";
/// `{$inc: {a: 1}}`
const UPDATE: &[u8] = b"\x17\0\0\0\x03$inc\0\x0c\0\0\0\x10a\0\x01\0\0\0\0\0";
/// `{a: {$toDate: "2024-06-15"}}`
const EXPRESSION: &[u8] = b"\x25\0\0\0\x03a\0\x1d\0\0\0\x02$toDate\0\x0b\0\0\x002024-06-15\0\0\0";
/// `[{$limit: 1}]`
const PIPELINE: &[u8] = b"\x19\0\0\0\x030\0\x11\0\0\0\x10$limit\0\x01\0\0\0\0\0";

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    ("bson", bson, &[ARRAY, FILTER]),
    ("mongodb-query", query, &[ARRAY, FILTER, UPDATE, EXPRESSION, PIPELINE]),
    ("mongodb-regex", regex, &[br"^(a|[^]b])\Q+\E\1(?=\d)$"]),
];

/// Whatever passes validation is written back unchanged, and has keys in its order.
fn bson(bytes: &[u8]) {
    let Ok(doc) = Doc::validate(bytes, MAX_DEPTH) else { return };
    let mut copy = crate::Builder::new();
    let mut previous = Value::Null;
    for (name, value) in doc.iter() {
        copy.push(name, value);
        let key = key::of(value, None);
        assert_eq!(key::length(&key, false), key.len());
        assert_eq!(key.cmp(&key::of(previous, None)), compare(value, previous, None));
        previous = value;
    }
    assert_eq!(copy.finish().bytes(), bytes);
}

/// Reads a document as each part of a query, and applies that to the document itself.
fn query(bytes: &[u8]) {
    let Ok(doc) = Doc::validate(bytes, MAX_DEPTH) else { return };
    let context = Context::default();
    let all = Filter::everything(&context);
    _ = Filter::parse(doc, &context).and_then(|filter| filter.position(doc));
    _ = Projection::parse(doc, &all, &context).and_then(|it| it.apply(doc, Meta::NONE));
    _ = Sort::parse(doc, &context).and_then(|sort| sort.key(doc, Meta::NONE, &mut Vec::new()));
    _ = Update::parse(doc.into(), None, &context)
        .and_then(|it| it.apply(Doc::trusted(ARRAY), &all));
    _ = Pipeline::parse(doc, &context);
}

fn regex(bytes: &[u8]) {
    let pattern = String::from_utf8_lossy(bytes);
    _ = Regex::new(&pattern, "").map(|regex| (regex.literal_prefix(), regex.is_match("aa+a1\n")));
}
