//! The simulated driver of a move's source.

use std::time::Duration;

use topology::Moment;
use topology::cluster::NodeId;
use topology::migration::{
    Answer, Export, Limits, Mark, Plan, Pledge, Promise, Request, Step, Supply,
};

use super::keys;
use super::mover::{Io, Mover, Station};
use crate::sentinel::{Message, Write};
use crate::{Event, Sabotage, Socket};

const TIMEOUT: Duration = Duration::from_secs(1);
pub const LIMITS: Limits = Limits {
    piece: 64,
    window: 256,
    max_lag: 12,
    max_freeze: Duration::from_secs(2),
    max_stall: Duration::from_secs(5),
};

pub struct Source {
    export: Export,
    plan: Plan,
    addressee: NodeId,
    /// Nothing until the snapshot begins.
    stream: Option<Vec<Write>>,
    /// Until then, only half of the snapshot has been written.
    snapshot_at: Moment,
    is_frozen: bool,
    /// Where the log ended after the pledge.
    pledged_to: Option<u64>,
    pub asking: Option<Question>,
    resting_until: Moment,
}

impl Source {
    pub fn new(io: &Io, plan: Plan) -> Self {
        Self {
            export: Export::new(plan.clone(), LIMITS, io.true_time),
            addressee: plan.target,
            plan,
            stream: None,
            snapshot_at: io.true_time,
            is_frozen: false,
            pledged_to: None,
            asking: None,
            resting_until: io.true_time,
        }
    }

    pub fn resume(io: &Io, plan: Plan, promise: Promise) -> Self {
        let export = Export::resume(plan.clone(), LIMITS, io.true_time, promise);
        Self { export, is_frozen: true, ..Self::new(io, plan) }
    }

    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    pub fn cancel(&mut self) {
        self.export.fail("this node has become a replica");
    }

    pub fn note_write(&mut self, key: Write) {
        self.stream.iter_mut().for_each(|stream| stream.push(key));
    }

    fn supply(&self, station: &Station) -> Supply {
        let Some(stream) = &self.stream else { return Supply::default() };
        let (len, has_whole_snapshot) =
            (stream.len() as u64, self.snapshot_at <= station.io.true_time);
        let is_pledged = self.pledged_to.is_some_and(|end| station.data.is_acknowledged(end));
        Supply {
            len: if has_whole_snapshot { len } else { len / 2 },
            has_whole_snapshot,
            is_pledged,
        }
    }

    fn ask(&mut self, station: &mut Station, request: Request) -> Question {
        let piece = match (request, &self.stream) {
            (Request::Data { offset, len }, Some(stream)) => {
                stream[offset as usize..][..len as usize].to_vec()
            }
            _ => Vec::new(),
        };
        self.addressee = self.export.addressee(station.cluster);
        station.ask(self.addressee, &self.plan, request, piece)
    }
}

/// A request to another node, on a connection of its own.
pub struct Question {
    pub addressee: NodeId,
    pub socket: Socket,
    asked_at: Moment,
    answer: Option<Result<Answer, String>>,
}

impl Station<'_, '_> {
    pub(super) fn ask(
        &mut self,
        addressee: NodeId,
        plan: &Plan,
        request: Request,
        piece: Vec<Write>,
    ) -> Question {
        let ip = self.cluster.member(addressee).and_then(|member| member.contact.ip.parse().ok());
        let host = ip.and_then(|ip| self.io.network.host_at(ip)).expect("no node is forgotten");
        let socket = self.io.network.connect(self.io.host, host);
        self.io.send(socket, Message::Move(format!("{plan}\n{request}"), piece));
        Question { addressee, socket, asked_at: self.io.true_time, answer: None }
    }
}

impl Question {
    pub fn hear(&mut self, event: Event<Message>) {
        let answer = match event {
            Event::Message(Message::Move(text, _)) => {
                Ok(Answer::parse(&text).expect("it was written so"))
            }
            Event::Refused | Event::Closed => Err("the link broke".into()),
            _ => return,
        };
        self.answer.get_or_insert(answer);
    }

    pub fn is_over(&self, io: &Io) -> bool {
        self.answer.is_some() || io.true_time.since(self.asked_at) > TIMEOUT
    }

    pub fn end(self, io: &mut Io) -> Result<Answer, String> {
        io.close(self.socket);
        self.answer.unwrap_or_else(|| Err("no answer came".into()))
    }
}

impl Mover {
    /// One step of the export in each step of time, so that a crash can follow any of them.
    pub(super) fn export(&mut self, station: &mut Station) {
        let (Some(source), now) = (&mut self.source, station.io.true_time) else { return };
        if let Some(question) = source.asking.take_if(|question| question.is_over(station.io)) {
            let mut answer = question.end(station.io);
            if station.is_sabotaged(Sabotage::ThawInDoubt) {
                answer = answer.or_else(|reason| Ok(Answer::Refused(reason)));
            }
            source.export.hear(now, answer);
        }
        if source.asking.is_some() || now < source.resting_until {
            return;
        }
        let step = source.export.next(now, station.cluster, source.supply(station));
        if !matches!(step, Step::Wait(_) | Step::Ask(Request::Data { len: 0, .. })) {
            station.io.trace(format_args!("{step:?}"));
            station.io.ledger.moves.steps += 1;
        }
        match step {
            Step::Ask(request) => source.asking = Some(source.ask(station, request)),
            Step::Wait(span) => source.resting_until = now + span,
            Step::Snapshot => {
                // Like a file's header, the first write keeps an empty snapshot from being no bytes.
                source.stream = Some([vec![0], keys(station.data)].concat());
                source.snapshot_at = now + Duration::from_millis(station.io.rng.u64(..30));
            }
            Step::Freeze => {
                let end = station.io.ledger.moves.write_mark(&Mark::Whole(source.plan.clone()));
                source.note_write(end);
                source.is_frozen = true;
            }
            Step::Pledge => {
                station.cluster.open_pledge(&Pledge::Offered(source.plan.clone()));
                source.pledged_to = Some(station.log_pledges());
            }
            Step::Save(promise) => {
                station.io.ledger.moves.is_in_doubt = true;
                if !station.is_sabotaged(Sabotage::ForgetPromise) {
                    self.promise = Some((source.plan.clone(), promise));
                }
            }
            Step::Yield { epoch, slots } => {
                station.cluster.hear_claim(source.addressee, epoch, &slots);
            }
            Step::Reclaim { above } => {
                station.io.ledger.moves.is_contested = true;
                station.cluster.note_epoch(above);
                station.cluster.take_slots(&station.cluster.slots_of(source.plan.source));
            }
            Step::End(outcome) => {
                if outcome.is_err() && !station.is_sabotaged(Sabotage::ThawInDoubt) {
                    _ = source.ask(station, Request::Abort).end(station.io);
                }
                if station.cluster.myself().primary.is_none() {
                    station.close_pledge(&source.plan);
                }
                (self.promise, self.source) = (None, None);
            }
        }
    }
}
