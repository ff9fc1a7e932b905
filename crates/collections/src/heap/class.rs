//! Size classes, each with the pages that have room for its objects.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use super::MAX_SMALL;
use super::page::{self, PAGE, Page};

/// Up to here classes are 8 bytes apart. Beyond, they are multiples of 64 that fill a page well.
pub(crate) const MAX_FINE: usize = 1024;
const FINE_COUNT: usize = MAX_FINE / 8;
pub(super) const COUNT: usize = TABLES.2;

/// Each class's size; the class for each multiple of 64; the number of classes.
const TABLES: ([u16; 256], [u8; MAX_SMALL / 64 + 1], usize) = {
    let (mut sizes, mut by_line, mut count) = ([0; 256], [0; MAX_SMALL / 64 + 1], 0);
    while count < FINE_COUNT {
        sizes[count] = (count as u16 + 1) * 8;
        count += 1;
    }
    let mut size = MAX_FINE + 64;
    while size <= MAX_SMALL {
        by_line[size / 64] = count as u8;
        if size == MAX_SMALL || PAGE / (size + 64) < PAGE / size {
            sizes[count] = size as u16;
            count += 1;
        }
        size += 64;
    }
    (sizes, by_line, count)
};
static SIZES: [u16; 256] = TABLES.0;
static BY_LINE: [u8; MAX_SMALL / 64 + 1] = TABLES.1;

static CLASSES: [Shared; COUNT] = [const { Shared::new() }; COUNT];

#[inline]
pub(super) fn index_for(size: usize) -> usize {
    if size <= MAX_FINE { (size - 1) / 8 } else { BY_LINE[size.div_ceil(64)].into() }
}

#[inline]
pub(super) fn size_of(index: usize) -> usize {
    if index < FINE_COUNT { (index + 1) * 8 } else { SIZES[index].into() }
}

#[repr(align(64))]
struct Shared {
    lists: Mutex<Lists>,
    /// Objects that were handed out once and are free now.
    holes: AtomicUsize,
}

impl Shared {
    const fn new() -> Self {
        let lists = Lists { open: Vec::new(), draining: Vec::new() };
        Self { lists: Mutex::new(lists), holes: AtomicUsize::new(0) }
    }
}

/// A full page is in neither list, unless it is draining.
struct Lists {
    open: Vec<Page>,
    draining: Vec<Page>,
}

fn enlist(list: &mut Vec<Page>, page: Page) {
    page.record().position.store(list.len() as u32, Relaxed);
    list.push(page);
}

fn delist(list: &mut Vec<Page>, page: Page) {
    let position = page.record().position.load(Relaxed);
    list.swap_remove(position as usize);
    if let Some(moved) = list.get(position as usize) {
        moved.record().position.store(position, Relaxed);
    }
}

/// One class, locked.
pub(super) struct Class {
    lists: MutexGuard<'static, Lists>,
    holes: &'static AtomicUsize,
    size: usize,
    per_page: u16,
}

impl Class {
    pub fn lock(index: usize) -> Self {
        let (shared, size) = (&CLASSES[index], size_of(index));
        let per_page = (PAGE / size) as u16;
        Self { lists: shared.lists.lock(), holes: &shared.holes, size, per_page }
    }

    pub fn take(&mut self) -> NonNull<u8> {
        if self.lists.open.is_empty() {
            let page = Page::take();
            page.record().size.store(self.size as u16, Relaxed);
            enlist(&mut self.lists.open, page);
        }
        let page = self.lists.open[self.lists.open.len() - 1];
        let record = page.record();
        // SAFETY: an open page has a free object, which holds the next link, or uncarved room.
        let object = unsafe {
            match record.free.load(Relaxed) {
                0 => {
                    let carved = record.carved.load(Relaxed);
                    record.carved.store(carved + 1, Relaxed);
                    page.start().add(usize::from(carved) * self.size)
                }
                link => {
                    let object = page.start().add(usize::from(link - 1) * 8);
                    record.free.store(object.cast::<u16>().read(), Relaxed);
                    self.add_holes(-1);
                    object
                }
            }
        };
        let taken = record.taken.load(Relaxed) + 1;
        record.taken.store(taken, Relaxed);
        if taken == self.per_page {
            self.lists.open.pop();
        }
        object
    }

