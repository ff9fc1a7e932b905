//! `larder proxy move`. The proxies carry the move out, so ending this command does not end it.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use resp::Value;
use topology::Address;

use crate::console::progress;
use crate::link::{Access, Link, parse_address};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub struct Move {
    /// Any one of the proxies, as HOST:PORT
    #[arg(value_parser = parse_address)]
    proxy: Address,
    /// Starts a move to this back end
    #[arg(long, value_name = "BACKEND", group = "action")]
    to: Option<String>,
    /// Needed only if the keys are on several other back ends
    #[arg(long, value_name = "BACKEND", requires = "to")]
    from: Option<String>,
    /// Only the keys that start so
    #[arg(long, requires = "to")]
    prefix: Option<String>,
    /// Only the keys in these slots, such as 0-4095,8000
    #[arg(long, requires = "to")]
    slots: Option<String>,
    /// The most keys a second to copy in the background
    #[arg(long, requires = "to")]
    rate: Option<u32>,
    /// Continues an unfinished move
    #[arg(long, group = "action")]
    resume: bool,
    /// Turns the latest move round, finished or not
    #[arg(long, group = "action")]
    undo: bool,
    /// Stops the copying in the background. Keys that are used still move
    #[arg(long, group = "action")]
    pause: bool,
    /// Lets moves go ahead without the proxies that have lost etcd. They must have stopped for good
    #[arg(long, group = "action")]
    forget_absent: bool,
    /// Describes the latest move
    #[arg(long, group = "action")]
    status: bool,
    /// Returns once the move has been ordered
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    access: Access,
}

struct Status(HashMap<String, String>);

impl Move {
    pub fn run(self) -> Result<()> {
        let mut link = self.access.connect(&self.proxy)?;
        let rate = self.rate.map(|rate| rate.to_string());
        let options = [
            ("TO", &self.to),
            ("FROM", &self.from),
            ("PREFIX", &self.prefix),
            ("SLOTS", &self.slots),
            ("RATE", &rate),
        ];
        let verbs = [
            ("RESUME", self.resume),
            ("UNDO", self.undo),
            ("PAUSE", self.pause),
            ("STATUS", self.status),
            ("FORGET-ABSENT", self.forget_absent),
        ];
        let mut words = vec![verbs.iter().find(|verb| verb.1).map_or("START", |verb| verb.0)];
        words.extend(
            options.iter().filter_map(|(name, value)| Some([*name, value.as_deref()?])).flatten(),
        );
        order(&mut link, &words)?;
        if !(self.no_wait || self.pause || self.status || self.forget_absent) {
            follow(&mut link, self.access.timeout())?;
        }
        println!("{}", Status::read(&mut link)?.summary());
        Ok(())
    }
}

fn order(link: &mut Link, words: &[&str]) -> Result<Value> {
    match link.try_call(&[&["PROXY", "MOVE"], words].concat())? {
        Value::Error(message) => bail!("{}: {}", link.address, String::from_utf8_lossy(&message)),
        reply => Ok(reply),
    }
}

/// Gives up when nothing has changed for `patience`.
fn follow(link: &mut Link, patience: Duration) -> Result<()> {
    let bar = progress(0, "keys scanned");
    let (mut seen, mut changed_at, mut phase) = (String::new(), Instant::now(), String::new());
    loop {
        let status = Status::read(link)?;
        if matches!(status.get("phase"), "done" | "none") {
            return Ok(());
        }
        if phase != status.get("phase") {
            status.get("phase").clone_into(&mut phase);
            bar.suspend(|| println!("{}", status.summary()));
        }
        bar.set_length(status.get("total").parse()?);
        bar.set_position(status.get("scanned").parse()?);
        bar.set_message(format!("{} moved  {}", status.get("moved"), status.obstacle()));
        let latest = ["phase", "scanned", "moved"].map(|name| status.get(name)).join(" ");
        if latest != seen && status.get("error").is_empty() {
            (seen, changed_at) = (latest, Instant::now());
        }
        ensure!(
            changed_at.elapsed() < patience && status.get("paused") == "0",
            "the move is not finished, and stays in effect until you --resume or --undo it: {}",
            status.obstacle()
        );
        thread::sleep(POLL);
    }
}

impl Status {
    fn read(link: &mut Link) -> Result<Self> {
        let reply = order(link, &["STATUS"])?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let pairs = reply.as_items().unwrap_or_default().chunks_exact(2);
        Ok(Self(pairs.map(|pair| (text(&pair[0]), text(&pair[1]))).collect()))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn obstacle(&self) -> String {
        match ["error", "waiting_for", "paused"].map(|name| self.get(name)) {
            [_, _, "1"] => "it is paused".into(),
            ["", "", _] => String::new(),
            ["", proxies, _] => format!("it waits for the proxies {proxies}"),
            [error, ..] => error.into(),
        }
    }

    fn summary(&self) -> String {
        let [phase, from, to, prefix, slots, moved] =
            ["phase", "from", "to", "prefix", "slots", "moved"].map(|name| self.get(name));
        if phase == "none" {
            return "No move is under way.".into();
        }
        let what = format!("prefix {prefix:?}, slots {slots}, from {from} to {to}");
        let line =
            format!("{phase}: {what}; {moved} keys moved by this proxy; {}", self.obstacle());
        line.trim_end_matches([';', ' ']).into()
    }
}
