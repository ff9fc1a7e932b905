//! Pages of 64 KB, cut from aligned chunks of address space.
//!
//! A chunk's first page holds a record for each of the others, so an address leads to its page's
//! record by arithmetic.

use std::alloc::{Layout, handle_alloc_error};
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

pub(super) const PAGE: usize = 64 * 1024;
const CHUNK: usize = 32 * 1024 * 1024;
pub const HUGE_PAGE: usize = 2 * 1024 * 1024;
const PAGES_PER_REGION: usize = HUGE_PAGE / PAGE;
const PAGES_PER_CHUNK: usize = CHUNK / PAGE;
/// The start of the first chunk keeps small pages, so that a nearly empty server stays small.
const SMALL_START: usize = 8 * 1024 * 1024;

/// One bit for each chunk-sized piece of a 48-bit address space. Only the touched words take memory.
static OURS: [AtomicU64; (1 << 48) / CHUNK / 64] = [const { AtomicU64::new(0) }; _];
static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    released: Vec::new(),
    broken: BTreeMap::new(),
    vacating: BTreeSet::new(),
    vacated: Vec::new(),
    chunks: Vec::new(),
});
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
    /// Of its objects, or zero if it belongs to no class.
    pub size: AtomicU16,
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
        let page = pool.released.pop().expect("a new chunk has pages");
        pool.broken
            .entry(page.region())
            .and_modify(|released| *released = released.saturating_sub(1));
        page
    }

    /// Gives back a page without objects.
    pub fn give_back(self) {
        let record = self.record();
        record.carved.store(0, Relaxed);
        record.free.store(0, Relaxed);
        record.draining.store(false, Relaxed);
        record.size.store(0, Relaxed);
        let pool = &mut *POOL.lock();
        if pool.vacating.contains(&self.region()) { &mut pool.vacated } else { &mut pool.idle }
            .push(self);
        IDLE_PAGES.fetch_add(1, Relaxed);
    }

    /// The first page of its huge page.
    fn region(self) -> Page {
        // SAFETY: chunks are aligned, so that is in the same mapping.
        Page(unsafe { self.0.sub(self.0.addr().get() % HUGE_PAGE) })
    }

    /// For a region: those of its pages that belong to a class.
    fn pages_in_use(self) -> impl Iterator<Item = Page> {
        // SAFETY: each offset is inside the region.
        let pages = (0..PAGES_PER_REGION).map(move |at| Page(unsafe { self.0.add(at * PAGE) }));
        pages.filter(|page| page.record().size.load(Relaxed) != 0)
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
    /// The huge pages that have been broken up, and how many of their pages are not resident.
    broken: BTreeMap<Page, usize>,
    /// The regions that a compaction is emptying, and their idle pages, which nobody may take.
    vacating: BTreeSet<Page>,
    vacated: Vec<Page>,
    chunks: Vec<Page>,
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
        let small = if self.chunks.is_empty() { SMALL_START } else { 0 };
        advise(chunk.as_ptr(), small, Advice::Small);
        advise(chunk.as_ptr().wrapping_add(small), CHUNK - small, Advice::Huge);
        self.chunks.push(Page(chunk));
        let number = chunk.addr().get() / CHUNK;
        OURS[number / 64].fetch_or(1 << (number % 64), Ordering::Release);
        // SAFETY: each offset is inside the chunk.
        let pages = (1..PAGES_PER_CHUNK).rev().map(|at| Page(unsafe { chunk.add(at * PAGE) }));
        self.released.extend(pages);
        let small_pages = self.released.iter().rev().take((small / PAGE).saturating_sub(1));
        small_pages.for_each(|page| *self.broken.entry(page.region()).or_default() += 1);
    }
}

/// Huge pages shorten the TLB miss of nearly every lookup. With no fork, they cost nothing else.
#[derive(Clone, Copy)]
enum Advice {
    Huge,
    Small,
    Collapse,
}

