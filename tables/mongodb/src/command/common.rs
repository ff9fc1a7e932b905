//! The fields that any command may have, and which of them go together.

use std::time::Duration;

use documents::{Doc, Result, Value, code, fail};

use super::concern::{Level, ReadConcern, WriteConcern, check_read_preference};
use super::{ADMIN, Command, ENDS_TRANSACTION, IN_TRANSACTION, READS, RETRYABLE, STABLE, WRITES};
use crate::collection::names;
use crate::connection::Client;
use crate::fields::{Fields, within, wrong_type};
use crate::server::{Server, cluster_time};
use crate::session::SessionId;
use crate::wire::Request;

#[derive(Default)]
pub struct Common<'a> {
    pub database: &'a str,
    pub session: Option<SessionId>,
    pub number: Option<i64>,
    pub is_in_transaction: bool,
    pub starts_transaction: bool,
    pub read_concern: ReadConcern,
    has_read_concern: bool,
    pub write_concern: Option<WriteConcern>,
    pub max_time: Option<Duration>,
    pub is_strict: bool,
}

fn is_common(name: &str) -> bool {
    matches!(
        name,
        "$db"
            | "lsid"
            | "txnNumber"
            | "autocommit"
            | "startTransaction"
            | "$clusterTime"
            | "$readPreference"
            | "readConcern"
            | "writeConcern"
            | "maxTimeMS"
            | "comment"
            | "apiVersion"
            | "apiStrict"
            | "apiDeprecationErrors"
    )
}

/// All but the first, and those that any command may have.
pub fn own_fields<'a>(name: &'a str, body: Doc<'a>) -> Fields<'a> {
    Fields::new(name, body.iter().skip(1).filter(|(name, _)| !is_common(name)))
}

impl<'a> Common<'a> {
    pub fn parse(command: &Command, request: &Request<'a>, client: &Client) -> Result<Self> {
        let mut common =
            Self { database: request.legacy_database.unwrap_or_default(), ..Self::default() };
        let (mut has_version, mut has_api_options) = (false, false);
        for (name, value) in request.body.iter().skip(1) {
            match (name, value) {
                ("$db", Value::String(database)) => common.database = database,
                ("lsid", Value::Document(lsid)) => {
                    common.session = Some(SessionId::parse(lsid, client.user())?)
                }
                ("txnNumber", Value::Long(number)) => {
                    common.number = Some(within(name, number, 0..=i64::MAX)?)
                }
                ("autocommit", Value::Bool(false)) => common.is_in_transaction = true,
                ("startTransaction", Value::Bool(true)) => common.starts_transaction = true,
                ("autocommit" | "startTransaction", Value::Bool(it)) => {
                    fail!(code::INVALID_OPTIONS, "Specifying {name}={it} is not allowed.")
                }
                ("$readPreference", Value::Document(preference)) => {
                    check_read_preference(preference)?
                }
                ("readConcern", Value::Document(concern)) => {
                    (common.read_concern, common.has_read_concern) =
                        (ReadConcern::parse(concern)?, true)
                }
                ("writeConcern", Value::Document(concern)) => {
                    common.write_concern = Some(WriteConcern::parse(concern)?)
                }
                ("maxTimeMS", _) if value.is_number() => common.max_time = max_time(value)?,
                ("apiVersion", Value::String("1")) => has_version = true,
                ("apiVersion", Value::String(other)) => {
                    fail!(code::API_VERSION_ERROR, "API version must be \"1\", not {other:?}")
                }
                ("apiStrict" | "apiDeprecationErrors", Value::Bool(is_on)) => {
                    has_api_options = true;
                    common.is_strict |= is_on && name == "apiStrict";
                }
                ("comment", _) | ("$clusterTime", Value::Document(_)) | (_, Value::Null) => {}
                _ if is_common(name) => {
                    return Err(wrong_type(command.name, name, value, expected_type(name)));
                }
                _ => {}
            }
        }
        if has_api_options && !has_version {
            fail!(
                4886600,
                "Provided apiStrict and/or apiDeprecationErrors without passing apiVersion"
            );
        }
        Ok(common)
    }

