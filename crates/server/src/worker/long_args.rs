//! A long argument that arrives in many reads is gathered in a buffer of its own, which SET then
//! stores as it is. An empty argument stands in for it in the connection's input.

use std::sync::Arc;

use collections::long_bytes;
use resp::{AwaitedBulk, LongBytes, SharedBytes};

/// A shorter value is stored within its entry, which takes a copy anyway.
const LONG: usize = 8 * 1024;
/// A buffer has room for about this many times what has arrived, whatever its header promises.
const GROWTH: usize = 16;

/// Those of a connection's first waiting request.
#[derive(Default)]
pub struct LongArgs {
    /// Each with its index among the request's arguments.
    pub whole: Vec<(usize, SharedBytes)>,
    partial: Option<(AwaitedBulk, LongBytes)>,
    /// Whether the bytes go past the cache, since no command is expected to read them.
    is_uncached: bool,
}

impl LongArgs {
    /// Whether the unfinished request, of `len` bytes so far, ends within a long argument.
    pub fn applies(bulk: &AwaitedBulk, len: usize) -> bool {
        bulk.len >= LONG && len < bulk.value_at + bulk.len
    }

    pub fn begin(&mut self, bulk: AwaitedBulk, will_be_stored: bool) {
        (self.partial, self.is_uncached) = (Some((bulk, LongBytes::default())), will_be_stored);
    }

    /// Whether the request, which has run, kept any of them.
    pub fn were_stored(&self) -> bool {
        self.whole.iter().any(|(_, bytes)| Arc::strong_count(bytes) > 1)
    }

    /// Takes what belongs to the argument that is arriving, and returns the rest.
    pub fn gather<'a>(&mut self, data: &'a [u8]) -> &'a [u8] {
        let Some((bulk, bytes)) = &mut self.partial else { return data };
        let (own, rest) = data.split_at(data.len().min(bulk.len - bytes.len()));
        let arrived = bytes.len() + own.len();
        let room = bulk.len.min(arrived * GROWTH);
        if bytes.capacity() == 0 {
            *bytes = long_bytes::with_room(bulk.len, room);
        } else if bytes.lead() + arrived > bytes.capacity() {
            long_bytes::reserve(bytes, room);
        }
        match self.is_uncached {
            true => collections::append_uncached(bytes.buffer_mut(), own),
            false => bytes.buffer_mut().extend_from_slice(own),
        }
        if let Some((bulk, bytes)) = self.partial.take_if(|(bulk, bytes)| bytes.len() == bulk.len) {
            self.whole.push((bulk.index, Arc::new(bytes)));
        }
        rest
    }

    pub fn bytes(&self) -> usize {
        let partial = self.partial.as_ref().map_or(0, |(_, bytes)| bytes.len());
        partial + self.whole.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }
}
