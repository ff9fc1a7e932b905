//! Reads a file in two steps, so that it loads on all cores: one thread cuts it into batches of
//! whole records and checks its checksum, and any thread decodes a batch.

mod batch;
mod frame;
mod layout;
mod source;
mod streams;
mod strings;
mod values;

use std::io::{BufRead, ErrorKind};

use collections::Entry;
use collections::tags::Tag;

pub use self::batch::{Batch, Record};
use self::frame::Framed;
pub(crate) use self::source::{Cursor, Source};
pub(crate) use self::streams::default_window;
pub(crate) use self::values::Decoder;
use crate::error::{Error, Problem, Result};
use crate::format::{opcode, tag};
use crate::{Checksum, HEADER_LEN, Version, checksum};

/// A batch ends with the first key that brings it to this size.
const BATCH_BYTES: usize = 256 << 10;

/// Consumes nothing beyond the file's last byte, and never waits for more than it needs.
pub struct Reader<R> {
    input: R,
    version: Version,
    checksum: Option<Checksum>,
    offset: u64,
    database: u32,
    is_done: bool,
    is_tolerant: bool,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header.
    pub fn new(mut input: R, verify_checksum: bool) -> Result<Self, Error> {
        let mut header = Vec::new();
        let mut source = Copying { input: &mut input, copy: &mut header };
        let version = source.take(HEADER_LEN).and_then(Version::from_header);
        Ok(Self {
            version: version.map_err(|problem| problem.at(0))?,
            input,
            checksum: verify_checksum.then(|| Checksum::of(&header)),
            offset: HEADER_LEN as u64,
            database: 0,
            is_done: false,
            is_tolerant: false,
        })
    }

    /// Makes it pass over the data of modules that larder lacks, which a load must not do.
    pub fn tolerant(self) -> Self {
        Self { is_tolerant: true, ..self }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Gives `None` once the file has ended with a good checksum. Do not go on after an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        if self.is_done {
            return Ok(None);
        }
        let (offset, database, version) = (self.offset, self.database, self.version);
        let mut bytes = Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 16);
        let (mut last, mut passed_over) = (Framed::Preface, None);
        while !ends_batch(last, bytes.len()) {
            last = match self.frame_one(&mut bytes) {
                Ok(framed) => framed,
                Err(error) => {
                    passed_over = Some(self.pass_over(error, &mut bytes)?);
                    break;
                }
            };
            if !ends_batch(last, bytes.len()) {
                last = self.frame_buffered(&mut bytes, last)?;
            }
        }
        self.offset += bytes.len() as u64;
        if let Some(checksum) = &mut self.checksum {
            checksum.update(&bytes);
        }
        if last == Framed::End {
            self.read_checksum().map_err(|problem| problem.at(self.offset))?;
            self.is_done = true;
        }
        bytes.truncate(bytes.len() - passed_over.as_ref().map_or(0, |(_, len)| *len));
        Ok(Some(Batch { bytes, offset, database, version, passed_over }))
    }

    /// A module's record is refused just after its ID, and the fields that follow delimit themselves.
    #[cold]
    fn pass_over(&mut self, error: Error, batch: &mut Vec<u8>) -> Result<(Error, usize), Error> {
        let start = (error.offset - self.offset) as usize;
        let is_module = matches!(batch.get(start), Some(&(tag::MODULE | opcode::MODULE_AUX)));
        if !(self.is_tolerant && is_module && matches!(error.problem, Problem::Unsupported(_))) {
            return Err(error);
        }
        match frame::module_fields(&mut Copying { input: &mut self.input, copy: batch }) {
            Ok(()) => Ok((error, batch.len() - start)),
            Err(problem) => Err(Error { problem, ..error }),
        }
    }

    /// The quick way, for the records that lie whole in the input's buffer. It leaves a record
    /// that has any problem to [`Reader::frame_one`].
    fn frame_buffered(&mut self, batch: &mut Vec<u8>, mut last: Framed) -> Result<Framed, Error> {
        let buffered = match self.input.fill_buf() {
            Ok(buffered) => buffered,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(last),
            Err(error) => return Err(Problem::Io(error).at(self.offset + batch.len() as u64)),
        };
        let (mut cursor, mut len) = (Cursor::new(buffered), 0);
        while !ends_batch(last, batch.len() + len)
            && let Ok(framed) = frame::record(&mut cursor, self.version)
        {
            (last, len) = (framed, cursor.position());
            if let Framed::Select(database) = framed {
                self.database = database;
            }
        }
        batch.extend_from_slice(&buffered[..len]);
        self.input.consume(len);
        Ok(last)
    }

    fn frame_one(&mut self, batch: &mut Vec<u8>) -> Result<Framed, Error> {
        let start = batch.len();
        let mut source = Copying { input: &mut self.input, copy: batch };
        let framed = frame::record(&mut source, self.version).map_err(|problem| Error {
            offset: self.offset + start as u64,
            key: key_of(&batch[start..]),
            problem,
        })?;
        if let Framed::Select(database) = framed {
            self.database = database;
        }
        Ok(framed)
    }

    fn read_checksum(&mut self) -> Result<()> {
        if self.version.has_checksum() {
            let stored = Copying { input: &mut self.input, copy: &mut Vec::new() }.array()?;
            if self.checksum.as_ref().is_some_and(|it| !checksum::agrees(stored, it.bytes())) {
                return Err(Problem::Checksum);
            }
            self.offset += stored.len() as u64;
        }
        Ok(())
    }
}

#[inline]
fn ends_batch(last: Framed, len: usize) -> bool {
    last == Framed::End || (last == Framed::Whole && len >= BATCH_BYTES)
}

/// From a [`TAGS_FIELD`](crate::format::TAGS_FIELD).
pub(crate) fn set_tags(entry: &mut Entry, field: &[u8]) -> Result<()> {
    entry.set_tags(&Tag::decode(field).ok_or(Problem::Damaged("a key's tags cannot be read"))?);
    Ok(())
}

/// The key that `record` starts with, if it has one that can be read.
fn key_of(record: &[u8]) -> Option<Vec<u8>> {
    let (_, rest) = record.split_first().filter(|(first, _)| **first < opcode::VENDOR)?;
    Cursor::new(rest).owned_string().ok()
}

/// Keeps a copy of all that it reads, which grows only as the bytes arrive.
struct Copying<'a, R> {
    input: &'a mut R,
    copy: &'a mut Vec<u8>,
}

impl<R: BufRead> Source for Copying<'_, R> {
    fn take(&mut self, len: usize) -> Result<&[u8]> {
        let (start, mut missing) = (self.copy.len(), len);
        while missing > 0 {
            let arrived = match self.input.fill_buf() {
                Ok([]) => return Err(Problem::Truncated),
                Ok(buffered) => &buffered[..buffered.len().min(missing)],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            self.copy.extend_from_slice(arrived);
            let taken = arrived.len();
            self.input.consume(taken);
            missing -= taken;
        }
        Ok(&self.copy[start..])
    }
}
