//! Works out all that a write changes: the row, its index entries, its deadline, its change record
//! and the table's counts.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Release};

use fjall::Slice;
use smallvec::SmallVec;

use super::pending::Pending;
use crate::catalog::stored;
use crate::engine::{Engine, Op, Tree, add_unshared};
use crate::feed::{Draft, FeedState};
use crate::key::KeyBuf;
use crate::schema::Entries;
use crate::{
    AnyTable, ChangeKind, Error, Index, IndexEntry, Micros, Position, Result, Row, Snapshot, Ticket,
};

pub(super) struct Evaluation {
    pub base: Snapshot,
    pub writes: Pending,
    /// Rows as `base` has them, so that none is read twice.
    reads: Pending,
    changes: Vec<(Arc<FeedState>, Slice)>,
    effects: SmallVec<[Effect; 1]>,
    /// Unique entries that `base` does not have. No row lock keeps others from taking them.
    claims: SmallVec<[(Index, IndexEntry); 1]>,
    pub is_expiry: bool,
}

/// What the writes do to one table as a whole.
struct Effect {
    table: AnyTable,
    /// For the rows, and then for each index.
    deltas: SmallVec<[Delta; 3]>,
    earliest_deadline: Option<Micros>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Delta {
    count: i64,
    bytes: i64,
    marks: u64,
}

/// One index entry's value before and after.
struct EntryChange {
    place: usize,
    before: Option<IndexEntry>,
    after: Option<IndexEntry>,
    is_claim: bool,
}

type EntryChanges = SmallVec<[EntryChange; 2]>;

impl Evaluation {
    pub fn new(base: Snapshot) -> Self {
        Self {
            base,
            writes: Pending::default(),
            reads: Pending::default(),
            changes: Vec::new(),
            effects: SmallVec::new(),
            claims: SmallVec::new(),
            is_expiry: false,
        }
    }

    pub fn row(&mut self, stored_key: &Slice) -> Result<Option<Row>> {
        let known = self.writes.get(Tree::Rows, stored_key);
        let stored = match known.or_else(|| self.reads.get(Tree::Rows, stored_key)) {
            Some(known) => known.clone(),
            None => {
                let stored = self.base.stored(Tree::Rows, stored_key)?;
                self.reads.set(Tree::Rows, stored_key.clone(), stored.clone());
                stored
            }
        };
        stored.map(|stored| Row::decode(stored_key.clone(), stored)).transpose()
    }

    /// Replaces or deletes a row. If it fails, nothing has changed.
    pub fn write(
        &mut self,
        table: &AnyTable,
        stored_key: Slice,
        new: Option<Row>,
        note: &[u8],
    ) -> Result<()> {
        let needs_old = !table.is_blind() || !table.indexes().is_empty() || table.feed().is_some();
        let was_read = || self.reads.get(Tree::Rows, &stored_key).is_some();
        let knows_old = needs_old || was_read();
        let old = if knows_old { self.row(&stored_key)? } else { None };
        let (old, new) = (old.as_ref(), new.as_ref());
        if knows_old && old.is_none() && new.is_none() {
            return Ok(());
        }
        if !table.indexes().is_empty() {
            self.reindex(table, old, new, |place| !table.indexes()[place].has_failed())?;
        }
        self.requeue(table, old, new);
        self.record(table, old, new, note);
        if !table.is_blind() {
            let bytes = |row: &Row| row.data().len() as i64;
            self.effect(table).deltas[0].replace(old.map(bytes), new.map(bytes));
        }
        self.writes.set(Tree::Rows, stored_key, new.map(|row| row.stored.clone()));
        Ok(())
    }

    /// Changes a row's deadline, and nothing that a reader or a feed would notice.
    pub fn redate(&mut self, table: &AnyTable, old: &Row, deadline: Option<Micros>) {
        let new = Row::new(old.stored_key.clone(), old.written(), deadline, old.data());
        self.requeue(table, Some(old), Some(&new));
        self.writes.set(Tree::Rows, new.stored_key, Some(new.stored));
    }

