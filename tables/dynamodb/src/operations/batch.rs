//! BatchGetItem and BatchWriteItem. What is throttled or does not fit goes back to the client.

use foldhash::HashSet;
use serde_json::{Map, Value as Tree};
use store::key::KeyBuf;

use crate::access::{Change, Get, Shape, Write, report_collections};
use crate::api::Call;
use crate::error::{Error, Fault, Result, invalid};
use crate::json::{Json, Object};
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::schema::Table;
use crate::value::{Item, ItemBuf, MAX_ITEM_SIZE};

const MAX_GETS: usize = 100;
const MAX_WRITES: usize = 25;
const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;

const KEYS: Rule = Fields(&[("Keys", &[Required, MinLength(1)]), ATTRIBUTES_TO_GET]);
const WRITE_REQUEST: Rule = Fields(&[
    ("DeleteRequest", &[Fields(&[KEY])]),
    ("PutRequest", &[Fields(&[("Item", &[Required])])]),
]);

/// What a batch reads from one table.
struct Gets<'a> {
    name: &'a str,
    request: Object<'a>,
    shape: Shape,
    gets: Vec<(Get, Json<'a>)>,
}

pub fn get(call: &mut Call) -> Result<()> {
    let tables = request_items(call.request, "BatchGetItem")?;
    check(call.request, &[CAPACITY, ("RequestItems", &[EachValue(&[KEYS])])])?;
    let mut total = 0;
    for (name, request) in tables.members() {
        let count = request.object()?.list_or_empty("Keys")?.len();
        if count > MAX_GETS {
            let path = format!("RequestItems.{name}.member.Keys");
            return Err(violated("", &path, MaxLength(MAX_GETS)));
        }
        total += count;
    }
    if total > MAX_GETS {
        return Err(invalid!("Too many items requested for the BatchGetItem call"));
    }
    let tables = tables.members().map(|(name, request)| read_gets(call, name, request.object()?));
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let every = tables.iter().flat_map(|table| &table.gets);
    check_distinct(every.map(|(get, _)| (&get.table, &get.key)), duplicates)?;

    let snapshot = call.api.store.snapshot();
    let (mut progress, mut bytes) = (Progress::default(), 0);
    let (mut found, mut unprocessed) = (Vec::new(), Map::new());
    for table in &tables {
        let (mut rows, mut left) = (Vec::new(), Vec::new());
        for (get, key) in &table.gets {
            let has_room = bytes <= MAX_RESPONSE_BYTES - MAX_ITEM_SIZE;
            match if has_room { progress.note(get.fetch(call, &snapshot))? } else { None } {
                None => left.push(Tree::from(*key)),
                Some(None) => {}
                Some(Some(row)) => {
                    bytes += Item::stored(row.data())?.size();
                    rows.push(row);
                }
            }
        }
        if !left.is_empty() {
            let others = table.request.members().filter(|member| member.0 != "Keys");
            let mut again: Tree = others.collect();
            again["Keys"] = left.into();
            unprocessed.insert(table.name.into(), again);
        }
        found.push(rows);
    }
    progress.finish()?;

    call.out.key("Responses").object(|out| {
        tables.iter().zip(&found).try_for_each(|(table, rows)| {
            out.key(table.name).list(|out| {
                rows.iter().try_for_each(|row| {
                    Item::stored(row.data()).map(|item| table.shape.write(item, out))
                })
            })
        })
    })?;
    call.out.key("UnprocessedKeys").tree(&unprocessed.into());
    call.meter.report_each(&mut call.out);
    Ok(())
}

fn read_gets<'a>(call: &Call, name: &'a str, request: Object<'a>) -> Result<Gets<'a>> {
    let shape = Shape::of(request::sole_projection(request)?);
    let table = call.api.table(request::checked_table_name(name)?)?;
    table.schema().check_paths(shape.paths())?;
    let consistent = request::is_consistent(request)?;
    let gets = request.list_or_empty("Keys")?.map(|json| {
        let key = ItemBuf::decode(json.object()?)?;
        Ok((Get::new(table.clone(), key.as_item(), consistent)?, json))
    });
    Ok(Gets { name, request, shape, gets: gets.collect::<Result<_>>()? })
}

