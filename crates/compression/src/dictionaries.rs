//! Every dictionary that has been in use. Nothing counts the entries that need one, so it is kept
//! for reading until the process ends, and their number is bounded instead.

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use zstd::zstd_safe::{CDict, DDict};

pub const NO_DICTIONARY: u8 = 0;
const MAX_DICTIONARIES: u8 = 64;

static FOR_READING: [OnceLock<DDict<'static>>; MAX_DICTIONARIES as usize] =
    [const { OnceLock::new() }; _];
static NEWEST: RwLock<Option<Arc<Dictionary>>> = RwLock::new(None);

pub struct Dictionary {
    /// From one, in the order of their adoption.
    pub slot: u8,
    pub for_writing: CDict<'static>,
}

impl Dictionary {
    /// The one that would come next, unless every slot is taken.
    pub fn candidate(bytes: &[u8]) -> Option<Self> {
        let slot = Some(dictionary_count() + 1).filter(|slot| *slot <= MAX_DICTIONARIES)?;
        Some(Self { slot, for_writing: CDict::create(bytes, crate::LEVEL) })
    }

    /// Does nothing if another candidate has taken the slot.
    pub fn adopt(self, bytes: &[u8]) {
        let mut newest = NEWEST.write();
        if FOR_READING[usize::from(self.slot) - 1].set(DDict::create(bytes)).is_ok() {
            *newest = Some(Arc::new(self));
        }
    }
}

pub fn dictionary_count() -> u8 {
    NEWEST.read().as_ref().map_or(0, |newest| newest.slot)
}

pub fn newest() -> Option<Arc<Dictionary>> {
    NEWEST.read().clone()
}

pub fn for_reading(slot: u8) -> Option<&'static DDict<'static>> {
    FOR_READING[usize::from(slot).checked_sub(1)?].get()
}
