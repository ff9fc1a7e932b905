//! Runs a stream of logged commands: an AOF's, or a primary's. Nothing is admitted or answered,
//! and no key counts as expired, since the stream says when each one goes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use keyspace::{Contended, Db, Hint};
use resp::{Limits, Parsed, Reply, RequestParser};
use smallvec::SmallVec;
use spec::CommandId;

use crate::connection::Connection;
use crate::dispatch::{Call, Context, Locking};
use crate::shared::Shared;
use crate::worker::Worker;

const MULTI: CommandId = spec::id("multi");
const EXEC: CommandId = spec::id("exec");
const BATCH: usize = 16;

/// Bytes that are not a command that larder can run.
#[derive(Debug)]
pub struct Damage {
    /// Where the command, or the transaction around it, begins.
    pub at: usize,
    pub problem: String,
}

/// How far a call to [`Replayer::feed`] came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// All before this has been run.
    pub applied: usize,
    /// Where the unfinished command begins. Between the two lies the start of a transaction.
    pub parsed: usize,
}

pub struct Replayer {
    worker: Worker,
    conn: Box<Connection>,
    reply: Reply,
}

#[derive(Default)]
struct Batch<'a> {
    args: Vec<&'a [u8]>,
    /// Each command, and where its arguments are.
    commands: Vec<(CommandId, std::ops::Range<usize>)>,
    /// Where among the commands each unit ends: a command alone, or a transaction.
    units: SmallVec<[usize; BATCH]>,
}

impl Replayer {
    pub fn new(shared: &Arc<Shared>) -> io::Result<Self> {
        let mut worker = Worker::detached(shared.clone())?;
        worker.db.set_replaying(true);
        Ok(Self { conn: Connection::detached(), worker, reply: Reply::default() })
    }

    /// Each file starts in database 0.
    pub fn select(&mut self, database: u32) {
        self.conn.database = database;
        self.worker.db.select(database);
    }

    /// Runs the whole commands and transactions at the start of `input`. The rest must be given
    /// again, with more.
    pub fn feed(&mut self, input: &[u8]) -> Result<Progress, Damage> {
        let (mut batch, mut progress) = (Batch::default(), Progress::default());
        loop {
            let parsed = self.parse(input, &mut progress, &mut batch);
            self.apply(&batch);
            if parsed.is_err() || batch.units.len() < BATCH {
                return parsed
                    .map(|()| progress)
                    .map_err(|problem| Damage { at: progress.applied, problem });
            }
        }
    }

    fn parse<'a>(
        &self,
        input: &'a [u8],
        progress: &mut Progress,
        batch: &mut Batch<'a>,
    ) -> Result<(), String> {
        let limits = Limits { max_bulk_len: usize::MAX >> 2, authenticated: true };
        batch.args.clear();
        batch.commands.clear();
        batch.units.clear();
        let mut in_transaction = false;
        while batch.units.len() < BATCH {
            let (rest, first_arg) = (&input[progress.parsed..], batch.args.len());
            progress.parsed += match rest.first() {
                None => break,
                // An annotation, such as a timestamp.
                Some(b'#') => match memchr::memchr(b'\n', rest) {
                    Some(end) => end + 1,
                    None => break,
                },
                Some(b'*') => match RequestParser::default().parse(rest, limits, &mut batch.args) {
                    Ok(Parsed::Array { len }) if rest[..len].ends_with(b"\r\n") => len,
                    Ok(Parsed::Incomplete) => break,
                    Ok(_) => return Err("a command does not end where its lengths say".into()),
                    Err(error) => return Err(error.to_string()),
                },
                Some(byte) => return Err(format!("expected '*', found '{}'", byte.escape_ascii())),
            };
            match self.identify(&batch.args[first_arg..])? {
                Some(MULTI) if in_transaction => return Err("a MULTI inside a transaction".into()),
                Some(EXEC) if !in_transaction => return Err("an EXEC without a MULTI".into()),
                Some(id @ (MULTI | EXEC)) => in_transaction = id == MULTI,
                Some(id) => batch.commands.push((id, first_arg..batch.args.len())),
                None => {}
            }
            if !in_transaction {
                batch.units.push(batch.commands.len());
                progress.applied = progress.parsed;
            }
        }
        Ok(())
    }

    /// Logs use the commands' own names, whatever `rename-command` says.
    fn identify(&self, args: &[&[u8]]) -> Result<Option<CommandId>, String> {
        let Some(name) = args.first() else { return Ok(None) };
        let routes = &self.worker.shared.routes;
        let id = spec::resolve(args)
            .ok()
            .filter(|&id| routes.is_implemented(id))
            .or_else(|| routes.find(args));
        let shown = || name[..name.len().min(64)].escape_ascii();
        match id {
            Some(id) if id.command().accepts(args.len()) => Ok(Some(id)),
            Some(_) => Err(format!("'{}' has the wrong number of arguments", shown())),
            None => Err(format!("larder has no command '{}'", shown())),
        }
    }

    fn apply(&mut self, batch: &Batch<'_>) {
        let Worker { db, shared, .. } = &mut self.worker;
        db.refresh();
        let mut hints = SmallVec::<[Hint; Db::MAX_HINTS]>::new();
        for (id, range) in batch.commands.iter().take(Db::MAX_HINTS) {
            shared.routes[*id].hints(&batch.args[range.clone()], |hint| hints.push(hint));
        }
        db.prefetch(&hints);
        let mut start = 0;
        for &end in &batch.units {
            let unit = &batch.commands[std::mem::replace(&mut start, end)..end];
            while self.lock(unit, &batch.args).is_err() {
                std::thread::sleep(Duration::from_micros(50));
                self.worker.db.renew_patience();
            }
            self.worker.last_tick = self.worker.shared.ticker.now();
            let mut call = Call::new(&mut self.worker, &mut self.conn);
            call.context = Context::Transaction;
            for (id, range) in unit {
                let route = call.shared().routes[*id];
                // As in Redis, a command that fails here failed where it first ran too.
                _ = call.run_nested(&route, &batch.args[range.clone()], &mut self.reply);
                self.reply.output.clear();
            }
            self.worker.shared.settle(&mut self.worker.db);
        }
    }

    fn lock(
        &mut self,
        unit: &[(CommandId, std::ops::Range<usize>)],
        args: &[&[u8]],
    ) -> Result<(), Contended> {
        let Worker { db, shared, .. } = &mut self.worker;
        let commands = unit.iter().map(|(id, range)| (&shared.routes[*id], &args[range.clone()]));
        match commands.clone().next() {
            Some((route, args))
                if unit.len() == 1
                    && let Locking::Key(index) = route.locking =>
            {
                db.lock_key(args[usize::from(index)], true)
            }
            _ => crate::dispatch::lock_for_all(db, commands, std::iter::empty()),
        }
    }
}
