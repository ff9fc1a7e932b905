//! Sets: sorted integers, a packed list in the order of insertion, or a table.

mod edit;
mod integers;
mod member;

use either::Either;
use fastrand::Rng;
use resp::parse_i64;

pub use self::edit::{SetLimits, SetMut};
use self::integers::Integers;
pub use self::member::Member;
use self::member::Members;
use crate::members::list::{self, Mark};
use crate::members::{MemberList, MemberTable};
use crate::{Collection, Kind, Large, Part, Population, Stored, StoredMut};

/// A set in any form.
#[derive(Clone, Copy)]
pub struct Set<'a>(Shape<'a>);

#[derive(Clone, Copy)]
enum Shape<'a> {
    Integers(Integers<'a>),
    List(&'a [u8]),
    Table(&'a MemberTable<Members>),
}

type List<'a> = MemberList<'a, Members>;

impl Default for Set<'_> {
    fn default() -> Self {
        LargeSet::view(Stored::Packed(&[]))
    }
}

impl<'a> Set<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Shape::Integers(integers) => integers.len(),
            Shape::List(bytes) => List::new(bytes).len(),
            Shape::Table(table) => table.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether Redis would have it in a listpack.
    #[inline]
    pub fn is_listpack(self) -> bool {
        matches!(self.0, Shape::List(bytes) if !list::has_mark(bytes, Mark::Stretched))
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self.0 {
            Shape::Integers(integers) => {
                parse_i64(member).is_some_and(|integer| integers.search(integer).is_ok())
            }
            Shape::List(bytes) => List::new(bytes).locate(member).is_some(),
            Shape::Table(table) => table.get(member).is_some(),
        }
    }

    /// Tells `answer` of each member in turn whether the set has it. Their cache misses overlap.
    #[inline]
    pub fn contains_each(self, members: &[impl AsRef<[u8]>], mut answer: impl FnMut(bool)) {
        let Shape::Table(table) = self.0 else {
            return members.iter().for_each(|member| answer(self.contains(member.as_ref())));
        };
        for batch in members.chunks(crate::PREFETCH_BATCH) {
            table.get_each(batch, |found| answer(found.is_some()));
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> {
        match self.0 {
            Shape::Integers(integers) => Either::Left(integers.iter().map(Member::from)),
            Shape::List(bytes) => Either::Right(Either::Left(List::new(bytes).map(Member::from))),
            Shape::Table(table) => Either::Right(Either::Right(table.iter().map(Member::from))),
        }
    }

    /// The members in order, if the set has the form for integers.
    #[inline]
    pub fn integers(self) -> Option<impl Iterator<Item = i64>> {
        if let Shape::Integers(integers) = self.0 { Some(integers.iter()) } else { None }
    }

    /// Visits about `count` members, or all of a packed set, and returns the next cursor. A walk
    /// starts and ends at zero, and meets each member that stays in the set meanwhile.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        let Shape::Table(table) = self.0 else {
            self.iter().for_each(visit);
            return 0;
        };
        table.scan(cursor, count, |member| visit(member.into()))
    }

    /// Starts loading up to [`crate::PREFETCH_BATCH`] members that will soon be sought.
    #[inline]
    fn prefetch(self, members: impl IntoIterator<Item: AsRef<[u8]>>) {
        if let Shape::Table(table) = self.0 {
            table.prefetch_batch(members);
        }
    }
}

impl<'a> Population for Set<'a> {
    type Item = Member<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Member<'a>> {
        self.iter()
    }

    fn draw(self, rng: &mut Rng) -> Option<Member<'a>> {
        match self.0 {
            Shape::Integers(integers) => Some(integers.get(rng.choice(0..integers.len())?).into()),
            Shape::List(_) => None,
            Shape::Table(table) => table.random(rng).map(Member::from),
        }
    }

    fn draw_batch(self, count: usize, rng: &mut Rng, batch: &mut impl Extend<Member<'a>>) {
        match self.0 {
            Shape::Table(table) => batch.extend(table.draw(count, rng).map(Member::from)),
            _ => batch.extend((0..count).map_while(|_| self.draw(rng))),
        }
    }

    fn identity(member: &Self::Item) -> &[u8] {
        member
    }
}

#[derive(Clone, Default)]
pub struct LargeSet(MemberTable<Members>);

impl Large for LargeSet {
    const KIND: Kind = Kind::Set;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.0.compact(cursor)
    }

    #[inline(always)]
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        self.0.prefetch(part, stage)
    }
}

impl Collection for LargeSet {
    type Ref<'a> = Set<'a>;
    type Mut<'a> = SetMut<'a>;

    #[inline]
    fn view(stored: Stored<'_, Self>) -> Set<'_> {
        Set(match stored {
            Stored::Packed(bytes) => {
                Integers::new(bytes).map_or(Shape::List(bytes), Shape::Integers)
            }
            Stored::Large(large) => Shape::Table(&large.0),
        })
    }

    #[inline]
    fn view_mut(stored: StoredMut<'_, Self>) -> SetMut<'_> {
        SetMut(stored)
    }

    fn encoding(stored: Stored<'_, Self>) -> &'static str {
        match Self::view(stored) {
            Set(Shape::Integers(_)) => "intset",
            set if set.is_listpack() => "listpack",
            _ => "hashtable",
        }
    }
}
