//! A sandboxed Lua state, and one call into it.

use std::ffi::CStr;

use resp::{Protocol, Replied, Reply};

use crate::registration::Registered;
use crate::session::Session;
use crate::stdlib::Random;
use crate::vm::{Anchor, Exit, Frame, Result, Table, Value, Vm};
use crate::{Failure, Host, ScriptFlags, api, registration, sandbox, to_resp};

/// Garbage and buffers below this size are not worth a full collection.
const SLACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Keys and arguments come in the globals KEYS and ARGV.
    Scripts,
    /// They come as a function's two parameters.
    Libraries,
}

pub struct Interpreter {
    vm: Vm,
    purpose: Purpose,
    /// The table behind the read-only globals.
    globals: Anchor,
    /// What takes its place while a library loads.
    loading_globals: Anchor,
    error_handler: Anchor,
    replies: Reply,
    random: Random,
    collect_above: usize,
}

/// A script or a function, ready to run.
pub struct Runnable<'a> {
    pub(crate) interpreter: &'a mut Interpreter,
    pub(crate) body: Anchor,
    /// A script's SHA-1, or a function's name.
    pub name: &'a [u8],
    /// A script without a shebang declares none.
    pub flags: Option<ScriptFlags>,
}

impl Runnable<'_> {
    /// From now on, every script of its Lua state needs a host with a [`crate::Console`].
    pub fn under_debugger(self) -> Self {
        self.interpreter.vm.watch_lines();
        self
    }

    /// After an error, the caller takes back whatever was written.
    #[inline]
    pub fn run(
        self,
        keys: &[&[u8]],
        args: &[&[u8]],
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> std::result::Result<Replied, Failure> {
        let Interpreter { purpose, globals, error_handler, .. } = *self.interpreter;
        let (result, _) = self.interpreter.in_session(host, None, |lua| {
            let (body, handler) = (lua.anchored(self.body)?, lua.anchored(error_handler)?);
            let inputs = [array(lua, keys)?.into(), array(lua, args)?.into()];
            let parameters = match purpose {
                Purpose::Libraries => &inputs[..],
                Purpose::Scripts => set_inputs(lua, globals, inputs).map(|()| &[][..])?,
            };
            match lua.call(body, parameters, Some(handler))? {
                Ok(value) => to_resp::write(lua, value, reply),
                Err(error) => Err(explain(lua, error, self.name)?.into()),
            }
        });
        result
    }
}

