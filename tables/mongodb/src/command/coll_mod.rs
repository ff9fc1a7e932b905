//! `collMod`: changes a collection's options, or those of one of its indexes.

use std::sync::Arc;

use documents::{Builder, Doc, Document, Namespace, Result, Value, code, doc, fail};
use store::Table;

use super::call::Call;
use super::collections::check_options;
use super::indexes::{self, find_index};
use crate::changes::Announcement;
use crate::collection::options::{self, CAPPED_BYTES, CAPPED_COUNT, overlay};
use crate::collection::{Collection, Definition, Shape, names};
use crate::fields::{Fields, whole, wrong_type};
use crate::index::{Index, spec};

const INVALID: i32 = code::INVALID_OPTIONS;

struct IndexChange<'a> {
    /// A name or a key pattern.
    target: Value<'a>,
    lifetime: Option<i64>,
    hidden: Option<bool>,
    prepare_unique: Option<bool>,
    unique: bool,
}

pub fn coll_mod(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, server) = (call.namespace()?, call.server);
    let changes = parse_options(&mut call.fields, server.now_millis())?;
    let index_change = call.fields.document("index")?.map(IndexChange::parse).transpose()?;
    let is_dry = call.fields.flag("dryRun")?.unwrap_or(false);
    call.table(&namespace)?;
    call.fields.finish()?;
    let is_conversion = index_change.as_ref().is_some_and(|change| change.unique);
    if is_dry && !is_conversion {
        fail!(INVALID, "dry run mode requires an index modification with unique: true.");
    }
    let existing = || match server.collections.get(&namespace) {
        Some(table) => Ok(table),
        None => fail!(code::NAMESPACE_NOT_FOUND, "ns does not exist: {}", names::full(&namespace)),
    };
    if let Some(change) = index_change.as_ref().filter(|change| change.unique) {
        let table = existing()?;
        call.perform(false, |call| change.check_for_duplicates(call, &table))?;
    }
    if is_dry {
        return Ok(());
    }
    let table = server.collections.edit(|editor| {
        let table = existing()?;
        let mut definition = Definition {
            options: changed_options(table.schema(), changes.as_doc())?,
            ..table.schema().definition.clone()
        };
        check_options(server, &namespace, definition.options.as_doc())?;
        if let Some(change) = &index_change {
            change.apply(table.schema(), &mut definition, out)?;
        }
        let mut description = Builder::new();
        description.extend(changes.as_doc()).push("index", call.body.get("index"));
        editor.announce(Announcement::about(&table, "modify", Some(description.finish().as_doc())));
        editor.alter(&table, definition)
    })?;
    if is_conversion { await_conversion(call, &namespace, &table) } else { Ok(()) }
}

/// `prepareUnique` does not lock, so a duplicate can still slip in. The index then goes back to how
/// it was.
fn await_conversion(
    call: &mut Call,
    namespace: &Namespace,
    table: &Table<Collection>,
) -> Result<()> {
    let revert = |index: &Index| {
        let spec =
            overlay(index.spec(), doc! { "unique": Value::Null, "prepareUnique": true }.as_doc());
        Index::new(spec).map(Some)
    };
    let built = call.perform(false, |call| indexes::await_builds(call.server, table, &revert));
    built.map_err(|error| {
        error.with_code(code::CANNOT_CONVERT_INDEX_TO_UNIQUE).context(names::full(namespace))
    })
}

/// The options that are to change. A null one is to go.
fn parse_options(fields: &mut Fields, now_millis: i64) -> Result<Document> {
    fields.unsupported(&["recordIdsReplicated"])?;
    let mut out = Builder::new();
    options::push_validation(fields, &mut out)?;
    let (source, stages) = options::view(fields)?;
    out.push("viewOn", source).push("pipeline", stages.map(Value::Array));
    out.push("size", fields.integer("cappedSize", CAPPED_BYTES)?.map(Value::integer));
    out.push("max", fields.integer("cappedMax", CAPPED_COUNT)?.map(options::capped_count));
    out.push("changeStreamPreAndPostImages", options::images(fields)?.as_ref())
        .push("timeseries", fields.document("timeseries")?);
    let lifetime = fields.take("expireAfterSeconds");
    match (lifetime, whole(lifetime)) {
        (Value::Missing | Value::Null, _) => &mut out,
        (Value::String("off"), _) => out.push("expireAfterSeconds", Value::Null),
        (Value::String(other), _) => {
            fail!(INVALID, "'expireAfterSeconds' must be a number or 'off', not '{other}'")
        }
        (_, Some(seconds)) => {
            out.push("expireAfterSeconds", options::lifetime(seconds, now_millis)?)
        }
        (_, None) => {
            return Err(wrong_type("collMod", "expireAfterSeconds", lifetime, "[string, long]"));
        }
    };
    Ok(out.finish())
}

