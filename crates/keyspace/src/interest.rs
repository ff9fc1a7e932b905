//! Clients that care about a key: transactions that WATCH it, and commands blocked on it.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use collections::{KeyTable, Kind};
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use resp::Protocol;

/// Behind one pointer, so that one test spares a plain write all of it.
#[derive(Default)]
pub(crate) struct Interests {
    pub by_key: HashMap<Box<[u8]>, Interest>,
    /// See [`crate::lease`].
    pub leases: KeyTable,
}

#[derive(Default)]
pub(crate) struct Interest {
    pub watches: Vec<Arc<Watch>>,
    /// In the order of their arrival, which is the order of service.
    pub waiters: VecDeque<Arc<Waiter>>,
    /// How many of them wake when the key goes.
    pub needing_key: usize,
}

impl Interest {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty() && self.waiters.is_empty()
    }
}

/// Shared by all the keys that one client watches.
#[derive(Debug, Default)]
pub struct Watch(AtomicBool);

impl Watch {
    pub fn is_broken(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn set_broken(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A blocked command. Whoever changes one of its keys runs it again, before unlocking.
#[derive(Debug)]
pub struct Waiter {
    pub args: Vec<Vec<u8>>,
    pub database: u32,
    pub keys: Vec<Vec<u8>>,
    /// A key of another kind does not wake it.
    pub kind: Kind,
    /// It also wakes when its key goes or changes kind, to answer with an error.
    pub needs_key: bool,
    /// It waits for a lock, which goes to such waiters in the order of their arrival.
    pub takes_turns: bool,
    /// When it began to wait, as Unix time in milliseconds.
    pub since: i64,
    /// Running it may touch more than one shard.
    pub roams: bool,
    pub protocol: Protocol,
    /// The server's record of the client.
    pub owner: Arc<dyn Any + Send + Sync>,
    pub waiting: Mutex<bool>,
}

impl Waiter {
    /// Serving, a timeout and a disconnect all go through this, so only one of them happens. The
    /// claim is given up again unless the guard's value is set to false.
    pub fn claim(&self) -> Option<MutexGuard<'_, bool>> {
        Some(self.waiting.lock()).filter(|waiting| **waiting)
    }
}
