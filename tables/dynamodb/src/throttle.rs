//! Holds each partition key to what one DynamoDB partition can serve.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use store::Micros;

use crate::schema::SECOND;

const READ_UNITS_PER_SECOND: f64 = 3000.0;
const WRITE_UNITS_PER_SECOND: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
}

/// Reads of, or writes to, one partition key of a table or of a global index.
#[derive(Clone, Copy, Hash)]
pub struct Traffic<'a> {
    pub table: u64,
    pub index: Option<&'a str>,
    pub token: &'a [u8],
    pub access: Access,
}

/// A request's cost is known only once it is done. So a partition may go into debt, and is refused
/// while it owes a second's capacity or more.
#[derive(Default)]
pub struct Throttle {
    hasher: RandomState,
    /// When each partition's debt will be paid off.
    debts: Mutex<HashMap<u64, Micros>>,
}

impl Throttle {
    pub fn admits(&self, traffic: Traffic, now: Micros) -> bool {
        let debts = self.debts.lock();
        debts.get(&self.hasher.hash_one(traffic)).is_none_or(|&paid| paid < now + SECOND)
    }

    pub fn charge(&self, traffic: Traffic, units: f64, now: Micros) {
        let rate = match traffic.access {
            Access::Read => READ_UNITS_PER_SECOND,
            Access::Write => WRITE_UNITS_PER_SECOND,
        };
        let mut debts = self.debts.lock();
        if debts.len() == debts.capacity() {
            debts.retain(|_, paid| *paid > now);
            let remaining = debts.len();
            debts.reserve(remaining);
        }
        let paid = debts.entry(self.hasher.hash_one(traffic)).or_insert(now);
        *paid = now.max(*paid) + (units / rate * SECOND as f64).ceil() as Micros;
    }
}
