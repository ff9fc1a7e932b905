//! Reads PostgreSQL's logical replication, through a publication and a slot of its own.

mod catalogue;
mod check;
mod connection;
mod feed;
mod pgoutput;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use catalogue::{Catalogue, quoted_table};
use connection::{Connection, LONG_TIMEOUT, Purpose, lsn_text, parse_lsn};
use feed::Feed;
pub(super) use pgoutput::Decoder;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::time::Instant;

use super::{Job, Patience, Pending, Role, Started};
use crate::change::{Cause, Cell, Change, Kind, Table, now_ms};
use crate::position::{Place, Position, checksum};
use crate::problem::{Problem, Refusal};
use crate::transport::TIMEOUT;
use crate::wire;

/// The log says nothing of DDL, so the catalogue is read this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const END_OF_LOG: &str =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END";
/// The server streams a transaction only once it holds this much of it. The default, 64 MB, leaves
/// some 400,000 short rows to be sent after the commit. An administrator's own value stands.
const STREAM_EARLY: &str = "SELECT set_config(name, '4MB', false) FROM pg_settings
    WHERE name = 'logical_decoding_work_mem' AND source = 'default'";

pub struct Reader {
    job: Job,
    is_streaming: bool,
    connection: Connection,
    replicas: Vec<Connection>,
    /// The system's ID and its timeline.
    identity: String,
    feed: Option<Feed>,
    decoder: Decoder,
    checksums: BTreeMap<String, u32>,
    /// Tables that may have changed without a trace in the stream.
    redefined: Vec<String>,
    polled_at: Instant,
}

impl Reader {
    pub async fn connect(job: &Job, is_streaming: bool) -> Result<Reader> {
        let mut connection =
            Connection::open(&job.config.source.endpoint, Purpose::Queries).await?;
        let version: u32 = connection.value("SHOW server_version_num").await?.parse()?;
        ensure!(version >= 140_000, Refusal("PostgreSQL 14 or later is needed".into()));
        Catalogue::prepare(&mut connection).await?;
        let mut replicas = Vec::new();
        for replica in job.replicas() {
            replicas.push(Connection::open(replica, Purpose::Queries).await?);
        }
        Ok(Reader {
            job: job.clone(),
            is_streaming,
            connection,
            replicas,
            identity: String::new(),
            feed: None,
            decoder: Decoder::new(job.interest.clone()),
            checksums: BTreeMap::new(),
            redefined: Vec::new(),
            polled_at: Instant::now(),
        })
    }

    pub async fn try_lock(&mut self) -> Result<bool> {
        let sql =
            format!("SELECT pg_try_advisory_lock(hashtextextended('{}', 0))", self.job.identity());
        Ok(self.connection.value(&sql).await? == "t")
    }

    pub async fn problems(&mut self) -> Result<Vec<Problem>> {
        let catalogue = Catalogue::read(&mut self.connection, &self.job).await?;
        check::problems(&mut self.connection, &self.job, &catalogue).await
    }

    /// Returns the connection and the end of the log.
    async fn open_replication(&mut self) -> Result<(Connection, u64)> {
        let mut replication =
            Connection::open(&self.job.config.source.endpoint, Purpose::Replication).await?;
        let system = replication.query("IDENTIFY_SYSTEM").await?;
        let [id, timeline, end] =
            system.first_chunk().context("IDENTIFY_SYSTEM gave too little")?;
        self.identity = format!("{id}:{timeline}");
        Ok((replication, parse_lsn(end)?))
    }

    /// Returns where the slot starts, and the name of a view of the tables at that place.
    async fn replace_slot(&mut self, replication: &mut Connection) -> Result<(u64, String)> {
        let name = self.job.identity();
        self.drop_slot().await?;
        let temporary = if self.job.role == Role::DryRun { "TEMPORARY" } else { "" };
        let create =
            format!("CREATE_REPLICATION_SLOT {name} {temporary} LOGICAL pgoutput EXPORT_SNAPSHOT");
        let slot = replication.query_within(LONG_TIMEOUT, &create).await?;
        let [_, start, snapshot] = slot.first_chunk().context("the new slot has no position")?;
        Ok((parse_lsn(start)?, snapshot.clone()))
    }

    async fn drop_slot(&mut self) -> Result<()> {
        let sql = format!(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
             WHERE slot_name = '{}' AND database = current_database()",
            self.job.identity()
        );
        self.connection.query(&sql).await.map(drop)
    }

