//! The event loop: it feeds the state machine, saves it, and does what it asks.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, process, thread};

use acl::Users;
use config::Config;
use net::{Backend, ConnId, Event, ListenerId, Mailbox, Outbound, Reactor, TlsAcceptor};
use server::StartError;
use server::role::{Listeners, load_users};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use topology::Moment;
use topology::sentinel::{Action, Level, LinkEnd, LinkId, Sentinel, TICK};

use crate::clients::{Client, Totals};
use crate::file::File;
use crate::links::Links;
use crate::saving::Saving;
use crate::scripts::Scripts;

/// How often the log repeats a complaint, and how many it takes in that time.
const COMPLAINT_PERIOD: Duration = Duration::from_secs(60);
const MAX_COMPLAINTS: usize = 256;

/// The events after which SENTINEL SIMULATE-FAILURE can end the process.
pub const CRASH_POINTS: [(&str, &str); 2] =
    [("crash-after-election", "+elected-leader"), ("crash-after-promotion", "+promoted-slave")];

pub enum Mail {
    Dialed(LinkId, SocketAddr, io::Result<Outbound>),
    Resolved(Option<IpAddr>, String),
    Saved(thread::ThreadId),
    Signal(&'static str),
    Task(Box<dyn FnOnce(&mut Driver) + Send>),
}

pub struct Driver {
    pub sentinel: Sentinel,
    pub config: Config,
    pub allows_script_changes: bool,
    pub reactor: Reactor,
    pub mailbox: Arc<Mailbox<Mail>>,
    pub listeners: Listeners,
    /// Each listener, and its TLS if it has any.
    pub doors: HashMap<ListenerId, Option<TlsAcceptor>>,
    pub links: Links,
    pub clients: BTreeMap<ConnId, Client>,
    pub users: Users,
    pub acl_log: acl::Log,
    pub scripts: Scripts,
    pub totals: Totals,
    pub run_id: String,
    pub started_at: Instant,
    /// A bit for each of [`CRASH_POINTS`].
    pub crash_points: u8,
    pub is_stopping: bool,
    pub saving: Saving,
    complaints: HashMap<String, Instant>,
    http: Option<web::Port>,
}

impl Driver {
    pub fn start(config: Config, file: File) -> Result<Self, StartError> {
        let failed = |what: &str| {
            let what = what.to_owned();
            move |source| StartError::Process { what, source }
        };
        let mailbox = Arc::new(Mailbox::new());
        let mut reactor =
            Reactor::new(Backend::Mio, &mailbox).map_err(failed("start the event loop"))?;
        forward_signals(mailbox.clone()).map_err(failed("handle signals"))?;
        let listeners = Listeners::open(&config)?;
        let endpoints = listeners.endpoints();
        let doors = endpoints.sockets.into_iter().map(|socket| {
            (reactor.listen(socket.listener), endpoints.acceptor.clone().filter(|_| socket.is_tls))
        });
        let doors = doors.collect();
        let uses_tls_port = config.tls_port != 0 && (config.tls_replication || config.port == 0);
        let port = if uses_tls_port { config.tls_port } else { config.port };
        let mut driver = Self {
            sentinel: Sentinel::new(
                file.state,
                port,
                Moment::default(),
                fastrand::Rng::with_seed(seed()?),
            ),
            allows_script_changes: file.allows_script_changes,
            reactor,
            mailbox,
            listeners,
            doors,
            links: Links::new(&config)?,
            clients: BTreeMap::new(),
            users: load_users(&config)?,
            acl_log: acl::Log::default(),
            scripts: Scripts::default(),
            totals: Totals::default(),
            run_id: random_hex(160)?,
            started_at: Instant::now(),
            crash_points: 0,
            is_stopping: false,
            saving: Saving::default(),
            complaints: HashMap::new(),
            http: None,
            config,
        };
        driver.http = crate::http::open(&driver)?;
        driver.sentinel.set_own_password(driver.config.requirepass.clone());
        driver.save().map_err(|error| {
            let error = error.to_string().replace("ERR Rewriting config file: ", "");
            StartError::Config(format!(
                "a sentinel must be able to replace its file, and cannot: {error}"
            ))
        })?;
        driver.started_at = Instant::now();
        Ok(driver)
    }

