//! What `compress-strings-above` saves, and what it costs.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::ServerProcess;
use testkit::documents::Documents;

use super::Effort;
use super::speed::CONNECTIONS;
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until};
use crate::report::{Figure, Target, Unit};
use crate::usage::{cpu_time, resident_bytes};

const PIPELINE: usize = 500;
const RATES: [&str; 4] = ["SET, without", "SET, with", "GET, without", "GET, with"];

struct Values {
    make: fn(&mut Documents) -> String,
    count: usize,
    memory_target: Target,
    memory_label: &'static str,
}

const VARIED: Values = Values {
    make: Documents::varied,
    count: 100_000,
    memory_target: Target::AtMost(50.0),
    memory_label: "resident memory of JSON of 0.5 to 4 KB, of that without compression",
};

const SHORT: Values = Values {
    make: Documents::session,
    count: 500_000,
    memory_target: Target::None,
    memory_label: "resident memory of JSON of 170 B, of that without compression",
};

pub fn varied(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    VARIED.compare(contender, effort)
}

pub fn short(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    SHORT.compare(contender, effort)
}

impl Values {
    fn compare(&self, contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
        if contender.kind != Kind::Larder {
            return Ok(Vec::new());
        }
        let (mut documents, mut batches) = (Documents::with_seed(1), Vec::new());
        for start in (0..self.count).step_by(PIPELINE) {
            let batch = batches.push_mut(Vec::new());
            for at in start..start + PIPELINE {
                let request = ["SET", &format!("key:{at:06}"), &(self.make)(&mut documents)];
                resp::write_request(batch, &request);
            }
        }
        let measure = |threshold| {
            let server = contender.start(&["--compress-strings-above", threshold])?;
            self.measure(&server, &batches, effort)
        };
        let (without, with) = (measure("0")?, measure("64")?);
        let memory = 100.0 * with[0] / without[0];
        let memory = Figure::new(self.memory_label, memory, Unit::Percent, self.memory_target);
        let rates = RATES.into_iter().zip([without[1], with[1], without[2], with[2]]);
        let rates =
            rates.map(|(what, rate)| Figure::new(what, rate, Unit::PerCpuSecond, Target::None));
        Ok([memory].into_iter().chain(rates).collect())
    }

    /// The growth of resident memory, and the rates of SET and of GET.
    fn measure(
        &self,
        server: &ServerProcess,
        batches: &[Vec<u8>],
        effort: &Effort,
    ) -> Result<[f64; 3]> {
        let mut client = server.client();
        let mut write_all = || {
            for batch in batches {
                client.send_raw(batch)?;
                for _ in 0..PIPELINE {
                    ensure!(client.read()?.as_str() == Some("OK"), "a SET failed");
                }
            }
            Ok(self.count as u64)
        };
        let before = resident_bytes(server.pid())?;
        write_all()?;
        // Training, the walk that follows it, and compaction.
        sleep(Duration::from_secs(3));
        let grown = resident_bytes(server.pid())? - before;

        let rate = |work: &mut dyn FnMut() -> Result<u64>| {
            let before = cpu_time(server.pid())?;
            anyhow::Ok(work()? as f64 / (cpu_time(server.pid())? - before).as_secs_f64())
        };
        let read = format!("GET key:<000000..{}>", self.count);
        let mut reads = Load::connect(&endpoint(server), &[&read], CONNECTIONS, 16)?;
        let mut read_a_while = || Ok(reads.run(Until::Time(effort.round_time))?.operations);
        Ok([grown, rate(&mut write_all)?, rate(&mut read_a_while)?])
    }
}
