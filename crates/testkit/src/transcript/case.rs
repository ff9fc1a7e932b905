//! Reads a transcript's lines into cases and steps.

use std::iter::Peekable;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use resp::split_words;

use super::Pattern;

pub type Args = Vec<Vec<u8>>;

/// One promise, checked on a fresh server.
#[derive(Debug, Default)]
pub struct Case {
    pub name: String,
    pub authority: Authority,
    /// Words for the server's command line.
    pub options: Vec<String>,
    pub steps: Vec<Step>,
}

/// The server that decides what is right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Authority {
    #[default]
    Redis,
    Valkey,
    Larder,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The number of the step's last line before its reply, counted from one.
    pub line: usize,
    pub connection: String,
    pub action: Action,
    pub expected: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// `> command`: sends it, and reads a reply.
    Call(Args),
    /// `?> command`: calls it until the reply matches.
    Poll(Args),
    /// `>> command`: sends it without waiting.
    Send(Args),
    /// `!> "bytes"`: sends them as they are, without waiting.
    SendRaw(Vec<u8>),
    /// `<`: reads a reply or a push.
    Read,
    /// `~ repeat N command`: calls it with `${i}` from 1 to N. No reply may be an error.
    Repeat(usize, Args),
    /// `~ blocked N`: waits until exactly so many clients are blocked.
    AwaitBlocked(u64),
    /// `~ close name`.
    Close,
    /// `~ advance 200ms`.
    Advance(Duration),
}

impl Action {
    pub fn has_reply(&self) -> bool {
        matches!(self, Action::Call(_) | Action::Poll(_) | Action::Read)
    }
}

impl Case {
    /// Whether an option's name or a command's argument is this word.
    pub fn mentions(&self, word: &str) -> bool {
        let is_in = |step: &Step| match &step.action {
            Action::Call(args) => args.iter().any(|arg| arg.eq_ignore_ascii_case(word.as_bytes())),
            _ => false,
        };
        self.options.contains(&format!("--{word}")) || self.steps.iter().any(is_in)
    }

    pub fn moves_the_clock(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Advance(_)))
    }

    fn add_directive(&mut self, line: usize, text: &str) -> Result<()> {
        let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (connection, action) = match (verb, rest) {
            ("decided", "by valkey" | "by larder") => {
                self.authority =
                    if rest == "by valkey" { Authority::Valkey } else { Authority::Larder };
                return Ok(());
            }
            ("server", _) => {
                for word in split_words(rest.as_bytes())? {
                    self.options.push(String::from_utf8(word)?);
                }
                return Ok(());
            }
            ("advance", _) => ("", Action::Advance(parse_duration(rest)?)),
            ("blocked", _) => ("", Action::AwaitBlocked(rest.parse()?)),
            ("close", _) => (rest, Action::Close),
            ("repeat", _) => {
                let (count, command) = rest.split_once(' ').context("repeat what?")?;
                ("", Action::Repeat(count.parse()?, split_words(command.as_bytes())?))
            }
            _ => bail!("unknown directive `~ {text}`"),
        };
        self.steps.push(Step { line, connection: connection.into(), action, expected: None });
        Ok(())
    }

    fn add_exchange<'a>(
        &mut self,
        mut line: usize,
        text: &str,
        lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
    ) -> Result<()> {
        let (connection, prompt, command) =
            split_prompt(text).with_context(|| format!("`{text}` answers no command"))?;
        let mut command = command.to_owned();
        while let Some((number, more)) = lines.next_if(|(_, text)| text.starts_with('|')) {
            line = number;
            command.extend(["\n", more.strip_prefix("| ").unwrap_or(&more[1..])]);
        }
        let args = split_words(command.as_bytes())?;
        ensure!(args.is_empty() == (prompt == "<"), "only `<` stands without a command");
        let action = match prompt {
            ">" => Action::Call(args),
            "?>" => Action::Poll(args),
            ">>" => Action::Send(args),
            "!>" => Action::SendRaw(args.concat()),
            _ => Action::Read,
        };
        let mut reply = Vec::new();
        while let Some((_, more)) = lines.next_if(|(_, text)| action.has_reply() && is_reply(text))
        {
            reply.push(more);
        }
        let expected = (!reply.is_empty()).then(|| reply.join(" ").parse()).transpose()?;
        self.steps.push(Step { line, connection: connection.into(), action, expected });
        Ok(())
    }
}

/// Reads cases that each start with `== name`. Steps before any such line make an unnamed case.
pub fn parse_cases(text: &str) -> Result<Vec<Case>> {
    let mut cases = vec![Case::default()];
    let mut lines = (1..).zip(text.lines().map(str::trim)).peekable();
    while let Some((number, line)) = lines.next() {
        let case = cases.last_mut().expect("there is always a case");
        if let Some(name) = line.strip_prefix("== ") {
            cases.push(Case { name: name.into(), ..Case::default() });
        } else if let Some(directive) = line.strip_prefix("~ ") {
            case.add_directive(number, directive).with_context(|| format!("line {number}"))?;
        } else if !line.is_empty() && !line.starts_with('#') {
            case.add_exchange(number, line, &mut lines)
                .with_context(|| format!("line {number}"))?;
        }
    }
    cases.retain(|case| !case.name.is_empty() || !case.steps.is_empty());
    Ok(cases)
}

/// The connection's name, the prompt and the command.
fn split_prompt(line: &str) -> Option<(&str, &str, &str)> {
    let (start, command) = line.split_once(' ').unwrap_or((line, ""));
    let prompt = start.trim_start_matches(char::is_alphanumeric);
    let connection = &start[..start.len() - prompt.len()];
    matches!(prompt, ">" | "?>" | ">>" | "!>" | "<").then_some((connection, prompt, command))
}

fn is_reply(line: &str) -> bool {
    !line.is_empty() && !line.starts_with(['#', '~', '=']) && split_prompt(line).is_none()
}

fn parse_duration(text: &str) -> Result<Duration> {
    let unit = text.trim_start_matches(char::is_numeric);
    let count: u64 = text[..text.len() - unit.len()].parse()?;
    Ok(match unit {
        "ms" => Duration::from_millis(count),
        "s" => Duration::from_secs(count),
        "m" => Duration::from_mins(count),
        "h" => Duration::from_hours(count),
        _ => bail!("`{text}` needs one of the units ms, s, m and h"),
    })
}
