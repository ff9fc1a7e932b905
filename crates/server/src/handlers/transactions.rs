//! MULTI, EXEC and WATCH. EXEC locks the shards of all its commands and watched keys at once.

use std::ops::Range;
use std::sync::Arc;

use commands::{Args, CommandError, Outcome};
use keyspace::{Db, Watch};
use resp::Reply;
use smallvec::SmallVec;
use spec::{CommandId, Flags, id};

use crate::connection::{Connection, Modes};
use crate::dispatch::{Binding, Call, Context, Route, bind, lock_for_all};
use crate::replication::READ_ONLY;
use crate::shared::Gates;
use crate::shared::Shared;
use crate::slots::{Query, is_redirect};
use crate::worker::Worker;

pub const HANDLERS: &[Binding] = &[
    bind("discard", discard),
    bind("exec", exec),
    bind("multi", multi),
    bind("unwatch", unwatch),
    bind("watch", watch),
];

const EXEC: CommandId = id("exec");
const NEVER_QUEUED: [CommandId; 6] =
    [EXEC, id("discard"), id("multi"), id("watch"), id("quit"), id("reset")];

/// Queued commands, in three flat lists so that queueing seldom allocates.
#[derive(Default)]
pub struct Transaction {
    /// Each command, and where its arguments end.
    commands: Vec<(CommandId, usize)>,
    args: Vec<Range<usize>>,
    text: Vec<u8>,
    /// Those of all its commands together.
    flags: Option<Flags>,
    /// A command was refused while queueing, so EXEC will be too.
    spoiled: bool,
    pub bytes: usize,
}

impl Transaction {
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    fn query(&self, shared: &Shared) -> Query<'_> {
        let args: SmallVec<[&[u8]; 32]> =
            self.args.iter().map(|range| &self.text[range.clone()]).collect();
        let (mut query, mut start) = (Query::default(), 0);
        for &(id, end) in &self.commands {
            query.add(&shared.routes[id], &args[std::mem::replace(&mut start, end)..end]);
        }
        query
    }

    fn each<'a>(
        &'a self,
        args: &'a [&'a [u8]],
    ) -> impl Iterator<Item = (CommandId, &'a [&'a [u8]])> {
        let mut start = 0;
        self.commands
            .iter()
            .map(move |&(id, end)| (id, &args[std::mem::replace(&mut start, end)..end]))
    }
}

pub struct Watching {
    watch: Arc<Watch>,
    keys: foldhash::HashSet<(u32, Vec<u8>)>,
    pub bytes: usize,
}

impl Watching {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    fn key_names(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|(_, key)| key.as_slice())
    }

    /// The keys' shards must be locked.
    fn withdraw(&self, db: &mut Db) {
        self.keys.iter().for_each(|(database, key)| db.unwatch(*database, key, &self.watch));
    }
}

pub fn is_queued(route: &Route) -> bool {
    NEVER_QUEUED.iter().all(|id| *id != route.id)
}

/// The flags by which a command is admitted. EXEC has those of everything that it will run.
pub fn effective_flags(conn: &Connection, route: &Route) -> Flags {
    let queued =
        conn.transaction.as_ref().filter(|_| route.id == EXEC).and_then(|queued| queued.flags);
    queued.map_or(route.flags, |flags| flags | route.flags)
}

/// Whether this is an EXEC, and some command that it will run lacks the flag.
pub fn lacks(conn: &Connection, route: &Route, flag: Flags) -> bool {
    let mut queued =
        conn.transaction.iter().filter(|_| route.id == EXEC).flat_map(|queued| &queued.commands);
    queued.any(|(id, _)| !id.command().flags.contains(flag))
}

/// What an EXEC is routed by.
pub fn queued_query<'a>(shared: &Shared, conn: &'a Connection, route: &Route) -> Option<Query<'a>> {
    let queued = conn.transaction.as_ref().filter(|queued| route.id == EXEC && !queued.spoiled)?;
    Some(queued.query(shared))
}

/// Queues the command, unless it is one that steers the transaction.
pub fn queue(call: &mut Call, route: &Route, args: &[&[u8]], reply: &mut Reply) -> bool {
    let Some(queued) = call.conn.transaction.as_mut().filter(|_| is_queued(route)) else {
        return false;
    };
    if !queued.spoiled {
        for arg in args {
            queued.args.push(queued.text.len()..queued.text.len() + arg.len());
            queued.text.extend_from_slice(arg);
        }
        queued.commands.push((route.id, queued.args.len()));
        queued.flags = Some(queued.flags.map_or(route.flags, |flags| flags | route.flags));
        queued.bytes = queued.text.len() + size_of_val(&*queued.args);
    }
    reply.raw(b"+QUEUED\r\n");
    true
}

/// Answers a command that was not admitted. That spoils a transaction, or, if it is EXEC, ends it.
pub fn reject(call: &mut Call, route: Option<&Route>, message: &[u8], reply: &mut Reply) {
    if route.is_some_and(|route| route.id == EXEC) {
        call.worker.end_transaction(call.conn);
        if is_redirect(message) {
            call.refuse(message, reply);
            return;
        }
        let reason = message.strip_prefix(b"ERR ").unwrap_or(message);
        call.refuse(&[b"EXECABORT Transaction discarded because of: ", reason].concat(), reply);
        return;
    }
    if let Some(queued) = &mut call.conn.transaction {
        queued.spoiled = true;
    }
    call.refuse(message, reply);
}

