//! Rust functions that Lua calls, and how their errors reach Lua.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};

use mlua_sys as ffi;

use super::{Control, Frame, Table, Text, Value, c_integer};
use crate::Failure;

pub type Native = fn(&mut Frame<'_>) -> Result<Exit>;

pub type Result<T> = std::result::Result<T, Fault>;

/// How a [`Native`] ends. A [`Frame`] makes one, as the function's last step.
pub struct Exit(Next);

#[derive(Clone, Copy)]
enum Next {
    Return(c_int),
    /// Runs the upvalue, a C function, after moving the top value to this argument, if any.
    Delegate(Option<c_int>),
    /// The top value is the error.
    Raise,
    /// The top value is a message, which gets the caller's position in front.
    RaiseHere,
    RaiseForArgument(c_int),
}

/// An error on its way to Lua.
pub struct Fault(Box<Cause>);

enum Cause {
    Message(Cow<'static, str>),
    Bare(&'static str),
    Argument(usize, Cow<'static, str>),
    Reply(Failure),
}

impl Fault {
    /// Raised as a string that starts with the script's name and line.
    #[cold]
    pub fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Cause::Message(message.into())))
    }

    #[cold]
    pub fn bare(message: &'static str) -> Self {
        Self(Box::new(Cause::Bare(message)))
    }

    #[cold]
    pub fn argument(position: usize, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Cause::Argument(position, message.into())))
    }

    pub fn out_of_memory() -> Self {
        Self::bare("not enough memory")
    }
}

/// Raised as a table with the field `err`.
impl From<Failure> for Fault {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(Cause::Reply(failure)))
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match *fault.0 {
            Cause::Message(message) | Cause::Argument(_, message) => Self::err(&*message),
            Cause::Bare(message) => Self::err(message),
            Cause::Reply(failure) => failure,
        }
    }
}

impl<'s> Frame<'s> {
    /// A Lua function that runs `native`, which may read the `upvalue`.
    pub fn function(&mut self, native: Native, upvalue: Value<'_>) -> Result<Value<'s>> {
        self.reserve(2)?;
        // SAFETY: there is room, and the closure takes both values.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            self.push(upvalue);
            ffi::lua_pushcclosure(self.state, trampoline, 2);
        }
        Ok(self.adopt())
    }

    /// Only for a [`Native`].
    pub fn upvalue(&mut self) -> Result<Value<'s>> {
        assert!(self.is_native);
        self.reserve(1)?;
        // SAFETY: there is room, and the running function has two upvalues.
        unsafe { ffi::lua_pushvalue(self.state, ffi::lua_upvalueindex(2)) };
        Ok(self.adopt())
    }

    #[inline(always)]
    pub fn give<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<Exit> {
        self.give_all(&[value.into()])
    }

    #[inline(always)]
    pub fn give_all(&mut self, values: &[Value<'_>]) -> Result<Exit> {
        let count = c_int::try_from(values.len()).unwrap_or(c_int::MAX);
        self.reserve(count)?;
        // SAFETY: there is room, and they are counted below.
        values.iter().for_each(|value| unsafe { self.push(*value) });
        self.top += count;
        Ok(Exit(Next::Return(count)))
    }

    /// Raises an error that Lua code gave.
    pub fn raise(&mut self, error: Value<'_>) -> Result<Exit> {
        self.hold(error).map(|_| Exit(Next::Raise))
    }

    /// Hands the call on to the upvalue, which is one of Lua's own functions and has no upvalues.
    #[inline]
    pub fn delegate(&self) -> Result<Exit> {
        Ok(Exit(Next::Delegate(None)))
    }

    /// The same, with another value for one of the arguments that were given.
    pub fn delegate_with(&mut self, position: usize, value: Value<'_>) -> Result<Exit> {
        assert!((1..=self.arg_count()).contains(&position));
        self.hold(value)?;
        Ok(Exit(Next::Delegate(Some(position as c_int))))
    }

    #[inline]
    pub fn number_arg(&mut self, position: usize) -> Result<f64> {
        self.number_in(self.arg(position))?.ok_or_else(|| self.wrong_type(position, "number"))
    }

    #[inline]
    pub fn integer_arg(&mut self, position: usize) -> Result<i64> {
        self.number_arg(position).map(c_integer)
    }

    pub fn optional_integer_arg(&mut self, position: usize) -> Result<Option<i64>> {
        (!self.arg(position).is_nil()).then(|| self.integer_arg(position)).transpose()
    }

    #[inline]
    pub fn text_arg(&mut self, position: usize) -> Result<Text<'s>> {
        self.text_in(self.arg(position))?.ok_or_else(|| self.wrong_type(position, "string"))
    }

    #[inline]
    pub fn table_arg(&self, position: usize) -> Result<Table<'s>> {
        self.arg(position).as_table().ok_or_else(|| self.wrong_type(position, "table"))
    }

    #[cold]
    pub fn wrong_type(&self, position: usize, expected: &str) -> Fault {
        let is_given = position <= self.arg_count();
        let found = if is_given { self.arg(position).type_name() } else { "no value" };
        Fault::argument(position, format!("{expected} expected, got {found}"))
    }

    /// Leaves the error on top of the stack.
    #[cold]
    fn prepare_to_raise(&mut self, fault: Fault) -> Next {
        let (next, error) = match &*fault.0 {
            Cause::Message(message) => (Next::RaiseHere, Value::from(&**message)),
            Cause::Bare(message) => (Next::Raise, Value::from(*message)),
            Cause::Argument(position, message) => {
                (Next::RaiseForArgument(*position as c_int), Value::from(&**message))
            }
            Cause::Reply(failure) => (
                Next::Raise,
                failure.to_table(self).map_or("not enough memory".into(), Value::from),
            ),
        };
        assert!(self.hold(error).is_ok(), "a fresh frame has room");
        next
    }
}

