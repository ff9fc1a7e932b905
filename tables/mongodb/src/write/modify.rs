//! Updates, upserts and deletes.

use std::iter::once;

use documents::{
    Context, Doc, Document, Filter, Namespace, Result, Update, code, fail, key, prepare_insert,
};
use store::{Row, Snapshot, Table};

use super::unit::new_key;
use super::{Outcome, Scope, Writer};
use crate::collection::Collection;
use crate::plan::{self, Selection};

/// One statement.
pub struct Modification<'a> {
    pub selection: Selection,
    pub action: Action<'a>,
    pub is_multi: bool,
    pub image: Image,
    pub context: Context,
}

/// Given the match if there is one, gives what is to be stored, if anything.
pub type Merger<'a> = &'a mut dyn FnMut(Option<Doc>) -> Result<Option<Document>>;

pub enum Action<'a> {
    Delete,
    Update { update: Update, is_upsert: bool },
    Merge(Merger<'a>),
}

/// Which version of the document is wanted back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    None,
    Before,
    After,
}

impl Action<'_> {
    fn can_insert(&self) -> bool {
        matches!(self, Self::Update { is_upsert: true, .. } | Self::Merge(_))
    }

    /// Nothing stands for a delete.
    fn revise(&mut self, old: Doc, filter: &Filter) -> Result<Option<Document>> {
        Ok(match self {
            Self::Delete => None,
            Self::Update { update, .. } => Some(update.apply(old, filter)?),
            Self::Merge(merge) => Some(match merge(Some(old))? {
                Some(new) => storable(&new)?,
                None => old.to_owned(),
            }),
        })
    }

    fn invent(&mut self, filter: &Filter) -> Result<Option<Document>> {
        match self {
            Self::Update { update, is_upsert: true } => update.upsert(filter).map(Some),
            Self::Merge(merge) => merge(None)?.as_ref().map(storable).transpose(),
            _ => Ok(None),
        }
    }

    fn is_replacement(&self) -> bool {
        !matches!(self, Self::Update { update, .. } if !update.is_replacement())
    }
}

fn storable(document: &Document) -> Result<Document> {
    Ok(Document::trusted(prepare_insert(document.as_doc())?.into_owned()))
}

impl Modification<'_> {
    /// The only row that can match, if the filter is no more than its `_id`.
    pub fn key(&self, collection: &Collection) -> Option<Vec<u8>> {
        let selection = &self.selection;
        let is_plain = selection.hint.is_none()
            && selection.filter.collation() == collection.collation.as_ref();
        collection.key_of_filter(selection.filter.source()).filter(|_| is_plain)
    }

    fn find(&self, table: &Table<Collection>, snapshot: &Snapshot) -> Result<Option<Row>> {
        plan::select(table, snapshot, &self.selection, &self.context)?.first()
    }
}

