//! The routing table: which back end has which keys, and the latest move between two of them.
//! It is what proxies share through etcd, and what a move changes.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use spec::SLOT_COUNT;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub routes: Vec<Route>,
    #[serde(rename = "move", skip_serializing_if = "Option::is_none")]
    pub last_move: Option<Move>,
}

/// A key follows the route with the longest prefix, among those that cover its slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    #[serde(default, skip_serializing_if = "Slots::is_all")]
    pub slots: Slots,
    pub backend: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Move {
    pub prefix: String,
    pub slots: Slots,
    pub from: String,
    pub to: String,
    pub phase: Phase,
    /// The proxy that carries the move forward.
    pub driver: String,
    /// The most keys a second that are copied in the background. Zero sets no limit.
    pub rate: u32,
    pub paused: bool,
}

/// A move goes on to its next phase only once every proxy has taken up the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Nothing has changed yet. Waiting out a dead proxy here holds up no request.
    Announced,
    /// Requests for the keys wait, so that none is still on its way to the source afterwards.
    Holding,
    /// A request first brings its keys to the destination, and a scan brings the rest.
    Copying,
    Done,
}

impl Move {
    pub fn may_move(&self, key: &[u8]) -> bool {
        key.starts_with(self.prefix.as_bytes()) && self.slots.contains(spec::slot(key).into())
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Announced => "announced",
            Self::Holding => "holding",
            Self::Copying => "copying",
            Self::Done => "done",
        }
    }
}

/// What an operator asks to have moved.
#[derive(Default)]
pub struct MoveRequest {
    pub prefix: String,
    pub slots: Slots,
    pub from: Option<String>,
    pub to: String,
    pub rate: u32,
}

impl Table {
    pub fn all_to(backend: &str) -> Self {
        let route = Route { prefix: "".into(), slots: Slots::default(), backend: backend.into() };
        Self { routes: vec![route], last_move: None }
    }

    pub fn check(&self, backends: &[String]) -> Result<()> {
        let moved = self.unfinished_move().into_iter().flat_map(|it| [&it.from, &it.to]);
        for name in self.routes.iter().map(|route| &route.backend).chain(moved) {
            ensure!(backends.contains(name), "the routes name back end {name:?}, which is unknown");
        }
        for prefix in self.prefixes() {
            let mut is_covered = vec![false; SLOT_COUNT];
            let routes = self.routes.iter().filter(|route| route.prefix == prefix);
            for slot in routes.flat_map(|route| route.slots.iter()) {
                ensure!(!is_covered[slot], "two routes cover slot {slot} of prefix {prefix:?}");
                is_covered[slot] = true;
            }
        }
        match self.owners("").iter().position(|owner| owner.is_empty()) {
            Some(slot) => bail!("no route without a prefix covers slot {slot}"),
            None => Ok(()),
        }
    }

    pub fn unfinished_move(&self) -> Option<&Move> {
        self.last_move.as_ref().filter(|it| it.phase != Phase::Done)
    }

    pub fn prefixes(&self) -> BTreeSet<&str> {
        self.routes.iter().map(|route| route.prefix.as_str()).collect()
    }

    /// For each slot, the back end of the keys that start with `prefix` and no longer one.
    pub fn owners(&self, prefix: &str) -> Vec<&str> {
        let mut routes =
            Vec::from_iter(self.routes.iter().filter(|it| prefix.starts_with(&it.prefix)));
        routes.sort_by_key(|route| route.prefix.len());
        let mut owners = vec![""; SLOT_COUNT];
        for route in routes {
            route.slots.iter().for_each(|slot| owners[slot] = &route.backend);
        }
        owners
    }

    /// Whether a key of this prefix and slot would follow a route that `moved` changes.
    pub fn slots_in(&self, moved: &Move, prefix: &str) -> Vec<bool> {
        let mut is_moved = vec![false; SLOT_COUNT];
        if prefix.starts_with(&moved.prefix) {
            moved.slots.iter().for_each(|slot| is_moved[slot] = true);
        }
        let is_nearer = |route: &&Route| {
            route.prefix.len() > moved.prefix.len() && prefix.starts_with(&route.prefix)
        };
        let nearer = self.routes.iter().filter(is_nearer).flat_map(|route| route.slots.iter());
        nearer.for_each(|slot| is_moved[slot] = false);
        is_moved
    }

