//! A thread's event loop, with its clients and its links to servers.
//!
//! Plain requests are forwarded by the loop itself (`dispatch`). Everything that takes several
//! steps is an `async` task, which the same loop polls once a turn.

mod cache;
mod client;
mod dispatch;
mod gather;
mod handle;
mod links;
pub mod mirror;
mod pipeline;
mod pushes;
mod replies;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use futures_channel::oneshot;
use futures_executor::LocalPool;
use net::{ConnId, Event, ListenerId, Mailbox, Reactor, Stream};
use slotmap::SlotMap;

use self::cache::Cache;
pub use self::client::{Attachment, Blocked, Client, ClientKey, Life, Replies, Session};
use self::dispatch::Scratch;
pub use self::gather::Gather;
pub use self::handle::{Handle, accepted};
use self::links::Links;
pub use self::links::{Answer, Expected, Fault, LinkKey, Role};
use self::pipeline::SpareGathers;
use crate::commands;
use crate::control::{Order, Receipt};
use crate::routing::Site;
use crate::shared::{Mail, Shared, Sites, add};

/// How often timeouts are looked for.
const TICK: Duration = Duration::from_millis(20);
const TICKS_PER_UPKEEP: u32 = 5;
const TICKS_PER_TRIM: u32 = 100;
/// An idle connection keeps no larger buffer.
const KEPT_BUFFER: usize = 32 << 10;

/// A thread's own handle on a site, which it can copy without touching a shared count.
pub type View = Rc<Arc<Site>>;

pub struct Worker {
    pub handle: Handle,
    tasks: LocalPool,
}

pub struct Core {
    pub reactor: Reactor,
    pub mailbox: Arc<Mailbox<Mail>>,
    pub shared: Arc<Shared>,
    views: Vec<View>,
    pub clients: SlotMap<ClientKey, Client>,
    pub links: Links,
    /// By the index of a connection.
    peers: Vec<Option<Peer>>,
    /// Clients to be advanced in this turn.
    dirty: Vec<ClientKey>,
    jobs: Vec<Job>,
    /// Clients whose subscriptions or tracking are to be mended shortly.
    pub upkeep_due: Vec<ClientKey>,
    /// What only the control thread gets.
    pub errands: Vec<Errand>,
    timers: BTreeMap<Instant, Vec<oneshot::Sender<()>>>,
    pub cache: Cache,
    gathers: SpareGathers,
    scratch: Scratch,
    tally: Tally,
    /// When this turn began.
    now: Instant,
    uptime_secs: u64,
    next_tick: Instant,
    ticks: u32,
    /// A move may be going on without this proxy.
    pub is_fenced: bool,
}

#[derive(Clone, Copy)]
enum Peer {
    Client(ClientKey),
    Link(LinkKey),
}

/// A task to be started.
enum Job {
    Command {
        client: ClientKey,
        words: Vec<Vec<u8>>,
        parts: Option<Box<Gather>>,
        deferred_since: Option<Instant>,
    },
    Upkeep(ClientKey),
    Fill {
        key: Vec<u8>,
        ticket: u64,
        site: usize,
    },
}

pub enum Errand {
    Accepted(ListenerId, Stream),
    Order(Order, Receipt),
}

