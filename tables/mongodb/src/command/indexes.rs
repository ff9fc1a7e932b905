//! `createIndexes` and `dropIndexes`.

use std::sync::Arc;

use documents::{Builder, Doc, Error, Result, Value, code, compare, doc, fail};
use store::{IndexState, Table};

use super::call::Call;
use crate::changes::Announcement;
use crate::collection::catalog::Editor;
use crate::collection::{Collection, Definition, Shape};
use crate::error::from_store;
use crate::fields::{Fields, wrong_type};
use crate::index::{ColumnKind, Index, is_within, spec};
use crate::server::Server;
use crate::write::explain_duplicate;

const MAX_INDEXES: usize = 64;

/// Indexes that differ in one of these are different, and may share a key pattern.
const SIGNATURE: [&str; 5] =
    ["key", "collation", "partialFilterExpression", "wildcardProjection", "weights"];
const OTHER_OPTIONS: [&str; 6] =
    ["expireAfterSeconds", "default_language", "language_override", "bits", "min", "max"];

pub fn create_indexes(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, server) = (call.namespace()?, call.server);
    let specs = call.documents("indexes")?;
    // The one member is any quorum. An unknown option is refused, even though mongorestore would
    // let it pass.
    call.fields.take("commitQuorum");
    call.fields.flag("ignoreUnknownIndexOptions")?;
    call.table(&namespace)?;
    call.fields.finish()?;
    if specs.is_empty() {
        fail!(code::BAD_VALUE, "Must specify at least one index to create");
    }
    let table = server.collections.edit(|editor| {
        let old = server.collections.stored(&namespace)?;
        let base = match &old {
            Some(table) => table.schema().definition.clone(),
            None => server.collections.define(doc! {})?,
        };
        let mut collection = Collection::new(base)?;
        let before = collection.listed_indexes().count();
        let mut added = Vec::new();
        for spec in specs.iter() {
            let index = Arc::new(spec::normalize(*spec, collection.collation.as_ref())?);
            if is_new(&collection, &index)? {
                collection.definition.indexes.push(Arc::clone(&index));
                added.push(index);
            }
        }
        if call.common.is_in_transaction
            && !added.is_empty()
            && old.as_ref().is_some_and(|it| it.usage().count > 0)
        {
            fail!(
                code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
                "A transaction can create an index only on an empty collection"
            );
        }
        out.push("numIndexesBefore", before as i32)
            .push("numIndexesAfter", (before + added.len()) as i32);
        if added.is_empty()
            && let Some(old) = old
        {
            out.push("note", "all indexes already exist");
            return Ok(old);
        }
        out.push("createdCollectionAutomatically", old.is_none());
        out.push(
            "commitQuorum",
            server.options.mongodb_replica_set.as_ref().map(|_| "votingMembers"),
        );
        let table = match &old {
            Some(old) => editor.alter(old, collection.definition)?,
            None => editor.create(&namespace, collection.definition)?,
        };
        announce(editor, &table, "createIndexes", &added);
        Ok(table)
    })?;
    let is_built = table.indexes().iter().all(store::Index::is_ready);
    call.perform(is_built, |_| await_builds(server, &table, &|_| Ok(None)))
}

/// Whether it is yet to be made. Fails if it clashes with one that exists.
fn is_new(collection: &Collection, new: &Index) -> Result<bool> {
    let agree = |old: &Index, names: &[&str]| {
        names.iter().all(|it| compare(old.spec().get(it), new.spec().get(it), None).is_eq())
    };
    for old in collection.listed_indexes() {
        let is_alike = agree(old, &SIGNATURE)
            && (old.is_unique, old.is_sparse) == (new.is_unique, new.is_sparse);
        let (code, problem) = match (old.name == new.name, is_alike) {
            (_, true) if spec::is_id_pattern(new.key_pattern()) => return Ok(false),
            (true, true) if agree(old, &OTHER_OPTIONS) => return Ok(false),
            (true, true) => (
                code::INDEX_OPTIONS_CONFLICT,
                "An equivalent index already exists with the same name but different options",
            ),
            (true, false) if old.text().is_none() || new.text().is_none() => (
                code::INDEX_KEY_SPECS_CONFLICT,
                "An existing index has the same name as the requested index",
            ),
            (false, true) => {
                (code::INDEX_OPTIONS_CONFLICT, "Index already exists with a different name")
            }
            _ if old.text().is_some() && new.text().is_some() => {
                (code::INDEX_OPTIONS_CONFLICT, "A collection can have only one text index")
            }
            _ => continue,
        };
        fail!(code, "{problem}. Requested index: {}, existing index: {}", new.spec(), old.spec());
    }
    if collection.listed_indexes().count() >= MAX_INDEXES {
        fail!(code::CANNOT_CREATE_INDEX, "A collection can have at most {MAX_INDEXES} indexes");
    }
    if let Shape::Series(series) = &collection.shape {
        let is_meta =
            |path: &str| series.meta_field.as_ref().is_some_and(|meta| is_within(path, meta));
        let measured = || {
            new.columns
                .iter()
                .filter(|it| !is_meta(it.path.as_str()) && it.path.as_str() != series.time_field)
        };
        let is_sparse_measure = new.is_sparse && measured().next().is_some();
        if new.is_unique
            || new.text().is_some()
            || is_sparse_measure
            || (new.ttl_seconds.is_some() && new.partial.is_none())
        {
            fail!(
                code::INVALID_OPTIONS,
                "A time series cannot have a unique or text index, a sparse one on measurements, or a TTL index that is not partial"
            );
        }
        if measured().any(|it| matches!(it.kind, ColumnKind::Geo(grid) if !grid.is_spherical)) {
            fail!(
                code::CANNOT_CREATE_INDEX,
                "A time series cannot have a 2d index on measurements"
            );
        }
    }
    Ok(true)
}

