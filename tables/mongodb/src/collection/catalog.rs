//! Finds, makes and removes collections. Each change is announced to change streams in its commit.

use std::sync::Arc;
use std::time::Duration;

use documents::{Document, Namespace, Result, code, fail};
use store::{AnyTable, Catalog, Edit, Feed, Store, Table};

use super::{Collection, Definition, feed_spec, id_index, names};
use crate::changes::Announcement;
use crate::error::from_store;
use crate::index::ID_INDEX;

/// Holds collections that are being filled to replace others. No database can have this name.
const STAGING: &str = ".staging";

pub struct Collections {
    catalog: Catalog<Collection>,
    retention: Duration,
    feed: Option<Feed>,
}

/// One atomic change of the catalog. No other runs beside it, so what it looks up stays true.
pub struct Editor<'a> {
    collections: &'a Collections,
    edit: Edit<'a, Collection>,
}

impl Collections {
    pub fn open(store: &Store, retention: Duration) -> store::Result<Self> {
        let catalog = store.catalog::<Collection>("mongodb")?;
        let mut edit = catalog.edit();
        for table in catalog.all() {
            let definition = &table.schema().definition;
            if table.namespace() == STAGING {
                edit.remove(&table)?;
            } else if definition.retention != retention {
                let changed = Collection::new(Definition { retention, ..definition.clone() });
                edit.alter(&table, changed.map_err(store::Refusal::new)?)?;
            }
        }
        let spec = feed_spec(retention, false);
        let feed = if retention.is_zero() {
            edit.remove_feed(&spec.name);
            None
        } else {
            Some(edit.open_feed(&spec))
        };
        edit.commit()?;
        Ok(Self { catalog, retention, feed })
    }

    pub fn feed(&self) -> Option<&Feed> {
        self.feed.as_ref()
    }

    pub fn receipts(&self) -> &AnyTable {
        self.catalog.receipts()
    }

    pub fn get(&self, namespace: &Namespace) -> Option<Table<Collection>> {
        self.catalog.get(&namespace.database, &namespace.collection)
    }

    pub fn by_id(&self, id: u64) -> Option<Table<Collection>> {
        self.catalog.by_id(id)
    }

    pub fn in_database(&self, database: &str) -> Vec<Table<Collection>> {
        self.catalog.list(database)
    }

    /// Sorted by database.
    pub fn all(&self) -> Vec<Table<Collection>> {
        let mut all = self.catalog.all();
        all.retain(|table| table.namespace() != STAGING);
        all
    }

    /// Fails for a view.
    pub fn stored(&self, namespace: &Namespace) -> Result<Option<Table<Collection>>> {
        match self.get(namespace) {
            Some(table) if table.schema().is_view() => {
                fail!(
                    code::COMMAND_NOT_SUPPORTED_ON_VIEW,
                    "Namespace {} is a view, not a collection",
                    names::full(namespace)
                );
            }
            table => Ok(table),
        }
    }

    pub fn existing(&self, namespace: &Namespace) -> Result<Table<Collection>> {
        match self.stored(namespace)? {
            Some(table) => Ok(table),
            None => {
                fail!(code::NAMESPACE_NOT_FOUND, "ns does not exist: {}", names::full(namespace))
            }
        }
    }

    pub fn stored_or_new(&self, namespace: &Namespace) -> Result<Table<Collection>> {
        match self.stored(namespace)? {
            Some(table) => Ok(table),
            None => self.edit(|editor| match self.stored(namespace)? {
                Some(table) => Ok(table),
                None => editor.create(namespace, self.define(Document::default())?),
            }),
        }
    }

    /// A new collection with these options.
    pub fn define(&self, options: Document) -> Result<Definition> {
        let uuid = uuid::Uuid::new_v4().into_bytes();
        let mut definition =
            Definition { uuid, options, indexes: Vec::new(), retention: self.retention };
        let collection = Collection::new(definition.clone())?;
        definition.indexes.extend(match &collection.shape {
            super::Shape::Capped(_) => {
                Some(Arc::new(id_index(ID_INDEX, collection.collation.as_ref())?))
            }
            super::Shape::Series(_) => super::options::series_index(&collection)?.map(Arc::new),
            _ => None,
        });
        Ok(definition)
    }

