//! The connections that others open: applications, operators and other sentinels.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use acl::User;
use config::TlsAuthClientsUser;
use net::{Address, Close, ConnId, ListenerId, Stream};
use resp::{Limits, Output, Parsed, Protocol, Reply, RequestParser};
use server::role::PROTECTED_MODE;

use crate::driver::Driver;

/// No command of a sentinel's comes near this.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// A client with this much unread is not served again until it has read it.
const HIGH_WATER: usize = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    pub id: u64,
    pub peer: Address,
    pub local: Address,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub user: Arc<User>,
    pub is_logged_in: bool,
    pub protocol: Protocol,
    pub channels: BTreeSet<Vec<u8>>,
    pub patterns: BTreeSet<Vec<u8>>,
    pub last_command: &'static str,
    pub connected_at: Instant,
    pub heard_at: Instant,
    /// It is closed once its replies have gone.
    pub is_closing: bool,
    /// It speaks TLS, and has sent no request yet.
    is_ungreeted: bool,
    input: Vec<u8>,
    parser: RequestParser,
}

#[derive(Default)]
pub struct Totals {
    pub connections: u64,
    pub rejections: u64,
    pub commands: u64,
    pub errors: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl Client {
    pub fn subscriptions(&self) -> usize {
        self.channels.len() + self.patterns.len()
    }

    /// Its line of CLIENT LIST.
    pub fn describe(&self) -> String {
        let Self { id, peer, local, name, library_name, library_version, last_command, .. } = self;
        format!(
            "id={id} addr={peer} laddr={local} name={name} age={} idle={} flags={} db=0 sub={} psub={} \
             ssub=0 multi=-1 cmd={last_command} user={} resp={} lib-name={library_name} \
             lib-ver={library_version}",
            self.connected_at.elapsed().as_secs(),
            self.heard_at.elapsed().as_secs(),
            if self.subscriptions() > 0 { 'P' } else { 'N' },
            self.channels.len(),
            self.patterns.len(),
            String::from_utf8_lossy(self.user.name()),
            self.protocol as u8,
        )
    }
}

impl Driver {
    pub fn is_protected(&self) -> bool {
        self.config.protected_mode && self.users.default_user().is_nopass()
    }

    fn is_protected_from(&self, peer: &Address) -> bool {
        !peer.is_local() && self.is_protected()
    }

    pub fn accept(&mut self, listener: ListenerId, stream: Stream) {
        let Some(tls) = self.doors.get(&listener) else { return };
        let refusal = if self.clients.len() >= self.config.maxclients {
            Some(b"-ERR max number of clients reached\r\n".as_slice())
        } else {
            (tls.is_none() && self.is_protected_from(&stream.peer())).then_some(PROTECTED_MODE)
        };
        if let Some(message) = refusal {
            self.totals.rejections += 1;
            return stream.refuse(message);
        }
        // This fails only on a connection that is dead already.
        _ = stream.set_keepalive(self.config.tcp_keepalive);
        self.totals.connections += 1;
        let (user, now) = (self.users.default_user().clone(), Instant::now());
        let client = Client {
            id: self.totals.connections,
            peer: stream.peer(),
            local: stream.local(),
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            is_logged_in: user.is_open(),
            user,
            protocol: Protocol::Resp2,
            channels: BTreeSet::new(),
            patterns: BTreeSet::new(),
            last_command: "NULL",
            connected_at: now,
            heard_at: now,
            is_closing: false,
            is_ungreeted: tls.is_some(),
            input: Vec::new(),
            parser: RequestParser::default(),
        };
        let conn = match tls {
            Some(acceptor) => self.reactor.adopt_tls(stream, acceptor),
            None => self.reactor.adopt(stream),
        };
        self.clients.insert(conn, client);
    }

    fn greet_over_tls(&mut self, conn: ConnId, client: &mut Client, reply: &mut Reply) {
        if self.is_protected_from(&client.peer) {
            self.totals.rejections += 1;
            reply.raw(PROTECTED_MODE);
            client.is_closing = true;
        } else if self.config.tls_auth_clients_user == TlsAuthClientsUser::CommonName
            && let Some(name) = self.reactor.peer_common_name(conn)
            && let Some(user) = self.users.get(name.as_bytes()).filter(|user| user.is_enabled())
        {
            (client.user, client.is_logged_in) = (user.clone(), true);
        }
    }

