//! The quoting that inline requests, redis.conf and redis-cli share.

use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at spaces. Double quotes allow escapes such as `\n` and `\x00`; single quotes
/// allow only `\'`.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let is_end = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b'"' | b'\'');
        let (bare, after) = rest.split_at(rest.iter().position(is_end).unwrap_or(rest.len()));
        let mut word = bare.to_vec();
        rest = match after {
            [quote @ (b'"' | b'\''), quoted @ ..] => read_quoted(*quote, quoted, &mut word)?,
            _ => after,
        };
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

/// Returns what follows the closing quote.
fn read_quoted<'a>(
    quote: u8,
    mut rest: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, used) = match (quote, rest) {
            (_, []) => return Err(UnbalancedQuotes),
            (_, [end, after @ ..]) if *end == quote => {
                let ends_word = after.first().is_none_or(u8::is_ascii_whitespace);
                return if ends_word { Ok(after) } else { Err(UnbalancedQuotes) };
            }
            (b'"', [b'\\', b'x', high, low, ..])
                if let Some((high, low)) = hex(high).zip(hex(low)) =>
            {
                (high << 4 | low, 4)
            }
            (b'"', [b'\\', name, ..]) => {
                (ESCAPES.iter().find(|pair| pair.0 == *name).map_or(*name, |pair| pair.1), 2)
            }
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, ..]) => (*byte, 1),
        };
        word.push(byte);
        rest = &rest[used..];
    }
}

/// The letter after a backslash, and the byte that it stands for.
const ESCAPES: [(u8, u8); 7] = [
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
    (b'a', 7),
    (b'b', 8),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// Any bytes as one printable, double-quoted word, which [`split_words`] reads back.
pub fn quote(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match ESCAPES.iter().find(|pair| pair.1 == byte) {
            Some(&(name, _)) => text.extend(['\\', name.into()]),
            None if matches!(byte, b' '..=b'~') => text.push(byte.into()),
            None => write!(text, "\\x{byte:02x}").expect("a String takes any write"),
        }
    }
    text + "\""
}