pub fn write(call: &mut Call) -> Result<()> {
    let tables = request_items(call.request, "BatchWriteItem")?;
    let each = ("RequestItems", &[EachValue(&[EachElement(&[WRITE_REQUEST])])][..]);
    check(call.request, &[CAPACITY, COLLECTION_METRICS, each])?;
    let mut total = 0;
    for (_, requests) in tables.members() {
        let count = requests.list()?.len();
        if !(1..=MAX_WRITES).contains(&count) {
            let all = call.request.get("RequestItems").unwrap_or(requests);
            let rules = format!("[{}, {}]", MaxLength(MAX_WRITES), MinLength(1));
            let rule = format!("Map value must satisfy constraint: {rules}");
            return Err(violated(&format!("'{all}'"), "requestItems", rule));
        }
        total += count;
    }
    if total > MAX_WRITES {
        return Err(invalid!("Too many items requested for the BatchWriteItem call"));
    }
    let mut writes = Vec::with_capacity(total);
    for (name, requests) in tables.members() {
        let table = call.api.table(request::checked_table_name(name)?)?;
        for json in requests.list()? {
            writes.push((read_write(&table, json.object()?)?, name, json));
        }
    }
    check_distinct(writes.iter().map(|(write, ..)| (&write.table, &write.key)), duplicates)?;

    let mut batch = call.api.store.lock_all(writes.iter().map(|(write, ..)| write.lock_id()));
    let (mut progress, mut done, mut unprocessed) = (Progress::default(), Vec::new(), Map::new());
    for (write, name, json) in &writes {
        if progress.note(write.stage(&mut batch, &mut call.meter))?.is_some() {
            done.push(write);
        } else if let Tree::Array(left) = unprocessed.entry(*name).or_insert(Tree::Array(vec![])) {
            left.push(Tree::from(*json));
        }
    }
    progress.finish()?;
    batch.commit()?;
    call.wait_for_what_was_read();

    call.out.key("UnprocessedItems").tree(&unprocessed.into());
    call.meter.report_each(&mut call.out);
    report_collections(call, done)
}

fn read_write(table: &Table, request: Object) -> Result<Write> {
    let (given, change) = match (request.object("PutRequest")?, request.object("DeleteRequest")?) {
        (Some(put), None) => (put.object_or_empty("Item")?, Change::Put),
        (None, Some(delete)) => (delete.object_or_empty("Key")?, Change::Delete),
        _ => {
            return Err(invalid!(
                "A WriteRequest must contain exactly one of PutRequest and DeleteRequest"
            ));
        }
    };
    let given = ItemBuf::decode(given)?;
    // In a batch, a fault in an item's key is worded as it is for a `Key`.
    table.schema().key.within(given.as_item())?;
    Write::new(table.clone(), given, change)
}

fn request_items<'a>(request: Object<'a>, operation: &str) -> Result<Object<'a>> {
    let tables = request.object("RequestItems")?.filter(|tables| !tables.is_empty());
    tables.ok_or_else(|| invalid!("The requestItems parameter is required for {operation}"))
}

pub fn check_distinct<'a>(
    mut items: impl Iterator<Item = (&'a Table, &'a KeyBuf)>,
    error: fn() -> Error,
) -> Result<()> {
    let mut seen = HashSet::default();
    if items.all(|(table, key)| seen.insert((table.id(), key))) { Ok(()) } else { Err(error()) }
}

pub fn duplicates() -> Error {
    invalid!("Provided list of item keys contains duplicates")
}

/// A batch succeeds if any part of it does, and fails only if every part is throttled.
#[derive(Default)]
struct Progress {
    any_done: bool,
    throttled: Option<Error>,
}

impl Progress {
    /// None if the part was throttled.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.fault() == Fault::ProvisionedThroughputExceeded => {
                self.throttled = Some(error);
                Ok(None)
            }
            other => {
                self.any_done = true;
                other.map(Some)
            }
        }
    }

    fn finish(self) -> Result<()> {
        self.throttled.filter(|_| !self.any_done).map_or(Ok(()), Err)
    }
}
