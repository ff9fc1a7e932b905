//! Runs many cases, and reports every one that fails.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::{Authority, Case, Subject, parse_cases, run_case};
use crate::{Peer, ServerProcess};

/// Only cases whose `file: name` contains this variable's value are run.
const FILTER_VARIABLE: &str = "LARDER_TRANSCRIPTS";

/// Cases mostly wait for a server to start or answer, so more threads than cores still help.
const THREADS: usize = 4;

#[derive(Default)]
pub struct Suite {
    /// Each case under its title, `file: name`.
    cases: Vec<(String, Case)>,
}

impl Suite {
    /// Reads transcript files, and folders of them.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let filter = std::env::var(FILTER_VARIABLE).unwrap_or_default();
        let mut suite = Self::default();
        for path in paths {
            for file in files_at(path.as_ref())? {
                let name = file.file_name().unwrap_or_default().display().to_string();
                // A filter that names one file is not held up by a mistake in another.
                if filter.split_once(".txt").is_some_and(|(stem, _)| !name.contains(stem)) {
                    continue;
                }
                let cases = parse_cases(&fs::read_to_string(&file)?).context(name.clone())?;
                let titled = cases.into_iter().map(|case| (format!("{name}: {}", case.name), case));
                suite.cases.extend(titled.filter(|(title, _)| title.contains(&filter)));
            }
        }
        ensure!(!suite.cases.is_empty(), "found no case (is {FILTER_VARIABLE} too narrow?)");
        Ok(suite)
    }

    /// Runs each case on the fresh server that `start` gives it, or skips it if there is none.
    pub fn run<S: Subject>(&self, start: impl Fn(&Case) -> Result<Option<S>> + Sync) -> Tally {
        let (queue, tally) = (Mutex::new(self.cases.iter()), Mutex::new(Tally::default()));
        let next = || queue.lock().expect("no case panics under the lock").next();
        let work = || {
            while let Some((title, case)) = next() {
                let run = |subject: Option<S>| subject.map(|it| run_case(case, &it)).transpose();
                let outcome = start(case).and_then(run);
                let mut tally = tally.lock().expect("no case panics under the lock");
                match outcome {
                    Ok(Some(())) => tally.passed += 1,
                    Ok(None) => tally.skipped += 1,
                    Err(error) => tally.failures.push(format!("{title}\n{error:#}")),
                }
            }
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        tally.into_inner().expect("no case panics under the lock")
    }

    /// Runs each case that leaves the clock alone on the peer that decides it.
    pub fn run_on_peers(&self) -> Tally {
        self.run(|case| if case.moves_the_clock() { Ok(None) } else { case.start_peer() })
    }
}

impl Case {
    /// Starts the peer that decides this case, if one does.
    pub fn start_peer(&self) -> Result<Option<ServerProcess>> {
        match self.authority {
            Authority::Redis => Peer::Redis.start(&self.options).map(Some),
            Authority::Valkey => Peer::Valkey.start(&self.options).map(Some),
            Authority::Larder => Ok(None),
        }
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "txt"));
    files.sort();
    Ok(files)
}

#[derive(Debug, Default)]
#[must_use]
pub struct Tally {
    pub passed: usize,
    pub skipped: usize,
    pub failures: Vec<String>,
}

impl Tally {
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failures.is_empty(), "\n{self}");
    }
}

impl Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for failure in &self.failures {
            writeln!(out, "FAILED {failure}\n")?;
        }
        let Self { passed, skipped, failures } = self;
        write!(out, "transcripts: {passed} passed, {} failed, {skipped} skipped", failures.len())
    }
}
