//! A cell, and which of two versions of it wins.

use crate::schema::ColumnId;

/// A row's own deletion and its own existence are cells of these columns, so one rule merges all.
pub const ROW_DELETION: ColumnId = 0;
/// INSERT writes it, so the row exists even if every column is null. UPDATE does not.
pub const ROW_MARKER: ColumnId = 1;
pub const FIRST_COLUMN_ID: ColumnId = 2;

/// The server's clock, since 1970.
pub type Seconds = i64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell<'a> {
    pub column: ColumnId,
    /// Which element or field of a multi-cell column. There, a cell without one is a tombstone
    /// for the whole column.
    pub path: Option<&'a [u8]>,
    pub value: &'a [u8],
    pub stamp: Stamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// The writer's choice, by convention in microseconds. It orders writes and means nothing else.
    pub timestamp: i64,
    pub life: Life,
}

/// In the order in which Cassandra breaks a tie between timestamps: the greater wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Forever,
    Expiring { at: Seconds, ttl: u32 },
    Deleted { at: Seconds },
}

impl Stamp {
    pub fn is_live(&self, now: Seconds) -> bool {
        match self.life {
            Life::Forever => true,
            Life::Expiring { at, .. } => now < at,
            Life::Deleted { .. } => false,
        }
    }

    /// From when the cell need not hide older writes any more. The grace of an expired cell counts
    /// from its writing, as in Cassandra.
    pub fn purge_at(&self, gc_grace: u32) -> Option<Seconds> {
        match self.life {
            Life::Forever => None,
            Life::Expiring { at, ttl } => {
                Some(at.saturating_add(gc_grace.saturating_sub(ttl).into()))
            }
            Life::Deleted { at } => Some(at.saturating_add(gc_grace.into())),
        }
    }
}

impl Cell<'_> {
    /// The outcome does not depend on the order in which versions arrive.
    pub fn supersedes(&self, other: &Self) -> bool {
        (self.stamp, self.value) > (other.stamp, other.value)
    }
}
