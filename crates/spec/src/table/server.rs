//! Administration: users, options, persistence and replication.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("acl", -2, "6.0.0", "").summary("Manages users and what they may do."),
    command("acl|cat", -2, "6.0.0", "noscript loading stale")
        .usage("[category]")
        .summary("Lists the categories, or the commands in one."),
    command("acl|deluser", -3, "6.0.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("username...")
        .summary("Deletes users and closes their connections."),
    command("acl|dryrun", -4, "7.0.0", "admin noscript loading stale")
        .usage("username command [arg]...")
        .summary("Tells whether a user may run a command, without running it."),
    command("acl|genpass", -2, "6.0.0", "noscript loading stale")
        .usage("[bits:int]")
        .summary("Makes a random password, of 256 bits by default."),
    command("acl|getuser", 3, "6.0.0", "admin noscript loading stale")
        .usage("username")
        .summary("Describes a user."),
    command("acl|help", 2, "6.0.0", "loading stale").summary("Lists the subcommands."),
    command("acl|list", 2, "6.0.0", "admin noscript loading stale")
        .summary("Gives every user as a line of an ACL file."),
    command("acl|load", 2, "6.0.0", "admin noscript loading stale")
        .summary("Replaces all users with those in the ACL file."),
    command("acl|log", -2, "6.0.0", "admin noscript loading stale")
        .usage("[count:int|RESET]")
        .summary("Lists the latest refusals, or forgets them."),
    command("acl|save", 2, "6.0.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .summary("Writes all users to the ACL file."),
    command("acl|setuser", -3, "6.0.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("username [rule]...")
        .summary("Applies rules to a user, creating it if needed."),
    command("acl|users", 2, "6.0.0", "admin noscript loading stale")
        .summary("Lists the users' names."),
    command("acl|whoami", 2, "6.0.0", "noscript loading stale")
        .summary("Names this connection's user."),
    command("bgrewriteaof", 1, "1.0.0", "admin noscript no_async_loading")
        .summary("Compacts the append-only file in the background."),
    command("bgsave", -1, "1.0.0", "admin noscript no_async_loading")
        .usage("[SCHEDULE]")
        .summary("Writes a snapshot in the background."),
    command("config", -2, "2.0.0", "").summary("Reads and changes options."),
    command("config|get", -3, "2.0.0", "admin noscript loading stale")
        .usage("parameter...")
        .summary("Reads the options that match patterns."),
    command("config|help", 2, "5.0.0", "loading stale").summary("Lists the subcommands."),
    command("config|resetstat", 2, "2.0.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .summary("Zeroes the counters that INFO reports."),
    command("config|rewrite", 2, "2.8.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .summary("Writes the current options to the configuration file."),
    command("config|set", -4, "2.0.0", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("(parameter value)...")
        .summary("Changes options, all or none."),
    command("dbsize", 1, "1.0.0", "readonly fast all_shards @keyspace")
        .tips("request_policy:all_shards response_policy:agg_sum")
        .summary("Counts the keys in this database."),
    command("debug", -2, "1.0.0", "admin noscript loading stale protected syscmd")
        .summary("Reaches into the server, for tests."),
    command("failover", -1, "6.2.0", "admin noscript stale")
        .usage("[TO host port:int [FORCE]] [ABORT] [TIMEOUT milliseconds:int]")
        .summary("Swaps roles with a replica without losing writes."),
    command("flushall", -1, "1.0.0", "write all_shards @keyspace @dangerous")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("[ASYNC|SYNC]")
        .summary("Deletes the keys of every database."),
    command("flushdb", -1, "1.0.0", "write all_shards @keyspace @dangerous")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("[ASYNC|SYNC]")
        .summary("Deletes the keys of this database."),
    command("lastsave", 1, "1.0.0", "loading stale fast @admin @dangerous")
        .tips("nondeterministic_output")
        .summary("Gives the Unix time of the last snapshot."),
    command("module", -2, "4.0.0", "").summary("Manages modules."),
    command("module|help", 2, "5.0.0", "loading stale").summary("Lists the subcommands."),
    command("module|list", 2, "4.0.0", "admin noscript")
        .tips("nondeterministic_output_order")
        .summary("Lists the loaded modules."),
    command("module|load", -3, "4.0.0", "admin noscript no_async_loading protected")
        .usage("path [arg]...")
        .summary("Loads a module."),
    command("module|loadex", -3, "7.0.0", "admin noscript no_async_loading protected")
        .usage("path [CONFIG name value]... [ARGS args...]")
        .summary("Loads a module with options."),
    command("module|unload", 3, "4.0.0", "admin noscript no_async_loading protected")
        .usage("name")
        .summary("Unloads a module."),
    command("psync", -3, "2.8.0", "admin noscript no_async_loading no_multi")
        .usage("replicationid offset:int")
        .summary("Asks for the replication stream from an offset."),
    command("replconf", -1, "3.0.0", "admin noscript loading stale allow_busy syscmd")
        .summary("Exchanges settings and offsets between a replica and its primary."),
    command("replicaof", 3, "5.0.0", "admin noscript stale no_async_loading")
        .usage("(host port:int|NO ONE)")
        .summary("Follows a primary, or stops following."),
    command("restore-asking", -4, "3.0.0", "write denyoom asking syscmd @keyspace @dangerous")
        .keys(&[at(1, "OW update")])
        .usage(
            "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ \
             frequency:int]",
        )
        .summary("RESTORE into a slot that this node is importing."),
    command("role", 1, "2.8.12", "noscript loading stale fast @admin @dangerous")
        .summary("Tells whether this is a primary or a replica, and how far it has got."),
    command("save", 1, "1.0.0", "admin noscript no_async_loading no_multi")
        .summary("Writes a snapshot before answering."),
    command("shutdown", -1, "1.0.0", "admin noscript loading stale no_multi allow_busy")
        .usage("[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]")
        .summary("Stops the server."),
    command("slaveof", 3, "1.0.0", "admin noscript stale no_async_loading")
        .usage("(host port:int|NO ONE)")
        .deprecated("5.0.0", "REPLICAOF")
        .summary("Follows a primary, or stops following."),
    command("swapdb", 3, "4.0.0", "write fast all_shards @keyspace @dangerous")
        .usage("index1:int index2:int")
        .summary("Exchanges the contents of two databases."),
    command("sync", 1, "1.0.0", "admin noscript no_async_loading no_multi")
        .summary("Asks for a snapshot and the replication stream after it."),
    command("trimslots", -5, "8.4.0", "write @keyspace @dangerous")
        .usage("(RANGES numranges:int (startslot:int endslot:int)...)")
        .summary("Deletes the keys in ranges of slots."),
];
