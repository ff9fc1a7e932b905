//! CLUSTER SLOT-STATS, and the counting that `cluster-slot-stats-enabled` turns on.

use std::cmp::Reverse;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use commands::{Args, CommandError, Outcome};
use config::SlotMetrics;
use resp::Reply;
use topology::cluster::SLOT_COUNT;

use super::all_slots;
use crate::cluster::parse_slot;
use crate::dispatch::{Call, Context, Route};
use crate::hotkeys::request_bytes;
use crate::shared::{Gates, Shared};

/// Allocated when counting first begins.
#[derive(Default)]
pub struct SlotStats(OnceLock<Box<[Counts]>>);

#[derive(Default)]
struct Counts {
    ticks: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

impl SlotStats {
    fn of(&self, slot: u16) -> &Counts {
        &self.0.get_or_init(|| all_slots().map(|_| Counts::default()).collect())[usize::from(slot)]
    }

    pub fn reset_all(&self) {
        self.reset(all_slots());
    }

    pub(super) fn reset(&self, slots: impl Iterator<Item = u16>) {
        for Counts { ticks, bytes_in, bytes_out } in
            slots.filter_map(|slot| self.0.get()?.get(usize::from(slot)))
        {
            [ticks, bytes_in, bytes_out].iter().for_each(|count| count.store(0, Relaxed));
        }
    }
}

impl Shared {
    /// Follows the configuration.
    pub fn review_slot_stats(&self) {
        let SlotMetrics { cpu, net, .. } = self.keyspace.config().cluster_slot_stats_enabled;
        self.set_gates(Gates::SLOT_STATS, self.cluster.is_some() && (cpu || net));
    }
}

impl Call<'_> {
    /// A script counts as a whole, and a transaction by its commands.
    pub fn count_slot_use(&self, route: &Route, args: &[&[u8]], started: u64, reply_bytes: usize) {
        let mut first = None;
        route.keys(args, |key| _ = first.get_or_insert(key));
        let Some(key) = first.filter(|_| self.context != Context::Script) else { return };
        let counts = self.shared().slot_stats.of(spec::slot(key));
        counts.ticks.fetch_add(self.shared().ticker.now().saturating_sub(started), Relaxed);
        counts.bytes_in.fetch_add(request_bytes(args) as u64, Relaxed);
        counts.bytes_out.fetch_add(reply_bytes as u64, Relaxed);
    }
}

type Metric = (&'static str, fn(&Call, u16) -> u64);

fn metrics(enabled: SlotMetrics) -> Vec<Metric> {
    let all: [(bool, Metric); 5] = [
        (true, ("key-count", |call, slot| call.worker.db.slot_size(slot) as u64)),
        (enabled.memory, ("memory-bytes", |call, slot| call.worker.db.slot_bytes(slot) as u64)),
        (
            enabled.cpu,
            ("cpu-usec", |call, slot| {
                call.shared().ticker.nanos(call.shared().slot_stats.of(slot).ticks.load(Relaxed))
                    / 1000
            }),
        ),
        (
            enabled.net,
            ("network-bytes-in", |call, slot| {
                call.shared().slot_stats.of(slot).bytes_in.load(Relaxed)
            }),
        ),
        (
            enabled.net,
            ("network-bytes-out", |call, slot| {
                call.shared().slot_stats.of(slot).bytes_out.load(Relaxed)
            }),
        ),
    ];
    all.into_iter().filter_map(|(is_on, metric)| is_on.then_some(metric)).collect()
}

pub fn slot_stats(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (routing, metrics) =
        (call.shared().routing()?, metrics(call.db().config().cluster_slot_stats_enabled));
    let mut slots = Vec::from_iter(routing.shard_slots().iter());
    match (args.keyword().as_deref(), args.rest()) {
        (Some(b"SLOTSRANGE"), [first, last]) => {
            let (first, last) = (parse_slot(first)?, parse_slot(last)?);
            if first > last {
                return Err(CommandError::new(format!(
                    "ERR Start slot number {first} is greater than end slot number {last}"
                )));
            }
            slots.retain(|slot| (first..=last).contains(slot));
        }
        (Some(b"ORDERBY"), _) => {
            let wanted = args.bytes()?;
            let metric =
                metrics.iter().find(|(name, _)| wanted.eq_ignore_ascii_case(name.as_bytes()));
            let (_, measure) =
                metric.ok_or(CommandError::fixed("ERR Unrecognized sort metric for ORDERBY."))?;
            let (limit, ascends) = parse_order(args)?;
            match ascends {
                true => slots.sort_by_cached_key(|&slot| measure(call, slot)),
                false => slots.sort_by_cached_key(|&slot| Reverse(measure(call, slot))),
            }
            slots.truncate(limit);
        }
        _ => return Err(CommandError::subcommand_syntax(args.all())),
    }
    let replied = reply.array(slots.len());
    for slot in slots {
        reply.array(2);
        reply.count(slot.into());
        reply.map(metrics.len());
        for (name, measure) in &metrics {
            reply.bulk(name);
            reply.count(measure(call, slot) as usize);
        }
    }
    Ok(replied)
}

/// The limit, and whether the order ascends.
fn parse_order(mut args: Args) -> Result<(usize, bool), CommandError> {
    const BAD_LIMIT: CommandError = CommandError::fixed(
        "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
    );
    let (mut limit, mut ascends) = (None, None);
    while let Some(word) = args.keyword() {
        let is_repeated = match &*word {
            b"LIMIT" => limit.replace(args.integer_or(1..=SLOT_COUNT as i64, BAD_LIMIT)?).is_some(),
            b"ASC" | b"DESC" => ascends.replace(&*word == b"ASC").is_some(),
            _ => return Err(CommandError::SYNTAX),
        };
        if is_repeated {
            return Err(CommandError::fixed(
                "ERR Multiple filters of the same type are disallowed.",
            ));
        }
    }
    Ok((limit.unwrap_or(16) as usize, ascends.unwrap_or(false)))
}
