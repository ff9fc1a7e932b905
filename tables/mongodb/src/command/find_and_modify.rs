//! `findAndModify`.

use documents::{Builder, Doc, Meta, Projection, Result, Value, code, fail};

use super::call::Call;
use super::statements::{Shared, Statement, apply, checked_update};
use crate::fields::Fields;
use crate::write::Image;

pub fn find_and_modify(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (namespace, shared) = (call.namespace()?, Shared::parse(&mut call.fields)?);
    let shown = call.fields.document("fields")?.filter(|shown| !shown.is_empty());
    let statement = parse(&mut call.fields)?;
    if let Some(verbosity) = call.verbosity {
        return statement.explain(call, &namespace, shared, verbosity, out);
    }
    let mut change = statement.prepare(call, &namespace, shared)?;
    let projection = shown
        .map(|shown| Projection::parse(shown, &change.selection.filter, &change.context))
        .transpose()?;
    let outcome = apply(call, &namespace, &mut change, shared, 0)?;
    let image = match (outcome.image, projection) {
        (Some(image), Some(projection)) => Some(projection.apply(image.as_doc(), Meta::NONE)?),
        (image, _) => image,
    };
    out.document("lastErrorObject", |out| {
        out.push("n", Value::integer(outcome.count));
        out.push(
            "updatedExisting",
            statement.update.map(|_| outcome.count > 0 && outcome.upserted.is_none()),
        );
        out.push("upserted", outcome.upserted.as_ref());
    });
    out.push("value", Value::from(image.as_ref()).or(Value::Null));
    Ok(())
}

fn parse<'a>(fields: &mut Fields<'a>) -> Result<Statement<'a>> {
    let (removes, wants_new) =
        (fields.flag("remove")?.unwrap_or(false), fields.flag("new")?.unwrap_or(false));
    let statement = Statement {
        update: Some(fields.take("update"))
            .filter(|it| !it.is_nullish())
            .map(checked_update)
            .transpose()?,
        array_filters: fields.documents("arrayFilters")?,
        sort: fields.document("sort")?,
        is_upsert: fields.flag("upsert")?.unwrap_or(false),
        image: if wants_new { Image::After } else { Image::Before },
        ..Statement::selecting(fields.document("query")?.unwrap_or(Doc::EMPTY), fields)?
    };
    fields.finish()?;
    match (removes, statement.update) {
        (false, None) => {
            fail!(code::FAILED_TO_PARSE, "Either an update or remove=true must be specified")
        }
        (true, update)
            if update.is_some()
                || wants_new
                || statement.is_upsert
                || statement.array_filters.is_some() =>
        {
            fail!(
                code::FAILED_TO_PARSE,
                "remove=true cannot go with 'update', 'new', 'upsert' or 'arrayFilters'"
            );
        }
        _ => Ok(statement),
    }
}
