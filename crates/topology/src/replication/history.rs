//! Replication IDs. An ID and an offset together name one exact state of the data.

use std::fmt;

use crate::protocol::Epoch;

/// Forty letters or digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ReplId([u8; 40]);

impl ReplId {
    /// What INFO shows in place of a missing ID.
    pub const ZERO: Self = Self([b'0'; 40]);

    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let id: [u8; 40] = text.try_into().ok()?;
        id.iter().all(u8::is_ascii_alphanumeric).then(|| Self(id.map(|c| c.to_ascii_lowercase())))
    }
}

impl fmt::Display for ReplId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

impl fmt::Debug for ReplId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The names of the stream that a node's data came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    pub id: ReplId,
    /// Its name before, and the offset up to which the two streams are the same.
    pub former: Option<(ReplId, u64)>,
}

impl History {
    pub(super) fn new(id: ReplId) -> Self {
        Self { id, former: None }
    }

    pub(super) fn rename(&mut self, id: ReplId, offset: u64) {
        *self = Self { id, former: Some((self.id, offset)) };
    }

    /// Whether a stream that has reached `end` passed through the state that `id` and `offset` name.
    pub(super) fn includes(&self, id: ReplId, offset: u64, end: u64) -> bool {
        let is_former = self.former.is_some_and(|(former, fork)| former == id && offset <= fork);
        offset <= end && (id == self.id || is_former)
    }
}

/// Where in a history some saved data stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restored {
    pub id: ReplId,
    pub offset: u64,
    pub epoch: Epoch,
}
