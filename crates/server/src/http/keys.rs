//! The port's way into the keyspace. It holds few shards at a time, so commands run beside it.

use std::time::{Duration, Instant};

use keyspace::{Db, Survey};
use web::{KeySize, Walk};

use crate::shared::Shared;

const SHARDS_AT_ONCE: usize = 32;
const KEYS_AT_ONCE: usize = 64;
/// How long a survey waits for the token, which a script may hold for ever.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Visitor {
    db: Box<Db>,
    last_survey: Survey,
}

impl Visitor {
    pub fn new(shared: &Shared) -> Self {
        Self { db: Db::new(shared.keyspace.clone()), last_survey: Survey::default() }
    }

    /// Gives the last one again if the token cannot be had: a stalled server still has metrics.
    pub fn survey(&mut self) -> Survey {
        let (mut survey, count) = (Survey::default(), self.db.shard_count());
        let deadline = Instant::now() + PATIENCE;
        for first in (0..count).step_by(SHARDS_AT_ONCE) {
            if !self.roam_by(deadline) {
                return self.last_survey.clone();
            }
            self.db.survey(first..count.min(first + SHARDS_AT_ONCE), &mut survey);
            self.db.unlock();
        }
        self.last_survey.clone_from(&survey);
        survey
    }

    pub fn walk(&mut self, from: u128, budget: Duration, visit: &mut dyn FnMut(KeySize)) -> Walk {
        let (mut cursor, deadline) = (from, Instant::now() + budget);
        self.db.refresh();
        while Instant::now() < deadline && self.roam_by(deadline) {
            let next = self.db.walk(cursor, KEYS_AT_ONCE, |database, entry| {
                visit(KeySize {
                    database,
                    key: entry.key(),
                    kind: entry.type_name(),
                    bytes: (size_of_val(entry) + entry.heap_bytes()) as u64,
                    has_ttl: entry.deadline().is_some(),
                });
            });
            self.db.unlock();
            let Some(next) = next else { return Walk::Ended };
            cursor = next;
        }
        Walk::PausedAt(cursor)
    }

    fn roam_by(&mut self, deadline: Instant) -> bool {
        loop {
            self.db.renew_patience();
            let is_roaming = self.db.lock_roaming().is_ok();
            if is_roaming || Instant::now() >= deadline {
                return is_roaming;
            }
        }
    }
}
