//! One server of the sweep, and the connections to it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use resp::Value;
use testkit::{Client, ServerProcess};

use super::script::Batch;
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Requests, Until};
use crate::scenarios::CONNECTIONS;
use crate::usage;

/// The requests in flight on the connection that is not timed.
const SERIAL_DEPTH: usize = 256;
/// Background work that lasts longer than this is not owed to the last batch.
const LONGEST_TAIL: Duration = Duration::from_millis(50);
const LONGEST_UPKEEP: Duration = Duration::from_secs(2);

pub struct Rig {
    pub kind: Kind,
    timed: Load<Batch>,
    /// One connection, which keeps the order of requests.
    serial: Load<Batch>,
    client: Client,
    server: ServerProcess,
}

impl Rig {
    pub fn start(contender: &Contender) -> Result<Self> {
        Self::connect(contender.kind, contender.start(&[])?)
    }

    /// After a failure, the old connections still have replies on their way.
    pub fn reconnect(self) -> Result<Self> {
        Self::connect(self.kind, self.server)
    }

    fn connect(kind: Kind, server: ServerProcess) -> Result<Self> {
        let (door, client) = (endpoint(&server), Client::connect(server.port())?);
        let (timed, serial) = (Load::idle(&door, CONNECTIONS)?, Load::idle(&door, 1)?);
        Ok(Self { kind, timed, serial, client, server })
    }

    pub fn has(&mut self, command: &str) -> Result<bool> {
        let found = self.client.try_call(&["COMMAND", "INFO", command])?;
        Ok(matches!(found, Value::Array(found) if matches!(found[..], [Value::Array(_)])))
    }

    pub fn clear(&mut self) -> Result<()> {
        self.client.try_call(&["FLUSHALL", "SYNC"])?;
        Ok(())
    }

    pub fn settle(rigs: &[Self]) -> Result<()> {
        usage::await_upkeep(|| rigs.iter().map(Self::cpu_time_at_rest).sum())
    }

    pub fn key_count(&mut self) -> Result<Value> {
        Ok(self.client.try_call(&["DBSIZE"])?)
    }

    pub fn apply(&mut self, batch: &Batch) -> Result<()> {
        play(&mut self.serial, batch, SERIAL_DEPTH)
    }

    /// The reply to the first command of each request.
    pub fn ask(&mut self, batch: &Batch) -> Result<Vec<Value>> {
        let (mut batch, mut replies) = (batch.clone(), Vec::new());
        while let count @ 1.. = SERIAL_DEPTH.min(batch.requests() - replies.len()) {
            self.client.send_raw(batch.next(count))?;
            for at in 0..count * batch.commands() {
                match self.client.read()? {
                    Value::Error(text) => bail!("the server answered {}", text.escape_ascii()),
                    reply if at % batch.commands() == 0 => replies.push(reply),
                    _ => {}
                }
            }
        }
        Ok(replies)
    }

    /// The CPU time that the batch costs the server.
    pub fn time(&mut self, batch: &Batch, depth: usize, may_be_blank: bool) -> Result<Duration> {
        let blanks = |load: &Load<Batch>| load.total(|replies| replies.nulls + replies.blanks);
        // Upkeep that is under way already would be charged to this batch.
        self.await_rest(LONGEST_UPKEEP)?;
        let (blanks_before, before) = (blanks(&self.timed), usage::cpu_time(self.server.pid())?);
        play(&mut self.timed, batch, depth)?;
        let spent = self.cpu_time_at_rest()? - before;
        let idle = blanks(&self.timed) - blanks_before;
        ensure!(may_be_blank || idle == 0, "{idle} of {} found nothing to do", batch.requests());
        Ok(spent)
    }

    /// The clock of a running thread lags by up to a tick. Waiting also charges a command for
    /// what it leaves to other threads, such as freeing a value.
    fn cpu_time_at_rest(&self) -> Result<Duration> {
        self.await_rest(LONGEST_TAIL)?;
        usage::cpu_time(self.server.pid())
    }

    fn await_rest(&self, patience: Duration) -> Result<()> {
        let started = Instant::now();
        while usage::is_running(self.server.pid())? && started.elapsed() < patience {}
        Ok(())
    }
}

fn play(load: &mut Load<Batch>, batch: &Batch, depth: usize) -> Result<()> {
    load.assign(vec![batch.clone()], depth);
    load.run(Until::Requests(batch.requests() as u64)).map(drop)
}
