//! The port's thread and its connections.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use net::Listener;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::dashboard::IDLE_PERIOD;
use crate::places::{Place, Places};
use crate::site::{Site, plain};
use crate::source::Source;

const MAX_HEAD_BYTES: usize = 32 << 10;
/// For a handshake, for the next request, and for the last reply to be read.
const PATIENCE: Duration = Duration::from_secs(20);
/// So that a peer that never reads cannot keep its place.
const CONNECTION_LIFE: Duration = Duration::from_secs(300);
const ANSWERING_THREADS: usize = 4;

/// Serves until it is dropped.
pub struct Port {
    site: Arc<Site>,
    places: Arc<Places>,
    runtime: Handle,
    doors: Vec<Door>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Door {
    /// Dropping it frees the address at once.
    _listener: Listener,
    accepting: AbortHandle,
}

impl Port {
    /// `hosts` are the names by which it may be asked for, besides addresses and `localhost`.
    pub fn open(
        source: Arc<dyn Source>,
        listeners: Vec<Listener>,
        hosts: Vec<String>,
    ) -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .max_blocking_threads(ANSWERING_THREADS)
            .thread_name("http-answer")
            .build()?;
        let (site, handle) = (Arc::new(Site::new(source, hosts)), runtime.handle().clone());
        runtime.spawn(keep_history(site.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            _ = runtime.block_on(stopped);
            runtime.shutdown_timeout(Duration::from_secs(1));
        })?;
        let mut port = Self {
            site,
            places: Places::new(),
            runtime: handle,
            doors: Vec::new(),
            running: Some((stop, thread)),
        };
        port.listen(listeners)?;
        Ok(port)
    }

    /// Accepts from these as well.
    pub fn listen(&mut self, listeners: Vec<Listener>) -> io::Result<()> {
        let _context = self.runtime.enter();
        for listener in listeners {
            let socket = TcpListener::from_std(listener.duplicate()?)?;
            let task = self.runtime.spawn(accept(socket, self.site.clone(), self.places.clone()));
            tracing::info!("Serving metrics and the dashboard on {}", listener.local_address());
            self.doors.push(Door { _listener: listener, accepting: task.abort_handle() });
        }
        Ok(())
    }

    /// Frees every address. Open connections and the history stay.
    pub fn stop_listening(&mut self) {
        self.doors.drain(..).for_each(|door| door.accepting.abort());
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.stop_listening();
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A thread that panicked has said so already.
            _ = thread.join();
        }
    }
}

async fn keep_history(site: Arc<Site>) {
    loop {
        let site = site.clone();
        _ = spawn_blocking(move || site.keep_history()).await;
        sleep(IDLE_PERIOD).await;
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>, places: Arc<Places>) {
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of descriptors, and trying again at once would spin.
                tracing::debug!("Cannot accept an HTTP connection: {error}");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let site = site.clone();
        let connection = |place| async move {
            if let Err(error) = serve(stream, peer.ip(), site, place).await {
                tracing::debug!("The HTTP connection of {peer} failed: {error}");
            }
        };
        places.admit(connection).await;
    }
}

async fn serve(stream: TcpStream, peer: IpAddr, site: Arc<Site>, place: Place) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = site.source().tls() else { return converse(stream, peer, site, place).await };
    let handshake = tokio_rustls::TlsAcceptor::from(tls.config()).accept(stream);
    converse(timeout(PATIENCE, handshake).await??, peer, site, place).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    site: Arc<Site>,
    place: Place,
) -> io::Result<()> {
    let service = service_fn(|request: hyper::Request<_>| {
        let (site, place, (head, _)) = (site.clone(), place.clone(), request.into_parts());
        place.note_request();
        async move {
            let answer = spawn_blocking(move || {
                let _held = place;
                site.answer(&head, peer)
            });
            let answer = answer.await;
            let stopping = |_| plain(StatusCode::SERVICE_UNAVAILABLE, "The process is stopping.");
            Ok::<_, Infallible>(answer.unwrap_or_else(stopping))
        }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MAX_HEAD_BYTES)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
    );
    let outcome = match timeout(CONNECTION_LIFE, connection.as_mut()).await {
        Ok(outcome) => outcome,
        Err(_) => {
            connection.as_mut().graceful_shutdown();
            timeout(PATIENCE, connection).await?
        }
    };
    outcome.map_err(io::Error::other)
}
