//! The simulated driver of a shard's pledges.

use topology::migration::{Answer, Chore, Mark, Plan, Pledge, Request};

use super::mover::{Mover, Station};
use super::source::Question;
use super::{TRIM, slots};
use crate::Sabotage;
use crate::sentinel::Write;

#[derive(Default)]
pub struct Tender {
    pub inquiry: Option<(Question, Plan)>,
    /// Where the log ended after the pledge to take the slots.
    announced: Option<u64>,
}

impl Station<'_, '_> {
    /// Returns where the log then ends.
    pub(super) fn log_pledges(&mut self) -> u64 {
        if self.cluster.is_leading() {
            self.log_mark(&Mark::Pledges(self.cluster.pledges().to_vec()));
        }
        self.data.data().len() as u64
    }

    pub(super) fn close_pledge(&mut self, plan: &Plan) {
        if self.cluster.close_pledge(plan) {
            self.log_pledges();
        }
    }

    /// A snapshot carries pledges, so here a node that has loaded one reads all the log for them.
    pub(super) fn replay_pledges(&mut self, log: &[Write]) {
        for &write in log {
            match self.io.ledger.moves.read_mark(write) {
                _ if self.is_sabotaged(Sabotage::IgnorePledges) => {}
                Some(Mark::Pledges(pledges)) => _ = self.cluster.adopt_pledges(pledges),
                _ if write == TRIM => self.cluster.revoke_pledges(&slots()),
                _ => {}
            }
        }
    }
}

impl Mover {
    pub(super) fn tend_pledges(&mut self, station: &mut Station) {
        if let Some((question, plan)) =
            self.tender.inquiry.take_if(|(question, _)| question.is_over(station.io))
        {
            let answerer = question.addressee;
            let hear = |answer: Answer| Pledge::hear(answerer, &answer, station.cluster);
            if question.end(station.io).is_ok_and(hear) {
                station.close_pledge(&plan);
            }
            return;
        }
        let announced = self.tender.announced.take();
        for pledge in station.cluster.pledges().to_vec() {
            let plan = pledge.plan();
            match pledge.chore(station.cluster, self.source.is_some()) {
                Chore::Inquire(answerer) if self.tender.inquiry.is_none() => {
                    let question = station.ask(answerer, plan, Request::Inquire, Vec::new());
                    self.tender.inquiry = Some((question, plan.clone()));
                }
                Chore::Take { after, is_acknowledged } => {
                    let end = announced.unwrap_or_else(|| station.log_pledges());
                    if is_acknowledged || station.data.is_acknowledged(end) {
                        return self.target.take(station, plan, after);
                    }
                    self.tender.announced = Some(end);
                }
                Chore::Close => station.close_pledge(plan),
                Chore::Inquire(_) | Chore::Wait | Chore::Done => {}
            }
        }
    }
}
