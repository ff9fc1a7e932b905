//! The one door for change.
//!
//! Every write goes through [`Db::change`] or [`Db::take`]. They keep deadlines, usage and counts
//! right, protect a running snapshot, and tell WATCH, blocked commands, tracking, notifications and the log. A handler only
//! says what it did, with [`Edit::changed`].

use std::sync::Arc;

use collections::{Collection, Entry, StoredMut, StrMut};
use config::Config;
use resp::SharedBytes;

use super::compression::inflate_in_place;
use super::read::{Stale, is_expired};
use super::{Db, Ledger, Usage, WrongType};
use crate::locks::shard_of;
use crate::shard::Partition;
use crate::{ChangedKey, Counters, Event, Hooks, members};

/// What becomes of a key's deadline when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Clear,
    Keep,
    /// Unix time in milliseconds.
    At(i64),
}

/// A change in progress. Until [`Edit::changed`] is called, the key counts as untouched, and a key
/// that did not exist is not created. So everything that can fail comes first.
pub struct Edit<'a> {
    ledger: &'a mut Ledger,
    key: &'a [u8],
    is_new: bool,
    changed: bool,
    signals: bool,
    wakes: bool,
    removes: bool,
    /// The earliest deadline among the value's members.
    member_deadline: Option<i64>,
}

impl Edit<'_> {
    /// Reports a change of `count` members or keys.
    #[inline(always)]
    pub fn changed(&mut self, event: Event, count: usize) {
        self.changed_silently(count);
        self.ledger.notify(event, self.key);
    }

    /// The same, naming the hash fields for those who subscribe to them.
    #[inline]
    pub fn changed_members<M: AsRef<[u8]>>(
        &mut self,
        event: Event,
        count: usize,
        members: impl IntoIterator<Item = M>,
    ) {
        self.changed_silently(count);
        if self.ledger.wants(Hooks::EVENTS) {
            let members = members.into_iter().map(|member| member.as_ref().to_vec());
            self.ledger.keep_notice(event, self.key, members.collect());
        }
    }

    /// A change without a keyspace event.
    #[inline(always)]
    pub fn changed_silently(&mut self, count: usize) {
        self.signals = true;
        self.changed_unseen(count);
    }

    /// A change that WATCH, tracking and waiters do not see either, as with a consumer group's
    /// bookkeeping. It is still logged and saved.
    #[inline(always)]
    pub fn changed_unseen(&mut self, count: usize) {
        if self.is_new && !self.changed {
            self.ledger.notify(Event::NEW, self.key);
        }
        self.changed = true;
        self.ledger.changed = true;
        self.ledger.counters.changes.add(count as u64);
    }

    /// The change has nothing to offer the commands that are blocked on the key.
    pub fn wake_nobody(&mut self) {
        self.wakes = false;
    }

    /// A keyspace event that is no change by itself.
    pub fn notify(&mut self, event: Event) {
        self.ledger.notify(event, self.key);
    }

    /// See [`Db::log`].
    #[inline]
    pub fn log(&mut self, args: &[impl AsRef<[u8]>]) {
        self.ledger.log(args);
    }

    /// Logs something that happened on the side, such as members that expired. The running command
    /// is still logged after it.
    pub fn log_aside(&mut self, args: &[impl AsRef<[u8]>]) {
        self.ledger.log_aside(args);
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.ledger.is_logging()
    }

    /// Whether the key did not exist.
    #[inline]
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    #[inline]
    pub fn now(&self) -> i64 {
        self.ledger.now
    }

    /// See [`Db::expiry_time`].
    #[inline]
    pub fn expiry_time(&self) -> i64 {
        self.ledger.expiry_time
    }

    #[inline]
    pub fn config(&self) -> &Arc<Config> {
        &self.ledger.config
    }

    pub fn counters(&self) -> &Counters {
        &self.ledger.counters
    }

    pub fn rng(&self) -> fastrand::Rng {
        self.ledger.rng()
    }

    /// Puts another value in the place of an existing one, which is freed in the background if it
    /// is large.
    #[inline]
    fn overwrite(&mut self, entry: &mut Entry, with: Entry) {
        with.set_stamp(entry.stamp());
        with.set_saved_bit(entry.saved_bit());
        self.ledger.dispose(std::mem::replace(entry, with));
    }

    #[inline(always)]
    fn announce_overwrite(&mut self, same_type: bool) {
        self.notify(Event::OVERWRITTEN);
        if !same_type {
            self.notify(Event::TYPE_CHANGED);
        }
    }
}

