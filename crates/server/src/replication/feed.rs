//! A replica's connection stays with its worker, which tops up its output once in each turn of the
//! loop. Writers only append to the log, so no replica can slow them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use net::ConnId;
use resp::Output;
use storage::DiskFile;
use topology::replication::{ReplicaId, ReplicaState};

use super::spool::read_exactly;
use crate::connection::{Connection, Modes, State};
use crate::shared::Shared;
use crate::worker::Worker;

/// No more is read for a replica while this much is unsent, and twice what the last turn logged.
const WINDOW: usize = 512 * 1024;
const MAX_WINDOW: usize = 8 << 20;
const FILE_PIECE: u64 = 256 * 1024;

/// Redis would pass over their commands, and with them the transactions that they are part of.
pub(super) const NEEDS_MODULES: &str =
    "there are keys of JSON or probabilistic types, and only a larder replica can take those";

/// What a connection has said of itself with REPLCONF.
#[derive(Debug, Default)]
pub struct Introduction {
    pub port: u16,
    pub host: Option<String>,
    pub knows_new_ids: bool,
    pub is_larder: bool,
    pub wants_only_snapshot: bool,
    pub wants_only_functions: bool,
}

/// One worker's replicas, and what it owes those of the others.
#[derive(Default)]
pub struct Feeds {
    all: Vec<Feed>,
    /// Of connections that have not sent PSYNC yet.
    introductions: foldhash::HashMap<ConnId, Introduction>,
    /// Some connection has begun to wait for acknowledgements in this turn.
    pub wants_acks: bool,
    announced: u64,
    output: Output,
}

pub(super) struct Feed {
    id: ReplicaId,
    conn: ConnId,
    /// It sent SYNC, so it expects no answer before the snapshot, and may never acknowledge.
    is_plain: bool,
    ends_with_snapshot: bool,
    /// For a replica without modules: [`keyspace::Keyspace::modules_stored_until`] when it came.
    modules_until: Option<u64>,
    /// To be sent before anything else.
    preface: Vec<u8>,
    stage: Stage,
    has_acknowledged: bool,
    /// Since the last patrol: whether it took any bytes, and the count of reads before.
    has_taken: bool,
    reads: u64,
}

enum Stage {
    Waiting,
    Snapshot { file: Arc<dyn DiskFile>, sent: u64, size: u64 },
    Stream,
    Over,
}

impl Feeds {
    pub(super) fn introduction(&mut self, conn: ConnId) -> &mut Introduction {
        self.introductions.entry(conn).or_default()
    }

    fn of(&mut self, conn: &Connection) -> Option<&mut Feed> {
        self.all.iter_mut().find(|feed| feed.conn == conn.id)
    }

    pub(super) fn note_acknowledgement(&mut self, conn: &Connection) -> bool {
        let feed = self.of(conn).filter(|feed| matches!(feed.stage, Stage::Stream));
        feed.map(|feed| feed.has_acknowledged = true).is_some()
    }
}

