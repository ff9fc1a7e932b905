//! Results that are sent in batches, and the table of those that wait for a `getMore`.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use documents::{
    ArrayBuilder, Builder, Doc, Document, MAX_DOCUMENT_BYTES, Result, Rows, code, fail,
};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::operation::Operation;
use crate::scram::random;
use crate::session::{SESSION_LIFETIME, SessionId};

pub const FIRST_BATCH: u64 = 101;
const SHORT_BATCH: u64 = 1000;
const MAX_CURSORS: usize = 100_000;

pub type Pause = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A source that can run dry, and have more later.
pub trait Tail: Send {
    fn next(&mut self) -> Result<Option<Document>>;
    /// Takes back what `next` has just given, since the batch is full.
    fn unread(&mut self);
    fn is_closed(&self) -> bool;
    /// Completes when there may be more. Absent if the client does not want to wait.
    fn more(&self) -> Option<Pause>;
    fn resume_token(&self) -> Option<Document>;
}

pub enum Source {
    Rows(std::iter::Peekable<Rows>),
    Tail(Box<dyn Tail>),
}

pub struct Cursor {
    pub source: Source,
    /// The collection that is being read. Dropping or renaming it kills the cursor.
    pub table: Option<store::AnyTable>,
    /// Whether each batch takes work only in proportion to its size.
    pub is_direct: bool,
}

/// Who may go on with a cursor.
#[derive(Clone)]
pub struct Owner {
    pub namespace: String,
    pub user: Option<Arc<str>>,
    pub session: Option<SessionId>,
    pub transaction: Option<i64>,
    pub operation: Arc<Operation>,
    /// `noCursorTimeout`: it lives as long as an idle session would.
    pub is_patient: bool,
}

impl Cursor {
    pub fn of(rows: Rows) -> Self {
        Self { source: Source::Rows(rows.peekable()), table: None, is_direct: true }
    }

    pub fn of_documents(documents: Vec<Document>) -> Self {
        Self::of(Box::new(documents.into_iter().map(|document| Ok(document.into()))))
    }

    /// Whether a batch of this size is made quickly enough to hold up its thread.
    pub fn is_short(&self, size: u64) -> bool {
        self.is_direct && size <= SHORT_BATCH
    }

    /// Writes up to `most` documents as the array `name`. Returns how many, and whether that was
    /// all.
    pub fn fill(&mut self, name: &str, most: u64, out: &mut Builder) -> Result<(usize, bool)> {
        let filled = out.array(name, |batch| -> Result<_> {
            let is_over = match &mut self.source {
                Source::Rows(rows) => fill_from_rows(rows, most, batch)?,
                Source::Tail(tail) => fill_from_tail(&mut **tail, most, batch)?,
            };
            Ok((batch.count(), is_over))
        })?;
        if let Source::Tail(tail) = &self.source {
            out.push("postBatchResumeToken", tail.resume_token().as_ref());
        }
        Ok(filled)
    }
}

fn fill_from_rows(
    rows: &mut std::iter::Peekable<Rows>,
    most: u64,
    batch: &mut ArrayBuilder,
) -> Result<bool> {
    // An empty first batch asks only whether the command is valid.
    if most == 0 {
        return Ok(false);
    }
    while (batch.count() as u64) < most {
        let fits = |row: &Result<documents::Row>| {
            row.as_ref().ok().is_none_or(|it| has_room(batch, it.document.as_doc()))
        };
        let Some(row) = rows.next_if(fits) else { break };
        add(row?.document.as_doc(), batch)?;
    }
    Ok(rows.peek().is_none())
}

fn fill_from_tail(tail: &mut dyn Tail, most: u64, batch: &mut ArrayBuilder) -> Result<bool> {
    while (batch.count() as u64) < most {
        let Some(document) = tail.next()? else { break };
        if !has_room(batch, document.as_doc()) {
            tail.unread();
            break;
        }
        add(document.as_doc(), batch)?;
    }
    Ok(tail.is_closed())
}

fn has_room(batch: &ArrayBuilder, doc: Doc) -> bool {
    batch.is_empty() || batch.len() + doc.bytes().len() <= MAX_DOCUMENT_BYTES
}

