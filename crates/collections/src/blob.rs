//! Owned bytes, one pointer wide.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use crate::heap;

/// Bytes that can be edited in the middle.
pub trait Splice: DerefMut<Target = [u8]> {
    /// Replaces `range` by a gap of `len` bytes, and returns the gap for the caller to fill.
    fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8];

    #[inline]
    fn replace(&mut self, range: Range<usize>, bytes: &[u8]) {
        self.splice(range, bytes.len()).copy_from_slice(bytes);
    }

    #[inline]
    fn append_bytes(&mut self, bytes: &[u8]) {
        self.replace(self.len()..self.len(), bytes);
    }
}

impl Splice for Vec<u8> {
    fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let (old_len, gap) = (self.len(), range.start..range.start + len);
        let new_len = old_len - range.len() + len;
        self.resize(old_len.max(new_len), 0);
        if range.end < old_len {
            self.copy_within(range.end..old_len, gap.end);
        }
        self.truncate(new_len);
        &mut self[gap]
    }
}

/// Bytes on the heap, with their length in the pointer's spare bits.
///
/// Invariant: the top 16 bits are the length, and the rest the address of an allocation of that
/// many initialised bytes (dangling if none). If they are [`LONG`], the length is instead in a
/// word at the start of the allocation, and the address is that of the bytes behind it.
pub struct Blob(NonNull<u8>);

// SAFETY: it owns plain bytes.
unsafe impl Send for Blob {}
// SAFETY: as above.
unsafe impl Sync for Blob {}

const LONG: usize = 0xFFFF;
pub(crate) const ADDRESS_BITS: u32 = 48;
pub(crate) const ADDRESS_MASK: usize = (1 << ADDRESS_BITS) - 1;

#[inline]
fn prefix_len(len: usize) -> usize {
    if len >= LONG { size_of::<usize>() } else { 0 }
}

impl Blob {
    pub fn zeroed(len: usize) -> Self {
        let mut blob = Self::default();
        blob.splice(0..0, len);
        blob
    }

    pub fn heap_bytes(&self) -> usize {
        heap::rounded(self.allocation().1)
    }

    /// Starts loading the first bytes into the cache.
    #[inline]
    pub fn prefetch(&self) {
        crate::prefetch(self.start().as_ptr());
    }

    /// Moves the bytes if a running compaction wants their page.
    pub fn compact(&mut self) {
        let len = self.len();
        if (1..LONG).contains(&len) {
            // SAFETY: without a prefix, the allocation is exactly the bytes.
            self.0 = unsafe { Self::tag(heap::compact(self.start(), len), len) };
        }
    }

    #[inline]
    fn start(&self) -> NonNull<u8> {
        // SAFETY: the address part is never zero.
        unsafe { NonNull::new_unchecked(self.0.as_ptr().map_addr(|word| word & ADDRESS_MASK)) }
    }

    #[inline]
    fn allocation(&self) -> (NonNull<u8>, usize) {
        let prefix = prefix_len(self.len());
        // SAFETY: the prefix is part of the allocation.
        (unsafe { self.start().sub(prefix) }, prefix + self.len())
    }

    /// The word for `len` bytes in `allocation`.
    ///
    /// # Safety
    /// `allocation` has room for them and their prefix.
    #[inline]
    unsafe fn tag(allocation: NonNull<u8>, len: usize) -> NonNull<u8> {
        // SAFETY: the caller's promise.
        let start = unsafe {
            if len >= LONG {
                allocation.cast().write(len);
            }
            allocation.add(prefix_len(len))
        };
        start.map_addr(|address| address | len.min(LONG) << ADDRESS_BITS)
    }

    /// # Safety
    /// The caller fills all `len` bytes before anything reads them.
    #[inline]
    unsafe fn uninitialised(len: usize) -> Self {
        if len == 0 {
            return Self::default();
        }
        // SAFETY: allocated with the room that `tag` needs.
        Self(unsafe { Self::tag(heap::allocate(prefix_len(len) + len), len) })
    }
}

impl Splice for Blob {
    #[inline]
    fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let (old_len, removed) = (self.len(), self[range.clone()].len());
        let new_len = (old_len - removed).checked_add(len).expect("the bytes fit in memory");
        let (allocation, size) = self.allocation();
        let (from, tail) = (self.start(), old_len - range.end);
        let stays = prefix_len(new_len) == prefix_len(old_len)
            && heap::rounded(prefix_len(new_len) + new_len) == heap::rounded(size);
        // SAFETY: the range was checked, and the destination has room for `new_len` bytes: the
        // head, the gap and the tail, all of which are written or were initialised before.
        unsafe {
            if stays {
                from.add(range.start + len).copy_from(from.add(range.end), tail);
                let grown = len.saturating_sub(removed);
                from.add(range.end).write_bytes(0, grown);
                self.0 = Self::tag(allocation, new_len);
            } else {
                let moved = Self::uninitialised(new_len);
                let to = moved.start();
                to.copy_from_nonoverlapping(from, range.start);
                to.add(range.start).write_bytes(0, len);
                to.add(range.start + len).copy_from_nonoverlapping(from.add(range.end), tail);
                *self = moved;
            }
        }
        &mut self[range.start..range.start + len]
    }
}

impl Default for Blob {
    #[inline]
    fn default() -> Self {
        Self(NonNull::dangling())
    }
}

impl From<&[u8]> for Blob {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        // SAFETY: every byte is filled at once.
        unsafe {
            let blob = Self::uninitialised(bytes.len());
            blob.start().as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            blob
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the invariant.
        unsafe {
            let len = match self.0.addr().get() >> ADDRESS_BITS {
                LONG => self.start().cast::<usize>().sub(1).read(),
                len => len,
            };
            NonNull::slice_from_raw_parts(self.start(), len).as_ref()
        }
    }
}

impl DerefMut for Blob {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the invariant.
        unsafe { NonNull::slice_from_raw_parts(self.start(), self.len()).as_mut() }
    }
}

impl Drop for Blob {
    #[inline]
    fn drop(&mut self) {
        let (allocation, size) = self.allocation();
        if size > 0 {
            // SAFETY: the invariant, and it is not used again.
            unsafe { heap::free(allocation, size) };
        }
    }
}

impl Clone for Blob {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl AsRef<[u8]> for Blob {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", self.escape_ascii())
    }
}
