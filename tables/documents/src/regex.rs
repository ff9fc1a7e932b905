//! Regular expressions in PCRE's syntax that cannot stall the server.
//!
//! Most patterns run on an automaton, in time linear in the text. Back-references and look-around
//! need backtracking, which gets a budget and fails with an error when that is spent.

use std::sync::Arc;

use fancy_regex::{Captures, RegexBuilder};

use crate::{Error, Result, code, fail};

const MAX_PATTERN_BYTES: usize = 32_764;
const MAX_BACKTRACKS: usize = 1_000_000;
const MAX_AUTOMATON_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Regex(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    pattern: String,
    options: String,
    engine: fancy_regex::Regex,
    /// PCRE's `$` also matches before a final newline. Saying so takes look-ahead, so this slower
    /// twin is used only on texts that end in one.
    before_newline: Option<fancy_regex::Regex>,
}

impl Regex {
    pub(crate) fn new(pattern: &str, options: &str) -> Result<Regex> {
        if pattern.contains('\0') || options.contains('\0') {
            fail!(code::BAD_VALUE, "Regular expression cannot contain an embedded null byte");
        }
        if let Some(flag) = options.chars().find(|&flag| !"imsux".contains(flag)) {
            fail!(51108, "invalid flag in regex options: {flag}");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            fail!(
                51091,
                "Regular expression is invalid: pattern is over {MAX_PATTERN_BYTES} bytes"
            );
        }
        let build = |pattern: &str| {
            RegexBuilder::new(pattern)
                .case_insensitive(options.contains('i'))
                .multi_line(options.contains('m'))
                .dot_matches_new_line(options.contains('s'))
                .ignore_whitespace(options.contains('x'))
                .backtrack_limit(MAX_BACKTRACKS)
                .delegate_size_limit(MAX_AUTOMATON_BYTES)
                .build()
                .map_err(|error| {
                    Error::new(51091, format!("Regular expression is invalid: {error}"))
                })
        };
        let (plain, twin) = (translate(pattern, "$"), translate(pattern, r"(?:$|(?=\n\z))"));
        Ok(Regex(Arc::new(Compiled {
            pattern: pattern.into(),
            options: options.into(),
            engine: build(&plain)?,
            before_newline: if plain == twin { None } else { build(&twin).ok() },
        })))
    }

    pub fn pattern(&self) -> &str {
        &self.0.pattern
    }

    pub fn options(&self) -> &str {
        &self.0.options
    }

    /// Text that every match starts with, which lets an index narrow the search.
    pub fn literal_prefix(&self) -> Option<String> {
        let (pattern, options) = (self.pattern(), self.options());
        if options.contains(['i', 'x']) || pattern.contains('|') {
            return None;
        }
        let at_line_start = pattern.strip_prefix('^').filter(|_| !options.contains('m'));
        let mut rest = at_line_start.or(pattern.strip_prefix(r"\A"))?.chars();
        let mut prefix = String::new();
        while let Some(next) = rest.next() {
            match next {
                '\\' => match rest.next() {
                    Some(escaped) if escaped.is_ascii_punctuation() => prefix.push(escaped),
                    _ => break,
                },
                '*' | '?' | '{' => {
                    prefix.pop();
                    break;
                }
                '^' | '$' | '.' | '[' | '(' | ')' | '+' => break,
                literal => prefix.push(literal),
            }
        }
        Some(prefix).filter(|prefix| !prefix.is_empty())
    }

    fn engine(&self, text: &str) -> &fancy_regex::Regex {
        self.0.before_newline.as_ref().filter(|_| text.ends_with('\n')).unwrap_or(&self.0.engine)
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool> {
        self.engine(text).is_match(text).map_err(gave_up)
    }

    /// Successive matches. As in PCRE, an empty one may directly follow another.
    pub(crate) fn captures<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<Captures<'t, str>>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let input = fancy_regex::RegexInput::new(text).from_pos(next.take()?);
            let found = self.engine(text).captures_input(input).map_err(gave_up).transpose()?;
            if let Some(whole) = found.as_ref().ok().and_then(|captures| captures.get(0)) {
                let step = usize::from(whole.range().is_empty());
                next =
                    Some(text.ceil_char_boundary(whole.end() + step)).filter(|&at| at < text.len());
            }
            Some(found)
        })
    }
}

fn gave_up(error: fancy_regex::Error) -> Error {
    Error::new(51156, format!("Error occurred while executing the regular expression: {error}"))
}

/// Rewrites what PCRE reads otherwise than the engine does: classes such as `\d` are ASCII,
/// `\Q…\E` quotes, and brackets do not nest.
fn translate(pattern: &str, dollar: &str) -> String {
    let pattern =
        pattern.strip_prefix("(*UTF8)").or(pattern.strip_prefix("(*UTF)")).unwrap_or(pattern);
    let (mut rest, is_unicode) =
        pattern.strip_prefix("(*UCP)").map_or((pattern, false), |rest| (rest, true));
    let mut out = String::with_capacity(rest.len());
    let mut class_start = None;
    let take =
        |rest: &mut &str| rest.chars().next().inspect(|next| *rest = &rest[next.len_utf8()..]);
    while let Some(next) = take(&mut rest) {
        match (next, class_start) {
            ('\\', _) => match take(&mut rest) {
                Some('Q') => {
                    let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                    out += &fancy_regex::escape(quoted);
                    rest = after;
                }
                Some(escape) => match ascii_class(escape).filter(|_| !is_unicode) {
                    Some(class) => out += class,
                    None if matches!(escape, '<' | '>') => out.push(escape),
                    None if escape == '0' => out += r"\x00",
                    None => out.extend(['\\', escape]),
                },
                None => out.push('\\'),
            },
            ('[', None) => {
                out.push('[');
                if let Some(after) = rest.strip_prefix('^') {
                    out.push('^');
                    rest = after;
                }
                class_start = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~' | '#' | ' ', Some(_)) => {
                out += &format!(r"\x{:02x}", next as u8)
            }
            ('$', None) => out += dollar,
            _ => out.push(next),
        }
    }
    out
}

fn ascii_class(escape: char) -> Option<&'static str> {
    Some(match escape {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t-\r\x20]",
        'S' => r"[^\t-\r\x20]",
        'h' => r"[\t\p{Zs}]",
        'H' => r"[^\t\p{Zs}]",
        _ => return None,
    })
}
