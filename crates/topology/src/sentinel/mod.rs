//! Sentinel: watches primaries, agrees with other sentinels that one is down, and replaces it.
//!
//! The driver calls [`Sentinel::set_time`] before each batch of inputs and [`Sentinel::tick`] every
//! [`TICK`]. After inputs it saves [`Sentinel::unsaved`], and performs [`Sentinel::next_action`]
//! until that runs dry.
//!
//! A failover passes through `monitor` (down), `election`, `failover`, `choice` or `fencing`, and
//! `replicas`; `hello` then tells the other sentinels.

mod choice;
mod commands;
mod context;
mod election;
mod failover;
mod fencing;
mod group;
mod hello;
mod hosts;
mod instance;
mod link;
mod monitor;
mod replicas;
mod report;
mod state;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use resp::Value;

pub use self::commands::{Refusal, Verdict};
use self::context::Context;
use self::group::Group;
pub use self::hello::Hello;
pub use self::hosts::is_plain_word;
use self::link::Link;
pub use self::report::Report;
pub use self::state::{GroupState, Login, Options, Settings, State, Timings};
pub use self::view::{Fields, GroupView};
use crate::Moment;

pub const TICK: Duration = Duration::from_millis(50);
pub const HELLO_CHANNEL: &str = "__sentinel__:hello";

pub struct Sentinel {
    ctx: Context,
    groups: BTreeMap<String, Group>,
    /// The driver's clock when it was last read.
    clock: Moment,
    tilts: u64,
}

/// One attempt to connect, and the connection if it succeeds. Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Answered by [`Sentinel::handle_connected`] or [`Sentinel::handle_link_end`].
    Connect {
        link: LinkId,
        address: SocketAddr,
    },
    Send {
        link: LinkId,
        command: Vec<Vec<u8>>,
    },
    /// May come while the link is still connecting.
    Close {
        link: LinkId,
    },
    /// Answered by [`Sentinel::handle_resolved`].
    Resolve {
        host: String,
    },
    /// Log the event, and publish `text` on the channel `kind`.
    Announce {
        level: Level,
        kind: &'static str,
        text: String,
    },
    RunScript {
        path: String,
        args: Vec<String>,
    },
    /// Log something that an operator should put right. It may come again and again.
    Complain(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Verbose,
    Notice,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    /// The other side closed or reset a connection.
    ClosedByPeer,
    /// Nothing listens at the address.
    Refused,
    Failed,
}

/// Names a [`State`] that was handed out to be saved.
#[derive(Clone, Copy, Debug)]
pub struct Version(u64);

impl Sentinel {
    /// An empty `state.id` is replaced by a random one. `port` is where the sentinel listens.
    pub fn new(state: State, port: u16, now: Moment, mut rng: fastrand::Rng) -> Self {
        let State { mut id, current_epoch, settings, groups } = state;
        if id.is_empty() {
            id = (0..40).map(|_| rng.digit(16)).collect();
        }
        let epochs = groups.values().flat_map(|group| [group.config_epoch, group.leader_epoch]);
        let ctx = Context {
            id,
            port,
            current_epoch: epochs.fold(current_epoch, u64::max),
            settings,
            own_login: Login::default(),
            timings: Timings::default(),
            now: Moment::default(),
            tilted_since: None,
            rng,
            hosts: Default::default(),
            actions: VecDeque::new(),
            version: 1,
            saved_version: 0,
            link_owners: BTreeMap::new(),
            links_made: 0,
        };
        let mut sentinel = Self { ctx, groups: BTreeMap::new(), clock: now, tilts: 0 };
        for (name, group) in groups {
            sentinel.monitor(&name, group).expect("a map has each name once");
        }
        sentinel
    }

    pub fn id(&self) -> &str {
        &self.ctx.id
    }

