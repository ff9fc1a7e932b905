//! The cache of prepared statements, which all connections share.

use std::collections::VecDeque;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use foldhash::HashMap;
use parking_lot::RwLock;

use super::Node;
use crate::error::{Error, Result, require};
use crate::plan::Planned;
use crate::protocol::request::Source;

/// When the cache outgrows this, its oldest statements go, and drivers prepare them again.
const CACHE_BYTES: usize = 32 << 20;
/// About what a plan takes: so much for each byte of its text, and so much besides.
const BYTES_PER_TEXT_BYTE: usize = 16;
const BYTES_PER_PLAN: usize = 2048;

type Id = [u8; 16];

pub struct Statement {
    pub text: String,
    /// The keyspace that was in use when it was prepared.
    pub used: Option<String>,
    pub planned: Planned,
    epoch: u64,
    /// Whether its result has had other columns. Version 4 cannot tell a client that the ones it
    /// remembers are stale, so from then on every result describes itself.
    pub is_reshaped: bool,
}

#[derive(Default)]
pub struct Statements(RwLock<Cache>);

#[derive(Default)]
struct Cache {
    by_id: HashMap<Id, Arc<Statement>>,
    oldest_first: VecDeque<Id>,
    bytes: usize,
}

impl Statement {
    fn weight(&self) -> usize {
        self.text.len() * BYTES_PER_TEXT_BYTE + BYTES_PER_PLAN
    }
}

impl Statements {
    pub fn len(&self) -> usize {
        self.0.read().by_id.len()
    }

    fn get(&self, id: &[u8]) -> Option<Arc<Statement>> {
        self.0.read().by_id.get(<&Id>::try_from(id).ok()?).cloned()
    }

    fn insert(&self, id: Id, mut statement: Statement) -> Arc<Statement> {
        let mut cache = self.0.write();
        if let Some(old) = cache.by_id.get(&id) {
            statement.is_reshaped =
                old.is_reshaped || old.planned.result() != statement.planned.result();
        } else {
            cache.bytes += statement.weight();
            while cache.bytes > CACHE_BYTES
                && let Some(oldest) = cache.oldest_first.pop_front()
            {
                cache.bytes -= cache.by_id.remove(&oldest).map_or(0, |evicted| evicted.weight());
            }
            cache.oldest_first.push_back(id);
        }
        let statement = Arc::new(statement);
        cache.by_id.insert(id, statement.clone());
        statement
    }
}

impl Node {
    fn plan(&self, text: &str, used: Option<&str>) -> Result<Statement> {
        let epoch = self.epoch();
        let planned = Planned::new(text, &self.schema(), used)?;
        Ok(Statement {
            text: text.into(),
            used: used.map(String::from),
            planned,
            epoch,
            is_reshaped: false,
        })
    }

    /// A driver that prepares a statement again must get the same id, even from a connection that
    /// has since changed its keyspace. So the keyspace counts only if the statement depends on it.
    pub(super) fn prepare(&self, text: &str, used: Option<&str>) -> Result<(Id, Arc<Statement>)> {
        let mut statement = self.plan(text, used)?;
        require!(
            statement.weight() <= CACHE_BYTES,
            "Prepared statement of size {} bytes is too large",
            text.len()
        );
        if !statement.planned.uses_keyspace {
            statement.used = None;
        }
        let mut digest = Context::new(&SHA256);
        [statement.used.as_deref().unwrap_or_default(), "\0", text]
            .iter()
            .for_each(|part| digest.update(part.as_bytes()));
        let id = *digest.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes");
        Ok((id, self.statements.insert(id, statement)))
    }

    /// The plan for a request, made anew if the schema has changed since it was.
    pub(super) fn statement(&self, source: Source, used: Option<&str>) -> Result<Arc<Statement>> {
        let id = match source {
            Source::Text(text) => return self.plan(text, used).map(Arc::new),
            Source::Prepared(id) => id,
        };
        let unprepared = || Error::Unprepared(id.into());
        let old = self.statements.get(id).ok_or_else(unprepared)?;
        if old.epoch == self.epoch() {
            return Ok(old);
        }
        let new = self.plan(&old.text, old.used.as_deref()).map_err(|_| unprepared())?;
        // The client must learn of new columns or types, which only preparing again tells it.
        if new.planned.markers != old.planned.markers
            || new.planned.result() != old.planned.result()
        {
            return Err(unprepared());
        }
        Ok(self.statements.insert(id.try_into().map_err(|_| unprepared())?, new))
    }
}
