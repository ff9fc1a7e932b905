//! The simulated driver of a move's source.

use std::time::Duration;

use topology::Moment;
use topology::migration::{Answer, Export, Limits, Mark, Plan, Promise, Request, Step, Supply};

use super::keys;
use super::mover::{Io, Mover, Station};
use crate::sentinel::{Message, Write};
use crate::{Event, HostId, Sabotage, Socket};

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
    target: HostId,
    /// Nothing until the snapshot begins.
    stream: Option<Vec<Write>>,
    /// Until then, only half of the snapshot has been written.
    snapshot_at: Moment,
    is_frozen: bool,
    asking: Option<(Socket, Moment)>,
    resting_until: Moment,
}

impl Source {
    pub fn new(io: &Io, plan: Plan, target: HostId) -> Self {
        Self {
            export: Export::new(plan.clone(), LIMITS, io.true_time),
            plan,
            target,
            stream: None,
            snapshot_at: io.true_time,
            is_frozen: false,
            asking: None,
            resting_until: io.true_time,
        }
    }

    pub fn resume(io: &Io, plan: Plan, target: HostId, promise: Promise) -> Self {
        let export = Export::resume(plan.clone(), LIMITS, io.true_time, promise);
        Self { export, is_frozen: true, ..Self::new(io, plan, target) }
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

    pub fn awaits(&self, socket: Socket) -> bool {
        self.asking.is_some_and(|(asked, _)| asked == socket)
    }

    pub fn hear(&mut self, io: &mut Io, event: Event<Message>) {
        match event {
            Event::Message(Message::Move(text, _)) => {
                self.hear_answer(io, Ok(Answer::parse(&text).expect("it was written so")));
            }
            Event::Refused | Event::Closed => self.hear_answer(io, Err("the link broke".into())),
            _ => {}
        }
    }

    fn hear_answer(&mut self, io: &mut Io, mut answer: Result<Answer, String>) {
        self.asking.take().into_iter().for_each(|(socket, _)| io.close(socket));
        if io.ledger.sabotage == Some(Sabotage::ThawInDoubt) {
            answer = answer.or_else(|reason| Ok(Answer::Refused(reason)));
        }
        self.export.hear(io.true_time, answer);
    }

    fn supply(&self, now: Moment) -> Supply {
        let Some(stream) = &self.stream else { return Supply::default() };
        let (len, has_whole_snapshot) = (stream.len() as u64, self.snapshot_at <= now);
        Supply { len: if has_whole_snapshot { len } else { len / 2 }, has_whole_snapshot }
    }

    fn send(&self, io: &mut Io, request: Request) -> Socket {
        let piece = match (request, &self.stream) {
            (Request::Data { offset, len }, Some(stream)) => {
                stream[offset as usize..][..len as usize].to_vec()
            }
            _ => Vec::new(),
        };
        let socket = io.network.connect(io.host, self.target);
        io.send(socket, Message::Move(format!("{}\n{request}", self.plan), piece));
        socket
    }
}

impl Mover {
    /// One step of the export in each step of time, so that a crash can follow any of them.
    pub(super) fn export(&mut self, station: &mut Station) {
        let (Some(source), now) = (&mut self.source, station.io.true_time) else { return };
        if source.asking.is_some_and(|(_, at)| now.since(at) > TIMEOUT) {
            source.hear_answer(station.io, Err("no answer came".into()));
        }
        if source.asking.is_some() || now < source.resting_until {
            return;
        }
        let step = source.export.next(now, station.cluster, source.supply(now));
        if !matches!(step, Step::Wait(_) | Step::Ask(Request::Data { len: 0, .. })) {
            station.io.trace(format_args!("{step:?}"));
            station.io.ledger.moves.steps += 1;
        }
        match step {
            Step::Ask(request) => source.asking = Some((source.send(station.io, request), now)),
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
            Step::Save(promise) => {
                station.io.ledger.moves.is_in_doubt = true;
                if !station.is_sabotaged(Sabotage::ForgetPromise) {
                    self.promise = Some((source.plan.clone(), source.target, promise));
                }
            }
            Step::Yield { epoch, slots } => {
                station.cluster.hear_claim(source.plan.target, epoch, &slots);
            }
            Step::Reclaim { above } => {
                station.io.ledger.moves.is_contested = true;
                station.cluster.note_epoch(above);
                station.cluster.take_slots(&station.cluster.slots_of(source.plan.source));
            }
            Step::End(outcome) => {
                if outcome.is_err() && !station.is_sabotaged(Sabotage::ThawInDoubt) {
                    let socket = source.send(station.io, Request::Abort);
                    station.io.close(socket);
                }
                (self.promise, self.source) = (None, None);
            }
        }
    }
}
