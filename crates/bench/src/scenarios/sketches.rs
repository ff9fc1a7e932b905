//! Filters and sketches. The peers have none, so each is timed on the exact structure that the
//! sketch would replace.

use anyhow::Result;

use super::Effort;
use super::data::{Data, LARGE_SET};
use super::speed::{Shape, Workload};
use crate::contender::{Contender, Kind};
use crate::report::Figure;

const BLOOM: Data = ("BF.INSERT large CAPACITY 10000000 ITEMS mem:<#>", 1_000_000);
const CUCKOO: Data = ("CF.INSERT large CAPACITY 16000000 ITEMS mem:<#>", 1_000_000);
const HASH: Data = ("HSET large mem:<#> 1", 1_000_000);
const SCORES: Data = ("ZADD large 1 mem:<#>", 1_000_000);
const SISMEMBER: &str = "SISMEMBER large mem:0000<000000..1000000>";

/// What is measured, then the data and the request for larder, and those for the peers.
#[rustfmt::skip]
const PAIRS: [(&str, [(Data, &str); 2]); 8] = [
    ("BF.EXISTS; SISMEMBER on the peers", [(BLOOM, "BF.EXISTS large mem:0000<000000..1000000>"), (LARGE_SET, SISMEMBER)]),
    ("BF.ADD; SADD", [(BLOOM, "BF.ADD large new:<0000000..9000000>"), (LARGE_SET, "SADD large new:<0000000..9000000>")]),
    ("CF.EXISTS; SISMEMBER", [(CUCKOO, "CF.EXISTS large mem:0000<000000..1000000>"), (LARGE_SET, SISMEMBER)]),
    ("CF.DEL and CF.ADD; SREM and SADD", [
        (CUCKOO, "CF.DEL large mem:0000<000000..1000000>\nCF.ADD large mem:0000<+0>"),
        (LARGE_SET, "SREM large mem:0000<000000..1000000>\nSADD large mem:0000<+0>"),
    ]),
    ("CMS.INCRBY; HINCRBY", [
        (("CMS.INITBYPROB large 0.0001 0.01", 1), "CMS.INCRBY large mem:0000<000000..1000000> 1"),
        (HASH, "HINCRBY large mem:0000<000000..1000000> 1"),
    ]),
    ("TOPK.INCRBY; ZINCRBY", [
        (("TOPK.RESERVE large 100 2000 7 0.925", 1), "TOPK.INCRBY large mem:0000<000000..1000000> 1"),
        (SCORES, "ZINCRBY large 1 mem:0000<000000..1000000>"),
    ]),
    ("TDIGEST.ADD; ZADD", [
        (("TDIGEST.CREATE large", 1), "TDIGEST.ADD large <100000..1000000>"),
        (SCORES, "ZADD large <100000..1000000> mem:0000<000000..1000000>"),
    ]),
    ("TDIGEST.QUANTILE; ZRANGE of one", [
        (("EVAL redis.pcall('TDIGEST.CREATE',KEYS[1]);return(redis.call('TDIGEST.ADD',KEYS[1],ARGV[1])) 1 large <100000..1000000>", 100_000), "TDIGEST.QUANTILE large 0.<000..1000>"),
        (SCORES, "ZRANGE large <100000..1000000> <+0> WITHSCORES"),
    ]),
];

pub fn beside_exact_structures(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let measure = |(what, sides): (_, [_; 2])| {
        let (data, request) = sides[usize::from(contender.kind != Kind::Larder)];
        let workload = Workload {
            what,
            data,
            request,
            depth: 16,
            target: 1.0,
            options: &[],
            shape: Shape::Nullable,
        };
        workload.prepare(contender)?.time(effort.round_time)
    };
    PAIRS.into_iter().map(measure).collect()
}
