//! Frames: a header of nine bytes, and a body that may be compressed.

use std::borrow::Cow;

use bytes::BufMut;

use super::wire::{Reader, Writer};
use crate::error::{Error, Result, require};

pub const VERSION: u8 = 4;
pub const HEADER_LEN: usize = 9;
/// The stream of messages that answer no request.
pub const EVENT_STREAM: i16 = -1;

const RESPONSE: u8 = 0x80;
const COMPRESSED: u8 = 0x01;
const TRACING: u8 = 0x02;
const CUSTOM_PAYLOAD: u8 = 0x04;
const WARNING: u8 = 0x08;
/// A shorter body gains too little to be worth compressing.
const COMPRESS_FROM: usize = 512;

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub version: u8,
    flags: u8,
    pub stream: i16,
    pub opcode: u8,
    pub body_len: usize,
}

impl Header {
    /// The header at the start of `input`, once all of it has arrived.
    pub fn parse(input: &[u8]) -> Option<Self> {
        let mut reader = Reader(input);
        let [version, flags] = reader.array().ok()?;
        // Versions 1 and 2 are only read far enough to be refused.
        let stream = match version {
            1 | 2 => i16::from(reader.byte().ok()? as i8),
            _ => reader.short().ok()? as i16,
        };
        let opcode = reader.byte().ok()?;
        let body_len = reader.int().ok()? as u32 as usize;
        Some(Self { version, flags, stream, opcode, body_len })
    }

    /// After an error here, the rest of the input cannot be divided into frames.
    pub fn check(&self, max_body_len: usize) -> Result<()> {
        if self.version != VERSION {
            // Drivers look for these words, and then try an earlier version.
            return Err(Error::Protocol(format!(
                "Invalid or unsupported protocol version ({}); supported versions are (4/v4)",
                self.version
            )));
        }
        check_len(self.body_len, max_body_len)
    }

    pub fn wants_tracing(&self) -> bool {
        self.flags & TRACING != 0
    }

    pub fn decompress<'a>(
        &self,
        body: &'a [u8],
        compression: Option<Compression>,
        max_body_len: usize,
    ) -> Result<Cow<'a, [u8]>> {
        if self.flags & COMPRESSED == 0 || body.is_empty() {
            return Ok(body.into());
        }
        let unagreed = || Error::Protocol("A frame is compressed, but STARTUP chose no way".into());
        compression.ok_or_else(unagreed)?.decompress(body, max_body_len).map(Cow::Owned)
    }

    /// The message itself. A custom payload is for server plug-ins, and Cassandra ignores it too.
    pub fn message<'a>(&self, body: &'a [u8]) -> Result<Reader<'a>> {
        let mut reader = Reader(body);
        if self.flags & CUSTOM_PAYLOAD != 0 {
            for _ in 0..reader.short()? {
                reader.string()?;
                reader.bytes()?;
            }
        }
        Ok(reader)
    }
}

fn check_len(len: usize, max: usize) -> Result<()> {
    require!(len <= max, "Request is too big: length {len} exceeds maximum allowed length {max}");
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Lz4,
    Snappy,
}

impl Compression {
    pub fn named(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "lz4" => Ok(Self::Lz4),
            "snappy" => Ok(Self::Snappy),
            _ => Err(Error::Protocol(format!("Unknown compression algorithm: {name}"))),
        }
    }

    fn decompress(self, body: &[u8], max_len: usize) -> Result<Vec<u8>> {
        let corrupt =
            |cause: String| Error::Protocol(format!("Cannot decompress a frame: {cause}"));
        match self {
            Self::Lz4 => {
                let mut reader = Reader(body);
                let len = reader.int()? as u32 as usize;
                check_len(len, max_len)?;
                lz4_flex::decompress(reader.0, len).map_err(|error| corrupt(error.to_string()))
            }
            Self::Snappy => {
                let corrupt = |error: snap::Error| corrupt(error.to_string());
                check_len(snap::raw::decompress_len(body).map_err(corrupt)?, max_len)?;
                snap::raw::Decoder::new().decompress_vec(body).map_err(corrupt)
            }
        }
    }

    fn compress(self, body: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Lz4 => {
                Some([&(body.len() as u32).to_be_bytes()[..], &lz4_flex::compress(body)].concat())
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(body).ok(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    Error = 0x00,
    Ready = 0x02,
    Authenticate = 0x03,
    Supported = 0x06,
    Result = 0x08,
    Event = 0x0c,
    AuthSuccess = 0x10,
}

/// What may precede a response's message.
#[derive(Default)]
pub struct Extras {
    pub trace: Option<[u8; 16]>,
    pub warnings: Vec<String>,
}

/// A response that is being written in place, at the end of a connection's output.
pub struct Outgoing {
    start: usize,
}

impl Outgoing {
    pub fn begin(stream: i16, out: &mut Vec<u8>) -> Self {
        let start = out.len();
        let [high, low] = stream.to_be_bytes();
        out.extend_from_slice(&[RESPONSE | VERSION, 0, high, low, 0, 0, 0, 0, 0]);
        Self { start }
    }

    /// Forgets the body so far, so that an error can take its place.
    pub fn rewind(&self, out: &mut Vec<u8>) {
        out.truncate(self.start + HEADER_LEN);
    }

    pub fn finish(
        self,
        opcode: Opcode,
        extras: &Extras,
        compression: Option<Compression>,
        out: &mut Vec<u8>,
    ) {
        let body = self.start + HEADER_LEN;
        let mut flags = 0;
        let mut prefix = Vec::new();
        if let Some(id) = extras.trace {
            flags |= TRACING;
            prefix.extend(id);
        }
        if !extras.warnings.is_empty() {
            flags |= WARNING;
            let warnings = &extras.warnings[..extras.warnings.len().min(u8::MAX.into())];
            prefix.put_u16(warnings.len() as u16);
            warnings.iter().for_each(|warning| prefix.string(warning));
        }
        if !prefix.is_empty() {
            out.splice(body..body, prefix);
        }
        if out.len() - body >= COMPRESS_FROM
            && let Some(compressed) = compression.and_then(|way| way.compress(&out[body..]))
        {
            flags |= COMPRESSED;
            out.truncate(body);
            out.extend(compressed);
        }
        out[self.start + 1] = flags;
        out[self.start + 4] = opcode as u8;
        out.patch_int(self.start + 5, out.len() - body);
    }

    /// Finishes an error in the header that a client of an earlier version can read.
    pub fn finish_refusal(self, request: &Header, out: &mut Vec<u8>) {
        let start = self.start;
        self.finish(Opcode::Error, &Extras::default(), None, out);
        if (1..VERSION).contains(&request.version) {
            out[start] = RESPONSE | request.version;
        }
        if matches!(request.version, 1 | 2) {
            out.remove(start + 2);
        }
    }
}