    /// Brings the indexes that `picks` from the entries of `old` to those of `new`.
    pub fn reindex(
        &mut self,
        table: &AnyTable,
        old: Option<&Row>,
        new: Option<&Row>,
        picks: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let (old, new) = (Entries::of(table, old), Entries::of(table, new));
        new.check(&picks)?;
        let changes = self.entry_changes(table, &old, &new, &picks)?;
        for EntryChange { place, before, after, is_claim } in changes {
            let delta = &mut self.effect(table).deltas[1 + place];
            delta.replace(
                before.as_ref().map(IndexEntry::bytes),
                after.as_ref().map(IndexEntry::bytes),
            );
            if let Some(entry) = after {
                if is_claim {
                    self.claims.push((table.indexes()[place].clone(), entry.clone()));
                }
                self.writes.set(Tree::Indexes, entry.stored_key, Some(entry.stored));
            } else if let Some(entry) = before {
                self.writes.set(Tree::Indexes, entry.stored_key, None);
            }
        }
        for &(place, bits) in &new.marks {
            self.effect(table).deltas[1 + place].marks |= bits;
        }
        Ok(())
    }

    /// A complete index has just the old row's entries. One that is being built may lack them, or
    /// give a unique one to another row, so it is asked.
    fn entry_changes(
        &self,
        table: &AnyTable,
        old: &Entries,
        new: &Entries,
        picks: &impl Fn(usize) -> bool,
    ) -> Result<EntryChanges> {
        let mut changes = EntryChanges::new();
        for (place, entry) in &old.entries {
            let (place, index) = (*place, &table.indexes()[*place]);
            if !picks(place) || new.find(&entry.stored_key).is_some() {
                continue;
            }
            let before = match self.base.can_use(index) {
                true => Some(entry.clone()),
                false => self.entry(index, entry)?.filter(|it| it.row_key() == entry.row_key()),
            };
            changes.push(EntryChange { place, before, after: None, is_claim: false });
        }
        for (place, entry) in new.entries.iter().filter(|(place, _)| picks(*place)) {
            let (place, index) = (*place, &table.indexes()[*place]);
            let before = match (self.base.can_use(index), old.find(&entry.stored_key)) {
                (true, Some(before)) => Some(before.clone()),
                (true, None) if !index.is_unique() => None,
                _ => self.entry(index, entry)?,
            };
            check_holder(index, entry, before.as_ref())?;
            if before.as_ref() != Some(entry) {
                let is_claim = index.is_unique()
                    && before.is_none()
                    && self.writes.get(Tree::Indexes, &entry.stored_key).is_none();
                changes.push(EntryChange { place, before, after: Some(entry.clone()), is_claim });
            }
        }
        Ok(changes)
    }

    /// What the index has in the place of `entry`.
    fn entry(&self, index: &Index, entry: &IndexEntry) -> Result<Option<IndexEntry>> {
        let key = &entry.stored_key;
        let stored = match self.writes.get(Tree::Indexes, key) {
            Some(pending) => pending.clone(),
            None => self.base.stored(Tree::Indexes, key)?,
        };
        stored.map(|stored| IndexEntry::decode(key.clone(), stored, index.is_unique())).transpose()
    }

    /// A blind write leaves the old deadline in the queue. Expiry sees that the row has another.
    fn requeue(&mut self, table: &AnyTable, old: Option<&Row>, new: Option<&Row>) {
        let [before, after] = [old, new].map(|row| Some((row?.deadline()?, row?.key())));
        if before == after {
            return;
        }
        if let Some((deadline, key)) = before {
            self.writes.set(Tree::Log, table.space().key(&deadline_key(deadline, key)), None);
        }
        if let Some((deadline, key)) = after {
            let key = table.space().key(&deadline_key(deadline, key));
            self.writes.set(Tree::Log, key, Some(Slice::default()));
            let earliest = self.effect(table).earliest_deadline.get_or_insert(deadline);
            *earliest = deadline.min(*earliest);
        }
    }

    fn record(&mut self, table: &AnyTable, old: Option<&Row>, new: Option<&Row>, note: &[u8]) {
        let Some((feed, spec)) = &table.0.feed else { return };
        let (kind, row) = match (old, new) {
            (None, Some(row)) => (ChangeKind::Insert, row),
            (Some(_), Some(row)) => (ChangeKind::Update, row),
            (Some(row), None) => (ChangeKind::Delete, row),
            (None, None) => return,
        };
        let draft = Draft {
            kind,
            expired: self.is_expiry,
            table: Some(table),
            key: row.key(),
            note,
            old: old.filter(|_| spec.old_rows).map(Row::data),
            new: new.filter(|_| spec.new_rows).map(Row::data),
        };
        self.changes.push((feed.state.clone(), draft.encode()));
    }

