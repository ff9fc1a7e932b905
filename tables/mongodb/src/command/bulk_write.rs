//! `bulkWrite`: inserts, updates and deletes on several collections in one command.

use documents::{Builder, Doc, Document, Namespace, Result, Value, code, doc, fail};

use super::call::{Batching, Call, check_uuid};
use super::statements::{Shared, Statement};
use super::writes::{FEW_STATEMENTS, ends_command, insert_chunk};
use crate::collection::names;
use crate::cursor::Cursor;
use crate::error::write_details;
use crate::fields::Fields;
use crate::write::Outcome;

struct Target {
    namespace: Namespace,
    uuid: Option<[u8; 16]>,
}

enum Operation<'a> {
    Insert(Doc<'a>),
    Modify(Statement<'a>),
}

#[derive(Default)]
struct Totals {
    errors: i64,
    inserted: i64,
    matched: i64,
    modified: i64,
    upserted: i64,
    deleted: i64,
}

pub fn bulk_write(call: &mut Call, out: &mut Builder) -> Result<()> {
    let shared = Shared::parse(&mut call.fields)?;
    let targets =
        call.documents("nsInfo")?.iter().copied().map(parse_target).collect::<Result<Vec<_>>>()?;
    let operations = call
        .statements("ops")?
        .iter()
        .copied()
        .map(|it| parse(it, &targets))
        .collect::<Result<Vec<_>>>()?;
    let (errors_only, batch_size) =
        (call.fields.boolean("errorsOnly")?.unwrap_or(false), call.batch_size()?);
    call.fields.finish()?;

    let (mut totals, mut results) = (Totals::default(), Vec::new());
    call.perform(operations.len() <= FEW_STATEMENTS, |call| {
        for (place, (target, operation)) in operations.iter().enumerate() {
            let result = run(call, target, operation, shared, place);
            match &result {
                Err(error) if ends_command(call, error) => return Err(error.clone()),
                Err(_) => totals.errors += 1,
                Ok(outcome) => totals.add(operation, outcome),
            }
            if result.is_err() || !errors_only {
                results.push(describe(place, operation, &result));
            }
            if result.is_err() && (shared.is_ordered || call.common.is_in_transaction) {
                break;
            }
        }
        Ok(())
    })?;
    call.has_write_errors = totals.errors > 0;
    call.open_cursor(
        Cursor::of_documents(results),
        "admin.$cmd.bulkWrite",
        Batching::of(batch_size.unwrap_or(u64::MAX)),
        out,
    )?;
    let Totals { errors, inserted, matched, modified, upserted, deleted } = totals;
    let names = ["nErrors", "nInserted", "nMatched", "nModified", "nUpserted", "nDeleted"];
    for (name, count) in
        names.into_iter().zip([errors, inserted, matched, modified, upserted, deleted])
    {
        out.push(name, Value::integer(count));
    }
    Ok(())
}

fn parse_target(info: Doc) -> Result<Target> {
    let mut fields = Fields::of("bulkWrite.nsInfo", info);
    let target = Target {
        namespace: names::parse(fields.required("ns", Fields::string)?)?,
        uuid: fields.uuid("collectionUUID")?,
    };
    fields.finish()?;
    Ok(target)
}

fn parse<'a, 't>(operation: Doc<'a>, targets: &'t [Target]) -> Result<(&'t Target, Operation<'a>)> {
    let mut fields = Fields::of("bulkWrite.ops", operation);
    let Some(kind) = ["insert", "update", "delete"].into_iter().find(|kind| operation.has(kind))
    else {
        fail!(
            code::IDL_FAILED_TO_PARSE,
            "Each of bulkWrite's ops must be an insert, an update or a delete"
        );
    };
    let place = fields.required(kind, Fields::count)?;
    let operation = match kind {
        "insert" => {
            let document = fields.required("document", Fields::document)?;
            fields.finish().map(|()| Operation::Insert(document))?
        }
        "update" => {
            Operation::Modify(Statement::update(fields, ["filter", "updateMods", "constants"])?)
        }
        _ => {
            let statement =
                Statement::selecting(fields.required("filter", Fields::document)?, &mut fields)?;
            let is_multi = fields.boolean("multi")?.unwrap_or(false);
            fields.finish().map(|()| Operation::Modify(Statement { is_multi, ..statement }))?
        }
    };
    match targets.get(place as usize) {
        Some(target) => Ok((target, operation)),
        None => fail!(
            code::BAD_VALUE,
            "A bulkWrite operation names entry {place} of nsInfo, which has {}",
            targets.len()
        ),
    }
}

fn run(
    call: &mut Call,
    Target { namespace, uuid }: &Target,
    operation: &Operation,
    shared: Shared,
    place: usize,
) -> Result<Outcome> {
    call.operation.check()?;
    check_uuid(*uuid, namespace, call.server.collections.get(namespace).as_ref())?;
    let mut outcome = match operation {
        Operation::Insert(document) => {
            insert_chunk(call, namespace, &[*document], shared, place).1?
        }
        Operation::Modify(statement) => statement.run(call, namespace, shared, place)?,
    };
    outcome.refusals.pop().map_or(Ok(outcome), |(_, error)| Err(error))
}

impl Operation<'_> {
    fn is_update(&self) -> bool {
        matches!(self, Self::Modify(statement) if statement.update.is_some())
    }
}

impl Totals {
    fn add(&mut self, operation: &Operation, outcome: &Outcome) {
        self.modified += outcome.modified;
        *match operation {
            Operation::Insert(_) => &mut self.inserted,
            _ if outcome.upserted.is_some() => &mut self.upserted,
            _ if operation.is_update() => &mut self.matched,
            Operation::Modify(_) => &mut self.deleted,
        } += outcome.count;
    }
}

fn describe(place: usize, operation: &Operation, result: &Result<Outcome>) -> Document {
    let mut out = Builder::new();
    out.push("ok", f64::from(u8::from(result.is_ok()))).push("idx", place as i32);
    let nothing = Outcome::default();
    let outcome =
        result.as_ref().inspect_err(|error| write_details(error, &mut out)).unwrap_or(&nothing);
    out.push("n", Value::integer(outcome.count))
        .push("nModified", operation.is_update().then(|| Value::integer(outcome.modified)));
    out.push("upserted", outcome.upserted.as_ref().map(|id| doc! { "_id": id }).as_ref());
    out.finish()
}
