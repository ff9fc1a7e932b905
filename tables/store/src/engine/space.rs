//! The prefix that keeps one table's, index's or feed's keys together in a tree.

use fjall::Slice;
use smallvec::SmallVec;

use crate::MAX_KEY_BYTES;
use crate::key::Range;
use crate::row::joined;

/// A first byte above this says how many bytes follow.
const LONG: u8 = 0xf0;

/// Never used twice, so that what a dropped table leaves behind can be removed at leisure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space(pub u64);

impl Space {
    /// As short as can be: the engine compares a key's first four bytes without following a
    /// pointer, and a short prefix leaves most of them to the token.
    pub fn prefix(self) -> SmallVec<[u8; 9]> {
        let mut prefix = SmallVec::new();
        if self.0 <= LONG.into() {
            prefix.push(self.0 as u8);
        } else {
            let zeros = self.0.leading_zeros() as usize / 8;
            prefix.push(LONG + 8 - zeros as u8);
            prefix.extend_from_slice(&self.0.to_be_bytes()[zeros..]);
        }
        prefix
    }

    pub fn key(self, key: &[u8]) -> Slice {
        joined(&[&self.prefix(), key])
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn of(stored_key: &[u8]) -> Self {
        let prefix = &stored_key[..stored_key.len() - Self::strip(stored_key).len()];
        let digits = if prefix.len() > 1 { &prefix[1..] } else { prefix };
        Self(digits.iter().fold(0, |number, &digit| number << 8 | u64::from(digit)))
    }

    /// The key without its space.
    pub fn strip(stored_key: &[u8]) -> &[u8] {
        let more = stored_key.first().map_or(0, |first| first.saturating_sub(LONG));
        stored_key.get(1 + usize::from(more)..).unwrap_or_default()
    }

    /// The first stored key of the range, and the first past it. Nothing, if it is empty.
    pub fn bounds(self, range: &Range) -> Option<(Slice, Slice)> {
        // The engine panics at a bound of 64 KiB. One that is longer than any key can be cut short.
        let bound = |key: &[u8]| self.key(&key[..key.len().min(MAX_KEY_BYTES + 64)]);
        let start = bound(range.start());
        let end = range.end().map_or_else(|| self.next().key(&[]), bound);
        (start < end).then_some((start, end))
    }
}
