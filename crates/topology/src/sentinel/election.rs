//! Agreeing that the primary is down, and electing the one sentinel that replaces it.
//!
//! A sentinel votes once in an epoch, for the first that asks, and a leader needs a majority. So
//! that a restart cannot make it vote twice, nobody learns of a vote until it is on disk.

use std::collections::BTreeMap;
use std::time::Duration;

use resp::Value;

use super::context::Context;
use super::failover::{Failover, Step};
use super::group::{Group, PRIMARY, Vote};
use super::instance::{Instance, Role};
use super::link::Request;
use super::monitor::Cause;
use super::{Level, TICK};
use crate::protocol::Epoch;

/// Sentinels notice a death at the same instant. They stand this far apart, in the order of their
/// IDs, so that the first has its votes before the second could split them.
const STAGGER: Duration = Duration::from_millis(120);
/// The longest pause before a split vote is taken again.
const REVOTE_SPREAD: Duration = Duration::from_millis(400);
const DESYNC: Duration = Duration::from_secs(1);

pub enum Tally {
    Won,
    Open,
    /// Nobody can win this epoch.
    Split,
}

impl Group {
    pub fn consider_election(&mut self, ctx: &mut Context) {
        let is_reconfiguring = |failover: &Failover| matches!(failover.step, Step::Reconfiguring);
        if !self.failover.as_ref().is_none_or(is_reconfiguring)
            || ctx.now < self.quiet_until
            || !self.has_cause_to_fail_over(ctx)
        {
            self.candidacy_at = None;
            return;
        }
        let is_ahead = |other: &&Instance| other.run_id < ctx.id && other.is_responsive(ctx);
        let rank = self.sentinels().filter(is_ahead).count().min(4) as u32;
        if ctx.now >= *self.candidacy_at.get_or_insert(ctx.now + STAGGER * rank) {
            self.start_failover(ctx, false);
        }
    }

    pub fn has_cause_to_fail_over(&self, ctx: &Context) -> bool {
        let confirms_death =
            |replica: &Instance| replica.standing().is_some_and(|s| s.master_link_refused);
        let is_down = self.objectively_down_since.is_some()
            && (self.cause(ctx, PRIMARY) != Some(Cause::Death)
                || self.replicas().any(confirms_death));
        is_down || self.stalled_since.is_some_and(|since| ctx.since(since) > ctx.timings.hearsay())
    }

    pub fn vote_for(&mut self, ctx: &mut Context, candidate: &str, epoch: Epoch) {
        ctx.raise_epoch(&self.options, epoch);
        if epoch <= self.vote.epoch || epoch < ctx.current_epoch {
            return;
        }
        self.vote = Vote { leader: Some(candidate.into()), epoch, version: ctx.changed() };
        let text = format!("{candidate} {epoch}");
        ctx.announce(Some(&self.options), Level::Warning, "+vote-for-leader", text);
        // Two failovers at once can lose writes, unless fences put them in order.
        let mut pause = self.options.failover_timeout * 2;
        if self.fence_quorum(ctx).is_some() {
            pause = pause.min(ctx.timings.election_timeout);
        }
        self.quiet_until = ctx.now + pause + ctx.jitter(DESYNC);
    }

    /// The vote, if others may know of it.
    pub fn saved_vote(&self, ctx: &Context) -> Option<(&str, Epoch)> {
        let leader =
            self.vote.leader.as_deref().filter(|_| self.vote.version <= ctx.saved_version)?;
        Some((leader, self.vote.epoch))
    }

    /// Asks the other sentinels whether the primary is down, and in an election for their votes.
    pub fn ask_opinions(&mut self, ctx: &mut Context) {
        let candidacy = match &self.failover {
            Some(Failover { step: Step::Electing, epoch, .. }) => {
                self.saved_vote(ctx).filter(|vote| *vote == (&ctx.id, *epoch)).map(|_| *epoch)
            }
            _ => None,
        };
        let has_question = candidacy.is_some() || self.primary().down_since.is_some();
        let is_pressing =
            self.is_urgent(ctx) && (candidacy.is_some() || self.objectively_down_since.is_none());
        let period = if is_pressing { TICK / 2 } else { ctx.timings.ask_period };
        for at in 0..self.instances.len() {
            let other = &mut self.instances[at];
            if ctx.is_due(other.opinion.given_at, ctx.timings.ask_period * 5) || !has_question {
                other.opinion.is_down = false;
            }
            if !has_question
                || other.role != Role::Sentinel
                || !other.commands.has_room()
                || other.commands.awaits(Request::Opinion)
                || !ctx.is_due(other.opinion.asked_at, period)
            {
                continue;
            }
            other.opinion.asked_at = Some(ctx.now);
            let primary = ctx.announced(&self.primary().address);
            let (port, epoch) = (primary.port.to_string(), candidacy.unwrap_or(ctx.current_epoch));
            let id = if candidacy.is_some() { ctx.id.clone() } else { "*".into() };
            let words = [
                "SENTINEL",
                "is-master-down-by-addr",
                &primary.host,
                &port,
                &epoch.to_string(),
                &id,
            ];
            self.instances[at].send(ctx, &self.options, Request::Opinion, &words);
        }
    }

    pub fn handle_opinion(&mut self, ctx: &Context, at: usize, reply: &Value) {
        let Some([Value::Integer(is_down), leader, Value::Integer(epoch)]) = reply.as_items()
        else {
            return;
        };
        let opinion = &mut self.instances[at].opinion;
        (opinion.given_at, opinion.is_down) = (Some(ctx.now), *is_down == 1);
        if let (Some(leader), Ok(epoch)) = (leader.as_str(), Epoch::try_from(*epoch))
            && leader != "*"
        {
            opinion.vote = Some((leader.into(), epoch));
        }
    }

    pub fn tally(&self, ctx: &Context, epoch: Epoch) -> Tally {
        let others = self.sentinels().map(|other| {
            let vote = other.opinion.vote.as_ref().map(|(leader, epoch)| (leader.as_str(), *epoch));
            (vote, other.commands.looks_dead() || other.down_since.is_some())
        });
        let (mut votes, mut unknown) = (BTreeMap::<&str, usize>::new(), 0);
        for (vote, is_absent) in others.chain([(self.saved_vote(ctx), false)]) {
            match vote {
                Some((leader, voted_in)) if voted_in == epoch => {
                    *votes.entry(leader).or_default() += 1
                }
                _ => unknown += usize::from(!is_absent),
            }
        }
        let needed = self.majority().max(self.options.quorum);
        if votes.get(ctx.id.as_str()).is_some_and(|own| *own >= needed) {
            Tally::Won
        } else if votes.len() > 1 && votes.values().all(|count| count + unknown < needed) {
            Tally::Split
        } else {
            Tally::Open
        }
    }

    pub fn plan_revote(&mut self, ctx: &mut Context) {
        self.quiet_until = ctx.now + ctx.jitter(REVOTE_SPREAD);
    }
}
