//! Settings that lose data or refuse writes.

use health::show;

use super::{Check, percent};
use crate::node::Node;
use crate::report::Report;

/// The rest is for the system, and for buffers that `maxmemory` does not count.
const SAFE_SHARE_OF_MACHINE: f64 = 0.9;

pub fn examine(node: &Node, report: &mut Report) {
    if node.options.is_empty() {
        report.gap("persistence and access settings", node, "CONFIG GET is refused");
    }
    persistence(node, report);
    eviction(node, report);
}

fn persistence(node: &Node, report: &mut Report) {
    let (logs, saves) = (node.is_set("appendonly", "yes"), !node.is_set("save", ""));
    if !logs && !saves && node.is_primary() {
        if node.number("connected_slaves") > 0.0 && !node.is_larder() {
            let detail =
                "It saves nothing. If it restarts, it comes back empty and empties its replicas.";
            let advice =
                "Set `appendonly yes` or `save` points, or never let it restart by itself.";
            report.critical(Check::Persistence, node, detail, advice);
        } else if !node.is_pure_cache() {
            let advice = "Set `appendonly yes` or `save` points, unless the data can be rebuilt.";
            report.warn(
                Check::Persistence,
                node,
                "It saves nothing, so a restart loses all.",
                advice,
            );
        }
    }
    let risks = [
        (
            logs,
            "appendfsync",
            "no",
            "a power cut can lose half a minute of writes",
            "Set it to `everysec`.",
        ),
        (
            logs,
            "auto-aof-rewrite-percentage",
            "0",
            "the AOF grows until the disk is full",
            "Set it to 100.",
        ),
        (
            saves && !logs,
            "stop-writes-on-bgsave-error",
            "no",
            "writes are taken that may never be saved",
            "Set it to `yes`, or alert on failed saves.",
        ),
        (
            saves || logs,
            "rdbchecksum",
            "no",
            "a damaged file may load unnoticed",
            "Set it to `yes`, and restart.",
        ),
    ];
    for (matters, name, value, risk, advice) in risks {
        if matters && node.is_set(name, value) {
            report.warn(
                Check::Persistence,
                node,
                format!("With `{name} {value}`, {risk}."),
                advice,
            );
        }
    }
}

fn eviction(node: &Node, report: &mut Report) {
    let Some(limit) = node.info().number("maxmemory") else { return };
    let mut warn = |detail: &str, advice| report.warn(Check::Eviction, node, detail, advice);
    let machine = node.number("total_system_memory");
    if limit == 0.0 {
        let detail = "It has no `maxmemory`, so it can grow until the system kills it.";
        return warn(detail, "Set `maxmemory`, and for a cache `maxmemory-policy allkeys-lfu`.");
    }
    if machine > 0.0 && limit > SAFE_SHARE_OF_MACHINE * machine {
        let [limit, machine] = [limit, machine].map(show::bytes);
        let detail = format!("`maxmemory` is {limit}, on a machine with {machine}.");
        warn(&detail, "Lower it, to leave room for buffers and the system.");
    }
    let (policy, without_ttl) = (node.eviction_policy(), node.share_without_ttl());
    if !node.is_primary() || node.keys() == 0 {
        return;
    }
    if policy.starts_with("volatile") && without_ttl > 0.5 {
        let share = percent(without_ttl);
        let detail = format!("`{policy}` evicts only keys with a TTL, and {share} have none.");
        warn(&detail, "Choose an `allkeys-` policy, or give the keys TTLs.");
    }
    if policy == "noeviction" && without_ttl < 0.5 {
        let detail = "Most keys have a TTL, as in a cache, but `noeviction` refuses writes when memory is full.";
        warn(
            detail,
            "Set `maxmemory-policy` to `volatile-lfu` or `allkeys-lfu`, if they can be rebuilt.",
        );
    }
}
