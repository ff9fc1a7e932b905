//! Loads an entry, and what a command wants of its value, ahead of time.

use super::shape::Layout;
use super::{ADDRESS, Entry, Str};
use crate::heap::peek;
use crate::lookup::prefetch_near;
use crate::prefetch;

/// The most of a value that is loaded. The CPU follows a longer read by itself.
const FURTHEST: usize = 1024;

/// What a command most likely wants of a value.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// No more than lies beside the key.
    Nothing,
    Whole,
    /// In a string, an element of a HyperLogLog or the offset of a bit.
    Member(&'a [u8]),
    /// A string's bytes, from the first to the last.
    Bytes(u32, u32),
}

impl Part<'_> {
    /// The most loads that lie between an entry and a part, each needing the one before.
    pub const STAGES: usize = 5;
}

/// Where an entry was. It borrows nothing, so the entry may have moved or gone since.
#[derive(Clone, Copy, Default)]
pub struct EntryTrail(*const u8);

impl EntryTrail {
    #[inline(always)]
    pub(crate) fn from_word(word: u64) -> Self {
        Self(std::ptr::without_provenance(word as usize & ADDRESS))
    }

    /// Starts loading the first 64 bytes, which may lie across two cache lines.
    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.0);
        prefetch(self.0.wrapping_add(56));
    }

    /// Brings them the last step, just before they are used.
    #[inline(always)]
    pub fn draw_near(self) {
        prefetch_near(self.0);
        prefetch_near(self.0.wrapping_add(56));
    }

    /// Once those have arrived, loads the rest. Says whether the value lies elsewhere.
    #[inline]
    pub fn prefetch_rest(self) -> bool {
        let Some(word) = peek(self.0) else { return false };
        let Some(layout) = Layout::from_first_word(word) else { return true };
        for at in (120..layout.size().min(FURTHEST) + 63).step_by(64) {
            prefetch(self.0.wrapping_add(at));
        }
        layout.shape.apart
    }
}

impl Entry {
    #[inline]
    pub fn prefetch(&self) {
        EntryTrail(self.start()).prefetch();
    }

    #[inline]
    pub(crate) fn prefetch_lines(&self, lines: usize) {
        (0..lines).for_each(|line| prefetch(self.start().wrapping_add(64 * line)));
    }

    /// Once the start has arrived, takes one more step on the way to a part of the value. Says
    /// whether another follows.
    #[inline]
    pub fn prefetch_value(&self, part: Part<'_>, stage: u8) -> bool {
        if let Some(large) = self.large() {
            return large
                .prefetch(if let Part::Member(member) = part { member } else { b"" }, stage);
        }
        match self.as_str() {
            Some(Str::Shared(shared)) if stage == 0 => {
                shared.prefetch_header();
                return true;
            }
            Some(string) => prefetch_string(string.bytes(), part),
            None => {}
        }
        false
    }
}

#[inline]
fn prefetch_string(bytes: &[u8], part: Part<'_>) {
    let load = |at: usize| prefetch(bytes.as_ptr().wrapping_add(at));
    match part {
        Part::Nothing => {}
        // Finding each page is much of what a long copy waits for.
        Part::Whole => (0..bytes.len()).step_by(4096).take(16).for_each(load),
        Part::Member(member) => {
            let bit = || resp::parse_u64(member).map(|bit| bit as usize / 8);
            load(0);
            load(
                crate::hyperloglog::register_offset(bytes.len(), member).or_else(bit).unwrap_or(0),
            );
        }
        Part::Bytes(first, last) => {
            let (first, last) = (first as usize, bytes.len().min(last as usize));
            (first..last.min(first + FURTHEST)).step_by(64).for_each(load);
            load(last);
        }
    }
}
