//! Under `maxmemory`.

use testkit::{Client, eventually};

use super::{exists, fill, get, lease, start, store};

fn limit_to_a_little_more(client: &mut Client) -> u64 {
    let limit = client.info("used_memory") + (2 << 20);
    client.ok(&format!("CONFIG SET maxmemory {limit}"));
    limit
}

#[test]
fn locks_are_never_evicted() {
    for policy in ["allkeys-lru", "volatile-ttl", "allkeys-random"] {
        let server = start(&format!("--maxmemory-policy {policy}"));
        let mut client = server.client();
        client.pipeline((0..300).map(|n| format!("FENCE.LOCK lock{n} me PX 600000")));
        limit_to_a_little_more(&mut client);
        let value = "v".repeat(7000);
        for n in 0..1500 {
            client.call(&["SET", &format!("k{n}"), &value, "PX", "9000000"]);
        }
        assert!(client.info("evicted_keys") > 1000);
        assert!((0..300).all(|n| exists(&mut client, &format!("lock{n}"))), "{policy}");
    }
}

#[test]
fn stale_values_count_and_go_before_keys_leases_and_holds() {
    let server = start("--maxmemory-policy noeviction");
    let mut client = server.client();
    fill(&mut client, "kept", "VALUE v");
    let token = lease(&mut client, "filling");
    client.ok("LEASE.INVAL held HOLD 600000");
    let (limit, value) = (limit_to_a_little_more(&mut client), "v".repeat(7000));
    for n in 0..1500 {
        client.call(&["SET", &format!("k{n}"), &value]);
        client.ok(&format!("LEASE.INVAL k{n} STALE 600000"));
    }
    assert!(client.info("lease_records_evicted") > 1000);
    assert!(eventually(|| client.info("used_memory") < limit + (256 << 10)));
    assert!(exists(&mut client, "kept"));
    assert_eq!(get(&mut client, "held").status, "wait");
    assert!(store(&mut client, "filling", &token, "VALUE v"));
}

#[test]
fn a_lease_that_was_evicted_refuses_its_fill() {
    let server = start("");
    let mut client = server.client();
    let token = lease(&mut client, "k");
    client.ok("CONFIG SET maxmemory 1");
    assert!(eventually(|| client.info("lease_records") == 0));
    super::assert_refused(client.run("LEASE.INVAL other HOLD 600000"), "OOM");
    client.ok("CONFIG SET maxmemory 0");
    assert!(!store(&mut client, "k", &token, "VALUE v"));
}
