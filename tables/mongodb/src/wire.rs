//! MongoDB's framing: OP_MSG, and OP_QUERY for a driver's first `hello`.

use crc_fast::CrcAlgorithm;
use documents::{Doc, Error, MAX_DEPTH, MAX_DOCUMENT_BYTES, Result, code, fail};
use smallvec::SmallVec;

pub const HEADER_BYTES: usize = 16;
pub const MAX_MESSAGE_BYTES: usize = 48_000_000;
/// Until a connection has logged in, it cannot make the server hold more than this.
pub const MAX_ANONYMOUS_BYTES: usize = 64 << 10;
/// A command may hold one document of the largest size, and a little around it.
pub const MAX_COMMAND_BYTES: usize = MAX_DOCUMENT_BYTES + (32 << 10);
const MAX_SEQUENCES: usize = 8;

const OP_REPLY: i32 = 1;
const OP_QUERY: i32 = 2004;
const OP_MSG: i32 = 2013;

const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 1 << 1;
/// A receiver must refuse any of these bits that it does not know.
const REQUIRED_BITS: u32 = 0xffff;

/// A request, borrowed from the bytes that were read. Its documents are valid BSON.
pub struct Request<'a> {
    pub body: Doc<'a>,
    pub sequences: SmallVec<[Sequence<'a>; 1]>,
    /// OP_QUERY names its database outside the body.
    pub legacy_database: Option<&'a str>,
}

/// An array of the command that travels beside its body.
pub struct Sequence<'a> {
    pub name: &'a str,
    pub documents: Vec<Doc<'a>>,
}

/// How a message is to be answered.
#[derive(Clone, Copy)]
pub struct Envelope {
    request_id: i32,
    pub is_legacy: bool,
    pub wants_reply: bool,
}

/// The length that a message announces, which is checked before its bytes are awaited.
pub fn announced_length(header: [u8; 4], limit: usize) -> Result<usize> {
    let length = i32::from_le_bytes(header);
    match usize::try_from(length) {
        Ok(length) if (HEADER_BYTES..=limit).contains(&length) => Ok(length),
        _ => fail!(
            code::PROTOCOL_ERROR,
            "a message's length must be from {HEADER_BYTES} to {limit}, not {length}"
        ),
    }
}

impl Envelope {
    /// Fails for an operation that has no reply which could carry an error.
    pub fn read(message: &[u8]) -> Result<Self> {
        let mut input = Input(message);
        let [_, request_id, _, operation] =
            [input.int()?, input.int()?, input.int()?, input.int()?];
        let wants_reply = match operation {
            OP_MSG => input.int()?.cast_unsigned() & MORE_TO_COME == 0,
            OP_QUERY => true,
            _ => fail!(code::PROTOCOL_ERROR, "opcode {operation} is not supported"),
        };
        Ok(Self { request_id, is_legacy: operation == OP_QUERY, wants_reply })
    }

    /// Writes what precedes the reply's document. `seal` completes it.
    pub fn open_reply(self, out: &mut Vec<u8>) {
        let operation = if self.is_legacy { OP_REPLY } else { OP_MSG };
        for field in [0, self.request_id, self.request_id, operation, 0] {
            out.extend_from_slice(&field.to_le_bytes());
        }
        if self.is_legacy {
            // No cursor, starting from 0, one document.
            out.extend_from_slice(&[0; 12]);
            out.extend_from_slice(&1i32.to_le_bytes());
        } else {
            out.push(0);
        }
    }
}

pub fn seal(reply: &mut [u8]) {
    let length = reply.len() as u32;
    reply[..4].copy_from_slice(&length.to_le_bytes());
}

