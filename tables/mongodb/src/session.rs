//! Logical sessions, as far as the server must remember them: their transactions, the numbers of
//! their retryable writes, and the snapshots that they read at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use documents::{Doc, Error, Result, code, fail};
use foldhash::HashMap;
use parking_lot::Mutex;
use store::key::KeyBuf;
use store::{Snapshot, Store, Transaction};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::fields::Fields;

pub const SESSION_LIFETIME: Duration = Duration::from_mins(30);
const MAX_SESSIONS: usize = 1_000_000;
const SNAPSHOT_LIFETIME: Duration = Duration::from_mins(5);
const MAX_SNAPSHOTS: usize = 1024;

/// The same id is another session for another user.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SessionId {
    pub uuid: [u8; 16],
    pub user: Option<Arc<str>>,
}

impl SessionId {
    pub fn parse(lsid: Doc, user: Option<&Arc<str>>) -> Result<Self> {
        let mut fields = Fields::of("lsid", lsid);
        let uuid = fields.required("id", Fields::uuid)?;
        // The user is the one who is logged in, whatever the client says.
        fields.take("uid");
        fields.finish()?;
        Ok(Self { uuid, user: user.cloned() })
    }

    /// Where the outcome of a write's statement is kept. The session's next write replaces it.
    pub fn receipt_key(&self, statement: u32) -> KeyBuf {
        let mut key = KeyBuf::new();
        key.raw(&self.uuid)
            .raw(&statement.to_be_bytes())
            .raw(self.user.as_deref().unwrap_or_default().as_bytes());
        key
    }
}

#[derive(Default)]
pub struct Sessions {
    all: Mutex<HashMap<SessionId, Arc<AsyncMutex<Session>>>>,
    /// Each open transaction holds a clone.
    open: Arc<()>,
    rounds: AtomicUsize,
}

pub struct Session {
    /// The latest `txnNumber`. It is unknown at first, since the server may have restarted.
    number: Option<i64>,
    state: State,
    used: Instant,
}

enum State {
    Writing,
    Open(Box<Open>),
    Committed,
    Aborted,
}

struct Open {
    transaction: Transaction,
    started: Instant,
    _counted: Arc<()>,
}

impl Sessions {
    /// Waits for the session's previous command, so a retry never overtakes its first attempt.
    pub async fn check_out(
        &self,
        id: &SessionId,
        now: Instant,
    ) -> Result<OwnedMutexGuard<Session>> {
        let mut session = self.find_or_add(id, now)?.lock_owned().await;
        session.used = now;
        Ok(session)
    }

    fn find_or_add(&self, id: &SessionId, now: Instant) -> Result<Arc<AsyncMutex<Session>>> {
        let mut all = self.all.lock();
        if let Some(session) = all.get(id) {
            return Ok(Arc::clone(session));
        }
        if all.len() >= MAX_SESSIONS {
            fail!(
                code::TOO_MANY_LOGICAL_SESSIONS,
                "the server has its limit of {MAX_SESSIONS} sessions"
            );
        }
        let session =
            Arc::new(AsyncMutex::new(Session { number: None, state: State::Writing, used: now }));
        all.insert(id.clone(), Arc::clone(&session));
        Ok(session)
    }

    pub fn begin(&self, session: &mut Session, number: i64, store: &Store) -> Result<()> {
        if !session.advance(number)? && !matches!(session.state, State::Aborted) {
            fail!(
                code::CONFLICTING_OPERATION_IN_PROGRESS,
                "txnNumber {number} has already been used in this session"
            );
        }
        let open = Open {
            transaction: store.begin(),
            started: Instant::now(),
            _counted: Arc::clone(&self.open),
        };
        session.state = State::Open(Box::new(open));
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.all.lock().len()
    }

