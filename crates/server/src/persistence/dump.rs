//! Writes a snapshot to a file, as an RDB or as commands.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use collections::Entry;
use config::{Config, MaxmemoryPolicy};
use keyspace::{Db, Saved, Snapshot, Usage, Walk};
use resp::write_request;
use spec::REDIS_VERSION;
use storage::{BaseFormat, Draft, FileReader, OnFile, with_suffix};

use super::SaveError;
use crate::shared::Shared;

const WRITE_BYTES: usize = 512 * 1024;
const WRITEBACK_BYTES: u64 = 8 << 20;

/// Everything that a file holds, as of one instant.
pub struct Dump {
    snapshot: Snapshot,
    config: Arc<Config>,
    functions: Vec<Vec<u8>>,
    /// AUX fields.
    pub fields: Vec<(&'static str, String)>,
    /// The count of changes at that instant.
    pub changes: u64,
    /// The change log's end at that instant.
    pub logged_to: u64,
    is_read_at_once: bool,
}

/// What the writing is for.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub format: BaseFormat,
    /// Spreads the disk's work over the save, instead of leaving it all to the final sync.
    pub writes_back: bool,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Shared {
    /// See [`Db::begin_snapshot`].
    pub fn begin_dump(&self, db: &mut Db) -> Option<Dump> {
        let snapshot = db.begin_snapshot()?;
        let functions = self.scripting.change(|engine| {
            Vec::from_iter(engine.libraries.iter().map(|library| library.source.clone()))
        });
        let mut fields = vec![
            ("redis-ver", REDIS_VERSION.into()),
            ("larder-ver", env!("CARGO_PKG_VERSION").into()),
            ("redis-bits", usize::BITS.to_string()),
            ("ctime", (db.now() / 1000).to_string()),
            ("used-mem", collections::heap::usage::used_bytes().to_string()),
        ];
        let (logged_to, history) = self.history_fields();
        fields.extend(history.into_iter().chain(self.terms.field()));
        let changes = self.keyspace.total(|counters| &counters.changes);
        let keys = Dump::of_keys(snapshot, db);
        Some(Dump { functions, fields, changes, logged_to, is_read_at_once: false, ..keys })
    }
}

impl Dump {
    /// Nothing but the snapshot's keys, in a file that can be read while it is written.
    pub fn of_keys(snapshot: Snapshot, db: &Db) -> Self {
        let (config, logged_to) = (db.config().clone(), db.keyspace().log().end());
        let (functions, fields) = Default::default();
        Self { snapshot, config, functions, fields, changes: 0, logged_to, is_read_at_once: true }
    }

    /// Fills the draft. The snapshot has ended when this returns, so syncing holds nobody up.
    pub fn write(
        self,
        shared: &Shared,
        draft: &mut Draft,
        purpose: Purpose<'_>,
    ) -> Result<(), SaveError> {
        let Self { snapshot, config, functions, fields, is_read_at_once, .. } = self;
        let mut main = Sink::new(draft, Encoder::new(&config, purpose.format), purpose.writes_back);
        if let (true, Encoder::Rdb { writer, .. }) = (is_read_at_once, &mut main.encoder) {
            writer.use_latest_version();
        }
        main.begin(&fields, &functions)?;
        let mut walker = Walker { snapshot, huge: VecDeque::new(), purpose };

        // While a huge value streams into the file, what writers set aside must go elsewhere.
        let (mut side_draft, mut side_encoder) = (None, Encoder::new(&config, purpose.format));
        let mut walk = Walk::More;
        while walk != Walk::Done {
            let mut visited = 0;
            walk = walker.snapshot.walk(|database, entry, usage| {
                main.encoder.entry(&mut main.buffer, database, entry, usage);
                visited += 1;
            });
            visited += walker.collect(&mut main)?;
            while let Some(huge) = walker.huge.pop_front() {
                let beside = with_suffix(main.draft.path(), ".side");
                let draft = match &mut side_draft {
                    Some(draft) => draft,
                    none => none.insert(Draft::new(&shared.persistence.disk, &beside)?),
                };
                let mut side = Sink::new(draft, side_encoder, false);
                main.stream(&huge, || walker.collect(&mut side).map(drop))?;
                side.flush()?;
                side_encoder = side.encoder;
            }
            if walk == Walk::Busy {
                std::thread::sleep(Duration::from_micros(100));
            }
            walker.dawdle(visited, config.rdb_key_save_delay)?;
        }
        drop(walker);
        if let Some(side) = side_draft {
            main.append_file(&side)?;
        }
        main.finish(&side_encoder, &config)
    }
}

struct Walker<'a> {
    snapshot: Snapshot,
    huge: VecDeque<Saved>,
    purpose: Purpose<'a>,
}

impl Walker<'_> {
    /// Writes what has been set aside, but for huge values, and returns how many keys that was.
    fn collect(&mut self, sink: &mut Sink<'_>) -> Result<usize, SaveError> {
        if (self.purpose.is_cancelled)() {
            return Err(SaveError::Cancelled);
        }
        let mut count = 0;
        for saved in self.snapshot.collect() {
            count += 1;
            if saved.is_huge() {
                self.huge.push_back(saved);
            } else {
                sink.encoder.entry(&mut sink.buffer, saved.database, &saved.entry, saved.usage);
                sink.flush_if_full()?;
            }
        }
        sink.flush_if_full().map(|()| count)
    }

    /// `rdb-key-save-delay`, by which tests make a save last.
    fn dawdle(&self, keys: usize, micros_each: i32) -> Result<(), SaveError> {
        let mut left = Duration::from_micros(micros_each.max(0) as u64 * keys as u64);
        while !left.is_zero() {
            if (self.purpose.is_cancelled)() {
                return Err(SaveError::Cancelled);
            }
            let nap = left.min(Duration::from_millis(5));
            std::thread::sleep(nap);
            left -= nap;
        }
        Ok(())
    }
}

