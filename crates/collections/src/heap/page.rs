//! Pages of 64 KB, cut from aligned chunks of address space.
//!
//! A chunk's first page holds a record for each of the others, so an address leads to its page's
//! record by arithmetic.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

pub(super) const PAGE: usize = 64 * 1024;
const CHUNK: usize = 32 * 1024 * 1024;
const HUGE_PAGE: usize = 2 * 1024 * 1024;
const PAGES_PER_CHUNK: usize = CHUNK / PAGE;
/// The start of the first chunk keeps small pages, so that a nearly empty server stays small.
const SMALL_START: usize = 8 * 1024 * 1024;

/// One bit for each chunk-sized piece of a 48-bit address space. Only the touched words take memory.
static OURS: [AtomicU64; (1 << 48) / CHUNK / 64] = [const { AtomicU64::new(0) }; _];
static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), released: Vec::new(), chunks: 0 });
static HELD_PAGES: AtomicUsize = AtomicUsize::new(0);
static IDLE_PAGES: AtomicUsize = AtomicUsize::new(0);

/// The class's lock orders every change; the fields are atomic only so that they can be shared.
#[repr(align(16))]
pub(super) struct Record {
    /// The object's place in its class's list of pages with room.
    pub position: AtomicU32,
    /// Objects that are live or in a thread's cache.
    pub taken: AtomicU16,
    /// How many objects were ever handed out; the rest of the page is untouched.
    pub carved: AtomicU16,
    /// The first free object, as its offset in units of 8, plus one. Each holds the next.
    pub free: AtomicU16,
    pub draining: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Page(NonNull<u8>);

// SAFETY: a page is an address in a mapping that lasts as long as the process.
unsafe impl Send for Page {}

impl Page {
    /// The page around any address, if it is one of this heap's.
    #[inline]
    pub fn find(address: NonNull<u8>) -> Option<Page> {
        let chunk = address.addr().get() / CHUNK;
        let ours = OURS.get(chunk / 64)?.load(Acquire) >> (chunk % 64) & 1 == 1;
        // SAFETY: the bit says that the address is in one of our chunks.
        ours.then(|| unsafe { Self::around(address) })
    }

    /// # Safety
    /// `address` lies in one of this heap's chunks.
    #[inline]
    pub unsafe fn around(address: NonNull<u8>) -> Page {
        // SAFETY: chunks are aligned, so the page's start is in the same mapping.
        Page(unsafe { address.sub(address.addr().get() % PAGE) })
    }

    #[inline]
    pub fn start(self) -> NonNull<u8> {
        self.0
    }

    #[inline]
    pub fn record(self) -> &'static Record {
        let offset = self.0.addr().get() % CHUNK;
        // SAFETY: the chunk starts with a record for each page, is never unmapped, and zero
        // bytes are a valid record.
        unsafe { self.0.sub(offset).cast::<Record>().add(offset / PAGE).as_ref() }
    }

    #[inline]
    pub fn is_draining(self) -> bool {
        self.record().draining.load(Relaxed)
    }

    pub fn take() -> Page {
        let mut pool = POOL.lock();
        if let Some(page) = pool.idle.pop() {
            IDLE_PAGES.fetch_sub(1, Relaxed);
            return page;
        }
        if pool.released.is_empty() {
            pool.map_chunk();
        }
        HELD_PAGES.fetch_add(1, Relaxed);
        pool.released.pop().expect("a new chunk has pages")
    }

    /// Gives back a page without objects.
    pub fn give_back(self) {
        let record = self.record();
        record.carved.store(0, Relaxed);
        record.free.store(0, Relaxed);
        record.draining.store(false, Relaxed);
        POOL.lock().idle.push(self);
        IDLE_PAGES.fetch_add(1, Relaxed);
    }

    fn chunk(self) -> *mut u8 {
        self.0.as_ptr().map_addr(|address| address / CHUNK * CHUNK)
    }
}

struct Pool {
    /// Empty, but still resident.
    idle: Vec<Page>,
    /// Empty, and not resident.
    released: Vec<Page>,
    chunks: usize,
}

impl Pool {
    fn map_chunk(&mut self) {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: a new anonymous mapping, of which only the unaligned ends are unmapped.
        let chunk = unsafe {
            let mapping = libc::mmap(ptr::null_mut(), 2 * CHUNK, access, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                handle_alloc_error(Layout::new::<[u8; CHUNK]>());
            }
            let lead = CHUNK - mapping.addr() % CHUNK;
            libc::munmap(mapping, lead);
            if lead < CHUNK {
                libc::munmap(mapping.add(lead + CHUNK), CHUNK - lead);
            }
            NonNull::new_unchecked(mapping.add(lead).cast::<u8>())
        };
        let small = if self.chunks == 0 { SMALL_START } else { 0 };
        advise_huge_pages(chunk.as_ptr(), small, false);
        advise_huge_pages(chunk.as_ptr().wrapping_add(small), CHUNK - small, true);
        self.chunks += 1;
        let number = chunk.addr().get() / CHUNK;
        OURS[number / 64].fetch_or(1 << (number % 64), Release);
        // SAFETY: each offset is inside the chunk.
        let pages = (1..PAGES_PER_CHUNK).rev().map(|at| Page(unsafe { chunk.add(at * PAGE) }));
        self.released.extend(pages);
    }
}

/// Huge pages spare a TLB miss on nearly every lookup. With no fork, they cost nothing else.
fn advise_huge_pages(start: *mut u8, len: usize, wanted: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no contents.
    unsafe {
        let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        libc::madvise(start.cast(), len, advice);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, len, wanted);
}

/// Bytes of pages that are in use or still resident.
#[inline]
pub fn held_bytes() -> usize {
    HELD_PAGES.load(Relaxed) * PAGE
}

/// Bytes of empty pages that are still resident.
#[inline]
pub fn idle_bytes() -> usize {
    IDLE_PAGES.load(Relaxed) * PAGE
}

/// Returns empty pages to the system, but for `keep_bytes` of them.
pub fn release_idle_pages(keep_bytes: usize) {
    let mut pages = {
        let mut pool = POOL.lock();
        let keep = pool.idle.len().min(keep_bytes / PAGE);
        pool.idle.split_off(keep)
    };
    IDLE_PAGES.fetch_sub(pages.len(), Relaxed);
    HELD_PAGES.fetch_sub(pages.len(), Relaxed);
    pages.sort_unstable();
    for in_chunk in pages.chunk_by(|a, b| a.chunk() == b.chunk()) {
        // The kernel would otherwise fill the holes in again to make huge pages. What lies beyond
        // the last hole may still be unused, and keeps its advice.
        let (chunk, whole) = (in_chunk[0].chunk(), in_chunk.len() == PAGES_PER_CHUNK - 1);
        let end = in_chunk[in_chunk.len() - 1].0.addr().get() + PAGE - chunk.addr();
        advise_huge_pages(chunk, end.next_multiple_of(HUGE_PAGE), whole);
        for run in in_chunk.chunk_by(|a, b| a.0.addr().get() + PAGE == b.0.addr().get()) {
            // SAFETY: these pages hold no objects, and are in no list while they are cleared.
            unsafe {
                libc::madvise(run[0].0.as_ptr().cast(), run.len() * PAGE, libc::MADV_DONTNEED)
            };
        }
    }
    POOL.lock().released.extend(pages.into_iter().rev());
}
