//! Plays a plan on Redis, and writes down what happened as a transcript.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use resp::{Value, split_words};
use testkit::transcript::{Action, Args, Case, Expectations, Pattern, Step, command_line};
use testkit::{Client, Peer, ServerProcess};

use crate::plan::{Command, Plan};
use crate::tolerance::{tolerate, word};

pub const LISTENER: &str = "listener";
const INSPECTOR: &str = "inspector";

/// The grammar uses no others.
const DATABASES: [&str; 2] = ["0", "1"];

pub fn transcribe(plan: &Plan) -> Result<Case> {
    let mut options = plan.options.clone();
    if plan.listens {
        // SORT misses keys in the order of the set that it sorts, and Redis's XREAD misses twice.
        let misses_oddly = |arg: &Vec<u8>| arg.starts_with(b"SORT") || arg.starts_with(b"XREAD");
        let mut words = plan.commands.iter().flat_map(|command| &command.args);
        let classes = if words.any(misses_oddly) { "EASTIVnoc" } else { "EASTIVnocm" };
        options.extend(["--notify-keyspace-events".into(), classes.into()]);
    }
    let redis = Peer::Redis.start(&options)?;
    let mut oracle =
        Oracle { observer: redis.client(), redis, connections: BTreeMap::new(), steps: Vec::new() };
    if plan.listens {
        for line in
            ["PSUBSCRIBE __keyevent@*", "PSUBSCRIBE __subkey*", "SUBSCRIBE news", "SSUBSCRIBE news"]
        {
            oracle.call(LISTENER, split_words(line.as_bytes())?)?;
        }
    }
    for command in &plan.commands {
        oracle.play(command)?;
    }
    oracle.inspect_data()?;
    Ok(Case { options, steps: oracle.steps, ..Case::default() })
}

struct Oracle {
    redis: ServerProcess,
    /// Asks who is blocked. It leaves no trace in the transcript.
    observer: Client,
    connections: BTreeMap<&'static str, Connection>,
    steps: Vec<Step>,
}

struct Connection {
    client: Client,
    id: i64,
    expectations: Expectations,
    blocked_in: Option<Args>,
}

impl Oracle {
    fn play(&mut self, Command { connection: name, args }: &Command) -> Result<()> {
        // Redis wakes nobody when a stored result replaces a value of another type, or when a group
        // is moved back. larder may.
        let supplies =
            |arg: &Vec<u8>| arg.ends_with(b"STORE") || arg == b"STOREDIST" || arg == b"SETID";
        let could_strand = args.iter().any(supplies) && !self.blocked().is_empty();
        let connection = self.connection(name)?;
        if could_strand || connection.blocked_in.is_some() {
            return Ok(());
        }
        connection.client.send(args)?;
        if may_block(args) && self.is_blocked(name)? {
            self.connection(name)?.blocked_in = Some(args.clone());
            self.note(name, Action::Send(args.clone()), None);
            let blocked = self.blocked().len();
            self.note("", Action::AwaitBlocked(blocked as u64), None);
        } else {
            self.note_reply(name, Action::Call(args.clone()), args)?;
        }
        self.collect_wakeups()?;
        self.collect_messages()
    }

    fn collect_wakeups(&mut self) -> Result<()> {
        for name in self.blocked() {
            if !self.is_blocked(name)? {
                let args = self.connection(name)?.blocked_in.take().unwrap_or_default();
                self.note_reply(name, Action::Read, &args)?;
            }
        }
        Ok(())
    }

    /// Whatever reaches the listener before the answer to a PING was caused by the last command.
    /// The transcript has a PING after those messages too, to catch any more that larder sends.
    fn collect_messages(&mut self) -> Result<()> {
        let Some(listener) = self.connections.get_mut(LISTENER) else { return Ok(()) };
        let is_pong = |reply: &Value| reply.as_items().is_some_and(|items| items.len() == 2);
        let mut messages = vec![listener.client.try_call(&["PING"])?];
        while !messages.last().is_some_and(is_pong) {
            messages.push(listener.client.read()?);
        }
        let pong = messages.pop();
        for message in &messages {
            self.note(LISTENER, Action::Read, Some(message.into()));
        }
        self.note(LISTENER, Action::Call(vec![b"PING".into()]), pong.as_ref().map(Pattern::from));
        Ok(())
    }

