//! A client's connection: its state, and what moves it forward.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use acl::User;
use futures_channel::oneshot;
use net::{Close, ConnId, Stream, TlsAcceptor};
use resp::{Protocol, Reply};
use slotmap::new_key_type;

use super::links::LinkKey;
use super::pipeline::Pipeline;
use super::{Core, Job, Peer, View};
use crate::commands::{Subscription, Tracking, Transaction, Watch};
use crate::node::{Lane, Node};
use crate::shared::{Mail, Profile, add};

/// A client with this much unsent output is served no further until it has read it.
const PAUSING_OUTPUT: usize = 4 << 20;
const MAX_INPUT: usize = 1 << 30;
const MAX_STRANGER_INPUT: usize = 1 << 20;

new_key_type! { pub struct ClientKey; }

pub struct Client {
    pub pipeline: Pipeline,
    pub out: Reply,
    pub conn: ConnId,
    pub site: usize,
    /// The site that routed the requests in flight.
    pub pinned: Option<View>,
    /// Whether the batch holds a write, after which reads go to primaries too.
    pub has_written: bool,
    is_dirty: bool,
    /// Whether a task has it. Then nothing is in flight, and nothing is dispatched.
    pub is_busy: bool,
    pub life: Life,
    /// When the batch's first request was found to need sending again.
    deferred_since: Option<Instant>,
    pub session: Session,
    pub profile: Arc<Profile>,
    /// Pushes wait here for the replies that came before them.
    pub held_pushes: Vec<u8>,
    pub own_links: Vec<Attachment>,
    pub feeds: Vec<Attachment>,
    /// Whether its subscriptions or tracking must be set up on some server.
    pub needs_upkeep: bool,
    pub blocked: Option<Blocked>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Open,
    /// It sends no more, but what it has sent is still served.
    HungUp,
    /// It is closed once the current reply is out.
    Leaving,
    /// The socket is closed. The rest stays until nothing is in flight, for a move to wait on.
    Gone,
}

/// What RESET clears.
pub struct Session {
    pub user: Arc<User>,
    pub is_logged_in: bool,
    pub lane: Lane,
    pub replies: Replies,
    pub transaction: Option<Transaction>,
    pub watch: Option<Watch>,
    pub subscriptions: [BTreeSet<Vec<u8>>; Subscription::ALL.len()],
    pub tracking: Option<Tracking>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    On,
    Off,
    /// This many commands get none.
    Skip(u8),
}

/// A link of one client's own.
#[derive(Clone)]
pub struct Attachment {
    pub node: Arc<Node>,
    pub link: LinkKey,
    pub lane: Lane,
    /// The server's number for the connection.
    pub id: i64,
    /// Whether the server tracks it as the client has asked.
    pub is_tracked: bool,
    /// For a feed: whether the client gets its ordinary messages. A cluster's nodes all have them.
    pub hears_all: bool,
}

#[derive(Default)]
pub struct Blocked {
    /// Has its task look at what has changed.
    pub alarm: Option<oneshot::Sender<()>>,
    /// Set by CLIENT UNBLOCK, to whether it asked for an error.
    pub release: Option<bool>,
}

impl Session {
    pub fn new(user: Arc<User>) -> Self {
        Self {
            is_logged_in: user.is_open(),
            user,
            lane: Lane::default(),
            replies: Replies::On,
            transaction: None,
            watch: None,
            subscriptions: Default::default(),
            tracking: None,
        }
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    /// Whether only the commands of a subscriber are allowed.
    pub fn is_only_listening(&self) -> bool {
        self.lane.protocol == Protocol::Resp2 && self.is_subscribed()
    }

    /// Whether requests can be forwarded as they come.
    pub fn is_plain(&self) -> bool {
        self.is_logged_in
            && self.replies == Replies::On
            && self.transaction.is_none()
            && self.watch.is_none()
            && !self.is_only_listening()
            && self.tracking.as_ref().is_none_or(|tracking| tracking.caching.is_none())
    }
}

impl Client {
    pub fn alarm(&mut self) {
        if let Some(alarm) = self.blocked.as_mut().and_then(|blocked| blocked.alarm.take()) {
            _ = alarm.send(());
        }
    }

