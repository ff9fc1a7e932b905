//! The thread of one link to a primary: it shakes hands, syncs, and applies the stream.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Instant;

use config::AppendFsync;
use keyspace::Db;
use topology::Address;
use topology::replication::{LinkEnd, LinkId, Step};

use super::wire::Wire;
use crate::client::{Client, Profile};
use crate::connection::Modes;
use crate::replay::Replayer;
use crate::shared::Shared;

pub(super) const READ_BYTES: usize = 256 * 1024;
const MAX_LINE: u64 = 4096;

pub(super) type Input<'a> = BufReader<Wire<'a>>;

pub(super) fn run(shared: &Arc<Shared>, link: LinkId, primary: &Address) {
    let Err(end) = Wire::dial(shared, link, primary).and_then(follow);
    shared.steer(|state| state.node.link_ended(link, end));
}

fn follow(wire: Wire<'_>) -> Result<Infallible, LinkEnd> {
    let (shared, link) = (wire.shared, wire.link);
    let _alone = shared.replication.linking.lock();
    let mut db = Db::new(shared.keyspace.clone());
    db.wait_to_roam();
    let has_data = !db.census().is_empty();
    let mut step = shared.steer(|state| state.node.connected(link, has_data));
    db.unlock();

    let mut input = BufReader::with_capacity(READ_BYTES, wire);
    while let Step::Ask(requests) = step {
        input.get_mut().send(&requests)?;
        let line = read_line(&mut input)?;
        step = shared.steer(|state| state.node.handle_reply(link, &line));
    }
    match step {
        Step::LoadSnapshot => super::receive::full_sync(&mut input, &mut db)?,
        Step::Stream => {}
        Step::Ask(_) | Step::Stop => return Err(LinkEnd::Closed),
    }
    let arrived = input.buffer().to_vec();
    Applier::new(input.into_inner(), arrived)?.run()
}

/// Without its ending.
pub(super) fn read_line(input: &mut Input<'_>) -> Result<Vec<u8>, LinkEnd> {
    let mut line = Vec::new();
    match input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
        Ok(_) if line.ends_with(b"\n") => Ok(line.trim_ascii_end().to_vec()),
        _ => Err(input
            .get_mut()
            .end
            .take()
            .unwrap_or(LinkEnd::Failed("it does not speak Redis's protocol".into()))),
    }
}

struct Applier<'a> {
    wire: Wire<'a>,
    replayer: Replayer,
    /// The link as CLIENT LIST shows it.
    client: Arc<Client>,
    /// The first `filled` bytes have arrived, and are not applied yet.
    buffer: Vec<u8>,
    filled: usize,
    /// The offsets, applied and synced, that were last sent.
    reported: Option<(u64, Option<u64>)>,
}

impl<'a> Applier<'a> {
    fn new(wire: Wire<'a>, arrived: Vec<u8>) -> Result<Self, LinkEnd> {
        let (shared, [peer, local]) = (wire.shared, wire.addresses()?);
        let mut profile = Profile::new(acl::Users::default().default_user().clone());
        profile.status.modes = Modes::PRIMARY;
        let mut replayer =
            Replayer::new(shared).map_err(|error| LinkEnd::Failed(error.to_string()))?;
        let client = Arc::new(Client {
            id: shared.clients.reserve(usize::MAX).expect("there is room for one more"),
            worker: 0,
            conn: net::ConnId::NONE,
            peer,
            local,
            fd: -1,
            connected_at: shared.keyspace.clock().unix_ms(),
            profile: profile.into(),
        });
        shared.clients.register(client.clone());
        replayer.relay(wire.link, client.clone());
        Ok(Self { wire, replayer, client, filled: arrived.len(), buffer: arrived, reported: None })
    }

    fn run(&mut self) -> Result<Infallible, LinkEnd> {
        let shared = self.wire.shared;
        let (mut announced, mut parse_at, mut is_idle) = (0, Instant::now(), true);
        loop {
            if self.filled > 0 && (self.filled < 4 * READ_BYTES || Instant::now() >= parse_at) {
                let started = Instant::now();
                let is_stuck = self.apply()? == 0;
                // A huge transaction is parsed anew each time, which must not come to be all the work.
                parse_at = if is_stuck { started + started.elapsed() * 5 } else { started };
                shared.announce_log(&mut announced, None);
                shared.write_journal();
            }
            self.acknowledge(is_idle)?;
            if shared.clients.get(self.client.id).is_none() {
                return Err(LinkEnd::Failed("a client killed the link".into()));
            }
            if self.buffer.len() < self.filled + READ_BYTES
                || self.filled == 0 && self.buffer.len() > 8 * READ_BYTES
            {
                self.buffer.resize(self.filled + READ_BYTES, 0);
                self.buffer.shrink_to(4 * self.buffer.len());
            }
            let len = self.wire.receive(&mut self.buffer[self.filled..])?;
            (self.filled, is_idle) = (self.filled + len, len == 0);
        }
    }

    /// Returns how many bytes that took from the buffer.
    fn apply(&mut self) -> Result<usize, LinkEnd> {
        let outcome = self.replayer.feed(&self.buffer[..self.filled]);
        let unusable =
            |problem| LinkEnd::Unusable(format!("its stream cannot be applied: {problem}"));
        let applied = outcome.map_err(|damage| unusable(damage.problem))?.applied;
        if applied > 0 {
            self.buffer.copy_within(applied..self.filled, 0);
            self.filled -= applied;
        }
        let status = &mut self.client.profile.lock().status;
        status.totals.input_bytes += applied as u64;
        status.totals.active_at = self.wire.shared.keyspace.clock().unix_ms();
        (status.database, status.input_bytes, status.input_capacity) =
            (self.replayer.database(), self.filled, self.buffer.len());
        Ok(applied)
    }

    /// When asked, once a second, and when the stream has paused after some progress.
    fn acknowledge(&mut self, is_idle: bool) -> Result<(), LinkEnd> {
        let (shared, is_asked) = (self.wire.shared, self.replayer.take_request_for_ack());
        let is_due = is_asked || self.wire.has_been_quiet();
        if !is_due && !is_idle {
            return Ok(());
        }
        let journal = &shared.persistence.journal;
        if is_asked && shared.keyspace.config().appendfsync == AppendFsync::Always {
            shared.sync_journal();
        }
        let synced = journal.is_whole().then(|| journal.synced());
        let state = shared.observe();
        let Some(offset) = state.node.acknowledgement(self.wire.link) else { return Ok(()) };
        let synced = synced.map(|synced| state.stream_offset(synced).min(offset));
        drop(state);
        if self.reported.replace((offset, synced)) == Some((offset, synced)) && !is_due {
            return Ok(());
        }
        let mut words = vec!["REPLCONF".into(), "ACK".into(), offset.to_string()];
        words.extend(synced.into_iter().flat_map(|synced| ["FACK".into(), synced.to_string()]));
        self.wire.send(&[words.into_iter().map(String::into_bytes).collect()])
    }
}

impl Drop for Applier<'_> {
    fn drop(&mut self) {
        self.wire.shared.clients.remove(self.client.id);
    }
}
