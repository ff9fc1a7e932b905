//! Cluster mode.

use crate::command::{Command, command};
use crate::keys::at;

const CHANGES: &str = "admin stale no_async_loading";

pub(super) const COMMANDS: &[Command] = &[
    command("asking", 1, "3.0.0", "fast @connection")
        .summary("Lets the next command use a slot that this node is importing."),
    command("cluster", -2, "3.0.0", "").summary("Inspects and changes the cluster."),
    command("cluster|addslots", -3, "3.0.0", CHANGES).usage("slot:int...").summary("Assigns free slots to this node."),
    command("cluster|addslotsrange", -4, "7.0.0", CHANGES).usage("(start-slot:int end-slot:int)...").summary("Assigns ranges of free slots to this node."),
    command("cluster|bumpepoch", 2, "3.0.0", CHANGES).tips("nondeterministic_output").summary("Gives this node the greatest config epoch, without a vote."),
    command("cluster|cancelslotmigrations", 2, "9.0.0", "admin stale no_async_loading valkey_only").summary("Cancels the migrations of slots away from this node."),
    command("cluster|count-failure-reports", 3, "3.0.0", "admin loading stale").tips("nondeterministic_output").usage("node-id").summary("Counts the primaries that report a node as failing."),
    command("cluster|countkeysinslot", 3, "3.0.0", "stale").usage("slot:int").summary("Counts the keys of a slot on this node."),
    command("cluster|delslots", -3, "3.0.0", CHANGES).usage("slot:int...").summary("Makes this node forget who owns some slots."),
    command("cluster|delslotsrange", -4, "7.0.0", CHANGES).usage("(start-slot:int end-slot:int)...").summary("Makes this node forget who owns some ranges of slots."),
    command("cluster|failover", -2, "3.0.0", CHANGES).usage("[FORCE|TAKEOVER]").summary("Makes this replica take the place of its primary."),
    command("cluster|flushslot", -3, "9.0.0", "write admin no_async_loading valkey_only @keyspace").usage("slot:int [ASYNC|SYNC]").summary("Deletes the keys of a slot."),
    command("cluster|flushslots", 2, "3.0.0", CHANGES).summary("Gives up all the slots of this node."),
    command("cluster|forget", 3, "3.0.0", CHANGES).usage("node-id").summary("Removes a node from the cluster."),
    command("cluster|getkeysinslot", 4, "3.0.0", "stale").tips("nondeterministic_output").usage("slot:int count:int").summary("Lists keys of a slot on this node."),
    command("cluster|getslotmigrations", 2, "9.0.0", "admin stale no_async_loading valkey_only").summary("Lists running and recent migrations of slots."),
    command("cluster|help", 2, "5.0.0", "loading stale").summary("Lists the subcommands."),
    command("cluster|info", 2, "3.0.0", "loading stale").tips("nondeterministic_output").summary("Reports the state of the cluster."),
    command("cluster|keyslot", 3, "3.0.0", "loading stale").usage("name").summary("Gives the slot of a key."),
    command("cluster|links", 2, "7.0.0", "loading stale").tips("nondeterministic_output").summary("Lists the connections of the bus."),
    command("cluster|meet", -4, "3.0.0", CHANGES).usage("ip port:int [cluster-bus-port:int]").summary("Introduces this node to another."),
    command("cluster|migrateslots", -4, "9.0.0", "admin stale no_async_loading valkey_only").usage("(SLOTSRANGE (start-slot:int end-slot:int)... NODE node-id)...").summary("Moves slots from this node to others, atomically."),
    command("cluster|migration", -4, "8.4.0", CHANGES).usage("(IMPORT (start-slot:int end-slot:int)...|CANCEL (ID task-id|ALL)|STATUS [ID task-id|ALL])").summary("Starts, cancels or reports atomic moves of slots to this node."),
    command("cluster|myid", 2, "3.0.0", "loading stale").summary("Gives the ID of this node."),
    command("cluster|myshardid", 2, "7.2.0", "loading stale").tips("nondeterministic_output").summary("Gives the ID of this node's shard."),
    command("cluster|nodes", 2, "3.0.0", "loading stale").tips("nondeterministic_output").summary("Lists the nodes, with their roles, health and slots."),
    command("cluster|replicas", 3, "5.0.0", "admin loading stale").tips("nondeterministic_output").usage("node-id").summary("Lists the replicas of a primary."),
    command("cluster|replicate", 3, "3.0.0", CHANGES).usage("node-id").summary("Makes this node a replica of a primary."),
    command("cluster|reset", -2, "3.0.0", "admin noscript stale").usage("[HARD|SOFT]").summary("Makes this node leave the cluster."),
    command("cluster|saveconfig", 2, "3.0.0", CHANGES).summary("Writes the cluster configuration file."),
    command("cluster|set-config-epoch", 3, "3.0.0", CHANGES).usage("config-epoch:int").summary("Sets the config epoch of a new node."),
    command("cluster|setslot", -4, "3.0.0", CHANGES).usage("slot:int (IMPORTING source-id|MIGRATING target-id|NODE node-id|STABLE)").summary("Begins or ends the move of a slot, key by key."),
    command("cluster|shards", 2, "7.0.0", "loading stale").tips("nondeterministic_output").summary("Lists the shards, with their slots and nodes."),
    command("cluster|slaves", 3, "3.0.0", "admin loading stale").tips("nondeterministic_output").usage("node-id").summary("Lists the replicas of a primary.")
        .deprecated("5.0.0", "CLUSTER REPLICAS"),
    command("cluster|slot-stats", -4, "8.2.0", "loading stale").tips("nondeterministic_output request_policy:all_shards").usage("(SLOTSRANGE start-slot:int end-slot:int|ORDERBY metric [LIMIT limit:int] [ASC|DESC])").summary("Reports the use of this node's slots."),
    command("cluster|slots", 2, "3.0.0", "loading stale").tips("nondeterministic_output").summary("Lists the ranges of slots, with the nodes that serve each.")
        .deprecated("7.0.0", "CLUSTER SHARDS"),
    command("cluster|syncslots", -3, "8.4.0", CHANGES).tips("nondeterministic_output").usage("step [argument]...").summary("Carries an atomic move of slots between two nodes."),
    command("clusterscan", -2, "9.1.0", "readonly valkey_only @keyspace")
        .keys(&[at(1, "not_key")])
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .usage("cursor [MATCH match-pattern:pattern] [COUNT count:int] [TYPE type] [SLOT slot:int]")
        .summary("Walks the keys of a whole cluster, a few at a time."),
    command("readonly", 1, "3.0.0", "loading stale fast @connection")
        .summary("Lets this connection read from a cluster replica."),
    command("readwrite", 1, "3.0.0", "loading stale fast @connection").summary("Undoes READONLY."),
];
