//! `string.find`, `match`, `gmatch` and `gsub`. Lua's own cannot be interrupted, and a short
//! pattern can backtrack for years.

mod matcher;

use std::ops::Range;

use smallvec::SmallVec;

use self::matcher::Matcher;
use super::Buffer;
use crate::failure::before_nul;
use crate::vm::{Anchor, Exit, Fault, Frame, Native, Result, Table, Value};

pub const STRING: &[(&str, Native)] = &[
    ("find", find),
    ("gfind", gmatch),
    ("gmatch", gmatch),
    ("gsub", gsub),
    ("match", first_match),
    ("rep", crate::sandbox::guards::rep),
];

type Values<'s> = SmallVec<[Value<'s>; 8]>;

fn subject_and_pattern<'s>(lua: &mut Frame<'s>) -> Result<(&'s [u8], &'s [u8])> {
    Ok((lua.text_arg(1)?.bytes(), lua.text_arg(2)?.bytes()))
}

/// The third argument, which counts from 1 or from the end, as an offset.
fn start_arg(lua: &mut Frame<'_>, len: usize) -> Result<usize> {
    let position = lua.optional_integer_arg(3)?.unwrap_or(1);
    let offset = if position < 0 { position + len as i64 } else { position - 1 };
    Ok(offset.clamp(0, len as i64) as usize)
}

/// Where a match may begin.
fn starts(from: usize, subject: &[u8], is_anchored: bool) -> Range<usize> {
    from..1 + if is_anchored { from } else { subject.len() }
}

fn captures<'s>(matcher: &Matcher<'s>, whole: &Range<usize>, least: usize) -> Result<Values<'s>> {
    (0..matcher.capture_count().max(least)).map(|index| matcher.capture(index, whole)).collect()
}

fn find(lua: &mut Frame<'_>) -> Result<Exit> {
    let (subject, pattern) = subject_and_pattern(lua)?;
    let from = start_arg(lua, subject.len())?;
    let is_special = |byte| b"^$*+?.([%-".contains(byte);
    let mut matcher = Matcher::new(subject, pattern);
    let found = if lua.arg(4).is_true() || !before_nul(pattern).iter().any(is_special) {
        memchr::memmem::find(&subject[from..], pattern)
            .map(|at| from + at..from + at + pattern.len())
    } else {
        let starts = starts(from, subject, matcher.strip_anchor());
        matcher.search(lua, starts)?
    };
    let Some(whole) = found else { return lua.give(Value::Nil) };
    let mut values =
        Values::from_iter([whole.start + 1, whole.end].map(|at| Value::from(at as f64)));
    values.extend(captures(&matcher, &whole, 0)?);
    lua.give_all(&values)
}

fn first_match(lua: &mut Frame<'_>) -> Result<Exit> {
    let (subject, pattern) = subject_and_pattern(lua)?;
    let mut matcher = Matcher::new(subject, pattern);
    let starts = starts(start_arg(lua, subject.len())?, subject, matcher.strip_anchor());
    match matcher.search(lua, starts)? {
        Some(whole) => lua.give_all(&captures(&matcher, &whole, 1)?),
        None => lua.give(Value::Nil),
    }
}

/// The iterator's upvalue is a list of the subject, the pattern and the offset to go on from.
fn gmatch(lua: &mut Frame<'_>) -> Result<Exit> {
    let state = lua.table(3, 0)?;
    let items = [Value::String(lua.text_arg(1)?), Value::String(lua.text_arg(2)?), 0.into()];
    (1..).zip(items).try_for_each(|(position, item)| lua.set_item(state, position, item))?;
    let iterator = lua.function(next_match, state.into())?;
    lua.give(iterator)
}

fn next_match(lua: &mut Frame<'_>) -> Result<Exit> {
    let state = lua.upvalue()?.as_table().expect("gmatch made a table");
    let (Value::String(subject), Value::String(pattern), Value::Number(from)) =
        (lua.item(state, 1)?, lua.item(state, 2)?, lua.item(state, 3)?)
    else {
        unreachable!("no script can reach the table")
    };
    let mut matcher = Matcher::new(&subject, &pattern);
    let Some(whole) = matcher.search(lua, starts(from as usize, &subject, false))? else {
        return lua.give_all(&[]);
    };
    lua.set_item(state, 3, (whole.end.max(whole.start + 1) as f64).into())?;
    lua.give_all(&captures(&matcher, &whole, 1)?)
}

