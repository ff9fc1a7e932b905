//! Fills in a transcript's missing replies from a real server.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};

use super::session::{Session, describe};
use super::{Action, Case, Expectations, Pattern, Subject, parse_cases, promised};
use crate::PATIENCE;

/// Replies by the number of the line that they follow.
type Replies = BTreeMap<usize, Pattern>;

/// Returns `text` with a reply under each command that had none. Written replies stay as they are.
/// `start` gives the server that decides a case, or nothing to leave that case alone.
pub fn record<S: Subject>(
    text: &str,
    start: impl Fn(&Case) -> Result<Option<S>>,
) -> Result<String> {
    let mut replies = Replies::new();
    for case in parse_cases(text)? {
        let is_complete =
            case.steps.iter().all(|step| step.expected.is_some() || !step.action.has_reply());
        if !is_complete && let Some(subject) = start(&case)? {
            record_case(&case, &subject, &mut replies).context(case.name)?;
        }
    }
    let with_reply = |(number, line)| match replies.get(&number) {
        Some(reply) => format!("{line}\n{reply}\n"),
        None => format!("{line}\n"),
    };
    Ok((1..).zip(text.lines()).map(with_reply).collect())
}

fn record_case(case: &Case, subject: &impl Subject, replies: &mut Replies) -> Result<()> {
    let mut session = Session::new(subject, PATIENCE);
    let mut expectations: HashMap<&str, Expectations> = HashMap::new();
    for step in &case.steps {
        let reply = session.perform(step).with_context(|| describe(step))?;
        let pattern = match (&step.action, &reply) {
            (Action::Call(args), Some(reply)) => {
                expectations.entry(&step.connection).or_default().after(args, reply, promised)
            }
            (_, Some(reply)) => reply.into(),
            (_, None) => Pattern::Closed,
        };
        if step.expected.is_some() {
            // Only the captures matter here: a wrong reply is for a check to report.
            let _ = session.check(step, reply.as_ref());
        } else if step.action.has_reply() {
            replies.insert(step.line, pattern);
        }
    }
    Ok(())
}
