//! Plays a plan on Redis, and writes down what happened as a transcript.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use resp::{Value, split_words};
use testkit::transcript::{Action, Args, Case, Expectations, Pattern, Step, command_line};
use testkit::{Client, Peer, ServerProcess};

use crate::plan::{Command, Plan};
use crate::tolerance::{CACHE_ID, has, tolerate, tolerate_invalidations, word};

const LISTENER: &str = "listener";
const CACHE: &str = "cache";
/// The connections that only hear what other connections' commands cause.
pub const LISTENERS: [&str; 2] = [LISTENER, CACHE];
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
    let (connections, steps, payload) = Default::default();
    let mentions = |word| plan.commands.iter().any(|command| has(&command.args, word));
    let (observer, broadcasts) = (redis.client(), mentions("BCAST"));
    let mut oracle = Oracle { observer, redis, connections, steps, payload, broadcasts };
    if mentions(CACHE_ID) {
        oracle.open_cache(plan.caches_in_resp3)?;
    }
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
    /// What DUMP last gave.
    payload: Vec<u8>,
    /// Some command of the plan tracks keys in BCAST mode.
    broadcasts: bool,
}

struct Connection {
    client: Client,
    id: i64,
    expectations: Expectations,
    blocked_in: Option<Args>,
    is_in_transaction: bool,
    has_logged_in: bool,
    has_tracked: bool,
    has_stopped_tracking: bool,
}

impl Connection {
    fn may_send(&self, args: &Args) -> bool {
        let is_odd = match &*word(args, 0) {
            // Redis leaves a failed AUTH out of EXEC's reply, which then never ends.
            "AUTH" => self.is_in_transaction,
            // Redis does not check the keys of the commands that follow it in a transaction again.
            "ACL" if has(args, "SETUSER") => self.is_in_transaction,
            // With a bad count of keys, the two differ in which error a restricted user gets.
            "EVAL" | "EVAL_RO" if self.has_logged_in => {
                !word(args, 2).parse::<usize>().is_ok_and(|keys| keys < args.len() - 2)
            }
            // Redis still remembers what the connection read before it stopped.
            _ => self.has_stopped_tracking && has(args, CACHE_ID),
        };
        self.blocked_in.is_none() && !is_odd
    }

    fn note_answered(&mut self, args: &Args, reply: &Value) {
        let (name, is_refused) = (word(args, 0), matches!(reply, Value::Error(_)));
        if ["MULTI", "EXEC", "DISCARD", "RESET"].contains(&&*name) && !is_refused {
            self.is_in_transaction = name == "MULTI";
        }
        let stops = name == "RESET" || name == "CLIENT" && has(args, "OFF");
        self.has_stopped_tracking |= self.has_tracked && stops;
        self.has_logged_in |= name == "AUTH" && !is_refused;
        self.has_tracked |= has(args, CACHE_ID);
    }
}

impl Oracle {
    fn play(&mut self, Command { connection: name, args }: &Command) -> Result<()> {
        // Redis wakes nobody when a stored result replaces a value of another type, or when a group
        // is moved back. larder may.
        let supplies =
            |arg: &Vec<u8>| arg.ends_with(b"STORE") || arg == b"STOREDIST" || arg == b"SETID";
        let could_strand = args.iter().any(supplies) && !self.blocked().is_empty();
        // Redis joins the broadcasts for a write and for the waiter that it serves.
        let could_repeat = self.broadcasts && may_block(args);
        // Redis serves the keys that a swap brings in the order of its hash table.
        let could_reorder = has(args, "SWAPDB") && self.blocked().len() > 1;
        let with_payload = |arg: &Vec<u8>| match arg.strip_prefix(b"PAYLOAD") {
            Some(rest) => [&self.payload, rest].concat(),
            None => arg.clone(),
        };
        let args = &Args::from_iter(args.iter().map(with_payload));
        let cache_id = self.connections.get(CACHE).map_or(0, |cache| cache.id).to_string();
        let with_id = |arg| if arg == CACHE_ID.as_bytes() { cache_id.as_bytes() } else { arg };
        let connection = self.connection(name)?;
        if could_strand || could_repeat || could_reorder || !connection.may_send(args) {
            return Ok(());
        }
        connection.client.send(&Vec::from_iter(args.iter().map(Vec::as_slice).map(with_id)))?;
        if may_block(args) && self.is_blocked(name)? {
            self.connection(name)?.blocked_in = Some(args.clone());
            self.note(name, Action::Send(args.clone()), None);
            let blocked = self.blocked().len();
            self.note("", Action::AwaitBlocked(blocked as u64), None);
        } else {
            let reply = self.note_reply(name, Action::Call(args.clone()), args)?;
            // A transcript would read `${` as a variable.
            if let ("DUMP", Value::Bulk(payload)) = (&*word(args, 0), reply)
                && !payload.windows(2).any(|pair| pair == b"${")
            {
                self.payload = payload;
            }
        }
        self.collect_wakeups()?;
        LISTENERS.into_iter().try_for_each(|name| self.collect_messages(name))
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

    /// Whatever reaches a listener before the answer to a PING was caused by the last command.
    /// The transcript has a PING after those messages too, to catch any more that larder sends.
    fn collect_messages(&mut self, name: &'static str) -> Result<()> {
        let Some(listener) = self.connections.get_mut(name) else { return Ok(()) };
        let is_message = |reply: &Value| match reply {
            Value::Array(items) => items.len() > 2,
            reply => matches!(reply, Value::Push(_)),
        };
        let mut messages = vec![listener.client.try_call(&["PING"])?];
        while messages.last().is_some_and(is_message) {
            messages.push(listener.client.read()?);
        }
        let pong = messages.pop();
        let messages = Vec::from_iter(messages.iter().map(Pattern::from));
        for message in if name == CACHE { tolerate_invalidations(messages) } else { messages } {
            self.note(name, Action::Read, Some(message));
        }
        self.note(name, Action::Call(vec![b"PING".into()]), pong.as_ref().map(Pattern::from));
        Ok(())
    }

    /// Opens the connection that invalidations are redirected to.
    fn open_cache(&mut self, speaks_resp3: bool) -> Result<()> {
        self.connection(CACHE)?;
        let id = Some(Pattern::Variable(CACHE.into()));
        self.note(CACHE, Action::Call(split_words(b"CLIENT ID")?), id);
        let opening = if speaks_resp3 { "HELLO 3" } else { "SUBSCRIBE __redis__:invalidate" };
        self.call(CACHE, split_words(opening.as_bytes())?).map(drop)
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
        connection.note_answered(args, &reply);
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
            Connection {
                client,
                id,
                expectations: Expectations::default(),
                blocked_in: None,
                is_in_transaction: false,
                has_logged_in: false,
                has_tracked: false,
                has_stopped_tracking: false,
            }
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