impl Db {
    /// Changes a collection if its key exists. If that leaves it empty, the key goes.
    #[inline(always)]
    pub fn update<T: Collection, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        work: impl FnOnce(T::Mut<'_>, &mut Edit<'_>) -> Result<R, E>,
    ) -> Result<Option<R>, E> {
        self.change(key, || None, |entry, edit| in_collection::<T, R, E>(entry, edit, work))
            .transpose()
    }

    /// Changes a collection, starting from an empty one if the key does not exist.
    #[inline(always)]
    pub fn upsert<T: Collection, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        work: impl FnOnce(T::Mut<'_>, &mut Edit<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        let create = || Some(Entry::empty::<T>(key));
        self.change(key, create, |entry, edit| in_collection::<T, R, E>(entry, edit, work))
            .expect("there is an entry to change")
    }

    /// Changes a string, starting from an empty one if the key does not exist.
    #[inline(always)]
    pub fn upsert_string<R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        work: impl FnOnce(StrMut<'_>, &mut Edit<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        let create = || Some(Entry::string(key, b"", None));
        self.change(key, create, |entry, edit| {
            inflate_in_place(entry);
            work(entry.as_str_mut().ok_or(WrongType)?, edit)
        })
        .expect("there is an entry to change")
    }

    /// Names the buffers in which the running request's long arguments lie, so that storing one of
    /// those takes no copy.
    pub fn offer(&mut self, buffers: impl Iterator<Item = SharedBytes>) {
        self.ledger.offered.clear();
        self.ledger.offered.extend(buffers);
    }

    #[inline(always)]
    fn offered(&self, value: &[u8]) -> Option<SharedBytes> {
        self.ledger.offered.iter().find(|buffer| std::ptr::eq(&buffer[..], value)).cloned()
    }

    /// Makes the key a string, whatever it was. Its tags stay only if its deadline is kept.
    #[inline(always)]
    pub fn set_string(&mut self, key: &[u8], value: &[u8], expiry: Expiry) {
        let given = if let Expiry::At(deadline) = expiry { Some(deadline) } else { None };
        let offered = self.offered(value);
        let build = |deadline| match &offered {
            Some(bytes) => Entry::shared_string(key, bytes.clone(), deadline),
            None => Entry::string(key, value, deadline),
        };
        let create = || Some(build(given));
        self.change(key, create, |entry, edit| {
            if !edit.is_new {
                edit.announce_overwrite(entry.kind().is_string());
                let deadline = if expiry == Expiry::Keep { entry.deadline() } else { given };
                if entry.is_apart()
                    || entry.is_tagged()
                    || offered.is_some()
                    || deadline.is_some() != entry.deadline().is_some()
                {
                    let mut with = build(deadline);
                    if expiry == Expiry::Keep {
                        with.set_tags(entry.tags());
                    }
                    edit.overwrite(entry, with);
                } else {
                    entry.set_string(value);
                    entry.set_deadline(deadline);
                    entry.set_timed(deadline.is_some());
                }
            }
            edit.ledger.compress(entry);
            edit.changed(Event::SET, 1);
            if given.is_some() {
                edit.notify(Event::EXPIRE);
            }
        });
    }

    /// Stores an entry under its own key, with its own deadline, in the place of whatever is there.
    pub fn put(&mut self, mut entry: Entry, event: Option<Event>) {
        self.adopt_tags(&mut entry);
        self.ledger.note_module(&entry);
        self.ledger.compress(&mut entry);
        let key = smallvec::SmallVec::<[u8; 256]>::from_slice(entry.key());
        let member_deadline = members::next_deadline(&entry);
        let incoming = std::cell::Cell::new(Some(entry));
        self.change(
            &key,
            || incoming.take(),
            |entry, edit| {
                if let Some(with) = incoming.take() {
                    edit.announce_overwrite(entry.type_name() == with.type_name());
                    edit.overwrite(entry, with);
                }
                edit.member_deadline = member_deadline;
                edit.changed_silently(1);
                event.into_iter().for_each(|event| edit.notify(event));
            },
        );
    }

    /// Stores an entry from a file: no event, no log. Gives it back if its key exists.
    #[inline]
    pub fn load(&mut self, mut entry: Entry, usage: Option<Usage>) -> Result<(), Entry> {
        self.adopt_tags(&mut entry);
        let hash = self.held.place(entry.key());
        let Self { held, ledger } = self;
        let partition = held.shard_mut(shard_of(hash)).partition_mut(ledger.database);
        if partition.contents.table.get(hash, entry.key()).is_some() {
            return Err(entry);
        }
        ledger.note_module(&entry);
        ledger.compress(&mut entry);
        ledger.signal(partition, entry.key());
        let contents = &mut partition.contents;
        let moment = contents.recency.align(&contents.table, ledger.moment);
        entry.set_stamp(
            usage.and_then(|usage| moment.stamp_of(usage)).unwrap_or(moment.first_stamp()),
        );
        entry.set_saved_bit(contents.saved_bit);
        let (deadline, member_deadline) = (entry.deadline(), members::next_deadline(&entry));
        let earliest = deadline.into_iter().chain(member_deadline).min();
        entry.set_timed(earliest.is_some() || entry.is_tagged());
        contents.table.insert(hash, entry);
        contents.replace_deadline(None, deadline);
        earliest.into_iter().for_each(|earliest| contents.note_deadline(hash, earliest));
        Ok(())
    }

    /// The STORE of a set operation or the like: `build` fills an empty collection, which replaces
    /// the key. If it stays empty, the key is deleted.
    pub fn store<T: Collection, R>(
        &mut self,
        key: &[u8],
        event: Event,
        build: impl FnOnce(T::Mut<'_>) -> R,
    ) -> R {
        let mut entry = Entry::empty::<T>(key);
        let result = build(T::view_mut(StoredMut::new(&mut entry).expect("it is a T")));
        self.store_entry::<T>(entry, event);
        result
    }

    /// Like [`Db::store`], for a collection that was built while its sources were borrowed.
    pub fn store_entry<T: Collection>(&mut self, entry: Entry, event: Event) {
        if entry.stored::<T>().is_none_or(T::is_void) {
            self.remove(entry.key());
        } else {
            self.put(entry, Some(event));
        }
    }

    /// Sets or clears the deadline of an existing key, and says whether it exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<i64>) -> bool {
        let set = |entry: &mut Entry, edit: &mut Edit<'_>| {
            entry.set_deadline(deadline);
            edit.changed(if deadline.is_some() { Event::EXPIRE } else { Event::PERSIST }, 1);
        };
        self.change(key, || None, set).is_some()
    }

    /// Deletes a key, and says whether it existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.take(key, Event::DEL).map(|entry| self.ledger.dispose(entry)).is_some()
    }

    /// Takes a key out, to be put elsewhere.
    #[inline]
    pub fn take(&mut self, key: &[u8], event: Event) -> Option<Entry> {
        let entry = self.detach(key, Some(event))?;
        self.ledger.changed = true;
        self.ledger.counters.changes.add(1);
        Some(entry)
    }

    #[inline]
    fn detach(&mut self, key: &[u8], event: Option<Event>) -> Option<Entry> {
        self.remove_stale();
        let hash = self.held.place(key);
        let Self { held, ledger } = self;
        let partition = held.shard_mut(shard_of(hash)).partition_mut(ledger.database);
        ledger.revoke_if_any(partition, key);
        let entry = partition.contents.table.remove(hash, key)?;
        if is_expired(&entry, ledger.expiry_time) {
            ledger.retire(partition, entry, Event::EXPIRED);
            return None;
        }
        ledger.after_removal(partition, &entry, event);
        Some(entry)
    }

    /// Moves a key's value and deadline to another name or database, in the place of whatever
    /// is there. `events` are those of the old and the new place. Says whether the key existed.
    pub fn relocate(&mut self, key: &[u8], to: (u32, &[u8]), events: [Event; 2]) -> bool {
        let (database, new_key) = to;
        let Some(mut entry) = self.detach(key, None) else { return false };
        if key != new_key {
            entry.set_key(new_key);
        }
        let from = self.database();
        self.in_database(database, |db| {
            db.install(entry, |db| {
                db.in_database(from, |db| db.notify(events[0], key));
                db.notify(events[1], new_key);
            });
        });
        true
    }

    /// Like [`Db::put`], with events in the order of RENAME and COPY: the key counts as new even
    /// if it replaces another, and that is announced last.
    pub fn install(&mut self, entry: Entry, announce: impl FnOnce(&mut Self)) {
        let replaced = self.detach(entry.key(), None);
        let type_name = entry.type_name();
        self.put(entry, None);
        announce(self);
        if let Some(replaced) = replaced {
            self.notify(Event::OVERWRITTEN, replaced.key());
            if replaced.type_name() != type_name {
                self.notify(Event::TYPE_CHANGED, replaced.key());
            }
            self.ledger.dispose(replaced);
        }
    }

    /// Publishes a keyspace event for a change that has been made.
    pub fn notify(&self, event: Event, key: &[u8]) {
        self.ledger.notify(event, key);
    }

    /// Runs `work` on the key's entry, or else on the one that `create` gives, if any.
    #[inline(always)]
    pub(crate) fn change<R>(
        &mut self,
        key: &[u8],
        create: impl FnOnce() -> Option<Entry>,
        work: impl FnOnce(&mut Entry, &mut Edit<'_>) -> R,
    ) -> Option<R> {
        self.remove_stale();
        let hash = self.held.place(key);
        let Self { held, ledger } = self;
        let partition = held.shard_mut(shard_of(hash)).partition_mut(ledger.database);
        let moment = partition.contents.recency.align(&partition.contents.table, ledger.moment);

        let mut fresh = None;
        let (entry, is_new) = match partition.contents.table.get_mut(hash, key) {
            Some(entry) if !is_expired(entry, ledger.expiry_time) => {
                ledger.protect(entry, &partition.contents.unwalked, moment);
                (entry, false)
            }
            found => {
                if found.is_some() {
                    ledger.expire(partition, hash, key);
                }
                let Some(entry) = create() else {
                    ledger.revoke_if_any(partition, key);
                    return None;
                };
                (fresh.insert(entry), true)
            }
        };
        let before = if is_new { None } else { entry.deadline() };
        let mut edit = Edit {
            ledger,
            key,
            is_new,
            changed: false,
            signals: false,
            wakes: true,
            removes: false,
            member_deadline: None,
        };
        let result = work(entry, &mut edit);
        let Edit { changed, signals, wakes, removes, member_deadline, .. } = edit;

        if is_new {
            entry.set_stamp(moment.first_stamp());
            entry.set_saved_bit(partition.contents.saved_bit);
        } else if ledger.touching && (changed || !moment.writes_only) {
            moment.touch(entry, || ledger.rng().u32(..));
        }
        if !changed || is_new && removes {
            // A write that leaves its key missing, as HSETEX can, is still a write.
            if signals {
                ledger.signal_written(partition, key, wakes);
            }
            return Some(result);
        }
        let after = entry.deadline();
        if member_deadline.is_some() {
            entry.set_timed(true);
        }
        if removes {
            ledger.remove_emptied(partition, hash, key);
            return Some(result);
        }
        let contents = &mut partition.contents;
        if let Some(entry) = fresh {
            contents.table.insert(hash, entry);
        }
        contents.replace_deadline(before, after);
        if let Some(deadline) = after.filter(|after| before.is_none_or(|before| *after < before)) {
            contents.note_deadline(hash, deadline);
        }
        if let Some(deadline) = member_deadline {
            contents.note_deadline(hash, deadline);
        }
        if signals && ledger.has_listeners(partition) {
            ledger.signal_written(partition, key, wakes);
        }
        Some(result)
    }

    /// Removes the expired keys that reads have met, and drops the values that they inflated.
    #[inline(always)]
    pub(super) fn remove_stale(&mut self) {
        if self.ledger.eventful.get()
            && !(self.ledger.stale.get_mut().is_empty() && self.ledger.inflated.is_empty())
        {
            self.remove_stale_now();
        }
    }

    #[cold]
    fn remove_stale_now(&mut self) {
        self.ledger.inflated.clear();
        let may_remove = !self.ledger.wants(Hooks::KEEPS_KEYS);
        for Stale { database, key, is_missed } in self.ledger.stale.take() {
            self.in_database(database, |Self { held, ledger }| {
                let hash = held.place(&key);
                let partition = held.shard_mut(shard_of(hash)).partition_mut(database);
                let found = partition.contents.table.get(hash, &key);
                if may_remove && found.is_some_and(|entry| is_expired(entry, ledger.expiry_time)) {
                    ledger.expire(partition, hash, &key);
                }
                if is_missed {
                    ledger.notify(Event::KEY_MISS, &key);
                }
            });
        }
    }
}

