//! The syntax of redis.conf: a directive on each line, as words in Redis's quoting.

use resp::{UnbalancedQuotes, quote, split_words};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// One line of a file, without its ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a [u8],
}

/// A name and its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive<'a> {
    /// In lower case.
    pub name: String,
    pub values: Vec<Vec<u8>>,
    /// The comment that ends the line, from its `#`; or nothing.
    pub comment: &'a [u8],
}

/// Splits a file at LF, CRLF and CR, and drops a byte order mark.
pub fn lines(file: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let file = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    file.split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
        .zip(1..)
        .map(|(text, number)| Line { number, text })
}

/// The line ending to use when `file` is written again.
pub fn line_ending(file: &[u8]) -> &'static [u8] {
    if file.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" }
}

impl<'a> Line<'a> {
    /// What the line says, unless it is blank or a comment.
    ///
    /// After the first value, a word that starts with `#` opens a comment. Where `takes_hashes`
    /// holds for the name (a password, an ACL rule), only a `#` that stands alone does.
    pub fn directive(
        self,
        takes_hashes: impl FnOnce(&str) -> bool,
    ) -> Result<Option<Directive<'a>>, UnbalancedQuotes> {
        let text = self.text.trim_ascii();
        let first_word = text.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        if matches!(first_word, [] | [b'#', ..]) {
            return Ok(None);
        }
        let lower = |word: &[u8]| String::from_utf8_lossy(word).to_ascii_lowercase();
        let (text, comment) = text.split_at(comment_start(text, takes_hashes(&lower(first_word))));
        let mut words = split_words(text)?.into_iter();
        Ok(words.next().map(|name| Directive {
            name: lower(&name),
            values: words.collect(),
            comment,
        }))
    }
}

fn comment_start(text: &[u8], takes_hashes: bool) -> usize {
    let (mut words, mut open_quote, mut at) = (0, None, 0);
    while let Some(&byte) = text.get(at) {
        let next = text.get(at + 1);
        match (open_quote, byte) {
            (Some(b'"'), b'\\') => at += 1,
            (Some(_), b'\\') if next == Some(&b'\'') => at += 1,
            (Some(quote), _) => open_quote = (byte != quote).then_some(quote),
            (None, _) => {
                let starts_word =
                    !byte.is_ascii_whitespace() && (at == 0 || text[at - 1].is_ascii_whitespace());
                let stands_alone = next.is_none_or(u8::is_ascii_whitespace);
                if starts_word && byte == b'#' && words >= 2 && (stands_alone || !takes_hashes) {
                    return at;
                }
                words += usize::from(starts_word);
                open_quote = matches!(byte, b'"' | b'\'').then_some(byte);
            }
        }
        at += 1;
    }
    text.len()
}

/// A directive as a line that reads back the same, with quotes only where they are needed.
pub fn format_directive(name: &str, values: &[Vec<u8>]) -> Vec<u8> {
    let mut line = name.as_bytes().to_vec();
    for value in values {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'');
        line.push(b' ');
        if matches!(value[..], [] | [b'#', ..]) || !value.iter().all(is_plain) {
            line.extend(quote(value).bytes());
        } else {
            line.extend(value);
        }
    }
    line
}
