//! What applications do, under the settings that they run with: throughput at full load, and
//! latency at a fixed rate of requests.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testkit::ServerProcess;

use super::data::{Data, EMPTY};
use super::speed::{CONNECTIONS, start_with_tls, throughput};
use super::{Effort, replication};
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Latency, Section, Target, Unit};
use crate::usage::resident_bytes;

/// Requests a second. Every server can take this many.
const PACE: u32 = 10_000;
const MANY_CONNECTIONS: usize = 10_000;

/// A read that fills the cache if it misses, in one command.
const READ_THROUGH: &str = "SET key:00<~00000000..20000000> <100b> NX GET";

#[derive(Clone, Copy)]
pub struct Application {
    options: &'static [&'static str],
    data: Data,
    request: &'static str,
}

#[rustfmt::skip]
pub const APPLICATIONS: [(&str, Application); 4] = [
    ("mixed-cache", Application {
        options: &["--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru"],
        data: (READ_THROUGH, 700_000),
        request: READ_THROUGH,
    }),
    ("mixed-queue", Application {
        options: &[],
        data: ("LPUSH jobs:<0..10> <200b>", 10_000),
        request: "LPUSH jobs:<0..10> <200b>\nBLMOVE jobs:<+0> active:<+0> RIGHT LEFT 0\n\
                  LREM active:<+0> 1 <200b>\nHINCRBY finished jobs:<+0> 1",
    }),
    ("mixed-leaderboard", Application {
        options: &[],
        data: ("ZADD board <100000..1000000> player:<#6>", 200_000),
        request: "ZINCRBY board <10..100> player:<~000000..200000>\nZREVRANK board player:<+0>\n\
                  ZREVRANGE board 0 9 WITHSCORES",
    }),
    ("mixed-limits", Application {
        options: &[],
        data: EMPTY,
        request: "MULTI\nINCR limit:<~0000000..1000000>\nPEXPIRE limit:<+0> 1000 NX\nEXEC",
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Plain,
    Durable,
    Tls,
    Mio,
    Crowded,
}

const SETTINGS: [(Setting, &str); 5] = [
    (Setting::Plain, "plain"),
    (Setting::Durable, "AOF and a replica"),
    (Setting::Tls, "TLS"),
    (Setting::Mio, "larder on mio"),
    (Setting::Crowded, "10,000 connections"),
];

struct Track {
    load: Load,
    server: ServerProcess,
    replica: Option<ServerProcess>,
}

impl Application {
    pub fn run(
        &self,
        contenders: &[Contender],
        effort: &Effort,
        add: &mut dyn FnMut(Kind, Figure),
    ) -> Result<()> {
        for (setting, what) in SETTINGS {
            // The sockets of three crowded servers would pass a usual limit on open files.
            let at_once = if setting == Setting::Crowded { 1 } else { contenders.len() };
            for contenders in contenders.chunks(at_once) {
                let prepare = |it: &Contender| self.prepare(it, setting).context(it.kind.name());
                let mut tracks: Vec<_> = contenders.iter().map(prepare).collect::<Result<_>>()?;
                for _ in 0..effort.timed_rounds {
                    for (track, contender) in tracks.iter_mut().zip(contenders) {
                        add(contender.kind, track.time(what, effort.round_time)?);
                    }
                }
            }
        }
        Ok(())
    }

    fn prepare(&self, contender: &Contender, setting: Setting) -> Result<Track> {
        let mut options = self.options.to_vec();
        match setting {
            Setting::Durable => {
                options.extend(["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]);
                options.extend(replication::PRIMARY);
            }
            Setting::Mio if contender.kind == Kind::Larder => {
                options.extend(["--io-backend", "mio"]);
            }
            Setting::Crowded => options.extend(["--maxclients", "10100"]),
            _ => {}
        }
        let (server, door) = if setting == Setting::Tls {
            start_with_tls(contender, &options, false)?
        } else {
            let server = contender.start(&options)?;
            let door = endpoint(&server);
            (server, door)
        };
        fill(&endpoint(&server), self.data.0, self.data.1)?;
        let is_durable = setting == Setting::Durable;
        let replica = is_durable.then(|| contender.start_beside_load(&[])).transpose()?;
        replica.iter().try_for_each(|replica| replication::attach(replica, &server))?;
        let (connections, depth) =
            if setting == Setting::Crowded { (MANY_CONNECTIONS, 1) } else { (CONNECTIONS, 16) };
        let mut load = Load::connect(&door, &[self.request], connections, depth)?;
        load.reseed();
        load.run(Until::Requests((connections * depth * 2) as u64))?;
        Ok(Track { load, server, replica })
    }
}

impl Track {
    fn time(&mut self, what: &'static str, time: Duration) -> Result<Figure> {
        let Self { load, server, replica } = self;
        let figure = throughput(server.pid(), what, 1.0, || {
            let tally = load.run(Until::Time(time))?;
            replica.iter().try_for_each(|it| replication::catch_up(it, server))?;
            Ok(tally)
        })?;
        let millis = load.run_paced(PACE, time)?.percentiles();
        let latency = figure.latency.map(|full| Latency { millis, ..full });
        Ok(Figure { section: Section::Mixed, latency, ..figure })
    }
}

pub fn lru_hits(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    hit_rate(contender, effort, "allkeys-lru")
}

pub fn lfu_hits(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    hit_rate(contender, effort, "allkeys-lfu")
}

fn hit_rate(contender: &Contender, _: &Effort, policy: &str) -> Result<Vec<Figure>> {
    // LRU's clock counts seconds, so a server that gets its requests sooner would know less.
    const SECONDS: u32 = 12;
    const PER_SECOND: u64 = 250_000;
    // larder's program is the largest, so it gets less room for data to take no more memory in all.
    let limit = if contender.kind == Kind::Larder { "54mb" } else { "64mb" };
    let server = contender.start(&["--maxmemory", limit, "--maxmemory-policy", policy])?;
    let mut load = Load::connect(&endpoint(&server), &[READ_THROUGH], 1, 500)?;
    let (started, mut misses) = (Instant::now(), Vec::new());
    for tenth in 1..=10 * SECONDS {
        load.run(Until::Requests(PER_SECOND / 10))?;
        misses.push(load.total(|replies| replies.nulls));
        std::thread::sleep((Duration::from_millis(100) * tenth).saturating_sub(started.elapsed()));
    }
    let last_second = misses[misses.len() - 1] - misses[misses.len() - 11];
    let hits = 100.0 * (1.0 - last_second as f64 / PER_SECOND as f64);
    let resident = 100.0 * resident_bytes(server.pid())? / f64::from(64 << 20);
    Ok(vec![
        Figure::new("hit rate", hits, Unit::Percent, Target::Over(1.0)),
        Figure::new("resident memory, of 64 MB", resident, Unit::Percent, Target::Under(1.0)),
    ])
}
