//! Leases, tags, fenced locks and rate limits, which only larder has.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("cl.throttle", -5, "0.1.0", "write denyoom fast @ratelimit")
        .keys(&[at(1, "RW access update")])
        .usage("key max-burst:int count:int period:int [quantity:int]")
        .summary("RATE.TAKE with the arguments and the reply of redis-cell."),
    command("fence.extend", 5, "0.1.0", "write fast @lock")
        .keys(&[at(1, "RW update")])
        .usage("key token:int (PX milliseconds:int)")
        .summary("Gives a lock that is still held a new time to live."),
    command("fence.info", 2, "0.1.0", "readonly fast @lock")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Reads a lock's owner, token and time to live."),
    command("fence.lock", -5, "0.1.0", "write denyoom blocking fast @lock")
        .keys(&[at(1, "RW access insert update")])
        .usage("key owner (PX milliseconds:int) [WAIT timeout:int]")
        .summary("Takes a lock, with a token above all that the key has had."),
    command("fence.unlock", 3, "0.1.0", "write fast @lock")
        .keys(&[at(1, "RW delete")])
        .usage("key token:int")
        .summary("Frees a lock if it is still held under the token."),
    command("lease.drop", -2, "0.1.0", "write all_shards @invalidate @dangerous")
        .usage("pattern...")
        .summary("Revokes the leases, absences and stale values of the keys that match."),
    command("lease.get", -2, "0.1.0", "write blocking fast @cache")
        .keys(&[at(1, "RW access insert")])
        .usage("key [PX lease:int] [WAIT timeout:int] [STALE] [REFRESH milliseconds:int]")
        .summary("Reads a cached value, or grants one caller the lease to fill it."),
    command("lease.inval", -2, "0.1.0", "write fast @cache")
        .keys(&[at(1, "RW delete")])
        .usage("key [STALE keep:int] [HOLD milliseconds:int]")
        .summary("Deletes a value, and can keep it as stale or hold off the next fill."),
    command("lease.release", 3, "0.1.0", "write fast @cache")
        .keys(&[at(1, "RW update")])
        .usage("key token")
        .summary("Gives up a lease without storing anything."),
    command("lease.set", -6, "0.1.0", "write denyoom @cache")
        .keys(&[at(1, "OW update")])
        .usage(
            "key token ((VALUE value)|EMPTY) (PX milliseconds:int) [JITTER percent:int] \
             [TAGS numtags:int tag...]",
        )
        .summary("Stores a value or its absence, unless the lease has been revoked."),
    command("rate.take", -5, "0.1.0", "write denyoom fast @ratelimit")
        .keys(&[at(1, "RW access update")])
        .usage("key capacity:int count:int period:int [COST cost:int] [PEEK]")
        .summary("Takes from a rate limit, or says when to try again."),
    command("tag.add", -3, "0.1.0", "write denyoom fast @cache")
        .keys(&[at(1, "RW update")])
        .usage("key tag...")
        .summary("Adds tags to a key of any type."),
    command(
        "tag.apply",
        -2,
        "0.1.0",
        "write admin noscript no_multi syscmd all_shards @invalidate",
    )
    .usage("tag...")
    .summary("One node's part of a cluster's TAG.INVAL."),
    command("tag.inval", -2, "0.1.0", "write all_shards @invalidate @dangerous")
        .usage("tag...")
        .summary("Removes every key that has one of the tags, in constant time."),
    command("tag.list", 2, "0.1.0", "readonly fast @cache")
        .keys(&[at(1, "RO access")])
        .usage("key")
        .summary("Lists a key's tags."),
];
