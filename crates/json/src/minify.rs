//! A short cut from a client's text to the text that is stored.
//!
//! Most documents differ from what their tree would print only in white space. One pass proves
//! that, without building the tree. Whatever it cannot vouch for, valid or not, goes to the parser.

use collections::same_member;
use smallvec::SmallVec;

use crate::MAX_DEPTH;

/// A double keeps this many decimal digits, so it prints them back unchanged.
const EXACT_DIGITS: usize = 15;
/// Any integer of this many digits fits 64 bits.
const INTEGER_DIGITS: usize = 18;

type Text = SmallVec<[u8; 1024]>;

/// Lends `text` without its white space, if that is exactly what its tree would print. Takes time
/// quadratic in the size of an object, so it is for short texts.
pub(crate) fn minified<R>(text: &[u8], read: impl FnOnce(&[u8]) -> R) -> Option<R> {
    str::from_utf8(text).ok()?;
    let mut scanner = Scanner { text, at: 0, copied: 0, kept: Text::new(), names: SmallVec::new() };
    scanner.value(MAX_DEPTH)?;
    if scanner.peek().is_some() {
        return None;
    }
    if scanner.copied == 0 {
        return Some(read(text));
    }
    scanner.kept.extend_from_slice(&text[scanner.copied..]);
    Some(read(&scanner.kept))
}

/// How many bytes at the start a string holds as they are, with no escape.
#[inline]
pub(crate) fn plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest byte that is marked is the first below the bound. Those above it may be wrong.
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = bytes.as_chunks::<8>();
    for (at, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let marks = (below(word, b' ') | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
        if marks != 0 {
            return 8 * at + marks.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(byte, ..b' ' | b'"' | b'\\');
    8 * words.len() + rest.iter().take_while(is_plain).count()
}

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// The text up to here is in `kept`, less its white space.
    copied: usize,
    kept: Text,
    /// Those of the objects that are open.
    names: SmallVec<[&'a [u8]; 32]>,
}

impl<'a> Scanner<'a> {
    fn value(&mut self, levels_left: usize) -> Option<()> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' => self.object(levels_left.checked_sub(1)?),
            b'[' => {
                let levels_left = levels_left.checked_sub(1)?;
                self.items(b']', |scanner| scanner.value(levels_left))
            }
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number(),
        }
    }

    fn object(&mut self, levels_left: usize) -> Option<()> {
        let first = self.names.len();
        self.items(b'}', |scanner| {
            scanner.peek().filter(|&byte| byte == b'"')?;
            let name = scanner.string()?;
            let repeats = |other: &&[u8]| same_member(other, name);
            if scanner.names[first..].iter().any(repeats) || scanner.next()? != b':' {
                return None;
            }
            scanner.names.push(name);
            scanner.value(levels_left)
        })?;
        self.names.truncate(first);
        Some(())
    }

    /// Reads from an opening bracket to its `close`.
    #[inline(always)]
    fn items(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.at += 1;
        if self.peek()? == close {
            return self.next().map(drop);
        }
        loop {
            item(self)?;
            match self.next()? {
                b',' => {}
                other => return (other == close).then_some(()),
            }
        }
    }

    /// Only the escapes that the printer uses pass, so equal strings are spelled alike.
    #[inline(always)]
    fn string(&mut self) -> Option<&'a [u8]> {
        let start = self.at + 1;
        let mut end = start;
        loop {
            end += plain_len(&self.text[end..]);
            match self.text[end..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => end += 2,
                _ => return None,
            }
        }
        self.at = end + 1;
        Some(&self.text[start..end])
    }

    /// An exponent is left unread, and so fails whatever is read next.
    fn number(&mut self) -> Option<()> {
        let is_negative = self.word(b"-").is_some();
        let whole = self.digits();
        let fraction = self.word(b".").map(|()| self.digits());
        let prints_alike = match (whole, fraction) {
            ([] | [b'0', _, ..], _) | (_, Some([] | [_, .., b'0'])) => false,
            (b"0", None) => !is_negative,
            (_, None) => whole.len() <= INTEGER_DIGITS,
            // So small a number may be printed with an exponent.
            (b"0", Some([b'0', b'0', b'0', b'0', ..])) => false,
            (_, Some(fraction)) => whole.len() + fraction.len() <= EXACT_DIGITS,
        };
        prints_alike.then_some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let len = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += len;
        &rest[..len]
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.text[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        match *self.text.get(self.at)? {
            ..=b' ' => self.skip_space(),
            byte => Some(byte),
        }
    }

    fn skip_space(&mut self) -> Option<u8> {
        self.kept.extend_from_slice(&self.text[self.copied..self.at]);
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.text.get(self.at) {
            self.at += 1;
        }
        self.copied = self.at;
        self.text.get(self.at).copied()
    }
}
