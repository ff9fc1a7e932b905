//! Subscriptions.
//!
//! A message is published on one server, but a script, a transaction or a keyspace event may do so
//! on any. So a subscriber listens on every standalone primary, and on one node of each cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use resp::{Replied, Reply};

use super::{Args, Call, Outcome, own_links};
use crate::node::Node;
use crate::routing::Backend;
use crate::worker::{Fault, Life, LinkKey, accepted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subscription {
    Channel,
    Pattern,
    Shard,
}

impl Subscription {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    fn verb(self, is_on: bool) -> String {
        let prefix = ["", "p", "s"][self as usize];
        format!("{prefix}{}subscribe", if is_on { "" } else { "un" })
    }

    /// Whether a cluster's node has messages for `name` that its spokesman does not.
    fn needs(self, name: &[u8], backend: &Backend, node: &Node) -> bool {
        let fixed = name.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default();
        match self {
            Self::Channel => is_node_local(name),
            Self::Pattern => {
                is_node_local(fixed) || LOCAL_CHANNELS.iter().any(|it| it.starts_with(fixed))
            }
            Self::Shard => backend.primary(name).is_some_and(|owner| owner.id == node.id),
        }
    }
}

const RETRY_PAUSE: Duration = Duration::from_millis(50);
const LOCAL_CHANNELS: [&[u8]; 2] = [b"__key", b"__subkey"];

/// A cluster does not spread keyspace events to its other nodes.
pub fn is_node_local(channel: &[u8]) -> bool {
    LOCAL_CHANNELS.iter().any(|start| channel.starts_with(start))
}

/// What came of subscribing on each server that is needed.
struct Listening {
    has_any: bool,
    failures: Vec<(Arc<Node>, Fault)>,
}

impl Call {
    pub(super) async fn subscribe(
        &self,
        kind: Subscription,
        names: Args<'_>,
        reply: &mut Reply,
    ) -> Outcome {
        let mut added = Vec::new();
        for &name in names {
            if self.client().session.subscriptions[kind as usize].insert(name.into()) {
                added.push(name);
            }
            self.confirm(kind, true, Some(name), reply);
        }
        let wanted = Vec::from_iter(added.iter().map(|name| (kind, *name)));
        let deadline = Instant::now() + self.view().home().settings.failover_wait;
        loop {
            let mut listening = self.listen(&wanted).await;
            let Some((_, fault)) = listening.failures.pop() else { return Ok(reply.later()) };
            if listening.has_any {
                self.worker.core().upkeep_due.push(self.key);
                return Ok(reply.later());
            }
            if Instant::now() >= deadline || self.client().life == Life::Gone {
                self.unsubscribe(kind, &added, &mut Reply::default()).await;
                return Err(fault.into());
            }
            self.worker.sleep(RETRY_PAUSE).await;
        }
    }

    pub(super) async fn unsubscribe(
        &self,
        kind: Subscription,
        names: Args<'_>,
        reply: &mut Reply,
    ) -> Replied {
        let names = match names {
            [] => {
                Vec::from_iter(self.client().session.subscriptions[kind as usize].iter().cloned())
            }
            _ => names.iter().map(|name| name.to_vec()).collect(),
        };
        let feeds = Vec::from_iter(self.client().feeds.iter().map(|feed| feed.link));
        for name in &names {
            self.client().session.subscriptions[kind as usize].remove(name);
            feeds.iter().for_each(|feed| self.send_change(*feed, kind, false, name));
            self.confirm(kind, false, Some(name), reply);
        }
        if names.is_empty() {
            self.confirm(kind, false, None, reply);
        }
        join_all(feeds.iter().map(|feed| self.worker.send(Ok(*feed), &["HELLO"]))).await;
        self.close_idle_feeds();
        reply.later()
    }

    fn confirm(&self, kind: Subscription, is_on: bool, name: Option<&[u8]>, reply: &mut Reply) {
        let [channels, patterns, shards] = &self.client().session.subscriptions;
        reply.push(3);
        reply.bulk(kind.verb(is_on));
        reply.bulk_or_null(name);
        reply.count(if kind == Subscription::Shard {
            shards.len()
        } else {
            channels.len() + patterns.len()
        });
    }

    /// Subscribing twice does no harm, so this simply repeats everything.
    pub(super) async fn resubscribe(&self) -> Result<(), Fault> {
        let view = self.view();
        let is_primary =
            |id| view.serving().flat_map(|it| it.primaries()).any(|node| node.id == id);
        self.close_feeds(|feed| is_primary(feed.node.id));
        drop(view);
        let all = self.client().session.subscriptions.clone();
        let names = Subscription::ALL.into_iter().zip(&all);
        let names = names.flat_map(|(kind, names)| names.iter().map(move |name| (kind, &name[..])));
        // A server that is down needs no retrying: its return changes the routing.
        let failures = self.listen(&Vec::from_iter(names)).await.failures;
        failures.into_iter().find(|(node, _)| node.is_up()).map_or(Ok(()), |(_, fault)| Err(fault))
    }

    async fn listen(&self, wanted: &[(Subscription, &[u8])]) -> Listening {
        let backends = Vec::from_iter(self.view().serving().cloned());
        let mut steps = Vec::new();
        for (backend, node) in
            backends.iter().flat_map(|it| it.primaries().map(move |node| (it, node)))
        {
            let is_spokesman = backend.spokesman().is_some_and(|it| it.id == node.id);
            let hears_all = !backend.is_cluster() || is_spokesman;
            let is_needed = |(kind, name): &(Subscription, &[u8])| match kind {
                Subscription::Shard if backend.is_cluster() => kind.needs(name, backend, node),
                _ => hears_all || kind.needs(name, backend, node),
            };
            let feeds = &mut self.client().feeds;
            feeds
                .iter_mut()
                .filter(|it| it.node.id == node.id)
                .for_each(|it| it.hears_all = hears_all);
            let names = Vec::from_iter(wanted.iter().copied().filter(is_needed));
            if !names.is_empty() {
                steps.push(async move {
                    Some((node.clone(), self.listen_on(node, hears_all, names).await.err()?))
                });
            }
        }
        let needed = steps.len();
        let failures = Vec::from_iter(join_all(steps).await.into_iter().flatten());
        failures.iter().for_each(|(node, _)| node.suspect());
        Listening { has_any: failures.len() < needed, failures }
    }

    async fn listen_on(
        &self,
        node: &Arc<Node>,
        hears_all: bool,
        names: Vec<(Subscription, &[u8])>,
    ) -> Result<(), Fault> {
        let link = self.feed(node).await?.link;
        own_links::find(&mut self.client().feeds, link)
            .into_iter()
            .for_each(|it| it.hears_all = hears_all);
        names.into_iter().for_each(|(kind, name)| self.send_change(link, kind, true, name));
        // The reply shows that the subscriptions before it have taken effect.
        let answer = self.worker.send(Ok(link), &["HELLO"]).await;
        accepted(node, answer).map(drop).map_err(Fault::unrouted)
    }

    fn send_change(&self, feed: LinkKey, kind: Subscription, is_on: bool, name: &[u8]) {
        let links = &mut self.worker.core().links;
        if links.all.contains_key(feed) {
            links.send(feed, &[kind.verb(is_on).as_bytes(), name], None);
        }
    }
}
