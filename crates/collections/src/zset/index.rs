//! Says which leaves may hold a member. It keeps 32 bits of each member's hash and not the member
//! itself, so a long member is stored once.

use smallvec::SmallVec;

use super::leaf::NodeId;
use crate::hash_bytes;
use crate::members::{Change, Layout, MemberTable};

type Word = [u8; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct MemberHash(Word);

impl MemberHash {
    #[inline]
    pub fn of(member: &[u8]) -> Self {
        Self((hash_bytes(member) as u32).to_le_bytes())
    }

    #[inline]
    pub fn tag(self) -> u8 {
        self.0[0]
    }
}

#[derive(Clone)]
pub(super) struct Index(MemberTable<HashThenLeaves>);

/// A hash, then a leaf for each member with that hash. More than one is rare.
#[derive(Clone)]
struct HashThenLeaves;

impl Layout for HashThenLeaves {
    type Item<'a> = &'a [Word];

    #[inline]
    fn member<'a>(words: Self::Item<'a>) -> &'a [u8] {
        &words[0]
    }

    #[inline]
    fn record_len(words: &[Word]) -> usize {
        size_of_val(words)
    }

    #[inline]
    fn write(words: &[Word], record: &mut [u8]) {
        resp::copy_short(record, words.as_flattened());
    }

    #[inline]
    fn read(record: &[u8]) -> &[Word] {
        record.as_chunks().0
    }
}

impl Index {
    /// Takes each member's hash and leaf.
    pub fn of(entries: impl Iterator<Item = (MemberHash, NodeId)>) -> Self {
        let mut entries = Vec::from_iter(entries.map(|(hash, leaf)| [hash.0, leaf.to_le_bytes()]));
        entries.sort_unstable_by_key(|[hash, _]| u32::from_le_bytes(*hash));
        let runs = entries.chunk_by(|one, other| one[0] == other[0]);
        let mut index = Self(MemberTable::from_distinct(runs.clone().map(|run| &run[0][..])));
        for &[hash, leaf] in runs.flat_map(|run| &run[1..]) {
            index.record_move(MemberHash(hash), None, Some(NodeId::from_le_bytes(leaf)));
        }
        index
    }

    #[inline]
    pub fn leaves(&self, hash: MemberHash) -> impl Iterator<Item = NodeId> {
        let leaves = self.0.get(&hash.0).map_or(&[][..], |words| &words[1..]);
        leaves.iter().copied().map(NodeId::from_le_bytes)
    }

    /// Notes that a member left one leaf, or entered one, or both.
    pub fn record_move(&mut self, hash: MemberHash, from: Option<NodeId>, to: Option<NodeId>) {
        if from == to {
            return;
        }
        let words = &mut SmallVec::<[Word; 4]>::new();
        self.0.update(&hash.0, move |old| {
            words.push(hash.0);
            let mut leaving = from.map(NodeId::to_le_bytes);
            for &leaf in old.map_or(&[][..], |old| &old[1..]) {
                if leaving.take_if(|leaving| *leaving == leaf).is_none() {
                    words.push(leaf);
                }
            }
            if let Some(leaf) = to {
                words.push(leaf.to_le_bytes());
            }
            if words.len() == 1 { Change::Remove } else { Change::Put(&words[..]) }
        });
    }

    /// Visits about `count` pairs of a hash and a leaf, each once, and returns the next cursor.
    pub fn scan(
        &self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(MemberHash, NodeId),
    ) -> u64 {
        self.0.scan(cursor, count, |words| {
            let leaves = &words[1..];
            for (nth, leaf) in leaves.iter().enumerate() {
                if !leaves[..nth].contains(leaf) {
                    visit(MemberHash(words[0]), NodeId::from_le_bytes(*leaf));
                }
            }
        })
    }

    #[inline]
    pub fn prefetch_directory(&self, hash: MemberHash) {
        self.0.prefetch_directory(&hash.0);
    }

    #[inline]
    pub fn prefetch(&self, hash: MemberHash) {
        self.0.prefetch_bucket(&hash.0);
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    pub fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.0.compact(cursor)
    }
}
