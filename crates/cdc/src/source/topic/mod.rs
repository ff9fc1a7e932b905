//! Reads change events that Debezium, Canal or Maxwell wrote to Kafka.

mod canal;
mod debezium;
mod json;
mod logical;
mod maxwell;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub(super) use json::Decoder;
pub use logical::Logical;
use tokio::time::{Instant, timeout_at};

use super::{Job, Pending, Role, Started};
use crate::backoff::Backoff;
use crate::change::{Cause, Table};
use crate::config::Topics;
use crate::kafka::{Bound, Cluster, Code, Fetched, Fetchers, Member};
use crate::position::{Offsets, Place, Position};
use crate::stats::Stats;

/// How often to look for new partitions.
const METADATA_INTERVAL: Duration = Duration::from_secs(5);

pub struct Reader {
    role: Role,
    stats: Arc<Stats>,
    group: String,
    cluster: Cluster,
    refreshed_at: Instant,
    member: Option<Member>,
    fetchers: Option<Fetchers>,
    offsets: Offsets,
    decoder: Decoder,
}

impl Reader {
    pub async fn connect(job: &Job, topics: &Topics) -> Result<Reader> {
        Ok(Reader {
            role: job.role,
            stats: job.stats.clone(),
            group: match job.role {
                Role::Sink => format!("{}_{}", topics.group, job.stats.reader),
                _ => topics.group.clone(),
            },
            cluster: Cluster::discover(&job.config.source.endpoint, topics.sasl, &topics.names)
                .await?,
            refreshed_at: Instant::now(),
            member: None,
            fetchers: None,
            offsets: Offsets::new(),
            decoder: Decoder::new(topics, job.interest.clone()),
        })
    }

    pub async fn try_lock(&mut self) -> Result<bool> {
        let member = match &mut self.member {
            Some(member) => member,
            None => self.member.insert(Member::join(&mut self.cluster, &self.group).await?),
        };
        member.is_active().await
    }

    /// Each partition starts at `from`, or else where the group left off, or else at its start.
    pub async fn start(&mut self, from: Option<&Position>) -> Result<Started> {
        self.cluster.refresh().await?;
        let committed = self.cluster.committed(&self.group).await?;
        self.offsets = self.cluster.offsets(Bound::Earliest).await?;
        let latest = self.cluster.offsets(Bound::Latest).await?;
        let mut gap = None;
        let stored = match from {
            Some(Position { server, place: Place::Offsets(stored), .. })
                if *server == self.cluster.id =>
            {
                stored
            }
            _ => {
                gap = from.map(|_| "the position is from another cluster".into());
                &Offsets::new()
            }
        };
        for (topic, partitions) in &mut self.offsets {
            for (number, offset) in partitions {
                let find = |offsets: &Offsets| offsets.get(topic)?.get(number).copied();
                // A sink commits only what it has delivered, while the cache may have to go back.
                let wanted = match self.role {
                    Role::Sink => find(stored).max(find(&committed)),
                    _ => find(stored).or(find(&committed)),
                };
                match wanted {
                    Some(wanted) if wanted >= *offset && Some(wanted) <= find(&latest) => {
                        *offset = wanted
                    }
                    Some(wanted) => {
                        gap = Some(format!(
                            "partition {number} of {topic} no longer has offset {wanted}"
                        ))
                    }
                    None => {}
                }
            }
        }
        self.fetchers = Some(Fetchers::start(&self.cluster, &self.offsets).await?);
        let has_run_before = committed.values().any(|partitions| !partitions.is_empty());
        Ok(Started { gap, end: Place::Offsets(latest), has_run_before })
    }

    /// No batch is partial, since a topic has no transactions to speak of.
    pub(super) async fn fill(&mut self, pending: &mut Pending, deadline: Instant) -> Result<bool> {
        if let Some(member) = &mut self.member {
            member.is_active().await?;
        }
        if self.refreshed_at.elapsed() >= METADATA_INTERVAL {
            let before = self.cluster.partition_count();
            self.cluster.refresh().await?;
            ensure!(self.cluster.partition_count() == before, "a topic has new partitions");
            self.refreshed_at = Instant::now();
        }
        let fetchers = self.fetchers.as_mut().context("the topics are not open")?;
        // Leaders move often, and joining the group again would take seconds.
        if let Err(error) = fetchers.check().await {
            if error.downcast_ref() == Some(&Code::OFFSET_OUT_OF_RANGE) {
                return Err(error);
            }
            Backoff::default().after(&error, &self.stats).await;
            self.cluster.refresh().await?;
            *fetchers = Fetchers::start(&self.cluster, &self.offsets).await?;
        }
        while !pending.is_full() {
            let fetched = match pending.changes.is_empty() {
                true => timeout_at(deadline, fetchers.batches.recv()).await.ok().flatten(),
                false => fetchers.batches.try_recv().ok(),
            };
            let Some(Fetched { topic, partition, records, next_offset }) = fetched else { break };
            match records {
                Ok(records) => {
                    records.iter().for_each(|record| self.decoder.read(&topic, record, pending))
                }
                Err(error) => {
                    self.decoder.doubt(None, &Cause::undecodable(&error), &mut pending.changes)
                }
            }
            self.offsets.entry(topic).or_default().insert(partition, next_offset);
        }
        Ok(false)
    }

    pub fn confirm(&self, offsets: &Offsets) {
        self.member.iter().for_each(|member| member.commit(offsets));
    }

    pub fn position(&self) -> Position {
        let place = Place::Offsets(self.offsets.clone());
        Position { server: self.cluster.id.clone(), place, definitions: Default::default() }
    }

    pub fn table(&self, name: &str) -> Arc<Table> {
        self.decoder.table(name)
    }
}
