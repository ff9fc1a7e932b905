//! A blocking connection to one server.

mod access;
pub(crate) mod framing;
mod url;

use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use net::Outbound;
use resp::{Value, write_request};
use topology::Address;

pub use self::access::Access;
use self::framing::Replies;
pub use self::url::{Url, parse_address};

const READ_SIZE: usize = 64 << 10;

pub struct Link {
    pub address: Address,
    socket: Socket,
    chunk: Box<[u8]>,
    replies: Replies,
}

enum Socket {
    Tcp(Outbound),
    Unix(UnixStream),
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

impl Socket {
    fn stream(&mut self) -> &mut dyn Stream {
        match self {
            Self::Tcp(socket) => socket,
            Self::Unix(socket) => socket,
        }
    }
}

impl Link {
    fn new(address: &Address, socket: Socket) -> Self {
        let (chunk, replies) = (vec![0; READ_SIZE].into(), Replies::default());
        Self { address: address.clone(), socket, chunk, replies }
    }

    pub fn ip(&self) -> Result<IpAddr> {
        match &self.socket {
            Socket::Tcp(socket) => Ok(socket.socket().peer_addr()?.ip()),
            Socket::Unix(_) => bail!("a Unix socket has no IP address"),
        }
    }

    /// Runs a command whose arguments hold no spaces. An error reply is an error.
    pub fn run(&mut self, line: &str) -> Result<Value> {
        match self.try_run(line)? {
            Value::Error(message) => {
                bail!("{} refused {line}: {}", self.address, String::from_utf8_lossy(&message))
            }
            reply => Ok(reply),
        }
    }

    pub fn try_run(&mut self, line: &str) -> Result<Value> {
        self.try_call(&Vec::from_iter(line.split(' ')))
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        let reply = self.run(line)?;
        let text = reply.as_bytes().with_context(|| format!("{line} gave {reply:?}"))?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn integer(&mut self, line: &str) -> Result<i64> {
        let reply = self.run(line)?;
        reply.as_integer().with_context(|| format!("{line} gave {reply:?}"))
    }

    /// One field of a reply in the form of INFO.
    pub fn field(&mut self, line: &str, name: &str) -> Result<Option<String>> {
        let text = self.text(line)?;
        Ok(text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.into())))
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Value> {
        Ok(self.pipeline([args])?.remove(0))
    }

    /// Sends all the commands before it reads a reply, so they should be few or short.
    pub fn pipeline<A: AsRef<[u8]>>(
        &mut self,
        commands: impl IntoIterator<Item: AsRef<[A]>>,
    ) -> Result<Vec<Value>> {
        let mut request = Vec::new();
        let count =
            commands.into_iter().map(|args| write_request(&mut request, args.as_ref())).count();
        let replies = self.send(&request).and_then(|()| {
            (0..count).map(|_| self.receive()?.context("the time ran out")).collect()
        });
        replies.with_context(|| format!("{} did not answer", self.address))
    }

    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        let stream = self.socket.stream();
        Ok(stream.write_all(request).and_then(|()| stream.flush())?)
    }

    /// The next reply or push, unless the server stays silent for too long. It can be tried again.
    pub fn receive(&mut self) -> Result<Option<Value>> {
        loop {
            if let Some(reply) = self.replies.take()? {
                return Ok(Some(reply));
            }
            match self.socket.stream().read(&mut self.chunk) {
                Ok(0) => bail!("the connection closed"),
                Ok(len) => self.replies.add(&self.chunk[..len]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// How long [`Link::receive`] bears silence.
    pub fn set_patience(&self, patience: Duration) -> io::Result<()> {
        match &self.socket {
            Socket::Tcp(socket) => socket.socket().set_read_timeout(Some(patience)),
            Socket::Unix(socket) => socket.set_read_timeout(Some(patience)),
        }
    }
}
