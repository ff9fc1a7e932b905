//! A node of the move: the drivers of both sides, a disk, and a little gossip.

use std::sync::LazyLock;
use std::time::Duration;

use topology::Moment;
use topology::cluster::{NodeId, SlotSet};
use topology::migration::{
    Answer, Chart, Export, Import, Limits, Plan, Progress, Promise, Reaction, Request, Step,
};
use topology::protocol::Epoch;

use super::{HOSTS, Ledger, Sabotage, Violation};
use crate::{Event, Host, HostId, Io, Socket, Stop};

pub const SOURCE: HostId = 0;
pub const TARGET: HostId = 1;
const WITNESS: HostId = 2;

const GOSSIP: Duration = Duration::from_millis(100);
const NODE_TIMEOUT: Duration = Duration::from_secs(1);
/// After a start, or after a time out of touch, a primary waits for news before it serves.
const REJOIN_DELAY: Duration = Duration::from_millis(700);
const LIMITS: Limits = Limits {
    piece: 8,
    window: 32,
    max_lag: 12,
    max_freeze: Duration::from_secs(2),
    max_stall: Duration::from_secs(5),
};

type Write = u64;

/// Requests and answers travel as text, as they do between servers.
#[derive(Debug)]
pub enum Message {
    Gossip { from: HostId, view: View },
    Request(String, Vec<Write>),
    Answer(String),
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The epoch under which the slots are owned, and their owner.
    claim: (Epoch, HostId),
    greatest_epoch: Epoch,
    has_target_failed: bool,
}

fn id(host: HostId) -> NodeId {
    static IDS: LazyLock<[NodeId; HOSTS + 1]> = LazyLock::new(|| {
        std::array::from_fn(|host| NodeId::random(&mut fastrand::Rng::with_seed(host as u64)))
    });
    IDS[host]
}

fn plan() -> Plan {
    Plan { id: id(HOSTS), source: id(SOURCE), target: id(TARGET), slots: (7..9).collect() }
}

impl Chart for View {
    fn owner(&self, _: u16) -> Option<NodeId> {
        Some(id(self.claim.1))
    }

    fn is_live_primary(&self, node: NodeId) -> bool {
        node != id(TARGET) || !self.has_target_failed
    }

    fn greatest_epoch(&self) -> Epoch {
        self.greatest_epoch
    }

    fn claim(&self) -> (Epoch, SlotSet) {
        (self.claim.0, plan().slots)
    }
}

pub struct Node {
    host: HostId,
    /// These four are on disk, the keys only as far as `synced`.
    view: View,
    keys: Vec<Write>,
    synced: usize,
    promise: Option<Promise>,
    memory: Memory,
}

#[derive(Default)]
struct Memory {
    heard_at: [Moment; HOSTS],
    in_touch_since: Option<Moment>,
    is_up: bool,
    export: Option<Export>,
    /// The stream is the keys themselves. This is when its snapshot is whole.
    snapshot_at: Option<Moment>,
    is_frozen: bool,
    asking: Option<(Socket, Moment)>,
    resting_until: Moment,
    import: Option<Import>,
    queued: Vec<Write>,
    /// Answers may leave some steps late, so that a crash can come between a deed and its answer.
    answers: Vec<(Socket, Answer)>,
}

impl Node {
    pub fn new(host: HostId) -> Self {
        let view = View { claim: (1, SOURCE), greatest_epoch: 2, has_target_failed: false };
        Self { host, view, keys: Vec::new(), synced: 0, promise: None, memory: Memory::default() }
    }

    pub fn owner(&self) -> HostId {
        self.view.claim.1
    }

