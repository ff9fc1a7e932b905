//! Writes replies in the protocol that the client chose.

use std::fmt::Display;
use std::io::Write;

use crate::{DoubleText, Output, SharedBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// Proof of an answer. Only writing yields one, so a handler cannot forget to reply.
#[derive(Clone, Copy, Debug)]
pub struct Replied(());

/// A place in the output, to go back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    bytes: usize,
    shared: usize,
}

/// Callers name what they mean (`map`, `null`, `double`), and the writer picks the wire form.
/// An aggregate is its header followed by that many further writes.
#[derive(Debug)]
pub struct Reply {
    pub output: Output,
    pub protocol: Protocol,
    /// The size at which [`Reply::is_full`] turns true.
    pub limit: usize,
}

/// Below this size a copy is cheaper than one more piece to send.
const SHARE_FROM: usize = 16 * 1024;

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::Resp2)
    }
}

impl Reply {
    /// What one command may write when no tighter limit is set.
    pub const DEFAULT_LIMIT: usize = 1 << 30;

    pub fn new(protocol: Protocol) -> Self {
        Self { output: Output::default(), protocol, limit: Self::DEFAULT_LIMIT }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// A reply whose size the data does not bound, such as `SRANDMEMBER key -1000000000000`, must
    /// ask this as it goes, and give up with an error.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.output.len() > self.limit
    }

