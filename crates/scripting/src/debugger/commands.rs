//! The commands of the debugger's prompt.

use std::ops::ControlFlow;

use resp::parse_i64;

use super::{Debugger, end, render, with_debugger};
use crate::vm::{Frame, Result, Value};

const MAX_BREAKPOINTS: usize = 64;
/// Lines on each side, for `list`.
const DEFAULT_CONTEXT: usize = 5;
const LEAST_MAX_LEN: usize = 60;

const HELP: &str = "\
Commands of the Lua debugger. The letter in brackets is enough.
[s]tep, [n]ext        Run this line, and stop at the next.
[c]ontinue            Run until a breakpoint, or to the end.
[a]bort               End the script here. In sync mode, its writes so far are kept.
[l]ist [line] [span]  Show the source around a line, 0 for this one, with span lines each way.
[w]hole               Show all of the source.
[p]rint [name]        Show this function's locals, or one local of any caller, KEYS or ARGV.
[t]race               Show the calls that led here.
[b]reak               Show the breakpoints.
[b]reak <line>...     Add breakpoints. -<line> removes one, and 0 removes all.
[e]val <code>         Run Lua code, which does not see the script's locals.
[r]edis <command>     Run a command as the script would.
[m]axlen [bytes]      Show or set where replies and values are cut off. 0 is for nowhere.
[h]elp                Show this text.

In a script:
redis.debug(...)      Show these values here.
redis.breakpoint()    Stop at the next line.";

/// Breaks if the script is to go on.
pub fn obey(lua: &mut Frame<'_>, words: &[&[u8]]) -> Result<ControlFlow<()>> {
    let [name, args @ ..] = words else { return Ok(ControlFlow::Continue(())) };
    match (&name.to_ascii_lowercase()[..], args) {
        (b"s" | b"step" | b"n" | b"next", _) => {
            with_debugger(lua, |debugger| debugger.is_stepping = true);
            return Ok(ControlFlow::Break(()));
        }
        (b"c" | b"continue", _) => return Ok(ControlFlow::Break(())),
        (b"a" | b"abort", _) => end(lua, "script aborted for user request")?,
        (b"h" | b"help", _) => with_debugger(lua, |it| HELP.lines().for_each(|line| it.say(line))),
        (b"l" | b"list", _) => with_debugger(lua, |debugger| debugger.list(args)),
        (b"w" | b"whole", _) => with_debugger(lua, |debugger| debugger.show_around(1, usize::MAX)),
        (b"b" | b"break", []) => with_debugger(lua, Debugger::show_breakpoints),
        (b"b" | b"break", _) => {
            with_debugger(lua, |it| args.iter().for_each(|word| it.change_breakpoint(word)));
        }
        (b"m" | b"maxlen", _) => with_debugger(lua, |debugger| debugger.set_max_len(args)),
        (b"p" | b"print", [name]) => print(lua, name)?,
        (b"p" | b"print", _) => print_locals(lua)?,
        (b"t" | b"trace", _) => trace(lua),
        (b"e" | b"eval", _) => evaluate(lua, &args.join(&b' '), b"<retval> ")?,
        (b"r" | b"redis" | b"v" | b"valkey" | b"server", [_, ..]) => run_command(lua, args),
        _ => say(lua, "<error> Unknown Redis Lua debugger command or wrong number of arguments."),
    }
    Ok(ControlFlow::Continue(()))
}

impl Debugger {
    fn list(&mut self, args: &[&[u8]]) {
        let line = args.first().map(|word| count(word)).filter(|&line| line > 0);
        let context = args.get(1).map_or(DEFAULT_CONTEXT, |word| count(word));
        self.show_around(line.unwrap_or(self.line), context);
    }

    fn show_around(&mut self, line: usize, context: usize) {
        let last = line.saturating_add(context).min(self.source.len());
        (line.saturating_sub(context).max(1)..=last).for_each(|number| self.show_line(number));
    }

    fn show_breakpoints(&mut self) {
        match self.breakpoints.len() {
            0 => self.say("No breakpoints set. Use 'b <line>' to add one."),
            count => self.say(format!("{count} breakpoints set:")),
        }
        self.breakpoints.clone().into_iter().for_each(|line| self.show_line(line));
    }

