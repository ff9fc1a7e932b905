//! Change streams, read from the store's feed.
//!
//! The feed has each row's change, in commit order and only once it is synced. What an event needs
//! beyond the rows travels with it, as a note: BSON fields that go into the event as they are.

mod event;
mod stream;
mod token;

use documents::{Builder, Doc, Document, Namespace, Value, describe_update, doc};
use store::Table;

use crate::collection::Collection;
use crate::session::SessionId;
pub use stream::ChangeStream;

/// Writes the notes of rows' changes.
#[derive(Clone, Copy, Default)]
pub struct Note<'a> {
    transaction: Option<(&'a SessionId, i64)>,
}

impl<'a> Note<'a> {
    pub fn in_transaction(session: &'a SessionId, number: i64) -> Self {
        Self { transaction: Some((session, number)) }
    }

    /// Also that of a replacement. It is usually empty.
    pub fn of_insert(self) -> Vec<u8> {
        if self.transaction.is_some() { self.start().into_bytes() } else { Vec::new() }
    }

    pub fn of_update(self, old: Doc, new: Doc) -> Vec<u8> {
        let mut note = self.start();
        note.push("updateDescription", &describe_update(old, new));
        note.into_bytes()
    }

    /// A row's key cannot be decoded, and the feed may not keep the row.
    pub fn of_delete(self, old: Doc) -> Vec<u8> {
        let mut note = self.start();
        note.document("documentKey", |key| _ = key.push("_id", old.get("_id")));
        note.into_bytes()
    }

    fn start(self) -> Builder {
        let mut note = Builder::new();
        if let Some((session, number)) = self.transaction {
            note.push("txnNumber", number)
                .push("lsid", &doc! { "id": Value::Binary(4, &session.uuid) });
        }
        note
    }
}

/// An event about a collection or database as a whole.
pub struct Announcement(Document);

impl Announcement {
    fn start(
        kind: &str,
        (database, name): (&str, Option<&str>),
        uuid: Option<&[u8; 16]>,
        description: Option<Doc>,
    ) -> Builder {
        let mut event = Builder::new();
        event
            .push("operationType", kind)
            .push("collectionUUID", uuid.map(|uuid| Value::Binary(4, uuid)));
        event
            .push("ns", &doc! { "db": database, "coll": name })
            .push("operationDescription", description);
        event
    }

    pub fn about(table: &Table<Collection>, kind: &str, description: Option<Doc>) -> Self {
        let uuid = Some(&table.schema().definition.uuid);
        Self(Self::start(kind, (table.namespace(), Some(table.name())), uuid, description).finish())
    }

    pub fn created(namespace: &Namespace, collection: &Collection) -> Self {
        let (name, uuid) = (
            (&*namespace.database, Some(&*namespace.collection)),
            Some(&collection.definition.uuid),
        );
        Self(Self::start("create", name, uuid, Some(collection.options())).finish())
    }

    pub fn renamed(table: &Table<Collection>, to: &Namespace) -> Self {
        let to = doc! { "db": &to.database, "coll": &to.collection };
        let mut event = Builder::new();
        event
            .extend(Self::about(table, "rename", Some(doc! { "to": &to }.as_doc())).0.as_doc())
            .push("to", &to);
        Self(event.finish())
    }

    pub fn dropped_database(database: &str) -> Self {
        Self(Self::start("dropDatabase", (database, None), None, None).finish())
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}
