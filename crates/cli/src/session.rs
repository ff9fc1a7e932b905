//! One conversation, which may move between connections as a cluster redirects it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use admin::link::{Access, Link, Url, parse_address};
use anyhow::{Context, Result, bail};
use resp::{Value, parse_u64, split_words, write_request};
use topology::Address;

use crate::assist;
use crate::print::Printer;

const MAX_REDIRECTS: usize = 16;
/// How often a wait looks for Ctrl-C.
const POLL: Duration = Duration::from_millis(100);

type Words = [Vec<u8>];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The reply was an error.
    Refused,
    Quit,
}

pub struct Session {
    access: Access,
    address: Address,
    /// Connections by address, each in the state below. A redirect leaves the old one open.
    links: HashMap<Address, Link>,
    /// The last AUTH that succeeded, which replaces the login of `access`.
    login: Option<Vec<Vec<u8>>>,
    database: u64,
    is_resp3: bool,
    is_watching: bool,
    /// How many commands the open transaction has been sent.
    queued: Option<usize>,
    printer: Printer,
    pub is_interrupted: Arc<AtomicBool>,
}

impl Session {
    pub fn new(access: Access, url: &Url, is_resp3: bool, printer: Printer) -> Self {
        Self {
            access,
            address: url.address.clone(),
            links: HashMap::new(),
            login: None,
            database: url.database.into(),
            is_resp3,
            is_watching: false,
            queued: None,
            printer,
            is_interrupted: Arc::default(),
        }
    }

    pub fn prompt(&self) -> String {
        let address = self.address.to_string();
        let database = if self.database > 0 { format!("[{}]", self.database) } else { "".into() };
        let transaction = if self.queued.is_some() { "(TX)" } else { "" };
        format!("{}{database}{transaction}> ", address.trim_end_matches(":0"))
    }

    pub fn run_line(&mut self, line: &[u8]) -> Result<Outcome> {
        if line.trim_ascii_start().starts_with(b"#") {
            return Ok(Outcome::Done);
        }
        self.run(&split_words(line)?)
    }

    pub fn run(&mut self, words: &Words) -> Result<Outcome> {
        let Some(name) = words.first().map(|name| name.to_ascii_lowercase()) else {
            return Ok(Outcome::Done);
        };
        match &name[..] {
            b"quit" | b"exit" => Ok(Outcome::Quit),
            b"help" | b"?" => self.printer.text(&assist::help(&words[1..])).map(|()| Outcome::Done),
            _ => self.ask(&name, words).map_err(|error| self.hang_up(error)),
        }
    }

