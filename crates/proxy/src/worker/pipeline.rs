//! One client's requests that are under way, and their replies put back in order.
//!
//! Requests are taken in batches. Until a batch ends, its bytes are kept, so that any request can
//! be sent again; then everything is cleared at once, which bounds the memory and needs no
//! allocation.

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use resp::{Limits, Reply, RequestParser};

use super::KEPT_BUFFER;
use super::gather::Gather;
use crate::class;

const MAX_BATCH_REQUESTS: usize = 1024;
const MAX_BATCH_BYTES: usize = 1 << 20;
pub const MAX_BULK_LEN: usize = 512 << 20;
const SPARE_GATHERS: usize = 4096;
const SPARE_GATHER_BYTES: usize = 8 << 10;

const OVERTAKEN: &str = "TRYAGAIN the key's server changed, and a later command on the key has \
                         already run, so this one was not sent again";

#[derive(Default)]
pub struct Pipeline {
    pub input: Vec<u8>,
    /// How much of `input` has been dispatched.
    pub taken: usize,
    batch_start: usize,
    pub parser: RequestParser,
    entries: Vec<Entry>,
    /// The first entry whose reply the client lacks.
    head: usize,
    /// Entries that wait for a server.
    pub in_flight: usize,
    /// Replies that came before their turn.
    early: Reply,
    /// Whether the batch must end before another request is dispatched.
    pub is_sealed: bool,
}

struct Entry {
    /// Where its request starts in `input`.
    at: usize,
    is_read: bool,
    state: State,
}

enum State {
    Sent,
    Split(Box<Gather>),
    Ready(Range<usize>),
    /// It did not run, or only in part, and is to be sent again.
    Deferred(Option<Box<Gather>>),
}