/// What takes the place of each match.
#[derive(Clone, Copy)]
enum Replacement<'s> {
    Template(&'s [u8]),
    Function(Value<'s>),
    /// A table, and if it has a metatable, a function that indexes it as Lua does.
    Table(Table<'s>, Option<Value<'s>>),
}

impl<'s> Replacement<'s> {
    fn from_arg(lua: &mut Frame<'s>) -> Result<Self> {
        Ok(match lua.arg(3) {
            function @ Value::Function(_) => Self::Function(function),
            Value::Table(table) if lua.metatable(table.into())?.is_none() => {
                Self::Table(table, None)
            }
            Value::Table(table) => {
                let index = lua.compile(b"local table, key = ... return table[key]", c"=gsub")?;
                Self::Table(table, Some(index.map_err(|_| Fault::out_of_memory())?))
            }
            Value::String(_) | Value::Number(_) => Self::Template(lua.text_arg(3)?.bytes()),
            _ => return Err(Fault::argument(3, "string/function/table expected")),
        })
    }

    /// Returns the error that the script's code raised, if it did.
    fn append(
        self,
        lua: &mut Frame<'_>,
        matcher: &Matcher<'_>,
        (whole, matched): (&Range<usize>, &[u8]),
        out: &mut Buffer,
    ) -> Result<Option<Anchor>> {
        let given = match self {
            Self::Template(template) => {
                return expand(template, matcher, (whole, matched), out).map(|()| None);
            }
            Self::Function(function) => lua.call(function, &captures(matcher, whole, 1)?, None)?,
            Self::Table(table, None) => Ok(lua.get(table, matcher.capture(0, whole)?)?),
            Self::Table(table, Some(index)) => {
                lua.call(index, &[table.into(), matcher.capture(0, whole)?], None)?
            }
        };
        match given {
            Err(error) => return lua.anchor(error).map(Some),
            Ok(value) if !value.is_true() => out.append(matched)?,
            Ok(value) => {
                let kind = value.type_name();
                let invalid = || Fault::new(format!("invalid replacement value (a {kind})"));
                out.append(&lua.text_in(value)?.ok_or_else(invalid)?)?;
            }
        }
        Ok(None)
    }
}

fn expand(
    mut template: &[u8],
    matcher: &Matcher<'_>,
    (whole, matched): (&Range<usize>, &[u8]),
    out: &mut Buffer,
) -> Result<()> {
    while let Some(at) = memchr::memchr(b'%', template) {
        out.append(&template[..at])?;
        // After a `%` at the very end, Lua takes the NUL that ends its strings.
        match template.get(at + 1).copied().unwrap_or(0) {
            b'0' => out.append(matched)?,
            digit @ b'1'..=b'9' => match matcher.capture(usize::from(digit - b'1'), whole)? {
                Value::Number(position) => out.append(position.to_string().as_bytes())?,
                text => out.append(text.as_bytes().unwrap_or_default())?,
            },
            byte => out.append(&[byte])?,
        }
        template = template.get(at + 2..).unwrap_or_default();
    }
    out.append(template)
}

fn gsub(lua: &mut Frame<'_>) -> Result<Exit> {
    let (subject, pattern) = subject_and_pattern(lua)?;
    let most = lua.optional_integer_arg(4)?.map_or(i32::MAX, |most| most as i32);
    let replacement = Replacement::from_arg(lua)?;
    let mut matcher = Matcher::new(subject, pattern);
    let is_anchored = matcher.strip_anchor();
    let (mut out, mut count, mut copied, mut from) = (Buffer::default(), 0, 0, 0);
    while count < if is_anchored { most.min(1) } else { most }
        && let Some(whole) = matcher.search(lua, starts(from, subject, is_anchored))?
    {
        out.append(&subject[copied..whole.start])?;
        let found = (&whole, &subject[whole.clone()]);
        if let Some(anchor) = lua.scope(|lua| replacement.append(lua, &matcher, found, &mut out))? {
            let error = lua.anchored(anchor)?;
            lua.release(anchor);
            return lua.raise(error);
        }
        (count, copied, from) = (count + 1, whole.end, whole.end.max(whole.start + 1));
    }
    out.append(&subject[copied..])?;
    let result = lua.string(&out)?;
    lua.give_all(&[result, count.into()])
}
