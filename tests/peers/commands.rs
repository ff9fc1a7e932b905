//! Holds larder's list of commands, and its description of each, against the peers'.

use std::collections::BTreeSet;

use resp::Value;
use testkit::{Client, Peer, ServerProcess};

const MANUAL: &str = include_str!("../../docs/unsupported.md");

fn larder() -> ServerProcess {
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &[] as &[&str]).unwrap()
}

fn peers() -> [ServerProcess; 2] {
    [Peer::Redis, Peer::Valkey].map(|peer| peer.start(&[] as &[&str]).unwrap())
}

fn names(client: &mut Client) -> BTreeSet<String> {
    let list = client.ok("COMMAND LIST");
    list.as_items().unwrap().iter().map(|name| name.as_str().unwrap().to_lowercase()).collect()
}

/// The names in the first column of the manual's tables, spelled as COMMAND LIST does.
fn unsupported() -> BTreeSet<String> {
    let cells = MANUAL.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(|name| name.to_lowercase().replace(' ', "|")).collect()
}

#[test]
fn every_command_of_the_peers_is_served_or_listed_as_unsupported() {
    let (served, listed) = (names(&mut larder().client()), unsupported());
    let theirs: BTreeSet<_> = peers().iter().flat_map(|peer| names(&mut peer.client())).collect();

    let is_listed =
        |name: &str| listed.contains(name) || listed.contains(name.split('|').next().unwrap());
    let forgotten = Vec::from_iter(theirs.difference(&served).filter(|name| !is_listed(name)));
    assert!(forgotten.is_empty(), "neither served nor in docs/unsupported.md: {forgotten:?}");

    let stale = listed.iter().filter(|name| served.contains(*name) || !theirs.contains(*name));
    let stale = Vec::from_iter(stale);
    assert!(stale.is_empty(), "docs/unsupported.md should not list {stale:?}");
}

#[test]
fn an_acl_rule_may_name_any_command_of_the_peers() {
    let server = larder();
    let mut client = server.client();
    for name in peers().iter().flat_map(|peer| names(&mut peer.client())) {
        client.ok(&format!("ACL SETUSER cook +{name} -{name}"));
    }
}

/// Calls `compare` with each command's name, larder, and the peer that decides it. The peers have
/// neither modules nor larder's own commands.
fn for_each_command(mut compare: impl FnMut(&str, &mut Client, &mut Client)) {
    let (server, peers) = (larder(), peers());
    let (mut ours, [mut redis, mut valkey]) =
        (server.client(), peers.each_ref().map(ServerProcess::client));
    for client in [&mut ours, &mut redis, &mut valkey] {
        client.ok("HELLO 3");
    }
    let (in_redis, in_valkey) = (names(&mut redis), names(&mut valkey));
    for name in names(&mut ours).intersection(&(&in_redis | &in_valkey)) {
        compare(name, &mut ours, if in_redis.contains(name) { &mut redis } else { &mut valkey });
    }
}

/// Arity, flags, key range, categories, tips and key specs, less the prose in those.
fn description(client: &mut Client, name: &str) -> Vec<Value> {
    let reply = client.call(&["COMMAND", "INFO", name]);
    let fields = reply.as_items().unwrap()[0].as_items();
    let mut fields = fields.unwrap_or_else(|| panic!("no peer has {name}"))[..9].to_vec();
    if let Value::Set(specs) = &mut fields[8] {
        for spec in specs {
            if let Value::Map(pairs) = spec {
                pairs.retain(|(key, _)| key.as_str() != Some("notes"));
            }
        }
    }
    fields
}

#[test]
fn every_command_is_described_as_the_peers_describe_it() {
    for_each_command(|name, ours, theirs| {
        assert_eq!(description(ours, name), description(theirs, name), "{name}");
    });
}

#[test]
fn every_command_has_the_keys_that_the_peers_find() {
    let counts = ["a b", "2 b", "a 2"];
    let endings = ["", "c", "c d", "c d e f", "c d e f STORE g", "c d GET", "c STREAMS d e 0 0"];
    for_each_command(|name, ours, theirs| {
        for (start, end) in counts.iter().flat_map(|start| endings.map(|end| (start, end))) {
            let request =
                format!("COMMAND GETKEYSANDFLAGS {} {start} {end}", name.replace('|', " "));
            assert_eq!(ours.run(&request), theirs.run(&request), "{request}");
        }
    });
}
