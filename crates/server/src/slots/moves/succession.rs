//! The marks that moves leave in the change log, each in an ECHO, and what a replica makes of them.

use std::time::Duration;

use keyspace::Db;
use topology::cluster::{Cluster, SlotSet};
use topology::migration::{Claim, Legacy, Mark, Plan, Verdict};

use super::Moves;
use crate::shared::{Gates, Shared};

/// How long a promoted replica keeps the keys of an import whose end it has not heard.
const PATIENCE: Duration = Duration::from_secs(300);
const NAP: Duration = Duration::from_millis(20);

pub fn log_mark(db: &mut Db, mark: &Mark) {
    db.log_aside(&["ECHO", &mark.to_string()]);
}

pub(super) fn parse(text: &[u8]) -> Option<Mark> {
    str::from_utf8(text).ok().and_then(Mark::parse)
}

/// For an ECHO from a primary, before the transaction that holds it is run. Says whether it may be.
pub fn admit_echo(shared: &Shared, text: &[u8]) -> bool {
    match parse(text) {
        Some(Mark::Claim(claim)) if shared.cluster.is_some() => {
            shared.tell_cluster(|cluster| claim.apply(cluster))
        }
        Some(Mark::Pledges(pledges)) if shared.cluster.is_some() => {
            shared.adopt_pledges(pledges);
            true
        }
        _ => true,
    }
}

/// For an ECHO that is being replayed.
pub fn note_echo(shared: &Shared, db: &mut Db, text: &[u8]) {
    let (Some(mark), Ok(routing)) = (parse(text), shared.routing()) else { return };
    let is_replica = routing.myself().primary.is_some();
    let is_foreign = |slot: &u16| !routing.is_in_my_shard(*slot);
    match mark {
        Mark::Incoming(plan) if db.is_roaming() => {
            plan.slots.iter().filter(is_foreign).for_each(|slot| db.set_incoming(slot, true));
        }
        Mark::Whole(plan) if is_replica && plan.slots.iter().all(|slot| is_foreign(&slot)) => {
            shared.moves.legacies.lock().push(plan);
        }
        // The target passes it on from the source's stream.
        Mark::Whole(_) if !is_replica => log_mark(db, &mark),
        _ => {}
    }
}

impl Moves {
    /// These slots have been emptied, or have become this shard's.
    pub(in crate::slots) fn void_legacies(&self, slots: &SlotSet) {
        self.legacies.lock().retain(|plan| !plan.slots.iter().any(|slot| slots.contains(slot)));
    }

    fn has_legacy(&self, plan: &Plan) -> bool {
        self.legacies.lock().contains(plan)
    }
}

impl Shared {
    /// Tells the replicas who owns these slots now.
    pub(in crate::slots) fn log_claims(&self, db: &mut Db, slots: &SlotSet) {
        if db.is_logging() && !slots.is_empty() {
            for claim in self.read_cluster(|cluster| Claim::all_on(slots, cluster)) {
                log_mark(db, &Mark::Claim(claim));
            }
        }
    }

    /// For a replica that has just been promoted. Returns the slots whose keys it must keep.
    pub(in crate::slots) fn inherit_imports(&self) -> SlotSet {
        let plans = self.moves.legacies.lock().clone();
        let accepted = self.read_cluster(Cluster::accepted_slots);
        let slots =
            plans.iter().flat_map(|plan| plan.slots.iter()).chain(accepted.iter()).collect();
        for plan in plans {
            self.in_background(move |shared| shared.settle_legacy(&plan));
        }
        slots
    }

    fn settle_legacy(&self, plan: &Plan) {
        let legacy = Legacy::new(plan.clone(), self.moment(), PATIENCE);
        let judge = || self.read_cluster(|cluster| legacy.judge(self.moment(), cluster));
        let mut db = Db::new(self.keyspace.clone());
        while self.moves.has_legacy(plan) && !self.gates().contains(Gates::STOPPING) {
            std::thread::sleep(NAP);
            if judge() == Verdict::Wait {
                continue;
            }
            db.wait_to_roam();
            db.refresh();
            // What gossip has told the cluster must reach the routing first.
            self.change_cluster(&mut db, |_| {});
            match self.moves.has_legacy(plan).then(judge) {
                Some(Verdict::Take) => {
                    tracing::warn!("Taking the slots {}, as the former primary did", plan.slots);
                    self.change_cluster(&mut db, |cluster| cluster.take_slots(&plan.slots));
                }
                // A replica's keys are its primary's affair.
                Some(Verdict::Discard)
                    if self.routing().is_ok_and(|it| it.my_primary().is_some()) =>
                {
                    self.moves.void_legacies(&plan.slots);
                }
                Some(Verdict::Discard) => self.trim(&mut db, &plan.slots),
                Some(Verdict::Wait) | None => {}
            }
            self.settle(&mut db);
        }
    }
}
