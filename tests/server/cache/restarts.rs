//! Through RDB and AOF files, and `kill -9`.

use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use testkit::{Client, ServerProcess, eventually};

use super::{assert_refused, exists, fence, fill, get, lease, start, store, token_of};

fn restart(server: &mut ServerProcess) -> Client {
    server.restart().unwrap();
    server.client()
}

fn shut_down(server: &mut ServerProcess, how: &str) {
    server.client().send(&["SHUTDOWN", how]).unwrap();
    assert!(eventually(|| server.exit_status().is_some()));
}

#[test]
fn tags_and_locks_last_through_every_kind_of_file_and_leases_do_not() {
    for (options, rewrites) in [
        ("", false),
        ("--appendonly yes", false),
        ("--appendonly yes", true),
        ("--appendonly yes --aof-use-rdb-preamble no", true),
    ] {
        let mut server = start(options);
        let mut client = server.client();
        fill(&mut client, "filled", "VALUE v TAGS 2 a b");
        fill(&mut client, "dead", "VALUE v TAGS 1 c");
        fill(&mut client, "absent", "EMPTY");
        client.pipeline(["HSET hash f v", "TAG.ADD hash b", "SET count 1", "TAG.ADD count b"]);
        client.pipeline(["INCRBYFLOAT count 0.5", "SET count 2 KEEPTTL", "INCREX count PX 600000"]);
        let (token, lock) = (lease(&mut client, "filling"), client.ok("FENCE.LOCK l me PX 600000"));
        client.ok("RATE.TAKE rate 2 1 600000");
        client.pipeline(["TAG.INVAL c", if rewrites { "BGREWRITEAOF" } else { "PING" }]);
        let is_rewriting = |client: &mut Client| {
            client.info("aof_rewrite_in_progress") + client.info("aof_rewrite_scheduled") > 0
        };
        assert!(eventually(|| !is_rewriting(&mut client)));
        if options.is_empty() {
            shut_down(&mut server, "SAVE");
        }

        let mut client = restart(&mut server);
        assert_eq!(get(&mut client, "filled").status, "hit", "{options}");
        assert_eq!(client.ok("TAG.LIST filled").as_items().unwrap().len(), 2);
        assert!(!exists(&mut client, "dead"));
        assert_eq!(get(&mut client, "absent").status, "fill");
        assert_ne!(lease(&mut client, "filling"), token);
        assert!(!store(&mut client, "filling", &token, "VALUE old"));
        assert_eq!(token_of(&client.ok("FENCE.LOCK l me PX 600000")), token_of(&lock));
        assert_eq!(token_of(&client.ok("RATE.TAKE rate 2 1 600000 COST 2")), Some(0));
        assert_eq!(client.integer("EXISTS filled hash count"), 3);
        client.ok("TAG.INVAL b");
        assert_eq!(client.integer("EXISTS filled hash count"), 0, "{options}");
    }
}

#[test]
fn a_snapshot_that_may_lack_invalidations_brings_back_no_leased_entry() {
    let mut server = start("");
    let mut client = server.client();
    fill(&mut client, "k", "VALUE old");
    client.ok("SET plain v");
    shut_down(&mut server, "SAVE");
    assert_eq!(restart(&mut server).integer("DEL k"), 1);

    let mut client = restart(&mut server);
    assert_eq!(get(&mut client, "k").status, "fill");
    assert!(exists(&mut client, "plain"));
}

#[test]
fn a_snapshot_has_what_was_alive_when_it_began() {
    let mut server = start("");
    let mut client = server.client();
    client.pipeline(["MSET before 1 after 2", "TAG.ADD before a", "TAG.ADD after b"]);
    // A pause holds up the sweep.
    let steps = ["MULTI", "TAG.INVAL a", "CLIENT PAUSE 600000 WRITE", "EXEC"];
    client.pipeline(steps.into_iter().chain(["CONFIG SET rdb-key-save-delay 200000", "BGSAVE"]));
    assert_eq!(client.integer("DBSIZE"), 2);
    assert!(eventually(
        || server.dir().join("dump.rdb.tmp").exists() || server.dir().join("dump.rdb").exists()
    ));
    client.pipeline(["CLIENT UNPAUSE", "TAG.INVAL b"]);
    assert!(eventually(|| client.info("rdb_bgsave_in_progress") == 0));
    let mut client = restart(&mut server);
    assert_eq!((exists(&mut client, "before"), exists(&mut client, "after")), (false, true));
}

#[test]
fn fencing_tokens_never_repeat_or_fall_across_kill_9() {
    let (mut server, mut tokens) = (start(""), Vec::new());
    for round in 0..8 {
        let (mut client, granted) = (restart(&mut server), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Ok(reply) = client.try_call(&["FENCE.LOCK", "k", "me", "PX", "600000"]) {
                    tokens.push(token_of(&reply).unwrap());
                    granted.fetch_add(1, SeqCst);
                    _ = client.try_call(&["DEL", "k"]);
                }
            });
            // The first kill may land while the term is being written.
            assert!(eventually(|| granted.load(SeqCst) >= 10 * round));
            server.kill();
        });
    }
    assert!(tokens.is_sorted_by(|before, after| before < after), "{tokens:?}");
}

#[test]
fn no_token_is_given_unless_its_term_is_on_disk() {
    let mut server = start("");
    let (first, file) = (fence(&mut server.client(), "k"), server.dir().join("dump.rdb.term"));
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, "garbage").unwrap();
    let mut client = restart(&mut server);
    assert_refused(client.run("FENCE.LOCK k me PX 1000"), "ERR cannot begin a term");
    fs::write(&file, text).unwrap();
    let second = fence(&mut client, "k");
    assert!(second > first);

    // A backup of the RDB alone carries the term too.
    client.ok("SAVE");
    fs::remove_file(&file).unwrap();
    assert!(fence(&mut restart(&mut server), "k") > second);
}
