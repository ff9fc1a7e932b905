//! Lua's stack, and the values and tables on it.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::{ptr, slice};

use mlua_sys as ffi;

use super::value::Slot;
use super::{Anchor, Control, Fault, Result, Table, Text, Value};
use crate::session::Session;

/// A part of Lua's stack that only grows, so every value taken from it stays valid for `'s`.
/// [`Frame::scope`] gives a shorter-lived part.
///
/// Invariant: `top` is the height of the stack, which has room up to `room`.
pub struct Frame<'s> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) control: &'s Control,
    /// The running function was made by [`Frame::function`].
    pub(super) is_native: bool,
    pub(super) arg_count: c_int,
    pub(super) top: c_int,
    room: c_int,
}

impl<'s> Frame<'s> {
    /// Lua's limit on the values that a C function has on its stack.
    pub const MAX_VALUES: usize = 8000;

    /// # Safety
    /// `state` is the running thread of the `Vm` that owns `control`, on entry to a C function or
    /// with an empty stack. Nothing else uses it for `'s`.
    #[inline(always)]
    pub(super) unsafe fn new(state: *mut ffi::lua_State, control: &'s Control) -> Self {
        // SAFETY: the caller's promise.
        let top = unsafe { ffi::lua_gettop(state) };
        Self {
            state,
            control,
            is_native: false,
            arg_count: top,
            top,
            room: top + ffi::LUA_MINSTACK,
        }
    }

    /// Runs `work`, and then drops whatever it put on the stack.
    #[inline(always)]
    pub fn scope<R>(&mut self, work: impl FnOnce(&mut Frame<'_>) -> R) -> R {
        let mut inner = Frame { ..*self };
        let result = work(&mut inner);
        self.room = inner.room;
        if inner.top != self.top {
            // SAFETY: the lifetime of the values above has ended.
            unsafe { ffi::lua_settop(self.state, self.top) };
        }
        result
    }

    /// Lends out the running script's session.
    #[inline(always)]
    pub fn session<R>(&mut self, work: impl FnOnce(&mut Session<'_>) -> R) -> R {
        self.with_session(|_, session| work(session))
    }

    /// The same, for work that needs the stack too. It must not run Lua code.
    #[inline(always)]
    pub fn with_session<R>(&mut self, work: impl FnOnce(&mut Self, &mut Session<'_>) -> R) -> R {
        let pointer = self.control.session.replace(ptr::null_mut());
        // SAFETY: `Vm::enter` borrows it for longer than this frame lives, and while it is lent out
        // the cell is empty.
        let session = unsafe { pointer.cast::<Session>().as_mut() };
        let result = work(self, session.expect("a script is running"));
        self.control.session.set(pointer);
        result
    }

    #[inline]
    pub fn arg_count(&self) -> usize {
        self.arg_count as usize
    }

    /// Counts from 1, as Lua's messages do. A missing argument is nil.
    #[inline(always)]
    pub fn arg(&self, position: usize) -> Value<'s> {
        let is_given = (1..=self.arg_count()).contains(&position);
        if is_given { self.read(position as c_int) } else { Value::Nil }
    }

    /// A string that Lua owns, so that it outlives `bytes`.
    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> Result<Value<'s>> {
        self.check_memory()?;
        self.hold(bytes.into())
    }

    /// The sizes are hints: how many items it will have in sequence, and how many others.
    #[inline]
    pub fn table(&mut self, items: usize, fields: usize) -> Result<Table<'s>> {
        const MAX_HINT: usize = 1 << 24;
        self.check_memory()?;
        self.reserve(1)?;
        // SAFETY: there is room, and the hints are below Lua's limit.
        unsafe {
            ffi::lua_createtable(self.state, items.min(MAX_HINT) as _, fields.min(MAX_HINT) as _);
        }
        self.top += 1;
        Ok(Table(Slot(self.top, PhantomData)))
    }

