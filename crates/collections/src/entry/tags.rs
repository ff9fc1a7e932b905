//! The tags in an entry's header.

use std::slice;

use super::Entry;
use crate::tags::{MAX_TAGS, Tag};

impl Entry {
    #[inline(always)]
    pub fn tags(&self) -> &[Tag] {
        let layout = self.layout();
        if layout.shape.tags == 0 {
            return &[];
        }
        // SAFETY: the header ends with this many tags, aligned, which the entry owns.
        unsafe { slice::from_raw_parts(layout.tags_in(self.start()), layout.shape.tags) }
    }

    #[inline(always)]
    pub fn is_tagged(&self) -> bool {
        self.layout().shape.tags != 0
    }

    /// Whether one of its tags had been invalidated when the tag clock showed `clock`.
    #[inline(always)]
    pub fn was_dead_at(&self, clock: u64) -> bool {
        self.tags().iter().any(|tag| tag.was_invalid_at(clock))
    }

    /// A tagged entry is also [timed](Entry::is_timed), so that lookups pass over all others by
    /// the one test that they make anyway.
    pub fn set_tags(&mut self, tags: &[Tag]) {
        assert!(tags.len() <= MAX_TAGS);
        if !tags.is_empty() || self.is_tagged() {
            self.rebuild(None, self.deadline(), Some(tags));
            self.set_timed(true);
        }
    }
}
