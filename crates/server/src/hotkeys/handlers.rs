//! HOTKEYS START, STOP, GET and RESET, and INFO's section.

use std::sync::Arc;

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use spec::SLOT_COUNT;
use topology::cluster::SlotSet;

use super::ranking::Ranking;
use super::{Cost, Plan, Reading, Session, Tally};
use crate::dispatch::{Binding, Call, bind};
use crate::info::Page;
use crate::shared::Gates;

pub const HANDLERS: &[Binding] = &[
    bind("hotkeys|get", get),
    bind("hotkeys|reset", reset),
    bind("hotkeys|start", start),
    bind("hotkeys|stop", stop),
];

const fn refusal<T>(message: &'static str) -> Result<T, CommandError> {
    Err(CommandError::fixed(message))
}

fn start(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (shared, db) = (call.shared(), &call.worker.db);
    let mut session = shared.hot_keys.session.lock();
    if session.as_ref().is_some_and(Session::is_running) {
        return refusal("ERR hotkey tracking session already in progress");
    }
    let plan = Arc::new(parse_plan(args, db.config().cluster_enabled)?);
    shared.hot_keys.clear(Some(&plan));
    *session = Some(Session { plan, start: Reading::take(db.now()), end: None });
    shared.set_gates(Gates::HOT_KEYS, true);
    Ok(reply.ok())
}

fn parse_plan(mut args: Args, is_cluster: bool) -> Result<Plan, CommandError> {
    let (ranks_time, ranks_traffic) = parse_metrics(&mut args)?;
    let mut plan = Plan {
        ranks_time,
        ranks_traffic,
        count: 10,
        duration_ms: None,
        sample_ratio: 1,
        slots: None,
    };
    while let Some(option) = args.keyword() {
        if args.is_empty() {
            return Err(CommandError::SYNTAX);
        }
        let mut up_to = |most, error| args.integer_or(1..=most, CommandError::fixed(error));
        match &*option {
            b"COUNT" => plan.count = up_to(64, "ERR COUNT must be between 1 and 64")? as usize,
            b"DURATION" => {
                let seconds = up_to(1_000_000, "ERR DURATION must be between 1 and 1000000")?;
                plan.duration_ms = Some(seconds * 1000);
            }
            b"SAMPLE" => {
                let ratio = up_to(i32::MAX.into(), "ERR SAMPLE ratio must be positive")?;
                plan.sample_ratio = ratio as u32;
            }
            b"SLOTS" if !is_cluster => {
                return refusal("ERR SLOTS parameter cannot be used in non-cluster mode");
            }
            b"SLOTS" if plan.slots.is_some() => {
                return refusal("ERR SLOTS parameter already specified");
            }
            b"SLOTS" => plan.slots = Some(parse_slots(&mut args)?),
            _ => return Err(CommandError::SYNTAX),
        }
    }
    Ok(plan)
}

/// Whether CPU and NET are named.
fn parse_metrics(args: &mut Args) -> Result<(bool, bool), CommandError> {
    if args.len() < 2 || !args.eat("METRICS") {
        return refusal("ERR METRICS parameter is required");
    }
    let bad_count = CommandError::fixed("ERR METRICS count must be > 0 and <= 2");
    let count = args.integer_or(1..=2, bad_count)?;
    let Some(names) = args.take(count as usize) else {
        return refusal("ERR METRICS count does not match number of metric types provided");
    };
    let times = |metric: &[u8]| names.iter().filter(|it| it.eq_ignore_ascii_case(metric)).count();
    match (times(b"CPU"), times(b"NET")) {
        (2, _) => refusal("ERR METRICS CPU defined more than once!"),
        (_, 2) => refusal("ERR METRICS NET defined more than once!"),
        (0, 0) => refusal("ERR METRICS no valid metrics passed. Supported: CPU|NET"),
        (cpu, net) => Ok((cpu > 0, net > 0)),
    }
}

fn parse_slots(args: &mut Args) -> Result<SlotSet, CommandError> {
    let bad_count = CommandError::fixed("ERR SLOTS count must be between 1 and 16384");
    let count = args.integer_or(1..=SLOT_COUNT as i64, bad_count)?;
    if args.len() < count as usize {
        return refusal("ERR not enough slot numbers provided");
    }
    let mut slots = SlotSet::EMPTY;
    for _ in 0..count {
        let bad_slot = CommandError::fixed("ERR Invalid or out of range slot");
        if !slots.insert(args.integer_or(0..=SLOT_COUNT as i64 - 1, bad_slot)? as u16) {
            return refusal("ERR duplicate slot number");
        }
    }
    Ok(slots)
}

fn stop(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let stopped = call.shared().stop_hot_keys_if(call.worker.db.now(), |_| true);
    Ok(if stopped { reply.ok() } else { reply.null() })
}

