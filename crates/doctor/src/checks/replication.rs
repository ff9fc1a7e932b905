//! Whether a failure could be survived.

use anyhow::Result;

use super::Check;
use crate::discover;
use crate::node::{Node, refusal};
use crate::report::Report;

pub fn examine(node: &Node, report: &mut Report) {
    let mut warn = |detail: &str, advice| report.warn(Check::Replication, node, detail, advice);
    let has_slots = node.slots.as_ref().is_some_and(|slots| !slots.is_empty());
    if has_slots && node.is_primary() && node.number("connected_slaves") == 0.0 {
        let advice = "Add one with `larder cluster add-node --replica`.";
        warn("It has no replica, so its slots go down with it.", advice);
    }
    if node.role() == "replica" && node.is_set("replica-read-only", "no") {
        let detail = "This replica takes writes, which the next full sync discards.";
        warn(detail, "Set `replica-read-only yes`.");
    }
    if node.field("master_link_status") == Some("down") {
        let cause = node.field("master_link_error").map(|error| format!(": {error}"));
        let detail = format!("Its link to its primary is down{}.", cause.unwrap_or_default());
        let advice = "Wait if a full sync is running. Otherwise check the primary, `masterauth` and the log.";
        report.critical(Check::Replication, node, detail, advice);
    }
}

pub fn quorums(sentinel: &mut Node, report: &mut Report) -> Result<()> {
    for name in discover::names(&sentinel.link.run("SENTINEL MASTERS")?) {
        let reply = sentinel.link.try_call(&["SENTINEL", "CKQUORUM", name])?;
        if let Some(why) = refusal(&reply) {
            let detail = format!("{name} cannot be failed over: {why}");
            let advice =
                "Run at least three sentinels, with a quorum that a majority of them can meet.";
            report.critical(Check::Replication, sentinel, detail, advice);
        }
    }
    Ok(())
}

pub fn back_ends(proxy: &Node, report: &mut Report) {
    let (down, all) = (proxy.number("proxy_servers_down"), proxy.number("proxy_servers"));
    if down > 0.0 {
        let detail = format!("The proxy cannot reach {down} of its {all} servers.");
        report.critical(Check::Unreachable, proxy, detail, "PROXY BACKENDS gives the reasons.");
    }
}
