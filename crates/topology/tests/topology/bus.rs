//! The bus's two parsers, and the order of saving and sending.

use std::sync::Arc;

use topology::Moment;
use topology::cluster::*;

const CODEC: Codec = Codec { is_tls: false, max_publication: 1 << 20 };
const NOW: Moment = Moment::from_millis(1_700_000_000_000);

fn id(letter: u8) -> NodeId {
    NodeId::parse(&[letter; 40]).unwrap()
}

/// This node is `a`, and `c` is the replica of `b`, which has failed.
fn file() -> String {
    let [a, b, c] = [b'a', b'b', b'c'].map(id);
    format!(
        "{a} 10.0.0.1:6379@16379,one.example,tls-port=0,shard-id={a} myself,master - 0 0 1 connected 0-99 200 [5->-{b}] [100-<-{b}]\n\
         {b} ::1:6379@16379,,tls-port=6380,nodename=two,shard-id={b} master,fail - 0 0 2 disconnected 100-199\n\
         {c} 10.0.0.3:6379@16379,,tls-port=0,shard-id={b} slave,nofailover {b} 0 0 2 disconnected\n\
         vars currentEpoch 7 lastVoteEpoch 6\n"
    )
}

fn start(file: &str) -> Result<Cluster, BadFile> {
    let contact = Contact {
        hostname: "one.example".into(),
        port: 6379,
        bus_port: 16379,
        ..Contact::default()
    };
    Cluster::start(Settings { contact, ..Settings::default() }, NOW, 1, file)
}

fn packet(body: Body) -> Packet {
    let header = Header {
        sender: id(b'c'),
        dialect: Dialect::Larder,
        flags: Flags::REPLICA | Flags::MYSELF,
        primary: Some(id(b'b')),
        current_epoch: 8,
        config_epoch: 2,
        slots: Arc::new((100..200).collect()),
        offset: 12345,
        contact: Arc::new(Contact {
            port: 6379,
            tls_port: 6380,
            bus_port: 16379,
            ..Contact::default()
        }),
        is_up: false,
        is_paused: true,
        is_forced: false,
        reads_extensions: true,
        data: Some(DataClaim {
            history_epoch: 2,
            fence_epoch: 3,
            is_complete: true,
            is_guarded: false,
        }),
    };
    Packet { header, body }
}

fn beat() -> Packet {
    let contact =
        Contact { ip: "10.0.0.4".into(), port: 1, tls_port: 2, bus_port: 3, ..Contact::default() };
    let rumour = Rumour {
        id: id(b'd'),
        flags: Flags::PRIMARY,
        ping_sent: 1,
        pong_received: 2,
        contact: contact.into(),
    };
    let extensions = Extensions { shard: Some(id(b'b')), forgotten: vec![(id(b'e'), 60)] };
    let mut packet = packet(Body::Beat(Beat::Meet, vec![rumour], Some(extensions)));
    let contact = Arc::make_mut(&mut packet.header.contact);
    (contact.hostname, contact.client_ipv4, contact.client_port) =
        ("three.example".into(), "192.0.2.3".into(), 7000);
    packet
}

fn samples() -> Vec<Packet> {
    let publication =
        Publication { is_sharded: true, channel: (*b"news").into(), payload: (*b"hello").into() };
    let update = Body::Update { owner: id(b'c'), epoch: 9, slots: Arc::new((0..300).collect()) };
    let bodies = [
        Body::Fail(id(b'b')),
        Body::Publish(publication),
        Body::VoteRequest,
        Body::Vote,
        update,
        Body::BeginHandover,
        Body::Fence(8),
    ];
    bodies.into_iter().map(packet).chain([beat()]).collect()
}

fn bytes(packet: &Packet, receiver: Dialect) -> Vec<u8> {
    let mut bytes = Vec::new();
    CODEC.encode(packet, receiver, &mut bytes);
    bytes
}

fn decode(bytes: &[u8]) -> Packet {
    CODEC.decode(bytes).unwrap().unwrap().0
}

#[test]
fn a_packet_is_read_back_once_it_is_whole() {
    for packet in samples() {
        let bytes = bytes(&packet, Dialect::Larder);
        assert!((0..bytes.len()).all(|len| CODEC.decode(&bytes[..len]) == Ok(None)));
        assert_eq!(CODEC.decode(&[&bytes[..], b"more"].concat()), Ok(Some((packet, bytes.len()))));
    }
}

#[test]
fn a_peer_is_sent_only_what_it_understands() {
    let [redis, valkey] =
        [Dialect::Redis, Dialect::Valkey].map(|receiver| decode(&bytes(&beat(), receiver)).header);
    assert_eq!((redis.data, valkey.data), (None, None));
    assert_eq!(
        (redis.contact.hostname.as_str(), redis.contact.client_ipv4.as_str()),
        ("three.example", "")
    );
    assert_eq!(valkey.contact, beat().header.contact);
}

#[test]
fn the_fourth_extension_is_an_address_only_from_valkey() {
    let mut bytes = bytes(&beat(), Dialect::Valkey);
    bytes[2216..2246].fill(0);
    assert_eq!(decode(&bytes).header.contact.client_ipv4, "");
    bytes[2250] |= 0x1c;
    assert_eq!(decode(&bytes).header.contact.client_ipv4, "192.0.2.3");
}