#[inline(always)]
fn in_collection<T: Collection, R, E: From<WrongType>>(
    entry: &mut Entry,
    edit: &mut Edit<'_>,
    work: impl FnOnce(T::Mut<'_>, &mut Edit<'_>) -> Result<R, E>,
) -> Result<R, E> {
    let result = work(T::view_mut(StoredMut::new(entry).ok_or(WrongType)?), edit);
    if let Some(stored) = entry.stored::<T>().filter(|_| edit.changed) {
        edit.removes = T::is_void(stored);
        edit.member_deadline = T::next_deadline(stored);
    }
    result
}

impl Ledger {
    /// Tells those who watch, wait for or cache the key that it has changed.
    #[inline(always)]
    pub(super) fn signal(&mut self, partition: &Partition, key: &[u8]) {
        if self.has_listeners(partition) {
            self.signal_interested(partition, key, true);
        }
    }

    #[inline(always)]
    fn has_listeners(&self, partition: &Partition) -> bool {
        partition.interests.is_some() || self.wants(Hooks::CHANGED_KEYS)
    }

    /// A key that only expires or is evicted keeps its lease: a refresh may be under way.
    #[inline(never)]
    fn signal_written(&mut self, partition: &mut Partition, key: &[u8], wakes: bool) {
        self.revoke_if_any(partition, key);
        self.signal_interested(partition, key, wakes);
    }

