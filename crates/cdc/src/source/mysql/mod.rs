//! Reads the binlog of MySQL or MariaDB, as a replica does.

mod catalogue;
mod check;
mod cursor;
mod decoder;
mod payload;
mod rows;
mod server;
mod snapshot;
mod sql_type;
mod statement;
mod tokens;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use catalogue::Definitions;
pub(super) use decoder::Decoder;
use decoder::ROTATE;
use futures_util::{FutureExt, StreamExt};
use mysql_async::{BinlogStream, BinlogStreamRequest, Sid};
use server::{
    CANNOT_READ_BINLOG, Server, error_code, is_damage, mariadb_gtids_sql, parse_mariadb_gtids,
};
pub use sql_type::SqlType;
pub use statement::tables_named;
use tokio::time::{Instant, timeout_at};

use super::{Job, Patience, Pending, Started};
use crate::change::{Cause, Change, Table};
use crate::position::{BinlogOffset, Place, Position};
use crate::problem::Problem;
use crate::transport::{Background, TIMEOUT, within};

/// The server frees the lock of an instance that has been silent this long.
const LOCK_TIMEOUT_SECONDS: u32 = 15;
const LOCK_RENEWAL: Duration = Duration::from_secs(3);

pub struct Reader {
    job: Job,
    server: Server,
    replicas: Vec<Server>,
    identity: String,
    /// The connection on which the lock is asked for, and then the task that keeps it.
    candidate: Option<Server>,
    lock: Option<Background>,
    stream: Option<BinlogStream>,
    heard_at: Instant,
    decoder: Decoder,
    /// Of the definitions that hold at the decoder's place.
    checksums: BTreeMap<String, u32>,
}

impl Reader {
    pub async fn connect(job: &Job) -> Result<Reader> {
        let mut server = Server::connect(&job.config.source.endpoint).await?;
        let mut replicas = Vec::new();
        for replica in job.replicas() {
            replicas.push(Server::connect(replica).await?);
        }
        let identity =
            if server.is_mariadb { "SELECT @@server_id" } else { "SELECT @@server_uuid" };
        // From 9.6, MySQL handles foreign keys above the engine, and logs what they change.
        let native =
            server.pairs("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'").await?;
        let logs_cascades = native.values().any(|value| value == "OFF");
        let nowhere = Place::Binlog(BinlogOffset::default());
        Ok(Reader {
            job: job.clone(),
            identity: server.value(identity).await?,
            server,
            replicas,
            candidate: None,
            lock: None,
            stream: None,
            heard_at: Instant::now(),
            decoder: Decoder::new(
                nowhere,
                Definitions::default(),
                job.interest.clone(),
                logs_cascades,
            ),
            checksums: BTreeMap::new(),
        })
    }

    pub async fn try_lock(&mut self) -> Result<bool> {
        let mut candidate = match self.candidate.take() {
            Some(candidate) => candidate,
            None => Server::connect(&self.job.config.source.endpoint).await?,
        };
        candidate.rows(&format!("SET wait_timeout = {LOCK_TIMEOUT_SECONDS}")).await?;
        if candidate.value(&format!("SELECT GET_LOCK('{}', 0)", self.job.identity())).await? != "1"
        {
            self.candidate = Some(candidate);
            return Ok(false);
        }
        let stats = self.job.stats.clone();
        self.lock = Some(Background::spawn(async move {
            loop {
                let files =
                    candidate.pairs("SHOW BINARY LOGS").await.context("the lock is lost")?;
                stats
                    .retained_bytes
                    .set(files.values().flat_map(|size| size.parse::<u64>()).sum::<u64>());
                tokio::time::sleep(LOCK_RENEWAL).await;
            }
        }));
        Ok(true)
    }

    async fn read_definitions(&mut self) -> Result<()> {
        self.decoder.definitions = Definitions::default();
        let names = self.job.interest.names().map(Into::into).collect();
        self.decoder.definitions.reload(&mut self.server, names).await?;
        self.checksums = self.decoder.definitions.checksums();
        Ok(())
    }

    pub async fn problems(&mut self) -> Result<Vec<Problem>> {
        self.read_definitions().await?;
        check::problems(&mut self.server, &self.job, &self.decoder.definitions).await
    }

    pub async fn start(
        &mut self,
        from: Option<&Position>,
        kept: Option<&Definitions>,
    ) -> Result<Started> {
        // Any change to a definition after this is then also in the log after `end`.
        let end = self.server.end_of_log().await?;
        self.read_definitions().await?;
        let mut gap = None;
        if let Some(from) = from {
            gap = match self.why_not_from(from, &end).await? {
                None => self.open(from.place.clone()).await?,
                why => why,
            };
            if gap.is_none() {
                self.adopt_definitions(from, kept).await?;
                return Ok(Started { gap, end, has_run_before: false });
            }
        }
        if let Some(why) = self.open(end.clone()).await? {
            anyhow::bail!("cannot read the binlog: {why}");
        }
        Ok(Started { gap, end, has_run_before: false })
    }