/// Counts that have yet to be added to the shared ones.
#[derive(Default)]
struct Tally {
    commands: u64,
    input_bytes: u64,
    output_bytes: u64,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, mailbox: Arc<Mailbox<Mail>>) -> io::Result<Self> {
        let core = Core {
            reactor: Reactor::new(shared.io_backend, &mailbox)?,
            links: Links::new(mailbox.clone()),
            mailbox,
            shared: shared.clone(),
            views: Vec::new(),
            clients: SlotMap::default(),
            peers: Vec::new(),
            dirty: Vec::new(),
            jobs: Vec::new(),
            upkeep_due: Vec::new(),
            errands: Vec::new(),
            timers: BTreeMap::new(),
            cache: Cache::default(),
            gathers: SpareGathers::default(),
            scratch: Scratch::default(),
            tally: Tally::default(),
            now: Instant::now(),
            uptime_secs: 0,
            next_tick: Instant::now(),
            ticks: 0,
            is_fenced: false,
        };
        let tasks = LocalPool::new();
        let handle = Handle { core: Rc::new(RefCell::new(core)), spawner: tasks.spawner(), shared };
        Ok(Self { handle, tasks })
    }

    /// Does all that can be done, and then waits for more and takes it in.
    pub fn turn(&mut self) -> io::Result<()> {
        loop {
            let jobs = self.handle.core().advance_all();
            jobs.into_iter().for_each(|job| self.handle.spawn(job.run(self.handle.clone())));
            self.tasks.run_until_stalled();
            let mut core = self.handle.core();
            if core.dirty.is_empty() {
                return core.exchange();
            }
        }
    }
}

impl Job {
    async fn run(self, worker: Handle) {
        match self {
            Self::Command { client, words, parts, deferred_since } => {
                commands::run(worker, client, words, parts, deferred_since).await;
            }
            Self::Upkeep(client) => commands::upkeep(worker, client).await,
            Self::Fill { key, ticket, site } => _ = cache::fill(&worker, &key, ticket, site).await,
        }
    }
}

impl Core {
    fn advance_all(&mut self) -> Vec<Job> {
        let mut next = 0;
        while let Some(&client) = self.dirty.get(next) {
            self.advance(client);
            next += 1;
        }
        self.dirty.clear();
        mem::take(&mut self.jobs)
    }

    fn exchange(&mut self) -> io::Result<()> {
        let held = self.flush_links();
        let timer = self.timers.first_key_value().map(|(deadline, _)| *deadline);
        let deadline = timer.into_iter().chain(held).fold(self.next_tick, Instant::min);
        self.reactor.poll(Some(deadline - self.now))?;
        self.now = Instant::now();
        // Before the mail: the table that ends a fence is posted before the fence is lifted.
        let has_lost_etcd = self.shared.is_fenced(self.now);
        let mut mail = Vec::new();
        self.mailbox.take(&mut mail);
        mail.into_iter().for_each(|mail| self.handle_mail(mail));
        self.is_fenced =
            has_lost_etcd && self.views.iter().any(|view| view.table.unfinished_move().is_some());
        while let Some(event) = self.reactor.next_event() {
            self.handle_event(event);
        }
        while let Some(due) = self.timers.first_entry().filter(|it| *it.key() <= self.now) {
            due.remove().into_iter().for_each(|sleeper| _ = sleeper.send(()));
        }
        if self.now >= self.next_tick {
            self.tick();
        }
        Ok(())
    }

    fn set_peer(&mut self, conn: ConnId, peer: Peer) {
        if self.peers.len() <= conn.index() {
            self.peers.resize(conn.index() + 1, None);
        }
        self.peers[conn.index()] = Some(peer);
    }

    #[inline]
    fn handle_event(&mut self, event: Event) {
        let conn = match event {
            Event::Accepted { listener, stream } => {
                return self.errands.push(Errand::Accepted(listener, stream));
            }
            Event::Received { conn, .. }
            | Event::Drained { conn }
            | Event::Eof { conn }
            | Event::Failed { conn } => conn,
        };
        let Some(peer) = self.peers[conn.index()] else { return };
        match (peer, event) {
            (Peer::Client(key), Event::Received { data, .. }) => {
                self.handle_client_input(key, &data)
            }
            (Peer::Link(key), Event::Received { data, .. }) => self.handle_link_input(key, &data),
            (Peer::Client(key), Event::Drained { .. }) => self.schedule(key),
            (Peer::Client(key), Event::Eof { .. }) => self.end_client(key, Life::HungUp),
            (Peer::Client(key), _) => self.end_client(key, Life::Gone),
            (Peer::Link(key), _) => {
                let reason = self.reactor.tls_failure(conn).unwrap_or("the connection was closed");
                self.fail_link(key, reason.to_owned());
            }
        }
    }

