//! For `larder-parsers`.

use std::collections::BTreeMap;
use std::path::Path;

use mysql_async::binlog::BinlogVersion;
use mysql_async::binlog::events::{Event, FormatDescriptionEvent};
use resp::Value;

use super::{Definitions, Logical, Pending, mysql, postgres, topic};
use crate::cache::{sentinel_address, slot_range};
use crate::change::{Cell, Interest, Kind, Table};
use crate::config::{Config, Format, Sasl, Topics};
use crate::kafka::{Record, read_batch};
use crate::position::{GtidSet, Place, checksum};
use crate::rules::{Expansion, Reaches, Template};
use crate::text::{Gaps, write_json_row};
use crate::wire::Reader;

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    (
        "cdc-toml",
        config,
        &[br#"name = "a"
source = { url = "kafka://u:p@a/t,u", format = "maxwell", column_types = { "d.t.c" = "decimal(4,2)" } }
cache = { url = "redis://b/1", second_delete = "1s", proxy = true, servers = ["redis://c"] }
rule = [{ table = "d.t", delete = ["k:${id}"], set = { key = "r:${id}", ttl = "1h" } }]
sink = [{ url = "http://d/e?f", headers = { a = "b" } }, { url = "file://g" }]
"#],
    ),
    ("cdc-template", template, &[b"a:${id}:[b-c]\\*${ x }\na:-12:b"]),
    (
        "cdc-cache-replies",
        cache_reply,
        &[
            b"*2\r\n*3\r\n:0\r\n:9\r\n*2\r\n$1\r\na\r\n:1\r\n*3\r\n:10\r\n:16383\r\n*2\r\n$-1\r\n:2\r\n",
            b"*1\r\n*4\r\n$2\r\nip\r\n$3\r\n::1\r\n$4\r\nport\r\n$5\r\n26379\r\n",
        ],
    ),
    (
        "pgoutput",
        pgoutput,
        &[b"R\0\0\0\x01d\0t\0d\0\x02\x01id\0\0\0\0\x17\0\0\0\0\0b\0\0\0\0\x11\0\0\0\0\n\
            B\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\x07\n\
            U\0\0\0\x01K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012t\0\0\0\x04\\x41\n\
            T\0\0\0\x01\0\0\0\0\x01\nS\0\0\0\x09\x01\nD\0\0\0\x09\0\0\0\x01O\0\x02uu\nE\n\
            c\0\0\0\x09\0\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x01"],
    ),
    (
        "binlog",
        binlog,
        &[
            b"\x13\x01\0\0\0\0\0\0\0\x01d\0\x01t\0\x08\x03\xf6\x13\x12\x0f\xfe\xf5\x10\
              \x0b\x04\x02\x03\x03\x09\0\xf7\x01\x01\x01\0\0\n\
              \x1e\x01\0\0\0\0\0\0\0\x02\0\x08\xff\0\x07\0\0\0\x81\x02\x80\0\x01\0\x01\
              \x99\0\0\0\0\0\x01\x01a\x01\x02\x04\x01\x01\n\x10",
            b"\x13\x01\0\0\0\0\0\0\0\x01d\0\x01t\0\x08\x03\xf6\x13\x12\x0f\xfe\xf5\x10\
              \x0b\x04\x03\x03\x03\x09\0\xf7\x01\x01\x01\0\0\n\
              \x1e\x01\0\0\0\0\0\0\0\x02\0\x08\x02\0\x80\x7f\xff",
            b"\xa2\x01\0\0\0\0\0\0\0\0\0\0\0\0\n\x02\0\0\0\0\0\0\0\0\x01\0\0\0\0d\0\
              /*!1 ALTER */ TABLE `d`.t ADD c CHAR(1) DEFAULT 'a''b' -- note",
        ],
    ),
    (
        "kafka-batch",
        kafka_batch,
        &[
            b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\
              \x10\0\0\0\x02k\x02v\0",
            b"\0\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\
              \x82SNAPPY\0\0\0\0\x01\0\0\0\x01\0\0\0\x0b\x09\x20\x10\0\0\0\x02k\x02v\0",
        ],
    ),
    (
        "cdc-json",
        json_messages,
        &[
            br#"{"id":1}
{"schema":{"fields":[{"field":"after","fields":[{"field":"a","name":"x.Decimal","parameters":
{"scale":"2"}},{"field":"b","name":"x.MicroTime"},{"field":"c","name":"x.Date"}]}]},"payload":
{"op":"u","before":{"id":1},"after":{"id":2,"a":"AQI=","b":5,"c":9},"source":{"db":"d","table":"t"}}}"#,
            br#"
{"database":"d","table":"t","type":"UPDATE","data":[{"id":"01","a":"3","b":"-01.50"}],"old":[{"a":"1"}],
"mysqlType":{"id":"int","a":"set('x','y')","b":"decimal(4,2)"},"pkNames":["id"]}"#,
            br#"{"database":"d","table":"t","pk.id":7}
{"database":"d","table":"t","type":"update","ts":1,"data":{"id":7,"a":1.5e1},"old":{"a":2}}"#,
        ],
    ),
];

