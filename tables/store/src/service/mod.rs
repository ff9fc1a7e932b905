//! What every front end needs around its protocol: listening, TLS, credentials, a limit on
//! connections, an orderly stop, and figures for the dashboard.

mod credentials;
mod requests;
mod stream;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use health::Metrics;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

pub use credentials::{BadCredentials, Credentials};
use requests::Requests;
pub use requests::SlowRequest;
pub use stream::Stream;
use stream::{Latch, Transport};

use crate::{Result, Store};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// How long the requests under way are given at a stop.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Who may connect, and how.
#[derive(Clone)]
pub struct Access {
    pub credentials: Credentials,
    pub tls: Option<Arc<ServerConfig>>,
    /// Further ones are closed at once.
    pub max_connections: usize,
    /// A request that takes this long is listed on the dashboard.
    pub slow_request: Duration,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            credentials: Credentials::default(),
            tls: None,
            max_connections: 10_000,
            slow_request: Duration::from_millis(100),
        }
    }
}

/// One protocol's port. Clones share it.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

type Reporter = Box<dyn Fn(&mut Metrics) + Send + Sync>;

struct Shared {
    protocol: &'static str,
    store: Store,
    access: Access,
    address: SocketAddr,
    listeners: Mutex<Vec<TcpListener>>,
    is_accepting: AtomicBool,
    is_stopping: watch::Sender<bool>,
    open: Mutex<HashMap<u64, Arc<Latch>>>,
    accepted: AtomicU64,
    refused: AtomicU64,
    requests: Requests,
    reporters: Mutex<Vec<Reporter>>,
}

impl Service {
    /// Must be called within a tokio runtime.
    pub fn new(
        protocol: &'static str,
        store: Store,
        listeners: Vec<std::net::TcpListener>,
        access: Access,
    ) -> Result<Self> {
        let address = listeners.first().ok_or(crate::Error::Misuse("no listener"))?.local_addr()?;
        let listeners = listeners.into_iter().map(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        Ok(Self(Arc::new(Shared {
            protocol,
            store,
            access,
            address,
            listeners: Mutex::new(listeners.collect::<io::Result<_>>()?),
            is_accepting: false.into(),
            is_stopping: watch::Sender::new(false),
            open: Mutex::default(),
            accepted: 0.into(),
            refused: 0.into(),
            requests: Requests::default(),
            reporters: Mutex::default(),
        })))
    }

    pub fn protocol(&self) -> &'static str {
        self.0.protocol
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The first listener's. What a client should be told is [`Stream::local`].
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    pub fn is_tls(&self) -> bool {
        self.0.access.tls.is_some()
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0.access.credentials
    }

    /// How many are open.
    pub fn connections(&self) -> usize {
        self.0.open.lock().len()
    }

    pub fn max_connections(&self) -> usize {
        self.0.access.max_connections
    }

    pub fn is_accepting(&self) -> bool {
        self.0.is_accepting.load(Relaxed)
    }

    /// Runs `handle` as a task for each connection. Returns after [`Self::stop`], once they end.
    pub async fn accept<F>(&self, handle: impl Fn(Stream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listeners = std::mem::take(&mut *self.0.listeners.lock());
        let (handle, mut tasks) = (Arc::new(handle), JoinSet::new());
        self.0.is_accepting.store(true, Relaxed);
        loop {
            let arrival = poll_fn(|context| {
                let mut arrivals = listeners.iter().map(|listener| listener.poll_accept(context));
                arrivals.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            tokio::select! {
                // The listeners are shut after a stop, and then fail.
                biased;
                () = self.stopping() => break,
                Some(_) = tasks.join_next() => {}
                arrival = arrival => match arrival {
                    Ok((socket, peer)) => {
                        let (Some(place), handle) = (self.admit(), handle.clone()) else { continue };
                        tasks.spawn(async move {
                            match place.stream(socket, peer).await {
                                Ok(stream) => handle(stream).await,
                                Err(error) => tracing::debug!("A connection from {peer}: {error}"),
                            }
                        });
                    }
                    // Out of descriptors, as a rule. Trying again at once would spin.
                    Err(error) => {
                        tracing::warn!("Cannot accept a {} client: {error}", self.0.protocol);
                        sleep(Duration::from_millis(250)).await;
                    }
                },
            }
        }
        drop(listeners);
        self.0.is_accepting.store(false, Relaxed);
        self.0.open.lock().values().for_each(|latch| latch.shut());
        _ = timeout(STOP_PATIENCE, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
        // They may hold the front end, which holds this service.
        self.0.reporters.lock().clear();
    }

    fn admit(&self) -> Option<Place> {
        let mut open = self.0.open.lock();
        if open.len() >= self.0.access.max_connections {
            self.0.refused.fetch_add(1, Relaxed);
            return None;
        }
        let id = self.0.accepted.fetch_add(1, Relaxed) + 1;
        Some(Place { service: self.clone(), id, latch: open.entry(id).or_default().clone() })
    }

    pub fn stop(&self) {
        self.0.is_stopping.send_replace(true);
    }

    /// Returns once the service has been told to stop.
    pub async fn stopping(&self) {
        _ = self.0.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    /// Counts a request. `detail` is asked only about a slow one, and should hold no user data.
    pub fn record(
        &self,
        operation: &'static str,
        started: Instant,
        succeeded: bool,
        detail: impl FnOnce() -> String,
    ) {
        let took = started.elapsed();
        self.0.requests.record(operation, took, succeeded);
        if took >= self.0.access.slow_request {
            let at = self.0.store.now();
            self.0.requests.add_slow(SlowRequest { at, took, operation, detail: detail() });
        }
    }

    /// Newest first.
    pub fn slow_requests(&self) -> Vec<SlowRequest> {
        self.0.requests.slow()
    }

    /// Has the front end's own figures included in each report.
    pub fn add_metrics(&self, report: impl Fn(&mut Metrics) + Send + Sync + 'static) {
        self.0.reporters.lock().push(Box::new(report));
    }

    pub fn report(&self, metrics: &mut Metrics) {
        let labels = [("protocol", self.0.protocol)];
        let [accepted, refused] =
            [&self.0.accepted, &self.0.refused].map(|it| it.load(Relaxed) as f64);
        metrics.gauge(
            "larder_tables_connections",
            "Open connections",
            &labels,
            self.connections() as f64,
        );
        metrics.counter(
            "larder_tables_connections_total",
            "Connections accepted",
            &labels,
            accepted,
        );
        let help = "Connections closed because there were too many";
        metrics.counter("larder_tables_refused_connections_total", help, &labels, refused);
        self.0.requests.report(self.0.protocol, metrics);
        self.0.reporters.lock().iter().for_each(|report| report(metrics));
    }
}

/// One of the connections that the limit allows, until it is dropped.
struct Place {
    service: Service,
    id: u64,
    latch: Arc<Latch>,
}

impl Place {
    async fn stream(&self, socket: TcpStream, peer: SocketAddr) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        let local = socket.local_addr()?;
        let transport: Box<dyn Transport> = match self.service.0.access.tls.clone() {
            Some(tls) => {
                Box::new(timeout(HANDSHAKE_PATIENCE, TlsAcceptor::from(tls).accept(socket)).await??)
            }
            None => Box::new(socket),
        };
        let (id, latch, reader) = (self.id, self.latch.clone(), Waker::noop().clone());
        Ok(Stream { transport, id, peer, local, latch, reader })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.service.0.open.lock().remove(&self.id);
    }
}
