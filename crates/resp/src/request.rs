//! Reads requests as slices of the bytes that arrived.

use memchr::memchr;

use crate::reply::write_header;
use crate::{parse_i64, split_words};

/// The longest inline request, and the longest line that may hold a length.
const MAX_LINE: usize = 64 * 1024;

/// A fault after which the stream cannot be trusted, so the connection closes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooBig,
    #[error("too big bulk count string")]
    LengthTooBig,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `proto-max-bulk-len`.
    pub max_bulk_len: usize,
    /// Strangers may send only what a login needs.
    pub authenticated: bool,
}

impl Limits {
    const STRANGER_ARGS: usize = 10;
    const STRANGER_BULK_LEN: usize = 16 * 1024;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// A request of `len` bytes, whose arguments were appended. An empty request has none.
    Array { len: usize },
    /// A typed line of `len` bytes. Its words are owned, because quoting changes them.
    Inline { len: usize, words: Vec<Vec<u8>> },
    /// The request has not all arrived.
    Incomplete,
}

/// An argument that has not all arrived. Offsets count from the start of its request.
#[derive(Clone, Copy, Debug)]
pub struct AwaitedBulk {
    pub index: usize,
    pub header_at: usize,
    pub value_at: usize,
    pub len: usize,
}

/// Remembers how much of an unfinished request it has checked, so that a request that arrives in
/// many reads is still parsed in linear time.
#[derive(Debug, Default)]
pub struct RequestParser {
    checked: usize,
    args_left: usize,
}

impl RequestParser {
    /// Reads the request at the start of `input`. After [`Parsed::Incomplete`], the next call must
    /// start at that same request. `args` is left as it was unless the result is an array.
    #[inline(always)]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        let before = args.len();
        if self.args_left == 0
            && let Some(rest) = parse_short(input, limits, args)
        {
            return Ok(Parsed::Array { len: input.len() - rest.len() });
        }
        args.truncate(before);
        self.parse_any(input, limits, args)
    }

    #[inline(never)]
    fn parse_any<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return parse_inline(input),
        }
        if self.args_left > 0 && !self.read_bulks(input, limits, |_| {})? {
            return Ok(Parsed::Incomplete);
        }
        let Some((count, next)) = read_count(input, limits)? else { return Ok(Parsed::Incomplete) };
        *self = Self { checked: next, args_left: count };
        let before = args.len();
        match self.read_bulks(input, limits, |arg| args.push(arg)) {
            Ok(true) => Ok(Parsed::Array { len: self.checked }),
            other => {
                args.truncate(before);
                other.map(|_| Parsed::Incomplete)
            }
        }
    }

    /// After [`Parsed::Incomplete`] on this input: the argument that it ends in, if its header is whole.
    pub fn awaited_bulk(&self, input: &[u8], limits: Limits) -> Option<AwaitedBulk> {
        let (count, _) = (self.args_left > 0).then(|| read_count(input, limits).ok())???;
        let (len, start) = read_length(&input[self.checked..], limits).ok()??;
        let (index, header_at) = (count - self.args_left, self.checked);
        Some(AwaitedBulk { index, header_at, value_at: header_at + start, len })
    }

    /// Reads on from where it stopped, and says whether the request is whole.
    #[inline(always)]
    fn read_bulks<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        mut each: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        let (mut at, mut left) = (self.checked, self.args_left);
        while left > 0 {
            let rest = &input[at..];
            let Some((len, start)) = read_length(rest, limits)? else { break };
            let Some(with_ending) = rest.get(start..start + len + 2) else { break };
            each(&with_ending[..len]);
            at += start + len + 2;
            left -= 1;
        }
        *self = Self { checked: at, args_left: left };
        Ok(left == 0)
    }
}

