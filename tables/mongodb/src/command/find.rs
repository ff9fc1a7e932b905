//! `find`.

use documents::{
    Builder, Context, Doc, Document, Filter, Namespace, Projection, Result, Rows, Sort, Value,
    code, doc, fail,
};
use store::{Snapshot, Table};

use super::call::{Batching, Call, first_batch, is_small};
use super::explain::Report;
use crate::collection::{Collection, Shape, names};
use crate::cursor::{Cursor, Source};
use crate::error::from_store;
use crate::fields::{Fields, wrong_type};
use crate::plan::{self, Explanation, Hint, Selection, Span};
use crate::read::{FirstRead, Tailable};

struct Find<'a> {
    filter: Doc<'a>,
    projection: Doc<'a>,
    sort: Doc<'a>,
    collation: Doc<'a>,
    variables: Option<Doc<'a>>,
    hint: Hint,
    span: Option<Span>,
    skip: u64,
    limit: Option<u64>,
    batching: Batching,
    may_spill: bool,
    is_tailable: bool,
    is_awaited: bool,
}

pub fn find(call: &mut Call, out: &mut Builder) -> Result<()> {
    let namespace = call.namespace()?;
    let table = call.table(&namespace)?;
    let mut find = Find::parse(&mut call.fields)?;
    let snapshot;
    (snapshot, find.batching.at) = call.snapshot()?;
    if let Some(table) = &table
        && call.verbosity.is_none()
        && let Some(key) = find.key(table.schema())
    {
        return by_key(table, &snapshot, &key, out);
    }

    let mut context = call.context(Some(find.collation), table.as_ref(), find.variables)?;
    context.spill_dir.take_if(|_| !find.may_spill);
    let filter = Filter::parse(find.filter, &context)?;
    let projection = (!find.projection.is_empty())
        .then(|| Projection::parse(find.projection, &filter, &context))
        .transpose()?;
    if find.is_tailable {
        return tail(call, &find, table, (filter, projection), &context, out);
    }
    let selection = Selection {
        sort: (!find.sort.is_empty()).then(|| Sort::parse(find.sort, &context)).transpose()?,
        limit: find.limit.map(|limit| limit.saturating_add(find.skip)),
        hint: std::mem::take(&mut find.hint),
        span: find.span.take(),
        is_explained: call.verbosity.is_some(),
        ..Selection::new(filter)
    };
    let (rows, mut explanation, is_direct) =
        read(call, &namespace, table.as_ref(), snapshot, selection, &context)?;
    let rows = find.finish(rows, projection, explanation.as_mut());
    if let Some(verbosity) = call.verbosity {
        let report = Report { verbosity, namespace: &namespace, filter: find.filter, explanation };
        return call.perform(false, |_| report.run(rows, out));
    }
    let cursor = Cursor {
        table: table.as_deref().cloned(),
        is_direct: is_direct && find.skip < 1000,
        ..Cursor::of(rows)
    };
    let is_short = cursor.is_short(find.batching.size);
    call.perform(is_short, |call| {
        call.open_cursor(cursor, &names::full(&namespace), find.batching, out)
    })
}

/// The selected rows, their plan if it is wanted, and whether each takes little work.
pub fn read(
    call: &Call,
    namespace: &Namespace,
    table: Option<&Table<Collection>>,
    snapshot: Snapshot,
    selection: Selection,
    context: &Context,
) -> Result<(Rows, Option<Explanation>, bool)> {
    if let Some(table) = table.filter(|table| !table.schema().is_view()) {
        let selected = plan::select(table, &snapshot, &selection, context)?;
        let is_direct = selected.is_direct || is_small(table);
        let (rows, explanation) = selected.into_rows(selection.limit);
        return Ok((rows, explanation, is_direct));
    }
    let reader = call.reader(
        snapshot,
        context,
        FirstRead { hint: selection.hint.clone(), is_explained: selection.is_explained },
    );
    let rows = reader.rows(namespace, selection)?;
    Ok((rows, reader.take_explanation(), false))
}

/// A lookup by `_id` copies the row into the reply, and parses and plans nothing.
fn by_key(
    table: &Table<Collection>,
    snapshot: &Snapshot,
    key: &[u8],
    out: &mut Builder,
) -> Result<()> {
    let row = snapshot.get(table, key).map_err(from_store)?;
    table.schema().id_order().inspect(|index| index.note_use());
    out.document("cursor", |out| {
        out.array("firstBatch", |batch| {
            batch.extend(row.as_ref().map(|row| Doc::trusted(row.data())))
        });
        out.push("id", 0i64).push("ns", &names::of_table(table));
    });
    Ok(())
}

