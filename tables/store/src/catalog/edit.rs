//! Changes to a catalog, which commit together.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::registry::{Shelf, State};
use super::stored;
use crate::clock::micros;
use crate::engine::{Space, Tree};
use crate::feed::FeedState;
use crate::key::KeyBuf;
use crate::store::Core;
use crate::table::{Contents, Definition, Progress};
use crate::{
    AnyTable, Batch, Error, Feed, FeedSpec, Index, MAX_KEY_BYTES, Micros, Result, Schema, Table,
    Ticket,
};

/// Nothing shows until it commits, and the tables that it returns must not be used before then.
pub struct Edit<'a, S> {
    core: &'a Core,
    protocol: Arc<str>,
    next_space: MutexGuard<'a, u64>,
    /// By their ids. `None` drops one, here and below.
    tables: BTreeMap<u64, Option<AnyTable>>,
    settings: BTreeMap<String, Option<Arc<[u8]>>>,
    /// Each with its retention in microseconds.
    feeds: BTreeMap<String, Option<(Feed, u64)>>,
    notes: Vec<(Feed, Vec<u8>)>,
    schema: PhantomData<fn() -> S>,
}

/// What a table's new definition is made from.
struct Plan<'a> {
    namespace: &'a str,
    name: &'a str,
    schema: Arc<dyn Schema>,
    keeps_rows: bool,
}

impl<'a, S: Schema> Edit<'a, S> {
    pub(super) fn new(core: &'a Core, protocol: Arc<str>) -> Self {
        Self {
            core,
            protocol,
            next_space: core.registry.editing.lock(),
            tables: BTreeMap::new(),
            settings: BTreeMap::new(),
            feeds: BTreeMap::new(),
            notes: Vec::new(),
            schema: PhantomData,
        }
    }

    pub fn create(&mut self, namespace: &str, name: &str, schema: S) -> Result<Table<S>> {
        self.define(None, Plan { namespace, name, schema: Arc::new(schema), keeps_rows: false })
    }

    /// Replaces the schema. An index whose build has failed, and is still named, is built again.
    pub fn alter(&mut self, table: &AnyTable, schema: S) -> Result<Table<S>> {
        let old = self.latest(table)?;
        let (namespace, name) = (old.namespace(), old.name());
        self.define(
            Some(&old),
            Plan { namespace, name, schema: Arc::new(schema), keeps_rows: true },
        )
    }

    pub fn rename(&mut self, table: &AnyTable, namespace: &str, name: &str) -> Result<Table<S>> {
        let old = self.latest(table)?;
        self.define(
            Some(&old),
            Plan { namespace, name, schema: old.0.schema.clone(), keeps_rows: true },
        )
    }

    /// Removes every row at once, whatever their number. The feed hears nothing of it.
    pub fn truncate(&mut self, table: &AnyTable) -> Result<Table<S>> {
        let old = self.latest(table)?;
        let (namespace, name, schema) = (old.namespace(), old.name(), old.0.schema.clone());
        self.define(Some(&old), Plan { namespace, name, schema, keeps_rows: false })
    }

    /// Drops the table. Its feed stays.
    pub fn remove(&mut self, table: &AnyTable) -> Result<()> {
        self.tables.insert(self.latest(table)?.id(), None);
        Ok(())
    }

    pub fn set(&mut self, key: impl AsRef<str>, value: impl AsRef<[u8]>) {
        self.settings.insert(key.as_ref().into(), Some(value.as_ref().into()));
    }

    pub fn unset(&mut self, key: impl AsRef<str>) {
        self.settings.insert(key.as_ref().into(), None);
    }

    /// The feed of that name, new if need be, which from now on has that retention.
    pub fn open_feed(&mut self, spec: &FeedSpec) -> Feed {
        let retention = micros(spec.retention) as u64;
        let known = match self.feeds.get(&spec.name) {
            Some(edited) => edited.as_ref().map(|(feed, _)| feed.clone()),
            None => self.read(|shelf| shelf.feeds.get(&spec.name).cloned()),
        };
        let feed = known.unwrap_or_else(|| Feed {
            state: FeedState::new(spec.name.clone(), self.new_space(), retention, 0),
            engine: self.core.engine.clone(),
        });
        self.feeds.insert(spec.name.clone(), Some((feed.clone(), retention)));
        feed
    }

    /// Drops a feed that no table names any more.
    pub fn remove_feed(&mut self, name: &str) {
        self.feeds.insert(name.into(), None);
    }

    /// Adds a note to a feed, in the edit's own commit.
    pub fn announce(&mut self, feed: &Feed, note: &[u8]) {
        self.notes.push((feed.clone(), note.into()));
    }

    pub(super) fn find(&self, namespace: &str, name: &str) -> Option<AnyTable> {
        let mut edited = self.tables.values().flatten();
        let edited = edited.find(|table| table.namespace() == namespace && table.name() == name);
        edited.cloned().or_else(|| {
            let table = self.read(|shelf| shelf.namespaces.get(namespace)?.get(name).cloned());
            table.filter(|table| !self.tables.contains_key(&table.id()))
        })
    }

    fn latest(&self, table: &AnyTable) -> Result<AnyTable> {
        match self.tables.get(&table.id()) {
            Some(edited) => edited.clone().ok_or(Error::Dropped),
            None => self.committed(table.id()).ok_or(Error::Dropped),
        }
    }

    fn committed(&self, id: u64) -> Option<AnyTable> {
        self.core.registry.state.read().tables.get(&id).cloned()
    }

    fn read<T>(&self, read: impl FnOnce(&Shelf) -> T) -> T {
        read(&self.core.registry.state.read().shelves[&self.protocol])
    }

    fn new_space(&mut self) -> Space {
        *self.next_space += 1;
        Space(*self.next_space - 1)
    }

