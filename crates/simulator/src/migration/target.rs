//! The simulated driver of a move's target.

use std::collections::VecDeque;

use topology::migration::{Answer, Import, Mark, Plan, Progress, Reaction, Request, copies_needed};

use super::TRIM;
use super::mover::{Mover, Station};
use super::source::LIMITS;
use crate::sentinel::{Message, Write};
use crate::{Sabotage, Socket};

#[derive(Default)]
pub struct Target {
    pub requests: VecDeque<(Socket, String, Vec<Write>)>,
    /// They may leave some steps late, so that a crash can come between a deed and its answer.
    answers: Vec<(Socket, Answer)>,
    /// Those that wait for the replicas to have the log up to an offset.
    held: Vec<(u64, Socket, Answer)>,
    job: Option<Job>,
    /// It has taken the slots, and that is yet to be saved.
    pub has_taken: bool,
}

struct Job {
    plan: Plan,
    import: Import,
    queued: Vec<Write>,
    progress: Progress,
    /// The log's offset after the last write that was applied.
    logged_to: u64,
}

impl Target {
    pub fn is_idle(&self) -> bool {
        self.job.is_none()
    }

    pub fn cancel(&mut self) {
        self.job = None;
        self.held.clear();
    }

    fn discard(&mut self, station: &mut Station, reason: &str) {
        station.io.trace(format_args!("discards the import: {reason}"));
        self.job = None;
        if station.cluster.owner(super::SLOT).is_none_or(|it| it.id != station.cluster.myself().id)
        {
            station.cluster.revoke_pledges(&super::slots());
            station.log(&[TRIM]);
        }
    }

    fn apply(&mut self, station: &mut Station) {
        let Some(job) = &mut self.job else { return };
        let is_stopped = station.is_paused || !station.data.takes_writes();
        let obstacle = job.import.obstacle(station.io.true_time, station.cluster);
        if let Some(reason) = obstacle.or(is_stopped.then_some("it takes no writes")) {
            return self.discard(station, reason);
        }
        let writes = Vec::from_iter(job.queued.drain(..station.io.rng.usize(..=job.queued.len())));
        if !writes.is_empty() {
            station.log(&writes);
            job.progress.consumed += writes.len() as u64;
            job.logged_to = station.data.data().len() as u64;
        }
        let Some(node) = station.data.node() else { return };
        let copies = node.online_replicas().filter(|it| it.acked >= job.logged_to).count();
        let (online, to_ack) =
            (node.online_replicas().count(), node.standing().min_replicas_to_ack);
        if copies >= copies_needed(station.cluster, online, to_ack)
            || station.is_sabotaged(Sabotage::SkipSync)
        {
            job.progress.safe = job.progress.consumed;
        }
    }

    pub fn take(&mut self, station: &mut Station, plan: &Plan, after: u64) {
        (self.job, self.has_taken) = (None, true);
        let known = station.cluster.replicas_of(station.cluster.myself().id).count();
        if station.data.node().is_some_and(|node| node.online_replicas().count() < known) {
            // A replica that was away may be elected without them, as without any other write.
            station.io.ledger.moves.settled.clear();
        }
        station.cluster.note_epoch(after);
        let epoch = station.cluster.take_slots(&plan.slots);
        station.io.trace(format_args!("takes the slots in epoch {epoch}"));
    }
}

impl Mover {
    pub(super) fn import(&mut self, station: &mut Station) {
        let safe = self.target.held.extract_if(.., |(end, ..)| station.data.is_acknowledged(*end));
        self.target.answers.extend(safe.map(|(_, socket, answer)| (socket, answer)));
        for (socket, answer) in
            Vec::from_iter(self.target.answers.extract_if(.., |_| station.io.rng.bool()))
        {
            station.io.send(socket, Message::Move(answer.to_string(), Vec::new()));
        }
        if let Some((socket, text, piece)) = self.target.requests.pop_front() {
            let parse = |(plan, request)| Plan::parse(plan).zip(Request::parse(request));
            let (plan, request) = text.split_once('\n').and_then(parse).expect("it was written so");
            let answer = self.answer(station, &plan, request, piece);
            match answer.is_binding(request, station.cluster) {
                true => self.target.held.push((station.log_pledges(), socket, answer)),
                false => self.target.answers.push((socket, answer)),
            }
        }
        self.target.apply(station);
    }

    fn answer(
        &mut self,
        station: &mut Station,
        plan: &Plan,
        request: Request,
        piece: Vec<Write>,
    ) -> Answer {
        let now = station.io.true_time;
        if request == Request::Begin
            && self.target.is_idle()
            && self.source.is_none()
            && !self.has_pledges
            && let Ok(import) = Import::begin(plan.clone(), LIMITS.window, now, station.cluster)
        {
            self.void_legacy();
            station.log(&[TRIM]);
            station.log_mark(&Mark::Incoming(plan.clone()));
            let (plan, queued, progress) = (plan.clone(), Vec::new(), Progress::default());
            self.target.job = Some(Job { plan, import, queued, progress, logged_to: 0 });
        }
        if let Some(job) = self.target.job.as_mut().filter(|job| job.plan == *plan) {
            match job.import.handle(now, station.cluster, request, job.progress) {
                Reaction::Answer(answer) => {
                    job.queued.extend(piece);
                    return answer;
                }
                Reaction::Take { after } => self.target.take(station, plan, after),
                Reaction::Accept(pledge) => _ = station.cluster.open_pledge(&pledge),
                Reaction::Discard(reason) => self.target.discard(station, reason),
            }
        }
        Answer::without_import(plan, station.cluster, "it has no such import")
    }
}
