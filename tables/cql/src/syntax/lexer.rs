//! Divides a statement into tokens, and drops spaces and comments.

use super::ast::LiteralKind;
use crate::error::{Error, Result};
use crate::types::duration::Duration;

/// A token takes far more memory than its text, so their number is bounded as well as the text.
const MAX_TOKENS: usize = 500_000;
/// Those of two characters come first.
const SYMBOLS: [&str; 25] = [
    "<=", ">=", "!=", "+=", "-=", "..", "(", ")", "[", "]", "{", "}", "<", ">", "=", ",", ";", ":",
    ".", "?", "+", "-", "*", "/", "%",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    Literal(LiteralKind),
    Symbol,
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    /// As it was written, with any quotes.
    pub text: &'a str,
    pub offset: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword, in any letter case, or the given symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    /// What a name, string or other literal stands for.
    pub fn value(&self) -> String {
        let inside = |quote_len| &self.text[quote_len..self.text.len() - quote_len];
        match self.kind {
            Kind::Word => self.text.to_ascii_lowercase(),
            Kind::QuotedName => inside(1).replace("\"\"", "\""),
            Kind::Literal(LiteralKind::String) if self.text.starts_with('$') => inside(2).into(),
            Kind::Literal(LiteralKind::String) => inside(1).replace("''", "'"),
            _ => self.text.into(),
        }
    }
}

pub fn error_at(source: &str, offset: usize, message: &str) -> Error {
    let before = &source[..offset];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count();
    Error::Syntax(format!("line {line}:{column} {message}"))
}

/// The last token is always [`Kind::End`].
pub fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::with_capacity(32);
    let mut rest = source;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\u{feff}');
        let offset = source.len() - rest.len();
        let fail = |message: &str| error_at(source, offset, message);
        if rest.starts_with("--") || rest.starts_with("//") {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or_else(|| fail("a comment is never closed"))?.1;
        } else if tokens.len() == MAX_TOKENS {
            return Err(fail(&format!("a statement may have at most {MAX_TOKENS} tokens")));
        } else {
            let (kind, len) = first_token(rest).map_err(|message| fail(&message))?;
            tokens.push(Token { kind, text: &rest[..len], offset });
            if kind == Kind::End {
                return Ok(tokens);
            }
            rest = &rest[len..];
        }
    }
}

fn first_token(text: &str) -> Result<(Kind, usize), String> {
    let literal = |kind, len| Ok((Kind::Literal(kind), len));
    let Some(first) = text.chars().next() else { return Ok((Kind::End, 0)) };
    match first {
        '\'' => literal(LiteralKind::String, quoted_len(text).ok_or("a string is never closed")?),
        '"' => match quoted_len(text).ok_or("a quoted name is never closed")? {
            2 => Err("a quoted name is empty".into()),
            len => Ok((Kind::QuotedName, len)),
        },
        '$' if text.starts_with("$$") => literal(
            LiteralKind::String,
            text[2..].find("$$").ok_or("a string is never closed")? + 4,
        ),
        _ if has_shape(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") => {
            literal(LiteralKind::Uuid, 36)
        }
        'P' if has_shape(&text[1..], "xxxx-xx-xxTxx:xx:xx") => literal(LiteralKind::Duration, 20),
        '0' if text[1..].starts_with(['x', 'X']) => {
            literal(LiteralKind::Hex, 2 + span(&text[2..], |c| c.is_ascii_hexdigit()))
        }
        '0'..='9' => Ok(number(text)),
        'a'..='z' | 'A'..='Z' => {
            Ok((Kind::Word, span(text, |c| c.is_ascii_alphanumeric() || c == '_')))
        }
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Kind::Symbol, symbol.len())),
            None => Err(format!("no viable alternative at character '{first}'")),
        },
    }
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// Whether `text` starts like `shape`, in which `x` is any hexadecimal digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| {
        if wanted == b'x' { byte.is_ascii_hexdigit() } else { byte == wanted }
    };
    text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// Up to the closing quote. Inside, the quote stands for itself when it is doubled.
fn quoted_len(text: &str) -> Option<usize> {
    let quote = text.chars().next()?;
    let mut len = 0;
    while text[len..].starts_with(quote) {
        len += text[len + 1..].find(quote)? + 2;
    }
    Some(len)
}

fn number(text: &str) -> (Kind, usize) {
    let digits = |from: usize| span(&text[from..], |c| c.is_ascii_digit());
    let whole = digits(0);
    let word = span(text, |c| c.is_ascii_alphanumeric() || c == 'µ');
    if word > whole && Duration::parse(&text[..word]).is_some() {
        return (Kind::Literal(LiteralKind::Duration), word);
    }
    let mut len = whole;
    // Two dots make a range, as in `scores[1..3]`.
    if text[len..].starts_with('.') && !text[len..].starts_with("..") {
        len += 1 + digits(len + 1);
    }
    if text[len..].starts_with(['e', 'E']) {
        let exponent = len + 1 + usize::from(text[len + 1..].starts_with(['+', '-']));
        if digits(exponent) > 0 {
            len = exponent + digits(exponent);
        }
    }
    (Kind::Literal(if len == whole { LiteralKind::Integer } else { LiteralKind::Float }), len)
}