    fn inspect_data(&mut self) -> Result<()> {
        for database in DATABASES {
            self.inspect("SELECT", database.as_bytes(), "")?;
            let mut keys = strings(&self.inspect("KEYS", b"*", "")?);
            keys.sort();
            keys.iter().try_for_each(|key| self.inspect_key(key))?;
        }
        Ok(())
    }

    fn inspect_key(&mut self, key: &[u8]) -> Result<()> {
        self.inspect("PEXPIRETIME", key, "")?;
        match self.inspect("TYPE", key, "")?.as_str() {
            Some("list") => self.inspect("LRANGE", key, "0 -1"),
            Some("set") => self.inspect("SMEMBERS", key, ""),
            Some("zset") => self.inspect("ZRANGE", key, "0 -1 WITHSCORES"),
            Some("stream") => self.inspect("XINFO STREAM", key, "FULL COUNT 0"),
            Some("hash") => {
                self.inspect("HGETALL", key, "")?;
                let mut fields = strings(&self.inspect("HKEYS", key, "")?);
                fields.sort();
                let count = fields.len().to_string();
                let start = [b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()].map(<[u8]>::to_vec);
                self.call(INSPECTOR, start.into_iter().chain(fields).collect())
            }
            _ => self.inspect("GET", key, ""),
        }?;
        Ok(())
    }

    fn inspect(&mut self, before: &str, key: &[u8], after: &str) -> Result<Value> {
        let (before, after) = (split_words(before.as_bytes())?, split_words(after.as_bytes())?);
        self.call(INSPECTOR, [before, vec![key.to_vec()], after].concat())
    }

    fn call(&mut self, name: &'static str, args: Args) -> Result<Value> {
        self.connection(name)?.client.send(&args)?;
        self.note_reply(name, Action::Call(args.clone()), &args)
    }

    fn note_reply(&mut self, name: &'static str, action: Action, args: &Args) -> Result<Value> {
        let connection = self.connection(name)?;
        let reply = connection.client.read().with_context(|| command_line(args))?;
        let expected = connection.expectations.after(args, &reply, tolerate);
        self.note(name, action, Some(expected));
        Ok(reply)
    }

    /// A step's line is its index, which pipelining does not change.
    fn note(&mut self, name: &str, action: Action, expected: Option<Pattern>) {
        self.steps.push(Step { line: self.steps.len(), connection: name.into(), action, expected });
    }

    fn blocked(&self) -> Vec<&'static str> {
        let blocked = self.connections.iter().filter(|(_, it)| it.blocked_in.is_some());
        blocked.map(|(name, _)| *name).collect()
    }

    fn is_blocked(&mut self, name: &'static str) -> Result<bool> {
        let id = self.connection(name)?.id.to_string();
        // Redis has one thread, so after a round trip it has run whatever was sent before.
        self.observer.try_call(&["PING"])?;
        let line = self.observer.try_call(&["CLIENT", "LIST", "ID", &id])?;
        let line = String::from_utf8_lossy(line.as_bytes().unwrap_or_default());
        let flags = line.split(' ').find_map(|field| field.strip_prefix("flags="));
        Ok(flags.context("Redis lost a connection")?.contains('b'))
    }

    fn connection(&mut self, name: &'static str) -> Result<&mut Connection> {
        Ok(self.connections.entry(name).or_insert_with(|| {
            let mut client = self.redis.client();
            let id = client.integer("CLIENT ID");
            Connection { client, id, expectations: Expectations::default(), blocked_in: None }
        }))
    }
}

fn may_block(args: &Args) -> bool {
    ["BL", "BR", "BZ", "XREAD"].iter().any(|start| word(args, 0).starts_with(start))
}

fn strings(reply: &Value) -> Vec<Vec<u8>> {
    let items = reply.as_items().unwrap_or_default();
    items.iter().filter_map(Value::as_bytes).map(<[u8]>::to_vec).collect()
}