/// Changes a few bytes, mostly outside the bitmap of slots, to values that often mean something.
fn damage(bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    for _ in 0..rng.u8(1..4) {
        let at = match rng.u8(..3) {
            0 => rng.usize(..80),
            1 => bytes.len() - 1 - rng.usize(..bytes.len().min(450)),
            _ => rng.usize(..bytes.len()),
        };
        bytes[at] =
            [0, 1, 8, 0x7f, 0xff, b'a', b'9', b' ', b'-', b',', b'\n', rng.u8(..)][rng.usize(..12)];
    }
    if rng.u8(..10) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
}

#[test]
fn no_packet_panics_a_node_or_spoils_its_file() {
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    let samples = Vec::from_iter(samples().iter().map(|packet| bytes(packet, Dialect::Larder)));
    for _ in 0..200 {
        let mut cluster = start(&file()).unwrap();
        for step in 0..100 {
            let mut bytes = samples[rng.usize(..samples.len() + 6).min(samples.len() - 1)].clone();
            if rng.bool() {
                bytes[40..80].fill(rng.u8(b'a'..=b'd'));
                bytes[2128..2168].fill([0, b'a', b'b', b'c', b'd'][rng.usize(..5)]);
                bytes[2251] = rng.u8(..4);
            }
            damage(&mut bytes, &mut rng);
            let Ok(Some((packet, _))) = CODEC.decode(&bytes) else { continue };
            cluster.observe(Moment::from_millis(NOW.as_millis() + step * 40), DataState::default());
            let dialed = cluster
                .links()
                .find(|link| !link.is_inbound && rng.u8(..4) == 0)
                .map(|link| link.id);
            let link =
                dialed.unwrap_or_else(|| cluster.accepted("10.0.0.3".into(), "10.0.0.1".into()));
            cluster.connected(link);
            cluster.receive(link, packet);
            cluster.tick();
            accepted += 1;
        }
        assert!(start(&cluster.file_text()).is_ok(), "{}", cluster.file_text());
    }
    assert!(accepted > 2000, "only {accepted} packets got past the parser");
}

#[test]
fn a_file_is_written_as_it_was_read() {
    assert_eq!(start(&file()).unwrap().file_text(), file());
}

#[test]
fn a_file_that_an_editor_saved_reads_the_same() {
    let edited = format!("\u{feff}# the east shard\n\n{}", file()).replace('\n', " \r\n");
    assert_eq!(start(&edited).unwrap().file_text(), file());
}

#[test]
fn a_damaged_file_is_refused_or_read_without_a_panic() {
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let mut bytes = file().into_bytes();
        damage(&mut bytes, &mut rng);
        match start(&String::from_utf8_lossy(&bytes)) {
            Ok(mut cluster) => _ = (cluster.tick(), cluster.routing()),
            Err(_) => refused += 1,
        }
    }
    assert!((500..2000).contains(&refused));
}

/// The votes that a node sends when it is asked for one, and its file as it was before they went.
fn ask_for_vote(file: &str) -> (usize, String) {
    let mut cluster = start(file).unwrap();
    cluster.note_saved(cluster.revision());
    let link = cluster.accepted("10.0.0.3".into(), "10.0.0.1".into());
    cluster.receive(link, packet(Body::VoteRequest));
    let is_vote =
        |action: &Action| matches!(action, Action::Send(_, packet, _) if packet.body == Body::Vote);
    assert!(!cluster.take_actions().iter().any(is_vote), "a vote went out before it was saved");
    let saved = cluster.file_text();
    cluster.note_saved(cluster.revision());
    (cluster.take_actions().into_iter().filter(is_vote).count(), saved)
}

#[test]
fn a_vote_is_saved_before_it_is_sent_and_not_given_again_after_a_restart() {
    let (votes, saved) = ask_for_vote(&file());
    assert_eq!(votes, 1);
    assert_eq!(ask_for_vote(&saved).0, 0);
}

#[test]
fn no_vote_is_given_against_a_healthy_primary_or_for_stale_slots() {
    assert_eq!(ask_for_vote(&file().replace("master,fail", "master")).0, 0);
    assert_eq!(
        ask_for_vote(&file().replace("0 0 2 disconnected 100", "0 0 3 disconnected 100")).0,
        0
    );
}

#[test]
fn a_node_that_calls_from_a_new_address_is_dialed_there() {
    let mut cluster = start(&file()).unwrap();
    let link = cluster.accepted("10.0.0.33".into(), "10.0.0.1".into());
    cluster.receive(link, packet(Body::Beat(Beat::Ping, Vec::new(), None)));
    cluster.tick();
    cluster.note_saved(cluster.revision());
    let is_dial =
        |action: &Action| matches!(action, Action::Dial(_, address) if address.host == "10.0.0.33");
    assert!(cluster.take_actions().iter().any(is_dial));
}

#[test]
fn a_flag_of_a_newer_server_is_passed_over_by_a_client_but_not_in_the_file() {
    let file = file().replace("master,fail", "master,newer,fail");
    let line = NodeLine::parse(file.lines().nth(1).unwrap()).unwrap();
    assert_eq!((line.flags, line.slots.len()), (Flags::PRIMARY | Flags::FAILED, 100));
    assert_eq!(start(&file).err(), Some(BadFile { line: 2, problem: "an unknown flag" }));
}
