//! The Lua debugger, as `redis-cli --ldb` drives it: where a script stops, and what is shown then.

mod commands;
mod render;

use std::mem::take;

use resp::Reply;

use crate::Failure;
use crate::vm::{Exit, Frame, Result};

/// How much may be shown at one stop.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const DEFAULT_MAX_LEN: usize = 256;
/// How many of a command's words are shown.
const SHOWN_WORDS: usize = 10;

/// The way to whoever is debugging.
pub trait Console {
    fn debugger(&mut self) -> &mut Debugger;

    /// Shows [`Debugger::take_output`], and waits for a command. Nothing if none will come.
    fn prompt(&mut self) -> Option<Vec<Vec<u8>>>;

    /// Whether the script has run for suspiciously long since the last command.
    fn is_overdue(&self) -> bool;
}

/// The state of one debugging session.
#[derive(Default)]
pub struct Debugger {
    source: Vec<Vec<u8>>,
    line: usize,
    breakpoints: Vec<usize>,
    /// It stops at the next line, and shows the commands that run until then.
    is_stepping: bool,
    /// `redis.breakpoint` has been called on this line.
    is_break_requested: bool,
    /// The running code came from the `eval` command.
    is_evaluating: bool,
    /// The client has gone, so the script stops no more.
    is_detached: bool,
    /// Why the script must end.
    ending: Option<&'static str>,
    /// Zero for no trimming.
    max_len: usize,
    knows_of_max_len: bool,
    output: Vec<Vec<u8>>,
    output_bytes: usize,
}

impl Debugger {
    /// It stops at the script's first line.
    pub fn new(mut source: &[u8]) -> Self {
        while let [rest @ .., b'\r' | b'\n'] = source {
            source = rest;
        }
        let source = source.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        Self { source, is_stepping: true, max_len: DEFAULT_MAX_LEN, ..Self::default() }
    }

    /// The lines that have not yet been shown.
    pub fn take_output(&mut self) -> Vec<Vec<u8>> {
        self.output_bytes = 0;
        take(&mut self.output)
    }

    pub fn say(&mut self, line: impl Into<Vec<u8>>) {
        if self.output_bytes <= MAX_OUTPUT_BYTES {
            let line = line.into();
            self.output_bytes += line.len() + size_of_val(&line);
            self.output.push(line);
            if self.output_bytes > MAX_OUTPUT_BYTES {
                self.output.push(b"<hint> Further output is left out until the next stop.".into());
            }
        }
    }

    /// The script is about to run a command.
    pub fn note_command(&mut self, args: &[&[u8]]) {
        if self.is_stepping {
            let mut line = b"<redis> ".to_vec();
            line.extend(args[..args.len().min(SHOWN_WORDS)].join(&b' '));
            // Redis counts one too few.
            if let Some(more) = args.len().checked_sub(SHOWN_WORDS + 1) {
                line.extend(format!(" ... ({more} more)").bytes());
            }
            self.say(line);
        }
    }

    /// That command was not allowed to run.
    pub fn note_refusal(&mut self, message: &[u8]) {
        if self.is_stepping {
            let (start, text) = message.strip_prefix(b"ERR ").map_or(("-", message), |it| ("", it));
            self.say([b"<error> ", start.as_bytes(), text].concat());
        }
    }

    /// That command ran, and gave a reply or an error.
    pub fn note_outcome(&mut self, outcome: std::result::Result<&Reply, &[u8]>) {
        if !self.is_stepping {
            return;
        }
        let reply = match outcome {
            Ok(reply) => resp::Value::decode(&reply.output.to_vec()).map(|(value, _)| value),
            Err(message) => {
                self.say([b"<error> -", message].concat());
                Ok(resp::Value::Error(message.to_vec()))
            }
        };
        let mut line = b"<reply> ".to_vec();
        match reply {
            Ok(reply) => render::reply(&reply, &mut line),
            Err(error) => line.extend(format!("({error})").bytes()),
        }
        self.say_trimmed(line);
    }

    /// How long a line may be.
    fn room(&self) -> usize {
        if self.max_len == 0 { MAX_OUTPUT_BYTES } else { self.max_len.min(MAX_OUTPUT_BYTES) }
    }

    fn say_trimmed(&mut self, line: Vec<u8>) {
        if line.len() <= self.room() {
            return self.say(line);
        }
        self.say([&line[..self.room()], b" ..."].concat());
        if !std::mem::replace(&mut self.knows_of_max_len, true) {
            self.say("<hint> The above reply was trimmed. Use 'maxlen 0' to disable trimming.");
        }
    }

