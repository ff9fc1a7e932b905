//! Leases, tags, fenced locks and rate limits. TAG.INVAL involves replicas and other nodes, so the
//! server has its handler.

mod leases;
mod locks;
mod rates;
mod tags;

use keyspace::{Db, Hooks};
use spec::Categories;
pub use tags::check_tags;
pub(crate) use tags::log_tags_again;

use crate::deadline::TimeForm;
use crate::{Args, Binding, CommandError, bind};

pub const CATEGORIES: Categories =
    Categories::CACHE.union(Categories::LOCK).union(Categories::RATELIMIT);

pub const HANDLERS: &[Binding] = &[
    bind("cl.throttle", rates::throttle),
    bind("fence.extend", locks::extend),
    bind("fence.info", locks::info),
    bind("fence.lock", locks::lock),
    bind("fence.unlock", locks::unlock),
    bind("lease.drop", leases::drop_matching),
    bind("lease.get", leases::get),
    bind("lease.inval", leases::invalidate),
    bind("lease.release", leases::release),
    bind("lease.set", leases::set),
    bind("rate.take", rates::take),
    bind("tag.add", tags::add),
    bind("tag.list", tags::list),
];

/// Like [`Db::log`], for a command that Redis must pass over.
pub fn log_for_larder(db: &mut Db, args: &[&[u8]]) {
    if db.is_logging() {
        db.log(&rdb::wrapped::wrap(args));
    }
}

/// Reads a positive number of milliseconds, as the time that far ahead.
fn deadline(db: &Db, args: &mut Args, command: &str) -> Result<i64, CommandError> {
    TimeForm::Millis.parse_positive(args.bytes()?, db.now(), command)
}

/// Reads the argument of WAIT, as the time at which waiting ends.
fn wait_until(db: &Db, args: &mut Args) -> Result<i64, CommandError> {
    let since = db.waiting_since();
    crate::Timeout::from_millis(args.bytes()?, since).map(|until| until.0.unwrap_or(since))
}

/// A writable replica misses the invalidations that found nothing on its primary, and its tokens
/// would rival the primary's.
fn check_primary(db: &Db) -> Result<(), CommandError> {
    match db.keyspace().hooks().contains(Hooks::REPLICA) {
        true => Err(CommandError::fixed("READONLY Only a primary grants leases and locks.")),
        false => Ok(()),
    }
}