    pub fn is_up(&self) -> bool {
        self.memory.is_up && (self.host != SOURCE || self.keys.len() > 10)
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn is_exporting(&self) -> bool {
        self.memory.export.is_some()
    }

    pub fn is_idle(&self) -> bool {
        !self.is_exporting() && self.memory.import.is_none()
    }

    pub fn begin_export(&mut self, io: &mut Io<Self>) {
        self.memory.export = Some(Export::new(plan(), LIMITS, io.now));
    }

    fn drop_keys(&mut self) {
        (self.keys, self.synced, self.memory.queued) = (Vec::new(), 0, Vec::new());
    }

    fn hear_claim(&mut self, io: &mut Io<Self>, claim: (Epoch, HostId)) {
        self.view.greatest_epoch = self.view.greatest_epoch.max(claim.0);
        if claim.0 > self.view.claim.0 {
            io.trace(format_args!("host {} owns the slots in epoch {}", claim.1, claim.0));
            if self.owner() == self.host && claim.1 != self.host {
                self.drop_keys();
            }
            self.view.claim = claim;
            io.ledger.is_target_known |= claim.1 == TARGET && self.host != TARGET;
        }
    }

    fn take_slots(&mut self, io: &mut Io<Self>, after: Epoch) {
        self.hear_claim(io, (self.view.greatest_epoch.max(after) + 1, self.host));
        self.gossip(io);
    }

    fn gossip(&mut self, io: &mut Io<Self>) {
        for other in (0..HOSTS).filter(|other| *other != self.host) {
            let socket = io.network.connect(self.host, other);
            io.send(socket, Message::Gossip { from: self.host, view: self.view });
            io.close(socket);
        }
    }

    fn keep_in_touch(&mut self, io: &mut Io<Self>) {
        let memory = &mut self.memory;
        let is_silent = |host: HostId| io.true_time.since(memory.heard_at[host]) > NODE_TIMEOUT;
        if self.host == WITNESS {
            self.view.has_target_failed = is_silent(TARGET) && !is_silent(SOURCE);
        }
        memory.in_touch_since.take_if(|_| is_silent(WITNESS));
        let has_waited = |since| io.true_time.since(since) > REJOIN_DELAY;
        memory.is_up = self.host == WITNESS || memory.in_touch_since.is_some_and(has_waited);
        if io.is_time_for(GOSSIP) {
            // Elections elsewhere in the cluster raise the epoch.
            self.view.greatest_epoch += u64::from(self.host == WITNESS && io.rng.bool());
            self.gossip(io);
        }
    }

    fn serve(&mut self, io: &mut Io<Self>) {
        let is_found = self.host == SOURCE || io.ledger.is_target_known;
        if self.owner() == self.host && self.memory.is_up && !self.memory.is_frozen && is_found {
            let ledger = &mut *io.ledger;
            if self.keys != ledger.acknowledged {
                ledger.violation.get_or_insert(Violation::ServedWithoutAllData(self.host));
            }
            ledger.last_writer = Some(self.host);
            if io.rng.bool() {
                self.keys.push(ledger.acknowledged.len() as Write);
                ledger.acknowledged.push(ledger.acknowledged.len() as Write);
                self.synced = self.keys.len();
            }
        }
    }

    fn hear_answer(&mut self, io: &mut Io<Self>, mut answer: Result<Answer, String>) {
        self.memory.asking.take().into_iter().for_each(|(socket, _)| io.close(socket));
        if io.ledger.sabotage == Some(Sabotage::ThawInDoubt) {
            answer = answer.or_else(|reason| Ok(Answer::Refused(reason)));
        }
        self.memory.export.iter_mut().for_each(|export| export.hear(io.now, answer.clone()));
    }

    /// One step of the export in each step of time, so that a crash can follow any of them.
    fn export(&mut self, io: &mut Io<Self>) {
        if self.memory.asking.is_some_and(|(_, at)| io.true_time.since(at) > NODE_TIMEOUT) {
            self.hear_answer(io, Err("no answer came".into()));
        }
        let memory = &mut self.memory;
        let is_free = memory.asking.is_none() && memory.resting_until <= io.true_time;
        let Some(export) = memory.export.as_mut().filter(|_| is_free) else { return };
        let is_whole = memory.snapshot_at.is_some_and(|at| at <= io.true_time);
        let step = export.next(io.now, &self.view, is_whole.then_some(self.keys.len() as u64));
        io.trace(format_args!("{step:?}"));
        match step {
            Step::Ask(request) => {
                let piece = match request {
                    Request::Data { offset, len } => {
                        self.keys[offset as usize..][..len as usize].to_vec()
                    }
                    _ => Vec::new(),
                };
                let socket = io.network.connect(SOURCE, TARGET);
                io.send(socket, Message::Request(request.to_string(), piece));
                memory.asking = Some((socket, io.true_time));
            }
            Step::Wait(span) => memory.resting_until = io.true_time + span,
            Step::Snapshot => {
                memory.snapshot_at = Some(io.true_time + Duration::from_millis(io.rng.u64(..30)))
            }
            Step::Freeze => memory.is_frozen = true,
            Step::Save(_) if io.ledger.sabotage == Some(Sabotage::ForgetPromise) => {}
            Step::Save(promise) => self.promise = Some(promise),
            Step::Yield { epoch, .. } => self.hear_claim(io, (epoch, TARGET)),
            Step::Reclaim { above } => self.take_slots(io, above),
            Step::End(_) => (self.promise, memory.export, memory.is_frozen) = (None, None, false),
        }
    }

    fn answer(&mut self, io: &mut Io<Self>, request: Request, piece: Vec<Write>) -> Answer {
        if request == Request::Begin && self.memory.import.is_none() {
            self.memory.import = Import::begin(plan(), LIMITS.window, io.now, &self.view).ok();
        }
        let consumed = self.keys.len() as u64;
        let skips_sync = io.ledger.sabotage == Some(Sabotage::SkipSync);
        let progress =
            Progress { consumed, safe: if skips_sync { consumed } else { self.synced as u64 } };
        let import = self.memory.import.as_mut();
        match import.map(|import| import.handle(io.now, &self.view, request, progress)) {
            Some(Reaction::Answer(answer)) => {
                self.memory.queued.extend(piece);
                return answer;
            }
            Some(Reaction::Take { after }) => self.take_slots(io, after),
            Some(Reaction::Discard(_)) => self.drop_keys(),
            None => {}
        }
        self.memory.import = None;
        Answer::without_import(&plan(), &self.view, "it has no such import")
    }

    fn import(&mut self, io: &mut Io<Self>) {
        let memory = &mut self.memory;
        if memory.import.take_if(|import| import.obstacle(io.now, &self.view).is_some()).is_some() {
            return self.drop_keys();
        }
        self.keys.extend(memory.queued.drain(..io.rng.usize(..=memory.queued.len())));
        if io.rng.u8(..4) == 0 {
            self.synced = self.keys.len();
        }
    }
}

impl Host for Node {
    type Message = Message;
    type Ledger = Ledger;

