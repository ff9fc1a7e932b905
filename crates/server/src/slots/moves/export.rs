//! The source's thread.

use std::io;
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use config::Config;
use keyspace::Db;
use topology::migration::{
    Answer, Export, Limits, Outcome, Phase, Plan, Pledge, Promise, Request, Step, Supply,
};

use super::link::Link;
use super::stream::{Stream, Tap, write_snapshot};
use super::{Side, Stage, Task, WINDOW};
use crate::persistence::SaveError;
use crate::shared::{Gates, Shared};

fn limits(config: &Config) -> Limits {
    Limits {
        piece: 256 << 10,
        window: WINDOW,
        max_lag: config.cluster_slot_migration_handoff_max_lag_bytes,
        max_freeze: Duration::from_millis(config.cluster_slot_migration_write_pause_timeout),
        max_stall: Duration::from_millis(config.cluster_slot_migration_sync_buffer_drain_timeout),
    }
}

fn snapshot_failed(error: impl std::fmt::Display) -> String {
    format!("the snapshot failed: {error}")
}

impl Shared {
    /// The token is held, and the plan has been checked.
    pub(super) fn begin_export(&self, plan: Plan) {
        let export = Export::new(plan.clone(), limits(&self.keyspace.config()), self.moment());
        self.drive_export(plan, export, None);
    }

    /// Takes up the handovers that a restart has interrupted. `db` holds the token.
    pub(in crate::slots) fn resume_moves(&self, db: &mut Db) -> io::Result<()> {
        for (plan, promise) in self.moves.promises.load(db.config())? {
            tracing::warn!(
                "Slots {} wait until it is known whether {} has taken them",
                plan.slots,
                plan.target
            );
            plan.slots.iter().for_each(|slot| db.set_frozen(slot, true));
            let export = Export::resume(plan.clone(), limits(db.config()), self.moment(), promise);
            if db.config().min_replicas_to_ack > 0 {
                self.open_pledge(Pledge::Offered(plan.clone()));
            }
            self.drive_export(plan, export, Some(db.now()));
        }
        Ok(())
    }

    fn drive_export(&self, plan: Plan, export: Export, frozen_at: Option<i64>) {
        let task = self.add_task(plan, Side::Source, None);
        self.in_background(move |shared: &Arc<Shared>| {
            let (db, link) =
                (Db::new(shared.keyspace.clone()), Link::new(task.plan.target, &task.plan));
            let (task, piece) = (&*task, Vec::new());
            thread::scope(|scope| {
                Driver {
                    shared,
                    task,
                    export,
                    db,
                    link,
                    producer: None,
                    stream: None,
                    piece,
                    frozen_at,
                    pledged_to: None,
                }
                .run(scope);
            });
        });
    }
}

struct Driver<'scope, 'a> {
    shared: &'a Shared,
    task: &'a Task,
    export: Export,
    db: Box<Db>,
    link: Link,
    /// The snapshot has a thread of its own, so that the target goes on hearing from this one.
    producer: Option<ScopedJoinHandle<'scope, Result<Tap<'a>, SaveError>>>,
    stream: Option<Stream<'a>>,
    piece: Vec<u8>,
    frozen_at: Option<i64>,
    /// Where the log ended after the pledge.
    pledged_to: Option<u64>,
}

impl<'scope, 'a> Driver<'scope, 'a> {
    fn run(mut self, scope: &'scope Scope<'scope, 'a>) {
        let shared = self.shared;
        while !shared.gates().contains(Gates::STOPPING) {
            if let Err(reason) = self.look_around() {
                self.export.fail(&reason);
            }
            let supply = self.stream.as_ref().map(|stream| stream.supply).unwrap_or_default();
            let is_pledged = self.pledged_to.is_some_and(|end| shared.is_acknowledged(end));
            let supply = Supply { is_pledged, ..supply };
            let step =
                shared.read_cluster(|cluster| self.export.next(shared.moment(), cluster, supply));
            if let Step::End(outcome) = step {
                return self.end(outcome);
            } else if let Err(reason) = self.perform(step, scope) {
                self.export.fail(&reason);
            }
        }
    }

    fn look_around(&mut self) -> Result<(), String> {
        if let Some(stream) = &mut self.stream
            && let Some(producer) = self.producer.take_if(|producer| producer.is_finished())
        {
            let tap = producer.join().expect("the snapshot's thread does not panic");
            stream.follow(tap.map_err(snapshot_failed)?)?;
        }
        self.stream
            .iter_mut()
            .try_for_each(|stream| stream.top_up(self.shared, &self.task.plan.slots))?;
        let mut state = self.task.state.lock();
        state.unsent_bytes =
            self.stream.as_ref().map_or(0, |stream| stream.supply.len - stream.taken);
        state.stage = match self.export.phase() {
            Phase::Opening => Stage::Connecting,
            Phase::Streaming => Stage::Streaming,
            Phase::Frozen { .. } | Phase::Promised { .. } | Phase::Ending(_) => Stage::Handover,
        };
        state.objection.map_or(Ok(()), |reason| Err(reason.into()))
    }

