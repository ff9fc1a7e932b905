//! Turns pgoutput's messages into changes. Knows nothing of sockets.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;

use super::catalogue::{Catalogue, build_table};
use super::value;
use crate::change::{Cause, Cell, Change, Interest, Kind, Row, Table};
use crate::source::Pending;
use crate::wire::Reader;

/// PostgreSQL counts time from the year 2000.
pub const EPOCH_MS: u64 = 946_684_800_000;
const SPOOL_BUFFER: usize = 64 << 10;
const LONG_PART_MESSAGES: usize = 1000;

struct Relation {
    table: Arc<Table>,
    columns: Vec<RelationColumn>,
}

struct RelationColumn {
    type_oid: u32,
    is_identity: bool,
    is_needed: bool,
}

/// A transaction that is sent while it runs. It waits in a temporary file until it commits.
struct Spool {
    file: BufWriter<File>,
    aborted: HashSet<u32>,
}

struct Replay {
    file: BufReader<File>,
    aborted: HashSet<u32>,
    end_lsn: u64,
}

#[derive(Default)]
pub struct Decoder {
    interest: Interest,
    pub catalogue: Catalogue,
    /// After the last whole transaction.
    pub lsn: u64,
    /// The batch's transactions, and an LSN that a standby reaches only by replaying them all.
    pub unseen: Vec<u32>,
    pub unseen_lsn: u64,
    /// None for a table that is not followed.
    relations: HashMap<u32, Option<Relation>>,
    /// The type that each domain is read as.
    domains: HashMap<u32, u32>,
    open: Option<u32>,
    committed_ms: u64,
    spools: HashMap<u32, Spool>,
    spooling: Option<u32>,
    /// In the part of a streamed transaction that is being sent.
    part_messages: usize,
    replay: Option<Replay>,
}

