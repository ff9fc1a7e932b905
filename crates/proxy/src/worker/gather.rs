//! A command whose keys are on several shards: its parts, and their replies made into one.

use std::ops::Range;

use foldhash::HashMap;
use resp::Reply;

use crate::class::Merge;
use crate::frame;
use crate::routing::Place;

const END: u32 = u32::MAX;
/// Up to this many parts, searching them all beats hashing.
const FEW_PARTS: usize = 12;

/// Keys are numbered from zero, in the command's order.
#[derive(Default)]
pub struct Gather {
    pub merge: Merge,
    keys: Vec<Key>,
    pub parts: Vec<Part>,
    /// The parts from here on may still take keys.
    open_from: usize,
    by_place: HashMap<Place, u32>,
    replies: Vec<u8>,
    awaited: usize,
}

#[derive(Clone, Copy)]
struct Key {
    part: u32,
    /// The next key of the same part.
    next: u32,
}

pub struct Part {
    pub place: Place,
    first: u32,
    last: u32,
    /// Zero once its keys have been given to other parts.
    count: u32,
    reply: Range<usize>,
    is_deferred: bool,
}

impl Gather {
    pub fn reset(&mut self, merge: Merge, key_count: usize) {
        self.keys.clear();
        self.keys.resize(key_count, Key { part: END, next: END });
        self.parts.clear();
        self.replies.clear();
        (self.merge, self.awaited) = (merge, 0);
        self.start_round();
    }

    pub fn footprint(&self) -> usize {
        self.replies.capacity() + self.keys.capacity() * size_of::<Part>()
    }

    fn start_round(&mut self) {
        self.open_from = self.parts.len();
        if !self.by_place.is_empty() {
            self.by_place.clear();
        }
    }

    /// The keys that have no final reply, which are now to be assigned afresh.
    pub fn reopen(&mut self) -> Vec<usize> {
        let open = Vec::from_iter((0..self.keys.len()).filter(|key| !self.has_run(*key)));
        self.parts.iter_mut().filter(|part| part.is_deferred).for_each(|part| part.count = 0);
        self.start_round();
        open
    }

    pub fn has_run(&self, key: usize) -> bool {
        self.parts.get(self.keys[key].part as usize).is_some_and(|part| !part.is_deferred)
    }

    /// Keys must be assigned in ascending order.
    #[inline]
    pub fn assign(&mut self, key: usize, place: Place) {
        let (open, fresh) = (&self.parts[self.open_from..], self.parts.len() as u32);
        let few = &open[..open.len().min(FEW_PARTS)];
        let index = match few.iter().position(|part| part.place == place) {
            Some(index) => (self.open_from + index) as u32,
            None if open.len() < FEW_PARTS => fresh,
            None => *self.by_place.entry(place).or_insert(fresh),
        };
        self.keys[key] = Key { part: index, next: END };
        let key = key as u32;
        if let Some(part) = self.parts.get_mut(index as usize) {
            self.keys[part.last as usize].next = key;
            (part.last, part.count) = (key, part.count + 1);
        } else {
            let (reply, is_deferred) = (0..0, false);
            self.parts.push(Part { place, first: key, last: key, count: 1, reply, is_deferred });
            self.awaited += 1;
        }
    }

    /// Visits the arguments of one part's request.
    #[inline]
    pub fn request<'a>(&self, part: usize, args: &[&'a [u8]], mut each: impl FnMut(&'a [u8])) {
        let (mut key, width) = (self.parts[part].first, self.merge.width());
        each(args[0]);
        while key != END {
            args[1 + key as usize * width..][..width].iter().for_each(|arg| each(arg));
            key = self.keys[key as usize].next;
        }
    }

    #[inline]
    pub fn request_len(&self, part: usize) -> usize {
        1 + self.parts[part].count as usize * self.merge.width()
    }

    /// Returns whether that was the last reply awaited.
    #[inline]
    pub fn accept(&mut self, part: usize, frame: &[u8], is_deferred: bool) -> bool {
        let (part, start) = (&mut self.parts[part], self.replies.len());
        self.replies.extend_from_slice(frame);
        (part.reply, part.is_deferred) = (start..self.replies.len(), is_deferred);
        self.awaited -= 1;
        self.awaited == 0
    }

    pub fn is_final(&self) -> bool {
        self.parts.iter().all(|part| !part.is_deferred || part.count == 0)
    }

    /// If any part failed, so does the whole.
    pub fn write(&mut self, out: &mut Reply) {
        let parts = self.parts.iter().filter(|part| part.count > 0);
        let mut replies = parts.map(|part| &self.replies[part.reply.clone()]);
        if let Some(error) = replies.clone().find(|reply| frame::is_error(reply)) {
            out.raw(error);
            return;
        }
        match self.merge {
            Merge::Stored => out.raw(replies.next().unwrap_or_default()),
            Merge::Sum => {
                out.integer(replies.filter_map(frame::integer).fold(0, i64::saturating_add))
            }
            Merge::Values => {
                for Part { reply, .. } in &mut self.parts {
                    reply.start = reply.end - frame::body(&self.replies[reply.clone()]).len();
                }
                let header = out.array(self.keys.len());
                for key in &self.keys {
                    let rest = &mut self.parts[key.part as usize].reply;
                    let Some(value) = frame::take_first(&mut &self.replies[rest.clone()]) else {
                        out.error("ERR a server answered with too few values");
                        continue;
                    };
                    rest.start += value.len();
                    out.raw(value);
                }
                header
            }
        };
    }
}
