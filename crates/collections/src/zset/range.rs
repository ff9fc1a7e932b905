//! Intervals of scores and of members.

/// One end of an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End<T> {
    pub value: T,
    pub is_exclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval<T> {
    pub min: End<T>,
    pub max: End<T>,
}

/// A place in the order of members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lex<'a> {
    Lowest,
    Member(&'a [u8]),
    Highest,
}

impl<T> End<T> {
    pub fn inclusive(value: T) -> Self {
        Self { value, is_exclusive: false }
    }

    pub fn exclusive(value: T) -> Self {
        Self { value, is_exclusive: true }
    }
}

impl<T: PartialOrd> Interval<T> {
    #[inline]
    pub fn starts_after(&self, value: T) -> bool {
        if self.min.is_exclusive { value <= self.min.value } else { value < self.min.value }
    }

    #[inline]
    pub fn reaches(&self, value: T) -> bool {
        if self.max.is_exclusive { value < self.max.value } else { value <= self.max.value }
    }
}
