//! Who can get in, and what they could do to the machine.

use std::net::IpAddr;

use anyhow::Result;

use super::{Check, list};
use crate::node::{Node, refusal};
use crate::report::Report;

pub fn examine(node: &Node, report: &mut Report) -> Result<()> {
    if is_open_to_the_network(node) && serves_strangers(node)? {
        let detail = "Anyone who can reach its port gets in without a password.";
        let advice = "Set `requirepass`, or define ACL users and turn the default one off.";
        report.critical(Check::Access, node, detail, advice);
    }
    let doors = ["enable-debug-command", "enable-protected-configs", "enable-module-command"];
    // larder cannot load modules, whatever the option says.
    let doors = doors.into_iter().take(if node.is_larder() { 2 } else { 3 });
    let open = doors.filter(|name| node.is_set(name, "yes")).map(|name| format!("`{name} yes`"));
    if let Some(open) = list(open) {
        let detail = format!("With {open}, a client can stall the server or write its files.");
        report.warn(Check::Access, node, detail, "Set each to `no` or `local`, and restart.");
    }
    Ok(())
}

fn is_open_to_the_network(node: &Node) -> bool {
    let Some(bind) = node.option("bind") else {
        return node.link.ip().is_ok_and(|ip| !ip.is_loopback())
            && !node.access.shows_certificate();
    };
    let is_local = |address: &str| {
        let address = address.trim_start_matches('-');
        address == "localhost" || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let is_exposed = bind.is_empty() || !bind.split(' ').all(is_local);
    let has_tls = node.option("tls-port").is_some_and(|port| port != "0");
    let has_door =
        !node.is_set("port", "0") || (has_tls && !node.is_set("tls-auth-clients", "yes"));
    // Before Redis 7, naming an address in `bind` turns protected mode off.
    let is_old = node.product().1.starts_with(['3', '4', '5', '6']) && node.product().0 == "redis";
    let is_protected = node.is_set("protected-mode", "yes") && (!is_old || bind.is_empty());
    is_exposed && has_door && !is_protected
}

fn serves_strangers(node: &Node) -> Result<bool> {
    if node.access.credentials().is_none() {
        return Ok(true);
    }
    Ok(refusal(&node.access.dial(&node.link.address)?.try_run("PING")?).is_none())
}
