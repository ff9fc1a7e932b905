//! Values of the types that Redis ships as modules. They share one [`Kind`], and a type gives only
//! its name, its size and its saved fields: everything that handles keys whole follows from those.

use std::any::Any;
use std::io;
use std::sync::{Arc, OnceLock};

use crate::{Entry, Kind, Large, Part};

pub trait Module: Clone + Send + Sync + 'static {
    /// What TYPE answers.
    const TYPE_NAME: &'static str;
    /// What an RDB file calls the type, in nine letters, and the version that is written. Only a
    /// type whose fields are exactly those of Redis's module may take its name.
    const SAVED_AS: (&'static str, u16);

    /// The memory that it owns. Must be quick, so it may be an estimate.
    fn heap_bytes(&self) -> usize;

    /// Equal values give equal fields, in any process.
    fn save(&self, out: Sink) -> io::Result<()>;

    /// `version` is at most the one that is written. The fields may hold anything.
    fn load(version: u16, input: &mut dyn Fields) -> Result<Self, Damaged>;

    /// A command that builds the value in Redis too, if there is one.
    fn command(&self, _key: &[u8]) -> Option<Vec<Vec<u8>>> {
        None
    }

    /// Starts one of the loads on the way to a member, and says whether another stage follows.
    fn prefetch(&self, _member: &[u8], _stage: u8) -> bool {
        false
    }

    /// Moves whatever it has on larder's own heap off sparse pages.
    fn compact(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field<'a> {
    Number(u64),
    Double(f64),
    Bytes(&'a [u8]),
}

pub type Sink<'a> = &'a mut dyn FnMut(Field<'_>) -> io::Result<()>;

/// Saved fields, in the order in which they were written.
pub trait Fields {
    fn number(&mut self) -> Result<u64, Damaged>;
    fn double(&mut self) -> Result<f64, Damaged>;
    fn bytes(&mut self) -> Result<Vec<u8>, Damaged>;
}

/// What is wrong with saved fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged(pub &'static str);

/// [`Module`], for those who do not know which.
pub trait AnyModule {
    fn type_name(&self) -> &'static str;
    fn saved_as(&self) -> (&'static str, u16);
    fn save(&self, out: Sink) -> io::Result<()>;
    fn command(&self, key: &[u8]) -> Option<Vec<Vec<u8>>>;
    /// Has the value counted, for as long as it exists.
    fn enrol(&self, roll: &Roll);
}

/// Counts module values, wherever and on whichever thread they are freed.
#[derive(Debug, Default)]
pub struct Roll(Arc<()>);

impl Roll {
    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

#[derive(Clone)]
struct Held<T> {
    value: T,
    place_on_roll: OnceLock<Arc<()>>,
}

impl<T: Module> Large for Held<T> {
    const KIND: Kind = Kind::Module;

    /// Stands for the work of copying or freeing it, as a collection's number of members does.
    fn len(&self) -> usize {
        1 + self.value.heap_bytes() / 256
    }

    fn heap_bytes(&self) -> usize {
        self.value.heap_bytes()
    }

    fn compact(&mut self, _cursor: usize) -> Option<usize> {
        self.value.compact();
        None
    }

    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        let member = if let Part::Member(member) = part { member } else { b"" };
        if self.value.prefetch(member, stage) { part } else { Part::Nothing }
    }

    fn as_module(&self) -> Option<&dyn AnyModule> {
        Some(self)
    }
}

impl<T: Module> AnyModule for Held<T> {
    fn type_name(&self) -> &'static str {
        T::TYPE_NAME
    }

    fn saved_as(&self) -> (&'static str, u16) {
        T::SAVED_AS
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        self.value.save(out)
    }

    fn command(&self, key: &[u8]) -> Option<Vec<Vec<u8>>> {
        self.value.command(key)
    }

    fn enrol(&self, roll: &Roll) {
        self.place_on_roll.get_or_init(|| roll.0.clone());
    }
}

impl Entry {
    pub fn module<T: Module>(key: &[u8], value: T, deadline: Option<i64>) -> Self {
        let mut entry = Self::inline(key, Kind::Module, &[], deadline);
        entry.set_large(Kind::Module, Arc::new(Held { value, place_on_roll: OnceLock::new() }));
        entry
    }

    #[inline]
    pub fn as_module<T: Module>(&self) -> Option<&T> {
        (self.large()? as &dyn Any).downcast_ref().map(|held: &Held<T>| &held.value)
    }

    #[inline]
    pub fn as_module_mut<T: Module>(&mut self) -> Option<&mut T> {
        // Asked first, since a value that a snapshot shares is copied when it is borrowed mutably.
        self.as_module::<T>()?;
        (self.large_mut()? as &mut dyn Any).downcast_mut().map(|held: &mut Held<T>| &mut held.value)
    }

    #[inline]
    pub fn as_any_module(&self) -> Option<&dyn AnyModule> {
        self.large()?.as_module()
    }

    /// What TYPE answers.
    pub fn type_name(&self) -> &'static str {
        self.as_any_module().map_or(self.kind().name(), AnyModule::type_name)
    }
}