    async fn why_not_from(&mut self, from: &Position, end: &Place) -> Result<Option<String>> {
        let lacks = "the server lacks transactions that were read before";
        let why = match (&from.place, end) {
            (Place::Binlog(_), _) if from.server != self.identity => {
                "a file position means nothing on another server"
            }
            (own, end) if mem::discriminant(own) != mem::discriminant(end) => {
                "the server keeps another kind of position"
            }
            (Place::MariadbGtids(read), _) => {
                // A promoted replica reuses the sequence numbers that it never received.
                let state =
                    parse_mariadb_gtids(&self.server.value("SELECT @@gtid_binlog_state").await?)?;
                let has = |(domain, (server, sequence)): (&u32, &(u32, u64))| {
                    state.iter().any(|(own, last)| {
                        own == domain && last.0 == *server && last.1 >= *sequence
                    })
                };
                if read.iter().all(has) { return Ok(None) } else { lacks }
            }
            (own, end) if !end.has_reached(own) => lacks,
            _ => return Ok(None),
        };
        Ok(Some(why.into()))
    }

    async fn adopt_definitions(
        &mut self,
        from: &Position,
        kept: Option<&Definitions>,
    ) -> Result<()> {
        let is_changed = |name: &&String| {
            from.definitions.get(*name).is_some_and(|old| *old != self.checksums[*name])
        };
        let changed = BTreeSet::from_iter(self.checksums.keys().filter(is_changed).cloned());
        if let Some(kept) = kept {
            self.decoder.definitions.0.extend(kept.0.clone());
            self.checksums = self.decoder.definitions.checksums();
        } else if !changed.is_empty() {
            self.decoder.doubt = Some((changed, self.server.end_of_log().await?));
            self.checksums.extend(from.definitions.clone());
        }
        Ok(())
    }