/// Most requests are whole, and their arguments are too short for any limit. Gives what follows.
#[inline(always)]
fn parse_short<'a>(input: &'a [u8], limits: Limits, args: &mut Vec<&'a [u8]>) -> Option<&'a [u8]> {
    let (count, start) = short_header(input, b'*')?;
    if count > Limits::STRANGER_ARGS && !limits.authenticated {
        return None;
    }
    let mut rest = input.get(start..)?;
    for _ in 0..count {
        let (len, start) = short_header(rest, b'$')?;
        let (whole, after) = rest.split_at_checked(start + len + 2)?;
        args.push(&whole[start..start + len]);
        rest = after;
    }
    Some(rest)
}

/// A number and the length of its line, or nothing if the line is unfinished.
type Header = Result<Option<(usize, usize)>, ProtocolError>;

#[inline(always)]
fn read_count(input: &[u8], limits: Limits) -> Header {
    let Some(line) = read_line(input, ProtocolError::CountTooBig)? else { return Ok(None) };
    let count = parse_i64(&line[1..]).filter(|count| *count <= i32::MAX.into());
    let count = count.ok_or(ProtocolError::InvalidCount)?.max(0) as usize;
    if !limits.authenticated && count > Limits::STRANGER_ARGS {
        return Err(ProtocolError::UnauthenticatedCount);
    }
    Ok(Some((count, line.len() + 2)))
}

#[inline(always)]
fn read_length(input: &[u8], limits: Limits) -> Header {
    match short_header(input, b'$') {
        None => read_long_length(input, limits),
        header => Ok(header),
    }
}

/// One whose number has at most four digits.
#[inline(always)]
fn short_header(input: &[u8], kind: u8) -> Option<(usize, usize)> {
    match *input.strip_prefix(&[kind])? {
        [ones @ b'0'..=b'9', b'\r', _, ..] => Some((digit(ones), 4)),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((digit(tens) * 10 + digit(ones), 5))
        }
        [hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((digit(hundreds) * 100 + digit(tens) * 10 + digit(ones), 6))
        }
        [first @ b'1'..=b'9', a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', b'\r', _, ..] => {
            Some((digit(first) * 1000 + digit(a) * 100 + digit(b) * 10 + digit(c), 7))
        }
        _ => None,
    }
}

#[inline(always)]
fn digit(byte: u8) -> usize {
    usize::from(byte - b'0')
}

fn read_long_length(input: &[u8], limits: Limits) -> Header {
    let Some(line) = read_line(input, ProtocolError::LengthTooBig)? else { return Ok(None) };
    if input[0] != b'$' {
        return Err(ProtocolError::ExpectedBulk(input[0]));
    }
    let len = parse_i64(&line[1..]).and_then(|len| usize::try_from(len).ok());
    let len = len.filter(|len| *len <= limits.max_bulk_len).ok_or(ProtocolError::InvalidLength)?;
    if !limits.authenticated && len > Limits::STRANGER_BULK_LEN {
        return Err(ProtocolError::UnauthenticatedLength);
    }
    Ok(Some((len, line.len() + 2)))
}

fn read_line(input: &[u8], too_big: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    match memchr(b'\r', &input[..input.len().min(MAX_LINE)]) {
        Some(end) => Ok((end + 1 < input.len()).then(|| &input[..end])),
        None if input.len() > MAX_LINE => Err(too_big),
        None => Ok(None),
    }
}

#[cold]
fn parse_inline(input: &[u8]) -> Result<Parsed, ProtocolError> {
    match memchr(b'\n', &input[..input.len().min(MAX_LINE + 2)]) {
        Some(end) => {
            let words = split_words(&input[..end]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
            Ok(Parsed::Inline { len: end + 1, words })
        }
        None if input.len() > MAX_LINE => Err(ProtocolError::InlineTooBig),
        None => Ok(Parsed::Incomplete),
    }
}

/// Appends a request, as a client would send it.
pub fn write_request(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    write_header(out, b'*', args.len());
    for arg in args {
        write_header(out, b'$', arg.as_ref().len());
        // Or the line's end would double a buffer that a huge argument has just filled.
        out.reserve(arg.as_ref().len() + 64);
        out.extend_from_slice(arg.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}
