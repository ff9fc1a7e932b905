//! What clients may do in each role, and what happens to them when the role changes.

use std::sync::atomic::Ordering::SeqCst;

use commands::CommandError;
use keyspace::{Hooks, Tenure};
use spec::Flags;
use topology::protocol::is_sentinel_name;
use topology::replication::{Refusal, Service, Writes};

use super::State;
use crate::connection::{self, Connection};
use crate::dispatch::{Call, Route};
use crate::handlers::transactions;
use crate::process::log;
use crate::shared::{Gates, Shared};

pub const READ_ONLY: CommandError =
    CommandError::fixed("READONLY You can't write against a read only replica.");
const TOO_FEW_REPLICAS: CommandError =
    CommandError::fixed("NOREPLICAS Not enough good replicas to write.");
const STALE: CommandError = CommandError::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);
const DEMOTED: &[u8] =
    b"UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

impl Shared {
    pub(super) fn follow_service(&self, state: &mut State) {
        let service = state.node.service();
        let before = state.service.replace(service);
        if before.is_none_or(|before| before.is_replica != service.is_replica) {
            self.keyspace.set_replica(service.is_replica);
            log::set_role(if service.is_replica { log::Role::Replica } else { log::Role::Primary });
            if service.is_replica && before.is_some() {
                self.release_clients();
            } else if before.is_some() && state.node.min_replicas_to_ack() > 0 {
                state.outwait_predecessor();
            }
        }
        if before != Some(service) {
            self.set_rules(service);
        }
        if before.is_some_and(|before| before.writes == Writes::Held)
            && service.writes != Writes::Held
        {
            self.ask_all(|worker| worker.resume_paused());
        }

        let answerable_to = match self.replication.answerable_to() {
            _ if state.node.min_replicas_to_ack() == 0 => u64::MAX,
            u64::MAX => self.keyspace.log().end(),
            reached if service.is_replica || state.outwaiting > 0 => reached,
            reached => reached.max(state.log_offset(state.node.acknowledged())),
        };
        if self.replication.answerable_to.swap(answerable_to, SeqCst) != answerable_to {
            self.keyspace.tenure().note_acknowledged(answerable_to);
        }
    }

    pub(super) fn set_rules(&self, service: Service) {
        let config = self.keyspace.config();
        self.keyspace.keep_backlog(service.keeps_backlog.then_some(config.repl_backlog_size));
        self.replication.keeps_backlog.store(service.keeps_backlog, SeqCst);
        let is_in_doubt =
            service.is_guarded || matches!(service.writes, Writes::Held | Writes::ReadOnly);
        self.keyspace.set_hooks(Hooks::IN_DOUBT, is_in_doubt && !service.is_replica);
        let is_writable = service.is_replica && !config.replica_read_only;
        self.keyspace.set_hooks(Hooks::WRITABLE, is_writable);
        let mut gates = [
            (Gates::READ_ONLY, service.writes == Writes::ReadOnly && !is_writable),
            (Gates::WRITABLE_REPLICA, is_writable),
            (Gates::WRITES_HELD, service.writes == Writes::Held),
            (Gates::TOO_FEW_REPLICAS, service.writes == Writes::TooFewReplicas),
            (Gates::STALE, service.is_stale && !config.replica_serve_stale_data),
            (Gates::GUARDED, service.is_guarded),
        ];
        // Closing before opening leaves no instant in which a write could slip through.
        gates.sort_by_key(|(_, is_closed)| !is_closed);
        gates.into_iter().for_each(|(gate, is_closed)| self.set_gates(gate, is_closed));
    }

    /// After a demotion, what clients wait for will not come from this node.
    fn release_clients(&self) {
        for client in self.clients.all() {
            // A cluster redirects those that wait for keys.
            let is_ours = self.cluster.is_none() || client.profile.lock().is_awaiting;
            if is_ours && self.unblock(&client, Some(DEMOTED)) {
                self.visit(&client, |worker, conn| {
                    worker.abandon_wait(conn);
                    conn.state = connection::State::Closing;
                });
            }
        }
        self.ask_all(|worker| worker.drop_unacknowledged());
    }

    /// Names a client, which may show it to be a sentinel.
    pub fn name_client(&self, conn: &mut Connection, name: String) {
        match (is_sentinel_name(name.as_bytes()), conn.is_voter) {
            (true, false) => self.voter_joined(),
            (false, true) => self.voter_left(false),
            _ => {}
        }
        conn.is_voter = is_sentinel_name(name.as_bytes());
        conn.client.profile.lock().name = name;
    }
}

impl State {
    /// Answers no write for as long as the former primary may feel sure of its place.
    fn outwait_predecessor(&mut self) {
        self.outwaiting += 1;
        self.jobs.push(Box::new(|shared| {
            // The two clocks may differ in rate.
            std::thread::sleep(Tenure::SPAN + Tenure::SPAN / 8);
            shared.steer(|state| state.outwaiting -= 1);
            shared.wake_holders();
        }));
    }
}

impl Gates {
    /// Why the role lets no write run, if it does not.
    pub fn write_refusal(self) -> Result<(), CommandError> {
        if self.contains(Self::TOO_FEW_REPLICAS) {
            Err(TOO_FEW_REPLICAS)
        } else if self.contains(Self::READ_ONLY) {
            Err(READ_ONLY)
        } else {
            Ok(())
        }
    }

    /// Why the data may not be used at all, if it may not.
    pub fn data_refusal(self) -> Result<(), CommandError> {
        if self.contains(Self::GUARDED) {
            Err(CommandError::new(Refusal::Restarted.to_string()))
        } else if self.contains(Self::STALE) {
            Err(STALE)
        } else {
            Ok(())
        }
    }
}

impl Call<'_> {
    /// `flags` are the route's, with those of the commands that an EXEC will run.
    pub fn check_role(
        &self,
        gates: Gates,
        route: &Route,
        flags: Flags,
    ) -> Result<(), CommandError> {
        // A cluster's replica passes this one on to the primaries.
        let is_passed_on =
            || route.id == const { spec::id("tag.inval") } && self.is_cluster_replica();
        if flags.contains(Flags::WRITE) && !is_passed_on() {
            gates.write_refusal().map_err(|refusal| self.redirection().unwrap_or(refusal))?;
        }
        let may_refuse = gates.intersects(Gates::GUARDED | Gates::STALE);
        if may_refuse
            && (!route.flags.contains(Flags::STALE)
                || transactions::lacks(self.conn, route, Flags::STALE))
        {
            gates.data_refusal()?;
        }
        Ok(())
    }

    fn is_cluster_replica(&self) -> bool {
        self.shared().cluster.as_ref().is_some_and(|bus| bus.routing().myself().primary.is_some())
    }

    /// For a client that sent Valkey's `CLIENT CAPA redirect`.
    fn redirection(&self) -> Option<CommandError> {
        let follows = self.conn.client.profile.lock().follows_redirects;
        let primary = follows
            .then(|| self.shared().read_replication(|node| Some(node.link()?.primary.clone())))??;
        Some(CommandError::new(format!("REDIRECT {}:{}", primary.host, primary.port)))
    }
}
