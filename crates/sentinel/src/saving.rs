//! Writing sentinel.conf. A slow disk must not stop the event loop, which would look like TILT.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use config::RewriteError;
use topology::sentinel::Version;

use crate::driver::{Driver, Mail};
use crate::file::File;

const RETRY: Duration = Duration::from_secs(1);

/// The version that a save has put on disk, unless it was there already.
type Outcome = Result<Option<Version>, RewriteError>;

#[derive(Default)]
pub struct Saving {
    /// One save runs at a time, so that an older state never replaces a newer.
    running: Option<JoinHandle<Outcome>>,
    failed_at: Option<Instant>,
}

impl Driver {
    fn save_job(&self) -> impl FnOnce() -> Outcome + use<> {
        let (version, config) = (self.sentinel.unsaved(), self.config.clone());
        let (state, allows_script_changes) = (self.sentinel.state(), self.allows_script_changes);
        move || {
            config.rewrite_sentinel(File { state, allows_script_changes }.lines()).map(|()| version)
        }
    }

    pub fn start_save_if_due(&mut self) {
        let Saving { running: None, failed_at } = &self.saving else { return };
        if self.sentinel.unsaved().is_none() || failed_at.is_some_and(|at| at.elapsed() < RETRY) {
            return;
        }
        let (job, mailbox) = (self.save_job(), self.mailbox.clone());
        let save = move || {
            let outcome = job();
            mailbox.post(Mail::Saved(thread::current().id()));
            outcome
        };
        match thread::Builder::new().name("saver".into()).spawn(save) {
            Ok(thread) => self.saving.running = Some(thread),
            Err(error) => _ = self.note_save(Err(error.into())),
        }
    }

    /// Waits for the running save, if there is one and `is_it` holds for its thread.
    pub fn finish_save(&mut self, is_it: impl FnOnce(thread::ThreadId) -> bool) {
        if let Some(running) = self.saving.running.take_if(|running| is_it(running.thread().id())) {
            _ = self.note_save(running.join().expect("a save does not panic"));
        }
    }

    /// For a command whose reply says that a change is on disk.
    pub fn save(&mut self) -> Result<(), RewriteError> {
        self.finish_save(|_| true);
        self.note_save(self.save_job()())
    }

    fn note_save(&mut self, outcome: Outcome) -> Result<(), RewriteError> {
        self.saving.failed_at = outcome.is_err().then(Instant::now);
        match &outcome {
            Ok(version) => version.iter().for_each(|version| self.sentinel.handle_saved(*version)),
            Err(error) => self
                .complain(format!("This sentinel cannot vote until it can save its file: {error}")),
        }
        outcome.map(drop)
    }
}