    pub fn globals(&mut self) -> Result<Table<'s>> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        self.top += 1;
        Ok(Table(Slot(self.top, PhantomData)))
    }

    /// For the code that is compiled from now on.
    pub fn set_globals(&mut self, table: Table<'_>) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room, and the value is a table.
        unsafe {
            self.push(table.into());
            ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX);
        }
        Ok(())
    }

    #[inline]
    pub fn get<'k>(&mut self, table: Table<'_>, key: impl Into<Value<'k>>) -> Result<Value<'s>> {
        self.reserve(1)?;
        // SAFETY: there is room, and the slot holds a table.
        unsafe {
            self.push(key.into());
            ffi::lua_rawget_(self.state, table.0.0);
        }
        Ok(self.adopt())
    }

    /// `table[position]`
    #[inline]
    pub fn item(&mut self, table: Table<'_>, position: usize) -> Result<Value<'s>> {
        let Ok(position) = c_int::try_from(position) else { return Ok(Value::Nil) };
        self.reserve(1)?;
        // SAFETY: there is room, and the slot holds a table.
        unsafe { ffi::lua_rawgeti_(self.state, table.0.0, position) };
        Ok(self.adopt())
    }

    #[inline]
    pub fn set<'k, 'v>(
        &mut self,
        table: Table<'_>,
        key: impl Into<Value<'k>>,
        value: impl Into<Value<'v>>,
    ) -> Result<()> {
        let key = match key.into() {
            Value::Nil => return Err(Fault::bare("table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(Fault::bare("table index is NaN")),
            key => key,
        };
        self.check_memory()?;
        self.reserve(2)?;
        // SAFETY: there is room, the slot holds a table, and the key is valid. The memory limit is
        // met before a table has more slots than Lua allows.
        unsafe {
            self.push(key);
            self.push(value.into());
            ffi::lua_rawset(self.state, table.0.0);
        }
        Ok(())
    }

    #[inline]
    pub fn set_item(&mut self, table: Table<'_>, position: usize, value: Value<'_>) -> Result<()> {
        let position = c_int::try_from(position).map_err(|_| Fault::out_of_memory())?;
        self.check_memory()?;
        self.reserve(1)?;
        // SAFETY: as for `set`.
        unsafe {
            self.push(value);
            ffi::lua_rawseti_(self.state, table.0.0, position);
        }
        Ok(())
    }

    /// `#table`
    pub fn len(&self, table: Table<'_>) -> usize {
        // SAFETY: the slot holds a table.
        unsafe { ffi::lua_objlen(self.state, table.0.0) }
    }

    /// Visits each key and value. `visit` must not add keys to the table.
    pub fn for_each(
        &mut self,
        table: Table<'_>,
        mut visit: impl for<'i> FnMut(&mut Frame<'i>, Value<'i>, Value<'i>) -> Result<()>,
    ) -> Result<()> {
        self.scope(|lua| {
            lua.reserve(2)?;
            lua.hold(Value::Nil)?;
            // SAFETY: the top of the stack is nil, or the key that `lua_next` left there.
            while unsafe { ffi::lua_next(lua.state, table.0.0) } != 0 {
                lua.scope(|lua| {
                    let (key, value) = (lua.read(lua.top), lua.adopt());
                    visit(lua, key, value)
                })?;
            }
            Ok(())
        })
    }

    #[inline]
    pub fn metatable(&mut self, value: Value<'_>) -> Result<Option<Table<'s>>> {
        let slot = match value {
            Value::Table(table) => table.0.0,
            _ => self.hold(value).map(|_| self.top)?,
        };
        self.reserve(1)?;
        // SAFETY: there is room, and the slot is valid.
        let found = unsafe { ffi::lua_getmetatable(self.state, slot) } != 0;
        Ok(if found { self.adopt().as_table() } else { None })
    }

    pub fn set_metatable(&mut self, table: Table<'_>, metatable: Table<'_>) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room, and both are tables.
        unsafe {
            self.push(metatable.into());
            ffi::lua_setmetatable(self.state, table.0.0);
        }
        Ok(())
    }

    pub fn anchor(&mut self, value: Value<'_>) -> Result<Anchor> {
        self.reserve(2)?;
        // SAFETY: there is room.
        unsafe {
            self.push(value);
            Ok(Anchor(ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX)))
        }
    }

    pub fn set_anchored(&mut self, anchor: Anchor, value: Value<'_>) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe {
            self.push(value);
            ffi::lua_rawseti_(self.state, ffi::LUA_REGISTRYINDEX, anchor.0);
        }
        Ok(())
    }

    #[inline]
    pub fn anchored(&mut self, anchor: Anchor) -> Result<Value<'s>> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, anchor.0) };
        Ok(self.adopt())
    }

    #[inline]
    pub fn anchored_table(&mut self, anchor: Anchor) -> Result<Table<'s>> {
        Ok(self.anchored(anchor)?.as_table().expect("this anchor holds a table"))
    }

    pub fn release(&mut self, anchor: Anchor) {
        if self.reserve(1).is_ok() {
            // SAFETY: there is room.
            unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, anchor.0) };
        }
    }

    /// A number, or a string that Lua takes for one.
    #[inline]
    pub fn number_in(&mut self, value: Value<'_>) -> Result<Option<f64>> {
        match value {
            Value::Number(number) => Ok(Some(number)),
            Value::String(_) => self.scope(|lua| {
                lua.hold(value)?;
                // SAFETY: the slot was just filled.
                unsafe {
                    let is_number = ffi::lua_isnumber(lua.state, lua.top) != 0;
                    Ok(is_number.then(|| ffi::lua_tonumber(lua.state, lua.top)))
                }
            }),
            _ => Ok(None),
        }
    }

    /// A string, or a number as Lua prints it.
    #[inline]
    pub fn text_in(&mut self, value: Value<'s>) -> Result<Option<Text<'s>>> {
        match value {
            Value::String(text) => Ok(Some(text)),
            Value::Number(_) => self.hold(value).map(|_| Some(self.read_text(self.top))),
            _ => Ok(None),
        }
    }

    /// Gives the value a slot of this frame.
    #[inline(always)]
    pub(super) fn hold(&mut self, value: Value<'_>) -> Result<Value<'s>> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { self.push(value) };
        Ok(self.adopt())
    }

    /// # Safety
    /// There is room. The caller pops the value or counts it in `top`.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, value: Value<'_>) {
        // SAFETY: the caller's promise. A slot is valid for as long as it can be named.
        unsafe {
            match value {
                Value::Nil => ffi::lua_pushnil(self.state),
                Value::Boolean(flag) => ffi::lua_pushboolean(self.state, flag.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut()),
                Value::String(Text { bytes, slot: None }) => {
                    let start = if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() };
                    ffi::lua_pushlstring_(self.state, start, bytes.len());
                }
                Value::String(Text { slot: Some(slot), .. })
                | Value::Table(Table(slot))
                | Value::Function(slot)
                | Value::Thread(slot) => ffi::lua_pushvalue(self.state, slot.0),
            }
        }
    }

    /// Counts the value that Lua has just pushed.
    #[inline(always)]
    pub(super) fn adopt(&mut self) -> Value<'s> {
        self.top += 1;
        self.read(self.top)
    }

    #[inline(always)]
    fn read(&self, index: c_int) -> Value<'s> {
        let slot = Slot(index, PhantomData);
        // SAFETY: callers pass a position on the stack.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TSTRING => Value::String(self.read_text(index)),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TTABLE => Value::Table(Table(slot)),
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TFUNCTION => Value::Function(slot),
                ffi::LUA_TTHREAD => Value::Thread(slot),
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                _ => Value::Nil,
            }
        }
    }

    /// The slot holds a string, or a number that then becomes one.
    #[inline(always)]
    fn read_text(&self, index: c_int) -> Text<'s> {
        let mut len = 0;
        // SAFETY: Lua never moves a string, and the slot keeps this one alive.
        let bytes = unsafe {
            let start = ffi::lua_tolstring(self.state, index, &raw mut len);
            slice::from_raw_parts(start.cast(), len)
        };
        Text { bytes, slot: Some(Slot(index, PhantomData)) }
    }

    #[inline(always)]
    pub(super) fn reserve(&mut self, slots: c_int) -> Result<()> {
        if self.room - self.top >= slots { Ok(()) } else { self.grow(slots) }
    }

    #[cold]
    fn grow(&mut self, slots: c_int) -> Result<()> {
        // SAFETY: it reports failure without raising.
        if unsafe { ffi::lua_checkstack(self.state, slots) } == 0 {
            return Err(Fault::new("stack overflow"));
        }
        self.room = self.top + slots;
        Ok(())
    }

    #[inline(always)]
    fn check_memory(&self) -> Result<()> {
        let fits = self.control.used_bytes.get() <= self.control.max_bytes.get();
        if fits { Ok(()) } else { Err(Fault::out_of_memory()) }
    }
}
