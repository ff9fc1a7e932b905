//! Finds the ends of replies without decoding them, so that they can be passed on as bytes.

use memchr::memchr;
use resp::{Value, parse_i64};

/// The longest line that is waited for.
const MAX_LINE: usize = 512 << 20;

pub struct Malformed;

/// Remembers its place in an unfinished reply, so that a long one is scanned in linear time.
#[derive(Default)]
pub struct Scanner {
    checked: usize,
    /// Values still to come. Zero between replies.
    left: u64,
    /// How much of an unfinished line is known to hold no end.
    searched: usize,
}

impl Scanner {
    /// The length of the reply at the start of `input`. After `None`, the next call must start at
    /// the same reply.
    #[inline]
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, Malformed> {
        if self.left == 0
            && let Some(len) = short_string_len(input)
        {
            return Ok(Some(len));
        }
        self.scan_on(input)
    }

    fn scan_on(&mut self, input: &[u8]) -> Result<Option<usize>, Malformed> {
        self.left = self.left.max(1);
        while self.left > 0 {
            let rest = &input[self.checked..];
            let (len, nested) = match short_string_len(rest) {
                Some(len) => (len, 0),
                None => match self.header(rest)? {
                    Some((len, nested)) if len <= rest.len() => (len, nested),
                    _ => return Ok(None),
                },
            };
            self.checked += len;
            self.searched = 0;
            self.left = (self.left - 1).checked_add(nested).ok_or(Malformed)?;
        }
        Ok(Some(std::mem::take(&mut self.checked)))
    }

    /// The length of one value without those nested in it, and their number.
    fn header(&mut self, input: &[u8]) -> Result<Option<(usize, u64)>, Malformed> {
        let near = input.iter().take(8).position(|byte| *byte == b'\n');
        let far = || Some(self.searched + memchr(b'\n', &input[self.searched..])?);
        let Some(end) = near.or_else(far) else {
            self.searched = input.len();
            return if input.len() > MAX_LINE { Err(Malformed) } else { Ok(None) };
        };
        let [kind, line @ .., b'\r'] = &input[..end] else { return Err(Malformed) };
        let count = || parse_i64(line).and_then(|it| u32::try_from(it).ok()).ok_or(Malformed);
        let (body, nested) = match kind {
            b'+' | b'-' | b':' | b',' | b'(' | b'_' | b'#' => (0, 0),
            b'$' | b'*' if line == b"-1" => (0, 0),
            b'$' | b'=' | b'!' => (count()? as usize + 2, 0),
            b'*' | b'~' | b'>' => (0, count()?.into()),
            b'%' => (0, u64::from(count()?) * 2),
            b'|' => (0, u64::from(count()?) * 2 + 1),
            _ => return Err(Malformed),
        };
        Ok(Some((end + 1 + body, nested)))
    }
}

/// The length of the commonest replies, if one of them is all there.
#[inline(always)]
fn short_string_len(input: &[u8]) -> Option<usize> {
    let digit = |byte: u8| usize::from(byte - b'0');
    let len = match *input {
        [b'$', a @ b'0'..=b'9', b'\r', ..] => 6 + digit(a),
        [b'$', a @ b'0'..=b'9', b @ b'0'..=b'9', b'\r', ..] => 7 + digit(a) * 10 + digit(b),
        [b'+', b'O', b'K', b'\r', ..] | [b'$', b'-', b'1', b'\r', ..] => 5,
        _ => return None,
    };
    (len <= input.len()).then_some(len)
}

/// Takes the first of the whole replies in `frames`.
#[inline]
pub fn take_first<'a>(frames: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = Scanner::default().scan(frames).ok()??;
    frames.split_off(..len)
}

/// What follows an aggregate's header. Any other reply has no body.
#[inline]
pub fn body(frame: &[u8]) -> &[u8] {
    match (frame.first(), frame.iter().position(|byte| *byte == b'\n')) {
        (Some(b'*' | b'~' | b'>' | b'%'), Some(end)) => &frame[end + 1..],
        _ => &[],
    }
}

pub fn items(frame: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = body(frame);
    std::iter::from_fn(move || take_first(&mut rest))
}

/// The value under `name` in a map, or in an array that stands for one.
pub fn field<'a>(map: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut items = items(map);
    let mut pairs = std::iter::from_fn(|| items.next().zip(items.next()));
    pairs.find(|(key, _)| bulk(key) == Some(name.as_bytes())).map(|(_, value)| value)
}

#[inline]
pub fn is_error(frame: &[u8]) -> bool {
    matches!(frame.first(), Some(b'-' | b'!'))
}

pub fn integer(frame: &[u8]) -> Option<i64> {
    parse_i64(frame.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}

/// The bytes of a bulk string.
pub fn bulk(frame: &[u8]) -> Option<&[u8]> {
    frame.strip_prefix(b"$")?.get(memchr(b'\n', frame)?..)?.strip_suffix(b"\r\n")
}

/// Any kind of string or error as text, and anything else as none.
pub fn text(frame: &[u8]) -> String {
    let bytes = match Value::decode(frame) {
        Ok((Value::Error(message), _)) => message,
        Ok((value, _)) => value.as_bytes().unwrap_or_default().to_vec(),
        Err(_) => Vec::new(),
    };
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Whether the server says that it did not run the request, and that it or another soon would.
///
/// The texts are matched at length, since a script that has run may return an error of its own.
pub fn is_deferral(frame: &[u8]) -> bool {
    const DEFERRALS: [&[u8]; 11] = [
        b"-MOVED ",
        b"-ASK ",
        b"-TRYAGAIN Multiple keys request during",
        b"-CLUSTERDOWN The cluster is down",
        b"-CLUSTERDOWN Hash slot not served",
        b"-LOADING Redis is loading",
        b"-LOADING Valkey is loading",
        b"-READONLY You can't write against a read only replica",
        b"-MASTERDOWN Link with ",
        b"-RESTARTED This primary has restarted",
        b"-UNBLOCKED force unblock from blocking operation",
    ];
    DEFERRALS.iter().any(|start| frame.starts_with(start))
}
