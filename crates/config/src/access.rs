//! CONFIG GET and CONFIG SET.

use std::collections::HashSet;
use std::fmt;

use crate::Config;
use crate::option::{OptionSpec, find, options};
use crate::syntax::Words;

/// Why CONFIG SET changed nothing. The texts are Redis's replies.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl SetError {
    pub fn refused(name: impl AsRef<[u8]>, reason: impl ToString) -> Self {
        let name = String::from_utf8_lossy(name.as_ref()).into_owned();
        Self::Refused { name, reason: reason.to_string() }
    }
}

impl Config {
    /// The names and values of the options that match any of the glob `patterns`, each name once.
    pub fn get(
        &self,
        patterns: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Vec<(String, Vec<u8>)> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        let mut add = |name: &str, option: &OptionSpec| {
            if seen.insert(name.to_ascii_lowercase()) {
                found.push((name.to_owned(), option.value(self)));
            }
        };
        for pattern in patterns {
            let pattern = pattern.as_ref();
            if let Some(option) = find(pattern) {
                // Redis echoes a plain name in the client's letter case.
                add(&String::from_utf8_lossy(pattern), option);
                continue;
            }
            for option in options().iter().filter(|option| !option.is_hidden) {
                let matches = |name: &&str| spec::glob::matches(pattern, name.as_bytes(), true);
                option.names().filter(matches).for_each(|name| add(name, option));
            }
        }
        found
    }

    /// A copy with all of `pairs` of name and value set, or the first objection.
    pub fn with(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
        allow_protected: bool,
    ) -> Result<Config, SetError> {
        // Every name is checked before any value, since Redis reports errors in that order.
        let mut changes: Vec<(&OptionSpec, Vec<u8>, _)> = Vec::new();
        for (name, value) in pairs {
            let name = name.as_ref();
            let unknown = || SetError::Unknown(String::from_utf8_lossy(name).into_owned());
            let option = find(name).ok_or_else(unknown)?;
            if option.is_fixed {
                return Err(SetError::refused(name, "can't set immutable config"));
            }
            if option.is_protected && !allow_protected {
                return Err(SetError::refused(name, "can't set protected config"));
            }
            if changes.iter().any(|(_, earlier, _)| earlier.eq_ignore_ascii_case(name)) {
                return Err(SetError::refused(name, "duplicate parameter"));
            }
            changes.push((option, name.to_ascii_lowercase(), value));
        }

        let mut changed = self.clone();
        for (option, name, value) in changes {
            let refused = |reason| SetError::refused(&name, reason);
            let words = words_of(option, value.as_ref()).map_err(refused)?;
            option.field.read(&mut changed, &words).map_err(refused)?;
            option.unsupported(&changed).map_or(Ok(()), |reason| Err(refused(reason)))?;
        }
        Ok(changed)
    }

    /// The options whose values differ from those in `other`.
    pub fn differences(&self, other: &Config) -> impl Iterator<Item = &'static OptionSpec> {
        options().iter().filter(move |option| option.field.write(self) != option.field.write(other))
    }
}

fn words_of(option: &OptionSpec, value: &[u8]) -> Result<Words, String> {
    /// Far more than any list needs. It bounds what a client's value can allocate.
    const MAX_WORDS: usize = 4096;

    if !option.field.is_list() {
        return Ok(vec![value.to_vec()]);
    }
    if value.is_empty() {
        return Ok(Words::new());
    }
    let words: Words =
        value.split(|&byte| byte == b' ').take(MAX_WORDS + 1).map(Vec::from).collect();
    if words.len() > MAX_WORDS {
        Err(format!("argument has over {MAX_WORDS} words"))
    } else {
        Ok(words)
    }
}

/// Shows what differs from the defaults, and no secrets.
impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let defaults = Config::default();
        let public = self.differences(&defaults).filter(|option| !option.is_sensitive);
        let entries =
            public.map(|option| (&option.name, option.value(self).escape_ascii().to_string()));
        formatter.debug_map().entries(entries).finish()
    }
}