    /// # Safety
    /// `object` came from this class's [`Class::take`], and is not used again.
    pub unsafe fn give(&mut self, object: NonNull<u8>) {
        // SAFETY: the object is ours and now free, so it can hold the link.
        let page = unsafe {
            let page = Page::around(object);
            object.cast::<u16>().write(page.record().free.load(Relaxed));
            page
        };
        let record = page.record();
        record.free.store((object.addr().get() % PAGE / 8 + 1) as u16, Relaxed);
        self.add_holes(1);
        let taken = record.taken.load(Relaxed) - 1;
        record.taken.store(taken, Relaxed);
        let lists = &mut *self.lists;
        if taken + 1 == self.per_page && !page.is_draining() {
            enlist(&mut lists.open, page);
        } else if taken == 0 {
            delist(if page.is_draining() { &mut lists.draining } else { &mut lists.open }, page);
            self.add_holes(-(record.carved.load(Relaxed) as isize));
            page.give_back();
        }
    }

    fn add_holes(&self, count: isize) {
        self.holes.store(self.holes.load(Relaxed).wrapping_add_signed(count), Relaxed);
    }

    fn has_room(&self, page: Page) -> bool {
        page.record().taken.load(Relaxed) < self.per_page
    }

    /// Closes a page, if it is still this class's.
    fn drain(&mut self, page: Page) {
        let record = page.record();
        if usize::from(record.size.load(Relaxed)) == self.size
            && !record.draining.swap(true, Relaxed)
        {
            if self.has_room(page) {
                delist(&mut self.lists.open, page);
            }
            enlist(&mut self.lists.draining, page);
        }
    }

    /// Closes the emptiest pages, as many as the others have room to absorb.
    fn choose_pages_to_drain(&mut self) -> usize {
        let taken = |page: &Page| usize::from(page.record().taken.load(Relaxed));
        let mut pages = std::mem::take(&mut self.lists.open);
        pages.sort_unstable_by_key(taken);
        let needed = pages.iter().map(taken).sum::<usize>().div_ceil(self.per_page.into());
        let spare = pages.len() - needed;
        for (rank, page) in pages.into_iter().enumerate() {
            page.record().draining.store(rank < spare, Relaxed);
            let lists = &mut *self.lists;
            enlist(if rank < spare { &mut lists.draining } else { &mut lists.open }, page);
        }
        spare
    }
}

/// Marks pages to be emptied, and returns their bytes. The owner of the data then calls `compact`
/// on everything, and finally [`end_compaction`].
pub fn begin_compaction() -> usize {
    let in_the_way = page::begin_vacating();
    for page in &in_the_way {
        if let size @ 1.. = page.record().size.load(Relaxed) {
            Class::lock(index_for(size.into())).drain(*page);
        }
    }
    let sparse: usize = (0..COUNT).map(|index| Class::lock(index).choose_pages_to_drain()).sum();
    (in_the_way.len() + sparse) * PAGE
}

/// Opens the pages again that could not be emptied.
pub fn end_compaction() {
    for index in 0..COUNT {
        let mut class = Class::lock(index);
        while let Some(page) = class.lists.draining.pop() {
            page.record().draining.store(false, Relaxed);
            if class.has_room(page) {
                enlist(&mut class.lists.open, page);
            }
        }
    }
    page::end_vacating();
}

pub(super) fn spare_bytes() -> usize {
    CLASSES.iter().enumerate().map(|(at, class)| class.holes.load(Relaxed) * size_of(at)).sum()
}
