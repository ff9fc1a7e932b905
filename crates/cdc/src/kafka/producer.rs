//! An idempotent producer: a batch that is sent again keeps its sequence number, so the broker
//! stores it once.

use std::collections::BTreeMap;
use std::slice;

use anyhow::{Context, Result, bail, ensure};

use super::Cluster;
use super::message::{ByPartition, Code, INIT_PRODUCER_ID, Message, PRODUCE};
use super::records::{ProducerId, Record, write_batch};
use crate::config::{Endpoint, Sasl};
use crate::wire::Reader;

/// Under the broker's default limit of a megabyte.
const MAX_BATCH_BYTES: usize = 900_000;
const RECORD_OVERHEAD: usize = 24;
const ALL_REPLICAS: i16 = -1;
const TIMEOUT_MS: i32 = 20_000;

pub struct Producer {
    endpoint: Endpoint,
    sasl: Sasl,
    /// Dropped after an error, so that the leaders are looked up again.
    cluster: Option<Cluster>,
    id: Option<ProducerId>,
    /// Shrinks until the topic takes it.
    batch_bytes: usize,
    partitions: BTreeMap<i32, Partition>,
}

#[derive(Default)]
struct Partition {
    unacknowledged: Vec<Record>,
    /// Of the first of them.
    sequence: i32,
    /// How many were sent. The broker knows a batch again only if it is as long as before.
    in_flight: Option<usize>,
}

impl Partition {
    fn next_batch(&mut self, id: ProducerId, max_bytes: usize) -> Option<Vec<u8>> {
        let records = Some(&self.unacknowledged).filter(|records| !records.is_empty())?;
        let count = *self.in_flight.get_or_insert_with(|| fitting(records, max_bytes));
        Some(write_batch(&records[..count], id, self.sequence))
    }
}

impl Producer {
    pub fn new(endpoint: &Endpoint, sasl: Sasl) -> Producer {
        Producer {
            endpoint: endpoint.clone(),
            sasl,
            cluster: None,
            id: None,
            batch_bytes: MAX_BATCH_BYTES,
            partitions: BTreeMap::new(),
        }
    }

    /// A `finish` that failed is then called again, without a `begin`.
    pub fn is_sending(&self) -> bool {
        self.partitions.values().any(|partition| !partition.unacknowledged.is_empty())
    }

    async fn take_cluster(&mut self) -> Result<Cluster> {
        match self.cluster.take() {
            Some(cluster) => Ok(cluster),
            None => {
                Cluster::discover(&self.endpoint, self.sasl, slice::from_ref(&self.endpoint.path))
                    .await
            }
        }
    }

    pub async fn begin(
        &mut self,
        records: impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)>,
    ) -> Result<()> {
        let cluster = self.take_cluster().await?;
        let partitions = cluster.partition_count() as u32;
        ensure!(partitions > 0, "the topic has no partitions");
        self.cluster = Some(cluster);
        for (key, value) in records {
            let number = (murmur2(&key) & 0x7fff_ffff) % partitions;
            let partition = self.partitions.entry(number as i32).or_default();
            partition.unacknowledged.push(Record { key: Some(key), value });
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        let mut cluster = self.take_cluster().await?;
        let id = match self.id {
            Some(id) => id,
            None => *self.id.insert(register(&mut cluster).await?),
        };
        while self.is_sending() {
            let firsts = self.partitions.iter_mut().filter_map(|(&number, partition)| {
                Some((number, partition.next_batch(id, self.batch_bytes)?))
            });
            let firsts = ByPartition::from([(self.endpoint.path.clone(), firsts.collect())]);
            for (leader, share) in cluster.by_leader(&firsts)? {
                let request = Message::default().null_string().i16(ALL_REPLICAS).i32(TIMEOUT_MS);
                let request = request.partitions(&share, |message, batch| message.bytes(batch));
                let response = cluster.call(&leader, PRODUCE, request).await?;
                let codes = Reader(&response).partitions(|partition| {
                    let (code, _offsets_and_time) = (Code(partition.i16()?), partition.take(24)?);
                    Ok(code)
                })?;
                for (partition, code) in
                    codes.into_values().next().context("the broker acknowledged nothing")?
                {
                    self.acknowledge(partition, code)?;
                }
            }
        }
        self.cluster = Some(cluster);
        Ok(())
    }

    fn acknowledge(&mut self, number: i32, code: Code) -> Result<()> {
        let sent = self.partitions.get_mut(&number).and_then(|own| Some((own.in_flight?, own)));
        let (count, partition) = sent.context("the broker acknowledged another partition")?;
        match code {
            Code::NONE | Code::DUPLICATE_SEQUENCE => {
                partition.unacknowledged.drain(..count);
                partition.sequence = partition.sequence.wrapping_add(count as i32) & i32::MAX;
            }
            // The topic's limit applies to a whole batch. None of it was stored.
            Code::MESSAGE_TOO_LARGE | Code::BATCH_TOO_LARGE if count > 1 => {
                let refused: usize = partition.unacknowledged[..count].iter().map(size).sum();
                self.batch_bytes = self.batch_bytes.min(refused / 2);
            }
            // The broker has forgotten this producer, so it starts again as another.
            Code::OUT_OF_ORDER_SEQUENCE | Code::INVALID_PRODUCER_EPOCH | Code::UNKNOWN_PRODUCER => {
                self.id = None;
                self.partitions.values_mut().for_each(|partition| partition.sequence = 0);
                bail!(code);
            }
            _ => bail!(code),
        }
        partition.in_flight = None;
        Ok(())
    }
}

async fn register(cluster: &mut Cluster) -> Result<ProducerId> {
    let response = cluster
        .call_any(INIT_PRODUCER_ID, || Message::default().null_string().i32(TIMEOUT_MS))
        .await?;
    let mut response = Reader(&response);
    response.throttle_and_error_code()?;
    Ok(ProducerId { id: response.i64()?, epoch: response.i16()? })
}

/// How many of the first records make one batch: at least one.
fn fitting(records: &[Record], max_bytes: usize) -> usize {
    let sizes = records.iter().scan(0, |total, record| {
        *total += size(record);
        Some(*total)
    });
    sizes.take_while(|&total| total <= max_bytes).count().max(1)
}

fn size(Record { key, value }: &Record) -> usize {
    RECORD_OVERHEAD + key.iter().chain(value).map(Vec::len).sum::<usize>()
}

/// The hash of Java's default partitioner, so that other producers agree on a key's partition.
fn murmur2(key: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, &word| {
        let word = u32::from_le_bytes(word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
            .wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}
