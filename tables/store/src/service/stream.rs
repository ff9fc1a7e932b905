//! One client's connection.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// A connection whose TLS handshake, if any, is done; with TLS, writes need a flush. Once the
/// service is stopping it reads as ended, so a handler answers what it has read and returns.
pub struct Stream {
    pub(super) transport: Box<dyn Transport>,
    pub(super) id: u64,
    pub(super) peer: SocketAddr,
    pub(super) local: SocketAddr,
    pub(super) latch: Arc<Latch>,
    /// A copy of the latch's, so that a read takes no lock.
    pub(super) reader: Waker,
}

/// Ends one stream's reading from outside.
#[derive(Default)]
pub(super) struct Latch {
    is_shut: AtomicBool,
    reader: Mutex<Option<Waker>>,
}

impl Latch {
    pub fn shut(&self) {
        self.is_shut.store(true, SeqCst);
        self.reader.lock().take().into_iter().for_each(Waker::wake);
    }
}

impl Stream {
    /// Counts the service's connections from 1.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The address by which this client reached the server.
    pub fn local(&self) -> SocketAddr {
        self.local
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if !self.reader.will_wake(context.waker()) {
            self.reader = context.waker().clone();
            *self.latch.reader.lock() = Some(self.reader.clone());
        }
        if self.latch.is_shut.load(SeqCst) {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.transport).poll_read(context, out)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}