fn reset(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let hot_keys = &call.shared().hot_keys;
    let mut session = hot_keys.session.lock();
    if session.as_ref().is_some_and(Session::is_running) {
        return refusal("ERR hotkey tracking session in progress, stop tracking first");
    }
    *session = None;
    hot_keys.clear(None);
    Ok(reply.ok())
}

fn get(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let shared = call.shared();
    let session = shared.hot_keys.session.lock();
    let Some(session @ Session { plan, start, end }) = &*session else { return Ok(reply.null()) };
    let end = end.unwrap_or_else(|| Reading::take(call.worker.db.now()));
    let tallies = Vec::from_iter(shared.hot_keys.desks.iter().map(|desk| desk.0.lock()));
    let micros = |ticks| shared.ticker.nanos(ticks) / 1000;
    let total = |pick: fn(&Tally) -> Cost| {
        let mut sum = Cost::default();
        tallies.iter().for_each(|tally| sum += pick(tally));
        sum
    };
    let (all, in_slots, sampled) =
        (total(|it| it.all), total(|it| it.in_slots), total(|it| it.sampled));
    let [system_ms, user_ms] =
        [0, 1].map(|at| end.cpu[at].saturating_sub(start.cpu[at]).as_millis() as u64);
    let selects = plan.slots.is_some();
    let samples = selects && plan.sample_ratio > 1;
    let figures = [
        (samples, "sampled-commands-selected-slots-us", micros(sampled.ticks)),
        (selects, "all-commands-selected-slots-us", micros(in_slots.ticks)),
        (true, "all-commands-all-slots-us", micros(all.ticks)),
        (samples, "net-bytes-sampled-commands-selected-slots", sampled.bytes),
        (selects, "net-bytes-all-commands-selected-slots", in_slots.bytes),
        (true, "net-bytes-all-commands-all-slots", all.bytes),
        (true, "collection-start-time-unix-ms", start.unix_ms as u64),
        (true, "collection-duration-ms", (end.unix_ms - start.unix_ms).max(0) as u64),
        (plan.ranks_time, "total-cpu-time-user-ms", user_ms),
        (plan.ranks_time, "total-cpu-time-sys-ms", system_ms),
        (plan.ranks_traffic, "total-net-bytes", all.bytes),
    ];
    let figures = Vec::from_iter(figures.iter().filter(|(is_shown, ..)| *is_shown));

    // One report for each node that was asked, so that a proxy can join several.
    let replied = reply.array(1);
    reply.map(3 + figures.len() + usize::from(plan.ranks_time) + usize::from(plan.ranks_traffic));
    reply.bulk("tracking-active");
    reply.flag(session.is_running());
    reply.bulk("sample-ratio");
    reply.integer(plan.sample_ratio.into());
    reply.bulk("selected-slots");
    write_slots(plan.slots.as_ref(), reply);
    for (_, name, figure) in figures {
        reply.bulk(name);
        reply.integer(*figure as i64);
    }
    if plan.ranks_time {
        let top = Ranking::top(tallies.iter().map(|tally| &tally.by_ticks), plan.count);
        write_ranking("by-cpu-time-us", &top, micros, reply);
    }
    if plan.ranks_traffic {
        let top = Ranking::top(tallies.iter().map(|tally| &tally.by_bytes), plan.count);
        write_ranking("by-net-bytes", &top, |bytes| bytes, reply);
    }
    Ok(replied)
}

fn write_slots(slots: Option<&SlotSet>, reply: &mut Reply) {
    let ranges = slots.map_or(vec![0..=SLOT_COUNT as u16 - 1], |slots| slots.ranges().collect());
    reply.array(ranges.len());
    for range in ranges {
        let ends = [*range.start(), *range.end()];
        let ends = &ends[usize::from(ends[0] == ends[1])..];
        reply.array(ends.len());
        ends.iter().for_each(|&slot| _ = reply.integer(slot.into()));
    }
}

fn write_ranking(
    name: &str,
    top: &[(&[u8], u64)],
    in_units: impl Fn(u64) -> u64,
    reply: &mut Reply,
) {
    reply.bulk(name);
    reply.array(2 * top.len());
    for &(key, cost) in top {
        reply.bulk(key);
        reply.integer(in_units(cost) as i64);
    }
}

pub fn info(page: &mut Page) {
    let shared = page.shared;
    if let Some(session) = &*shared.hot_keys.session.lock() {
        let ticks = shared.hot_keys.desks.iter().map(|desk| desk.0.lock().own_ticks).sum();
        page.field("hotkeys-tracking-active", u8::from(session.is_running()));
        page.field("hotkeys-cmd-cpu-time", shared.ticker.nanos(ticks) / 1_000_000);
    }
}
