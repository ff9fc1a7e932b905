//! The size that a block would have as one of Redis's listpack nodes.
//!
//! Approximate trimming drops whole blocks, so clients can see where blocks end. Measuring them in
//! Redis's bytes rather than our own makes them end at the same messages.

use resp::parse_i64;

use super::{Field, StreamId};

/// When a block is full: `stream-node-max-entries` and `stream-node-max-bytes`. Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct BlockLimits {
    pub messages: usize,
    pub bytes: usize,
}

/// The most that one message's names and values may add up to, and the most that a block holds.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

impl BlockLimits {
    /// Whether a node of `size` with these counts of messages takes one more.
    #[inline]
    pub(super) fn admit(self, size: usize, live: usize, deleted: usize, fields: &[Field]) -> bool {
        let most =
            if self.bytes == 0 { MAX_MESSAGE_BYTES } else { self.bytes.min(MAX_MESSAGE_BYTES) };
        let counters = integer(live as i64) + integer(deleted as i64);
        size + counters + message_bytes(fields) < most
            && (self.messages == 0 || live + deleted < self.messages)
    }
}

#[inline]
pub fn message_bytes(fields: &[Field]) -> usize {
    fields.iter().map(|[name, value]| name.len() + value.len()).sum()
}

/// A node with no messages yet, its two counters aside.
pub(super) fn of_empty(fields: &[Field]) -> usize {
    const FRAME: usize = 7;
    FRAME + names(fields) + integer(0)
}

#[inline]
pub(super) fn of_message(id: StreamId, base: StreamId, fields: &[Field], own_names: bool) -> usize {
    let offset = integer((id.ms - base.ms) as i64) + integer(id.seq.wrapping_sub(base.seq) as i64);
    let values: usize = fields.iter().map(|[_, value]| string(value)).sum();
    let (names, elements) = match own_names {
        true => (names(fields), 2 * fields.len() + 4),
        false => (0, fields.len() + 3),
    };
    integer(0) + offset + names + values + integer(elements as i64)
}

fn names(fields: &[Field]) -> usize {
    integer(fields.len() as i64) + fields.iter().map(|[name, _]| string(name)).sum::<usize>()
}

#[inline]
fn integer(number: i64) -> usize {
    match number {
        0..0x80 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

#[inline]
fn string(bytes: &[u8]) -> usize {
    if let Some(number) = parse_i64(bytes) {
        return integer(number);
    }
    let header = match bytes.len() {
        0..64 => 1,
        64..4096 => 2,
        _ => 5,
    };
    header + bytes.len() + crate::varint::len((header + bytes.len()) as u64)
}
