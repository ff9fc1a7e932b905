//! A connection to the other node of a move.

use std::io;
use std::time::Duration;

use resp::write_request;
use topology::cluster::NodeId;
use topology::migration::Plan;

use crate::handlers::config::without_code;
use crate::migrate::{self, Target};
use crate::shared::Shared;

/// Every request is answered at once.
const TIMEOUT: Duration = Duration::from_secs(5);

/// It connects when it is first used, and again after a failure.
pub struct Link {
    peer: NodeId,
    plan: String,
    socket: Option<migrate::Link>,
    buffer: Vec<u8>,
}

impl Link {
    pub fn new(peer: NodeId, plan: &Plan) -> Self {
        Self { peer, plan: plan.to_string(), socket: None, buffer: Vec::new() }
    }

    pub fn peer(&self) -> NodeId {
        self.peer
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn ask(&mut self, shared: &Shared, request: &str, piece: &[u8]) -> Result<String, String> {
        let mut socket = self.socket.take().map_or_else(|| self.connect(shared), Ok)?;
        let args: [&[u8]; 6] =
            [b"CLUSTER", b"SYNCSLOTS", b"LARDER", self.plan.as_bytes(), request.as_bytes(), piece];
        let answer = exchange(&mut socket, &mut self.buffer, &args)?;
        self.socket = Some(socket);
        Ok(answer)
    }

    fn connect(&mut self, shared: &Shared) -> Result<migrate::Link, String> {
        let (config, routing) = (shared.keyspace.config(), shared.routing().ok());
        let peer = routing.as_ref().and_then(|routing| routing.peer(self.peer));
        let contact = &peer.ok_or("the other node has been forgotten")?.contact;
        let target = Target::of_node(contact, &config);
        let mut socket = target.connect(TIMEOUT, &config).map_err(broken)?;
        if let Some(auth) = target.auth_request() {
            exchange(&mut socket, &mut self.buffer, &auth)?;
        }
        Ok(socket)
    }
}

fn exchange(
    socket: &mut migrate::Link,
    buffer: &mut Vec<u8>,
    args: &[&[u8]],
) -> Result<String, String> {
    buffer.clear();
    write_request(buffer, args);
    match socket.send(buffer).and_then(|()| socket.read_status()).map_err(broken)? {
        Ok(text) => Ok(String::from_utf8_lossy(&text).into_owned()),
        Err(message) => {
            Err(format!("the other node answered: {}", String::from_utf8_lossy(&message)))
        }
    }
}

fn broken(error: io::Error) -> String {
    format!("the link to the other node failed: {}", without_code(&error))
}
