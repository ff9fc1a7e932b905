//! `insert`, `update` and `delete`.

use documents::{Builder, Doc, Error, Namespace, OwnedValue, Result, Value, code, fail};

use super::call::Call;
use super::dispatch::is_transient;
use super::statements::{Shared, Statement};
use crate::collection::buckets;
use crate::error::write_details;
use crate::fields::Fields;
use crate::write::{Outcome, chunk_length};

/// A command of no more statements and bytes is not worth handing its thread over for.
pub const FEW_STATEMENTS: usize = 100;
const FEW_BYTES: usize = 256 << 10;
/// Errors past this many bytes keep their codes and lose their messages, so that the reply fits.
const MAX_ERROR_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Tally {
    count: i64,
    modified: i64,
    upserted: Vec<(usize, OwnedValue)>,
    errors: Vec<(usize, Error)>,
}

pub fn insert(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, shared) = (call.namespace()?, Shared::parse(&mut call.fields)?);
    let documents = call.statements("documents")?;
    call.table(&namespace)?;
    call.fields.finish()?;
    let is_short = documents.len() <= FEW_STATEMENTS
        && documents.iter().map(|it| it.bytes().len()).sum::<usize>() <= FEW_BYTES;
    let mut tally = Tally::default();
    call.perform(is_short, |call| {
        let mut place = 0;
        while place < documents.len() {
            let (length, result) =
                insert_chunk(call, &namespace, &documents[place..], shared, place);
            if !tally.add(call, shared, place..place + length, result)? {
                break;
            }
            place += length;
        }
        Ok(())
    })?;
    tally.write(call, false, out);
    Ok(())
}

/// Inserts the first few documents, of which the first is statement `number`. Says how many it
/// tried.
pub fn insert_chunk(
    call: &mut Call,
    namespace: &Namespace,
    documents: &[Doc],
    shared: Shared,
    number: usize,
) -> (usize, Result<Outcome>) {
    let server = call.server;
    let mut writer = call.writer(shared.skips_validation);
    if let Some(series) = buckets::series(server, namespace) {
        let inserted = buckets::unpack(series.schema(), documents[0])
            .and_then(|rows| writer.insert_all(&series, &rows));
        return (1, inserted.map(|()| Outcome { count: 1, ..Outcome::default() }));
    }
    loop {
        let table = match writer
            .operation
            .check()
            .and_then(|()| server.collections.stored_or_new(namespace))
        {
            Ok(table) => table,
            Err(error) => return (1, Err(error)),
        };
        let length = chunk_length(table.schema(), documents);
        match writer.insert(&table, &documents[..length], number as u32, shared.is_ordered) {
            Err(error) if error.code() == code::NAMESPACE_NOT_FOUND && !table.is_current() => {}
            result => return (length, result),
        }
    }
}

pub fn update(call: &mut Call, out: &mut Builder) -> Result<()> {
    let parse =
        |statement| Statement::update(Fields::of("update.updates", statement), ["q", "u", "c"]);
    let statements =
        call.statements("updates")?.iter().copied().map(parse).collect::<Result<Vec<_>>>()?;
    modify(call, &statements, out)
}

pub fn delete(call: &mut Call, out: &mut Builder) -> Result<()> {
    let statements = call
        .statements("deletes")?
        .iter()
        .copied()
        .map(parse_delete)
        .collect::<Result<Vec<_>>>()?;
    modify(call, &statements, out)
}

fn parse_delete(statement: Doc) -> Result<Statement> {
    let mut fields = Fields::of("delete.deletes", statement);
    let statement = Statement::selecting(fields.required("q", Fields::document)?, &mut fields)?;
    let limit = fields.required("limit", Fields::any)?;
    fields.finish()?;
    match limit.exact_i64() {
        Some(limit @ (0 | 1)) => Ok(Statement { is_multi: limit == 0, ..statement }),
        _ => fail!(
            code::FAILED_TO_PARSE,
            "The limit field in delete objects must be 0 or 1. Got {limit}"
        ),
    }
}

fn modify(call: &mut Call, statements: &[Statement], out: &mut Builder) -> Result<()> {
    let (namespace, shared) = (call.namespace()?, Shared::parse(&mut call.fields)?);
    call.table(&namespace)?;
    call.fields.finish()?;
    if let Some(verbosity) = call.verbosity {
        let [statement] = statements else {
            fail!(code::INVALID_LENGTH, "explained write batches must be of size 1")
        };
        return statement.explain(call, &namespace, shared, verbosity, out);
    }
    let mut tally = Tally::default();
    call.perform(statements.len() <= FEW_STATEMENTS, |call| {
        for (place, statement) in statements.iter().enumerate() {
            let result = call
                .operation
                .check()
                .and_then(|()| statement.run(call, &namespace, shared, place));
            if !tally.add(call, shared, place..place + 1, result)? {
                break;
            }
        }
        Ok(())
    })?;
    tally.write(call, call.name == "update", out);
    Ok(())
}

/// Whether an error is the whole command's, rather than one statement's.
pub fn ends_command(call: &Call, error: &Error) -> bool {
    matches!(
        error.code(),
        code::INTERRUPTED | code::MAX_TIME_MS_EXPIRED | code::TRANSACTION_TOO_OLD
    ) || (call.common.is_in_transaction
        && (is_transient(error) || error.code() == code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION))
}

impl Tally {
    /// Adds the result of some statements, and says whether to go on.
    fn add(
        &mut self,
        call: &Call,
        shared: Shared,
        places: std::ops::Range<usize>,
        result: Result<Outcome>,
    ) -> Result<bool> {
        let stops_at_error = shared.is_ordered || call.common.is_in_transaction;
        match result {
            Ok(outcome) => {
                self.count += outcome.count;
                self.modified += outcome.modified;
                self.upserted.extend(outcome.upserted.map(|id| (places.start, id)));
                self.errors.extend(
                    outcome
                        .refusals
                        .into_iter()
                        .map(|(offset, error)| (places.start + offset, error)),
                );
            }
            Err(error) if ends_command(call, &error) => return Err(error),
            Err(error) => {
                let failed = places.take(if stops_at_error { 1 } else { usize::MAX });
                self.errors.extend(failed.map(|place| (place, error.clone())));
            }
        }
        Ok(self.errors.is_empty() || !stops_at_error)
    }

    fn write(self, call: &mut Call, is_update: bool, out: &mut Builder) {
        out.push("n", Value::integer(self.count));
        if !self.upserted.is_empty() {
            out.array("upserted", |list| {
                for (place, id) in &self.upserted {
                    list.document(|out| _ = out.push("index", *place as i32).push("_id", id));
                }
            });
        }
        call.has_write_errors = !self.errors.is_empty();
        if call.has_write_errors {
            out.array("writeErrors", |list| {
                for (place, error) in &self.errors {
                    let brief =
                        (list.len() > MAX_ERROR_BYTES).then(|| Error::new(error.code(), ""));
                    list.document(|out| {
                        write_details(
                            brief.as_ref().unwrap_or(error),
                            out.push("index", *place as i32),
                        )
                    });
                }
            });
        }
        out.push("nModified", is_update.then(|| Value::integer(self.modified)));
    }
}
