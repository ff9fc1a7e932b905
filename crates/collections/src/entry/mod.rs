//! A key with its deadline and its value, in one allocation.

mod prefetch;
mod shape;
mod string;
mod tags;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, atomic};

pub use prefetch::{EntryTrail, Next, Part, Rest};
use shape::{Layout, NO_DEADLINE, Shape};
pub use string::{Str, StrMut};

use crate::blob::{ADDRESS_BITS, ADDRESS_MASK};
use crate::heap;
use crate::stored::AnyLarge;
use crate::tags::Tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    /// A string that was edited in place, which OBJECT ENCODING calls raw whatever it holds.
    EditedString,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    /// A whole number that INCRBYFLOAT wrote, which OBJECT ENCODING does not call int.
    FloatString,
    /// One of the types in [`crate::module`].
    Module,
    /// A string whose stored bytes are not its value.
    Compressed,
}

/// What eviction knows of a key. Which of the two depends on `maxmemory-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    IdleSeconds(u32),
    Frequency(u32),
}

impl Kind {
    #[inline(always)]
    fn from_bits(bits: u8) -> Self {
        match bits {
            0 => Self::String,
            1 => Self::EditedString,
            2 => Self::List,
            3 => Self::Set,
            4 => Self::SortedSet,
            5 => Self::Hash,
            6 => Self::Stream,
            7 => Self::FloatString,
            8 => Self::Module,
            _ => Self::Compressed,
        }
    }

    #[inline]
    pub fn is_string(self) -> bool {
        self.is_plain_string() || self == Self::Compressed
    }

    #[inline]
    fn is_plain_string(self) -> bool {
        matches!(self, Self::String | Self::EditedString | Self::FloatString)
    }

    /// See [`Entry::type_name`].
    pub fn name(self) -> &'static str {
        match self {
            Self::String | Self::EditedString | Self::FloatString | Self::Compressed => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Module => "module",
        }
    }
}

/// One word in the key table: the address of the entry's bytes, and in the bits that an address
/// does not need, what sweeps want to know without following it.
///
/// Invariant: the address is [`VACANT`]'s, or that of an owned allocation laid out as its header
/// says. A value that is apart is an owned `Arc<LongBytes>` for a string, and an owned
/// `Arc<dyn AnyLarge>` otherwise, as a raw pointer at an address aligned to nothing.
pub struct Entry(Cell<*mut u8>);

// SAFETY: it owns its bytes and its value, which are `Send`.
unsafe impl Send for Entry {}

/// An empty string under an empty key.
static VACANT: u64 = 0;

const TIMED: usize = 1;
const SAVED: usize = 2;
const LARGE: usize = 4;
const ADDRESS: usize = ADDRESS_MASK & !7;

type SharedPointer = *const resp::LongBytes;
type LargePointer = *const dyn AnyLarge;

impl Default for Entry {
    /// What fills an empty place in a table. It owns nothing.
    #[inline]
    fn default() -> Self {
        Self(Cell::new((&raw const VACANT).cast_mut().cast()))
    }
}

impl Entry {
    /// An entry whose value is the bytes given: a short string, or a packed collection.
    #[inline]
    pub fn inline(key: &[u8], kind: Kind, value: &[u8], deadline: Option<i64>) -> Self {
        let mut entry = Self::default();
        // SAFETY: the value is filled at once, and is not apart.
        unsafe {
            let to = entry.allocate(key, deadline, &[], kind, false, value.len());
            to.copy_from_nonoverlapping(value.as_ptr(), value.len());
        }
        entry.set_timed(deadline.is_some());
        entry
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.layout().shape.kind
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let layout = self.layout();
        // SAFETY: the invariant.
        unsafe { slice::from_raw_parts(self.start().add(layout.key_at()), layout.shape.key_len) }
    }

