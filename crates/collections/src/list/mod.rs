//! Lists: packed into their key's entry while small, and a deque of chunks beyond that.

mod batch;
mod chunk;
mod item;
mod large;
mod packed;
mod run;

use std::collections::vec_deque;
use std::ops::Range;
use std::{iter, mem};

pub use batch::Batch;
use chunk::Chunk;
use either::Either;
pub use item::Item;
pub use large::LargeList;
pub use run::Run;

use crate::{Collection, Form, Large, Stored, StoredMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

/// How large a packed list may be.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    items: usize,
    bytes: usize,
}

impl Limit {
    /// From `list-max-listpack-size`: a number of items, or -1 to -5 for 4 to 64 KiB.
    #[inline]
    pub fn new(setting: i64) -> Self {
        match usize::try_from(setting) {
            Ok(items) => Self { items: items.max(1), bytes: 8192 },
            Err(_) => Self { items: usize::MAX, bytes: 2048 << setting.unsigned_abs().min(5) },
        }
    }

    /// Counts bytes as Redis's listpack would, so that the encoding changes where it does there.
    #[inline]
    fn admits(self, len: usize, payload_bytes: usize, new: &[&[u8]]) -> bool {
        let new_bytes: usize = new.iter().map(|item| item.len()).sum();
        len + new.len() <= self.items && 7 + 2 * len + payload_bytes + new_bytes <= self.bytes
    }

    /// A list packs again only well below the limit, lest it convert back and forth.
    #[inline]
    fn halved(self) -> Self {
        Self { items: self.items / 2, bytes: self.bytes / 2 }
    }
}

/// The place in a list of `len` items of an index that counts from the back if negative.
#[inline]
pub fn resolve(index: i64, len: usize) -> Option<usize> {
    let place = if index < 0 { index + len as i64 } else { index };
    usize::try_from(place).ok().filter(|&place| place < len)
}

#[derive(Clone, Copy)]
pub struct List<'a>(Stored<'a, LargeList>);

impl<'a> List<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Stored::Packed(bytes) => packed::read(bytes).len,
            Stored::Large(large) => large.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Item `index`, which must exist.
    #[inline]
    pub fn get(self, index: usize) -> Item<'a> {
        let mut rest = match self.0 {
            Stored::Packed(bytes) => packed::read(bytes).split_at(index).1,
            Stored::Large(large) => large.rest_of_chunk(index).1,
        };
        rest.next().expect("the index is in range")
    }

    /// The item at `end` of a list that is not empty.
    #[inline]
    pub fn peek(self, end: End) -> Item<'a> {
        let mut run = match self.0 {
            Stored::Packed(bytes) => packed::read(bytes),
            Stored::Large(large) => large.outermost_run(end),
        };
        let item = if end == End::Front { run.next() } else { run.next_back() };
        item.expect("the list has items")
    }

    #[inline]
    pub fn iter(self) -> Items<'a> {
        self.range(0..self.len())
    }

    /// The items in the pieces that they are stored in. One of several items has at most 64 KB.
    pub fn pieces(self) -> impl ExactSizeIterator<Item = Run<'a>> {
        match self.0 {
            Stored::Packed(bytes) => Either::Left(iter::once(packed::read(bytes))),
            Stored::Large(large) => Either::Right(large.runs()),
        }
    }

    /// The items in `range`, which must lie within the list.
    #[inline]
    pub fn range(self, range: Range<usize>) -> Items<'a> {
        match self.0 {
            Stored::Packed(bytes) => {
                Items::of(packed::read(bytes).split_at(range.end).0.split_at(range.start).1)
            }
            Stored::Large(large) => large.range(range),
        }
    }
}

pub struct ListMut<'a>(StoredMut<'a, LargeList>);