impl Writer<'_> {
    pub fn modify(
        &mut self,
        namespace: &Namespace,
        change: &mut Modification,
        statement: u32,
    ) -> Result<Outcome> {
        if change.is_multi && matches!(self.scope, Scope::Retryable { .. }) {
            fail!(code::INVALID_OPTIONS, "A write to several documents cannot be retryable");
        }
        if let Some(outcome) = self.recall(statement)? {
            return Ok(outcome);
        }
        loop {
            let collections = &self.server.collections;
            let table = match collections.stored(namespace)? {
                Some(table) => table,
                None if change.action.can_insert() => collections.stored_or_new(namespace)?,
                None => return Ok(Outcome::default()),
            };
            self.check_writable(&table)?;
            match self.attempt(&table, change, statement) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(error) if error.code() == code::NAMESPACE_NOT_FOUND && !table.is_current() => {}
                Err(error) => return Err(error),
            }
            self.operation.check()?;
        }
    }

    /// Gives nothing if another write came between, and the search must start again.
    fn attempt(
        &mut self,
        table: &Table<Collection>,
        change: &mut Modification,
        statement: u32,
    ) -> Result<Option<Outcome>> {
        if let Some(key) = change.key(table.schema()) {
            return match self.change_row(table, &key, None, change, statement)? {
                Some(outcome) => Ok(Some(outcome)),
                None => self.upsert(table, None, change, statement),
            };
        }
        let snapshot = self.scope.snapshot(self.server);
        plan::bind_text(&mut change.selection.filter, table, &snapshot)?;
        let (selected, seq) =
            (plan::select(table, &snapshot, &change.selection, &change.context)?, snapshot.seq());
        // A transaction would copy its writes rather than change a snapshot that is still held.
        drop(snapshot);
        if !change.is_multi {
            return match selected.first()? {
                Some(found) => self.change_row(table, found.key(), Some(&found), change, statement),
                None => self.upsert(table, Some(seq), change, statement),
            };
        }
        // Each document is changed in a commit of its own, as in MongoDB.
        let mut total = Outcome::default();
        for found in selected.matches {
            let found = found?;
            let outcome = self
                .change_row(table, found.key(), Some(&found), change, statement)?
                .unwrap_or_default();
            total.count += outcome.count;
            total.modified += outcome.modified;
        }
        if total.count > 0 {
            Ok(Some(total))
        } else {
            self.upsert(table, Some(seq), change, statement)
        }
    }

    /// Gives nothing if the row has gone, or no longer matches. `found` is how it looked when it
    /// did.
    fn change_row(
        &mut self,
        table: &Table<Collection>,
        key: &[u8],
        found: Option<&Row>,
        change: &mut Modification,
        statement: u32,
    ) -> Result<Option<Outcome>> {
        let mut unit = self.begin(table, once(key), statement)?;
        let Some(row) = unit.get(key)? else { return Ok(None) };
        let (old, Selection { filter, sort, .. }) = (Doc::trusted(row.data()), &change.selection);
        if found.is_some_and(|found| found.data() != row.data())
            && (sort.is_some() || !filter.matches(old)?)
        {
            return Ok(None);
        }
        let new = change.action.revise(old, filter)?;
        let mut outcome = Outcome { count: 1, ..Outcome::default() };
        match &new {
            None => unit.delete(&row)?,
            Some(new) if new.bytes() == old.bytes() => {}
            Some(new) => {
                unit.update(&row, new.as_doc(), change.action.is_replacement())?;
                outcome.modified = 1;
            }
        }
        outcome.image = match change.image {
            Image::None => None,
            Image::Before => Some(old.to_owned()),
            Image::After => new,
        };
        if unit.commit(&outcome)? {
            Ok(Some(outcome))
        } else {
            self.change_row(table, key, found, change, statement)
        }
    }

    /// Inserts a document if none matches, as none did at the commit `searched`.
    ///
    /// It locks the filter as well as the row. So equal upserts take turns and insert only one
    /// document between them, even without a unique index.
    fn upsert(
        &mut self,
        table: &Table<Collection>,
        searched: Option<u64>,
        change: &mut Modification,
        statement: u32,
    ) -> Result<Option<Outcome>> {
        let Some(document) = change.action.invent(&change.selection.filter)? else {
            return Ok(Some(Outcome::default()));
        };
        let key = new_key(table.schema(), document.as_doc())?;
        let filter =
            key::of(change.selection.filter.source().into(), change.selection.filter.collation());
        let mut unit = self.begin(table, [key.as_slice(), &filter].into_iter(), statement)?;
        let latest = unit.snapshot();
        if searched != Some(latest.seq()) && change.find(table, &latest)?.is_some() {
            return Ok(None);
        }
        drop(latest);
        match unit.insert(&key, document.as_doc()) {
            // An upsert with another filter has just inserted a document that this one matches.
            Err(error)
                if error.code() == code::DUPLICATE_KEY
                    && change.find(table, &unit.snapshot())?.is_some() =>
            {
                return Ok(None);
            }
            inserted => inserted?,
        }
        let upserted = Some(document.as_doc().get("_id").to_owned());
        let image = (change.image == Image::After).then_some(document);
        let outcome = Outcome { count: 1, upserted, image, ..Outcome::default() };
        Ok(unit.commit(&outcome)?.then_some(outcome))
    }
}
