//! The server's part in leases, tags and fenced locks: what a change of role or of slots does to
//! them, and what must reach a disk or another node.

mod invalidation;
mod spread;
mod terms;

use collections::tags::Tag;
use commands::{Block, CommandError};
use keyspace::{Counters, Db};
use spec::Categories;
use topology::cluster::{Routing, SLOT_COUNT};

pub use self::invalidation::{HANDLERS, sweep};
pub use self::terms::Terms;
use crate::client::Client;
use crate::dispatch::Route;
use crate::info::Page;
use crate::shared::Shared;

/// How often a waiter looks again while writes are paused, in milliseconds.
const PAUSED_RETRY: i64 = 10;

impl Shared {
    /// A replica has become the primary without its primary's consent, so it may lack
    /// invalidations that were acknowledged. The world is stopped.
    pub fn note_unplanned_promotion(&self, db: &mut Db) {
        if db.config().min_replicas_to_ack == 0 && drop_leased(db, "an unplanned promotion") {
            commands::log_for_larder(db, &[b"TAG.INVAL", Tag::LEASED]);
        }
    }

    /// The data is from a snapshot that later invalidations may have outdated. This is not logged,
    /// since a replica that is ahead must stay so; the sweep's DELs are. `db` holds the token.
    pub fn note_old_snapshot(&self, db: &mut Db) {
        drop_leased(db, "a stop without a final save");
    }

    /// The world is stopped, and workers already route by `new`.
    pub fn note_new_routing(&self, db: &mut Db, old: &Routing, new: &Routing) {
        let standing = |routing: &Routing, slot| {
            let is_open = routing.migrating_to(slot).or(routing.importing_from(slot)).is_some();
            (routing.is_mine(slot), is_open)
        };
        let slots = 0..SLOT_COUNT as u16;
        let moved =
            Vec::from_iter(slots.filter(|&slot| standing(old, slot) != standing(new, slot)));
        if !moved.is_empty() {
            self.keyspace.fencing().end_term();
            self.close_importing_slots(new);
            db.void_leases(moved.into_iter());
        }
        let is_promoted = old.myself().primary.is_some() && new.myself().primary.is_none();
        if is_promoted && !self.read_cluster(|cluster| cluster.was_handed_its_slots()) {
            self.note_unplanned_promotion(db);
        }
    }

    /// A node takes its later epoch only at the end of a move key by key.
    pub fn close_importing_slots(&self, routing: &Routing) {
        let is_importing =
            |&slot: &u16| !routing.is_mine(slot) && routing.importing_from(slot).is_some();
        self.keyspace.fencing().close_slots((0..SLOT_COUNT as u16).filter(is_importing));
    }

    /// Other waiters write only after another client's write has been admitted. One for a lease
    /// or a lock also runs when time passes, and when its key has just moved away.
    pub fn check_grant(
        &self,
        db: &Db,
        client: &Client,
        route: &Route,
        args: &[&[u8]],
    ) -> Result<(), CommandError> {
        if !route.command.categories.intersects(Categories::CACHE | Categories::LOCK) {
            return Ok(());
        }
        let (gates, key) = (self.gates(), args[1]);
        if gates.pause(route.flags) || self.cluster.is_some() && db.is_frozen(spec::slot(key)) {
            return Err(Block::until_retry(key, db.now() + PAUSED_RETRY).into());
        }
        self.check_key_is_here(db, client, key)?;
        gates.write_refusal()
    }
}

/// Says whether there was anything to drop.
fn drop_leased(db: &mut Db, reason: &str) -> bool {
    let drops =
        db.config().lease_drop_on_failover && db.keyspace().tag_book().contains(Tag::LEASED);
    if drops {
        tracing::warn!("Dropping the entries that leases filled, after {reason}");
        db.invalidate_tags(&[Tag::LEASED]);
    }
    drops
}

pub fn info(page: &mut Page) {
    let keyspace = &page.shared.keyspace;
    page.field("lease_records", keyspace.lease_records());
    page.field("tags_in_use", keyspace.tag_book().count());
    page.field("tag_sweep_pending", u8::from(keyspace.has_unswept(u64::MAX)));
    page.field("fence_term", page.shared.terms.latest());
    for (at, (name, _)) in Counters::default().cache.all().into_iter().enumerate() {
        page.field(name, keyspace.total(|counters| counters.cache.all()[at].1));
    }
}
