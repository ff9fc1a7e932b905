//! What replication keeps across a restart: its place in the stream, in an RDB's AUX fields, and
//! the node's [`Record`], in a small file of its own.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use config::{AppendFsync, Config};
use keyspace::Db;
use storage::{Draft, FileError, FileReader, OnFile};
use topology::protocol::Fence;
use topology::replication::{Boot, Node, Record, ReplId, Restored};

use crate::observe::system;
use crate::persistence::{Fields, LoadError};
use crate::shared::{Gates, Shared};

const VERSION: u64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// In the record: the files lack no invalidation, so entries that leases filled can stay.
const FINAL: &str = "saved-finally";
/// In the record: the start of the machine until which the AOF has all that was answered.
const JOURNAL_BOOT: &str = "journal-boot";
const ANY_BOOT: &str = "any";

/// Where in the stream some saved data stands.
pub struct Resumption {
    pub(super) restored: Restored,
    database: u32,
    pledges: Option<Vec<u8>>,
}

pub(super) fn field<'a>(fields: &'a Fields, name: &str) -> Option<&'a [u8]> {
    fields.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value.as_slice())
}

fn number(fields: &Fields, name: &str) -> Option<u64> {
    field(fields, name).and_then(resp::parse_u64).filter(|number| *number < 1 << 62)
}

/// The database that the stream after a snapshot has selected. Nothing if there is no such.
pub(super) fn stream_database(fields: &Fields, config: &Config) -> Option<u32> {
    let database = number(fields, "repl-stream-db").unwrap_or(0);
    (database < config.databases as u64).then_some(database as u32)
}

impl Resumption {
    pub fn from_fields(fields: &Fields, config: &Config) -> Option<Self> {
        let (id, offset) =
            (ReplId::parse(field(fields, "repl-id")?)?, number(fields, "repl-offset")?);
        let restored = Restored { id, offset, epoch: number(fields, "larder-epoch").unwrap_or(0) };
        let pledges = field(fields, Shared::PLEDGES).map(Vec::from);
        Some(Self { restored, database: stream_database(fields, config)?, pledges })
    }
}

/// Servers that share a `dir` differ in their ports.
fn path(config: &Config) -> PathBuf {
    config.dir.join(format!(
        "replication-{}.state",
        if config.port == 0 { config.tls_port } else { config.port }
    ))
}

pub(super) fn parse_file(text: &[u8]) -> Result<(Record, Fields), &'static str> {
    let text = String::from_utf8_lossy(text);
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    let fields = Fields::from_iter(pairs.map(|(name, value)| (name.into(), value.into())));
    match (number(&fields, "version"), parse_record(&fields)) {
        (Some(VERSION), Some(record)) => Ok((record, fields)),
        (Some(VERSION) | None, _) => Err("it is damaged"),
        (Some(_), _) => Err("another version of larder wrote it"),
    }
}

fn parse_record(fields: &Fields) -> Option<Record> {
    let flag = |name| number(fields, name).map(|value| value != 0);
    let leader = String::from_utf8(field(fields, "fence-leader")?.to_vec()).ok()?;
    Some(Record {
        is_watched: flag("watched")?,
        had_replicas: flag("had-replicas")?,
        stopped_cleanly: flag("stopped-cleanly")?,
        fence: Fence { epoch: resp::parse_u64(field(fields, "fence-epoch")?)?, leader },
        elected_in: number(fields, "elected-in").unwrap_or(0),
        journaled_in: number(fields, "journaled-in"),
    })
}

