//! Offsets, and fetching from every leader at once.

use std::convert::Infallible;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::Cluster;
use super::broker::Broker;
use super::message::{FETCH, LIST_OFFSETS, Message, OFFSET_FETCH};
use super::records::{self, Record};
use crate::position::Offsets;
use crate::transport::Background;
use crate::wire::Reader;

const MAX_WAIT_MS: i32 = 50;
const MAX_BYTES: i32 = 8 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Bound {
    Earliest = -2,
    Latest = -1,
}

impl Cluster {
    pub async fn offsets(&mut self, bound: Bound) -> Result<Offsets> {
        let mut offsets = Offsets::new();
        for (leader, share) in self.by_leader(&self.leaders)? {
            let request = Message::default()
                .i32(-1)
                .i8(0)
                .partitions(&share, |message, _| message.i64(bound as i64));
            let response = self.call(&leader, LIST_OFFSETS, request).await?;
            let mut response = Reader(&response);
            let _throttle = response.i32()?;
            let found = response.partitions(|partition| {
                partition.error_code()?;
                let _timestamp = partition.i64()?;
                partition.i64()
            })?;
            found
                .into_iter()
                .for_each(|(topic, own)| offsets.entry(topic).or_default().extend(own));
        }
        Ok(offsets)
    }

    /// Without the partitions for which the group has committed nothing.
    pub async fn committed(&mut self, group: &str) -> Result<Offsets> {
        let request =
            Message::default().string(group).partitions(&self.leaders, |message, _| message);
        let response = self.coordinator(group).await?.call(OFFSET_FETCH, request).await?;
        let mut response = Reader(&response);
        let _throttle = response.i32()?;
        let mut offsets = response.partitions(|partition| {
            let (offset, _metadata) = (partition.i64()?, partition.string()?);
            partition.error_code().map(|()| offset)
        })?;
        response.error_code()?;
        offsets.values_mut().for_each(|partitions| partitions.retain(|_, offset| *offset >= 0));
        Ok(offsets)
    }
}

/// One batch of one partition.
pub struct Fetched {
    pub topic: String,
    pub partition: i32,
    pub records: Result<Vec<Record>>,
    pub next_offset: i64,
}

pub struct Fetchers {
    pub batches: mpsc::Receiver<Fetched>,
    tasks: Vec<Background>,
}

impl Fetchers {
    pub async fn start(cluster: &Cluster, from: &Offsets) -> Result<Fetchers> {
        let (sender, batches) = mpsc::channel(16);
        let mut tasks = Vec::new();
        for (leader, share) in cluster.by_leader(from)? {
            tasks.push(Background::spawn(fetch(
                cluster.open(&leader).await?,
                share,
                sender.clone(),
            )));
        }
        Ok(Fetchers { batches, tasks })
    }

    pub async fn check(&mut self) -> Result<()> {
        for task in &mut self.tasks {
            task.check().await?;
        }
        Ok(())
    }
}

async fn fetch(
    mut broker: Broker,
    mut offsets: Offsets,
    sender: mpsc::Sender<Fetched>,
) -> Result<Infallible> {
    let mut round = 0;
    loop {
        // A consumer; no isolation, so an aborted write only invalidates; and no fetch session.
        let request =
            Message::default().i32(-1).i32(MAX_WAIT_MS).i32(1).i32(MAX_BYTES).i8(0).i32(0).i32(-1);
        // A broker fills its answer in the order of the request, and only the first partition may
        // exceed its share. In a fixed order, busy partitions would starve the rest (KIP-74).
        let request = request.array(rotated(&offsets, round), |message, (topic, partitions)| {
            let partitions = rotated(partitions, round / offsets.len());
            message.string(topic).array(partitions, |message, (&number, &offset)| {
                message.i32(number).i32(-1).i64(offset).i64(-1).i32(MAX_PARTITION_BYTES)
            })
        });
        round += 1;
        let response = broker.call(FETCH, request.i32(0)).await?;
        let mut response = Reader(&response);
        response.throttle_and_error_code()?;
        let _session = response.i32()?;
        let logs = response.partitions(|partition| {
            partition.error_code()?;
            let _watermarks_and_aborts =
                (partition.take(24)?, partition.array(|aborted| aborted.take(16))?);
            Ok(Reader(partition.sized()?.unwrap_or_default()))
        })?;
        for (topic, partitions) in logs {
            for (partition, mut log) in partitions {
                let offset = offsets.get_mut(&topic).and_then(|own| own.get_mut(&partition));
                let offset = offset.context("the broker sent another partition")?;
                while let Some((next_offset, records)) = records::read_batch(&mut log, *offset)? {
                    *offset = next_offset.max(*offset);
                    let fetched =
                        Fetched { topic: topic.clone(), partition, records, next_offset: *offset };
                    sender.send(fetched).await.ok().context("the reader is gone")?;
                }
            }
        }
    }
}

fn rotated<T>(items: impl IntoIterator<Item = T>, by: usize) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    let by = by % items.len().max(1);
    items.rotate_left(by);
    items
}