impl Feed {
    /// Appends the next piece to `out`, if there is one.
    fn read(&mut self, shared: &Shared, out: &mut Vec<u8>) -> io::Result<()> {
        out.append(&mut self.preface);
        match &mut self.stage {
            Stage::Waiting | Stage::Over => {}
            Stage::Stream => shared.replication.spool.read(&shared.keyspace, self.id, out)?,
            Stage::Snapshot { file, sent, size } => {
                let len = FILE_PIECE.min(*size - *sent);
                read_exactly(file.clone(), *sent, len, out)?;
                *sent += len;
                if sent == size {
                    self.stage = if self.ends_with_snapshot { Stage::Over } else { Stage::Stream };
                    if self.is_plain {
                        shared.steer(|state| {
                            state.node.set_replica_state(self.id, ReplicaState::Online)
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

impl Worker {
    /// Makes the connection a replica's. With a `continuation`, it gets that line and the stream.
    pub(super) fn begin_feed(
        &mut self,
        conn: &mut Connection,
        is_plain: bool,
        continuation: Option<String>,
        modules_until: Option<u64>,
    ) {
        let introduction = self.feeds.introductions.remove(&conn.id).unwrap_or_default();
        self.forget_interests(conn);
        conn.modes.insert(Modes::REPLICA);
        self.feeds.all.push(Feed {
            id: conn.client.id,
            conn: conn.id,
            is_plain,
            ends_with_snapshot: introduction.wants_only_snapshot,
            modules_until,
            stage: if continuation.is_some() { Stage::Stream } else { Stage::Waiting },
            has_acknowledged: continuation.is_some(),
            preface: continuation.unwrap_or_default().into_bytes(),
            has_taken: false,
            reads: 0,
        });
        self.shared.workers[self.index].is_feeding.store(true, SeqCst);
    }

    pub(super) fn announce_snapshot(&mut self, conn: &Connection, line: String) {
        if let Some(feed) = self.feeds.of(conn).filter(|feed| !feed.is_plain) {
            feed.preface.extend(line.into_bytes());
        }
    }

    pub(super) fn send_snapshot(&mut self, conn: &Connection, file: Arc<dyn DiskFile>, size: u64) {
        let Some(feed) = self.feeds.of(conn) else { return };
        feed.preface.extend(format!("${size}\r\n").into_bytes());
        feed.stage = Stage::Snapshot { file, sent: 0, size };
        self.shared
            .steer(|state| state.node.set_replica_state(feed.id, ReplicaState::ReceivingSnapshot));
    }

    /// Gets what has been logged on its way to the replicas. Called before each poll.
    #[inline]
    pub fn serve_replicas(&mut self) {
        if self.shared.replication.replica_count() > 0 {
            if std::mem::take(&mut self.feeds.wants_acks) {
                self.shared.remark(&["REPLCONF", "GETACK", "*"]);
            }
            let before = self.feeds.announced;
            self.shared.announce_log(&mut self.feeds.announced, Some(self.index));
            let window = MAX_WINDOW.min(WINDOW + 2 * (self.feeds.announced - before) as usize);
            (0..self.feeds.all.len()).rev().for_each(|at| self.top_up(at, window));
        }
    }

    fn top_up(&mut self, at: usize, window: usize) {
        let Feeds { all, output, .. } = &mut self.feeds;
        let feed = &mut all[at];
        while self.reactor.unsent(feed.conn) < window {
            let mut buffer = std::mem::take(output).into_vec();
            if let Err(error) = feed.read(&self.shared, &mut buffer) {
                feed.stage = Stage::Waiting;
                return self
                    .shared
                    .drop_replica(feed.id, &format!("its file cannot be read: {error}"));
            }
            // Asked after reading, so that nothing which came with such a value is sent.
            let modules_until = self.shared.keyspace.modules_stored_until();
            if feed.modules_until.is_some_and(|before| before != modules_until) {
                feed.stage = Stage::Waiting;
                return self.shared.drop_replica(feed.id, NEEDS_MODULES);
            }
            let len = buffer.len() as u64;
            *output = Output::from(buffer);
            if len == 0 {
                if matches!(feed.stage, Stage::Over) {
                    let conn = feed.conn;
                    self.with_connection(conn, |_, conn| conn.state = State::Closing);
                }
                return;
            }
            feed.has_taken = true;
            self.stats.writes.add(1);
            self.stats.output_bytes.add(len);
            self.stats.replication_bytes.add(len);
            self.reactor.send(feed.conn, output);
            // A connection that has failed takes any amount, and is about to be closed.
            if self.reactor.unsent(feed.conn) == 0 {
                return;
            }
        }
        self.reactor.notify_when_drained(feed.conn);
    }

    /// Once a second: keeps waiting replicas from timing out, and tells the node which of those
    /// that cannot acknowledge are alive.
    pub fn patrol_feeds(&mut self) {
        for at in 0..self.feeds.all.len() {
            let conn = self.feeds.all[at].conn;
            let reads = self.connection_at(conn.index()).map_or(0, |conn| conn.totals.reads);
            let feed = &mut self.feeds.all[at];
            if matches!(feed.stage, Stage::Waiting) {
                feed.preface.push(b'\n');
            }
            let has_spoken = std::mem::replace(&mut feed.reads, reads) != reads;
            let has_taken = std::mem::take(&mut feed.has_taken);
            let is_reading = match feed.stage {
                Stage::Stream => feed.is_plain && (has_taken || self.reactor.unsent(conn) == 0),
                _ => has_taken,
            };
            if !feed.has_acknowledged && (has_spoken || is_reading) {
                self.shared.steer(|state| state.node.heard_from_replica(feed.id));
            }
        }
    }

    /// For a connection that closes.
    pub fn leave_replication(&mut self, conn: &Connection) {
        let by_peer = conn.input.ended;
        if !self.feeds.introductions.is_empty() {
            self.feeds.introductions.remove(&conn.id);
        }
        if conn.is_voter {
            self.shared.voter_left(by_peer);
        }
        if conn.modes.contains(Modes::REPLICA) {
            self.feeds.all.retain(|feed| feed.conn != conn.id);
            let (shared, id) = (&self.shared, conn.client.id);
            shared.workers[self.index].is_feeding.store(!self.feeds.all.is_empty(), SeqCst);
            shared.steer(|state| {
                state.replicas.remove(&id);
                state.node.detach(id, by_peer);
                shared.replication.spool.close(&shared.keyspace, id);
            });
        }
    }
}

impl Shared {
    /// Wakes the workers that feed replicas, if the log has grown past `announced`.
    pub(super) fn announce_log(&self, announced: &mut u64, own_worker: Option<usize>) {
        let end = self.keyspace.log().end();
        if std::mem::replace(announced, end) != end {
            let is_asleep = |index: &usize| {
                Some(*index) != own_worker && self.workers[*index].is_feeding.load(SeqCst)
            };
            (0..self.workers.len()).filter(is_asleep).for_each(|index| self.ask(index, |_| {}));
        }
    }
}
