//! Matches one of Lua 5.1's patterns by backtracking, without recursion. As in Lua, a malformed
//! part is an error only once a match reaches it.

use std::ops::Range;

use smallvec::SmallVec;

use crate::failure::before_nul;
use crate::vm::{Fault, Frame, Result, Value};

const MAX_CAPTURES: usize = 32;
/// About as long as Lua's instructions take between two calls of the hook.
const STEPS_BETWEEN_POLLS: usize = 10_000;

pub struct Matcher<'s> {
    subject: &'s [u8],
    pattern: &'s [u8],
    captures: SmallVec<[Capture; 8]>,
    /// A bit for each capture whose `)` is still to come.
    open: u32,
    choices: SmallVec<[Choice; 8]>,
    steps: usize,
}

#[derive(Clone, Copy)]
enum Capture {
    Text {
        start: usize,
        end: usize,
    },
    /// `()`
    Position(usize),
}

/// How far a match has come in the subject and in the pattern.
#[derive(Clone, Copy)]
struct Place {
    at: usize,
    next: usize,
}

/// A repetition that could take another length.
struct Choice {
    taken: Place,
    retry: Retry,
    /// Patterns have no alternatives, so these two restore the captures.
    capture_count: usize,
    open: u32,
}

#[derive(Clone, Copy)]
enum Retry {
    Shorter { least: usize },
    Longer { class: usize },
}

impl<'s> Matcher<'s> {
    pub fn new(subject: &'s [u8], pattern: &'s [u8]) -> Self {
        let (captures, choices) = Default::default();
        Self { subject, pattern: before_nul(pattern), captures, open: 0, choices, steps: 0 }
    }

    /// Takes a leading `^` off the pattern, and says whether there was one.
    pub fn strip_anchor(&mut self) -> bool {
        self.pattern.strip_prefix(b"^").map(|rest| self.pattern = rest).is_some()
    }

    /// The first match that begins at one of `starts`.
    pub fn search(
        &mut self,
        lua: &mut Frame<'_>,
        starts: Range<usize>,
    ) -> Result<Option<Range<usize>>> {
        for start in starts {
            if let Some(end) = self.match_at(lua, start)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    pub fn capture_count(&self) -> usize {
        self.captures.len()
    }

    /// A pattern without captures has the whole match as its first.
    pub fn capture(&self, index: usize, whole: &Range<usize>) -> Result<Value<'s>> {
        match self.captures.get(index) {
            None if index == 0 => Ok(self.subject[whole.clone()].into()),
            None => Err(Fault::new("invalid capture index")),
            Some(_) if self.open & 1 << index != 0 => Err(Fault::new("unfinished capture")),
            Some(&Capture::Text { start, end }) => Ok(self.subject[start..end].into()),
            Some(&Capture::Position(at)) => Ok(((at + 1) as f64).into()),
        }
    }

    fn match_at(&mut self, lua: &mut Frame<'_>, start: usize) -> Result<Option<usize>> {
        self.captures.clear();
        self.choices.clear();
        self.open = 0;
        let mut place = Place { at: start, next: 0 };
        loop {
            self.steps += 1;
            if self.steps >= STEPS_BETWEEN_POLLS {
                self.steps = 0;
                lua.session(|session| session.poll())?;
            }
            if place.next == self.pattern.len() {
                return Ok(Some(place.at));
            }
            match self.advance(place)?.or_else(|| self.backtrack()) {
                Some(further) => place = further,
                None => return Ok(None),
            }
        }
    }

    /// Matches the pattern's next item.
    fn advance(&mut self, Place { at, next }: Place) -> Result<Option<Place>> {
        let (at, width) = match self.pattern[next..] {
            [b'(', b')', ..] => (self.begin_capture(Capture::Position(at)).map(|()| Some(at))?, 2),
            [b'(', ..] => {
                self.begin_capture(Capture::Text { start: at, end: at })?;
                self.open |= 1 << (self.captures.len() - 1);
                (Some(at), 1)
            }
            [b')', ..] => (self.end_capture(at).map(|()| Some(at))?, 1),
            [b'$'] => ((at == self.subject.len()).then_some(at), 1),
            [b'%', b'b', opening, closing, ..] => (self.balanced(at, opening, closing), 4),
            [b'%', b'b', ..] => return Err(Fault::new("unbalanced pattern")),
            [b'%', b'f', b'[', ..] => {
                let set = self.class_at(next + 2)?;
                let byte =
                    |at: Option<usize>| *at.and_then(|at| self.subject.get(at)).unwrap_or(&0);
                let enters = !has(set, byte(at.checked_sub(1))) && has(set, byte(Some(at)));
                self.steps += set.len();
                (enters.then_some(at), 2 + set.len())
            }
            [b'%', b'f', ..] => return Err(Fault::new("missing '[' after '%f' in pattern")),
            [b'%', digit @ b'0'..=b'9', ..] => (self.repeated_capture(at, digit)?, 2),
            _ => return self.repetition(Place { at, next }),
        };
        Ok(at.map(|at| Place { at, next: next + width }))
    }

    fn repetition(&mut self, Place { at, next }: Place) -> Result<Option<Place>> {
        let class = self.class_at(next)?;
        let after = next + class.len();
        let (least, most, next) = match self.pattern.get(after) {
            Some(b'?') => (0, 1, after + 1),
            Some(b'*') => (0, usize::MAX, after + 1),
            Some(b'+') => (1, usize::MAX, after + 1),
            Some(b'-') => {
                let taken = Place { at, next: after + 1 };
                return Ok(Some(self.choose(taken, Retry::Longer { class: next })));
            }
            _ => (1, 1, after),
        };
        let run = run_length(class, &self.subject[at..][..most.min(self.subject.len() - at)]);
        self.steps += run + class.len();
        let taken = Place { at: at + run, next };
        Ok(match run > least {
            true => Some(self.choose(taken, Retry::Shorter { least: at + least })),
            false => (run == least).then_some(taken),
        })
    }

    fn choose(&mut self, taken: Place, retry: Retry) -> Place {
        self.choices.push(Choice {
            taken,
            retry,
            capture_count: self.captures.len(),
            open: self.open,
        });
        taken
    }

    /// Goes back to the latest repetition that has a length left to try.
    fn backtrack(&mut self) -> Option<Place> {
        loop {
            let choice = self.choices.last_mut()?;
            let Place { at, next } = choice.taken;
            let other = match choice.retry {
                Retry::Shorter { least } => (at > least).then(|| at - 1),
                Retry::Longer { class } => {
                    let class = &self.pattern[class..next - 1];
                    self.steps += class.len();
                    self.subject.get(at).filter(|&&byte| has(class, byte)).map(|_| at + 1)
                }
            };
            if let Some(at) = other {
                choice.taken.at = at;
                self.captures.truncate(choice.capture_count);
                self.open = choice.open;
                return Some(choice.taken);
            }
            self.choices.pop();
        }
    }

    /// The byte, `%` class or `[` set that begins here in the pattern.
    fn class_at(&self, start: usize) -> Result<&'s [u8]> {
        let rest = &self.pattern[start..];
        let len = match rest {
            [b'%'] => return Err(Fault::new("malformed pattern (ends with '%')")),
            [b'%', ..] => 2,
            [b'[', ..] => {
                // The first member may be a `]`.
                let mut at = if rest.get(1) == Some(&b'^') { 2 } else { 1 };
                loop {
                    at += if rest.get(at) == Some(&b'%') { 2 } else { 1 };
                    match rest.get(at) {
                        None => return Err(Fault::new("malformed pattern (missing ']')")),
                        Some(b']') => break at + 1,
                        Some(_) => {}
                    }
                }
            }
            _ => 1,
        };
        Ok(&rest[..len])
    }

