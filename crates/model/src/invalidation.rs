//! The one invalidation, from an application or from CDC, on its way to being acknowledged.

use crate::cluster::{Claim, Cluster};
use crate::{By, Protocol, Rule, Safeguard};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Invalidation {
    pub is_acknowledged: bool,
    /// An answer that is on its way from a shard, or is held for its replica.
    answer: Option<Answer>,
    has_answered: [bool; 2],
    /// The shard that said that the slot was leaving it.
    left: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Answer {
    shard: usize,
    claim: Claim,
    awaits_replica: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidationStep {
    ApplyOn(usize),
    HearAnswer,
    CheckpointOn(usize),
}

impl InvalidationStep {
    pub(crate) const ALL: [Self; 5] = [
        Self::ApplyOn(0),
        Self::ApplyOn(1),
        Self::HearAnswer,
        Self::CheckpointOn(0),
        Self::CheckpointOn(1),
    ];
}

impl Invalidation {
    pub fn take(
        &mut self,
        protocol: &Protocol,
        cluster: &mut Cluster,
        step: InvalidationStep,
    ) -> Option<()> {
        match step {
            InvalidationStep::ApplyOn(shard) if !self.is_acknowledged && self.answer.is_none() => {
                self.answer = Some(apply(protocol, cluster, shard)?);
            }
            InvalidationStep::HearAnswer => {
                let answer = self
                    .answer
                    .take_if(|it| !it.awaits_replica || cluster.is_replicated(it.shard))?;
                self.hear(protocol, answer);
            }
            InvalidationStep::CheckpointOn(shard)
                if self.is_acknowledged && protocol.safeguard == Safeguard::CdcReplay =>
            {
                cluster.write_checkpoint(shard);
            }
            _ => return None,
        }
        Some(())
    }

    fn hear(&mut self, protocol: &Protocol, Answer { shard, claim, .. }: Answer) {
        // Only a protocol that lacks one of these rules goes by who has answered.
        self.has_answered[shard] =
            matches!(protocol.without, Some(Rule::SlotCoverage | Rule::SourceBeforeTarget));
        let all_have_answered = self.has_answered == [true; 2];
        let is_done = match claim {
            _ if protocol.by == By::Tag && !protocol.keeps(Rule::SlotCoverage) => all_have_answered,
            Claim::Settled => true,
            Claim::Leaving if !protocol.keeps(Rule::SourceBeforeTarget) => all_have_answered,
            Claim::Arriving => self.left == Some(1 - shard),
            Claim::Leaving | Claim::Nothing => false,
        };
        if claim == Claim::Leaving {
            self.left = Some(shard);
        }
        if is_done {
            *self = Self { is_acknowledged: true, ..Self::default() };
        }
    }

    /// CDC's invalidation counts as acknowledged again only once it has been replayed.
    pub fn note_failover(&mut self, protocol: &Protocol, cluster: &Cluster, shard: usize) {
        self.answer.take_if(|answer| answer.shard == shard && answer.awaits_replica);
        let rewinds =
            protocol.safeguard == Safeguard::CdcReplay && protocol.keeps(Rule::CdcRewinds);
        if rewinds && !cluster.has_checkpoint(shard) {
            *self = Self::default();
        }
    }
}

fn apply(protocol: &Protocol, cluster: &mut Cluster, shard: usize) -> Option<Answer> {
    let (claim, is_logged) = match protocol.by {
        By::Tag => (cluster.invalidate_tag(protocol, shard), true),
        By::Key if cluster.server() == Some(shard) => {
            let existed = cluster.delete(protocol, shard);
            (Claim::Settled, existed || protocol.keeps(Rule::EveryDeleteAwaitsReplica))
        }
        By::Key => return None,
    };
    Some(Answer {
        shard,
        claim,
        awaits_replica: is_logged && protocol.safeguard == Safeguard::MinReplicasToAck,
    })
}
