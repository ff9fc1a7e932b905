//! Connections to servers, and who waits for each of their replies.
//!
//! A link that fails in any way is closed, and all its waiters are told. So a late reply can never
//! be taken for the answer to another request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, io, mem, thread};

use futures_channel::oneshot;
use net::{ConnId, Mailbox};
use resp::Reply;
use slotmap::{SlotMap, new_key_type};

use super::ClientKey;
use crate::frame::Scanner;
use crate::node::{Lane, Node};
use crate::settings::Endpoint;
use crate::shared::Mail;

/// How many unsent bytes a link takes, both before and after the request that passes this mark.
const MAX_BACKLOG: usize = 256 << 20;
const DIALER_STACK: usize = 512 << 10;

new_key_type! { pub struct LinkKey; }

pub struct Links {
    pub all: SlotMap<LinkKey, Link>,
    /// For each node's number, the links that all clients share.
    shared: Vec<Vec<(Lane, LinkKey)>>,
    /// Links with requests that the reactor has yet to be given.
    pub dirty: Vec<LinkKey>,
    mailbox: Arc<Mailbox<Mail>>,
}

pub struct Link {
    pub out: Reply,
    pub waiters: VecDeque<Waiter>,
    pub is_dirty: bool,
    /// How many of the last waiters have requests that are still in `out`.
    pub unflushed: usize,
    pub held_since: Option<Instant>,
    max_pending: usize,
    /// What the reactor had yet to send, when last asked.
    backlog: usize,
    /// While more than `MAX_BACKLOG` is unsent: the amount at which requests are refused.
    ceiling: Option<usize>,
    timed: Option<Timed>,
    /// Since the last tick.
    pub requests: u64,
    pub node: Arc<Node>,
    pub lane: Lane,
    pub role: Role,
    pub conn: ConnId,
    /// Requests are kept back until the greeting is accepted, and so count as unsent till then.
    pub is_ready: bool,
    pub greeting_left: usize,
    /// The start of an unfinished reply.
    pub input: Vec<u8>,
    pub scanner: Scanner,
    pub silent_since: Option<Instant>,
    /// Whether silence is to be expected, as from a blocking command.
    pub may_wait: bool,
    /// A feed's first error since its last reply.
    pub complaint: Option<Vec<u8>>,
}

/// The one request of a link whose round trip is being measured.
struct Timed {
    since: Instant,
    /// Counting its own.
    replies_left: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Shared,
    /// Has state of one client's: watched keys, tracking, or a blocked command.
    Own(ClientKey),
    /// Brings one client its messages and invalidations. It speaks RESP3, where those are pushes
    /// that need no waiter.
    Feed(ClientKey),
    /// Fills the local cache, and hears what to drop from it.
    Cache,
    /// Health checks, which go on while a node is down.
    Probe,
}

pub enum Waiter {
    /// A request of the client's pipeline, or one part of it.
    Client {
        client: ClientKey,
        index: u16,
        part: u32,
    },
    Task(oneshot::Sender<Answer>),
    Nobody,
}

/// A reply as it arrived, which may be an error of the server's.
pub type Answer = Result<Vec<u8>, Fault>;

/// Why there is no reply.
#[derive(Clone, Debug)]
pub struct Fault {
    /// If so, the request may have run.
    pub was_sent: bool,
    server: Option<Endpoint>,
    reason: Arc<str>,
}

impl Fault {
    pub fn unsent(node: &Node, reason: impl fmt::Display) -> Self {
        Self { server: Some(node.address.clone()), ..Self::unrouted(reason) }
    }

    pub fn unrouted(reason: impl fmt::Display) -> Self {
        Self { was_sent: false, server: None, reason: reason.to_string().into() }
    }

