//! Lua scripts and functions.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command(
        "eval",
        -3,
        "2.6.0",
        "noscript stale skip_monitor no_mandatory_keys may_replicate roams @scripting",
    )
    .keys(&[at(2, "RW access update").counted()])
    .usage("script numkeys:int [key]... [arg]...")
    .summary("Runs a Lua script."),
    command(
        "eval_ro",
        -3,
        "7.0.0",
        "readonly noscript stale skip_monitor no_mandatory_keys roams @scripting",
    )
    .keys(&[at(2, "RO access").counted()])
    .usage("script numkeys:int [key]... [arg]...")
    .summary("Runs a Lua script that may not write."),
    command(
        "evalsha",
        -3,
        "2.6.0",
        "noscript stale skip_monitor no_mandatory_keys may_replicate roams @scripting",
    )
    .keys(&[at(2, "RW access update").counted()])
    .usage("sha1 numkeys:int [key]... [arg]...")
    .summary("Runs a cached script, named by its SHA-1."),
    command(
        "evalsha_ro",
        -3,
        "7.0.0",
        "readonly noscript stale skip_monitor no_mandatory_keys roams @scripting",
    )
    .keys(&[at(2, "RO access").counted()])
    .usage("sha1 numkeys:int [key]... [arg]...")
    .summary("Runs a cached script that may not write."),
    command(
        "fcall",
        -3,
        "7.0.0",
        "noscript stale skip_monitor no_mandatory_keys may_replicate roams @scripting",
    )
    .keys(&[at(2, "RW access update").counted()])
    .usage("function numkeys:int [key]... [arg]...")
    .summary("Calls a function."),
    command(
        "fcall_ro",
        -3,
        "7.0.0",
        "readonly noscript stale skip_monitor no_mandatory_keys roams @scripting",
    )
    .keys(&[at(2, "RO access").counted()])
    .usage("function numkeys:int [key]... [arg]...")
    .summary("Calls a function that may not write."),
    command("function", -2, "7.0.0", "").summary("Manages libraries of Lua functions."),
    command("function|delete", 3, "7.0.0", "write noscript roams @scripting")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("library-name")
        .summary("Removes a library."),
    command("function|dump", 2, "7.0.0", "noscript roams @scripting")
        .summary("Serializes all libraries for FUNCTION RESTORE."),
    command("function|flush", -2, "7.0.0", "write noscript roams @scripting")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("[ASYNC|SYNC]")
        .summary("Removes all libraries."),
    command("function|help", 2, "7.0.0", "loading stale @scripting")
        .summary("Lists the subcommands."),
    command("function|kill", 2, "7.0.0", "noscript allow_busy @scripting")
        .tips("request_policy:all_shards response_policy:one_succeeded")
        .summary("Stops the running function, unless it has written."),
    command("function|list", -2, "7.0.0", "noscript roams @scripting")
        .tips("nondeterministic_output_order")
        .usage("[LIBRARYNAME library-name-pattern] [WITHCODE]")
        .summary("Describes the libraries and their functions."),
    command("function|load", -3, "7.0.0", "write denyoom noscript roams @scripting")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("[REPLACE] function-code")
        .summary("Adds a library."),
    command("function|restore", -3, "7.0.0", "write denyoom noscript roams @scripting")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("serialized-value [FLUSH|APPEND|REPLACE]")
        .summary("Adds the libraries in the output of FUNCTION DUMP."),
    command("function|stats", 2, "7.0.0", "noscript allow_busy @scripting")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .summary("Describes the running function and the engines."),
    command("script", -2, "2.6.0", "").summary("Manages the cache of Lua scripts."),
    command("script|debug", 3, "3.2.0", "noscript @scripting")
        .usage("(YES|SYNC|NO)")
        .summary("Chooses whether later scripts run in the debugger."),
    command("script|exists", -3, "2.6.0", "noscript roams @scripting")
        .tips("request_policy:all_shards response_policy:agg_logical_and")
        .usage("sha1...")
        .summary("Tells which of the scripts are cached."),
    command("script|flush", -2, "2.6.0", "noscript roams @scripting")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("[ASYNC|SYNC]")
        .summary("Empties the script cache."),
    command("script|help", 2, "5.0.0", "loading stale @scripting")
        .summary("Lists the subcommands."),
    command("script|kill", 2, "2.6.0", "noscript allow_busy @scripting")
        .tips("request_policy:all_shards response_policy:one_succeeded")
        .summary("Stops the running script, unless it has written."),
    command("script|load", 3, "2.6.0", "noscript stale roams @scripting")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("script")
        .summary("Caches a script without running it."),
    command("script|show", 3, "8.0.0", "noscript stale roams valkey_only @scripting")
        .usage("sha1")
        .summary("Gives the source of a cached script."),
];
