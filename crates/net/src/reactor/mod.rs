//! One thread's event loop.

mod accepting;
mod closing;
mod reading;
mod table;
mod writing;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::accepting::Listening;
pub use self::closing::Close;
use self::closing::Lingering;
use self::table::{Conn, ConnTable};
use crate::chunk::{BufferPool, Chunk};
use crate::driver::{Backend, Driver, Notice, Transfer};
use crate::id::{ConnId, ListenerId, Source};
use crate::mailbox::{Bell, Mailbox};
use crate::outbound::Outbound;
use crate::outbox::OutboxPool;
use crate::socket::Stream;
use crate::tls::{Session, TlsAcceptor};

/// After this many polls in a row that find nothing to do, spare buffers are freed.
const QUIET_POLLS: u32 = 16;

/// The sockets of one thread, which must also be the thread that makes it.
///
/// Events borrow nothing from it, so any method may be called while handling one.
pub struct Reactor {
    /// First, so that it is dropped while the sockets that its requests name are still open.
    driver: Box<dyn Driver>,
    backend: Backend,
    bell: Arc<Bell>,
    conns: ConnTable,
    listeners: Vec<Listening>,
    listeners_made: u32,
    notices: VecDeque<Notice>,
    /// Notices held until the next poll, so that every other socket is served first.
    next_turn: Vec<Notice>,
    /// Connections with something for the next exchange to send.
    due: Vec<ConnId>,
    transfers: Vec<Transfer>,
    /// Ordered by deadline.
    lingering: VecDeque<Lingering>,
    linger: Duration,
    /// When listeners that ran out of descriptors try again.
    accept_retry: Option<Instant>,
    read_buffers: BufferPool,
    plaintext_buffers: BufferPool,
    outboxes: OutboxPool,
    /// Ciphertext needs a few large buffers. In the common pool, every buffer would grow so large.
    sealed_outboxes: OutboxPool,
    quiet_polls: u32,
}

#[derive(Debug)]
pub enum Event {
    Accepted {
        listener: ListenerId,
        stream: Stream,
    },
    Received {
        conn: ConnId,
        data: Chunk,
    },
    /// Answers `notify_when_drained`.
    Drained {
        conn: ConnId,
    },
    /// The peer will send no more. It may still be reading.
    Eof {
        conn: ConnId,
    },
    /// Nothing more can be read or sent. The connection keeps its id until it is closed.
    Failed {
        conn: ConnId,
    },
}

impl Reactor {
    /// Makes a reactor that `mailbox` wakes.
    pub fn new<M>(backend: Backend, mailbox: &Mailbox<M>) -> io::Result<Self> {
        let (driver, waker) = backend.open()?;
        mailbox.bell.connect(waker);
        Ok(Self {
            driver,
            backend,
            bell: Arc::clone(&mailbox.bell),
            conns: ConnTable::default(),
            listeners: Vec::new(),
            listeners_made: 0,
            notices: VecDeque::new(),
            next_turn: Vec::new(),
            due: Vec::new(),
            transfers: Vec::new(),
            lingering: VecDeque::new(),
            linger: closing::DEFAULT_LINGER,
            accept_retry: None,
            read_buffers: BufferPool::new(reading::READ_BYTES, 2),
            plaintext_buffers: BufferPool::new(0, 2),
            outboxes: OutboxPool::default(),
            sealed_outboxes: OutboxPool::default(),
            quiet_polls: 0,
        })
    }

    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Takes over `stream` and starts reading from it.
    pub fn adopt(&mut self, stream: Stream) -> ConnId {
        self.start(Conn::new(stream.socket, None))
    }

    /// Like `adopt`, for a peer that speaks TLS. Events and sends deal in plaintext, and what is
    /// sent before the handshake ends waits for it. The handshake has no time limit.
    pub fn adopt_tls(&mut self, stream: Stream, acceptor: &TlsAcceptor) -> ConnId {
        match Session::new(acceptor) {
            Ok(session) => self.start(Conn::new(stream.socket, Some(Box::new(session)))),
            Err(error) => {
                tracing::warn!("Cannot start a TLS session: {error}");
                let id = self.conns.insert(Conn::new(stream.socket, None));
                self.fail(id);
                id
            }
        }
    }

    /// Takes over a connection that this process opened, and on which it is to speak first.
    pub fn adopt_outbound(&mut self, outbound: Outbound) -> io::Result<ConnId> {
        let (socket, tls) = outbound.into_parts();
        socket.set_nonblocking(true)?;
        let session = tls.map(|tls| Box::new(Session::around(tls.into())));
        Ok(self.start(Conn::new(socket.into(), session)))
    }

