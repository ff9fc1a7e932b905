//! A replica's side of a full sync. The snapshot is loaded beside the old data, which goes on
//! serving, and replaces it in one step. Only where memory is short does the old data go first.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use config::Config;
use keyspace::{Db, Flush};
use scripting::OnConflict;
use storage::{Draft, FileReader};
use topology::replication::{Framing, LinkEnd};

use super::link::{Input, READ_BYTES, read_line};
use super::record::{field, stream_database};
use crate::observe::system;
use crate::persistence::{Expired, Loaded};
use crate::shared::Shared;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Plan {
    LoadBeside,
    /// The old data goes only once the snapshot is on disk and has passed its checksum.
    DownloadThenReplace,
    Replace,
}

pub(super) fn full_sync(input: &mut Input<'_>, db: &mut Db) -> Result<(), LinkEnd> {
    let framing = read_framing(input)?;
    let shared = input.get_ref().shared;
    let (plan, stats) = (choose_plan(&shared.keyspace.config()), &shared.replication.stats);
    let total = if let Framing::Length(len) = framing { len } else { 0 };
    stats.snapshot_bytes.store(total, SeqCst);
    stats.snapshot_read.store(0, SeqCst);

    let outcome = load(input, db, &framing, plan, total);
    stats.is_loading_beside.store(false, SeqCst);
    if plan != Plan::LoadBeside {
        shared.end_loading();
    }
    outcome.map_err(|problem| {
        input
            .get_mut()
            .end
            .take()
            .unwrap_or(LinkEnd::Unusable(format!("its snapshot cannot be loaded: {problem}")))
    })
}

fn read_framing(input: &mut Input<'_>) -> Result<Framing, LinkEnd> {
    let line = loop {
        // Empty lines keep the link alive while the primary prepares.
        match read_line(input)? {
            line if line.is_empty() => {}
            line => break line,
        }
    };
    let shown = || line[..line.len().min(200)].escape_ascii();
    Framing::parse(&line)
        .ok_or_else(|| LinkEnd::Failed(format!("it sent {} in place of a snapshot", shown())))
}

fn choose_plan(config: &Config) -> Plan {
    // The new data is taken to be about as large as the old.
    let used = collections::heap::usage::used_bytes();
    let is_limited = !config.replica_ignore_maxmemory && config.maxmemory != 0;
    let has_room = system::available_bytes().is_none_or(|available| available > used + used / 4)
        && !(is_limited && 2 * used as u64 > config.maxmemory);
    match config.repl_diskless_load {
        "flushdb" | "flush-before-load" => Plan::Replace,
        mode if has_room || mode == "swapdb" => Plan::LoadBeside,
        _ => Plan::DownloadThenReplace,
    }
}

fn load(
    input: &mut Input<'_>,
    db: &mut Db,
    framing: &Framing,
    plan: Plan,
    total: u64,
) -> Result<(), String> {
    let (shared, link) = (input.get_ref().shared, input.get_ref().link);
    let downloaded =
        (plan == Plan::DownloadThenReplace).then(|| download(input, framing)).transpose()?;
    shared.reset_load_progress(total);
    if plan == Plan::LoadBeside {
        shared.replication.stats.is_loading_beside.store(true, SeqCst);
    } else {
        shared.replace_data(db, |db| {
            shared.replication.is_current(link).then_some(()).ok_or("the link is over")?;
            shared.begin_loading(total);
            shared.steer(|state| state.node.data_dropped());
            db.flush(true, Flush::Sync);
            Ok(())
        })?;
    }

    let staged = shared.keyspace.understudy();
    let loaded = match downloaded {
        Some(draft) => {
            let file = FileReader { file: draft.file().clone(), offset: 0 };
            let file = BufReader::with_capacity(READ_BYTES, Downloaded { file, input });
            shared.load_rdb_into(&staged, file, Expired::Keep)?
        }
        None => {
            let loaded =
                shared.load_rdb_into(&staged, Payload::new(input, framing, None), Expired::Keep)?;
            check_end(input, framing, loaded.len)?;
            loaded
        }
    };
    shared.replace_data(db, |db| install(shared, link, db, &mut Db::new(staged.clone()), &loaded))
}

