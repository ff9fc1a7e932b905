//! One connection's state, and the answer to each of its frames. No I/O.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use store::Ticket;

use super::Node;
use super::execution::{Answer, Execution, Tally};
use crate::error::{Error, Result};
use crate::protocol::frame::{Compression, EVENT_STREAM, Extras, Header, Opcode, Outgoing};
use crate::protocol::request::Request;
use crate::protocol::response::{self, SchemaChange};
use crate::protocol::wire::Writer;

/// Drivers choose how to log in by this name.
const AUTHENTICATOR: &str = "org.apache.cassandra.auth.PasswordAuthenticator";
/// A stranger cannot make the server buffer more than this.
const MAX_BODY_BEFORE_LOGIN: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Session {
    pub node: Arc<Node>,
    pub peer: IpAddr,
    pub local: SocketAddr,
    pub keyspace: Option<Arc<str>>,
    pub wants_events: bool,
    phase: Phase,
    compression: Option<Compression>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    LoggingIn,
    Ready,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    OnlyIfQuick,
    Any,
}

/// When the response that was appended may be sent.
pub(super) enum Release {
    Now,
    AfterSync(Ticket, Tally),
    /// There is none: the request must be answered again, at any pace.
    TooSlow,
}

impl Session {
    pub fn new(node: Arc<Node>, peer: IpAddr, local: SocketAddr) -> Self {
        Self {
            node,
            peer,
            local,
            keyspace: None,
            wants_events: false,
            phase: Phase::Starting,
            compression: None,
        }
    }

    pub fn max_body_len(&self) -> usize {
        match self.phase {
            Phase::Ready => usize::from(self.node.options.cql_max_request_mb) << 20,
            _ => MAX_BODY_BEFORE_LOGIN,
        }
    }

    /// Appends the response to one request.
    pub fn answer(
        &mut self,
        header: &Header,
        body: &[u8],
        pace: Pace,
        out: &mut Vec<u8>,
    ) -> Release {
        let (start, frame) = (out.len(), Outgoing::begin(header.stream, out));
        let (mut extras, mut tally) = (Extras::default(), None);
        let outcome =
            header.decompress(body, self.compression, self.max_body_len()).and_then(|body| {
                let request = Request::parse(header.opcode, header.message(&body)?)?;
                if let Some(opcode) = self.handshake(&request, out)? {
                    return Ok((opcode, Answer::Now));
                }
                let mut execution = Execution::new(self, pace, header.wants_tracing());
                let answer = execution.run(&request, out);
                let finished = execution.finish(&answer);
                (extras, tally) = (finished.0, Some(finished.1));
                Ok((Opcode::Result, answer?))
            });
        let (opcode, answer) = outcome.unwrap_or_else(|error| {
            frame.rewind(out);
            response::error(&error, out);
            (Opcode::Error, Answer::Now)
        });
        if let Answer::TooSlow = answer {
            out.truncate(start);
            return Release::TooSlow;
        }
        frame.finish(opcode, &extras, self.compression, out);
        match (answer, tally) {
            (Answer::AfterSync(ticket), Some(tally)) => return Release::AfterSync(ticket, tally),
            (_, Some(tally)) => tally.record(&self.node, opcode != Opcode::Error),
            (_, None) => {}
        }
        Release::Now
    }

    /// Answers a request about the connection itself, and refuses any that comes out of turn.
    fn handshake(&mut self, request: &Request, out: &mut Vec<u8>) -> Result<Option<Opcode>> {
        let unexpected = |what: &str| Err(Error::Protocol(format!("Unexpected message: {what}")));
        Ok(Some(match (request, self.phase) {
            (Request::Options, _) => {
                response::supported(out);
                Opcode::Supported
            }
            (Request::Startup(options), Phase::Starting) => self.start(options, out)?,
            (_, Phase::Starting) => return unexpected("expecting STARTUP or OPTIONS"),
            (Request::AuthResponse(token), Phase::LoggingIn) => {
                self.log_in(token)?;
                out.bytes(None);
                Opcode::AuthSuccess
            }
            (_, Phase::LoggingIn) => return unexpected("expecting AUTH_RESPONSE"),
            (Request::Startup(_) | Request::AuthResponse(_), _) => {
                return unexpected("the connection is already initialized");
            }
            (Request::Register(events), _) => {
                // With one node, the other two kinds never happen.
                let known = [SchemaChange::EVENT, "TOPOLOGY_CHANGE", "STATUS_CHANGE"];
                if let Some(unknown) = events.iter().find(|event| !known.contains(event)) {
                    return Err(Error::Protocol(format!(
                        "Invalid value '{unknown}' for an event type"
                    )));
                }
                self.wants_events |= events.contains(&SchemaChange::EVENT);
                Opcode::Ready
            }
            _ => return Ok(None),
        }))
    }

    fn start(&mut self, options: &[(&str, &str)], out: &mut Vec<u8>) -> Result<Opcode> {
        let option = |name: &str| {
            options.iter().find(|option| option.0.eq_ignore_ascii_case(name)).map(|o| o.1)
        };
        if !option("CQL_VERSION").is_some_and(|version| version.starts_with(['3', '4'])) {
            return Err(Error::Protocol("STARTUP needs a CQL_VERSION of 3.0.0 or later".into()));
        }
        self.compression = option("COMPRESSION").map(Compression::named).transpose()?;
        if self.node.service.credentials().is_empty() {
            self.phase = Phase::Ready;
            return Ok(Opcode::Ready);
        }
        self.phase = Phase::LoggingIn;
        out.string(AUTHENTICATOR);
        Ok(Opcode::Authenticate)
    }

    /// The token is SASL PLAIN's: an identity to act as, the user and the password, between zeros.
    fn log_in(&mut self, token: &[u8]) -> Result<()> {
        let mut parts = token.splitn(3, |&byte| byte == 0).skip(1);
        let user = String::from_utf8_lossy(parts.next().unwrap_or_default());
        if !self.node.service.credentials().verify(&user, parts.next().unwrap_or_default()) {
            return Err(Error::BadCredentials(format!(
                "Provided username {user} and/or password are incorrect"
            )));
        }
        self.phase = Phase::Ready;
        Ok(())
    }

    /// Answers a frame whose body is not read.
    pub fn refuse(&self, header: &Header, error: &Error, out: &mut Vec<u8>) {
        let frame = Outgoing::begin(header.stream, out);
        response::error(error, out);
        frame.finish_refusal(header, out);
    }

    pub fn write_error(&self, stream: i16, error: &Error, out: &mut Vec<u8>) {
        let frame = Outgoing::begin(stream, out);
        response::error(error, out);
        frame.finish(Opcode::Error, &Extras::default(), self.compression, out);
    }

    pub fn write_event(&self, change: &SchemaChange, out: &mut Vec<u8>) {
        let frame = Outgoing::begin(EVENT_STREAM, out);
        change.write_event(out);
        frame.finish(Opcode::Event, &Extras::default(), self.compression, out);
    }
}
