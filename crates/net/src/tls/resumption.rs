//! Sessions that a returning client may resume.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};

/// rustls sets aside the whole table at once, so "unlimited" needs a number.
const MOST_SESSIONS: usize = 200_000;

/// rustls's cache, with a deadline stored after each session.
#[derive(Debug)]
pub(super) struct SessionCache {
    sessions: Arc<ServerSessionMemoryCache>,
    made: Instant,
    lifetime: Duration,
}

impl SessionCache {
    pub fn new(size: usize, lifetime: Duration) -> Self {
        let size = if size == 0 { MOST_SESSIONS } else { size.min(MOST_SESSIONS) };
        Self { sessions: ServerSessionMemoryCache::new(size), made: Instant::now(), lifetime }
    }

    fn unless_expired(&self, mut stored: Vec<u8>) -> Option<Vec<u8>> {
        let (session, deadline) = stored.split_last_chunk()?;
        let live = self.made.elapsed().as_millis() < u128::from_le_bytes(*deadline);
        stored.truncate(session.len());
        live.then_some(stored)
    }
}

impl StoresServerSessions for SessionCache {
    fn put(&self, key: Vec<u8>, mut session: Vec<u8>) -> bool {
        session.extend(self.made.elapsed().saturating_add(self.lifetime).as_millis().to_le_bytes());
        self.sessions.put(key, session)
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.get(key)?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.take(key)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}
