//! Creating, dropping and renaming collections.

use documents::{Builder, Doc, Namespace, Result, Value, code, fail};

use super::call::{Call, check_uuid};
use crate::changes::Announcement;
use crate::collection::{names, options};
use crate::fields::{Fields, as_uuid, whole, wrong_type};
use crate::read::Resolved;
use crate::server::Server;

pub fn create(call: &mut Call, _: &mut Builder) -> Result<()> {
    let (namespace, server) = (call.namespace()?, call.server);
    let wanted = options::of_new(&mut call.fields, server.now_millis())?;
    if call.common.is_in_transaction
        && ["viewOn", "timeseries"].iter().any(|name| wanted.as_doc().has(name))
    {
        fail!(
            code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
            "A transaction cannot create a view or a time series"
        );
    }
    check_options(server, &namespace, wanted.as_doc())?;
    let definition = server.collections.define(wanted.clone())?;
    server.collections.edit(|editor| match server.collections.get(&namespace) {
        None => editor.create(&namespace, definition).map(|_| ()),
        Some(old)
            if documents::compare(old.schema().options().into(), (&wanted).into(), None)
                .is_eq() =>
        {
            Ok(())
        }
        Some(old) => fail!(
            code::NAMESPACE_EXISTS,
            "namespace {} already exists, but with different options: {}",
            names::full(&namespace),
            old.schema().options()
        ),
    })
}

/// What depends on a collection's name, and on other collections.
pub fn check_options(server: &Server, namespace: &Namespace, options: Doc) -> Result<()> {
    if options.has("validator")
        && (names::is_internal(&namespace.database) || namespace.collection.starts_with("system."))
    {
        fail!(
            code::INVALID_OPTIONS,
            "Document validators are not allowed on {}",
            names::full(namespace)
        );
    }
    let Some(source) = options.get("viewOn").as_str() else { return Ok(()) };
    let source = names::namespace(&namespace.database, source);
    let resolved = Resolved::new(server, &source)?;
    if resolved.namespace.collection == namespace.collection
        || resolved.views.contains(&namespace.collection)
    {
        fail!(
            code::GRAPH_CONTAINS_CYCLE,
            "View cycle detected: {} would read itself",
            names::full(namespace)
        );
    }
    resolved.check_depth(1)?;
    let collation = |options: Doc| options.get("collation").to_owned();
    match server.collections.get(&source) {
        Some(view)
            if view.schema().is_view()
                && collation(view.schema().options()) != collation(options) =>
        {
            fail!(
                code::OPTION_NOT_SUPPORTED_ON_VIEW,
                "A view must have the collation of the view that it reads"
            );
        }
        _ => Ok(()),
    }
}

pub fn drop(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, collections) = (call.namespace()?, &call.server.collections);
    call.table(&namespace)?;
    call.fields.finish()?;
    collections.edit(|editor| {
        let Some(table) = collections.get(&namespace) else { return Ok(()) };
        let indexes =
            (!table.schema().is_view()).then(|| table.schema().listed_indexes().count() as i32);
        out.push("nIndexesWas", indexes).push("ns", &names::full(&namespace));
        editor.remove(&table)
    })
}

pub fn drop_database(call: &mut Call, _: &mut Builder) -> Result<()> {
    let mut subject = Fields::only(call.name, call.subject);
    if subject.required(call.name, |fields, name| fields.typed(name, "number", whole))? != 1 {
        fail!(5255100, "Have to pass 1 as 'drop' parameter");
    }
    call.fields.finish()?;
    let (database, collections) = (call.common.database, &call.server.collections);
    if database == "admin" {
        fail!(code::ILLEGAL_OPERATION, "Dropping the 'admin' database is prohibited.");
    }
    collections.edit(|editor| {
        let tables = collections.in_database(database);
        tables.iter().try_for_each(|table| editor.remove(table))?;
        if !tables.is_empty() {
            editor.announce(Announcement::dropped_database(database));
        }
        Ok(())
    })
}

pub fn rename(call: &mut Call, _: &mut Builder) -> Result<()> {
    let mut subject = Fields::only(call.name, call.subject);
    let from = names::parse(subject.required(call.name, Fields::string)?)?;
    let to = names::parse(call.fields.required("to", Fields::string)?)?;
    let (drops_target, target_uuid) = match call.fields.take("dropTarget") {
        Value::Missing | Value::Null => (false, None),
        Value::Bool(drops) => (drops, None),
        other => (
            true,
            Some(
                as_uuid(other)
                    .ok_or_else(|| wrong_type(call.name, "dropTarget", other, "[bool, UUID]"))?,
            ),
        ),
    };
    // No collection is temporary.
    call.fields.boolean("stayTemp")?;
    call.table(&from)?;
    call.fields.finish()?;
    for name in [&from, &to] {
        names::check_new(name).map_err(|error| error.with_code(code::ILLEGAL_OPERATION))?;
    }
    if names::full(&from) == names::full(&to)
        || [&from, &to].iter().any(|it| it.collection.starts_with("system."))
    {
        fail!(
            code::ILLEGAL_OPERATION,
            "Can't rename a collection to itself, or from or to a system collection"
        );
    }
    let collections = &call.server.collections;
    collections.edit(|editor| {
        let (table, target) = (collections.existing(&from)?, collections.get(&to));
        check_uuid(target_uuid, &to, target.as_ref())?;
        match target {
            Some(target) if drops_target && !target.schema().is_view() => {
                editor.remove_quietly(&target)?
            }
            Some(_) => fail!(code::NAMESPACE_EXISTS, "target namespace exists"),
            None => {}
        }
        editor.rename(&table, &to)
    })
}
