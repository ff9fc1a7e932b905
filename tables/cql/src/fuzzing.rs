//! Each parser as a function of arbitrary bytes, with seeds to mutate. None may panic.

use std::sync::LazyLock;

use crate::data::Row;
use crate::plan::{Plan, Planned, Scope};
use crate::protocol::frame::{Compression, HEADER_LEN, Header};
use crate::protocol::request::{Parameters, Request};
use crate::schema::{Keyspace, KeyspaceDef, Schema, Table, TableDef};
use crate::syntax::ast::{Define, Definition, Statement};
use crate::syntax::{parse, parse_type};
use crate::types::{Type, json, order, text, value};

/// A name, the function, and its seeds.
pub type Parser = (&'static str, fn(&[u8]), &'static [&'static [u8]]);

pub const PARSERS: &[Parser] = &[
    ("cql-frame", frame, &[
        b"\x04\0\0\x01\x01\0\0\0\x16\0\x01\0\x0bCQL_VERSION\0\x053.0.0",
        b"\x04\0\0\x02\x07\0\0\0\x26\0\0\0\x03USE\0\x01\x6d\0\x01\0\x01k\0\0\0\x01v\0\0\0\x09\xff\xff\xff\xff\0\0\0\0\0\0\0\x01",
        b"\x04\x04\0\x03\x0d\0\0\0\x14\0\0\0\0\x01\x01\0\x02id\0\x01\xff\xff\xff\xfe\0\x04\0\0",
        b"\x04\x01\0\x04\x09\0\0\0\x0c\0\0\0\x07\x70\0\0\0\x03USE",
    ]),
    ("cql-statement", statement, &[
        b"SELECT JSON c, s[1], m['a'..'b'], writetime(v), -v * 2.5e1 AS x, CAST(v AS text) FROM t WHERE k IN (1, 2) AND (c, d) > (1, 'a') ORDER BY c DESC LIMIT 5",
        b"SELECT count(*), avg(v), max(toTimestamp(now()) - 1h30m), toJson(m) FROM ks.t WHERE token(k) > -5 AND s CONTAINS 1 GROUP BY k PER PARTITION LIMIT 2 ALLOW FILTERING -- \xc3\xa9",
        b"SELECT (decimal)1.5 / 3, [1, 2], {'a': (0x01, true)}, blobAsInt(0x00000001), minTimeuuid('2024-01-02 03:04:05.678+0100'), (duration)P1Y2M, (date)'2024-02-29' + 1mo FROM t",
        b"BEGIN UNLOGGED BATCH USING TIMESTAMP 1 UPDATE t USING TTL ? SET m['a'] = :x, s += {1} WHERE k = 1 IF v IN (1, null); DELETE l[0], u.f FROM t WHERE k = 1; INSERT INTO t JSON $${}$$ DEFAULT UNSET APPLY BATCH",
        b"CREATE TABLE IF NOT EXISTS \"T\" (k uuid, c timeuuid, s int STATIC, m map<text, frozen<list<tuple<int, blob>>>>, PRIMARY KEY ((k), c)) WITH CLUSTERING ORDER BY (c DESC) AND compaction = {'class': 'LeveledCompactionStrategy'} /* c */",
    ]),
    ("cql-value", typed_value, &[
        b"map<text, frozen<list<decimal>>>\n{\"a\": [1.50, \"-2e-9\"]}",
        b"tuple<duration, timestamp, inet, time, varint>\n[\"1y2d3ms\", \"2024-01-02T03:04Z\", \"::1\", \"01:02:03.4\", 7]",
        b"set<uuid>\n\0\0\0\x01\0\0\0\x10\x50\x55\x4d\x6e\x29\xbb\x11\xe5\xb3\x45\xfe\xff\x81\x9c\xdc\x9f",
        b"decimal\n\x7f\xff\xff\xff\x01",
        b"date\n2024-02-29",
    ]),
];

fn frame(bytes: &[u8]) {
    let Some(header) = Header::parse(bytes) else { return };
    let body = bytes.get(HEADER_LEN..).unwrap_or_default();
    for compression in [Compression::Lz4, Compression::Snappy] {
        if let Ok(body) = header.decompress(body, Some(compression), 1 << 16) {
            _ = header.message(&body).and_then(|message| Request::parse(header.opcode, message));
        }
    }
}

fn table_of(statement: Statement) -> Option<TableDef> {
    let Statement::Define(Definition { name, action: Define::CreateTable(table), .. }) = statement
    else {
        return None;
    };
    TableDef::new(&KeyspaceDef::new("ks"), &name.name, &table).ok()
}

/// Plans the statement, and runs a SELECT on one row.
fn statement(bytes: &[u8]) {
    const TABLE: &str = "CREATE TABLE t (k int, c int, d text, v int, s set<int>, m map<text, int>, PRIMARY KEY (k, c, d))";
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        let table = parse(TABLE).ok().and_then(|(statement, _)| table_of(statement));
        let tables = table.into_iter().map(|table| Table::System(table.into()));
        let keyspace = Keyspace::new(KeyspaceDef::new("ks"), tables, "");
        Schema { version: uuid::Uuid::nil(), keyspaces: [("ks".into(), keyspace.into())].into() }
    });
    let Ok(text) = str::from_utf8(bytes) else { return };
    match Planned::new(text, &SCHEMA, Some("ks")) {
        Ok(Planned { plan: Plan::Select(select), markers, .. }) if markers.is_empty() => {
            let one = 1_i32.to_be_bytes().to_vec();
            let fields = vec![
                ("k", one.clone()),
                ("c", one.clone()),
                ("d", "b".into()),
                ("v", one.clone()),
                ("s", value::list_of([one])),
            ];
            let rows =
                crate::server::system::stored_row(&select.table, &fields).into_iter().collect();
            _ = select.run(
                crate::data::Source::Made(rows),
                Scope::new(&[], 0),
                &Parameters::default(),
                9,
                &mut Vec::new(),
            );
        }
        Ok(Planned { plan: Plan::Define(definition), .. }) => {
            drop(table_of(Statement::Define(definition)))
        }
        _ => {}
    }
}

/// A type on the first line. The rest is read as a value of it in each form, and as a stored row.
fn typed_value(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let (name, input) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    _ = Row::default().decode(input);
    let resolved = parse_type(&String::from_utf8_lossy(name))
        .and_then(|name| KeyspaceDef::new("ks").resolve(&name));
    let Ok(ty): Result<Type, _> = resolved else { return };
    let as_text = String::from_utf8_lossy(input);
    let forms = [
        value::checked(&ty, input).ok().map(Vec::from),
        text::parse(&ty, &as_text).ok(),
        json::from_json(&ty, &as_text).ok().flatten(),
    ];
    for value in forms.into_iter().flatten() {
        assert_eq!(
            value::checked(&ty, &value).as_deref(),
            Ok(&value[..]),
            "a value is in its one form"
        );
        order::sort_key(&ty, &value);
        json::to_json(&ty, Some(&value));
    }
}
