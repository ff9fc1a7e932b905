//! Bytes on their way to a socket.

use crate::SharedBytes;

/// Copied bytes, with large values spliced between them by reference.
#[derive(Debug, Default)]
pub struct Output {
    pub(crate) bytes: Vec<u8>,
    /// Each value goes before the copied byte at its offset. Offsets ascend.
    pub(crate) shared: Vec<(usize, SharedBytes)>,
    pub(crate) shared_len: usize,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() + self.shared_len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The room for copied bytes, by which a pool decides whether to keep the buffer.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn push_shared(&mut self, value: SharedBytes) {
        self.shared_len += value.len();
        self.shared.push((self.bytes.len(), value));
    }

    /// Moves everything from `other` to the end of this output.
    pub fn append(&mut self, other: &mut Output) {
        let base = self.bytes.len();
        self.shared.extend(other.shared.drain(..).map(|(at, value)| (base + at, value)));
        self.shared_len += std::mem::take(&mut other.shared_len);
        self.bytes.append(&mut other.bytes);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.shared.clear();
        self.shared_len = 0;
    }

    /// The whole output, if nothing is spliced into it.
    #[inline]
    pub fn as_contiguous(&self) -> Option<&[u8]> {
        self.shared.is_empty().then_some(&self.bytes)
    }

    /// The output in order, in pieces that are never empty.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|index| self.piece(index)).filter(|piece| !piece.is_empty())
    }

    /// Copied bytes, perhaps none, at an even `index`; a shared value at an odd one.
    #[inline]
    pub fn piece(&self, index: usize) -> Option<&[u8]> {
        let (before, after) = self.shared.split_at_checked(index / 2)?;
        if index % 2 == 1 {
            return after.first().map(|(_, value)| &value[..]);
        }
        let start = before.last().map_or(0, |(at, _)| *at);
        let end = after.first().map_or(self.bytes.len(), |(at, _)| *at);
        Some(&self.bytes[start..end])
    }

    pub fn into_vec(self) -> Vec<u8> {
        if self.shared.is_empty() { self.bytes } else { self.to_vec() }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }
}

impl From<Vec<u8>> for Output {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}