    fn show_line(&mut self, number: usize) {
        let arrow = if number == self.line { "->" } else { "  " };
        let mark = if self.breakpoints.contains(&number) { '#' } else { ' ' };
        let text = self.source.get(number.wrapping_sub(1));
        let text = text.map_or(&b"<out of range source code line>"[..], Vec::as_slice);
        self.say([format!("{arrow}{mark}{number:<3} ").as_bytes(), text].concat());
    }

    fn reason_to_stop(&self) -> Option<&'static str> {
        match self {
            Self { is_break_requested: true, .. } => Some("redis.breakpoint() called"),
            _ if self.breakpoints.contains(&self.line) => Some("break point"),
            _ => self.is_stepping.then_some("step over"),
        }
    }
}

/// Lua is about to run a new line.
pub fn on_line(lua: &mut Frame<'_>) -> Result<Exit> {
    check_running(lua)?;
    if let Some(line) = stoppable_line(lua) {
        let reason = with_debugger(lua, |debugger| {
            debugger.line = line;
            debugger.reason_to_stop()
        });
        reason.map_or(Ok(()), |reason| stop(lua, reason))?;
    }
    lua.give_all(&[])
}

/// Lua has run some thousands of instructions.
pub fn on_count(lua: &mut Frame<'_>) -> Result<Exit> {
    check_running(lua)?;
    lua.session(|session| session.poll())?;
    if with_console(lua, |console| console.is_overdue()) {
        if with_debugger(lua, |debugger| debugger.is_evaluating) {
            end(lua, "script aborted, since the code given to eval ran for too long")?;
        } else if with_debugger(lua, |debugger| !debugger.is_detached) {
            stop(lua, "timeout reached, infinite loop?")?;
        }
    }
    lua.give_all(&[])
}

/// `redis.breakpoint`
pub fn breakpoint(lua: &mut Frame<'_>) -> Result<Exit> {
    let is_debugged = is_debugged(lua);
    if is_debugged {
        with_debugger(lua, |debugger| debugger.is_break_requested = true);
    }
    lua.give(is_debugged)
}

/// `redis.debug`
pub fn debug(lua: &mut Frame<'_>) -> Result<Exit> {
    if is_debugged(lua) {
        let mut line = with_debugger(lua, |it| format!("<debug> line {}: ", it.line)).into_bytes();
        for position in 1..=lua.arg_count() {
            line.extend(if position > 1 { &b", "[..] } else { b"" });
            let value = lua.arg(position);
            render::value(lua, value, MAX_OUTPUT_BYTES, &mut line);
        }
        with_debugger(lua, |debugger| debugger.say(line));
    }
    lua.give_all(&[])
}

fn stoppable_line(lua: &mut Frame<'_>) -> Option<usize> {
    let may_stop = with_debugger(lua, |debugger| !debugger.is_evaluating && !debugger.is_detached);
    may_stop.then(|| lua.activation(0)?.line)?
}

/// Obeys commands until one lets the script go on.
fn stop(lua: &mut Frame<'_>, reason: &str) -> Result<()> {
    with_debugger(lua, |debugger| {
        (debugger.is_stepping, debugger.is_break_requested) = (false, false);
        debugger.say(format!("* Stopped at {}, stop reason = {reason}", debugger.line));
        debugger.show_line(debugger.line);
    });
    while let Some(words) = with_console(lua, |console| console.prompt()) {
        let words = Vec::from_iter(words.iter().map(Vec::as_slice));
        if lua.scope(|lua| commands::obey(lua, &words))?.is_break() {
            return Ok(());
        }
        check_running(lua)?;
    }
    with_debugger(lua, |debugger| debugger.is_detached = true);
    lua.session(|session| session.poll())
}

/// Ends the script, even if it catches errors.
fn end(lua: &mut Frame<'_>, why: &'static str) -> Result<()> {
    with_debugger(lua, |debugger| debugger.ending = Some(why));
    lua.session(|session| session.stop());
    check_running(lua)
}

fn check_running(lua: &mut Frame<'_>) -> Result<()> {
    match with_debugger(lua, |debugger| debugger.ending) {
        Some(why) => Err(Failure::err(why).into()),
        None => lua.session(|session| session.check_running()),
    }
}

fn is_debugged(lua: &mut Frame<'_>) -> bool {
    lua.session(|session| session.host.console().is_some())
}

fn with_console<R>(lua: &mut Frame<'_>, work: impl FnOnce(&mut dyn Console) -> R) -> R {
    lua.session(|session| work(session.host.console().expect("a debugged script has a console")))
}

fn with_debugger<R>(lua: &mut Frame<'_>, work: impl FnOnce(&mut Debugger) -> R) -> R {
    with_console(lua, |console| work(console.debugger()))
}
