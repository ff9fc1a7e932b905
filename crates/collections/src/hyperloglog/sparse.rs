//! Registers as runs of one value:
//!
//! | bytes | run |
//! |---|---|
//! | `00llllll` | up to 64 zeros |
//! | `01llllll llllllll` | up to 16,384 zeros |
//! | `1vvvvvll` | up to 4 registers of a value up to 32 |
//!
//! Lengths and values are stored less one.

use smallvec::SmallVec;

use super::estimate::Histogram;
use super::{HEADER, Invalid, REGISTERS};
use crate::Splice;

const MAX_VALUE: u8 = 32;
const MAX_VALUE_RUN: usize = 4;
const MAX_SHORT_ZERO_RUN: usize = 64;

#[derive(Clone, Copy)]
struct Run {
    value: u8,
    len: usize,
    /// Its own bytes.
    size: usize,
}

impl Run {
    /// Reads the run at the start of `bytes`, unless they end first.
    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        let first = *bytes.first()?;
        let value = if first >= 0x80 { (first >> 2 & 0x1f) + 1 } else { 0 };
        if !opens_long_run(first) {
            return Some(Self { value, len: short_run_len(first).into(), size: 1 });
        }
        let len = usize::from(u16::from_be_bytes([first & 0x3f, *bytes.get(1)?])) + 1;
        Some(Self { value, len, size: 2 })
    }
}

#[inline(always)]
fn opens_long_run(byte: u8) -> bool {
    byte & 0xc0 == 0x40
}

#[inline(always)]
fn short_run_len(byte: u8) -> u8 {
    (if byte >= 0x80 { byte & 3 } else { byte }) + 1
}

fn value_run(value: u8, len: usize) -> u8 {
    0x80 | (value - 1) << 2 | (len - 1) as u8
}

/// Writes any number of equal registers.
fn write_run(out: &mut impl Extend<u8>, value: u8, len: usize) {
    match (value, len) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_ZERO_RUN) => out.extend([len as u8 - 1]),
        (0, _) => out.extend((0x4000 | (len - 1) as u16).to_be_bytes()),
        _ => out.extend(
            (0..len).step_by(MAX_VALUE_RUN).map(|at| value_run(value, MAX_VALUE_RUN.min(len - at))),
        ),
    }
}

fn runs(mut body: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || Run::read(body).inspect(|run| body = &body[run.size..]))
}

