//! Cassandra's data model on the store's rows.
//!
//! A CQL row is one stored row, which holds its cells with their timestamps, TTLs and tombstones.
//! A write merges into it under the partition's lock, so a read never has versions to reconcile.
//! Deleting a range or a partition stores one tombstone beside the rows, and reads apply it.
//! [`keys`] gives the order of all these within a partition.

mod cell;
pub mod keys;
pub mod read;
mod row;
mod source;
mod tombstones;
mod upkeep;
pub mod write;

pub use cell::{Cell, FIRST_COLUMN_ID, Life, ROW_DELETION, ROW_MARKER, Seconds, Stamp};
pub use row::{Row, RowRef, RowWriter};
pub use source::Source;
pub use upkeep::entry_key;
