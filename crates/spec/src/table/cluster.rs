//! Cluster mode.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("asking", 1, "3.0.0", "fast @connection")
        .summary("Lets the next command use a slot that this node is importing."),
    command("cluster", -2, "3.0.0", "").summary("Inspects and changes the cluster."),
    command("clusterscan", -2, "9.1.0", "readonly valkey_only @keyspace")
        .keys(&[at(1, "not_key")])
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .usage("cursor [MATCH match-pattern:pattern] [COUNT count:int] [TYPE type] [SLOT slot:int]")
        .summary("Walks the keys of a whole cluster, a few at a time."),
    command("readonly", 1, "3.0.0", "loading stale fast @connection")
        .summary("Lets this connection read from a cluster replica."),
    command("readwrite", 1, "3.0.0", "loading stale fast @connection").summary("Undoes READONLY."),
];
