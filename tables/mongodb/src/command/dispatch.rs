//! What happens around every handler: the login, the session and its transaction,
//! the wait for the disk, and the end of the reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use documents::{Builder, Error, Result, Value, code, fail};

use super::call::{Call, Wait};
use super::common::{Common, own_fields};
use super::concern::WriteConcern;
use super::{Command, ENDS_TRANSACTION, PUBLIC, READS, WRITES};
use crate::connection::Client;
use crate::error::{from_store, write_details, write_failure};
use crate::operation::Operation;
use crate::server::{Server, cluster_time};
use crate::session::Session;
use crate::wire::{Envelope, Request};
use crate::write::Scope;

/// Even parsing and planning a larger command would hold up the thread's other connections.
const LARGE_BODY_BYTES: usize = 64 << 10;

/// Appends the reply's document to `out`.
pub async fn respond(
    server: &Arc<Server>,
    client: &mut Client,
    message: &[u8],
    envelope: Envelope,
    out: &mut Vec<u8>,
) {
    let mut exchange = Exchange {
        server,
        client,
        start: out.len(),
        out,
        started: Instant::now(),
        is_in_transaction: false,
    };
    let request = Request::parse(message, envelope);
    let command = request
        .as_ref()
        .map_err(Error::clone)
        .and_then(|request| identify(request, exchange.client, server));
    let result = match (&request, &command) {
        (Ok(request), Ok(command)) => exchange.run(command, request).await,
        _ => command.clone().map(drop),
    };
    if let Err(error) = &result {
        exchange.refuse(error);
    }
    let Exchange { started, .. } = exchange;
    let name = command.map_or("invalid", |command| command.name);
    server.service.record(name, started, result.is_ok(), || {
        request.map_or_else(|_| String::new(), |it| summary(&it))
    });
}

/// For the slow log, which must not hold users' values or secrets.
fn summary(request: &Request) -> String {
    let subject =
        request.body.first().and_then(|(_, subject)| subject.as_str()).unwrap_or_default();
    format!("{}.{subject}", request.body.get("$db").as_str().unwrap_or_default())
}

fn identify(request: &Request, client: &Client, server: &Server) -> Result<&'static Command> {
    let name = request.body.first().map_or("", |(name, _)| name);
    let Some(command) = Command::named(name) else {
        fail!(code::COMMAND_NOT_FOUND, "no such command: '{name}'")
    };
    if request.legacy_database.is_some() && !matches!(name, "hello" | "isMaster" | "ismaster") {
        fail!(
            code::UNSUPPORTED_OP_QUERY_COMMAND,
            "Unsupported OP_QUERY command: {name}. The client driver may require an upgrade."
        );
    }
    if !command.is(PUBLIC) && !client.is_admitted(server) {
        fail!(code::UNAUTHORIZED, "Command {name} requires authentication");
    }
    Ok(command)
}

struct Exchange<'a> {
    server: &'a Arc<Server>,
    client: &'a mut Client,
    out: &'a mut Vec<u8>,
    /// Where the reply's document begins in `out`.
    start: usize,
    /// It moves on by the time spent waiting for news, which does not make a command slow.
    started: Instant,
    is_in_transaction: bool,
}

