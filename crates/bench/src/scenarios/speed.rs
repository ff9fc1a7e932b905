//! Throughput for each second of the server's CPU time.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::client::Resumption;
use rustls::{ClientConfig, RootCertStore};
use testkit::ServerProcess;

use super::data::Data;
use super::{ask, replication, resharding};
use crate::contender::{Contender, Kind, endpoint};
use crate::link::Endpoint;
use crate::load::{FanOut, Load, Tally, Until, Visits, fill};
use crate::report::{Figure, Latency, Section, Target, Unit};
use crate::usage;

pub const CONNECTIONS: usize = 50;
const WARM_UP: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Workload {
    pub what: &'static str,
    pub data: Data,
    pub request: &'static str,
    pub depth: usize,
    /// The ratio to the faster peer that larder aims at.
    pub target: f64,
    pub options: &'static [&'static str],
    pub shape: Shape,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Plain,
    /// A null in a reply is no miss.
    Nullable,
    Tls,
    /// Each request has a TLS connection of its own.
    Handshakes {
        resumes: bool,
    },
    /// This script is loaded first, and its hash replaces `SHA` in the request.
    Script(&'static str),
    /// The peers lack the command, so they load this script and are sent this request for it.
    ScriptOnPeers {
        source: &'static str,
        request: &'static str,
    },
    /// Each reply is followed by this second request.
    Then(&'static str),
    /// One connection makes the requests, while all the others have sent this.
    Subscribed(&'static str),
    /// A replica of the server's own kind is attached.
    Replicated,
    /// The server is a cluster node that has every slot.
    Clustered,
}

enum Traffic {
    Requests(Load),
    Messages(FanOut),
    Visits(Visits),
}

/// A server that holds a workload's data, with the load connected to it.
pub struct Track<'a> {
    workload: &'a Workload,
    traffic: Traffic,
    server: ServerProcess,
    replica: Option<ServerProcess>,
}

impl Workload {
    pub fn prepare(&self, contender: &Contender) -> Result<Track<'_>> {
        let (server, door) = if let Shape::Tls | Shape::Handshakes { .. } = self.shape {
            start_with_tls(
                contender,
                &[],
                matches!(self.shape, Shape::Handshakes { resumes: true }),
            )?
        } else {
            let server = match self.shape {
                Shape::Clustered => resharding::lone_node(|options| contender.start(options))?,
                _ => contender.start(self.options)?,
            };
            let door = endpoint(&server);
            (server, door)
        };
        fill(&endpoint(&server), self.data.0, self.data.1)?;

        let is_replicated = matches!(self.shape, Shape::Replicated);
        let replica = is_replicated.then(|| contender.start_beside_load(&[])).transpose()?;
        replica.iter().try_for_each(|replica| replication::attach(replica, &server))?;

        let requests = |turns: &[&str]| {
            Load::connect(&door, turns, CONNECTIONS, self.depth).map(Traffic::Requests)
        };
        let scripted = |source, request: &str| {
            let hash = ask(&mut server.client(), &["SCRIPT", "LOAD", source])?;
            let hash = format!(" {} ", hash.as_str().context("SCRIPT LOAD gave no hash")?);
            requests(&[&request.replace(" SHA ", &hash)])
        };
        let traffic = match self.shape {
            Shape::Plain | Shape::Nullable | Shape::Tls | Shape::Replicated | Shape::Clustered => {
                requests(&[self.request])?
            }
            Shape::Handshakes { .. } => Traffic::Visits(Visits::new(&door, self.request)?),
            Shape::Then(second) => requests(&[self.request, second])?,
            Shape::Script(source) => scripted(source, self.request)?,
            Shape::ScriptOnPeers { .. } if contender.kind == Kind::Larder => {
                requests(&[self.request])?
            }
            Shape::ScriptOnPeers { source, request } => scripted(source, request)?,
            Shape::Subscribed(subscribe) => Traffic::Messages(FanOut::connect(
                &door,
                self.request,
                subscribe,
                CONNECTIONS,
                self.depth,
            )?),
        };
        let mut track = Track { workload: self, traffic, server, replica };
        track.run(WARM_UP)?;
        Ok(track)
    }
}

impl Track<'_> {
    fn run(&mut self, time: Duration) -> Result<Tally> {
        match &mut self.traffic {
            Traffic::Messages(fan_out) => fan_out.run(time),
            Traffic::Visits(visits) => visits.run(time),
            Traffic::Requests(load) => {
                let tally = load.run(Until::Time(time))?;
                let nulls = load.total(|replies| replies.nulls);
                let is_nullable = matches!(self.workload.shape, Shape::Nullable);
                ensure!(
                    nulls == 0 || is_nullable,
                    "{nulls} reads missed data that should be there"
                );
                // Sending the rest is part of the primary's work.
                self.replica.iter().try_for_each(|it| replication::catch_up(it, &self.server))?;
                Ok(tally)
            }
        }
    }

    pub fn time(&mut self, time: Duration) -> Result<Figure> {
        let Workload { what, target, .. } = *self.workload;
        throughput(self.server.pid(), what, target, || self.run(time))
    }
}

/// What `run` gets done for each second of the CPU time of process `pid`.
pub fn throughput(
    pid: u32,
    what: &'static str,
    target: f64,
    run: impl FnOnce() -> Result<Tally>,
) -> Result<Figure> {
    let (started, cpu_before) = (Instant::now(), usage::cpu_time(pid)?);
    let tally = run()?;
    let cpu = usage::cpu_time(pid)? - cpu_before;
    Ok(Figure {
        section: Section::Throughput,
        what,
        value: tally.operations as f64 / cpu.as_secs_f64(),
        unit: Unit::PerCpuSecond,
        target: Target::Over(target),
        latency: Some(Latency {
            millis: tally.percentiles(),
            busy: 100.0 * cpu.div_duration_f64(started.elapsed()),
        }),
    })
}

/// Starts a server with a certificate made for the occasion, and returns its TLS port too.
pub fn start_with_tls(
    contender: &Contender,
    options: &[&str],
    resumes: bool,
) -> Result<(ServerProcess, Endpoint)> {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let pem = tempfile::NamedTempFile::new()?;
    fs::write(&pem, identity.cert.pem() + &identity.signing_key.serialize_pem())?;
    let (path, port) = (pem.path().to_string_lossy(), testkit::free_port()?);
    let tls = [
        ["--tls-port", &port.to_string()],
        ["--tls-cert-file", &path],
        ["--tls-key-file", &path],
        ["--tls-auth-clients", "no"],
    ];
    let server = contender.start(&[options, tls.as_flattened()].concat())?;
    // The plain port may open before the file has been read.
    ask(&mut server.client(), &["PING"])?;

    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    if !resumes {
        config.resumption = Resumption::disabled();
    }
    Ok((server, Endpoint { port, tls: Some(Arc::new(config)) }))
}
