//! What a server with one thread would do with three counters and two lists.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use resp::Value;

const COUNTERS: usize = 3;
const LISTS: usize = 2;

/// The loops give other workers time to get in between two calls, if they can.
const SWAP: &str = "local one, other = redis.call('INCRBY', KEYS[1], 0), redis.call('INCRBY', KEYS[2], 0) \
                    redis.call('SET', KEYS[1], other) for _ = 1, 500 do end \
                    redis.call('SET', KEYS[2], one) return one";
/// It declares no key, so it locks shards as it meets them.
const SURVEY: &str = "local found = {} \
                      for i = 0, 2 do found[#found + 1] = redis.call('GET', 'n' .. i) \
                      for _ = 1, 200 do end end \
                      for i = 0, 1 do found[#found + 1] = redis.call('LLEN', 'list' .. i) end \
                      return found";

/// A `usize` names a counter or a list.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    Get(usize),
    Set(usize, i64),
    Increment(usize),
    GetAll,
    SetTwo(usize, usize, i64),
    DeleteTwo(usize, usize),
    RenameIfFree(usize, usize),
    SwapInScript(usize, usize),
    SurveyInScript,
    CountKeys,
    Push(usize, i64),
    Move(usize),
    BlockingMove(usize),
    /// From this list, or else the other.
    BlockingPop(usize),
}

#[derive(Clone, Debug)]
pub enum Request {
    Alone(Command),
    Watch(usize),
    Transaction(Vec<Command>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    counters: [Option<i64>; COUNTERS],
    lists: [VecDeque<i64>; LISTS],
    /// By client and counter: whether that has changed since the client watched it.
    watches: BTreeMap<(usize, usize), bool>,
}

impl Command {
    fn random(rng: &mut Rng) -> Self {
        let (one, list, value) = (rng.usize(..COUNTERS), rng.usize(..LISTS), rng.i64(0..1 << 40));
        let other = (one + rng.usize(1..COUNTERS)) % COUNTERS;
        match rng.u8(..16) {
            0 => Self::Get(one),
            1 => Self::Set(one, value),
            2 => Self::Increment(one),
            3 => Self::GetAll,
            4 => Self::SetTwo(one, other, value),
            5 => Self::DeleteTwo(one, other),
            6 => Self::RenameIfFree(one, other),
            7 => Self::SwapInScript(one, other),
            8 => Self::SurveyInScript,
            9 => Self::CountKeys,
            10 | 11 => Self::Push(list, value),
            12 => Self::Move(list),
            13 => Self::BlockingMove(list),
            _ => Self::BlockingPop(list),
        }
    }

    fn line(self) -> String {
        match self {
            Self::Get(key) => format!("GET n{key}"),
            Self::Set(key, value) => format!("SET n{key} {value}"),
            Self::Increment(key) => format!("INCR n{key}"),
            Self::GetAll => "MGET n0 n1 n2".into(),
            Self::SetTwo(one, other, value) => format!("MSET n{one} {value} n{other} {value}"),
            Self::DeleteTwo(one, other) => format!("DEL n{one} n{other}"),
            Self::RenameIfFree(from, to) => format!("RENAMENX n{from} n{to}"),
            Self::SwapInScript(one, other) => format!("EVAL \"{SWAP}\" 2 n{one} n{other}"),
            Self::SurveyInScript => format!("EVAL \"{SURVEY}\" 0"),
            Self::CountKeys => "DBSIZE".into(),
            Self::Push(list, value) => format!("RPUSH list{list} {value}"),
            Self::Move(from) => format!("LMOVE list{from} list{} LEFT RIGHT", 1 - from),
            Self::BlockingMove(from) => {
                format!("BLMOVE list{from} list{} LEFT RIGHT 0.002", 1 - from)
            }
            Self::BlockingPop(first) => format!("BLPOP list{first} list{} 0.002", 1 - first),
        }
    }
}

impl Request {
    pub fn random(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0 => Self::Watch(rng.usize(..COUNTERS)),
            1 | 2 => Self::Transaction((0..rng.u8(1..4)).map(|_| Command::random(rng)).collect()),
            _ => Self::Alone(Command::random(rng)),
        }
    }

    /// The reply to the last is the request's.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Alone(command) => vec![command.line()],
            Self::Watch(key) => vec![format!("WATCH n{key}")],
            Self::Transaction(commands) => {
                let queued = commands.iter().map(|command| command.line());
                ["MULTI".into()].into_iter().chain(queued).chain(["EXEC".into()]).collect()
            }
        }
    }
}