    pub fn open_transactions(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    pub fn refresh(&self, id: &SessionId) {
        if let Some(Ok(mut session)) = self.all.lock().get(id).map(|it| it.try_lock()) {
            session.used = Instant::now();
        }
    }

    /// Aborts their transactions. One that is running a command is aborted when that ends.
    pub fn end(&self, is_ended: impl Fn(&SessionId) -> bool) {
        self.all.lock().retain(|id, _| !is_ended(id));
    }

    pub fn expire(&self, transaction_lifetime: Duration) {
        // Idle sessions can wait a minute, so most rounds need not visit them.
        if !self.rounds.fetch_add(1, Relaxed).is_multiple_of(60) && self.open_transactions() == 0 {
            return;
        }
        let now = Instant::now();
        self.all.lock().retain(|_, session| {
            let Ok(mut session) = session.try_lock() else { return true };
            if matches!(&session.state, State::Open(open) if now - open.started > transaction_lifetime) {
                session.abort();
            }
            now - session.used < SESSION_LIFETIME
        });
    }
}

impl Session {
    /// Returns whether the number is new. A new one aborts the transaction before it.
    fn advance(&mut self, number: i64) -> Result<bool> {
        match self.number {
            Some(latest) if number < latest => Err(too_old(number, latest)),
            Some(latest) if number == latest => Ok(false),
            _ => {
                (self.number, self.state) = (Some(number), State::Writing);
                Ok(true)
            }
        }
    }

    /// Returns whether this write may have been tried before.
    pub fn start_write(&mut self, number: i64) -> Result<bool> {
        let is_unknown = self.number.is_none();
        let is_new = self.advance(number)?;
        if !matches!(self.state, State::Writing) {
            fail!(
                code::INCOMPLETE_TRANSACTION_HISTORY,
                "txnNumber {number} belongs to a transaction"
            );
        }
        Ok(is_unknown || !is_new)
    }

    pub fn transaction(&mut self, number: i64) -> Result<&mut Transaction> {
        self.check_current(number)?;
        match &mut self.state {
            State::Open(open) => Ok(&mut open.transaction),
            State::Committed => fail!(
                code::TRANSACTION_COMMITTED,
                "Transaction with {{ txnNumber: {number} }} has been committed."
            ),
            State::Aborted | State::Writing => Err(no_such_transaction(number)),
        }
    }

    fn check_current(&self, number: i64) -> Result<()> {
        match self.number {
            Some(latest) if number == latest => Ok(()),
            Some(latest) if number < latest => Err(too_old(number, latest)),
            _ => Err(no_such_transaction(number)),
        }
    }

    /// Committing twice is no error, since the first reply may have been lost.
    pub fn commit(
        &mut self,
        number: i64,
        commit: impl FnOnce(Transaction) -> Result<()>,
    ) -> Result<()> {
        self.check_current(number)?;
        match std::mem::replace(&mut self.state, State::Aborted) {
            State::Open(open) => commit(open.transaction)?,
            State::Committed => {}
            other => {
                self.state = other;
                return Err(no_such_transaction(number));
            }
        }
        self.state = State::Committed;
        Ok(())
    }

    pub fn abort(&mut self) {
        if let State::Open(_) = self.state {
            self.state = State::Aborted;
        }
    }
}

pub fn too_old(number: i64, latest: i64) -> Error {
    let message = format!("txnNumber {number} is too old: this session has gone on to {latest}");
    Error::new(code::TRANSACTION_TOO_OLD, message)
}

fn no_such_transaction(number: i64) -> Error {
    let message = format!(
        "Transaction with {{ txnNumber: {number} }} has been aborted, or was never started."
    );
    Error::new(code::NO_SUCH_TRANSACTION, message)
}

/// The moments that reads with the `snapshot` concern have been given, and may ask for again.
#[derive(Default)]
pub struct Snapshots(Mutex<BTreeMap<u64, (Snapshot, Instant)>>);

impl Snapshots {
    pub fn keep(&self, snapshot: &Snapshot) {
        let mut kept = self.0.lock();
        kept.insert(snapshot.seq(), (snapshot.clone(), Instant::now()));
        if kept.len() > MAX_SNAPSHOTS {
            kept.pop_first();
        }
    }

    pub fn find(&self, seq: u64) -> Option<Snapshot> {
        self.0.lock().get(&seq).map(|(snapshot, _)| snapshot.clone())
    }

    pub fn expire(&self) {
        self.0.lock().retain(|_, (_, taken)| taken.elapsed() < SNAPSHOT_LIFETIME);
    }
}
