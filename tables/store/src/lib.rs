//! The table model on an LSM engine, and what its front ends share. Knows no protocol.
//!
//! A front end describes its tables by a [`Schema`] and keeps them in a [`Catalog`]. It reads from
//! a [`Snapshot`], writes through a [`Batch`] or a [`Transaction`], awaits the [`Ticket`] that a
//! commit returns, and follows a [`Feed`]. Its clients come from a [`Service`].
//!
//! A write's path is `write` (locks, then evaluation into one batch) → `engine` (order, journal,
//! sync). `upkeep` builds indexes, expires rows and gives space back.

mod backup;
mod catalog;
mod clock;
pub mod definition;
mod engine;
mod error;
mod feed;
pub mod fuzzing;
pub mod key;
mod record;
mod report;
mod row;
mod schema;
mod service;
mod snapshot;
mod store;
mod table;
mod upkeep;
mod write;

pub use backup::{restore, verify_backup};
pub use catalog::{Catalog, Edit};
pub use clock::{Clock, ManualClock, Micros, SECOND, SystemClock};
pub use engine::Ticket;
pub use error::{Error, Refusal, Result};
pub use feed::{Change, ChangeKind, Changes, Feed, Position};
pub use key::{Decimal, Direction, KeyBuf, KeyReader, OwnedDecimal, Range};
pub use row::{IndexEntry, Row};
pub use schema::{Entries, FeedSpec, IndexSpec, Layout, Schema};
pub use service::{Access, BadCredentials, Credentials, Service, SlowRequest, Stream};
pub use snapshot::{IndexEntries, Rows, Snapshot};
pub use store::{Options, Store};
pub use table::{AnyTable, Index, IndexState, Table, Usage};
pub use write::{Batch, LockId, Put, Transaction};

/// The longest key of a row, and of an index entry together with its row's. The engine's own limit
/// is 65,535 bytes, with the store's prefixes.
pub const MAX_KEY_BYTES: usize = 65_000;

/// Of the data folder and of backups.
pub const FORMAT_VERSION: u32 = 1;
