//! `$setWindowFields` and `$fill`. Rows are sorted by partition, and one partition at a time is
//! held in memory.

mod frame;
mod function;

use std::sync::Arc;

use function::{Function, Partition};

use super::{Session, Stage, deferred};
use crate::code::{self, FAILED_TO_PARSE};
use crate::expression::Expr;
use crate::options::Options;
use crate::sort::Sorter;
use crate::{Builder, Context, Doc, Path, Result, Row, Rows, Sort, Value, doc, fail, key};

pub(super) struct Windows {
    partition_by: Expr,
    sort: Option<Sort>,
    outputs: Vec<(Path, Function)>,
}

impl Windows {
    pub fn parse(spec: Doc, context: &Context) -> Result<Windows> {
        let options = Options::new("$setWindowFields", spec, "partitionBy sortBy output")?;
        let sort = options.document("sortBy")?.filter(|sort| !sort.is_empty());
        let sort = sort.map(|sort| Sort::parse(sort, context)).transpose()?;
        let mut outputs: Vec<(Path, Function)> = Vec::new();
        for (name, function) in options.required("output", Options::document)?.iter() {
            let path = Path::checked(name)?;
            if outputs.iter().any(|output| output.0.overlaps(&path)) {
                fail!(
                    6307900,
                    "$setWindowFields 'output' specification contains two conflicting paths"
                );
            }
            outputs.push((path, Function::parse(function, sort.as_ref(), context)?));
        }
        Ok(Windows { partition_by: Expr::parse(spec.get("partitionBy"), context)?, sort, outputs })
    }

    /// Each of `$fill`'s outputs is a window function.
    pub fn fill(spec: Doc, context: &Context) -> Result<Windows> {
        let options = Options::new("$fill", spec, "partitionBy partitionByFields sortBy output")?;
        let by_fields = options.array("partitionByFields")?.map(|fields| {
            let mut key = Builder::new();
            for (position, field) in fields.iter() {
                let Value::String(field) = field else {
                    fail!(6050200, "partitionByFields must hold strings")
                };
                key.push(position, &format!("${}", Path::checked(field)?));
            }
            Ok(key.finish())
        });
        let by_fields = by_fields.transpose()?;
        if by_fields.is_some() && spec.has("partitionBy") {
            fail!(
                6050204,
                "Maximum one of 'partitionBy' and 'partitionByFields' can be specified in '$fill'"
            );
        }
        let rewritten = doc! { "partitionBy": spec.get("partitionBy").or(by_fields.as_ref().into()), "sortBy": spec.get("sortBy"), "output": Doc::EMPTY };
        let mut windows = Windows::parse(rewritten.as_doc(), context)?;
        for (name, how) in options.required("output", Options::document)?.iter() {
            let (path, field) = (Path::checked(name)?, format!("${name}"));
            let by = |operator: &str| {
                Function::parse((&doc! { operator: &field }).into(), windows.sort.as_ref(), context)
            };
            let function =
                match how.as_document().filter(|how| how.count() == 1).and_then(Doc::first) {
                    Some(("method", Value::String("locf"))) => by("$locf")?,
                    Some(("method", Value::String("linear"))) => by("$linearFill")?,
                    Some(("value", value)) => {
                        let mut fallback = Builder::new();
                        fallback.array("$ifNull", |operands| {
                            operands.extend([Value::from(&field), value])
                        });
                        Function::of_each_row(Expr::parse((&fallback.finish()).into(), context)?)
                    }
                    _ => fail!(
                        FAILED_TO_PARSE,
                        "Each $fill output needs a 'value', or a 'method' of 'locf' or 'linear'"
                    ),
                };
            windows.outputs.push((path, function));
        }
        Ok(windows)
    }

    fn partitions(self: Arc<Self>, input: Rows, context: Context) -> Result<Rows> {
        let mut sorter = Sorter::new(&context, None);
        for row in input {
            let row = row?;
            let mut key = self.partition_by.with_value(
                row.document.as_doc(),
                &context,
                |value| match value {
                    Value::Array(_) => fail!(
                        code::TYPE_MISMATCH,
                        "An expression used to partition cannot evaluate to an array"
                    ),
                    _ => Ok(key::of(value, context.collation())),
                },
            )??;
            if let Some(sort) = &self.sort {
                sort.key(row.document.as_doc(), &row.meta, &mut key)?;
            }
            sorter.push(&key, row)?;
        }
        let mut entries = sorter.finish()?.peekable();
        let mut next = move || {
            let (mut keys, mut rows, mut bytes) = (Vec::<Vec<u8>>::new(), Vec::<Row>::new(), 0);
            while let Some(entry) = entries.next_if(|entry| match (entry, keys.first()) {
                (Ok((key, _)), Some(first)) => key.starts_with(&first[..key::length(first, false)]),
                _ => true,
            }) {
                let (key, row) = entry?;
                bytes += size_of::<Row>() + key.len() + row.document.bytes().len();
                check_memory(bytes, &context)?;
                keys.push(key);
                rows.push(row);
            }
            let partition =
                Partition { rows: &rows, keys: &keys, sort: self.sort.as_ref(), context: &context };
            let mut extended = rows.clone();
            for (path, function) in &self.outputs {
                function.evaluate(&partition, &mut |index, value| {
                    bytes += value.size();
                    extended[index].document =
                        path.set_nested(extended[index].document.as_doc(), value)?;
                    check_memory(bytes, &context)
                })?;
            }
            Ok(Some(extended).filter(|rows| !rows.is_empty()))
        };
        let partitions = std::iter::from_fn(move || next().transpose());
        Ok(Box::new(partitions.flat_map(|rows: Result<Vec<Row>>| {
            deferred(|| Ok(Box::new(rows?.into_iter().map(Ok))))
        })))
    }
}

fn check_memory(bytes: usize, context: &Context) -> Result<()> {
    if bytes > context.memory_limit {
        fail!(
            code::EXCEEDED_MEMORY_LIMIT,
            "One partition of a window stage is over the limit of {} bytes",
            context.memory_limit
        );
    }
    Ok(())
}

impl Stage for Windows {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let context = session.context.clone();
        Ok(deferred(move || self.partitions(input, context)))
    }
}
