//! MongoDB's protocol on the table store.
//!
//! A request goes from `connection` and `wire` through `command/dispatch.rs` to its handler, on the
//! task that read it. Reads are planned in `plan`, and writes go through `write`. The query
//! language is the `documents` crate, and storage, locks, expiry and the change feed are the
//! store's.

mod changes;
mod collection;
mod command;
mod connection;
mod cursor;
mod error;
mod fields;
pub mod fuzzing;
mod index;
mod operation;
mod plan;
mod read;
mod scram;
mod server;
mod session;
mod wire;
mod write;

use std::sync::Arc;

use server::Server;

const RETENTION_HOURS: u32 = 24;
const TRANSACTION_SECONDS: u32 = 60;
const CURSOR_SECONDS: u32 = 600;

#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// Present the node as a replica set of one. Drivers then retry writes, and keep sessions
    /// causally consistent
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub mongodb_replica_set: Option<String>,

    /// The address at which drivers find the replica set's member [default: the one they came to]
    #[arg(long, value_name = "HOST:PORT", requires = "mongodb_replica_set", value_parser = host_and_port)]
    pub mongodb_advertise: Option<String>,

    /// For how long a change stream can resume; 0 records no changes
    #[arg(long, value_name = "HOURS", default_value_t = RETENTION_HOURS)]
    pub mongodb_change_retention: u32,

    /// Abort a transaction that has been open for this long
    #[arg(long, value_name = "SECONDS", default_value_t = TRANSACTION_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    pub mongodb_transaction_timeout: u32,

    /// Close a cursor that has been idle for this long
    #[arg(long, value_name = "SECONDS", default_value_t = CURSOR_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    pub mongodb_cursor_timeout: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mongodb_replica_set: None,
            mongodb_advertise: None,
            mongodb_change_retention: RETENTION_HOURS,
            mongodb_transaction_timeout: TRANSACTION_SECONDS,
            mongodb_cursor_timeout: CURSOR_SECONDS,
        }
    }
}

fn host_and_port(address: &str) -> Result<String, &'static str> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            Ok(address.to_lowercase())
        }
        _ => Err("expected a host and a port, as in db.example.com:27017"),
    }
}

/// Serves until the service stops. It needs tokio's multi-threaded runtime.
pub async fn serve(service: store::Service, options: Options) -> store::Result<()> {
    let server = Server::open(service.clone(), options)?;
    let serving = Arc::clone(&server);
    tokio::select! {
        () = service.accept(move |stream| connection::serve(Arc::clone(&serving), stream)) => {}
        () = server.tidy() => {}
    }
    Ok(())
}
