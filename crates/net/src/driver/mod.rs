//! What a reactor needs of the operating system, and the two ways to get it.

mod mio;
#[cfg(target_os = "linux")]
mod uring;

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, IoSlice};
use std::os::fd::RawFd;
use std::time::Duration;

use socket2::Socket;

use crate::chunk::Chunk;
use crate::id::{ConnId, Source};
use crate::outbox::Outbox;

/// The kernel interface that a reactor runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Uring,
    /// epoll or kqueue.
    Mio,
}

impl Backend {
    /// io_uring if it passes a trial of everything that a reactor asks of it, otherwise mio.
    pub fn detect() -> Self {
        #[cfg(target_os = "linux")]
        if uring::works() {
            return Self::Uring;
        }
        Self::Mio
    }

    /// The name that INFO gives as `multiplexing_api`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uring => "io_uring",
            Self::Mio if cfg!(target_os = "linux") => "epoll",
            Self::Mio => "kqueue",
        }
    }

    pub(crate) fn open(self) -> io::Result<(Box<dyn Driver>, Waker)> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Uring => uring::open(),
            #[cfg(not(target_os = "linux"))]
            Self::Uring => Err(io::ErrorKind::Unsupported.into()),
            Self::Mio => mio::open(),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Ends a driver's wait, from any thread.
pub(crate) type Waker = Box<dyn Fn() + Send>;

/// Requests take effect no later than the next `exchange`.
pub(crate) trait Driver {
    /// Must come before any other request about `source`.
    fn register(&mut self, source: Source, fd: RawFd) -> io::Result<()>;

    /// Asks for `Received` notices as bytes arrive, until a `StreamEnded`.
    /// Returns false if the driver only reports readiness.
    fn start_stream(&mut self, conn: ConnId, fd: RawFd) -> bool;

    fn stop_stream(&mut self, conn: ConnId);

    /// Asks for a `Readable` notice, for a socket that is new or was just read dry.
    /// Others may come unasked.
    fn await_readable(&mut self, source: Source, fd: RawFd);

    /// Asks for a `Writable` notice, for a socket that just refused bytes.
    fn await_writable(&mut self, conn: ConnId, fd: RawFd) -> io::Result<()>;

    /// Follows a `Writable` notice.
    fn stop_awaiting_writable(&mut self, conn: ConnId, fd: RawFd) -> io::Result<()>;

    /// Withdraws all requests about `source`. Notices already made may still come.
    fn deregister(&mut self, source: Source, fd: RawFd);

    /// Closes a socket that was deregistered.
    fn close(&mut self, socket: Socket);

    /// Sends what each socket takes without blocking, then waits up to `timeout` for notices.
    /// It does not wait if a transfer has bytes left over.
    fn exchange(
        &mut self,
        transfers: &mut [Transfer],
        timeout: Option<Duration>,
        notices: &mut VecDeque<Notice>,
    ) -> io::Result<()>;

    /// Frees buffers that only a busier loop would need.
    fn release_unused(&mut self) {}
}

/// Something that happened to a socket, waiting for the reactor to act on it.
pub(crate) enum Notice {
    Received(ConnId, Chunk),
    StreamEnded(ConnId, StreamEnd),
    /// `hung_up` says that the input's end follows the bytes, with no further notice.
    Readable {
        source: Source,
        hung_up: bool,
    },
    Writable(ConnId),
    /// The reactor's own reminder to read more.
    ReadTurn(Source),
    Drained(ConnId),
    Eof(ConnId),
    Failed(ConnId),
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only io_uring streams"))]
pub(crate) enum StreamEnd {
    Eof,
    Failed,
    /// By request, or for want of buffers. The socket may hold more.
    Interrupted,
}

/// One attempt to send from an outbox, which the driver advances past the bytes that went.
pub(crate) struct Transfer {
    pub conn: ConnId,
    pub fd: RawFd,
    pub outbox: Box<Outbox>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The socket took all that it was offered, which may not be the whole outbox.
    Taken,
    Blocked,
    Failed,
}

impl Transfer {
    const MAX_PIECES: usize = 256;
    const MAX_PIECE_BYTES: usize = 4 * 1024 * 1024;

    /// The outbox, if a plain `send` can carry it.
    #[inline]
    fn single_piece(&self) -> Option<&[u8]> {
        self.outbox.as_contiguous().filter(|bytes| bytes.len() <= Self::MAX_PIECE_BYTES)
    }

    /// As much of the outbox as one `sendmsg` should carry. The total fits an `i32`.
    fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let pieces = self.outbox.pieces().flat_map(|piece| piece.chunks(Self::MAX_PIECE_BYTES));
        pieces.take(Self::MAX_PIECES).map(IoSlice::new)
    }

    /// Records the result of offering `offered` bytes.
    #[inline]
    fn settle(&mut self, offered: usize, result: io::Result<usize>) {
        use io::ErrorKind::{Interrupted, WouldBlock};
        self.outcome = match result {
            Ok(sent) => {
                self.outbox.advance(sent);
                if sent == offered { Outcome::Taken } else { Outcome::Blocked }
            }
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Outcome::Blocked,
            Err(_) => Outcome::Failed,
        };
    }
}
