//! The messages that clients send.

use smallvec::SmallVec;

use super::Consistency;
use super::wire::Reader;
use crate::error::{Error, Result, require};
use crate::syntax::ast::BatchKind;

#[expect(clippy::large_enum_variant, reason = "a box would cost each EXECUTE an allocation")]
pub enum Request<'a> {
    Options,
    Startup(Vec<(&'a str, &'a str)>),
    AuthResponse(&'a [u8]),
    Register(Vec<&'a str>),
    Prepare(&'a str),
    /// QUERY or EXECUTE.
    Run(Call<'a>, Parameters<'a>),
    Batch(BatchKind, Vec<Call<'a>>, Parameters<'a>),
}

/// A statement, and the values of its markers.
pub struct Call<'a> {
    pub source: Source<'a>,
    pub values: SmallVec<[Argument<'a>; 8]>,
    /// Empty when the values go by position.
    pub names: Vec<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Text(&'a str),
    Prepared(&'a [u8]),
}

#[derive(Debug, Clone, Copy)]
pub enum Argument<'a> {
    Null,
    Unset,
    Bytes(&'a [u8]),
}

#[derive(Default)]
pub struct Parameters<'a> {
    pub consistency: Consistency,
    pub serial_consistency: Option<Consistency>,
    pub skip_metadata: bool,
    pub page_size: Option<u32>,
    pub paging_state: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
}

const VALUES: u8 = 0x01;
const SKIP_METADATA: u8 = 0x02;
const PAGE_SIZE: u8 = 0x04;
const PAGING_STATE: u8 = 0x08;
const SERIAL_CONSISTENCY: u8 = 0x10;
const TIMESTAMP: u8 = 0x20;
const NAMES: u8 = 0x40;

impl<'a> Request<'a> {
    pub fn parse(opcode: u8, mut reader: Reader<'a>) -> Result<Self> {
        let reader = &mut reader;
        match opcode {
            0x01 => (0..reader.short()?)
                .map(|_| Ok((reader.string()?, reader.string()?)))
                .collect::<Result<_>>()
                .map(Self::Startup),
            0x05 => Ok(Self::Options),
            0x07 => Self::run(Source::Text(reader.long_string()?), reader),
            0x09 => reader.long_string().map(Self::Prepare),
            0x0a => Self::run(Source::Prepared(reader.short_bytes()?), reader),
            0x0b => {
                let events = (0..reader.short()?).map(|_| reader.string());
                events.collect::<Result<_>>().map(Self::Register)
            }
            0x0d => Self::batch(reader),
            0x0f => Ok(Self::AuthResponse(reader.bytes()?.unwrap_or_default())),
            _ => Err(Error::Protocol(format!("Unknown opcode {opcode} for a request"))),
        }
    }

    fn run(source: Source<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        let consistency = Consistency::from_code(reader.short()?)?;
        let flags = reader.byte()?;
        let mut call = Call::new(source);
        if flags & VALUES != 0 {
            call.read_values(flags & NAMES != 0, reader)?;
        }
        Ok(Self::Run(call, Parameters::parse(consistency, flags, reader)?))
    }

    fn batch(reader: &mut Reader<'a>) -> Result<Self> {
        let kind = match reader.byte()? {
            0 => BatchKind::Logged,
            1 => BatchKind::Unlogged,
            2 => BatchKind::Counter,
            other => return Err(Error::Protocol(format!("Invalid BATCH message type {other}"))),
        };
        let mut calls = Vec::new();
        for _ in 0..reader.short()? {
            let mut call = Call::new(match reader.byte()? {
                0 => Source::Text(reader.long_string()?),
                1 => Source::Prepared(reader.short_bytes()?),
                other => {
                    return Err(Error::Protocol(format!("Invalid query kind {other} in BATCH")));
                }
            });
            call.read_values(false, reader)?;
            calls.push(call);
        }
        let consistency = Consistency::from_code(reader.short()?)?;
        let flags = reader.byte()? & (SERIAL_CONSISTENCY | TIMESTAMP);
        Ok(Self::Batch(kind, calls, Parameters::parse(consistency, flags, reader)?))
    }
}

impl<'a> Call<'a> {
    fn new(source: Source<'a>) -> Self {
        Self { source, values: SmallVec::new(), names: Vec::new() }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.source, Source::Text(_))
    }

    fn read_values(&mut self, named: bool, reader: &mut Reader<'a>) -> Result<()> {
        for _ in 0..reader.short()? {
            if named {
                self.names.push(reader.string()?);
            }
            self.values.push(match reader.int()? {
                -1 => Argument::Null,
                -2 => Argument::Unset,
                len @ 0.. => Argument::Bytes(reader.take(len as usize)?),
                len => return Err(Error::Protocol(format!("Invalid length {len} of a value"))),
            });
        }
        Ok(())
    }
}

impl<'a> Parameters<'a> {
    fn parse(consistency: Consistency, flags: u8, reader: &mut Reader<'a>) -> Result<Self> {
        let skip_metadata = flags & SKIP_METADATA != 0;
        let mut parameters = Self { consistency, skip_metadata, ..Self::default() };
        if flags & PAGE_SIZE != 0 {
            parameters.page_size = u32::try_from(reader.int()?).ok().filter(|&rows| rows > 0);
        }
        if flags & PAGING_STATE != 0 {
            parameters.paging_state = reader.bytes()?;
        }
        if flags & SERIAL_CONSISTENCY != 0 {
            let level = Consistency::from_code(reader.short()?)?;
            require!(
                level.is_serial(),
                "Invalid consistency for conditional update. Must be one of SERIAL or LOCAL_SERIAL"
            );
            parameters.serial_consistency = Some(level);
        }
        if flags & TIMESTAMP != 0 {
            parameters.timestamp = Some(reader.long()?);
        }
        Ok(parameters)
    }
}
