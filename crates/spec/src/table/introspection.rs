//! What the server reports about itself.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("command", -1, "2.8.13", "loading stale @connection")
        .tips("nondeterministic_output_order")
        .summary("Describes every command."),
    command("command|count", 2, "2.8.13", "loading stale @connection")
        .summary("Counts the commands."),
    command("command|docs", -2, "7.0.0", "loading stale @connection")
        .tips("nondeterministic_output_order")
        .usage("[command-name]...")
        .summary("Gives the documentation of the named commands, or of all."),
    command("command|getkeys", -3, "2.8.13", "loading stale @connection")
        .usage("command [arg]...")
        .summary("Picks out the keys of a command line."),
    command("command|getkeysandflags", -3, "7.0.0", "loading stale @connection")
        .usage("command [arg]...")
        .summary("Picks out the keys of a command line, with how each is used."),
    command("command|help", 2, "5.0.0", "loading stale @connection")
        .summary("Lists the subcommands."),
    command("command|info", -2, "2.8.13", "loading stale @connection")
        .tips("nondeterministic_output_order")
        .usage("[command-name]...")
        .summary("Describes the named commands, or all."),
    command("command|list", -2, "7.0.0", "loading stale @connection")
        .tips("nondeterministic_output_order")
        .usage("[FILTERBY (MODULE module-name|ACLCAT category|PATTERN pattern:pattern)]")
        .summary("Lists the names of commands."),
    command("commandlog", -2, "8.1.0", "valkey_only")
        .summary("Inspects the logs of slow commands, large requests and large replies."),
    command("commandlog|get", 4, "8.1.0", "admin loading stale valkey_only")
        .tips("request_policy:all_nodes nondeterministic_output")
        .usage("count:int (SLOW|LARGE-REQUEST|LARGE-REPLY)")
        .summary("Lists a log's latest entries: 10 by default, all for -1."),
    command("commandlog|help", 2, "8.1.0", "loading stale valkey_only")
        .summary("Lists the subcommands."),
    command("commandlog|len", 3, "8.1.0", "admin loading stale valkey_only")
        .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output")
        .usage("(SLOW|LARGE-REQUEST|LARGE-REPLY)")
        .summary("Counts a log's entries."),
    command("commandlog|reset", 3, "8.1.0", "admin loading stale valkey_only")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("(SLOW|LARGE-REQUEST|LARGE-REPLY)")
        .summary("Empties a log."),
    command("hotkeys", -2, "8.6.0", "").summary("Finds the keys that cost the most."),
    command("hotkeys|get", 2, "8.6.0", "admin noscript")
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .summary("Reports the costliest keys."),
    command("hotkeys|help", 2, "8.6.1", "loading stale").summary("Lists the subcommands."),
    command("hotkeys|reset", 2, "8.6.0", "admin noscript")
        .tips("request_policy:special")
        .summary("Drops what was measured."),
    command("hotkeys|start", -2, "8.6.0", "admin noscript")
        .tips("request_policy:special")
        .usage(
            "(METRICS count:int [CPU] [NET]) [COUNT k:int] [DURATION seconds:int] [SAMPLE \
             ratio:int] [SLOTS count:int slot:int...]",
        )
        .summary("Begins to measure keys."),
    command("hotkeys|stop", 2, "8.6.0", "admin noscript")
        .tips("request_policy:special")
        .summary("Stops measuring, and keeps the results."),
    command("info", -1, "1.0.0", "loading stale @dangerous")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .usage("[section]...")
        .summary("Reports the server's state and counters."),
    command("latency", -2, "2.8.13", "").summary("Inspects recorded delays."),
    command("latency|doctor", 2, "2.8.13", "admin noscript loading stale")
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
        .summary("Explains the recorded delays in prose."),
    command("latency|graph", 3, "2.8.13", "admin noscript loading stale")
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
        .usage("event")
        .summary("Draws an event's delays as text."),
    command("latency|help", 2, "2.8.13", "loading stale").summary("Lists the subcommands."),
    command("latency|histogram", -2, "7.0.0", "admin noscript loading stale")
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
        .usage("[command]...")
        .summary("Gives the distribution of commands' run times."),
    command("latency|history", 3, "2.8.13", "admin noscript loading stale")
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
        .usage("event")
        .summary("Lists an event's delays."),
    command("latency|latest", 2, "2.8.13", "admin noscript loading stale")
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
        .summary("Gives each event's latest and longest delay."),
    command("latency|reset", -2, "2.8.13", "admin noscript loading stale")
        .tips("request_policy:all_nodes response_policy:agg_sum")
        .usage("[event]...")
        .summary("Forgets the delays of the named events, or of all."),
    command("lolwut", -1, "5.0.0", "readonly fast")
        .usage("[VERSION version:int]")
        .summary("Shows a picture and the version."),
    command("memory", -2, "4.0.0", "").summary("Inspects the use of memory."),
    command("memory|doctor", 2, "4.0.0", "")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .summary("Explains memory problems in prose."),
    command("memory|help", 2, "4.0.0", "loading stale").summary("Lists the subcommands."),
    command("memory|malloc-stats", 2, "4.0.0", "")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .summary("Gives the allocator's own report."),
    command("memory|purge", 2, "4.0.0", "")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .summary("Returns unused pages to the operating system."),
    command("memory|stats", 2, "4.0.0", "")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .summary("Breaks down the memory in use."),
    command("memory|usage", -3, "4.0.0", "readonly")
        .keys(&[at(2, "RO")])
        .usage("key [SAMPLES count:int]")
        .summary("Estimates the bytes that a key and its value take."),
    command("monitor", 1, "1.0.0", "admin noscript loading stale")
        .summary("Streams every command that the server runs."),
    command("slowlog", -2, "2.2.12", "").summary("Inspects the log of slow commands."),
    command("slowlog|get", -2, "2.2.12", "admin loading stale")
        .tips("request_policy:all_nodes nondeterministic_output")
        .usage("[count:int]")
        .summary("Lists the latest entries: 10 by default, all for -1."),
    command("slowlog|help", 2, "6.2.0", "loading stale").summary("Lists the subcommands."),
    command("slowlog|len", 2, "2.2.12", "admin loading stale")
        .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output")
        .summary("Counts the entries."),
    command("slowlog|reset", 2, "2.2.12", "admin loading stale")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .summary("Empties the log."),
    command("time", 1, "2.6.0", "loading stale fast")
        .tips("nondeterministic_output")
        .summary("Gives the server's clock in seconds and microseconds."),
];
