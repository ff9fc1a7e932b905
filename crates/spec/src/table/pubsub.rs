//! Publishing and subscribing.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("psubscribe", -2, "2.0.0", "denyoom pubsub noscript loading stale")
        .usage("pattern:pattern...")
        .summary("Subscribes to the channels that match patterns."),
    command("publish", 3, "2.0.0", "pubsub loading stale fast may_replicate")
        .usage("channel message")
        .summary("Sends a message to a channel's subscribers."),
    command("pubsub", -2, "2.8.0", "").summary("Inspects subscriptions."),
    command("pubsub|channels", -2, "2.8.0", "pubsub loading stale")
        .usage("[pattern:pattern]")
        .summary("Lists the channels that have subscribers."),
    command("pubsub|help", 2, "6.2.0", "loading stale").summary("Lists the subcommands."),
    command("pubsub|numpat", 2, "2.8.0", "pubsub loading stale")
        .summary("Counts the patterns that have subscribers."),
    command("pubsub|numsub", -2, "2.8.0", "pubsub loading stale")
        .usage("[channel]...")
        .summary("Counts the subscribers of channels."),
    command("pubsub|shardchannels", -2, "7.0.0", "pubsub loading stale")
        .usage("[pattern:pattern]")
        .summary("Lists the shard channels that have subscribers."),
    command("pubsub|shardnumsub", -2, "7.0.0", "pubsub loading stale")
        .usage("[shardchannel]...")
        .summary("Counts the subscribers of shard channels."),
    command("punsubscribe", -1, "2.0.0", "pubsub noscript loading stale")
        .usage("[pattern:pattern]...")
        .summary("Ends subscriptions to patterns."),
    command("spublish", 3, "7.0.0", "pubsub loading stale fast may_replicate")
        .keys(&[at(1, "not_key")])
        .usage("shardchannel message")
        .summary("Sends a message to a shard channel's subscribers."),
    command("ssubscribe", -2, "7.0.0", "denyoom pubsub noscript loading stale")
        .keys(&[at(1, "not_key").until(-1)])
        .usage("shardchannel...")
        .summary("Subscribes to shard channels."),
    command("subscribe", -2, "2.0.0", "denyoom pubsub noscript loading stale")
        .usage("channel...")
        .summary("Subscribes to channels."),
    command("sunsubscribe", -1, "7.0.0", "pubsub noscript loading stale")
        .keys(&[at(1, "not_key").until(-1)])
        .usage("[shardchannel]...")
        .summary("Ends subscriptions to shard channels."),
    command("unsubscribe", -1, "2.0.0", "pubsub noscript loading stale")
        .usage("[channel]...")
        .summary("Ends subscriptions to channels."),
];
