//! A filter as a header and some tables. SCANDUMP hands those out in pieces, and a file has them
//! whole.

use std::io;

use collections::module::{Damaged, Field, Fields, Module, Sink};
use twox_hash::XxHash3_64;

use crate::table;

const MAX_CHUNK: usize = 4 << 20;

/// Gives the next table, of this length.
pub type TableSource<'a> = &'a mut dyn FnMut(usize) -> Result<Vec<u8>, Damaged>;

/// Any bytes are a valid table, so only the header needs checking.
pub trait Chunked: Module {
    fn header(&self) -> Vec<u64>;

    fn from_header(header: &[u64], tables: TableSource) -> Result<Self, Damaged>;

    fn tables(&self) -> impl Iterator<Item = &[u8]>;

    fn tables_mut(&mut self) -> impl Iterator<Item = &mut [u8]>;

    /// The chunk at `cursor`, which starts at zero, and the cursor that follows it.
    fn chunk(&self, cursor: u64) -> Option<(u64, Vec<u8>)> {
        let Some(offset) = cursor.checked_sub(1) else { return Some((1, first_chunk(self))) };
        let (table, start) = locate(self.tables(), offset)?;
        let chunk = &table[start..table.len().min(start + MAX_CHUNK)];
        Some((cursor + chunk.len() as u64, chunk.to_vec()))
    }

    /// An empty filter with the dimensions and counts that the first chunk gives.
    fn from_first_chunk(chunk: &[u8]) -> Result<Self, Damaged> {
        Self::from_header(&open::<Self>(chunk)?, &mut |len| Ok(table::zeroed(len)?))
    }

    /// Takes a later chunk, with the cursor that it came with.
    fn load_chunk(&mut self, cursor: u64, chunk: &[u8]) -> Result<(), Damaged> {
        let offset = cursor.checked_sub(chunk.len() as u64 + 1).filter(|_| !chunk.is_empty());
        let place = offset.and_then(|offset| locate(self.tables_mut(), offset));
        let place = place.and_then(|(table, start)| table.get_mut(start..start + chunk.len()));
        place.ok_or(Damaged("the chunk does not fit the filter"))?.copy_from_slice(chunk);
        Ok(())
    }
}

pub fn save(filter: &impl Chunked, out: Sink) -> io::Result<()> {
    out(Field::Bytes(&first_chunk(filter)))?;
    filter.tables().try_for_each(|table| out(Field::Bytes(table)))
}

pub fn load<T: Chunked>(input: &mut dyn Fields) -> Result<T, Damaged> {
    T::from_header(&open::<T>(&input.bytes()?)?, &mut |len| table::read(input, len))
}

/// The table that has the byte at `offset`, and where.
fn locate<T: AsRef<[u8]>>(mut tables: impl Iterator<Item = T>, offset: u64) -> Option<(T, usize)> {
    let mut offset = usize::try_from(offset).ok()?;
    let table = tables.find(|table| {
        offset.checked_sub(table.as_ref().len()).map(|later| offset = later).is_none()
    })?;
    Some((table, offset))
}

fn signature<T: Module>() -> Vec<u8> {
    [T::SAVED_AS.0.as_bytes(), &T::SAVED_AS.1.to_le_bytes()].concat()
}

fn checksum(words: &[u8]) -> [u8; 8] {
    XxHash3_64::oneshot_with_seed(1, words).to_le_bytes()
}

/// The type's name and version, the header's words, and their checksum.
fn first_chunk<T: Chunked>(filter: &T) -> Vec<u8> {
    let words = Vec::from_iter(filter.header().into_iter().flat_map(u64::to_le_bytes));
    [&signature::<T>(), &words, &checksum(&words)[..]].concat()
}

fn open<T: Chunked>(chunk: &[u8]) -> Result<Vec<u64>, Damaged> {
    let rest = chunk.strip_prefix(&signature::<T>()[..]);
    let rest = rest.ok_or(Damaged("this version of larder did not dump it as such a filter"))?;
    match rest.split_last_chunk() {
        Some((words, sum)) if *sum == checksum(words) => {
            Ok(words.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
        }
        _ => Err(Damaged("the checksum of its header is wrong")),
    }
}