    pub fn run(&mut self) -> io::Result<()> {
        let (mut next_tick, mut mail) = (Instant::now(), Vec::new());
        while !self.is_stopping {
            self.reactor.poll(Some(next_tick.saturating_duration_since(Instant::now())))?;
            self.sentinel.set_time(Moment::default() + self.started_at.elapsed());
            self.mailbox.take(&mut mail);
            mail.drain(..).for_each(|mail| self.handle_mail(mail));
            while let Some(event) = self.reactor.next_event() {
                self.handle_event(event);
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.sentinel.tick();
                self.review_clients();
                for (kind, text) in self.scripts.advance(self.sentinel.timings()) {
                    self.announce(Level::Warning, kind, &text);
                }
            }
            while let Some(action) = self.sentinel.next_action() {
                self.perform(action);
            }
            self.start_save_if_due();
        }
        self.finish_save(|_| true);
        if self.sentinel.unsaved().is_some() {
            // A failure has been logged, and no vote depends on it.
            _ = self.save();
        }
        self.reactor.flush()
    }

    fn handle_mail(&mut self, mail: Mail) {
        match mail {
            Mail::Dialed(link, address, outcome) => self.dialed(link, address, outcome),
            Mail::Resolved(ip, host) => {
                if ip.is_none() {
                    self.complain(format!("Cannot resolve the host name '{host}'"));
                }
                self.sentinel.handle_resolved(&host, ip);
            }
            Mail::Saved(thread) => self.finish_save(|running| running == thread),
            Mail::Task(task) => task(self),
            Mail::Signal(name) => {
                tracing::warn!("Received {name}, shutting down");
                self.is_stopping = true;
            }
        }
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Accepted { listener, stream } => self.accept(listener, stream),
            Event::Received { conn, data } if self.links.owns(conn) => {
                self.read_replies(conn, &data)
            }
            Event::Received { conn, data } => self.serve(conn, Some(&data)),
            Event::Drained { conn } => self.serve(conn, None),
            Event::Eof { conn } | Event::Failed { conn } if self.links.owns(conn) => {
                self.end_link(conn, LinkEnd::ClosedByPeer);
            }
            Event::Eof { conn } | Event::Failed { conn } => self.dismiss(conn),
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Connect { link, address } => self.dial(link, address),
            Action::Send { link, command } => self.send_command(link, &command),
            Action::Close { link } => self.close_link(link),
            Action::Resolve { host } => self.resolve(host),
            Action::Announce { level, kind, text } => self.announce(level, kind, &text),
            Action::RunScript { path, args } => self.scripts.schedule(path, args),
            Action::Complain(text) => self.complain(text),
        }
    }

    fn announce(&mut self, level: Level, kind: &str, text: &str) {
        match level {
            Level::Verbose => tracing::debug!("{kind} {text}"),
            Level::Notice => tracing::info!("{kind} {text}"),
            Level::Warning => tracing::warn!("{kind} {text}"),
        }
        self.publish(kind.as_bytes(), text.as_bytes());
        let point = CRASH_POINTS.iter().position(|(_, event)| *event == kind);
        if point.is_some_and(|bit| self.crash_points & (1 << bit) != 0) {
            tracing::warn!("Crashing, as SENTINEL SIMULATE-FAILURE asked");
            process::exit(99);
        }
    }

    pub fn complain(&mut self, text: String) {
        self.complaints.retain(|_, at| at.elapsed() < COMPLAINT_PERIOD);
        if self.complaints.len() < MAX_COMPLAINTS && !self.complaints.contains_key(&text) {
            tracing::warn!("{text}");
            self.complaints.insert(text, Instant::now());
        }
    }
}

fn random_hex(bits: i64) -> Result<String, StartError> {
    acl::generate_password(bits).map_err(|error| StartError::Config(error.to_string()))
}

/// From the system's generator: sentinels that start together on cloned machines must not share an ID.
fn seed() -> Result<u64, StartError> {
    Ok(u64::from_str_radix(&random_hex(64)?, 16).expect("sixteen hex digits"))
}

/// SIGHUP is ignored.
fn forward_signals(mailbox: Arc<Mailbox<Mail>>) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let forward = move || {
        for signal in signals.forever().filter(|signal| *signal != SIGHUP) {
            mailbox.post(Mail::Signal(if signal == SIGINT { "SIGINT" } else { "SIGTERM" }));
        }
    };
    thread::Builder::new().name("signals".into()).spawn(forward).map(drop)
}
