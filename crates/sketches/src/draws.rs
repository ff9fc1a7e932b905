//! The numbers that place an item. Changing them makes every saved sketch wrong.

use twox_hash::XxHash3_64;

/// A SplitMix64 sequence. Stepping by a second hash would be cheaper, but in a small table its
/// correlated positions put a floor under the error.
#[derive(Clone, Copy)]
pub struct Draws(pub u64);

impl Draws {
    #[inline]
    pub fn of(item: &[u8]) -> Self {
        Self(XxHash3_64::oneshot(item))
    }

    #[inline]
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    /// Above zero, and at most one.
    #[inline]
    pub fn fraction(&mut self) -> f64 {
        ((self.word() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    /// One place in each row of a table that is stored row by row.
    #[inline]
    pub fn cells(mut self, width: usize, depth: usize) -> impl Iterator<Item = usize> {
        (0..depth).map(move |row| row * width + self.below(width))
    }
}
