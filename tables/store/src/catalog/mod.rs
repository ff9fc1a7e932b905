//! One protocol's tables, settings and feeds.

mod edit;
mod registry;
pub(crate) mod stored;

use std::marker::PhantomData;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

pub use edit::Edit;
pub(crate) use registry::Registry;
use registry::Shelf;

use crate::{AnyTable, Feed, Index, Layout, Result, Schema, Store, Table};

/// Ends the name of the protocol under which another's receipts are kept.
pub(crate) const RECEIPTS: &str = " receipts";

/// The tables of one protocol, whose schemas are `S`. Lookups take no time to speak of, so each
/// request makes its own.
pub struct Catalog<S> {
    store: Store,
    protocol: Arc<str>,
    receipts: AnyTable,
    schema: PhantomData<fn() -> S>,
}

impl<S: Schema> Catalog<S> {
    pub(crate) fn open(store: &Store, protocol: &str) -> Result<Self> {
        let (core, protocol) = (store.core(), Arc::<str>::from(protocol));
        let receipts = open_receipts(store, &protocol)?;
        core.registry.attach::<S>(&core.engine, &protocol)?;
        let catalog = Self { store: store.clone(), protocol, receipts, schema: PhantomData };
        let mut edit = catalog.edit();
        for table in catalog.all() {
            if table.indexes().iter().any(Index::has_failed) {
                edit.rename(&table, table.namespace(), table.name())?;
            }
        }
        edit.commit()?;
        Ok(catalog)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Table<S>> {
        self.read(|shelf| shelf.namespaces.get(namespace)?.get(name).cloned().map(Table::new))
    }

    pub fn by_id(&self, id: u64) -> Option<Table<S>> {
        let table = self.store.core().registry.state.read().tables.get(&id).cloned()?;
        (table.0.protocol == self.protocol).then(|| Table::new(table))
    }

    /// In order of name.
    pub fn list(&self, namespace: &str) -> Vec<Table<S>> {
        self.read(|shelf| {
            let tables = shelf.namespaces.get(namespace).into_iter().flat_map(|it| it.values());
            tables.cloned().map(Table::new).collect()
        })
    }

    /// In order of namespace and name.
    pub fn all(&self) -> Vec<Table<S>> {
        self.read(|shelf| {
            shelf.namespaces.values().flat_map(|it| it.values()).cloned().map(Table::new).collect()
        })
    }

    /// A small record that belongs to no table, such as a keyspace's or a type's definition.
    pub fn setting(&self, key: &str) -> Option<Arc<[u8]>> {
        self.read(|shelf| shelf.settings.get(key).cloned())
    }

    /// In order of key.
    pub fn settings(&self, prefix: &str) -> Vec<(String, Arc<[u8]>)> {
        self.read(|shelf| {
            let from = shelf.settings.range::<str, _>((Included(prefix), Unbounded));
            let settings = from.take_while(|(key, _)| key.starts_with(prefix));
            settings.map(|(key, value)| (key.clone(), value.clone())).collect()
        })
    }

    pub fn feed(&self, name: &str) -> Option<Feed> {
        self.read(|shelf| shelf.feeds.get(name).cloned())
    }

    /// The last edit's commit, or 0 if there has been none since the store was opened.
    pub fn version(&self) -> u64 {
        self.read(|shelf| shelf.version)
    }

    /// The hidden table for [`crate::Batch::remember`].
    pub fn receipts(&self) -> &AnyTable {
        &self.receipts
    }

    /// Waits for any other edit to end, so what is looked up afterwards stays true until this one
    /// does. The thread must hold no [`crate::Batch`].
    pub fn edit(&self) -> Edit<'_, S> {
        Edit::new(self.store.core(), self.protocol.clone())
    }

    fn read<T>(&self, read: impl FnOnce(&Shelf) -> T) -> T {
        read(&self.store.core().registry.state.read().shelves[&self.protocol])
    }
}

impl<S> Clone for Catalog<S> {
    fn clone(&self) -> Self {
        let Self { store, protocol, receipts, schema } = self;
        Self {
            store: store.clone(),
            protocol: protocol.clone(),
            receipts: receipts.clone(),
            schema: *schema,
        }
    }
}

fn open_receipts(store: &Store, protocol: &str) -> Result<AnyTable> {
    let (core, protocol) = (store.core(), Arc::from(format!("{protocol}{RECEIPTS}")));
    core.registry.attach::<Receipts>(&core.engine, &protocol)?;
    let mut edit = Edit::new(core, protocol);
    if let Some(table) = edit.find("", "") {
        return Ok(table);
    }
    let table = edit.create("", "", Receipts)?;
    edit.commit()?;
    Ok(AnyTable::clone(&table))
}

struct Receipts;

impl Schema for Receipts {
    fn encode(&self) -> Vec<u8> {
        Vec::new()
    }

    fn decode(_: &[u8]) -> Result<Self, String> {
        Ok(Self)
    }

    fn layout(&self) -> Layout {
        Layout { blind: true, ..Layout::default() }
    }
}
