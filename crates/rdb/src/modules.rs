//! Values of module types: an ID, then fields that each say what they are, then an end mark.

use std::io;

use collections::Entry;
use collections::module::{AnyModule, Damaged, Field, Fields, Module};

use crate::error::{Problem, Result, require};
use crate::read::{Cursor, Source};
use crate::write::Encoder;

/// The types that can be loaded.
const TYPES: &[Known] = &[
    // One line for each type.
    known::<json::Document>(),
    known::<sketches::Bloom>(),
    known::<sketches::Cuckoo>(),
    known::<sketches::CountMin>(),
    known::<sketches::TopK>(),
    known::<sketches::TDigest>(),
];

/// What comes before each field.
pub mod mark {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// An ID is nine of these, in six bits each, and then a version.
const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const VERSION_BITS: u32 = 10;

type Load = fn(&[u8], Option<i64>, u16, &mut dyn Fields) -> Result<Entry, Damaged>;

struct Known {
    saved_as: (&'static str, u16),
    load: Load,
}

const fn known<T: Module>() -> Known {
    Known {
        saved_as: T::SAVED_AS,
        load: |key, deadline, version, input| {
            Ok(Entry::module(key, T::load(version, input)?, deadline))
        },
    }
}

pub fn name_of(id: u64) -> String {
    (1..=9).map(|place| char::from(LETTERS[(id >> (64 - 6 * place)) as usize % 64])).collect()
}

fn id_of((name, version): (&str, u16)) -> u64 {
    let place = |letter| LETTERS.iter().position(|known| *known == letter).expect("a valid name");
    name.bytes().fold(0, |id, letter| id << 6 | place(letter) as u64) << VERSION_BITS
        | u64::from(version)
}

/// Reads the values that come with one ID.
#[derive(Clone, Copy)]
pub struct Loader {
    known: &'static Known,
    version: u16,
}

impl Loader {
    pub fn of(id: u64) -> Result<Self> {
        let (name, version) = (name_of(id), (id % (1 << VERSION_BITS)) as u16);
        let unsupported = match TYPES.iter().find(|known| known.saved_as.0 == name) {
            Some(known) if version <= known.saved_as.1 => return Ok(Self { known, version }),
            Some(_) => format!("version {version} of the module type {name}"),
            None => format!("the module type {name}"),
        };
        Err(Problem::Unsupported(unsupported.into()))
    }

    pub fn entry(self, key: &[u8], deadline: Option<i64>, input: &mut Cursor) -> Result<Entry> {
        let entry = (self.known.load)(key, deadline, self.version, input)
            .map_err(|Damaged(what)| Problem::DamagedModule(self.known.saved_as.0, what))?;
        require(Source::number(input)? == mark::END, "a module's value has too many fields")?;
        Ok(entry)
    }
}

impl Cursor<'_> {
    fn field<T>(
        &mut self,
        marks: &[u64],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T, Damaged> {
        let field = Source::number(self).ok().filter(|mark| marks.contains(mark));
        field.and_then(|_| read(self).ok()).ok_or(Damaged("a field is missing or unreadable"))
    }
}

impl Fields for Cursor<'_> {
    fn number(&mut self) -> Result<u64, Damaged> {
        self.field(&[mark::UNSIGNED, mark::SIGNED], Source::number)
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        self.field(&[mark::DOUBLE], |input| input.array().map(f64::from_le_bytes))
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Damaged> {
        self.field(&[mark::STRING], Cursor::owned_string)
    }
}

pub fn write(out: &mut Encoder, value: &dyn AnyModule) -> io::Result<()> {
    out.number(id_of(value.saved_as()));
    value.save(&mut |field| {
        match field {
            Field::Number(number) => {
                out.number(mark::UNSIGNED);
                out.number(number);
            }
            Field::Double(double) => {
                out.number(mark::DOUBLE);
                out.raw(&double.to_le_bytes());
            }
            Field::Bytes(bytes) => {
                out.number(mark::STRING);
                out.string(bytes)?;
            }
        }
        out.pause()
    })?;
    out.number(mark::END);
    Ok(())
}
