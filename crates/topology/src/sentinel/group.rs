//! One primary, its replicas, and the other sentinels that watch them.

use std::iter;

use super::context::Context;
use super::failover::Failover;
use super::instance::{Instance, Progress, Role};
use super::{Action, GroupState, Level, LinkId, Options};
use crate::protocol::Epoch;
use crate::{Address, Moment};

/// Of replicas, and of sentinels. Other nodes report them, so their number needs a bound.
pub const MAX_INSTANCES: usize = 1024;

/// The primary's place among a group's instances.
pub const PRIMARY: usize = 0;

pub struct Group {
    pub name: String,
    pub options: Options,
    pub config_epoch: Epoch,
    pub vote: Vote,
    /// The primary, and then the others in the order in which they were found.
    pub instances: Vec<Instance>,
    pub objectively_down_since: Option<Moment>,
    /// Since when a fence has been keeping some node from the primary.
    pub stalled_since: Option<Moment>,
    pub failover: Option<Failover>,
    /// This sentinel starts no election before then.
    pub quiet_until: Moment,
    /// When it will start one, if there is still cause.
    pub candidacy_at: Option<Moment>,
}

/// This sentinel's latest vote.
pub struct Vote {
    /// Not saved, so a restarted sentinel knows only that it has voted.
    pub leader: Option<String>,
    pub epoch: Epoch,
    /// The version of the saved state that first holds it.
    pub version: u64,
}

impl Group {
    pub fn new(ctx: &Context, name: String, state: GroupState) -> Self {
        let mut group = Self {
            name,
            options: state.options,
            config_epoch: state.config_epoch,
            vote: Vote { leader: None, epoch: state.leader_epoch, version: 0 },
            instances: vec![Instance::new(Role::Primary, state.primary, ctx.now)],
            objectively_down_since: None,
            stalled_since: None,
            failover: None,
            quiet_until: ctx.now,
            candidacy_at: None,
        };
        for address in state.replicas {
            if group.find_node(ctx, &address).is_none() {
                group.instances.push(Instance::new(Role::Replica, address, ctx.now));
            }
        }
        for (address, run_id) in state.sentinels {
            // A sentinel that was counted twice would have two votes.
            if run_id != ctx.id && group.sentinels().all(|other| other.run_id != run_id) {
                let sentinel = Instance::new(Role::Sentinel, address, ctx.now);
                group.instances.push(Instance { run_id, ..sentinel });
            }
        }
        group
    }

    pub fn state(&self) -> GroupState {
        GroupState {
            primary: self.primary().address.clone(),
            options: self.options.clone(),
            config_epoch: self.config_epoch,
            leader_epoch: self.vote.epoch,
            replicas: self.replicas().map(|replica| replica.address.clone()).collect(),
            sentinels: self.sentinels().map(|s| (s.address.clone(), s.run_id.clone())).collect(),
        }
    }

    pub fn primary(&self) -> &Instance {
        &self.instances[PRIMARY]
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.instances.iter().filter(|instance| instance.role == Role::Replica)
    }

    pub fn sentinels(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.instances.iter().filter(|instance| instance.role == Role::Sentinel)
    }

    /// The primary and the replicas.
    pub fn nodes(&self) -> impl Iterator<Item = &Instance> + Clone {
        iter::once(self.primary()).chain(self.replicas())
    }

    pub fn places_of(&self, role: Role) -> Vec<usize> {
        (0..self.instances.len()).filter(|at| self.instances[*at].role == role).collect()
    }

    pub fn find_node(&self, ctx: &Context, address: &Address) -> Option<usize> {
        let is_it = |node: &Instance| ctx.hosts.same(&node.address, address);
        self.instances.iter().position(|node| node.role != Role::Sentinel && is_it(node))
    }

    /// The instance that a link belongs to, and whether the link is for hellos.
    pub fn find_link(&self, link: LinkId) -> Option<(usize, bool)> {
        let at = self.instances.iter().position(|i| i.commands.is(link) || i.hellos.is(link))?;
        Some((at, self.instances[at].hellos.is(link)))
    }

