//! Runs against the larder that REDIS_URL names, which may be a node of a cluster, or a sentinel.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use larder_cache::{Cache, Lock, Policy, Server};
use redis::{ErrorKind, InfoDict, RedisResult, cmd};

const HOUR: Duration = Duration::from_secs(3600);

/// What REDIS_URL names, and its mode.
fn named_node() -> (String, Server, String) {
    let url = std::env::var("REDIS_URL").expect("REDIS_URL names a larder for the tests");
    let node = Server::single(&*url).unwrap();
    let info: InfoDict = node.query(cmd("INFO").arg("server")).unwrap();
    (url, node, info.get("redis_mode").unwrap())
}

fn connect() -> Server {
    match named_node() {
        (url, _, mode) if mode == "cluster" => Server::cluster([url]).unwrap(),
        (url, _, mode) if mode == "sentinel" => Server::sentinel([&*url], "cache", &*url).unwrap(),
        (_, node, _) => node,
    }
}

/// The cached value, which is `loaded` after a miss. Its tag is the key's prefix.
fn read(cache: &Cache, key: &str, loaded: Option<u32>) -> Option<u32> {
    let policy = Policy::new(HOUR).tag(key.split(':').next().unwrap());
    cache.cached(key, &policy, || RedisResult::Ok(loaded)).unwrap()
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(30), "the condition never held");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn values_and_absences_are_kept_until_they_are_invalidated() {
    let (server, keys) = (connect(), (0..20).map(|number| format!("kept:{number}")));
    let cache = Cache::new(server.clone());
    for key in keys.clone() {
        assert_eq!([read(&cache, &key, None), read(&cache, &key, Some(1))], [None, None]);
        cache.invalidate(&key).unwrap();
        assert_eq!([read(&cache, &key, Some(2)), read(&cache, &key, Some(3))], [Some(2); 2]);
    }
    let ttl = |key: String| server.query::<u64>(cmd("TTL").arg(key)).unwrap();
    let ttls: Vec<_> = keys.clone().map(ttl).collect();
    assert!(ttls.iter().all(|ttl| (3100..=3600).contains(ttl)), "{ttls:?}");
    assert!(ttls.iter().any(|ttl| ttl.abs_diff(ttls[0]) > 60), "no jitter in {ttls:?}");

    cache.invalidate_tags(&["kept"]).unwrap();
    keys.for_each(|key| assert_eq!(read(&cache, &key, Some(4)), Some(4)));
}

#[test]
fn a_load_that_a_write_overtook_is_not_stored() {
    let cache = Cache::new(connect());
    let overtaken = || cache.invalidate("race").map(|()| Some(1));
    assert_eq!(cache.cached("race", &Policy::new(HOUR), overtaken).unwrap(), Some(1));
    assert_eq!(read(&cache, "race", Some(2)), Some(2));
}

#[test]
fn many_callers_cause_one_load() {
    let (cache, loads) = (Cache::new(connect()), AtomicU32::new(0));
    let policy = Policy { lease: HOUR, max_wait: HOUR, ..Policy::new(HOUR) };
    let load = || RedisResult::Ok(Some(loads.fetch_add(1, SeqCst)));
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(cache.cached("crowd", &policy, load).unwrap(), Some(0)));
        }
    });
}

#[test]
fn a_failed_load_hands_its_lease_on() {
    let (cache, policy) = (Cache::new(connect()), Policy { lease: HOUR, ..Policy::new(HOUR) });
    let impatient = Policy { max_wait: Duration::from_millis(5), ..Policy::new(HOUR) };
    let failed: RedisResult<Option<u32>> = cache.cached("failing", &policy, || {
        assert_eq!(cache.cached("failing", &impatient, || RedisResult::Ok(Some(7)))?, Some(7));
        Err((ErrorKind::Client, "the database is down").into())
    });
    assert!(failed.is_err());
    assert_eq!([read(&cache, "failing", Some(1)), read(&cache, "failing", Some(2))], [Some(1); 2]);
}

#[test]
fn the_local_level_hears_of_others_changes() {
    let server = connect();
    let near = Cache::with_local_level(server.clone(), "near:", 100).unwrap();
    let other = Cache::new(server);
    let keys = || (0..20).map(|number| format!("near:{number}"));
    let warm_up = |key: &str, value| {
        wait_until(|| read(&near, key, Some(value)) == Some(value) && is_local(&near, key));
    };
    keys().for_each(|key| warm_up(&key, 1));
    keys().for_each(|key| other.invalidate(&key).unwrap());
    keys().for_each(|key| warm_up(&key, 2));
    other.invalidate_tags(&["near"]).unwrap();
    keys().for_each(|key| warm_up(&key, 3));

    near.invalidate("near:0").unwrap();
    assert_eq!(read(&near, "near:0", Some(4)), Some(4));
    near.invalidate_tags(&["near"]).unwrap();
    assert_eq!(read(&near, "near:1", Some(5)), Some(5));

    // One listener is on this node. A change that it misses must not be lost.
    warm_up("near:2", 6);
    let (_, node, mode) = named_node();
    let node = if mode == "sentinel" { connect() } else { node };
    let killed: u32 = node.query(cmd("CLIENT").arg(("KILL", "TYPE", "PUBSUB"))).unwrap();
    assert!(killed >= 1);
    other.invalidate("near:2").unwrap();
    warm_up("near:2", 7);
}

/// The server refuses a lease of no time, so only the local level can answer this.
fn is_local(cache: &Cache, key: &str) -> bool {
    let refused = Policy { lease: Duration::ZERO, ..Policy::new(HOUR) };
    cache.cached(key, &refused, || RedisResult::Ok(None::<u32>)).is_ok()
}

#[test]
fn a_lock_excludes_others_and_its_tokens_grow() {
    let (server, tokens) = (connect(), parking_lot::Mutex::new(Vec::new()));
    let is_inside = AtomicU32::new(0);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let lock = Lock::acquire(&server, "lock:shared", HOUR, HOUR).unwrap().unwrap();
                assert_eq!(is_inside.fetch_add(1, SeqCst), 0);
                assert!(
                    Lock::acquire(&server, "lock:shared", HOUR, Duration::ZERO).unwrap().is_none()
                );
                tokens.lock().push(lock.token());
                is_inside.fetch_sub(1, SeqCst);
            });
        }
    });
    assert!(tokens.lock().is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_lock_outlives_its_ttl_and_notices_its_loss() {
    let (server, ttl) = (connect(), Duration::from_millis(1500));
    let lock = Lock::acquire(&server, "lock:long", ttl, Duration::ZERO).unwrap().unwrap();
    assert!(Lock::acquire(&server, "lock:long", ttl, ttl * 3 / 2).unwrap().is_none());
    assert!(lock.is_held());

    server.query::<()>(cmd("FENCE.UNLOCK").arg("lock:long").arg(lock.token())).unwrap();
    wait_until(|| !lock.is_held());
    assert!(!lock.unlock().unwrap());
}
