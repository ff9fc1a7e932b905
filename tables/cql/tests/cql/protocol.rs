//! Frames that drivers send rarely or never, and the limits.

use std::collections::BTreeSet;
use std::io::Read;

use crate::client::{Client, EXECUTE, ONE, OPTIONS, PREPARE, QUERY, Response, frame, long, query};
use crate::rig::Rig;

const PROTOCOL_ERROR: i32 = 0x000a;
const UNAVAILABLE: i32 = 0x1000;
const SYNTAX_ERROR: i32 = 0x2000;
const INVALID: i32 = 0x2200;
const UNPREPARED: i32 = 0x2500;

fn with_table() -> (Rig, Client) {
    let rig = Rig::new(cql::Options { cql_max_request_mb: 1, ..Default::default() });
    let mut client = rig.client();
    client.rows("CREATE TABLE t (k int, c int, v text, PRIMARY KEY (k, c))");
    (rig, client)
}

fn code(response: &Response) -> Option<i32> {
    response.error.as_ref().map(|(code, _)| *code)
}

/// The id, with its length.
fn prepare(client: &mut Client, text: &str) -> Vec<u8> {
    client.call(PREPARE, &long(text)).rest[..18].to_vec()
}

/// Asks for no metadata.
fn execute(client: &mut Client, id: &[u8], values: &[&[u8]]) -> Response {
    client.call(EXECUTE, &[id, &[0, 1, 0x03, 0, values.len() as u8], &values.concat()].concat())
}

#[test]
fn other_versions_are_refused_in_words_that_drivers_know() {
    let (rig, _) = with_table();
    let v2 = (&[2, 0, 9, OPTIONS, 0, 0, 0, 0][..], &[0x82, 0, 9, 0][..]);
    let v5 = (&[5, 0, 0, 9, OPTIONS, 0, 0, 0, 0][..], &[0x84, 0, 0, 9, 0][..]);
    for (request, header) in [v2, v5, (b"GET / HTTP/1.1\r\n\r\n", &[0x84])] {
        let (mut client, mut reply) = (Client::connect(rig.service().address()), Vec::new());
        client.send(request);
        client.0.read_to_end(&mut reply).unwrap();
        assert!(reply.starts_with(header));
        assert!(
            String::from_utf8_lossy(&reply).contains("Invalid or unsupported protocol version")
        );
    }
    let early = Client::connect(rig.service().address()).query("USE ks");
    assert_eq!(code(&early), Some(PROTOCOL_ERROR));
}

#[test]
fn every_stream_is_answered_once_however_its_bytes_arrive() {
    let (_rig, mut client) = with_table();
    client.rows("ALTER KEYSPACE ks WITH durable_writes = true");
    let statements = [
        "INSERT INTO t (k, c) VALUES (1, 1)",
        "SELECT * FROM t WHERE k = 1",
        "SELECT count(*) FROM t",
    ];
    let request =
        |stream: i16| frame(stream, QUERY, &query(statements[stream as usize % 3], ONE, -1, None));
    (0..300).flat_map(request).collect::<Vec<u8>>().chunks(97).for_each(|piece| client.send(piece));
    client.0.shutdown(std::net::Shutdown::Write).unwrap();
    let responses =
        (0..300).map(|_| client.receive()).inspect(|response| assert_eq!(response.error, None));
    assert_eq!(
        responses.map(|response| response.stream).collect::<BTreeSet<_>>(),
        (0..300).collect()
    );
}

#[test]
fn a_statement_must_be_prepared_again_when_its_result_changes() {
    let (mut rig, mut client) = with_table();
    let id = prepare(&mut client, "SELECT * FROM t");
    client.rows("ALTER TABLE t WITH comment = 'the columns stay'");
    let unchanged = execute(&mut client, &id, &[]);
    assert_eq!((unchanged.error, unchanged.columns.len()), (None, 0));

    client.rows("ALTER TABLE t ADD w int");
    let refused = execute(&mut client, &id, &[]);
    assert_eq!((code(&refused), &refused.rest), (Some(UNPREPARED), &id));
    assert_eq!(prepare(&mut rig.client(), "SELECT * FROM t"), id);
    // Another client prepared it, so this one still has the old columns in mind.
    assert_eq!(execute(&mut client, &id, &[]).columns, ["k", "c", "v", "w"]);

    rig.restart();
    assert_eq!(code(&execute(&mut rig.client(), &id, &[])), Some(UNPREPARED));
}

#[test]
fn bound_values_are_checked_and_may_be_unset() {
    let (_rig, mut client) = with_table();
    let id = prepare(&mut client, "UPDATE t SET v = ? WHERE k = 1 AND c = ?");
    let (one, unset) = (long(1_i32.to_be_bytes()), (-2_i32).to_be_bytes());
    assert_eq!(execute(&mut client, &id, &[&long("kept"), &one]).error, None);
    assert_eq!(execute(&mut client, &id, &[&unset, &one]).error, None);
    let bad: [&[&[u8]]; 4] =
        [&[&long([0xff]), &one], &[&unset, &long([1])], &[&unset, &unset], &[&one]];
    bad.iter()
        .for_each(|values| assert_eq!(code(&execute(&mut client, &id, values)), Some(INVALID)));
    assert_eq!(client.rows("SELECT v FROM t"), [["kept"]]);
}