    /// More than half of the sentinels, this one included.
    pub fn majority(&self) -> usize {
        self.sentinels().count().div_ceil(2) + 1
    }

    /// Does all that has come due.
    pub fn advance(&mut self, ctx: &mut Context) {
        if ctx.tilted_since.is_none() {
            self.judge(ctx);
            self.consider_election(ctx);
            self.advance_failover(ctx);
            self.ask_opinions(ctx);
        }
        self.probe(ctx);
    }

    /// Makes the node at `address` the primary, and the old primary a replica. `part` is this
    /// sentinel's part in that, as `client-reconfig-script` is told it.
    pub fn switch_primary(
        &mut self,
        ctx: &mut Context,
        address: &Address,
        epoch: Epoch,
        part: &str,
    ) {
        self.config_epoch = epoch;
        ctx.changed();
        (self.objectively_down_since, self.stalled_since, self.candidacy_at) = (None, None, None);
        self.quiet_until = ctx.now;
        for instance in &mut self.instances {
            (instance.progress, instance.opinion.is_down) = (Progress::None, false);
            (instance.role_since, instance.upstream_since) = (ctx.now, ctx.now);
            (instance.hello_sent_at, instance.info_asked_at) = (None, None);
        }
        let at = self.find_node(ctx, address).unwrap_or_else(|| {
            self.instances.push(Instance::new(Role::Replica, address.clone(), ctx.now));
            self.instances.len() - 1
        });
        if at == PRIMARY {
            return;
        }
        self.instances.swap(PRIMARY, at);
        (self.instances[PRIMARY].role, self.instances[at].role) = (Role::Primary, Role::Replica);
        // What it said as a replica is no reason to think it down now.
        let primary = &mut self.instances[PRIMARY];
        (primary.rebooted_at, primary.pings.is_guarded) = (None, false);
        primary.commands.trust();

        let [old, new] = [at, PRIMARY].map(|at| ctx.announced(&self.instances[at].address));
        let change = [old.host, old.port.to_string(), new.host, new.port.to_string()];
        let text = format!("{} {}", self.name, change.join(" "));
        ctx.announce(Some(&self.options), Level::Warning, "+switch-master", text);
        self.event(ctx, Level::Notice, "+slave", at, "");
        if let Some(path) = self.options.client_reconfig_script.clone() {
            let args =
                [&self.name, part, "start"].map(String::from).into_iter().chain(change).collect();
            ctx.actions.push_back(Action::RunScript { path, args });
        }
    }

    pub fn disconnect(&mut self, ctx: &mut Context) {
        self.instances.iter_mut().for_each(|instance| instance.disconnect(ctx));
    }

    /// Announces an event about the instance `at`. `detail` brings its own leading space.
    pub fn event(
        &self,
        ctx: &mut Context,
        level: Level,
        kind: &'static str,
        at: usize,
        detail: &str,
    ) {
        let text = self.subject(ctx, at) + detail;
        ctx.announce(Some(&self.options), level, kind, text);
    }

    /// How events name an instance.
    fn subject(&self, ctx: &Context, at: usize) -> String {
        let place = |at: usize| {
            let Address { host, port } = ctx.announced(&self.instances[at].address);
            format!("{} {host} {port}", self.name_of(ctx, &self.instances[at]))
        };
        match self.instances[at].role {
            Role::Primary => format!("master {}", place(at)),
            role => format!("{} {} @ {}", role.name(), place(at), place(PRIMARY)),
        }
    }

    pub fn name_of(&self, ctx: &Context, instance: &Instance) -> String {
        match instance.role {
            Role::Primary => self.name.clone(),
            Role::Replica => ctx.announced(&instance.address).to_string(),
            Role::Sentinel => instance.run_id.clone(),
        }
    }
}
