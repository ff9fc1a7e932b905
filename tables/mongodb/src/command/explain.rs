//! `explain`. It runs the command's own handler, which reports a plan in place of its results.

use std::time::Instant;

use documents::{Builder, Doc, Namespace, Result, Rows, Value, code, doc, fail};

use super::Command;
use super::call::Call;
use super::common::own_fields;
use crate::collection::names;
use crate::fields::wrong_type;
use crate::plan::{Count, Explanation};
use crate::server::version;

const EXPLAINABLE: [&str; 8] = [
    "find",
    "aggregate",
    "count",
    "distinct",
    "update",
    "delete",
    "findAndModify",
    "findandmodify",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Plan,
    Execution,
    AllPlans,
}

pub fn explain(call: &mut Call, out: &mut Builder) -> Result<()> {
    let Value::Document(body) = call.subject else {
        return Err(wrong_type("explain", "explain", call.subject, "object"));
    };
    let verbosity = match call
        .fields
        .choice("verbosity", &["queryPlanner", "executionStats", "allPlansExecution"])?
    {
        Some("queryPlanner") => Verbosity::Plan,
        Some("executionStats") => Verbosity::Execution,
        _ => Verbosity::AllPlans,
    };
    call.fields.finish()?;
    let (name, subject) = body.first().unwrap_or_default();
    let Some(command) = Command::named(name) else {
        fail!(code::COMMAND_NOT_FOUND, "Explain failed due to unknown command: {name}")
    };
    if !EXPLAINABLE.contains(&name) {
        fail!(code::ILLEGAL_OPERATION, "Cannot explain cmd: {name}");
    }
    (call.name, call.subject, call.fields, call.verbosity) =
        (name, subject, own_fields(name, body), Some(verbosity));
    out.push("explainVersion", "1");
    (command.handler)(call, out)?;
    write_footer(call, body, out);
    Ok(())
}

pub fn write_footer(call: &Call, command: Doc, out: &mut Builder) {
    let local = call.client.local;
    out.document("command", |out| {
        _ = out.extend(command).push("$db", (!command.has("$db")).then_some(call.common.database))
    });
    out.push("serverInfo", &doc! { "host": &local.ip().to_string(), "port": i32::from(local.port()), "version": &version() });
}

pub struct Report<'a> {
    pub verbosity: Verbosity,
    pub namespace: &'a Namespace,
    pub filter: Doc<'a>,
    /// Absent if there is no such collection.
    pub explanation: Option<Explanation>,
}

impl Report<'_> {
    /// Reads all of the rows, if execution is asked about, and writes the report.
    pub fn run(self, mut rows: Rows, out: &mut Builder) -> Result<()> {
        self.write(|| rows.try_for_each(|row| row.map(drop)), out)
    }

    pub fn write(self, execute: impl FnOnce() -> Result<()>, out: &mut Builder) -> Result<()> {
        let Explanation { winner, rejected } = self.explanation.unwrap_or_default();
        out.document("queryPlanner", |out| {
            out.push("namespace", &names::full(self.namespace))
                .push("parsedQuery", self.filter)
                .push("indexFilterSet", false);
            out.document("winningPlan", |out| winner.write(false, out));
            out.array("rejectedPlans", |out| {
                rejected.iter().for_each(|plan| out.document(|out| plan.write(false, out)))
            });
        });
        if self.verbosity == Verbosity::Plan {
            return Ok(());
        }
        let started = Instant::now();
        execute()?;
        out.document("executionStats", |out| {
            out.push("executionSuccess", true).push("nReturned", Value::integer(winner.returned()));
            out.push("executionTimeMillis", Value::integer(started.elapsed().as_millis() as i64));
            out.push("totalKeysExamined", Value::integer(winner.total(Count::Keys)));
            out.push("totalDocsExamined", Value::integer(winner.total(Count::Documents)));
            out.document("executionStages", |out| winner.write(true, out));
            if self.verbosity == Verbosity::AllPlans {
                // Rejected plans fetch nothing, so their counts are zero.
                let contest =
                    [&winner].into_iter().chain(&rejected).filter(|_| !rejected.is_empty());
                out.array("allPlansExecution", |list| {
                    contest.for_each(|plan| {
                        list.document(|out| {
                            out.document("executionStages", |out| plan.write(true, out))
                        })
                    });
                });
            }
        });
        Ok(())
    }
}
