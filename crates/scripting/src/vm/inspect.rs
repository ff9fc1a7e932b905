//! What the debugger needs of Lua: a hook on every line, the call stack and its variables.

use std::ffi::{CStr, c_int};

use mlua_sys as ffi;

use super::calls::Caught;
use super::native::run_hook;
use super::{Frame, HOOK_PERIOD, Result, Value, Vm};
use crate::debugger;

/// A function that has been called and has not yet returned.
pub struct Activation {
    pub name: Option<String>,
    /// Its current line, if it is part of the script and not of a library or a loaded string.
    pub line: Option<usize>,
}

impl Vm {
    /// Hands control to the debugger before each line.
    pub fn watch_lines(&mut self) {
        let events = ffi::LUA_MASKLINE | ffi::LUA_MASKCOUNT;
        // SAFETY: the state is live.
        unsafe { ffi::lua_sethook(self.state.as_ptr(), Some(line_hook), events, HOOK_PERIOD) };
    }
}

unsafe extern "C-unwind" fn line_hook(state: *mut ffi::lua_State, record: *mut ffi::lua_Debug) {
    // SAFETY: Lua calls it as a hook, with a valid record.
    unsafe {
        let is_line = (*record).event == ffi::LUA_HOOKLINE;
        run_hook(state, if is_line { debugger::on_line } else { debugger::on_count }, line_hook);
    }
}

impl<'s> Frame<'s> {
    /// Level 0 is the running function.
    pub fn activation(&self, level: c_int) -> Option<Activation> {
        let mut record = self.record(level)?;
        // SAFETY: the record is of a live level, and Lua fills it with terminated strings.
        unsafe {
            ffi::lua_getinfo(self.state, c"Snl".as_ptr(), &raw mut record);
            let is_script = CStr::from_ptr(record.source) == c"@user_script";
            let name = (!record.name.is_null()).then(|| CStr::from_ptr(record.name));
            Some(Activation {
                name: name.map(|name| name.to_string_lossy().into_owned()),
                line: usize::try_from(record.currentline).ok().filter(|_| is_script),
            })
        }
    }

    /// The local variables of a level, in the order of their declarations.
    pub fn locals(&mut self, level: c_int) -> Result<Vec<(Vec<u8>, Value<'s>)>> {
        let mut locals = Vec::new();
        let Some(mut record) = self.record(level) else { return Ok(locals) };
        for position in 1.. {
            self.reserve(1)?;
            // SAFETY: there is room for the value, which is pushed only if it has a name.
            let name = unsafe {
                let name = ffi::lua_getlocal(self.state, &raw mut record, position);
                if name.is_null() {
                    break;
                }
                CStr::from_ptr(name).to_bytes().to_vec()
            };
            let value = self.adopt();
            if name == b"(*temporary)" {
                break;
            }
            locals.push((name, value));
        }
        Ok(locals)
    }

    /// Calls a function on a thread of its own. Inside a hook, the running thread has no hooks, so
    /// nothing could stop a loop there.
    pub fn call_apart(&mut self, function: Value<'_>) -> Result<Caught<'s>> {
        self.reserve(2)?;
        // SAFETY: there is room here and on a new thread, which its slot keeps alive. The call is
        // protected, and leaves one value.
        let status = unsafe {
            let thread = ffi::lua_newthread(self.state);
            self.adopt();
            self.push(function);
            ffi::lua_xmove(self.state, thread, 1);
            let status = self.control.in_lua(|| ffi::lua_pcall(thread, 0, 1, 0));
            ffi::lua_xmove(thread, self.state, 1);
            status
        };
        Ok(self.caught(status))
    }

    /// What tells one function or coroutine from another.
    pub fn address(&self, value: Value<'_>) -> usize {
        let (Value::Function(slot) | Value::Thread(slot)) = value else { return 0 };
        // SAFETY: the slot is valid.
        unsafe { ffi::lua_topointer(self.state, slot.0).addr() }
    }

    fn record(&self, level: c_int) -> Option<ffi::lua_Debug> {
        // SAFETY: all zeros is a valid record.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            (ffi::lua_getstack(self.state, level, &raw mut record) != 0).then_some(record)
        }
    }
}
