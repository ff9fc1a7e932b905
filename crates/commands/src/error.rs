//! Why a command was refused. Clients match on these texts, so each is spelled once.

use std::borrow::Cow;

use keyspace::{Contended, WrongType};

use crate::Block;

/// Errors that one family alone gives are constants in its module, made with
/// [`CommandError::fixed`].
#[derive(Debug)]
pub enum CommandError {
    /// The whole message, from its code on.
    Refused(Cow<'static, [u8]>),
    /// Not a failure: the command has nothing to answer with yet.
    Blocked(Box<Block>),
    /// Not a failure either: nothing was done, and the server runs the command again shortly.
    Retry,
}

impl CommandError {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_AN_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_A_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::fixed("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::fixed("ERR increment or decrement would overflow");
    pub const BAD_PAYLOAD: Self = Self::fixed("ERR DUMP payload version or checksum are wrong");
    pub const LOADING: Self = Self::fixed("LOADING Redis is loading the dataset in memory");
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub const DB_OUT_OF_RANGE: Self = Self::fixed("ERR DB index is out of range");
    pub const STRING_TOO_LONG: Self =
        Self::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    /// For a handler that finds [`resp::Reply::is_full`].
    pub const REPLY_TOO_LARGE: Self =
        Self::fixed("ERR the reply would be larger than the client's output buffer may be");

    pub const fn fixed(message: &'static str) -> Self {
        Self::Refused(Cow::Borrowed(message.as_bytes()))
    }

    /// A message that is put together, from a `String` or from bytes. As in Redis, it loses the
    /// line breaks that a quoted argument leaves at its end.
    pub fn new(message: impl Into<Vec<u8>>) -> Self {
        let mut message = message.into();
        while message.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
        Self::Refused(Cow::Owned(message))
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    pub fn invalid_expire_time(command: &str) -> Self {
        Self::new(format!("ERR invalid expire time in '{command}' command"))
    }

    /// For a known subcommand with arguments that make no sense.
    pub fn subcommand_syntax(args: &[&[u8]]) -> Self {
        let name = &args[1][..args[1].len().min(128)];
        let container = args[0].to_ascii_uppercase();
        let start = b"ERR unknown subcommand or wrong number of arguments for '";
        Self::new([start, name, b"'. Try ", &container, b" HELP."].concat())
    }
}

impl From<Contended> for CommandError {
    fn from(_: Contended) -> Self {
        Self::Retry
    }
}

impl From<WrongType> for CommandError {
    #[inline]
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}
