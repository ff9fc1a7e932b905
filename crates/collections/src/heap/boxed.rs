//! Owned values on the heap, which compaction can move.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::heap;

const fn checked_size<T>() -> usize {
    const { assert!(size_of::<T>() > 0 && align_of::<T>() <= 64) };
    size_of::<T>()
}

/// A `Box` on this heap.
///
/// Invariant: owns one allocation that holds a `T`.
pub struct Boxed<T>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Boxed<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Boxed<T> {}

impl<T> Boxed<T> {
    pub fn new(value: T) -> Self {
        let object = heap::allocate(checked_size::<T>()).cast();
        // SAFETY: a type's alignment divides its size, so the allocation suits it.
        unsafe { object.write(value) };
        Self(object)
    }

    pub fn heap_bytes(&self) -> usize {
        heap::rounded(size_of::<T>())
    }

    /// Moves the value if a running compaction wants its page.
    pub fn compact(&mut self) {
        // SAFETY: the invariant; `&mut self` means that nothing borrows the value.
        self.0 = unsafe { heap::compact(self.0.cast(), size_of::<T>()) }.cast();
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the invariant.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Boxed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the invariant.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: the invariant, and neither is used again.
        unsafe {
            self.0.drop_in_place();
            heap::free(self.0.cast(), size_of::<T>());
        }
    }
}

impl<T: Clone> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T: fmt::Debug> fmt::Debug for Boxed<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}

/// A `Box<[T]>` on this heap.
///
/// Invariant: owns one allocation that holds the slice, or none if the slice is empty.
pub struct BoxedSlice<T>(NonNull<[T]>);

// SAFETY: it owns its items, as a `Box` does.
unsafe impl<T: Send> Send for BoxedSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for BoxedSlice<T> {}

impl<T> BoxedSlice<T> {
    /// At least `len` default items: as many as the size class has room for.
    pub fn with_at_least(len: usize) -> Self
    where
        T: Default,
    {
        if len == 0 {
            return Self::default();
        }
        let size = len.checked_mul(checked_size::<T>()).expect("the slice fits in memory");
        let len = heap::rounded(size) / size_of::<T>();
        let start = heap::allocate(len * size_of::<T>()).cast::<T>();
        for at in 0..len {
            // SAFETY: inside the new allocation, whose alignment suits the type.
            unsafe { start.add(at).write(T::default()) };
        }
        Self(NonNull::slice_from_raw_parts(start, len))
    }

    pub fn heap_bytes(&self) -> usize {
        heap::rounded(size_of_val(&**self))
    }

    /// Moves the items if a running compaction wants their page.
    pub fn compact(&mut self) {
        if !self.is_empty() {
            // SAFETY: the invariant; `&mut self` means that nothing borrows the items.
            let start = unsafe { heap::compact(self.0.cast(), size_of_val(&**self)) };
            self.0 = NonNull::slice_from_raw_parts(start.cast(), self.0.len());
        }
    }
}

impl<T> Default for BoxedSlice<T> {
    fn default() -> Self {
        Self(NonNull::slice_from_raw_parts(NonNull::dangling(), 0))
    }
}

impl<T> Deref for BoxedSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the invariant.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for BoxedSlice<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the invariant.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for BoxedSlice<T> {
    fn drop(&mut self) {
        let size = size_of_val(&**self);
        if size > 0 {
            // SAFETY: the invariant, and neither is used again.
            unsafe {
                self.0.drop_in_place();
                heap::free(self.0.cast(), size);
            }
        }
    }
}