fn add(doc: Doc, batch: &mut ArrayBuilder) -> Result<()> {
    // A change event wraps a document of the largest size.
    let (bytes, limit) = (doc.bytes().len(), MAX_DOCUMENT_BYTES + (8 << 10));
    if bytes > limit {
        fail!(
            code::BSON_OBJECT_TOO_LARGE,
            "a result of {bytes} bytes is past the limit of {MAX_DOCUMENT_BYTES}"
        );
    }
    batch.push(doc);
    Ok(())
}

#[derive(Default)]
pub struct Cursors(Mutex<HashMap<i64, Slot>>);

struct Slot {
    owner: Owner,
    /// Absent while a `getMore` has it.
    cursor: Option<Box<Cursor>>,
    used: Instant,
}

impl Cursors {
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn add(&self, cursor: Cursor, owner: Owner) -> Result<i64> {
        owner.operation.set_running(false);
        let mut slots = self.0.lock();
        if slots.len() >= MAX_CURSORS {
            fail!(
                code::EXCEEDED_MEMORY_LIMIT,
                "the server has its limit of {MAX_CURSORS} open cursors"
            );
        }
        let mut ids = std::iter::repeat_with(|| i64::from_le_bytes(random()) & i64::MAX | 1 << 62);
        let id = ids.find(|id| !slots.contains_key(id)).unwrap_or_default();
        slots.insert(id, Slot { owner, cursor: Some(Box::new(cursor)), used: Instant::now() });
        Ok(id)
    }

    /// Lends a cursor out, if `check` accepts its owner. It must be given back, or removed.
    pub fn take(
        &self,
        id: i64,
        check: impl FnOnce(&Owner) -> Result<()>,
    ) -> Result<(Box<Cursor>, Arc<Operation>)> {
        let mut slots = self.0.lock();
        let Some(slot) = slots.get_mut(&id) else {
            fail!(code::CURSOR_NOT_FOUND, "cursor id {id} not found")
        };
        check(&slot.owner)?;
        let Some(cursor) = slot.cursor.take() else {
            fail!(code::CURSOR_IN_USE, "cursor id {id} is already in use")
        };
        slot.owner.operation.set_running(true);
        Ok((cursor, Arc::clone(&slot.owner.operation)))
    }

    pub fn give_back(&self, id: i64, cursor: Box<Cursor>) {
        if let Some(slot) = self.0.lock().get_mut(&id) {
            slot.owner.operation.set_running(false);
            (slot.cursor, slot.used) = (Some(cursor), Instant::now());
        }
    }

    /// Returns whether there was such a cursor, and it was picked.
    pub fn kill(&self, id: i64, is_picked: impl FnOnce(&Owner) -> bool) -> bool {
        let mut slots = self.0.lock();
        let killed =
            slots.get(&id).is_some_and(|slot| is_picked(&slot.owner)).then(|| slots.remove(&id));
        drop(slots);
        killed.flatten().inspect(|slot| slot.owner.operation.kill()).is_some()
    }

    pub fn kill_all(&self, is_picked: impl Fn(&Owner) -> bool) {
        self.remove_all(|slot| is_picked(&slot.owner));
    }

    pub fn expire(&self, lifetime: Duration) {
        let now = Instant::now();
        let lifetime = |owner: &Owner| {
            if owner.is_patient { lifetime.max(SESSION_LIFETIME) } else { lifetime }
        };
        self.remove_all(|slot| slot.cursor.is_some() && now - slot.used > lifetime(&slot.owner));
    }

    pub fn refresh(&self, is_picked: impl Fn(&Owner) -> bool) {
        let mut slots = self.0.lock();
        slots
            .values_mut()
            .filter(|it| it.owner.is_patient && is_picked(&it.owner))
            .for_each(|it| it.used = Instant::now());
    }

    fn remove_all(&self, is_picked: impl Fn(&Slot) -> bool) {
        // A cursor may hold a sort's memory and files, which are freed after the lock.
        let removed: Vec<_> = self.0.lock().extract_if(|_, slot| is_picked(slot)).collect();
        removed.iter().for_each(|(_, slot)| slot.owner.operation.kill());
    }
}
