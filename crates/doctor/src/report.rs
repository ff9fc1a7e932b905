//! What was found, and how it is printed.

use std::cmp::Reverse;
use std::io::{self, Write};

use health::alerts::Severity;
use health::show;
use serde::{Serialize, Serializer};

use crate::checks::Check;
use crate::checks::moving::COMMANDS_IN_USE;
use crate::node::Node;

#[derive(Serialize)]
pub struct Report {
    /// Of this JSON.
    version: u32,
    nodes: Vec<NodeSummary>,
    findings: Vec<Shared<Finding>>,
    not_checked: Vec<Shared<Gap>>,
    /// Nothing if every node is larder, or too little was seen.
    can_move_to_larder: Option<bool>,
    #[serde(skip)]
    skipped: Vec<Check>,
}

#[derive(Serialize)]
struct NodeSummary {
    address: String,
    server: &'static str,
    version: String,
    role: &'static str,
    keys: u64,
    used_memory: u64,
}

/// Something that holds for each of some nodes.
#[derive(Serialize)]
struct Shared<T> {
    #[serde(flatten)]
    subject: T,
    nodes: Vec<String>,
}

#[derive(PartialEq, Serialize)]
struct Finding {
    check: Check,
    #[serde(serialize_with = "by_name")]
    severity: Severity,
    detail: String,
    advice: &'static str,
}

#[derive(PartialEq, Serialize)]
struct Gap {
    what: &'static str,
    why: String,
}

fn by_name<S: Serializer>(severity: &Severity, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(severity.name())
}

fn share<T: PartialEq>(list: &mut Vec<Shared<T>>, new: Shared<T>) {
    match list.iter_mut().find(|known| known.subject == new.subject) {
        Some(known) if known.nodes.ends_with(&new.nodes) => {}
        Some(known) => known.nodes.extend(new.nodes),
        None => list.push(new),
    }
}

/// A server's own words may be in it.
fn one_line(text: impl Into<String>) -> String {
    text.into().replace(char::is_control, " ")
}

impl Report {
    pub fn new(skipped: &[Check]) -> Self {
        Self {
            version: 1,
            nodes: Vec::new(),
            findings: Vec::new(),
            not_checked: Vec::new(),
            can_move_to_larder: None,
            skipped: skipped.into(),
        }
    }

    pub fn warn(
        &mut self,
        check: Check,
        node: &Node,
        detail: impl Into<String>,
        advice: &'static str,
    ) {
        self.add(Severity::Warning, check, &node.name, detail.into(), advice);
    }

    pub fn critical(
        &mut self,
        check: Check,
        node: &Node,
        detail: impl Into<String>,
        advice: &'static str,
    ) {
        self.add(Severity::Critical, check, &node.name, detail.into(), advice);
    }

    pub fn unreachable(&mut self, name: &str, error: &anyhow::Error) {
        let detail = format!("It could not be examined: {error:#}.");
        let advice =
            "Check that it runs, that this machine can reach it, and that it takes this login.";
        self.add(Severity::Critical, Check::Unreachable, name, detail, advice);
    }

    pub fn add(
        &mut self,
        severity: Severity,
        check: Check,
        node: &str,
        detail: String,
        advice: &'static str,
    ) {
        if !self.skipped.contains(&check) {
            let subject = Finding { check, severity, detail: one_line(detail), advice };
            share(&mut self.findings, Shared { subject, nodes: vec![node.into()] });
        }
    }

    /// Notes what could not be checked, so that silence is not taken for health.
    pub fn gap(&mut self, what: &'static str, node: &Node, why: impl Into<String>) {
        let subject = Gap { what, why: one_line(why) };
        share(&mut self.not_checked, Shared { subject, nodes: vec![node.name.clone()] });
    }

    pub fn merge(&mut self, other: Self) {
        other.findings.into_iter().for_each(|finding| share(&mut self.findings, finding));
        other.not_checked.into_iter().for_each(|gap| share(&mut self.not_checked, gap));
    }

    pub fn finish(&mut self, nodes: &[Node]) {
        self.findings.sort_by_key(|it| (Reverse(it.subject.severity), it.subject.check));
        let has_others = nodes.iter().any(|node| !node.is_larder() && !node.is_sentinel());
        let is_blocked = self.findings.iter().any(|it| it.subject.check == Check::Move);
        let is_blind = self.skipped.contains(&Check::Move)
            || self.not_checked.iter().any(|it| it.subject.what == COMMANDS_IN_USE)
            || self.findings.iter().any(|it| it.subject.check == Check::Unreachable);
        self.can_move_to_larder = (is_blocked || (has_others && !is_blind)).then_some(!is_blocked);
        self.nodes = Vec::from_iter(nodes.iter().map(|node| NodeSummary {
            address: node.name.clone(),
            server: node.product().0,
            version: one_line(node.product().1),
            role: node.role(),
            keys: node.keys(),
            used_memory: node.number("used_memory") as u64,
        }));
    }

    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for NodeSummary { address, server, version, role, keys, used_memory } in &self.nodes {
            write!(out, "{address}  {server} {version}, {role}")?;
            if *role != "sentinel" {
                write!(out, ", {keys} keys, {}", show::bytes(*used_memory as f64))?;
            }
            writeln!(out)?;
        }
        for Shared { subject: Finding { check, severity, detail, advice }, nodes } in &self.findings
        {
            let severity = severity.name().to_uppercase();
            writeln!(out, "\n{severity} {check}{}\n  {detail}\n  -> {advice}", self.place(nodes))?;
        }
        writeln!(out)?;
        for Shared { subject: Gap { what, why }, nodes } in &self.not_checked {
            writeln!(out, "Not checked{}: {what} ({why}).", self.place(nodes))?;
        }
        match self.can_move_to_larder {
            Some(true) => writeln!(out, "Nothing that was seen in use blocks a move to larder.")?,
            Some(false) => {
                writeln!(out, "The `move` findings stand in the way of a move to larder.")?
            }
            None => {}
        }
        match self.findings.len() {
            0 => writeln!(out, "No findings."),
            1 => writeln!(out, "1 finding."),
            count => writeln!(out, "{count} findings."),
        }
    }

    fn place(&self, nodes: &[String]) -> String {
        match (nodes, &self.nodes[..]) {
            ([name], [only]) if *name == only.address => String::new(),
            _ => format!(" on {}", nodes.join(", ")),
        }
    }
}