    fn start(&mut self, io: &mut Io<Self>) {
        if self.owner() != self.host {
            self.drop_keys();
        }
        self.memory.heard_at = [io.true_time; HOSTS];
        self.memory.is_frozen = self.promise.is_some();
        self.memory.export =
            self.promise.map(|promise| Export::resume(plan(), LIMITS, io.now, promise));
    }

    fn stop(&mut self, _: &mut Io<Self>, _: Stop) {
        self.keys.truncate(self.synced);
        self.memory = Memory::default();
    }

    fn handle(&mut self, io: &mut Io<Self>, socket: Socket, event: Event<Message>) {
        let is_awaited = self.memory.asking.is_some_and(|(asked, _)| asked == socket);
        match event {
            Event::Message(Message::Gossip { from, view }) => {
                self.memory.heard_at[from] = io.true_time;
                self.hear_claim(io, view.claim);
                self.view.greatest_epoch = self.view.greatest_epoch.max(view.greatest_epoch);
                if from == WITNESS {
                    self.memory.in_touch_since.get_or_insert(io.true_time);
                    self.view.has_target_failed = view.has_target_failed && self.host != TARGET;
                }
            }
            Event::Message(Message::Request(text, piece)) => {
                let answer =
                    self.answer(io, Request::parse(&text).expect("it was written so"), piece);
                self.memory.answers.push((socket, answer));
            }
            Event::Message(Message::Answer(text)) if is_awaited => {
                self.hear_answer(io, Ok(Answer::parse(&text).expect("it was written so")));
            }
            Event::Refused | Event::Closed if is_awaited => {
                self.hear_answer(io, Err("the link broke".into()))
            }
            Event::Closed => io.close(socket),
            _ => {}
        }
    }

    fn step(&mut self, io: &mut Io<Self>) {
        for (socket, answer) in
            self.memory.answers.extract_if(.., |_| io.rng.bool()).collect::<Vec<_>>()
        {
            io.send(socket, Message::Answer(answer.to_string()));
        }
        self.keep_in_touch(io);
        self.export(io);
        self.import(io);
        self.serve(io);
    }
}