    pub async fn start(&mut self, from: Option<&Position>) -> Result<Started> {
        let name = self.job.identity();
        let sql = format!(
            "SELECT confirmed_flush_lsn,
                wal_status <> 'lost' AND EXISTS (SELECT FROM pg_publication WHERE pubname = slot_name)
             FROM pg_replication_slots WHERE slot_name = '{name}' AND database = current_database()"
        );
        let slot = self.connection.query(&sql).await?;
        let confirmed = match &slot[..] {
            [confirmed, is_usable] if is_usable == "t" => Some(parse_lsn(confirmed)?),
            [] => None,
            // Before the publication is made again, or a crash in between would hide the gap.
            _ => self.drop_slot().await.map(|()| None)?,
        };
        self.checksums = from.map(|from| from.definitions.clone()).unwrap_or_default();
        self.poll_catalogue().await?;
        let (mut replication, end) = self.open_replication().await?;
        let start = match confirmed {
            Some(confirmed) => confirmed,
            None => self.replace_slot(&mut replication).await?.0,
        };
        let resumed = match from.map(|from| (&from.place, from.server == self.identity)) {
            None if confirmed.is_none() && !slot.is_empty() => Err("the replication slot was lost"),
            None => Ok(start),
            Some(_) if confirmed.is_none() => Err("the replication slot was lost"),
            // A promoted standby may lack commits whose rows are in the cache.
            Some((_, false)) => Err("the server or its timeline has changed"),
            Some((&Place::Lsn(lsn), _)) if lsn > end => {
                Err("the server lacks transactions that were read before")
            }
            // A sink confirms only what it has delivered.
            Some((&Place::Lsn(lsn), _)) if lsn >= start || self.job.role == Role::Sink => {
                Ok(lsn.max(start))
            }
            Some(_) => Err("the slot has moved past the checkpoint"),
        };
        self.decoder.lsn = resumed.unwrap_or(start);
        if self.is_streaming {
            replication.query(STREAM_EARLY).await?;
        }
        let streaming = if self.is_streaming { "on" } else { "off" };
        let command = format!(
            "START_REPLICATION SLOT {name} LOGICAL {} \
             (proto_version '2', streaming '{streaming}', publication_names '{name}')",
            lsn_text(self.decoder.lsn)
        );
        let witness = Connection::open(&self.job.config.source.endpoint, Purpose::Queries).await?;
        self.feed = Some(Feed::start(replication, &command, witness).await?);
        self.decoder.unseen_lsn = end;
        Ok(Started {
            gap: resumed.err().map(Into::into),
            end: Place::Lsn(end),
            has_run_before: !slot.is_empty(),
        })
    }

    /// Mends the publication first, so that a table is followed from before its keys are deleted.
    async fn poll_catalogue(&mut self) -> Result<()> {
        let name = self.job.identity();
        let catalogue = Catalogue::read(&mut self.connection, &self.job).await?;
        for statement in catalogue.repairs(&name) {
            if let Err(error) = self.connection.query(&statement).await {
                ensure!(catalogue.publication.is_some(), "{statement} failed: {error:#}");
                self.job.stats.warn(&format!("{statement} failed: {error:#}"));
            }
        }
        for name in self.job.interest.names() {
            let definition = catalogue.find(name);
            let new = definition.map_or(0, |definition| checksum(definition.version.as_bytes()));
            let is_unseen = definition.is_some_and(|definition| !definition.is_in_stream());
            if self.checksums.insert(name.into(), new).is_some_and(|old| old != new || is_unseen) {
                self.redefined.push(name.into());
            }
        }
        self.decoder.catalogue = catalogue;
        let sql = format!(
            "SELECT lsn,
                (SELECT lsn - restart_lsn FROM pg_replication_slots WHERE slot_name = '{name}')
             FROM (SELECT {END_OF_LOG} AS lsn) AS log"
        );
        if let [end, retained] = &self.connection.query(&sql).await?[..] {
            self.job.stats.retained_bytes.set(retained.parse::<u64>().unwrap_or(0));
            if !self.redefined.is_empty() {
                self.decoder.unseen_lsn = parse_lsn(end)?;
            }
        }
        self.polled_at = Instant::now();
        Ok(())
    }

    /// Returns whether the batch ends inside a transaction.
    pub(super) async fn fill(&mut self, pending: &mut Pending, deadline: Instant) -> Result<bool> {
        if self.polled_at.elapsed() >= POLL_INTERVAL && !self.decoder.is_in_transaction() {
            self.poll_catalogue().await?;
        }
        let redefined = self.redefined.drain(..);
        pending.changes.extend(
            redefined.map(|name| self.decoder.catalogue.table(&name).changed(Cause::Schema)),
        );
        let feed = self.feed.as_mut().context("the slot is not open")?;
        loop {
            self.decoder.replay(pending)?;
            if pending.is_full() {
                break;
            }
            let wait = match self.decoder.is_in_transaction() {
                true => Some(deadline + TIMEOUT),
                false => pending.changes.is_empty().then_some(deadline),
            };
            let Some(message) = feed.next(wait, self.decoder.is_in_long_part()).await? else {
                break;
            };
            let mut message = wire::Reader(&message);
            match message.u8()? {
                b'k' => self.decoder.keepalive(message.big(8)?),
                b'w' => {
                    let _positions_and_time = message.take(24)?;
                    self.decoder.read(message.0, pending)?;
                }
                tag => bail!("the stream has a message of unknown type {tag}"),
            }
        }
        if !pending.changes.is_empty() {
            self.await_visibility().await?;
        }
        self.decoder.start_batch();
        Ok(self.decoder.is_in_transaction())
    }

