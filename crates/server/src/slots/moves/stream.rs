//! What a source sends: an RDB of the slots, and then the logged commands that concern them.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Duration;

use keyspace::{Db, Keyspace, LogCursor};
use resp::{Limits, Parsed, RequestParser, write_request};
use spec::CommandId;
use storage::{BaseFormat, FileReader};
use topology::cluster::SlotSet;

use super::Task;
use crate::persistence::{Dump, Purpose, SaveError};
use crate::shared::{Gates, Shared};

const SELECT: CommandId = spec::id("select");
const READ_BYTES: usize = 256 << 10;
/// With more than this unsent, the target is not going to catch up.
const MAX_CHANGES: usize = 1 << 30;

pub struct Stream<'a> {
    snapshot: FileReader,
    changes: VecDeque<u8>,
    /// Nothing once the stream has ended.
    tap: Option<Tap<'a>>,
    pub len: u64,
    pub taken: u64,
}

struct Tap<'a> {
    keyspace: &'a Keyspace,
    cursor: Option<LogCursor>,
    /// The start of a command.
    unparsed: Vec<u8>,
}

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        self.cursor.take().into_iter().for_each(|cursor| self.keyspace.close_log(cursor));
    }
}

impl<'a> Stream<'a> {
    /// Writes the snapshot to a local file, so that a slow target holds up no writer.
    pub fn produce(shared: &'a Shared, task: &Task) -> Result<Self, SaveError> {
        let is_cancelled = &|| task.is_over() || shared.gates().contains(Gates::STOPPING);
        let (mut db, mut draft) = (Db::new(shared.keyspace.clone()), shared.scratch_file()?);
        let (dump, tap, database) = loop {
            match begin(shared, &mut db, &task.plan.slots) {
                Some(begun) => break begun,
                None if is_cancelled() => return Err(SaveError::Cancelled),
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        dump.write(
            shared,
            &mut draft,
            Purpose { format: BaseFormat::Rdb, writes_back: false, is_cancelled },
        )?;
        let mut changes = Vec::new();
        write_request(&mut changes, &["SELECT", &database.to_string()]);
        let (snapshot, len) = (
            FileReader { file: draft.file().clone(), offset: 0 },
            draft.size() + changes.len() as u64,
        );
        Ok(Self { snapshot, changes: changes.into(), tap: Some(tap), len, taken: 0 })
    }

    /// Takes in what has been logged so far.
    pub fn top_up(&mut self, shared: &Shared, slots: &SlotSet) -> Result<(), String> {
        let Some(Tap { cursor: Some(cursor), unparsed, .. }) = &mut self.tap else { return Ok(()) };
        let (log, before) = (shared.keyspace.log(), self.changes.len());
        let (end, mut offset) = (log.end(), 0);
        while offset < end {
            offset = log.read(cursor, READ_BYTES, unparsed);
            let parsed = sift(shared, unparsed, slots, &mut self.changes)?;
            unparsed.drain(..parsed);
        }
        self.len += (self.changes.len() - before) as u64;
        if self.changes.len() > MAX_CHANGES {
            Err("writes come faster than the target applies them".into())
        } else {
            Ok(())
        }
    }

    /// The slots must be frozen.
    pub fn finish(&mut self, shared: &Shared, slots: &SlotSet) -> Result<(), String> {
        self.top_up(shared, slots).map(|()| self.tap = None)
    }

    pub fn take(&mut self, len: u64, piece: &mut Vec<u8>) -> Result<(), String> {
        self.taken += len;
        let read = self.snapshot.by_ref().chain(&mut self.changes).take(len).read_to_end(piece);
        read.map(drop).map_err(|error| format!("cannot read the snapshot: {error}"))
    }
}

/// Nothing while another snapshot is running. The number is the database that the log has selected.
fn begin<'a>(shared: &'a Shared, db: &mut Db, slots: &SlotSet) -> Option<(Dump, Tap<'a>, u32)> {
    db.refresh();
    db.wait_to_roam();
    let keyspace = &*shared.keyspace;
    let begun = db.begin_snapshot_of(slots.iter()).map(|snapshot| {
        let tap = Tap { keyspace, cursor: Some(keyspace.open_log()), unparsed: Vec::new() };
        (Dump::of_keys(snapshot, db), tap, keyspace.log().selected().unwrap_or(0))
    });
    shared.settle(db);
    begun
}

/// Keeps the commands that concern the slots, and returns how much of the log was whole commands.
/// MULTI and EXEC go, since nobody sees the target's copy before it is complete.
fn sift(
    shared: &Shared,
    log: &[u8],
    slots: &SlotSet,
    kept: &mut VecDeque<u8>,
) -> Result<usize, String> {
    let (limits, mut args, mut at) =
        (Limits { max_bulk_len: usize::MAX >> 2, authenticated: true }, Vec::new(), 0);
    loop {
        args.clear();
        let len = match RequestParser::default().parse(&log[at..], limits, &mut args) {
            Ok(Parsed::Array { len }) => len,
            Ok(Parsed::Incomplete) => return Ok(at),
            _ => return Err("the change log cannot be read".into()),
        };
        let id = spec::resolve(&args).ok().or_else(|| shared.routes.find(&args));
        let mut slot = None;
        id.inspect(|&id| {
            shared.routes[id].keys(&args, |key| _ = slot.get_or_insert_with(|| spec::slot(key)))
        });
        if id == Some(SELECT) || slot.is_some_and(|slot| slots.contains(slot)) {
            kept.extend(&log[at..at + len]);
        }
        at += len;
    }
}
