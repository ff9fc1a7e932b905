//! GetItem, PutItem, UpdateItem and DeleteItem.

use crate::access::{Change, Get, Returned, Shape, Write};
use crate::api::{Api, Call};
use crate::error::{Result, invalid};
use crate::expression::Expressions;
use crate::json::Object;
use crate::request::constraints::{Rule::*, *};
use crate::request::{self, legacy};
use crate::value::ItemBuf;

const EVERY_WRITE: [Field; 6] = [
    CAPACITY,
    ("Expected", &[EachValue(&[Fields(&[("ComparisonOperator", &[COMPARISON])])])]),
    CONDITIONAL_OPERATOR,
    ("ReturnValues", &[OneOf(&["ALL_NEW", "UPDATED_OLD", "ALL_OLD", "NONE", "UPDATED_NEW"])]),
    COLLECTION_METRICS,
    ON_FAILURE,
];
const ATTRIBUTE_UPDATES: Field = (
    "AttributeUpdates",
    &[EachValue(&[Fields(&[("Action", &[OneOf(&["ADD", "PUT", "DELETE"])])])])],
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Put,
    Update,
    Delete,
    Check,
}

pub fn get(call: &mut Call) -> Result<()> {
    let request = call.request;
    let name = request::table_name(request)?;
    check(request, &[CAPACITY, ATTRIBUTES_TO_GET, KEY])?;
    let key = ItemBuf::decode(request.object_or_empty("Key")?)?;
    let shape = Shape::of(request::sole_projection(request)?);
    let get = Get::new(call.api.table(name)?, key.as_item(), request::is_consistent(request)?)?;
    get.table.schema().check_paths(shape.paths())?;

    let row = get.fetch(call, &call.api.store.snapshot())?;
    shape.write_member(row.as_ref(), &mut call.out)?;
    call.meter.report_one(&mut call.out);
    Ok(())
}

pub fn put(call: &mut Call) -> Result<()> {
    write(call, Verb::Put, &[("Item", &[Required])])
}

pub fn update(call: &mut Call) -> Result<()> {
    write(call, Verb::Update, &[KEY, ATTRIBUTE_UPDATES])
}

pub fn delete(call: &mut Call) -> Result<()> {
    write(call, Verb::Delete, &[KEY])
}

fn write(call: &mut Call, verb: Verb, own_fields: &[Field]) -> Result<()> {
    let request = call.request;
    request::table_name(request)?;
    check(request, EVERY_WRITE.iter().chain(own_fields))?;
    let wanted = match request.text("ReturnValues")? {
        None | Some("NONE") => Returned::Nothing,
        Some("ALL_OLD") => Returned::AllOld,
        _ if verb != Verb::Update => {
            return Err(invalid!("ReturnValues can only be ALL_OLD or NONE"));
        }
        Some("ALL_NEW") => Returned::AllNew,
        Some("UPDATED_OLD") => Returned::UpdatedOld,
        Some(_) => Returned::UpdatedNew,
    };
    let write = read_write(call.api, request, verb)?;

    let outcome = write.perform(call)?;
    if let Some(attributes) = write.returned(outcome, wanted)? {
        call.out.key("Attributes").item(attributes.as_item());
    }
    if request.text("ReturnItemCollectionMetrics")? == Some("SIZE") && write.is_in_collection() {
        call.out.key("ItemCollectionMetrics").object(|out| write.write_collection(out));
    }
    call.meter.report_one(&mut call.out);
    Ok(())
}

/// The write that a request, or an action of a transaction, describes.
pub fn read_write(api: &Api, request: Object, verb: Verb) -> Result<Write> {
    if verb == Verb::Update {
        let expressions = ["UpdateExpression", "ConditionExpression"];
        request::check_style(request, &expressions, &["AttributeUpdates", "Expected"])?;
    } else {
        request::check_style(request, &["ConditionExpression"], &["Expected"])?;
    }
    let given = request.object_or_empty(if verb == Verb::Put { "Item" } else { "Key" })?;
    let given = ItemBuf::decode(given)?;
    let mut expressions = Expressions::of(request)?;
    let change = match verb {
        Verb::Put => Change::Put,
        Verb::Delete => Change::Delete,
        Verb::Check => Change::Check,
        Verb::Update => match expressions.update()? {
            Some(update) => Change::Update(update),
            None => Change::Update(legacy::attribute_updates(request)?),
        },
    };
    let condition = request::condition(request, &mut expressions)?;
    expressions.finish()?;
    let write = Write::new(api.table(request::table_name(request)?)?, given, change)?;
    Ok(write.only_if(condition, request::wants_item_on_failure(request)?))
}
