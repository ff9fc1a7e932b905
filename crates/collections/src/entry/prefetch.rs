//! Loads an entry, and what a command wants of its value, ahead of time.

use std::ops::Range;

use super::shape::Layout;
use super::{ADDRESS, Entry, Kind};
use crate::heap::peek;
use crate::list::End;
use crate::lookup::prefetch_near;
use crate::zset::Way;
use crate::{Span, prefetch};

/// What a command most likely wants of a value.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// No more than lies beside the key.
    Nothing,
    /// A string's length, or a collection's number of members.
    Size,
    /// That, and all that lies in the entry itself.
    Entry,
    Whole,
    /// In a string, an element of a HyperLogLog or the offset of a bit.
    Member(&'a [u8]),
    /// A string's bytes, from the first to the last.
    Bytes(u32, u32),
    /// The item at a position, which counts from the end if it is negative.
    Rank(i64),
    /// The room at one end of a list.
    Beyond(End),
    /// The place of a score in a sorted set.
    Score(f64),
    /// A member, and roughly the score that it is to get.
    Scored(&'a [u8], f32),
    /// A member that an earlier stage has hashed.
    Hashed(u64),
    /// What earlier stages have found in a sorted set.
    InTree(Way),
    /// Where the last stage has found the part.
    Found(Span),
}

impl Part<'_> {
    /// The most loads that lie between an entry and a part, each needing the one before.
    pub const STAGES: usize = 6;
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

    /// The same, and on to the end of a key of this length.
    #[inline(always)]
    pub fn prefetch_key(self, len: usize) {
        self.prefetch();
        if len > 48 {
            (120..len + 80).step_by(64).for_each(|at| prefetch(self.0.wrapping_add(at)));
        }
    }

    /// Brings them the last step, just before they are used.
    #[inline(always)]
    pub fn draw_near(self) {
        prefetch_near(self.0);
        prefetch_near(self.0.wrapping_add(56));
    }

    #[inline(always)]
    pub fn prefetch_line(self) {
        prefetch(self.0);
    }

    /// Once the first bytes have arrived, loads what can be found without the entry's lock.
    #[inline]
    pub fn prefetch_rest(self, part: Part<'_>) -> Rest {
        let Some(word) = peek(self.0) else { return Rest::Loading };
        let Some(layout) = Layout::from_first_word(word) else { return Rest::BehindEntry };
        let shape = layout.shape;
        if let (Part::Bytes(first, last), false) = (part, shape.apart) {
            let Range { start, end } = offsets(first, last, shape.value_len);
            let first = self.0.wrapping_add(layout.value_at() + start);
            return Rest::Inline(Span::at(first, end - start).begin());
        }
        let end = if matches!(part, Part::Size) { layout.value_at() + 8 } else { layout.size() };
        let behind = if matches!(part, Part::Size | Part::Entry) {
            Rest::Loading
        } else {
            Rest::BehindHeader
        };
        // The first line has come with the key.
        let rest = Span::at(self.0.wrapping_add(64), end.saturating_sub(64)).begin();
        match shape.apart {
            false if end <= 64 => Rest::Loading,
            false => Rest::Inline(rest),
            true if shape.kind.is_plain_string() => {
                self.prefetch_shared_header(layout.value_at());
                behind
            }
            true if shape.kind.is_string() => Rest::Loading,
            true => {
                prefetch_large_header(self.pointer_at(layout.value_at()), shape.kind);
                behind
            }
        }
    }

    /// Loads a long string's reference counts, and the vector that follows them.
    #[inline]
    fn prefetch_shared_header(self, pointer_at: usize) {
        let vector = self.pointer_at(pointer_at).cast::<usize>();
        prefetch(vector.wrapping_sub(2));
        prefetch(vector.wrapping_add(3));
    }

    #[inline(always)]
    fn pointer_at(self, offset: usize) -> *const u8 {
        let place = self.0.wrapping_add(offset);
        let word = |at| u128::from(peek(place.wrapping_add(at)).unwrap_or(0));
        let address = (word(7) << 64 | word(0)) >> (place.addr() % 8 * 8);
        std::ptr::without_provenance(address as usize)
    }
}

/// Loads a large collection's reference counts, and its own fields behind them.
#[inline]
fn prefetch_large_header(large: *const u8, kind: Kind) {
    let lines = match kind {
        Kind::List => 2,
        Kind::Set | Kind::Module => 3,
        _ => 4,
    };
    let counts = large.wrapping_sub(2 * size_of::<usize>());
    (0..lines).for_each(|line| prefetch(counts.wrapping_add(64 * line)));
}

/// Where a value stands after [`EntryTrail::prefetch_rest`].
pub enum Rest {
    /// All of it is on its way.
    Loading,
    /// It lies in the entry.
    Inline(Span),
    /// It lies apart, and the way into it is known once its header has arrived.
    BehindHeader,
    /// [`Entry::prefetch_value`] can go on at once.
    BehindEntry,
}

/// What is left to load after [`Entry::prefetch_value`].
pub enum Next {
    Nothing,
    Stage,
    Span(Span),
    /// One place in a long string. It mostly misses the TLB, so it is best loaded with others.
    Spot(EntryTrail),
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

    /// Once the start has arrived, takes one more step on the way to a part of the value.
    #[inline]
    pub fn prefetch_value(&self, part: &mut Part<'_>, stage: u8) -> Next {
        if let Some(large) = self.large() {
            match stage.checked_sub(1) {
                Some(stage) => large.prefetch(part, stage),
                None => prefetch_large_header(std::ptr::from_ref(large).cast(), self.kind()),
            }
            return if let Part::Found(span) = *part { Next::Span(span) } else { Next::Stage };
        }
        self.as_str().map_or(Next::Nothing, |string| prefetch_string(string.bytes(), *part))
    }
}

#[inline]
fn prefetch_string(bytes: &[u8], part: Part<'_>) -> Next {
    let load = |at: usize| prefetch(bytes.as_ptr().wrapping_add(at));
    match part {
        // Finding each page is much of what a long copy waits for.
        Part::Whole => (0..bytes.len()).step_by(4096).take(16).for_each(load),
        Part::Rank(-1) => return Next::Span(Span::at(bytes.as_ptr_range().end, 64).begin()),
        Part::Member(member) => {
            let register = crate::hyperloglog::register_offset(bytes.len(), member);
            let bit = || resp::parse_u64(member).map(|bit| bit as usize / 8);
            // A HyperLogLog's header is read too.
            if register.is_some() {
                load(0);
            }
            let at = register.or_else(bit).unwrap_or(0);
            return Next::Spot(EntryTrail(bytes.as_ptr().wrapping_add(at)));
        }
        Part::Bytes(first, last) => {
            return Next::Span(Span::of(&bytes[offsets(first, last, bytes.len())]).begin());
        }
        _ => {}
    }
    Next::Nothing
}

/// Those from `first` to `last` that a string of `len` bytes has.
#[inline(always)]
fn offsets(first: u32, last: u32, len: usize) -> Range<usize> {
    let end = len.min(last as usize + 1);
    end.min(first as usize)..end
}
