//! A request's `ExpressionAttributeNames` and `ExpressionAttributeValues`.

use super::Name;
use super::lexer::is_word_byte;
use crate::error::{Result, invalid};
use crate::json::{Json, Object};

const MAX_KEY_BYTES: usize = 255;

/// One of the two maps, which remembers the entries that have been asked for.
pub struct Substitutions<'a, T> {
    parameter: &'static str,
    /// In order of key.
    entries: Vec<Entry<'a, T>>,
}

struct Entry<'a, T> {
    key: &'a str,
    value: T,
    /// Its place in the request, by which unused entries are listed.
    position: usize,
    used: bool,
}

impl<'a, T: Clone> Substitutions<'a, T> {
    pub fn read(
        request: Object<'a>,
        parameter: &'static str,
        sigil: char,
        decode: impl Fn(Json) -> Result<T>,
    ) -> Result<Self> {
        let Some(map) = request.object(parameter)? else {
            return Ok(Substitutions { parameter, entries: Vec::new() });
        };
        if map.is_empty() {
            return Err(invalid!("{parameter} must not be empty"));
        }
        let mut entries = Vec::with_capacity(map.len());
        for (position, (key, json)) in map.members().enumerate() {
            let word = key.strip_prefix(sigil).unwrap_or_default();
            if word.is_empty() || !word.bytes().all(is_word_byte) {
                return Err(invalid!(
                    "{parameter} contains invalid key: Syntax error; key: \"{key}\""
                ));
            }
            if key.len() > MAX_KEY_BYTES {
                return Err(invalid!(
                    "{parameter} contains invalid key: The expression attribute map contains a \
                     key that is too long; size of key: {}",
                    key.len()
                ));
            }
            let value = decode(json).map_err(|error| {
                error.reworded(|why| {
                    format!("{parameter} contains invalid value: {why} for key {key}")
                })
            })?;
            entries.push(Entry { key, value, position, used: false });
        }
        entries.sort_unstable_by_key(|entry| entry.key);
        Ok(Substitutions { parameter, entries })
    }

    pub fn get(&mut self, key: &Name) -> Option<T> {
        let index = self.entries.binary_search_by(|entry| entry.key.cmp(key)).ok()?;
        self.entries[index].used = true;
        Some(self.entries[index].value.clone())
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|entry| &entry.value)
    }

    pub fn check_all_used(mut self) -> Result<()> {
        self.entries.retain(|entry| !entry.used);
        if self.entries.is_empty() {
            return Ok(());
        }
        self.entries.sort_unstable_by_key(|entry| entry.position);
        let keys = self.entries.iter().map(|entry| entry.key).collect::<Vec<_>>().join(", ");
        Err(invalid!(
            "Value provided in {} unused in expressions: keys: {{{keys}}}",
            self.parameter
        ))
    }
}
