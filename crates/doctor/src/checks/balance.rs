//! How evenly a cluster's data is spread.

use std::collections::BTreeMap;

use anyhow::Result;
use health::{Biggest, show};
use resp::Value;
use spec::SLOT_COUNT;

use super::keys::MANY_KEYS;
use super::{Check, list, percent};
use crate::node::{Node, refusal};
use crate::report::Report;
use crate::sample::NAMED;

/// An even share of a node's keys is far smaller, unless the node has only a few slots.
const CROWDED_SHARE: f64 = 0.05;
const CROWDED_FACTOR: f64 = 10.0;
/// Of the mean of the other primaries.
const UNEVEN_FACTOR: f64 = 1.5;

/// Counts each slot's keys, since SCAN goes slot by slot, and a sample would miss most of them.
pub fn slots(node: &mut Node, report: &mut Report) -> Result<()> {
    let keys = node.keys();
    if !node.is_clustered() || !node.is_primary() || keys < MANY_KEYS {
        return Ok(());
    }
    let is_owned = |slot: &u16| node.slots.as_ref().is_none_or(|slots| slots.contains(*slot));
    let owned = Vec::from_iter((0..SLOT_COUNT as u16).filter(is_owned));
    let mut fullest = Biggest::new(NAMED);
    for batch in owned.chunks(256) {
        let ask = |slot: &u16| ["CLUSTER".into(), "COUNTKEYSINSLOT".into(), slot.to_string()];
        let counts = node.link.pipeline(batch.iter().map(ask))?;
        if let Some(why) = counts.iter().find_map(refusal) {
            report.gap("the keys in each slot", node, why);
            return Ok(());
        }
        for (slot, count) in batch.iter().zip(counts.iter().filter_map(Value::as_integer)) {
            fullest.offer(count.unsigned_abs(), || *slot);
        }
    }
    let least = CROWDED_SHARE.max(CROWDED_FACTOR / owned.len() as f64);
    let mut crowded = Vec::new();
    for &(count, slot) in fullest.items() {
        let share = count as f64 / keys as f64;
        if share >= least {
            let cause =
                commonest_tag(node, slot)?.map(|tag| format!(", with the hash tag {{{tag}}}"));
            let share = percent(share.min(1.0));
            crowded
                .push(format!("slot {slot} has {share} of its keys{}", cause.unwrap_or_default()));
        }
    }
    if let Some(crowded) = list(crowded) {
        let advice = "A slot cannot be split. Use a narrower hash tag, such as a user's ID.";
        report.warn(Check::Skew, node, format!("Crowded slots: {crowded}."), advice);
    }
    Ok(())
}

fn commonest_tag(node: &mut Node, slot: u16) -> Result<Option<String>> {
    let keys = node.link.try_run(&format!("CLUSTER GETKEYSINSLOT {slot} 100"))?;
    let mut counts = BTreeMap::<&[u8], u32>::new();
    for key in keys.as_items().unwrap_or_default().iter().filter_map(Value::as_bytes) {
        if spec::hash_tag(key) != key {
            *counts.entry(spec::hash_tag(key)).or_default() += 1;
        }
    }
    Ok(counts.into_iter().max_by_key(|(_, count)| *count).map(|(tag, _)| show::key(tag)))
}

pub fn primaries(nodes: &[Node], report: &mut Report) {
    let slots = |node: &Node| node.slots.as_ref().map_or(0.0, |slots| slots.len() as f64);
    let primaries = Vec::from_iter(nodes.iter().filter(|it| it.is_primary()));
    let mut compare =
        |measure: &dyn Fn(&Node) -> f64, least: f64, show: fn(f64) -> String, advice| {
            let largest = primaries.iter().max_by(|a, b| measure(a).total_cmp(&measure(b)));
            let Some(largest) = largest.filter(|_| primaries.len() > 1) else { return };
            let (most, sum) =
                (measure(largest), primaries.iter().map(|it| measure(it)).sum::<f64>());
            let mean = (sum - most) / (primaries.len() - 1) as f64;
            if most >= least && most > UNEVEN_FACTOR * mean {
                let detail =
                    format!("It has {}, and the other primaries {} each.", show(most), show(mean));
                report.warn(Check::Skew, largest, detail, advice);
            }
        };
    let advice = "Run `larder cluster rebalance`, unless the machines differ as much.";
    compare(&slots, 1.0, |slots| format!("{slots:.0} slots"), advice);
    let advice = "Look for big keys and crowded slots, or give it fewer slots with `larder cluster rebalance --weight`.";
    compare(&|node| node.number("used_memory"), f64::from(100 << 20), show::bytes, advice);
}
