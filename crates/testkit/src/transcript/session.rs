//! Plays a case's steps against a server.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use resp::Value;

use super::{Action, Args, Case, Pattern, Step, Variables};
use crate::client::within;
use crate::{Client, PATIENCE, ServerProcess};

/// A server under test.
pub trait Subject {
    /// Its port on loopback.
    fn port(&self) -> u16;

    fn advance_clock(&self, by: Duration) -> Result<()>;
}

impl Subject for Box<dyn Subject> {
    fn port(&self) -> u16 {
        (**self).port()
    }

    fn advance_clock(&self, by: Duration) -> Result<()> {
        (**self).advance_clock(by)
    }
}

impl Subject for ServerProcess {
    fn port(&self) -> u16 {
        self.port()
    }

    /// Another process's clock can only be waited for. That is close enough to record a case, but
    /// not to check one.
    fn advance_clock(&self, by: Duration) -> Result<()> {
        ensure!(by <= PATIENCE, "{by:?} is too long to wait for a real clock");
        std::thread::sleep(by);
        Ok(())
    }
}

/// Runs a case up to its first wrong reply.
pub fn run_case(case: &Case, subject: &impl Subject) -> Result<()> {
    match first_failure(case, subject, PATIENCE) {
        Some((index, error)) => Err(error.context(describe(&case.steps[index]))),
        None => Ok(()),
    }
}

/// The index of the first step that fails, and why. No step waits longer than `patience`.
pub fn first_failure(
    case: &Case,
    subject: &impl Subject,
    patience: Duration,
) -> Option<(usize, Error)> {
    let mut session = Session::new(subject, patience);
    case.steps.iter().enumerate().find_map(|(index, step)| {
        let outcome = session.perform(step).and_then(|reply| session.check(step, reply.as_ref()));
        Some((index, outcome.err()?))
    })
}

pub(super) fn describe(step: &Step) -> String {
    format!("line {}: {}", step.line, step.request_line())
}

pub(super) struct Session<'a, S> {
    subject: &'a S,
    patience: Duration,
    connections: HashMap<String, Client>,
    variables: Variables,
}

impl<'a, S: Subject> Session<'a, S> {
    pub fn new(subject: &'a S, patience: Duration) -> Self {
        Self { subject, patience, connections: HashMap::new(), variables: Variables::new() }
    }

    /// Returns the reply, unless the step has none or the connection closed.
    pub fn perform(&mut self, step: &Step) -> Result<Option<Value>> {
        let name = &step.connection;
        match &step.action {
            Action::Call(args) => return self.call(name, args),
            Action::Poll(args) => return self.poll(step, args),
            Action::Read => return Ok(self.connection(name)?.read_or_closed()?),
            Action::Send(args) => self.send(name, args)?,
            Action::SendRaw(bytes) => {
                let bytes = self.expand(bytes)?;
                self.connection(name)?.send_raw(&bytes)?;
            }
            Action::Repeat(count, args) => self.repeat(name, *count, args)?,
            Action::AwaitBlocked(count) => self.await_blocked(*count)?,
            Action::Close => drop(self.connections.remove(name).context("no such connection")?),
            Action::Advance(by) => self.subject.advance_clock(*by)?,
        }
        Ok(None)
    }

    pub fn check(&mut self, step: &Step, reply: Option<&Value>) -> Result<()> {
        let got = || reply.map_or(Pattern::Closed, Pattern::from);
        let expected = match &step.expected {
            Some(expected) => expected,
            None if step.action.has_reply() => bail!("no reply is written down; got {}", got()),
            None => return Ok(()),
        };
        let is_right = match reply {
            Some(value) => expected.matches(value, &mut self.variables),
            None => *expected == Pattern::Closed,
        };
        ensure!(is_right, "\nexpected {expected}\n but got {}", got());
        Ok(())
    }

    /// A connection opens when it is first named.
    fn connection(&mut self, name: &str) -> Result<&mut Client> {
        Ok(match self.connections.entry(name.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Client::connect_with_patience(self.subject.port(), self.patience)?)
            }
        })
    }

    fn send(&mut self, name: &str, args: &Args) -> Result<()> {
        let args = args.iter().map(|arg| self.expand(arg)).collect::<Result<Args>>()?;
        // If the server has closed the connection, the next read says so.
        let _ = self.connection(name)?.send(&args);
        Ok(())
    }

    fn call(&mut self, name: &str, args: &Args) -> Result<Option<Value>> {
        self.send(name, args)?;
        Ok(self.connection(name)?.read_or_closed()?)
    }

    fn poll(&mut self, step: &Step, args: &Args) -> Result<Option<Value>> {
        ensure!(step.expected.is_some(), "`?>` needs the reply to wait for");
        let mut latest = Ok(None);
        // The caller checks the last reply, and so reports a timeout as a wrong reply.
        within(self.patience, || {
            latest = self.call(&step.connection, args);
            latest.as_ref().map_or(true, |reply| self.check(step, reply.as_ref()).is_ok())
        });
        latest
    }

    fn repeat(&mut self, name: &str, count: usize, args: &Args) -> Result<()> {
        for round in 1..=count {
            self.variables.insert("i".into(), round.to_string().into_bytes());
            self.send(name, args)?;
        }
        for round in 1..=count {
            if let Value::Error(message) = self.connection(name)?.read()? {
                bail!("round {round} failed: {}", message.escape_ascii());
            }
        }
        Ok(())
    }

    fn await_blocked(&mut self, count: u64) -> Result<()> {
        // No prompt can spell this name.
        let patience = self.patience;
        let observer = self.connection("~observer")?;
        let mut blocked = Ok(0);
        let settled = within(patience, || {
            blocked = observer.try_info("blocked_clients");
            blocked.as_ref().map_or(true, |blocked| *blocked == count)
        });
        let blocked = blocked?;
        ensure!(settled, "{blocked} clients are blocked, not {count}");
        Ok(())
    }

    /// Replaces `${name}` by what it captured, and `${text*N}` by N copies of the text.
    fn expand(&self, arg: &[u8]) -> Result<Vec<u8>> {
        let Some(start) = arg.windows(2).position(|pair| pair == b"${") else {
            return Ok(arg.to_vec());
        };
        let (before, rest) = (&arg[..start], &arg[start + 2..]);
        let end = rest.iter().position(|byte| *byte == b'}').context("`${` is not closed")?;
        let inside = str::from_utf8(&rest[..end])?;
        let text = match inside.rsplit_once('*') {
            Some((text, count)) => text.repeat(count.parse()?).into_bytes(),
            None => self.variables.get(inside).context("the variable has no value")?.clone(),
        };
        Ok([before, &text, &self.expand(&rest[end + 1..])?].concat())
    }
}
