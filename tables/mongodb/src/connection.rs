//! Reads a client's messages, and answers each in turn.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use store::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::command;
use crate::scram::Challenge;
use crate::server::Server;
use crate::wire::{self, Envelope};

const READ_BYTES: usize = 4 << 10;
/// Larger buffers are given back after use, so that an idle connection is small.
const KEPT_BYTES: usize = 256 << 10;

pub struct Client {
    pub id: u64,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub login: Login,
}

pub enum Login {
    None,
    Challenged(Challenge),
    /// The database is the one that the client named. Users belong to none.
    User {
        name: Arc<str>,
        database: String,
    },
}

impl Client {
    pub fn user(&self) -> Option<&Arc<str>> {
        if let Login::User { name, .. } = &self.login { Some(name) } else { None }
    }

    pub fn is_admitted(&self, server: &Server) -> bool {
        server.users.is_none() || self.user().is_some()
    }
}

pub async fn serve(server: Arc<Server>, mut stream: Stream) {
    let mut client =
        Client { id: stream.id(), peer: stream.peer(), local: stream.local(), login: Login::None };
    if let Err(error) = converse(&server, &mut client, &mut stream).await {
        tracing::debug!("closing the connection from {}: {error}", client.peer);
    }
}

async fn converse(
    server: &Arc<Server>,
    client: &mut Client,
    stream: &mut Stream,
) -> io::Result<()> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let mut start = 0;
    loop {
        let limit = if client.is_admitted(server) {
            wire::MAX_MESSAGE_BYTES
        } else {
            wire::MAX_ANONYMOUS_BYTES
        };
        let unread = &input[start..];
        let length = unread.first_chunk().map(|header| wire::announced_length(*header, limit));
        let length = length.transpose().map_err(io::Error::other)?;
        let Some(message) = length.and_then(|length| unread.get(..length)) else {
            input.drain(..std::mem::take(&mut start));
            if input.is_empty() {
                input.shrink_to(KEPT_BYTES);
            }
            // The buffer grows with what has arrived, not with what was announced.
            input.reserve(READ_BYTES);
            if stream.read_buf(&mut input).await? == 0 {
                return Ok(());
            }
            continue;
        };
        start += message.len();

        let envelope = Envelope::read(message).map_err(io::Error::other)?;
        envelope.open_reply(&mut output);
        command::respond(server, client, message, envelope, &mut output).await;
        if envelope.wants_reply {
            wire::seal(&mut output);
            stream.write_all(&output).await?;
            stream.flush().await?;
        }
        output.clear();
        output.shrink_to(KEPT_BYTES);
    }
}
