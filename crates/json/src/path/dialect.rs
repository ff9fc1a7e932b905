//! Rewrites Redis's JSONPath as that of RFC 9535.
//!
//! | Redis | RFC 9535 |
//! |---|---|
//! | `$.first-name`, `$.2024` | `$['first-name']`, `$['2024']` |
//! | `$.[0]` | `$[0]` |
//! | `@.a =~ "b"` | `search(@.a, "b")` |
//! | `"\d"` | `"\\d"` |

use super::bad_path;
use crate::JsonError;

pub(super) fn to_standard(path: &str) -> Result<String, JsonError> {
    let mut rewriter = Rewriter { rest: path, ..Rewriter::default() };
    while let Some(next) = rewriter.take_char() {
        rewriter.rewrite(next)?;
    }
    if !rewriter.open.is_empty() {
        return Err(bad_path("a bracket is not closed"));
    }
    Ok(rewriter.standard)
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a str,
    standard: String,
    open: Vec<Bracket>,
}

struct Bracket {
    /// Where the current condition begins in the output.
    condition_start: usize,
    /// The current condition is an `=~`, whose `search(` is still open.
    is_in_search: bool,
}

impl Rewriter<'_> {
    fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.starts_with(expected) && self.take_char().is_some()
    }

    fn rewrite(&mut self, next: char) -> Result<(), JsonError> {
        match next {
            '\'' | '"' => self.string(next)?,
            '.' if !self.standard.ends_with(|last: char| last.is_ascii_digit()) => self.dot()?,
            '[' | '(' => {
                self.standard.push(next);
                let condition_start = self.standard.len();
                self.open.push(Bracket { condition_start, is_in_search: false });
            }
            ']' | ')' => {
                self.end_condition();
                self.open.pop();
                self.standard.push(next);
            }
            '?' | '&' | '|' | ',' => {
                self.end_condition();
                self.standard.push(next);
                if let Some(bracket) = self.open.last_mut() {
                    bracket.condition_start = self.standard.len();
                }
            }
            '=' if self.eat('~') => {
                let bracket = self.open.last_mut().filter(|bracket| !bracket.is_in_search);
                let bracket = bracket.ok_or_else(|| bad_path("=~ is out of place"))?;
                bracket.is_in_search = true;
                self.standard.insert_str(bracket.condition_start, "search(");
                self.standard.push(',');
            }
            _ => self.standard.push(next),
        }
        Ok(())
    }

    fn string(&mut self, quote: char) -> Result<(), JsonError> {
        self.standard.push(quote);
        loop {
            let next = self.take_char().ok_or_else(|| bad_path("a string is not closed"))?;
            self.standard.push(next);
            if next == quote {
                return Ok(());
            }
            if next == '\\' {
                let is_escape = self.rest.starts_with(|c| c == quote || r"bfnrtu/\".contains(c));
                let escaped = if is_escape { self.take_char() } else { Some('\\') };
                self.standard.extend(escaped);
            }
        }
    }

    fn dot(&mut self) -> Result<(), JsonError> {
        if self.eat('.') {
            self.standard.push_str("..");
        }
        if self.rest.starts_with('[') {
            return Ok(());
        }
        if self.eat('*') {
            self.standard.push_str("[*]");
            return Ok(());
        }
        let ends_name = |c: char| c.is_ascii_whitespace() || r#".[]()*,?'"=!<>&|\"#.contains(c);
        let (name, rest) = self.rest.split_at(self.rest.find(ends_name).unwrap_or(self.rest.len()));
        if name.is_empty() {
            return Err(bad_path("a name must follow a dot"));
        }
        self.standard.extend(["['", name, "']"]);
        self.rest = rest;
        Ok(())
    }

    fn end_condition(&mut self) {
        if self.open.last_mut().is_some_and(|bracket| std::mem::take(&mut bracket.is_in_search)) {
            self.standard.push(')');
        }
    }
}
