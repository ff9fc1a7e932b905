//! A change as a client sees it.

use documents::{Builder, Doc, Document, Result, Value, code, doc, fail};
use store::{Change, ChangeKind};

use super::token::Token;
use crate::error::from_store;
use crate::fields::Fields;
use crate::server::{Server, cluster_time};

/// What the client wants in its events.
pub struct Style {
    after: Want,
    before: Want,
    is_expanded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Nothing,
    /// The document as it is now.
    Lookup,
    IfKept,
    Required,
}

impl Style {
    pub fn parse(options: &mut Fields) -> Result<Self> {
        let mut want = |name, choices: &[&str]| -> Result<Want> {
            Ok(match options.choice(name, choices)? {
                Some("updateLookup") => Want::Lookup,
                Some("whenAvailable") => Want::IfKept,
                Some("required") => Want::Required,
                _ => Want::Nothing,
            })
        };
        Ok(Self {
            after: want("fullDocument", &["default", "updateLookup", "whenAvailable", "required"])?,
            before: want("fullDocumentBeforeChange", &["off", "whenAvailable", "required"])?,
            is_expanded: options.boolean("showExpandedEvents")?.unwrap_or(false),
        })
    }

    pub fn of_announcement(&self, change: &Change) -> Option<Document> {
        let note = note(change);
        let is_basic =
            matches!(note.get("operationType").as_str(), Some("drop" | "rename" | "dropDatabase"));
        let is_shown =
            |name| self.is_expanded || !matches!(name, "collectionUUID" | "operationDescription");
        (is_basic || self.is_expanded).then(|| {
            let mut event = start(Token::at(change.position()), note.get("operationType"));
            note.elements().skip(1).filter(|it| is_shown(it.name())).for_each(|it| event.copy(it));
            event.finish()
        })
    }

    pub fn of_row(&self, change: &Change, server: &Server) -> Result<Document> {
        let (note, old, new) = (
            note(change),
            change.old_data().map(Doc::trusted),
            change.new_data().map(Doc::trusted),
        );
        let kind = match change.kind() {
            ChangeKind::Insert => "insert",
            ChangeKind::Delete => "delete",
            _ if note.has("updateDescription") => "update",
            _ => "replace",
        };
        let table = || server.collections.by_id(change.table_id());
        let mut event = start(Token::at(change.position()), kind.into());
        if self.is_expanded
            && let Some(table) = table()
        {
            event.push("collectionUUID", Value::Binary(4, &table.schema().definition.uuid));
        }
        match (kind, self.after) {
            ("insert" | "replace", _) | ("update", Want::IfKept | Want::Required) => {
                _ = event.push("fullDocument", new)
            }
            ("update", Want::Lookup) => {
                let now = table()
                    .map(|table| server.store().get(&table, change.key()))
                    .transpose()
                    .map_err(from_store)?
                    .flatten();
                event.push(
                    "fullDocument",
                    now.as_ref().map_or(Value::Null, |row| Doc::trusted(row.data()).into()),
                );
            }
            _ => {}
        }
        event.push("ns", &doc! { "db": change.namespace(), "coll": change.name() });
        event
            .push("documentKey", new.map(|new| doc! { "_id": new.get("_id") }).as_ref())
            .extend(note);
        match (old, self.before) {
            _ if kind == "insert" || self.before == Want::Nothing => {}
            (None, Want::Required) => {
                fail!(
                    code::NO_MATCHING_DOCUMENT,
                    "The document as it was before a change was not kept: enable changeStreamPreAndPostImages"
                );
            }
            (old, _) => {
                _ = event.push("fullDocumentBeforeChange", Value::from(old).or(Value::Null))
            }
        }
        Ok(event.finish())
    }
}

pub fn invalidation(token: Token) -> Document {
    start(token, "invalidate".into()).finish()
}

pub fn note(change: &Change) -> Doc<'_> {
    if change.note().is_empty() { Doc::EMPTY } else { Doc::trusted(change.note()) }
}

fn start(token: Token, kind: Value) -> Builder {
    let seq = token.position.seq;
    let mut event = Builder::with_capacity(512);
    event.push("_id", &token.to_document()).push("operationType", kind);
    event
        .push("clusterTime", Value::Timestamp(cluster_time(seq)))
        .push("wallTime", Value::Date((seq / 1000).cast_signed()));
    event
}
