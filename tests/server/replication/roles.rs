//! What reaches a replica, and what its clients may do.

use std::time::Duration;

use keyspace::Clock;
use resp::Value;
use testkit::tls::{Authority, ServerFiles};
use testkit::{eventually, free_port};

use super::{Node, assert_error};
use crate::harness::{BACKENDS, manual_clock};

const LIBRARY: &str = r##""#!lua name=lib\nredis.register_function{function_name='one', callback=function() return 1 end, flags={'no-writes'}}""##;

#[test]
fn a_chain_gets_the_snapshot_and_then_the_stream() {
    for backend in BACKENDS {
        let primary = Node::start_with(backend, "", Clock::system());
        primary.fill("old", 500, 50);
        primary.ok(&format!("FUNCTION LOAD {LIBRARY}"));
        let middle = Node::start_with(backend, &primary.as_option(), Clock::system());
        let mut client = primary.client();
        middle.catch_up_with(&primary);
        client.pipeline(["SELECT 5", "SADD set a b c"]);
        middle.catch_up_with(&primary);

        // The stream does not select database 5 again, so the snapshot must say so.
        let last = middle.replica("");
        let mut subscriber = last.client();
        subscriber.ok("SUBSCRIBE news");
        client.pipeline([
            "SPOP set",
            "MULTI",
            "INCR n",
            "SELECT 0",
            "INCR n",
            "EXEC",
            "PUBLISH news hello",
        ]);
        last.catch_up_with(&primary);
        let Value::Array(message) = subscriber.read().unwrap() else { panic!("no message") };
        assert_eq!(message[2].as_str(), Some("hello"));
        assert_eq!(last.ok("FCALL one 0"), Value::Integer(1));
        assert_eq!([primary.syncs(), middle.syncs()], [[1, 0]; 2]);
    }
}

#[test]
fn a_cut_link_goes_on_from_the_backlog_if_that_reaches_back() {
    let primary = Node::start("--repl-backlog-size 16kb");
    let replica = primary.replica("");
    let cut = |writes: &str| {
        primary.client().pipeline(["MULTI", "CLIENT KILL TYPE replica", writes, "EXEC"])
    };
    cut("SET a 1");
    replica.catch_up_with(&primary);
    assert_eq!(replica.ok("CLIENT KILL TYPE master"), Value::Integer(1));
    primary.shows("sync_partial_ok", "2");

    replica.follow(free_port().unwrap());
    primary.fill("new", 40, 1000);
    replica.follow(primary.port);
    replica.catch_up_with(&primary);
    assert_eq!(primary.syncs(), [2, 2]);
}