impl<'a> Request<'a> {
    pub fn parse(message: &'a [u8], envelope: Envelope) -> Result<Self> {
        let mut input = Input(message);
        input.take(HEADER_BYTES)?;
        let flags = input.int()?.cast_unsigned();
        if envelope.is_legacy {
            return Self::parse_query(input);
        }
        if flags & REQUIRED_BITS & !(CHECKSUM_PRESENT | MORE_TO_COME) != 0 {
            fail!(code::ILLEGAL_OP_MSG_FLAG, "the message has unknown required flags: {flags:#x}");
        }
        if flags & CHECKSUM_PRESENT != 0 {
            let (sections, sum) = input.0.split_last_chunk().ok_or_else(cut_short)?;
            let summed = &message[..message.len() - sum.len()];
            let actual = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, summed);
            if actual != u64::from(u32::from_le_bytes(*sum)) {
                fail!(code::CHECKSUM_MISMATCH, "the message does not match its checksum");
            }
            input = Input(sections);
        }
        Self::parse_sections(input)
    }

    fn parse_sections(mut input: Input<'a>) -> Result<Self> {
        let mut body = None;
        let mut sequences: SmallVec<[Sequence; 1]> = SmallVec::new();
        while !input.0.is_empty() {
            match input.take(1)?[0] {
                0 if body.is_some() => fail!(40430, "the message has more than one body"),
                0 => body = Some(input.document()?),
                1 if sequences.len() == MAX_SEQUENCES => {
                    fail!(code::PROTOCOL_ERROR, "the message has too many document sequences");
                }
                1 => {
                    let sequence = input.sequence()?;
                    if sequences.iter().any(|earlier| earlier.name == sequence.name) {
                        fail!(40431, "the document sequence {} is repeated", sequence.name);
                    }
                    sequences.push(sequence);
                }
                kind => fail!(40432, "{kind} is not a kind of section"),
            }
        }
        let Some(body) = body else { fail!(40587, "the message has no body") };
        if let Some(twice) = sequences.iter().find(|it| !body.get(it.name).is_missing()) {
            fail!(40433, "{} is both in the body and a document sequence", twice.name);
        }
        Ok(Self { body, sequences, legacy_database: None })
    }

    fn parse_query(mut input: Input<'a>) -> Result<Self> {
        let namespace = input.name()?;
        input.take(8)?;
        let query = input.document()?;
        let Some(database) = namespace.strip_suffix(".$cmd") else {
            fail!(code::UNSUPPORTED_OP_QUERY_COMMAND, "OP_QUERY serves only the handshake");
        };
        let body = query.get("$query").as_document().unwrap_or(query);
        Ok(Self { body, sequences: SmallVec::new(), legacy_database: Some(database) })
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(cut_short)
    }

    fn int(&mut self) -> Result<i32> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(i32::from_le_bytes(*bytes))
    }

    fn name(&mut self) -> Result<&'a str> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or_else(cut_short)?;
        str::from_utf8(&self.take(length + 1)?[..length])
            .map_err(|_| Error::new(code::INVALID_BSON, "a name in the message is not UTF-8"))
    }

    /// Bytes that begin with their own length.
    fn sized(&mut self) -> Result<&'a [u8]> {
        let length = Input(self.0).int()?;
        self.take(usize::try_from(length).map_err(|_| cut_short())?)
    }

    fn document(&mut self) -> Result<Doc<'a>> {
        let bytes = self.sized()?;
        if bytes.len() > MAX_COMMAND_BYTES {
            fail!(
                code::BSON_OBJECT_TOO_LARGE,
                "a document of {} bytes is past the limit of {MAX_DOCUMENT_BYTES}",
                bytes.len()
            );
        }
        Doc::validate(bytes, MAX_DEPTH)
    }

    fn sequence(&mut self) -> Result<Sequence<'a>> {
        let mut section = Input(self.sized()?);
        section.int()?;
        let name = section.name()?;
        let mut documents = Vec::new();
        while !section.0.is_empty() {
            documents.push(section.document()?);
        }
        Ok(Sequence { name, documents })
    }
}

fn cut_short() -> Error {
    Error::new(code::INVALID_BSON, "the message ends in the middle of a field")
}
