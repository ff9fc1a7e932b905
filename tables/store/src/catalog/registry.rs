//! The catalog in memory, for all protocols.

use std::any::TypeId;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::stored::{self, StoredTable};
use crate::engine::{Engine, Kept, Tree};
use crate::key::{Direction, KeyBuf, Range};
use crate::table::{Contents, Definition, Progress};
use crate::{AnyTable, Error, Feed, Index, Micros, Position, Result, Schema};

pub(crate) struct Registry {
    /// Held throughout an edit. It guards the number of the next space.
    pub editing: Mutex<u64>,
    pub state: RwLock<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub tables: BTreeMap<u64, AnyTable>,
    pub shelves: HashMap<Arc<str>, Shelf>,
}

/// One protocol's part.
#[derive(Default)]
pub(crate) struct Shelf {
    /// Known once the protocol is served.
    pub schema_type: Option<TypeId>,
    /// Its tables until then. They are kept as they are.
    pub dormant: Vec<StoredTable>,
    pub namespaces: BTreeMap<String, BTreeMap<String, AnyTable>>,
    pub settings: BTreeMap<String, Arc<[u8]>>,
    pub feeds: BTreeMap<String, Feed>,
    pub version: u64,
}

impl Registry {
    pub fn load(engine: &Arc<Engine>) -> Result<Self> {
        let (moment, mut state) = (engine.moment(), State::default());
        for table in stored::tables(&moment)? {
            state.shelf(&table.protocol).dormant.push(table);
        }
        for (protocol, key, value) in stored::settings(&moment)? {
            state.shelf(&protocol).settings.insert(key, (*value).into());
        }
        for (protocol, feed) in stored::feeds(&moment)? {
            let last =
                moment.scan(Tree::Log, feed.space, &Range::all(), Direction::Backward).next();
            if let Some((key, _)) = last.transpose()? {
                feed.newest.store(Position::decode(&key)?.seq, Relaxed);
            }
            let name = feed.name.clone();
            state.shelf(&protocol).feeds.insert(name, Feed { state: feed, engine: engine.clone() });
        }
        Ok(Self { editing: Mutex::new(stored::next_space(&moment)?), state: RwLock::new(state) })
    }

    /// Reads a protocol's schemas, and makes its tables usable.
    pub fn attach<S: Schema>(&self, engine: &Engine, protocol: &Arc<str>) -> Result<()> {
        let _editing = self.editing.lock();
        let mut state = self.state.write();
        let shelf = state.shelf(protocol);
        if shelf.schema_type.is_some_and(|known| known != TypeId::of::<S>()) {
            return Err(Error::Misuse("a protocol was given two types of schema"));
        }
        let tables = shelf.dormant.iter().map(|table| revive::<S>(engine, protocol, shelf, table));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        shelf.schema_type = Some(TypeId::of::<S>());
        shelf.dormant.clear();
        tables.into_iter().for_each(|table| state.insert(table));
        Ok(())
    }

    pub fn current<'a>(&self, table: &'a AnyTable) -> Result<Cow<'a, AnyTable>> {
        if table.is_current() {
            return Ok(Cow::Borrowed(table));
        }
        self.state.read().tables.get(&table.id()).cloned().map(Cow::Owned).ok_or(Error::Dropped)
    }

    pub fn tables(&self) -> Vec<AnyTable> {
        self.state.read().tables.values().cloned().collect()
    }

    /// Each with its protocol.
    pub fn feeds(&self) -> Vec<(Arc<str>, Feed)> {
        let state = self.state.read();
        let feeds = state.shelves.iter().flat_map(|(protocol, shelf)| {
            shelf.feeds.values().map(|feed| (protocol.clone(), feed.clone()))
        });
        feeds.collect()
    }

    pub fn kept(&self) -> Kept {
        let next_space = self.editing.lock();
        let state = self.state.read();
        let mut spaces = HashMap::default();
        let in_use = state.tables.values().flat_map(stored::tallies);
        spaces.extend(in_use.map(|(space, _)| (space, None)));
        for shelf in state.shelves.values() {
            for table in &shelf.dormant {
                spaces.insert(table.space, None);
                spaces.extend(table.indexes.iter().map(|(_, space)| (*space, None)));
            }
            for Feed { state: feed, .. } in shelf.feeds.values() {
                spaces.insert(feed.space, Some(feed.trimmed.load(Acquire)));
            }
        }
        Kept { next_space: *next_space, spaces }
    }
}

fn revive<S: Schema>(
    engine: &Engine,
    protocol: &Arc<str>,
    shelf: &Shelf,
    saved: &StoredTable,
) -> Result<AnyTable> {
    let StoredTable { id, namespace, name, space, is_blind, .. } = saved;
    let damaged =
        |why: &str| Error::damaged(format_args!("{protocol} table {namespace}.{name}: {why}"));
    let schema = S::decode(&saved.schema).map_err(|why| damaged(&why))?;
    let (layout, moment) = (schema.layout(), engine.moment());
    let mut indexes = Vec::new();
    for spec in layout.indexes {
        let found = saved.indexes.iter().find(|(other, _)| *other == spec);
        let (_, space) = found.ok_or_else(|| damaged("its schema has an index that it lacks"))?;
        let index = Index::new(spec, *space);
        // An unfinished one may have failed, and not been kept up since. It is built afresh.
        let is_unfinished = stored::is_unfinished(&moment, *space)?;
        index.settle(if is_unfinished { Err(Error::IndexNotReady) } else { Ok(0) });
        indexes.push(index);
    }
    let feed = layout.feed.and_then(|spec| Some((shelf.feeds.get(&spec.name)?.clone(), spec)));
    let is_redating = stored::is_unfinished(&moment, *space)?;
    let table = AnyTable(Arc::new(Definition {
        id: *id,
        protocol: protocol.clone(),
        namespace: namespace.clone(),
        name: name.clone(),
        schema: Arc::new(schema),
        contents: Contents::new(*space, Micros::MIN),
        indexes,
        feed,
        deadline_rule: saved.deadline_rule.clone(),
        redating: Arc::new(Progress::new(is_redating.then(KeyBuf::new))),
        is_blind: *is_blind,
        locks_partitions: layout.lock_partitions,
        is_current: true.into(),
    }));
    stored::load_tallies(&moment, &table)?;
    Ok(table)
}

impl State {
    pub fn shelf(&mut self, protocol: &str) -> &mut Shelf {
        self.shelves.entry(protocol.into()).or_default()
    }

    pub fn insert(&mut self, table: AnyTable) {
        let namespace = self.shelf(table.protocol()).namespaces.entry(table.namespace().into());
        namespace.or_default().insert(table.name().into(), table.clone());
        self.tables.insert(table.id(), table);
    }

    pub fn remove(&mut self, table: &AnyTable) {
        self.tables.remove(&table.id());
        let namespaces = &mut self.shelf(table.protocol()).namespaces;
        if let Some(namespace) = namespaces.get_mut(table.namespace()) {
            namespace.remove(table.name());
            if namespace.is_empty() {
                namespaces.remove(table.namespace());
            }
        }
    }
}