    pub fn lost(node: &Node, reason: impl fmt::Display) -> Self {
        Self { was_sent: true, ..Self::unsent(node, reason) }
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub fn allows_retry(&self, is_read: bool) -> bool {
        is_read || !self.was_sent
    }

    /// As an error reply.
    pub fn to_frame(&self) -> Vec<u8> {
        let mut reply = Reply::default();
        reply.error(format_args!("ERR {self}"));
        reply.output.into_vec()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.server {
            Some(server) if self.was_sent => {
                write!(
                    f,
                    "server {server} did not answer, and may or may not have run the command: "
                )?;
            }
            Some(server) => write!(f, "server {server} is unavailable: ")?,
            None => {}
        }
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Fault {}

impl Links {
    pub fn new(mailbox: Arc<Mailbox<Mail>>) -> Self {
        Self { all: SlotMap::default(), shared: Vec::new(), dirty: Vec::new(), mailbox }
    }

    /// The link that all clients share, unless the node is down or too far behind.
    #[inline]
    pub fn shared(&mut self, node: &Arc<Node>, lane: Lane) -> Option<LinkKey> {
        let known = self.shared.get(node.id).and_then(|links| links.iter().find(|it| it.0 == lane));
        match known {
            Some(&(_, key)) => self.all[key].has_room().then_some(key),
            None => self.open_shared(node, lane),
        }
    }

    #[cold]
    fn open_shared(&mut self, node: &Arc<Node>, lane: Lane) -> Option<LinkKey> {
        let key = self.open(node, lane, Role::Shared).ok()?;
        if self.shared.len() <= node.id {
            self.shared.resize_with(node.id + 1, Vec::new);
        }
        self.shared[node.id].push((lane, key));
        Some(key)
    }

    /// Like `shared`, with the reason.
    pub fn try_shared(&mut self, node: &Arc<Node>, lane: Lane) -> Result<LinkKey, Fault> {
        self.shared(node, lane).ok_or_else(|| match node.outage() {
            Some(outage) => Fault::unsent(node, outage.reason),
            None => Fault::unsent(node, "too many requests are waiting for it"),
        })
    }

    pub fn all_shared(&self, node: &Node) -> Vec<LinkKey> {
        self.shared.get(node.id).into_iter().flatten().map(|(_, key)| *key).collect()
    }

    /// Starts to connect. Requests may be queued at once.
    pub fn open(&mut self, node: &Arc<Node>, lane: Lane, role: Role) -> Result<LinkKey, Fault> {
        if let Some(outage) = node.outage().filter(|_| role != Role::Probe) {
            return Err(Fault::unsent(node, outage.reason));
        }
        let key = self.all.insert(Link {
            out: Reply::default(),
            waiters: VecDeque::new(),
            is_dirty: false,
            unflushed: 0,
            held_since: None,
            max_pending: node.reach.access.max_pending,
            backlog: 0,
            ceiling: None,
            timed: None,
            requests: 0,
            node: node.clone(),
            lane,
            role,
            conn: ConnId::NONE,
            is_ready: false,
            greeting_left: 0,
            input: Vec::new(),
            scanner: Scanner::default(),
            silent_since: None,
            may_wait: false,
            complaint: None,
        });
        // Looking up a name blocks, so each dial has a thread.
        let (node, mailbox) = (node.clone(), self.mailbox.clone());
        let dial = move || mailbox.post(Mail::Dialed(key, Box::new(node.dial())));
        if let Err(error) = thread::Builder::new().stack_size(DIALER_STACK).spawn(dial) {
            self.mailbox.post(Mail::Dialed(key, Box::new(io::Result::Err(error))));
        }
        Ok(key)
    }

    pub fn remove(&mut self, key: LinkKey) -> Option<Link> {
        let link = self.all.remove(key)?;
        if link.role == Role::Shared {
            self.shared[link.node.id].retain(|(_, other)| *other != key);
        }
        Some(link)
    }

    /// Where to write one request, on a link that exists. A feed's subscriptions have no waiter.
    #[inline]
    pub fn begin(&mut self, key: LinkKey, waiter: Option<Waiter>) -> &mut Reply {
        let link = &mut self.all[key];
        if let Some(waiter) = waiter {
            link.waiters.push_back(waiter);
            link.unflushed += 1;
        }
        link.requests += 1;
        if !mem::replace(&mut link.is_dirty, true) {
            self.dirty.push(key);
        }
        &mut link.out
    }

    /// Requests are written afresh, never copied: a flaw that the proxy's parser overlooks could
    /// make a stricter server close a link that others share.
    #[inline]
    pub fn send(&mut self, key: LinkKey, args: &[impl AsRef<[u8]>], waiter: Option<Waiter>) {
        let out = self.begin(key, waiter);
        out.array(args.len());
        for arg in args {
            out.bulk(arg);
        }
    }

    /// Sends at once, whenever the result is awaited.
    pub fn call<A: AsRef<[u8]>>(&mut self, link: Result<LinkKey, Fault>, args: &[A]) -> Expected {
        let (sender, receiver) = oneshot::channel();
        match link {
            Ok(key) if self.all.contains_key(key) => {
                self.send(key, args, Some(Waiter::Task(sender)))
            }
            Ok(_) => _ = sender.send(Err(Fault::unrouted("the connection to a server was lost"))),
            Err(fault) => _ = sender.send(Err(fault)),
        }
        Expected(receiver)
    }
}

impl Link {
    #[inline]
    fn has_room(&mut self) -> bool {
        let unsent = self.backlog + self.out.output.len();
        // One request may be larger than the mark, and must not shut out the other clients.
        self.waiters.len() < self.max_pending
            && (unsent < MAX_BACKLOG || unsent < *self.ceiling.get_or_insert(unsent + MAX_BACKLOG))
    }

    /// Returns whether it has shrunk.
    pub fn set_backlog(&mut self, backlog: usize) -> bool {
        if backlog + self.out.output.len() < MAX_BACKLOG {
            self.ceiling = None;
        }
        backlog < mem::replace(&mut self.backlog, backlog)
    }

    /// Times the latest request, unless another is being timed. This and `note_replies` run once
    /// for each write and read, so a request itself pays nothing.
    pub fn note_write(&mut self, now: Instant) {
        if self.timed.is_none() && self.role == Role::Shared && !self.waiters.is_empty() {
            self.timed = Some(Timed { since: now, replies_left: self.waiters.len() });
        }
    }

    pub fn note_replies(&mut self, count: usize, now: Instant) {
        let Some(timed) = &mut self.timed else { return };
        timed.replies_left = timed.replies_left.saturating_sub(count);
        if timed.replies_left == 0 {
            self.node.counts.latencies.record(now - timed.since);
            self.timed = None;
        }
    }
}

/// An answer on its way.
pub struct Expected(oneshot::Receiver<Answer>);

impl Future for Expected {
    type Output = Answer;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context,
    ) -> std::task::Poll<Answer> {
        let answer = std::pin::Pin::new(&mut self.0).poll(context);
        answer.map(|answer| answer.expect("a link answers every waiter before it goes"))
    }
}
