//! Keeps a shard's [`Pledge`]s in its log, and gives each a thread that sees it to its end.

use std::time::Duration;

use keyspace::Db;
use topology::cluster::{Cluster, NodeId};
use topology::migration::{Answer, Chore, Mark, Plan, Pledge, Request};

use super::link::Link;
use super::succession::log_mark;
use crate::shared::{Gates, Shared};

const NAP: Duration = Duration::from_millis(20);
/// Clients wait while a target waits for its replicas, so it looks more often at first.
const FIRST_NAP: Duration = Duration::from_micros(200);

impl Shared {
    /// The name of the field that holds the open pledges in a snapshot.
    pub const PLEDGES: &str = "larder-pledges";

    pub fn pledges_field(&self) -> Option<(&'static str, String)> {
        let pledges =
            self.cluster.as_ref().map(|_| self.read_cluster(|it| it.pledges().to_vec()))?;
        (!pledges.is_empty()).then(|| (Self::PLEDGES, Mark::Pledges(pledges).to_string()))
    }

    /// The data has been replaced by a snapshot that has this field, or none.
    pub fn load_pledges(&self, field: Option<&[u8]>) {
        match field.and_then(super::succession::parse) {
            _ if self.cluster.is_none() => {}
            Some(Mark::Pledges(pledges)) => self.adopt_pledges(pledges),
            _ => self.adopt_pledges(Vec::new()),
        }
    }

    pub(super) fn adopt_pledges(&self, pledges: Vec<Pledge>) {
        let new = self.tell_cluster(|cluster| cluster.adopt_pledges(pledges));
        new.into_iter().for_each(|pledge| self.tend(pledge));
    }

    pub(super) fn open_pledge(&self, pledge: Pledge) {
        if self.tell_cluster(|cluster| cluster.open_pledge(&pledge)) {
            self.tend(pledge);
        }
    }

    /// `db` holds the token, as for all that logs pledges.
    pub(super) fn close_pledge(&self, db: &mut Db, plan: &Plan) {
        // This first has the replicas told of a claim that has made the pledge needless.
        if self.change_cluster(db, |cluster| cluster.close_pledge(plan)) {
            self.log_pledges(db);
        }
    }

    pub(in crate::slots) fn log_pledges(&self, db: &mut Db) {
        let pledges = self.read_cluster(|it| it.is_leading().then(|| it.pledges().to_vec()));
        pledges.into_iter().for_each(|pledges| log_mark(db, &Mark::Pledges(pledges)));
    }

    /// Logs the pledges, and returns the offset that the replicas must acknowledge.
    pub(super) fn announce_pledges(&self, db: &mut Db) -> u64 {
        self.with_token(db, |db| self.log_pledges(db));
        let end = self.keyspace.log().end();
        self.ask(0, |worker| worker.feeds.wants_acks = true);
        end
    }

    pub(super) fn is_acknowledged(&self, offset: u64) -> bool {
        self.replication.answerable_to() >= offset
    }

    fn tend(&self, pledge: Pledge) {
        self.in_background(move |shared| {
            let (mut db, plan) = (Db::new(shared.keyspace.clone()), pledge.plan());
            let (mut announced, mut nap) = (None, FIRST_NAP);
            while !shared.gates().contains(Gates::STOPPING) {
                // A restart may find a pledge in the middle of the AOF, and its end further on.
                let is_loading = shared.gates().contains(Gates::LOADING);
                match if is_loading { Chore::Wait } else { shared.chore(&pledge) } {
                    Chore::Done => return,
                    Chore::Wait => announced = None,
                    Chore::Inquire(answerer) => shared.inquire(&mut db, plan, answerer),
                    Chore::Close => shared.with_token(&mut db, |db| shared.close_pledge(db, plan)),
                    Chore::Take { is_acknowledged, .. } => {
                        let end = announced.get_or_insert_with(|| shared.announce_pledges(&mut db));
                        if is_acknowledged || shared.is_acknowledged(*end) {
                            shared.with_token(&mut db, |db| shared.keep_pledge(db, &pledge));
                        }
                    }
                }
                std::thread::sleep(nap);
                nap = NAP.min(nap + nap / 4);
            }
        });
    }

    fn chore(&self, pledge: &Pledge) -> Chore {
        let is_running = self.moves.find(pledge.plan().id).is_some_and(|task| !task.is_over());
        self.read_cluster(|cluster| pledge.chore(cluster, is_running))
    }

    fn inquire(&self, db: &mut Db, plan: &Plan, answerer: NodeId) {
        let answer = Link::new(answerer, plan).ask(self, &Request::Inquire.to_string(), b"");
        let Some(answer) = answer.ok().as_deref().and_then(Answer::parse) else { return };
        if self.tell_cluster(|cluster| Pledge::hear(answerer, &answer, cluster)) {
            self.with_token(db, |db| self.close_pledge(db, plan));
        }
    }

    fn keep_pledge(&self, db: &mut Db, pledge: &Pledge) {
        let plan = pledge.plan();
        let take = |cluster: &mut Cluster| {
            let Chore::Take { after, .. } = pledge.chore(cluster, false) else { return false };
            cluster.note_epoch(after);
            cluster.take_slots(&plan.slots);
            true
        };
        if self.change_cluster(db, take) {
            self.close_pledge(db, plan);
            self.complete_import(db, plan);
        }
    }
}
