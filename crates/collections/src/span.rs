//! Loads a run of cache lines in two steps.
//!
//! The processor drops much of a long burst of prefetches. So a stage of loading ahead, which
//! serves many commands at once, starts only the first lines of each one's span. The rest follow
//! between commands, just before their own.

use crate::lookup::prefetch_near;
use crate::prefetch;

/// Where some bytes were. It borrows nothing, so they may have moved or gone since.
#[derive(Clone, Copy)]
pub struct Span {
    start: usize,
    len: usize,
}

const CACHE_LINE: usize = 64;
const FIRST_BYTES: usize = 4 * CACHE_LINE;

impl Span {
    /// The processor follows a longer read by itself.
    pub(crate) const LONGEST: usize = 2048;

    #[inline(always)]
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self::at(bytes.as_ptr(), bytes.len())
    }

    #[inline(always)]
    pub(crate) fn at(start: *const u8, len: usize) -> Self {
        Self { start: start.addr(), len: len.min(Self::LONGEST) }
    }

    /// Starts loading the first lines.
    #[inline(always)]
    pub(crate) fn begin(self) -> Self {
        Self { len: self.len.min(FIRST_BYTES), ..self }.for_each_line(prefetch);
        self
    }

    /// Starts loading all of it to the nearest cache.
    #[inline(always)]
    pub fn draw_near(self) {
        self.for_each_line(prefetch_near);
    }

    #[inline(always)]
    fn for_each_line(self, load: impl Fn(*const u8)) {
        let mut line = self.start - self.start % CACHE_LINE;
        while line < self.start + self.len {
            load(std::ptr::without_provenance(line));
            line += CACHE_LINE;
        }
    }
}
