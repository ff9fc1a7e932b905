//! Filters and sketches. Their versions are those of the module in which Redis has them.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const BLOOM: &[Command] = &[
    command("bf.add", 3, "1.0.0", "write denyoom module @bloom")
        .keys(&[at(1, "RW access update")])
        .usage("key item")
        .summary("Adds an item to a Bloom filter."),
    command("bf.card", 2, "2.4.4", "readonly module fast @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Counts the items that a Bloom filter took for new."),
    command("bf.debug", 2, "1.0.0", "readonly module @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Describes a Bloom filter's layers."),
    command("bf.exists", 3, "1.0.0", "readonly module @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key item")
        .summary("Tells whether an item may be in a Bloom filter."),
    command("bf.info", -2, "1.0.0", "readonly module fast @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]")
        .summary("Gives a Bloom filter's settings and counts."),
    command("bf.insert", -4, "1.0.0", "write denyoom module @bloom")
        .keys(&[at(1, "RW access update")])
        .usage(
            "key [CAPACITY capacity:int] [ERROR error:float] [EXPANSION \
             expansion:int] [NOCREATE] [NONSCALING] (ITEMS item...)",
        )
        .summary("Adds items to a Bloom filter, with settings for a new one."),
    command("bf.loadchunk", 4, "1.0.0", "write denyoom module @bloom")
        .keys(&[at(1, "RW update")])
        .usage("key iterator:int data")
        .summary("Loads a piece that BF.SCANDUMP gave."),
    command("bf.madd", -3, "1.0.0", "write denyoom module @bloom")
        .keys(&[at(1, "RW access update")])
        .usage("key item...")
        .summary("Adds items to a Bloom filter."),
    command("bf.mexists", -3, "1.0.0", "readonly module @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key item...")
        .summary("Tells which items may be in a Bloom filter."),
    command("bf.reserve", -4, "1.0.0", "write denyoom module fast @bloom")
        .keys(&[at(1, "RW insert")])
        .usage("key error-rate:float capacity:int [EXPANSION expansion:int] [NONSCALING]")
        .summary("Creates a Bloom filter."),
    command("bf.scandump", 3, "1.0.0", "readonly module @bloom")
        .keys(&[at(1, "RO access")])
        .usage("key iterator:int")
        .summary("Gives the next piece of a Bloom filter."),
];

pub(super) const CUCKOO: &[Command] = &[
    command("cf.add", 3, "1.0.0", "write denyoom module @cuckoo")
        .keys(&[at(1, "RW access update")])
        .usage("key item")
        .summary("Adds an item to a cuckoo filter."),
    command("cf.addnx", 3, "1.0.0", "write denyoom module @cuckoo")
        .keys(&[at(1, "RW access update")])
        .usage("key item")
        .summary("Adds an item to a cuckoo filter, unless it seems to be there."),
    command("cf.compact", 2, "1.0.0", "write module @cuckoo")
        .keys(&[at(1, "RW update")])
        .usage("key")
        .summary("Drops the layers that a cuckoo filter no longer needs."),
    command("cf.count", 3, "1.0.0", "readonly module @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key item")
        .summary("Estimates how often an item is in a cuckoo filter."),
    command("cf.debug", 2, "1.0.0", "readonly module @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Describes a cuckoo filter in one line."),
    command("cf.del", 3, "1.0.0", "write module @cuckoo")
        .keys(&[at(1, "RW delete")])
        .usage("key item")
        .summary("Removes an item from a cuckoo filter once."),
    command("cf.exists", 3, "1.0.0", "readonly module @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key item")
        .summary("Tells whether an item may be in a cuckoo filter."),
    command("cf.info", 2, "1.0.0", "readonly module fast @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a cuckoo filter's settings and counts."),
    command("cf.insert", -4, "1.0.0", "write denyoom module @cuckoo")
        .keys(&[at(1, "RW access update")])
        .usage("key [CAPACITY capacity:int] [NOCREATE] (ITEMS item...)")
        .summary("Adds items to a cuckoo filter."),
    command("cf.insertnx", -4, "1.0.0", "write denyoom module @cuckoo")
        .keys(&[at(1, "RW access update")])
        .usage("key [CAPACITY capacity:int] [NOCREATE] (ITEMS item...)")
        .summary("Adds those items to a cuckoo filter that seem not to be there."),
    command("cf.loadchunk", 4, "1.0.0", "write denyoom module @cuckoo")
        .keys(&[at(1, "RW update")])
        .usage("key iterator:int data")
        .summary("Loads a piece that CF.SCANDUMP gave."),
    command("cf.mexists", -3, "1.0.0", "readonly module @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key item...")
        .summary("Tells which items may be in a cuckoo filter."),
    command("cf.reserve", -3, "1.0.0", "write denyoom module fast @cuckoo")
        .keys(&[at(1, "RW insert")])
        .usage(
            "key capacity:int [BUCKETSIZE bucketsize:int] [MAXITERATIONS \
             maxiterations:int] [EXPANSION expansion:int]",
        )
        .summary("Creates a cuckoo filter."),
    command("cf.scandump", 3, "1.0.0", "readonly module @cuckoo")
        .keys(&[at(1, "RO access")])
        .usage("key iterator:int")
        .summary("Gives the next piece of a cuckoo filter."),
];

