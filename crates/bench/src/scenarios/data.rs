//! The data that scenarios start from. Every key and member is 14 bytes long.

/// A template, and how many requests to make from it.
pub type Data = (&'static str, u64);

pub const EMPTY: Data = ("PING", 1);
pub const STRINGS: Data = ("SET key:<#> <32b>", 2_000_000);
pub const EXPIRING_STRINGS: Data = ("SET key:<#> <32b> EX 3600", 2_000_000);
pub const COUNTERS: Data = ("SET key:<#> 1000", 2_000_000);
pub const PAGES: Data = ("SET key:<#> <4096b>", 50_000);
pub const BLOBS: Data = ("SET key:<#> <65536b>", 4000);

pub const SMALL_HASHES: Data = (
    "HSET key:<#> field:0 <16b> field:1 <16b> field:2 <16b> field:3 <16b> field:4 <16b> \
     field:5 <16b> field:6 <16b> field:7 <16b> field:8 <16b> field:9 <16b>",
    200_000,
);
pub const SESSIONS: Data =
    ("HSET key:<#> user <16b> role <16b> seen <16b> from <16b> auth <200b>", 200_000);
pub const SMALL_LISTS: Data =
    ("RPUSH key:<#> <14b> <14b> <14b> <14b> <14b> <14b> <14b> <14b> <14b> <14b>", 200_000);
pub const SMALL_SETS: Data = (
    "SADD key:<#> member:item:00 member:item:01 member:item:02 member:item:03 member:item:04 \
     member:item:05 member:item:06 member:item:07 member:item:08 member:item:09",
    200_000,
);
pub const SMALL_ZSETS: Data = (
    "ZADD key:<#> 100 member:item:00 200 member:item:01 300 member:item:02 400 member:item:03 \
     500 member:item:04 600 member:item:05 700 member:item:06 800 member:item:07 \
     900 member:item:08 999 member:item:09",
    200_000,
);

pub const LARGE_HASH: Data = ("HSET large fld:<#> <32b>", 1_000_000);
/// A million items are too few to weigh: one huge page would be two bytes for each.
pub const LONG_LIST: Data = ("RPUSH large itm:<#>", 10_000_000);
pub const LARGE_LIST: Data = ("RPUSH large itm:<#>", 1_000_000);
pub const LARGE_SET: Data = ("SADD large mem:<#>", 1_000_000);
pub const LARGE_ZSET: Data = ("ZADD large <100000000..1000000000> mem:<#>", 1_000_000);

pub const STREAM: Data = ("XADD events 1<#>-0 sensor <8b> reading <8b>", 1_000_000);
/// A hundred dense HyperLogLogs.
pub const VISITORS: Data = ("PFADD visitors:day<00..100> usr:<#>", 1_000_000);
/// A hundred bitmaps of a million bits.
pub const BITMAPS: Data = ("SETBIT activity:day<00..100> <100000..1000000> 1", 500_000);
/// Places in one square degree, about eleven to the square kilometre.
pub const PLACES: Data = ("GEOADD places 13.<00000..100000> 38.<00000..100000> plc:<#>", 100_000);