impl Exchange<'_> {
    async fn run(&mut self, command: &'static Command, request: &Request<'_>) -> Result<()> {
        let common = Common::parse(command, request, self.client)?;
        self.is_in_transaction = common.is_in_transaction;
        common.check(command, self.server)?;
        let mut session = match (&common.session, common.number) {
            (Some(id), Some(_)) => Some(self.server.sessions.check_out(id, self.started).await?),
            _ => None,
        };
        let mut waited = Duration::ZERO;
        loop {
            let (reply, needs_sync, wait) =
                self.call(command, request, &common, session.as_deref_mut(), waited)?;
            let Some(Wait { until, most }) = wait else {
                return self.finish(reply, &common, command, needs_sync).await;
            };
            *self.out = reply.into_bytes();
            self.out.truncate(self.start);
            let began = Instant::now();
            let is_stopping = tokio::select! {
                _ = tokio::time::timeout(most, until) => false,
                () = self.server.service.stopping() => true,
            };
            self.started += began.elapsed();
            waited = if is_stopping { Duration::MAX } else { waited + began.elapsed() };
        }
    }

    /// Runs the handler. Returns the reply so far, whether it must wait for a sync, and what else
    /// it would wait for.
    fn call(
        &mut self,
        command: &'static Command,
        request: &Request,
        common: &Common,
        mut session: Option<&mut Session>,
        waited: Duration,
    ) -> Result<(Builder, bool, Option<Wait>)> {
        let (scope, ending) =
            match (session.as_deref_mut(), common.session.as_ref().zip(common.number)) {
                (Some(state), _) if command.is(ENDS_TRANSACTION) => (Scope::Alone, Some(state)),
                (Some(state), Some((session, number))) if common.is_in_transaction => {
                    if common.starts_transaction && waited.is_zero() {
                        self.server.sessions.begin(state, number, self.server.store())?;
                    }
                    (
                        Scope::Transaction {
                            session,
                            number,
                            transaction: state.transaction(number)?,
                        },
                        None,
                    )
                }
                (Some(state), Some((session, number))) => (
                    Scope::Retryable { session, number, may_have_run: state.start_write(number)? },
                    None,
                ),
                _ => (Scope::Alone, None),
            };
        let mut call = Call {
            server: self.server,
            client: self.client,
            name: command.name,
            subject: request.body.first().map_or(Value::Missing, |(_, subject)| subject),
            body: request.body,
            fields: own_fields(command.name, request.body),
            sequences: &request.sequences,
            common,
            scope,
            ending,
            operation: Operation::new(common.max_time.filter(|_| command.name != "getMore")),
            verbosity: None,
            needs_sync: false,
            has_write_errors: false,
            waited,
            wait: None,
        };
        let mut reply = Builder::append_to(std::mem::take(self.out));
        let mut handle =
            || call.check_sequences().and_then(|()| (command.handler)(&mut call, &mut reply));
        let is_large = request.body.bytes().len() > LARGE_BODY_BYTES;
        let result = if is_large { tokio::task::block_in_place(handle) } else { handle() };
        let (needs_sync, has_write_errors, wait) =
            (call.needs_sync, call.has_write_errors, call.wait.take());
        drop(call);
        if (result.is_err() || has_write_errors)
            && common.is_in_transaction
            && !command.is(ENDS_TRANSACTION)
        {
            session.into_iter().for_each(Session::abort);
        }
        match result {
            Ok(()) => Ok((reply, needs_sync, wait)),
            Err(error) => {
                *self.out = reply.into_bytes();
                Err(error)
            }
        }
    }

    async fn finish(
        &mut self,
        mut reply: Builder,
        common: &Common<'_>,
        command: &Command,
        needs_sync: bool,
    ) -> Result<()> {
        // Nothing in a transaction is lasting until its commit. `aggregate` says for itself whether
        // it wrote.
        let is_lasting = !common.is_in_transaction || command.is(ENDS_TRANSACTION);
        let has_written = command.is(WRITES) && !command.is(READS);
        let concern = common
            .write_concern
            .as_ref()
            .or(has_written.then_some(const { &WriteConcern::DEFAULT }));
        let needs_sync = needs_sync
            || common.read_concern.needs_sync()
            || concern.is_some_and(|it| it.needs_sync);
        if is_lasting
            && needs_sync
            && let Err(error) = self.server.store().ticket().await
        {
            *self.out = reply.into_bytes();
            return Err(from_store(error));
        }
        if let Some(shortfall) = concern.and_then(|concern| concern.shortfall.as_ref()) {
            reply.document("writeConcernError", |out| {
                write_details(shortfall, out);
                out.push("codeName", &*shortfall.code_name());
            });
        }
        reply.push("ok", 1.0);
        self.close(reply);
        Ok(())
    }

    fn refuse(&mut self, error: &Error) {
        self.out.truncate(self.start);
        let mut reply = Builder::append_to(std::mem::take(self.out));
        write_failure(error, &mut reply);
        if self.is_in_transaction && is_transient(error) {
            reply.array("errorLabels", |labels| _ = labels.push("TransientTransactionError"));
        }
        self.close(reply);
    }

    fn close(&mut self, mut reply: Builder) {
        if self.server.options.mongodb_replica_set.is_some() {
            let time = Value::Timestamp(cluster_time(self.server.store().snapshot().seq()));
            reply.document("$clusterTime", |out| {
                out.push("clusterTime", time);
                out.document("signature", |out| {
                    _ = out.push("hash", Value::Binary(0, &[0; 20])).push("keyId", 0i64)
                });
            });
            reply.push("operationTime", time);
        }
        *self.out = reply.into_bytes();
    }
}

/// Whether the whole transaction is worth trying again.
pub fn is_transient(error: &Error) -> bool {
    matches!(
        error.code(),
        code::WRITE_CONFLICT | code::NO_SUCH_TRANSACTION | code::SNAPSHOT_UNAVAILABLE
    )
}