/// Runs `native` on a new frame, and drops all that it owned.
///
/// # Safety
/// Lua has just called a C function or a hook on `state`.
#[inline(always)]
unsafe fn run(state: *mut ffi::lua_State, native: Native, is_native: bool) -> (Next, c_int) {
    // SAFETY: the caller's promise. After an error, nothing names the values that are dropped.
    unsafe {
        let control = Control::of(state);
        control.in_lua.set(false);
        let mut lua = Frame::new(state, control);
        lua.is_native = is_native;
        let arg_count = lua.arg_count;
        let next = match native(&mut lua) {
            Ok(Exit(next)) => next,
            Err(fault) => {
                ffi::lua_settop(state, arg_count);
                Frame::new(state, control).prepare_to_raise(fault)
            }
        };
        assert!(!matches!(next, Next::Return(count) if count > lua.top));
        control.in_lua.set(true);
        (next, arg_count)
    }
}

unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: `Frame::function` made the upvalues. This frame owns nothing, so errors may pass.
    unsafe {
        let native = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        let (next, arg_count) =
            run(state, std::mem::transmute::<*mut c_void, Native>(native), true);
        match next {
            Next::Return(count) => count,
            Next::Delegate(replaced) => {
                if let Some(position) = replaced {
                    ffi::lua_replace(state, position);
                }
                ffi::lua_settop(state, arg_count);
                ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).expect("a C function")(state)
            }
            Next::Raise => ffi::lua_error(state),
            Next::RaiseHere => ffi::luaL_error(state, c"%s".as_ptr(), ffi::lua_tostring(state, -1)),
            Next::RaiseForArgument(position) => {
                ffi::luaL_argerror(state, position, ffi::lua_tostring(state, -1))
            }
        }
    }
}

pub(super) unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    let poll: Native = |lua| lua.session(|session| session.poll()).and_then(|()| lua.give_all(&[]));
    // SAFETY: Lua calls it as a hook.
    unsafe { run_hook(state, poll, hook) }
}

/// Once a script must stop, every instruction raises the error again, so that catching it gets the
/// script nowhere.
///
/// # Safety
/// Lua has just called `hook` on `state`, and that owns nothing.
#[inline(always)]
pub(super) unsafe fn run_hook(state: *mut ffi::lua_State, body: Native, hook: ffi::lua_Hook) {
    // SAFETY: a hook has room for 20 values. This frame owns nothing, so errors may pass.
    unsafe {
        if !matches!(run(state, body, false).0, Next::Return(_)) {
            ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, 1);
            ffi::lua_error(state);
        }
    }
}
