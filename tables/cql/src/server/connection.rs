//! One connection's I/O.
//!
//! Each read's requests are answered together, into one buffer. Replies may leave in any order,
//! since each names its stream: a write's waits for its sync, and a slow statement runs on another
//! thread, while the requests behind them go on.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use store::{Stream, Ticket};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;

use super::Node;
use super::execution::Tally;
use super::session::{Pace, Release, Session};
use crate::error::Error;
use crate::protocol::frame::{HEADER_LEN, Header};

const READ_BYTES: usize = 16 << 10;
/// No more requests are taken while this much waits to be sent, or this many slow ones run.
const MAX_UNSENT_BYTES: usize = 1 << 20;
const MAX_SLOW_REQUESTS: usize = 8;

struct Connection {
    session: Session,
    input: BytesMut,
    /// How much of a refused frame's body is still to be thrown away.
    discard: usize,
    output: Vec<u8>,
    sent: usize,
    /// Replies to writes, in the order of their commits.
    held: VecDeque<(Ticket, Vec<Reply>)>,
    held_replies: usize,
    slow: JoinSet<(i16, Vec<u8>, Release)>,
    /// Whether to read no more, and to close once all is answered.
    is_ending: bool,
}

struct Reply {
    stream: i16,
    tally: Tally,
    frame: smallvec::SmallVec<[u8; 24]>,
}

pub(super) async fn serve(node: Arc<Node>, stream: Stream) {
    let peer = stream.peer();
    let session = Session::new(node, peer.ip(), stream.local());
    let mut connection = Connection {
        session,
        input: BytesMut::new(),
        discard: 0,
        output: Vec::new(),
        sent: 0,
        held: VecDeque::new(),
        held_replies: 0,
        slow: JoinSet::new(),
        is_ending: false,
    };
    let (reader, writer) = tokio::io::split(stream);
    if let Err(error) = connection.run(reader, writer).await {
        tracing::debug!("A CQL connection from {peer}: {error}");
    }
}

impl Connection {
    async fn run(
        &mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
    ) -> std::io::Result<()> {
        let (mut events, mut is_flushed) = (None, true);
        loop {
            self.answer_requests();
            if self.session.wants_events && events.is_none() {
                events = Some(self.session.node.events.subscribe());
            }
            let has_room = self.has_room();
            let unsent = &self.output[self.sent..];
            if self.is_ending && unsent.is_empty() && self.held.is_empty() && self.slow.is_empty() {
                return writer.shutdown().await;
            }
            self.input.reserve(READ_BYTES / 4);
            tokio::select! {
                biased;
                written = send(&mut writer, unsent), if !unsent.is_empty() || !is_flushed => {
                    is_flushed = unsent.is_empty();
                    self.advance(written?);
                }
                synced = first_sync(&mut self.held) => {
                    self.release(synced);
                    if self.held.front().is_some_and(|(ticket, _)| ticket.is_synced()) {
                        self.release(Ok(()));
                    }
                }
                Some(done) = self.slow.join_next(), if !self.slow.is_empty() => {
                    let (stream, frame, answer) = done?;
                    let start = self.output.len();
                    self.output.extend(frame);
                    self.settle(stream, start, answer);
                }
                event = async { events.as_mut()?.recv().await.ok() }, if events.is_some() && has_room => match event {
                    Some(change) => self.session.write_event(&change, &mut self.output),
                    // It has missed some. A driver that reconnects reads the whole schema again.
                    None => return Ok(()),
                },
                read = reader.read_buf(&mut self.input), if has_room && !self.is_ending => {
                    self.is_ending = read? == 0;
                    if self.input.len() == self.input.capacity() {
                        self.input.reserve(READ_BYTES);
                    }
                }
            }
        }
    }

    fn has_room(&self) -> bool {
        self.output.len() - self.sent < MAX_UNSENT_BYTES
            && self.held_replies < MAX_UNSENT_BYTES
            && self.slow.len() < MAX_SLOW_REQUESTS
    }

    fn advance(&mut self, written: usize) {
        self.sent += written;
        if self.sent == self.output.len() || self.sent > MAX_UNSENT_BYTES {
            self.output.drain(..std::mem::take(&mut self.sent));
            self.output.shrink_to(MAX_UNSENT_BYTES / 4);
        }
    }

    fn answer_requests(&mut self) {
        let mut input = std::mem::take(&mut self.input);
        let is_large = input.len() > MAX_UNSENT_BYTES;
        while self.has_room() {
            let discarded = self.discard.min(input.len());
            input.advance(discarded);
            self.discard -= discarded;
            let Some(header) = Header::parse(&input) else { break };
            if let Err(error) = header.check(self.session.max_body_len()) {
                self.session.refuse(&header, &error, &mut self.output);
                if let Error::Protocol(_) = error {
                    self.is_ending = true;
                    input.clear();
                }
                self.discard = HEADER_LEN + header.body_len;
                continue;
            }
            let Some(body) = input.get(HEADER_LEN..HEADER_LEN + header.body_len) else { break };
            self.answer(header, body);
            input.advance(HEADER_LEN + header.body_len);
        }
        if !is_large || !input.is_empty() {
            self.input = input;
        }
    }

    fn answer(&mut self, header: Header, body: &[u8]) {
        let start = self.output.len();
        match self.session.answer(&header, body, Pace::OnlyIfQuick, &mut self.output) {
            Release::TooSlow => {
                let (mut session, body) = (self.session.clone(), body.to_vec());
                self.slow.spawn_blocking(move || {
                    let mut frame = Vec::new();
                    let answer = session.answer(&header, &body, Pace::Any, &mut frame);
                    (header.stream, frame, answer)
                });
            }
            answer => self.settle(header.stream, start, answer),
        }
    }

    /// Takes the reply at the end of the output back out, if it must wait for a sync.
    fn settle(&mut self, stream: i16, start: usize, answer: Release) {
        let Release::AfterSync(ticket, tally) = answer else { return };
        let reply = Reply { stream, tally, frame: self.output[start..].into() };
        self.output.truncate(start);
        self.held_replies += size_of::<Reply>() + reply.frame.len();
        // The first group is being waited for. All that come meanwhile share the next sync.
        match self.held.get_mut(1) {
            Some((last, replies)) => {
                replies.push(reply);
                if ticket.seq() > last.seq() {
                    *last = ticket;
                }
            }
            None => self.held.push_back((ticket, vec![reply])),
        }
    }

    fn release(&mut self, synced: store::Result<()>) {
        let failure = synced.err().map(Error::from);
        for reply in self.held.pop_front().into_iter().flat_map(|(_, replies)| replies) {
            self.held_replies -= size_of::<Reply>() + reply.frame.len();
            reply.tally.record(&self.session.node, failure.is_none());
            match &failure {
                None => self.output.extend_from_slice(&reply.frame),
                Some(error) => self.session.write_error(reply.stream, error, &mut self.output),
            }
        }
    }
}

/// Writes some bytes or, given none, flushes those that TLS still holds.
async fn send(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> std::io::Result<usize> {
    if bytes.is_empty() {
        return writer.flush().await.map(|()| 0);
    }
    match writer.write(bytes).await? {
        0 => Err(std::io::ErrorKind::WriteZero.into()),
        written => Ok(written),
    }
}

async fn first_sync(held: &mut VecDeque<(Ticket, Vec<Reply>)>) -> store::Result<()> {
    match held.front_mut() {
        Some((ticket, _)) => ticket.await,
        None => pending().await,
    }
}
