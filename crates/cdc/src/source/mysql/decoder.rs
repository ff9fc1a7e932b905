//! Turns binlog events into changes. Knows nothing of sockets.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{Event, GtidEvent};

use super::catalogue::Definitions;
use super::cursor::{Cursor, Gtid};
use super::rows::{Layout, Operation, RowsFormat, cascades, inflate};
use super::statement::{Statement, classify};
use crate::change::{Cause, Change, Interest, Kind, now_ms};
use crate::position::{BinlogOffset, Place};
use crate::source::Pending;
use crate::wire::Reader;

const QUERY: u8 = 2;
pub const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const XID: u8 = 16;
const EXECUTE_LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
const HEARTBEATS: [u8; 2] = [27, 41];
const GTID: u8 = 33;
const ANONYMOUS_GTID: u8 = 34;
const XA_PREPARE: u8 = 38;
const PARTIAL_JSON_UPDATE: u8 = 39;
const TAGGED_GTID: u8 = 42;
const MARIADB_GTID: u8 = 162;
const COMPRESSED_QUERY: u8 = 165;
/// Markers, and the context of statements. The library unpacks 40, a compressed transaction.
const WITHOUT_CHANGES: [u8; 18] =
    [3, 5, 9, 11, 13, 14, 15, 17, 28, 29, 35, 36, 37, 40, 160, 161, 163, 164];
const IGNORABLE_FLAG: u16 = 0x80;
const MARIADB_STANDALONE: u8 = 1;
const MARIADB_PREPARED_XA: u8 = 64;

const MAX_TABLE_MAPS: usize = 10_000;
/// Beyond this, committing a prepared transaction invalidates every rule.
const MAX_PREPARED_BYTES: usize = 64 << 20;

struct TableMap {
    event: Vec<u8>,
    /// None for a table that does not matter.
    table: Option<(String, Result<Layout>)>,
}

/// An XA transaction, whose rows are logged when it is prepared but change only when it commits.
#[derive(Default)]
struct Prepared {
    id: String,
    changes: Vec<Change>,
    bytes: usize,
}

pub struct Decoder {
    pub cursor: Cursor,
    pub definitions: Definitions,
    interest: Interest,
    logs_cascades: bool,
    /// Tables whose definitions must be read again before the next event.
    pub outdated: BTreeSet<String>,
    /// Tables that were redefined somewhere before this place, so that their rows cannot be trusted
    /// to fit the catalogue until then.
    pub doubt: Option<(BTreeSet<String>, Place)>,
    maps: HashMap<u64, TableMap>,
    /// Otherwise the open transaction ends with its first statement.
    awaits_commit: bool,
    committed_ms: u64,
    preparing: Option<Prepared>,
    prepared: Vec<Prepared>,
}

impl Decoder {
    pub fn new(
        place: Place,
        definitions: Definitions,
        interest: Interest,
        logs_cascades: bool,
    ) -> Decoder {
        Decoder {
            cursor: Cursor::at(place),
            definitions,
            interest,
            logs_cascades,
            outdated: BTreeSet::new(),
            doubt: None,
            maps: HashMap::new(),
            awaits_commit: false,
            committed_ms: 0,
            preparing: None,
            prepared: Vec::new(),
        }
    }

    pub fn restarted(&self) -> Decoder {
        Decoder::new(
            self.cursor.place.clone(),
            Definitions::default(),
            self.interest.clone(),
            self.logs_cascades,
        )
    }

    /// Reads the maps again, after the definitions have changed.
    pub fn remap(&mut self) {
        for TableMap { event, .. } in mem::take(&mut self.maps).into_values() {
            // It was read once, so it can be again.
            _ = self.table_map(&event);
        }
    }

    pub fn read(&mut self, event: &Event, pending: &mut Pending) {
        let kind = event.header().event_type_raw();
        if HEARTBEATS.contains(&kind) {
            // The server has sent all it has, and it logs only whole transactions.
            self.abandon_transaction(&mut pending.changes);
            return;
        }
        self.cursor.pass(event.header().log_pos().into());
        let first_new = pending.changes.len();
        if let Err(error) = self.decode(event, &mut pending.changes) {
            self.doubt_all(&Cause::undecodable(&error), &mut pending.changes);
        }
        pending.bytes += event.data().len();
        if let Some(prepared) = &mut self.preparing {
            prepared.bytes += event.data().len();
            prepared.changes.extend(pending.changes.drain(first_new..));
            if prepared.bytes > MAX_PREPARED_BYTES {
                prepared.changes.clear();
            }
        }
        if !self.cursor.is_in_transaction() {
            self.cursor.end();
        }
    }

