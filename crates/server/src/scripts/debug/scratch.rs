//! A private keyspace for a script whose changes are to be thrown away. Each key is copied into it
//! when the script first names it.

use collections::Entry;
use commands::{Args, CommandError};
use foldhash::HashSet;
use keyspace::{Db, Flush, Hooks, Keyspace};
use rdb::payload::{self, Payload};
use resp::{Reply, parse_i64};
use spec::Flags;

use crate::dispatch::{Handler, Route};
use crate::handlers::databases::flush_mode;
use crate::worker::Worker;

/// The largest database that is copied whole. Other clients wait while its entries are gathered.
const MAX_WHOLE_KEYS: usize = 10_000;

pub struct Scratch {
    /// The real keyspace, which is only read, and never stays locked.
    live: Box<Db>,
    /// Keys that are not to be copied again, and their databases.
    named: HashSet<(u32, Vec<u8>)>,
    /// The same for all keys of these databases.
    complete: HashSet<u32>,
    is_all_flushed: bool,
}

impl Scratch {
    /// Puts an empty keyspace, with its token taken, in the place of the real one.
    pub fn take_over(db: &mut Box<Db>) -> Self {
        let keyspace = Keyspace::new(db.config().clone(), db.keyspace().clock().clone());
        keyspace.set_hooks(Hooks::EVENTS, false);
        let live = std::mem::replace(db, Db::new(keyspace));
        db.wait_to_roam();
        Self {
            live,
            named: HashSet::default(),
            complete: HashSet::default(),
            is_all_flushed: false,
        }
    }

    /// Copies what the command will look at, or refuses one that would reach past the copies.
    pub fn prepare(
        &mut self,
        worker: &mut Worker,
        route: &Route,
        args: &[&[u8]],
    ) -> Result<(), Vec<u8>> {
        let (name, database) = (route.command.name, worker.db.database());
        let is_pattern = |word: &&[u8]| word.contains(&b'*');
        let mut keys = Vec::new();
        route.keys(args, |key| keys.push(key));
        match (name, route.handler) {
            ("echo" | "ping" | "select" | "time", _) => Ok(()),
            ("flushall" | "flushdb" | "publish" | "spublish", _) => Ok(()),
            ("dbsize" | "keys" | "randomkey" | "scan", _) => self.copy_all(worker, name),
            ("sort" | "sort_ro", _) if args[2..].iter().any(is_pattern) => {
                self.copy_all(worker, name)
            }
            ("copy" | "move", _) => {
                let others = args[2..].iter().filter_map(|word| parse_i64(word)?.try_into().ok());
                let count = worker.db.config().database_count();
                let others = others.filter(|&other: &u32| (other as usize) < count);
                others.chain([database]).try_for_each(|each| self.copy(worker, each, &keys))
            }
            (_, Handler::Data(_)) if !route.flags.contains(Flags::ALL_SHARDS) => {
                self.copy(worker, database, &keys)
            }
            _ => Err(format!("ERR '{name}' can be debugged only with SCRIPT DEBUG SYNC").into()),
        }
    }

    /// Answers the commands whose own handlers would be felt outside the keyspace.
    pub fn imitate(
        &mut self,
        db: &mut Db,
        route: &Route,
        args: &[&[u8]],
        reply: &mut Reply,
    ) -> Option<Result<(), Vec<u8>>> {
        match route.command.name {
            "publish" | "spublish" => _ = reply.count(0),
            name @ ("flushall" | "flushdb") => {
                if let Err(CommandError::Refused(message)) = flush_mode(db, Args::new(args, 1)) {
                    return Some(Err(message.into_owned()));
                }
                self.is_all_flushed |= name == "flushall";
                self.complete.insert(db.database());
                db.flush(name == "flushall", Flush::Sync);
                reply.ok();
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    fn is_complete(&self, database: u32) -> bool {
        self.is_all_flushed || self.complete.contains(&database)
    }

    fn copy(&mut self, worker: &mut Worker, database: u32, keys: &[&[u8]]) -> Result<(), Vec<u8>> {
        let mut keys = keys.to_vec();
        keys.retain(|key| {
            !self.is_complete(database) && self.named.insert((database, key.to_vec()))
        });
        if keys.is_empty() {
            return Ok(());
        }
        self.live.select(database);
        self.live.wait_to_roam();
        let found = keys.iter().filter_map(|key| self.live.glance(key));
        let entries = found.map(Entry::share).collect();
        worker.shared.settle(&mut self.live);
        worker.db.in_database(database, |db| install(db, entries))
    }

    fn copy_all(&mut self, worker: &mut Worker, command: &str) -> Result<(), Vec<u8>> {
        let database = worker.db.database();
        if self.is_complete(database) {
            return Ok(());
        }
        self.live.select(database);
        self.live.wait_to_roam();
        let is_new = |entry: &&Entry| !self.named.contains(&(database, entry.key().to_vec()));
        let entries = (self.live.key_count() <= MAX_WHOLE_KEYS)
            .then(|| self.live.entries().filter(is_new).map(Entry::share).collect());
        worker.shared.settle(&mut self.live);
        let entries = entries.ok_or_else(|| {
            format!(
                "ERR On more than {MAX_WHOLE_KEYS} keys, '{command}' can be debugged only with \
                 SCRIPT DEBUG SYNC"
            )
        })?;
        self.complete.insert(database);
        install(&mut worker.db, entries)
    }
}

/// By way of a payload, so that a copy shares nothing with the real value, not even its tags.
fn install(db: &mut Db, entries: Vec<Entry>) -> Result<(), Vec<u8>> {
    for entry in entries {
        let dumped = payload::dump(&entry, db.config());
        let copy = Payload::open(&dumped)
            .ok()
            .and_then(|payload| payload.entry(entry.key(), entry.deadline(), db.config()).ok());
        db.put(copy.ok_or(*b"ERR The key cannot be copied for the debugger")?, None);
    }
    Ok(())
}