    fn start(&mut self, conn: Conn) -> ConnId {
        let fd = conn.socket.as_raw_fd();
        let id = self.conns.insert(conn);
        match self.driver.register(Source::Conn(id), fd) {
            Ok(()) => self.await_input(id),
            Err(_) => self.fail(id),
        }
        id
    }

    /// Whether `conn` speaks TLS and has yet to finish its handshake.
    pub fn is_handshaking(&self, conn: ConnId) -> bool {
        self.session(conn).is_some_and(Session::is_handshaking)
    }

    /// The common name in the peer's verified certificate, known by the first `Received`.
    pub fn peer_common_name(&self, conn: ConnId) -> Option<String> {
        self.session(conn)?.peer_common_name()
    }

    /// What TLS objected to, if that is why `conn` failed.
    pub fn tls_failure(&self, conn: ConnId) -> Option<&str> {
        self.session(conn)?.failure()
    }

    fn session(&self, conn: ConnId) -> Option<&Session> {
        self.conns.get(conn)?.tls.as_deref()
    }

    /// Sends what is queued, then waits for events, for mail, or for `timeout` to pass.
    /// It may return early with none of these.
    pub fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let mut timeout = self.run_timers(timeout);
        let sending = !self.due.is_empty();
        if self.prepare_transfers()
            || !self.notices.is_empty()
            || !self.next_turn.is_empty()
            || (timeout != Some(Duration::ZERO) && !self.bell.try_sleep())
        {
            timeout = Some(Duration::ZERO);
        }
        let result = self.exchange(timeout);
        self.bell.mark_awake();
        self.notices.extend(self.next_turn.drain(..));

        if sending || !self.notices.is_empty() {
            self.quiet_polls = 0;
        } else if timeout != Some(Duration::ZERO) {
            self.note_quiet_poll();
        }
        result
    }

    /// Whether `next_event` may have one.
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.notices.is_empty()
    }

    /// The input that the next events will most likely bring, as far as it has been read already.
    #[inline]
    pub fn arrivals(&self) -> impl Iterator<Item = (ConnId, &Chunk)> {
        self.notices.iter().map_while(|notice| match notice {
            Notice::Received(conn, data) if self.session(*conn).is_none() => Some((*conn, data)),
            _ => None,
        })
    }

    /// The next event of those that polls have found.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            let notice = self.notices.pop_front()?;
            if let Some(event) = self.handle(notice) {
                return Some(event);
            }
        }
    }

    #[inline]
    fn handle(&mut self, notice: Notice) -> Option<Event> {
        match notice {
            Notice::Received(conn, data) => self.handle_streamed(conn, data),
            Notice::StreamEnded(conn, end) => self.handle_stream_end(conn, end),
            Notice::Readable { source: Source::Conn(conn), hung_up } => {
                self.handle_readable(conn, hung_up)
            }
            Notice::Readable { source: Source::Listener(id), .. } => self.handle_caller(id),
            Notice::ReadTurn(Source::Conn(conn)) => self.read(conn),
            Notice::ReadTurn(Source::Listener(id)) => self.accept(id),
            Notice::Writable(conn) => {
                self.handle_writable(conn);
                None
            }
            Notice::Drained(conn) => self.is_owned(conn).then_some(Event::Drained { conn }),
            Notice::Eof(conn) => self.is_owned(conn).then_some(Event::Eof { conn }),
            Notice::Failed(conn) => self.is_owned(conn).then_some(Event::Failed { conn }),
        }
    }

    fn is_owned(&self, conn: ConnId) -> bool {
        self.conns.get(conn).is_some_and(|conn| !conn.closing)
    }

    /// Does what has come due, and shortens `timeout` to the next deadline.
    fn run_timers(&mut self, timeout: Option<Duration>) -> Option<Duration> {
        if self.lingering.is_empty() && self.accept_retry.is_none() {
            return timeout;
        }
        let now = Instant::now();
        let deadlines = [self.retry_accepting(now), self.expire_lingering(now)];
        deadlines.into_iter().flatten().map(|deadline| deadline - now).chain(timeout).min()
    }

    fn note_quiet_poll(&mut self) {
        self.quiet_polls += 1;
        if self.quiet_polls == QUIET_POLLS {
            self.quiet_polls = 0;
            (self.outboxes, self.sealed_outboxes) = Default::default();
            self.read_buffers.release_unused();
            self.plaintext_buffers.release_unused();
            self.driver.release_unused();
        }
    }
}
