//! Regular expressions in PCRE's syntax that cannot stall the server.
//!
//! Most patterns run on an automaton, in time linear in the text. Back-references and look-around
//! need backtracking, which gets a budget and fails with an error when that is spent.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::{Error, Result, code, fail};

const MAX_PATTERN_BYTES: usize = 32_764;
const MAX_AUTOMATON_BYTES: usize = 4 << 20;
/// One step of backtracking can scan the whole text, so a longer text gets fewer steps.
const MAX_STEPS_TIMES_BYTES: usize = 1 << 30;
const SHORT_TEXT_BYTES: usize = 1 << 10;
/// Each is for texts four times as long as the one before.
const BUDGETS: usize = 8;

#[derive(Clone, Debug)]
pub struct Regex(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    pattern: String,
    options: String,
    /// `None` if the pattern needs backtracking.
    automaton: Option<regex::Regex>,
    backtrackers: [OnceLock<Result<fancy_regex::Regex>>; BUDGETS],
}

/// Where each group matched.
pub(crate) type Groups = Vec<Option<Range<usize>>>;

impl Regex {
    pub(crate) fn new(pattern: &str, options: &str) -> Result<Regex> {
        if pattern.contains('\0') || options.contains('\0') {
            fail!(code::BAD_VALUE, "Regular expression cannot contain an embedded null byte");
        }
        if let Some(flag) = options.chars().find(|&flag| !"imsux".contains(flag)) {
            fail!(51108, "invalid flag in regex options: {flag}");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            fail!(51091, "Regular expression is invalid: it is over {MAX_PATTERN_BYTES} bytes");
        }
        // The automaton would read a possessive quantifier as two plain ones.
        let is_possessive =
            ["++", "*+", "?+"].iter().any(|quantifier| pattern.contains(quantifier));
        let mut automaton =
            regex::RegexBuilder::new(&translate(pattern, options, Engine::Automaton));
        let automaton = automaton.size_limit(MAX_AUTOMATON_BYTES).build().ok();
        let regex = Regex(Arc::new(Compiled {
            pattern: pattern.into(),
            options: options.into(),
            automaton: automaton.filter(|_| !is_possessive),
            backtrackers: Default::default(),
        }));
        if regex.0.automaton.is_none() {
            regex.backtracker("")?;
        }
        Ok(regex)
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

    fn backtracker(&self, text: &str) -> Result<&fancy_regex::Regex> {
        let longest = |budget: usize| SHORT_TEXT_BYTES << (2 * budget);
        let budget =
            (0..BUDGETS).find(|&budget| text.len() <= longest(budget)).unwrap_or(BUDGETS - 1);
        let built = self.0.backtrackers[budget].get_or_init(|| {
            fancy_regex::RegexBuilder::new(&translate(
                self.pattern(),
                self.options(),
                Engine::Backtracker,
            ))
            .backtrack_limit(MAX_STEPS_TIMES_BYTES / longest(budget))
            .delegate_size_limit(MAX_AUTOMATON_BYTES)
            .build()
            .map_err(|error| Error::new(51091, format!("Regular expression is invalid: {error}")))
        });
        built.as_ref().map_err(Error::clone)
    }

    /// PCRE's `$` also matches before a final newline, which an automaton cannot look ahead for.
    fn before_final_newline<'t>(&self, text: &'t str) -> Option<&'t str> {
        text.strip_suffix('\n').filter(|_| self.pattern().contains('$'))
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool> {
        let Some(automaton) = &self.0.automaton else {
            return self.backtracker(text)?.is_match(text).map_err(gave_up);
        };
        Ok(automaton.is_match(text)
            || self.before_final_newline(text).is_some_and(|line| automaton.is_match(line)))
    }

    fn find_at(&self, text: &str, at: usize) -> Result<Option<Groups>> {
        let Some(automaton) = &self.0.automaton else {
            let input = fancy_regex::RegexInput::new(text).from_pos(at);
            let found = self.backtracker(text)?.captures_input(input).map_err(gave_up)?;
            return Ok(
                found.map(|groups| groups.iter().map(|group| Some(group?.range())).collect())
            );
        };
        let line = self.before_final_newline(text).filter(|line| at <= line.len());
        let found =
            [Some(text), line].into_iter().filter_map(|text| automaton.captures_at(text?, at));
        let first = found.min_by_key(|groups| groups.get(0).map(|whole| whole.start()));
        Ok(first.map(|groups| groups.iter().map(|group| Some(group?.range())).collect()))
    }

    /// Successive matches. As in PCRE, an empty one may directly follow another.
    pub(crate) fn find_all(
        &self,
        text: &str,
    ) -> impl Iterator<Item = Result<(Range<usize>, Groups)>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let mut groups = match self.find_at(text, next.take()?) {
                Ok(groups) => groups?,
                Err(error) => return Some(Err(error)),
            };
            let whole = groups.remove(0)?;
            let after = whole.end + usize::from(whole.is_empty());
            next = (after < text.len())
                .then(|| text.ceil_char_boundary(after))
                .filter(|&at| at < text.len());
            Some(Ok((whole, groups)))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Automaton,
    Backtracker,
}

fn gave_up(error: fancy_regex::Error) -> Error {
    Error::new(51156, format!("Error occurred while executing the regular expression: {error}"))
}

/// Rewrites what PCRE reads otherwise than the engines do: classes such as `\d` are ASCII,
/// `\Q…\E` quotes, and brackets do not nest.
fn translate(pattern: &str, options: &str, engine: Engine) -> String {
    let pattern =
        pattern.strip_prefix("(*UTF8)").or(pattern.strip_prefix("(*UTF)")).unwrap_or(pattern);
    let (mut rest, is_unicode) =
        pattern.strip_prefix("(*UCP)").map_or((pattern, false), |rest| (rest, true));
    let flags: String = "imsx".chars().filter(|&flag| options.contains(flag)).collect();
    let mut out = if flags.is_empty() { flags } else { format!("(?{flags})") };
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
                    None if matches!(escape, 'b' | 'B')
                        && engine == Engine::Automaton
                        && !is_unicode
                        && class_start.is_none() =>
                    {
                        out += if escape == 'b' { r"(?-u:\b)" } else { r"(?-u:\B)" };
                    }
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
            ('$', None) if engine == Engine::Backtracker => out += r"(?:$|(?=\n\z))",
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