impl Shared {
    /// The log's end, and the AUX fields that say where that is in the stream. No write is running.
    pub fn history_fields(&self) -> (u64, Vec<(&'static str, String)>) {
        let pledges = self.pledges_field();
        let (state, (end, selected)) = (self.observe(), self.keyspace.log().position());
        let fields =
            state.node.restorable().into_iter().flat_map(|Restored { id, epoch, .. }| {
                [
                    ("repl-stream-db", selected.unwrap_or(0).to_string()),
                    ("repl-id", id.to_string()),
                    ("repl-offset", state.stream_offset(end).to_string()),
                    ("larder-epoch", epoch.to_string()),
                ]
                .into_iter()
                .chain(pledges.clone())
            });
        (end, fields.collect())
    }

    /// Starts the node, once the data is loaded: from an RDB, which may give a `resumption`, or
    /// else perhaps from an AOF of `aof_bytes`.
    pub fn boot_replication(
        &self,
        resumption: Option<Resumption>,
        is_from_rdb: bool,
        aof_bytes: Option<u64>,
    ) -> Result<(), LoadError> {
        let config = self.keyspace.config();
        let (record, fields) = self.read_record(&config)?;
        let is_same_aof = aof_bytes.is_some() && aof_bytes == number(&fields, "aof-bytes");
        let resumption =
            resumption.or(Resumption::from_fields(&fields, &config).filter(|_| is_same_aof));
        let has_had_power = field(&fields, JOURNAL_BOOT).is_some_and(|boot| {
            boot == ANY_BOOT.as_bytes() || system::boot_id().is_some_and(|id| boot == id.as_bytes())
        });
        let boot = Boot {
            now: self.moment(),
            seed: fastrand::u64(..),
            primary: self
                .cluster
                .as_ref()
                .map_or(super::configured_primary(&config), |bus| bus.first_primary.clone()),
            record,
            restored: resumption.as_ref().map(|resumption| resumption.restored),
            has_whole_journal: aof_bytes.is_some() && has_had_power,
        };
        if let Some(resumption) = &resumption {
            self.load_pledges(resumption.pledges.as_deref());
        }
        let (mut db, is_final) = (Db::new(self.keyspace.clone()), field(&fields, FINAL).is_some());
        db.wait_to_roam();
        if is_from_rdb && !is_final && boot.primary.is_none() {
            self.note_old_snapshot(&mut db);
        }
        self.steer_stopped(&mut db, |state| {
            state.node = Node::start(super::settings(&self.keyspace.config()), boot);
            (0..state.voters).for_each(|_| state.node.voter_joined());
            state.shift = state.node.offset() as i64 - self.keyspace.log().end() as i64;
            resumption.inspect(|resumption| self.keyspace.log().select(resumption.database));
        });
        db.unlock();
        // From here on the data changes, so the file must no longer speak of a clean stop.
        let has_place = field(&fields, "repl-id").is_some();
        Ok(self.write_record((has_place || is_final).then(Vec::new))?)
    }

    /// Lets the node act, once the AOF is ready to take what it applies.
    pub fn release_replication(&self) {
        let mut db = Db::new(self.keyspace.clone());
        db.wait_to_roam();
        self.replication
            .stats
            .changes_at_boot
            .store(self.keyspace.total(|counters| &counters.changes), SeqCst);
        self.steer_stopped(&mut db, |state| state.has_booted = true);
    }

    pub(super) fn has_changed_since_boot(&self) -> bool {
        self.keyspace.total(|counters| &counters.changes)
            != self.replication.stats.changes_at_boot.load(SeqCst)
    }

    fn read_record(&self, config: &Config) -> Result<(Record, Fields), LoadError> {
        let (path, mut text) = (path(config), Vec::new());
        let file = match self.persistence.disk.open(&path, false) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            file => file.on("open", &path)?,
        };
        FileReader { file, offset: 0 }
            .take(MAX_FILE_BYTES)
            .read_to_end(&mut text)
            .on("read", &path)?;
        parse_file(&text).map_err(|cause| {
            let problem =
                format!("{cause}. Removing it lifts this node's fence and its restart guard");
            LoadError::Contents { path, problem }
        })
    }

    /// Tells the node whether its AOF would let it resume after a crash.
    pub(super) fn review_journal(&self) {
        if self.gates().contains(Gates::LOADING) {
            return;
        } else if !self.persistence.journal.is_whole() {
            return self.replication.state.lock().node.distrust_journal();
        }
        let epoch = self.replication.state.lock().node.unjournaled_epoch();
        // What it took in as a replica was answered by another, and may not be in the file yet.
        if let Some(epoch) = epoch.filter(|_| self.sync_journal()) {
            self.replication.state.lock().node.note_journaled(epoch);
        }
    }

