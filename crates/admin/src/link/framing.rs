//! Finds where a reply ends as it arrives, so that a long one is decoded only once.

use resp::{DecodeError, Value, parse_i64};

#[derive(Default)]
pub struct Replies {
    input: Vec<u8>,
    /// Where the next reply starts.
    start: usize,
    /// How far it has been scanned. This lies past the input while a string is arriving.
    scanned: usize,
    /// How many more values it needs. Zero between replies.
    missing: usize,
}

impl Replies {
    pub fn add(&mut self, bytes: &[u8]) {
        self.input.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        self.input.extend_from_slice(bytes);
    }

    pub fn take(&mut self) -> Result<Option<Value>, DecodeError> {
        if self.scanned == self.start {
            self.missing = 1;
        }
        while self.missing > 0 {
            let rest = self.input.get(self.scanned..).unwrap_or_default();
            let Some(end) = memchr::memmem::find(rest, b"\r\n") else { return Ok(None) };
            // A header that is malformed counts as a whole value, for the decoder to refuse.
            let len = rest.get(1..end).and_then(parse_i64);
            let (bytes, values) = match (rest[0], len.and_then(|len| usize::try_from(len).ok())) {
                (b'$' | b'=' | b'!', Some(len)) => (len + 2, 0),
                (b'*' | b'~' | b'>', Some(len)) => (0, len),
                (b'%', Some(len)) => (0, 2 * len),
                (b'|', Some(len)) => (0, 2 * len + 1),
                _ => (0, 0),
            };
            self.scanned += end + 2 + bytes;
            self.missing = (self.missing - 1).saturating_add(values);
        }
        let Some(reply) = self.input.get(self.start..self.scanned) else { return Ok(None) };
        self.start = self.scanned;
        Value::decode(reply).map(|(value, _)| Some(value)).map_err(|error| match error {
            DecodeError::Incomplete => DecodeError::Malformed,
            other => other,
        })
    }
}
