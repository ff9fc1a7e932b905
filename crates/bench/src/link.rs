//! One non-blocking connection of the load generator.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use anyhow::{Result, bail};
use rustls::{ClientConfig, ClientConnection};

use crate::replies::ReplyCounter;

/// Enough for a pipeline of small replies, and small enough to stay in the CPU's cache.
pub const READ_SIZE: usize = 256 << 10;

/// A port on loopback, and how to speak to it.
#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

pub struct Link {
    socket: TcpStream,
    tls: Option<ClientConnection>,
    /// What the socket has not yet taken.
    unsent: Vec<u8>,
    pub replies: ReplyCounter,
}

/// Turns "would block" into `None`.
fn ready<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

impl Link {
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, endpoint.port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(testkit::PATIENCE))?;
        let mut tls = None;
        if let Some(config) = &endpoint.tls {
            let session =
                tls.insert(ClientConnection::new(config.clone(), "localhost".try_into()?)?);
            session.set_buffer_limit(None);
            session.complete_io(&mut socket)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls, unsent: Vec::new(), replies: ReplyCounter::default() })
    }

    /// OpenSSL resumes only a session that was ended in good order.
    pub fn close(mut self) -> Result<()> {
        self.tls.iter_mut().for_each(|session| session.send_close_notify());
        self.flush()
    }

    pub fn fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    /// Sends what the socket takes now, and keeps the rest for [`Link::flush`].
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(session) = &mut self.tls {
            session.writer().write_all(bytes)?;
        } else {
            let direct =
                if self.unsent.is_empty() { ready(self.socket.write(bytes))? } else { None };
            self.unsent.extend(&bytes[direct.unwrap_or(0)..]);
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some(session) = &mut self.tls {
            while session.wants_write() && ready(session.write_tls(&mut self.socket))?.is_some() {}
        }
        while !self.unsent.is_empty()
            && let Some(sent) = ready(self.socket.write(&self.unsent))?
        {
            self.unsent.drain(..sent);
        }
        Ok(())
    }

    /// Reads what has arrived into `buffer`, and returns how many replies that completed.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut complete = 0;
        while let Some(len) = ready(self.socket.read(buffer))? {
            if len == 0 {
                bail!("the server closed a connection");
            }
            complete += match &mut self.tls {
                Some(session) => decrypt(session, &buffer[..len], &mut self.replies)?,
                None => self.replies.feed(&buffer[..len])?,
            };
            // A short read has emptied the socket, so another would only cost a system call.
            if len < buffer.len() {
                break;
            }
        }
        Ok(complete)
    }
}

fn decrypt(
    session: &mut ClientConnection,
    mut records: &[u8],
    replies: &mut ReplyCounter,
) -> Result<usize> {
    let mut complete = 0;
    while !records.is_empty() {
        session.read_tls(&mut records)?;
        session.process_new_packets()?;
        while let Some(text @ [_, ..]) = ready(session.reader().into_first_chunk())? {
            let len = text.len();
            complete += replies.feed(text)?;
            io::BufRead::consume(&mut session.reader(), len);
        }
    }
    Ok(complete)
}
