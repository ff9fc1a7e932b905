//! A script's result as a reply.

use resp::{Protocol, Replied, Reply};

use crate::Failure;
use crate::failure::before_nul;
use crate::vm::{Fault, Frame, Result, Table, Value, c_integer};

/// A table may contain itself.
const MAX_DEPTH: usize = 1000;

/// An error table that is the whole result comes back as an error, and is not written.
#[inline]
pub fn write<'s>(lua: &mut Frame<'s>, value: Value<'s>, reply: &mut Reply) -> Result<Replied> {
    let has_booleans = lua.session(|session| session.replies.protocol == Protocol::Resp3);
    Writer { reply, has_booleans, depth: 0 }.value(lua, value)
}

struct Writer<'a> {
    reply: &'a mut Reply,
    /// The script chose RESP3.
    has_booleans: bool,
    depth: usize,
}

impl Writer<'_> {
    #[inline]
    fn value(&mut self, lua: &mut Frame<'_>, value: Value<'_>) -> Result<Replied> {
        let reply = &mut *self.reply;
        if reply.is_full() {
            return Err(Fault::new("the reply would be larger than the client's output buffer"));
        }
        Ok(match value {
            Value::Number(number) => reply.integer(c_integer(number)),
            Value::String(text) => reply.bulk(text.bytes()),
            Value::Boolean(flag) if self.has_booleans => reply.boolean(flag),
            Value::Boolean(true) => reply.count(1),
            Value::Table(table) => self.table(lua, table)?,
            _ => reply.null(),
        })
    }

    fn table(&mut self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<Replied> {
        if self.depth == MAX_DEPTH {
            return Err(Fault::new("reached lua stack limit"));
        }
        if let Some(replied) = lua.scope(|lua| self.tagged_scalar(lua, table))? {
            return Ok(replied);
        }
        if let Value::Table(map) = lua.get(table, "map")? {
            return self.aggregate(Reply::map, |writer, len| {
                lua.for_each(map, |lua, key, value| {
                    *len += 1;
                    writer.value(lua, key)?;
                    writer.value(lua, value).map(drop)
                })
            });
        }
        if let Value::Table(set) = lua.get(table, "set")? {
            return self.aggregate(Reply::set, |writer, len| {
                lua.for_each(set, |lua, member, _| {
                    *len += 1;
                    writer.value(lua, member).map(drop)
                })
            });
        }
        self.aggregate(Reply::array, |writer, len| {
            while lua.scope(|lua| match lua.item(table, *len + 1)? {
                Value::Nil => Ok(false),
                item => writer.value(lua, item).map(|_| true),
            })? {
                *len += 1;
            }
            Ok(())
        })
    }

    fn tagged_scalar(&mut self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<Option<Replied>> {
        let reply = &mut *self.reply;
        if let Value::String(_) = lua.get(table, "err")? {
            let failure = Failure::from_table(lua, table)?;
            return match self.depth {
                0 => Err(failure.into()),
                _ => Ok(Some(reply.error_bytes(&failure.message))),
            };
        }
        if let Value::String(text) = lua.get(table, "ok")? {
            return Ok(Some(reply.simple(before_nul(&text))));
        }
        if let Value::Number(number) = lua.get(table, "double")? {
            return Ok(Some(reply.double(number)));
        }
        if let Value::String(digits) = lua.get(table, "big_number")? {
            let on_one_line = |&byte: &u8| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
            return Ok(Some(reply.big_number(&digits.iter().map(on_one_line).collect::<Vec<_>>())));
        }
        if let Value::Table(verbatim) = lua.get(table, "verbatim_string")?
            && let Value::String(format) = lua.get(verbatim, "format")?
            && let Value::String(text) = lua.get(verbatim, "string")?
        {
            let format = std::array::from_fn(|at| *before_nul(&format).get(at).unwrap_or(&b' '));
            return Ok(Some(reply.verbatim(format, &text)));
        }
        Ok(None)
    }

    fn aggregate(
        &mut self,
        header: fn(&mut Reply, usize) -> Replied,
        items: impl FnOnce(&mut Writer<'_>, &mut usize) -> Result<()>,
    ) -> Result<Replied> {
        let (has_booleans, depth) = (self.has_booleans, self.depth + 1);
        let mut outcome = Ok(());
        let replied = self.reply.counted(header, |reply| {
            let mut len = 0;
            outcome = items(&mut Writer { reply, has_booleans, depth }, &mut len);
            len
        });
        outcome.map(|()| replied)
    }
}