    fn define(&mut self, old: Option<&AnyTable>, plan: Plan) -> Result<Table<S>> {
        let namesake = self.find(plan.namespace, plan.name);
        if namesake.is_some_and(|namesake| Some(namesake.id()) != old.map(AnyTable::id)) {
            return Err(Error::Exists);
        }
        let layout = plan.schema.layout();
        let kept = old.filter(|_| plan.keeps_rows);
        let contents = match kept {
            Some(old) => old.0.contents.clone(),
            None => Contents::new(self.new_space(), Micros::MAX),
        };
        let mut indexes = Vec::<Index>::new();
        for spec in layout.indexes {
            if indexes.iter().any(|index| index.name() == spec.name) {
                return Err(Error::Misuse("two indexes have one name"));
            }
            let known = kept.and_then(|old| old.index(&spec.name));
            let known = known.filter(|index| *index.spec() == spec && !index.has_failed());
            indexes.push(known.cloned().unwrap_or_else(|| Index::new(spec, self.new_space())));
        }
        let redating = match kept {
            Some(old) if old.0.deadline_rule == layout.deadline_rule => old.0.redating.clone(),
            _ => Arc::new(Progress::new(kept.map(|_| KeyBuf::new()))),
        };
        let table = AnyTable(Arc::new(Definition {
            id: old.map_or(contents.space.0, AnyTable::id),
            protocol: self.protocol.clone(),
            namespace: plan.namespace.into(),
            name: plan.name.into(),
            schema: plan.schema,
            contents,
            indexes,
            feed: layout.feed.map(|spec| (self.open_feed(&spec), spec)),
            deadline_rule: layout.deadline_rule,
            redating,
            is_blind: old.map_or(layout.blind, AnyTable::is_blind),
            locks_partitions: layout.lock_partitions,
            is_current: true.into(),
        }));
        self.tables.insert(table.id(), Some(table.clone()));
        Ok(Table::new(table))
    }

    /// Holds up every writer for a moment, so that none writes by a definition that has gone.
    pub fn commit(self) -> Result<Ticket> {
        let Self { core, tables, settings, feeds, notes, .. } = &self;
        if tables.is_empty() && settings.is_empty() && feeds.is_empty() && notes.is_empty() {
            return Ok(core.ticket());
        }
        if let Some(key) = settings.keys().chain(feeds.keys()).find(|it| it.len() > MAX_KEY_BYTES) {
            return Err(Error::KeyTooLong { bytes: key.len() });
        }
        let mut batch = Batch::excluding_all(core);
        let mut complete = Vec::new();
        batch.set(stored::save_next_space(*self.next_space));
        for (id, table) in tables {
            if let Some(old) = self.committed(*id) {
                stored::forget_table(&old).for_each(|op| batch.set(op));
            }
            if let Some(table) = table {
                save(core, &mut batch, table, &mut complete)?;
            }
        }
        for (key, value) in settings {
            batch.set(stored::save_setting(&self.protocol, key, value.as_deref()));
        }
        for (name, feed) in feeds {
            batch.set(match feed {
                Some((Feed { state, .. }, retention)) => stored::save_feed(
                    &self.protocol,
                    state,
                    *retention,
                    state.trimmed.load(Relaxed),
                ),
                None => stored::forget_feed(&self.protocol, name),
            });
        }
        notes.iter().for_each(|(feed, note)| batch.announce(feed, note));
        let ticket = batch.commit_then(|ticket| {
            complete.iter().for_each(|index| index.settle(Ok(ticket.seq())));
            self.publish(&mut core.registry.state.write(), ticket.seq());
        })?;
        core.upkeep.wake_chores();
        Ok(ticket)
    }

    fn publish(&self, state: &mut State, seq: u64) {
        for (id, new) in &self.tables {
            let Some(old) = state.tables.get(id).cloned() else { continue };
            old.0.retire();
            state.remove(&old);
            let remaining = new.as_ref().map_or(&[][..], AnyTable::indexes);
            let is_gone = |index: &&Index| remaining.iter().all(|it| it.space() != index.space());
            old.indexes()
                .iter()
                .filter(is_gone)
                .for_each(|index| index.settle(Err(Error::Dropped)));
        }
        self.tables.values().flatten().for_each(|table| state.insert(table.clone()));
        let shelf = state.shelf(&self.protocol);
        shelf.version = seq;
        for (key, value) in &self.settings {
            match value {
                Some(value) => shelf.settings.insert(key.clone(), value.clone()),
                None => shelf.settings.remove(key),
            };
        }
        for (name, feed) in &self.feeds {
            match feed {
                Some((feed, retention)) => {
                    feed.state.retention_micros.store(*retention, Relaxed);
                    shelf.feeds.insert(name.clone(), feed.clone())
                }
                None => shelf.feeds.remove(name),
            };
        }
    }
}

/// Saves a definition. The new indexes of an empty table are `complete` as they are.
fn save(core: &Core, batch: &mut Batch, table: &AnyTable, complete: &mut Vec<Index>) -> Result<()> {
    batch.set(stored::save_table(table));
    batch.set(stored::save_tallies(table));
    batch.set(stored::save_unfinished(table.space(), table.0.redating.lock().is_some()));
    for index in table.indexes().iter().filter(|index| !index.is_ready()) {
        let is_empty = match table.is_blind() {
            true => core
                .engine
                .moment()
                .scan_space(Tree::Rows, table.space())
                .next()
                .transpose()?
                .is_none(),
            false => table.usage().count == 0,
        };
        if is_empty && index.is_building() {
            complete.push(index.clone());
        } else {
            batch.set(stored::save_unfinished(index.space(), true));
        }
    }
    Ok(())
}
