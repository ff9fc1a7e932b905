//! Commands that wait for a key.
//!
//! Whoever changes the key runs the waiting command again before unlocking, so no other command
//! can come between a push and the pop that it serves. The reply goes to the waiter's worker by mail.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use collections::Kind;
use commands::{Args, Block, CommandError};
use keyspace::{Db, Waiter};
use parking_lot::Mutex;
use resp::Reply;

use crate::client::Client;
use crate::connection::{Connection, State};
use crate::dispatch::{Call, Handler, Route};
use crate::shared::Shared;
use crate::worker::Worker;

pub struct Blocked {
    waiter: Arc<Waiter>,
    route: Route,
    deadline: Option<i64>,
    retry_at: Option<i64>,
}

impl Blocked {
    fn alarm(&self) -> Option<i64> {
        self.deadline.into_iter().chain(self.retry_at).min()
    }
}

/// What a waiter's keys hold of it, beside its arguments.
struct Owner {
    client: Arc<Client>,
    route: Route,
}

impl Call<'_> {
    /// The command's shards are still locked.
    pub fn block(&mut self, route: &Route, args: &[&[u8]], block: Block) {
        let Block { mut keys, kind, timeout, needs_key, retry_at, takes_turns, .. } = block;
        keys.sort_unstable();
        keys.dedup();
        let mut key_count = 0;
        route.keys(args, |_| key_count += 1);
        let waiter = Arc::new(Waiter {
            args: block.args.unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect()),
            database: self.conn.database,
            keys,
            kind,
            needs_key,
            takes_turns,
            since: self.worker.db.now(),
            roams: key_count > 1,
            protocol: self.conn.protocol,
            owner: Arc::new(Owner { client: self.conn.client.clone(), route: *route }),
            waiting: Mutex::new(true),
        });
        self.db().add_waiter(&waiter);
        self.conn.client.profile.lock().waiter = Arc::downgrade(&waiter);
        self.shared().blocked_clients.fetch_add(1, Relaxed);
        let blocked = Blocked { waiter, route: *route, deadline: timeout.0, retry_at };
        self.worker.alarms.extend(blocked.alarm().map(|at| (at, self.conn.id.index())));
        self.conn.state = State::Blocked(Box::new(blocked));
    }
}

/// Serves the commands that are blocked on the keys that have just changed, longest waiting first.
pub fn serve_waiters(shared: &Shared, db: &mut Db) {
    let mut own_offset = None;
    // Serving one, such as BLMOVE, may make further keys ready.
    while let ready = db.take_ready_keys()
        && !ready.is_empty()
    {
        db.commit();
        own_offset = own_offset.or(db.take_logged_to());
        for (database, key) in ready {
            db.in_database(database, |db| {
                let mut from = 0;
                while let Some((place, waiter)) = db.next_waiter(&key, from) {
                    let is_served = serve(shared, db, &waiter);
                    // A lease or a lock that one waiter cannot have is not for those behind it.
                    if !is_served && waiter.kind == Kind::String && waiter.claim().is_some() {
                        break;
                    }
                    from = place + usize::from(!is_served);
                }
            });
        }
    }
    own_offset.into_iter().for_each(|offset| db.set_logged_to(offset));
}

/// Runs a waiter's command again, and says whether that ended its wait.
fn serve(shared: &Shared, db: &mut Db, waiter: &Arc<Waiter>) -> bool {
    let Some(mut waiting) = waiter.claim() else { return false };
    let Owner { client, route } = waiter.owner.downcast_ref().expect("the server made this waiter");
    let Handler::Data(handler) = route.handler else {
        unreachable!("only data commands block on keys")
    };
    let args = Vec::from_iter(waiter.args.iter().map(Vec::as_slice));
    let (mut reply, started) = (Reply::new(waiter.protocol), shared.ticker.now());
    db.begin_command(route.writes());
    db.set_resumed(Some(waiter.clone()));
    let outcome = shared
        .check_waiter(client, route, &args)
        .and_then(|()| shared.check_grant(db, client, route, &args))
        .and_then(|()| handler(db, Args::new(&args, route.name_len.into()), &mut reply));
    db.set_resumed(None);
    db.end_command(&args);
    db.commit();
    let announce = |db: &mut Db| {
        shared.announce_changes(db, Some(client.id));
        let tracker = client.profile.lock().tracker.clone();
        if tracker.is_some_and(|tracker| tracker.remembers_reads(false)) {
            shared.remember_reads(db, client, route, &args);
        }
    };
    let answer = match outcome {
        Ok(_) => Ok(reply),
        Err(CommandError::Refused(message)) => Err(message),
        Err(CommandError::Blocked(block)) => {
            if let Some(at) = block.retry_at {
                shared.visit(client, move |worker, conn| worker.set_retry(conn, Some(at)));
            }
            announce(db);
            return false;
        }
        Err(CommandError::Retry) => return false,
    };
    *waiting = false;
    db.remove_waiter(waiter);
    shared.blocked_clients.fetch_sub(1, Relaxed);
    let ticks = shared.ticker.now().saturating_sub(started);
    let logged_to = db.take_logged_to();
    shared.visit(client, move |worker, conn| {
        logged_to.into_iter().for_each(|offset| worker.note_write(conn, offset));
        worker.wake(conn, ticks, answer.map_err(|message| message.into_owned()))
    });
    // Only now, so that the client hears of its own change after its reply.
    announce(db);
    true
}

