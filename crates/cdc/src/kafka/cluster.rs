//! Which broker leads each partition, and connections to them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;

use super::broker::Broker;
use super::message::{Api, ByPartition, Code, FIND_COORDINATOR, METADATA, Message};
use crate::config::{Endpoint, Sasl};
use crate::transport::Address;
use crate::wire::Reader;

pub struct Cluster {
    endpoint: Endpoint,
    sasl: Sasl,
    topics: Vec<String>,
    pub id: String,
    addresses: BTreeMap<i32, Address>,
    pub(super) leaders: ByPartition<i32>,
    /// A connection is taken out while in use, so one that failed is never used again.
    idle: BTreeMap<Address, Broker>,
}

impl Cluster {
    pub async fn discover(endpoint: &Endpoint, sasl: Sasl, topics: &[String]) -> Result<Cluster> {
        let mut cluster = Cluster {
            endpoint: endpoint.clone(),
            sasl,
            topics: topics.into(),
            id: String::new(),
            addresses: BTreeMap::new(),
            leaders: BTreeMap::new(),
            idle: BTreeMap::new(),
        };
        cluster.refresh().await?;
        Ok(cluster)
    }

    pub fn partition_count(&self) -> usize {
        self.leaders.values().map(BTreeMap::len).sum()
    }

    pub async fn refresh(&mut self) -> Result<()> {
        let topics = self.topics.clone();
        // Whether a missing topic is then made is the broker's setting.
        let request =
            || Message::default().array(&topics, |message, topic| message.string(topic)).i8(1);
        let response = self.call_any(METADATA, request).await?;
        let mut response = Reader(&response);
        let _throttle = response.i32()?;
        let brokers = response.array(|broker| {
            let (node, address, _rack) = (broker.i32()?, read_address(broker)?, broker.string()?);
            Ok((node, address))
        })?;
        self.addresses = BTreeMap::from_iter(brokers);
        self.endpoint.learn(self.addresses.values().cloned());
        self.id = response.string()?.into();
        let _controller = response.i32()?;
        let topics = response.array(|topic| {
            let (code, name, _is_internal) = (Code(topic.i16()?), topic.string()?, topic.u8()?);
            code.into_result().with_context(|| format!("topic {name}"))?;
            let leaders = topic.array(|partition| {
                let (_error, number, leader) =
                    (partition.i16()?, partition.i32()?, partition.i32()?);
                let _replicas = (partition.array(Reader::i32)?, partition.array(Reader::i32)?);
                Ok((number, leader))
            })?;
            Ok((name.to_owned(), BTreeMap::from_iter(leaders)))
        })?;
        self.leaders = BTreeMap::from_iter(topics);
        Ok(())
    }

    pub(super) async fn open(&self, address: &Address) -> Result<Broker> {
        Broker::open(&self.endpoint, self.sasl, address).await
    }

    pub(super) async fn coordinator(&mut self, group: &str) -> Result<Broker> {
        let response =
            self.call_any(FIND_COORDINATOR, || Message::default().string(group).i8(0)).await?;
        let mut response = Reader(&response);
        response.throttle_and_error_code()?;
        let _message_and_node = (response.string()?, response.i32()?);
        self.open(&read_address(&mut response)?).await
    }

    /// Splits something for each partition into a share for each leader.
    pub(super) fn by_leader<T: Clone>(
        &self,
        all: &ByPartition<T>,
    ) -> Result<BTreeMap<Address, ByPartition<T>>> {
        let mut shares: BTreeMap<Address, ByPartition<T>> = BTreeMap::new();
        for (topic, partitions) in all {
            for (number, value) in partitions {
                let leader = self
                    .leaders
                    .get(topic)
                    .and_then(|leaders| self.addresses.get(leaders.get(number)?));
                let leader = leader
                    .with_context(|| format!("partition {number} of {topic} has no leader"))?;
                shares
                    .entry(leader.clone())
                    .or_default()
                    .entry(topic.clone())
                    .or_default()
                    .insert(*number, value.clone());
            }
        }
        Ok(shares)
    }

    pub(super) async fn call(
        &mut self,
        address: &Address,
        api: Api,
        request: Message,
    ) -> Result<Bytes> {
        let mut broker = match self.idle.entry(address.clone()) {
            Entry::Occupied(idle) => idle.remove(),
            Entry::Vacant(_) => self.open(address).await?,
        };
        let response = broker.call(api, request).await?;
        self.idle.insert(address.clone(), broker);
        Ok(response)
    }

    pub(super) async fn call_any(
        &mut self,
        api: Api,
        request: impl Fn() -> Message,
    ) -> Result<Bytes> {
        let mut failure = anyhow!("no address");
        for address in self.endpoint.addresses() {
            match self.call(&address, api, request()).await {
                Ok(response) => return Ok(response),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

fn read_address(response: &mut Reader) -> Result<Address> {
    Ok(Address::new(response.string()?, response.i32()?.try_into()?))
}
