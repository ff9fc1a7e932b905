//! The commands: one description and one handler each.

mod aggregate;
mod bulk_write;
mod call;
mod coll_mod;
mod collections;
mod common;
mod concern;
mod count;
mod cursors;
mod diagnostics;
mod dispatch;
mod explain;
mod find;
mod find_and_modify;
mod handshake;
mod indexes;
mod listings;
mod sessions;
mod statements;
mod statistics;
mod writes;

use documents::{Builder, Result};

use call::Call;
pub use dispatch::respond;

/// It writes the reply's fields, all but `ok`.
type Handler = fn(&mut Call, &mut Builder) -> Result<()>;

pub struct Command {
    name: &'static str,
    handler: Handler,
    traits: u16,
}

/// Runs without a login.
const PUBLIC: u16 = 1;
/// Runs only on the database `admin`.
const ADMIN: u16 = 1 << 1;
/// Takes any read concern.
const READS: u16 = 1 << 2;
/// Takes a write concern, and waits for it.
const WRITES: u16 = 1 << 3;
const RETRYABLE: u16 = 1 << 4;
const IN_TRANSACTION: u16 = 1 << 5;
/// Commits or aborts, and so is given the session itself.
const ENDS_TRANSACTION: u16 = 1 << 6;
/// Is part of MongoDB's Stable API, version 1.
const STABLE: u16 = 1 << 7;

const QUERY: u16 = READS | IN_TRANSACTION | STABLE;
const CHANGE: u16 = WRITES | RETRYABLE | IN_TRANSACTION | STABLE;
const ENDING: u16 = ADMIN | WRITES | IN_TRANSACTION | ENDS_TRANSACTION | STABLE;

const fn command(name: &'static str, handler: Handler, traits: u16) -> Command {
    Command { name, handler, traits }
}

/// It is searched in order, so the busiest come first.
const COMMANDS: &[Command] = &[
    command("find", find::find, QUERY),
    command("insert", writes::insert, CHANGE),
    command("update", writes::update, CHANGE),
    command("delete", writes::delete, CHANGE),
    command("findAndModify", find_and_modify::find_and_modify, CHANGE),
    command("getMore", cursors::get_more, IN_TRANSACTION | STABLE),
    command("aggregate", aggregate::aggregate, QUERY | WRITES),
    command("count", count::count, READS | STABLE),
    command("distinct", count::distinct, READS | IN_TRANSACTION),
    command("bulkWrite", bulk_write::bulk_write, CHANGE | ADMIN),
    command("findandmodify", find_and_modify::find_and_modify, CHANGE),
    command("killCursors", cursors::kill_cursors, IN_TRANSACTION | STABLE),
    command("explain", explain::explain, STABLE),
    command("commitTransaction", sessions::commit_transaction, ENDING),
    command("abortTransaction", sessions::abort_transaction, ENDING),
    command("startSession", sessions::start_session, 0),
    command("refreshSessions", sessions::refresh_sessions, STABLE),
    command("endSessions", sessions::end_sessions, STABLE),
    command("killSessions", sessions::kill_sessions, 0),
    command("killAllSessions", sessions::kill_all_sessions, 0),
    command("hello", handshake::hello, PUBLIC | STABLE),
    command("isMaster", handshake::hello, PUBLIC),
    command("ismaster", handshake::hello, PUBLIC),
    command("ping", handshake::ping, PUBLIC | STABLE),
    command("saslStart", handshake::sasl_start, PUBLIC | STABLE),
    command("saslContinue", handshake::sasl_continue, PUBLIC | STABLE),
    command("logout", handshake::logout, PUBLIC),
    command("connectionStatus", handshake::connection_status, PUBLIC),
    command("whatsmyuri", handshake::whats_my_uri, PUBLIC),
    command("create", collections::create, WRITES | IN_TRANSACTION | STABLE),
    command("drop", collections::drop, WRITES | STABLE),
    command("dropDatabase", collections::drop_database, WRITES | STABLE),
    command("renameCollection", collections::rename, WRITES | ADMIN),
    command("collMod", coll_mod::coll_mod, WRITES | STABLE),
    command("createIndexes", indexes::create_indexes, WRITES | IN_TRANSACTION | STABLE),
    command("dropIndexes", indexes::drop_indexes, WRITES | STABLE),
    command("listIndexes", listings::list_indexes, STABLE),
    command("listCollections", listings::list_collections, STABLE),
    command("listDatabases", listings::list_databases, ADMIN | STABLE),
    command("collStats", statistics::coll_stats, 0),
    command("dbStats", statistics::db_stats, 0),
    command("dbstats", statistics::db_stats, 0),
    command("validate", statistics::validate, 0),
    command("buildInfo", diagnostics::build_info, PUBLIC),
    command("buildinfo", diagnostics::build_info, PUBLIC),
    command("listCommands", diagnostics::list_commands, PUBLIC),
    command("serverStatus", diagnostics::server_status, 0),
    command("getParameter", diagnostics::get_parameter, ADMIN),
    command("getLog", diagnostics::get_log, ADMIN),
    command("currentOp", diagnostics::current_op, ADMIN),
    command("killOp", diagnostics::kill_op, ADMIN),
    command("fsync", diagnostics::fsync, ADMIN),
    command("replSetGetStatus", diagnostics::replica_set_status, ADMIN),
];

impl Command {
    fn named(name: &str) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| command.name == name)
    }

    fn is(&self, traits: u16) -> bool {
        self.traits & traits != 0
    }
}
