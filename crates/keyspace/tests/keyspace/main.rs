mod grouping;
mod snapshot;
mod usage;

use std::sync::Arc;

use config::Config;
use larder_keyspace::{Clock, Db, Keyspace};

/// A `Db` that holds the token, so that it may touch any key.
fn roaming_db(config: Config) -> (Box<Db>, Clock) {
    let clock = Clock::manual(1_700_000_000_000);
    let mut db = Db::new(Keyspace::new(Arc::new(config), clock.clone()));
    db.lock_roaming().unwrap();
    (db, clock)
}
