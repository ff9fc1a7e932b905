//! A piece of a large list, laid out as `room | tags | room | payloads | room`.
//!
//! Pushes use the room and pops leave more, so neither moves any bytes. A change in the middle
//! moves the later items if the room allows, and otherwise builds a new chunk. While all items have
//! one tag, as IDs and counters tend to, it is stored once.

use std::{iter, slice};

use super::End;
use super::item::{Item, first_width, last_width};
use super::run::Run;
use crate::Blob;

/// The largest size class of the slab heap. Only a chunk of one item may be larger.
pub(super) const MAX_BYTES: usize = 8192;
/// Bounds the tags that finding an index must add up.
pub(super) const MAX_ITEMS: usize = 1024;

#[derive(Clone)]
pub(super) struct Chunk {
    /// The position of the first item. Only differences between positions mean anything.
    pub position: i64,
    bytes: Blob,
    len: u16,
    shared_tag: Option<u8>,
    tags_at: u16,
    payloads_at: u16,
    room_behind: u16,
}

/// What a chunk with some runs in it would hold.
struct Contents {
    len: usize,
    payload_bytes: usize,
    shared_tag: Option<u8>,
}

impl Contents {
    fn of(runs: &[Run]) -> Self {
        let mut tags = runs.iter().filter(|run| run.len > 0).map(|run| run.common_tag());
        let first_tag = tags.next().flatten();
        Self {
            len: runs.iter().map(|run| run.len).sum(),
            payload_bytes: runs.iter().map(|run| run.payloads.len()).sum(),
            shared_tag: first_tag.filter(|_| tags.all(|tag| tag == first_tag)),
        }
    }

    fn tag_bytes(&self) -> usize {
        if self.shared_tag.is_some() { 0 } else { self.len }
    }

    fn bytes(&self) -> usize {
        self.tag_bytes() + self.payload_bytes
    }

    #[inline]
    fn fit(&self) -> bool {
        self.len <= 1 || (self.len <= MAX_ITEMS && self.bytes() <= MAX_BYTES)
    }
}

/// How many items of these sizes one chunk takes, and their bytes. It always takes the first.
fn fitting(sizes: impl Iterator<Item = usize>) -> (usize, usize) {
    let (mut count, mut bytes) = (0, 0);
    for size in sizes.take(MAX_ITEMS) {
        if count > 0 && bytes + size > MAX_BYTES {
            break;
        }
        (count, bytes) = (count + 1, bytes + size);
    }
    (count, bytes)
}

impl Chunk {
    /// A chunk of one item, with room at `end` up to `capacity` bytes.
    pub fn new(item: Item, end: End, capacity: usize) -> Self {
        let contents =
            Contents { len: 1, payload_bytes: item.width(), shared_tag: Some(item.tag()) };
        let mut chunk = Self::blank(&contents, end, capacity);
        item.write(&mut chunk.bytes[chunk.payloads_at.into()..][..item.width()]);
        chunk
    }

    /// A chunk of as many of `items` as one takes, with no room to spare.
    pub fn of_first(items: Run) -> Self {
        let whole = (items.len <= MAX_ITEMS).then(|| Self::joined(&[items])).flatten();
        whole.unwrap_or_else(|| {
            let (count, _) = fitting(items.map(|item| 1 + item.width()));
            Self::joined(&[items.split_at(count).0]).expect("that many fit")
        })
    }