impl Interpreter {
    pub fn new(purpose: Purpose, max_bytes: usize) -> Box<Self> {
        let mut vm = Vm::new(max_bytes);
        let [globals, loading_globals, error_handler] = vm.maintain(|lua| {
            let api = api::table(lua, purpose)?;
            let globals = sandbox::install(lua, api)?;
            let loading_globals = match purpose {
                Purpose::Scripts => Value::Nil,
                Purpose::Libraries => registration::globals(lua)?.into(),
            };
            let handler = lua.function(locate_error, Value::Nil)?;
            Ok([lua.anchor(globals.into())?, lua.anchor(loading_globals)?, lua.anchor(handler)?])
        });
        vm.collect_garbage();
        Box::new(Self {
            vm,
            purpose,
            globals,
            loading_globals,
            error_handler,
            replies: Reply::default(),
            random: Random::default(),
            collect_above: SLACK_BYTES,
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.vm.used_bytes()
    }

    /// A syntax error is told after `context`.
    pub fn compile(
        &mut self,
        source: &[u8],
        name: &CStr,
        context: &str,
    ) -> std::result::Result<Anchor, Failure> {
        let compiled = self.vm.edit(|lua| match lua.compile(source, name)? {
            Ok(function) => lua.anchor(function),
            Err(error) => {
                let message = error.as_bytes().unwrap_or_default().to_vec();
                Err(Failure { message, is_counted: false }.within(context).into())
            }
        });
        self.tidy(compiled.is_err());
        Ok(compiled?)
    }

    pub fn release(&mut self, anchors: impl IntoIterator<Item = Anchor>) {
        self.vm.edit(|lua| anchors.into_iter().for_each(|anchor| lua.release(anchor)));
    }

    /// Runs a library's body, which sees nothing but the means to register its functions.
    pub fn register(
        &mut self,
        body: Anchor,
        host: &mut dyn Host,
    ) -> std::result::Result<Registered, Failure> {
        self.vm.maintain(|lua| sandbox::use_globals(lua, self.loading_globals));
        let (result, registered) = self.in_session(host, Some(Registered::default()), |lua| {
            let body = lua.anchored(body)?;
            match lua.call(body, &[], None)? {
                Ok(_) => Ok(()),
                Err(error) => Err(Failure::from_value(lua, error)?.into()),
            }
        });
        self.vm.maintain(|lua| sandbox::use_globals(lua, self.globals));
        let registered = registered.unwrap_or_default();
        if let Err(failure) = result {
            self.release(registered.into_values().map(|function| function.body));
            return Err(failure.within("Error registering functions"));
        }
        Ok(registered)
    }

    #[inline]
    fn in_session<R>(
        &mut self,
        host: &mut dyn Host,
        registered: Option<Registered>,
        work: impl FnOnce(&mut Frame<'_>) -> Result<R>,
    ) -> (std::result::Result<R, Failure>, Option<Registered>) {
        self.replies.protocol = Protocol::Resp2;
        let mut session = Session::new(host, &mut self.replies, &mut self.random);
        session.registered = registered;
        let result = self.vm.enter(&mut session, work).map_err(Failure::from);
        let Session { registered, has_tuned_collector, .. } = session;
        if has_tuned_collector {
            self.vm.reset_collector();
        }
        self.tidy(result.is_err());
        (result, registered)
    }

    /// Lua collects only while it runs, so a large script's garbage could otherwise stay for good.
    #[inline]
    fn tidy(&mut self, has_failed: bool) {
        if self.replies.output.capacity() > SLACK_BYTES {
            self.replies = Reply::default();
        }
        if has_failed && self.vm.is_nearly_full() || self.vm.used_bytes() > self.collect_above {
            self.vm.maintain(|lua| set_inputs(lua, self.globals, [Value::Nil; 2]));
            self.vm.collect_garbage();
            self.collect_above = 2 * self.vm.used_bytes() + SLACK_BYTES;
        }
    }
}

#[inline]
fn array<'s>(lua: &mut Frame<'s>, items: &[&[u8]]) -> Result<Table<'s>> {
    let table = lua.table(items.len(), 0)?;
    (1..)
        .zip(items)
        .try_for_each(|(position, &item)| lua.set_item(table, position, item.into()))?;
    Ok(table)
}

#[inline]
fn set_inputs(lua: &mut Frame<'_>, globals: Anchor, [keys, args]: [Value<'_>; 2]) -> Result<()> {
    let globals = lua.anchored_table(globals)?;
    lua.set(globals, "KEYS", keys)?;
    lua.set(globals, "ARGV", args)
}

/// The error handler. Gives a pair of the error and the place where it was raised.
fn locate_error(lua: &mut Frame<'_>) -> Result<Exit> {
    let pair = lua.table(2, 0)?;
    lua.set_item(pair, 1, lua.arg(1))?;
    if let Some(position) = lua.error_position() {
        lua.set_item(pair, 2, position.as_str().into())?;
    }
    lua.give(pair)
}

#[cold]
fn explain<'s>(lua: &mut Frame<'s>, error: Value<'s>, name: &[u8]) -> Result<Failure> {
    // Running out of memory, or failing in the handler, gives a plain string.
    let Value::Table(pair) = error else { return Failure::from_value(lua, error) };
    let error = lua.item(pair, 1)?;
    let mut failure = Failure::from_value(lua, error)?;
    if let Some(position) = lua.item(pair, 2)?.as_bytes() {
        failure.message.extend([b" script: ", name, b", on ", position, b"."].concat());
    }
    Ok(failure)
}
