//! An idempotent producer: a batch that is sent again keeps its sequence number, so the broker
//! stores it once.

use std::collections::{BTreeMap, VecDeque};
use std::slice;

use anyhow::{Context, Result, ensure};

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
    next_sequences: BTreeMap<i32, i32>,
    /// Each partition's batches that are not yet acknowledged.
    unsent: BTreeMap<i32, VecDeque<Vec<u8>>>,
}

impl Producer {
    pub fn new(endpoint: &Endpoint, sasl: Sasl) -> Producer {
        let (next_sequences, unsent) = (BTreeMap::new(), BTreeMap::new());
        Producer {
            endpoint: endpoint.clone(),
            sasl,
            cluster: None,
            id: None,
            next_sequences,
            unsent,
        }
    }

    /// If not, a `finish` that failed must be followed by `begin` with the same records.
    pub fn is_sending(&self) -> bool {
        !self.unsent.is_empty()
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
        let mut cluster = self.take_cluster().await?;
        let id = match self.id {
            Some(id) => id,
            None => *self.id.insert(register(&mut cluster).await?),
        };
        let partitions = cluster.partition_count() as u32;
        ensure!(partitions > 0, "the topic has no partitions");
        self.cluster = Some(cluster);
        let mut shares: BTreeMap<i32, Vec<Record>> = BTreeMap::new();
        for (key, value) in records {
            let partition = (murmur2(&key) & 0x7fff_ffff) % partitions;
            shares.entry(partition as i32).or_default().push(Record { key: Some(key), value });
        }
        for (partition, records) in shares {
            let (sequence, mut rest) =
                (self.next_sequences.entry(partition).or_default(), &records[..]);
            while !rest.is_empty() {
                let batch;
                (batch, rest) = rest.split_at(fitting(rest));
                self.unsent
                    .entry(partition)
                    .or_default()
                    .push_back(write_batch(batch, id, *sequence));
                *sequence = sequence.wrapping_add(batch.len() as i32) & i32::MAX;
            }
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        let mut cluster = self.take_cluster().await?;
        while self.is_sending() {
            let firsts = self
                .unsent
                .iter()
                .filter_map(|(&number, batches)| Some((number, batches.front()?.clone())));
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

    fn acknowledge(&mut self, partition: i32, code: Code) -> Result<(), Code> {
        match code {
            Code::NONE | Code::DUPLICATE_SEQUENCE => {
                self.unsent.entry(partition).or_default().pop_front();
                self.unsent.retain(|_, batches| !batches.is_empty());
                return Ok(());
            }
            // The broker has forgotten this producer, so it starts again as another.
            Code::OUT_OF_ORDER_SEQUENCE | Code::INVALID_PRODUCER_EPOCH | Code::UNKNOWN_PRODUCER => {
                *self = Producer::new(&self.endpoint, self.sasl);
            }
            _ => {}
        }
        Err(code)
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
fn fitting(records: &[Record]) -> usize {
    let sizes = records.iter().scan(0, |total, Record { key, value }| {
        *total += RECORD_OVERHEAD + key.iter().chain(value).map(Vec::len).sum::<usize>();
        Some(*total)
    });
    sizes.take_while(|&total| total <= MAX_BATCH_BYTES).count().max(1)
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