/// With the world stopped. What can fail comes before any change.
fn install(
    shared: &Arc<Shared>,
    link: topology::replication::LinkId,
    db: &mut Db,
    staged: &mut Db,
    loaded: &Loaded,
) -> Result<(), String> {
    let database = stream_database(&loaded.fields, db.config())
        .ok_or("it selects a database past `databases`")?;
    // Before the node shows its new offset, by which it could be elected.
    if shared.replication.is_current(link) {
        shared.load_pledges(field(&loaded.fields, Shared::PLEDGES));
    }
    shared.steer(|state| {
        state.node.is_current(link).then_some(()).ok_or("the link is over")?;
        shared.load_functions(&loaded.functions, OnConflict::Flush)?;
        let offset = state.node.snapshot_loaded(link).expect("the link was loading a snapshot");
        db.replace_all(staged);
        // A snapshot of the old data may still be running, and no replica may join it now.
        shared.replication.spool.close(&shared.keyspace, super::spool::SNAPSHOT);
        shared.keyspace.keep_backlog(None);
        shared.keyspace.keep_backlog(Some(db.config().repl_backlog_size));
        shared.keyspace.log().select(database);
        state.shift = offset as i64 - shared.keyspace.log().end() as i64;
        Ok::<_, String>(())
    })?;
    *shared.replication.local_expiries.lock() = Default::default();
    Ok(())
}

/// Copies the snapshot to a file, checking its structure and checksum on the way.
fn download(input: &mut Input<'_>, framing: &Framing) -> Result<Draft, String> {
    let mut draft = input.get_ref().shared.scratch_file().map_err(|error| error.to_string())?;
    let mut payload = Payload::new(input, framing, Some(&mut draft));
    let mut reader = rdb::Reader::new(&mut payload, true).map_err(|error| error.to_string())?;
    while reader.next_batch().map_err(|error| error.to_string())?.is_some() {}
    let len = reader.offset();
    payload.write_copy().map_err(|error| error.to_string())?;
    check_end(input, framing, len).map(|()| draft)
}

fn check_end(input: &mut Input<'_>, framing: &Framing, len: u64) -> Result<(), String> {
    let is_right = match framing {
        Framing::Length(announced) => len == *announced,
        Framing::Mark(mark) => {
            let mut found = vec![0; mark.len()];
            input.read_exact(&mut found).is_ok() && found == *mark
        }
    };
    if is_right { Ok(()) } else { Err("it does not end where the primary said".into()) }
}

/// The snapshot's bytes as they arrive, and no others.
struct Payload<'p, 'a> {
    input: &'p mut Input<'a>,
    left: u64,
    /// Where what has been consumed is copied to, and what has yet to be written there.
    copy: Option<(&'p mut Draft, Vec<u8>)>,
}

impl<'p, 'a> Payload<'p, 'a> {
    fn new(input: &'p mut Input<'a>, framing: &Framing, copy: Option<&'p mut Draft>) -> Self {
        let left = if let Framing::Length(len) = framing { *len } else { u64::MAX };
        Self { input, left, copy: copy.map(|draft| (draft, Vec::new())) }
    }

    fn write_copy(&mut self) -> io::Result<()> {
        let Some((draft, pending)) = &mut self.copy else { return Ok(()) };
        draft.append(&std::mem::take(pending)).map_err(io::Error::other)
    }
}

impl BufRead for Payload<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.left == 0 {
            return Ok(&[]);
        }
        if self.input.buffer().is_empty() {
            self.write_copy()?;
            self.input.fill_buf()?;
            let wire = self.input.get_mut();
            wire.keep_alive().map_err(|end| wire.fail(end))?;
        }
        let arrived = self.input.buffer();
        Ok(&arrived[..self.left.min(arrived.len() as u64) as usize])
    }

    fn consume(&mut self, len: usize) {
        if let Some((_, pending)) = &mut self.copy {
            pending.extend_from_slice(&self.input.buffer()[..len]);
        }
        self.input.consume(len);
        self.left -= len as u64;
        self.input.get_ref().shared.replication.stats.snapshot_read.fetch_add(len as u64, SeqCst);
    }
}

impl Read for Payload<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

/// Reads the snapshot back from its file, while the link waits.
struct Downloaded<'p, 'a> {
    file: FileReader,
    input: &'p mut Input<'a>,
}

impl Read for Downloaded<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wire = self.input.get_mut();
        wire.keep_alive().map_err(|end| wire.fail(end))?;
        self.file.read(buffer)
    }
}
