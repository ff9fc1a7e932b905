//! Strings, counters, bitmaps, and the commands for keys of any type.

use super::Shape::{Large, Long};
use super::{Data, time};

const SET: &str = "SET <k> <v>";

#[rustfmt::skip]
pub const DATA: &[Data] = &[
    Data { name: "strings", create: SET, size: "STRLEN <k>", workloads: &[
        time("APPEND <k> 0123456789abcdef").undo(SET),
        time("DELEX <k> IFEQ <v>").undo(SET),
        time("DELIFEQ <k> <v>").undo(SET),
        time("DIGEST <k>"),
        time("GET <k>"),
        time("GET <t>").named("absent").or_blank().except(&[Large]),
        time("GETDEL <k>").undo(SET),
        time("GETRANGE <k> 4 11"),
        time("GETSET <k> <v>"),
        // Its table for two strings of 20 KB is past the peers' limit.
        time("LCS <k> <k+1>").except(&[Large]),
        time("MGET (( <k> ))"),
        time("MSET (( <k> <v> ))"),
        time("MSETNX <t> <v> <u> <v>").undo("DEL <t> <u>"),
        time("SET <k> <v>"),
        time("SET <t> <v> NX PX 3600000").named("lock").undo("DEL <t>"),
        time("SETNX <t> <v>").undo("DEL <t>"),
        time("SETRANGE <k> <byte> 01234567"),
        time("STRLEN <k>"),
        time("SUBSTR <k> 4 11"),

        time("COPY <k> <t>").undo("DEL <t>"),
        time("DEL <k>").undo(SET),
        time("DUMP <k>"),
        time("EXISTS <k>"),
        time("KEYS *1234").except(&[Large]),
        time("MOVE <k> 1").undo("SELECT 1 ; MOVE <k> 0 ; SELECT 0"),
        time("OBJECT ENCODING <k>"),
        time("OBJECT IDLETIME <k>").or_blank(),
        time("OBJECT REFCOUNT <k>"),
        time("RANDOMKEY"),
        time("RENAME <k> <t>").undo("RENAME <t> <k>"),
        time("RENAMENX <k> <t>").undo("RENAME <t> <k>"),
        time("RESTORE <t> 0 <reply>").after("DUMP <k>").undo("DEL <t>"),
        time("RESTORE-MODULE <t> 0 <reply>").after("DUMP <k>").undo("DEL <t>"),
        time("SCAN <#> COUNT 100"),
        time("TOUCH <k>"),
        time("TYPE <k>"),
        time("UNLINK <k>").undo(SET),

        time("BITCOUNT <k>"),
        time("BITFIELD <k> INCRBY u8 <bit> 1 GET u16 <bit>"),
        time("BITFIELD_RO <k> GET u8 <bit> GET u16 <bit>"),
        time("BITOP AND <t> <k> <k+1>").undo("DEL <t>"),
        time("GETBIT <k> <bit>").or_blank(),
        time("SETBIT <k> <bit> 1").or_blank(),
    ], ..Data::EMPTY },

    // The only set bit is the last, so that a search reads the whole value.
    Data { name: "sparse bitmaps", create: "SET <k> <v> ; BITOP XOR <k> <k> <k> ; APPEND <k> 1", size: "STRLEN <k>", workloads: &[
        time("BITPOS <k> 1"),
    ], ..Data::EMPTY },

    Data { name: "expiring strings", create: "SET <k> <v> EX 3600", size: "STRLEN <k>", workloads: &[
        time("EXPIRE <k> 3600"),
        time("EXPIRE <k> 3600").named("first").after("PERSIST <k>"),
        time("EXPIREAT <k> 4000000000"),
        time("EXPIRETIME <k>"),
        time("GETEX <k> EX 3600"),
        time("MSETEX 10 (( <k> <v> )) EX 3600"),
        time("PERSIST <k>").undo("EXPIRE <k> 3600"),
        time("PEXPIRE <k> 3600000"),
        time("PEXPIREAT <k> 4000000000000"),
        time("PEXPIRETIME <k>"),
        time("PSETEX <k> 3600000 <v>"),
        time("PTTL <k>"),
        time("SETEX <k> 3600 <v>"),
        time("TTL <k>"),
    ], ..Data::EMPTY },

    Data { name: "counters", create: "SET <k> 1000000000", workloads: &[
        time("DECR <k>").except(&[Large]),
        time("DECRBY <k> 5").except(&[Large]),
        time("INCR <k>").except(&[Large]),
        time("INCRBY <k> 5").except(&[Large]),
        time("INCREX <k> BYINT 1 UBOUND 2000000000 EX 3600").except(&[Large]),
        time("INCRBYFLOAT <k> 0.25").except(&[Large]),
        time("INCRBYFLOAT <k> 0.1").named("inexact").except(&[Long, Large]),
    ], ..Data::EMPTY },
];