    pub fn announce(&mut self, request: MoveRequest, driver: &str) -> Result<()> {
        ensure!(self.unfinished_move().is_none(), "another move is unfinished: resume or undo it");
        let MoveRequest { prefix, slots, from, to, rate } = request;
        let owners = self.owners(&prefix);
        let is_source = |owner: &&str| *owner != to && from.as_ref().is_none_or(|it| it == owner);
        let sources = BTreeSet::from_iter(slots.iter().map(|slot| owners[slot]).filter(is_source));
        let from = match Vec::from_iter(sources)[..] {
            [only] => only.to_owned(),
            [] => bail!("there is nothing to move: no such keys are routed to another back end"),
            ref several => {
                bail!("those keys are on {}: say which to move from", several.join(", "))
            }
        };
        let slots = slots.iter().filter(|slot| owners[*slot] == from).collect();
        let (phase, driver) = (Phase::Announced, driver.into());
        self.last_move = Some(Move { prefix, slots, from, to, phase, driver, rate, paused: false });
        Ok(())
    }

    /// Takes the move to its next phase.
    pub fn advance(&mut self) {
        let Some(current) = &mut self.last_move else { return };
        current.phase = match current.phase {
            Phase::Announced => Phase::Holding,
            Phase::Holding => Phase::Copying,
            Phase::Copying | Phase::Done => Phase::Done,
        };
        let current = current.clone();
        self.reroute(&current);
    }

    /// Turns the latest move round, finished or not.
    pub fn undo(&mut self, driver: &str) -> Result<()> {
        let last = self.last_move.take().context("there is no move to undo")?;
        match last.phase {
            Phase::Announced => {}
            Phase::Done => {
                let Move { prefix, slots, from, to, rate, .. } = last;
                self.announce(
                    MoveRequest { prefix, slots, from: Some(to), to: from, rate },
                    driver,
                )?;
            }
            Phase::Holding | Phase::Copying => {
                let (from, to, driver) = (last.to, last.from, driver.into());
                let back = Move { from, to, phase: Phase::Holding, driver, paused: false, ..last };
                self.reroute(&back);
                self.last_move = Some(back);
            }
        }
        Ok(())
    }

    fn reroute(&mut self, moved: &Move) {
        let mut owners = vec![None; SLOT_COUNT];
        for route in self.routes.iter().filter(|route| route.prefix == moved.prefix) {
            route.slots.iter().for_each(|slot| owners[slot] = Some(route.backend.as_str()));
        }
        moved.slots.iter().for_each(|slot| owners[slot] = Some(&moved.to));
        let backends = BTreeSet::from_iter(owners.iter().flatten().copied());
        let fresh = Vec::from_iter(backends.into_iter().map(|backend| Route {
            prefix: moved.prefix.clone(),
            slots: (0..SLOT_COUNT).filter(|slot| owners[*slot] == Some(backend)).collect(),
            backend: backend.into(),
        }));
        self.routes.retain(|route| route.prefix != moved.prefix);
        self.routes.extend(fresh);
        self.routes.sort_by(|a, b| a.prefix.cmp(&b.prefix));
    }
}

/// A set of cluster slots, written as `0-99,250`. The default is all of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Slots(Vec<RangeInclusive<usize>>);

impl Slots {
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }

    fn contains(&self, slot: usize) -> bool {
        self.0.iter().any(|run| run.contains(&slot))
    }

    fn is_all(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Slots {
    fn default() -> Self {
        (0..SLOT_COUNT).collect()
    }
}

impl FromIterator<usize> for Slots {
    /// The slots must ascend.
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        let mut runs: Vec<RangeInclusive<usize>> = Vec::new();
        for slot in slots {
            match runs.last_mut() {
                Some(run) if run.end() + 1 == slot => *run = *run.start()..=slot,
                _ => runs.push(slot..=slot),
            }
        }
        Self(runs)
    }
}

/// Reads `7` or `7-20`.
fn parse_slot_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last && last < SLOT_COUNT).then_some(first..=last)
}

impl TryFrom<String> for Slots {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let mut is_named = vec![false; SLOT_COUNT];
        for part in text.split(',') {
            let range = parse_slot_range(part);
            let range =
                range.with_context(|| format!("{part:?} is no range of slots in 0-16383"))?;
            is_named[range].fill(true);
        }
        Ok((0..SLOT_COUNT).filter(|slot| is_named[*slot]).collect())
    }
}

impl From<Slots> for String {
    fn from(slots: Slots) -> Self {
        slots.to_string()
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let runs = self.0.iter().map(|run| match (run.start(), run.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&Vec::from_iter(runs).join(","))
    }
}
