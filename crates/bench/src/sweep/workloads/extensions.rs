//! JSON, sketches and the cache's own commands. The peers lack them, so they are timed alone.

use super::Shape::{Large, Long};
use super::{Data, Workload, time};

/// A request that ends with an order of some 200 bytes, and a value.
macro_rules! with_order {
    ($start:literal) => {
        concat!(
            $start,
            r#" {"id":<s>,"paid":false,"total":41.5,"visits":1,"tags":[],"#,
            r#""customer":{"name":"<m>","note":"<v>"},"#,
            r#""lines":[{"sku":"AB-12345","n":1,"price":12.5},{"sku":"CD-67890","n":2,"price":14.5}]}"#
        )
    };
}

const SET_ORDER: &str = with_order!("JSON.SET <k> $");
const SET_VISITS: &str = "JSON.SET <k> $.visits 1";
const LOCK: &str = "FENCE.LOCK <t> owner PX 60000";

const fn create(timed: &'static str) -> Workload {
    time(timed).undo("DEL <t>").once_per_key()
}

#[rustfmt::skip]
pub const DATA: &[Data] = &[
    Data { name: "documents", create: SET_ORDER, size: "JSON.OBJLEN <k>", workloads: &[
        time("JSON.GET <k>"),
        time("JSON.GET <k> $.customer.name").named("path"),
        time("JSON.MGET <k> <k+1> <k+2> $.total"),
        time(with_order!("JSON.MSET <k+1> $.visits 1 <k> $")),
        time("JSON.DEBUG MEMORY <k>"),
        time("JSON.OBJKEYS <k> $.customer"),
        time("JSON.OBJLEN <k> $.customer"),
        time("JSON.RESP <k>"),
        time(SET_ORDER),
        time("JSON.STRLEN <k> $.customer.note"),
        time("JSON.TYPE <k> $.total"),
        time("JSON.CLEAR <k> $.visits").undo(SET_VISITS),
        time("JSON.DEL <k> $.visits").undo(SET_VISITS),
        time("JSON.FORGET <k> $.visits").undo(SET_VISITS),
        time(r#"JSON.MERGE <k> $.customer {"name":"<x>"}"#),
        time("JSON.NUMINCRBY <k> $.visits 1"),
        time("JSON.NUMMULTBY <k> $.total -1"),
        time(SET_VISITS).named("path"),
        time(r#"JSON.STRAPPEND <k> $.customer.name "s""#).undo(r#"JSON.SET <k> $.customer.name "<m>""#),
        time("JSON.TOGGLE <k> $.paid"),
    ], ..Data::EMPTY },

    Data { name: "JSON arrays", create: SET_ORDER, fill: r#"JSON.ARRAPPEND <k> $.tags (( "<m>" ))"#, size: "JSON.ARRLEN <k> $.tags", workloads: &[
        time(r#"JSON.ARRAPPEND <k> $.tags "<x>""#).undo("JSON.ARRPOP <k> $.tags"),
        time(r#"JSON.ARRINDEX <k> $.tags "<m>""#),
        time(r#"JSON.ARRINSERT <k> $.tags 0 "<x>""#).undo("JSON.ARRPOP <k> $.tags 0"),
        time("JSON.ARRLEN <k> $.tags"),
        time("JSON.ARRPOP <k> $.tags").undo(r#"JSON.ARRAPPEND <k> $.tags "<m$>""#),
        time("JSON.ARRTRIM <k> $.tags 0 -2").undo(r#"JSON.ARRAPPEND <k> $.tags "<m$>""#),
    ], ..Data::EMPTY },

    Data { name: "Bloom filters", create: "BF.RESERVE <k> 0.01 <n>0", fill: "BF.MADD <k> (( <m> ))", workloads: &[
        time("BF.ADD <k> <x>").or_blank(),
        time("BF.CARD <k>"),
        time("BF.DEBUG <k>"),
        time("BF.EXISTS <k> <m>"),
        time("BF.INFO <k>"),
        time("BF.INSERT <k> ITEMS (( <x> ))"),
        create("BF.LOADCHUNK <t> <reply.0> <reply.1>").after("BF.SCANDUMP <k> 0"),
        time("BF.MADD <k> (( <x> ))"),
        time("BF.MEXISTS <k> (( <m> ))"),
        create("BF.RESERVE <t> 0.01 <n>0"),
        time("BF.SCANDUMP <k> 1"),
    ], ..Data::EMPTY },

    Data { name: "cuckoo filters", create: "CF.RESERVE <k> <n>0", fill: "CF.INSERT <k> ITEMS (( <m> ))", workloads: &[
        time("CF.ADD <k> <x>").undo("CF.DEL <k> <x>"),
        time("CF.ADDNX <k> <m>").or_blank(),
        time("CF.COMPACT <k>"),
        time("CF.COUNT <k> <m>"),
        time("CF.DEBUG <k>"),
        time("CF.DEL <k> <m>").undo("CF.ADD <k> <m>"),
        time("CF.EXISTS <k> <m>"),
        time("CF.INFO <k>"),
        time("CF.INSERT <k> ITEMS <x>").undo("CF.DEL <k> <x>"),
        time("CF.INSERTNX <k> ITEMS (( <m> ))"),
        create("CF.LOADCHUNK <t> <reply.0> <reply.1>").after("CF.SCANDUMP <k> 0"),
        time("CF.MEXISTS <k> (( <m> ))"),
        create("CF.RESERVE <t> <n>0"),
        time("CF.SCANDUMP <k> 1"),
    ], ..Data::EMPTY },

    Data { name: "Count-Min sketches", create: "CMS.INITBYDIM <k> <n> 5", fill: "CMS.INCRBY <k> (( <m> 1 ))", workloads: &[
        time("CMS.INCRBY <k> <m> 1"),
        time("CMS.INFO <k>"),
        create("CMS.INITBYDIM <t> <n> 5"),
        create("CMS.INITBYPROB <t> 0.01 0.01"),
        create("CMS.MERGE <t> 2 <k> <k+1>").after("CMS.INITBYDIM <t> <n> 5"),
        time("CMS.QUERY <k> <m>"),
    ], ..Data::EMPTY },

    Data { name: "Top-K sketches", create: "TOPK.RESERVE <k> 5 <n> 5 0.9", fill: "TOPK.ADD <k> (( <m> ))", workloads: &[
        time("TOPK.ADD <k> <m>").or_blank(),
        time("TOPK.COUNT <k> <m>"),
        time("TOPK.INCRBY <k> <m> 2").or_blank(),
        time("TOPK.INFO <k>"),
        time("TOPK.LIST <k>"),
        time("TOPK.QUERY <k> <m>"),
        create("TOPK.RESERVE <t> 5 <n> 5 0.9"),
    ], ..Data::EMPTY },

    Data { name: "t-digests", create: "TDIGEST.CREATE <k>", fill: "TDIGEST.ADD <k> (( <int> ))", workloads: &[
        time("TDIGEST.BYRANK <k> <i>").except(&[Long]),
        time("TDIGEST.BYREVRANK <k> <i>").except(&[Long]),
        time("TDIGEST.CDF <k> <int>").except(&[Long]),
        create("TDIGEST.CREATE <t>").except(&[Long]),
        time("TDIGEST.INFO <k>").except(&[Long]),
        time("TDIGEST.MAX <k>").except(&[Long]),
        create("TDIGEST.MERGE <t> 2 <k> <k+1>").except(&[Long]),
        time("TDIGEST.MIN <k>").except(&[Long]),
        time("TDIGEST.QUANTILE <k> 0.99").except(&[Long]),
        time("TDIGEST.RANK <k> <int>").except(&[Long]),
        create("TDIGEST.RESET <t>").after("COPY <k> <t>").except(&[Long]),
        time("TDIGEST.REVRANK <k> <int>").except(&[Long]),
        time("TDIGEST.TRIMMED_MEAN <k> 0.1 0.9").except(&[Long]),
        time("TDIGEST.ADD <k> <int>").except(&[Long]),
    ], ..Data::EMPTY },

    Data { name: "cached values", create: "SET <k> <v> EX 3600", size: "STRLEN <k>", workloads: &[
        time("LEASE.DROP <t>*").except(&[Large]),
        time("LEASE.GET <k>").or_blank(),
        time("LEASE.INVAL <k>").undo("SET <k> <v> EX 3600"),
        time("LEASE.RELEASE <t> <reply.2>").after("LEASE.GET <t>"),
        create("LEASE.SET <t> <reply.2> VALUE <v> PX 60000").after("LEASE.GET <t>"),
        time("TAG.ADD <k> <m>").undo("SET <k> <v> EX 3600"),
        time("TAG.LIST <k>").after("TAG.ADD <k> <m>"),
        time("TAG.INVAL <t>").after("TAG.ADD <k> <t>").undo("SET <k> <v> EX 3600").or_blank(),
        create("FENCE.EXTEND <t> <reply.0> PX 60000").after(LOCK).except(&[Large]),
        create("FENCE.INFO <t>").after(LOCK).except(&[Large]),
        create(LOCK).except(&[Large]),
        time("FENCE.UNLOCK <t> <reply.0>").after(LOCK).except(&[Large]),
    ], ..Data::EMPTY },

    // One token comes back in an hour, so that no limiter's key expires.
    Data { name: "rate limits", create: "RATE.TAKE <k> 100000 1 3600000", workloads: &[
        time("CL.THROTTLE <k> 100000 1 3600").or_blank().except(&[Large]),
        time("RATE.TAKE <k> 100000 1 3600000").or_blank().except(&[Large]),
    ], ..Data::EMPTY },
];
