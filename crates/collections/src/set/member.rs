//! A member of a set, and its record.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::members::Layout;

/// The bytes of a member, which a set of integers has to spell out.
#[derive(Clone, Copy)]
pub struct Member<'a>(Spelling<'a>);

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Stored(&'a [u8]),
    Digits { digits: [u8; 20], len: u8 },
}

impl<'a> From<&'a [u8]> for Member<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Spelling::Stored(bytes))
    }
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(integer: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(integer).as_bytes();
        let mut digits = [0; 20];
        digits[..text.len()].copy_from_slice(text);
        Self(Spelling::Digits { digits, len: text.len() as u8 })
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Spelling::Stored(bytes) => bytes,
            Spelling::Digits { digits, len } => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Member<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl Hash for Member<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}

/// A record is just the member.
#[derive(Clone)]
pub(super) struct Members;

impl Layout for Members {
    type Item<'a> = &'a [u8];

    #[inline]
    fn member<'a>(member: Self::Item<'a>) -> &'a [u8] {
        member
    }

    #[inline]
    fn record_len(member: &[u8]) -> usize {
        member.len()
    }

    #[inline]
    fn write(member: &[u8], record: &mut [u8]) {
        resp::copy_short(record, member);
    }

    #[inline]
    fn read(record: &[u8]) -> &[u8] {
        record
    }
}
