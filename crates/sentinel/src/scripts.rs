//! The queue of notification and reconfiguration scripts.
//!
//! A script that exits with 1, or is killed, runs again later. Any other failure is final.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use resp::{Replied, Reply};
use topology::sentinel::Timings;

const MAX_QUEUED: usize = 256;
const MAX_RUNNING: usize = 16;
const MAX_RUNS: u32 = 10;

#[derive(Default)]
pub struct Scripts(VecDeque<Job>);

struct Job {
    /// The path, and then the arguments.
    argv: Vec<String>,
    runs: u32,
    child: Option<Child>,
    /// When it started, or when it last ended.
    since: Instant,
    delay: Duration,
    was_killed: bool,
}

/// The kind and the text of an event.
type Mishap = (&'static str, String);

impl Scripts {
    /// A full queue drops its oldest script that is not running.
    pub fn schedule(&mut self, path: String, args: Vec<String>) {
        let argv = [vec![path], args].concat();
        let (since, delay) = (Instant::now(), Duration::ZERO);
        self.0.push_back(Job { argv, runs: 0, child: None, since, delay, was_killed: false });
        if self.0.len() > MAX_QUEUED
            && let Some(oldest) = self.0.iter().position(|job| job.child.is_none())
        {
            self.0.remove(oldest);
        }
    }

    pub fn queued(&self) -> usize {
        self.0.len()
    }

    pub fn running(&self) -> usize {
        self.0.iter().filter(|job| job.child.is_some()).count()
    }

    /// Reaps, kills and starts scripts.
    pub fn advance(&mut self, timings: &Timings) -> Vec<Mishap> {
        let (mut mishaps, mut running) = (Vec::new(), self.running());
        self.0.retain_mut(|job| match job.child {
            Some(_) => job.watch(timings, &mut mishaps),
            None if running < MAX_RUNNING && job.since.elapsed() >= job.delay => {
                running += 1;
                job.start(&mut mishaps)
            }
            None => true,
        });
        mishaps
    }

    /// SENTINEL PENDING-SCRIPTS.
    pub fn write(&self, reply: &mut Reply) -> Replied {
        let replied = reply.array(self.0.len());
        for job in &self.0 {
            let (flags, pid, clock, span) = match &job.child {
                Some(child) => ("running", child.id(), "run-time", job.since.elapsed()),
                None => {
                    ("scheduled", 0, "run-delay", job.delay.saturating_sub(job.since.elapsed()))
                }
            };
            reply.map(5);
            reply.bulk("argv");
            reply.bulks(&job.argv);
            let (pid, span, runs) =
                (pid.to_string(), span.as_millis().to_string(), job.runs.to_string());
            for word in ["flags", flags, "pid", &pid, clock, &span, "retry-num", &runs] {
                reply.bulk(word);
            }
        }
        replied
    }
}

/// Both methods return whether the job stays in the queue.
impl Job {
    fn start(&mut self, mishaps: &mut Vec<Mishap>) -> bool {
        (self.runs, self.since, self.was_killed) = (self.runs + 1, Instant::now(), false);
        self.child =
            Command::new(&self.argv[0]).args(&self.argv[1..]).stdin(Stdio::null()).spawn().ok();
        if self.child.is_none() {
            // Redis reports a script that it cannot execute as one that exited with 2.
            mishaps.push(("-script-error", format!("{} 0 2", self.argv[0])));
        }
        self.child.is_some()
    }

    fn watch(&mut self, timings: &Timings, mishaps: &mut Vec<Mishap>) -> bool {
        let Some(child) = &mut self.child else { return true };
        let (signal, code) = match child.try_wait() {
            Ok(Some(status)) => (status.signal().unwrap_or(0), status.code().unwrap_or(0)),
            Ok(None) if !self.was_killed && self.since.elapsed() > timings.script_max_runtime => {
                mishaps.push(("-script-timeout", format!("{} {}", self.argv[0], child.id())));
                self.was_killed = child.kill().is_ok();
                return true;
            }
            Ok(None) => return true,
            Err(_) => return false,
        };
        let runs_again = (signal != 0 || code == 1) && self.runs < MAX_RUNS;
        if runs_again {
            (self.child, self.since) = (None, Instant::now());
            self.delay = timings.script_retry_delay.saturating_mul(1 << (self.runs - 1));
        } else if signal != 0 || code != 0 {
            mishaps.push(("-script-error", format!("{} {signal} {code}", self.argv[0])));
        }
        runs_again
    }
}
