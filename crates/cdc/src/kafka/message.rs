//! Kafka's types on the wire.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::BufMut;

use crate::wire::Reader;

/// A request's key and version.
#[derive(Clone, Copy)]
pub struct Api(pub i16, pub i16);

pub const PRODUCE: Api = Api(0, 7);
pub const FETCH: Api = Api(1, 10);
pub const LIST_OFFSETS: Api = Api(2, 2);
pub const METADATA: Api = Api(3, 4);
pub const OFFSET_COMMIT: Api = Api(8, 3);
pub const OFFSET_FETCH: Api = Api(9, 3);
pub const FIND_COORDINATOR: Api = Api(10, 1);
pub const JOIN_GROUP: Api = Api(11, 3);
pub const HEARTBEAT: Api = Api(12, 1);
pub const LEAVE_GROUP: Api = Api(13, 1);
pub const SYNC_GROUP: Api = Api(14, 1);
pub const SASL_HANDSHAKE: Api = Api(17, 1);
pub const INIT_PRODUCER_ID: Api = Api(22, 1);
pub const SASL_AUTHENTICATE: Api = Api(36, 0);

/// Something for each partition of each topic.
pub type ByPartition<T> = BTreeMap<String, BTreeMap<i32, T>>;

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn i8(mut self, value: i8) -> Message {
        self.0.put_i8(value);
        self
    }

    pub fn i16(mut self, value: i16) -> Message {
        self.0.put_i16(value);
        self
    }

    pub fn i32(mut self, value: i32) -> Message {
        self.0.put_i32(value);
        self
    }

    pub fn i64(mut self, value: i64) -> Message {
        self.0.put_i64(value);
        self
    }

    pub fn raw(mut self, bytes: &[u8]) -> Message {
        self.0.put_slice(bytes);
        self
    }

    pub fn string(self, text: &str) -> Message {
        self.i16(text.len() as i16).raw(text.as_bytes())
    }

    pub fn null_string(self) -> Message {
        self.i16(-1)
    }

    pub fn bytes(self, bytes: &[u8]) -> Message {
        self.i32(bytes.len() as i32).raw(bytes)
    }

    pub fn array<T>(
        self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        write: impl FnMut(Message, T) -> Message,
    ) -> Message {
        let items = items.into_iter();
        let counted = self.i32(items.len() as i32);
        items.fold(counted, write)
    }

    /// `write` adds what follows each partition's number.
    pub fn partitions<T>(
        self,
        topics: &ByPartition<T>,
        write: impl Fn(Message, &T) -> Message,
    ) -> Message {
        self.array(topics, |message, (topic, partitions)| {
            message
                .string(topic)
                .array(partitions, |message, (&number, value)| write(message.i32(number), value))
        })
    }
}

/// Reading responses. A null string or array reads as an empty one.
impl<'a> Reader<'a> {
    pub fn string(&mut self) -> Result<&'a str> {
        let len = self.i16()?;
        Ok(str::from_utf8(self.nullable(len.into())?.unwrap_or_default())?)
    }

    pub fn array<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.i32()?).map(|_| read(self)).collect()
    }

    /// `read` takes what follows each partition's number.
    pub fn partitions<T>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<ByPartition<T>> {
        let topics = self.array(|topic| {
            let name = topic.string()?.to_owned();
            let partitions = topic.array(|partition| Ok((partition.i32()?, read(partition)?)))?;
            Ok((name, BTreeMap::from_iter(partitions)))
        })?;
        Ok(BTreeMap::from_iter(topics))
    }

    pub fn error_code(&mut self) -> Result<()> {
        Ok(Code(self.i16()?).into_result()?)
    }

    /// How most responses start.
    pub fn throttle_and_error_code(&mut self) -> Result<()> {
        self.i32()?;
        self.error_code()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("Kafka answered with error {}{}", self.0, self.meaning())]
pub struct Code(pub i16);

impl Code {
    pub const NONE: Code = Code(0);
    pub const OFFSET_OUT_OF_RANGE: Code = Code(1);
    pub const MESSAGE_TOO_LARGE: Code = Code(10);
    pub const BATCH_TOO_LARGE: Code = Code(18);
    pub const ILLEGAL_GENERATION: Code = Code(22);
    pub const UNKNOWN_MEMBER: Code = Code(25);
    pub const REBALANCING: Code = Code(27);
    pub const OUT_OF_ORDER_SEQUENCE: Code = Code(45);
    pub const DUPLICATE_SEQUENCE: Code = Code(46);
    pub const INVALID_PRODUCER_EPOCH: Code = Code(47);
    pub const UNKNOWN_PRODUCER: Code = Code(59);

    pub fn into_result(self) -> Result<(), Code> {
        if self == Code::NONE { Ok(()) } else { Err(self) }
    }

    fn meaning(self) -> &'static str {
        match self.0 {
            1 => ": the offset is out of range",
            3 => ": the topic or partition does not exist",
            5 | 6 => ": a partition's leader has changed",
            10 | 18 => ": a message is too large",
            14..=16 => ": the group's coordinator is not available",
            19 | 20 => ": too few replicas are in sync",
            23 => ": the group has consumers other than larder",
            29 => ": the user may not use the topic",
            30 => ": the user may not use the group",
            33 => ": the SASL mechanism is not enabled",
            _ => "",
        }
    }
}
