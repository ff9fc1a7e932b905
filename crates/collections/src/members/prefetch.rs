//! Loads what lookups will read, so that their cache misses overlap.

use super::bucket::Bucket;
use super::{Layout, MemberTable, PREFETCH_BATCH};
use crate::lookup::same_bytes;
use crate::{Part, Span, hash_bytes, prefetch};

/// A table of fewer buckets is in the cache after a few lookups.
const CACHED_BUCKETS: usize = 256;
/// A table of this many, which is large only for its long members, can be fetched whole.
const FEW_BUCKETS: usize = 8;

impl<L: Layout> MemberTable<L> {
    /// See [`crate::Large::prefetch`]. The stages fetch a member's place in the directory, its
    /// bucket's slots, its record, and what that has spilled.
    #[inline]
    pub fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        let stage = stage + u8::from(self.buckets.is_inline());
        let hash = match part {
            Part::Member(member) => hash_bytes(member),
            Part::Hashed(hash) => hash,
            Part::Whole if self.prefetch_whole(stage) => return part,
            // Some one item is wanted, so most of what has spilled is not.
            Part::Rank(_) if self.prefetch_whole(stage) && stage == 0 => return part,
            _ => return Part::Nothing,
        };
        let (bucket, tag) = self.home_of(hash);
        let is_here = match stage {
            0 => {
                prefetch(bucket);
                false
            }
            1 if bucket.is_short() && self.usage.spilled_bytes == 0 => {
                return Part::Found(bucket.begin_span());
            }
            1 if bucket.is_short() => {
                bucket.prefetch_all();
                true
            }
            1 => {
                bucket.prefetch_slots();
                false
            }
            2 if !bucket.is_short() => {
                bucket.prefetch_record(tag);
                true
            }
            _ => {
                let record = bucket.spilled_records(|other| other == tag).next();
                return record
                    .map_or(Part::Nothing, |record| Part::Found(Span::of(record).begin()));
            }
        };
        if is_here && self.usage.spilled_bytes == 0 { Part::Nothing } else { Part::Hashed(hash) }
    }

    /// Says whether another stage follows.
    fn prefetch_whole(&self, stage: u8) -> bool {
        if self.bucket_count > FEW_BUCKETS {
            return false;
        }
        match stage {
            0 => self.buckets.iter().for_each(|bucket| prefetch(bucket)),
            1 => self.buckets.iter().for_each(Bucket::prefetch_all),
            _ => self.buckets.iter().for_each(|bucket| bucket.prefetch_spilled(|_| true)),
        }
        stage < 1 + u8::from(self.usage.spilled_bytes > 0)
    }

    /// The first stage alone, for a caller with later stages of its own.
    #[inline]
    pub fn prefetch_directory(&self, member: &[u8]) {
        prefetch(self.home_of(hash_bytes(member)).0);
    }

    /// The next two in one step.
    #[inline]
    pub fn prefetch_bucket(&self, member: &[u8]) {
        self.home_of(hash_bytes(member)).0.prefetch_all();
    }

    /// Takes a command's own members through the stages. The first member of any command has
    /// been through them already, so a lone one is left alone.
    #[inline]
    pub fn prefetch_batch(&self, members: impl IntoIterator<Item: AsRef<[u8]>>) {
        let members = members.into_iter();
        if members.size_hint().0 < 2 {
            return;
        }
        if self.bucket_count >= CACHED_BUCKETS || self.usage.spilled_bytes > 0 {
            self.prefetched_homes(members);
        }
    }

    /// Shows `visit` the item, if any, of each of up to [`PREFETCH_BATCH`] members.
    #[inline]
    pub fn get_each<'a>(
        &'a self,
        members: &[impl AsRef<[u8]>],
        mut visit: impl FnMut(Option<L::Item<'a>>),
    ) {
        assert!(members.len() <= PREFETCH_BATCH);
        for (member, (bucket, tag)) in members.iter().zip(self.prefetched_homes(members.iter())) {
            visit(
                bucket
                    .find(tag, |record| same_bytes(L::member_of(record), member.as_ref()))
                    .map(L::read),
            );
        }
    }

    #[inline]
    fn prefetched_homes(
        &self,
        members: impl Iterator<Item: AsRef<[u8]>>,
    ) -> [(&Bucket, u8); PREFETCH_BATCH] {
        let (mut homes, mut count) = ([(&self.buckets[0], 0); PREFETCH_BATCH], 0);
        for (home, member) in homes.iter_mut().zip(members) {
            *home = self.home_of(hash_bytes(member.as_ref()));
            count += 1;
        }
        let used = &homes[..count];
        used.iter().for_each(|(bucket, _)| bucket.prefetch_slots());
        used.iter().for_each(|(bucket, tag)| bucket.prefetch_record(*tag));
        if self.usage.spilled_bytes > 0 {
            used.iter().for_each(|(bucket, tag)| bucket.prefetch_spilled(|other| other == *tag));
        }
        homes
    }
}
