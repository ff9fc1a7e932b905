//! The requests whose speed is measured.

use super::data::*;
use super::speed::{Shape, Workload};

const GET: &str = "GET key:000<0000000..2000000>";
const SET: &str = "SET key:000<0000000..2000000> <32b>";
const GET_BLOB: &str = "GET key:000000<0000..4000>";
const SET_BLOB: &str = "SET key:000000<0000..4000> <65536b>";
const MGET: &str = "MGET key:000<0000000..2000000> key:000<0000000..2000000> \
    key:000<0000000..2000000> key:000<0000000..2000000> key:000<0000000..2000000> \
    key:000<0000000..2000000> key:000<0000000..2000000> key:000<0000000..2000000> \
    key:000<0000000..2000000> key:000<0000000..2000000>";

/// Admits 100 requests in any window of 100,000 ticks. The count of requests is the clock.
const RATE_LIMIT: &str = "
    local now = tonumber(ARGV[1])
    redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 100000)
    if redis.call('ZCARD', KEYS[1]) >= 100 then return 0 end
    redis.call('ZADD', KEYS[1], now, ARGV[1])
    redis.call('PEXPIRE', KEYS[1], 60000)
    return 1";

/// RATE.TAKE's algorithm, in microseconds.
const GCRA: &str = "
    local time = redis.call('TIME')
    local now, interval = time[1] * 1000000 + time[2], ARGV[3] * 1000 / ARGV[2]
    local depth = ARGV[1] * interval
    local backlog = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
    local wait = backlog + interval - depth
    if wait > 0 then return {0, 0, math.ceil(wait / 1000), math.ceil(backlog / 1000)} end
    backlog = backlog + interval
    redis.call('SET', KEYS[1], now + backlog, 'PX', math.ceil(backlog / 1000))
    return {1, math.floor((depth - backlog) / interval), 0, math.ceil(backlog / 1000)}";

const FENCED_LOCK: &str = "
    if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return false end
    return {redis.call('INCR', KEYS[2]), tonumber(ARGV[2])}";

/// Pipelines of 16, with a target of twice the faster peer.
fn work(what: &'static str, data: Data, request: &'static str) -> Workload {
    Workload { what, data, request, depth: 16, target: 2.0, options: &[], shape: Shape::Plain }
}

impl Workload {
    fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    fn target(self, target: f64) -> Self {
        Self { target, ..self }
    }

    fn shape(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    fn options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }
}

