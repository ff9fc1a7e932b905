//! TransactGetItems and TransactWriteItems.
//!
//! A read sees one snapshot. A write locks all its rows and commits them in one batch, so it waits
//! for other writers where DynamoDB would cancel it with `TransactionConflict`.

use std::time::Duration;

use aws_lc_rs::digest::{Digest, SHA256, digest};

use super::batch::check_distinct;
use super::item::{Verb, read_write};
use crate::access::{Get, Shape, Write, report_collections};
use crate::api::Call;
use crate::capacity::Site;
use crate::error::{Error, Fault, Result, invalid};
use crate::json::{Json, Object};
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::throttle::Access;
use crate::value::{Item, ItemBuf};

pub const MAX_ACTIONS: usize = 100;
const MAX_BYTES: usize = 4 * 1024 * 1024;
const TOKEN_LIFE: Duration = Duration::from_secs(600);

const TABLE: Field = ("TableName", &[Required]);
const GET: Rule = Fields(&[("Get", &[Required, Fields(&[KEY, TABLE])])]);
const ACTION: Rule = Fields(&[
    ("ConditionCheck", &[Fields(&[KEY, TABLE, ("ConditionExpression", &[Required]), ON_FAILURE])]),
    ("Put", &[Fields(&[("Item", &[Required]), TABLE, ON_FAILURE])]),
    ("Delete", &[Fields(&[KEY, TABLE, ON_FAILURE])]),
    ("Update", &[Fields(&[KEY, ("UpdateExpression", &[Required]), TABLE, ON_FAILURE])]),
]);
const GETS: Field =
    ("TransactItems", &[Required, MinLength(1), MaxLength(MAX_ACTIONS), EachElement(&[GET])]);
const ACTIONS: Field =
    ("TransactItems", &[Required, MinLength(1), MaxLength(MAX_ACTIONS), EachElement(&[ACTION])]);

pub fn get(call: &mut Call) -> Result<()> {
    check(call.request, &[GETS, CAPACITY])?;
    let mut gets = Vec::new();
    for action in call.request.list_or_empty("TransactItems")? {
        let request = action.object()?.object_or_empty("Get")?;
        let key = ItemBuf::decode(request.object_or_empty("Key")?)?;
        let shape = Shape::of(request::sole_projection(request)?);
        let table = call.api.table(request::table_name(request)?)?;
        gets.push(Get::new(table, key.as_item(), true).map(|get| (get, shape)));
    }
    read_together(call, &all_fitting(gets)?)
}

pub fn write(call: &mut Call) -> Result<()> {
    check(call.request, &[ACTIONS, CAPACITY, COLLECTION_METRICS, REQUEST_TOKEN])?;
    let actions = call.request.list_or_empty("TransactItems")?;
    let writes = actions.map(|action| {
        let (verb, request) = only_action(action.object()?)?;
        read_write(call.api, request, verb)
    });
    let writes = all_fitting(writes)?;
    write_together(call, &writes, "TransactItems")?;
    report_collections(call, &writes)
}

fn only_action(action: Object) -> Result<(Verb, Object)> {
    let verbs = [
        ("ConditionCheck", Verb::Check),
        ("Put", Verb::Put),
        ("Update", Verb::Update),
        ("Delete", Verb::Delete),
    ];
    let mut given = verbs.into_iter().filter_map(|(name, verb)| Some((verb, action.get(name)?)));
    match (given.next(), given.next()) {
        (Some((verb, request)), None) => Ok((verb, request.object()?)),
        _ => Err(invalid!("TransactItems can only contain one of Check, Put, Update or Delete")),
    }
}

