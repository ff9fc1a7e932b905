//! The portable driver: edge-triggered readiness, and a system call for each send.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::{SockRef, Socket};

use super::{Driver, Notice, Transfer, Waker};
use crate::id::{ConnId, Source};
use crate::socket::SEND_FLAGS;

const WAKER: Token = Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 1024;

const _: () = assert!(usize::BITS > Source::BITS, "a token must hold a source");

struct Mio {
    poll: Poll,
    events: Events,
}

pub(super) fn open() -> io::Result<(Box<dyn Driver>, Waker)> {
    let poll = Poll::new()?;
    let waker = mio::Waker::new(poll.registry(), WAKER)?;
    let driver = Mio { poll, events: Events::with_capacity(EVENTS_PER_WAIT) };
    Ok((Box::new(driver), Box::new(move || drop(waker.wake()))))
}

impl Mio {
    fn set_interest(&self, conn: ConnId, fd: RawFd, interest: Interest) -> io::Result<()> {
        self.poll.registry().reregister(&mut SourceFd(&fd), token(Source::Conn(conn)), interest)
    }
}

impl Driver for Mio {
    fn register(&mut self, source: Source, fd: RawFd) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&fd), token(source), Interest::READABLE)
    }

    fn start_stream(&mut self, _: ConnId, _: RawFd) -> bool {
        false
    }

    fn stop_stream(&mut self, _: ConnId) {}

    fn await_readable(&mut self, _: Source, _: RawFd) {}

    fn await_writable(&mut self, conn: ConnId, fd: RawFd) -> io::Result<()> {
        self.set_interest(conn, fd, Interest::READABLE | Interest::WRITABLE)
    }

    fn stop_awaiting_writable(&mut self, conn: ConnId, fd: RawFd) -> io::Result<()> {
        self.set_interest(conn, fd, Interest::READABLE)
    }

    fn deregister(&mut self, _: Source, fd: RawFd) {
        // Fails only if registering did.
        let _ = self.poll.registry().deregister(&mut SourceFd(&fd));
    }

    fn close(&mut self, _: Socket) {}

    fn exchange(
        &mut self,
        transfers: &mut [Transfer],
        mut timeout: Option<Duration>,
        notices: &mut VecDeque<Notice>,
    ) -> io::Result<()> {
        for transfer in transfers {
            send(transfer);
            if !transfer.outbox.is_empty() {
                timeout = Some(Duration::ZERO);
            }
        }
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in self.events.iter().filter(|event| event.token() != WAKER) {
            let source = Source::from_bits(event.token().0 as u64);
            let hung_up = event.is_read_closed() || event.is_error();
            if event.is_readable() || hung_up {
                notices.push_back(Notice::Readable { source, hung_up });
            }
            if let Source::Conn(conn) = source
                && (event.is_writable() || event.is_write_closed() || event.is_error())
            {
                notices.push_back(Notice::Writable(conn));
            }
        }
        Ok(())
    }
}

fn token(source: Source) -> Token {
    Token(source.to_bits() as usize)
}

fn send(transfer: &mut Transfer) {
    // SAFETY: the reactor keeps a transfer's socket open for the whole exchange.
    let fd = unsafe { BorrowedFd::borrow_raw(transfer.fd) };
    let socket = SockRef::from(&fd);
    if let Some(bytes) = transfer.single_piece() {
        return transfer.settle(bytes.len(), socket.send_with_flags(bytes, SEND_FLAGS));
    }
    let mut pieces = [IoSlice::new(&[]); Transfer::MAX_PIECES];
    let (mut count, mut offered) = (0, 0);
    for piece in transfer.pieces() {
        pieces[count] = piece;
        count += 1;
        offered += piece.len();
    }
    let result = socket.send_vectored_with_flags(&pieces[..count], SEND_FLAGS);
    transfer.settle(offered, result);
}