    /// Brings the profile up to date, for CLIENT LIST.
    pub fn publish_details(&self) {
        let (mut details, session) = (self.profile.details.lock(), &self.session);
        session.user.name().clone_into(&mut details.user);
        details.lane = session.lane;
        details.subscriptions = session.subscriptions.each_ref().map(BTreeSet::len);
        details.queued = session.transaction.as_ref().map(Transaction::queued);
        details.is_tracking = session.tracking.is_some();
        details.is_blocked = self.blocked.is_some();
    }
}

impl Core {
    pub(super) fn adopt(&mut self, stream: Stream, site: usize, tls: Option<TlsAcceptor>) {
        let (view, counts) = (&self.views[site], &self.shared.counts);
        if view.accounts.client_count.fetch_add(1, Relaxed) >= view.settings.max_clients {
            view.accounts.client_count.fetch_sub(1, Relaxed);
            add(&counts.rejected_connections, 1);
            return stream.refuse(b"-ERR max number of clients reached\r\n");
        }
        // This fails only on a connection that is already dead.
        _ = stream.set_keepalive(view.settings.keepalive_secs);
        let (peer, local) = (stream.peer(), stream.local());
        let conn = match tls {
            Some(acceptor) => self.reactor.adopt_tls(stream, &acceptor),
            None => self.reactor.adopt(stream),
        };
        let key = self.clients.insert_with_key(|key| Client {
            pipeline: Pipeline::default(),
            out: Reply::default(),
            conn,
            site,
            pinned: None,
            has_written: false,
            is_dirty: false,
            is_busy: false,
            life: Life::Open,
            deferred_since: None,
            session: Session::new(view.accounts.users.read().default_user().clone()),
            profile: Arc::new(Profile {
                id: counts.connections.fetch_add(1, Relaxed) + 1,
                site,
                mailbox: self.mailbox.clone(),
                key,
                peer,
                local,
                connected_at: self.now,
                active_at: AtomicU64::new(self.uptime_secs),
                details: Default::default(),
            }),
            held_pushes: Vec::new(),
            own_links: Vec::new(),
            feeds: Vec::new(),
            needs_upkeep: false,
            blocked: None,
        });
        let client = &self.clients[key];
        client.publish_details();
        self.shared.clients.lock().insert(client.profile.id, client.profile.clone());
        self.set_peer(conn, Peer::Client(key));
    }

    #[inline]
    pub(super) fn handle_client_input(&mut self, key: ClientKey, data: &[u8]) {
        let client = &mut self.clients[key];
        client.pipeline.input.extend_from_slice(data);
        client.profile.active_at.store(self.uptime_secs, Relaxed);
        self.tally.input_bytes += data.len() as u64;
        let limit = if client.session.is_logged_in { MAX_INPUT } else { MAX_STRANGER_INPUT };
        if client.pipeline.input.len() - client.pipeline.taken > limit {
            tracing::warn!("Closing {}, which has sent too much at once", client.profile.peer);
            return self.end_client(key, Life::Gone);
        }
        self.schedule(key);
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        key: ClientKey,
        index: u16,
        part: u32,
        frame: &[u8],
        is_deferred: bool,
    ) {
        let client = &mut self.clients[key];
        let entry = (index.into(), part as usize);
        client.pipeline.accept(entry, frame, is_deferred, &mut client.out, &mut self.gathers);
        if !std::mem::replace(&mut client.is_dirty, true) {
            self.dirty.push(key);
        }
    }

    /// Has the client looked at before this turn ends.
    #[inline]
    pub fn schedule(&mut self, key: ClientKey) {
        if let Some(client) = self.clients.get_mut(key).filter(|client| !client.is_dirty) {
            client.is_dirty = true;
            self.dirty.push(key);
        }
    }

    pub fn end_client(&mut self, key: ClientKey, life: Life) {
        let Some(client) = self.clients.get_mut(key).filter(|it| it.life < life) else { return };
        client.life = life;
        client.alarm();
        if life == Life::Gone {
            self.reactor.close(client.conn, Close::Now);
            self.shared.clients.lock().remove(&client.profile.id);
        }
        self.schedule(key);
    }

