//! What a source sends: an RDB of the slots, and then the logged commands that concern them.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::time::Duration;

use keyspace::{Db, Keyspace, LogCursor};
use resp::{Limits, Parsed, RequestParser, write_request};
use spec::CommandId;
use storage::{BaseFormat, Draft, FileReader};
use topology::cluster::SlotSet;
use topology::migration::{Mark, Plan, Supply};

use super::Task;
use crate::persistence::{Dump, Purpose, SaveError};
use crate::shared::{Gates, Shared};

const SELECT: CommandId = spec::id("select");
const TAG_INVAL: CommandId = spec::id("tag.inval");
const READ_BYTES: usize = 256 << 10;
/// With more than this unsent, the target is not going to catch up.
const MAX_CHANGES: usize = 1 << 30;

pub struct Stream<'a> {
    /// A local file, so that a slow target holds up no writer. It is sent while it grows.
    snapshot: FileReader,
    changes: VecDeque<u8>,
    /// Nothing until the snapshot is whole, and once the stream has ended.
    tap: Option<Tap<'a>>,
    pub supply: Supply,
    pub taken: u64,
}

/// The change log, from the instant of the snapshot on.
pub struct Tap<'a> {
    keyspace: &'a Keyspace,
    cursor: Option<LogCursor>,
    /// The one that the log had selected.
    database: u32,
    /// The start of a command.
    unparsed: Vec<u8>,
}

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        self.cursor.take().into_iter().for_each(|cursor| self.keyspace.close_log(cursor));
    }
}

pub fn write_snapshot<'a>(
    shared: &'a Shared,
    task: &Task,
    mut draft: Draft,
) -> Result<Tap<'a>, SaveError> {
    let is_cancelled = &|| task.is_over() || shared.gates().contains(Gates::STOPPING);
    let mut db = Db::new(shared.keyspace.clone());
    let (dump, tap) = loop {
        match begin(shared, &mut db, &task.plan.slots) {
            Some(begun) => break begun,
            None if is_cancelled() => return Err(SaveError::Cancelled),
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    let purpose = Purpose { format: BaseFormat::Rdb, writes_back: false, is_cancelled };
    dump.write(shared, &mut draft, purpose).map(|()| tap)
}

impl<'a> Stream<'a> {
    /// `draft` goes to [`write_snapshot`].
    pub fn new(draft: &Draft) -> Self {
        let snapshot = FileReader { file: draft.file().clone(), offset: 0 };
        Self { snapshot, changes: VecDeque::new(), tap: None, supply: Supply::default(), taken: 0 }
    }

    /// The snapshot is whole, and the log comes next.
    pub fn follow(&mut self, tap: Tap<'a>) -> Result<(), String> {
        (self.supply.len, self.supply.has_whole_snapshot) = (self.snapshot_len()?, true);
        self.push(&["SELECT", &tap.database.to_string()]);
        self.tap = Some(tap);
        Ok(())
    }

    fn snapshot_len(&self) -> Result<u64, String> {
        self.snapshot.file.size().map_err(unreadable)
    }

    fn push(&mut self, command: &[&str]) {
        let mut bytes = Vec::new();
        write_request(&mut bytes, command);
        self.supply.len += bytes.len() as u64;
        self.changes.extend(bytes);
    }

    /// Takes in what has been written or logged so far.
    pub fn top_up(&mut self, shared: &Shared, slots: &SlotSet) -> Result<(), String> {
        if !self.supply.has_whole_snapshot {
            self.supply.len = self.snapshot_len()?;
        }
        let Some(Tap { cursor: Some(cursor), unparsed, .. }) = &mut self.tap else { return Ok(()) };
        let (log, before) = (shared.keyspace.log(), self.changes.len());
        let (end, mut offset) = (log.end(), 0);
        while offset < end {
            offset = log.read(cursor, READ_BYTES, unparsed);
            let parsed = sift(shared, unparsed, slots, &mut self.changes)?;
            unparsed.drain(..parsed);
        }
        self.supply.len += (self.changes.len() - before) as u64;
        if self.changes.len() > MAX_CHANGES {
            Err("writes come faster than the target applies them".into())
        } else {
            Ok(())
        }
    }

    /// The slots must be frozen.
    pub fn finish(&mut self, shared: &Shared, plan: &Plan) -> Result<(), String> {
        self.top_up(shared, &plan.slots)?;
        self.tap = None;
        self.push(&["ECHO", &Mark::Whole(plan.clone()).to_string()]);
        Ok(())
    }

    pub fn take(&mut self, len: u64, piece: &mut Vec<u8>) -> Result<(), String> {
        self.taken += len;
        let read = self.snapshot.by_ref().chain(&mut self.changes).take(len).read_to_end(piece);
        read.map(drop).map_err(unreadable)
    }
}

fn unreadable(error: io::Error) -> String {
    format!("cannot read the snapshot: {error}")
}

/// Nothing while another snapshot is running.
fn begin<'a>(shared: &'a Shared, db: &mut Db, slots: &SlotSet) -> Option<(Dump, Tap<'a>)> {
    db.refresh();
    db.wait_to_roam();
    let keyspace = &*shared.keyspace;
    let begun = db.begin_snapshot_of(slots.iter()).map(|snapshot| {
        let cursor = Some(keyspace.open_log());
        let database = keyspace.log().selected().unwrap_or(0);
        (Dump::of_keys(snapshot, db), Tap { keyspace, cursor, database, unparsed: Vec::new() })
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
        rdb::wrapped::unwrap(&mut args, 0);
        let id = spec::resolve(&args).ok().or_else(|| shared.routes.find(&args));
        let mut slot = None;
        id.inspect(|&id| {
            shared.routes[id].keys(&args, |key| _ = slot.get_or_insert_with(|| spec::slot(key)))
        });
        if matches!(id, Some(SELECT | TAG_INVAL)) || slot.is_some_and(|slot| slots.contains(slot)) {
            kept.extend(&log[at..at + len]);
        }
        at += len;
    }
}
