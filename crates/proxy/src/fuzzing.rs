//! For `larder-parsers`.

use resp::Value;

use crate::control::discovery;
use crate::frame::{self, Scanner};
use crate::routing::{Member, Ring, Table};
use crate::settings::{Endpoint, Kind, Settings};

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    (
        "proxy-toml",
        |input| settings(input, false),
        &[br#"listen = ["127.0.0.1:1", "/a"]
users = ["ann on >p ~* +@all"]
routes = [{ backend = "a" }, { prefix = "p", slots = "0-9", backend = "b" }]
[backends.a]
servers = ["a:1", { address = "b:2", name = "b", weight = 2, replicas = ["c:3"] }]
hash = "jenkins"
distribution = "modula"
[backends.b]
cluster = ["[::1]:1"]
"#],
    ),
    (
        "nutcracker-yml",
        |input| settings(input, true),
        &[b"a:\n  listen: /a 0600\n  redis: true\n  hash: hsieh\n  hash_tag: \"{}\"\n  timeout: 4\n  \
            servers:\n   - a:1:1 one\n   - /b:3\n"],
    ),
    ("proxy-frames", frames, &[b"*3\r\n$2\r\nab\r\n%1\r\n+a\r\n:1\r\n|1\r\n_\r\n#t\r\n-ERR\r\n"]),
    (
        "proxy-nodes",
        nodes,
        &[b"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa :1@2 myself,master - 0 0 1 connected 0-9 16383\n\
            bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb ::1:3@4,name slave \
            aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0 0 1 connected\n\
            cccccccccccccccccccccccccccccccccccccccc 10.0.0.3:5@6 master,fail - 0 0 0 connected\n"],
    ),
    (
        "proxy-sentinel-replies",
        sentinel_replies,
        &[b"*2\r\n$12\r\nconfig-epoch\r\n$1\r\n3\r\n*2\r\n$1\r\na\r\n$1\r\n1\r\n*1\r\n%4\r\n\
            $2\r\nip\r\n$1\r\nb\r\n$4\r\nport\r\n$1\r\n2\r\n$5\r\nflags\r\n$5\r\nslave\r\n\
            $18\r\nmaster-link-status\r\n$2\r\nok\r\n"],
    ),
    (
        "proxy-table",
        table,
        &[br#"{"routes": [{"backend": "a"}, {"prefix": "p", "slots": "0-9,12", "backend": "b"}],
"move": {"prefix": "p", "slots": "5-20", "from": "a", "to": "b", "phase": "holding",
"driver": "x", "rate": 0, "paused": false}}"#],
    ),
];

fn settings(input: &[u8], is_yaml: bool) {
    let Ok(settings) = Settings::parse(&String::from_utf8_lossy(input), is_yaml) else { return };
    for backend in settings.backends.into_values() {
        if let Kind::Pool { servers, hashing, .. } = backend.kind {
            let members = servers.iter().zip(0..).map(|(server, shard)| Member {
                name: &server.name,
                weight: server.weight,
                shard,
            });
            let ring = Ring::new(hashing, &Vec::from_iter(members));
            assert!(usize::from(ring.shard(input)) < servers.len());
        }
    }
}

/// The scanner ends a reply where the decoder does, also if it arrives a byte at a time.
fn frames(input: &[u8]) {
    let mut scanner = Scanner::default();
    let end = (0..=input.len()).find_map(|len| scanner.scan(&input[..len]).transpose());
    let Some(Ok(end)) = end else { return };
    let reply = &input[..end];
    assert_eq!(frame::take_first(&mut &*input), Some(reply));
    assert!(Value::decode(reply).map_or(true, |(_, len)| len == end));
    frame::items(reply).for_each(|item| _ = (frame::text(item), frame::bulk(item)));
    frame::field(reply, "a").and_then(frame::integer);
}

fn nodes(input: &[u8]) {
    let (text, asked) = (String::from_utf8_lossy(input), Endpoint::Unix("/asked".into()));
    if let Some((_, topology)) = discovery::parse_cluster_nodes(&text, &asked) {
        assert_eq!(topology.servers.len(), topology.slots.len());
        assert!(topology.slots.iter().flatten().all(|run| *run.end() < spec::SLOT_COUNT));
    }
}

fn sentinel_replies(mut input: &[u8]) {
    let [state, address, replicas] =
        [(); 3].map(|()| frame::take_first(&mut input).unwrap_or_default());
    if let Some((_, server)) = discovery::parse_group("group", state, address, replicas) {
        assert!(!server.replicas.contains(&server.address));
    }
}

/// What one proxy writes to etcd, the others must read back the same.
fn table(input: &[u8]) {
    let Ok(mut table) = serde_json::from_slice::<Table>(input) else { return };
    if table.check(&["a".into(), "b".into()]).is_ok() {
        table.advance();
        let stored = serde_json::to_vec(&table).unwrap();
        assert_eq!(serde_json::from_slice::<Table>(&stored).unwrap(), table);
    }
}
