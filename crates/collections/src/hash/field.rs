//! A field of a hash, and its record.

use resp::copy_short;

use crate::members::Layout;
use crate::varint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// The last Unix millisecond at which it exists. Storing clamps it to `0..=MAX_DEADLINE`.
    pub deadline: Option<i64>,
}

impl<'a> Field<'a> {
    /// The latest deadline that Redis accepts.
    pub const MAX_DEADLINE: i64 = (1 << 46) - 1;

    #[inline]
    pub fn new(name: &'a [u8], value: &'a [u8]) -> Self {
        Self { name, value, deadline: None }
    }

    #[inline]
    pub fn is_expired(&self, now: i64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }
}

/// The name's length and whether there is a deadline, as one varint; then the name, the deadline
/// if any, and the value.
#[derive(Clone)]
pub(super) struct Fields;

const DEADLINE_BYTES: usize = 6;
/// In the place of a deadline that was removed, which spared the value a copy.
const REMOVED: i64 = Field::MAX_DEADLINE + 1;

#[inline]
fn header(field: Field<'_>) -> u64 {
    (field.name.len() as u64) << 1 | u64::from(field.deadline.is_some())
}

#[inline(always)]
fn read_deadline(from: &[u8]) -> Option<i64> {
    let mut stored = [0; 8];
    stored[..DEADLINE_BYTES].copy_from_slice(&from[..DEADLINE_BYTES]);
    Some(i64::from_le_bytes(stored)).filter(|&at| at != REMOVED)
}

#[inline]
fn write_deadline(deadline: Option<i64>, to: &mut [u8]) {
    let stored = deadline.map_or(REMOVED, |at| at.clamp(0, Field::MAX_DEADLINE));
    to[..DEADLINE_BYTES].copy_from_slice(&stored.to_le_bytes()[..DEADLINE_BYTES]);
}

impl Fields {
    /// Returns the record's old deadline, or else nothing if it has no place for one.
    #[inline]
    pub fn replace_deadline(record: &mut [u8], deadline: Option<i64>) -> Option<Option<i64>> {
        let (header, width) = varint::read(record);
        let place = &mut record[width + (header >> 1) as usize..];
        (header & 1 == 1).then(|| {
            let before = read_deadline(place);
            write_deadline(deadline, place);
            before
        })
    }
}

impl Layout for Fields {
    type Item<'a> = Field<'a>;

    #[inline]
    fn member<'a>(field: Self::Item<'a>) -> &'a [u8] {
        field.name
    }

    #[inline]
    fn record_len(field: Field<'_>) -> usize {
        let deadline_len = field.deadline.map_or(0, |_| DEADLINE_BYTES);
        varint::len(header(field)) + field.name.len() + deadline_len + field.value.len()
    }

    #[inline(always)]
    fn write(field: Field<'_>, record: &mut [u8]) {
        let width = varint::write(record, header(field));
        let (name, mut rest) = record[width..].split_at_mut(field.name.len());
        copy_short(name, field.name);
        if field.deadline.is_some() {
            write_deadline(field.deadline, rest);
            rest = &mut rest[DEADLINE_BYTES..];
        }
        copy_short(rest, field.value);
    }

    #[inline(always)]
    fn member_of(record: &[u8]) -> &[u8] {
        let (header, width) = varint::read(record);
        &record[width..width + (header >> 1) as usize]
    }

    #[inline(always)]
    fn read(record: &[u8]) -> Field<'_> {
        let (header, width) = varint::read(record);
        let (name, rest) = record[width..].split_at((header >> 1) as usize);
        if header & 1 == 0 {
            return Field::new(name, rest);
        }
        Field { name, value: &rest[DEADLINE_BYTES..], deadline: read_deadline(rest) }
    }
}
