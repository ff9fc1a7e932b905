//! Writes the records of a file.

mod encoder;
mod streams;
mod values;

use std::io;

use collections::stream::Window;
use collections::tags::Tag;
use collections::{Entry, Usage};
use config::{Config, RdbDialect};

pub(crate) use self::encoder::Encoder;
use self::encoder::Scratch;
use crate::Version;
use crate::format::{STREAM_STATE_FIELD, TAGS_FIELD, opcode};
use crate::value::Value;

/// Takes what has gathered of a huge value out of the buffer, or fails to stop the writing.
pub type Drain<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> io::Result<()>;

/// How much is written between two calls of a [`Drain`].
pub(crate) const PIECE: usize = 64 << 10;

/// Appends records to buffers, and keeps track of the version that they need.
pub struct Writer {
    /// The version for data that [`Version::COMMON`] cannot hold.
    dialect: Version,
    version: Version,
    /// What a stream gets when it is loaded without one.
    default_window: Window,
    database: Option<u32>,
    scratch: Scratch,
}

impl Writer {
    pub fn new(config: &Config) -> Self {
        Self {
            dialect: match config.rdb_dialect {
                RdbDialect::Redis => Version::REDIS,
                RdbDialect::Valkey => Version::VALKEY,
            },
            version: Version::COMMON,
            default_window: crate::read::default_window(config),
            database: None,
            scratch: Scratch::new(config.rdbcompression),
        }
    }

    /// For a file that is read while it is written, so that its header cannot be changed.
    pub fn use_latest_version(&mut self) {
        self.version = self.dialect;
    }

    /// The version that the records so far need.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Overwrite it with that of [`Writer::version`] once all entries are written.
    pub fn header(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.version.header());
    }

    pub fn aux(&mut self, out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
        whole(|drain| Encoder::new(out, drain, &mut self.scratch).aux(name, value));
    }

    /// A library of functions, as FUNCTION LOAD took it.
    pub fn function(&mut self, out: &mut Vec<u8>, source: &[u8]) {
        out.push(opcode::FUNCTION);
        whole(|drain| Encoder::new(out, drain, &mut self.scratch).string(source));
    }

    /// Makes the next entry name its database, as it must if other records may come before it.
    pub fn forget_database(&mut self) {
        self.database = None;
    }

    pub fn entry(&mut self, out: &mut Vec<u8>, database: u32, entry: &Entry, usage: Option<Usage>) {
        whole(|drain| self.entry_in_pieces(out, database, entry, usage, drain));
    }

    /// Like [`Writer::entry`], calling `drain` after about every 64 KB.
    pub fn entry_in_pieces(
        &mut self,
        out: &mut Vec<u8>,
        database: u32,
        entry: &Entry,
        usage: Option<Usage>,
        drain: Drain,
    ) -> io::Result<()> {
        let value = Value::of(entry);
        let (tag, state) = self.prepare(entry, &value);
        let mut out = Encoder::new(out, drain, &mut self.scratch);
        if self.database.replace(database) != Some(database) {
            out.byte(opcode::SELECT);
            out.number(database.into());
        }
        if let Some(state) = state {
            out.aux(STREAM_STATE_FIELD, &state)?;
        }
        if entry.is_tagged() {
            out.aux(TAGS_FIELD, &Tag::encode(entry.tags()))?;
        }
        if let Some(deadline) = entry.deadline() {
            out.byte(opcode::DEADLINE_MS);
            out.time(deadline);
        }
        match usage {
            Some(Usage::IdleSeconds(seconds)) => {
                out.byte(opcode::IDLE);
                out.number(seconds.into());
            }
            Some(Usage::Frequency(count)) => out.raw(&[opcode::FREQUENCY, count.min(255) as u8]),
            None => {}
        }
        out.byte(tag);
        out.string(entry.key())?;
        values::write(&mut out, value, tag)
    }

    /// The value alone, as a payload has it.
    pub(crate) fn value(&mut self, out: &mut Vec<u8>, entry: &Entry) {
        let value = Value::of(entry);
        let (tag, state) = self.prepare(entry, &value);
        out.push(tag);
        whole(|drain| values::write(&mut Encoder::new(out, drain, &mut self.scratch), value, tag));
        if let Some(state) = state {
            self.aux(out, STREAM_STATE_FIELD, &state);
        }
        if entry.is_tagged() {
            self.aux(out, TAGS_FIELD, &Tag::encode(entry.tags()));
        }
    }

    /// Picks the value's type and raises the version to fit. Also gives its
    /// [`STREAM_STATE_FIELD`], if it needs one.
    #[inline]
    fn prepare(&mut self, entry: &Entry, value: &Value) -> (u8, Option<Vec<u8>>) {
        use crate::format::tag::{STREAM_ACTIVE, STREAM_RELEASED};
        let tag = match value {
            Value::Stream(stream) if streams::has_newer_state(stream, self.default_window) => {
                if self.dialect == Version::VALKEY {
                    let mut state = Vec::new();
                    whole(|drain| {
                        let mut out = Encoder::new(&mut state, drain, &mut self.scratch);
                        streams::write_state(&mut out, stream, STREAM_RELEASED)
                    });
                    return (STREAM_ACTIVE, Some(state));
                }
                STREAM_RELEASED
            }
            _ => values::tag_of(entry, value, self.dialect),
        };
        if tag > STREAM_ACTIVE {
            self.version = self.dialect;
        }
        (tag, None)
    }
}

/// Runs `write` with a drain that leaves everything in the buffer.
#[inline]
fn whole(write: impl FnOnce(Drain) -> io::Result<()>) {
    write(&mut |_| Ok(())).expect("only a drain can fail");
}