pub(super) const COUNT_MIN: &[Command] = &[
    command("cms.incrby", -4, "2.0.0", "write denyoom module @cms")
        .keys(&[at(1, "RW access update")])
        .usage("key (item increment:int)...")
        .summary("Adds to the counts of items in a Count-Min sketch."),
    command("cms.info", 2, "2.0.0", "readonly module fast @cms")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a Count-Min sketch's dimensions and total."),
    command("cms.initbydim", 4, "2.0.0", "write denyoom module fast @cms")
        .keys(&[at(1, "RW insert")])
        .usage("key width:int depth:int")
        .summary("Creates a Count-Min sketch of these dimensions."),
    command("cms.initbyprob", 4, "2.0.0", "write denyoom module fast @cms")
        .keys(&[at(1, "RW insert")])
        .usage("key error:float probability:float")
        .summary("Creates a Count-Min sketch of this accuracy."),
    command("cms.merge", -4, "2.0.0", "write denyoom module @cms")
        .keys(&[at(1, "RW update"), at(2, "RO access").counted()])
        .usage("destination:key numkeys:int source:key... [WEIGHTS weight:int...]")
        .summary("Sets a Count-Min sketch to the weighted sum of others."),
    command("cms.query", -3, "2.0.0", "readonly module @cms")
        .keys(&[at(1, "RO access")])
        .usage("key item...")
        .summary("Estimates the counts of items in a Count-Min sketch."),
];

pub(super) const TOP_K: &[Command] = &[
    command("topk.add", -3, "2.0.0", "write denyoom module @topk")
        .keys(&[at(1, "RW access update")])
        .usage("key item...")
        .summary("Counts items, and names those that leave the Top-K list."),
    command("topk.count", -3, "2.0.0", "readonly module @topk")
        .keys(&[at(1, "RO access")])
        .usage("key item...")
        .summary("Estimates the counts of items in a Top-K sketch."),
    command("topk.incrby", -4, "2.0.0", "write denyoom module @topk")
        .keys(&[at(1, "RW access update")])
        .usage("key (item increment:int)...")
        .summary("Adds to the counts of items, and names those that leave the Top-K list."),
    command("topk.info", 2, "2.0.0", "readonly module fast @topk")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a Top-K sketch's settings."),
    command("topk.list", -2, "2.0.0", "readonly module @topk")
        .keys(&[at(1, "RO access")])
        .usage("key [WITHCOUNT]")
        .summary("Lists the most frequent items."),
    command("topk.query", -3, "2.0.0", "readonly module @topk")
        .keys(&[at(1, "RO access")])
        .usage("key item...")
        .summary("Tells which items are in the Top-K list."),
    command("topk.reserve", -3, "2.0.0", "write denyoom module fast @topk")
        .keys(&[at(1, "RW insert")])
        .usage("key topk:int [width:int depth:int decay:float]")
        .summary("Creates a Top-K sketch."),
];

pub(super) const TDIGEST: &[Command] = &[
    command("tdigest.add", -3, "2.4.0", "write denyoom module @tdigest")
        .keys(&[at(1, "RW insert")])
        .usage("key value:float...")
        .summary("Adds observations to a t-digest."),
    command("tdigest.byrank", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key rank:int...")
        .summary("Estimates the values at ranks from the lowest."),
    command("tdigest.byrevrank", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key reverse-rank:int...")
        .summary("Estimates the values at ranks from the highest."),
    command("tdigest.cdf", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key value:float...")
        .summary("Estimates the fractions of observations below values."),
    command("tdigest.create", -2, "2.4.0", "write denyoom module @tdigest")
        .keys(&[at(1, "RW insert")])
        .usage("key [COMPRESSION compression:int]")
        .summary("Creates a t-digest."),
    command("tdigest.info", 2, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a t-digest's settings and counts."),
    command("tdigest.max", 2, "2.4.0", "readonly module fast @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives the greatest observation."),
    command("tdigest.merge", -4, "2.4.0", "write denyoom module @tdigest")
        .keys(&[at(1, "RW update"), at(2, "RO access").counted()])
        .usage("destination:key numkeys:int source:key... [COMPRESSION compression:int] [OVERRIDE]")
        .summary("Merges t-digests into one."),
    command("tdigest.min", 2, "2.4.0", "readonly module fast @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives the least observation."),
    command("tdigest.quantile", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key quantile:float...")
        .summary("Estimates the values at quantiles."),
    command("tdigest.rank", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key value:float...")
        .summary("Estimates the ranks of values from the lowest."),
    command("tdigest.reset", 2, "2.4.0", "write module fast @tdigest")
        .keys(&[at(1, "RW delete")])
        .usage("key")
        .summary("Empties a t-digest."),
    command("tdigest.revrank", -3, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key value:float...")
        .summary("Estimates the ranks of values from the highest."),
    command("tdigest.trimmed_mean", 4, "2.4.0", "readonly module @tdigest")
        .keys(&[at(1, "RO access")])
        .usage("key low-cut-quantile:float high-cut-quantile:float")
        .summary("Estimates the mean of the observations between two quantiles."),
];