    async fn await_visibility(&mut self) -> Result<()> {
        let mut patience = Patience::default();
        while !shows_all(
            &self.connection.value("SELECT pg_current_snapshot()").await?,
            &self.decoder.unseen,
        )? {
            patience.wait(&self.job.stats, &self.job.config.source.endpoint).await;
        }
        // A standby's snapshot does not list the transactions that are still open.
        let sql = format!("SELECT {END_OF_LOG} >= '{}'", lsn_text(self.decoder.unseen_lsn));
        for (replica, endpoint) in self.replicas.iter_mut().zip(self.job.replicas()) {
            while replica.value(&sql).await? != "t" {
                patience.wait(&self.job.stats, endpoint).await;
            }
        }
        Ok(())
    }

    pub fn confirm(&self, lsn: u64) {
        self.feed.iter().for_each(|feed| feed.confirm(lsn));
    }

    pub fn position(&self) -> Position {
        let place = Place::Lsn(self.decoder.lsn);
        Position { server: self.identity.clone(), place, definitions: self.checksums.clone() }
    }

    pub fn table(&self, name: &str) -> Arc<Table> {
        self.decoder.catalogue.table(name)
    }

    pub async fn begin_snapshot(&mut self) -> Result<u64> {
        self.poll_catalogue().await?;
        let (mut replication, _) = self.open_replication().await?;
        let (start, snapshot) = self.replace_slot(&mut replication).await?;
        self.decoder.lsn = start;
        let snapshot = escape_literal(&snapshot);
        let sql = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {snapshot}"
        );
        self.connection.query(&sql).await?;
        Ok(self.decoder.catalogue.tables.iter().map(|table| table.estimated_rows).sum())
    }

    pub async fn read_snapshot(
        &mut self,
        deliver: &mut impl AsyncFnMut(Vec<Change>),
    ) -> Result<()> {
        let (mut pending, committed_ms) = (Pending::default(), now_ms());
        for definition in &self.decoder.catalogue.tables {
            let table = self.decoder.catalogue.table(&definition.name);
            let columns = Vec::from_iter(
                definition.columns.iter().map(|column| escape_identifier(&column.name)),
            );
            // The stream would never update the rows of a table that inherits from this one.
            let only = if definition.is_partitioned { "" } else { "ONLY" };
            let (columns, quoted) = (columns.join(", "), quoted_table(&definition.name));
            let sql = format!("SELECT {columns} FROM {only} {quoted}");
            self.connection.begin_query(&sql).await?;
            while let Some(row) = self.connection.next_row(LONG_TIMEOUT).await? {
                pending.bytes += row.len();
                let mut row = wire::Reader(&row);
                let _count = row.i16()?;
                let cells = definition.columns.iter().map(|column| {
                    Ok(row
                        .sized()?
                        .map_or(Cell::Null, |bytes| value::decode(column.type_oid, bytes)))
                });
                let kind = Kind::Read(cells.collect::<Result<_>>()?);
                pending.changes.push(Change { table: table.clone(), committed_ms, kind });
                if pending.is_full() {
                    deliver(pending.take()).await;
                }
            }
        }
        deliver(pending.take()).await;
        self.connection.query("COMMIT").await.map(drop)
    }

    pub async fn drop_publication(&mut self) -> Result<()> {
        if Catalogue::read(&mut self.connection, &self.job).await?.may_repair() {
            self.connection
                .query(&format!("DROP PUBLICATION IF EXISTS {}", self.job.identity()))
                .await?;
        }
        Ok(())
    }
}

/// Whether a snapshot, `xmin:xmax:open,…`, shows these commits. The stream gives only the low 32
/// bits of an ID, which are compared around the circle.
fn shows_all(snapshot: &str, xids: &[u32]) -> Result<bool> {
    let numbers = snapshot.split([':', ',']).filter(|number| !number.is_empty());
    let numbers: Vec<_> = numbers
        .map(|number| number.parse().map(|xid: u64| xid as u32))
        .collect::<Result<_, _>>()?;
    let [_, next, open @ ..] = &numbers[..] else { bail!("the snapshot {snapshot} is not valid") };
    Ok(xids.iter().all(|xid| (xid.wrapping_sub(*next) as i32) < 0 && !open.contains(xid)))
}
