//! Turns changes into what must be done to the cache. Knows nothing of sockets.

mod reach;
mod template;

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
pub use reach::{Reach, Reaches};

pub use template::{Expansion, Template};

use crate::change::{Cell, Change, Interest, Kind, Row, Table};
use crate::position::checksum;
use crate::text::{Gaps, write_json_row};

pub struct Rule {
    pub line: usize,
    pub table: String,
    pub delete: Vec<Template>,
    pub tags: Vec<Template>,
    pub delete_matching: Vec<Template>,
    pub set: Option<Set>,
}

pub struct Set {
    pub key: Template,
    pub ttl: Option<Duration>,
}

impl Rule {
    fn key_templates(&self) -> impl Iterator<Item = &Template> {
        self.delete.iter().chain(&self.delete_matching).chain(self.set.iter().map(|set| &set.key))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.key_templates().chain(&self.tags)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.templates().flat_map(Template::columns)
    }
}

pub fn interest(rules: &[Rule]) -> Interest {
    let mut interest = Interest::default();
    for rule in rules {
        let columns = interest.0.entry(rule.table.clone()).or_insert(Some(BTreeSet::new()));
        match columns {
            Some(columns) if rule.set.is_none() => columns.extend(rule.columns().map(Into::into)),
            _ => *columns = None,
        }
    }
    interest
}

/// Changes when the rules come to ask anything else of the database.
pub fn fingerprint(rules: &[Rule]) -> u32 {
    let uses =
        rules.iter().flat_map(|rule| [rule.table.as_str()].into_iter().chain(rule.columns()));
    checksum(Vec::from_iter(uses).join("\0").as_bytes())
}

#[derive(Clone)]
pub enum Action {
    Delete,
    Set { json: Vec<u8>, ttl: Option<Duration> },
}

/// Only the last action on each key is kept, so their order does not matter.
#[derive(Clone, Default)]
pub struct Effects {
    pub keys: HashMap<Vec<u8>, Action>,
    pub tags: HashSet<Vec<u8>>,
    /// Runs after the rest, since it may stand for a later change than they do.
    pub sweep: Sweep,
}

/// What can only be found by scanning the cache.
#[derive(Clone, Default)]
pub struct Sweep {
    pub keys: HashSet<Reach>,
    pub tags: HashSet<Reach>,
}

impl Sweep {
    pub fn len(&self) -> usize {
        self.keys.len() + self.tags.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn absorb(&mut self, other: Sweep) {
        self.keys.extend(other.keys);
        self.tags.extend(other.tags);
    }
}

impl Effects {
    pub fn of(rules: &[Rule], changes: &[Change]) -> Effects {
        let mut effects = Effects::default();
        effects.keys.reserve(changes.len());
        for Change { table, kind, .. } in changes {
            for rule in rules.iter().filter(|rule| rule.table == table.name) {
                match kind {
                    Kind::Insert(new) | Kind::Read(new) => effects.write(rule, table, new),
                    Kind::Update(old, new) => {
                        // Most updates leave the columns of a rule's keys as they were.
                        let is_kept =
                            |name| table.find(name).is_some_and(|i| old.get(i) == new.get(i));
                        if !rule.columns().all(is_kept) {
                            effects.invalidate(rule, table, old);
                        }
                        effects.write(rule, table, new);
                    }
                    Kind::Delete(old) => effects.invalidate(rule, table, old),
                    Kind::Cascade(rows) => {
                        rows.iter().for_each(|row| effects.invalidate(rule, table, row));
                    }
                    Kind::Unknown(_) => effects.invalidate(rule, table, &Row::new()),
                }
            }
        }
        effects
    }

    pub fn len(&self) -> usize {
        self.keys.len() + self.tags.len() + self.sweep.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn has_sets(&self) -> bool {
        self.keys.values().any(|action| matches!(action, Action::Set { .. }))
    }

    pub fn delete_instead_of_setting(&mut self) {
        self.keys.values_mut().for_each(|action| *action = Action::Delete);
    }

    pub fn forget_sets(&mut self) {
        self.keys.retain(|_, action| matches!(action, Action::Delete));
    }

    fn write(&mut self, rule: &Rule, table: &Table, row: &Row) {
        self.invalidate(rule, table, row);
        if let Some(Set { key, ttl }) = &rule.set
            && !row.contains(&Cell::Unknown)
            && let Expansion::Exact(key) = key.expand(table, row)
        {
            let mut json = Vec::new();
            write_json_row(table, row, Gaps::LeftOut, &mut json);
            self.keys.insert(key, Action::Set { json, ttl: *ttl });
        }
    }

    fn invalidate(&mut self, rule: &Rule, table: &Table, row: &Row) {
        for template in rule.key_templates() {
            match template.expand(table, row) {
                Expansion::Exact(key) => _ = self.keys.insert(key, Action::Delete),
                Expansion::Many(reach) => _ = self.sweep.keys.insert(reach),
                Expansion::Nothing => {}
            }
        }
        for template in &rule.tags {
            match template.expand(table, row) {
                Expansion::Exact(tag) => _ = self.tags.insert(tag),
                Expansion::Many(reach) => _ = self.sweep.tags.insert(reach),
                Expansion::Nothing => {}
            }
        }
    }
}
