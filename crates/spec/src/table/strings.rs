//! Strings and counters.

use crate::command::{Command, command};
use crate::keys::{Finder, at};

pub(super) const COMMANDS: &[Command] = &[
    command("append", 3, "2.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW insert")])
        .usage("key value")
        .summary("Adds bytes to the end of a string."),
    command("decr", 2, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key")
        .summary("Subtracts one from an integer."),
    command("decrby", 3, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key decrement:int")
        .summary("Subtracts a number from an integer."),
    command("delex", -2, "8.4.0", "write fast @string")
        .keys(&[at(1, "RW delete variable_flags")])
        .finder(Finder::Delex)
        .usage(
            "key [IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest:int|IFDNE ifdne-digest:int]",
        )
        .summary("Deletes a key if its value or digest meets a condition."),
    command("delifeq", 3, "9.0.0", "write fast valkey_only @string")
        .keys(&[at(1, "RM delete")])
        .usage("key value")
        .summary("Deletes a key if it holds the given string."),
    command("digest", 2, "8.4.0", "readonly fast @string")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Hashes a string, for use in conditional writes."),
    command("get", 2, "1.0.0", "readonly fast @string")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Reads a string."),
    command("getdel", 2, "6.2.0", "write fast @string")
        .keys(&[at(1, "RW access delete")])
        .usage("key")
        .summary("Reads a string and deletes its key."),
    command("getex", -2, "6.2.0", "write fast @string")
        .keys(&[at(1, "RW access update")])
        .usage(
            "key [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT \
             unix-time-milliseconds:time|PERSIST]",
        )
        .summary("Reads a string and changes when it expires."),
    command("getrange", 4, "2.4.0", "readonly @string")
        .keys(&[at(1, "RO access")])
        .usage("key start:int end:int")
        .summary("Reads part of a string."),
    command("getset", 3, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key value")
        .deprecated("6.2.0", "SET")
        .summary("Replaces a string and answers with the old one."),
    command("incr", 2, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key")
        .summary("Adds one to an integer."),
    command("incrby", 3, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key increment:int")
        .summary("Adds a number to an integer."),
    command("incrbyfloat", 3, "2.6.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage("key increment:float")
        .summary("Adds to a floating-point number."),
    command("increx", -2, "8.8.0", "write denyoom fast @string")
        .keys(&[at(1, "RW access update")])
        .usage(
            "key [BYFLOAT float:float|BYINT integer:int] [SATURATE] [LBOUND lowerbound] [UBOUND \
             upperbound] [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT \
             unix-time-milliseconds:time|PERSIST] [ENX]",
        )
        .summary("Adds to a number within bounds, and changes when it expires."),
    command("lcs", -3, "7.0.0", "readonly @string")
        .keys(&[at(1, "RO access").two()])
        .usage("key1:key key2:key [LEN] [IDX] [MINMATCHLEN min-match-len:int] [WITHMATCHLEN]")
        .summary("Finds the longest subsequence that two strings share."),
    command("mget", -2, "1.0.0", "readonly fast @string")
        .keys(&[at(1, "RO access").until(-1)])
        .tips("request_policy:multi_shard")
        .usage("key...")
        .summary("Reads several strings."),
    command("mset", -3, "1.0.1", "write denyoom @string")
        .keys(&[at(1, "OW update").until(-1).step(2)])
        .tips("request_policy:multi_shard response_policy:all_succeeded")
        .usage("(key value)...")
        .summary("Writes several strings at once."),
    command("msetex", -4, "8.4.0", "write denyoom @string")
        .keys(&[at(1, "OW update").counted().step(2)])
        .tips("request_policy:multi_shard response_policy:all_succeeded")
        .usage(
            "numkeys:int (key value)... [NX|XX] [EX seconds:int|PX milliseconds:int|EXAT \
             unix-time-seconds:time|PXAT unix-time-milliseconds:time|KEEPTTL]",
        )
        .summary("Writes several strings at once, with one expiry."),
    command("msetnx", -3, "1.0.1", "write denyoom @string")
        .keys(&[at(1, "OW insert").until(-1).step(2)])
        .usage("(key value)...")
        .summary("Writes several strings at once, if none of their keys exists."),
    command("psetex", 4, "2.6.0", "write denyoom @string")
        .keys(&[at(1, "OW update")])
        .usage("key milliseconds:int value")
        .deprecated("2.6.12", "SET")
        .summary("Writes a string that expires in some milliseconds."),
    command("set", -3, "1.0.0", "write denyoom @string")
        .keys(&[at(1, "RW access update variable_flags")])
        .finder(Finder::Set)
        .usage(
            "key value [NX|XX|IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest:int|IFDNE \
             ifdne-digest:int] [GET] [EX seconds:int|PX milliseconds:int|EXAT \
             unix-time-seconds:time|PXAT unix-time-milliseconds:time|KEEPTTL]",
        )
        .summary("Writes a string, whatever the key held before."),
    command("setex", 4, "2.0.0", "write denyoom @string")
        .keys(&[at(1, "OW update")])
        .usage("key seconds:int value")
        .deprecated("2.6.12", "SET")
        .summary("Writes a string that expires in some seconds."),
    command("setnx", 3, "1.0.0", "write denyoom fast @string")
        .keys(&[at(1, "OW insert")])
        .usage("key value")
        .deprecated("2.6.12", "SET")
        .summary("Writes a string if its key does not exist."),
    command("setrange", 4, "2.2.0", "write denyoom @string")
        .keys(&[at(1, "RW update")])
        .usage("key offset:int value")
        .summary("Overwrites part of a string, padding it with zeros if needed."),
    command("strlen", 2, "2.2.0", "readonly fast @string")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Measures a string in bytes."),
    command("substr", 4, "1.0.0", "readonly @string")
        .keys(&[at(1, "RO access")])
        .usage("key start:int end:int")
        .deprecated("2.0.0", "GETRANGE")
        .summary("Reads part of a string."),
];
