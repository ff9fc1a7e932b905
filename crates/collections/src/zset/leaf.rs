//! A leaf of the tree: a run of records in order, with a directory to reach each directly.

use std::ops::Range;

use smallvec::SmallVec;

use super::index::MemberHash;
use super::record::{Encoded, Record, Scored};
use crate::lookup::same_bytes;
use crate::{Blob, Splice, prefetch, prefetch_bytes};

/// A position in the tree's list of leaves, or of branches.
pub(super) type NodeId = u32;
pub(super) const NO_NODE: NodeId = NodeId::MAX;

const MAX_RECORDS: usize = 64;
/// Only a leaf of one record is larger, so every record starts at an offset that fits `u16`.
const MAX_BYTES: usize = 8192;
/// Room is taken in steps, so that most writes move no leaf.
const ROOM_STEP: usize = 128;
const CACHE_LINE: usize = 64;

#[derive(Clone)]
#[repr(C)]
pub(super) struct Leaf {
    /// The records, then spare room.
    bytes: Blob,
    used: usize,
    len: u32,
    pub parent: NodeId,
    pub previous: NodeId,
    pub next: NodeId,
    /// A byte of each member's hash.
    tags: [u8; MAX_RECORDS],
    starts: [u16; MAX_RECORDS],
}

impl Leaf {
    pub fn new() -> Self {
        Self {
            bytes: Blob::default(),
            used: 0,
            len: 0,
            parent: NO_NODE,
            previous: NO_NODE,
            next: NO_NODE,
            tags: [0; MAX_RECORDS],
            starts: [0; MAX_RECORDS],
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn record(&self, at: usize) -> Record<'_> {
        Record::read(&self.bytes[self.starts[at].into()..])
    }

    /// The bytes of some consecutive records.
    #[inline]
    pub fn records(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[self.start(range.start)..self.start(range.end)]
    }

    /// The positions that may hold a member with this hash.
    #[inline]
    pub fn candidates(&self, hash: MemberHash) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(hash.tag(), &self.tags[..self.len()])
    }

    #[inline]
    pub fn find(&self, member: &[u8], hash: MemberHash) -> Option<usize> {
        self.candidates(hash).find(|&at| same_bytes(self.record(at).member(), member))
    }

    /// How many items in a row, from position `from` on, satisfy `is_before`.
    #[inline]
    pub fn count_before(&self, from: usize, is_before: impl Fn(Scored) -> bool) -> usize {
        let bytes = &*self.bytes;
        self.starts[from..self.len()]
            .partition_point(|&start| is_before(Record::read(&bytes[start.into()..]).item()))
    }

    pub fn has_room_for(&self, record: &Encoded) -> bool {
        self.len == 0 || (self.len() < MAX_RECORDS && self.used + record.size() <= MAX_BYTES)
    }

    pub fn is_sparse(&self) -> bool {
        self.len() < MAX_RECORDS / 4 && self.used < MAX_BYTES / 4
    }

    /// Leaves room to spare, or the next few insertions would undo the merge.
    pub fn can_merge_with(&self, other: &Self) -> bool {
        self.len() + other.len() <= MAX_RECORDS * 3 / 4
            && self.used + other.used <= MAX_BYTES * 3 / 4
    }

    pub fn insert(&mut self, at: usize, record: &Encoded, hash: MemberHash) {
        let (len, start, size) = (self.len(), self.start(at), record.size());
        record.write(self.splice(start..start, size));
        self.tags.copy_within(at..len, at + 1);
        self.tags[at] = hash.tag();
        self.starts.copy_within(at..len, at + 1);
        self.starts[at] = start as u16;
        self.starts[at + 1..=len].iter_mut().for_each(|later| *later += size as u16);
        self.len += 1;
    }

    /// Takes as many of the sorted items as an empty leaf has room for, and shows their hashes.
    pub fn fill(&mut self, items: &[Scored], mut each: impl FnMut(MemberHash)) {
        let mut records = SmallVec::<[Encoded; MAX_RECORDS]>::new();
        let mut used = 0;
        for record in items.iter().take(MAX_RECORDS).copied().map(Encoded::new) {
            if used > 0 && used + record.size() > MAX_BYTES {
                break;
            }
            used += record.size();
            records.push(record);
        }
        self.splice(0..0, used);
        let mut start = 0;
        for (at, (record, item)) in records.iter().zip(items).enumerate() {
            let hash = MemberHash::of(item.member);
            record.write(&mut self.bytes[start..][..record.size()]);
            (self.tags[at], self.starts[at]) = (hash.tag(), start as u16);
            start += record.size();
            each(hash);
        }
        self.len = records.len() as u32;
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let (old_len, len) = (self.len(), self.len() - range.len());
        let gone = self.start(range.start)..self.start(range.end);
        let size = gone.len();
        self.splice(gone, 0);
        self.tags.copy_within(range.end..old_len, range.start);
        self.starts.copy_within(range.end..old_len, range.start);
        self.starts[range.start..len].iter_mut().for_each(|later| *later -= size as u16);
        self.len = len as u32;
    }

    /// Moves the records of `source` from position `from` onwards to the end of this leaf.
    pub fn take_tail(&mut self, source: &mut Self, from: usize) {
        let moved = from..source.len();
        let (len, used, source_start) = (self.len(), self.used, source.start(from));
        let records = source.records(moved.clone());
        self.splice(used..used, records.len()).copy_from_slice(records);
        self.tags[len..][..moved.len()].copy_from_slice(&source.tags[moved.clone()]);
        for (start, &old) in self.starts[len..].iter_mut().zip(&source.starts[moved.clone()]) {
            *start = (usize::from(old) - source_start + used) as u16;
        }
        self.len += moved.len() as u32;
        source.remove(moved);
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.heap_bytes()
    }

    pub fn compact(&mut self) {
        self.bytes.compact();
    }

    #[inline]
    pub fn prefetch_directory(&self) {
        let start = std::ptr::from_ref(self).cast::<u8>();
        for offset in (0..size_of::<Self>()).step_by(CACHE_LINE).chain([size_of::<Self>() - 1]) {
            prefetch(start.wrapping_add(offset));
        }
    }

    #[inline]
    pub fn first_candidate(&self, hash: MemberHash) -> &[u8] {
        self.candidates(hash).next().map_or(&[], |at| self.records(at..at + 1))
    }

    #[inline]
    pub fn prefetch_records(&self, range: Range<usize>) {
        prefetch_bytes(self.records(range), 32 * CACHE_LINE);
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        if at < self.len() { self.starts[at].into() } else { self.used }
    }

    /// Replaces some bytes by a gap of `size` for the caller to fill.
    fn splice(&mut self, range: Range<usize>, size: usize) -> &mut [u8] {
        let (room, used) = (self.bytes.len(), self.used - range.len() + size);
        let fitting_room = used.next_multiple_of(ROOM_STEP);
        if used > room {
            self.bytes.splice(room..room, fitting_room - room).fill(0);
        }
        self.bytes.copy_within(range.end..self.used, range.start + size);
        if fitting_room + ROOM_STEP < room {
            self.bytes.splice(fitting_room..room, 0);
        }
        self.used = used;
        &mut self.bytes[range.start..][..size]
    }
}
