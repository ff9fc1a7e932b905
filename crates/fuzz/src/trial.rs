//! Finds where larder departs from Redis, and shrinks the plan that shows it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use resp::write_request;
use testkit::transcript::{Action, Case, Step, first_failure};
use testkit::{ServerProcess, proxy};

use crate::oracle::{LISTENERS, transcribe};
use crate::plan::Plan;
use crate::tolerance::{unwrap_script, word};

/// While shrinking, a missing reply is waited for many times over.
const SHORT_PATIENCE: Duration = Duration::from_millis(300);
const FULL_PATIENCE: Duration = Duration::from_secs(5);

pub struct Difference {
    /// Redis's transcript, up to the step that larder got wrong.
    pub case: Case,
    pub explanation: String,
    /// The command at fault. Differences that share it are taken to share a cause.
    pub command: String,
}

pub struct Trial<'a> {
    pub larder: &'a Path,
    /// Words for larder's command line alone.
    pub options: &'a [String],
    pub has_proxy: bool,
}

impl Trial<'_> {
    pub fn compare(&self, plan: &Plan) -> Result<Option<Difference>> {
        self.compare_within(plan, FULL_PATIENCE)
    }

    /// Removes commands, arguments and options for as long as `command` stays at fault.
    pub fn shrink(&self, mut plan: Plan, command: &str) -> Plan {
        let still_fails = |plan: &Plan| {
            let outcome = self.compare_within(plan, SHORT_PATIENCE);
            matches!(outcome, Ok(Some(difference)) if difference.command == command)
        };
        let attempt = |plan: &mut Plan, change: &dyn Fn(&mut Plan)| {
            let mut smaller = plan.clone();
            change(&mut smaller);
            let fails = still_fails(&smaller);
            if fails {
                *plan = smaller;
            }
            fails
        };
        attempt(&mut plan, &|plan| plan.listens = false);
        attempt(&mut plan, &|plan| plan.pipelines = false);
        let mut width = plan.commands.len();
        while width > 1 {
            width = width.div_ceil(2);
            for start in (0..plan.commands.len()).step_by(width).rev() {
                let end = plan.commands.len().min(start + width);
                attempt(&mut plan, &|plan| drop(plan.commands.drain(start..end)));
            }
        }
        for index in (0..plan.commands.len()).rev() {
            attempt(&mut plan, &|plan| drop(plan.commands.remove(index)));
        }
        for start in (0..plan.options.len()).step_by(2).rev() {
            attempt(&mut plan, &|plan| drop(plan.options.drain(start..start + 2)));
        }
        attempt(&mut plan, &|plan| plan.commands.iter_mut().for_each(|it| it.connection = ""));
        plan
    }

    fn compare_within(&self, plan: &Plan, patience: Duration) -> Result<Option<Difference>> {
        let mut case = transcribe(plan)?;
        let larder = ServerProcess::larder(self.larder, &[self.options, &case.options].concat())?;
        let proxy = self.has_proxy.then(|| proxy::in_front_of(&larder, self.larder)).transpose()?;
        let commands = commands_by_step(&case.steps);
        if plan.pipelines {
            case.steps = pipelined(case.steps);
        }
        let front = proxy.as_ref().unwrap_or(&larder);
        let Some((index, error)) = first_failure(&case, front, patience) else { return Ok(None) };
        case.steps.truncate(index + 1);
        let command = commands[case.steps[index].line].clone();
        let mut explanation = format!("{error:#}");
        let log = String::from_iter(proxy.iter().chain([&larder]).map(ServerProcess::log));
        if let Some(start) = log.find("panicked at") {
            explanation.extend(["\n", &log[start..]]);
        }
        Ok(Some(Difference { case, explanation, command }))
    }
}

/// For each step, the name of the latest command, which caused any wake-up or message.
fn commands_by_step(steps: &[Step]) -> Vec<String> {
    let mut latest = String::new();
    let note = |step: &Step| {
        if let Action::Call(args) | Action::Send(args) = &step.action
            && !LISTENERS.contains(&&*step.connection)
        {
            latest = word(unwrap_script(args), 0);
        }
        latest.clone()
    };
    steps.iter().map(note).collect()
}

/// Turns each run of calls on one connection into one write and so many reads.
fn pipelined(mut steps: Vec<Step>) -> Vec<Step> {
    let is_call = |step: &Step| matches!(step.action, Action::Call(_));
    let mut joined = Vec::new();
    for run in steps.chunk_by_mut(|a, b| is_call(a) && is_call(b) && a.connection == b.connection) {
        if run.len() > 1 {
            let mut bytes = Vec::new();
            for step in &mut *run {
                if let Action::Call(args) = std::mem::replace(&mut step.action, Action::Read) {
                    write_request(&mut bytes, &args);
                }
            }
            joined.push(Step { action: Action::SendRaw(bytes), expected: None, ..run[0].clone() });
        }
        joined.extend_from_slice(run);
    }
    joined
}
