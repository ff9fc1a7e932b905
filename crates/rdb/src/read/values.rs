//! Builds values. Every item is checked on its way in, so a value is sound or is not made at all.

use collections::hash::{Field, HashLimits, HashMut, LargeHash};
use collections::list::{self, End, Item, LargeList, Limit, ListMut};
use collections::set::{LargeSet, SetLimits, SetMut};
use collections::stream::Stream;
use collections::zset::{self, LargeZSet, Scored, ZSetMut};
use collections::{Collection, Entry, PREFETCH_BATCH, StoredMut};
use config::Config;
use resp::{parse_f64, parse_i64};
use smallvec::SmallVec;

use super::layout::{Deadlines, Layout, Packing, score};
use super::strings::{REPEATED, Strings, UNFINISHED, require_distinct, unpack};
use super::{Cursor, Source, streams};
use crate::Version;
use crate::error::{Problem, Result, require};
use crate::format::node;
use crate::packed::within_string;

/// A large collection is built in runs of at most this many strings, or about this many bytes. A
/// table takes its first run whole, which is far quicker than growing.
const RUN_STRINGS: usize = 32 << 10;
const RUN_BYTES: usize = 1 << 20;

const BAD_DEADLINE: Problem = Problem::Damaged("a field has an impossible deadline");

type Few<T> = SmallVec<[T; 32]>;

pub struct Decoder<'a> {
    config: &'a Config,
    version: Version,
    buffer: Vec<u8>,
    strings: Strings,
    items: list::Batch,
}

impl<'a> Decoder<'a> {
    pub fn new(config: &'a Config, version: Version) -> Self {
        let (buffer, strings, items) = Default::default();
        Self { config, version, buffer, strings, items }
    }

    /// Reads a value of type `tag`. An empty collection gives `None`.
    #[inline]
    pub fn entry(
        &mut self,
        tag: u8,
        key: &[u8],
        deadline: Option<i64>,
        input: &mut Cursor,
    ) -> Result<Option<Entry>> {
        use Layout::*;
        let layout = Layout::expect(tag, self.version, input)?;
        self.strings.clear();
        match layout {
            String => Ok(Some(Entry::string(key, input.string(&mut self.buffer)?, deadline))),
            List | ListZiplist | ListOfZiplists | ListOfNodes => {
                build::<LargeList>(key, deadline, |list| self.list(list, layout, input))
            }
            Set | PackedSet(_) => {
                build::<LargeSet>(key, deadline, |set| self.set(set, layout, input))
            }
            SortedSet { .. } | PackedSortedSet(_) => {
                build::<LargeZSet>(key, deadline, |set| self.sorted_set(set, layout, input))
            }
            Hash(deadlines) => {
                build::<LargeHash>(key, deadline, |hash| self.hash(hash, deadlines, input))
            }
            PackedHash(_) | TimedHashListpack { .. } => {
                build::<LargeHash>(key, deadline, |hash| self.packed_hash(hash, layout, input))
            }
            Stream { tag } => build::<self::Stream>(key, deadline, |stream| {
                stream.producers.set_window(streams::default_window(self.config));
                streams::read(stream, tag, input)
            }),
            Module(loader) => loader.entry(key, deadline, input).map(Some),
        }
    }

    /// Applies a [`crate::format::STREAM_STATE_FIELD`].
    pub fn replace_stream_state(&self, entry: &mut Entry, state: &[u8]) -> Result<()> {
        let stream = StoredMut::new(entry).ok_or(Problem::Damaged("a stream's state is astray"))?;
        let (stream, tag) = (Stream::view_mut(stream), crate::format::tag::STREAM_RELEASED);
        stream.groups = Default::default();
        within_string(|| streams::read_state(stream, tag, &mut Cursor::new(state)))
    }

    fn unpack(&mut self, packing: Packing, input: &mut Cursor) -> Result<()> {
        self.strings.unpack(packing, input.string(&mut self.buffer)?)
    }

