//! The target's side. Workers answer the source's requests, and threads apply its stream straight
//! to the keyspace, where the slots stay hidden. It all goes into this node's own log, so its AOF
//! and its replicas have the keys before it takes the slots.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::Duration;

use collections::{Entry, Usage};
use keyspace::{Db, Flush};
use rdb::Record;
use topology::cluster::SlotSet;
use topology::migration::{Answer, Import, Mark, Plan, Reaction, Request, copies_needed};

use super::link::Link;
use super::succession::log_mark;
use super::{Side, Stage, Task, WINDOW};
use crate::persistence::{load_in_parallel, take_prefetched};
use crate::replay::Replayer;
use crate::shared::{Gates, Shared};

/// A collection of this size is logged as many commands, so that no lock is held for long.
const HUGE: usize = 1 << 20;
/// These keep up with the source's one thread, and leave the other cores to the workers.
const MAX_LOADERS: usize = 2;
const NAP: Duration = Duration::from_millis(50);
const OVER: &str = "the import is over";

impl Shared {
    /// With `invites`, it is this side that starts the move. `db` holds the token.
    pub(super) fn begin_import(
        &self,
        db: &mut Db,
        plan: Plan,
        invites: bool,
    ) -> Result<(), String> {
        self.check_plan(&plan, Side::Target)?;
        let import = self
            .read_cluster(|cluster| Import::begin(plan.clone(), WINDOW, self.moment(), cluster))?;
        self.drop_keys(db, &plan.slots, Flush::Async);
        plan.slots.iter().for_each(|slot| db.set_incoming(slot, true));
        // As one transaction, a replica runs both with the token.
        crate::slots::log_trim(db, &plan.slots);
        log_mark(db, &Mark::Incoming(plan.clone()));
        let task = self.add_task(plan, Side::Target, Some(import));
        self.in_background(move |shared| {
            let Err(reason) = receive(shared, &task, invites);
            if !task.is_over() && !shared.gates().contains(Gates::STOPPING) {
                let mut db = Db::new(shared.keyspace.clone());
                db.wait_to_roam();
                shared.discard_import(&mut db, &task, &reason);
                shared.settle(&mut db);
            }
        });
        Ok(())
    }

    /// `db` holds the token.
    pub(super) fn discard_import(&self, db: &mut Db, task: &Task, reason: &str) {
        // A demoted target's successor may hold to its pledge, and its replicas need the keys then.
        let is_left_to_successor = self.read_replication(|node| node.link().is_some())
            && self.read_cluster(|it| it.pledges().iter().any(|it| *it.plan() == task.plan));
        if self.end_task(task, Err(reason.into())) && !is_left_to_successor {
            self.trim_incoming(db, &task.plan.slots);
        }
    }

    /// The slots have been claimed. `db` holds the token.
    pub(super) fn complete_import(&self, db: &mut Db, plan: &Plan) {
        self.moves.find(plan.id).inspect(|task| _ = self.end_task(task, Ok(())));
        // The claim may have been overruled while it was being saved.
        self.trim_incoming(db, &plan.slots);
    }

    fn trim_incoming(&self, db: &mut Db, slots: &SlotSet) {
        let incoming = SlotSet::from_iter(slots.iter().filter(|&slot| db.is_incoming(slot)));
        self.trim(db, &incoming);
    }

    /// `db` holds the token.
    pub(super) fn answer_source(
        &self,
        db: &mut Db,
        plan: &Plan,
        request: Request,
        piece: &[u8],
    ) -> Answer {
        let mut reason = "it has no such import".into();
        if request == Request::Begin && self.moves.find(plan.id).is_none() {
            reason = self.begin_import(db, plan.clone(), false).err().unwrap_or(reason);
        }
        if let Some(task) =
            self.moves.find(plan.id).filter(|task| task.side == Side::Target && task.plan == *plan)
        {
            match self.react(&task, request, piece) {
                Some(Reaction::Answer(answer)) => return answer,
                Some(Reaction::Take { after }) => {
                    self.change_cluster(db, |cluster| {
                        cluster.note_epoch(after);
                        cluster.take_slots(&plan.slots);
                    });
                    self.complete_import(db, plan);
                }
                Some(Reaction::Accept(pledge)) => self.open_pledge(*pledge),
                Some(Reaction::Discard(reason)) => self.discard_import(db, &task, reason),
                None => {}
            }
            reason = task
                .state
                .lock()
                .ended
                .clone()
                .and_then(|(_, outcome)| outcome.err())
                .unwrap_or(reason);
        }
        let answer = self.read_cluster(|cluster| Answer::without_import(plan, cluster, &reason));
        if self.read_cluster(|cluster| answer.is_binding(request, cluster)) {
            self.log_pledges(db);
            db.commit();
            // As after a write, the reply waits for the replicas.
            db.set_logged_to(self.keyspace.log().end());
        }
        answer
    }

