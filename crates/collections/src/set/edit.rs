//! Changes to a set, and its growth from one form into the next.

use resp::parse_i64;
use smallvec::SmallVec;

use super::integers::{self, Integers};
use super::member::Members;
use super::{LargeSet, List, Set, Shape};
use crate::members::list::{self, Mark};
use crate::members::{Change, MemberTable};
use crate::packing::Packing;
use crate::{Blob, Collection, Form, PREFETCH_BATCH, Splice, Stored, StoredMut, are_distinct};

type Few = SmallVec<[i64; 32]>;

/// A set in any form.
pub struct SetMut<'a>(pub(super) StoredMut<'a, LargeSet>);

/// How far Redis keeps a set packed.
#[derive(Clone, Copy, Debug)]
pub struct SetLimits {
    /// `set-max-intset-entries`
    pub integers: usize,
    /// `set-max-listpack-entries`
    pub entries: usize,
    /// `set-max-listpack-value`
    pub member_len: usize,
}

impl Default for SetLimits {
    fn default() -> Self {
        Self { integers: 512, entries: 128, member_len: 64 }
    }
}

impl SetLimits {
    /// Whether some set of this many members is packed.
    pub fn may_pack(self, entries: usize) -> bool {
        entries <= self.integers.max(self.entries)
    }

    #[inline]
    fn packing(self, members: &[&[u8]]) -> Option<Packing> {
        let are_short = || members.iter().all(|member| member.len() <= self.member_len);
        let bytes = || members.iter().map(|member| member.len()).sum();
        Packing::choose(members.len(), self.entries, are_short, bytes)
    }

    /// Adds a new member to a list, and says whether that had room.
    #[inline]
    fn append(self, bytes: &mut impl Splice, member: &[u8]) -> bool {
        let is_plain =
            || member.len() <= self.member_len && !list::has_mark(bytes, Mark::Stretched);
        let (len, size) = (List::new(bytes).len() + 1, bytes.len() + member.len());
        let Some(packing) = Packing::choose(len, self.entries, is_plain, || size) else {
            return false;
        };
        list::insert::<Members>(bytes, None, member);
        if packing == Packing::Stretched {
            list::mark(bytes, Mark::Stretched);
        }
        true
    }
}

