//! `larder cli`: a client for people and for scripts.

mod assist;
mod print;
mod prompt;
mod session;

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use admin::link::{Access, Url, parse_address};
use anyhow::{Context, Result, ensure};

use crate::print::{Printer, Style};
use crate::session::{Outcome, Session};

#[derive(clap::Args)]
#[command(disable_help_flag = true, after_help = EXAMPLES)]
#[command(mut_arg("timeout", |arg| arg.default_value("10").help("How long to wait for a connection")))]
pub struct Arguments {
    /// A URL or HOST:PORT, if you like, and a command. Without one, it prompts, or reads commands from a pipe
    #[arg(trailing_var_arg = true, value_name = "WORDS")]
    words: Vec<OsString>,
    /// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], rediss:// for TLS, or unix:///PATH
    #[arg(long, short)]
    url: Option<String>,
    /// The server's host [default: 127.0.0.1]
    #[arg(long, short)]
    host: Option<String>,
    /// Its port [default: 6379]
    #[arg(long, short)]
    port: Option<u16>,
    /// The database to select
    #[arg(long, short = 'n', value_name = "NUMBER")]
    database: Option<u32>,
    /// Speaks RESP3
    #[arg(long, short = '3')]
    resp3: bool,
    /// Takes the command's last argument from standard input
    #[arg(long, short = 'x', requires = "words")]
    stdin: bool,
    /// Prints values bare, one to a line, as it does into a pipe
    #[arg(long, conflicts_with = "no_raw")]
    raw: bool,
    /// Prints values quoted and numbered, as it does on a terminal
    #[arg(long)]
    no_raw: bool,
    // redis-cli needs this to follow a cluster's redirects.
    #[arg(short = 'c', hide = true)]
    _follows_redirects: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    #[command(flatten)]
    access: Access,
}

const EXAMPLES: &str = "\
Examples:
  larder cli
  larder cli rediss://shop@cache.example.com:6380/2 GET cart:42
  larder cli -x SET logo < logo.png
  larder cli help zadd

Exit status: 0, or 1 after an error reply, or 2 if it could not talk to the server.";

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { words, url, host, port, database, resp3, stdin, raw, no_raw, access, .. } =
        arguments;
    let mut words = Vec::from_iter(words.into_iter().map(OsString::into_vec));
    let leading_url = words.first().map(|word| String::from_utf8_lossy(word).into_owned());
    // Taken for a command, HOST:PORT would go to the server on the default port.
    let leading_url =
        leading_url.filter(|word| word.contains("://") || parse_address(word).is_ok());
    words.drain(..usize::from(leading_url.is_some()));
    ensure!(words.first().is_none_or(|word| !word.starts_with(b"-")), "options go before the URL");
    let mut url = leading_url.or(url).map_or_else(|| Ok(Url::default()), |url| url.parse())?;
    url.address.host = host.unwrap_or(url.address.host);
    url.address.port = port.unwrap_or(url.address.port);
    url.database = database.unwrap_or(url.database);

    let is_raw = raw || !(no_raw || io::stdout().is_terminal());
    let printer = Printer::new(if is_raw { Style::Raw } else { Style::Quoted });
    let mut session = Session::new(access.with_url(&url), &url, resp3, printer);
    if stdin {
        let mut last = Vec::new();
        io::stdin().read_to_end(&mut last).context("cannot read standard input")?;
        words.push(last);
    }
    let is_success = if !words.is_empty() {
        session.run(&words)? != Outcome::Refused
    } else if io::stdin().is_terminal() {
        prompt::converse(&mut session).map(|()| true)?
    } else {
        run_script(&mut session)?
    };
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Goes on after an error reply, as redis-cli does. It stops at a line that it cannot send, since
/// the rest of a transaction would otherwise run without it.
fn run_script(session: &mut Session) -> Result<bool> {
    let mut is_success = true;
    for (line, number) in io::stdin().lock().split(b'\n').zip(1_u64..) {
        let line = line.context("cannot read standard input")?;
        let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&line);
        // A lone carriage return would pass for a space, and join two commands.
        for line in line.split(|byte| *byte == b'\r') {
            match session.run_line(line).with_context(|| format!("line {number}"))? {
                Outcome::Done => {}
                Outcome::Refused => is_success = false,
                Outcome::Quit => return Ok(is_success),
            }
        }
    }
    Ok(is_success)
}
