//! Runs one PREPARE, QUERY, EXECUTE or BATCH, and gathers its warnings, its trace and its timing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use smallvec::SmallVec;
use store::Ticket;

use super::prepared::Statement;
use super::session::{Pace, Session};
use super::traces::Trace;
use super::{Node, system};
use crate::data::Source;
use crate::error::{Error, Result, invalid};
use crate::plan::writes::{Writes, check_batch};
use crate::plan::{Bindings, Expr, Modify, Plan, Scope, Select};
use crate::protocol::frame::Extras;
use crate::protocol::request::{Call, Parameters, Request};
use crate::protocol::response::{self, Metadata};
use crate::schema::{Editor, Table};
use crate::syntax::ast::{BatchKind, Definition};
use crate::types::temporal;

/// Cassandra warns of a batch over several partitions from this size.
const BATCH_WARNING_BYTES: usize = 5 << 10;

pub(super) struct Execution<'s> {
    session: &'s mut Session,
    pace: Pace,
    tally: Tally,
    warnings: Vec<String>,
    trace: Option<Trace>,
}

/// A request as the metrics count it, once its reply can be sent.
pub(super) struct Tally {
    started: Instant,
    operation: &'static str,
    /// The first of its statements.
    statement: Option<Arc<Statement>>,
}

/// How running a request ended.
pub(super) enum Answer {
    Now,
    AfterSync(Ticket),
    /// Nothing was done or written: the request needs a thread of its own.
    TooSlow,
}

impl Tally {
    pub fn record(self, node: &Node, succeeded: bool) {
        let table =
            || self.statement.map(|statement| statement.planned.table()).unwrap_or_default();
        node.service.record(self.operation, self.started, succeeded, table);
    }
}

impl<'s> Execution<'s> {
    pub fn new(session: &'s mut Session, pace: Pace, is_traced: bool) -> Self {
        let trace = is_traced.then(|| Trace {
            id: temporal::new_time_uuid(session.node.next_tick()),
            client: session.peer,
            request: "Execute CQL3 query",
            parameters: Vec::new(),
            started: session.node.store().now(),
            events: Vec::new(),
        });
        let tally = Tally { started: Instant::now(), operation: "invalid", statement: None };
        Self { session, pace, tally, warnings: Vec::new(), trace }
    }

    pub fn run(&mut self, request: &Request, out: &mut Vec<u8>) -> Result<Answer> {
        loop {
            let answer = match request {
                Request::Prepare(text) => self.prepare(text, out),
                Request::Run(call, parameters) => self.call(call, parameters, out),
                Request::Batch(kind, calls, parameters) => {
                    self.batch(*kind, calls, parameters, out)
                }
                _ => Err(Error::Protocol("Unexpected message".into())),
            };
            if !matches!(answer, Err(Error::Stale)) {
                return answer;
            }
            // The edit that made the plan stale holds this until the new schema can be seen.
            drop(self.session.node.editing.lock());
        }
    }

    pub fn finish(mut self, answer: &Result<Answer>) -> (Extras, Tally) {
        if let Ok(Answer::TooSlow) = answer {
            return (Extras::default(), self.tally);
        }
        self.note(|| {
            answer
                .as_ref()
                .err()
                .map_or("Request complete".into(), |error| format!("Failed: {error}"))
        });
        let node = &self.session.node;
        let trace = self.trace.and_then(|mut trace| {
            self.tally.statement.iter().for_each(|statement| trace.note_query(&statement.text));
            let id = trace.id.first_chunk().copied();
            node.traces.add(trace);
            id
        });
        (Extras { trace, warnings: self.warnings }, self.tally)
    }

