//! The store's parsers, for a fuzzer. Each takes any bytes, and panics only at a bug.

use fjall::Slice;

use crate::engine::Space;
use crate::{Change, Credentials, Decimal, Direction, IndexEntry, KeyBuf, KeyReader, Row};

/// Each with its name and seeds.
#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    ("table-credentials", credentials, &[b"ada:secret # note\r\n\n# comment\nbob : a:b#c"]),
    ("table-key", key, &[b"\x80\0\0\0\0\0\0\x01a\0\xffb\0\x01", b"\x03\x82\x0d\x1f\0"]),
    ("table-record", record, &[b"\x01........deadline", b"\0\x05\x02db\x01t\x01k\0\0\x04new"]),
    ("table-backup", backup, &[b"larder tables\r\n\x1a\x01\0\0\0\xff\x01\0\0\0\0\0\0\0\0"]),
];

fn credentials(bytes: &[u8]) {
    if let Ok(credentials) = Credentials::parse(&String::from_utf8_lossy(bytes)) {
        assert!(
            credentials.iter().all(|(name, secret)| credentials.verify(name, secret.as_bytes()))
        );
    }
}

fn key(bytes: &[u8]) {
    for direction in [Direction::Forward, Direction::Backward] {
        _ = KeyReader::new(bytes).direction(direction).partition();
        _ = KeyReader::new(bytes).direction(direction).text();
        if let Ok(number) = KeyReader::new(bytes).direction(direction).decimal() {
            let (negative, exponent) = (number.negative, number.exponent);
            KeyBuf::new().decimal(&Decimal { negative, digits: &number.digits, exponent });
        }
    }
    assert_eq!(KeyReader::new(&KeyBuf::partition(bytes)).partition().unwrap().1, bytes);
}

fn record(bytes: &[u8]) {
    let (key, stored) = (Space(1).key(b"twelve bytes"), Slice::from(bytes));
    if let Ok(row) = Row::decode(key.clone(), stored.clone()) {
        _ = (row.data(), row.written(), row.deadline());
    }
    for is_unique in [false, true] {
        if let Ok(entry) = IndexEntry::decode(key.clone(), stored.clone(), is_unique) {
            _ = (entry.key(), entry.row_key(), entry.payload());
        }
    }
    if let Ok(change) = Change::decode(&key, stored) {
        _ = (change.kind(), change.name(), change.key(), change.old_data(), change.new_data());
    }
}

fn backup(bytes: &[u8]) {
    _ = crate::verify_backup(bytes);
}
