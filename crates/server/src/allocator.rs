//! Asks things of jemalloc, which holds everything that is not on larder's own heap.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use tikv_jemalloc_sys::{mallctl, malloc_stats_print};

/// Makes jemalloc give its free pages back at once.
pub fn purge() {
    let all_arenas = c"arena.4096.purge";
    // SAFETY: this control takes no input and gives no output.
    unsafe { mallctl(all_arenas.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}

/// The threads that return free pages do not survive a fork.
pub fn restart_background_threads() {
    let (name, mut on) = (c"background_thread", true);
    // SAFETY: this control reads one `bool`.
    unsafe {
        mallctl(name.as_ptr(), null_mut(), null_mut(), (&raw mut on).cast(), size_of::<bool>())
    };
}

/// jemalloc's own description of its state.
pub fn report() -> Vec<u8> {
    extern "C" fn append(report: *mut c_void, text: *const c_char) {
        // SAFETY: `report` is the vector below, and jemalloc passes a terminated string.
        unsafe { (*report.cast::<Vec<u8>>()).extend(CStr::from_ptr(text).to_bytes()) };
    }
    let mut report = Vec::<u8>::new();
    // SAFETY: the callback is used only during this call, while nothing else touches the vector.
    unsafe { malloc_stats_print(Some(append), (&raw mut report).cast(), std::ptr::null()) };
    report
}
