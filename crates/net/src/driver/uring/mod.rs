//! The io_uring driver: one system call sends to every socket and collects all input.
//!
//! Sends carry `MSG_DONTWAIT`, so the kernel finishes each while it is being submitted and never
//! keeps a pointer into an outbox. They also carry `MSG_WAITALL` and skip their completion on
//! success, so only a short or failed send is reported, and only that cuts the wait short.

mod buffers;
mod pacing;
mod trial;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use socket2::Socket;

use self::buffers::BufferRing;
use self::pacing::{LONGEST_GATHER, Pacer};
pub(super) use self::trial::works;
use super::{Driver, Notice, StreamEnd, Transfer, Waker};
use crate::id::{ConnId, Source};
use crate::socket::SEND_FLAGS;

const SUBMISSION_ENTRIES: u32 = 256;
const COMPLETION_ENTRIES: u32 = 1024;
const SEND_NOW: libc::c_int = SEND_FLAGS | libc::MSG_DONTWAIT | libc::MSG_WAITALL;

/// What a request was for, kept in its user data above the source or the transfer's position.
mod tag {
    use crate::id::Source;

    pub const MASK: u64 = u64::MAX << Source::BITS;
    pub const IGNORED: u64 = 0;
    pub const STREAM: u64 = 1 << Source::BITS;
    pub const READABLE: u64 = 2 << Source::BITS;
    pub const WRITABLE: u64 = 3 << Source::BITS;
    pub const SEND: u64 = 4 << Source::BITS;
    pub const WAKE: u64 = 5 << Source::BITS;
}

struct Uring {
    ring: IoUring,
    buffers: BufferRing,
    pacer: Pacer,
    /// An eventfd. Every write to it completes a poll, so it is never read.
    wake_file: Arc<File>,
    /// Requests for the next exchange. None points into memory.
    requests: Vec<squeue::Entry>,
    /// For each transfer of this exchange, the bytes offered and the kernel's result.
    sends: Vec<(usize, i32)>,
    /// The arguments of this exchange's vectored sends.
    pieces: Vec<libc::iovec>,
    messages: Vec<libc::msghdr>,
}

pub(super) fn open() -> io::Result<(Box<dyn Driver>, Waker)> {
    // SAFETY: `eventfd` takes no pointers.
    let fd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let wake_file = Arc::new(unsafe { File::from_raw_fd(fd) });
    let ring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .setup_submit_all()
        .setup_cqsize(COMPLETION_ENTRIES)
        .build(SUBMISSION_ENTRIES)?;
    let mut driver = Uring {
        // SAFETY: `Uring::drop` unregisters the group.
        buffers: unsafe { BufferRing::register(&ring) }?,
        ring,
        pacer: Pacer::default(),
        wake_file: Arc::clone(&wake_file),
        requests: Vec::new(),
        sends: Vec::new(),
        pieces: Vec::new(),
        messages: Vec::new(),
    };
    driver.await_wake();
    Ok((Box::new(driver), Box::new(move || drop((&*wake_file).write(&1u64.to_ne_bytes())))))
}

impl Driver for Uring {
    fn register(&mut self, _: Source, _: RawFd) -> io::Result<()> {
        Ok(())
    }

    fn start_stream(&mut self, conn: ConnId, fd: RawFd) -> bool {
        let receive = opcode::RecvMulti::new(Fd(fd), buffers::GROUP).build();
        self.requests.push(receive.user_data(tag::STREAM | Source::Conn(conn).to_bits()));
        true
    }

    fn stop_stream(&mut self, conn: ConnId) {
        let stream = tag::STREAM | Source::Conn(conn).to_bits();
        self.request_quietly(opcode::AsyncCancel::new(stream).build());
    }

    fn await_readable(&mut self, source: Source, fd: RawFd) {
        let poll = opcode::PollAdd::new(Fd(fd), libc::POLLIN as u32).build();
        self.requests.push(poll.user_data(tag::READABLE | source.to_bits()));
    }

    fn await_writable(&mut self, conn: ConnId, fd: RawFd) -> io::Result<()> {
        let poll = opcode::PollAdd::new(Fd(fd), libc::POLLOUT as u32).build();
        self.requests.push(poll.user_data(tag::WRITABLE | Source::Conn(conn).to_bits()));
        Ok(())
    }

    fn stop_awaiting_writable(&mut self, _: ConnId, _: RawFd) -> io::Result<()> {
        Ok(())
    }

