//! A set of slots.

use std::fmt;
use std::ops::RangeInclusive;

pub const SLOT_COUNT: usize = 16384;

const WORDS: usize = SLOT_COUNT / 64;

/// One bit a slot. A number past the last slot is never a member.
#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet([u64; WORDS]);

impl SlotSet {
    pub const EMPTY: Self = Self([0; WORDS]);
    /// The length of the bitmap in a packet.
    pub const BYTES: usize = SLOT_COUNT / 8;

    #[inline]
    pub fn contains(&self, slot: u16) -> bool {
        self.0.get(usize::from(slot / 64)).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    /// Returns whether the slot was new.
    pub fn insert(&mut self, slot: u16) -> bool {
        let is_new = !self.contains(slot);
        self.0.get_mut(usize::from(slot / 64)).map(|word| *word |= 1 << (slot % 64)).is_some()
            && is_new
    }

    pub fn remove(&mut self, slot: u16) {
        if let Some(word) = self.0.get_mut(usize::from(slot / 64)) {
            *word &= !(1 << (slot % 64));
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u16> + '_ {
        (0..).zip(self.0).flat_map(|(at, mut word): (u16, u64)| {
            std::iter::from_fn(move || {
                let slot = (word != 0).then(|| at * 64 + word.trailing_zeros() as u16)?;
                word &= word - 1;
                Some(slot)
            })
        })
    }

    /// The runs of consecutive slots.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u16>> + '_ {
        let mut slots = self.iter().peekable();
        std::iter::from_fn(move || {
            let first = slots.next()?;
            let mut last = first;
            while let Some(next) = slots.next_if_eq(&(last + 1)) {
                last = next;
            }
            Some(first..=last)
        })
    }

    pub(super) fn from_bitmap(bitmap: &[u8; Self::BYTES]) -> Self {
        let (words, _) = bitmap.as_chunks();
        Self(std::array::from_fn(|at| u64::from_le_bytes(words[at])))
    }

    pub(super) fn write_bitmap(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.map(u64::to_le_bytes).as_flattened());
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl FromIterator<u16> for SlotSet {
    fn from_iter<T: IntoIterator<Item = u16>>(slots: T) -> Self {
        let mut set = Self::EMPTY;
        slots.into_iter().for_each(|slot| _ = set.insert(slot));
        set
    }
}

/// As in CLUSTER NODES: `0-99 200`.
impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, range) in self.ranges().enumerate() {
            let (gap, (first, last)) = (if at == 0 { "" } else { " " }, range.into_inner());
            if first == last {
                write!(f, "{gap}{first}")?
            } else {
                write!(f, "{gap}{first}-{last}")?
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}