pub fn read_together(call: &mut Call, gets: &[(Get, Shape)]) -> Result<()> {
    check_distinct(gets.iter().map(|(get, _)| (&get.table, &get.key)), same_item)?;
    call.meter.transaction = Some(Access::Read);
    let snapshot = call.api.store.snapshot();
    let rows = all_or_cancelled(gets.iter().map(|(get, _)| get.fetch(call, &snapshot)).collect())?;
    let sizes = rows.iter().flatten().map(|row| Item::stored(row.data()).map(Item::size));
    check_size(sizes.sum::<Result<usize>>()?)?;
    call.out.key("Responses").list(|out| {
        gets.iter().zip(&rows).try_for_each(|((_, shape), row)| {
            let shown = row.as_ref().filter(|row| shape.finds_any(row));
            out.object(|out| shape.write_member(shown, out))
        })
    })?;
    call.meter.report_each(&mut call.out);
    Ok(())
}

/// `parameter` holds the actions, which a retry with the same token must repeat.
pub fn write_together(call: &mut Call, writes: &[Write], parameter: &str) -> Result<()> {
    check_distinct(writes.iter().map(|write| (&write.table, &write.key)), same_item)?;
    check_size(writes.iter().map(Write::size).sum())?;
    let token = call.request.text("ClientRequestToken")?.map(str::as_bytes);
    let receipt = token.zip(call.request.get(parameter));
    let receipt = receipt.map(|(token, actions)| (token, fingerprint(actions)));

    let outcome = commit(call, writes, receipt);
    call.wait_for_what_was_read();
    outcome?;
    call.meter.report_each(&mut call.out);
    Ok(())
}

/// The receipt commits with the writes, so a retry finds both or neither, even after a crash.
fn commit(call: &mut Call, writes: &[Write], receipt: Option<(&[u8], Digest)>) -> Result<()> {
    let receipts = call.api.catalog.receipts();
    let receipt_lock = receipt.map(|(token, _)| receipts.lock_id(token));
    let mut batch = call.api.store.lock_all(writes.iter().map(Write::lock_id).chain(receipt_lock));
    if let Some((token, fingerprint)) = receipt {
        match batch.recall(receipts, token)? {
            None => batch.remember(receipts, token, fingerprint.as_ref(), TOKEN_LIFE)?,
            Some(earlier) if earlier.data() == fingerprint.as_ref() => {
                call.meter.transaction = Some(Access::Read);
                for write in writes {
                    call.meter.read(Site::row(&write.table, &write.key), write.size(), true);
                }
                return Ok(());
            }
            Some(_) => {
                return Err(Fault::IdempotentParameterMismatch.saying(
                    "The request uses the same client token as a previous, \
                     but non-identical request",
                ));
            }
        }
    }
    call.meter.transaction = Some(Access::Write);
    all_or_cancelled(
        writes.iter().map(|write| write.stage(&mut batch, &mut call.meter)).collect(),
    )?;
    batch.commit()?;
    Ok(())
}

fn fingerprint(actions: Json) -> Digest {
    let mut tree = serde_json::Value::from(actions);
    tree.sort_all_objects();
    digest(&SHA256, tree.to_string().as_bytes())
}

/// Every action that a request describes, unless one is invalid or does not fit its table.
pub fn all_fitting<T>(actions: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let valid = actions.into_iter().map(|action| match action {
        Err(error) if !error.is_misfit() => Err(error),
        action => Ok(action),
    });
    all_or_cancelled(valid.collect::<Result<_>>()?)
}

/// Every action's result, or else the reason for each.
fn all_or_cancelled<T>(outcomes: Vec<Result<T>>) -> Result<Vec<T>> {
    if outcomes.iter().all(Result::is_ok) {
        return outcomes.into_iter().collect();
    }
    let mut reasons: Vec<_> = outcomes.into_iter().map(Result::err).collect();
    // These befall the whole request, not one action of it.
    let is_general = |error: &mut Error| {
        matches!(error.fault(), Fault::InternalServerError | Fault::ResourceNotFound)
    };
    let general = reasons.iter_mut().find_map(|reason| reason.take_if(is_general));
    Err(general.unwrap_or_else(|| Error::cancelled(reasons)))
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(invalid!("Transaction request cannot be larger than 4 MB"));
    }
    Ok(())
}

fn same_item() -> Error {
    invalid!("Transaction request cannot include multiple operations on one item")
}
