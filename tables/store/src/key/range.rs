//! Ranges of keys.

use std::ops::RangeInclusive;

use super::KeyBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Forward,
    Backward,
}

/// The keys from one up to another. Each method narrows it, so bounds can come in any order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Range {
    start: KeyBuf,
    end: Option<KeyBuf>,
}

impl Range {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        Self { start: prefix.into(), end: past_prefix(prefix) }
    }

    /// The partitions that have these tokens.
    pub fn tokens(tokens: RangeInclusive<i64>) -> Self {
        let (first, last) = tokens.into_inner();
        Self::all().from(KeyBuf::new().int(first)).through_prefix(KeyBuf::new().int(last))
    }

    /// One of `count` equal shares of the tokens, numbered from 0.
    pub fn segment(number: u32, count: u32) -> Self {
        if number >= count {
            return Self::all().before(&[]);
        }
        let edge = |number: u32| i128::from(i64::MIN) + (i128::from(number) << 64) / count as i128;
        Self::tokens(edge(number) as i64..=(edge(number + 1) - 1) as i64)
    }

    /// Keys that are at least `key`.
    pub fn from(mut self, key: &[u8]) -> Self {
        if *key > *self.start {
            self.start = key.into();
        }
        self
    }

    pub fn after(self, key: &[u8]) -> Self {
        self.from(KeyBuf::from(key).byte(0))
    }

    /// Keys after all those that begin with `prefix`.
    pub fn after_prefix(self, prefix: &[u8]) -> Self {
        match past_prefix(prefix) {
            Some(start) => self.from(&start),
            None => self.before(&[]),
        }
    }

    pub fn before(mut self, key: &[u8]) -> Self {
        if self.end().is_none_or(|end| key < end) {
            self.end = Some(key.into());
        }
        self
    }

    /// Keys that are at most `key`.
    pub fn through(self, key: &[u8]) -> Self {
        self.before(KeyBuf::from(key).byte(0))
    }

    /// Keys up to the last that begins with `prefix`.
    pub fn through_prefix(self, prefix: &[u8]) -> Self {
        match past_prefix(prefix) {
            Some(end) => self.before(&end),
            None => self,
        }
    }

    /// What is left to a scan that has returned `last`.
    pub fn resume(self, last: &[u8], direction: Direction) -> Self {
        match direction {
            Direction::Forward => self.after(last),
            Direction::Backward => self.before(last),
        }
    }

    /// Included.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Excluded.
    pub fn end(&self) -> Option<&[u8]> {
        self.end.as_deref()
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.start() <= key && self.end().is_none_or(|end| key < end)
    }

    pub fn is_empty(&self) -> bool {
        self.end().is_some_and(|end| end <= self.start())
    }
}

/// The least key after all that begin with `prefix`, if there is one.
fn past_prefix(prefix: &[u8]) -> Option<KeyBuf> {
    let last = prefix.iter().rposition(|&byte| byte != 0xff)?;
    let mut key = KeyBuf::from(&prefix[..last]);
    key.byte(prefix[last] + 1);
    Some(key)
}
