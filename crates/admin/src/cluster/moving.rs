//! Moves slots: atomically where both nodes can, and otherwise key by key.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use resp::Value;
use topology::Address;
use topology::cluster::{NodeId, SlotSet};

use super::nodes::{Node, range_words};
use super::plan::balance;
use super::survey::Cluster;
use crate::console::{Consent, progress, wait_for};
use crate::link::{Access, Link, parse_address};

/// An interruption costs at most one atomic move, and both nodes hold its keys for a while.
const SLOTS_AT_ONCE: usize = 1024;
const KEYS_AT_ONCE: usize = 200;
/// Redis retries a failed import for ever, ten times a second. A busy source refuses some.
const MAX_RETRIES: i64 = 50;

#[derive(clap::Args)]
pub struct Rebalance {
    /// Any node of the cluster
    #[arg(value_name = "CLUSTER", value_parser = parse_address)]
    cluster: Address,
    /// A primary's share, where the others have 1. With 0 it gives up all its slots
    #[arg(long, value_name = "PRIMARY=WEIGHT", value_parser = parse_weight)]
    weight: Vec<(String, u16)>,
    #[command(flatten)]
    consent: Consent,
}

fn parse_weight(text: &str) -> Result<(String, u16)> {
    let (name, weight) = text.split_once('=').context("a weight is PRIMARY=NUMBER")?;
    Ok((name.into(), weight.parse()?))
}

impl Rebalance {
    pub fn run(self, access: &Access) -> Result<()> {
        let mut cluster = Cluster::survey(access, &self.cluster)?;
        let mut weights = BTreeMap::new();
        for (name, weight) in &self.weight {
            // A primary that an earlier run has emptied may have become a replica.
            if *weight > 0 || cluster.find(name).is_none_or(|node| node.line.primary.is_none()) {
                weights.insert(cluster.find_primary(name)?, u32::from(*weight));
            }
        }
        let reshard =
            Reshard::plan(&mut cluster, |node| *weights.get(&node.line.id).unwrap_or(&1))?;
        if self.consent.to(&reshard.steps(&cluster))? {
            reshard.carry_out(&mut cluster)?;
        }
        Ok(())
    }
}

struct Transfer {
    from: NodeId,
    to: NodeId,
    slots: SlotSet,
    is_atomic: bool,
}

pub struct Reshard(Vec<Transfer>);

impl Reshard {
    /// Finishes the moves that were begun, and then gives each primary its share.
    pub fn plan(cluster: &mut Cluster, weight: impl Fn(&Node) -> u32) -> Result<Self> {
        cluster.require_primaries()?;
        let mut dialects = BTreeMap::new();
        for (&id, member) in &mut cluster.members {
            let dialect = atomic_dialect(&mut member.link)?;
            if dialect.is_some() {
                wait_for_imports(&mut member.link)?;
            }
            dialects.insert(id, dialect);
        }
        cluster.wait_for_agreement()?;

        let primaries = Vec::from_iter(cluster.primaries());
        let mut slots = BTreeMap::from_iter(
            primaries.iter().map(|node| (node.line.id, node.line.slots.clone())),
        );
        let mut transfers = Vec::new();
        for (slot, (from, to)) in open_slots(&primaries)? {
            ensure!(
                slots.contains_key(&from) && slots.contains_key(&to),
                "slot {slot} is open towards a node that is no primary"
            );
            slots.entry(from).or_default().remove(slot);
            slots.entry(to).or_default().insert(slot);
            transfers.push(Transfer {
                from,
                to,
                slots: SlotSet::from_iter([slot]),
                is_atomic: false,
            });
        }
        let shares =
            Vec::from_iter(primaries.iter().map(|node| (&slots[&node.line.id], weight(node))));
        ensure!(
            shares.iter().any(|(_, weight)| *weight > 0),
            "no primary is left to take the slots"
        );
        transfers.extend(balance(&shares).into_iter().map(|planned| {
            let (from, to) = (primaries[planned.from].line.id, primaries[planned.to].line.id);
            let is_atomic = dialects[&from].is_some() && dialects[&from] == dialects[&to];
            Transfer { from, to, slots: planned.slots, is_atomic }
        }));
        Ok(Self(transfers))
    }

    pub fn steps(&self, cluster: &Cluster) -> Vec<String> {
        let describe = |Transfer { from, to, slots, is_atomic }: &Transfer| {
            let (from, to) = (cluster.name(*from), cluster.name(*to));
            let how = if *is_atomic { "atomically" } else { "key by key" };
            format!("{from} gives {to} {} slots, {how}: {slots}", slots.len())
        };
        self.0.iter().map(describe).collect()
    }