enum Encoder {
    Rdb { writer: rdb::Writer, keeps_usage: bool },
    Commands { selected: Option<u32> },
}

type Drain<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> io::Result<()>;

impl Encoder {
    fn new(config: &Config, format: BaseFormat) -> Self {
        use MaxmemoryPolicy::*;
        let policy = config.maxmemory_policy;
        let keeps_usage =
            !matches!(policy, NoEviction | AllkeysRandom | VolatileRandom | VolatileTtl);
        match format {
            BaseFormat::Rdb => Self::Rdb { writer: rdb::Writer::new(config), keeps_usage },
            BaseFormat::Commands => Self::Commands { selected: None },
        }
    }

    #[inline]
    fn entry(&mut self, out: &mut Vec<u8>, database: u32, entry: &Entry, usage: Usage) {
        match self {
            Self::Rdb { writer, keeps_usage } => {
                writer.entry(out, database, entry, keeps_usage.then_some(usage))
            }
            Self::Commands { .. } => {
                self.in_pieces(out, database, entry, usage, &mut |_| Ok(()))
                    .expect("this drain cannot fail");
            }
        }
    }

    fn in_pieces(
        &mut self,
        out: &mut Vec<u8>,
        database: u32,
        entry: &Entry,
        usage: Usage,
        drain: Drain<'_>,
    ) -> io::Result<()> {
        match self {
            Self::Rdb { writer, keeps_usage } => {
                writer.entry_in_pieces(out, database, entry, keeps_usage.then_some(usage), drain)
            }
            Self::Commands { selected } => {
                if selected.replace(database) != Some(database) {
                    write_request(out, &["SELECT", &database.to_string()]);
                }
                rdb::write_commands(out, entry, drain)
            }
        }
    }
}

struct Sink<'a> {
    encoder: Encoder,
    buffer: Vec<u8>,
    draft: &'a mut Draft,
    checksum: rdb::Checksum,
    writes_back: bool,
}

impl<'a> Sink<'a> {
    fn new(draft: &'a mut Draft, encoder: Encoder, writes_back: bool) -> Self {
        Self { encoder, buffer: Vec::new(), draft, checksum: rdb::Checksum::default(), writes_back }
    }

    fn begin(&mut self, fields: &[(&str, String)], functions: &[Vec<u8>]) -> Result<(), SaveError> {
        let out = &mut self.buffer;
        match &mut self.encoder {
            Encoder::Rdb { writer, .. } => {
                self.draft.append(&writer.version().header())?;
                fields
                    .iter()
                    .for_each(|(name, value)| writer.aux(out, name.as_bytes(), value.as_bytes()));
                functions.iter().for_each(|source| writer.function(out, source));
            }
            Encoder::Commands { .. } => {
                functions
                    .iter()
                    .for_each(|source| write_request(out, &[b"FUNCTION", &b"LOAD"[..], source]));
            }
        }
        Ok(())
    }

    #[inline]
    fn flush_if_full(&mut self) -> Result<(), SaveError> {
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), SaveError> {
        write_out(self.draft, &mut self.checksum, self.writes_back, &mut self.buffer)
    }

    /// Writes a huge value in pieces, calling `between` after each.
    fn stream(
        &mut self,
        huge: &Saved,
        mut between: impl FnMut() -> Result<(), SaveError>,
    ) -> Result<(), SaveError> {
        let Self { encoder, buffer, draft, checksum, writes_back } = self;
        let mut drain = |buffer: &mut Vec<u8>| {
            write_out(draft, checksum, *writes_back, buffer)
                .and_then(|()| between())
                .map_err(io::Error::other)
        };
        let outcome = encoder.in_pieces(buffer, huge.database, &huge.entry, huge.usage, &mut drain);
        outcome.map_err(|error| error.downcast().expect("only the drain fails"))
    }

    fn append_file(&mut self, other: &Draft) -> Result<(), SaveError> {
        let mut reader = FileReader { file: other.file().clone(), offset: 0 };
        while reader
            .by_ref()
            .take(WRITE_BYTES as u64)
            .read_to_end(&mut self.buffer)
            .on("read", other.path())?
            > 0
        {
            self.flush()?;
        }
        Ok(())
    }

    /// Only now is it known whether the data needs a later version of the format.
    fn finish(mut self, side: &Encoder, config: &Config) -> Result<(), SaveError> {
        self.flush()?;
        if let (Encoder::Rdb { writer, .. }, Encoder::Rdb { writer: side, .. }) =
            (&self.encoder, side)
        {
            let version = writer.version().max(side.version());
            self.draft
                .append(&rdb::footer(version, config.rdbchecksum.then_some(&self.checksum)))?;
            self.draft.overwrite(&version.header(), 0)?;
        }
        Ok(())
    }
}

fn write_out(
    draft: &mut Draft,
    checksum: &mut rdb::Checksum,
    writes_back: bool,
    buffer: &mut Vec<u8>,
) -> Result<(), SaveError> {
    let step_before = draft.size() / WRITEBACK_BYTES;
    checksum.update(buffer);
    draft.append(buffer)?;
    buffer.clear();
    if writes_back && draft.size() / WRITEBACK_BYTES > step_before {
        let start = step_before * WRITEBACK_BYTES;
        draft
            .file()
            .start_writeback(start, draft.size() / WRITEBACK_BYTES * WRITEBACK_BYTES - start);
    }
    Ok(())
}
