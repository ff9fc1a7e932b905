//! The sizes of collections, the use of their indexes, and whether the two agree.

use std::sync::atomic::Ordering::Relaxed;

use documents::{Builder, Doc, Document, Namespace, Result, Value, doc, fail};
use store::{Direction, Range, Snapshot, Table};

use super::call::Call;
use super::handshake::own_address;
use crate::collection::{Collection, Shape, names};
use crate::error::from_store;
use crate::fields::Fields;
use crate::index::Index;

/// Bytes before compression. Collections share the store's files, so none has a size on disk.
#[derive(Default)]
pub struct Sizes {
    documents: i64,
    data_bytes: i64,
    indexes: i64,
    index_bytes: i64,
}

impl Sizes {
    pub fn of(tables: &[Table<Collection>]) -> Self {
        let mut sizes = Self::default();
        for table in tables {
            sizes.documents += table.usage().count.cast_signed();
            sizes.data_bytes += table.usage().bytes.cast_signed();
            sizes.indexes += table.schema().listed_indexes().count() as i64;
            sizes.index_bytes +=
                table.indexes().iter().map(|index| index.usage().bytes.cast_signed()).sum::<i64>();
        }
        sizes
    }

    pub fn total(&self) -> i64 {
        self.data_bytes + self.index_bytes
    }
}

fn scale(fields: &mut Fields) -> Result<i64> {
    Ok(fields.integer("scale", 1..=i64::MAX)?.unwrap_or(1))
}

pub fn db_stats(call: &mut Call, out: &mut Builder) -> Result<()> {
    let scale = scale(&mut call.fields)?;
    call.fields.unsupported(&["freeStorage"])?;
    call.fields.finish()?;
    let tables = call.server.collections.in_database(call.common.database);
    let (sizes, views) =
        (Sizes::of(&tables), tables.iter().filter(|table| table.schema().is_view()).count());
    let scaled = |bytes: i64| bytes as f64 / scale as f64;
    out.push("db", call.common.database)
        .push("collections", (tables.len() - views) as i64)
        .push("views", views as i64);
    out.push("objects", sizes.documents)
        .push("avgObjSize", sizes.data_bytes as f64 / sizes.documents.max(1) as f64);
    out.push("dataSize", scaled(sizes.data_bytes)).push("storageSize", scaled(sizes.data_bytes));
    out.push("indexes", sizes.indexes).push("indexSize", scaled(sizes.index_bytes));
    out.push("totalSize", scaled(sizes.total())).push("scaleFactor", scale);
    Ok(())
}

pub fn coll_stats(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, scale) = (call.namespace()?, scale(&mut call.fields)?);
    call.fields.finish()?;
    out.push("ns", &names::full(&namespace));
    write_storage(call.server.collections.stored(&namespace)?.as_ref(), scale, out);
    Ok(())
}

fn write_storage(table: Option<&Table<Collection>>, scale: i64, out: &mut Builder) {
    let sizes = Sizes::of(table.map_or(&[], std::slice::from_ref));
    let scaled = |bytes: i64| Value::integer(bytes / scale);
    out.push("size", scaled(sizes.data_bytes)).push("count", Value::integer(sizes.documents));
    out.push("avgObjSize", sizes.data_bytes.checked_div(sizes.documents).map(Value::integer));
    out.push("storageSize", scaled(sizes.data_bytes));
    let capped = table
        .map(Table::schema)
        .filter(|it| matches!(it.shape, Shape::Capped(_)))
        .map(Collection::options);
    out.push("capped", capped.is_some()).push("max", capped.map(|it| it.get("max").or(0.into())));
    out.push("maxSize", capped.and_then(|it| it.get("size").exact_i64()).map(scaled));
    out.push("nindexes", Value::integer(sizes.indexes))
        .push("totalIndexSize", scaled(sizes.index_bytes));
    out.document("indexSizes", |out| {
        for (table, index) in table
            .iter()
            .flat_map(|table| table.schema().listed_indexes().map(move |it| (table, it)))
        {
            out.push(
                &index.name,
                scaled(
                    table
                        .index(&index.stored_name())
                        .map_or(0, |it| it.usage().bytes.cast_signed()),
                ),
            );
        }
    });
    out.push("totalSize", scaled(sizes.total())).push("scaleFactor", Value::integer(scale));
}

/// `$collStats`.
pub fn of_stage(call: &Call, namespace: &Namespace, options: Doc) -> Result<Document> {
    let mut fields = Fields::of("$collStats", options);
    let (storage, count) = (fields.document("storageStats")?, fields.document("count")?);
    fields.unsupported(&["latencyStats", "queryExecStats"])?;
    fields.finish()?;
    let mut out = Builder::new();
    out.push("ns", &names::full(namespace))
        .push("host", &own_address(call))
        .push("localTime", Value::Date(call.server.now_millis()));
    if let Some(storage) = storage {
        let mut fields = Fields::of("$collStats.storageStats", storage);
        let (table, scale) = (call.server.collections.existing(namespace)?, scale(&mut fields)?);
        fields.finish()?;
        out.document("storageStats", |out| write_storage(Some(&table), scale, out));
    }
    if let Some(count) = count {
        Fields::of("$collStats.count", count).finish()?;
        out.push(
            "count",
            Value::integer(
                call.server.collections.existing(namespace)?.usage().count.cast_signed(),
            ),
        );
    }
    Ok(out.finish())
}

