//! The lease and tag protocol, in every order in which its steps can happen.
//!
//! One row is written once, and is cached under one key with one tag. Two readers fill it while the
//! write is invalidated, leases expire, entries are evicted, a primary fails over to a replica that
//! lags, and the key's slot moves between two shards, atomically or key by key. Any [`Rule`] can be
//! left out, to show that it is needed.

mod cluster;
mod invalidation;

use stateright::{Model, Property};

use crate::cluster::{Cluster, ClusterStep, Token};
use crate::invalidation::{Invalidation, InvalidationStep};

pub const NEVER_STALE: &str = "no stale value is fresh after its invalidation was acknowledged";
pub const FILLS_AGAIN: &str = "the new value is cached after a failover and a move";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    MissingKeyRevokes,
    MarksForFillsInFlight,
    InvalidateOnceVisible,
    EpochInToken,
    CdcRewinds,
    SlotCoverage,
    /// In a move key by key, the target's part counts only after the source's.
    SourceBeforeTarget,
    /// In an atomic move, the source passes an invalidation on to the target.
    InvalidationFollowsMove,
    MoveVoidsLeases,
    PromotionDropsEntries,
    /// With `min-replicas-to-ack`, even a DEL that finds nothing waits for the replica.
    EveryDeleteAwaitsReplica,
    /// And so does the target of a move key by key, before that begins.
    ImportAwaitsReplica,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Key,
    Tag,
}

/// What keeps a failover from losing an invalidation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    DropAtPromotion,
    MinReplicasToAck,
    /// CDC sends the invalidation, and neither of the others is on.
    CdcReplay,
}

#[derive(Clone, Copy, Debug)]
pub struct Protocol {
    pub by: By,
    pub safeguard: Safeguard,
    pub without: Option<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Row {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reader {
    Idle,
    Granted(Token),
    Holding(Token, Row),
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// What the database shows to fills.
    row: Row,
    readers: [Reader; 2],
    cluster: Cluster,
    invalidation: Invalidation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    CommitBecomesVisible,
    Reader(usize),
    Cluster(ClusterStep),
    Invalidation(InvalidationStep),
}

impl Protocol {
    fn keeps(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    fn drops_entries(&self) -> bool {
        self.safeguard == Safeguard::DropAtPromotion && self.keeps(Rule::PromotionDropsEntries)
    }

    fn advance_reader(&self, state: &mut State, at: usize) -> Option<()> {
        state.readers[at] = match state.readers[at] {
            // The readers are alike, so the first may as well begin.
            Reader::Idle if at == 1 && state.readers[0] == Reader::Idle => return None,
            Reader::Idle => Reader::Granted(state.cluster.grant(self)?),
            Reader::Granted(token) => Reader::Holding(token, state.row),
            Reader::Holding(token, row) => {
                state.cluster.fill(self, token, row).map(|()| Reader::Done)?
            }
            Reader::Done => return None,
        };
        Some(())
    }
}

impl Model for Protocol {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        let state = |cached| State {
            row: Row::Old,
            readers: [Reader::Idle; 2],
            cluster: Cluster::holding(cached),
            invalidation: Invalidation::default(),
        };
        vec![state(None), state(Some(Row::Old))]
    }

    fn actions(&self, _: &State, steps: &mut Vec<Step>) {
        steps.extend([Step::CommitBecomesVisible, Step::Reader(0), Step::Reader(1)]);
        steps.extend(ClusterStep::ALL.map(Step::Cluster));
        steps.extend(InvalidationStep::ALL.map(Step::Invalidation));
    }

    /// Nothing if the step cannot happen now.
    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        let mut state = before.clone();
        match step {
            Step::CommitBecomesVisible => state.row = Row::New,
            Step::Reader(at) => self.advance_reader(&mut state, at)?,
            Step::Cluster(step) => {
                state.cluster.take(self, step)?;
                if let ClusterStep::FailOver(shard) = step {
                    state.invalidation.note_failover(self, &state.cluster, shard);
                }
            }
            Step::Invalidation(_)
                if state.row == Row::Old && self.keeps(Rule::InvalidateOnceVisible) =>
            {
                return None;
            }
            Step::Invalidation(step) => state.invalidation.take(self, &mut state.cluster, step)?,
        }
        state.cluster.forget_what_cannot_matter(self, !state.readers.contains(&Reader::Idle));
        (state != *before).then_some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NEVER_STALE, |_, state: &State| {
                let is_outdated = state.row == Row::New && state.invalidation.is_acknowledged;
                !(is_outdated && state.cluster.cached() == Some(Row::Old))
            }),
            Property::sometimes(FILLS_AGAIN, |_, State { cluster, invalidation, .. }: &State| {
                invalidation.is_acknowledged
                    && cluster.has_seen_it_all()
                    && cluster.cached() == Some(Row::New)
            }),
        ]
    }
}
