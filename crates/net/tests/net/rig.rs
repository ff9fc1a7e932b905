//! A reactor with a listener, and a record of what it reported.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use larder_net::{Address, Backend, ConnId, Event, Listener, Mailbox, Reactor, Stream};
use resp::Output;

/// More than any socket buffers.
pub const FLOOD: usize = 24 << 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

pub struct Rig {
    pub reactor: Reactor,
    pub mailbox: Arc<Mailbox<u32>>,
    pub address: SocketAddr,
    pub accepted: Vec<Stream>,
    pub received: HashMap<ConnId, Vec<u8>>,
    /// Every other event.
    pub signals: Vec<(&'static str, ConnId)>,
    pub echo: bool,
}

pub fn on_each_backend(test: impl Fn(&mut Rig)) {
    let mut backends = vec![Backend::Mio, Backend::detect()];
    backends.dedup();
    for backend in backends {
        println!("on {backend}");
        let mailbox = Arc::new(Mailbox::new());
        let mut reactor = Reactor::new(backend, &mailbox).unwrap();
        let (listener, address) = loopback_listener();
        reactor.listen(listener);
        let (accepted, received, signals) = Default::default();
        test(&mut Rig { reactor, mailbox, address, accepted, received, signals, echo: false });
    }
}

pub fn loopback_listener() -> (Listener, SocketAddr) {
    let listener = Listener::tcp("127.0.0.1:0".parse().unwrap(), 1024).unwrap();
    let Address::Tcp(address) = listener.local_address() else { unreachable!() };
    (listener, address)
}

/// Bytes in which any loss or reordering shows.
pub fn noise(len: usize) -> Vec<u8> {
    let mut period = vec![0; len.min(100_003)];
    fastrand::Rng::with_seed(len as u64).fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(100_003));
    bytes.truncate(len);
    bytes
}

/// Writes until the socket is full, and returns how much it took.
pub fn fill(client: &mut TcpStream, bytes: &[u8]) -> usize {
    client.set_nonblocking(true).unwrap();
    let mut written = 0;
    while let Ok(count @ 1..) = client.write(&bytes[written..]) {
        written += count;
    }
    client.set_nonblocking(false).unwrap();
    written
}

pub fn has_input(client: &TcpStream) -> bool {
    client.set_nonblocking(true).unwrap();
    let result = client.peek(&mut [0]);
    client.set_nonblocking(false).unwrap();
    !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

impl Rig {
    pub fn turn(&mut self, timeout: Duration) {
        self.reactor.poll(Some(timeout)).unwrap();
        while let Some(event) = self.reactor.next_event() {
            match event {
                Event::Accepted { stream, .. } => self.accepted.push(stream),
                Event::Received { conn, data } if self.echo => self.send(conn, &data),
                Event::Received { conn, data } => {
                    self.received.entry(conn).or_default().extend_from_slice(&data);
                }
                Event::Drained { conn } => self.signals.push(("drained", conn)),
                Event::Eof { conn } => self.signals.push(("eof", conn)),
                Event::Failed { conn } => self.signals.push(("failed", conn)),
            }
        }
    }

    /// Turns the loop with no useful timeout, so that a lost wake-up fails the test.
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            self.turn(GIVE_UP_AFTER);
            assert!(start.elapsed() < GIVE_UP_AFTER, "the loop made no progress");
        }
    }

    pub fn until_signal(&mut self, signal: &'static str, conn: ConnId) {
        self.until(|rig| rig.signals.contains(&(signal, conn)));
    }

    /// Runs a blocking client on another thread, while the loop turns.
    pub fn serve<T: Send>(&mut self, client: impl FnOnce() -> T + Send) -> T {
        struct PostOnDrop(Arc<Mailbox<u32>>);
        impl Drop for PostOnDrop {
            fn drop(&mut self) {
                self.0.post(0);
            }
        }
        let finished = PostOnDrop(Arc::clone(&self.mailbox));
        thread::scope(|scope| {
            let client = scope.spawn(move || {
                let _finished = finished;
                client()
            });
            self.until(|rig| !rig.mail().is_empty());
            client.join().unwrap()
        })
    }

    pub fn mail(&self) -> Vec<u32> {
        let mut mail = Vec::new();
        self.mailbox.take(&mut mail);
        mail
    }

    pub fn next_stream(&mut self) -> Stream {
        self.until(|rig| !rig.accepted.is_empty());
        self.accepted.remove(0)
    }

    pub fn dial(&mut self) -> (TcpStream, Stream) {
        let client = TcpStream::connect(self.address).unwrap();
        client.set_nodelay(true).unwrap();
        client.set_read_timeout(Some(GIVE_UP_AFTER)).unwrap();
        client.set_write_timeout(Some(GIVE_UP_AFTER)).unwrap();
        (client, self.next_stream())
    }

    pub fn connect(&mut self) -> (TcpStream, ConnId) {
        let (client, stream) = self.dial();
        (client, self.reactor.adopt(stream))
    }

    pub fn send(&mut self, conn: ConnId, bytes: &[u8]) {
        self.reactor.send(conn, &mut Output::from(bytes.to_vec()));
    }

    pub fn input(&self, conn: ConnId) -> &[u8] {
        self.received.get(&conn).map_or(&[], Vec::as_slice)
    }

    pub fn read(&mut self, client: &mut (impl Read + Send), len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.serve(|| client.read_exact(&mut bytes)).unwrap();
        bytes
    }

    pub fn read_to_end(&mut self, client: &mut (impl Read + Send)) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.serve(|| client.read_to_end(&mut bytes)).unwrap();
        bytes
    }
}
