//! A connection's unsent bytes.

use std::collections::VecDeque;
use std::{iter, mem};

use resp::Output;

/// Outputs are merged up to this size. Beyond it they are queued whole, which saves the copy
/// and lets a slow reader's backlog be freed as it goes.
const MERGE_BYTES: usize = 16 * 1024;
/// The most buffer space that a pool keeps.
const POOL_BYTES: usize = 4 * 1024 * 1024;

/// A queue of outputs, of which the first may be partly sent.
#[derive(Default)]
pub(crate) struct Outbox {
    first: Output,
    rest: VecDeque<Output>,
    /// The next byte to send is at `offset` in this piece of `first`.
    piece: usize,
    offset: usize,
    len: usize,
}

impl Outbox {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Takes everything from `output`.
    #[inline]
    pub fn push(&mut self, output: &mut Output) {
        let added = output.len();
        let last = self.rest.back_mut().unwrap_or(&mut self.first);
        if self.len == 0 {
            mem::swap(last, output);
        } else if last.len() + added <= MERGE_BYTES {
            last.append(output);
        } else if added <= MERGE_BYTES {
            // The caller's buffer may be far larger than what it holds.
            let mut copy = Output::default();
            copy.append(output);
            self.rest.push_back(copy);
        } else {
            self.rest.push_back(mem::take(output));
        }
        self.len += added;
    }

    /// Lets `write` fill an empty outbox in place.
    pub fn fill(&mut self, write: impl FnOnce(&mut Output)) {
        debug_assert!(self.is_empty());
        write(&mut self.first);
        self.len = self.first.len();
    }

    /// All that is unsent, if it lies in one piece.
    #[inline]
    pub fn as_contiguous(&self) -> Option<&[u8]> {
        let bytes = self.first.as_contiguous().filter(|_| self.rest.is_empty())?;
        Some(&bytes[self.offset..])
    }

    /// All that is unsent, in pieces that are never empty.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let current = self.first.piece(self.piece).map_or(&[][..], |piece| &piece[self.offset..]);
        iter::once(current)
            .chain((self.piece + 1..).map_while(|index| self.first.piece(index)))
            .filter(|piece| !piece.is_empty())
            .chain(self.rest.iter().flat_map(Output::pieces))
    }

    /// Forgets the first `count` bytes.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        if count == self.len {
            return self.clear();
        }
        self.len -= count;
        self.offset += count;
        loop {
            match self.first.piece(self.piece) {
                Some(piece) if self.offset < piece.len() => return,
                Some(piece) => {
                    self.offset -= piece.len();
                    self.piece += 1;
                }
                None => {
                    self.first = self.rest.pop_front().expect("`len` counts the queued bytes");
                    self.piece = 0;
                }
            }
        }
    }

    #[inline]
    fn clear(&mut self) {
        self.first.clear();
        if self.rest.capacity() > 0 {
            self.rest = VecDeque::new();
        }
        (self.piece, self.offset, self.len) = (0, 0, 0);
    }

    fn footprint(&self) -> usize {
        size_of::<Self>() + self.first.capacity()
    }
}

/// Empty outboxes with their buffers, lent to a connection only while it has something to send.
#[derive(Default)]
pub(crate) struct OutboxPool {
    #[expect(clippy::vec_box, reason = "connections hold the boxes, to stay small when idle")]
    free: Vec<Box<Outbox>>,
    bytes: usize,
}

impl OutboxPool {
    #[inline]
    pub fn take(&mut self) -> Box<Outbox> {
        let Some(outbox) = self.free.pop() else { return Box::default() };
        self.bytes -= outbox.footprint();
        outbox
    }

    #[inline]
    pub fn give(&mut self, mut outbox: Box<Outbox>) {
        if self.bytes + outbox.footprint() <= POOL_BYTES {
            outbox.clear();
            self.bytes += outbox.footprint();
            self.free.push(outbox);
        }
    }
}