    fn react(&self, task: &Task, request: Request, piece: &[u8]) -> Option<Reaction> {
        let state = &mut *task.state.lock();
        let (import, progress) = (state.import.as_mut()?, state.progress);
        let reaction =
            self.read_cluster(|cluster| import.handle(self.moment(), cluster, request, progress));
        (state.stage, state.heard_at) = (Stage::Streaming, self.keyspace.clock().unix_ms());
        if matches!(reaction, Reaction::Answer(_)) && !piece.is_empty() {
            state.pieces.push_back(piece.to_vec());
            task.has_input.notify_all();
        }
        Some(reaction)
    }
}

/// It ends with an error even if the slots were taken, which a worker does.
fn receive(
    shared: &Arc<Shared>,
    task: &Task,
    invites: bool,
) -> Result<std::convert::Infallible, String> {
    if invites {
        Link::new(task.plan.source, &task.plan).ask(shared, "export", b"")?;
    }
    let mut inflow = Inflow { shared, task, piece: io::Cursor::default(), problem: None };
    let verifies_checksum = shared.keyspace.config().rdbchecksum;
    let loaded = load_in_parallel(&mut inflow, verifies_checksum, MAX_LOADERS, |mut batches| {
        let mut applier = Applier::new(shared, task)?;
        batches.try_for_each(|batch| applier.load(&batch))
    });
    let explain = |reason| format!("the snapshot cannot be loaded: {reason}");
    let mut applied = loaded.map_err(|reason| inflow.problem.take().unwrap_or(explain(reason)))?;

    let (mut applier, mut commands) = (Applier::new(shared, task)?, Vec::new());
    loop {
        inflow.read_arrived(&mut commands)?;
        let len = applier.replay(&commands)?;
        commands.drain(..len);
        applied += len as u64;
        make_safe(shared, task)?;
        task.state.lock().progress.safe = applied;
    }
}

/// Why to stop, if there is a reason.
fn check(shared: &Shared, task: &Task) -> Result<(), String> {
    let gates = shared.gates();
    if gates.intersects(
        Gates::WRITES_PAUSED
            | Gates::WRITES_HELD
            | Gates::READ_ONLY
            | Gates::DISK_FAILING
            | Gates::STOPPING,
    ) {
        return Err("the target takes no writes at present".into());
    }
    let state = task.state.lock();
    let import = state.import.as_ref().ok_or(OVER)?;
    shared
        .read_cluster(|cluster| import.obstacle(shared.moment(), cluster))
        .map_or(Ok(()), |obstacle| Err(obstacle.into()))
}

/// Waits until all that has been logged is in the AOF and on the replicas.
fn make_safe(shared: &Shared, task: &Task) -> Result<(), String> {
    let offset = shared.keyspace.log().end();
    let is_replicated = || {
        let (online, to_ack) =
            (shared.online_replica_count(), shared.keyspace.config().min_replicas_to_ack);
        shared.replicas_that_have(offset, false)
            >= shared.read_cluster(|cluster| copies_needed(cluster, online, to_ack))
    };
    if !is_replicated() {
        shared.ask(0, |worker| worker.feeds.wants_acks = true);
    }
    if shared.persistence.journal.is_on() && !shared.sync_journal() {
        return Err("the target cannot write its AOF".into());
    }
    while !is_replicated() {
        check(shared, task)?;
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// The stream, as the workers queue it.
struct Inflow<'a> {
    shared: &'a Shared,
    task: &'a Task,
    piece: io::Cursor<Vec<u8>>,
    /// Why reading failed, for a caller that gets the failure through a parser.
    problem: Option<String>,
}

impl Inflow<'_> {
    /// Waits until the current piece has unread bytes.
    fn wait(&mut self) -> Result<(), String> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            check(self.shared, self.task)?;
            let mut state = self.task.state.lock();
            match state.pieces.pop_front() {
                Some(piece) => {
                    state.progress.consumed += piece.len() as u64;
                    self.piece = io::Cursor::new(piece);
                }
                None if self.task.is_over() => {}
                None => _ = self.task.has_input.wait_for(&mut state, NAP),
            }
        }
        Ok(())
    }

    /// Waits for bytes, and takes all that are there, so that one sync covers them.
    fn read_arrived(&mut self, into: &mut Vec<u8>) -> Result<(), String> {
        let queued = self.task.state.lock().pieces.len();
        for _ in 0..queued.max(1) {
            self.wait()?;
            self.piece.read_to_end(into).map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

impl BufRead for Inflow<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.problem = self.wait().err();
        if self.problem.is_some() {
            Err(io::ErrorKind::ConnectionAborted.into())
        } else {
            self.piece.fill_buf()
        }
    }

    fn consume(&mut self, len: usize) {
        self.piece.consume(len);
    }
}

