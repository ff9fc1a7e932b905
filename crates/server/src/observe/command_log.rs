//! The latest commands that were slow or large, for SLOWLOG and COMMANDLOG.

use std::collections::{HashMap, VecDeque};

use config::Config;
use spec::CommandId;

use crate::client::Client;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    /// Measures microseconds. The other two measure bytes.
    Slow,
    LargeRequest,
    LargeReply,
}

impl LogKind {
    /// Nothing if the log is off.
    pub(super) fn threshold(self, config: &Config) -> Option<u64> {
        let threshold = match self {
            Self::Slow => config.slowlog_log_slower_than,
            Self::LargeRequest => config.commandlog_request_larger_than,
            Self::LargeReply => config.commandlog_reply_larger_than,
        };
        threshold.try_into().ok().filter(|_| self.capacity(config) > 0)
    }

    pub(super) fn admits(self, config: &Config, measure: u64) -> bool {
        self.threshold(config).is_some_and(|threshold| measure >= threshold)
    }

    pub fn capacity(self, config: &Config) -> usize {
        match self {
            Self::Slow => config.slowlog_max_len,
            Self::LargeRequest => config.commandlog_large_request_max_len,
            Self::LargeReply => config.commandlog_large_reply_max_len,
        }
    }
}

pub struct Entry {
    command: CommandId,
    /// Unix time in seconds.
    pub at: i64,
    pub measure: u64,
    pub args: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: String,
}

impl Entry {
    /// Keeps only the start of a long argument, and of a long list of them.
    pub(super) fn new(
        config: &Config,
        client: &Client,
        command: CommandId,
        args: &[&[u8]],
        at: i64,
        measure: u64,
    ) -> Self {
        let shorten = |arg: &&[u8]| match arg.split_at_checked(config.slowlog_entry_max_string_len)
        {
            Some((start, rest @ [_, ..])) => {
                [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => arg.to_vec(),
        };
        let most = config.slowlog_entry_max_argc;
        let (kept, dropped) = args.split_at(if args.len() > most { most - 1 } else { args.len() });
        let note = (!dropped.is_empty())
            .then(|| format!("... ({} more arguments)", dropped.len()).into_bytes());
        Self {
            command,
            at,
            measure,
            args: kept.iter().map(shorten).chain(note).collect(),
            address: client.peer.to_string(),
            client_name: client.profile.lock().name.clone(),
        }
    }
}

/// Of all the entries since the statistics were reset, whether or not the log still has them.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
}

impl Totals {
    fn add(&mut self, measure: u64) {
        *self = Self {
            count: self.count + 1,
            sum: self.sum.saturating_add(measure),
            max: self.max.max(measure),
        };
    }
}

#[derive(Default)]
pub struct CommandLog {
    /// The newest is first.
    entries: VecDeque<Entry>,
    next_id: u64,
    pub totals: Totals,
    pub totals_by_command: HashMap<CommandId, Totals>,
}

impl CommandLog {
    pub(super) fn add(&mut self, entry: Entry, capacity: usize) {
        self.totals.add(entry.measure);
        self.totals_by_command.entry(entry.command).or_default().add(entry.measure);
        self.entries.push_front(entry);
        self.next_id += 1;
        self.truncate(capacity);
    }

    /// With their ids, the newest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (u64, &Entry)> {
        self.entries.iter().enumerate().map(|(age, entry)| (self.next_id - 1 - age as u64, entry))
    }

    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }

    pub fn reset_totals(&mut self) {
        self.totals = Totals::default();
        self.totals_by_command.clear();
    }
}
