//! The ring from which the kernel picks a buffer when bytes arrive.

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;

use crate::chunk::{BufferPool, Chunk};

pub(super) const GROUP: u16 = 0;
const ENTRIES: u16 = 256;
const BUFFER_BYTES: usize = 8 * 1024;
const SMALLEST_STOCK: usize = 4;

/// Lends buffers to the kernel, as few as the load allows.
///
/// Invariant: each entry that the kernel has yet to consume describes the spare capacity of
/// the chunk at its id in `lent`.
pub(super) struct BufferRing {
    entries: NonNull<BufRingEntry>,
    layout: Layout,
    tail: u16,
    lent: Vec<Option<Chunk>>,
    free_ids: Vec<u16>,
    /// How many buffers the kernel should have at the start of a wait.
    stock: usize,
    ran_dry: bool,
    pool: BufferPool,
}

impl BufferRing {
    /// # Safety
    ///
    /// `ring` must have unregistered `GROUP` before the result is dropped.
    pub unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        // SAFETY: `sysconf` only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let layout = Layout::array::<BufRingEntry>(ENTRIES.into())
            .and_then(|layout| layout.align_to(page))
            .map_err(io::Error::other)?
            .pad_to_align();
        // SAFETY: the layout is not empty.
        let entries = unsafe { alloc::alloc_zeroed(layout) };
        let buffers = Self {
            entries: NonNull::new(entries.cast()).ok_or(io::ErrorKind::OutOfMemory)?,
            layout,
            tail: 0,
            lent: Vec::new(),
            free_ids: Vec::new(),
            stock: SMALLEST_STOCK,
            ran_dry: false,
            pool: BufferPool::new(BUFFER_BYTES, ENTRIES.into()),
        };
        // SAFETY: the entries live until `buffers` is dropped, which the caller orders.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(entries as u64, ENTRIES, GROUP, 0)
        }?;
        Ok(buffers)
    }

    /// Replaces the buffers that the kernel has used.
    pub fn restock(&mut self) {
        if std::mem::take(&mut self.ran_dry) {
            self.stock = (self.stock * 2).min(ENTRIES.into());
        }
        for _ in self.lent.len() - self.free_ids.len()..self.stock {
            let id = self.free_ids.pop().unwrap_or_else(|| {
                self.lent.push(None);
                self.lent.len() as u16 - 1
            });
            let room = self.lent[usize::from(id)].insert(self.pool.take());
            let room = room.bytes_mut().spare_capacity_mut();
            // SAFETY: the index is in bounds. Fewer than `ENTRIES` buffers were lent, so the
            // kernel is done with this entry.
            let entry = unsafe { self.entries.add((self.tail % ENTRIES).into()).as_mut() };
            entry.set_addr(room.as_mut_ptr() as u64);
            entry.set_len(room.len() as u32);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
        }
        // SAFETY: the tail is an aligned `u16` in the first entry, which the kernel only reads.
        let tail =
            unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries.as_ptr()).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }

    /// Takes back a buffer.
    ///
    /// # Safety
    ///
    /// A completion must have reported `len` bytes received into buffer `id`.
    #[inline]
    pub unsafe fn claim(&mut self, id: u16, len: usize) -> Chunk {
        let mut chunk = self.lent[usize::from(id)].take().expect("the buffer was lent");
        self.free_ids.push(id);
        // SAFETY: the kernel wrote `len` bytes, within the capacity that it was given.
        unsafe { chunk.bytes_mut().set_len(len) };
        chunk
    }

    /// Notes that bytes arrived when the kernel had no buffer.
    pub fn note_shortage(&mut self) {
        self.ran_dry = true;
    }

    pub fn release_unused(&mut self) {
        self.stock = (self.stock / 2).max(SMALLEST_STOCK);
        self.pool.release_unused();
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: `register` allocated the entries with this layout, and the kernel has let go.
        unsafe { alloc::dealloc(self.entries.as_ptr().cast(), self.layout) };
    }
}
