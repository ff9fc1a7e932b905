//! larder's sentinels and nodes beside Redis's.

use std::fs;
use std::time::Duration;

use resp::Value;
use testkit::failover::{Deployment, GROUP, Member, Program};
use testkit::{Peer, eventually};

const DOWN_AFTER: Duration = Duration::from_millis(1500);

fn programs() -> (Program, Program) {
    (
        Program::Larder(env!("CARGO_BIN_EXE_larder").into()),
        Program::Peer(Peer::Redis.program().unwrap()),
    )
}

fn assert_fails_over(nodes: &Program, sentinels: &[&Program], fault: impl FnOnce(&mut Member)) {
    let mut all = Deployment::start(nodes, "", sentinels, DOWN_AFTER).unwrap();
    let has_the_key = |node: &Member| node.ask(&["EXISTS", "kept"]) == Some(Value::Integer(1));
    all.nodes[0].client().ok("SET kept yes");
    assert!(eventually(|| all.nodes.iter().all(has_the_key)));
    fault(&mut all.nodes[0]);
    let new = all.await_failover().unwrap();
    assert!(eventually(|| all.nodes[1..].iter().any(|node| node.follows(new.port()))));
    assert!(all.nodes[1..].iter().all(has_the_key));
}

/// With two sentinels, the leader needs the other's vote.
#[test]
fn one_sentinel_of_each_kind_makes_a_quorum() {
    let (larder, redis) = programs();
    assert_fails_over(&redis, &[&larder, &redis], Member::kill);
    assert_fails_over(&larder, &[&larder, &redis], Member::kill);
}

#[test]
fn larders_sentinels_watch_redis() {
    let (larder, redis) = programs();
    assert_fails_over(&redis, &[&larder; 3], Member::kill);
}

#[test]
fn redis_sentinels_replace_a_larder_that_restarted_empty() {
    let (larder, redis) = programs();
    assert_fails_over(&larder, &[&redis], |primary| primary.restart().unwrap());
}

/// Keeps a reply's types and names, and drops the values that differ from run to run.
fn shape(reply: Value) -> Value {
    match reply {
        Value::Bulk(text)
            if text.iter().all(u8::is_ascii_hexdigit) || text.starts_with(b"# Server") =>
        {
            Value::Bulk(Vec::new())
        }
        Value::Integer(number) => Value::Integer(number.signum()),
        Value::Array(items) => Value::Array(items.into_iter().map(shape).collect()),
        Value::Map(pairs) => {
            Value::Map(pairs.into_iter().map(|(name, value)| (name, shape(value))).collect())
        }
        other => other,
    }
}

const REQUESTS: &str = r#"PING|PING a b|ROLE|GET a|MULTI|PUBLISH a b|PUBLISH __sentinel__:hello x|SHUTDOWN x
    SENTINEL|SENTINEL x|SENTINEL MASTERS|SENTINEL MASTER cache|SENTINEL MASTER x|SENTINEL MYID
    SENTINEL REPLICAS cache|SENTINEL SLAVES cache|SENTINEL SENTINELS cache|SENTINEL REPLICAS x
    SENTINEL GET-MASTER-ADDR-BY-NAME cache|SENTINEL GET-MASTER-ADDR-BY-NAME x|SENTINEL CKQUORUM cache
    SENTINEL INFO-CACHE x|SENTINEL PENDING-SCRIPTS|SENTINEL FLUSHCONFIG|SENTINEL RESET x|SENTINEL REMOVE x
    SENTINEL FAILOVER x|SENTINEL FAILOVER cache x|SENTINEL DEBUG|SENTINEL DEBUG x|SENTINEL DEBUG ping-period 0
    SENTINEL MONITOR cache 127.0.0.1 {port} 2|SENTINEL MONITOR n 127.0.0.1 x 2|SENTINEL MONITOR n 127.0.0.1 70000 2
    SENTINEL MONITOR n 127.0.0.1 {port} 0|SENTINEL MONITOR n 127.0.0.1 {port} x|SENTINEL MONITOR n localhost {port} 1
    SENTINEL MONITOR "a\nb" 127.0.0.1 {port} 1|SENTINEL SET cache x y|SENTINEL SET cache quorum 0
    SENTINEL SET cache quorum 2 quorum|SENTINEL SET cache rename-command a|SENTINEL SET x quorum 1
    SENTINEL SET cache notification-script /bin/true|SENTINEL SET cache quorum 3|SENTINEL CKQUORUM cache
    SENTINEL SET cache quorum 2|SENTINEL CONFIG GET *|SENTINEL CONFIG GET loglevel announce-i*|SENTINEL CONFIG x y
    SENTINEL CONFIG SET x y|SENTINEL CONFIG SET announce-port x|SENTINEL CONFIG SET announce-port 1 announce-port 2
    SENTINEL CONFIG SET announce-port 0 loglevel|SENTINEL CONFIG SET loglevel|SENTINEL CONFIG SET announce-ip "a\nb"
    SENTINEL SIMULATE-FAILURE x|SENTINEL SIMULATE-FAILURE help|SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {port} x *
    SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {port} 0 *|CLIENT SETNAME me|CLIENT GETNAME|ACL WHOAMI|AUTH x
    UNSUBSCRIBE|PSUBSCRIBE nothing*|PING|ROLE|PUNSUBSCRIBE"#;

#[test]
fn replies_are_those_of_redis_and_each_reads_the_others_file() {
    let (larder, redis) = programs();
    let mut all =
        Deployment::start(&redis, "", &[&larder, &redis], Duration::from_secs(60)).unwrap();
    let port = all.nodes[0].port().to_string();
    let is_connected = |sentinel: &Member| {
        let others = sentinel.ask(&["SENTINEL", "SENTINELS", GROUP]).unwrap();
        testkit::failover::field(&others.as_items().unwrap()[0], "flags") == Some("sentinel")
    };
    assert!(eventually(|| all.sentinels.iter().all(is_connected)));
    for hello in ["HELLO 2", "HELLO 3"] {
        let mut clients = [0, 1].map(|at| all.sentinels[at].client());
        for request in [hello].into_iter().chain(REQUESTS.split(['|', '\n'])) {
            let request = request.trim().replace("{port}", &port);
            let [mut ours, mut theirs] =
                clients.each_mut().map(|client| shape(client.run(&request)));
            if let (true, Value::Array(ours), Value::Array(theirs)) =
                (request.ends_with("S cache"), &mut ours, &mut theirs)
            {
                ours.sort();
                theirs.sort();
            }
            assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{request}");
        }
    }

    all.sentinels.iter_mut().for_each(Member::kill);
    for (reader, writer) in [(&redis, 0), (&larder, 1)] {
        let file = fs::read_to_string(all.sentinels[writer].file()).unwrap();
        let sentinel = Member::sentinel(reader, &format!("{file}\nport {{port}}")).unwrap();
        assert!(sentinel.shows(&format!("address=127.0.0.1:{port},slaves=2,sentinels=2")));
    }
}
