//! Replica migration: a primary that has lost its replicas gets one from the best-stocked shard.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Cluster, Flags, NodeId};

/// Long enough for a failover's replicas to have found their new primary.
const ORPHANED_FOR: Duration = Duration::from_secs(5);

impl Cluster {
    pub(super) fn tend_spares(&mut self) {
        let Some(my_primary) = self.myself().primary else { return };
        // A replica that leaves may hold the only copy of an acknowledged write.
        if !self.settings.allows_replica_migration || self.uses_fences() {
            return;
        }
        let mut stock = BTreeMap::<NodeId, usize>::new();
        for primary in
            self.members().filter(|member| !member.is_failing()).filter_map(|member| member.primary)
        {
            *stock.entry(primary).or_default() += 1;
        }
        for at in 1..self.members.len() {
            let member = &mut self.members[at];
            let is_orphan = member.is_voter()
                && member.is(Flags::WANTS_REPLICAS)
                && !member.is_failing()
                && !stock.contains_key(&member.id);
            member.orphaned_at = is_orphan.then(|| member.orphaned_at.unwrap_or(self.now));
        }
        let most = stock.values().copied().max().unwrap_or(0);
        if !self.is_up
            || stock.get(&my_primary) != Some(&most)
            || most <= self.settings.migration_barrier as usize
        {
            return;
        }
        // Every replica works this out alike, so only one moves.
        let spares = self.members().filter(|member| {
            !member.is_failing() && member.primary.is_some_and(|id| stock.get(&id) == Some(&most))
        });
        let is_chosen = spares.map(|spare| spare.id).min() == Some(self.myself().id);
        let orphans = self.members.others(|member| {
            member.orphaned_at.is_some_and(|at| self.now.since(at) > ORPHANED_FOR)
        });
        if let Some(orphan) =
            orphans.into_iter().min_by_key(|at| self.members[*at].id).filter(|_| is_chosen)
        {
            self.replicate_at(orphan);
        }
    }
}
