//! The bytes of a sketch, and the limits on them.

use collections::module::{Damaged, Fields};

/// The most that the tables of one sketch may take.
pub const MAX_BYTES: usize = 2 << 30;
/// The most rows that a sketch may have. Every operation visits each.
pub const MAX_DEPTH: usize = 1024;

/// Past a limit, or more than the system will give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

pub const BAD_SHAPE: Damaged = Damaged("its dimensions are impossible");

impl From<TooLarge> for Damaged {
    fn from(_: TooLarge) -> Self {
        Self("it is too large")
    }
}

/// The product of `factors`, if so many bytes fit beside `used`.
pub fn len_of(factors: &[usize], used: usize) -> Result<usize, TooLarge> {
    let len = factors.iter().try_fold(1usize, |len, factor| len.checked_mul(*factor));
    len.filter(|len| len.saturating_add(used) <= MAX_BYTES).ok_or(TooLarge)
}

/// Takes no time, since the system gives pages only as they are written.
pub fn zeroed(len: usize) -> Result<Vec<u8>, TooLarge> {
    bytemuck::try_zeroed_vec(len).or(Err(TooLarge))
}

pub fn read(input: &mut dyn Fields, len: usize) -> Result<Vec<u8>, Damaged> {
    Some(input.bytes()?).filter(|table| table.len() == len).ok_or(Damaged("a table is cut short"))
}

pub fn read_size(input: &mut dyn Fields, max: usize) -> Result<usize, Damaged> {
    usize::try_from(input.number()?).ok().filter(|size| (1..=max).contains(size)).ok_or(BAD_SHAPE)
}