    /// Whether the strings so far should be moved into the collection, with `left` more to come.
    fn ends_run(&self, left: u64) -> bool {
        left == 0 || self.strings.len() >= RUN_STRINGS || self.strings.byte_len() >= RUN_BYTES
    }

    fn list(&mut self, mut list: ListMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        let limit = Limit::new(self.config.list_max_listpack_size.into());
        let parts = if matches!(layout, Layout::ListZiplist) { 1 } else { input.number()? };
        for _ in 0..parts {
            let packing = match layout {
                Layout::List => None,
                Layout::ListOfNodes => match input.number()? {
                    node::ONE_ITEM => None,
                    node::LISTPACK => Some(Packing::Listpack),
                    _ => return Err(Problem::Damaged("a list has an unknown kind of node")),
                },
                _ => Some(Packing::Ziplist),
            };
            let string = input.string(&mut self.buffer)?;
            let Some(packing) = packing else {
                list.push(End::Back, &[string], limit);
                continue;
            };
            self.items.restart(string.len());
            // Nothing promises that a text does not spell an integer.
            unpack(
                packing,
                string,
                #[inline(always)]
                |item| match item {
                    Item::Text(text) => self.items.push(text.into()),
                    Item::Integer(_) => self.items.push(item),
                },
            )?;
            list.append(&self.items, limit);
        }
        Ok(())
    }

    fn set(&mut self, mut set: SetMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        if let Layout::PackedSet(packing) = layout {
            self.unpack(packing, input)?;
            return self.add_members(&mut set);
        }
        for left in (0..input.number()?).rev() {
            self.strings.read(input)?;
            if self.ends_run(left) {
                self.add_members(&mut set)?;
                self.strings.clear();
            }
        }
        Ok(())
    }

    fn add_members(&self, set: &mut SetMut) -> Result<()> {
        let limits = SetLimits {
            integers: self.config.set_max_intset_entries,
            entries: self.config.set_max_listpack_entries,
            member_len: self.config.set_max_listpack_value,
        };
        let members: Few<_> = self.strings.iter().collect();
        if !set.view().is_empty() {
            return require(set.insert_all(&members, limits) == members.len(), REPEATED);
        }
        require_distinct(&members, |member| member)?;
        set.assign(&members, limits);
        Ok(())
    }

    fn sorted_set(&mut self, mut set: ZSetMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        let mut scores = Few::new();
        if let Layout::PackedSortedSet(packing) = layout {
            let (members, packed) = (&mut self.strings, input.string(&mut self.buffer)?);
            members.expect(packed);
            unpack(
                packing,
                packed,
                #[inline(always)]
                |item| match item {
                    _ if members.len() == scores.len() => members.push(item),
                    Item::Integer(score) => scores.push(score as f64),
                    Item::Text(score) => scores.push(parse_f64(score).unwrap_or(f64::NAN)),
                },
            )?;
            require(members.len() == scores.len(), UNFINISHED)?;
        } else {
            let is_text = matches!(layout, Layout::SortedSet { text_scores: true });
            for _ in 0..input.number()? {
                self.strings.read(input)?;
                scores.push(read_score(input, is_text)?);
            }
        }
        require(!scores.iter().any(|score| score.is_nan()), "a score is not a number")?;
        let mut items = Few::new();
        items.extend(
            self.strings.iter().zip(&scores).map(|(member, &score)| Scored { score, member }),
        );
        require_distinct(&items, |item| item.member)?;
        let limits = zset::Limits {
            entries: self.config.zset_max_listpack_entries,
            member_bytes: self.config.zset_max_listpack_value,
        };
        if !items.is_empty() {
            set.assign(&mut items, limits);
        }
        Ok(())
    }