#[rustfmt::skip]
pub fn all() -> Vec<(&'static str, Workload)> {
    vec![
        ("get-1", work("GET, no pipelining", STRINGS, GET).depth(1).target(1.25)),
        ("set-1", work("SET, no pipelining", STRINGS, SET).depth(1).target(1.25)),
        ("get-16", work("GET, depth 16", STRINGS, GET)),
        ("set-16", work("SET, depth 16", STRINGS, SET)),
        ("set-ex", work("SET with EX", EXPIRING_STRINGS, "SET key:000<0000000..2000000> <32b> EX 3600")),
        ("mget", work("MGET of 10 keys", STRINGS, MGET)),
        ("get-64", work("GET, depth 64", STRINGS, GET).depth(64).target(2.5)),
        ("set-64", work("SET, depth 64", STRINGS, SET).depth(64).target(2.5)),
        ("cluster-get-1", work("GET on a cluster node, no pipelining", STRINGS, GET).shape(Shape::Clustered).depth(1).target(1.25)),
        ("cluster-set-1", work("SET on a cluster node, no pipelining", STRINGS, SET).shape(Shape::Clustered).depth(1).target(1.25)),
        ("cluster-get-16", work("GET on a cluster node, depth 16", STRINGS, GET).shape(Shape::Clustered)),
        ("cluster-set-16", work("SET on a cluster node, depth 16", STRINGS, SET).shape(Shape::Clustered)),
        ("cluster-get-64", work("GET on a cluster node, depth 64", STRINGS, GET).shape(Shape::Clustered).depth(64).target(2.5)),
        ("cluster-set-64", work("SET on a cluster node, depth 64", STRINGS, SET).shape(Shape::Clustered).depth(64).target(2.5)),
        ("get-4k", work("GET of 4 KiB", PAGES, "GET key:00000<00000..50000>").target(1.0)),
        ("set-4k", work("SET of 4 KiB", PAGES, "SET key:00000<00000..50000> <4096b>").target(1.0)),
        ("get-64k", work("GET of 64 KiB, no pipelining", BLOBS, GET_BLOB).depth(1).target(1.0)),
        ("set-64k", work("SET of 64 KiB, no pipelining", BLOBS, SET_BLOB).depth(1).target(1.0)),
        ("incr", work("INCR", COUNTERS, "INCR key:000<0000000..2000000>")),

        ("hash-small-read", work("HGET", SMALL_HASHES, "HGET key:0000<000000..200000> field:<0..10>")),
        ("hash-small-write", work("HSET", SMALL_HASHES, "HSET key:0000<000000..200000> field:<0..10> <16b>")),
        ("hash-small-range", work("HGETALL", SMALL_HASHES, "HGETALL key:0000<000000..200000>")),
        ("hash-large-read", work("HGET", LARGE_HASH, "HGET large fld:0000<000000..1000000>")),
        ("hash-large-write", work("HSET", LARGE_HASH, "HSET large fld:0000<000000..1000000> <32b>")),
        ("hash-large-range", work("HRANDFIELD of 10, with values", LARGE_HASH, "HRANDFIELD large 10 WITHVALUES")),

        ("list-small-read", work("LINDEX", SMALL_LISTS, "LINDEX key:0000<000000..200000> <0..10>")),
        ("list-small-write", work("LPUSH and RPOP", SMALL_LISTS, "LPUSH key:0000<000000..200000> <14b>\nRPOP key:0000<+0>")),
        ("list-small-range", work("LRANGE of 10", SMALL_LISTS, "LRANGE key:0000<000000..200000> 0 -1")),
        ("list-large-read", work("LINDEX", LARGE_LIST, "LINDEX large <100000..1000000>")),
        ("list-large-write", work("LPUSH and RPOP", LARGE_LIST, "LPUSH large <14b>\nRPOP large")),
        ("list-large-range", work("LRANGE of 10", LARGE_LIST, "LRANGE large <100000..999990> <+9>")),

        ("sets-small-read", work("SISMEMBER", SMALL_SETS, "SISMEMBER key:0000<000000..200000> member:item:0<0..10>")),
        ("sets-small-write", work("SADD and SREM", SMALL_SETS, "SADD key:0000<000000..200000> member:item:10\nSREM key:0000<+0> member:item:10")),
        ("sets-small-range", work("SMEMBERS", SMALL_SETS, "SMEMBERS key:0000<000000..200000>")),
        ("sets-large-read", work("SISMEMBER", LARGE_SET, "SISMEMBER large mem:0000<000000..1000000>")),
        ("sets-large-write", work("SREM and SADD", LARGE_SET, "SREM large mem:0000<000000..1000000>\nSADD large mem:0000<+0>")),
        ("sets-large-range", work("SRANDMEMBER of 10", LARGE_SET, "SRANDMEMBER large 10")),

        ("zset-small-read", work("ZSCORE", SMALL_ZSETS, "ZSCORE key:0000<000000..200000> member:item:0<0..10>")),
        ("zset-small-write", work("ZADD of a new score", SMALL_ZSETS, "ZADD key:0000<000000..200000> <100..1000> member:item:0<0..10>")),
        ("zset-small-range", work("ZRANGE of 10, with scores", SMALL_ZSETS, "ZRANGE key:0000<000000..200000> 0 -1 WITHSCORES")),
        ("zset-large-read", work("ZSCORE", LARGE_ZSET, "ZSCORE large mem:0000<000000..1000000>")),
        ("zset-large-rank", work("ZRANK", LARGE_ZSET, "ZRANK large mem:0000<000000..1000000>")),
        ("zset-large-write", work("ZADD of a new score", LARGE_ZSET, "ZADD large <100000000..1000000000> mem:0000<000000..1000000>")),
        ("zset-large-range", work("ZRANGE of 10, with scores", LARGE_ZSET, "ZRANGE large <100000..999990> <+9> WITHSCORES")),

        ("transaction", work("MULTI, DECR, INCR, EXEC", COUNTERS, "MULTI\nDECR key:000<0000000..2000000>\nINCR key:000<0000000..2000000>\nEXEC")),
        ("stream-write", work("XADD with MAXLEN ~", STREAM, "XADD events MAXLEN ~ 1000000 * sensor <8b> reading <8b>")),
        ("stream-range", work("XRANGE of 10", STREAM, "XRANGE events 10000<000000..999990> + COUNT 10")),
        ("hll-add", work("PFADD", VISITORS, "PFADD visitors:day<00..100> new:<#>")),
        ("hll-count", work("PFADD, then PFCOUNT", VISITORS, "PFADD visitors:day<00..100> new:<#>\nPFCOUNT visitors:day<+0>")),
        ("bitmap-write", work("SETBIT", BITMAPS, "SETBIT activity:day<00..100> <100000..1000000> <0..2>")),
        ("bitmap-read", work("GETBIT", BITMAPS, "GETBIT activity:day<00..100> <100000..1000000>")),
        ("bitmap-count", work("BITCOUNT of 1 KB", BITMAPS, "BITCOUNT activity:day<00..100> <10000..99000> <+999>")),
        ("geo-search", work("GEOSEARCH, the nearest 10 within 1 km", PLACES, "GEOSEARCH places FROMLONLAT 13.<10000..90000> 38.<10000..90000> BYRADIUS 1 km ASC COUNT 10")),
        ("script", work("EVALSHA of a sliding-window rate limit", EMPTY, "EVALSHA SHA 1 limit:user<0000..10000> <#>").shape(Shape::Script(RATE_LIMIT)).target(1.5)),
        ("rate-take", work("RATE.TAKE, and its script on the peers", EMPTY, "RATE.TAKE limit:user<000000..100000> 1000 10 1000").target(3.0)
            .shape(Shape::ScriptOnPeers { source: GCRA, request: "EVALSHA SHA 1 limit:user<000000..100000> 1000 10 1000" })),
        ("fence-lock", work("FENCE.LOCK of a free lock, and its script on the peers", EMPTY, "FENCE.LOCK lock:<#> <16b> PX 100").target(3.0)
            .shape(Shape::ScriptOnPeers { source: FENCED_LOCK, request: "EVALSHA SHA 2 lock:<#> tokens <16b> 100" })),
        ("pubsub", work("messages delivered to 50 subscribers", EMPTY, "PUBLISH news <32b>").shape(Shape::Subscribed("SUBSCRIBE news")).target(1.0)),
        // With ten jobs among fifty workers, nearly every BLPOP has to wait.
        ("queue", work("BLPOP that waits, then RPUSH", ("RPUSH jobs <32b>", 10), "BLPOP jobs 0").shape(Shape::Then("RPUSH jobs <32b>")).depth(1).target(1.0)),
        ("tls-1", work("GET over TLS, no pipelining", STRINGS, GET).shape(Shape::Tls).depth(1).target(1.0)),
        ("tls-16", work("GET over TLS, depth 16", STRINGS, GET).shape(Shape::Tls).target(1.0)),
        ("tls-get-64k", work("GET of 64 KiB over TLS", BLOBS, GET_BLOB).shape(Shape::Tls).depth(1).target(1.0)),
        ("tls-set-64k", work("SET of 64 KiB over TLS", BLOBS, SET_BLOB).shape(Shape::Tls).depth(1).target(1.0)),
        ("tls-handshake", work("a full TLS handshake, and PING", EMPTY, "PING").shape(Shape::Handshakes { resumes: false }).target(1.0)),
        ("tls-resume", work("a resumed TLS handshake, and PING", EMPTY, "PING").shape(Shape::Handshakes { resumes: true }).target(1.0)),
        // A peer's rewrite runs in a child process, whose CPU time would not be counted.
        ("aof", work("SET of 100 bytes with AOF everysec", ("SET key:<#> <100b>", 2_000_000), "SET key:000<0000000..2000000> <100b>")
            .options(&["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"])),
        ("replica-set", work("SET with a replica attached", STRINGS, SET).options(super::replication::PRIMARY).shape(Shape::Replicated)),
    ]
}
