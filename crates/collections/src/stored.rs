//! The two forms of a collection: packed into its key's entry, or large and apart.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use crate::module::AnyModule;
use crate::{Entry, Kind, Part, Splice};

/// The large form of a collection. The type also stands for the collection as a whole.
pub trait Large: Clone + Send + Sync + 'static {
    const KIND: Kind;

    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many allocations it has, each of which takes time to free.
    fn pieces(&self) -> usize {
        self.len()
    }

    /// The memory that it owns. Must be quick, so it may be an estimate.
    fn heap_bytes(&self) -> usize;

    /// Compacts a bounded slice of its allocations from `cursor`, which starts at zero, and says
    /// where to go on. The collection may have changed between calls.
    fn compact(&mut self, cursor: usize) -> Option<usize>;

    /// Starts one of the loads on the way to a part, and returns what the next stage is to be
    /// given. Stages come some time apart, so the collection may have changed, or be another.
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a>;

    fn as_module(&self) -> Option<&dyn AnyModule> {
        None
    }
}

/// The views through which commands read and change a collection in either form.
pub trait Collection: Large {
    type Ref<'a>;
    type Mut<'a>;

    fn view(stored: Stored<'_, Self>) -> Self::Ref<'_>;

    fn view_mut(stored: StoredMut<'_, Self>) -> Self::Mut<'_>;

    /// What OBJECT ENCODING calls this form.
    fn encoding(stored: Stored<'_, Self>) -> &'static str;

    /// Whether its key should cease to exist.
    fn is_void(stored: Stored<'_, Self>) -> bool {
        match stored {
            Stored::Packed(bytes) => bytes.is_empty(),
            Stored::Large(large) => large.is_empty(),
        }
    }

    /// No member expires before this Unix time in milliseconds.
    fn next_deadline(_stored: Stored<'_, Self>) -> Option<i64> {
        None
    }
}

pub enum Stored<'a, L> {
    Packed(&'a [u8]),
    Large(&'a L),
}

impl<L> Clone for Stored<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for Stored<'_, L> {}

/// An entry that is known to hold an `L`, in either form.
pub struct StoredMut<'a, L> {
    entry: &'a mut Entry,
    large: PhantomData<L>,
}

pub enum Form<'a, L> {
    Packed(Packed<'a>),
    Large(&'a mut L),
}

/// An entry's inline value.
pub struct Packed<'a>(pub(crate) &'a mut Entry);

impl<'a, L: Large> StoredMut<'a, L> {
    #[inline]
    pub fn new(entry: &'a mut Entry) -> Option<Self> {
        (entry.kind() == L::KIND).then_some(Self { entry, large: PhantomData })
    }

    #[inline]
    pub fn get(&self) -> Stored<'_, L> {
        self.entry.stored_as_known()
    }

    #[inline]
    pub fn form(&mut self) -> Form<'_, L> {
        if !self.entry.is_apart() {
            return Form::Packed(Packed(self.entry));
        }
        let large = self.entry.large_mut().and_then(|large| (large as &mut dyn Any).downcast_mut());
        Form::Large(large.expect("each kind has one large form"))
    }

    /// The large form, for a collection that has no other: it replaces the empty packed one.
    #[inline]
    pub fn into_large(mut self) -> &'a mut L
    where
        L: Default,
    {
        if !self.entry.is_apart() {
            self.set_large(L::default());
        }
        let large = self.entry.large_mut().and_then(|large| (large as &mut dyn Any).downcast_mut());
        large.expect("each kind has one large form")
    }

    pub fn set_large(&mut self, large: L) {
        self.entry.set_large(L::KIND, Arc::new(large));
    }

    /// Takes the packed form, for the caller to fill.
    #[inline]
    pub fn emptied(&mut self) -> Packed<'_> {
        self.set_packed(&[]);
        Packed(self.entry)
    }

    pub fn set_packed(&mut self, bytes: &[u8]) {
        self.entry.set_inline(L::KIND, bytes);
    }
}

impl Entry {
    /// An empty collection, in its packed form.
    pub fn empty<L: Large>(key: &[u8]) -> Self {
        Self::inline(key, L::KIND, &[], None)
    }

    /// The value, if it is an `L`.
    #[inline]
    pub fn stored<L: Large>(&self) -> Option<Stored<'_, L>> {
        (self.kind() == L::KIND).then(|| self.stored_as_known())
    }

    #[inline]
    fn stored_as_known<L: Large>(&self) -> Stored<'_, L> {
        match self.large() {
            None => Stored::Packed(self.inline_value()),
            Some(large) => Stored::Large(
                (large as &dyn Any).downcast_ref().expect("each kind has one large form"),
            ),
        }
    }
}

impl Deref for Packed<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.inline_value()
    }
}

impl DerefMut for Packed<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.inline_value_mut()
    }
}

impl Splice for Packed<'_> {
    #[inline]
    fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        self.0.splice_inline(range, len)
    }
}

/// [`Large`], for an entry that does not know which.
pub(crate) trait AnyLarge: Any + Send + Sync {
    fn len(&self) -> usize;
    fn pieces(&self) -> usize;
    fn heap_bytes(&self) -> usize;
    fn compact(&mut self, cursor: usize) -> Option<usize>;
    fn as_module(&self) -> Option<&dyn AnyModule>;
    fn prefetch(&self, part: &mut Part<'_>, stage: u8);
    fn duplicate(&self) -> Arc<dyn AnyLarge>;
}

impl<L: Large> AnyLarge for L {
    fn len(&self) -> usize {
        Large::len(self)
    }

    fn pieces(&self) -> usize {
        Large::pieces(self)
    }

    fn heap_bytes(&self) -> usize {
        size_of::<L>() + Large::heap_bytes(self)
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        Large::compact(self, cursor)
    }

    fn prefetch(&self, part: &mut Part<'_>, stage: u8) {
        *part = Large::prefetch(self, *part, stage);
    }

    fn as_module(&self) -> Option<&dyn AnyModule> {
        Large::as_module(self)
    }

    fn duplicate(&self) -> Arc<dyn AnyLarge> {
        Arc::new(self.clone())
    }
}
