//! TAG.INVAL, and TAG.APPLY, which is one cluster node's part of it.
//!
//! Most often it is answered at once. Where it must wait for other nodes, or for the DELs that a
//! Redis replica needs, the client is blocked and a thread does the rest.

use std::time::{Duration, Instant};

use commands::{Args, Block, CommandError, Outcome, check_tags};
use keyspace::{CacheSweeper, Db};
use resp::Reply;
use topology::coverage::Applied;

use crate::dispatch::{Binding, Call, Context, bind};
use crate::shared::{Gates, Shared};

pub const HANDLERS: &[Binding] = &[bind("tag.apply", apply), bind("tag.inval", invalidate)];

const NESTED: CommandError = CommandError::fixed(
    "ERR TAG.INVAL is not allowed in a transaction or a script in cluster mode",
);
/// How long the DELs for a Redis replica may be held up, as by a pause.
const PATIENCE: Duration = Duration::from_secs(10);

fn invalidate(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (shared, db, tags) = (&call.worker.shared, &mut call.worker.db, args.rest());
    check_tags(db, tags)?;
    if db.is_replaying() {
        apply_here(db, tags);
        return Ok(reply.ok());
    }
    if let Some(bus) = &shared.cluster {
        if call.context != Context::Alone {
            return Err(NESTED);
        }
        let (routing, tags) = (bus.routing(), Vec::from_iter(tags.iter().map(|tag| tag.to_vec())));
        let own = routing.myself().primary.is_none().then(|| shared.apply_on_node(db, args.rest()));
        return finish_later(call, move |shared, db| {
            shared.spread(db, &tags, own).map(|()| "OK".into())
        });
    }
    apply_here(db, tags);
    if call.context != Context::Alone && shared.has_foreign_replica() {
        db.free_dead_entries();
        return Ok(reply.ok());
    }
    answer_once_logged(call, "OK".into(), reply)
}

fn apply(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (shared, db) = (&call.worker.shared, &mut call.worker.db);
    shared.cluster.as_ref().ok_or(crate::cluster::DISABLED)?;
    check_tags(db, args.rest())?;
    let applied = shared.apply_on_node(db, args.rest());
    answer_once_logged(call, applied.to_string(), reply)
}

/// `db` holds the token.
fn apply_here(db: &mut Db, tags: &[&[u8]]) {
    db.invalidate_tags(tags);
    db.counters().cache.tags_invalidated.add(tags.len() as u64);
    db.note_change();
    commands::log_for_larder(db, &[&[&b"TAG.INVAL"[..]], tags].concat());
}

fn answer_once_logged(call: &mut Call, answer: String, reply: &mut Reply) -> Outcome {
    if !call.shared().owes_deletions(u64::MAX) {
        return Ok(reply.simple(answer));
    }
    finish_later(call, |shared, db| shared.log_deletions(db).map(|()| answer))
}

/// Blocks the client, and answers it with the status that `work` gives on a thread of its own.
fn finish_later(
    call: &mut Call,
    work: impl FnOnce(&Shared, &mut Db) -> Result<String, String> + Send + 'static,
) -> Outcome {
    // The worker reads its mail only after it has blocked the client.
    call.shared().visit(&call.conn.client, |worker, conn| {
        let client = conn.client.clone();
        let Some(waiter) = client.profile.lock().waiter.upgrade() else { return };
        worker.shared.in_background(move |shared| {
            let mut db = Db::new(shared.keyspace.clone());
            let status = work(shared, &mut db);
            shared.answer_blocked(&client, &waiter, status, db.take_logged_to());
        });
    });
    Err(Block::on_server().into())
}

impl Shared {
    /// On a primary of a cluster. `db` holds the token.
    pub(super) fn apply_on_node(&self, db: &mut Db, tags: &[&[u8]]) -> Applied {
        apply_here(db, tags);
        let routing = self.cluster.as_ref().map(|bus| bus.routing());
        routing.map(|it| Applied::on(&it, |slot| db.is_frozen(slot))).unwrap_or_default()
    }

    fn owes_deletions(&self, clock: u64) -> bool {
        self.keyspace.has_unswept(clock) && self.has_foreign_replica()
    }

    /// If a replica knows no tags, frees every entry that is dead by now, which logs its DEL.
    pub(super) fn log_deletions(&self, db: &mut Db) -> Result<(), String> {
        let (clock, started) = (self.keyspace.tag_clock(), Instant::now());
        while self.owes_deletions(clock) {
            if started.elapsed() > PATIENCE || self.gates().contains(Gates::STOPPING) {
                return Err("TRYAGAIN Keys cannot be deleted for the replicas at present".into());
            }
            db.refresh();
            db.renew_patience();
            sweep(self, db, || true);
            db.set_logged_to(self.keyspace.log().end());
            if self.keyspace.has_unswept(clock) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }
}

/// One pass over dead entries and expired lease records, for as long as `goes_on`.
pub fn sweep(shared: &Shared, db: &mut Db, mut goes_on: impl FnMut() -> bool) -> CacheSweeper {
    let mut sweeper = CacheSweeper::new(db);
    while sweeper.step(db) {
        shared.settle(db);
        if !goes_on() {
            break;
        }
    }
    sweeper
}