#[test]
fn a_level_that_one_replica_cannot_meet_is_unavailable() {
    let (_rig, mut client) = with_table();
    let (two, quorum, all, local_quorum, each_quorum, local_one) = (2, 4, 5, 6, 7, 10);
    // The levels that are met, and the others with the replicas that each needs.
    let cases: [(_, &[_], &[_]); 3] = [
        ("'datacenter1': 1", &[ONE, quorum, all, each_quorum], &[(two, 2)]),
        ("'datacenter1': 3", &[ONE, local_one], &[(quorum, 2), (local_quorum, 2), (all, 3)]),
        ("'datacenter1': 1, 'far': 3", &[local_quorum], &[(quorum, 3), (each_quorum, 3)]),
    ];
    for (copies, met, unmet) in cases {
        client.rows(&format!(
            "ALTER KEYSPACE ks WITH replication = {{'class': 'NetworkTopologyStrategy', {copies}}}"
        ));
        for text in ["SELECT * FROM t", "DELETE FROM t WHERE k = 1"] {
            met.iter().for_each(|&level| {
                assert_eq!(client.call(QUERY, &query(text, level, -1, None)).error, None)
            });
            for &(level, required) in unmet {
                let response = client.call(QUERY, &query(text, level, -1, None));
                assert_eq!(code(&response), Some(UNAVAILABLE), "{copies} at {level}");
                assert_eq!(response.rest, [0, level as u8, 0, 0, 0, required, 0, 0, 0, 1]);
            }
        }
    }
    assert_eq!(
        code(&client.query("INSERT INTO t (k, c) VALUES (1, 1) IF NOT EXISTS")),
        Some(UNAVAILABLE)
    );
}

#[test]
fn input_past_a_limit_is_refused_and_the_connection_goes_on() {
    let (_rig, mut client) = with_table();
    let insert = |len| format!("INSERT INTO t (k, c, v) VALUES (1, 1, '{}')", "x".repeat(len));
    let numbers = (0..300).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    client.rows("CREATE TABLE wide (p text, q int, r int, PRIMARY KEY (p, q, r))");
    let cases = [
        (insert(1_000_000), None),
        (insert(1 << 20), Some(INVALID)),
        (format!("SELECT {}k{} FROM t", "(".repeat(40), ")".repeat(40)), None),
        (format!("SELECT {} FROM t", "(".repeat(100_000)), Some(SYNTAX_ERROR)),
        (format!("SELECT 1{} FROM t", "+1".repeat(100_000)), Some(SYNTAX_ERROR)),
        (format!("CREATE TYPE deep (f {}int)", "list<".repeat(50_000)), Some(SYNTAX_ERROR)),
        (
            format!("SELECT * FROM wide WHERE p = 'p' AND q IN ({numbers}) AND r IN ({numbers})"),
            Some(INVALID),
        ),
        (format!("INSERT INTO wide (p, q, r) VALUES ('{}', 1, 1)", "k".repeat(64_000)), None),
        (
            format!("INSERT INTO wide (p, q, r) VALUES ('{}', 1, 1)", "k".repeat(65_400)),
            Some(INVALID),
        ),
        (format!("SELECT * FROM wide WHERE p = '{}'", "\0".repeat(65_400)), None),
        ("SELECT (decimal)1e2000000000 + 1 FROM t".into(), Some(INVALID)),
        ("\u{feff}SELECT *\r\nFROM t; \r\n".into(), None),
    ];
    for (text, wanted) in cases {
        assert_eq!(code(&client.query(&text)), wanted, "{}", &text[..text.len().min(60)]);
    }
    let forged = client.call(QUERY, &query("SELECT * FROM t", ONE, 1, Some(b"forged")));
    assert_eq!(code(&forged), Some(PROTOCOL_ERROR));
    assert_eq!(code(&client.call(QUERY, &[0x7f, 0xff, 0xff, 0xff])), Some(PROTOCOL_ERROR));
    assert_eq!(client.rows("SELECT k FROM t"), [["1"]]);
}

#[test]
fn concurrent_increments_and_swaps_lose_nothing_while_the_table_is_altered() {
    let (rig, mut client) = with_table();
    client.rows("CREATE TABLE hits (k int PRIMARY KEY, n counter)");
    let claim = |_| {
        let mut client = rig.client();
        std::thread::spawn(move || {
            let wins = (0..50).filter(|c| {
                client.rows("UPDATE hits SET n = n + 1 WHERE k = 1");
                client.rows(&format!("INSERT INTO t (k, c) VALUES (1, {c}) IF NOT EXISTS"))[0][0]
                    == "true"
            });
            wins.count()
        })
    };
    let threads: Vec<_> = (0..4).map(claim).collect();
    (0..10).for_each(|n| drop(client.rows(&format!("ALTER TABLE hits ADD more{n} counter"))));
    assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 50);
    assert_eq!(client.rows("SELECT n FROM hits"), [["200"]]);
}