    /// Puts the node's record on disk, if it has changed.
    pub fn save_record(&self) -> Result<(), FileError> {
        let has_booted = self.replication.state.lock().has_booted;
        if has_booted { self.write_record(None) } else { Ok(()) }
    }

    /// With `more` fields, even with none, the file is written whether or not the record changed.
    fn write_record(&self, more: Option<Vec<(&str, String)>>) -> Result<(), FileError> {
        let _alone = self.replication.recording.lock();
        let state = self.replication.state.lock();
        let Some(record) =
            state.node.unsaved().or_else(|| more.is_some().then(|| state.node.record()))
        else {
            return Ok(());
        };
        drop(state);
        let flag = |value| u8::from(value).to_string();
        let fields = [
            ("version", VERSION.to_string()),
            ("watched", flag(record.is_watched)),
            ("had-replicas", flag(record.had_replicas)),
            ("stopped-cleanly", flag(record.stopped_cleanly)),
            ("fence-epoch", record.fence.epoch.to_string()),
            ("elected-in", record.elected_in.to_string()),
            ("fence-leader", record.fence.leader.clone()),
        ];
        let boot = || match self.keyspace.config().appendfsync {
            AppendFsync::Always => Some(ANY_BOOT.into()),
            _ => system::boot_id(),
        };
        let journal = record
            .journaled_in
            .and_then(|epoch| Some([("journaled-in", epoch.to_string()), (JOURNAL_BOOT, boot()?)]));
        let lines = fields
            .into_iter()
            .chain(journal.into_iter().flatten())
            .chain(more.into_iter().flatten())
            .map(|(name, value)| format!("{name} {value}\n"));
        let path = path(&self.keyspace.config());
        let written = Draft::new(&self.persistence.disk, &path).and_then(|mut draft| {
            draft.append(String::from_iter(lines).as_bytes())?;
            draft.publish(&path)
        });
        written.inspect_err(|error| {
            tracing::warn!("The state of replication is not saved: {error}")
        })?;
        self.replication.state.lock().node.note_saved(record);
        Ok(())
    }

    /// With writes paused: waits until the replicas have the whole stream, for `patience` at most.
    /// The stream then stands still, until [`Shared::resume_replication`].
    pub fn drain_replicas(&self, patience: Duration, is_aborted: impl Fn() -> bool) {
        let (end, started) = (self.keyspace.log().end(), Instant::now());
        let is_behind = || {
            self.replicas_that_have(end, false)
                < self.read_replication(|node| node.online_replicas().count())
        };
        if !patience.is_zero() && is_behind() {
            self.remark(&["REPLCONF", "GETACK", "*"]);
        }
        self.replication.is_ending.store(true, SeqCst);
        self.announce_log(&mut 0, None);
        while is_behind() && !is_aborted() && !self.gates().contains(Gates::STOPPING) {
            if started.elapsed() >= patience {
                return tracing::warn!("Shutting down, though some replica lacks the last writes");
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn resume_replication(&self) {
        self.replication.is_ending.store(false, SeqCst);
    }

    /// The last step of a clean stop. An AOF has no place for its offset, so that goes in the record.
    pub fn end_replication(&self, has_saved_data: bool) {
        if self.gates().contains(Gates::LOADING) {
            return;
        }
        let mut db = Db::new(self.keyspace.clone());
        db.wait_to_roam();
        self.steer_stopped(&mut db, |state| {
            self.replication.current_link.store(0, SeqCst);
            state.node.stop(has_saved_data);
        });
        let mut fields = self.history_fields().1;
        let aof_bytes = (!fields.is_empty()).then(|| self.synced_aof_bytes()).flatten();
        fields.extend(aof_bytes.map(|bytes| ("aof-bytes", bytes.to_string())));
        let mut more = aof_bytes.map(|_| fields);
        if has_saved_data && self.keyspace.tag_book().contains(collections::tags::Tag::LEASED) {
            more.get_or_insert_default().push((FINAL, "1".into()));
        }
        // A failure is logged, and makes the next start an unclean one.
        _ = self.write_record(more);
        self.stop();
    }
}
