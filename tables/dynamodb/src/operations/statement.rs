//! ExecuteStatement, BatchExecuteStatement and ExecuteTransaction.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::batch::{check_distinct, duplicates};
use super::transaction::{MAX_ACTIONS, all_fitting, read_together, write_together};
use crate::access::{Get, Returned, Shape, Write};
use crate::api::{Api, Call};
use crate::error::{Error, Fault, Result, invalid};
use crate::json::Object;
use crate::partiql::{self, Select, Statement, plan};
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::value::{ItemBuf, Literal};

const MAX_BATCH: usize = 25;
const TOKEN_VERSION: u8 = 1;

const STATEMENT: Field = ("Statement", &[Required, MinLength(1), MaxLength(partiql::MAX_LENGTH)]);
const PARAMETERS: Field = ("Parameters", &[MinLength(1)]);
const EACH: Rule = EachElement(&[Fields(&[STATEMENT, PARAMETERS, ON_FAILURE])]);
const BATCH: Field = ("Statements", &[Required, MinLength(1), MaxLength(MAX_BATCH), EACH]);
const TRANSACTION: Field =
    ("TransactStatements", &[Required, MinLength(1), MaxLength(MAX_ACTIONS), EACH]);

pub fn execute(call: &mut Call) -> Result<()> {
    let request = call.request;
    check(request, &[STATEMENT, PARAMETERS, CAPACITY, ON_FAILURE, ("Limit", &[AtLeast(1)])])?;
    match parse(request)? {
        Statement::Select(select) => select_page(call, select)?,
        Statement::Write(statement) if statement.is_check() => return Err(misplaced_check()),
        Statement::Write(statement) => {
            let wanted = statement.returning;
            let write = plan::write(call.api, statement, request::wants_item_on_failure(request)?)?;
            let attributes = write.returned(write.perform(call)?, wanted)?;
            call.out
                .key("Items")
                .list(|out| attributes.iter().for_each(|it| out.item(it.as_item())));
        }
    }
    call.meter.report_one(&mut call.out);
    Ok(())
}

fn select_page(call: &mut Call, select: Select) -> Result<()> {
    let request = call.request;
    let table = call.api.table(&select.table)?;
    let mut read = plan::read(&table, select, request::is_consistent(request)?)?;
    read.limit = request.integer("Limit")?;
    if let Some(token) = request.text("NextToken")? {
        let token = STANDARD.decode(token).unwrap_or_default();
        let position =
            token.strip_prefix(&[TOKEN_VERSION]).filter(|it| it.len() < store::MAX_KEY_BYTES);
        if !position.is_some_and(|position| read.resume(position)) {
            return Err(invalid!("Given NextToken is not valid for this statement"));
        }
    }
    if let Some(last) = read.run(call)?.last {
        let token = [&[TOKEN_VERSION][..], &read.source.position(last.as_item())?].concat();
        call.out.key("NextToken").text(&STANDARD.encode(token));
        call.out.key("LastEvaluatedKey").item(last.as_item());
    }
    Ok(())
}

/// A statement about one item, which is all that a batch or a transaction may hold.
enum Single {
    Get(Get, Shape),
    Write(Write, Returned),
}

/// What one statement of a batch gave.
enum Answer<'a> {
    Read(Option<store::Row>, &'a Shape),
    Written(Option<ItemBuf>),
}

