//! The tokens of a statement.

use std::borrow::Cow;

use crate::error::{Error, Result, invalid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a str),
    /// In double quotes.
    QuotedName(Cow<'a, str>),
    /// In single quotes.
    Text(Cow<'a, str>),
    Number(&'a str),
    Symbol(&'a str),
    End,
}

/// The longer come first.
const SYMBOLS: [&str; 23] = [
    "<<", ">>", "<=", ">=", "<>", "!=", "=", "<", ">", "(", ")", "[", "]", "{", "}", ",", ".", ":",
    "*", "+", "-", "?", ";",
];

pub fn malformed(why: impl std::fmt::Display) -> Error {
    invalid!("Statement wasn't well formed, can't be processed: {why}")
}

/// The last is always [`Token::End`].
pub fn tokens(statement: &str) -> Result<Vec<Token<'_>>> {
    let (mut rest, mut tokens) = (statement, Vec::new());
    loop {
        rest = skip_blanks(rest)?;
        let (token, length) = match *rest.as_bytes() {
            [] => break,
            [b'\'', ..] => quoted(rest).map(|(text, length)| (Token::Text(text), length))?,
            [b'"', ..] => quoted(rest).map(|(name, length)| (Token::QuotedName(name), length))?,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let length = number_length(rest.as_bytes());
                (Token::Number(&rest[..length]), length)
            }
            [first, ..] if is_word_byte(first) => {
                let length = rest.bytes().take_while(|&byte| is_word_byte(byte)).count();
                (Token::Word(&rest[..length]), length)
            }
            _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
                Some(symbol) => (Token::Symbol(symbol), symbol.len()),
                None => {
                    let character = &rest[..rest.ceil_char_boundary(1)];
                    return Err(malformed(format_args!("Unexpected character {character}")));
                }
            },
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    tokens.push(Token::End);
    Ok(tokens)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

/// Skips white space and comments.
fn skip_blanks(mut rest: &str) -> Result<&str> {
    loop {
        rest = rest.trim_start();
        if let Some(comment) = rest.strip_prefix("--") {
            rest = comment.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or_else(|| malformed("Unterminated comment"))?.1;
        } else {
            return Ok(rest);
        }
    }
}

/// What is between the quote that `rest` starts with and its pair. A doubled quote stands for one.
fn quoted(rest: &str) -> Result<(Cow<'_, str>, usize)> {
    let (quote, mut end, mut doubled) = (&rest[..1], 1, false);
    loop {
        end += rest[end..].find(quote).ok_or_else(|| malformed("Unterminated quotation"))? + 1;
        if !rest[end..].starts_with(quote) {
            let inside = &rest[1..end - 1];
            let text = if doubled {
                inside.replace(&quote.repeat(2), quote).into()
            } else {
                inside.into()
            };
            return Ok((text, end));
        }
        (end, doubled) = (end + 1, true);
    }
}

fn number_length(text: &[u8]) -> usize {
    let digits_end =
        |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits_end(0);
    if text.get(end) == Some(&b'.') {
        end = digits_end(end + 1);
    }
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            digits_end(end + 2)
        }
        _ => end,
    }
}
