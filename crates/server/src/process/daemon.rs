//! `daemonize yes`. The parent stays until the server is ready, so that its exit status and its
//! output tell whether the start worked.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::process;

use crate::StartError;

const READY: &str = "ready";

/// The process that started the daemon, and waits to hear from it.
pub struct Parent(PipeWriter);

impl Parent {
    pub fn report(mut self, outcome: Result<(), &StartError>) {
        let message = outcome.map_or_else(ToString::to_string, |()| READY.into());
        // A parent that has been killed needs no news.
        _ = self.0.write_all(message.as_bytes());
    }
}

/// Returns in a child that has no terminal. The parent never returns.
pub fn detach() -> io::Result<Parent> {
    let check =
        |result: libc::c_int| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    let (mut news, parent) = io::pipe()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: the only other threads are jemalloc's, and it makes its locks safe across a fork.
    if check(unsafe { libc::fork() })? > 0 {
        drop(parent);
        let mut message = String::new();
        news.read_to_string(&mut message)?;
        match message.as_str() {
            READY => process::exit(0),
            "" => eprintln!("larder: the daemon ended while it was starting"),
            error => eprintln!("larder: {error}"),
        }
        process::exit(1);
    }
    // SAFETY: it takes no arguments.
    check(unsafe { libc::setsid() })?;
    for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: both descriptors are open, and the standard one stays so.
        check(unsafe { libc::dup2(null.as_raw_fd(), stream) })?;
    }
    crate::allocator::restart_background_threads();
    Ok(Parent(parent))
}
