//! Values of module types, and whether a server without modules could follow the log.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use collections::Entry;
use collections::module::{AnyModule, Module, Roll};

use super::{Db, Edit, Ledger, WrongType};
use crate::Keyspace;

#[derive(Default)]
pub(crate) struct ModuleUse {
    roll: Arc<Roll>,
    /// Past where the log ended when such a value was last stored.
    last_stored_at: AtomicU64,
}

impl ModuleUse {
    pub fn on_same_roll(&self) -> Self {
        Self { roll: self.roll.clone(), ..Self::default() }
    }
}

impl Db {
    /// Whether the value is one that a replica which is not larder would have to do without.
    pub fn needs_larder(&self, entry: &Entry) -> bool {
        self.ledger.needing_larder(entry).is_some()
    }

    #[inline]
    pub fn module<T: Module>(&self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        self.entry(key).map(|entry| entry.as_module().ok_or(WrongType)).transpose()
    }

    /// Changes a value if its key exists. A new one is stored with [`Db::put`].
    #[inline]
    pub fn update_module<T: Module, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        work: impl FnOnce(&mut T, &mut Edit<'_>) -> Result<R, E>,
    ) -> Result<Option<R>, E> {
        self.change(key, || None, |entry, edit| work(entry.as_module_mut().ok_or(WrongType)?, edit))
            .transpose()
    }
}

impl Ledger {
    #[inline]
    fn needing_larder<'a>(&self, entry: &'a Entry) -> Option<&'a dyn AnyModule> {
        let is_saved_as_redis_does =
            |value: &dyn AnyModule| value.saved_as().0 == value.type_name();
        entry
            .as_any_module()
            .filter(|value| !(self.config.replicas_have_json && is_saved_as_redis_does(*value)))
    }

    /// For each entry that comes in whole. This is before its command reaches the log.
    #[inline]
    pub(super) fn note_module(&self, entry: &Entry) {
        if let Some(value) = self.needing_larder(entry) {
            let ModuleUse { roll, last_stored_at } = &self.keyspace.modules;
            value.enrol(roll);
            let end = self.keyspace.log.end();
            last_stored_at.update(SeqCst, SeqCst, |before| before.max(end) + 1);
        }
    }
}

impl Keyspace {
    /// Whether any value [needs larder](Db::needs_larder). One that waits to be freed still counts.
    pub fn has_modules(&self) -> bool {
        !self.modules.roll.is_empty()
    }

    /// A log offset that moves on whenever such a value is stored, before the log can show it.
    pub fn modules_stored_until(&self) -> u64 {
        self.modules.last_stored_at.load(SeqCst)
    }
}
