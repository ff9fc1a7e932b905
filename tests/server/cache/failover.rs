//! On replicas, and when one takes over.

use std::time::Duration;

use testkit::failover::{Deployment, Program};
use testkit::{ServerProcess, eventually};

use super::{LARDER, assert_refused, exists, fence, fill, get, lease, start, store};

fn replica_of(primary: &ServerProcess, options: &str) -> ServerProcess {
    let replica = start(&format!("--replicaof 127.0.0.1 {} {options}", primary.port()));
    assert!(eventually(|| replica.is_in_step()));
    replica
}

fn await_role(node: &ServerProcess, role: &str) {
    assert!(eventually(|| node.says("INFO replication", &format!("role:{role}"))));
}

/// Makes `to` the primary, with the consent of `from`.
fn hand_over(from: &ServerProcess, to: &ServerProcess) {
    assert!(eventually(|| from.says("INFO replication", "state=online")));
    from.client().ok("FAILOVER");
    await_role(to, "master");
    assert!(eventually(|| from.is_in_step()));
}

#[test]
fn a_replica_has_tags_from_the_snapshot_and_the_stream_and_hides_the_dead_at_once() {
    let primary = start("");
    let mut client = primary.client();
    fill(&mut client, "early", "VALUE v TAGS 1 t");
    let replica = replica_of(&primary, "--replica-read-only no");
    fill(&mut client, "late", "VALUE v TAGS 1 t");
    client.pipeline(["SADD set m", "TAG.ADD set t", "WAIT 1 0"]);
    let mut reader = replica.client();
    assert_eq!(reader.integer("EXISTS early late set"), 3);
    assert_refused(reader.run("LEASE.GET missing"), "READONLY");
    assert_refused(reader.run("FENCE.LOCK lock me PX 5"), "READONLY");

    // The pause holds up the sweep, so no DEL follows.
    client.pipeline(["MULTI", "TAG.INVAL t", "CLIENT PAUSE 600000 WRITE", "EXEC"]);
    assert!(eventually(|| reader.integer("EXISTS early late set") == 0));
    assert_eq!(reader.integer("DBSIZE"), 3);
    client.ok("CLIENT UNPAUSE");
    assert!(eventually(|| reader.integer("DBSIZE") == 0));
}

#[test]
fn rule_a_token_from_before_a_failover_matches_no_lease_after_it() {
    let first = start("");
    let second = replica_of(&first, "");
    let old = lease(&mut first.client(), "k");
    hand_over(&first, &second);
    // Each node's first lease, so only the epoch tells them apart.
    let new = lease(&mut second.client(), "k");
    assert!(!store(&mut second.client(), "k", &old, "VALUE old"));
    assert!(store(&mut second.client(), "k", &new, "VALUE new"));
}

#[test]
fn rule_a_primary_that_may_have_been_replaced_answers_no_hit() {
    let first = start("--min-replicas-to-ack 1");
    let second = replica_of(&first, "");
    let mut late = first.client();
    fill(&mut late, "k", "VALUE old");
    assert_eq!(get(&mut late, "k").status, "hit");

    second.client().ok("CONFIG SET min-replicas-to-ack 1");
    second.client().ok("REPLICAOF NO ONE");
    let _third = replica_of(&second, "");
    assert_eq!(second.client().integer("DEL k"), 1);
    let offset = || first.client().info("master_repl_offset");
    let before = offset();
    late.send(&["LEASE.GET", "k"]).unwrap();
    assert!(eventually(|| offset() > before));
    first.client().ok(&format!("REPLICAOF 127.0.0.1 {}", second.port()));
    assert_eq!(late.read_or_closed().unwrap(), None);
}