fn interest() -> Interest {
    Interest([("d.t".into(), None)].into())
}

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == b'\n')
}

/// Sinks and rules index a row by its table's columns.
fn use_rows(pending: &Pending) {
    for change in &pending.changes {
        let rows = match &change.kind {
            Kind::Insert(row) | Kind::Delete(row) | Kind::Read(row) => vec![row],
            Kind::Update(old, new) => vec![old, new],
            Kind::Cascade(rows) => rows.iter().collect(),
            Kind::Unknown(_) => Vec::new(),
        };
        for row in rows {
            assert_eq!(row.len(), change.table.columns.len());
            write_json_row(&change.table, row, Gaps::Marked, &mut Vec::new());
        }
    }
}

fn config(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // `tls` would read this machine's files.
    if !text.contains("tls") {
        _ = Config::parse(&text, Path::new("cdc.toml"));
    }
    _ = GtidSet::parse(&text).map(|set| set.to_sql());
}

/// A key that a row with unknown values may have made is among those that a scan looks for.
fn template(input: &[u8]) {
    let mut parts = parts(input);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (table, key) = (Table::named("d.t"), parts.next().unwrap_or_default());
    for template in [Template::key(&text), Template::pattern(&text)].into_iter().flatten() {
        if let Expansion::Many(reach) = template.expand(&table, &vec![Cell::Unknown]) {
            let reaches = Reaches::new([&reach]);
            let is_scanned = spec::glob::selects(&reaches.glob(), key);
            assert!(is_scanned || key.is_empty() || !reaches.contains(key));
        }
    }
}

/// The input is a reply to CLUSTER SLOTS or to SENTINEL SENTINELS.
fn cache_reply(input: &[u8]) {
    let Ok((reply, _)) = Value::decode(input) else { return };
    for item in reply.as_items().unwrap_or_default() {
        _ = (slot_range(item), sentinel_address(item).map(|address| address.to_string()));
    }
}

fn pgoutput(input: &[u8]) {
    let (mut decoder, mut pending) = (postgres::Decoder::new(interest()), Pending::default());
    for message in parts(input) {
        _ = decoder.read(message, &mut pending).and_then(|()| decoder.replay(&mut pending));
    }
    use_rows(&pending);
}

/// Each part is an event's type and its body.
fn binlog(input: &[u8]) {
    let types = "int decimal(4,2) time(3) datetime(3) varchar(9) enum('a') json bit(1)".split(' ');
    let columns =
        types.map(|it| serde_json::json!({"name": it, "declared": it, "charset": "latin1"}));
    let table = serde_json::json!({"d.t": {
        "columns": Vec::from_iter(columns), "key": ["int"], "foreign_keys": [], "has_hidden_columns": true,
    }});
    let definitions: Definitions = serde_json::from_value(table).unwrap();
    let place = Place::MysqlGtids(GtidSet::default());
    let (mut decoder, mut pending) =
        (mysql::Decoder::new(place, definitions, interest(), false), Pending::default());
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    for (&kind, body) in parts(input).filter_map(<[u8]>::split_first) {
        let len = (19 + body.len() as u32).to_le_bytes();
        let bytes = [&[0, 0, 0, 0, kind, 0, 0, 0, 0], &len[..], &[0; 6], body].concat();
        // The library reads a format's description by itself.
        if kind != 15
            && let Ok(event) = Event::read(&format, &bytes[..])
        {
            decoder.read(&event, &mut pending);
        }
    }
    use_rows(&pending);
}

/// The input is what a batch's checksum covers, and then a response's partitions.
fn kafka_batch(input: &[u8]) {
    let (len, sum) = ((input.len() as u32 + 9).to_be_bytes(), checksum(input).to_be_bytes());
    let batch = [&[0; 8], &len[..], &[0, 0, 0, 0, 2], &sum, input].concat();
    _ = (read_batch(&mut Reader(&batch), 0), read_batch(&mut Reader(input), 0));
    _ = Reader(input).partitions(|partition| partition.error_code().and(partition.sized()));
}

/// The first line is the key, and the rest is the value.
fn json_messages(input: &[u8]) {
    let mut halves = input.splitn(2, |byte| *byte == b'\n').map(Vec::from);
    let record = Record { key: halves.next(), value: halves.next() };
    for format in [Format::Debezium, Format::Canal, Format::Maxwell] {
        let column_types = BTreeMap::from([("d.t.a".into(), Logical::Decimal { scale: 2 })]);
        let (names, group, sasl) = (Vec::new(), String::new(), Sasl::Plain);
        let topics = Topics { names, format, group, sasl, column_types };
        let mut pending = Pending::default();
        topic::Decoder::new(&topics, interest()).read("p.d.t", &record, &mut pending);
        use_rows(&pending);
    }
}
