//! `cjson`, and its settings.

mod decode;
mod encode;

use std::ops::Index;

use super::{MAX_NESTING, functions};
use crate::sandbox;
use crate::vm::{Anchor, Exit, Fault, Frame, Native, Result, Table, Value};

/// The metatable of decoded arrays, when `decode_array_with_array_mt` is on.
const ARRAY_METATABLE: Anchor = Anchor::well_known(4);
const ARRAY_MARK: &str = "__is_cjson_array";

/// The upvalue of each is nil in `cjson` itself, whose settings last for one script. In the result
/// of `cjson.new()`, it is a table of the settings.
const FUNCTIONS: &[(&str, Native)] = &[
    ("decode", decode::decode),
    ("decode_array_with_array_mt", |lua| configure(lua, &[Setting::MarkArrays])),
    ("decode_invalid_numbers", |lua| configure(lua, &[Setting::DecodeInvalid])),
    ("decode_max_depth", |lua| configure(lua, &[Setting::DecodeDepth])),
    ("encode", encode::encode),
    ("encode_invalid_numbers", |lua| configure(lua, &[Setting::EncodeInvalid])),
    ("encode_keep_buffer", |lua| configure(lua, &[Setting::KeepBuffer])),
    ("encode_max_depth", |lua| configure(lua, &[Setting::EncodeDepth])),
    ("encode_number_precision", |lua| configure(lua, &[Setting::Precision])),
    ("encode_sparse_array", |lua| {
        configure(lua, &[Setting::SparseAsObject, Setting::SparseRatio, Setting::SparseSafe])
    }),
    ("new", |lua| {
        let settings = lua.table(SETTING_COUNT, 0)?;
        JsonSettings::DEFAULT.write_to(lua, settings)?;
        let instance = instance(lua, settings.into())?;
        lua.give(instance)
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    SparseAsObject,
    /// An array is too sparse if its last index is above both this many times its number of items,
    /// and `SparseSafe`.
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepBuffer,
    /// What becomes of infinities and NaN: an index into [`CHOICES`].
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

const SETTING_COUNT: usize = Setting::MarkArrays as usize + 1;
const CHOICES: [&str; 3] = ["off", "on", "null"];

#[derive(Clone, Copy)]
pub struct JsonSettings([u32; SETTING_COUNT]);

impl JsonSettings {
    pub const DEFAULT: Self = Self([0, 2, 10, 1000, 1000, 14, 1, 0, 1, 0]);

    fn current(lua: &mut Frame<'_>) -> Result<Self> {
        lua.scope(|lua| {
            let Value::Table(table) = lua.upvalue()? else {
                return Ok(lua.session(|session| session.json));
            };
            let mut settings = Self::DEFAULT;
            for (position, setting) in (1..).zip(&mut settings.0) {
                if let Value::Number(number) = lua.item(table, position)? {
                    *setting = number as u32;
                }
            }
            Ok(settings)
        })
    }

    fn write_to(self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<()> {
        (1..).zip(self.0).try_for_each(|(at, it)| lua.set_item(table, at, f64::from(it).into()))
    }

    fn max_depth(self, setting: Setting) -> usize {
        MAX_NESTING.min(self[setting] as usize)
    }
}

impl Index<Setting> for JsonSettings {
    type Output = u32;

    fn index(&self, setting: Setting) -> &u32 {
        &self.0[setting as usize]
    }
}

impl Setting {
    /// The values that it takes, if they are numbers.
    fn range(self) -> Option<(i32, i32)> {
        match self {
            Self::SparseRatio | Self::SparseSafe => Some((0, i32::MAX)),
            Self::EncodeDepth | Self::DecodeDepth => Some((1, i32::MAX)),
            Self::Precision => Some((1, 14)),
            _ => None,
        }
    }

    fn parse(self, lua: &mut Frame<'_>, position: usize) -> Result<u32> {
        if let Some((min, max)) = self.range() {
            let number = lua.integer_arg(position)? as i32;
            let complaint = format!("expected integer between {min} and {max}");
            let fits = (min..=max).contains(&number);
            return if fits {
                Ok(number as u32)
            } else {
                Err(Fault::argument(position, complaint))
            };
        }
        if let Value::Boolean(flag) = lua.arg(position) {
            return Ok(flag.into());
        }
        let word = String::from_utf8_lossy(lua.text_arg(position)?.bytes());
        let choices = &CHOICES[..if self == Self::EncodeInvalid { 3 } else { 2 }];
        let found = choices.iter().position(|choice| *choice == word).map(|at| at as u32);
        found.ok_or_else(|| Fault::argument(position, format!("invalid option '{word}'")))
    }

    fn show(self, value: u32) -> Value<'static> {
        match (self.range(), value) {
            (Some(_), _) => f64::from(value).into(),
            (None, 0 | 1) => (value == 1).into(),
            (None, _) => "null".into(),
        }
    }
}

pub fn open<'s>(lua: &mut Frame<'s>) -> Result<Table<'s>> {
    let (metatable, shown) = (lua.table(0, 2)?, lua.table(0, 1)?);
    lua.set(metatable, ARRAY_MARK, true)?;
    lua.set(shown, ARRAY_MARK, true)?;
    sandbox::publish(lua, metatable, &["__metatable"], shown)?;
    lua.set_anchored(ARRAY_METATABLE, metatable.into())?;
    instance(lua, Value::Nil)
}

fn instance<'s>(lua: &mut Frame<'s>, settings: Value<'_>) -> Result<Table<'s>> {
    let library = functions(lua, FUNCTIONS, settings)?;
    lua.set(library, "null", Value::Null)?;
    lua.set(library, "_NAME", "cjson")?;
    lua.set(library, "_VERSION", "2.1.0")?;
    Ok(library)
}

/// Changes those of the settings whose arguments are not nil, and gives all their values.
fn configure(lua: &mut Frame<'_>, which: &[Setting]) -> Result<Exit> {
    if lua.arg_count() > which.len() {
        return Err(Fault::argument(which.len() + 1, "found too many arguments"));
    }
    let mut settings = JsonSettings::current(lua)?;
    for (position, &setting) in (1..).zip(which) {
        if !lua.arg(position).is_nil() {
            settings.0[setting as usize] = setting.parse(lua, position)?;
        }
    }
    match lua.upvalue()? {
        Value::Table(table) => settings.write_to(lua, table)?,
        _ => lua.session(|session| session.json = settings),
    }
    lua.give_all(&which.iter().map(|&it| it.show(settings[it])).collect::<Vec<_>>())
}

fn check_one_argument(lua: &Frame<'_>) -> Result<()> {
    if lua.arg_count() == 1 { Ok(()) } else { Err(Fault::argument(1, "expected 1 argument")) }
}