    /// Returns the server's reason, if it no longer has that place.
    async fn open(&mut self, place: Place) -> Result<Option<String>> {
        let mut dump = Server::connect(&self.job.config.source.endpoint).await?;
        dump.rows(
            "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000",
        )
        .await?;
        // Two readers with one ID would throw each other out.
        let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..));
        let request = match &place {
            Place::Binlog(at) => request.with_filename(at.file.as_bytes()).with_pos(at.offset),
            Place::MysqlGtids(set) => {
                let each = set.0.iter().map(|(origin, ranges)| {
                    let ranges = ranges.iter().map(|(first, last)| format!(":{first}-{last}"));
                    format!("{origin}{}", String::from_iter(ranges)).parse::<Sid>()
                });
                request.with_gtid().with_gtid_set(each.collect::<Result<Vec<_>, _>>()?)
            }
            Place::MariadbGtids(gtids) => {
                let state = mariadb_gtids_sql(gtids);
                dump.rows(&format!(
                    "SET @mariadb_slave_capability = 4, @slave_connect_state = '{state}'"
                ))
                .await?;
                request
            }
            _ => return Ok(Some("the position is of another kind of source".into())),
        };
        let mut stream = within(TIMEOUT, dump.connection.get_binlog_stream(request)).await?;
        self.decoder.cursor = cursor::Cursor::at(place);
        // A refusal comes before the description of the first file.
        loop {
            match within(TIMEOUT, stream.next().map(Option::transpose)).await {
                Err(error) if error_code(&error) == Some(CANNOT_READ_BINLOG) => {
                    return Ok(Some(error.root_cause().to_string()));
                }
                Ok(Some(event)) if event.header().event_type_raw() == ROTATE => {
                    self.decoder.cursor.enter_first_file(event.data());
                }
                event => break drop(event?.context("the server ended the binlog")?),
            }
        }
        (self.stream, self.heard_at) = (Some(stream), Instant::now());
        Ok(None)
    }

    /// Returns whether the batch ends inside a transaction.
    pub(super) async fn fill(&mut self, pending: &mut Pending, deadline: Instant) -> Result<bool> {
        if let Some(lock) = &mut self.lock {
            lock.check().await?;
        }
        while !pending.is_full() {
            self.end_doubt(pending);
            let stream = self.stream.as_mut().context("the binlog is not open")?;
            let event = if self.decoder.cursor.is_in_transaction() {
                Some(within(TIMEOUT, stream.next().map(anyhow::Ok)).await?)
            } else if !pending.changes.is_empty() {
                stream.next().now_or_never()
            } else if Instant::now() < deadline {
                let event = timeout_at(deadline, stream.next()).await.ok();
                ensure!(
                    event.is_some() || self.heard_at.elapsed() < TIMEOUT,
                    "the server has gone silent"
                );
                event
            } else {
                None
            };
            let Some(event) = event else { break };
            let event = match event.context("the server ended the binlog")? {
                Ok(event) if payload::has_wrong_length(&event) => {
                    let why = "an event in a compressed transaction has a wrong length";
                    self.pass_damage(why.into(), pending).await?;
                    continue;
                }
                Ok(event) => event,
                Err(error) => {
                    let error = anyhow::Error::from(error);
                    let why = error.root_cause().to_string();
                    ensure!(is_damage(&error), "the binlog: {why}");
                    self.pass_damage(why, pending).await?;
                    continue;
                }
            };
            self.heard_at = Instant::now();
            self.decoder.read(&event, pending);
            if !self.decoder.outdated.is_empty() {
                self.reload(pending).await?;
            }
        }
        if !pending.changes.is_empty() {
            self.await_visibility().await?;
        }
        self.decoder.cursor.start_batch();
        Ok(self.decoder.cursor.is_in_transaction())
    }

    /// Reconnecting would meet a damaged binlog again, so the reader goes on from its end.
    async fn pass_damage(&mut self, why: String, pending: &mut Pending) -> Result<()> {
        self.decoder = self.decoder.restarted();
        self.start(None, None).await?;
        self.decoder.doubt_all(&Cause::Gap(why), &mut pending.changes);
        Ok(())
    }

    fn end_doubt(&mut self, pending: &mut Pending) {
        let place = &self.decoder.cursor.place;
        if let Some((tables, _)) = self.decoder.doubt.take_if(|(_, until)| place.has_reached(until))
        {
            for table in tables {
                self.decoder.doubt_table(&table, &Cause::Schema, &mut pending.changes);
            }
            self.checksums = self.decoder.definitions.checksums();
        }
    }

    async fn reload(&mut self, pending: &mut Pending) -> Result<()> {
        self.await_visibility().await?;
        let names = Vec::from_iter(mem::take(&mut self.decoder.outdated));
        let before = self.decoder.definitions.checksums();
        self.decoder.definitions.reload(&mut self.server, names).await?;
        let after = self.decoder.definitions.checksums();
        for (name, _) in
            after.iter().filter(|(name, new)| before.get(*name).is_some_and(|old| old != *new))
        {
            self.decoder.doubt_table(name, &Cause::Schema, &mut pending.changes);
        }
        self.decoder.remap();
        self.decoder.outdated.clear();
        if self.decoder.doubt.is_none() {
            self.checksums = after;
        }
        Ok(())
    }

    async fn await_visibility(&mut self) -> Result<()> {
        let (cursor, stats) = (&self.decoder.cursor, &self.job.stats);
        let mut patience = Patience::default();
        while !match self.server.is_mariadb {
            // Its GTID positions move when the log is written, which is too early.
            true => self.server.visible_offset().await?.has_reached(&cursor.unseen_offset),
            false => self.server.has_applied(&cursor.unseen).await?,
        } {
            patience.wait(stats, &self.job.config.source.endpoint).await;
        }
        for (replica, endpoint) in self.replicas.iter_mut().zip(self.job.replicas()) {
            while !replica.has_applied(&cursor.unseen).await? {
                patience.wait(stats, endpoint).await;
            }
        }
        Ok(())
    }

    pub fn tests_visibility(&self) -> bool {
        !matches!(self.decoder.cursor.place, Place::Binlog(_))
    }

    pub fn position(&self) -> Position {
        let place = self.decoder.cursor.place.clone();
        Position { server: self.identity.clone(), place, definitions: self.checksums.clone() }
    }

    pub fn definitions(&self) -> Definitions {
        self.decoder.definitions.clone()
    }

    pub fn table(&self, name: &str) -> Arc<Table> {
        self.decoder.definitions.table(name)
    }

    pub async fn begin_snapshot(&mut self) -> Result<u64> {
        self.decoder.cursor = cursor::Cursor::at(self.server.end_of_log().await?);
        if !self.tests_visibility() {
            // The view must include every commit before the position, and nothing can tell.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.read_definitions().await?;
        snapshot::begin(&mut self.server, &self.job.interest).await
    }

    pub async fn read_snapshot(
        &mut self,
        deliver: &mut impl AsyncFnMut(Vec<Change>),
    ) -> Result<()> {
        snapshot::read(&mut self.server, &self.job.interest, &self.decoder.definitions, deliver)
            .await
    }
}