    fn handle_mail(&mut self, mail: Mail) {
        match mail {
            Mail::Routing(sites) => self.set_routing(sites),
            Mail::Adopt { stream, site, tls } => self.adopt(stream, site, tls),
            Mail::Dialed(link, dialed) => self.handle_dialed(link, *dialed),
            Mail::Kill(client) => self.end_client(client, Life::Gone),
            Mail::Unblock { client, with_error } => {
                let Some(client) = self.clients.get_mut(client) else { return };
                client.blocked.iter_mut().for_each(|blocked| blocked.release = Some(with_error));
                client.alarm();
            }
            Mail::Invalidate(client, keys) => self.push_invalidation(client, &keys),
            Mail::Monitored(key, line) => {
                let Some(client) = self.clients.get_mut(key) else { return };
                client.held_pushes.extend(line);
                self.schedule(key);
            }
            Mail::UsersChanged => {
                Vec::from_iter(self.clients.keys())
                    .into_iter()
                    .for_each(|it| self.refresh_user(it));
            }
            Mail::Order(order, receipt) => self.errands.push(Errand::Order(order, receipt)),
            Mail::Wake => {}
        }
    }

    /// A site's first mention is never a gap. Its last view stays, for its clients to leave by.
    pub fn set_routing(&mut self, sites: Sites) {
        let before =
            Vec::from_iter(self.views.iter().map(|view| (view.layout, view.settings.cache)));
        for (index, site) in sites.iter().enumerate() {
            match (site, self.views.get_mut(index)) {
                (Some(site), Some(view)) if Arc::ptr_eq(site, view) => {}
                (Some(site), Some(view)) => *view = Rc::new(site.clone()),
                (Some(site), None) => self.views.push(Rc::new(site.clone())),
                (None, _) => {}
            }
        }
        if self
            .views
            .iter()
            .zip(&before)
            .any(|(view, old)| (view.layout, view.settings.cache) != *old)
        {
            self.cache.clear();
        }
        for key in Vec::from_iter(self.clients.keys()) {
            let client = &mut self.clients[key];
            client.alarm();
            let site = client.site;
            if sites[site].is_none() {
                self.end_client(key, Life::Leaving);
                continue;
            }
            self.request_upkeep(key);
            if self.views[site].layout != before[site].0 {
                self.invalidate_everything(key);
            }
        }
    }

    fn request_upkeep(&mut self, key: ClientKey) {
        let Some(client) = self.clients.get_mut(key) else { return };
        if client.session.is_subscribed() || client.session.tracking.is_some() {
            client.needs_upkeep = true;
            self.schedule(key);
        }
    }

    /// Adds this thread's latest counts to the shared ones.
    pub fn publish_counts(&mut self) {
        let (tally, counts) = (mem::take(&mut self.tally), &self.shared.counts);
        add(&counts.commands, tally.commands);
        add(&counts.input_bytes, tally.input_bytes);
        add(&counts.output_bytes, tally.output_bytes);
        add(&counts.cache_hits, self.cache.sweep(self.now));
    }

    fn tick(&mut self) {
        (self.next_tick, self.ticks) = (self.now + TICK, self.ticks.wrapping_add(1));
        self.uptime_secs = (self.now - self.shared.started).as_secs();
        self.inspect_links();
        self.publish_counts();
        if self.ticks.is_multiple_of(TICKS_PER_UPKEEP) {
            mem::take(&mut self.upkeep_due).into_iter().for_each(|key| self.request_upkeep(key));
        }
        if self.ticks.is_multiple_of(TICKS_PER_TRIM) {
            self.scratch = Scratch::default();
            for client in self.clients.values_mut() {
                client.pipeline.trim();
                if client.out.output.is_empty() && client.out.output.capacity() > KEPT_BUFFER {
                    client.out.output = Default::default();
                }
            }
        }
    }
}
