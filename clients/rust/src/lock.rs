//! A lock that renews itself and hands out its fencing token.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{RedisResult, cmd};

use crate::server::{Server, wait_option};

const RENEWALS_PER_TTL: u32 = 3;

/// Held, however long, until it is dropped or unlocked.
#[must_use = "dropping the lock releases it"]
pub struct Lock {
    grant: Arc<Grant>,
    /// Dropping this ends the renewals.
    renewing: Option<mpsc::Sender<()>>,
}

struct Grant {
    server: Server,
    key: String,
    token: u64,
    ttl: Duration,
    /// When the last request that the server granted was sent. `None` once the lock is lost.
    confirmed_at: Mutex<Option<Instant>>,
}

impl Lock {
    /// `ttl` is how long the lock outlives a dead holder. `None` means that someone else held it
    /// for the whole `wait`.
    pub fn acquire(
        server: &Server,
        key: &str,
        ttl: Duration,
        wait: Duration,
    ) -> RedisResult<Option<Self>> {
        let (began, owner) = (Instant::now(), uuid::Uuid::new_v4().to_string());
        loop {
            let (asked_at, waiting) = (Instant::now(), wait_option(began, wait));
            let request = (key, &owner, "PX", ttl.as_millis());
            let reply: Option<(u64, u64)> =
                server.query(cmd("FENCE.LOCK").arg(request).arg(waiting))?;
            if let Some((token, _)) = reply {
                let (server, confirmed_at) = (server.clone(), Mutex::new(Some(asked_at)));
                let grant = Grant { server, key: key.to_owned(), token, ttl, confirmed_at };
                // After a wait, only a renewal tells how much time is left.
                if asked_at.elapsed() < ttl / RENEWALS_PER_TTL || grant.extend()? {
                    return Self::keep_renewing(Arc::new(grant)).map(Some);
                }
            }
            if waiting.is_none() {
                return Ok(None);
            }
        }
    }

    fn keep_renewing(grant: Arc<Grant>) -> RedisResult<Self> {
        let (renewing, stop) = mpsc::channel();
        let lock = Self { grant: Arc::clone(&grant), renewing: Some(renewing) };
        thread::Builder::new().spawn(move || {
            // After an error the next attempt may get through, and `is_held` runs out by itself.
            while stop.recv_timeout(grant.ttl / RENEWALS_PER_TTL) == Err(RecvTimeoutError::Timeout)
                && grant.extend().unwrap_or(true)
            {}
        })?;
        Ok(lock)
    }

    /// Send this with every write, for the resource to refuse lower ones.
    pub fn token(&self) -> u64 {
        self.grant.token
    }

    /// A hint to stop early. It can be out of date by the next line: only the token is safe.
    pub fn is_held(&self) -> bool {
        self.grant.confirmed_at.lock().is_some_and(|at| at.elapsed() < self.grant.ttl)
    }

    /// Returns false if the lock had expired or passed to someone else.
    pub fn unlock(mut self) -> RedisResult<bool> {
        self.renewing = None;
        self.grant.unlock()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.renewing.take().is_some() {
            // If this fails, the lock expires by itself.
            let _ = self.grant.unlock();
        }
    }
}

impl Grant {
    fn extend(&self) -> RedisResult<bool> {
        let asked_at = Instant::now();
        let request = (&self.key, self.token, "PX", self.ttl.as_millis());
        let is_held: bool = self.server.query(cmd("FENCE.EXTEND").arg(request))?;
        *self.confirmed_at.lock() = is_held.then_some(asked_at);
        Ok(is_held)
    }

    fn unlock(&self) -> RedisResult<bool> {
        self.server.query(cmd("FENCE.UNLOCK").arg(&self.key).arg(self.token))
    }
}