impl Shared {
    /// Says whether it was still waiting.
    fn claim(&self, waiter: &Waiter) -> bool {
        let claimed = waiter.claim().map(|mut waiting| *waiting = false).is_some();
        self.blocked_clients.fetch_sub(claimed.into(), Relaxed);
        claimed
    }

    /// Ends a [wait for the server](Block::on_server) with a status or an error, unless it is over.
    pub fn answer_blocked(
        &self,
        client: &Client,
        waiter: &Waiter,
        status: Result<String, String>,
        logged_to: Option<u64>,
    ) {
        let mut reply = Reply::new(waiter.protocol);
        let answer = status.map(|text| _ = reply.simple(text)).map(|()| reply);
        if self.claim(waiter) {
            self.visit(client, move |worker, conn| {
                logged_to.into_iter().for_each(|offset| worker.note_write(conn, offset));
                worker.wake(conn, 0, answer.map_err(String::into_bytes))
            });
        }
    }

    /// Ends a client's wait as its timeout would, or with an error. Says whether there was one.
    pub fn unblock(&self, client: &Client, error: Option<&'static [u8]>) -> bool {
        if std::mem::take(&mut client.profile.lock().is_awaiting) {
            self.visit(client, move |worker, conn| worker.end_wait(conn, error));
            return true;
        }
        self.end_block(client, error.map(<[u8]>::to_vec))
    }

    /// The same, only for a command that waits for keys.
    pub fn end_block(&self, client: &Client, error: Option<Vec<u8>>) -> bool {
        let waiter = client.profile.lock().waiter.upgrade();
        let Some(waiter) = waiter.filter(|waiter| self.claim(waiter)) else { return false };
        self.visit(client, move |worker, conn| {
            worker.withdraw(waiter);
            let mut reply = Reply::new(conn.protocol);
            reply.null_array();
            worker.wake(conn, 0, error.map_or(Ok(reply), Err));
        });
        true
    }
}

impl Worker {
    /// Ends a wait whose waiter has been claimed, and goes on with the connection's pipeline.
    fn wake(&mut self, conn: &mut Connection, ticks: u64, answer: Result<Reply, Vec<u8>>) {
        let Some(blocked) = self.take_blocked(conn) else { return };
        let args = Vec::from_iter(blocked.waiter.args.iter().map(Vec::as_slice));
        let mut call = Call::new(self, conn);
        call.record(&blocked.route, &args, ticks, answer.is_err());
        let reply = answer.unwrap_or_else(|message| {
            let mut reply = Reply::new(blocked.waiter.protocol);
            call.refuse(&message, &mut reply);
            reply
        });
        self.answer_late(conn, reply);
    }

    fn take_blocked(&mut self, conn: &mut Connection) -> Option<Box<Blocked>> {
        match std::mem::take(&mut conn.state) {
            State::Blocked(blocked) => {
                self.alarms.remove(&(blocked.alarm().unwrap_or_default(), conn.id.index()));
                Some(blocked)
            }
            other => {
                conn.state = other;
                None
            }
        }
    }

    fn set_retry(&mut self, conn: &mut Connection, retry_at: Option<i64>) {
        if let Some(mut blocked) = self.take_blocked(conn) {
            blocked.retry_at = retry_at;
            self.alarms.extend(blocked.alarm().map(|at| (at, conn.id.index())));
            conn.state = State::Blocked(blocked);
        }
    }

    /// Takes a claimed waiter away from its keys.
    fn withdraw(&mut self, waiter: Arc<Waiter>) {
        self.when_unlocked(move |db| {
            let locked = db.lock_keys(waiter.keys.iter().map(Vec::as_slice), false).is_ok();
            if locked {
                db.remove_waiter(&waiter);
                db.unlock();
            }
            locked
        });
    }

    /// Ends a blocked or paused connection's wait without an answer.
    pub fn abandon_wait(&mut self, conn: &mut Connection) {
        if matches!(conn.state, State::Paused | State::Awaiting(_)) {
            conn.client.profile.lock().is_awaiting = false;
            conn.state = State::Ready;
            self.shared.blocked_clients.fetch_sub(1, Relaxed);
        } else if let Some(blocked) = self.take_blocked(conn) {
            self.shared.claim(&blocked.waiter);
            self.withdraw(blocked.waiter);
        }
    }

    pub fn ring_alarms(&mut self) {
        let now = self.db.now();
        while let Some(&(at, index)) = self.alarms.first()
            && at <= now
        {
            self.alarms.pop_first();
            let Some(id) = self.connection_at(index).map(|conn| conn.id) else { continue };
            self.with_connection(id, |worker, conn| match &conn.state {
                State::Blocked(blocked)
                    if blocked.deadline.is_none_or(|deadline| deadline > now) =>
                {
                    let waiter = blocked.waiter.clone();
                    let locked = worker.db.lock_roaming().is_ok();
                    worker.set_retry(conn, (!locked).then_some(now + 1));
                    if locked {
                        worker.db.in_database(waiter.database, |db| {
                            waiter.keys.iter().for_each(|key| db.expire_if_due(key));
                            serve(&worker.shared, db, &waiter)
                        });
                        worker.shared.settle(&mut worker.db);
                    }
                }
                _ => _ = worker.shared.unblock(&conn.client, None),
            });
        }
    }
}