pub fn ok() -> Value {
    Value::Simple("OK".into())
}

pub fn text(value: Option<impl ToString>) -> Value {
    value.map_or(Value::NullBulk, |value| Value::Bulk(value.to_string().into()))
}

impl State {
    /// Runs the request, and says whether that gives this reply.
    pub fn explains(&mut self, client: usize, request: &Request, reply: &Value) -> bool {
        match request {
            Request::Alone(command) => self.gives(*command, true, reply),
            Request::Watch(key) => {
                self.watches.entry((client, *key)).or_insert(false);
                *reply == ok()
            }
            Request::Transaction(commands) => {
                let own = self.watches.extract_if(.., |(watcher, _), _| *watcher == client);
                let is_spoilt = own.filter(|(_, has_changed)| *has_changed).count() > 0;
                match reply {
                    Value::Array(replies) if !is_spoilt && replies.len() == commands.len() => {
                        let mut all = commands.iter().zip(replies);
                        all.all(|(command, reply)| self.gives(*command, false, reply))
                    }
                    _ => is_spoilt && *reply == Value::NullArray,
                }
            }
        }
    }

    fn gives(&mut self, command: Command, may_block: bool, reply: &Value) -> bool {
        // One that has waited takes from the list that was pushed to first, even if the same
        // transaction then pushed to the other.
        let named =
            reply.as_items().and_then(|items| items.first()?.as_str()?.strip_prefix("list"));
        let command = match (command, named.and_then(|list| list.parse().ok())) {
            (Command::BlockingPop(_), Some(list)) if may_block => Command::BlockingPop(list),
            _ => command,
        };
        match (command, self.run(command)) {
            (Command::BlockingMove(_), Value::NullBulk) if may_block => *reply == Value::NullArray,
            (_, expected) => *reply == expected,
        }
    }

    fn run(&mut self, command: Command) -> Value {
        let count = |count: usize| Value::Integer(count as i64);
        match command {
            Command::Get(key) => text(self.counters[key]),
            Command::Set(key, value) => self.run(Command::SetTwo(key, key, value)),
            Command::Increment(key) => {
                let value = self.counters[key].unwrap_or(0) + 1;
                self.write(key, Some(value));
                Value::Integer(value)
            }
            Command::GetAll => Value::Array(self.counters.map(text).into()),
            Command::SetTwo(one, other, value) => {
                self.write(one, Some(value));
                self.write(other, Some(value));
                ok()
            }
            Command::DeleteTwo(one, other) => {
                count([one, other].into_iter().filter_map(|key| self.write(key, None)).count())
            }
            Command::RenameIfFree(from, to) => match (self.counters[from], self.counters[to]) {
                (None, _) => Value::Error("ERR no such key".into()),
                (_, Some(_)) => count(0),
                (value, None) => {
                    self.write(from, None);
                    self.write(to, value);
                    count(1)
                }
            },
            Command::SwapInScript(one, other) => {
                let [first, second] = [one, other].map(|key| self.counters[key].unwrap_or(0));
                self.write(one, Some(second));
                self.write(other, Some(first));
                Value::Integer(first)
            }
            Command::SurveyInScript => {
                let lengths = self.lists.iter().map(|list| count(list.len()));
                Value::Array(self.counters.map(text).into_iter().chain(lengths).collect())
            }
            Command::CountKeys => {
                let lists = self.lists.iter().filter(|list| !list.is_empty());
                count(self.counters.iter().flatten().count() + lists.count())
            }
            Command::Push(list, value) => {
                self.lists[list].push_back(value);
                count(self.lists[list].len())
            }
            Command::Move(from) | Command::BlockingMove(from) => {
                let moved = self.lists[from].pop_front();
                self.lists[1 - from].extend(moved);
                text(moved)
            }
            Command::BlockingPop(first) => {
                let pop = |list: usize| Some((list, self.lists[list].pop_front()?));
                [first, 1 - first].into_iter().find_map(pop).map_or(
                    Value::NullArray,
                    |(list, it)| {
                        Value::Array(vec![text(Some(format!("list{list}"))), text(Some(it))])
                    },
                )
            }
        }
    }

    /// Returns the old value.
    fn write(&mut self, key: usize, value: Option<i64>) -> Option<i64> {
        let old = std::mem::replace(&mut self.counters[key], value);
        for ((_, watched), has_changed) in &mut self.watches {
            *has_changed |= *watched == key && old.or(value).is_some();
        }
        old
    }
}
