//! CreateTable, UpdateTable and DeleteTable. Each takes effect at once, but for an index's build.

use store::Edit;

use super::describe::description;
use super::settings::{TAG, add_tags};
use super::table_parts::{self as parts, ATTRIBUTE, INDEX, INDEX_NAME, KEY_SCHEMA, SETTINGS};
use crate::api::{Api, Call, NAMESPACE};
use crate::error::{Fault, Result, invalid, invalid_parameter};
use crate::json::Object;
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::schema::{Definition, KeyAttribute, Stream, Table, View};

const CREATE: [Field; 5] = [
    ("AttributeDefinitions", &[Required, EachElement(&[ATTRIBUTE])]),
    KEY_SCHEMA,
    ("LocalSecondaryIndexes", &[EachElement(&[INDEX])]),
    ("GlobalSecondaryIndexes", &[EachElement(&[INDEX])]),
    ("Tags", &[EachElement(&[TAG])]),
];
const INDEX_UPDATE: Rule = Fields(&[
    ("Update", &[Fields(&[INDEX_NAME, parts::THROUGHPUT])]),
    ("Create", &[INDEX]),
    ("Delete", &[Fields(&[INDEX_NAME])]),
]);
const UPDATE: [Field; 2] = [
    ("AttributeDefinitions", &[EachElement(&[ATTRIBUTE])]),
    ("GlobalSecondaryIndexUpdates", &[EachElement(&[INDEX_UPDATE])]),
];
const CHANGES: [&str; 9] = [
    "ProvisionedThroughput",
    "BillingMode",
    "StreamSpecification",
    "GlobalSecondaryIndexUpdates",
    "SSESpecification",
    "DeletionProtectionEnabled",
    "TableClass",
    "OnDemandThroughput",
    "WarmThroughput",
];

pub fn create(call: &mut Call) -> Result<()> {
    let (api, request) = (call.api, call.request);
    if !request.has("TableName") {
        return Err(invalid!(
            "The parameter 'TableName' is required but was not present in the request"
        ));
    }
    let name = request::table_name(request)?;
    check(request, CREATE.iter().chain(&SETTINGS))?;
    parts::check_supported(request)?;
    let mut definition = new_definition(api, request)?;
    let view = parts::stream_view(request.object_or_empty("StreamSpecification")?)?;

    let mut edit = api.catalog.edit();
    if api.catalog.get(NAMESPACE, name).is_some() {
        return Err(Fault::ResourceInUse.saying(format!("Table already exists: {name}")));
    }
    switch_stream(api, &mut edit, name, &mut definition, view)?;
    let table = edit.create(NAMESPACE, name, definition)?;
    call.ticket = Some(edit.commit()?);
    call.out.key("TableDescription").tree(&description(api, &table, "ACTIVE"));
    Ok(())
}

fn new_definition(api: &Api, request: Object) -> Result<Definition> {
    let per_request = request.text("BillingMode")? == Some("PAY_PER_REQUEST");
    let throughput = parts::billing(request, per_request)?;
    let (defined, key) = (parts::attributes(request)?, request.list_or_empty("KeySchema")?);
    if key.len() > defined.len() {
        return Err(invalid!("Invalid KeySchema: Some index key attribute have no definition"));
    }
    let mut definition = Definition {
        id: uuid::Uuid::new_v4().to_string(),
        created: api.store.now(),
        key: parts::key_schema(key, &defined)?,
        indexes: Vec::new(),
        throughput,
        stream: None,
        time_to_live: None,
        tags: Default::default(),
        deletion_protected: request.flag("DeletionProtectionEnabled")?.unwrap_or(false),
        class: request.text("TableClass")?.map(String::from),
    };
    for (parameter, local) in [("LocalSecondaryIndexes", true), ("GlobalSecondaryIndexes", false)] {
        let Some(indexes) = request.get(parameter) else { continue };
        if indexes.length()? == 0 {
            return Err(invalid_parameter!("List of {parameter} is empty"));
        }
        for index in indexes.list()? {
            parts::add_index(&mut definition, index.object()?, &defined, local)?;
        }
    }
    check_all_used(&defined, &definition)?;
    add_tags(&mut definition, request)?;
    Ok(definition)
}

