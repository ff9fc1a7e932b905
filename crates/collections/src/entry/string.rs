//! String values: inline when short, and otherwise shared with the replies that send them.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, atomic};

use resp::{LongBytes, SharedBytes};

use super::{Entry, Kind, Shape, SharedPointer};
use crate::{Splice, long_bytes};

/// With a common key, an inline value of this size still fits the heap's largest class.
const MAX_INLINE: usize = 8000;

#[derive(Clone, Copy)]
pub enum Str<'a> {
    Inline(&'a [u8]),
    Shared(Shared<'a>),
}

/// Invariant: points into an `Arc` that is kept alive for the lifetime.
#[derive(Clone, Copy)]
pub struct Shared<'a>(SharedPointer, PhantomData<&'a LongBytes>);

impl<'a> Shared<'a> {
    pub fn to_arc(self) -> SharedBytes {
        // SAFETY: the invariant; the entry's own count is left alone.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(self.0) }))
    }

    pub(super) fn capacity(self) -> usize {
        self.get().capacity()
    }

    fn get(self) -> &'a LongBytes {
        // SAFETY: the invariant.
        unsafe { &*self.0 }
    }
}

impl<'a> Str<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Shared(shared) => shared.get(),
        }
    }
}

impl<'a> From<&'a SharedBytes> for Str<'a> {
    fn from(bytes: &'a SharedBytes) -> Self {
        Self::Shared(Shared(Arc::as_ptr(bytes), PhantomData))
    }
}

impl Deref for Str<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Entry {
    #[inline]
    pub fn string(key: &[u8], value: &[u8], deadline: Option<i64>) -> Self {
        if value.len() <= MAX_INLINE {
            return Self::inline(key, Kind::String, value, deadline);
        }
        Self::shared_string(key, share(value), deadline)
    }

    /// A string that takes over bytes which are already shared.
    pub fn shared_string(key: &[u8], value: SharedBytes, deadline: Option<i64>) -> Self {
        let mut entry = Self::inline(key, Kind::String, &[], deadline);
        entry.set_shared(Kind::String, value);
        entry
    }

    /// Replaces a value of any kind.
    #[inline(always)]
    pub fn set_string(&mut self, value: &[u8]) {
        self.set_bytes(Kind::String, value);
    }

    pub fn set_edited_string(&mut self, value: &[u8]) {
        self.set_bytes(Kind::EditedString, value);
    }

    pub fn set_compressed(&mut self, stored: &[u8]) {
        self.set_bytes(Kind::Compressed, stored);
    }

    #[inline(always)]
    fn set_bytes(&mut self, kind: Kind, bytes: &[u8]) {
        if bytes.len() <= MAX_INLINE {
            self.set_inline(kind, bytes);
        } else {
            self.set_shared(kind, share(bytes));
        }
    }

    /// None for a compressed string too.
    #[inline]
    pub fn as_str(&self) -> Option<Str<'_>> {
        self.string_if(Kind::is_plain_string)
    }

    pub fn as_compressed(&self) -> Option<&[u8]> {
        self.string_if(|kind| kind == Kind::Compressed).map(Str::bytes)
    }

    #[inline]
    pub(super) fn stored_string(&self) -> Option<Str<'_>> {
        self.string_if(Kind::is_string)
    }

    /// `is_wanted` picks only kinds of strings.
    #[inline(always)]
    fn string_if(&self, is_wanted: impl FnOnce(Kind) -> bool) -> Option<Str<'_>> {
        let shape = self.layout().shape;
        is_wanted(shape.kind).then(|| match shape.apart {
            false => Str::Inline(self.inline_value()),
            // SAFETY: a string that is apart is such a pointer.
            true => Str::Shared(Shared(
                unsafe { self.value_place::<SharedPointer>().read_unaligned() },
                PhantomData,
            )),
        })
    }

    #[inline]
    pub fn as_str_mut(&mut self) -> Option<StrMut<'_>> {
        self.kind().is_plain_string().then_some(StrMut(self))
    }
}

fn share(value: &[u8]) -> SharedBytes {
    Arc::new(long_bytes::copy_of(value))
}

/// An entry that is known to hold a string. Changing single bytes goes through `DerefMut`.
pub struct StrMut<'a>(&'a mut Entry);

impl StrMut<'_> {
    /// Replaces the whole string.
    #[inline]
    pub fn set(&mut self, value: &[u8]) {
        self.0.set_string(value);
    }

    /// The same, with the result of floating-point arithmetic.
    pub fn set_float(&mut self, text: &[u8]) {
        match resp::parse_i64(text) {
            Some(_) => self.0.set_inline(Kind::FloatString, text),
            None => self.set(text),
        }
    }

    /// Cuts the string, or pads it with zeros. Growing by small steps takes linear time.
    pub fn resize(&mut self, len: usize) {
        let old_len = self.len();
        if !self.0.is_apart() && len <= MAX_INLINE {
            self.0.splice_inline(old_len.min(len)..old_len, len.saturating_sub(old_len));
        } else if self.0.is_apart() && len <= 2 * old_len {
            long_bytes::resize(self.unshared(), len);
        } else {
            let mut bytes = long_bytes::zeroed(len);
            bytes[..old_len.min(len)].copy_from_slice(&self[..old_len.min(len)]);
            self.0.set_shared(Kind::EditedString, Arc::new(bytes));
        }
    }

    /// The bytes of a string that is apart, copied first if a reply still holds them.
    fn unshared(&mut self) -> &mut LongBytes {
        assert!(self.0.is_apart());
        let place = self.0.value_place::<SharedPointer>();
        // SAFETY: the entry's count moves into `bytes` and back, and then it is the only one.
        unsafe {
            let mut bytes = Arc::from_raw(place.read_unaligned());
            if Arc::strong_count(&bytes) > 1 {
                bytes = Arc::new(LongBytes::clone(&bytes));
            }
            // Pairs with the release by which another thread dropped its share.
            atomic::fence(atomic::Ordering::Acquire);
            let pointer = Arc::into_raw(bytes);
            place.write_unaligned(pointer);
            &mut *pointer.cast_mut()
        }
    }

    /// Makes OBJECT ENCODING answer `raw`, as it does in Redis after an edit in place.
    pub fn mark_edited(&mut self) {
        let old = self.0.layout();
        if old.shape.kind == Kind::EditedString || old.shape.apart {
            return;
        }
        let new = Shape { kind: Kind::EditedString, ..old.shape }.layout();
        if self.0.can_become(old, new) {
            // SAFETY: the headers are of one length, and differ only in the kind of string.
            return unsafe { new.write(self.0.start()) };
        }
        let before = self.0.take_allocation();
        let value = before.inline_value();
        // SAFETY: the value is filled at once, and is not apart.
        unsafe {
            let (key, deadline, tags) = (before.key(), before.deadline(), before.tags());
            let to = self.0.allocate(key, deadline, tags, Kind::EditedString, false, value.len());
            to.copy_from_nonoverlapping(value.as_ptr(), value.len());
        }
    }
}

impl Deref for StrMut<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_str().map_or(&[], Str::bytes)
    }
}

impl DerefMut for StrMut<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        if self.0.is_apart() { self.unshared() } else { self.0.inline_value_mut() }
    }
}

impl Splice for StrMut<'_> {
    fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let old_len = self.len();
        let new_len = old_len - range.len() + len;
        if !self.0.is_apart() && new_len <= MAX_INLINE {
            return self.0.splice_inline(range, len);
        }
        self.resize(new_len.max(old_len));
        self.copy_within(range.end..old_len, range.start + len);
        self.resize(new_len);
        &mut self[range.start..][..len]
    }
}
