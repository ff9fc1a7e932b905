//! Finds out whether io_uring can be used, by using it: a version number says nothing of
//! backports, sandboxes or emulators.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use resp::Output;
use socket2::SockRef;

use crate::driver::{Notice, Outcome, Transfer};
use crate::id::ConnId;
use crate::outbox::Outbox;

pub(in crate::driver) fn works() -> bool {
    trial().unwrap_or(false)
}

/// Checks that a stream delivers, and that a send too large for its socket is reported at once.
fn trial() -> io::Result<bool> {
    const TOO_LARGE: usize = 64 * 1024;
    let mut outbox = Box::<Outbox>::default();
    outbox.push(&mut Output::from(vec![0; TOO_LARGE]));
    let (ours, mut theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    SockRef::from(&ours).set_send_buffer_size(TOO_LARGE / 16)?;
    theirs.write_all(b"trial")?;

    let (conn, fd) = (ConnId { index: 0, generation: 1 }, ours.as_raw_fd());
    let mut transfers = [Transfer { conn, fd, outbox, outcome: Outcome::Taken }];
    let mut notices = VecDeque::new();
    let (mut driver, _) = super::open()?;
    driver.start_stream(conn, fd);
    driver.exchange(&mut transfers, Some(Duration::ZERO), &mut notices)?;

    let [Transfer { outbox, outcome, .. }] = &transfers;
    let streams =
        matches!(notices.make_contiguous(), [Notice::Received(_, data)] if **data == *b"trial");
    Ok(streams && *outcome == Outcome::Blocked && outbox.len() < TOO_LARGE)
}
