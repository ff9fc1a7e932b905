//! The heap that stored data lives on.
//!
//! It has size classes 8 bytes apart, knows exactly how much memory it holds, and can tell from
//! an address alone whether the object there should move. Those three let larder keep an entry
//! in the bytes that it needs and stay near `maxmemory` while value sizes shift.
//!
//! Objects come from per-thread caches, which trade with their class's pages in batches. Sizes
//! past [`MAX_SMALL`] go to the global allocator.

mod boxed;
mod cache;
mod class;
mod page;
mod peek;
pub mod usage;

use std::alloc::{self, Layout};
use std::ptr::NonNull;

pub use boxed::{Boxed, BoxedSlice};
pub use cache::release_thread_cache;
pub(crate) use class::MAX_FINE;
pub use class::{begin_compaction, end_compaction};
pub use page::{HUGE_PAGE, Release, held_bytes, idle_bytes, mend_huge_pages, release_idle_pages};
pub(crate) use peek::peek;

pub const MAX_SMALL: usize = 8192;

/// The bytes that an allocation of `size` really takes, and so may grow to in place.
#[inline]
pub fn rounded(size: usize) -> usize {
    match size {
        0..=MAX_FINE => size.next_multiple_of(8),
        _ if size <= MAX_SMALL => class::size_of(class::index_for(size)),
        _ => usage::coarse_class(size),
    }
}

#[inline]
fn is_small(size: usize) -> bool {
    size <= MAX_SMALL && !cfg!(feature = "system-heap")
}

fn large_layout(size: usize) -> Layout {
    Layout::from_size_align(rounded(size), 64).expect("no object nears the size of the memory")
}

/// Returns `rounded(size)` bytes, aligned to 8, and to 16, 32 or 64 if that divides `size`.
/// `size` must not be zero.
#[inline]
pub(crate) fn allocate(size: usize) -> NonNull<u8> {
    assert!(size > 0);
    if is_small(size) { cache::take(class::index_for(size)) } else { allocate_large(size) }
}

fn allocate_large(size: usize) -> NonNull<u8> {
    let layout = large_layout(size);
    // SAFETY: `allocate` checked that the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// # Safety
/// `object` came from [`allocate`] with a size that rounds as `size` does, and is not used again.
#[inline]
pub(crate) unsafe fn free(object: NonNull<u8>, size: usize) {
    // SAFETY: equal rounding means the same class or layout as at the allocation.
    unsafe {
        if is_small(size) {
            cache::give(class::index_for(size), object);
        } else {
            alloc::dealloc(object.as_ptr(), large_layout(size));
        }
    }
}

/// Whether `address` lies on a page that the running compaction wants emptied. Reads only the
/// heap's own records, so a walk over many objects does not pull them into the cache.
#[inline]
pub(crate) fn should_move(address: NonNull<u8>) -> bool {
    page::Page::find(address).is_some_and(|page| page.is_draining())
}

/// Moves an object off a page that is being emptied, and returns where it now is.
///
/// # Safety
/// As for [`free`]: only the returned address may be used afterwards.
pub(crate) unsafe fn compact(object: NonNull<u8>, size: usize) -> NonNull<u8> {
    if !is_small(size) || !should_move(object) {
        return object;
    }
    let moved = allocate(size);
    // SAFETY: both hold `size` bytes, and the caller gives up the old one.
    unsafe {
        moved.copy_from_nonoverlapping(object, size);
        cache::give_to_page(class::index_for(size), object);
    }
    moved
}

/// Bytes of holes in pages that are partly used, which compaction could free.
pub fn wasted_bytes() -> usize {
    class::spare_bytes()
}