fn tail(
    call: &mut Call,
    find: &Find,
    table: Option<Table<Collection>>,
    (filter, projection): (Filter, Option<Projection>),
    context: &Context,
    out: &mut Builder,
) -> Result<()> {
    let namespace = names::full(&call.namespace()?);
    let is_in_order = find.sort.is_empty()
        && !matches!(find.hint, Hint::Natural(store::key::Direction::Backward));
    if !is_in_order || find.batching.is_single || call.common.is_in_transaction {
        fail!(
            code::BAD_VALUE,
            "A tailable cursor cannot be sorted, be a single batch, or be in a transaction"
        );
    }
    let Some(table) = table else {
        return call.open_cursor(Cursor::of_documents(Vec::new()), &namespace, find.batching, out);
    };
    if !matches!(table.schema().shape, Shape::Capped(_)) {
        fail!(code::BAD_VALUE, "tailable cursor requested on non capped collection");
    }
    let mut tail = Tailable::new(call.server.store(), table.clone(), filter, context);
    (tail.projection, tail.skip, tail.left, tail.is_awaited) =
        (projection, find.skip, find.limit, find.is_awaited);
    let cursor = Cursor {
        source: Source::Tail(Box::new(tail)),
        table: Some((*table).clone()),
        is_direct: false,
    };
    call.perform(false, |call| call.open_cursor(cursor, &namespace, find.batching, out))
}

impl<'a> Find<'a> {
    fn parse(fields: &mut Fields<'a>) -> Result<Self> {
        let mut document = |name| match fields.take(name) {
            Value::Missing | Value::Null => Ok(Doc::EMPTY),
            value => value.as_document().ok_or_else(|| wrong_type("find", name, value, "object")),
        };
        let (min, max) = (document("min")?, document("max")?);
        let mut find = Self {
            filter: document("filter")?,
            projection: document("projection")?,
            sort: document("sort")?,
            collation: document("collation")?,
            variables: fields.document("let")?,
            hint: Hint::parse(fields.take("hint"))?,
            span: (!min.is_empty() || !max.is_empty())
                .then(|| Span { min: min.to_owned(), max: max.to_owned() }),
            skip: fields.count("skip")?.unwrap_or(0),
            limit: fields.count("limit")?.filter(|limit| *limit > 0),
            batching: Batching {
                is_single: fields.switch("singleBatch")?.unwrap_or(false),
                is_patient: fields.switch("noCursorTimeout")?.unwrap_or(false),
                ..first_batch(fields.count("batchSize")?)
            },
            may_spill: fields.switch("allowDiskUse")?.unwrap_or(true),
            is_tailable: fields.switch("tailable")?.unwrap_or(false),
            is_awaited: fields.switch("awaitData")?.unwrap_or(false),
        };
        // One node has no shards to be missing, and no oplog to replay.
        fields.switch("allowPartialResults")?;
        fields.switch("oplogReplay")?;
        fields.unsupported(&["returnKey", "showRecordId"])?;
        fields.finish()?;
        if find.is_awaited && !find.is_tailable {
            fail!(code::FAILED_TO_PARSE, "Cannot set 'awaitData' without also setting 'tailable'");
        }
        if let Some(natural) = Hint::natural(find.sort)? {
            if !matches!(find.hint, Hint::None | Hint::Natural(_)) {
                fail!(code::BAD_VALUE, "index hint not allowed with $natural sort order");
            }
            (find.hint, find.sort) = (natural, Doc::EMPTY);
        }
        Ok(find)
    }

    /// The key of the one row wanted, if nothing else is asked.
    fn key(&self, collection: &Collection) -> Option<Vec<u8>> {
        let has_extras = !(self.projection.is_empty()
            && self.sort.is_empty()
            && self.collation.is_empty()
            && self.hint.is_none());
        let is_unusual = self.skip > 0
            || self.batching.size == 0
            || self.batching.at.is_some()
            || self.is_tailable;
        let is_plain =
            !has_extras && !is_unusual && self.variables.is_none() && self.span.is_none();
        is_plain.then(|| collection.key_of_filter(self.filter))?
    }

    /// Skips and projects.
    fn finish(
        &self,
        mut rows: Rows,
        projection: Option<Projection>,
        mut explanation: Option<&mut Explanation>,
    ) -> Rows {
        let mut staged = |name, details: &dyn Fn() -> Document, rows| match &mut explanation {
            Some(explanation) => explanation.add_stage(name, details(), rows),
            None => rows,
        };
        if self.skip > 0 {
            rows = staged(
                "SKIP",
                &|| doc! { "skipAmount": self.skip.cast_signed() },
                skip(rows, self.skip),
            );
        }
        let Some(projection) = projection else { return rows };
        let projected = rows.map(move |row| {
            row.and_then(|row| projection.apply(row.document.as_doc(), &row.meta)).map(Into::into)
        });
        staged(
            "PROJECTION_DEFAULT",
            &|| doc! { "transformBy": self.projection },
            Box::new(projected),
        )
    }
}

/// Passes over rows, but not over an error.
pub fn skip(rows: Rows, mut count: u64) -> Rows {
    Box::new(rows.filter(move |row| {
        let is_kept = row.is_err() || count == 0;
        count = count.saturating_sub(1);
        is_kept
    }))
}
