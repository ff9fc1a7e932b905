//! LZF, which compresses single strings.
//!
//! A control byte below 32 is followed by that many literal bytes and one more. Any other starts a
//! copy of earlier output: three bits of length (seven means that a byte adds to it), then thirteen
//! of distance. Compressed pieces may be joined end to end.

use std::mem;

use crate::error::{Result, require};

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
/// A copy is this much longer than its stated length.
const COPY_BIAS: usize = 2;
const LONG_COPY: usize = 7;
const SHORT_CONTROL: u8 = 1 << 5;
const LONG_CONTROL: u8 = (LONG_COPY as u8) << 5;
const MAX_COPY: usize = COPY_BIAS + LONG_COPY + 255;
/// Copies of three bytes are allowed, but gain too little to look for.
const WORD: usize = 4;
/// Odd, so that data with a period of a power of two is still met at every phase.
const MAX_STRIDE: usize = 31;
/// Bytes move in pieces of this size, whose excess is overwritten by what follows.
const PIECE: usize = 32;
/// The most that one round of [`expand`] writes.
const SLACK: usize = MAX_LITERALS + MAX_COPY + PIECE;
/// Numbered items in a row differ in a few bytes, and then match as they did before.
const MAX_GAP: usize = 4;

#[derive(Default)]
pub struct Compressor {
    /// Where a word with each hash was last seen.
    positions: Vec<u32>,
    /// The result, and room behind it.
    output: Vec<u8>,
    len: usize,
}

impl Compressor {
    /// What the last call of [`Compressor::compress`] made.
    pub fn output(&self) -> &[u8] {
        &self.output[..self.len]
    }

    /// `input` is under 4 GB. The search takes longer strides the longer it finds nothing, so that
    /// data which does not shrink costs little more than a copy.
    pub fn compress(&mut self, input: &[u8]) {
        let slots = input.len().next_power_of_two().clamp(64, MAX_DISTANCE);
        self.positions.clear();
        self.positions.resize(slots, 0);
        let room = input.len() + input.len() / MAX_LITERALS + 1 + PIECE;
        if self.output.len() < room {
            self.output = vec![0; room];
        }
        let mut out = Tokens { input, done: 0, room: &mut self.output };
        let shift = u32::BITS - slots.ilog2();
        let word_at = |at: usize| Some(u32::from_le_bytes(*input.get(at..)?.first_chunk()?));

        let (mut at, mut misses) = (1, 0);
        while let Some(word) = word_at(at) {
            let slot = &mut self.positions[(word.wrapping_mul(0x9E37_79B1) >> shift) as usize];
            let earlier = mem::replace(slot, at as u32) as usize;
            let distance = at - earlier;
            if word_at(earlier) != Some(word) || distance > MAX_DISTANCE {
                misses += 1;
                at += (1 + misses / 16).min(MAX_STRIDE);
                continue;
            }
            // A stride may have landed past the start of the match.
            while at > out.done && at > distance && input[at - 1] == input[at - 1 - distance] {
                at -= 1;
            }
            let mut next = Some(at);
            while let Some(start) = next {
                out.literals_up_to(start);
                out.copy(distance);
                let spans_item = out.done - start + MAX_GAP >= distance;
                next = spans_item.then(|| resumption(input, out.done, distance)).flatten();
            }
            (at, misses) = (out.done, 0);
        }
        out.literals_up_to(input.len());
        let unused = out.room.len();
        self.len = self.output.len() - unused;
    }
}

/// Where a match that has ended at `at` goes on, after a few bytes that differ.
#[inline(always)]
fn resumption(input: &[u8], at: usize, distance: usize) -> Option<usize> {
    const SURE: usize = 8;
    let ahead = input[at..].first_chunk::<{ MAX_GAP + SURE }>()?;
    let earlier = input[at - distance..].first_chunk::<{ MAX_GAP + SURE }>()?;
    let gap = (0..=MAX_GAP).find(|&gap| ahead[gap..][..SURE] == earlier[gap..][..SURE])?;
    Some(at + gap)
}

/// Spells the input from its start to its end.
struct Tokens<'a> {
    input: &'a [u8],
    done: usize,
    room: &'a mut [u8],
}

