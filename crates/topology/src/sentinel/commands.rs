//! What operators and other sentinels ask of a sentinel.

use super::group::{Group, PRIMARY};
use super::hello::Hello;
use super::hosts::is_plain_word;
use super::instance::Role;
use super::{GroupState, GroupView, Level, Options, Sentinel, Settings, Timings};
use crate::Address;
use crate::protocol::Epoch;

/// The texts are Redis's replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("ERR No such master with that name")]
    NoSuchGroup,
    #[error("ERR Duplicate master name.")]
    DuplicateName,
    #[error("INPROG Failover already in progress")]
    InProgress,
    #[error("NOGOODSLAVE No suitable replica to promote")]
    NoGoodReplica,
}

/// The answer to SENTINEL IS-MASTER-DOWN-BY-ADDR.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub is_down: bool,
    /// For whom this sentinel last voted, and in which epoch.
    pub vote: Option<(String, Epoch)>,
}

impl Sentinel {
    pub fn groups(&self) -> impl ExactSizeIterator<Item = GroupView<'_>> {
        self.groups.values().map(|group| GroupView { group, ctx: &self.ctx })
    }

    pub fn group(&self, name: &str) -> Result<GroupView<'_>, Refusal> {
        let group = self.groups.get(name).ok_or(Refusal::NoSuchGroup)?;
        Ok(GroupView { group, ctx: &self.ctx })
    }

    /// Takes a hello that another sentinel has published, here or on a data node.
    pub fn handle_hello(&mut self, message: &[u8]) {
        if let Some(hello) = Hello::parse(message)
            && let Some(group) = self.groups.get_mut(hello.group)
        {
            group.handle_hello(&mut self.ctx, &hello);
            group.advance(&mut self.ctx);
        }
    }

    /// Considers a request for a vote. [`Self::verdict`] shows the vote once it has been saved.
    pub fn handle_candidacy(&mut self, primary: &Address, candidate: &str, epoch: Epoch) {
        let name = self.group_at(primary).map(|group| group.name.clone());
        if let Some(group) = name.and_then(|name| self.groups.get_mut(&name))
            && is_plain_word(candidate)
        {
            group.vote_for(&mut self.ctx, candidate, epoch);
        }
    }

    pub fn verdict(&self, primary: &Address) -> Verdict {
        self.group_at(primary).map_or_else(Verdict::default, |group| Verdict {
            is_down: self.ctx.tilted_since.is_none() && group.cause(&self.ctx, PRIMARY).is_some(),
            vote: group.saved_vote(&self.ctx).map(|(leader, epoch)| (leader.into(), epoch)),
        })
    }

    fn group_at(&self, primary: &Address) -> Option<&Group> {
        self.groups.values().find(|group| self.ctx.hosts.same(&group.primary().address, primary))
    }

    pub fn monitor(&mut self, name: &str, state: GroupState) -> Result<(), Refusal> {
        if self.groups.contains_key(name) {
            return Err(Refusal::DuplicateName);
        }
        let detail = format!(" quorum {}", state.options.quorum);
        let group = Group::new(&self.ctx, name.into(), state);
        group.event(&mut self.ctx, Level::Warning, "+monitor", PRIMARY, &detail);
        self.groups.insert(name.into(), group);
        self.ctx.changed();
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<(), Refusal> {
        let mut group = self.groups.remove(name).ok_or(Refusal::NoSuchGroup)?;
        group.event(&mut self.ctx, Level::Warning, "-monitor", PRIMARY, "");
        group.disconnect(&mut self.ctx);
        self.ctx.changed();
        Ok(())
    }

    /// Forgets a group's replicas, its other sentinels and any failover, but not its epochs.
    pub fn reset(&mut self, name: &str) -> Result<(), Refusal> {
        let (ctx, group) = (&mut self.ctx, self.groups.get_mut(name).ok_or(Refusal::NoSuchGroup)?);
        group.disconnect(ctx);
        let state = GroupState { replicas: Vec::new(), sentinels: Vec::new(), ..group.state() };
        *group = Group::new(ctx, name.into(), state);
        group.event(ctx, Level::Warning, "+reset-master", PRIMARY, "");
        ctx.changed();
        Ok(())
    }

    /// `changes` describes each option that was set, for the `+set` events.
    pub fn set_options(
        &mut self,
        name: &str,
        options: Options,
        changes: &[String],
    ) -> Result<(), Refusal> {
        let (ctx, group) = (&mut self.ctx, self.groups.get_mut(name).ok_or(Refusal::NoSuchGroup)?);
        if options.login != group.options.login {
            let nodes = group.instances.iter_mut().filter(|node| node.role != Role::Sentinel);
            nodes.for_each(|node| node.disconnect(ctx));
        }
        group.options = options;
        for change in changes {
            group.event(ctx, Level::Warning, "+set", PRIMARY, &format!(" {change}"));
        }
        ctx.changed();
        Ok(())
    }

    /// Fails over now, without asking the other sentinels.
    pub fn force_failover(&mut self, name: &str) -> Result<(), Refusal> {
        let (ctx, group) = (&mut self.ctx, self.groups.get_mut(name).ok_or(Refusal::NoSuchGroup)?);
        if group.failover.is_some() {
            return Err(Refusal::InProgress);
        }
        group.best_replica(ctx).ok_or(Refusal::NoGoodReplica)?;
        group.start_failover(ctx, true);
        Ok(())
    }

    pub fn settings(&self) -> &Settings {
        &self.ctx.settings
    }

    pub fn set_settings(&mut self, settings: Settings) {
        if settings.login != self.ctx.settings.login {
            let all = self.groups.values_mut().flat_map(|group| &mut group.instances);
            all.filter(|other| other.role == Role::Sentinel)
                .for_each(|other| other.disconnect(&mut self.ctx));
        }
        self.ctx.settings = settings;
        self.ctx.changed();
    }

    /// Sentinels are taken to share their `requirepass`, unless `sentinel-pass` says otherwise.
    pub fn set_own_password(&mut self, password: Option<Vec<u8>>) {
        self.ctx.own_login.password = password;
    }

    pub fn timings(&self) -> &Timings {
        &self.ctx.timings
    }

    pub fn set_timings(&mut self, timings: Timings) {
        self.ctx.timings = timings;
    }
}
