//! Builds a table whole, which spares it the splits and copies of growing.

use smallvec::{SmallVec, smallvec};

use super::bucket::{Filling, inline_bytes};
use super::{Directory, Fullest, Layout, MemberTable, SPLIT_WEIGHT, Usage, index_of};

impl<L: Layout> MemberTable<L> {
    /// The members must be distinct.
    pub fn from_distinct<'a>(items: impl Iterator<Item = L::Item<'a>> + Clone) -> Self {
        let mut usage = Usage::default();
        items.clone().for_each(|item| usage.add(L::record_len(item)));
        let bucket_count = usage.weight().div_ceil(SPLIT_WEIGHT).max(1);
        let mut table = Self {
            buckets: Directory::default(),
            bucket_count,
            usage,
            fullest: Fullest::default(),
            layout: Default::default(),
        };

        let mut rooms: SmallVec<[usize; 8]> = smallvec![0; bucket_count];
        let mut homes = SmallVec::<[(usize, u8); 32]>::with_capacity(table.len());
        for item in items.clone() {
            let (number, tag) = table.locate(L::member(item));
            rooms[index_of(number)] += inline_bytes(L::record_len(item));
            homes.push((index_of(number), tag));
        }
        let mut fillings: SmallVec<[Filling; 8]> = rooms.into_iter().map(Filling::new).collect();
        for (item, &(index, tag)) in items.zip(&homes) {
            fillings[index].push(tag, L::record_len(item), |record| L::write(item, record));
        }

        fillings.iter().for_each(|filling| table.fullest.note(filling.count()));
        table.fullest.since = bucket_count;
        table.buckets = Directory::of(fillings.into_iter().map(Filling::finish));
        table
    }
}
