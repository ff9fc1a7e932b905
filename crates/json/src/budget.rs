//! The bound on the work of one command.
//!
//! A short path can ask for work that is exponential in its length, as `$..*..*..*` does, and a
//! shard is locked meanwhile. So work is counted in steps: one for each value that is visited,
//! compared, printed or copied, and one for each eight bytes of text. The count depends on nothing
//! but the command and the document, so a replica accepts what its primary accepted.

use crate::path::Patterns;
use crate::{Json, JsonError};

const BASE_STEPS: u64 = 1_000_000;
/// How many times over a command may also read each of its documents.
const PASSES: u64 = 32;

pub struct Budget {
    steps_left: u64,
    patterns: Patterns,
}

/// Work on one document, paid from a budget.
pub struct Query<'doc, 'budget> {
    budget: &'budget mut Budget,
    root: &'doc Json,
    is_measured: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self { steps_left: BASE_STEPS, patterns: Patterns::default() }
    }
}

impl Budget {
    pub fn unlimited() -> Self {
        Self { steps_left: u64::MAX, ..Self::default() }
    }

    pub fn query<'doc>(&mut self, root: &'doc Json) -> Query<'doc, '_> {
        Query { budget: self, root, is_measured: false }
    }
}

impl<'doc> Query<'doc, '_> {
    #[inline]
    pub fn spend(&mut self, steps: u64) -> Result<(), JsonError> {
        if steps > self.budget.steps_left {
            self.measure_document();
        }
        let left = self.budget.steps_left.checked_sub(steps);
        self.budget.steps_left = left.ok_or(JsonError::TooCostly)?;
        Ok(())
    }

    /// Measuring takes a pass, so it waits until the steps are needed.
    #[cold]
    fn measure_document(&mut self) {
        if !std::mem::replace(&mut self.is_measured, true) {
            self.budget.steps_left += PASSES * self.root.size();
        }
    }

    pub(crate) fn root(&self) -> &'doc Json {
        self.root
    }

    pub(crate) fn patterns(&mut self) -> &mut Patterns {
        &mut self.budget.patterns
    }
}
