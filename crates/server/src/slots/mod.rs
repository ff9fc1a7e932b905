//! The data side of a cluster node: which commands it serves, and what becomes of keys, blocked
//! commands and subscribers when slots move. Who owns a slot is decided in [`crate::cluster`].

mod handlers;
mod moves;
mod routing;
mod scan;
mod stats;

use commands::CommandError;
use keyspace::{Db, Flush};
use topology::cluster::{Cluster, Routing, SLOT_COUNT, SlotSet};

pub use self::handlers::HANDLERS;
pub use self::moves::{HANDLERS as MOVE_HANDLERS, Moves, admit_echo, note_echo};
pub use self::routing::{Query, ScriptSlots, View, is_redirect};
pub use self::stats::SlotStats;
use crate::shared::Shared;

fn all_slots() -> impl Iterator<Item = u16> {
    0..SLOT_COUNT as u16
}

/// Whether another shard serves the slot, and this node is not taking it over key by key.
fn is_foreign(routing: &Routing, slot: u16) -> bool {
    routing.owner(slot).is_some()
        && !routing.is_in_my_shard(slot)
        && routing.importing_from(slot).is_none()
}

/// The world is stopped, and workers already route by `new`.
pub fn routing_changed(shared: &Shared, db: &mut Db, old: &Routing, new: &Routing) {
    shared.redirect_blocked(old, new);
    shared.note_new_routing(db, old, new);
    let (before, after) = (old.shard_slots(), new.shard_slots());
    let lost = before.without(&after);
    let gained = after.without(&before);
    gained.iter().for_each(|slot| db.set_incoming(slot, false));
    shared.moves.void_legacies(&gained);
    if !lost.is_empty() {
        tracing::debug!("This shard no longer serves the slots {lost}");
        shared.slot_stats.reset(lost.iter());
        shared.end_shard_subscriptions(&lost);
    }
    match (old.myself().primary, new.myself().primary) {
        // A slot that was only forgotten, by DELSLOTS, keeps its keys.
        (None, None) => {
            let given = SlotSet::from_iter(lost.iter().filter(|&slot| is_foreign(new, slot)));
            shared.log_claims(db, &gained.iter().chain(given.iter()).collect());
            shared.trim(db, &given);
        }
        (None, Some(_)) => shared.cancel_moves(db, "this node has become a replica"),
        (Some(_), None) => {
            // The former primary was importing these.
            let incoming = SlotSet::from_iter(all_slots().filter(|&slot| db.is_incoming(slot)));
            shared.trim(db, &incoming.without(&shared.inherit_imports()));
            // The former primary gave these away, and did not get to drop their keys.
            let offered = shared.read_cluster(Cluster::offered_slots);
            let given = SlotSet::from_iter(offered.iter().filter(|&slot| is_foreign(new, slot)));
            shared.log_claims(db, &given);
            shared.trim(db, &given);
            // It has closed some that the other replicas still hold open.
            if shared.read_cluster(Cluster::uses_fences) {
                shared.log_pledges(db);
            }
        }
        (Some(_), Some(_)) => {}
    }
}

/// `db` holds the token.
pub fn count_keys(db: &Db, slot: u16) -> usize {
    db.slot_size(slot)
}

fn log_trim(db: &mut Db, slots: &SlotSet) {
    let bounds = slots.ranges().flat_map(|range| [*range.start(), *range.end()]);
    let start = ["TRIMSLOTS".into(), "RANGES".into(), slots.ranges().count().to_string()];
    db.log_aside(&Vec::from_iter(start.into_iter().chain(bounds.map(|slot| slot.to_string()))));
}

impl Shared {
    /// Drops the slots' keys here, in the AOF and on the replicas. `db` holds the token.
    fn trim(&self, db: &mut Db, slots: &SlotSet) {
        let was_incoming = slots.iter().any(|slot| db.is_incoming(slot));
        if self.drop_keys(db, slots, Flush::Async) || was_incoming {
            log_trim(db, slots);
        }
    }

    /// Says whether there were any.
    fn drop_keys(&self, db: &mut Db, slots: &SlotSet, how: Flush) -> bool {
        self.moves.void_legacies(slots);
        self.cluster.iter().for_each(|_| self.tell_cluster(|it| it.revoke_pledges(slots)));
        let had_keys = db.drop_slots(slots.iter(), how) > 0;
        if had_keys {
            self.invalidate_all();
        }
        had_keys
    }

    /// Brings the loaded keys into line with `nodes.conf`, before any client is served.
    pub fn slots_loaded(&self) -> std::io::Result<()> {
        let Some(bus) = &self.cluster else { return Ok(()) };
        let (routing, db) = (bus.routing(), &mut *Db::new(self.keyspace.clone()));
        db.wait_to_roam();
        self.review_slot_stats();
        self.close_importing_slots(&routing);
        if routing.myself().primary.is_none() {
            all_slots().for_each(|slot| db.set_incoming(slot, false));
            let accepted = self.read_cluster(Cluster::accepted_slots);
            let filled = SlotSet::from_iter(all_slots().filter(|&slot| db.slot_size(slot) > 0))
                .without(&accepted);
            let foreign =
                SlotSet::from_iter(filled.iter().filter(|&slot| is_foreign(&routing, slot)));
            if !foreign.is_empty() {
                tracing::warn!("Dropping the keys of slots that other nodes serve: {foreign}");
                self.log_claims(db, &foreign);
                self.trim(db, &foreign);
            }
            let unowned =
                SlotSet::from_iter(filled.iter().filter(|&slot| routing.owner(slot).is_none()));
            if !unowned.is_empty()
                && self.change_cluster(db, |cluster| cluster.add_slots(&unowned)).is_ok()
            {
                tracing::warn!("Taking the slots that have keys here and no owner: {unowned}");
            }
        }
        let resumed = self.resume_moves(db);
        self.settle(db);
        resumed
    }

    fn routing(&self) -> Result<std::sync::Arc<Routing>, CommandError> {
        self.cluster.as_ref().map(|bus| bus.routing()).ok_or(crate::cluster::DISABLED)
    }
}
