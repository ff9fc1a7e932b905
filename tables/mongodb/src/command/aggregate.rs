//! `aggregate`, and the first stages that read the server rather than a collection.

use std::sync::Arc;

use documents::{
    ArrayBuilder, Builder, Context, Doc, Document, Namespace, Pipeline, Result, Rows, Value, code,
    fail,
};
use store::Table;

use super::call::{Batching, Call, first_batch};
use super::concern::Level;
use super::explain::{Report, Verbosity, write_footer};
use super::statistics;
use crate::changes::ChangeStream;
use crate::collection::{Collection, names};
use crate::cursor::{Cursor, Source};
use crate::fields::{Fields, wrong_type};
use crate::plan::Hint;
use crate::read::{FirstRead, Reader, Resolved, Setup};

/// Stands for the collection in a cursor's name, if the pipeline has none.
const NO_COLLECTION: &str = "$cmd.aggregate";
const SERVER_STAGES: [&str; 4] = ["$changeStream", "$collStats", "$indexStats", "$currentOp"];

struct Aggregate<'a> {
    /// The collection's name is empty in `aggregate: 1`.
    namespace: Namespace,
    table: Option<Table<Collection>>,
    stages: Doc<'a>,
    context: Context,
    hint: Hint,
    skips_validation: bool,
    batching: Batching,
}

pub fn aggregate(call: &mut Call, out: &mut Builder) -> Result<()> {
    let explains_itself = call.fields.switch("explain")?.unwrap_or(false);
    if explains_itself {
        call.verbosity = Some(Verbosity::Plan);
    }
    let request = Aggregate::parse(call)?;
    let first =
        request.stages.at(0).as_document().filter(|stage| stage.count() == 1).and_then(Doc::first);
    call.perform(false, |call| match first {
        Some((name, options)) if SERVER_STAGES.contains(&name) => {
            request.run_on_server(call, name, options, out)
        }
        _ => request.run(call, out),
    })?;
    if explains_itself {
        out.push("explainVersion", "1");
        write_footer(call, call.body, out);
    }
    Ok(())
}

impl<'a> Aggregate<'a> {
    fn parse(call: &mut Call<'a>) -> Result<Self> {
        let namespace = match call.subject.exact_i64() {
            Some(1) => names::namespace(call.common.database, ""),
            _ if call.subject.is_number() => {
                fail!(code::BAD_VALUE, "the 'aggregate' field must specify a collection name or 1")
            }
            _ => call.namespace()?,
        };
        let table = call.table(&namespace)?;
        let has_cursor = call.body.has("cursor");
        let batching = first_batch(call.batch_size()?);
        let fields = &mut call.fields;
        let stages = match fields.required("pipeline", Fields::any)? {
            Value::Array(stages) => stages,
            other => return Err(wrong_type("aggregate", "pipeline", other, "array")),
        };
        let (collation, variables) = (fields.document("collation")?, fields.document("let")?);
        let (hint, may_spill) =
            (Hint::parse(fields.take("hint"))?, fields.switch("allowDiskUse")?.unwrap_or(true));
        let skips_validation = fields.flag("bypassDocumentValidation")?.unwrap_or(false);
        fields.finish()?;
        match call.verbosity {
            None if !has_cursor => fail!(
                code::FAILED_TO_PARSE,
                "The 'cursor' option is required, except for aggregate with the explain argument"
            ),
            Some(_) if call.common.write_concern.is_some() => fail!(
                code::FAILED_TO_PARSE,
                "Aggregation explain does not support the 'writeConcern' option"
            ),
            _ => {}
        }
        let mut context = call.context(collation, table.as_ref(), variables)?;
        context.spill_dir.take_if(|_| !may_spill);
        Ok(Self { namespace, table, stages, context, hint, skips_validation, batching })
    }

    fn run(mut self, call: &mut Call, out: &mut Builder) -> Result<()> {
        let resolved = Resolved::new(call.server, &self.namespace)?;
        let pipeline = resolved.pipeline(self.stages, &self.context)?;
        self.check_collection(pipeline.needs_collection())?;
        if pipeline.writes() {
            check_may_write(call)?;
            call.needs_sync = call.common.write_concern.is_none();
        }
        let snapshot;
        (snapshot, self.batching.at) = call.snapshot()?;
        let first = FirstRead {
            hint: std::mem::take(&mut self.hint),
            is_explained: call.verbosity.is_some(),
        };
        let setup = Setup {
            snapshot: Some(snapshot),
            context: self.context.clone(),
            skips_validation: self.skips_validation,
            first,
        };
        let reader = Reader::new(call.server, &call.operation, setup);
        if let Some(verbosity) = call.verbosity {
            return explain(&pipeline, &reader, &resolved.namespace, verbosity, out);
        }
        let mut rows = pipeline.run(&resolved.namespace, Arc::new(reader))?;
        if pipeline.writes() {
            // It writes now, even if the first batch is to be empty.
            rows.try_for_each(|row| row.map(drop))?;
            (rows, self.batching) = (Box::new(std::iter::empty()), Batching::of(1));
        }
        self.reply(call, Source::Rows(rows.peekable()), out)
    }