    /// Sends the replies whose turn has come, and starts whatever can start.
    pub(super) fn advance(&mut self, key: ClientKey) {
        let Some(client) = self.clients.get_mut(key) else { return };
        client.is_dirty = false;
        if !client.is_busy {
            client.pipeline.release(&mut client.out);
            if client.pipeline.in_flight == 0 {
                client.pinned = None;
                if client.life >= Life::Leaving {
                    return self.remove_client(key);
                }
                self.resolve_batch(key);
            }
        }
        let client = &mut self.clients[key];
        let is_between_replies = client.pipeline.is_empty() && !client.is_busy;
        if !client.held_pushes.is_empty() && (is_between_replies || client.blocked.is_some()) {
            client.out.raw(&std::mem::take(&mut client.held_pushes));
        }
        self.tally.output_bytes += client.out.output.len() as u64;
        self.reactor.send(client.conn, &mut client.out.output);

        let unsent = self.reactor.unsent(client.conn);
        let waiting = unsent + client.pipeline.early_len() + client.held_pushes.len();
        if waiting > self.views[client.site].settings.output_limit && client.life != Life::Gone {
            tracing::warn!("Closing {}, which has left too much unread", client.profile.peer);
            self.end_client(key, Life::Gone);
        } else if unsent > PAUSING_OUTPUT {
            self.reactor.notify_when_drained(client.conn);
        } else if client.is_busy || client.life >= Life::Leaving || !client.held_pushes.is_empty() {
            // It is scheduled again by whatever it waits for.
        } else if client.pipeline.taken < client.pipeline.input.len() || client.life != Life::Open {
            self.dispatch(key);
        }
    }

    /// With nothing in flight: sends the next deferred request again, or ends the batch.
    fn resolve_batch(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        if client.pipeline.has_deferred() && client.deferred_since.is_none() {
            client.deferred_since = Some(self.now);
            client.pipeline.fail_overtaken();
            client.pipeline.release(&mut client.out);
        }
        if client.pipeline.has_deferred() {
            let (words, parts) = client.pipeline.take_deferred();
            let deferred_since = client.deferred_since;
            self.jobs.push(Job::Command { client: key, words, parts, deferred_since });
            client.is_busy = true;
            return;
        }
        client.pipeline.end_batch();
        (client.deferred_since, client.has_written) = (None, false);
        if client.needs_upkeep {
            client.out.raw(&std::mem::take(&mut client.held_pushes));
            (client.needs_upkeep, client.is_busy) = (false, true);
            self.jobs.push(Job::Upkeep(key));
        }
    }

    fn remove_client(&mut self, key: ClientKey) {
        let Some(mut client) = self.clients.remove(key) else { return };
        self.reactor.send(client.conn, &mut client.out.output);
        self.reactor.close(client.conn, Close::AfterSending);
        self.shared.clients.lock().remove(&client.profile.id);
        let accounts = &self.views[client.site].accounts;
        accounts.client_count.fetch_sub(1, Relaxed);
        accounts.monitors.set(&client.profile, false);
        for attachment in client.own_links.iter().chain(&client.feeds) {
            self.close_link(attachment.link, "the client has gone");
        }
    }

    /// Takes up a change to the client's user, and closes it if that leaves it no right to stay.
    pub fn refresh_user(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        let session = &mut client.session;
        if !session.user.is_stale() {
            return;
        }
        let latest = self.views[client.site].accounts.users.read().latest(&session.user).cloned();
        let may_stay = |user: &Arc<User>| {
            Subscription::ALL.iter().zip(&session.subscriptions).all(|(kind, names)| {
                names.iter().all(|name| user.may_use_channel(name, *kind == Subscription::Pattern))
            })
        };
        match latest.filter(may_stay) {
            Some(user) => {
                session.is_logged_in |= user.is_open();
                session.user = user;
            }
            None => self.end_client(key, Life::Leaving),
        }
    }
}

impl Profile {
    pub fn post(&self, mail: impl FnOnce(ClientKey) -> Mail) {
        self.mailbox.post(mail(self.key));
    }
}
