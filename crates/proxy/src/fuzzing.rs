//! For `larder-parsers`.

use resp::Value;

use crate::frame::{self, Scanner};
use crate::routing::{Member, Ring};
use crate::settings::{Kind, Settings};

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
