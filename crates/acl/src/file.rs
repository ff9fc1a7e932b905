//! Users at rest: the ACL file, and the `user` lines of a configuration file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use formats::conf;

use crate::error::lossy;
use crate::selector::is_one_word;
use crate::user::{Rules, join_selectors};
use crate::{AclError, RuleError, Users};

impl Users {
    /// Replaces all users with those of an ACL file. If it has faults, lists them and changes
    /// nothing.
    pub fn load_file(&mut self, path: &Path) -> Result<(), AclError> {
        let file = path.display();
        let text = fs::read(path).map_err(|error| {
            let error = error.to_string();
            let cause = error.split(" (os error").next().unwrap_or_default();
            AclError::Load(format!("Error loading ACLs, opening file '{file}': {cause}"))
        })?;
        self.load_text(&text, &file.to_string())
    }

    /// The same, for the contents of the file with that name.
    pub fn load_text(&mut self, text: &[u8], file: &str) -> Result<(), AclError> {
        let mut users = BTreeMap::new();
        let mut faults = String::new();
        if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
            return Err(AclError::Load(format!("{file} is UTF-16; save it as UTF-8")));
        }
        for conf::Line { number, text } in conf::lines(text) {
            let place = format!("{file}:{number}");
            faults += &match &words(text)[..] {
                [] => continue,
                [keyword, name, words @ ..] if keyword.eq_ignore_ascii_case(b"user") => {
                    let shown = lossy(name);
                    if !is_one_word(name) {
                        format!("'{place}: username '{shown}' contains invalid characters. ")
                    } else if users.contains_key(name) {
                        format!("WARNING: Duplicate user '{shown}' found on line {number}. ")
                    } else {
                        let (rules, faults) = self.parse(words, &place);
                        users.insert(name.clone(), rules);
                        faults
                    }
                }
                _ => format!("{place} should start with user keyword followed by the username. "),
            };
        }
        if !faults.is_empty() {
            return Err(AclError::Load(format!(
                "{faults}WARNING: ACL errors detected, no change to the previously active ACL \
                 rules was performed"
            )));
        }
        self.replace_all(users);
        Ok(())
    }

    /// Defines a user afresh from the words after `user` in a configuration file.
    pub fn define(&mut self, name: &[u8], words: &[Vec<u8>]) -> Result<(), AclError> {
        if !is_one_word(name) {
            return Err(AclError::BadUsername);
        }
        let (rules, faults) = self.parse(words, &format!("user {}", lossy(name)));
        if !faults.is_empty() {
            return Err(AclError::Load(faults.trim_end().into()));
        }
        self.install(name, rules);
        Ok(())
    }

    /// The ACL file that recreates these users.
    pub fn file_text(&self) -> Vec<u8> {
        self.iter().flat_map(|user| user.line().into_iter().chain(*b"\n")).collect()
    }

    /// A new user's rules, and the faults among them. Only a rule with an unknown command is
    /// quoted: a stray word may be part of a password.
    fn parse(&self, words: &[Vec<u8>], place: &str) -> (Rules, String) {
        let mut rules = Rules::new(self.all_channels_by_default);
        let Ok(words) = join_selectors(words) else {
            return (rules, format!("{place}: Unmatched parenthesis in selector definition."));
        };
        let (mut faults, mut is_malformed) = (String::new(), false);
        for rule in words {
            match rules.apply(&rule, self.all_channels_by_default) {
                Err(error @ RuleError::UnknownName) => {
                    let rule = lossy(&rule);
                    faults += &format!("{place}: Error in applying operation '{rule}': {error}. ");
                }
                Err(error) if !is_malformed => {
                    is_malformed = true;
                    faults += &format!("{place}: {error}. ");
                }
                _ => {}
            }
        }
        (rules, faults)
    }
}

/// A line's words, up to its comment. After a line's start, only a `#` that stands alone opens one,
/// since the rule for a password's hash begins with it too.
fn words(line: &[u8]) -> Vec<Vec<u8>> {
    let is_comment = line.trim_ascii_start().starts_with(b"#");
    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.take_while(|word| !is_comment && *word != b"#").map(Vec::from).collect()
}