fn changed_options(collection: &Collection, changes: Doc) -> Result<Document> {
    let old = collection.options();
    let applies = |name: &str| match (name, &collection.shape) {
        ("viewOn" | "pipeline", shape) => matches!(shape, Shape::View { .. }),
        ("size" | "max", shape) => matches!(shape, Shape::Capped(_)),
        ("timeseries", _) => old.has("timeseries"),
        ("expireAfterSeconds", _) => old.has("timeseries") || old.has("clusteredIndex"),
        (_, shape) => matches!(shape, Shape::Plain | Shape::Capped(_)),
    };
    if let Some((name, _)) = changes.iter().find(|(name, _)| !applies(name)) {
        fail!(INVALID, "The option '{name}' does not apply to this kind of collection or view");
    }
    let mut derived = Builder::new();
    if let Some((old, change)) =
        old.get("timeseries").as_document().zip(changes.get("timeseries").as_document())
    {
        derived.push("timeseries", &options::changed_series(old, change)?);
    }
    if changes
        .get("changeStreamPreAndPostImages")
        .as_document()
        .is_some_and(|it| !it.get("enabled").truthy())
    {
        derived.push("changeStreamPreAndPostImages", Value::Null);
    }
    if let Some(validator) = changes.get("validator").as_document() {
        let setting =
            |name, default| changes.get(name).or(old.get(name)).or(Value::String(default));
        derived.push("validator", validator.is_empty().then_some(Value::Null));
        derived
            .push("validationLevel", setting("validationLevel", "strict"))
            .push("validationAction", setting("validationAction", "error"));
    }
    Ok(overlay(overlay(old, changes).as_doc(), derived.finish().as_doc()))
}

impl<'a> IndexChange<'a> {
    fn parse(change: Doc<'a>) -> Result<Self> {
        let mut fields = Fields::of("collMod.index", change);
        let (name, pattern) = (fields.string("name")?, fields.document("keyPattern")?);
        let lifetime = fields.typed("expireAfterSeconds", "number", whole)?;
        let (hidden, prepare_unique, unique) =
            (fields.flag("hidden")?, fields.flag("prepareUnique")?, fields.flag("unique")?);
        fields.unsupported(&["forceNonUnique"])?;
        fields.finish()?;
        let count =
            [lifetime.is_some(), hidden.is_some(), prepare_unique.is_some(), unique.is_some()]
                .into_iter()
                .filter(|it| *it)
                .count();
        let problem = match () {
            () if name.is_some() == pattern.is_some() => {
                "Must specify either index name or key pattern."
            }
            () if count == 0 => "no expireAfterSeconds, hidden, unique, or prepareUnique field",
            () if count > 1 && prepare_unique.is_some() => {
                "prepareUnique cannot be combined with any other modification."
            }
            () if lifetime.is_some_and(|seconds| seconds < 0) => {
                "TTL index 'expireAfterSeconds' option cannot be less than 0"
            }
            () if unique == Some(false) => fail!(code::BAD_VALUE, "Cannot make index non-unique"),
            () => {
                let (target, lifetime) = (
                    Value::from(name).or(pattern.into()),
                    lifetime.map(|it| it.min(i32::MAX.into())),
                );
                return Ok(Self {
                    target,
                    lifetime,
                    hidden,
                    prepare_unique,
                    unique: unique.is_some(),
                });
            }
        };
        fail!(INVALID, "{problem}")
    }

    fn index<'c>(&self, collection: &'c Collection) -> Result<&'c Index> {
        if collection.is_view() {
            fail!(INVALID, "option not supported on a view: index");
        }
        find_index(collection, self.target)
    }

    fn check_for_duplicates(&self, call: &Call, table: &Table<Collection>) -> Result<()> {
        let index = self.index(table.schema())?;
        let Some(stored) = table.index(&index.stored_name()).filter(|_| !index.is_unique) else {
            return Ok(());
        };
        if !index.refuses_duplicates {
            fail!(
                INVALID,
                "Cannot make index unique with 'prepareUnique=false'. Run collMod to set it first."
            );
        }
        let mut previous: Option<store::IndexEntry> = None;
        for entry in
            call.snapshot()?.0.scan_index(stored, &store::Range::all(), store::Direction::Forward)
        {
            let entry = entry.map_err(crate::error::from_store)?;
            call.operation.check()?;
            if previous.is_some_and(|previous| previous.key() == entry.key()) {
                fail!(
                    code::CANNOT_CONVERT_INDEX_TO_UNIQUE,
                    "Cannot convert the index to unique. Please resolve conflicting documents first."
                );
            }
            previous = Some(entry);
        }
        Ok(())
    }

    /// Reports each setting that changes.
    fn apply(
        &self,
        collection: &Collection,
        definition: &mut Definition,
        out: &mut Builder,
    ) -> Result<()> {
        let old = self.index(collection)?;
        if spec::is_id_pattern(old.key_pattern()) {
            match (self.lifetime, self.hidden) {
                (Some(_), _) => fail!(INVALID, "the _id field does not support TTL indexes"),
                (_, Some(_)) => fail!(code::BAD_VALUE, "can't hide _id index"),
                _ => return Ok(()),
            }
        }
        if self.lifetime.is_some() && old.key_pattern().count() > 1 {
            fail!(
                INVALID,
                "TTL indexes are single-field indexes, compound indexes do not support TTL"
            );
        }
        let mut changes = Builder::new();
        if let Some(seconds) = self.lifetime {
            changes.push("expireAfterSeconds", Value::integer(seconds));
            out.push("expireAfterSeconds_old", old.ttl_seconds)
                .push("expireAfterSeconds_new", seconds);
        }
        for (name, was, wanted) in [
            ("hidden", old.is_hidden, self.hidden),
            ("prepareUnique", old.refuses_duplicates, self.prepare_unique),
        ] {
            if wanted.is_some_and(|wanted| wanted != was) {
                changes.push(name, if was { Value::Null } else { true.into() });
                out.push(&format!("{name}_old"), was).push(&format!("{name}_new"), !was);
            }
        }
        if self.unique && !old.is_unique {
            changes.push("unique", true).push("prepareUnique", Value::Null);
            out.push("unique_new", true);
        }
        let new = Arc::new(Index::new(overlay(old.spec(), changes.finish().as_doc()))?);
        definition
            .indexes
            .iter_mut()
            .filter(|index| index.name == old.name)
            .for_each(|index| *index = Arc::clone(&new));
        Ok(())
    }
}
