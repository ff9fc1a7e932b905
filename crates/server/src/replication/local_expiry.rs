//! Keys that clients gave a deadline on a writable replica. No primary will ever delete them.

use std::collections::BTreeSet;

use foldhash::HashMap;
use keyspace::Db;

use crate::dispatch::{Call, Route};
use crate::shared::Shared;

/// Leaves the thread time for its other work.
const MOST_AT_ONCE: usize = 10_000;

type Key = (u32, Vec<u8>);

#[derive(Default)]
pub(super) struct LocalExpiries {
    deadlines: HashMap<Key, i64>,
    in_order: BTreeSet<(i64, Key)>,
}

impl LocalExpiries {
    pub fn len(&self) -> usize {
        self.deadlines.len()
    }

    fn set(&mut self, key: Key, deadline: Option<i64>) {
        if let Some(old) = self.deadlines.remove(&key) {
            self.in_order.remove(&(old, key.clone()));
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert(key.clone(), deadline);
            self.in_order.insert((deadline, key));
        }
    }

    fn due(&self, now: i64) -> Option<Key> {
        self.in_order.first().filter(|(deadline, _)| *deadline < now).map(|(_, key)| key.clone())
    }
}

impl Call<'_> {
    /// After a client's write, whose shards are still locked.
    pub fn note_local_deadlines(&self, route: &Route, args: &[&[u8]]) {
        let db = &self.worker.db;
        route.keys(args, |key| {
            let deadline = db.glance(key).and_then(|entry| entry.deadline());
            self.shared()
                .replication
                .local_expiries
                .lock()
                .set((db.database(), key.to_vec()), deadline);
        });
    }
}

impl Shared {
    pub(super) fn expire_local_keys(&self, db: &mut Db) {
        let expiries = &self.replication.local_expiries;
        db.refresh();
        db.renew_patience();
        for _ in 0..MOST_AT_ONCE {
            let Some((database, key)) = expiries.lock().due(db.now()) else { return };
            db.select(database);
            if db.lock_key(&key, true).is_err() {
                return;
            }
            if db.glance(&key).is_none() {
                db.remove(&key);
            }
            expiries.lock().set((database, key), None);
            self.settle(db);
        }
    }
}
