//! Rows and index entries, and their bytes.

use fjall::Slice;
use smallvec::SmallVec;

use crate::engine::Space;
use crate::{Error, Micros, Result};

const HAS_DEADLINE: u8 = 1;
/// The flags and the time of writing.
const HEADER_BYTES: usize = 9;

/// One stored row. It shares its bytes with the engine's cache, so cloning copies nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub(crate) stored_key: Slice,
    pub(crate) stored: Slice,
}

impl Row {
    pub(crate) fn new(
        stored_key: Slice,
        written: Micros,
        deadline: Option<Micros>,
        data: &[u8],
    ) -> Self {
        let mut header = SmallVec::<[u8; HEADER_BYTES + 8]>::new();
        header.push(if deadline.is_some() { HAS_DEADLINE } else { 0 });
        header.extend_from_slice(&written.to_le_bytes());
        if let Some(deadline) = deadline {
            header.extend_from_slice(&deadline.to_le_bytes());
        }
        Self { stored_key, stored: joined(&[&header, data]) }
    }

    pub(crate) fn decode(stored_key: Slice, stored: Slice) -> Result<Self> {
        match stored.first() {
            Some(&flags @ (0 | HAS_DEADLINE)) if stored.len() >= header_bytes(flags) => {
                Ok(Self { stored_key, stored })
            }
            _ => Err(Error::damaged("a row has no header")),
        }
    }

    pub fn key(&self) -> &[u8] {
        Space::strip(&self.stored_key)
    }

    /// The front end's bytes.
    pub fn data(&self) -> &[u8] {
        &self.stored[header_bytes(self.stored[0])..]
    }

    pub fn written(&self) -> Micros {
        self.time_at(1)
    }

    /// When the row is handed to [`crate::Schema::on_due`]. It stays readable until then.
    pub fn deadline(&self) -> Option<Micros> {
        (self.stored[0] == HAS_DEADLINE).then(|| self.time_at(HEADER_BYTES))
    }

    fn time_at(&self, offset: usize) -> Micros {
        Micros::from_le_bytes(*self.stored[offset..].first_chunk().expect("checked by `decode`"))
    }
}

impl AsRef<[u8]> for Row {
    fn as_ref(&self) -> &[u8] {
        self.data()
    }
}

fn header_bytes(flags: u8) -> usize {
    HEADER_BYTES + usize::from(flags) * 8
}

/// One entry of an index.
///
/// A unique index keeps the row's key in the value, so that a clash is found by one lookup. Others
/// keep it in the key. Either way the value starts with that key's length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntry {
    pub(crate) stored_key: Slice,
    pub(crate) stored: Slice,
    is_unique: bool,
}

impl IndexEntry {
    pub(crate) fn new(
        space: Space,
        is_unique: bool,
        key: &[u8],
        row_key: &[u8],
        payload: &[u8],
    ) -> Self {
        let (in_key, in_value) = if is_unique { (&[][..], row_key) } else { (row_key, &[][..]) };
        Self {
            stored_key: joined(&[&space.prefix(), key, in_key]),
            stored: joined(&[&(row_key.len() as u16).to_le_bytes(), in_value, payload]),
            is_unique,
        }
    }

    pub(crate) fn decode(stored_key: Slice, stored: Slice, is_unique: bool) -> Result<Self> {
        let entry = Self { stored_key, stored, is_unique };
        match entry.stored.len().checked_sub(2) {
            Some(rest)
                if entry.row_key_len() <= if is_unique { rest } else { entry.position().len() } =>
            {
                Ok(entry)
            }
            _ => Err(Error::damaged("an index entry names no row")),
        }
    }

    /// What a scan's range compares: the key and then the row's key, or the key alone if the
    /// index is unique.
    pub fn position(&self) -> &[u8] {
        Space::strip(&self.stored_key)
    }

    pub fn key(&self) -> &[u8] {
        let position = self.position();
        if self.is_unique { position } else { &position[..position.len() - self.row_key_len()] }
    }

    pub fn row_key(&self) -> &[u8] {
        if self.is_unique {
            &self.stored[2..][..self.row_key_len()]
        } else {
            &self.stored_key[self.stored_key.len() - self.row_key_len()..]
        }
    }

    pub fn payload(&self) -> &[u8] {
        &self.stored[2 + if self.is_unique { self.row_key_len() } else { 0 }..]
    }

    fn row_key_len(&self) -> usize {
        u16::from_le_bytes([self.stored[0], self.stored[1]]).into()
    }

    pub(crate) fn bytes(&self) -> i64 {
        (self.position().len() + self.stored.len()) as i64
    }
}

/// The parts end to end, in one allocation or, if they are short, none.
pub(crate) fn joined(parts: &[&[u8]]) -> Slice {
    struct Parts<'a>(&'a [&'a [u8]]);

    impl std::io::Read for Parts<'_> {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            let mut filled = 0;
            for part in std::mem::take(&mut self.0) {
                out[filled..][..part.len()].copy_from_slice(part);
                filled += part.len();
            }
            Ok(filled)
        }
    }

    let len = parts.iter().map(|part| part.len()).sum();
    Slice::from_reader(&mut Parts(parts), len).expect("the parts have that length")
}
