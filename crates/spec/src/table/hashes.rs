//! Hashes.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("hdel", -3, "2.0.0", "write fast @hash")
        .keys(&[at(1, "RW delete")])
        .usage("key field...")
        .summary("Removes fields."),
    command("hexists", 3, "2.0.0", "readonly fast @hash")
        .keys(&[at(1, "RO")])
        .usage("key field")
        .summary("Tells whether a field exists."),
    command("hexpire", -6, "7.4.0", "write fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key seconds:int [NX|XX|GT|LT] (FIELDS numfields:int field...)")
        .summary("Makes fields expire in some seconds."),
    command("hexpireat", -6, "7.4.0", "write fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key unix-time-seconds:time [NX|XX|GT|LT] (FIELDS numfields:int field...)")
        .summary("Makes fields expire at a Unix time in seconds."),
    command("hexpiretime", -5, "7.4.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .usage("key (FIELDS numfields:int field...)")
        .summary("Gives fields' deadlines as Unix times in seconds."),
    command("hget", 3, "2.0.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .usage("key field")
        .summary("Reads a field."),
    command("hgetall", 2, "2.0.0", "readonly @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output_order")
        .usage("key")
        .summary("Reads every field with its value."),
    command("hgetdel", -5, "8.0.0", "write fast @hash")
        .keys(&[at(1, "RW access delete")])
        .usage("key (FIELDS numfields:int field...)")
        .summary("Reads fields and removes them."),
    command("hgetex", -5, "8.0.0", "write fast @hash")
        .keys(&[at(1, "RW access update")])
        .usage(
            "key [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT \
             unix-time-milliseconds:time|PERSIST] (FIELDS numfields:int field...)",
        )
        .summary("Reads fields and changes when they expire."),
    command("hincrby", 4, "2.0.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW access update")])
        .usage("key field increment:int")
        .summary("Adds to the integer in a field."),
    command("hincrbyfloat", 4, "2.6.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW access update")])
        .usage("key field increment:float")
        .summary("Adds to the floating-point number in a field."),
    command("hkeys", 2, "2.0.0", "readonly @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output_order")
        .usage("key")
        .summary("Lists a hash's fields."),
    command("hlen", 2, "2.0.0", "readonly fast @hash")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Counts a hash's fields."),
    command("hmget", -3, "2.0.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .usage("key field...")
        .summary("Reads several fields."),
    command("hmset", -4, "2.0.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key (field value)...")
        .deprecated("4.0.0", "HSET")
        .summary("Writes fields and answers OK."),
    command("hpersist", -5, "7.4.0", "write fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key (FIELDS numfields:int field...)")
        .summary("Stops fields from expiring."),
    command("hpexpire", -6, "7.4.0", "write fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key milliseconds:int [NX|XX|GT|LT] (FIELDS numfields:int field...)")
        .summary("Makes fields expire in some milliseconds."),
    command("hpexpireat", -6, "7.4.0", "write fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key unix-time-milliseconds:time [NX|XX|GT|LT] (FIELDS numfields:int field...)")
        .summary("Makes fields expire at a Unix time in milliseconds."),
    command("hpexpiretime", -5, "7.4.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .usage("key (FIELDS numfields:int field...)")
        .summary("Gives fields' deadlines as Unix times in milliseconds."),
    command("hpttl", -5, "7.4.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key (FIELDS numfields:int field...)")
        .summary("Gives the milliseconds that fields have left."),
    command("hrandfield", -2, "6.2.0", "readonly @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key [count:int [WITHVALUES]]")
        .summary("Picks fields at random."),
    command("hscan", -3, "2.8.0", "readonly @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key cursor:int [MATCH pattern:pattern] [COUNT count:int] [NOVALUES]")
        .summary("Walks a hash, a few fields at a time."),
    command("hset", -4, "2.0.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW update")])
        .usage("key (field value)...")
        .summary("Writes fields and counts the new ones."),
    command("hsetex", -6, "8.0.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW update")])
        .usage(
            "key [FNX|FXX] [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT \
             unix-time-milliseconds:time|KEEPTTL] (FIELDS numfields:int (field value)...)",
        )
        .summary("Writes fields and sets when they expire."),
    command("hsetnx", 4, "2.0.0", "write denyoom fast @hash")
        .keys(&[at(1, "RW insert")])
        .usage("key field value")
        .summary("Writes a field if it does not exist."),
    command("hstrlen", 3, "3.2.0", "readonly fast @hash")
        .keys(&[at(1, "RO")])
        .usage("key field")
        .summary("Measures a field's value in bytes."),
    command("httl", -5, "7.4.0", "readonly fast @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key (FIELDS numfields:int field...)")
        .summary("Gives the seconds that fields have left."),
    command("hvals", 2, "2.0.0", "readonly @hash")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output_order")
        .usage("key")
        .summary("Lists a hash's values."),
];
