//! Strings on their way into a collection.

use collections::are_distinct;
use collections::list::Item;
use smallvec::SmallVec;

use super::Cursor;
use super::layout::Packing;
use crate::error::{Result, require};
use crate::packed::{intset, listpack, ziplist, zipmap};

pub const REPEATED: &str = "a member is there twice";
pub const UNFINISHED: &str = "a collection ends in the middle of a member";

pub type Few<T> = SmallVec<[T; 32]>;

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

    #[inline]
    pub fn read(&mut self, input: &mut Cursor) -> Result<()> {
        input.append_string(&mut self.bytes)?;
        self.ends.push(self.bytes.len());
        Ok(())
    }

    fn push(&mut self, string: &[u8]) {
        resp::append_short(&mut self.bytes, string);
        self.ends.push(self.bytes.len());
    }
}

/// The integers of a packed string, spelled out.
#[derive(Default)]
pub struct Integers {
    digits: Strings,
    indexes: Vec<usize>,
}

/// Adds the items of a packed string to `texts`, but for those that `takes` keeps.
#[inline(always)]
pub fn unpack_texts<'a>(
    packing: Packing,
    packed: &'a [u8],
    Integers { digits, indexes }: &'a mut Integers,
    texts: &mut Few<&'a [u8]>,
    mut takes: impl FnMut(Item) -> bool,
) -> Result<()> {
    digits.clear();
    indexes.clear();
    unpack(
        packing,
        packed,
        #[inline(always)]
        |item| match item {
            _ if takes(item) => {}
            Item::Text(text) => texts.push(text),
            Item::Integer(_) => {
                item.with_bytes(|text| digits.push(text));
                indexes.push(texts.len());
                texts.push(b"");
            }
        },
    )?;
    indexes.iter().zip(digits.iter()).for_each(|(&index, text)| texts[index] = text);
    Ok(())
}

/// The strings in groups of `N`, if none is left over.
pub fn groups<'a, 'b, const N: usize>(strings: &'b [&'a [u8]]) -> Result<&'b [[&'a [u8]; N]]> {
    let (groups, rest) = strings.as_chunks();
    require(rest.is_empty(), UNFINISHED).map(|()| groups)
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
