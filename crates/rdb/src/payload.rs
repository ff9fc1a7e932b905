//! What DUMP and FUNCTION DUMP give: a value or some libraries, then the version and a checksum.

use collections::Entry;
use config::Config;

use crate::error::{Problem, Result};
use crate::format::{STREAM_STATE_FIELD, TAGS_FIELD, opcode};
use crate::read::{Cursor, Decoder, Source, set_tags};
use crate::{USUAL_BYTES, Version, Writer, checksum};

pub fn dump(entry: &Entry, config: &Config) -> Vec<u8> {
    let (mut writer, mut out) = (Writer::new(config), Vec::with_capacity(USUAL_BYTES));
    writer.value(&mut out, entry);
    seal(out, writer.version())
}

pub fn dump_functions(sources: impl Iterator<Item: AsRef<[u8]>>, config: &Config) -> Vec<u8> {
    let (mut writer, mut out) = (Writer::new(config), Vec::new());
    sources.for_each(|source| writer.function(&mut out, source.as_ref()));
    seal(out, writer.version())
}

/// Makes a payload of the bytes of a value or of libraries.
pub fn seal(mut body: Vec<u8>, version: Version) -> Vec<u8> {
    body.reserve_exact(10);
    body.extend_from_slice(&version.number().to_le_bytes());
    body.extend_from_slice(&checksum::of_whole(&body));
    body
}

/// A payload with a known version and a good checksum.
pub struct Payload<'a> {
    body: &'a [u8],
    version: Version,
}

/// Why a payload holds no libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoFunctions {
    OtherType,
    /// It comes from a release candidate of Redis 7.0.
    Draft,
    Damaged,
}

impl<'a> Payload<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let (summed, stored) = bytes.split_last_chunk().ok_or(Problem::Truncated)?;
        let (body, version) = summed.split_last_chunk().ok_or(Problem::Truncated)?;
        let version = Version::new(u16::from_le_bytes(*version))?;
        let is_intact = checksum::agrees(*stored, checksum::of_whole(summed));
        if is_intact { Ok(Self { body, version }) } else { Err(Problem::Checksum) }
    }

    /// Bytes after the value are ignored, as they are by Redis.
    pub fn entry(&self, key: &[u8], deadline: Option<i64>, config: &Config) -> Result<Entry> {
        let (mut input, mut decoder) = (Cursor::new(self.body), Decoder::new(config, self.version));
        let entry = decoder.entry(input.byte()?, key, deadline, &mut input)?;
        let mut entry = entry.ok_or(Problem::Damaged("a collection is empty"))?;
        while matches!(input.byte(), Ok(opcode::AUX)) {
            match input.owned_string().as_deref() {
                Ok(STREAM_STATE_FIELD) => {
                    decoder.replace_stream_state(&mut entry, &input.owned_string()?)?
                }
                Ok(TAGS_FIELD) => set_tags(&mut entry, &input.owned_string()?)?,
                _ => break,
            }
        }
        Ok(entry)
    }

    /// The sources of its libraries.
    pub fn functions(&self) -> Result<Vec<Vec<u8>>, NoFunctions> {
        let (mut input, mut sources) = (Cursor::new(self.body), Vec::new());
        while let Ok(first) = input.byte() {
            sources.push(match first {
                opcode::FUNCTION => input.owned_string().or(Err(NoFunctions::Damaged)),
                opcode::DRAFT_FUNCTION => Err(NoFunctions::Draft),
                _ => Err(NoFunctions::OtherType),
            }?);
        }
        Ok(sources)
    }
}
