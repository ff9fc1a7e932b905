//! A connection to MySQL or MariaDB, and what the two say differently.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, IoError, OptsBuilder, Row, SslOpts, Value};

use crate::change::split_name;
use crate::config::Endpoint;
use crate::position::{BinlogOffset, GtidSet, Place};
use crate::problem::Refusal;
use crate::transport::{TIMEOUT, within};

pub const ACCESS_DENIED: u16 = 1045;
pub const TABLE_DENIED: u16 = 1142;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const NO_SUCH_DATABASE: u16 = 1049;
pub const CANNOT_READ_BINLOG: u16 = 1236;
/// How the library says that an event is too short, too long, cut off in its header, or wrongly
/// nested. These errors have the same kinds as a lost connection's, so only the words tell.
const PARSE_FAILURES: [&str; 4] = [
    "can't parse",
    "bytes remaining on stream while reading",
    "failed to fill whole buffer",
    "TRANSACTION_PAYLOAD_EVENT encountered",
];
const MAX_PACKET: usize = 1 << 30;
/// Whatever the server's defaults, values are printed as the binlog has them, no result is cut
/// short, and a reader that waits for a slow sink is not hung up on.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', \
                        sql_select_limit = 18446744073709551615, net_write_timeout = 86400";

pub struct Server {
    pub connection: Conn,
    pub is_mariadb: bool,
}

impl Server {
    pub async fn connect(endpoint: &Endpoint) -> Result<Server> {
        let tls = endpoint.tls.as_ref().map(|tls| {
            let identity = tls
                .identity
                .clone()
                .map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
            SslOpts::default()
                .with_root_certs(tls.authorities.iter().map(|pem| pem.clone().into()).collect())
                .with_disable_built_in_roots(tls.authorities.is_some())
                .with_client_identity(identity)
        });
        let options = OptsBuilder::default()
            .ip_or_hostname(&endpoint.address.host)
            .tcp_port(endpoint.address.port)
            .user(endpoint.user.as_ref())
            .pass(endpoint.password.as_ref())
            .prefer_socket(false)
            .max_allowed_packet(Some(MAX_PACKET))
            .ssl_opts(tls)
            .init(vec![SETTINGS]);
        let connection = within(TIMEOUT, Conn::new(options)).await.map_err(|error| {
            // The library's messages each repeat their cause.
            let message = format!("cannot connect to {endpoint}: {}", error.root_cause());
            match error_code(&error) {
                Some(ACCESS_DENIED) => Refusal(message).into(),
                _ => anyhow::anyhow!(message),
            }
        })?;
        let mut server = Server { connection, is_mariadb: false };
        server.is_mariadb = server.value("SELECT VERSION()").await?.contains("MariaDB");
        let time_limit =
            if server.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        server.rows(&format!("SET {time_limit} = 0")).await?;
        Ok(server)
    }

    /// NULL reads as the empty string.
    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows: Vec<Row> = within(TIMEOUT, self.connection.query(sql)).await?;
        let text = |value| match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    pub async fn value(&mut self, sql: &str) -> Result<String> {
        let value = self.rows(sql).await?.into_iter().flatten().next();
        value.with_context(|| format!("{sql} gave nothing"))
    }

    /// The first two columns, with the first in lower case.
    pub async fn pairs(&mut self, sql: &str) -> Result<BTreeMap<String, String>> {
        let pair = |row: Vec<String>| Some((row.first()?.to_lowercase(), row.get(1)?.clone()));
        Ok(self.rows(sql).await?.into_iter().filter_map(pair).collect())
    }

    /// The file, the offset, and the databases that are logged and ignored.
    pub async fn binlog_status(&mut self) -> Result<[String; 4]> {
        let is_renamed = !self.is_mariadb && self.connection.server_version() >= (8, 2, 0);
        let sql = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let rows = self.rows(sql).await?;
        rows.first().and_then(|row| row.first_chunk().cloned()).context("the binlog is off")
    }

    /// MariaDB's offset after the last commit that readers can see.
    pub async fn visible_offset(&mut self) -> Result<BinlogOffset> {
        let mut status = self.pairs("SHOW STATUS LIKE 'Binlog_snapshot_%'").await?;
        let mut field = |name| status.remove(name).context("the binlog is off");
        Ok(BinlogOffset {
            file: field("binlog_snapshot_file")?,
            offset: field("binlog_snapshot_position")?.parse()?,
        })
    }

    /// With GTIDs, it includes no commit that readers cannot see yet.
    pub async fn end_of_log(&mut self) -> Result<Place> {
        if self.is_mariadb {
            let BinlogOffset { file, offset } = self.visible_offset().await?;
            let sql = format!("SELECT BINLOG_GTID_POS(0x{}, {offset})", hex::encode(file));
            let gtids = parse_mariadb_gtids(&self.value(&sql).await?)?;
            Ok(Place::MariadbGtids(gtids.into_iter().collect()))
        } else if self.value("SELECT @@gtid_mode").await? == "ON" {
            Ok(Place::MysqlGtids(GtidSet::parse(
                &self.value("SELECT @@GLOBAL.gtid_executed").await?,
            )?))
        } else {
            let [file, offset, ..] = self.binlog_status().await?;
            Ok(Place::Binlog(BinlogOffset { file, offset: offset.parse()? }))
        }
    }

    pub async fn has_applied(&mut self, place: &Place) -> Result<bool> {
        match place {
            Place::MysqlGtids(set) => {
                let sql = format!("SELECT GTID_SUBSET('{}', @@GLOBAL.gtid_executed)", set.to_sql());
                Ok(self.value(&sql).await? == "1")
            }
            // Unlike MASTER_GTID_WAIT, this also counts a promoted replica's own commits.
            Place::MariadbGtids(_) => {
                let applied = parse_mariadb_gtids(&self.value("SELECT @@gtid_current_pos").await?)?;
                Ok(Place::MariadbGtids(applied.into_iter().collect()).has_reached(place))
            }
            _ => Ok(true),
        }
    }
}

pub fn error_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        mysql_async::Error::Server(error) => Some(error.code),
        _ => None,
    }
}

/// The server cannot read its own binlog, or the library cannot parse what it sent.
pub fn is_damage(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(mysql_async::Error::Io(IoError::Io(error))) => {
            let message = error.to_string();
            error.kind() == ErrorKind::InvalidData
                || PARSE_FAILURES.iter().any(|start| message.starts_with(start))
        }
        _ => error_code(error) == Some(CANNOT_READ_BINLOG),
    }
}

pub fn parse_mariadb_gtids(text: &str) -> Result<Vec<(u32, (u32, u64))>> {
    let parse = |gtid: &str| {
        let (domain, rest) = gtid.trim().split_once('-')?;
        let (server, sequence) = rest.split_once('-')?;
        Some((domain.parse().ok()?, (server.parse().ok()?, sequence.parse().ok()?)))
    };
    text.split_terminator(',').map(parse).collect::<Option<_>>().context("a GTID is not valid")
}

pub fn mariadb_gtids_sql(gtids: &BTreeMap<u32, (u32, u64)>) -> String {
    let each =
        gtids.iter().map(|(domain, (server, sequence))| format!("{domain}-{server}-{sequence}"));
    Vec::from_iter(each).join(",")
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quoted_table(name: &str) -> String {
    let (database, table) = split_name(name);
    format!("{}.{}", quoted(database), quoted(table))
}