    /// Shows the pushes that came while nobody was asking, and notices a connection that closed
    /// meanwhile. After a command has been sent, it is too late to know whether it ran.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some(link) = self.links.get_mut(&self.address) else { return Ok(()) };
        link.set_patience(Duration::from_millis(1))?;
        let error = loop {
            match link.receive() {
                Ok(Some(push)) => self.printer.push(&push)?,
                Ok(None) => return Ok(link.set_patience(POLL)?),
                Err(error) => break error,
            }
        };
        let is_harmless = !self.is_bound();
        let error = self.hang_up(error);
        if is_harmless { Ok(()) } else { Err(error) }
    }

    /// Whether the connection holds state that another could not take over.
    fn is_bound(&self) -> bool {
        self.is_watching || self.queued.is_some_and(|count| count > 0)
    }

    fn hang_up(&mut self, error: anyhow::Error) -> anyhow::Error {
        self.links.clear();
        if !self.is_bound() {
            return error;
        }
        (self.is_watching, self.queued) = (false, None);
        error.context("the transaction and its watches ended with the connection")
    }

    fn ask(&mut self, name: &[u8], words: &Words) -> Result<Outcome> {
        let reply = self.call(name, words)?;
        let Some(reply) = reply else { return Ok(Outcome::Quit) };
        let is_text = is_for_reading(words) && self.queued.is_none();
        self.printer.reply(&reply, is_text)?;
        let is_refused = matches!(reply, Value::Error(_));
        let was_queued = reply == Value::Simple(b"QUEUED".into());
        self.note(name, words, is_refused, was_queued);
        if !is_refused && !was_queued {
            match name {
                b"subscribe" | b"psubscribe" | b"ssubscribe" | b"monitor" => self.listen()?,
                // Each further channel gets a reply of its own.
                _ if is_unsubscribe(name) => (2..words.len())
                    .try_for_each(|_| self.next().and_then(|it| self.printer.reply(&it, false)))?,
                _ => {}
            }
        }
        Ok(if is_refused { Outcome::Refused } else { Outcome::Done })
    }

    /// Follows redirects. There is no reply to a SHUTDOWN that works.
    fn call(&mut self, name: &[u8], words: &Words) -> Result<Option<Value>> {
        let mut request = Vec::new();
        write_request(&mut request, words);
        for _ in 0..MAX_REDIRECTS {
            self.link()?.send(&request).context("cannot send the command")?;
            let reply = match self.reply_to(name) {
                Err(_) if name == b"shutdown" && !self.is_interrupted.load(SeqCst) => {
                    return Ok(None);
                }
                reply => reply?,
            };
            // Elsewhere, the command would run without its watches or the commands before it.
            let Some((target, is_once)) = self.redirect(&reply).filter(|_| !self.is_bound()) else {
                return Ok(Some(reply));
            };
            self.printer.remark(&format!("-> Redirected to {target}"));
            if self.queued.is_some() || is_once {
                // MULTI is sent to new connections only, and ASKING must come before it.
                self.links.clear();
            }
            self.address = target;
            if is_once {
                self.connect(true)?;
            }
        }
        bail!("the cluster redirected the command {MAX_REDIRECTS} times")
    }

    /// The target, and whether it is an ASK.
    fn redirect(&self, reply: &Value) -> Option<(Address, bool)> {
        let Value::Error(message) = reply else { return None };
        let (kind, target) = match Vec::from_iter(str::from_utf8(message).ok()?.split(' '))[..] {
            [kind @ ("MOVED" | "ASK"), _, target] | [kind @ "REDIRECT", target] => (kind, target),
            _ => return None,
        };
        let mut target = parse_address(target).ok()?;
        if target.host.is_empty() {
            target.host.clone_from(&self.address.host);
        }
        Some((target, kind == "ASK"))
    }

    fn reply_to(&mut self, name: &[u8]) -> Result<Value> {
        loop {
            match self.next()? {
                // In RESP3, a push is all the answer that these commands get.
                push @ Value::Push(_) if !name.ends_with(b"subscribe") => {
                    self.printer.push(&push)?
                }
                reply => return Ok(reply),
            }
        }
    }

    fn next(&mut self) -> Result<Value> {
        while !self.is_interrupted.load(SeqCst) {
            let address = self.address.clone();
            let reply = self.link()?.receive().with_context(|| format!("lost {address}"))?;
            if let Some(reply) = reply {
                return Ok(reply);
            }
        }
        bail!("interrupted, perhaps after the command ran")
    }

    fn listen(&mut self) -> Result<()> {
        self.printer.remark("Reading messages. Ctrl-C stops.");
        loop {
            match self.next() {
                Ok(message) => self.printer.reply(&message, false)?,
                Err(_) if self.is_interrupted.load(SeqCst) => break,
                Err(error) => return Err(error),
            }
        }
        self.links.clear();
        Ok(())
    }

    /// Keeps track of what a new connection would have to be told.
    fn note(&mut self, name: &[u8], words: &Words, is_refused: bool, was_queued: bool) {
        match (name, &words[1..]) {
            (b"exec" | b"discard", []) if self.queued.is_some() => {
                (self.queued, self.is_watching) = (None, false);
            }
            _ if was_queued || is_refused => self.queued = self.queued.map(|count| count + 1),
            (b"multi", _) => self.queued = Some(0),
            (b"watch" | b"unwatch", _) => self.is_watching = name == b"watch",
            (b"select", [number]) => self.database = parse_u64(number).unwrap_or(self.database),
            (b"auth", _) => self.login = Some(words.to_vec()),
            (b"hello", [version, options @ ..]) => {
                self.is_resp3 = version == b"3";
                let login = options.windows(3).find(|it| it[0].eq_ignore_ascii_case(b"auth"));
                self.login = login.map(Vec::from).or(self.login.take());
            }
            (b"reset", _) => {
                (self.database, self.is_resp3, self.login) = (0, false, None);
                (self.queued, self.is_watching) = (None, false);
            }
            _ => return,
        }
        if matches!(name, b"select" | b"auth" | b"hello" | b"reset") {
            self.links.retain(|address, _| *address == self.address);
        }
    }

    pub fn link(&mut self) -> Result<&mut Link> {
        if !self.links.contains_key(&self.address) {
            self.connect(false)?;
        }
        Ok(self.links.get_mut(&self.address).expect("it has just connected"))
    }

    fn connect(&mut self, is_asking: bool) -> Result<()> {
        let mut link = self.access.dial(&self.address)?;
        match &self.login {
            Some(login) => _ = link.try_call(login)?,
            None => self.access.log_in(&mut link)?,
        }
        let select = format!("SELECT {}", self.database);
        let steps = [
            (self.is_resp3, "HELLO 3"),
            (self.database > 0, &select),
            (is_asking, "ASKING"),
            (self.queued.is_some(), "MULTI"),
        ];
        for (_, command) in steps.into_iter().filter(|(is_needed, _)| *is_needed) {
            link.run(command)?;
        }
        link.set_patience(POLL)?;
        self.links.insert(self.address.clone(), link);
        Ok(())
    }
}

fn is_unsubscribe(name: &[u8]) -> bool {
    matches!(name, b"unsubscribe" | b"punsubscribe" | b"sunsubscribe")
}

/// Whether the reply is lines of text, which RESP2 cannot say.
fn is_for_reading(words: &Words) -> bool {
    const NAMES: &str = "info lolwut client|info client|list cluster|info cluster|nodes \
        latency|doctor latency|graph memory|doctor memory|malloc-stats";
    assist::resolve(words).is_some_and(|id| NAMES.split(' ').any(|name| name == id.command().name))
}
