//! Received bytes, in buffers that all of a reactor's connections share.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::{fmt, io, mem};

use socket2::Socket;

/// Bytes from one connection, never empty. Dropping it returns the buffer for reuse;
/// keeping it holds up nothing else.
pub struct Chunk {
    pub(crate) bytes: Vec<u8>,
    pool: BufferPool,
}

impl Chunk {
    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() == self.bytes.capacity()
    }

    /// Fills the rest of the buffer with what `socket` has ready.
    pub(crate) fn receive(&mut self, socket: &Socket) -> io::Result<usize> {
        let count = socket.recv(self.bytes.spare_capacity_mut())?;
        // SAFETY: `recv` initialised that many bytes of the spare capacity.
        unsafe { self.bytes.set_len(self.bytes.len() + count) };
        Ok(count)
    }
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunk({} bytes)", self.len())
    }
}

impl Drop for Chunk {
    #[inline]
    fn drop(&mut self) {
        let mut free = self.pool.0.free.borrow_mut();
        if free.len() < self.pool.0.most_kept {
            self.bytes.clear();
            free.push(mem::take(&mut self.bytes));
        }
    }
}

/// Buffers of one size. The last one returned is used first, while it is still in cache.
#[derive(Clone)]
pub(crate) struct BufferPool(Rc<Buffers>);

struct Buffers {
    size: usize,
    most_kept: usize,
    free: RefCell<Vec<Vec<u8>>>,
}

impl BufferPool {
    pub fn new(size: usize, most_kept: usize) -> Self {
        Self(Rc::new(Buffers { size, most_kept, free: RefCell::default() }))
    }

    /// An empty chunk, to be filled.
    #[inline]
    pub fn take(&self) -> Chunk {
        let bytes = self.0.free.borrow_mut().pop();
        let bytes = bytes.unwrap_or_else(|| Vec::with_capacity(self.0.size));
        Chunk { bytes, pool: self.clone() }
    }

    pub fn release_unused(&self) {
        self.0.free.take();
    }
}
