//! The terms from which fencing tokens are drawn.
//!
//! ```text
//! token   0 | epoch (26 bits) | terms begun in that epoch (13) | tokens given in that term (24)
//! ```
//!
//! A node puts a term on its disk before it gives out a token of it, and never goes back to a term
//! after a restart or a change of role. So its own tokens only grow. Whoever takes over its keys by
//! an election or by a slot's move does so in a later epoch, and so starts above them all, even
//! above those of terms that it never heard of. Without an epoch, it starts above the last term
//! that replication told it. That is also all that holds once a field has run over.

use std::ops::Range;

use crate::protocol::Epoch;

const SERIAL_BITS: u32 = 24;
const ROUND_BITS: u32 = 13;
/// Later epochs count as this one, which leaves room for many more terms.
const LAST_EPOCH: Epoch = 60_000_000;
/// The last term is left out, so that the end of every range is a 63-bit number too.
const END: u64 = (1 << (63 - SERIAL_BITS)) - 1;

/// The default is the one before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u64);

impl Term {
    pub fn new(number: u64) -> Option<Self> {
        (number < END).then_some(Self(number))
    }

    pub fn number(self) -> u64 {
        self.0
    }

    /// The term to begin in `epoch`, if this is the latest that the node has begun or heard of.
    pub fn next(self, epoch: Epoch) -> Option<Self> {
        Self::new((epoch.min(LAST_EPOCH) << ROUND_BITS).max(self.0 + 1))
    }

    pub fn tokens(self) -> Range<i64> {
        (self.0 << SERIAL_BITS) as i64..((self.0 + 1) << SERIAL_BITS) as i64
    }
}
