//! Inserts, updates and deletes, alone or in a transaction.
//!
//! Outside a transaction, a write finds its document on a snapshot, locks only that row, and looks
//! at it again. The row, its index entries, its change record and the receipt that makes a retry
//! harmless are then one commit.

mod insert;
mod modify;
mod outcome;
mod unit;

use std::time::{Duration, Instant};

use documents::{Doc, Result, code, fail};
use store::{LockId, Snapshot, Table, Transaction};

use crate::changes::Note;
use crate::collection::{Collection, Shape, names};
use crate::error::from_store;
use crate::operation::Operation;
use crate::server::Server;
use crate::session::{SessionId, too_old};
pub use insert::chunk_length;
pub use modify::{Action, Image, Modification};
pub use outcome::Outcome;
pub use unit::explain_duplicate;
use unit::{Target, Unit};

/// A write waits this long for a transaction that has changed its document. Then it goes ahead, and
/// the transaction fails at its commit.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Writer<'a> {
    pub server: &'a Server,
    pub operation: &'a Operation,
    pub scope: Scope<'a>,
    pub skips_validation: bool,
}

pub enum Scope<'a> {
    Alone,
    Retryable { session: &'a SessionId, number: i64, may_have_run: bool },
    Transaction { session: &'a SessionId, number: i64, transaction: &'a mut Transaction },
}

impl Scope<'_> {
    pub fn reborrow(&mut self) -> Scope<'_> {
        match self {
            Self::Alone => Scope::Alone,
            &mut Self::Retryable { session, number, may_have_run } => {
                Scope::Retryable { session, number, may_have_run }
            }
            Self::Transaction { session, number, transaction } => {
                Scope::Transaction { session, number: *number, transaction }
            }
        }
    }

    pub fn transaction_number(&self) -> Option<i64> {
        if let Self::Transaction { number, .. } = self { Some(*number) } else { None }
    }

    pub fn snapshot(&self, server: &Server) -> Snapshot {
        match self {
            Self::Transaction { transaction, .. } => transaction.snapshot(),
            _ => server.store().snapshot(),
        }
    }
}

impl Writer<'_> {
    pub fn is_in_transaction(&self) -> bool {
        self.scope.transaction_number().is_some()
    }

    /// What the statement did, if this is a retry and it has been applied.
    fn recall(&self, statement: u32) -> Result<Option<Outcome>> {
        let Scope::Retryable { session, number, may_have_run: true } = self.scope else {
            return Ok(None);
        };
        match recall(self.server, session, statement)? {
            Some((latest, _)) if latest > number => Err(too_old(number, latest)),
            Some((latest, outcome)) if latest == number => Ok(Some(outcome)),
            _ => Ok(None),
        }
    }

    fn check_writable(&self, table: &Table<Collection>) -> Result<()> {
        if self.is_in_transaction() && !matches!(table.schema().shape, Shape::Plain) {
            fail!(
                code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
                "A transaction cannot write to {}, which is capped or a time series",
                names::of_table(table)
            );
        }
        Ok(())
    }

    /// Locks the rows that a statement will write, and its receipt.
    fn begin<'u, 'k>(
        &'u mut self,
        table: &'u Table<Collection>,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
        statement: u32,
    ) -> Result<Unit<'u>> {
        let (server, skips_validation) = (self.server, self.skips_validation);
        if !self.is_in_transaction() && server.sessions.open_transactions() > 0 {
            self.wait_for_transactions(table, keys.clone())?;
        }
        let lock = |receipt: Option<LockId>| {
            server.store().lock_all(keys.map(|key| table.lock_id(key)).chain(receipt))
        };
        let (target, note) = match &mut self.scope {
            Scope::Alone => (Target::Batch(lock(None), None), Note::default()),
            Scope::Retryable { session, number, .. } => {
                let (receipts, key) =
                    (server.collections.receipts(), session.receipt_key(statement));
                let batch = lock(Some(receipts.lock_id(&key)));
                (
                    Target::Batch(batch, Some(unit::Receipt { receipts, key, number: *number })),
                    Note::default(),
                )
            }
            Scope::Transaction { session, number, transaction } => {
                (Target::Transaction(transaction), Note::in_transaction(session, *number))
            }
        };
        Ok(Unit { table, target, note, skips_validation })
    }

    fn wait_for_transactions<'k>(
        &self,
        table: &Table<Collection>,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result<()> {
        let is_claimed = || keys.clone().any(|key| self.server.store().is_claimed(table, key));
        if !is_claimed() {
            return Ok(());
        }
        let started = Instant::now();
        tokio::task::block_in_place(|| {
            while is_claimed() && started.elapsed() < PATIENCE {
                self.operation.check()?;
                std::thread::sleep((started.elapsed() / 8).max(Duration::from_micros(200)));
            }
            Ok(())
        })
    }
}

/// The receipt that a session's statement left last, and the `txnNumber` that it had.
pub fn recall(
    server: &Server,
    session: &SessionId,
    statement: u32,
) -> Result<Option<(i64, Outcome)>> {
    let receipt =
        server.store().get(server.collections.receipts(), &session.receipt_key(statement));
    Ok(receipt.map_err(from_store)?.map(|row| Outcome::from_receipt(Doc::trusted(row.data()))))
}
