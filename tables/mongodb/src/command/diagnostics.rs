//! What shells and tools ask about the server itself.

use documents::{
    Builder, Doc, Document, Filter, MAX_DOCUMENT_BYTES, Result, Value, code, doc, fail,
};

use super::call::Call;
use super::handshake::own_address;
use super::{ADMIN, COMMANDS, PUBLIC, STABLE};
use crate::fields::{Fields, wrong_type};
use crate::server::{VERSION, cluster_time, version};

/// Drivers and tools choose what to send by `version`, so it is MongoDB's. `larder` is the real
/// one.
pub fn build_info(call: &mut Call, out: &mut Builder) -> Result<()> {
    call.fields.finish()?;
    out.push("version", &version()).push("larder", env!("CARGO_PKG_VERSION"));
    out.array("versionArray", |parts| parts.extend(VERSION));
    out.push("modules", Value::Array(Doc::EMPTY))
        .push("bits", usize::BITS.cast_signed())
        .push("debug", cfg!(debug_assertions));
    out.push("maxBsonObjectSize", MAX_DOCUMENT_BYTES as i32);
    Ok(())
}

pub fn list_commands(_: &mut Call, out: &mut Builder) -> Result<()> {
    out.document("commands", |out| {
        for command in COMMANDS {
            out.document(command.name, |out| {
                out.push("requiresAuth", !command.is(PUBLIC)).push("adminOnly", command.is(ADMIN));
                out.array("apiVersions", |versions| {
                    versions.extend(command.is(STABLE).then_some("1"))
                });
            });
        }
    });
    Ok(())
}

/// Its fields choose sections, and all that there are is always shown.
pub fn server_status(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (server, number) = (call.server, |count: usize| Value::integer(count as i64));
    let (uptime, connections) = (server.started.elapsed(), server.service.connections());
    out.push("host", &own_address(call))
        .push("version", &version())
        .push("process", "larder")
        .push("pid", i64::from(std::process::id()));
    out.push("uptime", uptime.as_secs() as f64).push("uptimeMillis", uptime.as_millis() as i64);
    out.push("localTime", Value::Date(server.now_millis()));
    let available = server.service.max_connections().saturating_sub(connections);
    out.push(
        "connections",
        &doc! { "current": number(connections), "available": number(available) },
    );
    out.push(
        "logicalSessionRecordCache",
        &doc! { "activeSessionsCount": number(server.sessions.count()) },
    );
    out.push("transactions", &doc! { "currentOpen": server.sessions.open_transactions() as i64 });
    out.push(
        "metrics",
        &doc! { "cursor": &doc! { "open": &doc! { "total": server.cursors.count() as i64 } } },
    );
    out.push(
        "storageEngine",
        &doc! { "name": "larder", "supportsCommittedReads": true, "persistent": true },
    );
    Ok(())
}

pub fn get_parameter(call: &mut Call, out: &mut Builder) -> Result<()> {
    let (options, [major, minor, ..]) = (&call.server.options, VERSION);
    let all = doc! {
        "featureCompatibilityVersion": &doc! { "version": &format!("{major}.{minor}") },
        "transactionLifetimeLimitSeconds": Value::integer(options.mongodb_transaction_timeout.into()),
        "cursorTimeoutMillis": i64::from(options.mongodb_cursor_timeout) * 1000,
    };
    let is_asked = |name: &str| call.subject.as_str() == Some("*") || call.body.has(name);
    if !all.as_doc().iter().any(|(name, _)| is_asked(name)) {
        fail!(code::INVALID_OPTIONS, "no option found to get");
    }
    all.as_doc().elements().filter(|it| is_asked(it.name())).for_each(|it| out.copy(it));
    Ok(())
}

/// mongosh greets its user with the startup warnings.
pub fn get_log(call: &mut Call, out: &mut Builder) -> Result<()> {
    if call.subject.as_str() != Some("startupWarnings") {
        fail!(
            code::OPERATION_FAILED,
            "larder keeps no log named {}: it logs to standard error",
            call.subject
        );
    }
    out.push("totalLinesWritten", 0).push("log", Value::Array(Doc::EMPTY));
    Ok(())
}

/// `$currentOp`. Every user sees all operations, and nothing idle is listed.
pub fn operations(call: &Call, options: Doc) -> Result<Vec<Document>> {
    if call.common.database != "admin" {
        fail!(
            code::INVALID_NAMESPACE,
            "$currentOp must be run against the 'admin' database with {{aggregate: 1}}"
        );
    }
    let mut fields = Fields::of("$currentOp", options);
    fields.unsupported(&["idleConnections", "idleCursors", "backtrace"])?;
    for option in ["allUsers", "localOps", "truncateOps", "idleSessions"] {
        fields.boolean(option)?;
    }
    fields.finish()?;
    Ok(call.server.operations.describe())
}

/// Its other fields are a filter.
pub fn current_op(call: &mut Call, out: &mut Builder) -> Result<()> {
    call.fields.unsupported(&["$all"])?;
    call.fields.take("$ownOps");
    let filter = Filter::parse(call.fields.rest().as_doc(), &call.context(None, None, None)?)?;
    out.array("inprog", |list| {
        for operation in call.server.operations.describe() {
            if filter.matches(operation.as_doc())? {
                list.push(&operation);
            }
        }
        Ok(())
    })
}

pub fn kill_op(call: &mut Call, out: &mut Builder) -> Result<()> {
    let id = call.fields.required("op", Fields::any)?;
    call.fields.finish()?;
    call.server
        .operations
        .kill(id.exact_i32().ok_or_else(|| wrong_type("killOp", "op", id, "int"))?);
    out.push("info", "attempting to kill op");
    Ok(())
}

pub fn fsync(call: &mut Call, _: &mut Builder) -> Result<()> {
    call.fields.unsupported(&["lock"])?;
    call.needs_sync = true;
    call.fields.finish()
}

pub fn replica_set_status(call: &mut Call, out: &mut Builder) -> Result<()> {
    let Some(name) = &call.server.options.mongodb_replica_set else {
        fail!(code::NO_REPLICATION_ENABLED, "not running with --mongodb-replica-set");
    };
    let time = doc! { "ts": Value::Timestamp(cluster_time(call.server.store().snapshot().seq())), "t": 1i64 };
    let member = doc! {
        "_id": 0,
        "name": &own_address(call),
        "health": 1.0,
        "state": 1,
        "stateStr": "PRIMARY",
        "uptime": call.server.started.elapsed().as_secs().cast_signed(),
        "optime": &time,
        "self": true,
    };
    out.push("set", name)
        .push("date", Value::Date(call.server.now_millis()))
        .push("myState", 1)
        .push("term", 1i64);
    out.array("members", |members| _ = members.push(&member));
    Ok(())
}