    #[inline(always)]
    fn revoke_if_any(&mut self, partition: &mut Partition, key: &[u8]) {
        if partition.interests.is_some() {
            self.revoke(partition, key);
        }
    }

    #[inline(never)]
    fn signal_interested(&mut self, partition: &Partition, key: &[u8], wakes: bool) {
        if let Some(interest) = partition.interests.as_ref().and_then(|all| all.by_key.get(key)) {
            interest.watches.iter().for_each(|watch| watch.set_broken());
            if wakes && !interest.waiters.is_empty() {
                self.eventful.set(true);
                self.ready.push((self.database, key.to_vec()));
            }
        }
        if self.wants(Hooks::CHANGED_KEYS) {
            self.eventful.set(true);
            self.changed_keys.push(ChangedKey { key: key.to_vec(), by_command: true });
        }
    }

    fn log_aside(&mut self, args: &[impl AsRef<[u8]>]) {
        if self.wants(Hooks::LOG) {
            self.effects.push(self.database, args);
        }
    }

    #[inline]
    fn after_removal(&mut self, partition: &mut Partition, entry: &Entry, event: Option<Event>) {
        self.protect_in(&partition.contents, entry);
        partition.contents.replace_deadline(entry.deadline(), None);
        event.into_iter().for_each(|event| self.notify(event, entry.key()));
        self.signal(partition, entry.key());
    }

    #[inline(never)]
    fn remove_emptied(&mut self, partition: &mut Partition, hash: u64, key: &[u8]) {
        let entry = partition.contents.table.remove(hash, key).expect("the key was just changed");
        self.after_removal(partition, &entry, Some(Event::DEL));
    }

    #[cold]
    pub(super) fn expire(&mut self, partition: &mut Partition, hash: u64, key: &[u8]) {
        let entry = partition.contents.table.remove(hash, key).expect("the key was just found");
        self.retire(partition, entry, Event::EXPIRED);
    }

    /// Accounts for an entry that expired, died by a tag or was evicted, and has left its table.
    #[inline]
    pub(super) fn retire(&mut self, partition: &mut Partition, entry: Entry, cause: Event) {
        let cause = self.count_end(&entry, cause);
        self.log_aside(&[b"DEL", entry.key()]);
        let reported = self.changed_keys.len();
        self.after_removal(partition, &entry, Some(cause));
        self.changed_keys[reported..].iter_mut().for_each(|changed| changed.by_command = false);
        self.dispose(entry);
    }
}