fn announce(editor: &mut Editor, table: &Table<Collection>, kind: &str, indexes: &[Arc<Index>]) {
    let mut description = Builder::new();
    description.array("indexes", |list| list.extend(indexes.iter().map(|index| index.spec())));
    editor.announce(Announcement::about(table, kind, Some(description.finish().as_doc())));
}

/// Waits for the store to build the table's new indexes. If one fails, `undo` says what is to take
/// the place of each that was new.
pub fn await_builds(
    server: &Server,
    table: &Table<Collection>,
    undo: &dyn Fn(&Index) -> Result<Option<Index>>,
) -> Result<()> {
    let building: Vec<_> = table.indexes().iter().filter(|index| !index.is_ready()).collect();
    let Some(failure) = building.iter().find_map(|index| index.wait_built().err()) else {
        return Ok(());
    };
    server.collections.edit(|editor| {
        let Some(table) = server.collections.by_id(table.id()) else { return Ok(()) };
        let mut definition =
            Definition { indexes: Vec::new(), ..table.schema().definition.clone() };
        for (index, stored) in table.schema().indexes().iter().zip(table.indexes()) {
            let is_undone = building.iter().any(|it| it.name() == stored.name())
                || matches!(stored.state(), IndexState::Failed(_));
            definition.indexes.extend(if is_undone {
                undo(index)?.map(Arc::new)
            } else {
                Some(Arc::clone(index))
            });
        }
        editor.alter(&table, definition).map(drop)
    })?;
    Err(build_error(server, table, failure).context("Index build failed"))
}

fn build_error(server: &Server, table: &Table<Collection>, failure: store::Error) -> Error {
    match &failure {
        store::Error::Duplicate { row_key, .. } => {
            let row = server.store().get(table, row_key).ok().flatten();
            explain_duplicate(
                table,
                failure,
                row.as_ref().map_or(Doc::EMPTY, |row| Doc::trusted(row.data())),
            )
        }
        store::Error::Dropped => {
            Error::new(code::INDEX_BUILD_ABORTED, "the index or its collection was dropped")
        }
        _ => from_store(failure),
    }
}

/// The index with this name or key pattern.
pub fn find_index<'c>(collection: &'c Collection, target: Value) -> Result<&'c Index> {
    let mut found = collection.listed_indexes().filter(|index| match target {
        Value::Document(pattern) => index.has_key_pattern(pattern),
        name => name.as_str() == Some(&index.name),
    });
    match (found.next(), found.next()) {
        (Some(index), None) => Ok(index),
        (None, _) => fail!(code::INDEX_NOT_FOUND, "index not found: {target}"),
        _ => fail!(
            code::AMBIGUOUS_INDEX_KEY_PATTERN,
            "Several indexes have the key {target}: identify one by name"
        ),
    }
}

pub fn drop_indexes(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, collections) = (call.namespace()?, &call.server.collections);
    let targets: Option<Vec<Value>> = match call.fields.required("index", Fields::any)? {
        Value::String("*") => None,
        Value::Array(names) if names.count() == 1 && names.at(0).as_str() == Some("*") => None,
        one @ (Value::String(_) | Value::Document(_)) => Some(vec![one]),
        Value::Array(names) if names.values().all(|name| name.as_str().is_some()) => {
            Some(names.values().collect())
        }
        other => {
            return Err(wrong_type(
                "dropIndexes",
                "index",
                other,
                "[string, object, array of strings]",
            ));
        }
    };
    call.table(&namespace)?;
    call.fields.finish()?;
    collections.edit(|editor| {
        let table = collections.existing(&namespace)?;
        let is_id = |index: &Index| spec::is_id_pattern(index.key_pattern());
        let named = targets
            .iter()
            .flatten()
            .map(|target| find_index(table.schema(), *target))
            .collect::<Result<Vec<_>>>()?;
        if named.iter().any(|index| is_id(index)) {
            fail!(code::INVALID_OPTIONS, "cannot drop _id index");
        }
        let is_dropped = |index: &Arc<Index>| {
            !is_id(index) && (targets.is_none() || named.iter().any(|it| it.name == index.name))
        };
        let (dropped, indexes): (Vec<_>, Vec<_>) =
            table.schema().indexes().iter().cloned().partition(is_dropped);
        out.push("nIndexesWas", table.schema().listed_indexes().count() as i32);
        out.push("msg", targets.is_none().then_some("non-_id indexes dropped for collection"));
        if !dropped.is_empty() {
            announce(editor, &table, "dropIndexes", &dropped);
            editor.alter(&table, Definition { indexes, ..table.schema().definition.clone() })?;
        }
        Ok(())
    })
}