    fn decode(&mut self, event: &Event, out: &mut Vec<Change>) -> Result<()> {
        let (header, mut data) = (event.header(), Reader(event.data()));
        let kind = header.event_type_raw();
        ensure!(is_intact(event), "its checksum is wrong");
        if let Some(format) = RowsFormat::of(kind) {
            return self.rows(Some(format), data, out);
        }
        match kind {
            TABLE_MAP => self.table_map(data.0)?,
            PARTIAL_JSON_UPDATE => self.rows(None, data, out)?,
            GTID | ANONYMOUS_GTID | TAGGED_GTID => {
                let own: GtidEvent = event.read_event()?;
                self.committed_ms = match own.immediate_commit_timestamp() {
                    0 => u64::from(header.timestamp()) * 1000,
                    micros => micros / 1000,
                };
                let uuid = crate::text::uuid(own.sid());
                let origin = own.tag().map_or(uuid.clone(), |tag| format!("{uuid}:{tag}"));
                let gtid = Gtid::Mysql { origin, number: own.gno() };
                self.begin(if kind == ANONYMOUS_GTID { Gtid::Anonymous } else { gtid }, false, out);
            }
            MARIADB_GTID => {
                let (sequence, domain, flags) =
                    (data.little(8)?, data.little(4)? as u32, data.u8()?);
                // It gives only the second, and rounding down would show a lag that is not there.
                self.committed_ms = now_ms().min(u64::from(header.timestamp()) * 1000 + 999);
                let gtid = Gtid::Mariadb { domain, server: header.server_id(), sequence };
                self.begin(gtid, flags & MARIADB_STANDALONE == 0, out);
                self.preparing = (flags & MARIADB_PREPARED_XA != 0).then(Prepared::default);
            }
            XID => self.cursor.end(),
            XA_PREPARE => {
                let prepared = self.preparing.take();
                let held: usize = self.prepared.iter().chain(&prepared).map(|one| one.bytes).sum();
                let prepared = prepared.filter(|_| held <= MAX_PREPARED_BYTES);
                self.cursor.end();
                match data.u8()? {
                    0 => self.prepared.extend(prepared),
                    _one_phase => self.commit_prepared(prepared, out),
                }
            }
            QUERY | COMPRESSED_QUERY | EXECUTE_LOAD_QUERY => self.query(kind, data, out)?,
            ROTATE => {
                let offset = data.little(8)?;
                self.cursor.offset = BinlogOffset { file: str::from_utf8(data.0)?.into(), offset };
                self.maps.clear();
            }
            INCIDENT => self.doubt_all(&Cause::Gap("the server logged an incident".into()), out),
            _ if WITHOUT_CHANGES.contains(&kind) || header.flags_raw() & IGNORABLE_FLAG != 0 => {}
            _ => bail!("its type, {kind}, is unknown"),
        }
        Ok(())
    }

    /// A missing end is all that shows of a compressed transaction that the library cannot unpack.
    fn abandon_transaction(&mut self, out: &mut Vec<Change>) {
        if self.cursor.is_in_transaction() {
            self.preparing = None;
            self.doubt_all(&Cause::Undecodable("a transaction has no end".into()), out);
            self.cursor.end();
        }
    }

    fn begin(&mut self, gtid: Gtid, awaits_commit: bool, out: &mut Vec<Change>) {
        self.abandon_transaction(out);
        if self.maps.len() > MAX_TABLE_MAPS {
            self.maps.clear();
        }
        self.awaits_commit = awaits_commit;
        self.cursor.begin(gtid);
    }

    fn query(&mut self, kind: u8, mut data: Reader, out: &mut Vec<Change>) -> Result<()> {
        let _thread_and_time = data.take(8)?;
        let (database_len, _error, status_len) = (data.u8()?, data.take(2)?, data.little(2)?);
        data.take(status_len as usize + if kind == EXECUTE_LOAD_QUERY { 13 } else { 0 })?;
        let database = String::from_utf8_lossy(data.take(database_len.into())?);
        data.u8()?;
        let inflated = (kind == COMPRESSED_QUERY).then(|| inflate(data)).transpose()?;
        let sql = String::from_utf8_lossy(inflated.as_deref().unwrap_or(data.0));
        let mut take_prepared = |id: &str| {
            let index = self.prepared.iter().position(|one| one.id == id);
            index.map(|index| self.prepared.remove(index))
        };
        match classify(&sql, &database, self.definitions.names()) {
            Statement::Begin => self.awaits_commit = true,
            Statement::End => self.awaits_commit = false,
            Statement::XaStart => {
                (self.awaits_commit, self.preparing) = (true, Some(Prepared::default()))
            }
            Statement::XaEnd(id) => {
                self.preparing.iter_mut().for_each(|one| one.id.clone_from(&id))
            }
            Statement::XaRollback(id) => drop(take_prepared(&id)),
            Statement::XaCommit(id) => {
                let prepared = take_prepared(&id);
                self.commit_prepared(prepared, out);
            }
            Statement::Harmless => {}
            Statement::Changes(cause, tables) => {
                // MySQL logs CREATE TABLE … SELECT so, followed by its rows.
                self.awaits_commit |= sql.ends_with(" START TRANSACTION");
                for table in tables {
                    self.doubt_table(&table, &cause, out);
                    if cause == Cause::Schema {
                        // A renamed parent changes its children's foreign keys.
                        self.outdated.extend(self.definitions.descendants(&table));
                        self.outdated.insert(table);
                    }
                }
            }
        }
        if !self.awaits_commit {
            self.cursor.end();
        }
        Ok(())
    }