    pub fn announce(&mut self, feed: &Arc<FeedState>, note: &[u8]) {
        self.changes.push((feed.clone(), Draft::announcement(note)));
    }

    fn effect(&mut self, table: &AnyTable) -> &mut Effect {
        let place = self.effects.iter().position(|effect| effect.table.id() == table.id());
        let place = place.unwrap_or_else(|| {
            let deltas = SmallVec::from_elem(Delta::default(), 1 + table.indexes().len());
            self.effects.push(Effect { table: table.clone(), deltas, earliest_deadline: None });
            self.effects.len() - 1
        });
        &mut self.effects[place]
    }

    pub fn commit(self, engine: &Engine) -> Result<Ticket> {
        let Self { base, writes, changes, effects, claims, .. } = self;
        // Let go of before the commit, which has more to do if the last moment is still in use.
        let seen = base.seq();
        drop(base);
        if writes.ops.is_empty() && changes.is_empty() && effects.is_empty() {
            return Ok(engine.journal.ticket(seen));
        }
        let ticket = engine.commit(writes.ops, |seq, ops| {
            if !claims.is_empty() {
                recheck(engine, seen, &claims)?;
            }
            for (ordinal, (feed, change)) in (0..).zip(&changes) {
                let key = feed.space.key(&Position { seq, ordinal }.key());
                ops.push(Op { tree: Tree::Log, key, value: Some(change.clone()) });
            }
            ops.extend(effects.iter().filter_map(Effect::tally));
            Ok(())
        })?;
        for Effect { table, earliest_deadline, .. } in effects {
            if let Some(deadline) = earliest_deadline {
                table.0.contents.next_due.fetch_min(deadline, AcqRel);
            }
        }
        for (feed, _) in changes {
            if feed.newest.fetch_max(ticket.seq(), AcqRel) < ticket.seq() {
                feed.news.notify_waiters();
            }
        }
        Ok(ticket)
    }
}

/// Fails if a commit after `seen` has taken one of the unique entries.
fn recheck(engine: &Engine, seen: u64, claims: &[(Index, IndexEntry)]) -> Result<()> {
    let latest = engine.moment();
    for (index, entry) in claims.iter().filter(|_| latest.seq != seen) {
        if let Some(stored) = latest.get(Tree::Indexes, &entry.stored_key)? {
            let holder = IndexEntry::decode(entry.stored_key.clone(), stored, true)?;
            check_holder(index, entry, Some(&holder))?;
        }
    }
    Ok(())
}

fn check_holder(index: &Index, entry: &IndexEntry, holder: Option<&IndexEntry>) -> Result<()> {
    match holder.filter(|holder| holder.row_key() != entry.row_key()) {
        None => Ok(()),
        Some(holder) => Err(Error::Duplicate {
            index: index.name().into(),
            key: entry.key().into(),
            row_key: entry.row_key().into(),
            holder: holder.row_key().into(),
        }),
    }
}

/// A row's place in its table's queue of deadlines.
pub(crate) fn deadline_key(deadline: Micros, row_key: &[u8]) -> KeyBuf {
    let mut key = KeyBuf::new();
    key.int(deadline).raw(row_key);
    key
}

impl Delta {
    fn replace(&mut self, old_bytes: Option<i64>, new_bytes: Option<i64>) {
        self.count += i64::from(new_bytes.is_some()) - i64::from(old_bytes.is_some());
        self.bytes += new_bytes.unwrap_or(0) - old_bytes.unwrap_or(0);
    }
}

impl Effect {
    /// Adds the deltas to the table's counts, and gives the write that saves those.
    fn tally(&self) -> Option<Op> {
        if self.deltas.iter().all(|delta| *delta == Delta::default()) {
            return None;
        }
        for ((_, tally), delta) in stored::tallies(&self.table).zip(&self.deltas) {
            add_unshared(&tally.count, delta.count as u64);
            add_unshared(&tally.bytes, delta.bytes as u64);
            if delta.marks != 0 {
                tally.marks.fetch_or(delta.marks, Release);
            }
        }
        Some(stored::save_tallies(&self.table))
    }
}
