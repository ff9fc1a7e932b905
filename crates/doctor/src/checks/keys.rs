//! Keys that never expire, that are too big, or that draw too much of the traffic.

use health::{Biggest, show};

use super::{Check, list, percent};
use crate::node::Node;
use crate::report::Report;
use crate::sample::{NAMED, Sample};
use crate::watch::Activity;

/// Fewer keys than this make no pattern.
pub const MANY_KEYS: u64 = 1000;
const BIG_STRING_BYTES: u64 = 1 << 20;
const BIG_COLLECTION_BYTES: u64 = 10 << 20;
const HOT_SHARE: f64 = 0.25;
/// Commands a second, below which no key is hot.
const BUSY_RATE: f64 = 1000.0;
/// About 100,000 recent uses, at the default `lfu-log-factor`.
const HOT_FREQUENCY: u64 = 140;

pub fn examine(node: &Node, sample: &Sample, report: &mut Report) {
    let share = node.share_without_ttl();
    if node.keys() >= MANY_KEYS && share > 0.5 && !node.is_pure_cache() {
        let mut detail = format!("{} of {} keys have no TTL.", percent(share), node.keys());
        let groups = sample.without_ttl.largest(NAMED).into_iter().map(|(prefix, usage)| {
            let name = if prefix.is_empty() { "no prefix".into() } else { show::key(prefix) + "*" };
            format!("{name} ({} keys, {})", usage.keys, show::bytes(usage.bytes as f64))
        });
        detail.extend(list(groups).map(|groups| format!(" In the sample: {groups}.")));
        let advice = "Give cached keys a TTL. If these are meant to stay, pass `--skip no-ttl`.";
        report.warn(Check::NoTtl, node, detail, advice);
    }

    let size = |bytes| show::bytes(bytes as f64);
    if let Some(keys) = reaching(&sample.strings, BIG_STRING_BYTES, size) {
        let advice = "Split or compress them: each read of one holds up the replies behind it.";
        report.warn(Check::BigKeys, node, format!("Big strings: {keys}."), advice);
    }
    if let Some(keys) = reaching(&sample.collections, BIG_COLLECTION_BYTES, size) {
        let advice =
            "Split or trim them, read them in ranges or by scans, and delete them with UNLINK.";
        report.warn(Check::BigKeys, node, format!("Big collections: {keys}."), advice);
    }
}

pub fn hot(node: &Node, activity: &Activity, sample: &Sample, report: &mut Report) {
    let is_busy = activity.throughput.is_some_and(|it| it.usual.max(it.recent) >= BUSY_RATE);
    let ranked = activity.hot_keys.iter().filter(|(_, share)| is_busy && *share >= HOT_SHARE);
    let ranked = ranked.map(|(key, share)| format!("{key} ({} of the traffic)", percent(*share)));
    let counted =
        || reaching(&sample.frequent, HOT_FREQUENCY, |count| format!("LFU counter {count}"));
    if let Some(keys) = list(ranked).or_else(counted) {
        let advice =
            "Cache them in the clients with CLIENT TRACKING, or spread each over several keys.";
        report.warn(Check::HotKeys, node, format!("Hot keys: {keys}."), advice);
    }
}

fn reaching(keys: &Biggest<String>, least: u64, show: impl Fn(u64) -> String) -> Option<String> {
    let reaching = keys.items().iter().filter(|(size, _)| *size >= least);
    list(reaching.map(|(size, key)| format!("{key} ({})", show(*size))))
}
