//! When an invalidation by tag has reached a whole cluster.
//!
//! Asking every primary once is not enough: a slot can move from a node that has yet to be asked
//! to one that has been. So each node says which slots it had as it applied the invalidation, and
//! nodes are asked in rounds until each slot has been named. While a slot moves key by key, its
//! source must come first and its target in a later round.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::cluster::{NodeId, Routing, SLOT_COUNT, SlotSet};

/// A node's slots at the instant at which it applied an invalidation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    /// All their keys are here, and wherever they go next, the invalidation goes with them.
    pub settled: SlotSet,
    /// Moving key by key: from here to these nodes, and to here.
    pub leaving: BTreeMap<u16, NodeId>,
    pub arriving: SlotSet,
}

impl Applied {
    /// A frozen slot is left out, since its target has heard the last of this node.
    pub fn on(routing: &Routing, is_frozen: impl Fn(u16) -> bool) -> Self {
        let mut applied = Self::default();
        for slot in 0..SLOT_COUNT as u16 {
            match (routing.is_mine(slot), routing.migrating_to(slot)) {
                (true, None) if is_frozen(slot) => {}
                (true, None) => _ = applied.settled.insert(slot),
                (true, Some(target)) => _ = applied.leaving.insert(slot, target.id),
                (false, _) if routing.importing_from(slot).is_some() => {
                    _ = applied.arriving.insert(slot)
                }
                (false, _) => {}
            }
        }
        applied
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut applied = Self::default();
        let slot = |text: &str| text.parse().ok().filter(|slot| usize::from(*slot) < SLOT_COUNT);
        for word in text.strip_prefix("APPLIED")?.split_ascii_whitespace() {
            if let Some(arriving) = word.strip_prefix('<') {
                applied.arriving.insert(slot(arriving)?);
            } else if let Some((leaving, target)) = word.split_once('>') {
                applied.leaving.insert(slot(leaving)?, NodeId::parse(target.as_bytes())?);
            } else {
                let (first, last) = word.split_once('-').unwrap_or((word, word));
                (slot(first)?..=slot(last)?).for_each(|slot| _ = applied.settled.insert(slot));
            }
        }
        Some(applied)
    }
}

/// As in `APPLIED 0-99 200 201>NODE <300`.
impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "APPLIED {}", self.settled)?;
        self.leaving.iter().try_for_each(|(slot, target)| write!(f, " {slot}>{target}"))?;
        self.arriving.iter().try_for_each(|slot| write!(f, " <{slot}"))
    }
}

pub struct Coverage {
    missing: SlotSet,
    /// The slots whose source has applied it, with their targets.
    left: BTreeMap<u16, NodeId>,
}

impl Default for Coverage {
    fn default() -> Self {
        Self { missing: (0..SLOT_COUNT as u16).collect(), left: BTreeMap::new() }
    }
}

impl Coverage {
    pub fn missing(&self) -> &SlotSet {
        &self.missing
    }

    /// Takes the answers of nodes that were all asked after the last round had ended.
    pub fn note_round(&mut self, answers: &[(NodeId, Applied)]) {
        for (node, applied) in answers {
            self.missing = self.missing.without(&applied.settled);
            let arrived = applied.arriving.iter().filter(|slot| self.left.get(slot) == Some(node));
            arrived.for_each(|slot| self.missing.remove(slot));
        }
        self.left.extend(answers.iter().flat_map(|(_, applied)| &applied.leaving));
    }

    pub fn next_to_ask(&self, routing: &Routing) -> BTreeSet<NodeId> {
        let mut nodes = BTreeSet::new();
        let mut last = None;
        for slot in self.missing.iter() {
            let owner = routing.owner(slot).map(|owner| owner.id);
            if std::mem::replace(&mut last, owner) != owner {
                nodes.extend(owner);
            }
            nodes.extend(self.left.get(&slot));
        }
        nodes
    }
}