#[test]
fn a_planned_failover_keeps_entries_and_voids_what_the_old_primary_remembers() {
    let first = start("");
    let second = replica_of(&first, "");
    let mut client = first.client();
    fill(&mut client, "filled", "VALUE v");
    fill(&mut client, "absent", "EMPTY");
    let (token, mut tokens) = (lease(&mut client, "filling"), vec![fence(&mut client, "lock")]);

    hand_over(&first, &second);
    assert_eq!(second.client().integer("DEL absent filling"), 0);
    tokens.push(fence(&mut second.client(), "lock"));
    hand_over(&second, &first);

    let mut client = first.client();
    assert_eq!(get(&mut client, "filled").status, "hit");
    assert_eq!(get(&mut client, "absent").status, "fill");
    assert!(!store(&mut client, "filling", &token, "VALUE old"));
    tokens.push(fence(&mut client, "lock"));
    assert!(tokens.is_sorted_by(|before, after| before < after), "{tokens:?}");
}

#[test]
fn an_unplanned_promotion_drops_leased_entries_unless_no_invalidation_can_be_lost() {
    for (options, drops) in
        [("", true), ("--lease-drop-on-failover no", false), ("--min-replicas-to-ack 1", false)]
    {
        let mut primary = start("");
        let replica = replica_of(&primary, options);
        let chained = replica_of(&replica, "");
        let mut client = primary.client();
        fill(&mut client, "filled", "VALUE v");
        client.pipeline(["SET plain v", "TAG.ADD plain t", "WAIT 1 0"]);
        assert!(eventually(|| exists(&mut chained.client(), "plain")));
        primary.kill();
        replica.client().ok("REPLICAOF NO ONE");
        assert_eq!(exists(&mut replica.client(), "filled"), !drops, "{options}");
        assert!(exists(&mut replica.client(), "plain"));
        assert!(eventually(|| exists(&mut chained.client(), "filled") != drops));
    }
}

#[test]
fn with_min_replicas_to_ack_an_invalidation_that_finds_nothing_waits_for_the_replica_too() {
    let primary = start("--min-replicas-to-ack 1");
    let offset = || primary.client().info("master_repl_offset");
    let send = |words: &[&str; 2]| {
        let (mut client, before) = (primary.client(), offset());
        client.send(words).unwrap();
        assert!(eventually(|| offset() > before), "{words:?} was not logged");
        client
    };
    let mut clients = [["DEL", "k"], ["LEASE.INVAL", "k"], ["TAG.INVAL", "t"]].each_ref().map(send);
    let _replica = replica_of(&primary, "");
    clients.iter_mut().for_each(|client| _ = client.read().unwrap());
}

#[test]
fn a_primary_that_is_elected_again_rises_to_that_epoch_even_across_a_restart() {
    let (mut server, rival) = (start(""), start(""));
    let mut overtake = |epoch: u32, restarts: bool| {
        rival.client().ok(&format!("REPLCONF ELECTED {epoch}"));
        let theirs = fence(&mut rival.client(), "lock");
        server.client().ok(&format!("REPLCONF ELECTED {}", epoch + 1));
        if restarts {
            server.restart().unwrap();
        }
        assert!(fence(&mut server.client(), "lock") > theirs);
    };
    [(1, false), (3, false), (5, true)]
        .into_iter()
        .for_each(|(epoch, restarts)| overtake(epoch, restarts));
}

#[test]
fn under_sentinel_tokens_rise_above_terms_that_no_replica_heard_of() {
    let program = Program::Larder(LARDER.into());
    let never = Duration::from_secs(600);
    let mut all = Deployment::start(&program, "io-threads 2", &[&program; 3], never).unwrap();
    let mut client = all.nodes[0].client();
    fill(&mut client, "filled", "VALUE v");
    client.ok("WAIT 2 0");
    all.nodes[1..].iter().for_each(|replica| replica.signal("STOP").unwrap());
    client.ok("CLIENT KILL TYPE replica");
    let old = fence(&mut client, "lock");
    client.ok("DEL filled");
    all.nodes[0].kill();
    all.nodes[1..].iter().for_each(|replica| replica.signal("CONT").unwrap());

    let mut client = all.await_failover().unwrap().client();
    assert_eq!(client.info("fence_term"), 0);
    assert!(fence(&mut client, "lock") > old);
    assert_eq!(get(&mut client, "filled").status, "fill");
}
