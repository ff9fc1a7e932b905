//! Read and write concerns, as one node can meet them: a majority is this node's disk.

use documents::{Doc, Error, Result, Value, code, fail};

use crate::fields::{Fields, whole};

const MAX_MEMBERS: i64 = 50;
const PROVENANCES: [&str; 5] = [
    "clientSupplied",
    "implicitDefault",
    "customDefault",
    "getLastErrorDefaults",
    "internalWriteDefault",
];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Local,
    Available,
    Majority,
    Linearizable,
    Snapshot,
}

#[derive(Clone, Copy, Default)]
pub struct ReadConcern {
    pub level: Level,
    /// `atClusterTime`.
    pub at: Option<u64>,
    /// `afterClusterTime`. Every commit is visible once it is acknowledged, so there is no waiting
    /// for it.
    pub after: Option<u64>,
}

impl ReadConcern {
    pub fn parse(concern: Doc) -> Result<Self> {
        let mut fields = Fields::of("readConcern", concern);
        let level = match fields
            .choice("level", &["local", "available", "majority", "linearizable", "snapshot"])?
        {
            Some("available") => Level::Available,
            Some("majority") => Level::Majority,
            Some("linearizable") => Level::Linearizable,
            Some("snapshot") => Level::Snapshot,
            _ => Level::Local,
        };
        let (at, after) =
            (fields.timestamp("atClusterTime")?, fields.timestamp("afterClusterTime")?);
        fields.choice("provenance", &PROVENANCES)?;
        fields.finish()?;
        let problem = match (at, after) {
            (Some(_), Some(_)) => "atClusterTime and afterClusterTime cannot both be given",
            (Some(_), _) if level != Level::Snapshot => "atClusterTime needs the level snapshot",
            (Some(time), _) | (_, Some(time)) if time >> 32 == 0 => {
                "a cluster time cannot be a null timestamp"
            }
            (_, Some(_)) if matches!(level, Level::Available | Level::Linearizable) => {
                "afterClusterTime needs the level local, majority or snapshot"
            }
            _ => return Ok(Self { level, at, after }),
        };
        fail!(code::INVALID_OPTIONS, "{problem}")
    }

    /// Whether it may show only what would survive a crash.
    pub fn needs_sync(self) -> bool {
        matches!(self.level, Level::Majority | Level::Linearizable | Level::Snapshot)
    }
}

#[derive(Clone)]
pub struct WriteConcern {
    pub needs_sync: bool,
    /// Why one node cannot meet it.
    pub shortfall: Option<Error>,
}

impl WriteConcern {
    /// As in a MongoDB replica set, a write that names no concern gets "majority".
    pub const DEFAULT: Self = Self { needs_sync: true, shortfall: None };

    pub fn parse(concern: Doc) -> Result<Self> {
        let mut fields = Fields::of("writeConcern", concern);
        let (journal, fsync) =
            (fields.flag("j")?.unwrap_or(false), fields.flag("fsync")?.unwrap_or(false));
        let (members, timeout) = (fields.take("w"), fields.take("wtimeout"));
        fields.choice("provenance", &PROVENANCES)?;
        fields.finish()?;
        if journal && fsync {
            fail!(code::FAILED_TO_PARSE, "fsync and j options cannot be used together");
        }
        if whole(timeout).is_some_and(|millis| millis > i32::MAX.into()) {
            fail!(code::FAILED_TO_PARSE, "wtimeout must be a 32-bit integer");
        }
        let unmet = |code, message: String| Self {
            needs_sync: true,
            shortfall: Some(Error::new(code, message)),
        };
        Ok(match (members, whole(members).filter(|_| !members.is_nan())) {
            (Value::Missing | Value::String("majority"), _) => Self::DEFAULT,
            (_, Some(0 | 1)) => Self { needs_sync: journal || fsync, shortfall: None },
            (_, Some(count @ 2..=MAX_MEMBERS)) => unmet(
                code::UNSATISFIABLE_WRITE_CONCERN,
                format!("Not enough data-bearing nodes: there is one, and w is {count}"),
            ),
            (Value::Document(tags), _)
                if tags.is_empty() || !tags.values().all(Value::is_number) =>
            {
                fail!(
                    code::FAILED_TO_PARSE,
                    "a tagged write concern needs tags, each with a number"
                );
            }
            (Value::String(_) | Value::Null | Value::Document(_), _) => unmet(
                code::UNKNOWN_REPL_WRITE_CONCERN,
                format!("No write concern mode named {members} found in replica set configuration"),
            ),
            _ => fail!(
                code::FAILED_TO_PARSE,
                "w has to be a string, an object or a number from 0 to {MAX_MEMBERS}; found: {members}"
            ),
        })
    }
}

/// Drivers choose the server. This one is the primary, so it serves whatever reaches it.
pub fn check_read_preference(preference: Doc) -> Result<()> {
    match preference.get("mode").as_str() {
        Some("primary" | "primaryPreferred" | "secondary" | "secondaryPreferred" | "nearest") => {
            Ok(())
        }
        _ => fail!(code::FAILED_TO_PARSE, "{preference} is not a read preference"),
    }
}
