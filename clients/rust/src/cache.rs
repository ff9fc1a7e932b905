//! Cache-aside over leases and tags.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{ErrorKind, RedisError, RedisResult, cmd};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::server::{Server, wait_option};
use crate::tracking::Tracker;

/// Values are stored as JSON. Clones share the connections and the local level.
#[derive(Clone)]
pub struct Cache {
    server: Server,
    tracker: Option<Arc<Tracker>>,
}

/// How one entry is filled and kept.
#[derive(Clone, Debug)]
pub struct Policy {
    pub ttl: Duration,
    pub tags: Vec<String>,
    /// How long a missing row is remembered, unless `ttl` is shorter. A minute by default.
    pub absent_ttl: Duration,
    /// Spreads the expiry of entries that are filled together. 10 by default.
    pub jitter_percent: u8,
    /// A load that takes longer is returned but not stored. 3 s by default.
    pub lease: Duration,
    /// After waiting this long for others' loads, a caller does its own, and does not store it.
    /// 10 s by default.
    pub max_wait: Duration,
}

impl Policy {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl,
            tags: Vec::new(),
            absent_ttl: Duration::from_secs(60),
            jitter_percent: 10,
            lease: Duration::from_secs(3),
            max_wait: Duration::from_secs(10),
        }
    }

    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }
}

enum Lookup {
    Hit(Arc<[u8]>),
    Absent,
    /// With the lease's token, unless the wait for it ran out.
    Miss(Option<Vec<u8>>),
}

/// Gives the lease to the next caller, if the load fails or panics.
struct Lease<'a> {
    server: &'a Server,
    key: &'a str,
    token: Option<Vec<u8>>,
}

impl Cache {
    pub fn new(server: Server) -> Self {
        Self { server, tracker: None }
    }

    /// Also keeps recently read keys that begin with `prefix` in this process's memory. The server
    /// tells every such process of every write under the prefix, so make it narrow.
    pub fn with_local_level(server: Server, prefix: &str, max_entries: usize) -> RedisResult<Self> {
        let max_entries = NonZeroUsize::new(max_entries)
            .ok_or((ErrorKind::InvalidClientConfig, "max_entries must be positive"))?;
        let tracker = Tracker::start(server.clone(), prefix, max_entries)?;
        Ok(Self { server, tracker: Some(tracker) })
    }

    /// Returns the key's value. On a miss, one caller among all processes runs `load`, which
    /// returns `None` for a row that does not exist. It must begin its read after it is called.
    pub fn cached<T: Serialize + DeserializeOwned, E: From<RedisError>>(
        &self,
        key: &str,
        policy: &Policy,
        load: impl FnOnce() -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        let token = match self.look_up(key, policy)? {
            Lookup::Hit(data) => return Ok(Some(serde_json::from_slice(&data).map_err(not_json)?)),
            Lookup::Absent => return Ok(None),
            Lookup::Miss(token) => token,
        };
        let lease = Lease { server: &self.server, key, token };
        let value = load()?;
        let data = value.as_ref().map(serde_json::to_vec).transpose().map_err(not_json)?;
        lease.store(data, policy)?;
        Ok(value)
    }

    /// Call this after the database has committed.
    pub fn invalidate(&self, key: &str) -> RedisResult<()> {
        self.server.query::<()>(cmd("DEL").arg(key))?;
        if let Some(tracker) = &self.tracker {
            tracker.store().forget(key.as_bytes());
        }
        Ok(())
    }

    /// Invalidates every entry that has one of the tags, on every node of a cluster.
    pub fn invalidate_tags(&self, tags: &[&str]) -> RedisResult<()> {
        self.server.query::<()>(cmd("TAG.INVAL").arg(tags))?;
        if let Some(tracker) = &self.tracker {
            tracker.store().clear();
        }
        Ok(())
    }

    fn look_up(&self, key: &str, policy: &Policy) -> RedisResult<Lookup> {
        let slot = self.tracker.as_ref().and_then(|tracker| tracker.store().slot(key));
        if let Some(data) = slot.as_ref().and_then(|slot| slot.read()) {
            return Ok(Lookup::Hit(data));
        }
        let began = Instant::now();
        loop {
            let (asked_at, wait) = (Instant::now(), wait_option(began, policy.max_wait));
            let lease = ("PX", policy.lease.as_millis());
            let (status, data, token, ttl_ms): (String, Option<Vec<u8>>, _, i64) =
                self.server.query(cmd("LEASE.GET").arg(key).arg(lease).arg(wait))?;
            return Ok(match (&*status, data) {
                ("hit", Some(data)) => {
                    let data = Arc::from(data);
                    slot.inspect(|slot| slot.fill(Arc::clone(&data), asked_at, ttl_ms));
                    Lookup::Hit(data)
                }
                // Never kept locally: an absence is no key, so tracking does not tell of its end.
                ("empty", _) => Lookup::Absent,
                ("wait", _) if wait.is_some() => continue,
                _ => Lookup::Miss(token),
            });
        }
    }
}

impl Lease<'_> {
    fn store(mut self, data: Option<Vec<u8>>, policy: &Policy) -> RedisResult<()> {
        let Some(token) = &self.token else { return Ok(()) };
        let mut set = cmd("LEASE.SET");
        set.arg(self.key).arg(token);
        match data {
            Some(data) => set.arg("VALUE").arg(data).arg(("PX", policy.ttl.as_millis())),
            None => set.arg("EMPTY").arg(("PX", policy.absent_ttl.min(policy.ttl).as_millis())),
        };
        set.arg("JITTER").arg(u32::from(policy.jitter_percent));
        if !policy.tags.is_empty() {
            set.arg("TAGS").arg(policy.tags.len()).arg(&policy.tags);
        }
        self.server.query::<()>(&set)?;
        self.token = None;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(token) = &self.token {
            // If this fails, the lease expires by itself.
            let _ = self.server.query::<()>(cmd("LEASE.RELEASE").arg(self.key).arg(token));
        }
    }
}

fn not_json(error: serde_json::Error) -> RedisError {
    (ErrorKind::Client, "the value does not convert to or from JSON", error.to_string()).into()
}
