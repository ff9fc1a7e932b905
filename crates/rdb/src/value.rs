//! An entry's value, whatever its type.

use std::borrow::Cow;

use collections::hash::{Hash, LargeHash};
use collections::list::{LargeList, List};
use collections::module::AnyModule;
use collections::set::{LargeSet, Set};
use collections::stream::Stream;
use collections::zset::{LargeZSet, ZSet};
use collections::{Collection, Entry, Kind};

pub enum Value<'a> {
    String(Cow<'a, [u8]>),
    List(List<'a>),
    Set(Set<'a>),
    SortedSet(ZSet<'a>),
    Hash(Hash<'a>),
    Stream(&'a Stream),
    Module(&'a dyn AnyModule),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn of(entry: &'a Entry) -> Self {
        fn view<T: Collection>(entry: &Entry) -> T::Ref<'_> {
            T::view(entry.stored().expect("the kind was checked"))
        }
        match entry.kind() {
            Kind::String | Kind::EditedString | Kind::FloatString => {
                Self::String(entry.as_str().expect("the kind was checked").bytes().into())
            }
            Kind::Compressed => {
                Self::String(compression::inflate(entry).expect("the kind was checked").into())
            }
            Kind::List => Self::List(view::<LargeList>(entry)),
            Kind::Set => Self::Set(view::<LargeSet>(entry)),
            Kind::SortedSet => Self::SortedSet(view::<LargeZSet>(entry)),
            Kind::Hash => Self::Hash(view::<LargeHash>(entry)),
            Kind::Stream => Self::Stream(view::<Stream>(entry)),
            Kind::Module => Self::Module(entry.as_any_module().expect("the kind was checked")),
        }
    }
}
