//! Counts the bytes in use, on this heap and on the global allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

/// A thread publishes its count once it is this far off, so that threads share no hot line.
const STEP: isize = 32 * 1024;

static PUBLISHED: CachePadded<AtomicIsize> = CachePadded::new(AtomicIsize::new(0));

thread_local! {
    static UNPUBLISHED: Cell<isize> = const { Cell::new(0) };
}

/// Exact for the calling thread's own work, and within a step for each other thread.
#[inline]
pub fn used_bytes() -> usize {
    (PUBLISHED.load(Relaxed) + UNPUBLISHED.get()).max(0) as usize
}

/// Lets other threads see this thread's count.
#[inline]
pub fn publish() {
    let pending = UNPUBLISHED.replace(0);
    if pending != 0 {
        PUBLISHED.fetch_add(pending, Relaxed);
    }
}

#[inline]
pub(super) fn add(bytes: isize) {
    let pending = UNPUBLISHED.get() + bytes;
    UNPUBLISHED.set(pending);
    if pending.abs() >= STEP {
        publish();
    }
}

/// jemalloc's size for a request: four classes to each doubling.
#[inline]
pub fn large_class(size: usize) -> usize {
    let step = (size.next_power_of_two() / 8).max(16);
    size.next_multiple_of(step)
}

/// A global allocator whose allocations count as used memory.
pub struct Counted<A>(pub A);

// SAFETY: every call goes to the inner allocator unchanged, and counting never allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(large_class(layout.size()) as isize);
        // SAFETY: the caller's promises are the inner allocator's.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add(large_class(layout.size()) as isize);
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, object: *mut u8, layout: Layout) {
        add(-(large_class(layout.size()) as isize));
        // SAFETY: as above.
        unsafe { self.0.dealloc(object, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, object: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        add(large_class(size) as isize - large_class(layout.size()) as isize);
        // SAFETY: as above.
        unsafe { self.0.realloc(object, layout, size) }
    }
}