    fn deregister(&mut self, source: Source, _: RawFd) {
        // Cancelling by descriptor would be one request, but it walks every connection's.
        for tag in [tag::STREAM, tag::READABLE, tag::WRITABLE] {
            self.request_quietly(opcode::AsyncCancel::new(tag | source.to_bits()).build());
        }
    }

    fn close(&mut self, socket: Socket) {
        // Closing here would free the number for reuse while queued requests still name it.
        self.request_quietly(opcode::Close::new(Fd(socket.into_raw_fd())).build());
    }

    fn exchange(
        &mut self,
        transfers: &mut [Transfer],
        mut timeout: Option<Duration>,
        notices: &mut VecDeque<Notice>,
    ) -> io::Result<()> {
        self.buffers.restock();
        if !self.request_sends(transfers) {
            timeout = Some(Duration::ZERO);
        }
        if let Err(error) = self.submit_and_collect(timeout, notices) {
            // Sends may be left in the queue, pointing into outboxes that are about to change.
            assert!(transfers.is_empty(), "io_uring failed with sends queued: {error}");
            return Err(error);
        }
        for (transfer, (offered, result)) in transfers.iter_mut().zip(self.sends.drain(..)) {
            let sent = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
            transfer.settle(offered, sent);
        }
        Ok(())
    }

    fn release_unused(&mut self) {
        self.buffers.release_unused();
        self.requests.shrink_to(SUBMISSION_ENTRIES as usize);
    }
}

impl Uring {
    fn request_quietly(&mut self, request: squeue::Entry) {
        self.requests.push(request.flags(squeue::Flags::SKIP_SUCCESS).user_data(tag::IGNORED));
    }

    fn await_wake(&mut self) {
        let poll = opcode::PollAdd::new(Fd(self.wake_file.as_raw_fd()), libc::POLLIN as u32);
        self.requests.push(poll.multi(true).build().user_data(tag::WAKE));
    }

    /// Queues a send for each transfer, and returns whether they cover every outbox.
    fn request_sends(&mut self, transfers: &[Transfer]) -> bool {
        // Both vectors are filled before any pointer into them is taken.
        self.pieces.clear();
        self.messages.clear();
        for transfer in transfers.iter().filter(|transfer| transfer.single_piece().is_none()) {
            let start = self.pieces.len();
            self.pieces.extend(transfer.pieces().map(|piece| libc::iovec {
                iov_base: piece.as_ptr().cast_mut().cast(),
                iov_len: piece.len(),
            }));
            // SAFETY: all zeros is a valid, empty `msghdr`.
            let mut message: libc::msghdr = unsafe { mem::zeroed() };
            message.msg_iovlen = (self.pieces.len() - start) as _;
            self.messages.push(message);
        }

        let (mut messages, mut pieces) = (self.messages.iter_mut(), self.pieces.as_mut_slice());
        let mut covered = true;
        for (position, transfer) in transfers.iter().enumerate() {
            let fd = Fd(transfer.fd);
            let (send, offered) = if let Some(bytes) = transfer.single_piece() {
                let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
                (send.flags(SEND_NOW).build(), bytes.len())
            } else {
                let message = messages.next().expect("a message was made above");
                let own;
                (own, pieces) = pieces.split_at_mut(message.msg_iovlen as _);
                let offered = own.iter().map(|piece| piece.iov_len).sum();
                message.msg_iov = own.as_mut_ptr();
                (opcode::SendMsg::new(fd, message).flags(SEND_NOW as u32).build(), offered)
            };
            covered &= offered == transfer.outbox.len();
            self.sends.push((offered, offered as i32));
            let send = send.flags(squeue::Flags::SKIP_SUCCESS);
            self.requests.push(send.user_data(tag::SEND | position as u64));
        }
        covered
    }