fn advise(start: *mut u8, len: usize, advice: Advice) {
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no contents.
    unsafe {
        // musl's headers lack the last one's name. Kernels before 6.1 refuse it, which is harmless.
        const MADV_COLLAPSE: i32 = 25;
        let code = [libc::MADV_HUGEPAGE, libc::MADV_NOHUGEPAGE, MADV_COLLAPSE][advice as usize];
        libc::madvise(start.cast(), len, code);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, len, advice);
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

/// Picks the emptiest huge pages, as many as the idle pages elsewhere can absorb, and returns the
/// pages whose objects must move. Giving memory back then breaks up no huge page that is in use.
pub(super) fn begin_vacating() -> Vec<Page> {
    if idle_bytes() < HUGE_PAGE {
        return Vec::new();
    }
    let chunks = POOL.lock().chunks.clone();
    // A chunk's first region has its records, and so never empties.
    let regions = chunks.into_iter().flat_map(|chunk| {
        // SAFETY: each offset is inside the chunk.
        (1..CHUNK / HUGE_PAGE).map(move |at| Page(unsafe { chunk.0.add(at * HUGE_PAGE) }))
    });
    let mut regions = Vec::from_iter(regions.map(|region| (region.pages_in_use().count(), region)));
    regions.retain(|(in_use, _)| *in_use > 0);
    regions.sort_unstable();

    let pool = &mut *POOL.lock();
    let chosen = regions.iter().take(pool.idle.len() / PAGES_PER_REGION);
    pool.vacating.extend(chosen.map(|(_, region)| *region));
    pool.vacated.extend(pool.idle.extract_if(.., |page| pool.vacating.contains(&page.region())));
    pool.vacating.iter().flat_map(|region| region.pages_in_use()).collect()
}

pub(super) fn end_vacating() {
    let pool = &mut *POOL.lock();
    pool.vacating.clear();
    pool.idle.append(&mut pool.vacated);
}

/// Which idle pages go back to the system. One that goes breaks up its huge page, and that nearly
/// doubles the time of a cache miss there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Those whose huge page is broken already, or is mostly idle.
    Harmless,
    All,
}

/// Returns empty pages to the system, but for about `keep_bytes` of them.
pub fn release_idle_pages(which: Release, keep_bytes: usize) {
    if idle_bytes() <= keep_bytes {
        return;
    }
    let mut pool = POOL.lock();
    let mut idle = std::mem::take(&mut pool.idle);
    idle.sort_unstable();
    let is_harmless = |pages: &[Page]| {
        let region = pages[0].region();
        pool.broken.contains_key(&region) || region.pages_in_use().count() <= PAGES_PER_REGION / 4
    };
    let regions = idle.chunk_by(|a, b| a.region() == b.region());
    let mut regions = Vec::from_iter(regions.map(|pages| (is_harmless(pages), pages)));
    regions.sort_by_key(|(is_harmless, pages)| (*is_harmless, pages.len()));
    let mut pages = Vec::new();
    for (is_harmless, region) in regions {
        let stays = (pool.idle.len() + region.len()) * PAGE <= keep_bytes
            || which == Release::Harmless && !is_harmless;
        if stays { &mut pool.idle } else { &mut pages }.extend_from_slice(region);
    }
    pages.iter().for_each(|page| *pool.broken.entry(page.region()).or_default() += 1);
    drop(pool);

    IDLE_PAGES.fetch_sub(pages.len(), Relaxed);
    HELD_PAGES.fetch_sub(pages.len(), Relaxed);
    pages.sort_unstable();
    for in_chunk in pages.chunk_by(|a, b| a.chunk() == b.chunk()) {
        // The kernel would otherwise fill the holes in again to make huge pages. What lies beyond
        // the last hole may still be unused, and keeps its advice.
        let (chunk, last) = (in_chunk[0].chunk(), in_chunk[in_chunk.len() - 1].region());
        advise(chunk, last.0.addr().get() + HUGE_PAGE - chunk.addr(), Advice::Small);
        for run in in_chunk.chunk_by(|a, b| a.0.addr().get() + PAGE == b.0.addr().get()) {
            // SAFETY: these pages hold no objects, and are in no list while they are cleared.
            unsafe {
                libc::madvise(run[0].0.as_ptr().cast(), run.len() * PAGE, libc::MADV_DONTNEED)
            };
        }
    }
    POOL.lock().released.extend(pages.into_iter().rev());
}

/// Makes huge pages again of a few that were broken up and have filled since.
pub fn mend_huge_pages() {
    const AT_ONCE: usize = 8;
    let full = Vec::from_iter(
        POOL.lock().broken.extract_if(.., |_, released| *released == 0).take(AT_ONCE),
    );
    for (region, _) in full {
        // Ending with its neighbours' advice keeps the kernel's list of mappings short.
        for advice in [Advice::Huge, Advice::Collapse, Advice::Small] {
            advise(region.0.as_ptr(), HUGE_PAGE, advice);
        }
    }
}