impl ListMut<'_> {
    #[inline]
    pub fn get(&self) -> List<'_> {
        List(self.0.get())
    }

    /// Pushes each of `items` in turn, so that at the front they end up reversed.
    #[inline]
    pub fn push(&mut self, end: End, items: &[&[u8]], limit: Limit) {
        self.make_room_for(items, limit);
        let items = items.iter().map(|&item| Item::from(item));
        match (self.0.form(), end) {
            (Form::Large(large), _) => large.push_all(end, items),
            (Form::Packed(mut bytes), End::Front) => packed::replace(&mut bytes, 0..0, items.rev()),
            (Form::Packed(mut bytes), End::Back) => {
                let len = packed::read(&bytes).len;
                packed::replace(&mut bytes, len..len, items);
            }
        }
    }

    /// Adds many items at the back, as loading does.
    pub fn append(&mut self, items: &Batch, limit: Limit) {
        let new = items.run();
        self.grow_unless(|run| {
            limit.admits(run.len + new.len, run.payloads.len() + new.payloads.len(), &[])
        });
        match self.0.form() {
            Form::Large(large) => large.append(new),
            Form::Packed(mut bytes) if bytes.is_empty() => packed::fill(&mut bytes, &[new]),
            Form::Packed(mut bytes) => {
                let len = packed::read(&bytes).len;
                packed::replace(&mut bytes, len..len, new);
            }
        }
    }

    /// Drops `count` items, which the list must have.
    #[inline]
    pub fn remove(&mut self, end: End, count: usize, limit: Limit) {
        match self.0.form() {
            Form::Packed(mut bytes) => {
                let start = if end == End::Front { 0 } else { packed::read(&bytes).len - count };
                packed::replace(&mut bytes, start..start + count, iter::empty());
            }
            Form::Large(large) => {
                large.remove(end, count);
                if is_small(large, limit) {
                    self.pack();
                }
            }
        }
    }

    /// Replaces item `index`, which must exist.
    pub fn set(&mut self, index: usize, item: &[u8], limit: Limit) {
        self.make_room_for(&[item], limit);
        match self.0.form() {
            Form::Packed(mut bytes) => {
                packed::replace(&mut bytes, index..index + 1, iter::once(item.into()));
            }
            Form::Large(large) => {
                large.set(index, item.into());
                if is_small(large, limit) {
                    self.pack();
                }
            }
        }
    }

    /// Makes `item` the one at `index`, which is at most the length.
    pub fn insert(&mut self, index: usize, item: &[u8], limit: Limit) {
        self.make_room_for(&[item], limit);
        match self.0.form() {
            Form::Packed(mut bytes) => {
                packed::replace(&mut bytes, index..index, iter::once(item.into()));
            }
            Form::Large(large) => large.insert(index, item.into()),
        }
    }

    /// Removes up to `most` items that equal `item`, nearest to `end` first. Returns how many.
    pub fn remove_equal(&mut self, item: &[u8], end: End, most: usize, limit: Limit) -> usize {
        match self.0.form() {
            Form::Packed(mut bytes) if most == 1 => {
                let Some(index) = packed::read(&bytes).index_of(item.into(), end) else { return 0 };
                packed::replace(&mut bytes, index..index + 1, iter::empty());
                1
            }
            Form::Packed(bytes) => {
                let kept = packed::read(&bytes).without(item.into(), end, most);
                let Some(removed) = kept.len().checked_sub(1) else { return 0 };
                let joined = packed::join(&kept);
                self.0.set_packed(&joined);
                removed
            }
            Form::Large(large) => {
                let removed = large.remove_equal(item.into(), end, most);
                if removed > 0 && is_small(large, limit) {
                    self.pack();
                }
                removed
            }
        }
    }

    #[inline]
    fn make_room_for(&mut self, items: &[&[u8]], limit: Limit) {
        self.grow_unless(|run| limit.admits(run.len, run.payloads.len(), items));
    }

    #[inline]
    fn grow_unless(&mut self, stays_packed: impl FnOnce(Run) -> bool) {
        if let Stored::Packed(bytes) = self.0.get()
            && let run = packed::read(bytes)
            && !stays_packed(run)
        {
            let mut large = LargeList::default();
            large.push_all(End::Back, run);
            self.0.set_large(large);
        }
    }

    fn pack(&mut self) {
        if let Stored::Large(large) = self.0.get() {
            let bytes = packed::join(&large.runs().collect::<Vec<_>>());
            self.0.set_packed(&bytes);
        }
    }
}

#[inline]
fn is_small(large: &LargeList, limit: Limit) -> bool {
    limit.halved().admits(large.len(), large.payload_bytes(), &[])
}

impl Collection for LargeList {
    type Ref<'a> = List<'a>;
    type Mut<'a> = ListMut<'a>;

    #[inline]
    fn view(stored: Stored<'_, Self>) -> List<'_> {
        List(stored)
    }

    #[inline]
    fn view_mut(stored: StoredMut<'_, Self>) -> ListMut<'_> {
        ListMut(stored)
    }

    fn encoding(stored: Stored<'_, Self>) -> &'static str {
        match stored {
            Stored::Packed(_) => "listpack",
            Stored::Large(_) => "quicklist",
        }
    }
}

/// A range of a list's items, from either end.
#[derive(Clone, Default)]
pub struct Items<'a> {
    front: Run<'a>,
    middle: vec_deque::Iter<'a, Chunk>,
    back: Run<'a>,
}

impl<'a> Items<'a> {
    #[inline]
    fn of(run: Run<'a>) -> Self {
        Self { front: run, ..Self::default() }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        if self.front.len == 0 {
            self.front = self.middle.next().map_or_else(|| mem::take(&mut self.back), Chunk::run);
        }
        self.front.next()
    }
}

impl DoubleEndedIterator for Items<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len == 0 {
            self.back =
                self.middle.next_back().map_or_else(|| mem::take(&mut self.front), Chunk::run);
        }
        self.back.next_back()
    }
}
