//! CLUSTER FAILOVER. In its plain form the primary stops taking writes and names its last offset,
//! and the replica stands for election once it has reached that.

use std::time::Duration;

use super::{At, Body, Cluster, Duty, Flags, ME, NodeId, Refusal};
use crate::Moment;

/// The primary's pause outlasts the replica's attempt by this, so that it hears of a late win.
const MARGIN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Insistence {
    Plain,
    /// Without the primary's consent.
    Force,
    /// Without votes or fences either.
    Takeover,
}

pub(super) enum Handover {
    /// On the replica: it may stand once it has `offset`.
    Taking {
        until: Moment,
        offset: Option<u64>,
    },
    Forcing {
        until: Moment,
    },
    Yielding {
        until: Moment,
        replica: NodeId,
        is_paused: bool,
        pinged_in: Option<u64>,
    },
}

impl Cluster {
    pub fn fail_over(&mut self, insistence: Insistence) -> Result<(), Refusal> {
        let at = self.head_of(ME);
        let primary = &self.members[at];
        if self.myself().is(Flags::PRIMARY) {
            return Err(Refusal::NotAReplica);
        } else if at == ME {
            return Err(Refusal::UnknownPrimary);
        } else if insistence == Insistence::Plain
            && (primary.is(Flags::FAILED) || !primary.is_connected)
        {
            return Err(Refusal::PrimaryIsDown);
        }
        let until = self.now + self.settings.handover_timeout;
        self.election = None;
        match insistence {
            Insistence::Plain => {
                self.handover = Some(Handover::Taking { until, offset: None });
                self.send(at, Body::BeginHandover);
            }
            Insistence::Force => self.handover = Some(Handover::Forcing { until }),
            Insistence::Takeover => {
                let epoch = self.promote_unasked();
                self.take_over(epoch);
            }
        }
        Ok(())
    }

    pub(super) fn begin_yielding(&mut self, replica: At) {
        if self.members[replica].primary != Some(self.myself().id)
            || self.myself().primary.is_some()
        {
            return;
        }
        self.end_handover();
        let span = self.settings.handover_timeout + MARGIN;
        self.report(format!(
            "Pausing writes, so that {} can take over",
            self.members[replica].name()
        ));
        self.duties.push(Duty::Pause(span * 2));
        let replica = self.members[replica].id;
        self.handover = Some(Handover::Yielding {
            until: self.now + span,
            replica,
            is_paused: false,
            pinged_in: None,
        });
    }

    /// Answers [`Duty::Pause`]: the offset that was last observed is the last of any write.
    pub fn note_paused(&mut self) {
        let is_pending = self.duties.iter().any(|duty| matches!(duty, Duty::Pause(_)));
        if let Some(Handover::Yielding { is_paused, .. }) = &mut self.handover {
            *is_paused = !is_pending;
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        matches!(self.handover, Some(Handover::Yielding { is_paused: true, .. }))
    }

    pub(super) fn hear_final_offset(&mut self, sender: At, last: u64) {
        let is_my_primary = self.head_of(ME) == sender;
        if let Some(Handover::Taking { offset, .. }) = &mut self.handover
            && is_my_primary
        {
            offset.get_or_insert(last);
        }
    }

    pub(super) fn has_final_offset(&self) -> bool {
        let own = self.myself().offset;
        matches!(self.handover, Some(Handover::Taking { offset: Some(last), .. }) if own >= last)
    }

    /// Whether its last promotion came with every write of a primary that had paused for it.
    pub fn was_handed_its_slots(&self) -> bool {
        self.was_handed_its_slots
    }

    pub(super) fn may_take_over(&self) -> bool {
        match self.handover {
            Some(Handover::Forcing { .. }) => true,
            _ => self.has_final_offset() && self.holds_primarys_data(),
        }
    }

    pub(super) fn tick_handover(&mut self) {
        match &mut self.handover {
            Some(
                Handover::Taking { until, .. }
                | Handover::Forcing { until }
                | Handover::Yielding { until, .. },
            ) if *until <= self.now => {
                self.report("The manual failover has timed out");
                self.end_handover();
            }
            Some(Handover::Yielding { replica, is_paused: true, pinged_in, .. }) => {
                let is_due = pinged_in.replace(self.rounds) != Some(self.rounds);
                if let Some(at) = self.members.find(*replica).filter(|_| is_due) {
                    self.ping(at);
                }
            }
            _ => {}
        }
    }

    pub(super) fn end_handover(&mut self) {
        if let Some(Handover::Yielding { .. }) = self.handover.take() {
            self.duties.push(Duty::Resume);
        }
    }
}