    pub fn carry_out(self, cluster: &mut Cluster) -> Result<()> {
        let total = self.0.iter().map(|transfer| transfer.slots.len()).sum();
        cluster.wait_until_up()?;
        let bar = progress(total, "slots");
        for Transfer { from, to, slots, is_atomic } in self.0 {
            bar.set_message(format!("{} to {}", cluster.name(from), cluster.name(to)));
            copy_libraries(cluster, from, to)?;
            let slots = Vec::from_iter(slots.iter());
            for some in slots.chunks(if is_atomic { SLOTS_AT_ONCE } else { 1 }) {
                if is_atomic {
                    wait_for_exports(cluster.link(from)?)?;
                    import(cluster.link(to)?, &some.iter().copied().collect())?;
                } else {
                    move_by_key(cluster, some[0], from, to)?;
                }
                bar.inc(some.len() as u64);
            }
            bar.set_message("waiting for the nodes to agree");
            cluster.wait_for_agreement()?;
        }
        let seconds = bar.elapsed().as_secs_f64();
        drop(bar);
        println!("Moved {total} slots in {seconds:.1} s.");
        Ok(())
    }
}

/// The source and target of each slot that is halfway through a move by key.
fn open_slots(primaries: &[&Node]) -> Result<BTreeMap<u16, (NodeId, NodeId)>> {
    let mut open = BTreeMap::new();
    for node in primaries {
        let leaving = node.line.migrating.iter().map(|(&slot, &to)| (slot, (node.line.id, to)));
        let arriving =
            node.line.importing.iter().map(|(&slot, &from)| (slot, (from, node.line.id)));
        for (slot, ends) in leaving.chain(arriving) {
            let is_owned = |id| {
                primaries.iter().any(|node| node.line.id == id && node.line.slots.contains(slot))
            };
            ensure!(
                *open.entry(slot).or_insert(ends) == ends && (is_owned(ends.0) || is_owned(ends.1)),
                "the nodes disagree on where slot {slot} is going; settle it with CLUSTER SETSLOT"
            );
        }
    }
    Ok(open)
}

/// Whose protocol the node speaks under CLUSTER MIGRATION, if it has that command.
fn atomic_dialect(link: &mut Link) -> Result<Option<&'static str>> {
    let has_command = link.try_run("CLUSTER MIGRATION STATUS ALL")?.as_items().is_some();
    let is_larder = link.field("INFO server", "larder_version")?.is_some();
    Ok(has_command.then_some(if is_larder { "larder" } else { "redis" }))
}

fn field<'a>(task: &'a Value, name: &str) -> Option<&'a Value> {
    let (pairs, _) = task.as_items()?.as_chunks();
    pairs.iter().find(|[key, _]| key.as_str() == Some(name)).map(|[_, value]| value)
}

fn text<'a>(task: &'a Value, name: &str) -> &'a str {
    field(task, name).and_then(Value::as_str).unwrap_or_default()
}

fn has_ended(task: &Value) -> bool {
    field(task, "end_time").and_then(Value::as_integer).is_some_and(|at| at >= 0)
}

/// Functions belong to no slot, so no move takes them along. They go as source text, since Redis
/// and Valkey do not read each other's payloads. A library that the target has stays as it is.
fn copy_libraries(cluster: &mut Cluster, from: NodeId, to: NodeId) -> Result<()> {
    let (wanted, present) = (libraries(cluster.link(from)?)?, libraries(cluster.link(to)?)?);
    let target = cluster.link(to)?;
    for (name, code) in wanted.iter().filter(|(name, _)| !present.contains_key(*name)) {
        if let Value::Error(message) = target.try_call(&[&b"FUNCTION"[..], b"LOAD", code])? {
            let (address, message) = (&target.address, String::from_utf8_lossy(&message));
            bail!("{address} cannot load the function library {name}: {message}");
        }
    }
    Ok(())
}

/// The source of each function library, by its name. Redis has them from version 7 on.
fn libraries(link: &mut Link) -> Result<BTreeMap<String, Vec<u8>>> {
    let list = match link.try_run("FUNCTION LIST WITHCODE")? {
        Value::Error(message) if !message.starts_with(b"ERR unknown command") => {
            let message = String::from_utf8_lossy(&message);
            bail!("{} does not list its functions: {message}", link.address)
        }
        list => list,
    };
    let source = |library: &Value| {
        let code = field(library, "library_code")?.as_bytes()?;
        Some((text(library, "library_name").to_owned(), code.to_vec()))
    };
    Ok(list.as_items().unwrap_or_default().iter().filter_map(source).collect())
}