    fn change_breakpoint(&mut self, word: &[u8]) {
        let Some(number) = parse_i64(word) else {
            return self.say([b"Invalid argument:'", word, b"'"].concat());
        };
        let line = usize::try_from(number.unsigned_abs()).unwrap_or(usize::MAX);
        match (number, self.breakpoints.iter().position(|&other| other == line)) {
            (0, _) => {
                self.breakpoints.clear();
                self.say("All breakpoints removed.");
            }
            (..0, Some(at)) => {
                self.breakpoints.remove(at);
                self.say("Breakpoint removed.");
            }
            (..0, None) => self.say("No breakpoint in the specified line."),
            _ if self.breakpoints.len() == MAX_BREAKPOINTS => self.say("Too many breakpoints set."),
            (_, None) if line <= self.source.len() => {
                self.breakpoints.push(line);
                self.show_around(line, 1);
            }
            _ => self.say("Wrong line number."),
        }
    }

    fn set_max_len(&mut self, args: &[&[u8]]) {
        if let [word] = args {
            self.max_len = if count(word) == 0 { 0 } else { count(word).max(LEAST_MAX_LEN) };
            self.knows_of_max_len = true;
        }
        match self.max_len {
            0 => self.say("<value> replies are unlimited."),
            bytes => self.say(format!("<value> replies are truncated at {bytes} bytes.")),
        }
    }
}

/// Whatever is not a count is zero.
fn count(word: &[u8]) -> usize {
    parse_i64(word).and_then(|number| usize::try_from(number).ok()).unwrap_or(0)
}

fn say(lua: &mut Frame<'_>, line: impl Into<Vec<u8>>) {
    with_debugger(lua, |debugger| debugger.say(line));
}

fn show(lua: &mut Frame<'_>, label: &[u8], value: Value<'_>) {
    let (mut line, room) = (label.to_vec(), with_debugger(lua, |debugger| debugger.room()));
    render::value(lua, value, room, &mut line);
    with_debugger(lua, |debugger| debugger.say_trimmed(line));
}

fn print_locals(lua: &mut Frame<'_>) -> Result<()> {
    let locals = lua.locals(0)?;
    if locals.is_empty() {
        say(lua, "No local variables in the current context.");
    }
    for (name, value) in locals {
        show(lua, &[b"<value> ", &name[..], b" = "].concat(), value);
    }
    Ok(())
}

fn print(lua: &mut Frame<'_>, name: &[u8]) -> Result<()> {
    let mut level = 0;
    while lua.activation(level).is_some() {
        let is_shown = lua.scope(|lua| -> Result<bool> {
            // Of two with one name, the later hides the earlier.
            let found = lua.locals(level)?.into_iter().rfind(|(other, _)| other == name);
            Ok(found.map(|(_, value)| show(lua, b"<value> ", value)).is_some())
        })?;
        if is_shown {
            return Ok(());
        }
        level += 1;
    }
    if matches!(name, b"KEYS" | b"ARGV") {
        return evaluate(lua, name, b"<value> ");
    }
    say(lua, "No such variable.");
    Ok(())
}

fn trace(lua: &mut Frame<'_>) {
    let activations = Vec::from_iter((0..).map_while(|level| lua.activation(level)));
    with_debugger(lua, |debugger| {
        for (level, activation) in activations.iter().enumerate() {
            if let Some(line) = activation.line {
                let name = activation.name.as_deref().unwrap_or("top level");
                debugger.say(format!("{} {name}:", if level == 0 { "In" } else { "From" }));
                debugger.show_line(line);
            }
        }
    });
}

/// Runs an expression, or failing that, statements.
fn evaluate(lua: &mut Frame<'_>, code: &[u8], label: &[u8]) -> Result<()> {
    let mut outcome = lua.compile(&[b"return ", code].concat(), c"@ldb_eval")?;
    if outcome.is_err() {
        outcome = lua.compile(code, c"@ldb_eval")?;
    }
    if let Ok(function) = outcome {
        with_debugger(lua, |debugger| debugger.is_evaluating = true);
        let called = lua.call_apart(function);
        with_debugger(lua, |debugger| debugger.is_evaluating = false);
        outcome = called?;
    }
    match outcome {
        Ok(value) => show(lua, label, value),
        Err(error) => {
            let text = match error {
                Value::Table(table) => lua.get(table, "err")?,
                other => other,
            };
            let text = lua.text_in(text)?;
            let text = text.as_deref().unwrap_or(b"(error object is not a string)");
            say(lua, [b"<error> ", text].concat());
        }
    }
    Ok(())
}

fn run_command(lua: &mut Frame<'_>, args: &[&[u8]]) {
    with_debugger(lua, |debugger| debugger.is_stepping = true);
    lua.session(|session| {
        // The host shows the reply or the error, as for a line that is stepped over.
        _ = session.host.call(args, session.replies);
        session.replies.output.clear();
    });
    with_debugger(lua, |debugger| debugger.is_stepping = false);
}
