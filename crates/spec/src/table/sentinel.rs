//! What only a sentinel serves.

use crate::command::{Command, command};

pub(super) const COMMANDS: &[Command] = &[
    command("sentinel", -2, "2.8.4", "admin").summary("Inspects and steers a sentinel."),
    command("sentinel|ckquorum", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Says whether enough sentinels are up to fail a primary over."),
    command("sentinel|config", -4, "6.2.0", "admin")
        .usage("(SET (parameter value)...)|(GET parameter...)")
        .summary("Reads or changes the sentinel's own options."),
    command("sentinel|debug", -2, "7.0.0", "admin")
        .usage("[parameter value]...")
        .summary("Reads or changes the sentinel's timers."),
    command("sentinel|failover", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Fails a primary over now, without an election."),
    command("sentinel|flushconfig", 2, "2.8.4", "admin").summary("Writes the sentinel's file."),
    command("sentinel|get-master-addr-by-name", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Returns the address of the current primary."),
    command("sentinel|help", 2, "6.2.0", "loading stale").summary("Lists the subcommands."),
    command("sentinel|info-cache", -3, "3.2.0", "admin")
        .usage("nodename...")
        .summary("Returns the last INFO of each node."),
    command("sentinel|is-master-down-by-addr", 6, "2.8.4", "admin")
        .usage("ip port:int current-epoch:int runid")
        .summary("Says whether a primary seems down, and votes for a leader."),
    command("sentinel|master", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Describes a primary."),
    command("sentinel|masters", 2, "2.8.4", "admin").summary("Describes every primary."),
    command("sentinel|monitor", 6, "2.8.4", "admin")
        .usage("name ip port:int quorum:int")
        .summary("Starts to watch a primary."),
    command("sentinel|myid", 2, "6.2.0", "admin").summary("Returns the sentinel's ID."),
    command("sentinel|pending-scripts", 2, "2.8.4", "admin")
        .summary("Lists the scripts that are running or waiting."),
    command("sentinel|remove", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Stops watching a primary."),
    command("sentinel|replicas", 3, "5.0.0", "admin")
        .usage("master-name")
        .summary("Describes a primary's replicas."),
    command("sentinel|reset", 3, "2.8.4", "admin")
        .usage("pattern:pattern")
        .summary("Forgets the replicas and sentinels of the matching primaries."),
    command("sentinel|sentinels", 3, "2.8.4", "admin")
        .usage("master-name")
        .summary("Describes the other sentinels of a primary."),
    command("sentinel|set", -5, "2.8.4", "admin")
        .usage("master-name (option value)...")
        .summary("Changes how a primary is watched."),
    command("sentinel|simulate-failure", -3, "3.2.0", "admin")
        .usage("mode...")
        .summary("Makes the sentinel crash during its next failover."),
    command("sentinel|slaves", 3, "2.8.0", "admin")
        .usage("master-name")
        .deprecated("5.0.0", "`SENTINEL REPLICAS`")
        .summary("Describes a primary's replicas."),
];
