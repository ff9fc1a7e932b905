//! LATENCY.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use spec::CommandId;

use crate::dispatch::{Binding, Call, bind};
use crate::observe::{EventHistory, Sample};

pub const HANDLERS: &[Binding] = &[
    bind("latency|doctor", doctor),
    bind("latency|graph", graph),
    bind("latency|histogram", histogram),
    bind("latency|history", history),
    bind("latency|latest", latest),
    bind("latency|reset", reset),
];

fn latest(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let monitor = call.shared().observer.latency.lock();
    let replied = reply.array(monitor.events.len());
    for (event, history) in &monitor.events {
        let last = history.samples.back().expect("an event is listed from its first sample");
        reply.array(4);
        reply.bulk(event);
        reply.integer(last.at);
        reply.integer(last.millis as i64);
        reply.integer(history.worst_millis as i64);
    }
    Ok(replied)
}

fn history(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let monitor = call.shared().observer.latency.lock();
    let Some(history) = monitor.history(args.bytes()?) else { return Ok(reply.array(0)) };
    let replied = reply.array(history.samples.len());
    for sample in &history.samples {
        reply.array(2);
        reply.integer(sample.at);
        reply.integer(sample.millis as i64);
    }
    Ok(replied)
}

fn reset(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let events = &mut call.shared().observer.latency.lock().events;
    let before = events.len();
    events.retain(|event, _| !args.is_empty() && !args.rest().contains(&event.as_bytes()));
    Ok(reply.count(before - events.len()))
}

fn graph(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (event, now) = (args.bytes()?, call.db().now() / 1000);
    let monitor = call.shared().observer.latency.lock();
    let missing =
        || CommandError::new([b"ERR No samples available for event '", event, b"'"].concat());
    let history = monitor.history(event).ok_or_else(missing)?;
    Ok(reply.text(draw(&String::from_utf8_lossy(event), history, now)))
}

/// A bar for each sample, the oldest first.
fn draw(event: &str, history: &EventHistory, now: i64) -> String {
    const WIDTH: u64 = 56;
    let times = || history.samples.iter().map(|sample| sample.millis);
    let (high, low) = (times().max().unwrap_or(0), times().min().unwrap_or(0));
    let worst = history.worst_millis;
    let mut text =
        format!("{event} - high {high} ms, low {low} ms (all time high {worst} ms)\n{:-<80}\n", "");
    for Sample { at, millis } in &history.samples {
        let bar = "#".repeat((millis * WIDTH).div_ceil(high.max(1)) as usize);
        _ = writeln!(text, "{:>7}s ago {millis:>7} ms {bar}", now - at);
    }
    text
}

fn doctor(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let threshold = call.db().config().latency_monitor_threshold;
    let monitor = call.shared().observer.latency.lock();
    let mut text = match (monitor.events.is_empty(), threshold) {
        (true, 0) => "The latency monitor is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n".into(),
        (true, _) => format!("Nothing has taken {threshold} ms or longer.\n"),
        (false, _) => String::new(),
    };
    for (event, EventHistory { samples, worst_millis }) in &monitor.events {
        let mean = samples.iter().map(|sample| sample.millis).sum::<u64>() / samples.len() as u64;
        _ = writeln!(
            text,
            "{event}: spikes in {} seconds, of {mean} ms on average. The worst took {worst_millis} ms.",
            samples.len()
        );
        if let Some((_, advice)) = ADVICE.iter().find(|(name, _)| name == event) {
            _ = writeln!(text, "  {advice}");
        }
    }
    Ok(reply.text(text))
}

const ADVICE: [(&str, &str); 3] = [
    ("command", "SLOWLOG GET names them. Read large collections in parts, and use SCAN for KEYS."),
    (
        "fast-command",
        "These do little work, so a worker probably lost its core. Look for swapping, a CPU quota, or more `io-threads` than cores.",
    ),
    (
        "eviction-cycle",
        "Writes waited for room. Lower `maxmemory-eviction-tenacity`, or raise `maxmemory`.",
    ),
];

fn histogram(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let shared = call.shared();
    let named = args.rest().iter().filter_map(|name| spec::find(name));
    let mut seen = BTreeSet::new();
    let wanted: Vec<CommandId> = match args.is_empty() {
        true => spec::all().collect(),
        false => named
            .flat_map(|id| [id].into_iter().chain(id.subcommands()))
            .filter(|&id| seen.insert(id))
            .collect(),
    };
    let found =
        Vec::from_iter(wanted.into_iter().filter_map(|id| Some((id, shared.distribution(id)?))));
    let replied = reply.map(found.len());
    for (id, times) in found {
        // Steps come in order, so the last one in each doubling has its running total.
        let bound = |ticks| shared.ticker.nanos(ticks).div_ceil(1000).next_power_of_two();
        let mut buckets = BTreeMap::new();
        buckets.extend(times.steps().iter().map(|&(ticks, calls)| (bound(ticks), calls)));
        reply.bulk(id.command().name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(times.calls() as i64);
        reply.bulk("histogram_usec");
        reply.map(buckets.len());
        for (micros, calls) in buckets {
            reply.integer(micros as i64);
            reply.integer(calls as i64);
        }
    }
    Ok(replied)
}
