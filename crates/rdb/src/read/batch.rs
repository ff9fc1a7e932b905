//! A run of whole records, and what they decode to.

use collections::{Entry, Usage};
use config::Config;

use super::frame::{self, Framed};
use super::{Cursor, Decoder, Source, key_of, set_tags};
use crate::Version;
use crate::error::{Error, Result};
use crate::format::{STREAM_STATE_FIELD, TAGS_FIELD, opcode};

pub enum Record {
    /// The entry has its deadline. It, or fields of it, may have expired.
    Key {
        database: u32,
        entry: Entry,
        usage: Option<Usage>,
    },
    Aux {
        name: Vec<u8>,
        value: Vec<u8>,
    },
    /// The source of a library.
    Function(Vec<u8>),
}

/// Needs nothing from the batches before it.
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) offset: u64,
    pub(super) database: u32,
    pub(super) version: Version,
    /// The record that came after these, if the reader [passed over](super::Reader::tolerant) it:
    /// why, and its size.
    pub passed_over: Option<(Error, usize)>,
}

impl Batch {
    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Ends after the first error. Empty collections, which old versions of Redis could save, are
    /// left out. `config` decides which collections are packed.
    pub fn records<'a>(
        &'a self,
        config: &'a Config,
    ) -> impl Iterator<Item = Result<Record, Error>> + 'a {
        Records {
            batch: self,
            input: Cursor::new(&self.bytes),
            decoder: Decoder::new(config, self.version),
            database: self.database,
            preface: Preface::default(),
            key: Vec::new(),
        }
    }
}

struct Records<'a> {
    batch: &'a Batch,
    input: Cursor<'a>,
    decoder: Decoder<'a>,
    database: u32,
    preface: Preface,
    key: Vec<u8>,
}

/// What earlier records have said of the next key.
#[derive(Default)]
struct Preface {
    deadline: Option<i64>,
    usage: Option<Usage>,
    stream_state: Option<Vec<u8>>,
    tags: Option<Vec<u8>>,
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.input.len() > 0 {
            let start = self.input.position();
            match self.read_one() {
                Ok(None) => {}
                Ok(Some(record)) => return Some(Ok(record)),
                Err(problem) => {
                    self.input = Cursor::new(&[]);
                    let offset = self.batch.offset + start as u64;
                    let key = key_of(&self.batch.bytes[start..]);
                    return Some(Err(Error { offset, key, problem }));
                }
            }
        }
        None
    }
}

impl Records<'_> {
    fn read_one(&mut self) -> Result<Option<Record>> {
        let Self { input, preface, .. } = self;
        match input.byte()? {
            tag @ ..opcode::VENDOR => return self.read_key(tag),
            opcode::FUNCTION => return Ok(Some(Record::Function(input.owned_string()?))),
            opcode::AUX => {
                let (name, value) = (input.owned_string()?, input.owned_string()?);
                match name.as_slice() {
                    STREAM_STATE_FIELD => preface.stream_state = Some(value),
                    TAGS_FIELD => preface.tags = Some(value),
                    _ => return Ok(Some(Record::Aux { name, value })),
                }
            }
            opcode::DEADLINE_MS => {
                preface.deadline = Some(input.time()?).filter(|&at| at != -1).map(|at| at.max(0));
            }
            opcode::DEADLINE_SECONDS => preface.deadline = Some(i64::from(input.u32()?) * 1000),
            opcode::IDLE => {
                let seconds = input.number()?.try_into().unwrap_or(u32::MAX);
                preface.usage = Some(Usage::IdleSeconds(seconds));
            }
            opcode::FREQUENCY => preface.usage = Some(Usage::Frequency(input.byte()?.into())),
            other => {
                if let Framed::Select(database) =
                    frame::after_opcode(other, input, self.batch.version)?
                {
                    self.database = database;
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn read_key(&mut self, tag: u8) -> Result<Option<Record>> {
        let Preface { deadline, usage, stream_state, tags } = std::mem::take(&mut self.preface);
        let key = self.input.string(&mut self.key)?;
        let Some(mut entry) = self.decoder.entry(tag, key, deadline, &mut self.input)? else {
            return Ok(None);
        };
        if let Some(state) = stream_state {
            self.decoder.replace_stream_state(&mut entry, &state)?;
        }
        tags.map_or(Ok(()), |tags| set_tags(&mut entry, &tags))?;
        Ok(Some(Record::Key { database: self.database, entry, usage }))
    }
}