    /// A clock that goes back or leaps ahead starts TILT: every timer is suspect then, so for a while
    /// the sentinel only watches.
    pub fn set_time(&mut self, now: Moment) {
        let (ctx, elapsed) = (&mut self.ctx, now.since(self.clock));
        ctx.now = ctx.now + elapsed;
        if now < self.clock || elapsed > ctx.timings.tilt_trigger {
            ctx.tilted_since = Some(ctx.now);
            self.tilts += 1;
            ctx.announce(None, Level::Warning, "+tilt", "#tilt mode entered".into());
        } else if ctx.tilted_since.is_some_and(|since| ctx.since(since) >= ctx.timings.tilt_period)
        {
            ctx.tilted_since = None;
            ctx.announce(None, Level::Warning, "-tilt", "#tilt mode exited".into());
        }
        self.clock = now;
    }

    pub fn tilted_for(&self) -> Option<Duration> {
        self.ctx.tilted_since.map(|since| self.ctx.since(since))
    }

    /// How many times it has entered TILT.
    pub fn tilts(&self) -> u64 {
        self.tilts
    }

    pub fn tick(&mut self) {
        self.groups.values_mut().for_each(|group| group.advance(&mut self.ctx));
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.ctx.actions.pop_front()
    }

    pub fn state(&self) -> State {
        State {
            id: self.ctx.id.clone(),
            current_epoch: self.ctx.current_epoch,
            settings: self.ctx.settings.clone(),
            groups: self.groups.iter().map(|(name, group)| (name.clone(), group.state())).collect(),
        }
    }

    /// If [`Self::state`] has changes that are not on disk, the version to report once they are.
    pub fn unsaved(&self) -> Option<Version> {
        (self.ctx.version > self.ctx.saved_version).then_some(Version(self.ctx.version))
    }

    pub fn handle_saved(&mut self, Version(version): Version) {
        self.ctx.saved_version = self.ctx.saved_version.max(version);
        let failing_over = self.groups.values_mut().filter(|group| group.failover.is_some());
        failing_over.for_each(|group| group.advance(&mut self.ctx));
    }

    pub fn handle_resolved(&mut self, host: &str, ip: Option<IpAddr>) {
        if self.ctx.hosts.finish_lookup(host, ip) {
            // A replica by that name was passed over.
            for group in self.groups.values_mut() {
                group.instances[group::PRIMARY].info_asked_at = None;
            }
        }
    }

    pub fn handle_connected(&mut self, link: LinkId, local_ip: IpAddr) {
        self.on_link(link, |ctx, group, at, is_for_hellos| {
            link_of(group, at, is_for_hellos).connected(ctx, local_ip);
            group.instances[at].greet(ctx, &group.options, is_for_hellos);
        });
    }

    pub fn handle_link_end(&mut self, link: LinkId, end: LinkEnd) {
        self.on_link(link, |ctx, group, at, is_for_hellos| {
            link_of(group, at, is_for_hellos).ended(ctx, end)
        });
    }

    pub fn handle_reply(&mut self, link: LinkId, reply: &Value) {
        let mut hello = None;
        self.on_link(link, |ctx, group, at, is_for_hellos| {
            let link = link_of(group, at, is_for_hellos);
            match (link.heard(ctx), reply.as_items()) {
                (Some(request), _) => group.handle_reply(ctx, at, request, reply),
                (None, Some([_, _, Value::Bulk(message)])) if is_for_hellos => {
                    link.trust();
                    hello = Some(message);
                }
                // Replies and requests are out of step, so no later reply could be believed.
                (None, _) => link.close(ctx),
            }
        });
        if let Some(message) = hello {
            self.handle_hello(message);
        }
    }

    /// News of a link that has been closed is dropped.
    fn on_link(
        &mut self,
        link: LinkId,
        handle: impl FnOnce(&mut Context, &mut Group, usize, bool),
    ) {
        if let Some(group) =
            self.ctx.link_owners.get(&link).and_then(|name| self.groups.get_mut(name))
            && let Some((at, is_for_hellos)) = group.find_link(link)
        {
            handle(&mut self.ctx, group, at, is_for_hellos);
            group.advance(&mut self.ctx);
        }
    }
}

fn link_of(group: &mut Group, at: usize, is_for_hellos: bool) -> &mut Link {
    let instance = &mut group.instances[at];
    if is_for_hellos { &mut instance.hellos } else { &mut instance.commands }
}
