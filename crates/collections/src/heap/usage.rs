//! Counts the bytes in use, on this heap and on the global allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

/// A thread publishes its count once it is this far off, so that threads share no hot line.
const STEP: isize = 32 * 1024;
const PAGE: usize = 4096;

static PUBLISHED: CachePadded<AtomicIsize> = CachePadded::new(AtomicIsize::new(0));
static PEAK: CachePadded<AtomicIsize> = CachePadded::new(AtomicIsize::new(0));

/// Added to a thread's count while no [`Farewell`] would publish it: until its first change, and once
/// the thread is ending. Each change then seems more than a step, at no cost to the usual path.
const UNATTENDED: isize = 1 << 60;

thread_local! {
    static UNPUBLISHED: Cell<isize> = const { Cell::new(UNATTENDED) };
    static FAREWELL: Farewell = const { Farewell };
}

/// A thread frees some of what its parent allocated even after its work is done. Were that count
/// lost, each short-lived thread would leave the total a little higher for good.
struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        publish_now();
    }
}

#[inline]
fn unpublished() -> isize {
    UNPUBLISHED.get() << 8 >> 8
}

/// Exact for the calling thread's own work, and within a step for each other thread.
#[inline]
pub fn used_bytes() -> usize {
    (PUBLISHED.load(Relaxed) + unpublished()).max(0) as usize
}

/// The most that has been in use since the last call.
pub fn take_peak_bytes() -> usize {
    PEAK.swap(PUBLISHED.load(Relaxed), Relaxed).max(0) as usize
}

/// Lets other threads see this thread's count.
#[inline]
pub fn publish() {
    if UNPUBLISHED.get() != 0 {
        publish_now();
    }
}

#[cold]
fn publish_now() {
    let total = PUBLISHED.fetch_add(unpublished(), Relaxed) + unpublished();
    if total > PEAK.load(Relaxed) {
        PEAK.fetch_max(total, Relaxed);
    }
    UNPUBLISHED.set(0);
    if FAREWELL.try_with(|_| {}).is_err() {
        UNPUBLISHED.set(UNATTENDED);
    }
}

#[inline]
pub(super) fn add(bytes: isize) {
    let pending = UNPUBLISHED.get() + bytes;
    UNPUBLISHED.set(pending);
    if pending.abs() >= STEP {
        publish_now();
    }
}

/// What jemalloc gives for a request: a size class, or past 32 KB whole pages.
#[inline]
pub fn granted(size: usize) -> usize {
    if size > 32 * 1024 { size.next_multiple_of(PAGE) } else { coarse_class(size) }
}

/// Four classes to each doubling.
#[inline]
pub(super) fn coarse_class(size: usize) -> usize {
    let step = (size.next_power_of_two() / 8).max(16);
    size.next_multiple_of(step)
}

/// A global allocator whose allocations count as used memory.
pub struct Counted<A>(pub A);

// SAFETY: all memory is the inner allocator's, with the caller's layout, and counting never allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(granted(layout.size()) as isize);
        // SAFETY: the caller's promises are the inner allocator's.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add(granted(layout.size()) as isize);
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, object: *mut u8, layout: Layout) {
        add(-(granted(layout.size()) as isize));
        // SAFETY: as above.
        unsafe { self.0.dealloc(object, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, object: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        add(granted(size) as isize - granted(layout.size()) as isize);
        // SAFETY: as above.
        unsafe { self.0.realloc(object, layout, size) }
    }
}
