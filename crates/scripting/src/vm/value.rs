//! Lua's values as Rust sees them. The lifetime is that of the stack slots that keep them alive.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Deref;

#[derive(Clone, Copy)]
pub enum Value<'s> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(Text<'s>),
    Table(Table<'s>),
    Function(Slot<'s>),
    Thread(Slot<'s>),
    /// `cjson.null`, the only userdata that a script can reach.
    Null,
}

/// A position on the stack, which holds its value for the lifetime.
#[derive(Clone, Copy)]
pub struct Slot<'s>(pub(super) c_int, pub(super) PhantomData<&'s ()>);

#[derive(Clone, Copy)]
pub struct Table<'s>(pub(super) Slot<'s>);

#[derive(Clone, Copy)]
pub struct Text<'s> {
    pub(super) bytes: &'s [u8],
    /// Rust's own bytes have none, and are copied when Lua needs them.
    pub(super) slot: Option<Slot<'s>>,
}

/// Keeps a value alive between scripts, until it is given to [`super::Frame::release`].
#[derive(Clone, Copy)]
pub struct Anchor(pub(super) c_int);

impl Anchor {
    /// One of a few places that are known without being passed around. They lie below all that
    /// `luaL_ref` gives, which is -1 for nil.
    pub const fn well_known(number: u8) -> Self {
        Self(mlua_sys::LUA_NOREF - 1 - number as c_int)
    }
}

impl<'s> Value<'s> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table(_) => "table",
            Self::Function(_) => "function",
            Self::Thread(_) => "thread",
            Self::Null => "userdata",
        }
    }

    pub fn is_nil(self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn is_true(self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }

    pub fn as_table(self) -> Option<Table<'s>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Only a string, without converting a number.
    pub fn as_bytes(self) -> Option<&'s [u8]> {
        if let Self::String(text) = self { Some(text.bytes) } else { None }
    }
}

impl<'s> Text<'s> {
    pub fn bytes(self) -> &'s [u8] {
        self.bytes
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl<'s> From<&'s [u8]> for Value<'s> {
    #[inline]
    fn from(bytes: &'s [u8]) -> Self {
        Self::String(Text { bytes, slot: None })
    }
}

impl<'s> From<&'s str> for Value<'s> {
    #[inline]
    fn from(text: &'s str) -> Self {
        text.as_bytes().into()
    }
}

impl<'s> From<Table<'s>> for Value<'s> {
    #[inline]
    fn from(table: Table<'s>) -> Self {
        Self::Table(table)
    }
}

impl From<f64> for Value<'_> {
    #[inline]
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<i32> for Value<'_> {
    #[inline]
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl From<bool> for Value<'_> {
    #[inline]
    fn from(flag: bool) -> Self {
        Self::Boolean(flag)
    }
}