    /// When the key expires, as Unix time in milliseconds.
    #[inline]
    pub fn deadline(&self) -> Option<i64> {
        let layout = self.layout();
        let place = self.start().wrapping_add(layout.header_len).cast::<i64>();
        // SAFETY: the header says that a deadline's place follows it.
        let stored = layout.shape.has_deadline_place.then(|| unsafe { place.read_unaligned() });
        stored.filter(|&at| at != NO_DEADLINE)
    }

    /// Setting one also makes the entry [timed](Entry::is_timed); clearing one does not undo that.
    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<i64>) {
        let layout = self.layout();
        match deadline {
            None if !layout.shape.has_deadline_place => {}
            _ if !layout.shape.has_deadline_place => self.rebuild(None, deadline, None),
            None if !layout.shape.has_spare_deadline() => self.rebuild(None, None, None),
            // SAFETY: the header says that there is room for a deadline.
            _ => unsafe { layout.write_deadline(self.start(), deadline) },
        }
        if deadline.is_some() {
            self.set_timed(true);
        }
    }

    pub fn set_key(&mut self, key: &[u8]) {
        let layout = self.layout();
        if key.len() != layout.shape.key_len {
            return self.rebuild(Some(key), self.deadline(), None);
        }
        // SAFETY: it takes the old key's place exactly. A vacant entry's key is empty.
        unsafe {
            self.start().add(layout.key_at()).copy_from_nonoverlapping(key.as_ptr(), key.len());
        }
    }

    /// A deep copy under another key. A long string's bytes are shared until one side changes.
    pub fn duplicate(&self, key: &[u8]) -> Self {
        self.copy(key, self.large().map(AnyLarge::duplicate))
    }

    /// A copy that shares a large collection too. Whichever side changes it first pays for a copy.
    #[inline]
    pub fn share(&self) -> Self {
        self.copy(self.key(), self.large_arc().map(|large| Arc::clone(&large)))
    }

    #[inline]
    fn copy(&self, key: &[u8], large: Option<Arc<dyn AnyLarge>>) -> Self {
        let mut copy = Self::inline(key, self.kind(), self.inline_value(), self.deadline());
        if let Some(large) = large {
            copy.set_large(self.kind(), large);
        } else if let Some(Str::Shared(bytes)) = self.stored_string() {
            copy.set_shared(self.kind(), bytes.to_arc());
        }
        copy.set_tags(self.tags());
        copy.set_timed(self.is_timed());
        copy
    }

    /// Whether it may end by itself: by its deadline, by that of a member, or by a tag.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.word() & TIMED != 0
    }

    #[inline]
    pub fn set_timed(&self, timed: bool) {
        self.set_bits(TIMED, if timed { TIMED } else { 0 });
    }

    /// The bit by which a snapshot tells what it has written.
    #[inline]
    pub fn saved_bit(&self) -> bool {
        self.word() & SAVED != 0
    }

    #[inline]
    pub fn set_saved_bit(&self, bit: bool) {
        self.set_bits(SAVED, if bit { SAVED } else { 0 });
    }

    /// How lately or how often the key was used, in the keyspace's own code.
    #[inline]
    pub fn stamp(&self) -> u16 {
        (self.word() >> ADDRESS_BITS) as u16
    }

    #[inline]
    pub fn set_stamp(&self, stamp: u16) {
        self.set_bits(!ADDRESS_MASK, usize::from(stamp) << ADDRESS_BITS);
    }

    /// Whether the value is a collection in its large form.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.word() & LARGE != 0
    }

    /// The number of members, if the value is a collection in its large form.
    pub fn large_len(&self) -> Option<usize> {
        self.large().map(AnyLarge::len)
    }

    /// All the memory that the entry owns.
    pub fn heap_bytes(&self) -> usize {
        let apart = match (self.large(), self.stored_string()) {
            (Some(large), _) => large.heap_bytes(),
            (_, Some(Str::Shared(bytes))) => heap::usage::granted(bytes.capacity()),
            _ => 0,
        };
        heap::rounded(self.layout().size()) + apart
    }

    #[inline]
    pub(crate) fn should_move(&self) -> bool {
        NonNull::new(self.start()).is_some_and(heap::should_move)
    }

    /// Moves the entry's own bytes if a running compaction wants their page.
    #[inline]
    pub fn compact(&mut self) {
        if let Some(start) = NonNull::new(self.start()).filter(|_| self.should_move()) {
            // SAFETY: the address is on the heap, so the entry owns an allocation of this size.
            self.set_start(unsafe { heap::compact(start, self.layout().size()) }.as_ptr());
        }
    }

    /// See [`crate::Large::compact`].
    pub fn compact_large(&mut self, cursor: usize) -> Option<usize> {
        if self.is_large_shared() { None } else { self.large_mut()?.compact(cursor) }
    }

    /// Whether dropping it would hold up other commands.
    #[inline]
    pub fn is_slow_to_free(&self) -> bool {
        self.is_apart()
            && (self.large().map(AnyLarge::pieces) > Some(64) || self.heap_bytes() > 1 << 20)
    }

    /// Whether the value has allocations of its own: a long string, or a large collection.
    #[inline]
    pub fn is_apart(&self) -> bool {
        self.layout().shape.apart
    }

    /// The value's bytes, or none if it is apart.
    #[inline]
    pub(crate) fn inline_value(&self) -> &[u8] {
        let (start, len) = self.inline_parts();
        // SAFETY: the invariant.
        unsafe { slice::from_raw_parts(start, len) }
    }

    #[inline]
    pub(crate) fn inline_value_mut(&mut self) -> &mut [u8] {
        let (start, len) = self.inline_parts();
        // SAFETY: the invariant. A vacant entry's value is empty, so the static is never written.
        unsafe { slice::from_raw_parts_mut(start, len) }
    }

    #[inline(always)]
    fn inline_parts(&self) -> (*mut u8, usize) {
        let layout = self.layout();
        let len = if layout.shape.apart { 0 } else { layout.shape.value_len };
        (self.start().wrapping_add(layout.value_at()), len)
    }

    /// See [`crate::Splice::splice`]. The value must be inline.
    #[inline]
    pub(crate) fn splice_inline(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let old = self.layout();
        assert!(!old.shape.apart);
        let removed = self.inline_value()[range.clone()].len();
        let value_len =
            (old.shape.value_len - removed).checked_add(len).expect("it fits in memory");
        let new = Shape { value_len, ..old.shape }.layout();
        let tail = old.shape.value_len - range.end;
        // SAFETY: the range was checked, and the destination has room for `value_len` bytes: the
        // head, the gap and the tail, all of which are written or were initialised before.
        unsafe {
            let from = self.start().add(old.value_at());
            if self.can_become(old, new) {
                from.add(range.start + len).copy_from(from.add(range.end), tail);
                from.add(range.end).write_bytes(0, len.saturating_sub(removed));
                new.write(self.start());
            } else {
                let before = self.take_allocation();
                let to = self.allocate(
                    before.key(),
                    before.deadline(),
                    before.tags(),
                    old.shape.kind,
                    false,
                    value_len,
                );
                to.copy_from_nonoverlapping(from, range.start);
                to.add(range.start).write_bytes(0, len);
                to.add(range.start + len).copy_from_nonoverlapping(from.add(range.end), tail);
            }
        }
        &mut self.inline_value_mut()[range.start..range.start + len]
    }

    #[inline]
    pub(crate) fn set_inline(&mut self, kind: Kind, value: &[u8]) {
        // SAFETY: the value is filled at once, and is not apart.
        unsafe {
            let to = self.replace_value(kind, false, value.len());
            to.copy_from_nonoverlapping(value.as_ptr(), value.len());
        }
    }

    fn set_shared(&mut self, kind: Kind, bytes: resp::SharedBytes) {
        assert!(kind.is_string());
        // SAFETY: the value is filled at once, with what a string keeps apart.
        unsafe {
            let to = self.replace_value(kind, true, size_of::<SharedPointer>());
            to.cast::<SharedPointer>().write_unaligned(Arc::into_raw(bytes));
        }
    }

    pub(crate) fn set_large(&mut self, kind: Kind, large: Arc<dyn AnyLarge>) {
        assert!(!kind.is_string());
        // SAFETY: the value is filled at once, with what a collection keeps apart.
        unsafe {
            let to = self.replace_value(kind, true, size_of::<LargePointer>());
            to.cast::<LargePointer>().write_unaligned(Arc::into_raw(large));
        }
    }

    #[inline]
    pub(crate) fn large(&self) -> Option<&dyn AnyLarge> {
        // SAFETY: the flag says that the value is such a pointer, which the entry owns.
        self.is_large().then(|| unsafe { &*self.value_place::<LargePointer>().read_unaligned() })
    }

    #[inline]
    pub(crate) fn large_mut(&mut self) -> Option<&mut dyn AnyLarge> {
        if self.is_large_shared() {
            self.set_large(self.kind(), self.large()?.duplicate());
        }
        // Pairs with the release by which another thread dropped its share.
        atomic::fence(atomic::Ordering::Acquire);
        // SAFETY: as above. This is the only count, and only this entry could make another.
        self.is_large().then(|| unsafe {
            &mut *self.value_place::<LargePointer>().read_unaligned().cast_mut()
        })
    }

    #[inline]
    fn is_large_shared(&self) -> bool {
        self.large_arc().is_some_and(|large| Arc::strong_count(&large) > 1)
    }

    #[inline]
    fn large_arc(&self) -> Option<ManuallyDrop<Arc<dyn AnyLarge>>> {
        let pointer = self.value_place::<LargePointer>();
        // SAFETY: as above; the entry's own count is left alone.
        self.is_large()
            .then(|| ManuallyDrop::new(unsafe { Arc::from_raw(pointer.read_unaligned()) }))
    }

    #[inline(always)]
    fn value_place<T>(&self) -> *mut T {
        self.start().wrapping_add(self.layout().value_at()).cast()
    }

    #[inline(always)]
    fn word(&self) -> usize {
        self.0.get().addr()
    }

    #[inline(always)]
    fn set_bits(&self, mask: usize, bits: usize) {
        self.0.set(self.0.get().map_addr(|word| word & !mask | bits));
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.0.get().map_addr(|word| word & ADDRESS)
    }

    #[inline(always)]
    fn set_start(&mut self, start: *mut u8) {
        self.0.set(start.map_addr(|address| address | self.word() & !ADDRESS));
    }

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.start().cast_const() == (&raw const VACANT).cast()
    }

    #[inline(always)]
    fn layout(&self) -> Layout {
        // SAFETY: the invariant.
        unsafe { Layout::read(self.start()) }
    }

    /// Whether a change of value can leave the allocation and the key where they are.
    #[inline(always)]
    fn can_become(&self, old: Layout, new: Layout) -> bool {
        old.header_len == new.header_len
            && heap::rounded(old.size()) == heap::rounded(new.size())
            && !old.shape.apart
            && !new.shape.apart
            && !self.is_vacant()
    }

    /// Hands the allocation to a new entry, and leaves this one vacant with its stamp and flags.
    #[inline(always)]
    fn take_allocation(&mut self) -> Self {
        let before = Self(Cell::new(self.0.get()));
        self.set_start(Self::default().start());
        self.set_bits(LARGE, 0);
        before
    }

    /// Gives a vacant entry an allocation, and returns the place for its value.
    ///
    /// # Safety
    /// The caller fills the value as the invariant asks before anything else uses the entry.
    #[inline(always)]
    unsafe fn allocate(
        &mut self,
        key: &[u8],
        deadline: Option<i64>,
        tags: &[Tag],
        kind: Kind,
        apart: bool,
        value_len: usize,
    ) -> *mut u8 {
        let (has_deadline_place, key_len) = (deadline.is_some(), key.len());
        let mut shape =
            Shape { kind, apart, has_deadline_place, tags: tags.len(), key_len, value_len };
        shape.has_deadline_place = has_deadline_place || shape.has_spare_deadline();
        let layout = shape.layout();
        let start = heap::allocate(layout.size()).as_ptr();
        self.set_start(start);
        self.set_bits(LARGE, if apart && !kind.is_string() { LARGE } else { 0 });
        // SAFETY: the allocation has the layout's size.
        unsafe {
            layout.write(start);
            for (at, tag) in tags.iter().enumerate() {
                layout.tags_in(start).add(at).write(tag.clone());
            }
            if shape.has_deadline_place {
                layout.write_deadline(start, deadline);
            }
            start.add(layout.key_at()).copy_from_nonoverlapping(key.as_ptr(), key.len());
            start.add(layout.value_at())
        }
    }

    /// Drops the value, and returns the place for a new one.
    ///
    /// # Safety
    /// As for [`Entry::allocate`].
    #[inline(always)]
    unsafe fn replace_value(&mut self, kind: Kind, apart: bool, value_len: usize) -> *mut u8 {
        let old = self.layout();
        if !apart
            && (kind, false, value_len) == (old.shape.kind, old.shape.apart, old.shape.value_len)
            && !self.is_vacant()
        {
            return self.start().wrapping_add(old.value_at());
        }
        let new = Shape { kind, apart, value_len, ..old.shape }.layout();
        // SAFETY: either the allocation has the room, or a new one is made.
        unsafe {
            if self.can_become(old, new) {
                new.write(self.start());
                return self.start().add(new.value_at());
            }
            let before = self.take_allocation();
            self.allocate(before.key(), before.deadline(), before.tags(), kind, apart, value_len)
        }
    }

    /// Moves the value to an allocation with another key, deadline or tags.
    fn rebuild(&mut self, key: Option<&[u8]>, deadline: Option<i64>, tags: Option<&[Tag]>) {
        let before = ManuallyDrop::new(self.take_allocation());
        let Shape { kind, apart, value_len, .. } = before.layout().shape;
        // SAFETY: the value's bytes move as they are, so what they own is not dropped.
        unsafe {
            let (key, tags) = (key.unwrap_or(before.key()), tags.unwrap_or(before.tags()));
            let to = self.allocate(key, deadline, tags, kind, apart, value_len);
            to.copy_from_nonoverlapping(before.value_place::<u8>(), value_len);
            before.free_allocation();
        }
    }

    /// # Safety
    /// The entry is not used or dropped afterwards.
    #[inline(always)]
    unsafe fn free_allocation(&self) {
        if !self.is_vacant() {
            let (start, layout) = (self.start(), self.layout());
            // SAFETY: the invariant.
            unsafe {
                if layout.shape.tags != 0 {
                    drop_tags(layout.tags_in(start), layout.shape.tags);
                }
                heap::free(NonNull::new_unchecked(start), layout.size());
            }
        }
    }
}

/// # Safety
/// The caller owns `count` tags at `first`, and does not use them afterwards.
#[cold]
unsafe fn drop_tags(first: *mut Tag, count: usize) {
    // SAFETY: as the caller promises.
    unsafe { std::ptr::slice_from_raw_parts_mut(first, count).drop_in_place() }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the invariant says what a value that is apart points to.
        unsafe {
            if self.is_large() {
                drop(Arc::from_raw(self.value_place::<LargePointer>().read_unaligned()));
            } else if self.is_apart() {
                drop(Arc::from_raw(self.value_place::<SharedPointer>().read_unaligned()));
            }
            self.free_allocation();
        }
    }
}
