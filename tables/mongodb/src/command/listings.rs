//! `listDatabases`, `listCollections` and `listIndexes`.

use std::collections::BTreeMap;

use documents::{Builder, Doc, Document, Filter, Result, Value, code, doc, fail};
use store::Table;

use super::call::{Batching, Call};
use super::statistics::Sizes;
use crate::collection::{Collection, Shape, names};
use crate::cursor::Cursor;

fn filter(call: &mut Call) -> Result<Filter> {
    let given = call.fields.document("filter")?.unwrap_or(Doc::EMPTY);
    let filter = Filter::parse(given, &call.context(None, None, None)?)?;
    if filter.near().is_some() {
        fail!(5626500, "$near and $nearSphere are not allowed in this context");
    }
    if filter.text().is_some() {
        fail!(code::BAD_VALUE, "$text is not allowed in this context");
    }
    Ok(filter)
}

fn matching(filter: &Filter, entries: impl Iterator<Item = Document>) -> Result<Vec<Document>> {
    entries
        .filter_map(|entry| {
            filter.matches(entry.as_doc()).map(|is_match| is_match.then_some(entry)).transpose()
        })
        .collect()
}

pub fn list_databases(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (filter, names_only) = (filter(call)?, call.fields.flag("nameOnly")?.unwrap_or(false));
    // Every user is authorized for everything.
    call.fields.boolean("authorizedDatabases")?;
    call.fields.finish()?;
    let tables = call.server.collections.all();
    // `admin` always exists, since some commands run only there.
    let mut by_name = BTreeMap::from([("admin", &tables[..0])]);
    by_name.extend(
        tables.chunk_by(|a, b| a.namespace() == b.namespace()).map(|it| (it[0].namespace(), it)),
    );
    let describe = |(name, tables): (&str, &[Table<Collection>])| {
        let (bytes, is_empty) =
            (!names_only).then(|| (Sizes::of(tables).total(), tables.is_empty())).unzip();
        doc! { "name": name, "sizeOnDisk": bytes, "empty": is_empty }
    };
    let databases = matching(&filter, by_name.into_iter().map(describe))?;
    out.array("databases", |list| list.extend(&databases));
    if !names_only {
        let total: i64 =
            databases.iter().filter_map(|it| it.as_doc().get("sizeOnDisk").exact_i64()).sum();
        out.push("totalSize", total).push("totalSizeMb", total >> 20);
    }
    Ok(())
}

pub fn list_collections(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (filter, names_only) = (filter(call)?, call.fields.boolean("nameOnly")?.unwrap_or(false));
    call.fields.boolean("authorizedCollections")?;
    let batching = Batching::of(call.batch_size()?.unwrap_or(u64::MAX));
    call.fields.finish()?;
    let tables = call.server.collections.in_database(call.common.database);
    let entries = matching(&filter, tables.iter().map(|table| describe(table, names_only)))?;
    call.open_cursor(
        Cursor::of_documents(entries),
        &format!("{}.$cmd.listCollections", call.common.database),
        batching,
        out,
    )
}

fn describe(table: &Table<Collection>, is_brief: bool) -> Document {
    let collection = table.schema();
    let kind = match collection.shape {
        Shape::Plain | Shape::Capped(_) => "collection",
        Shape::Series(_) => "timeseries",
        Shape::View { .. } => "view",
    };
    let mut entry = Builder::new();
    entry.push("name", table.name()).push("type", kind);
    if !is_brief {
        let uuid = (kind == "collection").then_some(Value::Binary(4, &collection.definition.uuid));
        entry
            .push("options", collection.options())
            .push("info", &doc! { "readOnly": kind == "view", "uuid": uuid });
        let has_id_index = kind == "collection" && !collection.options().has("clusteredIndex");
        entry.push(
            "idIndex",
            collection.listed_indexes().next().filter(|_| has_id_index).map(|index| index.spec()),
        );
    }
    entry.finish()
}

pub fn list_indexes(call: &mut Call, out: &mut Builder) -> Result<()> {
    let namespace = call.namespace()?;
    let batching = Batching::of(call.batch_size()?.unwrap_or(u64::MAX));
    let wraps = call.fields.flag("includeIndexBuildInfo")?.unwrap_or(false);
    if call.fields.flag("includeBuildUUIDs")? == Some(true) && wraps {
        fail!(
            code::INVALID_OPTIONS,
            "includeBuildUUIDs and includeIndexBuildInfo cannot both be true"
        );
    }
    call.fields.finish()?;
    let table = call.server.collections.existing(&namespace)?;
    let collection = table.schema();
    let is_clustered = collection.options().has("clusteredIndex");
    let is_ready = |name: &str| table.index(name).is_none_or(store::Index::is_ready);
    let listed =
        collection.listed_indexes().filter(|index| is_ready(&index.stored_name())).enumerate();
    let specs = listed.map(|(place, index)| {
        let mut spec = Builder::new();
        spec.extend(index.spec());
        if is_clustered && place == 0 {
            spec.push("unique", true).push("clustered", true);
        }
        if wraps {
            doc! { "spec": &spec.finish() }
        } else {
            spec.finish()
        }
    });
    call.open_cursor(Cursor::of_documents(specs.collect()), &names::full(&namespace), batching, out)
}