    fn run_on_server(
        self,
        call: &mut Call,
        stage: &str,
        options: Value,
        out: &mut Builder,
    ) -> Result<()> {
        let Value::Document(options) = options else {
            let code = if stage == "$changeStream" { 6188500 } else { code::TYPE_MISMATCH };
            return Err(wrong_type("pipeline", stage, options, "object").with_code(code));
        };
        let is_stream = stage == "$changeStream";
        if call.common.is_in_transaction {
            fail!(
                code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
                "{stage} cannot be used in a transaction"
            );
        }
        if call.common.is_strict && !is_stream && stage != "$collStats" {
            fail!(
                code::API_STRICT_ERROR,
                "{stage} is not allowed with 'apiStrict: true' in API Version 1"
            );
        }
        let level = call.common.read_concern.level;
        let is_allowed = match level {
            Level::Local => true,
            Level::Majority => stage != "$currentOp",
            Level::Available => !is_stream && stage != "$currentOp",
            Level::Linearizable | Level::Snapshot => false,
        };
        if !is_allowed {
            fail!(code::INVALID_OPTIONS, "{stage} cannot run with this read concern");
        }
        if call.verbosity.is_some() {
            fail!(
                code::COMMAND_NOT_SUPPORTED,
                "larder cannot explain a pipeline that begins with {stage}"
            );
        }
        if self.table.as_ref().is_some_and(|table| table.schema().is_view()) {
            fail!(code::COMMAND_NOT_SUPPORTED_ON_VIEW, "{stage} is not supported on a view");
        }
        let rest = self.stages.values().skip(1).collect::<ArrayBuilder>().finish();
        let setup = Setup {
            snapshot: None,
            context: self.context.clone(),
            skips_validation: self.skips_validation,
            first: FirstRead::default(),
        };
        let reader = Reader::new(call.server, &call.operation, setup);
        if is_stream {
            if self.table.as_ref().is_some_and(|table| table.feed().is_none())
                && call.server.collections.feed().is_some()
            {
                fail!(code::COMMAND_NOT_SUPPORTED_ON_VIEW, "A time series has no change stream");
            }
            let stream =
                ChangeStream::open(reader, &self.namespace, options, rest.as_doc(), &self.context)?;
            return Self { table: None, ..self }.reply(call, Source::Tail(Box::new(stream)), out);
        }
        self.check_collection(stage != "$currentOp")?;
        let documents: Vec<Document> = match stage {
            "$collStats" => vec![statistics::of_stage(call, &self.namespace, options)?],
            "$indexStats" => statistics::of_indexes(call, self.table.as_ref(), options)?,
            _ => super::diagnostics::operations(call, options)?,
        };
        let input: Rows = Box::new(documents.into_iter().map(|document| Ok(document.into())));
        let rows = Pipeline::parse(rest.as_doc(), &self.context)?.run_on(
            input,
            &self.namespace,
            Arc::new(reader),
        )?;
        self.reply(call, Source::Rows(rows.peekable()), out)
    }

    fn check_collection(&self, is_needed: bool) -> Result<()> {
        match (is_needed, self.namespace.collection.is_empty()) {
            (true, true) => fail!(
                code::INVALID_NAMESPACE,
                "{{aggregate: 1}} is not valid for this pipeline; a collection is required"
            ),
            (false, false) => fail!(
                code::INVALID_NAMESPACE,
                "This pipeline's first stage can only be run with {{aggregate: 1}}"
            ),
            _ => Ok(()),
        }
    }

    fn reply(mut self, call: &Call, source: Source, out: &mut Builder) -> Result<()> {
        if self.namespace.collection.is_empty() {
            NO_COLLECTION.clone_into(&mut self.namespace.collection);
        }
        let cursor = Cursor { source, table: self.table.as_deref().cloned(), is_direct: false };
        call.open_cursor(cursor, &names::full(&self.namespace), self.batching, out)
    }
}

fn check_may_write(call: &Call) -> Result<()> {
    if call.common.is_in_transaction {
        fail!(
            code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
            "$out and $merge cannot be used in a transaction"
        );
    }
    if call.common.read_concern.level == Level::Linearizable {
        fail!(
            code::INVALID_OPTIONS,
            "$out and $merge cannot be used with the read concern linearizable"
        );
    }
    Ok(())
}

/// A pipeline that is no more than its query is shown as that query.
fn explain(
    pipeline: &Pipeline,
    reader: &Reader,
    namespace: &Namespace,
    verbosity: Verbosity,
    out: &mut Builder,
) -> Result<()> {
    let (query, later) = (pipeline.query(), pipeline.explain());
    let filter = query.filter.clone();
    let rows = if pipeline.writes() {
        reader.rows(namespace, query.into())?
    } else {
        pipeline.run(namespace, Arc::new(reader.clone()))?
    };
    let report = Report {
        verbosity,
        namespace,
        filter: filter.source(),
        explanation: reader.take_explanation(),
    };
    if later.is_empty() {
        return report.run(rows, out);
    }
    out.array("stages", |stages| {
        stages.document(|stage| stage.document("$cursor", |out| report.run(rows, out)))?;
        stages.extend(&later);
        Ok(())
    })
}