fn check_all_used(defined: &[KeyAttribute], definition: &Definition) -> Result<()> {
    let used = definition.defined_attributes();
    if used.len() == defined.len() {
        return Ok(());
    }
    if definition.indexes.is_empty() {
        return Err(invalid_parameter!(
            "Number of attributes in KeySchema does not exactly match number of attributes defined \
             in AttributeDefinitions"
        ));
    }
    Err(invalid_parameter!(
        "Some AttributeDefinitions are not used. AttributeDefinitions: [{}], keys used: [{}]",
        parts::names(defined),
        parts::names(used)
    ))
}

pub fn update(call: &mut Call) -> Result<()> {
    let (api, request) = (call.api, call.request);
    let name = request::table_name(request)?;
    check(request, UPDATE.iter().chain(&SETTINGS))?;
    parts::check_supported(request)?;
    if !CHANGES.iter().any(|parameter| request.has(parameter)) {
        return Err(invalid!(
            "At least one of ProvisionedThroughput, BillingMode, UpdateStreamEnabled, \
             GlobalSecondaryIndexUpdates or SSESpecification or ReplicaUpdates is required"
        ));
    }
    let table = alter(call, name, |definition, edit| {
        update_billing(definition, request)?;
        update_indexes(definition, request)?;
        if let Some(specification) = request.object("StreamSpecification")? {
            let view = parts::stream_view(specification)?;
            match (view, definition.open_stream()) {
                (Some(_), Some(_)) => Err(invalid!("Table already has an enabled stream: {name}")),
                (None, None) => Err(invalid!("Table has no stream to disable: {name}")),
                _ => switch_stream(api, edit, name, definition, view),
            }?;
        }
        if let Some(protected) = request.flag("DeletionProtectionEnabled")? {
            definition.deletion_protected = protected;
        }
        if let Some(class) = request.text("TableClass")? {
            definition.class = Some(class.into());
        }
        Ok(())
    })?;
    call.out.key("TableDescription").tree(&description(api, &table, "ACTIVE"));
    Ok(())
}

/// Commits a change to a table's definition, or nothing if `change` fails.
pub fn alter(
    call: &mut Call,
    name: &str,
    change: impl FnOnce(&mut Definition, &mut Edit<Definition>) -> Result<()>,
) -> Result<Table> {
    let mut edit = call.api.catalog.edit();
    let table = call.api.named_table(name)?;
    let mut definition = table.schema().clone();
    change(&mut definition, &mut edit)?;
    let table = edit.alter(&table, definition)?;
    call.ticket = Some(edit.commit()?);
    Ok(table)
}

fn update_billing(definition: &mut Definition, request: Object) -> Result<()> {
    let per_request = match request.text("BillingMode")? {
        Some(mode) => mode == "PAY_PER_REQUEST",
        None if request.has("ProvisionedThroughput") => definition.throughput.is_none(),
        None => return Ok(()),
    };
    let throughput = parts::billing(request, per_request)?;
    if let Some(same) = throughput.filter(|_| throughput == definition.throughput) {
        let (read, write) = (same.read, same.write);
        return Err(invalid!(
            "The provisioned throughput for the table will not change. The requested value equals \
             the current value. Current ReadCapacityUnits provisioned for the table: {read}. \
             Requested ReadCapacityUnits: {read}. Current WriteCapacityUnits provisioned for the \
             table: {write}. Requested WriteCapacityUnits: {write}. Refer to the Amazon DynamoDB \
             Developer Guide for current limits and how to request higher limits."
        ));
    }
    definition.throughput = throughput;
    if per_request {
        definition.indexes.iter_mut().for_each(|index| index.throughput = None);
    }
    Ok(())
}

