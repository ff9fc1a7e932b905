//! Starting, serving and stopping.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use net::{Listener, TlsAcceptor};
use store::{Access, Service, Store};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::backup::BackupSocket;
use crate::monitor::View;
use crate::options::{Protocol, ServerOptions};

const BACKLOG: u32 = 1024;
/// The engine keeps up to 900 of its files open.
const OWN_FILES: usize = 2048;

pub fn run(options: &ServerOptions) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    match options.log_format.as_str() {
        "json" => log.json().flatten_event(true).init(),
        _ => log.init(),
    }
    let tls = options.tls()?;
    let access = Access {
        credentials: options.credentials()?,
        tls: tls.as_ref().map(TlsAcceptor::config),
        max_connections: connections_allowed(options),
        slow_request: Duration::from_millis(options.slow_request_ms),
    };

    let dir = &options.folder.dir;
    let budgets = store::Options {
        memory_bytes: options.memory,
        reserved_disk_bytes: options.reserved_disk,
        ..store::Options::default()
    };
    let store =
        Store::open(dir, budgets).with_context(|| format!("cannot open {}", dir.display()))?;
    tracing::info!("Opened the tables in {}", dir.display());

    let mut runtime = Builder::new_multi_thread();
    if let Some(threads) = options.threads {
        runtime.worker_threads(threads.get());
    }
    // Front ends parse nested input by recursion, to depths that they limit.
    let runtime = runtime.thread_name("tables").thread_stack_size(8 << 20).enable_all().build()?;
    let served = runtime.block_on(serve(options, &store, access, tls));
    runtime.shutdown_timeout(Duration::from_secs(5));
    store.ticket().wait().context("the last writes may not be on disk")?;
    // Closing the store would wait for any compaction, whose loss costs nothing.
    std::mem::forget(store);
    served.inspect(|()| tracing::info!("Stopped, with every write on disk"))
}

async fn serve(
    options: &ServerOptions,
    store: &Store,
    access: Access,
    tls: Option<TlsAcceptor>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let _backups = BackupSocket::open(&options.folder.dir, store.clone())?;

    // A duplicate of a listener works only while the listener lives.
    let (mut services, mut open) = (Vec::new(), Vec::new());
    for (protocol, port) in options.ports() {
        let bound = listen(options, protocol.name(), port)?;
        let listeners = bound.iter().map(Listener::duplicate).collect::<io::Result<Vec<_>>>()?;
        open.extend(bound);
        for listener in &listeners {
            tracing::info!("Serving {} on {}", protocol.name(), listener.local_addr()?);
        }
        services.push((
            protocol,
            Service::new(protocol.name(), store.clone(), listeners, access.clone())?,
        ));
    }
    let _http = match options.http_port {
        Some(port) => {
            let services = services.iter().map(|(_, service)| service.clone()).collect();
            let view = Arc::new(View::new(store.clone(), services, access.credentials, tls));
            Some(web::Port::open(view, listen(options, "http", port)?, options.http_hosts.clone())?)
        }
        None => None,
    };

    let mut front_ends = JoinSet::new();
    for (protocol, service) in services.iter().cloned() {
        match protocol {
            Protocol::DynamoDb => {
                front_ends.spawn(dynamodb::serve(service, options.dynamodb.clone()))
            }
            Protocol::MongoDb => front_ends.spawn(mongodb::serve(service, options.mongodb.clone())),
            Protocol::Cql => front_ends.spawn(cql::serve(service, options.cql.clone())),
        };
    }
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Some(ended) = front_ends.join_next() => match ended? {
            Ok(()) => Err(anyhow!("a front end stopped by itself")),
            Err(error) => Err(error.into()),
        },
    };
    tracing::info!("Stopping, once the requests under way are answered");
    services.iter().for_each(|(_, service)| service.stop());
    drop(open);
    while let Some(ended) = front_ends.join_next().await {
        ended??;
    }
    outcome
}

fn listen(options: &ServerOptions, name: &str, port: u16) -> Result<Vec<Listener>> {
    let listen = |address: SocketAddr| {
        let listener = Listener::tcp(address, BACKLOG);
        listener
            .with_context(|| format!("cannot listen on {address}; choose another --{name}-port"))
    };
    options.bind.iter().map(|&ip| listen((ip, port).into())).collect()
}

/// Clients must not take the descriptors that the engine needs: a failed flush ends all writing.
fn connections_allowed(options: &ServerOptions) -> usize {
    let (asked, ports) = (options.max_connections.get(), options.ports().len());
    let files = net::raise_open_files_limit(asked.saturating_mul(ports).saturating_add(OWN_FILES));
    let allowed = (files.saturating_sub(OWN_FILES) / ports).max(16).min(asked);
    if allowed < asked {
        tracing::warn!("With a limit of {files} open files, a port takes {allowed} connections");
    }
    allowed
}
