//! `larder proxy` beside nutcracker, on one nutcracker.yml over the same three servers.
//!
//! A proxy has the first core to itself. The servers share the load's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testkit::{ServerProcess, free_port, proxy};

use super::Effort;
use super::speed::{CONNECTIONS, throughput};
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit};

const KEYS: u64 = 100_000;
const KEY: &str = " key:0000<000000..100000>";
const WARM_UP: Until = Until::Time(Duration::from_millis(150));

#[derive(Clone, Copy)]
pub enum Work {
    Speed { what: &'static str, command: &'static str, keys: usize, depth: usize, target: f64 },
    AddedLatency,
}

pub const ALL: [(&str, Work); 4] = [
    (
        "proxy-get-1",
        Work::Speed { what: "GET, no pipelining", command: "GET", keys: 1, depth: 1, target: 1.5 },
    ),
    (
        "proxy-get-16",
        Work::Speed { what: "GET, depth 16", command: "GET", keys: 1, depth: 16, target: 3.0 },
    ),
    (
        "proxy-mget",
        Work::Speed {
            what: "MGET of 10 keys, depth 16",
            command: "MGET",
            keys: 10,
            depth: 16,
            target: 3.0,
        },
    ),
    ("proxy-latency", Work::AddedLatency),
];

impl Work {
    pub fn run(
        self,
        contenders: &[Contender],
        effort: &Effort,
        add: &mut dyn FnMut(Kind, Figure),
    ) -> Result<()> {
        let larder =
            contenders.iter().find(|it| it.kind == Kind::Larder).context("it needs larder")?;
        let behind = contenders.iter().find(|it| it.kind != Kind::Larder).unwrap_or(larder);
        let servers = (0..3).map(|_| behind.start_beside_load(&[])).collect::<Result<Vec<_>>>()?;
        let stats_port = free_port()?.to_string();
        let own = |file: &Path| {
            let mut command = larder.on_first_core(larder.path());
            command.arg("proxy").arg(file);
            command
        };
        let peer = |file: &Path| {
            let mut command = larder.on_first_core("nutcracker".as_ref());
            command
                .args(["--stats-addr", "127.0.0.1", "--stats-port", &stats_port])
                .args(["--output", "/dev/null", "--conf-file"])
                .arg(file);
            command
        };
        let proxies = [
            (Kind::Larder, proxy::start(&servers, own)?),
            (Kind::Nutcracker, proxy::start(&servers, peer)?),
        ];
        fill(&endpoint(&proxies[0].1), "SET key:<#> <32b>", KEYS)?;
        for (kind, proxy) in (0..effort.timed_rounds).flat_map(|_| &proxies) {
            self.measure(proxy, &servers[0], effort.round_time)?
                .into_iter()
                .for_each(|it| add(*kind, it));
        }
        Ok(())
    }

    fn measure(
        self,
        proxy: &ServerProcess,
        server: &ServerProcess,
        time: Duration,
    ) -> Result<Vec<Figure>> {
        let warm = |to: &ServerProcess, request: &str, connections, depth| {
            let mut load = Load::connect(&endpoint(to), &[request], connections, depth)?;
            load.run(WARM_UP).map(|_| load)
        };
        let Self::Speed { what, command, keys, depth, target } = self else {
            let round_trips = |to| warm(to, &format!("GET{KEY}"), 1, 1)?.run(Until::Time(time));
            let (through, direct) = (round_trips(proxy)?.latency, round_trips(server)?.latency);
            let added = |(what, percent)| {
                let [through, direct] =
                    [&through, &direct].map(|it| it.value_at_percentile(percent) as f64 / 1e6);
                Figure::new(what, through - direct, Unit::Millis, Target::None)
            };
            return Ok([("latency added to one client's GET, p50", 50.0), ("the same, p99", 99.0)]
                .map(added)
                .into());
        };
        let mut load = warm(proxy, &(command.to_owned() + &KEY.repeat(keys)), CONNECTIONS, depth)?;
        let figure = throughput(proxy.pid(), what, target, || load.run(Until::Time(time)))?;
        let nulls = load.total(|replies| replies.nulls);
        anyhow::ensure!(nulls == 0, "{nulls} reads missed data that should be there");
        Ok(vec![figure])
    }
}
