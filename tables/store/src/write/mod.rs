//! Writing. A write is first evaluated into everything that it changes (`evaluation`), with its rows
//! locked (`locks`, `batch`), and then applied as one commit. A `transaction` evaluates against a
//! snapshot, without locks, and is replayed as a batch.

mod batch;
mod evaluation;
mod locks;
mod pending;
mod transaction;

pub use batch::{Batch, Put};
pub(crate) use evaluation::deadline_key;
pub use locks::LockId;
pub(crate) use locks::Locks;
pub(crate) use transaction::Claims;
pub use transaction::Transaction;