impl SetMut<'_> {
    #[inline]
    pub fn view(&self) -> Set<'_> {
        LargeSet::view(self.0.get())
    }

    /// Returns how many of the members are new. As in Redis, the set takes the large form at once
    /// if they alone are too many for its present one, repeats included.
    #[inline]
    pub fn insert_all(&mut self, members: &[&[u8]], limits: SetLimits) -> usize {
        if let [member] = members {
            return self.insert(member, limits).into();
        }
        let starts_sorted = members.len() <= limits.integers
            && members.first().is_some_and(|member| parse_i64(member).is_some());
        let (room, limits) = match self.view().0 {
            Shape::Integers(set) if set.len() > 0 || starts_sorted => (limits.integers, limits),
            _ => (limits.entries, SetLimits { integers: 0, ..limits }),
        };
        let is_fresh = self.view().is_empty() && are_distinct(members, |member| member);
        match (is_fresh, members.len() > room) {
            (true, true) => self.assign_large(members),
            (true, false) => self.fill(members, limits),
            (false, true) => _ = self.make_large(),
            (false, false) => {}
        }
        if is_fresh {
            return members.len();
        }
        self.count_in_batches(members, |set, member| set.insert(member, limits))
    }

    /// Returns how many of the members there were.
    #[inline]
    pub fn remove_all(&mut self, members: &[impl AsRef<[u8]>]) -> usize {
        self.count_in_batches(members, Self::remove)
    }

    /// Replaces the contents. The members must be distinct.
    pub fn assign(&mut self, members: &[&[u8]], limits: SetLimits) {
        let parse_all = || members.iter().map(|member| parse_i64(member)).collect::<Option<Few>>();
        if let Some(mut all) = (members.len() <= limits.integers).then(parse_all).flatten() {
            all.sort_unstable();
            integers::assign(&mut self.0.emptied(), &all);
        } else if let Some(packing) = limits.packing(members) {
            list::assign::<Members>(&mut self.0.emptied(), members.iter().copied(), packing);
        } else {
            self.assign_large(members);
        }
    }

    fn assign_large(&mut self, members: &[&[u8]]) {
        self.0.set_large(LargeSet(MemberTable::from_distinct(members.iter().copied())));
    }

    /// Fills an empty set with distinct members, and gives it the form and order that inserting
    /// them one by one would.
    pub fn fill(&mut self, members: &[&[u8]], limits: SetLimits) {
        let integers = members.iter().take_while(|member| parse_i64(member).is_some()).count();
        let stays_sorted = integers == members.len() && integers <= limits.integers;
        if integers == 0 || stays_sorted || !limits.may_pack(members.len()) {
            self.assign(members, limits);
        } else {
            members.iter().for_each(|member| _ = self.insert(member, limits));
        }
    }

    pub fn clear(&mut self) {
        self.0.set_packed(&[]);
    }

    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8], limits: SetLimits) -> bool {
        self.insert_packed(member, limits).unwrap_or_else(|| {
            let put_if_absent =
                |old: Option<&[u8]>| old.map_or(Change::Put(member), |_| Change::Keep);
            !self.make_large().update(member, put_if_absent)
        })
    }

    /// Says whether there was such a member.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let mut bytes = match self.0.form() {
            Form::Large(large) => return large.0.remove(member),
            Form::Packed(bytes) => bytes,
        };
        if let Some(set) = Integers::new(&bytes) {
            let index = parse_i64(member).and_then(|integer| set.search(integer).ok());
            return index.map(|index| integers::remove(&mut bytes, index)).is_some();
        }
        let place = List::new(&bytes).locate(member).map(|(_, place)| place);
        place.map(|place| list::remove(&mut bytes, place)).is_some()
    }

    #[inline]
    fn count_in_batches(
        &mut self,
        members: &[impl AsRef<[u8]>],
        mut change: impl FnMut(&mut Self, &[u8]) -> bool,
    ) -> usize {
        let count_batch = |batch: &[_]| {
            self.view().prefetch(batch);
            batch.iter().filter(|member| change(self, AsRef::as_ref(*member))).count()
        };
        members.chunks(PREFETCH_BATCH).map(count_batch).sum()
    }

    /// `None` if the member needs the large form.
    #[inline]
    fn insert_packed(&mut self, member: &[u8], limits: SetLimits) -> Option<bool> {
        let Form::Packed(mut bytes) = self.0.form() else { return None };
        let Some(set) = Integers::new(&bytes) else {
            if List::new(&bytes).locate(member).is_some() {
                return Some(false);
            }
            return limits.append(&mut bytes, member).then_some(true);
        };
        let Some(integer) = parse_i64(member) else { return self.start_list(member, limits) };
        match set.search(integer) {
            Ok(_) => Some(false),
            Err(index) if set.len() < limits.integers => {
                integers::insert(&mut bytes, index, integer);
                Some(true)
            }
            Err(_) if set.len() == 0 => self.start_list(member, limits),
            Err(_) => None,
        }
    }

    /// Turns a set of integers into a list that ends with `member`, if the limits allow.
    fn start_list(&mut self, member: &[u8], limits: SetLimits) -> Option<bool> {
        let mut bytes = Blob::default();
        let mut members = self.view().iter().chain([member.into()]);
        if !members.all(|member| limits.append(&mut bytes, &member)) {
            return None;
        }
        drop(members);
        self.0.set_packed(&bytes);
        Some(true)
    }

    #[inline]
    fn make_large(&mut self) -> &mut MemberTable<Members> {
        if let Stored::Packed(_) = self.0.get() {
            let members = Vec::from_iter(self.view().iter());
            let table = MemberTable::from_distinct(members.iter().map(|member| &**member));
            self.0.set_large(LargeSet(table));
        }
        match self.0.form() {
            Form::Large(large) => &mut large.0,
            Form::Packed(_) => unreachable!("the set was just made large"),
        }
    }
}
