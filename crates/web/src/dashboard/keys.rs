//! Big keys and memory by prefix, from a slow walk that moves only while a dashboard is open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use acl::User;
use health::{Biggest, Prefixes, show};

use super::BUSY_PERIOD;
use super::panels::{ROWS, Rank, Ranking};
use crate::source::{KeySize, Source, Walk};

/// What a survey may spend in each second.
const STEP: Duration = Duration::from_millis(3);
/// After so long without a viewer, its findings are out of date.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
const MAX_SURVEYS: usize = 4;

/// Users who may read every key share a survey. Any other has its own, so that no total includes
/// a key that is hidden from it.
#[derive(Default)]
pub struct Surveys(Vec<Survey>);

struct Survey {
    limited_to: Option<Arc<User>>,
    stepped_at: Option<Instant>,
    cursor: u128,
    running: Findings,
    finished: Option<Findings>,
}

struct Findings {
    /// Hidden keys too.
    visited: u64,
    prefixes: Prefixes,
    /// Each with its name and description.
    biggest: Biggest<(String, String)>,
}

impl Surveys {
    /// `keys` is how many the role has. Nothing, if it is a role without keys.
    pub fn advance(
        &mut self,
        source: &dyn Source,
        user: &Arc<User>,
        keys: f64,
    ) -> Option<[Ranking; 2]> {
        let survey = self.survey_for(user);
        if survey.stepped_at.is_none_or(|at| at.elapsed() >= BUSY_PERIOD) {
            survey.step(source)?;
        }
        let findings = survey.finished.as_ref().unwrap_or(&survey.running);
        let is_whole = survey.finished.is_some();
        let seen = if is_whole { 1.0 } else { (findings.visited.max(1) as f64 / keys).min(1.0) };
        Some(findings.rankings((!is_whole).then_some(seen)))
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|survey| survey.stepped_at.is_some_and(|at| at.elapsed() < FORGOTTEN_AFTER));
    }

    fn survey_for(&mut self, user: &Arc<User>) -> &mut Survey {
        let limited_to = (!user.may_read_every_key()).then(|| user.clone());
        // A user whose rules change is a new allocation, and so starts again.
        let identity = |user: &Option<Arc<User>>| user.as_ref().map(Arc::as_ptr);
        let known = self.0.iter().position(|it| identity(&it.limited_to) == identity(&limited_to));
        let survey = known.map(|place| self.0.remove(place)).unwrap_or_else(|| Survey {
            limited_to,
            stepped_at: None,
            cursor: 0,
            running: Findings::new(),
            finished: None,
        });
        self.0.truncate(MAX_SURVEYS - 1);
        self.0.insert(0, survey);
        &mut self.0[0]
    }
}

impl Survey {
    fn step(&mut self, source: &dyn Source) -> Option<()> {
        let walk = source.walk_keys(self.cursor, STEP, &mut |key| {
            self.running.visited += 1;
            if self.limited_to.as_ref().is_none_or(|user| user.may_read_key(key.key)) {
                self.running.add(key);
            }
        });
        match walk {
            Walk::NoKeyspace => return None,
            Walk::PausedAt(cursor) => self.cursor = cursor,
            Walk::Ended => {
                self.finished = Some(std::mem::replace(&mut self.running, Findings::new()));
                self.cursor = 0;
            }
        }
        self.stepped_at = Some(Instant::now());
        Some(())
    }
}

impl Findings {
    fn new() -> Self {
        Self { visited: 0, prefixes: Prefixes::default(), biggest: Biggest::new(ROWS) }
    }

    fn add(&mut self, KeySize { database, key, kind, bytes, has_ttl }: KeySize) {
        self.prefixes.add(key, bytes, has_ttl);
        self.biggest.offer(bytes, || match database {
            0 => (show::key(key), kind.into()),
            _ => (show::key(key), format!("{kind} in db{database}")),
        });
    }

    /// Keys come in the order of their hashes, so the share `seen` of them stands for the rest.
    fn rankings(&self, seen: Option<f64>) -> [Ranking; 2] {
        let note = |start: &str| match seen {
            Some(seen) => format!("{start} {}% of keys", show::count(100.0 * seen)),
            None => format!("of {} keys", show::count(self.prefixes.total().keys as f64)),
        };
        let big_key = |(bytes, (name, detail)): &(u64, (String, String))| Rank {
            name: name.clone(),
            detail: detail.clone(),
            figure: show::bytes(*bytes as f64),
            size: *bytes as f64,
        };
        let in_all = |figure: u64| figure as f64 / seen.unwrap_or(1.0);
        let group = |(prefix, usage): (&[u8], health::Usage)| Rank {
            name: if prefix.is_empty() { "(no prefix)".into() } else { show::key(prefix) + "*" },
            detail: match in_all(usage.keys).round() {
                1.0 => "1 key".into(),
                keys => format!("{} keys", show::count(keys)),
            },
            figure: show::bytes(in_all(usage.bytes)),
            size: usage.bytes as f64,
        };
        [
            Ranking {
                title: "Big keys",
                note: note("in the first"),
                ranks: self.biggest.items().iter().map(big_key).collect(),
            },
            Ranking {
                title: "Memory by prefix",
                note: note("estimated from"),
                ranks: self.prefixes.largest(ROWS).into_iter().map(group).collect(),
            },
        ]
    }
}
