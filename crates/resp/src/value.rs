//! Replies as a client reads them.

use memchr::memmem;

use crate::parse_i64;

/// Deeper replies are refused, so that decoding cannot overflow the stack.
const MAX_DEPTH: usize = 256;

/// One reply, with its wire type kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    Array(Vec<Value>),
    /// RESP2's `$-1`.
    NullBulk,
    /// RESP2's `*-1`.
    NullArray,
    Null,
    Boolean(bool),
    /// The text as sent, since its spelling is part of the answer.
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    /// Starts with its format, such as `txt:`.
    Verbatim(Vec<u8>),
    Map(Vec<(Value, Value)>),
    Set(Vec<Value>),
    Push(Vec<Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the reply has not all arrived")]
    Incomplete,
    #[error("the reply is not RESP")]
    Malformed,
    #[error("the reply nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

impl Value {
    /// Reads the reply at the start of `input`, and says how many bytes it took. Attributes are
    /// skipped.
    pub fn decode(input: &[u8]) -> Result<(Value, usize), DecodeError> {
        let mut rest = input;
        let value = decode(&mut rest, 0)?;
        Ok((value, input.len() - rest.len()))
    }

    /// The bytes of any kind of string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Simple(bytes) | Value::Bulk(bytes) | Value::Double(bytes) => Some(bytes),
            Value::Verbatim(bytes) => bytes.get(4..),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Value::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// The items of an array, set or push.
    pub fn as_items(&self) -> Option<&[Value]> {
        match self {
            Value::Array(items) | Value::Set(items) | Value::Push(items) => Some(items),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null | Value::NullBulk | Value::NullArray)
    }
}

fn decode(rest: &mut &[u8], depth: usize) -> Result<Value, DecodeError> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    let end = memmem::find(rest, b"\r\n").ok_or(DecodeError::Incomplete)?;
    let (kind, line) = rest[..end].split_first().ok_or(DecodeError::Malformed)?;
    *rest = &rest[end + 2..];
    let len =
        || parse_i64(line).and_then(|len| usize::try_from(len).ok()).ok_or(DecodeError::Malformed);
    Ok(match (kind, line) {
        (b'+', _) => Value::Simple(line.to_vec()),
        (b'-', _) => Value::Error(line.to_vec()),
        (b':', _) => Value::Integer(parse_i64(line).ok_or(DecodeError::Malformed)?),
        (b',', _) => Value::Double(line.to_vec()),
        (b'(', _) => Value::BigNumber(line.to_vec()),
        (b'_', b"") => Value::Null,
        (b'#', b"t" | b"f") => Value::Boolean(line == b"t"),
        (b'$', b"-1") => Value::NullBulk,
        (b'*', b"-1") => Value::NullArray,
        (b'$', _) => Value::Bulk(take_bytes(rest, len()?)?),
        (b'=', _) => Value::Verbatim(take_bytes(rest, len()?)?),
        (b'!', _) => Value::Error(take_bytes(rest, len()?)?),
        (b'*', _) => Value::Array(take_items(rest, len()?, depth)?),
        (b'~', _) => Value::Set(take_items(rest, len()?, depth)?),
        (b'>', _) => Value::Push(take_items(rest, len()?, depth)?),
        (b'%', _) => {
            let mut items = take_items(rest, len()? * 2, depth)?.into_iter();
            Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
        }
        (b'|', _) => {
            take_items(rest, len()? * 2, depth)?;
            decode(rest, depth + 1)?
        }
        _ => return Err(DecodeError::Malformed),
    })
}

fn take_bytes(rest: &mut &[u8], len: usize) -> Result<Vec<u8>, DecodeError> {
    let with_ending = rest.split_off(..len + 2).ok_or(DecodeError::Incomplete)?;
    Ok(with_ending.strip_suffix(b"\r\n").ok_or(DecodeError::Malformed)?.to_vec())
}

fn take_items(rest: &mut &[u8], len: usize, depth: usize) -> Result<Vec<Value>, DecodeError> {
    (0..len).map(|_| decode(rest, depth + 1)).collect()
}
