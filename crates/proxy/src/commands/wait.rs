//! WAIT. A server's own would wait for the writes of one connection, and hold up all who share it.
//! So the proxy compares offsets, which replicas report once a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use health::Info;
use resp::Reply;

use super::{Args, Call, Outcome, integer};
use crate::frame;
use crate::node::Node;
use crate::worker::{Life, accepted};

const POLL: Duration = Duration::from_millis(20);

impl Call {
    /// Answers with the fewest replicas that any shard has up to date.
    pub(super) async fn wait(&self, args: Args<'_>, reply: &mut Reply) -> Outcome {
        let wanted = integer(args[0])?;
        let millis = u64::try_from(integer(args[1])?).or(Err("ERR timeout is negative"))?;
        let patience = Some(Duration::from_millis(millis)).filter(|_| millis > 0);
        let primaries = Vec::from_iter(self.view().primaries().cloned());
        let waits = primaries.iter().map(|node| self.wait_on(node, wanted, patience));
        Ok(reply.integer(try_join_all(waits).await?.into_iter().min().unwrap_or(0)))
    }

    async fn wait_on(
        &self,
        node: &Arc<Node>,
        wanted: i64,
        patience: Option<Duration>,
    ) -> Result<i64> {
        let (began, mut written) = (Instant::now(), None);
        loop {
            let answer = self.worker.ask(node, self.lane(), &["INFO", "replication"]).await;
            let text = frame::text(&accepted(node, answer)?);
            let info = Info::parse(&text);
            let offset = info.get("master_repl_offset").and_then(|it| it.parse::<u64>().ok());
            let written = *written.get_or_insert(offset.context("a server reports no offset")?);
            let online = info.numbered("slave").filter(|(_, it)| it.get("state") == Some("online"));
            let offsets = online.filter_map(|(_, it)| it.get("offset")?.parse::<u64>().ok());
            let count = offsets.filter(|offset| *offset >= written).count() as i64;
            let is_late = patience.is_some_and(|patience| began.elapsed() >= patience);
            if count >= wanted || is_late || self.client().life != Life::Open {
                return Ok(count);
            }
            self.worker.sleep(POLL).await;
        }
    }
}