    /// Writes bytes that are already RESP.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> Replied {
        self.output.push(bytes);
        Replied(())
    }

    /// Answers with nothing for now, as a command that blocks does.
    pub fn later(&mut self) -> Replied {
        Replied(())
    }

    #[inline]
    pub fn ok(&mut self) -> Replied {
        self.raw(b"+OK\r\n")
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) -> Replied {
        self.line(b'+', |bytes| bytes.extend_from_slice(text.as_ref()))
    }

    /// `message` starts with its code, such as `ERR`.
    pub fn error(&mut self, message: impl Display) -> Replied {
        self.line(b'-', |bytes| write!(bytes, "{message}").expect("a Vec takes any write"))
    }

    pub fn error_bytes(&mut self, message: &[u8]) -> Replied {
        self.line(b'-', |bytes| bytes.extend_from_slice(message))
    }

    #[inline]
    pub fn integer(&mut self, number: i64) -> Replied {
        match usize::try_from(number) {
            Ok(count) => self.count(count),
            Err(_) => {
                write_long_header(&mut self.output.bytes, b':', number);
                Replied(())
            }
        }
    }

    /// An integer that the caller has spelled already.
    #[inline]
    pub fn integer_text(&mut self, digits: &[u8]) -> Replied {
        self.raw(b":");
        self.raw(digits);
        self.raw(b"\r\n")
    }

    #[inline]
    pub fn count(&mut self, count: usize) -> Replied {
        self.header(b':', count)
    }

    /// 1 or 0, in both protocols.
    #[inline]
    pub fn flag(&mut self, flag: bool) -> Replied {
        self.count(flag.into())
    }

    pub fn boolean(&mut self, flag: bool) -> Replied {
        match (self.protocol, flag) {
            (Protocol::Resp2, _) => self.flag(flag),
            (Protocol::Resp3, true) => self.raw(b"#t\r\n"),
            (Protocol::Resp3, false) => self.raw(b"#f\r\n"),
        }
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> Replied {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len());
        self.output.push(bytes);
        self.raw(b"\r\n")
    }

    pub fn bulk_shared(&mut self, bytes: &SharedBytes) -> Replied {
        if bytes.len() < SHARE_FROM {
            return self.bulk(&bytes[..]);
        }
        self.header(b'$', bytes.len());
        self.output.push_shared(bytes.clone());
        self.raw(b"\r\n")
    }

    pub fn bulk_integer(&mut self, number: impl itoa::Integer) -> Replied {
        self.bulk(itoa::Buffer::new().format(number))
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) -> Replied {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An array of bulk strings.
    pub fn bulks<I>(&mut self, items: I) -> Replied
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        let header = self.array(items.len());
        items.fold(header, |_, item| self.bulk(item))
    }

    pub fn double(&mut self, number: f64) -> Replied {
        match number as u32 {
            // Most scores are counts or times, and need no second buffer.
            whole if f64::from(whole).to_bits() == number.to_bits() => {
                self.typed_text(b',', itoa::Buffer::new().format(whole).as_bytes())
            }
            _ => self.typed_text(b',', DoubleText::new(number).as_bytes()),
        }
    }

    /// A double that the caller has formatted.
    pub fn double_text(&mut self, text: impl AsRef<[u8]>) -> Replied {
        self.typed_text(b',', text.as_ref())
    }

    pub fn big_number(&mut self, digits: &[u8]) -> Replied {
        self.typed_text(b'(', digits)
    }

    /// Text for people to read.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Replied {
        self.verbatim(*b"txt", text.as_ref())
    }

    pub fn verbatim(&mut self, format: [u8; 3], text: &[u8]) -> Replied {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        for part in [&format[..], b":", text] {
            self.output.push(part);
        }
        self.raw(b"\r\n")
    }

    #[inline]
    pub fn null(&mut self) -> Replied {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"$-1\r\n") }
    }

    pub fn null_array(&mut self) -> Replied {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"*-1\r\n") }
    }

    #[inline]
    pub fn array(&mut self, len: usize) -> Replied {
        self.header(b'*', len)
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) -> Replied {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    #[inline]
    pub fn set(&mut self, len: usize) -> Replied {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len)
    }

    pub fn push(&mut self, len: usize) -> Replied {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len)
    }

    /// An aggregate whose length is known only afterwards: `items` writes them and says how many,
    /// and then `header`, such as [`Reply::array`], goes in front.
    pub fn counted(
        &mut self,
        header: impl FnOnce(&mut Self, usize) -> Replied,
        items: impl FnOnce(&mut Self) -> usize,
    ) -> Replied {
        let mark = self.mark();
        let len = items(self);
        let end = self.output.bytes.len();
        let replied = header(self, len);
        let header_len = self.output.bytes.len() - end;
        self.output.bytes[mark.bytes..].rotate_right(header_len);
        self.output.shared[mark.shared..].iter_mut().for_each(|(at, _)| *at += header_len);
        replied
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.output.bytes.len(), shared: self.output.shared.len() }
    }

    /// How many bytes have been written since `mark`.
    pub fn len_since(&self, mark: Mark) -> usize {
        let shared = self.output.shared.iter().skip(mark.shared).map(|(_, value)| value.len());
        self.output.bytes.len().saturating_sub(mark.bytes) + shared.sum::<usize>()
    }

    /// Takes back everything written since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.output.bytes.truncate(mark.bytes);
        for (_, value) in self.output.shared.drain(mark.shared..) {
            self.output.shared_len -= value.len();
        }
    }

    fn typed_text(&mut self, kind: u8, text: &[u8]) -> Replied {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(kind, |bytes| bytes.extend_from_slice(text)),
        }
    }

    /// A line break in the text would let it pass for a second reply, so it becomes a space.
    fn line(&mut self, kind: u8, write: impl FnOnce(&mut Vec<u8>)) -> Replied {
        let bytes = &mut self.output.bytes;
        bytes.push(kind);
        let start = bytes.len();
        write(bytes);
        for byte in &mut bytes[start..] {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
        self.raw(b"\r\n")
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, len: usize) -> Replied {
        write_header(&mut self.output.bytes, kind, len);
        Replied(())
    }
}

#[inline(always)]
pub(crate) fn write_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    let digit = |number: usize| b'0' + (number % 10) as u8;
    match len {
        0..10 => out.extend_from_slice(&[kind, digit(len), b'\r', b'\n']),
        10..100 => out.extend_from_slice(&[kind, digit(len / 10), digit(len), b'\r', b'\n']),
        100..1000 => out.extend_from_slice(&[
            kind,
            digit(len / 100),
            digit(len / 10),
            digit(len),
            b'\r',
            b'\n',
        ]),
        _ => write_long_header(out, kind, len),
    }
}

fn write_long_header(out: &mut Vec<u8>, kind: u8, number: impl itoa::Integer) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(b"\r\n");
}