    /// Its rows are not at hand if it was large, or was prepared before this reader started.
    fn commit_prepared(&self, prepared: Option<Prepared>, out: &mut Vec<Change>) {
        match prepared {
            Some(prepared) => out.extend(prepared.changes),
            None => self.doubt_all(&Cause::Statement, out),
        }
    }

    fn table_map(&mut self, event: &[u8]) -> Result<()> {
        let mut data = Reader(event);
        let id = data.little(6)?;
        if self.maps.get(&id).is_some_and(|known| known.event == event) {
            return Ok(());
        }
        let _flags = data.take(2)?;
        let mut name = || data.u8().and_then(|_len| data.zero_ended());
        let name = format!("{}.{}", name()?, name()?);
        let table = self.definitions.0.contains_key(&name).then(|| {
            let layout = Layout::new(&name, data, &self.definitions, &self.interest);
            (name, layout)
        });
        // The table may have been redefined with the binlog turned off.
        if let Some((name, Err(_))) = &table {
            self.outdated.insert(name.clone());
        }
        self.maps.insert(id, TableMap { event: event.to_vec(), table });
        Ok(())
    }

    /// Without a format, the event holds no row images.
    fn rows(
        &self,
        format: Option<RowsFormat>,
        mut data: Reader,
        out: &mut Vec<Change>,
    ) -> Result<()> {
        let map = self.maps.get(&data.little(6)?).context("rows came without a table map")?;
        let Some((name, layout)) = &map.table else { return Ok(()) };
        let is_followed = self.interest.follows(name);
        if !is_followed
            && (self.logs_cascades || format.is_some_and(|own| own.operation == Operation::Insert))
        {
            return Ok(());
        }
        let is_doubted = self.doubt.as_ref().is_some_and(|(tables, _)| tables.contains(name));
        let changes = match (format, layout) {
            (None, _) => Err(Cause::Statement),
            _ if is_doubted => Err(Cause::Undecodable("the table was redefined later".into())),
            (_, Err(error)) => Err(Cause::undecodable(error)),
            (Some(format), Ok(layout)) => layout
                .read(format, data, self.committed_ms)
                .map_err(|error| Cause::undecodable(&error)),
        };
        match changes {
            Err(cause) => self.doubt_table(name, &cause, out),
            Ok(changes) => {
                let cascaded = if self.logs_cascades {
                    Vec::new()
                } else {
                    cascades(&changes, &self.definitions)
                };
                if is_followed {
                    out.extend(changes);
                }
                out.extend(
                    cascaded.into_iter().filter(|change| self.interest.follows(&change.table.name)),
                );
            }
        }
        Ok(())
    }

    pub fn doubt_table(&self, name: &str, cause: &Cause, out: &mut Vec<Change>) {
        let mut add = |name: &str, cause: &Cause| {
            let is_repeat = out.last().is_some_and(|last| {
                last.table.name == name && matches!(&last.kind, Kind::Unknown(own) if own == cause)
            });
            if self.interest.follows(name) && !is_repeat {
                out.push(self.definitions.table(name).changed(cause.clone()));
            }
        };
        add(name, cause);
        if !matches!(cause, Cause::Schema | Cause::Truncate) {
            self.definitions.descendants(name).iter().for_each(|child| add(child, &Cause::Cascade));
        }
    }

    pub fn doubt_all(&self, cause: &Cause, out: &mut Vec<Change>) {
        out.extend(
            self.interest.names().map(|name| self.definitions.table(name).changed(cause.clone())),
        );
    }
}

/// By default the server does not check what it reads from its disk, and the library never does.
/// Events inside a compressed transaction have no checksum, which the library gives as zero.
fn is_intact(event: &Event) -> bool {
    let stored = event.checksum().map_or(0, u32::from_le_bytes);
    stored == 0
        || event.header().event_type_raw() == FORMAT_DESCRIPTION
        || stored == event.calc_checksum(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32)
}