    fn begin_capture(&mut self, capture: Capture) -> Result<()> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Fault::new("too many captures"));
        }
        self.captures.push(capture);
        Ok(())
    }

    fn end_capture(&mut self, at: usize) -> Result<()> {
        let index =
            self.open.checked_ilog2().ok_or_else(|| Fault::new("invalid pattern capture"))?;
        self.open &= !(1 << index);
        if let Capture::Text { end, .. } = &mut self.captures[index as usize] {
            *end = at;
        }
        Ok(())
    }

    /// `%1` and the like.
    fn repeated_capture(&mut self, at: usize, digit: u8) -> Result<Option<usize>> {
        let index = digit.checked_sub(b'1').filter(|index| self.open & 1 << index == 0);
        match index.and_then(|index| self.captures.get(usize::from(index))) {
            None => Err(Fault::new("invalid capture index")),
            Some(Capture::Position(_)) => Ok(None),
            Some(&Capture::Text { start, end }) => {
                self.steps += end - start;
                Ok(self.subject[at..]
                    .starts_with(&self.subject[start..end])
                    .then_some(at + end - start))
            }
        }
    }

    fn balanced(&mut self, at: usize, opening: u8, closing: u8) -> Option<usize> {
        let inside = self.subject[at..].strip_prefix(&[opening])?;
        let mut depth = 1_usize;
        let last = inside.iter().position(|&byte| {
            self.steps += 1;
            depth = if byte == closing { depth - 1 } else { depth + usize::from(byte == opening) };
            depth == 0
        })?;
        Some(at + last + 2)
    }
}

/// How many of the first bytes the class has. A long set is searched once for each byte value,
/// since nothing interrupts this.
fn run_length(class: &[u8], bytes: &[u8]) -> usize {
    if class.len() <= 64 {
        return bytes.iter().take_while(|&&byte| has(class, byte)).count();
    }
    let mut known = [None; 256];
    let is_member =
        |&&byte: &&u8| *known[usize::from(byte)].get_or_insert_with(|| has(class, byte));
    bytes.iter().take_while(is_member).count()
}

/// Whether a class from [`Matcher::class_at`] has the byte.
#[inline]
fn has(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_of_kind(*letter, byte),
        [b'[', b'^', members @ ..] => !set_has(members, byte),
        [b'[', members @ ..] => set_has(members, byte),
        _ => class == [byte],
    }
}

/// `members` ends with the set's `]`.
fn set_has(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, width) = match *members {
            [] | [_] => return false,
            [b'%', letter, ..] => (is_of_kind(letter, byte), 2),
            [first, b'-', last, _, ..] => ((first..=last).contains(&byte), 3),
            [member, ..] => (member == byte, 1),
        };
        if found {
            return true;
        }
        members = &members[width..];
    }
}

/// What `%` and a letter stand for. A capital stands for the opposite.
#[inline]
fn is_of_kind(letter: u8, byte: u8) -> bool {
    let is = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is == letter.is_ascii_lowercase()
}