#[derive(Default)]
pub struct SpareGathers(#[expect(clippy::vec_box, reason = "entries hold boxes")] Vec<Box<Gather>>);

impl SpareGathers {
    pub fn take(&mut self) -> Box<Gather> {
        self.0.pop().unwrap_or_default()
    }

    pub fn give(&mut self, gather: Box<Gather>) {
        if self.0.len() < SPARE_GATHERS && gather.footprint() <= SPARE_GATHER_BYTES {
            self.0.push(gather);
        }
    }
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.entries.len() < MAX_BATCH_REQUESTS && self.taken - self.batch_start < MAX_BATCH_BYTES
    }

    pub fn early_len(&self) -> usize {
        self.early.output.len()
    }

    pub fn is_read(&self, index: u16) -> bool {
        self.entries[usize::from(index)].is_read
    }

    /// The index that the next entry gets.
    #[inline]
    pub fn next_index(&self) -> u16 {
        self.entries.len() as u16
    }

    /// Adds the request at `taken`, which has been sent whole or in parts.
    #[inline]
    pub fn push_sent(&mut self, is_read: bool, parts: Option<Box<Gather>>) {
        let state = parts.map_or(State::Sent, State::Split);
        self.entries.push(Entry { at: self.taken, is_read, state });
        self.in_flight += 1;
    }

    /// Adds the request at `taken`, which needs no server.
    pub fn push_answered(&mut self, frame: &[u8]) {
        let state = self.keep(|early| _ = early.raw(frame));
        self.entries.push(Entry { at: self.taken, is_read: true, state });
    }

    fn keep(&mut self, write: impl FnOnce(&mut Reply)) -> State {
        let start = self.early.output.len();
        write(&mut self.early);
        State::Ready(start..self.early.output.len())
    }

    #[inline]
    pub fn accept(
        &mut self,
        (index, part): (usize, usize),
        frame: &[u8],
        is_deferred: bool,
        out: &mut Reply,
        spares: &mut SpareGathers,
    ) {
        if let State::Split(gather) = &mut self.entries[index].state {
            if gather.accept(part, frame, is_deferred) {
                self.finish_split(index, out, spares);
            }
        } else if is_deferred {
            self.defer(index, None);
        } else {
            self.finish(index, out, |reply| _ = reply.raw(frame));
        }
    }

    fn finish_split(&mut self, index: usize, out: &mut Reply, spares: &mut SpareGathers) {
        match mem::replace(&mut self.entries[index].state, State::Sent) {
            State::Split(mut gather) if gather.is_final() => {
                self.finish(index, out, |reply| gather.write(reply));
                spares.give(gather);
            }
            State::Split(gather) => self.defer(index, Some(gather)),
            _ => unreachable!("only a split entry has parts"),
        }
    }

    #[inline]
    fn finish(&mut self, index: usize, out: &mut Reply, write: impl FnOnce(&mut Reply)) {
        self.in_flight -= 1;
        if index == self.head {
            self.head += 1;
            write(out);
        } else {
            self.entries[index].state = self.keep(write);
        }
    }

    fn defer(&mut self, index: usize, parts: Option<Box<Gather>>) {
        self.entries[index].state = State::Deferred(parts);
        self.in_flight -= 1;
        self.is_sealed = true;
    }

    /// Passes on the early replies whose turn has come.
    #[inline]
    pub fn release(&mut self, out: &mut Reply) {
        let early = self.early.output.as_contiguous().unwrap_or_default();
        while let Some(Entry { state: State::Ready(range), .. }) = self.entries.get(self.head) {
            out.raw(&early[range.clone()]);
            self.head += 1;
        }
    }

    /// With nothing in flight: whether some request is to be sent again.
    pub fn has_deferred(&self) -> bool {
        self.head < self.entries.len()
    }

    /// Takes out the request whose turn it is, and those of its parts that have run.
    pub fn take_deferred(&mut self) -> (Vec<Vec<u8>>, Option<Box<Gather>>) {
        let entry = &mut self.entries[self.head];
        self.head += 1;
        let words = reparse(&self.input[entry.at..]).into_iter().map(Vec::from).collect();
        match &mut entry.state {
            State::Deferred(parts) => (words, parts.take()),
            _ => (words, None),
        }
    }

    /// Fails the deferred requests that would now run after a later one on the same key.
    pub fn fail_overtaken(&mut self) {
        // For each key that a later request has used: whether all of those only read it.
        let mut used: HashMap<&[u8], bool> = HashMap::default();
        let mut overtaken = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().skip(self.head).rev() {
            let args = reparse(&self.input[entry.at..]);
            let Ok(id) = spec::resolve(&args) else { continue };
            for (number, key) in class::keys(id.command(), &args).into_iter().enumerate() {
                let has_run = match &entry.state {
                    State::Deferred(parts) => parts.as_ref().is_some_and(|it| it.has_run(number)),
                    _ => true,
                };
                if has_run {
                    *used.entry(key).or_insert(true) &= entry.is_read;
                } else if used.get(key).is_some_and(|was_read| !(*was_read && entry.is_read)) {
                    overtaken.push(index);
                }
            }
        }
        overtaken.dedup();
        for index in overtaken {
            self.entries[index].state = self.keep(|early| _ = early.error(OVERTAKEN));
        }
    }

    #[inline]
    pub fn end_batch(&mut self) {
        self.entries.clear();
        self.early.output.clear();
        (self.head, self.is_sealed) = (0, false);
        // Moving no more than was used up keeps the cost linear.
        if self.taken >= self.input.len() - self.taken {
            self.input.drain(..mem::take(&mut self.taken));
        }
        self.batch_start = self.taken;
    }

    /// Frees large buffers that are not in use.
    pub fn trim(&mut self) {
        if self.is_empty() && self.early.output.capacity() + self.input.capacity() > KEPT_BUFFER {
            (self.entries, self.early) = Default::default();
            self.input.shrink_to(2 * self.input.len());
        }
    }
}

/// The arguments of a request that has been parsed before.
fn reparse(input: &[u8]) -> Vec<&[u8]> {
    let (limits, mut args) =
        (Limits { max_bulk_len: MAX_BULK_LEN, authenticated: true }, Vec::new());
    _ = RequestParser::default().parse(input, limits, &mut args);
    args
}