#[test]
fn a_replica_refuses_writes_however_they_come() {
    let primary = Node::start("");
    primary.ok("SET a 1");
    let replica = primary.replica("");
    replica.refuses("SET a 2", "READONLY");
    replica.refuses(r#"EVAL "return redis.call('DEL', 'a')" 0"#, "READONLY");
    replica.refuses(r##"EVAL "#!lua\nreturn 1" 0"##, "READONLY");
    replica.refuses("WAIT 1 1", "ERR WAIT cannot be used with replica");
    assert_eq!(replica.ok(r#"EVAL "return redis.call('GET', 'a')" 0"#).as_str(), Some("1"));
    let mut client = replica.client();
    client.ok("CLIENT CAPA redirect");
    assert_error(client.run("DEL a"), &format!("REDIRECT 127.0.0.1:{}", primary.port));

    // Queued on a primary, and run on a replica.
    let mut client = primary.client();
    client.pipeline(["MULTI", "SET a 3"]);
    primary.follow(free_port().unwrap());
    assert_error(client.run("EXEC"), "EXECABORT Transaction discarded because of: READONLY");
}

#[test]
fn a_replica_hides_what_has_expired_until_the_primary_deletes_it() {
    let primary = Node::start_with("auto", "", manual_clock());
    let replica = Node::start_with("auto", &primary.as_option(), manual_clock());
    primary.client().pipeline([
        "SET a 1 PX 100",
        "SET b 1 PX 100",
        "HSET h f 1 g 2",
        "HPEXPIRE h 100 FIELDS 1 f",
    ]);
    replica.catch_up_with(&primary);
    replica.clock.advance(Duration::from_secs(1));
    assert_eq!((replica.get("a"), replica.get("b")), (None, None));
    assert_eq!(replica.ok("HEXISTS h f"), Value::Integer(0));
    assert_eq!(replica.ok("DBSIZE"), Value::Integer(3));

    // By the primary's clock they are still there.
    primary.ok("PERSIST b");
    primary.clock.advance(Duration::from_secs(1));
    assert!(eventually(
        || replica.ok("DBSIZE") == Value::Integer(2) && replica.ok("HLEN h") == Value::Integer(1)
    ));
    assert_eq!(replica.get("b").as_deref(), Some("1"));
}

#[test]
fn a_writable_replica_keeps_its_writes_to_itself_and_expires_them() {
    let primary = Node::start("");
    let writable = Node::start_with(
        "auto",
        &format!("{} --replica-read-only no", primary.as_option()),
        manual_clock(),
    );
    writable.catch_up_with(&primary);
    let last = writable.replica("");
    writable.ok("SET own 1 PX 100");
    primary.ok("SET shared 1");
    last.catch_up_with(&primary);
    assert_eq!(writable.ok("DBSIZE"), Value::Integer(2));
    writable.clock.advance(Duration::from_secs(1));
    assert!(eventually(|| writable.ok("DBSIZE") == Value::Integer(1)));
}

/// Their data may differ.
fn catch_up(replica: &Node, primary: &Node) {
    let offset = |node: &Node| node.client().info("master_repl_offset");
    let wanted = offset(primary);
    assert!(eventually(|| offset(replica) >= wanted));
}

#[test]
fn a_writable_replica_has_its_own_writes_in_its_aof_in_their_order() {
    for fsync in ["always", "everysec"] {
        let (primary, files) = (Node::start(""), format!("--appendonly yes --appendfsync {fsync}"));
        let mut writable =
            primary.replica(&format!("{files} --replica-read-only no --min-replicas-to-ack 1"));
        writable.shows("aof_rewrite_scheduled", "0");
        writable.shows("aof_rewrite_in_progress", "0");
        let mut writer = primary.client();
        writer.pipeline(["SELECT 1", "RPUSH list a"]);
        catch_up(&writable, &primary);
        writable.client().pipeline(["SELECT 1", "RPUSH list own", "SELECT 2", "INCR count"]);
        writer.ok("RPUSH list b");
        catch_up(&writable, &primary);
        writable.ok("EVAL \"redis.call('SET', 'last', 1)\" 0");
        let digest = writable.ok("DEBUG DIGEST");
        assert_ne!(digest, primary.ok("DEBUG DIGEST"));
        writable.restart(&files);
        assert_eq!(writable.ok("DEBUG DIGEST"), digest);
    }
}

#[test]
fn a_replica_leaves_eviction_to_its_primary() {
    let primary = Node::start("");
    let replica = primary.replica("--maxmemory 1 --maxmemory-policy allkeys-lru");
    primary.fill("key", 100, 100);
    replica.catch_up_with(&primary);
}

#[test]
fn stale_data_is_refused_when_asked() {
    let mut primary = Node::start("");
    primary.ok("SET a 1");
    let replica = primary.replica("");
    primary.crash();
    replica.shows("master_link_refused", "1");
    assert_eq!(replica.get("a").as_deref(), Some("1"));
    replica.ok("CONFIG SET replica-serve-stale-data no");
    replica.refuses("GET a", "MASTERDOWN");
    replica.refuses(r#"EVAL "return 1" 0"#, "MASTERDOWN");
    let allows_stale =
        |body| format!(r##"EVAL "#!lua flags=allow-stale,no-writes\nreturn {body}" 0"##);
    replica.ok(&allows_stale("1"));
    replica.refuses(
        &allows_stale("redis.call('GET', 'a')"),
        "ERR Can not execute the command on a stale replica",
    );
    replica.ok("REPLICAOF NO ONE");
    assert_eq!(replica.get("a").as_deref(), Some("1"));
}

#[test]
fn both_ends_describe_the_link() {
    let primary = Node::start("");
    let replica = primary.replica("--replica-announce-ip pantry.example --replica-announce-port 7");
    primary.shows("slave0", "ip=pantry.example,port=7,state=online");
    let words = |node: &Node, line| format!("{:?}", node.ok(line));
    let Value::Array(role) = replica.ok("ROLE") else { panic!("ROLE gives an array") };
    assert_eq!((role[0].as_str(), role[3].as_str()), (Some("slave"), Some("connected")));
    let Value::Array(hello) = replica.ok("HELLO") else { panic!("HELLO gives an array") };
    assert_eq!(hello[11].as_str(), Some("replica"));
    assert!(primary.ok("CLIENT LIST TYPE replica").as_str().unwrap().contains("flags=S"));
    assert!(replica.ok("CLIENT LIST TYPE master").as_str().unwrap().contains("flags=M"));
    replica.ok("REPLICAOF NO ONE");
    assert_eq!(words(&replica, "CONFIG GET replicaof"), words(&primary, "CONFIG GET replicaof"));
    primary.refuses(r#"REPLCONF ip-address "a\r\nrole:slave""#, "ERR Invalid host name");
}

#[test]
fn a_replica_logs_in_and_says_when_it_cannot() {
    let primary = Node::start("");
    let mut admin = primary.client();
    admin.pipeline([
        "SET a 1",
        "ACL SETUSER copier on >secret +psync +replconf",
        "CONFIG SET requirepass other",
    ]);
    let replica = Node::start(&primary.as_option());
    replica.shows("master_link_error", "NOAUTH");
    replica.ok("CONFIG SET masteruser copier masterauth wrong");
    replica.shows("master_link_error", "WRONGPASS");
    replica.ok("CONFIG SET masterauth secret");
    replica.shows("master_link_status", "up");
    assert_eq!(replica.get("a").as_deref(), Some("1"));
}

#[test]
fn a_link_over_tls_needs_a_primary_that_the_authority_vouches_for() {
    let options = |authority: &Authority| {
        let ServerFiles { cert, key, ca } = authority.server_files();
        let [cert, key, ca] = [cert, key, ca].map(|path| path.display().to_string());
        format!(
            "--tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca} --tls-replication yes"
        )
    };
    let (authority, other, tls_port) =
        (Authority::generate(), Authority::generate(), free_port().unwrap());
    let primary = Node::start(&format!("--tls-port {tls_port} {}", options(&authority)));
    primary.fill("key", 200, 5000);
    let (replica, stranger) = (Node::start(&options(&authority)), Node::start(&options(&other)));
    [&replica, &stranger].iter().for_each(|node| node.follow(tls_port));
    replica.catch_up_with(&primary);
    primary.fill("more", 200, 5000);
    replica.catch_up_with(&primary);
    stranger.shows("master_link_error", "certificate");

    // With a certificate for its links, what it shows its own clients no longer matters.
    let ServerFiles { cert, key, ca } = authority.server_files();
    let [cert, key, ca] = [cert, key, ca].map(|path| path.display().to_string());
    stranger.client().ok(&format!(
        "CONFIG SET tls-client-cert-file {cert} tls-client-key-file {key} tls-ca-cert-file {ca}"
    ));
    stranger.catch_up_with(&primary);
}