    fn perform(&mut self, step: Step, scope: &'scope Scope<'scope, 'a>) -> Result<(), String> {
        let (shared, task, plan) = (self.shared, self.task, &self.task.plan);
        let taker = self.link.peer();
        match step {
            Step::Ask(request) => {
                let addressee = shared.read_cluster(|cluster| self.export.addressee(cluster));
                if addressee != self.link.peer() {
                    self.link = Link::new(addressee, plan);
                }
                let answer = self.ask(request);
                self.export.hear(shared.moment(), answer);
            }
            Step::Wait(span) => thread::sleep(span),
            Step::Snapshot => {
                let draft = shared.scratch_file().map_err(snapshot_failed)?;
                self.stream = Some(Stream::new(&draft));
                let producer = thread::Builder::new()
                    .spawn_scoped(scope, move || write_snapshot(shared, task, draft));
                self.producer =
                    Some(producer.map_err(|error| format!("cannot start a thread: {error}"))?);
            }
            Step::Freeze => {
                self.frozen_at = Some(shared.keyspace.clock().unix_ms());
                self.with_token(|db| plan.slots.iter().for_each(|slot| db.set_frozen(slot, true)));
                self.stream.iter_mut().try_for_each(|stream| stream.finish(shared, plan))?;
            }
            Step::Pledge => {
                shared.open_pledge(Pledge::Offered(plan.clone()));
                self.pledged_to = Some(shared.announce_pledges(&mut self.db));
            }
            Step::Save(promise) => self.save(promise),
            Step::Yield { epoch, slots } => self.with_token(|db| {
                shared.change_cluster(db, |cluster| cluster.hear_claim(taker, epoch, &slots));
            }),
            Step::Reclaim { above } => self.with_token(|db| {
                shared.change_cluster(db, |cluster| {
                    cluster.note_epoch(above);
                    cluster.take_slots(&cluster.slots_of(plan.source));
                });
            }),
            Step::End(_) => {}
        }
        Ok(())
    }

    fn ask(&mut self, request: Request) -> Result<Answer, String> {
        self.piece.clear();
        if let (Request::Data { len, .. }, Some(stream)) = (request, &mut self.stream) {
            stream.take(len, &mut self.piece)?;
        }
        let answer = self.link.ask(self.shared, &request.to_string(), &self.piece)?;
        self.task.state.lock().heard_at = self.shared.keyspace.clock().unix_ms();
        Answer::parse(&answer)
            .ok_or_else(|| "the target does not speak larder's protocol for moves".into())
    }

    /// No offer under this promise has been sent, and the target has turned down any earlier one.
    fn save(&mut self, promise: Promise) {
        if let Err(error) =
            self.shared.moves.promises.save(self.db.config(), &self.task.plan, promise)
        {
            self.export.withdraw(&format!("cannot save the handover: {error}"));
        }
    }

    fn with_token(&mut self, work: impl FnOnce(&mut Db)) {
        self.shared.with_token(&mut self.db, work);
    }

    fn end(mut self, outcome: Outcome) {
        let (shared, task) = (self.shared, self.task);
        if outcome.is_err() && self.link.is_open() {
            // Should this not arrive, the target gives up by itself.
            _ = self.ask(Request::Abort);
        }
        let frozen_at = self.frozen_at;
        self.with_token(|db| {
            if let Some(since) = frozen_at {
                // What gossip has told the cluster must reach the routing before anything thaws.
                shared.change_cluster(db, |_| {});
                // Another primary's pledges are its own to close.
                if shared.routing().is_ok_and(|routing| routing.myself().primary.is_none()) {
                    shared.close_pledge(db, &task.plan);
                }
                task.plan.slots.iter().for_each(|slot| db.set_frozen(slot, false));
                task.state.lock().frozen_ms = shared.keyspace.clock().unix_ms() - since;
                shared.ask_all(|worker| worker.resume_paused());
            }
            shared.end_task(task, outcome);
        });
        // A promise that is left behind only costs a question to the target after a restart.
        if let Err(error) = shared.moves.promises.forget(self.db.config(), &task.plan) {
            tracing::warn!("Cannot record the end of a handover: {error}");
        }
    }
}