    pub fn check(&self, command: &Command, server: &Server) -> Result<()> {
        let name = command.name;
        if self.database.is_empty() {
            fail!(40571, "OP_MSG requests require a $db argument");
        }
        names::check_database(self.database)?;
        if command.is(ADMIN) && self.database != "admin" {
            fail!(code::UNAUTHORIZED, "{name} may only be run against the admin database.");
        }
        if self.is_strict && !command.is(STABLE) {
            fail!(
                code::API_STRICT_ERROR,
                "Provided apiStrict:true, but the command {name} is not in API Version 1"
            );
        }
        if self.number.is_some() || self.is_in_transaction || self.starts_transaction {
            self.check_transaction(command)?;
        }
        if self.read_concern.level != Level::Local && !command.is(READS) && !self.is_in_transaction
        {
            fail!(code::INVALID_OPTIONS, "{name} does not support this read concern");
        }
        if self
            .read_concern
            .after
            .is_some_and(|time| time > cluster_time(server.store().snapshot().seq()))
        {
            fail!(
                code::INVALID_OPTIONS,
                "readConcern afterClusterTime value must not be greater than the current clusterTime"
            );
        }
        match &self.write_concern {
            Some(_) if !command.is(WRITES) => {
                fail!(code::INVALID_OPTIONS, "Command {name} does not support writeConcern")
            }
            // A replica set applies the write, and then reports that it could not spread it.
            Some(WriteConcern { shortfall: Some(error), .. })
                if server.options.mongodb_replica_set.is_none() =>
            {
                Err(error.clone().with_code(code::BAD_VALUE))
            }
            _ => Ok(()),
        }
    }

    fn check_transaction(&self, command: &Command) -> Result<()> {
        let name = command.name;
        let problem = match () {
            () if self.number.is_none() => "'autocommit' and 'startTransaction' need a txnNumber",
            () if self.session.is_none() => "A txnNumber needs a session ID",
            () if !self.is_in_transaction && self.starts_transaction => {
                "'startTransaction' needs 'autocommit'"
            }
            () if !self.is_in_transaction && command.is(RETRYABLE) => return Ok(()),
            () if !self.is_in_transaction => {
                fail!(
                    50768,
                    "txnNumber may only be provided for transactions and retryable writes, which {name} is not"
                );
            }
            () if !command.is(IN_TRANSACTION)
                || (self.starts_transaction && command.is(ENDS_TRANSACTION)) =>
            {
                fail!(
                    code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
                    "Cannot run '{name}' in a multi-document transaction."
                );
            }
            () if self.has_read_concern && !self.starts_transaction => {
                "Only the first command in a transaction may specify a readConcern"
            }
            () if matches!(self.read_concern.level, Level::Available | Level::Linearizable)
                || self.read_concern.at.is_some() =>
            {
                "A transaction's readConcern must be local, majority or snapshot, without atClusterTime"
            }
            () if self.write_concern.is_some() && !command.is(ENDS_TRANSACTION) => {
                "writeConcern is not allowed within a transaction"
            }
            () => return Ok(()),
        };
        fail!(code::INVALID_OPTIONS, "{problem}")
    }
}

fn expected_type(name: &str) -> &'static str {
    match name {
        "$db" | "apiVersion" => "string",
        "txnNumber" | "maxTimeMS" => "long",
        "autocommit" | "startTransaction" | "apiStrict" | "apiDeprecationErrors" => "bool",
        _ => "object",
    }
}

fn max_time(millis: Value) -> Result<Option<Duration>> {
    let Some(whole) = millis.exact_i64() else {
        fail!(code::FAILED_TO_PARSE, "Expected an integer: maxTimeMS: {millis}")
    };
    let whole = within("maxTimeMS", whole, 0..=i32::MAX.into())?;
    Ok((whole > 0).then(|| Duration::from_millis(whole.unsigned_abs())))
}
