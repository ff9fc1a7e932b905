//! A primary's side of a full sync. The snapshot goes to a local file at the disk's own pace, and
//! every replica that asks before it is whole gets that same file.

use std::sync::Arc;
use std::time::Duration;

use keyspace::Db;
use storage::BaseFormat;
use topology::replication::{ReplId, ReplicaId};

use super::State;
use super::spool::SNAPSHOT;
use crate::persistence::{Dump, Purpose, SaveError};
use crate::shared::{Gates, Shared};

#[derive(Default)]
pub(super) struct Syncs {
    is_running: bool,
    /// Those that wait for a snapshot to begin.
    waiting: Vec<ReplicaId>,
    current: Option<Current>,
}

/// The snapshot that is being written.
struct Current {
    id: ReplId,
    offset: u64,
    members: Vec<ReplicaId>,
}

impl Shared {
    pub(super) fn request_snapshot(&self, state: &mut State, id: ReplicaId) {
        state.syncs.waiting.push(id);
        self.enrol(state);
        if !std::mem::replace(&mut state.syncs.is_running, true) {
            state.jobs.push(Box::new(serve_waiting));
        }
    }

    /// Gives the waiting replicas a place in the snapshot that is being written, if there is one.
    fn enrol(&self, state: &mut State) {
        let State { syncs: Syncs { waiting, current, .. }, replicas, node, .. } = state;
        let Some(current) = current.as_mut().filter(|current| current.id == node.history().id)
        else {
            return;
        };
        waiting.retain(|id| {
            let Some(client) = replicas.get(id) else { return false };
            let has_place = self.replication.spool.fork(&self.keyspace, SNAPSHOT, *id);
            if has_place {
                let line = format!("+FULLRESYNC {} {}\r\n", current.id, current.offset);
                self.visit(client, move |worker, conn| worker.announce_snapshot(conn, line));
                current.members.push(*id);
            }
            !has_place
        });
    }

    /// Nothing if another snapshot is running, or nobody waits any more.
    fn begin_sync(&self, db: &mut Db) -> Option<Dump> {
        db.refresh();
        db.wait_to_roam();
        db.stop_the_world();
        self.keyspace.log().forget_selection();
        self.replication.spool.open(&self.keyspace, SNAPSHOT);
        let dump = self.replication.keeps_backlog().then(|| self.begin_dump(db)).flatten();
        match &dump {
            Some(dump) => self.steer(|state| {
                self.replication.spool.skip_to(&self.keyspace, SNAPSHOT, dump.logged_to);
                let (id, offset) = (state.node.history().id, state.stream_offset(dump.logged_to));
                state.syncs.current = Some(Current { id, offset, members: Vec::new() });
                self.enrol(state);
            }),
            None => self.replication.spool.close(&self.keyspace, SNAPSHOT),
        }
        self.settle(db);
        dump
    }

    fn finish_sync(&self, dump: Dump) {
        let is_cancelled = &|| {
            let state = self.replication.state.lock();
            let mut members = state.syncs.current.iter().flat_map(|current| &current.members);
            self.gates().contains(Gates::STOPPING)
                || !members.any(|id| state.replicas.contains_key(id))
        };
        let outcome = self.scratch_file().map_err(SaveError::from).and_then(|mut draft| {
            dump.write(
                self,
                &mut draft,
                Purpose { format: BaseFormat::Rdb, writes_back: false, is_cancelled },
            )?;
            Ok((draft.file().clone(), draft.size()))
        });
        let members = self.steer(|state| {
            self.replication.spool.close(&self.keyspace, SNAPSHOT);
            let members =
                state.syncs.current.take().into_iter().flat_map(|current| current.members);
            Vec::from_iter(members.filter_map(|id| state.replicas.get(&id).cloned()))
        });
        for client in members {
            match &outcome {
                Ok((file, size)) => {
                    let (file, size) = (file.clone(), *size);
                    self.visit(&client, move |worker, conn| worker.send_snapshot(conn, file, size));
                }
                Err(error) => {
                    self.drop_replica(client.id, &format!("its snapshot failed: {error}"))
                }
            }
        }
    }
}

fn serve_waiting(shared: &Arc<Shared>) {
    let mut db = Db::new(shared.keyspace.clone());
    let has_work = |State { syncs, replicas, .. }: &mut State| {
        syncs.waiting.retain(|id| replicas.contains_key(id));
        syncs.is_running = !syncs.waiting.is_empty() && !shared.gates().contains(Gates::STOPPING);
        syncs.is_running
    };
    while shared.steer(has_work) {
        match shared.begin_sync(&mut db) {
            Some(dump) => shared.finish_sync(dump),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}
