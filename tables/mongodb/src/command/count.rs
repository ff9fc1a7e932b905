//! `count` and `distinct`.

use std::collections::BTreeMap;

use documents::{Builder, Doc, Filter, MAX_DOCUMENT_BYTES, Path, Result, Value, code, fail, key};

use super::call::{Call, is_small};
use super::explain::Report;
use super::find;
use crate::fields::Fields;
use crate::plan::{self, Explanation, Hint, Selection};

pub fn count(call: &mut Call, out: &mut Builder) -> Result<()> {
    let namespace = call.namespace()?;
    let table = call.table(&namespace)?;
    let fields = &mut call.fields;
    let (query, collation) =
        (fields.document("query")?.unwrap_or(Doc::EMPTY), fields.document("collation")?);
    let (skip, limit) = (fields.count("skip")?.unwrap_or(0), limit(fields.take("limit"))?);
    let hint = Hint::parse(fields.take("hint"))?;
    // Old shells send a projection, which cannot change a count.
    fields.take("fields");
    fields.finish()?;

    let context = call.context(collation, table.as_ref(), None)?;
    let selection = Selection {
        hint,
        is_explained: call.verbosity.is_some(),
        ..Selection::new(Filter::parse(query, &context)?)
    };
    let most = limit.map_or(u64::MAX, |limit| limit.saturating_add(skip));
    let (snapshot, at) = call.snapshot()?;
    let is_whole =
        query.is_empty() && selection.hint.is_none() && at.is_none() && call.verbosity.is_none();
    let is_short = table
        .as_ref()
        .is_some_and(|table| is_small(table) || (is_whole && !table.schema().is_view()));
    let (counter, explanation): (Box<dyn FnOnce() -> Result<u64>>, _) = match table
        .as_ref()
        .filter(|it| !it.schema().is_view())
    {
        Some(table) if is_whole => (Box::new(|| Ok(table.usage().count)), None),
        Some(table) => {
            let selected = plan::select(table, &snapshot, &selection, &context)?;
            (Box::new(move || selected.matches.count_up_to(most)), selected.explanation)
        }
        None => {
            let (mut rows, explanation, _) =
                find::read(call, &namespace, None, snapshot, selection, &context)?;
            (Box::new(move || rows.try_fold(0, |count, row| row.map(|_| count + 1))), explanation)
        }
    };
    if let Some(verbosity) = call.verbosity {
        let explanation = explanation.map(|it| it.end_with("COUNT"));
        let report = Report { verbosity, namespace: &namespace, filter: query, explanation };
        return call.perform(false, |_| report.write(|| counter().map(drop), out));
    }
    let count = call.perform(is_short, |_| counter())?;
    out.push("n", Value::integer(count.min(most).saturating_sub(skip).cast_signed()));
    Ok(())
}

/// A negative limit counts as a positive one.
fn limit(given: Value) -> Result<Option<u64>> {
    match given.exact_i64() {
        _ if given.is_missing() => Ok(None),
        Some(i64::MIN) => fail!(code::BAD_VALUE, "limit value for count cannot be min long"),
        Some(limit) => Ok((limit != 0).then_some(limit.unsigned_abs())),
        None if given.is_number() => {
            fail!(code::FAILED_TO_PARSE, "Expected an integer: limit: {given}")
        }
        None => fail!(code::BAD_VALUE, "limit value is not a valid number"),
    }
}

pub fn distinct(call: &mut Call, out: &mut Builder) -> Result<()> {
    let namespace = call.namespace()?;
    let table = call.table(&namespace)?;
    let fields = &mut call.fields;
    let (query, collation) =
        (fields.document("query")?.unwrap_or(Doc::EMPTY), fields.document("collation")?);
    let (path, hint) = (fields.required("key", Fields::string)?, Hint::parse(fields.take("hint"))?);
    fields.finish()?;
    if path.contains('\0') {
        fail!(31032, "Key field cannot contain an embedded null byte");
    }

    let context = call.context(collation, table.as_ref(), None)?;
    let selection = Selection {
        hint,
        is_explained: call.verbosity.is_some(),
        ..Selection::new(Filter::parse(query, &context)?)
    };
    let (snapshot, at) = call.snapshot()?;
    let (rows, explanation, _): (_, Option<Explanation>, _) =
        find::read(call, &namespace, table.as_ref(), snapshot, selection, &context)?;
    if let Some(verbosity) = call.verbosity {
        return call.perform(false, |_| {
            Report { verbosity, namespace: &namespace, filter: query, explanation }.run(rows, out)
        });
    }
    let (path, mut values, mut bytes) = (Path::new(path), BTreeMap::new(), 0);
    call.perform(table.as_ref().is_some_and(is_small), |_| {
        for row in rows {
            path.leaves(row?.document.as_doc(), &mut |value| {
                if !value.is_missing() {
                    values.entry(key::of(value, context.collation.as_ref())).or_insert_with(|| {
                        bytes += value.size() + 8;
                        value.to_owned()
                    });
                }
            });
            if bytes > MAX_DOCUMENT_BYTES {
                fail!(17217, "distinct too big, 16mb cap");
            }
        }
        Ok(())
    })?;
    out.array("values", |out| out.extend(values.values()));
    out.push("atClusterTime", at.map(Value::Timestamp));
    Ok(())
}
