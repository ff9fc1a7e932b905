//! HyperLogLog.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("pfadd", -2, "2.8.9", "write denyoom fast @hyperloglog")
        .keys(&[at(1, "RW insert")])
        .usage("key [element]...")
        .summary("Adds elements to a HyperLogLog."),
    command("pfcount", -2, "2.8.9", "readonly may_replicate @hyperloglog")
        .keys(&[at(1, "RW access").until(-1)])
        .usage("key...")
        .summary("Estimates how many distinct elements HyperLogLogs have seen."),
    command("pfdebug", 3, "2.8.9", "write denyoom admin syscmd @hyperloglog")
        .keys(&[at(2, "RW access")])
        .usage("subcommand key")
        .summary("Inspects or converts a HyperLogLog's encoding."),
    command("pfmerge", -2, "2.8.9", "write denyoom @hyperloglog")
        .keys(&[at(1, "RW access insert"), at(2, "RO access").until(-1)])
        .usage("destkey:key [sourcekey:key]...")
        .summary("Merges HyperLogLogs into one."),
    command("pfselftest", 1, "2.8.9", "admin syscmd @hyperloglog")
        .summary("Checks the HyperLogLog implementation."),
];
