//! Keys of any type.

use crate::command::{Command, command};
use crate::keys::{Finder, after, at, unknown};

pub(super) const COMMANDS: &[Command] = &[
    command("copy", -3, "6.2.0", "write denyoom @keyspace")
        .keys(&[at(1, "RO access"), at(2, "OW update")])
        .usage("source:key destination:key [DB destination-db:int] [REPLACE]")
        .summary("Copies a value to another key."),
    command("del", -2, "1.0.0", "write @keyspace")
        .keys(&[at(1, "RM delete").until(-1)])
        .tips("request_policy:multi_shard response_policy:agg_sum")
        .usage("key...")
        .summary("Deletes keys."),
    command("dump", 2, "2.6.0", "readonly @keyspace")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Serializes a value for RESTORE."),
    command("exists", -2, "1.0.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO").until(-1)])
        .tips("request_policy:multi_shard response_policy:agg_sum")
        .usage("key...")
        .summary("Counts how many of the keys exist."),
    command("expire", -3, "1.0.0", "write fast @keyspace")
        .keys(&[at(1, "RW update")])
        .usage("key seconds:int [NX|XX|GT|LT]")
        .summary("Makes a key expire in some seconds."),
    command("expireat", -3, "1.2.0", "write fast @keyspace")
        .keys(&[at(1, "RW update")])
        .usage("key unix-time-seconds:time [NX|XX|GT|LT]")
        .summary("Makes a key expire at a Unix time in seconds."),
    command("expiretime", 2, "7.0.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a key's deadline as a Unix time in seconds."),
    command("keys", 2, "1.0.0", "readonly all_shards @keyspace @dangerous")
        .tips("request_policy:all_shards nondeterministic_output_order")
        .usage("pattern:pattern")
        .summary("Lists every key that matches a pattern."),
    command("migrate", -6, "2.6.0", "write @keyspace @dangerous")
        .keys(&[
            at(3, "RW access delete"),
            after("KEYS", -2, "RW access delete incomplete").until(-1),
        ])
        .finder(Finder::Migrate)
        .tips("nondeterministic_output")
        .usage(
            "host port:int (key|\"\") destination-db:int timeout:int [COPY] [REPLACE] [AUTH \
             password|AUTH2 username password] [KEYS key...]",
        )
        .summary("Moves keys to another server."),
    command("move", 3, "1.0.0", "write fast @keyspace")
        .keys(&[at(1, "RW access update")])
        .usage("key db:int")
        .summary("Moves a key to another database."),
    command("object", -2, "2.2.3", "").summary("Inspects how a value is kept."),
    command("object|encoding", 3, "2.2.3", "readonly @keyspace")
        .keys(&[at(2, "RO")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Names the form in which a value is stored."),
    command("object|freq", 3, "4.0.0", "readonly @keyspace")
        .keys(&[at(2, "RO")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Gives a key's LFU counter."),
    command("object|help", 2, "6.2.0", "loading stale @keyspace").summary("Lists the subcommands."),
    command("object|idletime", 3, "2.2.3", "readonly @keyspace")
        .keys(&[at(2, "RO")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Gives the seconds since a key was last used."),
    command("object|refcount", 3, "2.2.3", "readonly @keyspace")
        .keys(&[at(2, "RO")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Counts the references to a value."),
    command("persist", 2, "2.2.0", "write fast @keyspace")
        .keys(&[at(1, "RW update")])
        .usage("key")
        .summary("Stops a key from expiring."),
    command("pexpire", -3, "2.6.0", "write fast @keyspace")
        .keys(&[at(1, "RW update")])
        .usage("key milliseconds:int [NX|XX|GT|LT]")
        .summary("Makes a key expire in some milliseconds."),
    command("pexpireat", -3, "2.6.0", "write fast @keyspace")
        .keys(&[at(1, "RW update")])
        .usage("key unix-time-milliseconds:time [NX|XX|GT|LT]")
        .summary("Makes a key expire at a Unix time in milliseconds."),
    command("pexpiretime", 2, "7.0.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Gives a key's deadline as a Unix time in milliseconds."),
    command("pttl", 2, "2.6.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Gives the milliseconds that a key has left."),
    command("randomkey", 1, "1.0.0", "readonly roams @keyspace")
        .tips("request_policy:all_shards response_policy:special nondeterministic_output")
        .summary("Picks a key at random."),
    command("rename", 3, "1.0.0", "write @keyspace")
        .keys(&[at(1, "RW access delete"), at(2, "OW update")])
        .usage("key newkey:key")
        .summary("Renames a key, replacing whatever had the new name."),
    command("renamenx", 3, "1.0.0", "write fast @keyspace")
        .keys(&[at(1, "RW access delete"), at(2, "OW insert")])
        .usage("key newkey:key")
        .summary("Renames a key if the new name is free."),
    command("restore", -4, "2.6.0", "write denyoom @keyspace @dangerous")
        .keys(&[at(1, "OW update")])
        .usage(
            "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ \
             frequency:int]",
        )
        .summary("Creates a key from the output of DUMP."),
    command("restore-module", -4, "0.1.0", "write denyoom syscmd @keyspace @dangerous")
        .keys(&[at(1, "OW update")])
        .usage(
            "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ \
             frequency:int]",
        )
        .summary("RESTORE, as the log spells it for a value that Redis may be unable to load."),
    command("scan", -2, "2.8.0", "readonly roams @keyspace")
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .usage("cursor:int [MATCH pattern:pattern] [COUNT count:int] [TYPE type]")
        .summary("Walks the database, a few keys at a time."),
    command("sort", -2, "1.0.0", "write denyoom roams @set @sortedset @list @dangerous")
        .keys(&[at(1, "RO access"), unknown("RO access"), unknown("OW update")])
        .finder(Finder::Sort)
        .usage(
            "key [BY pattern:pattern] [LIMIT offset:int count:int] [GET pattern:pattern]... \
             [ASC|DESC] [ALPHA] [STORE destination:key2]",
        )
        .summary("Sorts a list, set or sorted set, and can store the result."),
    command("sort_ro", -2, "7.0.0", "readonly roams @set @sortedset @list @dangerous")
        .keys(&[at(1, "RO access"), unknown("RO access")])
        .finder(Finder::SortReadOnly)
        .usage(
            "key [BY pattern:pattern] [LIMIT offset:int count:int] [GET pattern:pattern]... \
             [ASC|DESC] [ALPHA]",
        )
        .summary("SORT that cannot store."),
    command("touch", -2, "3.2.1", "readonly fast @keyspace")
        .keys(&[at(1, "RO").until(-1)])
        .tips("request_policy:multi_shard response_policy:agg_sum")
        .usage("key...")
        .summary("Marks keys as just used, and counts those that exist."),
    command("ttl", 2, "1.0.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key")
        .summary("Gives the seconds that a key has left."),
    command("type", 2, "1.0.0", "readonly fast @keyspace")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Names the type of a key's value."),
    command("unlink", -2, "4.0.0", "write fast @keyspace")
        .keys(&[at(1, "RM delete").until(-1)])
        .tips("request_policy:multi_shard response_policy:agg_sum")
        .usage("key...")
        .summary("Deletes keys and frees large values in the background."),
    command("wait", 3, "3.0.0", "blocking @connection")
        .tips("request_policy:all_shards response_policy:agg_min")
        .usage("numreplicas:int timeout:int")
        .summary("Waits until replicas have this connection's writes."),
    command("waitaof", 4, "7.2.0", "blocking @connection")
        .tips("request_policy:all_shards response_policy:agg_min")
        .usage("numlocal:int numreplicas:int timeout:int")
        .summary("Waits until this connection's writes are synced to append-only files."),
];