    fn note(&mut self, activity: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.events.push((self.tally.started.elapsed(), activity()));
        }
    }

    fn note_planned(&mut self, parameters: &Parameters) {
        if let Some(trace) = &mut self.trace {
            trace.parameters = vec![("consistency_level", parameters.consistency.to_string())];
            trace
                .parameters
                .extend(parameters.page_size.map(|rows| ("page_size", rows.to_string())));
        }
        self.note(|| "Planned the statement and bound its values".into());
    }

    fn prepare(&mut self, text: &str, out: &mut Vec<u8>) -> Result<Answer> {
        self.tally.operation = "prepare";
        self.trace.iter_mut().for_each(|trace| trace.request = "Preparing CQL3 query");
        let (id, statement) = self.session.node.prepare(text, self.session.keyspace.as_deref())?;
        let planned = &statement.planned;
        response::prepared(
            &id,
            &Metadata::new(&planned.markers),
            &planned.routing(),
            planned.result(),
            out,
        );
        self.tally.statement = Some(statement);
        Ok(Answer::Now)
    }

    fn call(&mut self, call: &Call, parameters: &Parameters, out: &mut Vec<u8>) -> Result<Answer> {
        let statement =
            self.session.node.statement(call.source, self.session.keyspace.as_deref())?;
        let answer = self.run_statement(&statement, call, parameters, out);
        self.tally.statement = Some(statement);
        answer
    }

    fn run_statement(
        &mut self,
        statement: &Statement,
        call: &Call,
        parameters: &Parameters,
        out: &mut Vec<u8>,
    ) -> Result<Answer> {
        let (plan, used) = (&statement.planned.plan, statement.used.as_deref());
        if self.pace == Pace::OnlyIfQuick && plan.may_be_slow() {
            return Ok(Answer::TooSlow);
        }
        self.tally.operation = plan.operation();
        let bound = statement.planned.bind(call)?;
        self.note_planned(parameters);
        match plan {
            Plan::Select(select) => {
                let skip_metadata =
                    parameters.skip_metadata && !statement.is_reshaped && !call.is_text();
                let scope = Scope::new(&bound, self.session.node.store().now());
                self.select(select, scope, &Parameters { skip_metadata, ..*parameters }, out)
            }
            Plan::Modify(modify) => self.write(&[(modify, &bound)], None, None, parameters, out),
            Plan::Batch(batch) => {
                let statements: Vec<_> =
                    batch.statements.iter().map(|modify| (modify, &bound)).collect();
                self.write(&statements, Some(batch.kind), batch.timestamp.as_ref(), parameters, out)
            }
            Plan::Use(keyspace) => {
                self.session.node.schema().keyspace(keyspace)?;
                self.session.keyspace = Some(keyspace.as_str().into());
                response::set_keyspace(keyspace, out);
                Ok(Answer::Now)
            }
            Plan::Truncate(name) => {
                let (_, ticket) = self.session.node.edit(|schema, edit| {
                    Ok(edit
                        .truncate(schema.keyspace_of(name, used)?.table(&name.name)?.stored()?)?)
                })?;
                response::void(out);
                Ok(Answer::AfterSync(ticket))
            }
            Plan::Describe(what) => {
                system::describe(self.session, what, used, out).map(|()| Answer::Now)
            }
            Plan::Define(definition) => self.define(definition, used, out),
        }
    }

    fn batch(
        &mut self,
        kind: BatchKind,
        calls: &[Call],
        parameters: &Parameters,
        out: &mut Vec<u8>,
    ) -> Result<Answer> {
        self.tally.operation = "batch";
        let (node, used) = (&self.session.node, self.session.keyspace.as_deref());
        let statements = calls
            .iter()
            .map(|call| node.statement(call.source, used))
            .collect::<Result<Vec<_>>>()?;
        self.tally.statement = statements.first().cloned();
        let mut bound = Vec::with_capacity(calls.len());
        for (statement, call) in statements.iter().zip(calls) {
            let Plan::Modify(modify) = &statement.planned.plan else {
                return Err(invalid!(
                    "Invalid statement in batch: only UPDATE, INSERT and DELETE statements are allowed."
                ));
            };
            bound.push((&**modify, statement.planned.bind(call)?));
        }
        check_batch(kind, bound.iter().map(|(modify, _)| *modify))?;
        self.note_planned(parameters);
        let bound: Vec<_> = bound.iter().map(|(modify, bound)| (*modify, bound)).collect();
        self.write(&bound, Some(kind), None, parameters, out)
    }

    fn select(
        &mut self,
        select: &Select,
        scope: Scope,
        parameters: &Parameters,
        out: &mut Vec<u8>,
    ) -> Result<Answer> {
        let node = &self.session.node;
        let source = match &select.table {
            Table::Stored(table) => {
                parameters.consistency.check_read(&select.keyspace.replicas)?;
                let snapshot = node.store().snapshot();
                if !table.is_current() {
                    return Err(Error::Stale);
                }
                Source::Stored(snapshot, table)
            }
            Table::System(table) => Source::Made(system::rows(self.session, table)?),
        };
        let read = select.run(
            source,
            scope,
            parameters,
            node.options.cql_tombstone_failure_threshold,
            out,
        );
        let name = || format!("{}.{}", select.table.keyspace, select.table.name);
        if let Err(error @ Error::ReadFailure { .. }) = &read {
            node.tombstone_failures.fetch_add(1, Relaxed);
            tracing::error!("A query on {} was aborted. {error}", name());
        }
        let (rows, tombstones) = read.map(|read| (read.rows, read.tombstones))?;
        let summary = || format!("Read {rows} live rows and {tombstones} tombstone cells");
        if tombstones > node.options.cql_tombstone_warn_threshold {
            let warning = format!(
                "{} for query on {} (see --cql-tombstone-warn-threshold)",
                summary(),
                name()
            );
            node.tombstone_warnings.fetch_add(1, Relaxed);
            tracing::warn!("{warning}");
            self.warnings.push(warning);
        }
        self.warnings.extend(select.warning().map(String::from));
        // A serial read must not show a conditional write that a crash could still undo.
        let ticket = parameters.consistency.is_serial().then(|| node.store().ticket());
        self.note(summary);
        Ok(ticket.map_or(Answer::Now, Answer::AfterSync))
    }

    fn write(
        &mut self,
        statements: &[(&Modify, &Bindings)],
        batch: Option<BatchKind>,
        timestamp: Option<&Expr>,
        parameters: &Parameters,
        out: &mut Vec<u8>,
    ) -> Result<Answer> {
        for (modify, _) in statements {
            if modify.deletes_ranges() && !modify.table.schema().has_range_deletions {
                self.session.node.allow_range_deletions(modify.table.schema())?;
                return Err(Error::Stale);
            }
        }
        let now = self.session.node.store().now();
        let completed = statements.iter().map(|(modify, bound)| modify.completed(bound, now));
        let completed = completed.collect::<Result<SmallVec<[_; 1]>>>()?;
        let scoped = statements
            .iter()
            .zip(&completed)
            .map(|((modify, _), bound)| (*modify, Scope::new(bound, now)));
        let statements = &scoped.collect::<SmallVec<[_; 1]>>()[..];
        let node = &*self.session.node;
        let next_tick = &|| node.next_tick();
        let writes =
            Writes { statements, is_batch: batch.is_some(), timestamp, parameters, next_tick };
        let written = writes.run(node.store(), out)?;
        let bytes = written.bytes;
        if let Some((modify, partition)) = written.first {
            self.warnings.extend(node.large_partitions.wrote(
                node.store(),
                &modify.table,
                partition,
                bytes,
            ));
            if batch.is_some() && written.spans_partitions && bytes > BATCH_WARNING_BYTES {
                self.warnings.push(format!(
                    "Batch for [{}.{}] is of size {bytes}, exceeding specified threshold of {BATCH_WARNING_BYTES} by {}.",
                    modify.keyspace.name,
                    modify.table.name(),
                    bytes - BATCH_WARNING_BYTES
                ));
            }
        }
        let ticket = written.ticket;
        self.note(|| format!("Committed {bytes} bytes"));
        let is_durable = statements.iter().any(|(modify, _)| modify.keyspace.durable_writes);
        Ok(if is_durable { Answer::AfterSync(ticket) } else { Answer::Now })
    }

    fn define(
        &mut self,
        definition: &Definition,
        used: Option<&str>,
        out: &mut Vec<u8>,
    ) -> Result<Answer> {
        let (node, warnings) = (&self.session.node, &mut self.warnings);
        let datacenter = &node.options.cql_datacenter;
        let (change, ticket) = node.edit(|schema, edit| {
            Editor { schema, edit, datacenter, warnings }.apply(definition, used)
        })?;
        match change {
            Some(change) => {
                change.write_result(out);
                // This fails only when no connection has registered.
                _ = node.events.send(change);
            }
            None => response::void(out),
        }
        Ok(Answer::AfterSync(ticket))
    }
}
