//! Strings gathered end to end, on their way into a collection.

use collections::are_distinct;
use collections::list::Item;
use resp::append_short;

use super::Cursor;
use super::layout::Packing;
use crate::error::{Result, require};
use crate::packed::{intset, listpack, ziplist, zipmap};

pub const REPEATED: &str = "a member is there twice";
pub const UNFINISHED: &str = "a collection ends in the middle of a member";

#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[index]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The strings in groups of `N`, if none is left over.
    pub fn groups<const N: usize>(&self) -> Result<impl Iterator<Item = [&[u8]; N]>> {
        require(self.len().is_multiple_of(N), UNFINISHED)?;
        Ok((0..self.len() / N).map(|group| std::array::from_fn(|at| self.get(group * N + at))))
    }

    #[inline]
    pub fn read(&mut self, input: &mut Cursor) -> Result<()> {
        input.append_string(&mut self.bytes)?;
        self.ends.push(self.bytes.len());
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, item: Item) {
        match item {
            Item::Text(text) => append_short(&mut self.bytes, text),
            Item::Integer(_) => item.with_bytes(|digits| self.bytes.extend_from_slice(digits)),
        }
        self.ends.push(self.bytes.len());
    }

    /// Makes room for the items of a packed string.
    pub fn expect(&mut self, packed: &[u8]) {
        self.bytes.reserve(packed.len().max(crate::USUAL_BYTES));
        self.ends.reserve(crate::USUAL_BYTES / size_of::<usize>());
    }

    /// Adds the items of a packed string.
    pub fn unpack(&mut self, packing: Packing, packed: &[u8]) -> Result<()> {
        self.expect(packed);
        unpack(
            packing,
            packed,
            #[inline(always)]
            |item| self.push(item),
        )
    }
}

#[inline]
pub fn unpack<'a>(packing: Packing, packed: &'a [u8], visit: impl FnMut(Item<'a>)) -> Result<()> {
    match packing {
        Packing::Intset => intset::read(packed, visit),
        Packing::Listpack => listpack::read(packed, visit),
        Packing::Ziplist => ziplist::read(packed, visit),
        Packing::Zipmap => zipmap::read(packed, visit),
    }
}

pub fn require_distinct<T>(items: &[T], name: impl Fn(&T) -> &[u8]) -> Result<()> {
    require(are_distinct(items, name), REPEATED)
}