/// Shows `visit` each run and its first register, and checks that they cover the registers exactly.
#[inline]
fn walk(body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Invalid> {
    let (mut index, mut read) = (0, 0);
    for run in runs(body) {
        if index + run.len > REGISTERS {
            return Err(Invalid::Corrupt);
        }
        visit(index, run);
        (index, read) = (index + run.len, read + run.size);
    }
    if index == REGISTERS && read == body.len() { Ok(()) } else { Err(Invalid::Corrupt) }
}

pub fn histogram(body: &[u8]) -> Result<Histogram, Invalid> {
    let mut histogram = [0; 64];
    walk(body, |_, run| histogram[usize::from(run.value)] += run.len as u32)?;
    Ok(histogram)
}

pub fn merge_into(body: &[u8], registers: &mut [u8; REGISTERS]) -> Result<(), Invalid> {
    walk(body, |index, run| {
        if run.value > 0 {
            for register in &mut registers[index..index + run.len] {
                *register = run.value.max(*register);
            }
        }
    })
}

/// No register may be above [`MAX_VALUE`].
pub fn encode(registers: &[u8; REGISTERS]) -> Vec<u8> {
    let (mut body, mut rest) = (Vec::new(), &registers[..]);
    while let Some(&value) = rest.first() {
        let words = rest.as_chunks().0.iter().take_while(|&&word| word == [value; 8]).count();
        let len = words * 8 + rest[words * 8..].iter().take_while(|&&next| next == value).count();
        write_run(&mut body, value, len);
        rest = &rest[len..];
    }
    body
}

pub fn describe(body: &[u8]) -> String {
    let words = runs(body).map(|run| match run {
        Run { size: 2, len, .. } => format!("Z:{len}"),
        Run { value: 0, len, .. } => format!("z:{len}"),
        Run { value, len, .. } => format!("v:{value},{len}"),
    });
    words.collect::<Vec<_>>().join(" ")
}

pub enum Raise {
    Needless,
    Done,
    DoesNotFit,
}

/// Raises a register of a whole sketch, header included, to `value`.
pub fn raise(
    sketch: &mut impl Splice,
    index: usize,
    value: u8,
    max_bytes: usize,
) -> Result<Raise, Invalid> {
    if value > MAX_VALUE {
        return Ok(Raise::DoesNotFit);
    }
    let Spot { previous, at, run, before } = locate(sketch, index).ok_or(Invalid::Corrupt)?;
    if run.value >= value {
        return Ok(Raise::Needless);
    }
    let mut pieces = SmallVec::<[u8; 8]>::new();
    for (value, len) in [(run.value, before), (value, 1), (run.value, run.len - before - 1)] {
        write_run(&mut pieces, value, len);
    }
    if pieces.len() > run.size && sketch.len() + pieces.len() - run.size > max_bytes {
        return Ok(Raise::DoesNotFit);
    }
    sketch.splice(at..at + run.size, pieces.len()).copy_from_slice(&pieces);
    join_runs(sketch, previous);
    Ok(Raise::Done)
}

/// The run that holds a register.
struct Spot {
    /// The offset of the run before, or of this one if it is the first.
    previous: usize,
    at: usize,
    run: Run,
    /// How many of the run's registers precede the one sought.
    before: usize,
}

fn locate(sketch: &[u8], index: usize) -> Option<Spot> {
    let (mut previous, mut at, mut before) = (HEADER, HEADER, index);
    while let Some(block) = sketch[at..].first_chunk() {
        let Skipped { registers, size, last_size } = skip_block(block);
        if registers > before {
            break;
        }
        (previous, at, before) = (at + size - last_size, at + size, before - registers);
    }
    loop {
        let run = Run::read(&sketch[at..])?;
        if before < run.len {
            return Some(Spot { previous, at, run, before });
        }
        (previous, at, before) = (at, at + run.size, before - run.len);
    }
}

/// The whole runs of a block.
struct Skipped {
    registers: usize,
    size: usize,
    last_size: usize,
}

/// Measures a block that starts with a run. The loops have no branches, since the kinds of run
/// come in no order that a processor could predict.
#[inline]
fn skip_block(block: &[u8; 32]) -> Skipped {
    if !block.iter().fold(false, |any, &byte| any | opens_long_run(byte)) {
        let registers: u16 = block.iter().map(|&byte| u16::from(short_run_len(byte))).sum();
        return Skipped { registers: registers.into(), size: block.len(), last_size: 1 };
    }
    // Each byte is a short run, opens a long one, or closes it.
    let mut closes = [false; 33];
    for (at, &byte) in block.iter().enumerate() {
        closes[at + 1] = opens_long_run(byte) & !closes[at];
    }
    let share = |at: usize| match (closes[at], closes[at + 1]) {
        (true, _) => u32::from(block[at]) + 1,
        (_, true) => u32::from(block[at] & 0x3f) << 8,
        _ => u32::from(short_run_len(block[at] & 0xbf)),
    };
    let registers: u32 = (0..block.len()).map(share).sum();
    let is_cut = closes[block.len()];
    let size = block.len() - usize::from(is_cut);
    let registers = registers - if is_cut { share(size) } else { 0 };
    Skipped { registers: registers as usize, size, last_size: 1 + usize::from(closes[size - 1]) }
}

/// Joins neighbouring runs of one value, near an edit. Looking just as far as Redis does keeps the
/// bytes equal to its own.
fn join_runs(sketch: &mut impl Splice, mut at: usize) {
    const STEPS: usize = 5;
    for _ in 0..STEPS {
        let Some(run) = Run::read(&sketch[at..]) else { return };
        let fits = |next: &Run| next.value == run.value && run.len + next.len <= MAX_VALUE_RUN;
        match Run::read(&sketch[at + run.size..]).filter(|next| run.value > 0 && fits(next)) {
            Some(next) => {
                sketch.splice(at..at + 2, 1)[0] = value_run(run.value, run.len + next.len)
            }
            None => at += run.size,
        }
    }
}