    /// The bytes of `first` and of as many of the following items as one chunk takes.
    pub fn room_for<'a>(first: Item<'a>, following: impl Iterator<Item = Item<'a>>) -> usize {
        fitting(iter::once(first).chain(following).map(Item::width)).1
    }

    /// A chunk of `runs` with no room to spare, if they fit in one.
    pub fn joined(runs: &[Run]) -> Option<Self> {
        Self::with_room(runs, End::Back, 0)
    }

    /// A copy with `item` at `end` and room for more there, if that fits in one chunk.
    pub fn grown(&self, end: End, item: Item) -> Option<Self> {
        let bytes = self.run().payloads.len() + item.width();
        if bytes > MAX_BYTES {
            return None;
        }
        let single = Self::new(item, end, 0);
        let runs = match end {
            End::Front => [single.run(), self.run()],
            End::Back => [self.run(), single.run()],
        };
        let capacity = self.bytes.len().max(2 * (bytes + self.len()));
        let mut chunk = Self::with_room(&runs, end, capacity)?;
        chunk.position = self.position - i64::from(end == End::Front);
        Some(chunk)
    }

    fn with_room(runs: &[Run], end: End, capacity: usize) -> Option<Self> {
        let contents = Some(Contents::of(runs)).filter(Contents::fit)?;
        let mut chunk = Self::blank(&contents, end, capacity);
        if contents.shared_tag.is_none() {
            Run::copy_tags(runs, &mut chunk.bytes[chunk.tags_at.into()..]);
        }
        Run::copy_payloads(runs, &mut chunk.bytes[chunk.payloads_at.into()..]);
        Some(chunk)
    }

    /// Divides the room between tags and payloads as the items so far have used them.
    fn blank(contents: &Contents, end: End, capacity: usize) -> Self {
        let room = capacity.min(MAX_BYTES).saturating_sub(contents.bytes());
        let tag_room = (room * contents.tag_bytes()).div_ceil(contents.bytes().max(1));
        let (tags_at, room_behind) = match end {
            End::Front => (tag_room, 0),
            End::Back => (0, room - tag_room),
        };
        Self {
            position: 0,
            bytes: Blob::zeroed(contents.bytes() + room),
            len: contents.len as u16,
            shared_tag: contents.shared_tag,
            tags_at: tags_at as u16,
            payloads_at: (contents.tag_bytes() + room - room_behind) as u16,
            room_behind: room_behind as u16,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The position after the last item.
    #[inline]
    pub fn end_position(&self) -> i64 {
        self.position + i64::from(self.len)
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        let bytes = &*self.bytes;
        let tags = match &self.shared_tag {
            Some(tag) => slice::from_ref(tag),
            None => &bytes[self.tags_at.into()..self.tags_end()],
        };
        let payloads = &bytes[self.payloads_at.into()..bytes.len() - usize::from(self.room_behind)];
        Run { tags, len: self.len(), payloads }
    }

    /// Pushes `item` if the room at `end` takes it.
    #[inline]
    pub fn push(&mut self, end: End, item: Item) -> bool {
        let (tag, width) = (item.tag(), item.width());
        if self.len() == MAX_ITEMS || self.shared_tag.is_some_and(|shared| shared != tag) {
            return false;
        }
        let tag_width = u16::from(self.shared_tag.is_none());
        let room_between = usize::from(self.payloads_at) - self.tags_end();
        let (tag_at, payload_at) = match end {
            End::Front if self.tags_at >= tag_width && room_between >= width => {
                self.position -= 1;
                self.tags_at -= tag_width;
                self.payloads_at -= width as u16;
                (self.tags_at.into(), self.payloads_at.into())
            }
            End::Back if room_between >= tag_width.into() && width <= self.room_behind.into() => {
                let payload_at = self.bytes.len() - usize::from(self.room_behind);
                self.room_behind -= width as u16;
                (self.tags_end(), payload_at)
            }
            _ => return false,
        };
        if self.shared_tag.is_none() {
            self.bytes[tag_at] = tag;
        }
        item.write(&mut self.bytes[payload_at..][..width]);
        self.len += 1;
        true
    }

    /// The room that a push at `end` would fill, if its item is like the others.
    #[inline]
    pub fn next_place(&self, end: End) -> &[u8] {
        let (start, len) = (usize::from(self.payloads_at), self.run().payloads.len());
        let width = len / self.len();
        let place = match end {
            End::Front => start.wrapping_sub(width)..start,
            End::Back => start + len..start + len + width,
        };
        self.bytes.get(place).unwrap_or_default()
    }

    /// Drops some of the items, never all, and returns the size of their payloads.
    #[inline]
    pub fn remove(&mut self, end: End, count: usize) -> usize {
        let run = self.run();
        let width = match end {
            End::Front if count == 1 => first_width(run.tags[0], run.payloads),
            End::Back if count == 1 => last_width(run.tags[run.tags.len() - 1], run.payloads),
            End::Front => run.offset_of(count),
            End::Back => run.payloads.len() - run.offset_of(run.len - count),
        };
        self.len -= count as u16;
        match end {
            End::Front => {
                self.position += count as i64;
                self.tags_at += if self.shared_tag.is_none() { count as u16 } else { 0 };
                self.payloads_at += width as u16;
            }
            End::Back => self.room_behind += width as u16,
        }
        width
    }

    /// Makes `item` the one at `index`, if the room at the back takes it.
    pub fn insert(&mut self, index: usize, item: Item) -> bool {
        let (at, end) = (self.payload_at(index), self.payload_at(self.len()));
        if !self.push(End::Back, item) {
            return false;
        }
        self.bytes.copy_within(at..end, at + item.width());
        item.write(&mut self.bytes[at..][..item.width()]);
        if self.shared_tag.is_none() {
            let tags = usize::from(self.tags_at) + index..self.tags_end();
            self.bytes[tags].rotate_right(1);
        }
        true
    }

    /// Drops item `index`, if the rest still fill three quarters of the chunk.
    pub fn cut(&mut self, index: usize) -> bool {
        let [at, next, end] = [index, index + 1, self.len()].map(|index| self.payload_at(index));
        let left = end - usize::from(self.payloads_at) - (next - at);
        if self.len() == 1 || left < self.bytes.len() / 4 * 3 {
            return false;
        }
        self.bytes.copy_within(next..end, at);
        if self.shared_tag.is_none() {
            let tags = usize::from(self.tags_at) + index..self.tags_end();
            self.bytes[tags].rotate_left(1);
        }
        self.room_behind += (next - at) as u16;
        self.len -= 1;
        true
    }

    /// Replaces item `index` if that moves no other.
    pub fn overwrite(&mut self, index: usize, item: Item) -> bool {
        let run = self.run();
        let (before, rest) = run.split_at(index);
        let fits = rest.tags[0] == item.tag() && rest.offset_of(1) == item.width();
        if fits {
            let at = usize::from(self.payloads_at) + before.payloads.len();
            item.write(&mut self.bytes[at..][..item.width()]);
        }
        fits
    }

    /// Gives back the room of a chunk that takes no more pushes, if it is worth a copy.
    pub fn close(&mut self) {
        let used = self.tags_end() - usize::from(self.tags_at) + self.run().payloads.len();
        if used < self.bytes.len() - self.bytes.len() / 8
            && let Some(tight) = Self::joined(&[self.run()])
        {
            *self = Self { position: self.position, ..tight };
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }

    pub fn compact(&mut self) {
        self.bytes.compact();
    }

    #[inline]
    fn payload_at(&self, index: usize) -> usize {
        usize::from(self.payloads_at) + self.run().offset_of(index)
    }

    #[inline]
    fn tags_end(&self) -> usize {
        usize::from(self.tags_at) + if self.shared_tag.is_none() { self.len() } else { 0 }
    }
}
