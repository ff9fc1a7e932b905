//! A primary, a replica or another sentinel, and how it has been answering.

use std::time::Duration;

use resp::Value;

use super::context::Context;
use super::link::{Link, Request};
use super::report::Report;
use super::{HELLO_CHANNEL, Options};
use crate::protocol::{self, Epoch, Order, Standing};
use crate::{Address, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
    Sentinel,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "master",
            Self::Replica => "slave",
            Self::Sentinel => "sentinel",
        }
    }
}

pub struct Instance {
    pub role: Role,
    pub address: Address,
    /// Empty until a data node has given it. A sentinel's is its ID.
    pub run_id: String,
    pub commands: Link,
    /// The subscription to hellos, which only data nodes have.
    pub hellos: Link,
    pub pings: Pings,
    /// Since when it has been subjectively down.
    pub down_since: Option<Moment>,
    pub hello_sent_at: Option<Moment>,

    pub info: Option<Info>,
    pub info_asked_at: Option<Moment>,
    /// When its own role, or the one that it reports, last changed.
    pub role_since: Moment,
    /// When the primary that it follows last changed.
    pub upstream_since: Moment,
    /// It has restarted, and has not yet said PONG.
    pub rebooted_at: Option<Moment>,
    pub progress: Progress,

    pub hello_heard_at: Moment,
    pub opinion: Opinion,
}

pub struct Pings {
    sent_at: Option<Moment>,
    /// When the oldest ping without a good answer was sent, or would have been.
    pub unanswered_since: Option<Moment>,
    pub replied_at: Moment,
    pub alive_at: Moment,
    /// Its restart guard is up.
    pub is_guarded: bool,
    has_killed_script: bool,
}

pub struct Info {
    pub text: String,
    pub report: Report,
    pub at: Moment,
}

/// What another sentinel last said about the primary.
#[derive(Default)]
pub struct Opinion {
    pub asked_at: Option<Moment>,
    pub given_at: Option<Moment>,
    pub is_down: bool,
    pub vote: Option<(String, Epoch)>,
}

/// A data node's part in this sentinel's failover.
#[derive(Clone, Debug, Default)]
pub enum Progress {
    #[default]
    None,
    /// It has refused the fence.
    Refused,
    /// What it held when it stopped.
    Fenced(Report),
    ReconfSent(Moment),
    ReconfUnderway,
    ReconfDone,
}

