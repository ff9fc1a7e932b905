//! The conversation on a terminal.

use std::borrow::Cow;
use std::env;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use resp::split_words;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use signal_hook::consts::SIGINT;

use crate::assist;
use crate::session::{Outcome, Session};

const HISTORY_LINES: usize = 1000;

pub fn converse(session: &mut Session) -> Result<()> {
    session.link()?;
    signal_hook::flag::register(SIGINT, session.is_interrupted.clone())?;
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(HISTORY_LINES)?.history_ignore_space(true).build();
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config)?;
    editor.set_helper(Some(Assistant));
    let mut history = history_file();
    // There is none the first time.
    history.iter().for_each(|path| _ = editor.load_history(path));
    loop {
        let line = match editor.readline(&session.prompt()) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if !may_hold_secret(&line)
            && editor.add_history_entry(&line)?
            && let Some(path) = &history
            && let Err(error) = editor.append_history(path)
        {
            eprintln!("The history cannot be kept in {}: {error}", path.display());
            history = None;
        }
        session.is_interrupted.store(false, SeqCst);
        match session.catch_up().and_then(|()| session.run_line(line.as_bytes())) {
            Ok(Outcome::Quit) => return Ok(()),
            Ok(_) => {}
            Err(error) => eprintln!("Error: {error:#}"),
        }
    }
}

fn history_file() -> Option<PathBuf> {
    match env::var_os("LARDER_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(env::home_dir()?.join(".larder_history")),
    }
}

/// It looks at every word, so that a mistyped command keeps its secret too.
fn may_hold_secret(line: &str) -> bool {
    const BEFORE_SECRETS: [&str; 5] = ["auth", "auth2", "setuser", "auth-pass", "sentinel-pass"];
    line.split([' ', '\t', '"', '\'']).any(|word| {
        config::is_sensitive(word) || BEFORE_SECRETS.iter().any(|it| it.eq_ignore_ascii_case(word))
    })
}

struct Assistant;

impl Helper for Assistant {}
impl Validator for Assistant {}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].rfind(' ').map_or(0, |space| space + 1);
        let before = split_words(&line.as_bytes()[..start]);
        let words = before.map(|before| assist::completions(&before, &line[start..cursor]));
        Ok((start, words.unwrap_or_default()))
    }
}

/// It is shown, but the right arrow does not type it.
struct Arguments(String);

impl Hint for Arguments {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Arguments;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Arguments> {
        let words = split_words(line.as_bytes()).ok().filter(|_| cursor == line.len())?;
        let gap = if line.ends_with(' ') { "" } else { " " };
        Some(Arguments(format!("{gap}{}", assist::hint(&words)?)))
    }
}

impl Highlighter for Assistant {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[2m{hint}\x1b[0m").into()
    }
}
