//! What is wrong with a setup, and what mends it.

use std::fmt;

use crate::change::Table;
use crate::rules::Rule;

/// An error that retrying will not cure. It ends a reader that has not started yet.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub struct Problem {
    /// Otherwise it is a warning, and larder can run.
    pub is_fatal: bool,
    what: String,
    fix: String,
}

impl Problem {
    pub fn error(what: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { is_fatal: true, what: what.into(), fix: fix.into() }
    }

    pub fn warning(what: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { is_fatal: false, ..Problem::error(what, fix) }
    }

    pub fn missing_columns(rules: &[Rule], table: &Table) -> Vec<Problem> {
        let names = Vec::from_iter(table.columns.iter().map(|column| column.name.as_str()));
        let rules = rules.iter().filter(|rule| rule.table == table.name);
        let uses = rules.flat_map(|rule| rule.columns().map(|column| (rule.line, column)));
        uses.filter(|(_, column)| table.find(column).is_none())
            .map(|(line, column)| {
                Problem::error(
                    format!("the rule at line {line} uses {column}, which {} lacks", table.name),
                    format!("use one of its columns: {}", names.join(", ")),
                )
            })
            .collect()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n    fix: {}", self.what, self.fix)
    }
}

/// Logs the problems, or refuses to start if one is fatal. A setup that has run before is never
/// refused: its cache would go stale, while running on only invalidates more than it must.
pub fn review(problems: &[Problem], has_run_before: bool) -> Result<(), Refusal> {
    let fatal = Vec::from_iter(problems.iter().filter(|p| p.is_fatal).map(Problem::to_string));
    if !has_run_before && !fatal.is_empty() {
        return Err(Refusal(fatal.join("\n")));
    }
    for Problem { what, fix, .. } in problems {
        tracing::warn!("{what}; fix: {fix}");
    }
    Ok(())
}