impl Worker {
    pub fn end_transaction(&mut self, conn: &mut Connection) {
        conn.modes.remove(Modes::IN_MULTI);
        self.keep_transaction(conn.transaction.take());
        self.unwatch(conn);
    }

    /// Keeps a small transaction's lists for the next one.
    fn keep_transaction(&mut self, ended: Option<Box<Transaction>>) {
        if let Some(mut spare) = ended.filter(|ended| ended.bytes < 64 * 1024) {
            spare.commands.clear();
            spare.args.clear();
            spare.text.clear();
            (spare.flags, spare.spoiled, spare.bytes) = (None, false, 0);
            self.spare_transaction = Some(spare);
        }
    }

    pub fn unwatch(&mut self, conn: &mut Connection) {
        let Some(watching) = conn.watching.take() else { return };
        self.when_unlocked(move |db| {
            let locked = db.lock_keys(watching.key_names(), false).is_ok();
            if locked {
                watching.withdraw(db);
                db.unlock();
            }
            locked
        });
    }
}

fn multi(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    if call.conn.transaction.is_some() {
        return Err(CommandError::fixed("ERR MULTI calls can not be nested"));
    }
    call.conn.transaction = Some(call.worker.spare_transaction.take().unwrap_or_default());
    call.conn.modes.insert(Modes::IN_MULTI);
    Ok(reply.ok())
}

fn discard(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.conn.transaction.as_ref().ok_or(CommandError::fixed("ERR DISCARD without MULTI"))?;
    call.worker.end_transaction(call.conn);
    Ok(reply.ok())
}

fn watch(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    if call.conn.transaction.is_some() {
        return Err(CommandError::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    let new = || Box::new(Watching { watch: Arc::default(), keys: Default::default(), bytes: 0 });
    let watching = call.conn.watching.get_or_insert_with(new);
    for key in args.rest() {
        if watching.keys.insert((call.conn.database, key.to_vec())) {
            watching.bytes += size_of::<(u32, Vec<u8>)>() + key.len();
            call.worker.db.watch(key, &watching.watch);
        }
    }
    Ok(reply.ok())
}

fn unwatch(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.worker.unwatch(call.conn);
    Ok(reply.ok())
}

fn exec(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let Some(queued) = call.conn.transaction.take() else {
        return Err(CommandError::fixed("ERR EXEC without MULTI"));
    };
    if queued.spoiled {
        call.worker.end_transaction(call.conn);
        return Err(CommandError::fixed(
            "EXECABORT Transaction discarded because of previous errors.",
        ));
    }
    let outcome = run_queued(call, &queued, reply);
    match outcome {
        Err(CommandError::Retry) => call.conn.transaction = Some(queued),
        _ => call.worker.keep_transaction(Some(queued)),
    }
    outcome
}

fn run_queued(call: &mut Call, queued: &Transaction, reply: &mut Reply) -> Outcome {
    let mut args = SmallVec::<[&[u8]; 32]>::new();
    queued.args.iter().for_each(|range| args.push(&queued.text[range.clone()]));
    lock(call, queued, &args)?;
    if call.gates_have_moved() {
        return Err(CommandError::Retry);
    }
    if call.worker.view.is_some() {
        let routed = call.check_query(&queued.query(call.shared()));
        if let Err(CommandError::Refused(_)) = routed {
            call.worker.end_transaction(call.conn);
        }
        routed?;
    }
    call.conn.modes.remove(Modes::IN_MULTI);
    if let Some(watching) = call.conn.watching.take() {
        let db = call.db();
        for (database, key) in &watching.keys {
            db.in_database(*database, |db| db.expire_if_due(key));
        }
        watching.withdraw(db);
        if watching.watch.is_broken() {
            return Ok(reply.null_array());
        }
    }
    let replied = reply.array(queued.len());
    call.context = Context::Transaction;
    for (id, args) in queued.each(&args) {
        let route = call.shared().routes.get(id);
        // An earlier command may have made this a replica.
        if route.writes()
            && call.shared().gates().contains(Gates::READ_ONLY)
            && let CommandError::Refused(message) = READ_ONLY
        {
            call.refuse(&message, reply);
            continue;
        }
        let allowed = call.check_nested(route, args);
        if let Err(message) = allowed.and_then(|()| call.run_nested(route, args, reply)) {
            call.refuse(&message, reply);
        }
    }
    call.context = Context::Alone;
    Ok(replied)
}

fn lock(call: &mut Call, queued: &Transaction, args: &[&[u8]]) -> Result<(), keyspace::Contended> {
    let Worker { db, shared, .. } = &mut *call.worker;
    let watched = call.conn.watching.iter().flat_map(|watching| watching.key_names());
    lock_for_all(db, queued.each(args).map(|(id, args)| (&shared.routes[id], args)), watched)
}
