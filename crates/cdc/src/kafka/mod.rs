//! The part of Kafka's protocol that one consumer and one idempotent producer need, at versions
//! that brokers have served since 2.1. librdkafka would bring OpenSSL for TLS and SCRAM.

mod broker;
mod cluster;
mod consumer;
mod group;
mod message;
mod producer;
mod records;
mod sasl;

pub use cluster::Cluster;
pub use consumer::{Bound, Fetched, Fetchers};
pub use group::Member;
pub use message::Code;
pub use producer::Producer;
pub use records::{Record, read_batch};
