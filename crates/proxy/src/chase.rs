//! Follows a request through redirections and failovers, for as long as it is known not to have run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::frame;
use crate::node::{Lane, Node};
use crate::routing::Backend;
use crate::settings::{Endpoint, Kind};
use crate::shared::add;
use crate::worker::{Answer, Fault, Handle};

/// After this many redirections in a row the nodes disagree, and need time.
const HOPS_WITHOUT_PAUSE: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// An attempt that lasted this long was blocked, so what ends it is a new incident.
const LONG_ATTEMPT: Duration = Duration::from_secs(1);

/// Which of a back end's primaries a request is for.
#[derive(Clone, Copy)]
pub enum Aim<'a> {
    Key(&'a [u8]),
    Shard(usize),
    Any,
}

pub struct Chase<'a> {
    pub worker: &'a Handle,
    pub site: usize,
    pub backend: Arc<Backend>,
    pub aim: Aim<'a>,
    /// Whether the request may be sent again even if it may have run.
    pub is_read: bool,
    pub failing_since: Option<Instant>,
}

pub struct Target {
    pub node: Arc<Node>,
    /// Whether ASKING must come first.
    pub is_asking: bool,
}

impl Chase<'_> {
    /// Sends on the shared link.
    pub async fn ask<A: AsRef<[u8]>>(self, lane: Lane, args: &[A]) -> Answer {
        let worker = self.worker;
        self.run(async |target| target.ask(worker, lane, args).await).await
    }

    pub async fn run(mut self, mut attempt: impl AsyncFnMut(&Target) -> Answer) -> Answer {
        let (mut redirected, mut hops) = (None, 0);
        loop {
            let (target, began) = (redirected.take().or_else(|| self.target()), Instant::now());
            let answer = match &target {
                Some(target) => attempt(target).await,
                None => Err(self.give_up("it has no server for this request")),
            };
            let is_deferred = match &answer {
                Ok(reply) => frame::is_deferral(reply),
                Err(fault) => fault.allows_retry(self.is_read),
            };
            if !is_deferred || matches!(self.backend.settings.kind, Kind::Pool { .. }) {
                return answer;
            }
            let node = target.map(|target| target.node);
            node.iter().for_each(|node| node.suspect());
            if answer.is_ok() && began.elapsed() > LONG_ATTEMPT {
                self.failing_since = None;
            }
            let since = *self.failing_since.get_or_insert_with(Instant::now);
            self.refresh();
            hops += 1;
            if hops % HOPS_WITHOUT_PAUSE != 0 {
                redirected = answer.as_ref().ok().and_then(|reply| self.redirection(reply));
            }
            if redirected.is_some() {
                add(&self.worker.shared.counts.redirections, 1);
                continue;
            }
            // Once a server has been down for the whole wait, its keys fail at once.
            let since = node.and_then(|node| node.outage()).map_or(since, |it| it.since.min(since));
            if since.elapsed() >= self.backend.settings.failover_wait {
                return answer.and_then(|reply| Err(self.give_up(&frame::text(&reply))));
            }
            self.worker.sleep((since.elapsed() / 4).clamp(LONGEST_PAUSE / 25, LONGEST_PAUSE)).await;
            self.refresh();
        }
    }

    fn give_up(&self, reason: &str) -> Fault {
        Fault::unrouted(format_args!("back end {} is unavailable: {reason}", self.backend.name()))
    }

    fn refresh(&mut self) {
        let view = self.worker.view(self.site);
        if let Some(latest) = view.backends.iter().find(|it| it.name() == self.backend.name()) {
            self.backend = latest.clone();
        }
    }

    fn target(&self) -> Option<Target> {
        let node = match self.aim {
            Aim::Key(key) => self.backend.primary(key),
            Aim::Shard(index) => self.backend.primaries().nth(index),
            Aim::Any => self.backend.spokesman(),
        };
        node.map(|node| Target { node: node.clone(), is_asking: false })
    }

    /// Only to a node that the cluster lists: a script can make up a redirection to any address,
    /// and the proxy would present its password there.
    fn redirection(&self, reply: &[u8]) -> Option<Target> {
        let text = frame::text(reply);
        let [kind @ ("MOVED" | "ASK"), _, address] = Vec::from_iter(text.split(' '))[..] else {
            return None;
        };
        let named = Endpoint::try_from(address.to_owned()).ok();
        let node = self.backend.nodes.iter().find(|node| Some(&node.address) == named.as_ref());
        let node = node.or_else(|| self.backend.aliases.get(address))?;
        Some(Target { node: node.clone(), is_asking: kind == "ASK" })
    }
}

impl Target {
    pub async fn ask<A: AsRef<[u8]>>(&self, worker: &Handle, lane: Lane, args: &[A]) -> Answer {
        let link = worker.core().links.try_shared(&self.node, lane)?;
        if self.is_asking {
            worker.tell(link, &["ASKING"]);
        }
        worker.send(Ok(link), args).await
    }
}
