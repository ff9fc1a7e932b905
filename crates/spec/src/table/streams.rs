//! Streams and consumer groups.

use crate::command::{Command, command};
use crate::keys::{Finder, after, at};

pub(super) const COMMANDS: &[Command] = &[
    command("xack", -4, "5.0.0", "write fast @stream")
        .keys(&[at(1, "RW update")])
        .usage("key group id...")
        .summary("Marks entries as processed by a group."),
    command("xackdel", -6, "8.2.0", "write fast @stream")
        .keys(&[at(1, "RW update delete")])
        .usage("key group [KEEPREF|DELREF|ACKED] (IDS numids:int id...)")
        .summary("Marks entries as processed by a group, and deletes them."),
    command("xadd", -5, "5.0.0", "write denyoom fast @stream")
        .keys(&[at(1, "RW update")])
        .tips("nondeterministic_output")
        .usage(
            "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO pid|IDMP pid iid] [(MAXLEN|MINID) \
             [=|~] threshold [LIMIT count:int]] (*|id) (field value)...",
        )
        .summary("Appends an entry, and can trim the stream."),
    command("xautoclaim", -6, "6.2.0", "write fast @stream")
        .keys(&[at(1, "RW delete")])
        .tips("nondeterministic_output")
        .usage("key group consumer min-idle-time start [COUNT count:int] [JUSTID]")
        .summary("Hands entries that have been pending too long to a consumer."),
    command("xcfgset", -2, "8.6.0", "write fast @stream")
        .keys(&[at(1, "RW update")])
        .usage("key [IDMP-DURATION idmp-duration:int] [IDMP-MAXSIZE idmp-maxsize:int]")
        .summary("Sets how a stream remembers idempotent appends."),
    command("xclaim", -6, "5.0.0", "write fast @stream")
        .keys(&[at(1, "RW update")])
        .tips("nondeterministic_output")
        .usage(
            "key group consumer min-idle-time id... [IDLE ms:int] [TIME \
             unix-time-milliseconds:time] [RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID \
             lastid]",
        )
        .summary("Hands the given pending entries to a consumer."),
    command("xdel", -3, "5.0.0", "write fast @stream")
        .keys(&[at(1, "RW delete")])
        .usage("key id...")
        .summary("Deletes entries."),
    command("xdelex", -5, "8.2.0", "write fast @stream")
        .keys(&[at(1, "RW delete")])
        .usage("key [KEEPREF|DELREF|ACKED] (IDS numids:int id...)")
        .summary("Deletes entries, with a choice about groups that still refer to them."),
    command("xgroup", -2, "5.0.0", "").summary("Manages consumer groups."),
    command("xgroup|create", -5, "5.0.0", "write denyoom @stream")
        .keys(&[at(2, "RW insert")])
        .usage("key group (id|$) [MKSTREAM] [ENTRIESREAD entries-read:int]")
        .summary("Adds a group that reads after the given ID."),
    command("xgroup|createconsumer", 5, "6.2.0", "write denyoom @stream")
        .keys(&[at(2, "RW insert")])
        .usage("key group consumer")
        .summary("Adds a consumer to a group."),
    command("xgroup|delconsumer", 5, "5.0.0", "write @stream")
        .keys(&[at(2, "RW delete")])
        .usage("key group consumer")
        .summary("Removes a consumer and its pending entries."),
    command("xgroup|destroy", 4, "5.0.0", "write @stream")
        .keys(&[at(2, "RW delete")])
        .usage("key group")
        .summary("Removes a group."),
    command("xgroup|help", 2, "5.0.0", "loading stale @stream").summary("Lists the subcommands."),
    command("xgroup|setid", -5, "5.0.0", "write @stream")
        .keys(&[at(2, "RW update")])
        .usage("key group (id|$) [ENTRIESREAD entries-read:int]")
        .summary("Makes a group read after the given ID."),
    command("xidmprecord", 5, "8.6.2", "write denyoom fast @stream")
        .keys(&[at(1, "RW update")])
        .usage("key pid iid stream-id")
        .summary("Records an idempotent append, when a stream is rebuilt from a log."),
    command("xinfo", -2, "5.0.0", "").summary("Inspects streams."),
    command("xinfo|consumers", 4, "5.0.0", "readonly @stream")
        .keys(&[at(2, "RO access")])
        .tips("nondeterministic_output")
        .usage("key group")
        .summary("Describes a group's consumers."),
    command("xinfo|groups", 3, "5.0.0", "readonly @stream")
        .keys(&[at(2, "RO access")])
        .usage("key")
        .summary("Describes a stream's groups."),
    command("xinfo|help", 2, "5.0.0", "loading stale @stream").summary("Lists the subcommands."),
    command("xinfo|stream", -3, "5.0.0", "readonly @stream")
        .keys(&[at(2, "RO access")])
        .usage("key [FULL [COUNT count:int]]")
        .summary("Describes a stream."),
    command("xlen", 2, "5.0.0", "readonly fast @stream")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Counts a stream's entries."),
    command("xnack", -7, "8.8.0", "write fast @stream")
        .keys(&[at(1, "RW update")])
        .usage(
            "key group (SILENT|FAIL|FATAL) (IDS numids:int id...) [RETRYCOUNT count:int] [FORCE]",
        )
        .summary("Gives pending entries back to their group, unprocessed."),
    command("xpending", -3, "5.0.0", "readonly @stream")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key group [[IDLE min-idle-time:int] start end count:int [consumer]]")
        .summary("Describes the entries that a group has read but not acknowledged."),
    command("xrange", -4, "5.0.0", "readonly @stream")
        .keys(&[at(1, "RO access")])
        .usage("key start end [COUNT count:int]")
        .summary("Lists the entries between two IDs."),
    command("xread", -4, "5.0.0", "readonly blocking @stream")
        .keys(&[after("STREAMS", 1, "RO access").first_half()])
        .finder(Finder::Streams)
        .usage("[COUNT count:int] [BLOCK milliseconds:int] (STREAMS key... id...)")
        .summary("Reads the entries after given IDs, and can wait for some."),
    command("xreadgroup", -7, "5.0.0", "write blocking @stream")
        .keys(&[after("STREAMS", 4, "RO access").first_half()])
        .finder(Finder::Streams)
        .usage(
            "(GROUP group consumer) [COUNT count:int] [BLOCK milliseconds:int] [CLAIM \
             min-idle-time:int] [NOACK] (STREAMS key... id...)",
        )
        .summary("Reads entries as a group's consumer, and can wait for some."),
    command("xrevrange", -4, "5.0.0", "readonly @stream")
        .keys(&[at(1, "RO access")])
        .usage("key end start [COUNT count:int]")
        .summary("Lists the entries between two IDs, newest first."),
    command("xsetid", -3, "5.0.0", "write denyoom fast @stream")
        .keys(&[at(1, "RW update")])
        .usage("key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]")
        .summary("Sets a stream's last ID and counters."),
    command("xtrim", -4, "5.0.0", "write @stream")
        .keys(&[at(1, "RW delete")])
        .tips("nondeterministic_output")
        .usage("key ((MAXLEN|MINID) [=|~] threshold [LIMIT count:int] [KEEPREF|DELREF|ACKED])")
        .summary("Deletes a stream's oldest entries."),
];
