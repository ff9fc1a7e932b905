//! A blocking connection to another server, for a thread that has nothing else to do.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use crate::TlsConnector;

/// How to connect.
#[derive(Clone)]
pub struct Dialer {
    /// For connecting to each address of the host, and then for each read and write.
    pub timeout: Duration,
    /// The address to connect from.
    pub source: Option<IpAddr>,
    pub tls: Option<TlsConnector>,
}

pub struct Outbound(Transport);

enum Transport {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

impl Dialer {
    /// Tries each address of the host in turn, and fails as the last one did.
    pub fn dial(&self, host: &str, port: u16) -> io::Result<Outbound> {
        let mut outcome = Err(io::Error::other("the host has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| self.connect(address));
        }
        let mut socket = outcome?;
        let Some(tls) = &self.tls else { return Ok(Outbound(Transport::Plain(socket))) };
        let name = ServerName::try_from(host.to_owned()).unwrap_or(socket.peer_addr()?.ip().into());
        let mut session =
            ClientConnection::new(tls.config.clone(), name).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        Ok(Outbound(Transport::Tls(Box::new(StreamOwned::new(session, socket)))))
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if let Some(source) = self.source {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.connect_timeout(&address.into(), self.timeout)?;
        // Dialling a free local port often enough gets that very port as the source.
        if socket.local_addr()? == socket.peer_addr()? {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        socket.set_tcp_nodelay(true)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_write_timeout(Some(self.timeout))?;
        Ok(socket.into())
    }
}

impl Outbound {
    pub(crate) fn into_parts(self) -> (TcpStream, Option<ClientConnection>) {
        match self.0 {
            Transport::Plain(socket) => (socket, None),
            Transport::Tls(stream) => (stream.sock, Some(stream.conn)),
        }
    }

    /// For its addresses and timeouts. A read that times out can be tried again.
    pub fn socket(&self) -> &TcpStream {
        match &self.0 {
            Transport::Plain(socket) => socket,
            Transport::Tls(stream) => stream.get_ref(),
        }
    }
}

impl Read for Outbound {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Transport::Plain(socket) => socket.read(buffer),
            Transport::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Outbound {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Transport::Plain(socket) => socket.write(bytes),
            Transport::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Transport::Plain(socket) => socket.flush(),
            Transport::Tls(stream) => stream.flush(),
        }
    }
}
