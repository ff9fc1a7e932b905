//! Hashes, lists, sets, sorted sets, places and HyperLogLogs.

use super::Shape::{Large, Long};
use super::{Data, Workload, time};

const HSET: &str = "HSET <k> <m> <v>";
const PUSH_HEAD: &str = "LPUSH <k> <e^>";
const PUSH_TAIL: &str = "RPUSH <k> <e$>";
const ZADD: &str = "ZADD <k> <s> <m>";
const ZADD_MIN: &str = "ZADD <k> <s^> <m^>";
const ZADD_MAX: &str = "ZADD <k> <s$> <m$>";

/// A command that makes the key `<t>`.
const fn store(timed: &'static str) -> Workload {
    time(timed).undo("DEL <t>").once_per_key()
}

/// A command that moves an element to the head of the next list.
const fn shift(timed: &'static str) -> Workload {
    time(timed).undo("LMOVE <k+1> <k> LEFT RIGHT")
}

pub(super) const COPY: Workload = store("COPY <k> <t>");
pub(super) const DEL: Workload = time("DEL <t>").after("COPY <k> <t>").once_per_key();
pub(super) const DUMP: Workload = time("DUMP <k>");
pub(super) const RESTORE: Workload = store("RESTORE <t> 0 <reply>").after("DUMP <k>");