impl Read for Inflow<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.piece.read(buffer)
    }
}

struct Applier<'a> {
    shared: &'a Shared,
    task: &'a Task,
    db: Box<Db>,
    replayer: Replayer,
}

impl<'a> Applier<'a> {
    fn new(shared: &'a Arc<Shared>, task: &'a Task) -> Result<Self, String> {
        let mut replayer = Replayer::new(shared).map_err(|error| error.to_string())?;
        replayer.stop_on(task.is_over.clone());
        Ok(Self { shared, task, db: Db::new(shared.keyspace.clone()), replayer })
    }

    /// Stores a part of the snapshot.
    fn load(&mut self, batch: &rdb::Batch) -> Result<(), String> {
        self.make_room(batch.len())?;
        let (config, mut keys) = (self.db.config().clone(), Vec::new());
        for record in batch.records(&config) {
            match record.map_err(|error| error.to_string())? {
                Record::Key { database, .. } if database as usize >= config.database_count() => {
                    return Err("the source has more databases than the target".into());
                }
                Record::Key { database, entry, usage } => keys.push((database, entry, usage)),
                Record::Aux { .. } | Record::Function(_) => {}
            }
        }
        while let Some(mut some) = take_prefetched(&mut self.db, &mut keys) {
            some.try_for_each(|(database, entry, usage)| self.store(database, entry, usage))?;
        }
        Ok(())
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), String> {
        self.db.refresh();
        self.shared
            .make_room(&mut self.db, bytes)
            .or(Err("the slots do not fit in the target's maxmemory".into()))
    }

    /// Returns how many bytes were whole commands.
    fn replay(&mut self, commands: &[u8]) -> Result<usize, String> {
        self.make_room(commands.len())?;
        self.replayer
            .feed(commands)
            .map(|progress| progress.applied)
            .map_err(|damage| damage.problem)
    }

    fn store(&mut self, database: u32, entry: Entry, usage: Option<Usage>) -> Result<(), String> {
        if self.db.is_logging() && entry.is_large() && entry.heap_bytes() >= HUGE {
            return self.store_in_pieces(database, &entry);
        }
        let db = &mut *self.db;
        let dump = |db: &Db, entry| rdb::payload::dump(entry, db.config());
        let payload = db.is_logging().then(|| dump(db, &entry));
        db.select(database);
        while db.lock_key(entry.key(), true).is_err() {
            std::thread::yield_now();
            db.renew_patience();
        }
        let slot = db.sole_open_slot().unwrap_or_else(|| spec::slot(entry.key()));
        let outcome = if self.task.is_over() || !self.task.plan.slots.contains(slot) {
            Err("it has a key of another slot".into())
        } else {
            if db.is_logging() {
                let (payload, deadline) = (
                    payload.unwrap_or_else(|| dump(db, &entry)),
                    entry.deadline().map_or(0, |at| at.max(1)),
                );
                db.log(&[
                    if db.needs_larder(&entry) { rdb::RESTORE_MODULE } else { b"RESTORE" },
                    entry.key(),
                    deadline.to_string().as_bytes(),
                    &payload,
                    b"ABSTTL",
                    b"REPLACE",
                ]);
            }
            db.note_change();
            db.load(entry, usage).or(Err("it has a key twice".into()))
        };
        self.shared.settle(db);
        outcome
    }

    fn store_in_pieces(&mut self, database: u32, entry: &Entry) -> Result<(), String> {
        self.replayer.select(database);
        let mut drain = |commands: &mut Vec<u8>| {
            self.replay(commands).map(|len| _ = commands.drain(..len)).map_err(io::Error::other)
        };
        let mut commands = Vec::new();
        let written = rdb::write_commands(&mut commands, entry, &mut drain);
        written.and_then(|()| drain(&mut commands)).map_err(|error| error.to_string())
    }
}
