//! Listening and accepted sockets, before a reactor owns them.

use std::fs::{self, Permissions};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

/// A peer that has gone must give an error, not a signal.
pub(crate) const SEND_FLAGS: libc::c_int = libc::MSG_NOSIGNAL;

/// One end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    /// The listener's path, for both ends.
    Unix(Arc<Path>),
}

impl Address {
    /// Whether only this machine can be at the address.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(SocketAddr::V4(address)) => address.fmt(f),
            Self::Tcp(SocketAddr::V6(address)) => {
                write!(f, "[{}]:{}", address.ip(), address.port())
            }
            Self::Unix(path) => write!(f, "{}:0", path.display()),
        }
    }
}

/// A handle to a listening socket. Dropping the last one closes it, and removes its file if any.
#[derive(Clone, Debug)]
pub struct Listener(Arc<Bound>);

#[derive(Debug)]
struct Bound {
    socket: Socket,
    address: Address,
}

impl Listener {
    /// Listens on `address`. An IPv6 listener leaves the same port free for IPv4.
    pub fn tcp(address: SocketAddr, backlog: u32) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        let address = Address::Tcp(socket.local_addr()?.as_socket().unwrap_or(address));
        Self(Arc::new(Bound { socket, address })).start(backlog)
    }

    /// Listens at `path`, replacing a socket left there. A `mode` of 0 leaves it to the umask.
    pub fn unix(path: impl AsRef<Path>, mode: u32, backlog: u32) -> io::Result<Self> {
        let path = path.as_ref();
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        let listener = Self(Arc::new(Bound { socket, address: Address::Unix(path.into()) }));
        if mode != 0 {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        listener.start(backlog)
    }

    fn start(self, backlog: u32) -> io::Result<Self> {
        self.0.socket.set_nonblocking(true)?;
        self.0.socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
        Ok(self)
    }

    /// The bound address, with the port that the kernel chose if 0 was asked for.
    pub fn local_address(&self) -> Address {
        self.0.address.clone()
    }

    /// Stops a TCP listener for every handle, so that its port can be bound again while a reactor
    /// on another thread still has it. Only Linux does this; elsewhere it has no effect.
    pub fn stop(&self) {
        let _ = self.0.socket.shutdown(Shutdown::Both);
    }

    /// Another descriptor of a TCP listener, for another event loop. It works while this one lives.
    pub fn duplicate(&self) -> io::Result<std::net::TcpListener> {
        self.0.socket.try_clone().map(Into::into)
    }

    pub(crate) fn raw_fd(&self) -> RawFd {
        self.0.socket.as_raw_fd()
    }

    pub(crate) fn accept(&self) -> io::Result<Stream> {
        let (socket, peer) = self.0.socket.accept()?;
        socket.set_nonblocking(true)?;
        let Some(peer) = peer.as_socket() else {
            return Ok(Stream { socket, peer: self.local_address(), local: self.local_address() });
        };
        // These fail only on a connection that is already dead, which its first read reports.
        let _ = socket.set_tcp_nodelay(true);
        let local = socket.local_addr().ok().and_then(|local| local.as_socket());
        let local = local.map_or_else(|| self.local_address(), Address::Tcp);
        Ok(Stream { socket, peer: Address::Tcp(peer), local })
    }
}

impl PartialEq for Listener {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        // Frees the port now, though io_uring may hold the socket a little longer.
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Address::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}

/// An accepted connection that no reactor owns yet. It may move to another thread.
#[derive(Debug)]
pub struct Stream {
    pub(crate) socket: Socket,
    peer: Address,
    local: Address,
}

impl Stream {
    /// Connects to a server's Unix socket.
    pub fn connect_unix(path: &Path) -> io::Result<Self> {
        let socket = Socket::from(UnixStream::connect(path)?);
        socket.set_nonblocking(true)?;
        let address = Address::Unix(path.into());
        Ok(Self { socket, peer: address.clone(), local: address })
    }

    pub fn peer(&self) -> Address {
        self.peer.clone()
    }

    pub fn local(&self) -> Address {
        self.local.clone()
    }

    pub fn raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    /// Probes a TCP peer that is silent for `secs`, and gives it up after as long again.
    /// Zero leaves probing off.
    pub fn set_keepalive(&self, secs: u32) -> io::Result<()> {
        const PROBES: u32 = 3;
        const KERNEL_MAX_SECS: u32 = 32_767;
        if secs == 0 || matches!(self.peer, Address::Unix(_)) {
            return Ok(());
        }
        let secs = secs.min(KERNEL_MAX_SECS);
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(secs.into()))
            .with_interval(Duration::from_secs((secs / PROBES).max(1).into()))
            .with_retries(PROBES);
        self.socket.set_tcp_keepalive(&keepalive)
    }

    /// Sends a short `message` if that needs no waiting, and closes.
    pub fn refuse(self, message: &[u8]) {
        let _ = self.socket.send_with_flags(message, SEND_FLAGS);
    }
}

/// Raises the limit on open files towards `wanted`, and returns the limit now in force.
pub fn raise_open_files_limit(wanted: usize) -> usize {
    const USUAL_LIMIT: usize = 1024;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) } != 0 {
        return USUAL_LIMIT;
    }
    let try_limit = |files: libc::rlim_t| {
        let raised = libc::rlimit { rlim_cur: files, rlim_max: limit.rlim_max.max(files) };
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const raised) == 0 }
    };

    // The ceiling depends on privileges and on kernel settings, so search for it.
    let (mut granted, mut ceiling) = (limit.rlim_cur, wanted as libc::rlim_t);
    let mut attempt = ceiling;
    while granted < ceiling {
        if try_limit(attempt) {
            granted = attempt;
        } else {
            ceiling = attempt - 1;
        }
        attempt = granted + (ceiling - granted).div_ceil(2);
    }
    granted.try_into().unwrap_or(usize::MAX)
}