    /// On success every request is submitted, and every completion so far is handled.
    fn submit_and_collect(
        &mut self,
        mut timeout: Option<Duration>,
        notices: &mut VecDeque<Notice>,
    ) -> io::Result<()> {
        let mut queued = 0;
        loop {
            let mut queue = self.ring.submission();
            let count = (queue.capacity() - queue.len()).min(self.requests.len() - queued);
            // SAFETY: only sends point into memory. `exchange` borrows that memory until they
            // are submitted, by when they are finished (see the module's comment).
            unsafe { queue.push_multiple(&self.requests[queued..queued + count]) }
                .expect("the queue has room");
            queued += count;
            let unsubmitted = queue.len() as u32;
            drop(queue);

            if queued < self.requests.len() {
                timeout = Some(Duration::ZERO);
            }
            match self.pacer.batch() {
                _ if timeout == Some(Duration::ZERO) => self.enter(unsubmitted, 0, None)?,
                None => self.enter(unsubmitted, 1, timeout)?,
                Some(batch) => {
                    let limit =
                        timeout.map_or(LONGEST_GATHER, |timeout| timeout.min(LONGEST_GATHER));
                    self.enter(unsubmitted, batch, Some(limit))?;
                    self.pacer.note_gathered(self.ring.completion().len());
                }
            }
            timeout = Some(Duration::ZERO);
            self.collect(notices);

            let queue = self.ring.submission();
            if queued == self.requests.len() && queue.is_empty() && !queue.cq_overflow() {
                self.requests.clear();
                return Ok(());
            }
        }
    }

    /// Submits, and waits up to `timeout` for `wanted` completions.
    fn enter(&self, unsubmitted: u32, wanted: u32, timeout: Option<Duration>) -> io::Result<()> {
        const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
        let limit = timeout.map(|timeout| Timespec::from(timeout.min(LONGEST_WAIT)));
        let args =
            limit.as_ref().map_or(SubmitArgs::new(), |limit| SubmitArgs::new().timespec(limit));
        let mut flags = EnterFlags::GETEVENTS | EnterFlags::EXT_ARG;
        // Otherwise monitoring shows an idle server as waiting for its disk.
        flags.set(EnterFlags::NO_IOWAIT, self.ring.params().is_feature_no_iowait());
        // SAFETY: `SubmitArgs` is the argument that `EXT_ARG` calls for.
        let result =
            unsafe { self.ring.submitter().enter(unsubmitted, wanted, flags.bits(), Some(&args)) };
        match result.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) => Ok(()),
            _ => result.map(drop),
        }
    }

    fn collect(&mut self, notices: &mut VecDeque<Notice>) {
        let mut wake_ended = false;
        for completion in self.ring.completion() {
            let (data, result) = (completion.user_data(), completion.result());
            match (data & tag::MASK, Source::from_bits(data)) {
                (tag::STREAM, Source::Conn(conn)) => {
                    self.pacer.note_receive(conn);
                    collect_input(&mut self.buffers, conn, &completion, notices);
                }
                (tag::READABLE, source) => {
                    notices.push_back(Notice::Readable { source, hung_up: false });
                }
                (tag::WRITABLE, Source::Conn(conn)) => notices.push_back(Notice::Writable(conn)),
                (tag::SEND, _) => self.sends[(data & !tag::MASK) as usize].1 = result,
                (tag::WAKE, _) => wake_ended |= !cqueue::more(completion.flags()),
                _ => {}
            }
        }
        if wake_ended {
            self.await_wake();
        }
    }
}

#[inline]
fn collect_input(
    buffers: &mut BufferRing,
    conn: ConnId,
    completion: &cqueue::Entry,
    notices: &mut VecDeque<Notice>,
) {
    let (result, flags) = (completion.result(), completion.flags());
    if let Some(id) = cqueue::buffer_select(flags) {
        // SAFETY: this completion reports that many bytes in that buffer.
        let chunk = unsafe { buffers.claim(id, result.max(0) as usize) };
        if !chunk.is_empty() {
            notices.push_back(Notice::Received(conn, chunk));
        }
    }
    if !cqueue::more(flags) {
        let end = match -result {
            0 => StreamEnd::Eof,
            libc::ENOBUFS => {
                buffers.note_shortage();
                StreamEnd::Interrupted
            }
            ..0 | libc::ECANCELED | libc::EINTR | libc::EAGAIN => StreamEnd::Interrupted,
            _ => StreamEnd::Failed,
        };
        notices.push_back(Notice::StreamEnded(conn, end));
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        // The kernel tears a ring down in the background, and its requests would keep their
        // sockets open until then.
        self.request_quietly(opcode::AsyncCancel2::new(CancelBuilder::any()).build());
        let mut notices = VecDeque::new();
        while self.submit_and_collect(Some(Duration::ZERO), &mut notices).is_ok()
            && !notices.is_empty()
        {
            notices.clear();
        }
        self.ring
            .submitter()
            .unregister_buf_ring(buffers::GROUP)
            .expect("the kernel must let go of buffers before they are freed");
    }
}