impl Decoder {
    pub fn new(interest: Interest) -> Decoder {
        Decoder { interest, ..Decoder::default() }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the server is in the middle of a long part of a streamed transaction.
    pub fn is_in_long_part(&self) -> bool {
        self.spooling.is_some() && self.part_messages >= LONG_PART_MESSAGES
    }

    pub fn start_batch(&mut self) {
        self.unseen = Vec::from_iter(self.open);
    }

    /// The server has sent every transaction that committed before here.
    pub fn keepalive(&mut self, lsn: u64) {
        if self.open.is_none() {
            self.lsn = self.lsn.max(lsn);
        }
    }

    pub fn read(&mut self, message: &[u8], pending: &mut Pending) -> Result<()> {
        let mut body = Reader(message);
        let tag = body.u8()?;
        pending.bytes += message.len();
        if let Some(spool) = self.spooling.and_then(|xid| self.spools.get_mut(&xid)) {
            match tag {
                b'E' => self.spooling = None,
                b'O' => {}
                _ => {
                    self.part_messages += 1;
                    spool.file.write_all(&u32::try_from(message.len())?.to_le_bytes())?;
                    spool.file.write_all(message).context("cannot spool a large transaction")?;
                }
            }
            return Ok(());
        }
        match tag {
            b'B' => {
                let (commit_lsn, time) = (body.big(8)?, body.big(8)?);
                self.begin(body.big(4)? as u32, commit_lsn, time);
            }
            b'C' => {
                let _flags_and_lsn = body.take(9)?;
                (self.lsn, self.open) = (body.big(8)?, None);
            }
            b'S' => {
                let (xid, is_first) = (body.big(4)? as u32, body.u8()? == 1);
                if is_first {
                    let file = tempfile::tempfile().context("cannot spool a large transaction")?;
                    let file = BufWriter::with_capacity(SPOOL_BUFFER, file);
                    self.spools.insert(xid, Spool { file, aborted: HashSet::new() });
                }
                ensure!(self.spools.contains_key(&xid), "a streamed transaction has no start");
                (self.spooling, self.part_messages) = (Some(xid), 0);
            }
            b'A' => match (body.big(4)? as u32, body.big(4)? as u32) {
                (xid, aborted) if xid == aborted => drop(self.spools.remove(&xid)),
                (xid, aborted) => self.spools.get_mut(&xid).into_iter().for_each(|spool| {
                    spool.aborted.insert(aborted);
                }),
            },
            b'c' => {
                let (xid, _flags) = (body.big(4)? as u32, body.u8()?);
                let (commit_lsn, end_lsn, time) = (body.big(8)?, body.big(8)?, body.big(8)?);
                let Spool { file, aborted } =
                    self.spools.remove(&xid).context("a commit has no start")?;
                let mut file = file.into_inner()?;
                file.rewind()?;
                self.begin(xid, commit_lsn, time);
                self.replay = Some(Replay {
                    file: BufReader::with_capacity(SPOOL_BUFFER, file),
                    aborted,
                    end_lsn,
                });
            }
            _ => self.change(tag, body, &mut pending.changes),
        }
        Ok(())
    }

    fn begin(&mut self, xid: u32, commit_lsn: u64, micros: u64) {
        self.open = Some(xid);
        self.unseen.push(xid);
        self.unseen_lsn = self.unseen_lsn.max(commit_lsn.saturating_add(1));
        self.committed_ms = EPOCH_MS + micros / 1000;
    }

    /// Fills the batch from a spooled transaction that has committed, if there is one.
    pub fn replay(&mut self, pending: &mut Pending) -> Result<()> {
        let Some(mut replay) = self.replay.take() else { return Ok(()) };
        let mut message = Vec::new();
        while !replay.file.fill_buf()?.is_empty() {
            if pending.is_full() {
                self.replay = Some(replay);
                return Ok(());
            }
            let mut len = [0; 4];
            replay.file.read_exact(&mut len)?;
            message.resize(u32::from_le_bytes(len) as usize, 0);
            replay.file.read_exact(&mut message)?;
            pending.bytes += message.len();
            let mut body = Reader(&message);
            let (tag, xid) = (body.u8()?, body.big(4)? as u32);
            if matches!(tag, b'R' | b'Y') || !replay.aborted.contains(&xid) {
                self.change(tag, body, &mut pending.changes);
            }
        }
        (self.lsn, self.open) = (replay.end_lsn, None);
        Ok(())
    }

    fn change(&mut self, tag: u8, body: Reader, out: &mut Vec<Change>) {
        if let Err(error) = self.try_change(tag, body, out) {
            let cause = Cause::undecodable(&error);
            out.extend(
                self.interest.names().map(|name| self.catalogue.table(name).changed(cause.clone())),
            );
        }
    }

    fn try_change(&mut self, tag: u8, mut body: Reader, out: &mut Vec<Change>) -> Result<()> {
        match tag {
            b'R' => self.relation(body)?,
            b'I' | b'U' | b'D' => {
                if let Some(relation) = self.find(&mut body)? {
                    let kind = relation
                        .change(tag, body)
                        .unwrap_or_else(|error| Kind::Unknown(Cause::undecodable(&error)));
                    out.push(Change {
                        table: relation.table.clone(),
                        committed_ms: self.committed_ms,
                        kind,
                    });
                }
            }
            b'T' => {
                let (count, _options) = (body.i32()?, body.u8()?);
                for _ in 0..count {
                    out.extend(
                        self.find(&mut body)?
                            .map(|relation| relation.table.changed(Cause::Truncate)),
                    );
                }
            }
            // A domain comes with the name of the type beneath it. A built-in one has no schema.
            b'Y' => {
                let (oid, schema, name) =
                    (body.big(4)? as u32, body.zero_ended()?, body.zero_ended()?);
                let base = value::type_named(name).filter(|_| schema.is_empty());
                self.domains.extend(base.map(|base| (oid, base)));
            }
            // An origin and an application's own message.
            b'O' | b'M' => {}
            _ => bail!("its type, {}, is unknown", tag.escape_ascii()),
        }
        Ok(())
    }

    fn find(&self, body: &mut Reader) -> Result<Option<&Relation>> {
        Ok(self
            .relations
            .get(&(body.big(4)? as u32))
            .context("a table was never described")?
            .as_ref())
    }

    fn relation(&mut self, mut body: Reader) -> Result<()> {
        let oid = body.big(4)? as u32;
        let name = format!("{}.{}", body.zero_ended()?, body.zero_ended()?);
        let _identity = body.u8()?;
        let (mut names, mut columns) = (Vec::new(), Vec::new());
        for _ in 0..body.i16()? {
            let (flags, column, type_oid, _modifier) =
                (body.u8()?, body.zero_ended()?, body.big(4)? as u32, body.i32()?);
            let type_oid = self.domains.get(&type_oid).copied().unwrap_or(type_oid);
            names.push((column, type_oid));
            columns.push(RelationColumn {
                type_oid,
                is_identity: flags & 1 == 1,
                is_needed: self.interest.needs(&name, column),
            });
        }
        let key = self.catalogue.find(&name).map_or(&[][..], |definition| &definition.key);
        let table = build_table(&name, names.into_iter(), key);
        self.relations
            .insert(oid, self.interest.follows(&name).then_some(Relation { table, columns }));
        Ok(())
    }
}

impl Relation {
    fn change(&self, tag: u8, mut body: Reader) -> Result<Kind> {
        let first_kind = body.u8()?;
        let first = self.tuple(&mut body)?;
        Ok(match (tag, first_kind) {
            (b'I', b'N') => Kind::Insert(first),
            (b'D', b'O') => Kind::Delete(first),
            (b'D', b'K') => Kind::Delete(self.identity_of(&first)),
            // No old row is sent when the identity stayed the same.
            (b'U', b'N') => Kind::Update(self.identity_of(&first), first),
            (b'U', b'O' | b'K') => {
                ensure!(body.u8()? == b'N', "an update has no new row");
                let old = if first_kind == b'K' { self.identity_of(&first) } else { first };
                Kind::update(old, self.tuple(&mut body)?)
            }
            _ => bail!("a row is of an unknown kind"),
        })
    }

    /// In an old key, the other columns are sent as NULL, but are unknown.
    fn identity_of(&self, row: &Row) -> Row {
        let cells = self.columns.iter().zip(row);
        cells
            .map(|(column, cell)| if column.is_identity { cell.clone() } else { Cell::Unknown })
            .collect()
    }

    fn tuple(&self, body: &mut Reader) -> Result<Row> {
        ensure!(
            body.big(2)? == self.columns.len() as u64,
            "a row has other columns than its table"
        );
        let mut row = Row::with_capacity(self.columns.len());
        for column in &self.columns {
            row.push(match body.u8()? {
                b'n' => Cell::Null,
                // An unchanged value in TOAST.
                b'u' => Cell::Unknown,
                b't' => match body.sized()? {
                    Some(bytes) if column.is_needed => value::decode(column.type_oid, bytes),
                    _ => Cell::Unknown,
                },
                _ => bail!("a value is of an unknown kind"),
            });
        }
        Ok(row)
    }
}
