//! Looks for one order of all the clients' calls that keeps each client's own order, keeps a call
//! that had returned before one that began later, and in which the model gives every reply.
//!
//! This is Wing and Gong's search, with Lowe's memory of where it has been.

use std::collections::HashSet;

use resp::Value;

use super::model::{Request, State};

#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub reply: Value,
    pub began: u64,
    pub ended: u64,
}

/// Each client's calls, in its order.
pub type History = Vec<Vec<Call>>;

/// An error describes the furthest point that any order reaches.
pub fn check(history: &History) -> Result<(), String> {
    let start = (vec![0; history.len()], State::default());
    let (mut seen, mut open, mut furthest) = (HashSet::new(), vec![start.clone()], start);
    while let Some((done, state)) = open.pop() {
        let next = Vec::from_iter(next_calls(history, &done));
        let Some(first_end) = next.iter().map(|(_, call)| call.ended).min() else { return Ok(()) };
        for (client, call) in next.into_iter().filter(|(_, call)| call.began < first_end) {
            let (mut done, mut state) = (done.clone(), state.clone());
            done[client] += 1;
            if state.explains(client, &call.request, &call.reply)
                && seen.insert((done.clone(), state.clone()))
            {
                open.push((done, state));
            }
        }
        if done.iter().sum::<usize>() > furthest.0.iter().sum() {
            furthest = (done, state);
        }
    }
    let stuck =
        next_calls(history, &furthest.0).map(|(client, call)| format!("{client}: {call:?}"));
    Err(format!("in {:?}, none can be next:\n{}", furthest.1, Vec::from_iter(stuck).join("\n")))
}

fn next_calls<'a>(history: &'a History, done: &[usize]) -> impl Iterator<Item = (usize, &'a Call)> {
    let next = history.iter().zip(done).map(|(calls, done)| calls.get(*done));
    next.enumerate().filter_map(|(client, call)| Some((client, call?)))
}