/// A source learns from the bus that its last move is over, later than the target does, and Redis
/// refuses another until then. The nodes end a move that has stalled.
fn wait_for_exports(source: &mut Link) -> Result<()> {
    wait_for("the source's last move to end", Duration::MAX, || {
        let tasks = source.run("CLUSTER MIGRATION STATUS ALL")?;
        Ok(tasks.as_items().unwrap_or_default().iter().all(has_ended))
    })
}

/// An import goes on when the command that began it is interrupted.
fn wait_for_imports(link: &mut Link) -> Result<()> {
    let tasks = link.run("CLUSTER MIGRATION STATUS ALL")?;
    for task in tasks.as_items().unwrap_or_default() {
        if text(task, "operation") == "import" && !has_ended(task) {
            println!("Waiting for {} to import slots {}.", link.address, text(task, "slots"));
            follow(link, text(task, "id"))?;
        }
    }
    Ok(())
}

fn import(target: &mut Link, slots: &SlotSet) -> Result<()> {
    let id = target.text(&format!("CLUSTER MIGRATION IMPORT {}", range_words(slots)))?;
    follow(target, &id)
}

/// The nodes end a move that has stalled, so this needs no limit of its own.
fn follow(target: &mut Link, id: &str) -> Result<()> {
    wait_for("an import", Duration::MAX, || {
        let tasks = target.run(&format!("CLUSTER MIGRATION STATUS ID {id}"))?;
        let task = tasks.as_items().and_then(<[_]>::first).context("the import has vanished")?;
        let retries = field(task, "retries").and_then(Value::as_integer).unwrap_or(0);
        match text(task, "state") {
            "completed" => Ok(true),
            state if matches!(state, "failed" | "canceled") || retries > MAX_RETRIES => {
                target.run(&format!("CLUSTER MIGRATION CANCEL ID {id}"))?;
                let (slots, error) = (text(task, "slots"), text(task, "last_error"));
                bail!("{} could not import slots {slots}: {error}", target.address)
            }
            _ => Ok(false),
        }
    })
}

/// Each step may be repeated, so this also finishes a move that was interrupted at any of them.
fn move_by_key(cluster: &mut Cluster, slot: u16, from: NodeId, to: NodeId) -> Result<()> {
    let set_slot = |how: &str, id: NodeId| format!("CLUSTER SETSLOT {slot} {how} {id}");
    if !cluster.member(to)?.node().line.slots.contains(slot) {
        cluster.link(to)?.run(&set_slot("IMPORTING", from))?;
        cluster.link(from)?.run(&set_slot("MIGRATING", to))?;
        move_keys(cluster, slot, from, to)?;
    }
    // The target goes first, so that the slot is never without an owner.
    cluster.link(to)?.run(&set_slot("NODE", to))?;
    let source = cluster.member(from)?;
    if let Value::Error(message) = source.link.try_run(&set_slot("NODE", to))? {
        // It refuses once the news has cost it its last slot, and made it a replica.
        source.refresh()?;
        let (address, message) = (&source.link.address, String::from_utf8_lossy(&message));
        ensure!(source.node().line.primary.is_some(), "{address} keeps slot {slot}: {message}");
    }
    Ok(())
}

fn move_keys(cluster: &mut Cluster, slot: u16, from: NodeId, to: NodeId) -> Result<()> {
    let access = cluster.access;
    let source = cluster.member(from)?;
    let target =
        &source.view.nodes.get(&to).context("the source does not know the target")?.address;
    let timeout = (access.timeout() / 2).as_millis();
    // While the source has a key, clients use that one, so a copy on the target is a leftover.
    let start = format!("MIGRATE {} {}  0 {timeout} REPLACE", target.host, target.port);
    let mut start = Vec::from_iter(start.split(' ').map(String::from));
    start.extend(
        access
            .credentials()
            .into_iter()
            .flat_map(|[user, password]| ["AUTH2".into(), user, password]),
    );
    start.push("KEYS".into());
    loop {
        let keys = source.link.run(&format!("CLUSTER GETKEYSINSLOT {slot} {KEYS_AT_ONCE}"))?;
        let Some(keys @ [_, ..]) = keys.as_items() else { return Ok(()) };
        let words =
            start.iter().map(String::as_bytes).chain(keys.iter().filter_map(Value::as_bytes));
        if let Value::Error(message) = source.link.try_call(&Vec::from_iter(words))? {
            bail!("cannot move the keys of slot {slot}: {}", String::from_utf8_lossy(&message));
        }
    }
}
