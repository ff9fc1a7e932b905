//! Streams. Every message is pending in the group `busy`, `fresh` has read none, and `tail` only
//! reads new ones.

use super::collections::{COPY, DEL, DUMP, RESTORE};
use super::{Data, time};

const XADD: &str = "XADD <k> * sensor 1234 reading <v>";
const CLAIM: &str = "XCLAIM <k> busy worker 0 <id> FORCE JUSTID";

#[rustfmt::skip]
pub const DATA: &[Data] = &[Data {
    name: "streams",
    create: "",
    fill: "(( XADD <k> <id> sensor 1234 reading <v> ; ))",
    finish: "XGROUP CREATE <k> busy 0 ; XGROUP CREATE <k> fresh 0 ; XGROUP CREATE <k> tail $ ; \
             XREADGROUP GROUP busy worker STREAMS <k> >",
    is_shuffled: false,
    size: "XLEN <k>",
    workloads: &[
        time("XACK <k> busy <id>").undo(CLAIM),
        time("XAUTOCLAIM <k> busy worker 0 <id> COUNT 1"),
        time("XCFGSET <k> IDMP-MAXSIZE 100"),
        time("XCLAIM <k> busy worker 0 <id>"),
        time("XGROUP CREATE <k> <x> $").undo("XGROUP DESTROY <k> <x>"),
        time("XGROUP CREATECONSUMER <k> busy <x>").undo("XGROUP DELCONSUMER <k> busy <x>"),
        time("XGROUP DELCONSUMER <k> busy <x>").after("XGROUP CREATECONSUMER <k> busy <x>").or_blank(),
        time("XGROUP DESTROY <k> <x>").after("XGROUP CREATE <k> <x> $"),
        time("XGROUP SETID <k> fresh 0"),
        time("XINFO CONSUMERS <k> busy").or_blank(),
        time("XINFO GROUPS <k>").or_blank(),
        time("XINFO STREAM <k>"),
        time("XLEN <k>"),
        time("XNACK <k> busy FAIL IDS 1 <id>").undo(CLAIM),
        time("XPENDING <k> busy"),
        time("XPENDING <k> busy <id@0> + 10").named("range"),
        time("XRANGE <k> <id@0> + COUNT 10"),
        time("XREAD COUNT 1 STREAMS <k> <id@0>"),
        time("XREADGROUP GROUP fresh worker COUNT 1 STREAMS <k> >")
            .undo("XACK <k> fresh <id^> ; XGROUP SETID <k> fresh 0"),
        time("XREVRANGE <k> <id@9> - COUNT 10"),
        time("XSETID <k> 1750000000000-0"),
        COPY.named("stream"), DEL.named("stream"), DUMP.named("stream"), RESTORE.named("stream"),
        time("XIDMPRECORD <k> producer <m> <id>"),
        time("XACKDEL <k> tail IDS 1 <reply>")
            .after("XADD <k> * sensor 1234 reading <v> ; XREADGROUP GROUP tail worker STREAMS <k> >"),
        time("XDEL <k> <reply>").after(XADD),
        time("XDELEX <k> IDS 1 <reply>").after(XADD),
        // Requests on different connections may pass each other, and then one trims for both.
        time("XTRIM <k> MAXLEN <i$>").undo(XADD).or_blank(),
        time(XADD).undo("XTRIM <k> MAXLEN <n>"),
        time("XADD <k> MAXLEN <n> * sensor 1234 reading <v>").named("capped"),
    ],
}];