impl Tokens<'_> {
    #[inline(always)]
    fn literals_up_to(&mut self, end: usize) {
        while self.done < end {
            let (rest, len) = (&self.input[self.done..], (end - self.done).min(MAX_LITERALS));
            self.room[0] = len as u8 - 1;
            match rest.first_chunk::<PIECE>() {
                Some(piece) => self.room[1..=PIECE].copy_from_slice(piece),
                None => self.room[1..=len].copy_from_slice(&rest[..len]),
            }
            self.advance(len, 1 + len);
        }
    }

    /// As much as matches at `distance`, which is at least a word.
    #[inline(always)]
    fn copy(&mut self, distance: usize) {
        let ahead = &self.input[self.done..self.input.len().min(self.done + MAX_COPY)];
        let len = common_prefix(ahead, &self.input[self.done - distance..]);
        debug_assert!(len >= WORD);
        let stated = len - COPY_BIAS;
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        let control = (stated.min(LONG_COPY) as u8) << 5 | high;
        let (token, size) = match stated.checked_sub(LONG_COPY) {
            Some(more) => ([control, more as u8, low], 3),
            None => ([control, low, 0], 2),
        };
        self.room[..3].copy_from_slice(&token);
        self.advance(len, size);
    }

    #[inline(always)]
    fn advance(&mut self, read: usize, written: usize) {
        self.done += read;
        self.room = &mut mem::take(&mut self.room)[written..];
    }
}

#[inline(always)]
fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut len = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        match u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right) {
            0 => len += 8,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    len + left[len..].iter().zip(&right[len..]).take_while(|(left, right)| left == right).count()
}

/// Appends the `len` bytes that `input` should stand for. Memory follows what it really holds.
pub fn decompress(input: &[u8], len: usize, out: &mut Vec<u8>) -> Result<()> {
    let (start, mut at, mut rest) = (out.len(), 0, Some(input));
    while let Some(input @ [_, ..]) = rest.filter(|_| at < len) {
        let step = at.max(input.len().saturating_mul(4)).max(MAX_DISTANCE);
        out.resize(start + at + step.min(len - at) + SLACK, 0);
        rest = expand(input, &mut out[start..], &mut at);
    }
    out.truncate(start + at);
    require(rest == Some(&[]) && at == len, "a compressed string is broken")
}

/// Writes from `done` on while there is [`SLACK`], and returns the input that is left, unless that
/// is broken. Each round takes a run of literals and the copy behind it, of which one may be absent.
fn expand<'a>(mut input: &'a [u8], out: &mut [u8], done: &mut usize) -> Option<&'a [u8]> {
    let mut at = *done;
    while let Some(&control) = input.first().filter(|_| at + SLACK < out.len()) {
        let (mut literals, mut count) = ([0; MAX_LITERALS], 0);
        if control < SHORT_CONTROL {
            count = usize::from(control) + 1;
            match input[1..].first_chunk() {
                Some(piece) => literals = *piece,
                None => literals[..count].copy_from_slice(input.get(1..=count)?),
            }
            input = &input[1 + count..];
        }
        let (len, distance) = match *input {
            [control @ (LONG_CONTROL..), more, low, ref rest @ ..] => {
                input = rest;
                (LONG_COPY + usize::from(more) + COPY_BIAS, distance_of(control, low))
            }
            [control @ SHORT_CONTROL..LONG_CONTROL, low, ref rest @ ..] => {
                input = rest;
                (usize::from(control >> 5) + COPY_BIAS, distance_of(control, low))
            }
            [(SHORT_CONTROL..), ..] => return None,
            _ => (0, 0),
        };
        let (mut to, end) = (at + count, at + count + len);
        let from = to.checked_sub(distance)?;
        // Loaded before the literals are stored, a piece that was just written need not wait.
        let piece: [u8; PIECE] = *out[from..].first_chunk()?;
        out[at..][..MAX_LITERALS].copy_from_slice(&literals);
        if len <= PIECE && from + len <= at {
            out[to..][..PIECE].copy_from_slice(&piece);
        } else {
            // A copy that overlaps itself repeats its source, which doubles with each round.
            while to < end {
                let count = (to - from).min(end - to);
                match count {
                    ..=PIECE => out.copy_within(from..from + PIECE, to),
                    _ => out.copy_within(from..from + count, to),
                }
                to += count;
            }
        }
        at = end;
    }
    *done = at;
    Some(input)
}

#[inline(always)]
fn distance_of(control: u8, low: u8) -> usize {
    usize::from(u16::from_be_bytes([control & 31, low])) + 1
}