/// `$indexStats`. The counts begin when the server starts.
pub fn of_indexes(
    call: &Call,
    table: Option<&Table<Collection>>,
    options: Doc,
) -> Result<Vec<Document>> {
    if !options.is_empty() {
        fail!(28803, "The $indexStats stage specification must be an empty object");
    }
    let since =
        Value::Date(call.server.now_millis() - call.server.started.elapsed().as_millis() as i64);
    let describe = |index: &Index| {
        let accesses = doc! { "ops": index.uses.load(Relaxed).cast_signed(), "since": since };
        doc! { "name": &index.name, "key": index.key_pattern(), "host": &own_address(call), "accesses": &accesses, "spec": index.spec() }
    };
    Ok(table.iter().flat_map(|table| table.schema().listed_indexes()).map(describe).collect())
}

/// Checks on a snapshot that every document is valid BSON, and that each index has exactly the
/// entries that the documents give it. The check is always the full one, and holds up no writer.
pub fn validate(call: &mut Call, out: &mut Builder) -> Result<()> {
    let namespace = call.namespace()?;
    for option in ["full", "scandata", "background", "metadata", "checkBSONConformance"] {
        call.fields.take(option);
    }
    call.fields.unsupported(&["repair", "fixMultikey"])?;
    call.fields.finish()?;
    let (table, (snapshot, _)) = (call.server.collections.existing(&namespace)?, call.snapshot()?);
    let audit = call.perform(false, |call| Audit::of(call, &table, &snapshot))?;

    out.push("ns", &names::full(&namespace))
        .push("uuid", Value::Binary(4, &table.schema().definition.uuid));
    out.push("nInvalidDocuments", Value::integer(audit.malformed))
        .push("nNonCompliantDocuments", Value::integer(audit.noncompliant));
    out.push("nrecords", Value::integer(audit.rows)).push("nIndexes", audit.indexes.len() as i32);
    out.document("keysPerIndex", |out| {
        audit.indexes.iter().for_each(|(name, keys, _)| _ = out.push(name, Value::integer(*keys)))
    });
    out.document("indexDetails", |out| {
        audit
            .indexes
            .iter()
            .for_each(|(name, _, agrees)| _ = out.push(name, &doc! { "valid": *agrees }))
    });
    let disagreeing = audit.indexes.iter().filter(|(.., agrees)| !agrees);
    let mut errors: Vec<_> = disagreeing
        .map(|(name, ..)| format!("the index {name} does not agree with the documents"))
        .collect();
    errors.extend((audit.malformed > 0).then(|| "some documents are not valid BSON".to_owned()));
    out.push("valid", errors.is_empty()).push("repaired", false);
    out.array("warnings", |list| {
        list.extend((audit.noncompliant > 0).then_some("some documents do not meet the validator"))
    });
    out.array("errors", |list| list.extend(&errors));
    Ok(())
}

#[derive(Default)]
struct Audit {
    rows: i64,
    malformed: i64,
    noncompliant: i64,
    /// Each one's name, its entries, and whether they are right.
    indexes: Vec<(String, i64, bool)>,
}

/// Equal sets of entries have equal digests, in whatever order they are added.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digest {
    count: i64,
    sum: i64,
}

impl Digest {
    fn add(&mut self, key: &[u8], row_key: &[u8]) {
        *self = Self {
            count: self.count + 1,
            sum: self.sum.wrapping_add(store::key::token(&[key, row_key].concat())),
        };
    }
}

impl Audit {
    fn of(call: &Call, table: &Table<Collection>, snapshot: &Snapshot) -> Result<Self> {
        let (collection, mut audit, mut is_ordered) = (table.schema(), Self::default(), true);
        let ready = collection
            .indexes()
            .iter()
            .zip(table.indexes())
            .filter(|(_, stored)| snapshot.can_use(stored));
        let mut expected: Vec<_> =
            ready.map(|(index, stored)| (index, stored, Digest::default())).collect();
        for row in snapshot.scan(table, &Range::all(), Direction::Forward) {
            let row = row.map_err(from_store)?;
            call.operation.check()?;
            audit.rows += 1;
            let Ok(doc) = Doc::validate(row.data(), documents::MAX_DEPTH) else {
                audit.malformed += 1;
                continue;
            };
            audit.noncompliant +=
                i64::from(collection.validator.as_ref().is_some_and(|it| !it.accepts(doc)));
            is_ordered &= collection.key_of_id(doc.get("_id")) == row.key();
            for (index, _, digest) in &mut expected {
                let mut keys = std::collections::BTreeSet::new();
                index.entries(doc, &mut Vec::new(), |key| _ = keys.insert(key.to_vec()))?;
                keys.iter().for_each(|key| digest.add(key, row.key()));
            }
        }
        audit.indexes.extend(
            collection.id_order().map(|index| (index.name.clone(), audit.rows, is_ordered)),
        );
        for (index, stored, expected) in expected {
            let mut actual = Digest::default();
            for entry in snapshot.scan_index(stored, &Range::all(), Direction::Forward) {
                let entry = entry.map_err(from_store)?;
                call.operation.check()?;
                actual.add(entry.key(), entry.row_key());
            }
            audit.indexes.push((index.name.clone(), actual.count, actual == expected));
        }
        Ok(audit)
    }
}
