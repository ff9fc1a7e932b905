//! The header that starts an entry, in the shortest form that fits.
//!
//! ```text
//! short   0 d kkkkkk   value length (1)                    strings with small keys
//! medium  10 d a tttt  key length (1)  value length (2)
//! wide    11 d a tttt  0 (1)  key length (7)  value length (8)
//! tagged  11 d a tttt  1 (1)  count (2)  key length (2)  value length (2)  tags (8 each)
//!         11 d a tttt  2 (1)  count (2)  unused (4)  key length (8)  value length (8)  tags
//! ```
//!
//! `d`: 8 bytes for a deadline follow the header. `a`: the value is apart, and what is stored in
//! its place is a pointer. `t`: the kind. The key and the value come last.

use super::Kind;
use crate::heap;
use crate::tags::Tag;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub kind: Kind,
    pub apart: bool,
    pub has_deadline_place: bool,
    pub tags: usize,
    pub key_len: usize,
    pub value_len: usize,
}

/// A shape, and where it puts things.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub shape: Shape,
    pub header_len: usize,
}

/// In a deadline's place that is not in use.
pub(super) const NO_DEADLINE: i64 = i64::MIN;

const SHORT: usize = 2;
const MEDIUM: usize = 4;
const WIDE: usize = 17;
/// Without the tags. Multiples of 8, so that those are aligned.
const TAGGED: usize = 8;
const TAGGED_WIDE: usize = 24;

impl Shape {
    /// Whether a place for a deadline costs nothing, as in most entries past a kilobyte. Those keep
    /// one, so that gaining or losing a deadline does not copy their value.
    #[inline(always)]
    pub fn has_spare_deadline(self) -> bool {
        let size = Self { has_deadline_place: false, ..self }.layout().size();
        size > heap::MAX_FINE && heap::rounded(size) >= size + size_of::<i64>()
    }

    #[inline(always)]
    pub fn layout(self) -> Layout {
        let plain = self.kind == Kind::String && !self.apart;
        let header_len = match (self.key_len, self.value_len) {
            (..65536, ..65536) if self.tags != 0 => TAGGED + self.tags * size_of::<Tag>(),
            _ if self.tags != 0 => TAGGED_WIDE + self.tags * size_of::<Tag>(),
            (..64, ..256) if plain => SHORT,
            (..256, ..65536) => MEDIUM,
            _ => WIDE,
        };
        Layout { shape: self, header_len }
    }
}

impl Layout {
    #[inline(always)]
    pub fn tags_in(self, start: *mut u8) -> *mut Tag {
        start.wrapping_add(self.tags_at()).cast()
    }

    #[inline(always)]
    fn tags_at(self) -> usize {
        self.header_len - self.shape.tags * size_of::<Tag>()
    }

    #[inline(always)]
    pub fn key_at(self) -> usize {
        self.header_len + if self.shape.has_deadline_place { 8 } else { 0 }
    }

    #[inline(always)]
    pub fn value_at(self) -> usize {
        self.key_at() + self.shape.key_len
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.value_at() + self.shape.value_len
    }

    /// Nothing if the header is longer. Any word gives some answer.
    #[inline(always)]
    pub fn from_first_word(word: u64) -> Option<Self> {
        let bytes = word.to_ne_bytes();
        // SAFETY: a short or medium header fits, and any bits are one.
        (bytes[0] < 0xC0).then(|| unsafe { Self::read(bytes.as_ptr()) })
    }

    /// # Safety
    /// [`Layout::write`] wrote a header at `start`.
    #[inline(always)]
    pub unsafe fn read(start: *const u8) -> Self {
        // SAFETY: the first byte says how long the header is.
        unsafe {
            let (first, second) = (*start, usize::from(*start.add(1)));
            if first < 0x80 {
                let shape = Shape {
                    kind: Kind::String,
                    apart: false,
                    has_deadline_place: first & 0x40 != 0,
                    tags: 0,
                    key_len: usize::from(first & 0x3F),
                    value_len: second,
                };
                return Self { shape, header_len: SHORT };
            }
            let small = |at| usize::from(start.add(at).cast::<u16>().read_unaligned());
            let large = |at| start.add(at).cast::<usize>().read_unaligned();
            let (tags_at, tags, key_len, value_len) = match second {
                _ if first < 0xC0 => (MEDIUM, 0, second, small(2)),
                0 => (WIDE, 0, usize::from_le(large(1)) >> 8, large(9)),
                1 => (TAGGED, small(2), small(4), small(6)),
                _ => (TAGGED_WIDE, small(2), large(8), large(16)),
            };
            let header_len = tags_at + tags * size_of::<Tag>();
            let kind = Kind::from_bits(first & 0xF);
            let (has_deadline_place, apart) = (first & 0x20 != 0, first & 0x10 != 0);
            Self {
                shape: Shape { kind, apart, has_deadline_place, tags, key_len, value_len },
                header_len,
            }
        }
    }

    /// # Safety
    /// `start` is an allocation of this layout, which has a place for a deadline.
    #[inline(always)]
    pub unsafe fn write_deadline(self, start: *mut u8, deadline: Option<i64>) {
        let stored = deadline.map_or(NO_DEADLINE, |at| at.max(NO_DEADLINE + 1));
        // SAFETY: the caller's promise.
        unsafe { start.add(self.header_len).cast::<i64>().write_unaligned(stored) };
    }

    /// Leaves the tags as they are.
    ///
    /// # Safety
    /// `start` has room for the header.
    #[inline(always)]
    pub unsafe fn write(self, start: *mut u8) {
        let Shape { kind, apart, has_deadline_place, tags, key_len, value_len } = self.shape;
        let bits = u8::from(has_deadline_place) << 5 | u8::from(apart) << 4 | kind as u8;
        // SAFETY: each arm writes no further than the tags.
        unsafe {
            match self.tags_at() {
                SHORT => {
                    let first = u8::from(has_deadline_place) << 6 | key_len as u8;
                    start.cast::<[u8; 2]>().write([first, value_len as u8]);
                }
                MEDIUM => {
                    start.cast::<[u8; 2]>().write([0x80 | bits, key_len as u8]);
                    start.add(2).cast::<u16>().write_unaligned(value_len as u16);
                }
                WIDE => {
                    start.write(0xC0 | bits);
                    let lengths = [(key_len << 8).to_le(), value_len];
                    start.add(1).cast::<[usize; 2]>().write_unaligned(lengths);
                }
                TAGGED => {
                    start.cast::<[u8; 2]>().write([0xC0 | bits, 1]);
                    let counts = [tags as u16, key_len as u16, value_len as u16];
                    start.add(2).cast::<[u16; 3]>().write_unaligned(counts);
                }
                _ => {
                    start.cast::<[u8; 2]>().write([0xC0 | bits, 2]);
                    start.add(2).cast::<u16>().write_unaligned(tags as u16);
                    start.add(8).cast::<[usize; 2]>().write_unaligned([key_len, value_len]);
                }
            }
        }
    }
}
