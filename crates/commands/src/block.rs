//! How a command says that it must wait.
//!
//! A blocking handler that finds nothing returns a [`Block`]. The server then runs the same handler
//! again whenever one of the keys changes, until it answers or the time is up. Where waiting is not
//! allowed, as in a transaction or a script, the server answers at once with nothing.

use collections::Kind;
use resp::{Replied, Reply, parse_i64};

use crate::CommandError;
use crate::long_double::LongDouble;

#[derive(Debug)]
pub struct Block {
    pub keys: Vec<Vec<u8>>,
    /// A key of another kind does not wake the command.
    pub kind: Kind,
    /// Only the first block's timeout counts.
    pub timeout: Timeout,
    /// The answer where waiting is not allowed. After a timeout it is always the null array.
    pub nothing: Nothing,
    /// It also runs again when its key goes or changes kind, to answer with an error.
    pub needs_key: bool,
    /// What to run instead of the original arguments: XREAD's `$` must become the ID that it meant.
    pub args: Option<Vec<Vec<u8>>>,
    /// It also runs again at this Unix time in milliseconds, though no key changed.
    pub retry_at: Option<i64>,
    /// See [`keyspace::Waiter::takes_turns`].
    pub takes_turns: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Nothing {
    Null,
    NullArray,
}

impl Nothing {
    pub fn write(self, reply: &mut Reply) -> Replied {
        match self {
            Self::Null => reply.null(),
            Self::NullArray => reply.null_array(),
        }
    }
}

impl Block {
    pub fn on(keys: &[&[u8]], kind: Kind, timeout: Timeout) -> Self {
        Self {
            keys: keys.iter().map(|key| key.to_vec()).collect(),
            kind,
            timeout,
            nothing: Nothing::NullArray,
            needs_key: false,
            args: None,
            retry_at: None,
            takes_turns: false,
        }
    }

    /// For a handler that keeps its own time, and runs again at any change to the key or at `at`.
    pub fn until_retry(key: &[u8], at: i64) -> Self {
        Self {
            needs_key: true,
            retry_at: Some(at),
            ..Self::on(&[key], Kind::String, Timeout(None))
        }
    }

    /// For a command that another thread will answer.
    pub fn on_server() -> Self {
        Self::on(&[], Kind::String, Timeout(None))
    }
}

impl From<Block> for CommandError {
    fn from(block: Block) -> Self {
        Self::Blocked(Box::new(block))
    }
}

/// When waiting ends, as Unix time in milliseconds; or never.
#[derive(Clone, Copy, Debug)]
pub struct Timeout(pub Option<i64>);

impl Timeout {
    const OUT_OF_RANGE: CommandError = CommandError::fixed("ERR timeout is out of range");

    pub fn from_seconds(arg: &[u8], now: i64) -> Result<Self, CommandError> {
        let not_a_float = CommandError::fixed("ERR timeout is not a float or out of range");
        let whole = parse_i64(arg).and_then(|seconds| seconds.checked_mul(1000));
        let millis = whole.or_else(|| Some(LongDouble::parse(arg)?.thousandths()));
        Self::after(millis.ok_or(not_a_float)?, now)
    }

    pub fn from_millis(arg: &[u8], now: i64) -> Result<Self, CommandError> {
        let not_an_integer = CommandError::fixed("ERR timeout is not an integer or out of range");
        Self::after(parse_i64(arg).ok_or(not_an_integer)?, now)
    }

    fn after(millis: i64, now: i64) -> Result<Self, CommandError> {
        match millis {
            ..0 => Err(CommandError::fixed("ERR timeout is negative")),
            0 => Ok(Self(None)),
            _ => now.checked_add(millis).map(|at| Self(Some(at))).ok_or(Self::OUT_OF_RANGE),
        }
    }
}