#[rustfmt::skip]
pub const DATA: &[Data] = &[
    Data { name: "hashes", fill: "HSET <k> (( <m> <v> ))", size: "HLEN <k>", workloads: &[
        time("HDEL <k> <m>").undo(HSET),
        time("HEXISTS <k> <m>"),
        time("HGET <k> <m>"),
        time("HGETALL <k>"),
        time("HGETDEL <k> FIELDS 1 <m>").undo(HSET),
        time("HKEYS <k>"),
        time("HLEN <k>"),
        time("HMGET <k> (( <m> ))"),
        time("HMSET <k> (( <m> <v> ))"),
        time("HRANDFIELD <k>"),
        time("HRANDFIELD <k> 5 WITHVALUES").named("count"),
        time("HSCAN <k> 0 COUNT 100"),
        time(HSET).or_blank(),
        store("HSET <t> (( <m> <v> ))").named("create").except(&[Large]),
        time("HSETNX <k> <x> <v>").undo("HDEL <k> <x>"),
        time("HSTRLEN <k> <m>"),
        time("HVALS <k>"),
        COPY.named("hash"), DEL.named("hash"), DUMP.named("hash"), RESTORE.named("hash"),
    ], ..Data::EMPTY },

    Data { name: "hashes of counters", fill: "HSET <k> (( <m> <int> ))", size: "HLEN <k>", workloads: &[
        time("HINCRBY <k> <m> 1"),
        time("HINCRBYFLOAT <k> <m> 0.25"),
    ], ..Data::EMPTY },

    Data { name: "expiring fields", fill: "HSETEX <k> EX 3600 FIELDS 10 (( <m> <v> ))", size: "HLEN <k>", workloads: &[
        time("HEXPIRE <k> 3600 FIELDS 1 <m>"),
        time("HEXPIREAT <k> 400<int>0 FIELDS 1 <m>"),
        time("HEXPIRETIME <k> FIELDS 1 <m>"),
        time("HGETEX <k> EX 3600 FIELDS 1 <m>"),
        time("HPERSIST <k> FIELDS 1 <m>").undo("HEXPIRE <k> 3600 FIELDS 1 <m>"),
        time("HPEXPIRE <k> 3600000 FIELDS 1 <m>"),
        time("HPEXPIREAT <k> 4000<int>000 FIELDS 1 <m>"),
        time("HPEXPIRETIME <k> FIELDS 1 <m>"),
        time("HPTTL <k> FIELDS 1 <m>"),
        time("HSETEX <k> EX 3600 FIELDS 1 <m> <v>"),
        time("HTTL <k> FIELDS 1 <m>"),
    ], ..Data::EMPTY },

    Data { name: "lists", fill: "RPUSH <k> (( <e> ))", size: "LLEN <k>", workloads: &[
        time("BLMPOP 1 1 <k> LEFT").undo(PUSH_HEAD),
        time("BLPOP <k> 1").undo(PUSH_HEAD),
        time("BRPOP <k> 1").undo(PUSH_TAIL),
        time("LINDEX <k> <i>"),
        time("LINSERT <k> BEFORE <e> <x>").undo("LREM <k> 1 <x>"),
        time("LLEN <k>"),
        time("LMPOP 1 <k> LEFT").undo(PUSH_HEAD),
        time("LPOP <k>").undo(PUSH_HEAD),
        time("LPOS <k> <e>").or_blank(),
        time("LPUSH <k> <v>").undo("LPOP <k>"),
        time("LPUSHX <k> <v>").undo("LPOP <k>"),
        time("LRANGE <k> <i@0> <i@9>"),
        time("LRANGE <k> 0 -1").named("all"),
        time("LREM <k> 1 <x>").after("LINSERT <k> BEFORE <e> <x>"),
        time("LSET <k> <i> <e>"),
        time("LTRIM <k> 0 -2").undo(PUSH_TAIL),
        time("RPOP <k>").undo(PUSH_TAIL),
        time("RPUSH <k> <v>").undo("RPOP <k>"),
        store("RPUSH <t> (( <e> ))").named("create").except(&[Large]),
        time("RPUSHX <k> <v>").undo("RPOP <k>"),
        time("SORT_RO <k> ALPHA DESC LIMIT 0 10"),
        COPY.named("list"), DEL.named("list"), DUMP.named("list"), RESTORE.named("list"),
        shift("BLMOVE <k> <k+1> RIGHT LEFT 1"),
        shift("BRPOPLPUSH <k> <k+1> 1"),
        shift("LMOVE <k> <k+1> RIGHT LEFT"),
        shift("RPOPLPUSH <k> <k+1>"),
    ], ..Data::EMPTY },

    Data { name: "sets", fill: "SADD <k> (( <m> ))", size: "SCARD <k>", workloads: &[
        time("SADD <k> <x>").undo("SREM <k> <x>"),
        store("SADD <t> (( <m> ))").named("create").except(&[Large]),
        time("SCARD <k>"),
        time("SDIFF <k> <k+1>"),
        store("SDIFFSTORE <t> <k> <k+1>"),
        time("SINTER <k> <k+1>"),
        time("SINTERCARD 2 <k> <k+1>"),
        store("SINTERSTORE <t> <k> <k+1>"),
        time("SISMEMBER <k> <m>"),
        time("SMEMBERS <k>"),
        time("SMISMEMBER <k> (( <m> ))"),
        time("SMOVE <k> <t> <m>").undo("SMOVE <t> <k> <m>"),
        time("SRANDMEMBER <k>"),
        time("SRANDMEMBER <k> 5").named("count"),
        time("SREM <k> <m>").undo("SADD <k> <m>"),
        time("SSCAN <k> 0 COUNT 100"),
        time("SUNION <k> <k+1>"),
        store("SUNIONSTORE <t> <k> <k+1>"),
        COPY.named("set"), DEL.named("set"), DUMP.named("set"), RESTORE.named("set"),
        time("SPOP <k>").undo("SADD <k> <x><#>"),
    ], ..Data::EMPTY },

    Data { name: "sets of integers", fill: "SADD <k> (( <int> ))", size: "SCARD <k>", workloads: &[
        time("SADD <k> 1<int>").undo("SREM <k> 1<int>").named("integers").except(&[Long]),
        time("SINTER <k> <k+1>").named("integers").except(&[Long]),
        time("SISMEMBER <k> <int>").named("integers").except(&[Long]),
        time("SMEMBERS <k>").named("integers").except(&[Long]),
        time("SORT <k> DESC").except(&[Long]),
        time("SUNION <k> <k+1>").named("integers").except(&[Long]),
    ], ..Data::EMPTY },

    Data { name: "sorted sets", fill: "ZADD <k> (( <s> <m> ))", is_shuffled: true, size: "ZCARD <k>", workloads: &[
        time("BZMPOP 1 1 <k> MIN").undo(ZADD_MIN),
        time("BZPOPMAX <k> 1").undo(ZADD_MAX),
        time("BZPOPMIN <k> 1").undo(ZADD_MIN),
        time("ZADD <k> <s> <x>").undo("ZREM <k> <x>"),
        store("ZADD <t> (( <s> <m> ))").named("create").except(&[Large]),
        time("ZCARD <k>"),
        time("ZCOUNT <k> <s> +inf"),
        time("ZDIFF 2 <k> <k+1>"),
        store("ZDIFFSTORE <t> 2 <k> <k+1>"),
        time("ZINTER 2 <k> <k+1>"),
        time("ZINTERCARD 2 <k> <k+1>"),
        store("ZINTERSTORE <t> 2 <k> <k+1>"),
        time("ZMPOP 1 <k> MIN").undo(ZADD_MIN),
        time("ZMSCORE <k> (( <m> ))"),
        time("ZPOPMAX <k>").undo(ZADD_MAX),
        time("ZPOPMIN <k>").undo(ZADD_MIN),
        time("ZRANDMEMBER <k>"),
        time("ZRANDMEMBER <k> 5 WITHSCORES").named("count"),
        time("ZRANGE <k> <i@0> <i@9> WITHSCORES"),
        time("ZRANGE <k> 0 -1").named("all"),
        time("ZRANGEBYSCORE <k> <s@0> <s@9>"),
        store("ZRANGESTORE <t> <k> 0 -1"),
        time("ZRANK <k> <m>").or_blank(),
        time("ZREM <k> <m>").undo(ZADD),
        time("ZREMRANGEBYRANK <k> 0 0").undo(ZADD_MIN),
        time("ZREMRANGEBYSCORE <k> <s> <s>").undo(ZADD),
        time("ZREVRANGE <k> <i@0> <i@9>"),
        time("ZREVRANGEBYSCORE <k> <s@9> <s@0>"),
        time("ZREVRANK <k> <m>").or_blank(),
        time("ZSCAN <k> 0 COUNT 100"),
        time("ZSCORE <k> <m>"),
        time("ZUNION 2 <k> <k+1>"),
        store("ZUNIONSTORE <t> 2 <k> <k+1>"),
        COPY.named("zset"), DEL.named("zset"), DUMP.named("zset"), RESTORE.named("zset"),
        time("ZINCRBY <k> 100.5 <m>"),
    ], ..Data::EMPTY },

    Data { name: "sorted sets of one score", fill: "ZADD <k> (( 0 <m> ))", is_shuffled: true, size: "ZCARD <k>", workloads: &[
        time("ZLEXCOUNT <k> [<m> +"),
        time("ZRANGEBYLEX <k> [<m@0> [<m@9>"),
        time("ZREMRANGEBYLEX <k> [<m> [<m>").undo("ZADD <k> 0 <m>"),
        time("ZREVRANGEBYLEX <k> [<m@9> [<m@0>"),
    ], ..Data::EMPTY },

    Data { name: "places", fill: "GEOADD <k> (( <lon> <lat> <m> ))", is_shuffled: true, size: "ZCARD <k>", workloads: &[
        time("GEOADD <k> <lon> <lat> <x>").undo("ZREM <k> <x>"),
        time("GEODIST <k> <m@0> <m@9>"),
        time("GEOHASH <k> <m>"),
        time("GEOPOS <k> <m>"),
        time("GEORADIUS <k> <lon> <lat> 600 m WITHDIST ASC"),
        time("GEORADIUS_RO <k> <lon> <lat> 600 m"),
        time("GEORADIUSBYMEMBER <k> <m> 600 m WITHCOORD"),
        time("GEORADIUSBYMEMBER_RO <k> <m> 600 m"),
        time("GEOSEARCH <k> FROMLONLAT <lon> <lat> BYBOX 2 2 km ASC COUNT 10"),
        time("GEOSEARCHSTORE <t> <k> FROMMEMBER <m> BYRADIUS 600 m").undo("DEL <t>"),
    ], ..Data::EMPTY },

    Data { name: "HyperLogLogs", fill: "PFADD <k> (( <m> ))", finish: "PFCOUNT <k>", workloads: &[
        time("PFADD <k> <m>").or_blank(),
        time("PFCOUNT <k>"),
        time("PFCOUNT <k> <k+1>").named("union"),
        time("PFDEBUG ENCODING <k>"),
        store("PFMERGE <t> <k> <k+1>"),
    ], ..Data::EMPTY },
];