    pub fn edit<T>(&self, change: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let mut editor = Editor { collections: self, edit: self.catalog.edit() };
        let result = change(&mut editor)?;
        editor.edit.commit().map_err(from_store)?;
        Ok(result)
    }

    /// Fills a new collection out of sight, and then puts it in the place of any other of its name.
    pub fn replace(
        &self,
        namespace: &Namespace,
        definition: Definition,
        fill: impl FnOnce(&Table<Collection>) -> Result<()>,
    ) -> Result<()> {
        names::check_new(namespace)?;
        let before = self.stored(namespace)?;
        let unwatched =
            Collection::new(Definition { retention: Duration::ZERO, ..definition.clone() })?;
        let name = hex::encode(definition.uuid);
        let staged =
            self.edit(|editor| editor.edit.create(STAGING, &name, unwatched).map_err(from_store))?;
        let swap = |editor: &mut Editor| {
            let now = self.stored(namespace)?;
            if let Some((before, now)) = before.as_ref().zip(now.as_ref())
                && before.id() == now.id()
                && !before.is_current()
            {
                fail!(
                    code::COMMAND_FAILED,
                    "the indexes or options of {} changed while it was being replaced",
                    names::full(namespace)
                );
            }
            now.iter().try_for_each(|old| editor.remove(old))?;
            editor.check_name(namespace)?;
            let watched = editor.alter(&staged, definition)?;
            editor
                .edit
                .rename(&watched, &namespace.database, &namespace.collection)
                .map_err(from_store)?;
            editor.announce(Announcement::created(namespace, watched.schema()));
            Ok(())
        };
        let result = fill(&staged).and_then(|()| self.edit(swap));
        if result.is_err() {
            self.edit(|editor| editor.remove_quietly(&staged))?;
        }
        result
    }
}

impl Editor<'_> {
    pub fn create(
        &mut self,
        namespace: &Namespace,
        definition: Definition,
    ) -> Result<Table<Collection>> {
        self.check_name(namespace)?;
        let collection = Collection::new(definition)?;
        self.announce(Announcement::created(namespace, &collection));
        self.edit.create(&namespace.database, &namespace.collection, collection).map_err(from_store)
    }

    pub fn alter(
        &mut self,
        table: &Table<Collection>,
        definition: Definition,
    ) -> Result<Table<Collection>> {
        self.edit.alter(table, Collection::new(definition)?).map_err(from_store)
    }

    pub fn remove(&mut self, table: &Table<Collection>) -> Result<()> {
        self.announce(Announcement::about(table, "drop", None));
        self.remove_quietly(table)
    }

    /// For a collection that a rename replaces, which is event enough.
    pub fn remove_quietly(&mut self, table: &Table<Collection>) -> Result<()> {
        self.edit.remove(table).map_err(from_store)
    }

    pub fn rename(&mut self, table: &Table<Collection>, to: &Namespace) -> Result<()> {
        self.check_name(to)?;
        self.announce(Announcement::renamed(table, to));
        self.edit.rename(table, &to.database, &to.collection).map(drop).map_err(from_store)
    }

    pub fn announce(&mut self, announcement: Announcement) {
        if let Some(feed) = &self.collections.feed {
            self.edit.announce(feed, announcement.bytes());
        }
    }

    fn check_name(&self, namespace: &Namespace) -> Result<()> {
        names::check_new(namespace)?;
        let (catalog, database) = (&self.collections.catalog, &namespace.database);
        let differs_in_case =
            |other: &str| other != database && other.eq_ignore_ascii_case(database);
        match catalog.all().iter().find(|table| differs_in_case(table.namespace())) {
            Some(other) => fail!(
                code::DATABASE_DIFFER_CASE,
                "db already exists with different case already have: [{}] trying to create [{database}]",
                other.namespace()
            ),
            None => Ok(()),
        }
    }
}
