//! The header that starts an entry, in the shortest of three forms that fits.
//!
//! ```text
//! short   0 d kkkkkk   value length (1)                    strings with small keys
//! medium  10 d a _ ttt key length (1)  value length (2)
//! wide    11 d a _ ttt key length (8)  value length (8)
//! ```
//!
//! `d`: a deadline of 8 bytes follows the header. `a`: the value is apart, and what is stored in
//! its place is a pointer. `t`: the kind. The key and the value come last.

use super::Kind;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub kind: Kind,
    pub apart: bool,
    pub has_deadline: bool,
    pub key_len: usize,
    pub value_len: usize,
}

/// A shape, and where it puts things.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub shape: Shape,
    pub header_len: usize,
}

const SHORT: usize = 2;
const MEDIUM: usize = 4;
const WIDE: usize = 17;

impl Shape {
    #[inline(always)]
    pub fn layout(self) -> Layout {
        let plain = self.kind == Kind::String && !self.apart;
        let header_len = match (self.key_len, self.value_len) {
            (..64, ..256) if plain => SHORT,
            (..256, ..65536) => MEDIUM,
            _ => WIDE,
        };
        Layout { shape: self, header_len }
    }
}

impl Layout {
    #[inline(always)]
    pub fn key_at(self) -> usize {
        self.header_len + if self.shape.has_deadline { 8 } else { 0 }
    }

    #[inline(always)]
    pub fn value_at(self) -> usize {
        self.key_at() + self.shape.key_len
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.value_at() + self.shape.value_len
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
                    has_deadline: first & 0x40 != 0,
                    key_len: usize::from(first & 0x3F),
                    value_len: second,
                };
                return Self { shape, header_len: SHORT };
            }
            let (header_len, key_len, value_len) = if first < 0xC0 {
                (MEDIUM, second, start.add(2).cast::<u16>().read_unaligned().into())
            } else {
                let [key_len, value_len] = start.add(1).cast::<[usize; 2]>().read_unaligned();
                (WIDE, key_len, value_len)
            };
            let kind = Kind::from_bits(first & 7);
            let (has_deadline, apart) = (first & 0x20 != 0, first & 0x10 != 0);
            Self { shape: Shape { kind, apart, has_deadline, key_len, value_len }, header_len }
        }
    }

    /// # Safety
    /// `start` has room for the header.
    #[inline(always)]
    pub unsafe fn write(self, start: *mut u8) {
        let Shape { kind, apart, has_deadline, key_len, value_len } = self.shape;
        let bits = u8::from(has_deadline) << 5 | u8::from(apart) << 4 | kind as u8;
        // SAFETY: each arm writes `header_len` bytes.
        unsafe {
            match self.header_len {
                SHORT => {
                    let first = u8::from(has_deadline) << 6 | key_len as u8;
                    start.cast::<[u8; 2]>().write([first, value_len as u8]);
                }
                MEDIUM => {
                    start.cast::<[u8; 2]>().write([0x80 | bits, key_len as u8]);
                    start.add(2).cast::<u16>().write_unaligned(value_len as u16);
                }
                _ => {
                    start.write(0xC0 | bits);
                    start.add(1).cast::<[usize; 2]>().write_unaligned([key_len, value_len]);
                }
            }
        }
    }
}
