//! The cluster bus, nodes.conf, and the lines that Sentinel, replicas and slot moves exchange.

use std::fmt::Display;

use topology::cluster::{Action, Cluster, Codec, DataState, Dialect, Settings};
use topology::migration::{Answer, Mark, Request};
use topology::{Moment, coverage, protocol, replication, sentinel};

use crate::{Listed, Target};

const CODEC: Codec = Codec { is_tls: false, max_publication: 1 << 20 };
const START_MS: u64 = 1_700_000_000_000;

const NODES: &str = "\
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.1:6379@16379,one,tls-port=0 myself,master - 0 0 1 connected 0-99 [5->-bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb]
bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb ::1:6379@16379,,nodename=two master,fail - 0 0 2 disconnected 100-199
cccccccccccccccccccccccccccccccccccccccc 10.0.0.3:6379@16379 slave bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 0 0 2 connected
vars currentEpoch 7 lastVoteEpoch 6
";

pub const PARSERS: &[Listed] = &[
    ("nodes-conf", nodes_conf, &[NODES.as_bytes()]),
    (
        "peer-lines",
        peer_line,
        &[
            b"10.0.0.1,26379,aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa,3,main,10.0.0.2,6379,2",
            b"data 1 2",
            b"taken 3 0-5 9",
            b"larder:incoming aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb cccccccccccccccccccccccccccccccccccccccc 1-4",
            b"APPLIED 0-9 <10 11>aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
            b"follow 3 host 6379",
            b"history aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10 1",
        ],
    ),
];

fn start(file: &str) -> Option<Cluster> {
    Cluster::start(Settings::default(), Moment::from_millis(START_MS), 1, file).ok()
}

/// The node must be able to start again.
fn check_file(cluster: &Cluster) {
    // With a fixed seed, a guided fuzzer learns the random ID that a new node begins with.
    let (now, seed) = (Moment::from_millis(START_MS), fastrand::u64(..));
    Cluster::start(Settings::default(), now, seed, &cluster.file_text()).unwrap();
}

fn nodes_conf(input: &[u8]) {
    if let Some(mut cluster) = start(&String::from_utf8_lossy(input)) {
        _ = (cluster.tick(), cluster.routing());
        check_file(&cluster);
    }
}

fn peer_line(input: &[u8]) {
    fn reads_back<T: Display>(text: &str, parse: fn(&str) -> Option<T>) {
        if let Some(written) = parse(text).map(|parsed| parsed.to_string()) {
            assert_eq!(parse(&written).map(|parsed| parsed.to_string()), Some(written));
        }
    }
    let text = &String::from_utf8_lossy(input);
    reads_back(text, |text| Some(sentinel::Hello::parse(text.as_bytes())?.to_string()));
    reads_back(text, Request::parse);
    reads_back(text, Answer::parse);
    reads_back(text, Mark::parse);
    reads_back(text, coverage::Applied::parse);
    let words = Vec::from_iter(input.split(|byte| *byte == b' '));
    _ = (protocol::Order::parse(&words), replication::Claim::parse(&words));
    replication::Psync::parse(&words);
}

/// The seeds are what the other two nodes send first, with each kind of packet in its header.
pub fn bus_target() -> Target {
    let mut seeds = Vec::new();
    for (own, flags) in [("master,fail", "myself,master"), ("slave", "myself,slave")] {
        let file = NODES.replace("myself,", "").replace(own, flags);
        let mut peer = start(&file).expect("the file is valid");
        for _ in 0..2 {
            peer.tick();
            peer.note_saved(peer.revision());
            for action in peer.take_actions() {
                match action {
                    Action::Dial(link, _) => peer.connected(link),
                    Action::Send(_, packet, _) => {
                        let mut bytes = Vec::new();
                        CODEC.encode(&packet, Dialect::Larder, &mut bytes);
                        seeds.extend((0..11).map(|kind| with_kind(&bytes, kind)));
                    }
                    _ => {}
                }
            }
        }
    }
    Target { name: "cluster-bus", run: bus, seeds }
}

fn with_kind(beat: &[u8], kind: u8) -> Vec<u8> {
    const HEADER_LEN: usize = 2256;
    let (header, id) = (&beat[..HEADER_LEN], &beat[40..80]);
    let mut packet = match kind {
        0..=2 => beat.to_vec(),
        3 => [header, id].concat(),
        4 | 10 => [header, b"\0\0\0\x01\0\0\0\x01ab"].concat(),
        7 => [header, &9_u64.to_be_bytes(), id, &[1; 2048]].concat(),
        _ => header.to_vec(),
    };
    let len = packet.len() as u32;
    packet[4..8].copy_from_slice(&len.to_be_bytes());
    packet[13] = kind;
    [&packet, beat].concat()
}

fn bus(mut input: &[u8]) {
    let (mut cluster, mut now) = (start(NODES).expect("the file is valid"), START_MS);
    while let Ok(Some((packet, len))) = CODEC.decode(input) {
        (input, now) = (&input[len..], now + 150);
        cluster.observe(Moment::from_millis(now), DataState::default());
        let dialed = cluster.links().find(|link| !link.is_inbound).map(|link| link.id);
        let link = dialed.filter(|_| input.is_empty());
        let link = link.unwrap_or_else(|| cluster.accepted("10.0.0.3".into(), "10.0.0.1".into()));
        cluster.connected(link);
        cluster.receive(link, packet);
        _ = (cluster.tick(), cluster.routing());
    }
    if now > START_MS {
        check_file(&cluster);
    }
}