impl Instance {
    pub fn new(role: Role, address: Address, now: Moment) -> Self {
        Self {
            role,
            address,
            run_id: String::new(),
            commands: Link::default(),
            hellos: Link::default(),
            pings: Pings {
                sent_at: None,
                unanswered_since: Some(now),
                replied_at: now,
                alive_at: now,
                is_guarded: false,
                has_killed_script: false,
            },
            down_since: None,
            hello_sent_at: None,
            info: None,
            info_asked_at: None,
            role_since: now,
            upstream_since: now,
            rebooted_at: None,
            progress: Progress::None,
            hello_heard_at: now,
            opinion: Opinion::default(),
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.info.as_ref().map(|info| &info.report)
    }

    pub fn standing(&self) -> Option<&Standing> {
        self.report()?.standing.as_ref()
    }

    pub fn reported_role(&self) -> Role {
        match self.report() {
            Some(Report { upstream: None, .. }) => Role::Primary,
            Some(_) => Role::Replica,
            None => self.role,
        }
    }

    pub fn has_reported_within(&self, ctx: &Context, span: Duration) -> bool {
        self.info.as_ref().is_some_and(|info| ctx.since(info.at) <= span)
    }

    /// For how long it has owed an answer.
    pub fn silence(&self, ctx: &Context) -> Duration {
        match self.pings.unanswered_since {
            Some(since) => ctx.since(since),
            None if self.commands.is_up() => Duration::ZERO,
            None => ctx.since(self.pings.alive_at),
        }
    }

    /// Whether a command sent now can be expected to run now.
    pub fn is_responsive(&self, ctx: &Context) -> bool {
        let is_answering = self.pings.is_guarded
            || (self.down_since.is_none() && self.silence(ctx) <= ctx.timings.ping_period * 5);
        self.commands.has_room() && is_answering
    }

    pub fn maintain_links(&mut self, ctx: &mut Context, group: &str, options: &Options) {
        let patience = options.down_after / 2;
        let is_overdue = self.silence(ctx) > patience;
        self.commands.maintain(ctx, group, &self.address, is_overdue.then_some(patience));
        if self.role != Role::Sentinel {
            // This sentinel's own hellos come back on it, so it is never rightly silent.
            self.hellos.maintain(ctx, group, &self.address, Some(ctx.timings.publish_period * 3));
        }
    }

    pub fn disconnect(&mut self, ctx: &mut Context) {
        self.commands.close(ctx);
        self.hellos.close(ctx);
    }

    /// Logs in and names the link that has just connected.
    pub fn greet(&mut self, ctx: &mut Context, options: &Options, is_for_hellos: bool) {
        let login = match self.role {
            Role::Sentinel if ctx.settings.login.password.is_some() => &ctx.settings.login,
            Role::Sentinel => &ctx.own_login,
            Role::Primary | Role::Replica => &options.login,
        };
        let (link, purpose) =
            if is_for_hellos { (&mut self.hellos, "pubsub") } else { (&mut self.commands, "cmd") };
        let name = |command| spelling(self.role, options, command);
        if let Some(password) = &login.password {
            let words = [Some(name("AUTH").into()), login.user.clone(), Some(password.clone())];
            link.send(ctx, Request::Other("AUTH"), &Vec::from_iter(words.into_iter().flatten()));
        }
        let own_name = format!("sentinel-{:.8}-{purpose}", ctx.id);
        link.send(ctx, Request::Other("CLIENT SETNAME"), &[name("CLIENT"), "SETNAME", &own_name]);
        if is_for_hellos {
            link.send(ctx, Request::Other("SUBSCRIBE"), &[name("SUBSCRIBE"), HELLO_CHANNEL]);
        } else {
            (self.pings.sent_at, self.info_asked_at, self.hello_sent_at) = (None, None, None);
        }
    }

    /// Sends a command by the name that the node knows it by.
    pub fn send(&mut self, ctx: &mut Context, options: &Options, request: Request, words: &[&str]) {
        let mut words = words.to_vec();
        words[0] = spelling(self.role, options, words[0]);
        self.commands.send(ctx, request, &words);
    }

    pub fn order(&mut self, ctx: &mut Context, options: &Options, request: Request, order: &Order) {
        let words = order.words();
        self.send(ctx, options, request, &Vec::from_iter(words.iter().map(String::as_str)));
    }

    pub fn ask_info(&mut self, ctx: &mut Context, options: &Options) {
        self.info_asked_at = Some(ctx.now);
        self.send(ctx, options, Request::Info, &["INFO"]);
    }

    pub fn ping_if_due(&mut self, ctx: &mut Context, options: &Options, period: Duration) {
        if self.commands.has_room() && ctx.is_due(self.pings.sent_at, period) {
            self.pings.sent_at = Some(ctx.now);
            self.pings.unanswered_since.get_or_insert(ctx.now);
            self.send(ctx, options, Request::Ping, &["PING"]);
        }
    }

    pub fn handle_pong(&mut self, ctx: &mut Context, options: &Options, reply: &Value) {
        let (Value::Simple(text) | Value::Error(text)) = reply else { return };
        let says = |word: &str| text.starts_with(word.as_bytes());
        self.pings.replied_at = ctx.now;
        self.pings.is_guarded = says(protocol::RESTARTED);
        if says("PONG") {
            self.rebooted_at = None;
        }
        // A guarded node is of no use as a primary, but is alive enough to be made a replica.
        let is_alive = ["PONG", "LOADING", "MASTERDOWN"].into_iter().any(says)
            || (self.pings.is_guarded && self.role != Role::Primary);
        if is_alive || self.pings.is_guarded {
            self.commands.trust();
        }
        if is_alive {
            (self.pings.alive_at, self.pings.unanswered_since) = (ctx.now, None);
            self.pings.has_killed_script = false;
        } else if says("BUSY") && self.down_since.is_some() && !self.pings.has_killed_script {
            self.pings.has_killed_script = true;
            self.send(ctx, options, Request::Other("SCRIPT KILL"), &["SCRIPT", "KILL"]);
        }
    }

    /// Changes the node's primary as Redis's sentinels do. `None` promotes it.
    pub fn repoint(&mut self, ctx: &mut Context, options: &Options, primary: Option<&Address>) {
        let Address { host, port } = primary.map_or(Address::new("NO", 0), |to| ctx.announced(to));
        let port = if primary.is_some() { port.to_string() } else { "ONE".into() };
        let mut commands = vec![vec!["MULTI"], vec!["SLAVEOF", &host, &port]];
        commands.extend(AFTER_A_CHANGE.map(Vec::from));
        commands.push(vec!["EXEC"]);
        for command in commands {
            self.send(ctx, options, Request::Other("SLAVEOF"), &command);
        }
        self.ask_info(ctx, options);
    }

    /// Does what [`Self::repoint`] does besides, once an order has changed the node's role.
    pub fn settle(&mut self, ctx: &mut Context, options: &Options) {
        self.ask_info(ctx, options);
        for command in AFTER_A_CHANGE {
            self.send(ctx, options, Request::Settle, command);
        }
    }
}

/// Makes a new role last, and makes the node's clients ask a sentinel again.
const AFTER_A_CHANGE: [&[&str]; 3] = [
    &["CONFIG", "REWRITE"],
    &["CLIENT", "KILL", "TYPE", "normal"],
    &["CLIENT", "KILL", "TYPE", "pubsub"],
];

fn spelling<'a>(role: Role, options: &'a Options, command: &'a str) -> &'a str {
    let renamed = options.renamed_commands.get(command).filter(|_| role != Role::Sentinel);
    renamed.map_or(command, String::as_str)
}
