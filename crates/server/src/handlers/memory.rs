//! MEMORY's subcommands about the whole server.

use collections::heap;
use commands::{Args, Outcome};
use resp::Reply;

use crate::allocator;
use crate::dispatch::{Binding, Call, Locking, bind};
use crate::info::memory::{MemoryUse, human};
use crate::info::take_survey;

pub const HANDLERS: &[Binding] = &[
    bind("memory|doctor", doctor).locking(Locking::Roam),
    bind("memory|malloc-stats", |_, _, reply| Ok(reply.text(allocator::report()))),
    bind("memory|purge", purge),
    bind("memory|stats", stats).locking(Locking::Roam),
];

fn purge(_: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    heap::release_thread_cache();
    heap::release_idle_pages(heap::Release::All, 0);
    allocator::purge();
    Ok(reply.ok())
}

fn stats(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let survey = take_survey(call);
    let memory = MemoryUse::measure(call.shared(), &survey);
    let keys: usize = survey.databases.values().map(|census| census.keys).sum();
    let mut integers = Vec::from(
        [
            ("peak.allocated", memory.peak.bytes),
            ("total.allocated", memory.used),
            ("startup.allocated", memory.startup),
            ("clients.normal", memory.clients),
            ("overhead.total", memory.overhead),
            ("keys.count", keys),
            ("keys.bytes-per-key", memory.net().checked_div(keys).unwrap_or(0)),
            ("dataset.bytes", memory.dataset()),
            ("heap.held", memory.heap_held),
            ("heap.wasted", memory.heap_wasted),
        ]
        .map(|(name, number)| (name, number as i64)),
    );
    let mut doubles = vec![
        ("dataset.percentage", memory.dataset_percent()),
        ("peak.percentage", memory.peak_percent()),
    ];
    if let Some((ratio, bytes)) = memory.fragmentation() {
        doubles.push(("fragmentation", ratio));
        integers.push(("fragmentation.bytes", bytes));
    }

    let replied = reply.map(integers.len() + doubles.len() + survey.table_bytes.len());
    for (name, number) in integers {
        reply.bulk(name);
        reply.integer(number);
    }
    for (name, number) in doubles {
        reply.bulk(name);
        reply.double(number);
    }
    for (database, &bytes) in &survey.table_bytes {
        reply.bulk(format!("db.{database}"));
        reply.map(2);
        reply.bulk("overhead.hashtable.main");
        reply.count(bytes);
        // Deadlines live in the entries.
        reply.bulk("overhead.hashtable.expires");
        reply.count(0);
    }
    Ok(replied)
}

fn doctor(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    /// A smaller excess is what any idle server has.
    const NOTABLE: usize = 32 << 20;

    let survey = take_survey(call);
    let memory = MemoryUse::measure(call.shared(), &survey);
    let beyond_used = |bytes: usize| bytes.saturating_sub(memory.used);
    let findings = [
        (
            beyond_used(memory.peak.bytes),
            "more was in use at the peak. Leave room for that, or set `maxmemory`",
        ),
        (
            memory.heap_wasted,
            "lies in holes that deleted values left. Compaction returns it in the background",
        ),
        (
            beyond_used(memory.resident.unwrap_or(0)),
            "more is resident than is in use. MEMORY PURGE returns the free pages",
        ),
        (
            memory.clients,
            "is in clients' buffers. CLIENT LIST shows whose, and `maxmemory-clients` bounds it",
        ),
    ];
    let notable = findings.iter().filter(|(bytes, _)| *bytes > NOTABLE.max(memory.used / 3));
    let lines: String = notable
        .map(|(bytes, finding)| format!("- {} {finding}.\n", human(*bytes as u64)))
        .collect();
    let verdict = if lines.is_empty() { "Nothing looks wrong.\n" } else { &lines };
    Ok(reply.text(format!("{} is in use.\n{verdict}", human(memory.used as u64))))
}
