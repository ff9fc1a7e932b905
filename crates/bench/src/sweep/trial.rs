//! Times one workload in one shape, on the servers that have its command.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use resp::Value;

use super::results::Rates;
use super::rig::Rig;
use super::script::{Batch, Script};
use super::shape::{Layout, Pick, Picker, Shape};
use super::workloads::{Data, Workload};
use crate::scenarios::CONNECTIONS;

/// A ratio below this many times its target is measured again.
const DOUBTFUL: f64 = 1.1;
/// The fresh samples of such a row, and how many it has in all if it is then close to its target.
const ROUNDS: [usize; 2] = [3, 5];
/// A shorter time is mostly the server's waking up.
const TELLING_TIME: Duration = Duration::from_micros(800);
const MOST_BATCH_BYTES: usize = 32 << 20;
/// The keys whose size a workload must be seen to keep.
const CENSUS_KEYS: usize = 40;

pub struct Trial<'a> {
    pub rigs: Vec<&'a mut Rig>,
    pub picker: &'a mut Picker,
    pub data: &'a Data,
    pub workload: &'a Workload,
    pub shape: Shape,
    pub layout: Layout,
    /// The CPU time of a sample, on the slowest server.
    pub sample_time: Duration,
}

struct Scripts {
    question: Script,
    timed: Script,
    undo: Script,
}

impl Trial<'_> {
    /// With no `rounds`, a row gets as many as its verdict needs.
    pub fn run(mut self, rounds: Option<usize>) -> Result<Rates> {
        let parse = |text| Script::parse(text, self.layout);
        let Workload { question, timed, undo, .. } = *self.workload;
        let scripts =
            Scripts { question: parse(question)?, timed: parse(timed)?, undo: parse(undo)? };
        let census = self.census()?;
        let count = self.warm_up(&scripts)?;

        let mut rates = Rates::default();
        self.sample(&scripts, count, rounds.unwrap_or(1), &mut rates)?;
        let target = self.shape.target();
        let share = |rates: &Rates| rates.ratio().map_or(f64::INFINITY, |ratio| ratio / target);
        if rounds.is_none() && share(&rates) < DOUBTFUL {
            // The sample that raised the doubt was chosen for being low, so it must not count.
            rates = Rates::default();
            self.sample(&scripts, count, ROUNDS[0], &mut rates)?;
            if (0.92..1.08).contains(&share(&rates)) {
                self.sample(&scripts, count, ROUNDS[1] - ROUNDS[0], &mut rates)?;
            }
        }
        ensure!(self.census()? == census, "the data did not keep its size");
        Ok(rates)
    }

    fn census(&mut self) -> Result<Vec<Vec<Value>>> {
        let picks = Vec::from_iter((0..CENSUS_KEYS).map(|key| Pick { key, ..Pick::default() }));
        let batch = Script::parse(self.data.size, self.layout)?.encode(&picks, &[])?;
        let count = |rig: &mut &mut Rig| Ok([rig.ask(&batch)?, vec![rig.key_count()?]].concat());
        self.rigs.iter_mut().map(count).collect()
    }

    /// Returns the number of requests for a batch.
    fn warm_up(&mut self, scripts: &Scripts) -> Result<usize> {
        let (depth, mut count) = (self.shape.depth(), 1);
        loop {
            let (spent, bytes) = self.batch(scripts, count)?;
            let mut slowest = spent.into_iter().max().unwrap_or_default();
            // A server's upkeep can make a few quick requests look slow, but seldom twice.
            if count <= depth && (TELLING_TIME..self.sample_time).contains(&slowest) {
                let (again, _) = self.batch(scripts, count)?;
                slowest = slowest.min(again.into_iter().max().unwrap_or_default());
            }
            let most =
                self.workload.most_requests(self.layout).min(MOST_BATCH_BYTES * count / bytes);
            let enough = most.min(CONNECTIONS * depth.max(2));
            if count >= enough || slowest >= TELLING_TIME {
                let fitting = count as f64 * self.sample_time.div_duration_f64(slowest);
                let fitting = (fitting as usize).clamp(1, most);
                // Where a pipeline outlasts a sample, pipelining makes no difference.
                return Ok(if fitting > depth { fitting - fitting % depth } else { fitting });
            }
            count = enough.min(count * 16);
        }
    }

    fn sample(
        &mut self,
        scripts: &Scripts,
        count: usize,
        rounds: usize,
        rates: &mut Rates,
    ) -> Result<()> {
        for _ in 0..rounds {
            let (mut totals, mut requests) = (vec![Duration::ZERO; self.rigs.len()], 0);
            while totals.iter().all(|total| *total < self.sample_time.mul_f64(0.6)) {
                let (spent, _) = self.batch(scripts, count)?;
                totals.iter_mut().zip(spent).for_each(|(total, spent)| *total += spent);
                requests += count;
            }
            for (rig, total) in self.rigs.iter().zip(totals) {
                rates.add(rig.kind, requests as f64 / total.as_secs_f64());
            }
        }
        Ok(())
    }

    /// Each server's CPU time for the same requests, and the size of the largest step in bytes.
    fn batch(&mut self, scripts: &Scripts, count: usize) -> Result<(Vec<Duration>, usize)> {
        let (workload, depth) = (self.workload, self.shape.depth());
        let picks = if workload.uses_up() {
            self.picker.without_repeats(count)
        } else {
            self.picker.any(count)
        };
        let step = |text: &str, script: &Script, picks: &[Pick]| {
            (!text.is_empty()).then(|| script.encode(picks, &[])).transpose()
        };
        let question = step(workload.question, &scripts.question, &picks)?;
        let undo =
            step(workload.undo, &scripts.undo, &Vec::from_iter(picks.iter().rev().copied()))?;
        let is_shared = !workload.timed.contains("<reply");
        let shared = is_shared.then(|| scripts.timed.encode(&picks, &[])).transpose()?;

        let mut bytes = question.iter().chain(&undo).map(Batch::bytes).max().unwrap_or(0);
        let mut take_turn = |rig: &mut Rig| {
            let timed = match (&question, &shared) {
                (Some(question), None) => scripts.timed.encode(&picks, &rig.ask(question)?)?,
                (question, shared) => {
                    question.iter().try_for_each(|question| rig.apply(question))?;
                    shared.clone().context("a reply is used, but nothing was asked")?
                }
            };
            bytes = bytes.max(timed.bytes());
            let spent = rig.time(&timed, depth, workload.may_be_blank)?;
            undo.iter().try_for_each(|undo| rig.apply(undo))?;
            anyhow::Ok(spent)
        };
        let turns = self.rigs.iter_mut().map(|rig| take_turn(rig).context(rig.kind.name()));
        let spent = turns.collect::<Result<_>>()?;
        Ok((spent, bytes))
    }
}
