//! Carries out the atomic moves that [`topology::migration`] decides. Each side of a move has a
//! thread; the source's is an ordinary client of the target.
//!
//! Moves begin, and imports end, only under the token. Locks are taken in this order: the token and
//! shards, the list of tasks, a task's state, the cluster.

mod export;
mod handlers;
mod import;
mod link;
mod pledges;
mod promises;
mod stream;
mod succession;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use commands::CommandError;
use keyspace::Db;
use parking_lot::{Condvar, Mutex};
use topology::migration::{Import, MoveId, Outcome, Plan, Pledge, Progress};

pub use self::handlers::HANDLERS;
pub use self::succession::{admit_echo, note_echo};
use crate::shared::Shared;

/// The most of a stream that a target holds without having consumed it.
const WINDOW: u64 = 16 << 20;
const CANCELLED: &str = "cancelled by a client";

#[derive(Default)]
pub struct Moves {
    /// The newest first.
    tasks: Mutex<VecDeque<Arc<Task>>>,
    promises: promises::Promises,
    /// The imports that a replica holds whole, and has not heard the end of. A leaf among the locks.
    legacies: Mutex<Vec<Plan>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Source,
    Target,
}

/// This node's part in one move.
struct Task {
    plan: Plan,
    side: Side,
    created_at: i64,
    /// Tells its threads to stop. An import's thread reads it under each shard's lock.
    is_over: Arc<AtomicBool>,
    state: Mutex<State>,
    has_input: Condvar,
}

#[derive(Default)]
struct State {
    stage: Stage,
    heard_at: i64,
    ended: Option<(i64, Outcome)>,
    /// At the source: why it should give up, how long its slots were frozen, and its backlog.
    objection: Option<&'static str>,
    frozen_ms: i64,
    unsent_bytes: u64,
    /// At the target.
    import: Option<Import>,
    pieces: VecDeque<Vec<u8>>,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Connecting,
    Streaming,
    Handover,
}

impl Task {
    fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }
}

impl Moves {
    fn running(&self) -> Vec<Arc<Task>> {
        self.tasks.lock().iter().filter(|task| !task.is_over()).cloned().collect()
    }

    fn find(&self, id: MoveId) -> Option<Arc<Task>> {
        self.tasks.lock().iter().find(|task| task.plan.id == id).cloned()
    }
}

impl Shared {
    pub fn check_not_moving(&self, slot: u16) -> Result<(), CommandError> {
        if !self
            .moves
            .tasks
            .lock()
            .iter()
            .any(|task| !task.is_over() && task.plan.slots.contains(slot))
        {
            return Ok(());
        }
        Err(CommandError::new(format!(
            "ERR Slot {slot} is currently in an active atomic slot migration. Cancel it first with CLUSTER MIGRATION CANCEL"
        )))
    }

    /// Why this node cannot take its side of a move, if it cannot.
    fn check_plan(&self, plan: &Plan, side: Side) -> Result<(), String> {
        let routing = self.routing().or(Err("this is no cluster node"))?;
        let (own, other) = if side == Side::Source {
            (plan.source, plan.target)
        } else {
            (plan.target, plan.source)
        };
        let running = self.moves.running();
        let is_moving = |&slot: &u16| running.iter().any(|task| task.plan.slots.contains(slot));
        let is_inherited = |pledge: &Pledge| running.iter().all(|it| it.plan != *pledge.plan());
        let is_open =
            |&slot: &u16| routing.migrating_to(slot).or(routing.importing_from(slot)).is_some();
        if routing.myself().id != own
            || routing.peer(other).is_none()
            || self.moves.find(plan.id).is_some()
        {
            Err("the move names other nodes than this one knows, or has been made already".into())
        } else if let Some(slot) = plan.slots.iter().find(is_moving) {
            Err(format!("I am already migrating slot {slot}."))
        } else if let Some(slot) = plan.slots.iter().find(is_open) {
            Err(format!("slot {slot} is being moved key by key"))
        } else if self.read_cluster(|it| it.pledges().iter().any(is_inherited)) {
            Err("a move that a failover has interrupted is yet to be settled".into())
        } else if running.iter().any(|task| task.side != side) {
            // The epoch that an import takes would also revive this node's claim to what it exports.
            Err("a node cannot import and export slots at once".into())
        } else {
            self.read_cluster(|cluster| plan.obstacle(cluster))
                .map_or(Ok(()), |obstacle| Err(obstacle.into()))
        }
    }

    fn add_task(&self, plan: Plan, side: Side, import: Option<Import>) -> Arc<Task> {
        let (config, now) = (self.keyspace.config(), self.keyspace.clock().unix_ms());
        let state = Mutex::new(State { heard_at: now, import, ..State::default() });
        let task = Arc::new(Task {
            plan,
            side,
            created_at: now,
            is_over: Arc::default(),
            state,
            has_input: Condvar::new(),
        });
        let mut room = config
            .cluster_slot_migration_log_max_len
            .max(config.cluster_slot_migration_max_archived_tasks.into());
        let mut tasks = self.moves.tasks.lock();
        tasks.retain(|task| {
            !task.is_over() || room.checked_sub(1).map(|left| room = left).is_some()
        });
        tasks.push_front(task.clone());
        task
    }

    /// Says whether it was still running.
    fn end_task(&self, task: &Task, outcome: Outcome) -> bool {
        let mut state = task.state.lock();
        if task.is_over.swap(true, SeqCst) {
            return false;
        }
        let (Plan { source, target, slots, .. }, now) =
            (&task.plan, self.keyspace.clock().unix_ms());
        match &outcome {
            Ok(()) => tracing::info!(
                "Slots {slots} moved from {source} to {target} in {} ms",
                now - task.created_at
            ),
            Err(reason) => {
                tracing::warn!("Slots {slots} did not move from {source} to {target}: {reason}")
            }
        }
        (state.ended, state.import, state.pieces, state.unsent_bytes) =
            (Some((now, outcome)), None, VecDeque::new(), 0);
        task.has_input.notify_all();
        true
    }

    fn with_token(&self, db: &mut Db, work: impl FnOnce(&mut Db)) {
        db.wait_to_roam();
        db.refresh();
        work(db);
        self.settle(db);
    }

    /// An export that has offered its slots goes on to its end. `db` holds the token.
    fn cancel_move(&self, db: &mut Db, task: &Task, reason: &'static str) {
        match task.side {
            Side::Source => task.state.lock().objection = Some(reason),
            Side::Target => self.discard_import(db, task, reason),
        }
    }

    /// `db` holds the token.
    pub fn cancel_moves(&self, db: &mut Db, reason: &'static str) {
        self.moves.running().iter().for_each(|task| self.cancel_move(db, task, reason));
    }
}