fn update_indexes(definition: &mut Definition, request: Object) -> Result<()> {
    let defined = parts::attributes(request)?;
    let retypes = |new: &&KeyAttribute| {
        definition.key_attributes().any(|old| old.name == new.name && old.kind != new.kind)
    };
    if let Some(KeyAttribute { name, .. }) = defined.iter().find(retypes) {
        return Err(invalid_parameter!("The type of the key attribute {name} cannot be changed"));
    }
    let mut reshaped = false;
    for update in request.list_or_empty("GlobalSecondaryIndexUpdates")? {
        let update = update.object()?;
        let mut verbs = ["Update", "Create", "Delete"].into_iter().filter(|verb| update.has(verb));
        let (Some(verb), None) = (verbs.next(), verbs.next()) else {
            return Err(invalid_parameter!(
                "One of GlobalSecondaryIndexUpdate.Update, GlobalSecondaryIndexUpdate.Create, \
                 GlobalSecondaryIndexUpdate.Delete must not be null"
            ));
        };
        // This also keeps an index from being replaced by another of its name, which the store
        // would take for the same one.
        if verb != "Update" && std::mem::replace(&mut reshaped, true) {
            return Err(Fault::LimitExceeded.saying(
                "Subscriber limit exceeded: Only 1 online index can be created or deleted \
                 simultaneously per table",
            ));
        }
        update_index(definition, verb, update.object_or_empty(verb)?, &defined)?;
    }
    definition.indexes.iter().try_for_each(|it| parts::check_index_throughput(it, definition))
}

fn update_index(
    definition: &mut Definition,
    verb: &str,
    action: Object,
    defined: &[KeyAttribute],
) -> Result<()> {
    let name = action.text_or_empty("IndexName")?;
    let place = definition.indexes.iter().position(|index| index.name == name && !index.local);
    match (verb, place) {
        ("Create", Some(_)) => {
            return Err(invalid!("Attempting to create an index which already exists"));
        }
        ("Create", None) => parts::add_index(definition, action, defined, false)?,
        ("Delete", Some(place)) => drop(definition.indexes.remove(place)),
        (_, Some(place)) => {
            let index = &mut definition.indexes[place];
            index.throughput = parts::throughput(action)?.or(index.throughput);
        }
        (_, None) => {
            let message = format!("Requested resource not found: Index: {name} not found");
            return Err(Fault::ResourceNotFound.saying(message));
        }
    }
    Ok(())
}

pub fn delete(call: &mut Call) -> Result<()> {
    let (api, name) = (call.api, request::table_name(call.request)?);
    let mut edit = api.catalog.edit();
    let table = api.named_table(name)?;
    if table.schema().deletion_protected {
        return Err(invalid!(
            "Resource cannot be deleted as it is currently protected against deletion. Disable \
             deletion protection first."
        ));
    }
    call.out.key("TableDescription").tree(&description(api, &table, "DELETING"));
    switch_stream(api, &mut edit, name, &mut table.schema().clone(), None)?;
    edit.remove(&table)?;
    call.ticket = Some(edit.commit()?);
    Ok(())
}

/// Begins a stream with this view, or without one closes the stream that is open, if any.
fn switch_stream(
    api: &Api,
    edit: &mut Edit<Definition>,
    table: &str,
    definition: &mut Definition,
    view: Option<View>,
) -> Result<()> {
    let now = api.store.now();
    let stream = match (view, definition.open_stream()) {
        (Some(view), _) => Stream::begin(&api.catalog, table, &definition.key, view, now),
        (None, Some(open)) => Stream { closed: Some(now), ..open.clone() },
        (None, None) => return Ok(()),
    };
    definition.stream.insert(stream).save(&api.catalog, edit, now)
}
