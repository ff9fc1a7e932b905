//! Whether a hash, set or sorted set stays packed in its key's entry.

use crate::Span;

/// Few enough that a search from the front beats the loads that lead into a table.
const STRETCHED_MEMBERS: usize = 16;
/// Small enough to be loaded ahead whole, and copied whenever it grows.
const STRETCHED_BYTES: usize = Span::LONGEST;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    /// Redis would have a listpack.
    Plain,
    /// Redis would have its large form, for the sake of a long member. So small a collection is
    /// quicker and smaller packed, but clients must see the large form's name and ways.
    Stretched,
}

impl Packing {
    /// For a collection of `members`, where `most` may be packed. It is plain if none of them has
    /// ever been too long. Gives nothing if it needs the large form.
    #[inline(always)]
    pub fn choose(
        members: usize,
        most: usize,
        is_plain: impl FnOnce() -> bool,
        bytes: impl FnOnce() -> usize,
    ) -> Option<Self> {
        if members > most {
            None
        } else if is_plain() {
            Some(Self::Plain)
        } else {
            (members <= STRETCHED_MEMBERS && bytes() <= STRETCHED_BYTES).then_some(Self::Stretched)
        }
    }
}
