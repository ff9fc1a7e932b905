//! Carries keys from a move's source to its destination.
//!
//! The source's own MIGRATE does it, which is atomic there. No request for a key reaches the
//! destination until the source has been seen not to have it, and nothing puts it back. So proxies
//! need no locks among themselves, and any of them may die at any point.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::chase::{Aim, Chase};
use crate::frame;
use crate::node::{Lane, Node};
use crate::routing::Backend;
use crate::settings::{Endpoint, Login};
use crate::shared::add;
use crate::worker::{Handle, accepted};

/// The longest that the source stalls for a silent destination.
const MIGRATE_TIMEOUT_MS: &str = "2000";
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Whoever uses one holds the view that it came from, which keeps the move from being turned round.
pub struct Transfer<'a> {
    pub worker: &'a Handle,
    pub site: usize,
    pub from: &'a Arc<Backend>,
    pub to: &'a Arc<Backend>,
    pub lane: Lane,
}

impl Transfer<'_> {
    pub fn chase<'k>(&'k self, backend: &Arc<Backend>, aim: Aim<'k>) -> Chase<'k> {
        let (worker, site, backend) = (self.worker, self.site, backend.clone());
        Chase { worker, site, backend, aim, is_read: true, failing_since: None }
    }

    /// Returns once the source does not have the key.
    pub async fn pull(&self, key: &[u8]) -> Result<()> {
        let patience = self.from.settings.failover_wait.max(self.to.settings.failover_wait);
        let mut failing_since = None;
        loop {
            let Some(holder) = self.holder(key).await? else { return Ok(()) };
            let Err(error) = self.migrate_one(&holder, key).await else { continue };
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(error.context("cannot move the key to its new back end"));
            }
            self.worker.sleep(RETRY_PAUSE).await;
        }
    }

    async fn holder(&self, key: &[u8]) -> Result<Option<Arc<Node>>> {
        let mut asked = None;
        let answer = self.chase(self.from, Aim::Key(key)).run(async |target| {
            asked = Some(target.node.clone());
            target.ask(self.worker, self.lane, &[b"EXISTS", key]).await
        });
        let reply = answer.await?;
        let count = frame::integer(&reply).with_context(|| frame::text(&reply))?;
        Ok(asked.filter(|_| count > 0))
    }

    async fn migrate_one(&self, source: &Arc<Node>, key: &[u8]) -> Result<()> {
        let view = self.worker.view(self.site);
        let to = view.backends.iter().find(|it| it.name() == self.to.name()).unwrap_or(self.to);
        let destination = to.primary(key).context("the destination has no server for it")?;
        match self.migrate(source, destination, &[key]).await {
            // An earlier MIGRATE was cut short, or the source has lost its DEL in a failover.
            // Either way the destination's copy is at least as new.
            Err(error) if error.to_string().contains("BUSYKEY") => {
                let deleted =
                    self.chase(self.from, Aim::Key(key)).ask(self.lane, &[b"DEL", key]).await;
                accepted(source, deleted).map(drop)
            }
            outcome => outcome.inspect_err(|_| destination.suspect()),
        }
    }

    /// In a cluster, the keys must share a slot.
    pub async fn migrate(
        &self,
        source: &Arc<Node>,
        destination: &Node,
        keys: &[&[u8]],
    ) -> Result<()> {
        let Endpoint::Tcp { host, port } = &destination.address else {
            bail!("keys cannot be moved to a Unix socket");
        };
        let (port, database) = (port.to_string(), destination.database(self.lane).to_string());
        let mut words = vec!["MIGRATE", host, &port, "", &database, MIGRATE_TIMEOUT_MS];
        match &destination.reach.access.login {
            Login { user: Some(user), password: Some(password) } => {
                words.extend(["AUTH2", user, password])
            }
            Login { user: None, password: Some(password) } => words.extend(["AUTH", password]),
            Login { password: None, .. } => {}
        }
        words.push("KEYS");
        let args = Vec::from_iter(words.into_iter().map(str::as_bytes).chain(keys.iter().copied()));
        let reply = accepted(source, self.worker.ask(source, self.lane, &args).await)?;
        ensure!(reply.starts_with(b"+"), "server {} does not know MIGRATE", source.address);
        if reply.starts_with(b"+OK") {
            add(&self.worker.shared.counts.moved_keys, keys.len() as u64);
        }
        Ok(())
    }
}
