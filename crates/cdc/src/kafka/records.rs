//! Record batches, in the format of Kafka 0.11 and later.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};

use super::message::Message;
use crate::change::now_ms;
use crate::position::checksum;
use crate::wire::Reader;

const MAGIC: u8 = 2;
const CONTROL_BATCH: i16 = 0x20;
const MAX_UNPACKED_BYTES: usize = 256 << 20;
/// How Java's snappy starts its framing.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

/// The offset after the next batch, and its records from `from` on if they can be read. A fetch
/// may end with part of a batch, which is none.
pub fn read_batch(log: &mut Reader, from: i64) -> Result<Option<(i64, Result<Vec<Record>>)>> {
    let (Ok(base), Ok(Some(batch))) = (log.i64(), log.sized()) else { return Ok(None) };
    let mut batch = Reader(batch);
    let (_epoch, magic, crc) = (batch.i32()?, batch.u8()?, batch.big(4)?);
    if magic != MAGIC || u64::from(checksum(batch.0)) != crc {
        // Its count cannot be trusted either, so it is passed one offset at a time.
        let error = anyhow!("the batch at offset {base} is damaged, or from before Kafka 0.11");
        return Ok(Some((base.max(from).saturating_add(1), Err(error))));
    }
    let (attributes, last_delta) = (batch.i16()?, batch.i32()?);
    let _timestamps_and_producer = batch.take(30)?;
    let count = if attributes & CONTROL_BATCH == 0 { batch.i32()? } else { 0 };
    let records = match count {
        0 => Ok(Vec::new()),
        _ => unpack(attributes & 7, batch.0)
            .and_then(|plain| read_records(&plain, count, from.saturating_sub(base))),
    };
    Ok(Some((base.saturating_add(i64::from(last_delta) + 1), records)))
}

fn read_records(plain: &[u8], count: i32, first_delta: i64) -> Result<Vec<Record>> {
    fn field<'a>(record: &mut Reader<'a>) -> Result<Option<&'a [u8]>> {
        let len = record.varint()?;
        record.nullable(len)
    }
    let (mut plain, mut records) = (Reader(plain), Vec::new());
    for _ in 0..count {
        let mut record = Reader(field(&mut plain)?.unwrap_or_default());
        let _attributes_and_time = (record.u8()?, record.varint()?);
        if record.varint()? >= first_delta {
            records.push(Record {
                key: field(&mut record)?.map(Into::into),
                value: field(&mut record)?.map(Into::into),
            });
        }
    }
    Ok(records)
}

fn unpack(codec: i16, packed: &[u8]) -> Result<Cow<'_, [u8]>> {
    let stream: Box<dyn Read> = match codec {
        0 => return Ok(packed.into()),
        1 => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        2 => return unpack_snappy(packed).map(Into::into),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
        4 => Box::new(zstd::Decoder::new(packed)?),
        _ => bail!("compression {codec} is unknown"),
    };
    let mut plain = Vec::new();
    stream.take(MAX_UNPACKED_BYTES as u64).read_to_end(&mut plain)?;
    Ok(plain.into())
}

fn unpack_snappy(packed: &[u8]) -> Result<Vec<u8>> {
    let mut blocks = vec![packed];
    if let Some(framed) = packed.strip_prefix(XERIAL_MAGIC) {
        let mut framed = Reader(framed);
        let _versions = framed.take(8)?;
        blocks.clear();
        while !framed.is_empty() {
            blocks.extend(framed.sized()?);
        }
    }
    let mut plain = Vec::new();
    for block in blocks {
        ensure!(
            plain.len() + snap::raw::decompress_len(block)? <= MAX_UNPACKED_BYTES,
            "a batch is too large"
        );
        plain.extend(snap::raw::Decoder::new().decompress_vec(block)?);
    }
    Ok(plain)
}

/// Who is writing, so that a broker can drop a batch that it already has.
#[derive(Clone, Copy)]
pub struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

pub fn write_batch(records: &[Record], producer: ProducerId, first_sequence: i32) -> Vec<u8> {
    let (count, now) = (records.len() as i32, now_ms() as i64);
    let header = Message::default().i16(0).i32(count - 1).i64(now).i64(now);
    let mut checked = header.i64(producer.id).i16(producer.epoch).i32(first_sequence).i32(count).0;
    for (delta, Record { key, value }) in (0..).zip(records) {
        // No attributes, the batch's time, and at the end no headers.
        let mut record = vec![0, 0];
        write_varint(delta, &mut record);
        write_field(key.as_deref(), &mut record);
        write_field(value.as_deref(), &mut record);
        record.push(0);
        write_field(Some(&record), &mut checked);
    }
    let batch =
        Message::default().i32(-1).i8(MAGIC as i8).i32(checksum(&checked) as i32).raw(&checked);
    Message::default().i64(0).bytes(&batch.0).0
}

fn write_field(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    write_varint(bytes.map_or(-1, |bytes| bytes.len() as i64), out);
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn write_varint(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