    fn hash(&mut self, mut hash: HashMut, place: Deadlines, input: &mut Cursor) -> Result<()> {
        let earliest = if place == Deadlines::BeforeAndRelative { input.time()? } else { 1 };
        let mut deadlines = Few::new();
        for left in (0..input.number()?).rev() {
            let mut deadline = None;
            if matches!(place, Deadlines::Before | Deadlines::BeforeAndRelative)
                && let Some(later) = input.number()?.checked_sub(1)
            {
                deadline = Some(earliest.checked_add_unsigned(later).ok_or(BAD_DEADLINE)?);
            }
            self.strings.read(input)?;
            self.strings.read(input)?;
            if place == Deadlines::After {
                deadline = Some(input.time()?).filter(|&deadline| deadline != -1);
            }
            deadlines.push(deadline);
            if self.ends_run(left) {
                let fields = self.strings.groups()?.zip(deadlines.drain(..));
                let fields =
                    fields.map(|([name, value], deadline)| Field { name, value, deadline });
                self.add_fields(&mut hash, &mut fields.collect::<Few<_>>())?;
                self.strings.clear();
            }
        }
        Ok(())
    }

    fn packed_hash(&mut self, mut hash: HashMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        if let Layout::PackedHash(packing) = layout {
            self.unpack(packing, input)?;
            let fields = self.strings.groups()?.map(|[name, value]| Field::new(name, value));
            return self.add_fields(&mut hash, &mut fields.collect::<Few<_>>());
        }
        if matches!(layout, Layout::TimedHashListpack { starts_with_earliest: true }) {
            input.time()?;
        }
        self.unpack(Packing::Listpack, input)?;
        let fields = self.strings.groups()?.map(|[name, value, deadline]| {
            let deadline = Some(parse_i64(deadline).ok_or(BAD_DEADLINE)?).filter(|&at| at != 0);
            Ok(Field { name, value, deadline })
        });
        self.add_fields(&mut hash, &mut fields.collect::<Result<Few<_>>>()?)
    }

    fn add_fields(&self, hash: &mut HashMut, fields: &mut [Field]) -> Result<()> {
        let limits = HashLimits {
            entries: self.config.hash_max_listpack_entries,
            value_len: self.config.hash_max_listpack_value,
        };
        for deadline in fields.iter_mut().filter_map(|field| field.deadline.as_mut()) {
            if *deadline < 0 {
                return Err(BAD_DEADLINE);
            }
            *deadline = Field::MAX_DEADLINE.min(*deadline);
        }
        if hash.view().is_empty() {
            require_distinct(fields, |field| field.name)?;
            hash.assign(fields, limits);
            return Ok(());
        }
        fields.chunks(PREFETCH_BATCH).try_for_each(|batch| {
            hash.view().prefetch(batch.iter().map(|field| field.name));
            require(batch.iter().all(|field| hash.insert(*field, limits)), REPEATED)
        })
    }
}

fn build<T: Collection>(
    key: &[u8],
    deadline: Option<i64>,
    fill: impl FnOnce(T::Mut<'_>) -> Result<()>,
) -> Result<Option<Entry>> {
    let mut entry = Entry::inline(key, T::KIND, &[], deadline);
    fill(T::view_mut(StoredMut::new(&mut entry).expect("it is a T")))?;
    let stored = entry.stored::<T>().expect("it is a T");
    if T::next_deadline(stored).is_some() {
        entry.set_timed(true);
    }
    Ok((!T::is_void(stored)).then_some(entry))
}

/// Gives NaN for what is not a number.
fn read_score(input: &mut Cursor, is_text: bool) -> Result<f64> {
    Ok(match is_text.then(|| input.byte()).transpose()? {
        None => f64::from_le_bytes(input.array()?),
        Some(score::NAN) => f64::NAN,
        Some(score::INFINITY) => f64::INFINITY,
        Some(score::MINUS_INFINITY) => f64::NEG_INFINITY,
        Some(len) => parse_f64(input.slice(len.into())?).unwrap_or(f64::NAN),
    })
}
