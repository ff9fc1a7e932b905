//! A blocking client whose every wait has a limit.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use resp::{DecodeError, Value, split_words, write_request};

/// How long a test waits for anything. Only a failing test waits it out, so it is generous enough
/// for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(20);

const READ_SIZE: usize = 64 * 1024;

/// Polls until `is_done`, and says whether that happened within [`PATIENCE`].
#[must_use]
pub fn eventually(is_done: impl FnMut() -> bool) -> bool {
    within(PATIENCE, is_done)
}

pub(crate) fn within(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_done() {
        if started.elapsed() > patience {
            return false;
        }
        thread::sleep(Duration::from_millis(1).max(started.elapsed() / 20));
    }
    true
}

trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

/// One connection. The methods that return no `Result` panic when it fails, which fails the test.
pub struct Client {
    socket: Box<dyn Socket>,
    /// Bytes `start..end` have arrived and are not yet decoded.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Client {
    /// Connects to a port on loopback.
    pub fn connect(port: u16) -> io::Result<Self> {
        Self::connect_with_patience(port, PATIENCE)
    }

    pub fn connect_with_patience(port: u16, patience: Duration) -> io::Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        Ok(Self::over(socket))
    }

    pub fn connect_unix(path: &Path) -> io::Result<Self> {
        let socket = UnixStream::connect(path)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self::over(socket))
    }

    /// Speaks over any stream, such as a TLS one. The caller sets its timeouts.
    pub fn over(socket: impl Read + Write + Send + 'static) -> Self {
        Self { socket: Box::new(socket), buffer: Vec::new(), start: 0, end: 0 }
    }

    /// Runs a line in redis-cli's quoting, and returns its reply.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.call(&split_words(line.as_bytes()).expect("the line's quotes are balanced"))
    }

    /// Runs a line whose reply must not be an error.
    #[track_caller]
    pub fn ok(&mut self, line: &str) -> Value {
        match self.run(line) {
            Value::Error(message) => panic!("{line}: {}", message.escape_ascii()),
            reply => reply,
        }
    }

    /// Runs a line whose reply must be an integer.
    #[track_caller]
    pub fn integer(&mut self, line: &str) -> i64 {
        self.ok(line).as_integer().expect("the reply is an integer")
    }

    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Value {
        self.try_call(args).expect("the server answers")
    }

    /// Sends all the lines in one write, then reads their replies.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Value> {
        let mut bytes = Vec::new();
        let mut count = 0;
        for line in lines {
            let args = split_words(line.as_ref().as_bytes());
            write_request(&mut bytes, &args.expect("the line's quotes are balanced"));
            count += 1;
        }
        self.send_raw(&bytes).expect("the server reads");
        (0..count).map(|_| self.read().expect("the server answers")).collect()
    }

    /// The number that INFO gives for `field`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> u64 {
        self.try_info(field).expect("INFO has the field")
    }

    pub fn info_text(&mut self, field: &str) -> io::Result<String> {
        let info = self.try_call(&["INFO", "everything"])?;
        let mut lines = info.as_str().unwrap_or_default().lines();
        let text = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        text.map(str::to_owned).ok_or_else(|| io::Error::other(format!("INFO has no {field}")))
    }

    pub fn try_info(&mut self, field: &str) -> io::Result<u64> {
        let number = self.info_text(field)?.parse().ok();
        number.ok_or_else(|| io::Error::other(format!("INFO has no number named {field}")))
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.send(args)?;
        self.read()
    }

    /// Sends a command without waiting for its reply.
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut bytes = Vec::new();
        write_request(&mut bytes, args);
        self.send_raw(&bytes)
    }

    pub fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes)
    }

    /// The next reply or push.
    pub fn read(&mut self) -> io::Result<Value> {
        self.read_or_closed()?
            .ok_or_else(|| io::Error::new(ErrorKind::UnexpectedEof, "the connection closed"))
    }

    /// The next reply or push, or nothing if the server closed the connection.
    pub fn read_or_closed(&mut self) -> io::Result<Option<Value>> {
        loop {
            match Value::decode(&self.buffer[self.start..self.end]) {
                Ok((value, len)) => {
                    self.start += len;
                    return Ok(Some(value));
                }
                Err(DecodeError::Incomplete) if self.fill()? => {}
                Err(DecodeError::Incomplete) => return Ok(None),
                Err(error) => return Err(io::Error::new(ErrorKind::InvalidData, error)),
            }
        }
    }

    /// Waits for more bytes, and says whether the connection is still open.
    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= std::mem::take(&mut self.start);
        if self.end == self.buffer.len() {
            self.buffer.resize(READ_SIZE.max(self.end * 2), 0);
        }
        match self.socket.read(&mut self.buffer[self.end..]) {
            Ok(len) => {
                self.end += len;
                Ok(len > 0)
            }
            Err(error) => match error.kind() {
                ErrorKind::Interrupted => Ok(true),
                ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof => Ok(false),
                ErrorKind::WouldBlock => Err(io::Error::new(ErrorKind::TimedOut, "no reply came")),
                _ => Err(error),
            },
        }
    }
}
