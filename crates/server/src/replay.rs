//! Runs a stream of logged commands: an AOF's, or a primary's. Nothing is admitted or answered,
//! and no key counts as expired, since the stream says when each one goes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use keyspace::{Contended, Db, Hint};
use resp::Reply;
use smallvec::SmallVec;
use spec::{CommandId, Flags};
use topology::replication::LinkId;

use crate::client::Client;
use crate::connection::Connection;
use crate::dispatch::{Call, Locking};
use crate::shared::{Gates, Shared};
use crate::worker::Worker;

const MULTI: CommandId = spec::id("multi");
const EXEC: CommandId = spec::id("exec");
const ECHO: CommandId = spec::id("echo");
const REPLCONF: CommandId = spec::id("replconf");
const SELECT: CommandId = spec::id("select");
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
    /// The link to a primary, if that is where the commands come from.
    link: Option<LinkId>,
    is_asked_to_ack: bool,
    is_stopped: Option<Arc<AtomicBool>>,
}

#[derive(Default)]
struct Batch<'a> {
    args: Vec<&'a [u8]>,
    /// Each command, and where its arguments are.
    commands: Vec<(CommandId, std::ops::Range<usize>)>,
    /// Each unit is a command alone, or a transaction: where it ends among the commands, and its bytes.
    units: SmallVec<[(usize, &'a [u8]); BATCH]>,
}

impl Replayer {
    pub fn new(shared: &Arc<Shared>) -> io::Result<Self> {
        let mut worker = Worker::detached(shared.clone())?;
        worker.db.set_replaying(true);
        Ok(Self {
            conn: Connection::detached(),
            worker,
            reply: Reply::default(),
            link: None,
            is_asked_to_ack: false,
            is_stopped: None,
        })
    }

    /// Makes it a replica's: it adds to the log exactly the bytes that it runs, while the link lasts.
    pub fn relay(&mut self, link: LinkId, client: Arc<Client>) {
        (self.link, self.conn.client) = (Some(link), client);
        self.worker.stats = self.worker.shared.replication.applier_stats.clone();
        self.select(self.worker.shared.keyspace.log().selected().unwrap_or(0));
    }

    /// No command runs once this is set. Locking a shard afterwards waits out the last one there.
    pub fn stop_on(&mut self, is_stopped: Arc<AtomicBool>) {
        self.is_stopped = Some(is_stopped);
    }

    /// Whether a `REPLCONF GETACK` has been run since the last call.
    pub fn take_request_for_ack(&mut self) -> bool {
        std::mem::take(&mut self.is_asked_to_ack)
    }

    pub fn database(&self) -> u32 {
        self.conn.database
    }

    /// Keeps what is replayed out of the change log, which has had it already.
    pub fn mute_effects(&mut self) {
        self.worker.db.mute_effects(true);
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
            if !self.apply(&batch) {
                return Err(Damage { at: 0, problem: "the link is over".into() });
            }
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
        batch.args.clear();
        batch.commands.clear();
        batch.units.clear();
        let mut in_transaction = false;
        while batch.units.len() < BATCH {
            let (rest, first_arg) = (&input[progress.parsed..], batch.args.len());
            let Some(len) = storage::log_record(rest, &mut batch.args)? else { break };
            progress.parsed += len;
            rdb::wrapped::unwrap(&mut batch.args, first_arg);
            match self.identify(&batch.args[first_arg..])? {
                Some(MULTI) if in_transaction => return Err("a MULTI inside a transaction".into()),
                Some(EXEC) if !in_transaction => return Err("an EXEC without a MULTI".into()),
                Some(id @ (MULTI | EXEC)) => in_transaction = id == MULTI,
                Some(SELECT) if !self.has_database(batch.args[first_arg + 1]) => {
                    return Err("it selects a database past `databases`".into());
                }
                Some(id) => batch.commands.push((id, first_arg..batch.args.len())),
                None => {}
            }
            if !in_transaction {
                batch.units.push((batch.commands.len(), &input[progress.applied..progress.parsed]));
                progress.applied = progress.parsed;
            }
        }
        Ok(())
    }

    fn has_database(&self, number: &[u8]) -> bool {
        resp::parse_u64(number)
            .is_some_and(|number| number < self.worker.db.config().database_count() as u64)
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

    /// Says whether all of it could be run.
    fn apply(&mut self, batch: &Batch<'_>) -> bool {
        let Worker { db, shared, .. } = &mut self.worker;
        db.refresh();
        let mut hints = SmallVec::<[Hint; Db::MAX_HINTS]>::new();
        for (id, range) in batch.commands.iter().take(Db::MAX_HINTS) {
            shared.routes[*id].hints(&batch.args[range.clone()], false, |hint| hints.push(hint));
        }
        db.prefetch(hints.into_iter());
        let mut start = 0;
        self.worker.last_tick = self.worker.shared.ticker.now();
        for &(end, bytes) in &batch.units {
            let unit = &batch.commands[std::mem::replace(&mut start, end)..end];
            while self.lock(unit, &batch.args).is_err() || self.meets_reload() {
                self.worker.db.unlock();
                std::thread::sleep(Duration::from_micros(50));
                self.worker.db.renew_patience();
            }
            if self.link.is_some_and(|link| !self.worker.shared.replication.is_current(link))
                || self.is_stopped.as_ref().is_some_and(|is_stopped| is_stopped.load(SeqCst))
                || self.link.is_some() && !self.admits_echoes(unit, &batch.args)
            {
                self.worker.db.unlock();
                return false;
            }
            unit.iter().for_each(|(id, range)| self.run(*id, &batch.args[range.clone()]));
            if self.link.is_some() {
                self.worker.shared.keyspace.log().relay(bytes, self.conn.database);
            }
            self.worker.shared.settle(&mut self.worker.db);
        }
        true
    }

    #[inline(always)]
    fn admits_echoes(&self, unit: &[(CommandId, std::ops::Range<usize>)], args: &[&[u8]]) -> bool {
        let mut echoes = unit.iter().filter(|(id, _)| *id == ECHO);
        echoes
            .all(|(_, range)| crate::slots::admit_echo(&self.worker.shared, args[range.start + 1]))
    }

    /// A primary's commands wait while DEBUG RELOAD has the data.
    #[inline(always)]
    fn meets_reload(&self) -> bool {
        self.link.is_some() && self.worker.shared.gates().contains(Gates::LOADING)
    }

    #[inline(always)]
    fn run(&mut self, id: CommandId, args: &[&[u8]]) {
        let route = self.worker.shared.routes[id];
        self.is_asked_to_ack |= id == REPLCONF;
        // A log is no way to administer a server, and a file's messages were delivered long ago.
        if route.flags.contains(Flags::ADMIN) && !route.writes()
            || route.flags.contains(Flags::PUBSUB) && self.link.is_none()
        {
            return;
        }
        let outcome = Call::replaying(&mut self.worker, &mut self.conn).run_nested(
            &route,
            args,
            &mut self.reply,
        );
        self.reply.output.clear();
        // As in Redis, it goes on: a writable replica's own keys may be in the way.
        if let Err(message) = outcome
            && self.link.is_some()
        {
            let count =
                self.worker.shared.replication.stats.failed_commands.fetch_add(1, SeqCst) + 1;
            if count.is_power_of_two() {
                tracing::warn!(
                    "The primary's {} failed here, as {count} commands have: {}",
                    route.command.name,
                    message.escape_ascii()
                );
            }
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
            // Even a PING holds some shard, so that a change of role finds the offset at rest.
            _ => crate::dispatch::lock_for_all(db, commands, std::iter::once(&b""[..])),
        }
    }
}
