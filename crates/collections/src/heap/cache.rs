//! Each thread's stock of free objects, so that most allocations take no lock.

use std::cell::Cell;
use std::ptr::NonNull;

use super::class::{self, Class};
use super::usage;
use crate::Span;

/// A list threaded through the free objects themselves.
struct Stock {
    first: Cell<Option<NonNull<u8>>>,
    len: Cell<usize>,
}

/// Empties the stocks when the thread ends. It is apart from them, since a thread-local value
/// with a destructor costs a check on every use.
struct Janitor;

impl Drop for Janitor {
    fn drop(&mut self) {
        release_thread_cache();
    }
}

thread_local! {
    static STOCKS: [Stock; class::COUNT] =
        const { [const { Stock { first: Cell::new(None), len: Cell::new(0) } }; class::COUNT] };
    static JANITOR: Janitor = const { Janitor };
}

/// A stock holds at most this many bytes, or this many objects.
const MAX_BYTES: usize = 16 * 1024;
const MAX_LEN: usize = 64;
/// Filling a longer object waits for memory, unless it was loaded ahead.
const MANY_LINES: usize = 512;

impl Stock {
    #[inline]
    fn pop(&self) -> Option<NonNull<u8>> {
        let object = self.first.get()?;
        // SAFETY: `push` wrote the link, and nothing else touches a free object.
        self.first.set(unsafe { object.cast().read() });
        self.len.set(self.len.get() - 1);
        Some(object)
    }

    /// # Safety
    /// `object` is free, and of this stock's class.
    #[inline]
    unsafe fn push(&self, object: NonNull<u8>) {
        // SAFETY: every object has room and alignment for a pointer.
        unsafe { object.cast().write(self.first.replace(Some(object))) };
        self.len.set(self.len.get() + 1);
    }

    #[cold]
    fn refill(&self, index: usize) -> NonNull<u8> {
        hire_janitor();
        let mut class = Class::lock(index);
        for _ in 1..(MAX_BYTES / class::size_of(index)).min(MAX_LEN) / 2 {
            // SAFETY: fresh from this stock's class.
            unsafe { self.push(class.take()) };
        }
        class.take()
    }

    #[cold]
    fn shrink_to(&self, index: usize, len: usize) {
        hire_janitor();
        let mut class = Class::lock(index);
        while self.len.get() > len {
            // SAFETY: the stock holds only free objects of this class.
            unsafe { class.give(self.pop().expect("the stock is not empty")) };
        }
    }
}

fn hire_janitor() {
    // This fails only while the thread is ending.
    let _ = JANITOR.try_with(|_| {});
}

#[inline]
pub(super) fn take(index: usize) -> NonNull<u8> {
    usage::add(class::size_of(index) as isize);
    let object =
        STOCKS.with(|stocks| stocks[index].pop().unwrap_or_else(|| stocks[index].refill(index)));
    if class::size_of(index) > MANY_LINES {
        load_next(index);
    }
    object
}

/// Only the first line of a free object has been touched lately, for its link.
#[inline(never)]
fn load_next(index: usize) {
    if let Some(next) = STOCKS.with(|stocks| stocks[index].first.get()) {
        Span::at(next.as_ptr(), class::size_of(index)).draw_near();
    }
}

/// # Safety
/// `object` came from [`take`] with this class, and is not used again.
#[inline]
pub(super) unsafe fn give(index: usize, object: NonNull<u8>) {
    let size = class::size_of(index);
    usage::add(-(size as isize));
    STOCKS.with(|stocks| {
        let stock = &stocks[index];
        // SAFETY: the caller's promise.
        unsafe { stock.push(object) };
        let len = stock.len.get();
        if len > MAX_LEN || len * size > MAX_BYTES {
            stock.shrink_to(index, len / 2);
        }
    });
}

/// Frees an object without stocking it, since it would be handed out again on the same page.
///
/// # Safety
/// As for [`give`].
pub(super) unsafe fn give_to_page(index: usize, object: NonNull<u8>) {
    usage::add(-(class::size_of(index) as isize));
    // SAFETY: the caller's promise.
    unsafe { Class::lock(index).give(object) };
}

/// Returns this thread's free objects to their pages, so that those can empty.
pub fn release_thread_cache() {
    STOCKS.with(|stocks| {
        for (index, stock) in stocks.iter().enumerate().filter(|(_, stock)| stock.len.get() > 0) {
            stock.shrink_to(index, 0);
        }
    });
    usage::publish();
}