    /// Runs the requests that have arrived. No `data` means that the client has read its replies.
    pub fn serve(&mut self, conn: ConnId, data: Option<&[u8]>) {
        let Some(mut client) = self.clients.remove(&conn) else { return };
        match data {
            Some(data) => {
                client.input.extend_from_slice(data);
                self.totals.bytes_in += data.len() as u64;
            }
            None => self.reactor.resume_reading(conn),
        }
        client.heard_at = Instant::now();
        let mut reply = Reply::new(client.protocol);
        if std::mem::take(&mut client.is_ungreeted) {
            self.greet_over_tls(conn, &mut client, &mut reply);
        }
        let (mut input, mut used) = (std::mem::take(&mut client.input), 0);
        while !client.is_closing {
            if self.reactor.unsent(conn) + reply.output.len() > HIGH_WATER {
                self.reactor.pause_reading(conn);
                self.send(conn, &mut reply.output);
                self.reactor.notify_when_drained(conn);
                break;
            }
            let Some(len) = self.serve_one(&mut client, &input[used..], &mut reply) else { break };
            used += len;
        }
        self.send(conn, &mut reply.output);
        client.input = input.split_off(used);
        if client.is_closing {
            self.reactor.close(conn, Close::AfterSending);
        } else {
            self.clients.insert(conn, client);
        }
    }

    /// Returns the length of the request, if a whole one was there.
    fn serve_one(&mut self, client: &mut Client, input: &[u8], reply: &mut Reply) -> Option<usize> {
        let limits = Limits { max_bulk_len: MAX_REQUEST_BYTES, authenticated: client.is_logged_in };
        let mut args = Vec::new();
        let problem = match client.parser.parse(input, limits, &mut args) {
            Ok(Parsed::Array { len }) => {
                self.execute(client, &args, reply);
                return Some(len);
            }
            Ok(Parsed::Inline { len, words }) => {
                self.execute(client, &Vec::from_iter(words.iter().map(Vec::as_slice)), reply);
                return Some(len);
            }
            Ok(Parsed::Incomplete) if input.len() <= MAX_REQUEST_BYTES => return None,
            Ok(Parsed::Incomplete) => "too big request".into(),
            Err(error) => error.to_string(),
        };
        reply.error(format_args!("ERR Protocol error: {problem}"));
        client.is_closing = true;
        None
    }

    fn send(&mut self, conn: ConnId, output: &mut Output) {
        self.totals.bytes_out += output.len() as u64;
        self.reactor.send(conn, output);
    }

    pub fn dismiss(&mut self, conn: ConnId) {
        if let (Some(client), Some(reason)) =
            (self.clients.remove(&conn), self.reactor.tls_failure(conn))
        {
            tracing::info!("TLS failed with {}: {reason}", client.peer);
        }
        self.reactor.close(conn, Close::AfterSending);
    }

    /// Closes the clients that `is_doomed` picks, and says how many there were.
    pub fn kill_clients(
        &mut self,
        mut is_doomed: impl FnMut(&Self, ConnId, &Client) -> bool,
    ) -> usize {
        let doomed = self.clients.iter().filter(|(conn, client)| is_doomed(self, **conn, client));
        let doomed = Vec::from_iter(doomed.map(|(conn, _)| *conn));
        for conn in &doomed {
            self.clients.remove(conn);
            self.reactor.close(*conn, Close::Now);
        }
        doomed.len()
    }

    /// Enforces `timeout`, and the hard limit on a subscriber's unread events.
    pub fn review_clients(&mut self) {
        self.kill_clients(|driver, conn, client| {
            let (timeout, limit) =
                (driver.config.timeout, driver.config.client_output_buffer_limit.pubsub.hard);
            if client.subscriptions() > 0 {
                limit > 0 && driver.reactor.unsent(conn) > limit
            } else if client.is_ungreeted && client.connected_at.elapsed() > HANDSHAKE_TIMEOUT {
                driver.reactor.is_handshaking(conn)
            } else {
                timeout > 0 && client.heard_at.elapsed().as_secs() > timeout
            }
        });
    }

    pub fn publish(&mut self, channel: &[u8], message: &[u8]) {
        for (conn, client) in self.clients.iter().filter(|(_, client)| client.subscriptions() > 0) {
            let mut reply = Reply::new(client.protocol);
            let mut push = |words: &[&[u8]]| {
                reply.push(words.len());
                words.iter().for_each(|word| _ = reply.bulk(word));
            };
            if client.channels.contains(channel) {
                push(&[b"message", channel, message]);
            }
            for pattern in client.patterns.iter().filter(|p| spec::glob::matches(p, channel, false))
            {
                push(&[b"pmessage", pattern, channel, message]);
            }
            self.totals.bytes_out += reply.output.len() as u64;
            self.reactor.send(*conn, &mut reply.output);
        }
    }
}