pub fn execute_batch(call: &mut Call) -> Result<()> {
    check(call.request, &[BATCH, CAPACITY])?;
    let (mut tables, mut singles) = (Vec::new(), Vec::new());
    for request in call.request.list_or_empty("Statements")? {
        let request = request.object()?;
        let statement = parse(request);
        tables.push(statement.as_ref().ok().map(|statement| statement.table().to_string()));
        singles.push(statement.and_then(|statement| match statement {
            Statement::Write(statement) if statement.is_check() => Err(misplaced_check()),
            other => single(call.api, request, other, request::is_consistent(request)?),
        }));
    }
    check_one_direction(singles.iter().flatten(), "batch")?;
    let items = singles.iter().flatten().map(|single| match single {
        Single::Get(get, _) => (&get.table, &get.key),
        Single::Write(write, _) => (&write.table, &write.key),
    });
    check_distinct(items, duplicates)?;

    let snapshot = call.api.store.snapshot();
    let answers = singles.iter().flatten().map(|single| match single {
        Single::Get(get, shape) => Ok(Answer::Read(get.fetch(call, &snapshot)?, shape)),
        Single::Write(write, wanted) => {
            Ok(Answer::Written(write.returned(write.perform(call)?, *wanted)?))
        }
    });
    let answers: Vec<Result<Answer>> = answers.collect();
    let mut answers = answers.iter();
    call.out.key("Responses").list(|out| {
        singles.iter().zip(&tables).try_for_each(|(single, table)| {
            let answer = match single {
                Ok(_) => answers.next().expect("each valid statement ran").as_ref(),
                Err(error) => Err(error),
            };
            out.object(|out| {
                table.iter().for_each(|table| out.key("TableName").text(table));
                match answer {
                    Ok(Answer::Read(row, shape)) => return shape.write_member(row.as_ref(), out),
                    Ok(Answer::Written(Some(item))) => out.key("Item").item(item.as_item()),
                    Ok(Answer::Written(None)) => {}
                    Err(error) => out.key("Error").object(|out| error.write_as_reason(out)),
                }
                Ok(())
            })
        })
    })?;
    call.meter.report_each(&mut call.out);
    Ok(())
}

pub fn execute_transaction(call: &mut Call) -> Result<()> {
    check(call.request, &[TRANSACTION, CAPACITY, REQUEST_TOKEN])?;
    let requests = call.request.list_or_empty("TransactStatements")?;
    let singles = requests.enumerate().map(|(index, request)| {
        let request = request.object()?;
        let single = parse(request).and_then(|it| single(call.api, request, it, true));
        single.map_err(|error| {
            error.reworded(|why| format!("Validation failed in TransactStatements[{index}]: {why}"))
        })
    });
    let singles = all_fitting(singles)?;
    check_one_direction(singles.iter(), "transaction")?;
    let (mut gets, mut writes) = (Vec::new(), Vec::new());
    for single in singles {
        match single {
            Single::Get(get, shape) => gets.push((get, shape)),
            Single::Write(write, Returned::Nothing) => writes.push(write),
            Single::Write(..) => {
                return Err(invalid!("RETURNING clause is not supported in ExecuteTransaction."));
            }
        }
    }
    if writes.is_empty() {
        return read_together(call, &gets);
    }
    call.out.key("Responses").list(|_| ());
    write_together(call, &writes, "TransactStatements")
}

fn parse(request: Object) -> Result<Statement> {
    let parameters = request.list_or_empty("Parameters")?.map(Literal::decode);
    partiql::parse(request.text_or_empty("Statement")?, parameters.collect::<Result<_>>()?)
}

fn single(api: &Api, request: Object, statement: Statement, consistent: bool) -> Result<Single> {
    match statement {
        Statement::Select(select) => {
            plan::get(api, select, consistent).map(|(get, shape)| Single::Get(get, shape))
        }
        Statement::Write(statement) => {
            let returning = statement.returning;
            let write = plan::write(api, statement, request::wants_item_on_failure(request)?)?;
            Ok(Single::Write(write, returning))
        }
    }
}

fn check_one_direction<'a>(singles: impl Iterator<Item = &'a Single>, group: &str) -> Result<()> {
    let mut reads = singles.map(|single| matches!(single, Single::Get(..)));
    if reads.next().is_some_and(|first| reads.any(|other| other != first)) {
        return Err(invalid!(
            "Read and write requests together in the same {group} is not supported."
        ));
    }
    Ok(())
}

fn misplaced_check() -> Error {
    Fault::Validation.saying("EXISTS can only be used in ExecuteTransaction write requests.")
}
