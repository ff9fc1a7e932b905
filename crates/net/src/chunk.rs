//! Received bytes, in buffers that all of a reactor's connections share.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::{fmt, io};

use socket2::Socket;

/// Bytes from one connection, never empty. Clones share the buffer, and dropping the last returns
/// it for reuse; keeping one holds up nothing else.
#[derive(Clone)]
pub struct Chunk {
    bytes: Rc<Vec<u8>>,
    pool: BufferPool,
}

impl Chunk {
    /// Whether one is a clone of the other.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.bytes, &other.bytes)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() == self.bytes.capacity()
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut Vec<u8> {
        Rc::get_mut(&mut self.bytes).expect("a chunk is filled before it is shared")
    }

    /// Fills the rest of the buffer with what `socket` has ready.
    pub(crate) fn receive(&mut self, socket: &Socket) -> io::Result<usize> {
        let bytes = self.bytes_mut();
        let count = socket.recv(bytes.spare_capacity_mut())?;
        // SAFETY: `recv` initialised that many bytes of the spare capacity.
        unsafe { bytes.set_len(bytes.len() + count) };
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
        if let Some(bytes) =
            Rc::get_mut(&mut self.bytes).filter(|_| free.len() < self.pool.0.most_kept)
        {
            bytes.clear();
            free.push(self.bytes.clone());
        }
    }
}

/// Buffers of one size. The last one returned is used first, while it is still in cache.
#[derive(Clone)]
pub(crate) struct BufferPool(Rc<Buffers>);

struct Buffers {
    size: usize,
    most_kept: usize,
    free: RefCell<Vec<Rc<Vec<u8>>>>,
}

impl BufferPool {
    pub fn new(size: usize, most_kept: usize) -> Self {
        Self(Rc::new(Buffers { size, most_kept, free: RefCell::default() }))
    }

    /// An empty chunk, to be filled.
    #[inline]
    pub fn take(&self) -> Chunk {
        let bytes = self.0.free.borrow_mut().pop();
        let bytes = bytes.unwrap_or_else(|| Rc::new(Vec::with_capacity(self.0.size)));
        Chunk { bytes, pool: self.clone() }
    }

    pub fn release_unused(&self) {
        self.0.free.take();
    }
}
