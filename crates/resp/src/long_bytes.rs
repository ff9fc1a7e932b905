//! A long value, which the keyspace shares with the replies that send it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A long value that is sent from where it is stored.
pub type SharedBytes = Arc<LongBytes>;

/// Bytes that may start a little way into their buffer, so that their owner can choose where in a
/// page they lie.
#[derive(Clone, Debug, Default)]
pub struct LongBytes {
    buffer: Vec<u8>,
    lead: usize,
}

impl LongBytes {
    /// The bytes of `buffer` from `lead` on.
    pub fn after(lead: usize, buffer: Vec<u8>) -> Self {
        assert!(lead <= buffer.len());
        Self { buffer, lead }
    }

    #[inline]
    pub fn lead(&self) -> usize {
        self.lead
    }

    /// The size of the buffer.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// For changing the bytes at the end. The lead must stay.
    #[inline]
    pub fn buffer_mut(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }
}

impl From<Vec<u8>> for LongBytes {
    fn from(buffer: Vec<u8>) -> Self {
        Self { buffer, lead: 0 }
    }
}

impl Deref for LongBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.lead..]
    }
}

impl DerefMut for LongBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.lead..]
    }
}
