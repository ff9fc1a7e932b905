//! Compiling and calling Lua code.

use std::ffi::{CStr, c_int};

use mlua_sys as ffi;

use super::{Fault, Frame, Result, Value};

/// Lua's scanner counts in 32 bits.
const MAX_SOURCE: usize = 512 << 20;

/// What Lua code gave, or what it raised.
pub type Caught<'s> = std::result::Result<Value<'s>, Value<'s>>;

impl<'s> Frame<'s> {
    /// Never takes bytecode, which Lua does not verify.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> Result<Caught<'s>> {
        if source.first() == ffi::LUA_SIGNATURE.first() {
            return Ok(Err("attempt to load a binary chunk".into()));
        }
        if source.len() > MAX_SOURCE {
            return Ok(Err("the source is too long".into()));
        }
        self.reserve(1)?;
        // SAFETY: there is room for the one result, and the parser runs in protected mode.
        let status = self.control.in_lua(|| unsafe {
            ffi::luaL_loadbuffer(self.state, source.as_ptr().cast(), source.len(), name.as_ptr())
        });
        Ok(self.caught(status))
    }

    /// Calls a function for one result. A `handler` sees an error while its stack still stands.
    #[inline]
    pub fn call(
        &mut self,
        function: Value<'_>,
        args: &[Value<'_>],
        handler: Option<Value<'_>>,
    ) -> Result<Caught<'s>> {
        let count = c_int::try_from(args.len()).map_err(|_| Fault::new("too many arguments"))?;
        let handler = if let Some(Value::Function(slot)) = handler { slot.0 } else { 0 };
        self.reserve(count.saturating_add(1))?;
        // SAFETY: there is room. The call is protected, and leaves one value for those pushed.
        let status = unsafe {
            self.push(function);
            args.iter().for_each(|arg| self.push(*arg));
            self.control.in_lua(|| ffi::lua_pcall(self.state, count, 1, handler))
        };
        Ok(self.caught(status))
    }

    #[inline]
    pub(super) fn caught(&mut self, status: c_int) -> Caught<'s> {
        if status == ffi::LUA_OK { Ok(self.adopt()) } else { Err(self.adopt()) }
    }

    /// For an error handler: where the error was raised, as `source:line`.
    pub fn error_position(&self) -> Option<String> {
        let describe = |level| {
            // SAFETY: all zeros is a valid record, and Lua fills it with terminated strings.
            unsafe {
                let mut record: ffi::lua_Debug = std::mem::zeroed();
                if ffi::lua_getstack(self.state, level, &raw mut record) == 0 {
                    return None;
                }
                ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &raw mut record);
                let source = CStr::from_ptr(record.source).to_string_lossy();
                let is_c = CStr::from_ptr(record.what) == c"C";
                Some((is_c, format!("{source}:{}", record.currentline)))
            }
        };
        describe(1).filter(|(is_c, _)| !is_c).or_else(|| describe(2)).map(|(_, place)| place)
    }

    /// Redis's `pcall`, which gives the text of an error table in the place of the table.
    pub fn redis_pcall(&mut self) -> Result<Value<'s>> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { ffi::lua_pushcfunction(self.state, pcall) };
        Ok(self.adopt())
    }
}

/// Not a [`super::Native`], since copying thousands of arguments would overflow the stack.
unsafe extern "C-unwind" fn pcall(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls it with room for 20 values. It owns nothing, so an error may pass through.
    unsafe {
        ffi::luaL_checkany(state, 1);
        let arg_count = ffi::lua_gettop(state) - 1;
        ffi::lua_pushboolean(state, 1);
        ffi::lua_insert(state, 1);
        if ffi::lua_pcall(state, arg_count, ffi::LUA_MULTRET, 0) == ffi::LUA_OK {
            return ffi::lua_gettop(state);
        }
        ffi::lua_pushboolean(state, 0);
        ffi::lua_replace(state, 1);
        if ffi::lua_istable(state, 2) != 0 {
            ffi::lua_pushliteral(state, c"err");
            ffi::lua_rawget_(state, 2);
            if ffi::lua_isstring(state, 3) != 0 {
                ffi::lua_replace(state, 2);
            }
        }
        ffi::lua_settop(state, 2);
        2
    }
}
