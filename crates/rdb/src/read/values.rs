//! Builds values. Every item is checked on its way in, so a value is sound or is not made at all.

use collections::hash::{Field, HashLimits, HashMut, LargeHash};
use collections::list::{self, End, Item, LargeList, Limit, ListMut};
use collections::set::{LargeSet, SetLimits, SetMut};
use collections::stream::Stream;
use collections::zset::{self, LargeZSet, Scored, ZSetMut};
use collections::{Collection, Entry, PREFETCH_BATCH, StoredMut};
use config::Config;
use resp::{parse_f64, parse_i64};

use super::layout::{Deadlines, Layout, Packing, score};
use super::strings::{
    Few, Integers, REPEATED, Strings, UNFINISHED, groups, require_distinct, unpack, unpack_texts,
};
use super::{Cursor, Source, streams};
use crate::Version;
use crate::error::{Problem, Result, require};
use crate::format::node;
use crate::packed::{listpack, within_string};

/// A large collection is built in runs of at most this many strings, or about this many bytes. A
/// table takes its first run whole, which is far quicker than growing.
const RUN_STRINGS: usize = 32 << 10;
const RUN_BYTES: usize = 1 << 20;

const BAD_DEADLINE: Problem = Problem::Damaged("a field has an impossible deadline");

pub struct Decoder<'a> {
    config: &'a Config,
    version: Version,
    buffer: Vec<u8>,
    strings: Strings,
    integers: Integers,
    items: list::Batch,
}

impl<'a> Decoder<'a> {
    pub fn new(config: &'a Config, version: Version) -> Self {
        let (buffer, strings, integers, items) = Default::default();
        Self { config, version, buffer, strings, integers, items }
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

    /// Shows `build` the items of a packed string, as text.
    #[inline(always)]
    fn with_packed(
        &mut self,
        packing: Packing,
        input: &mut Cursor,
        build: impl FnOnce(&Config, &[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let (packed, mut texts) = (input.string(&mut self.buffer)?, Few::new());
        unpack_texts(packing, packed, &mut self.integers, &mut texts, |_| false)?;
        build(self.config, &texts)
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
            gather_items(packing, string, &mut self.items)?;
            list.append(&self.items, limit);
        }
        Ok(())
    }

    fn set(&mut self, mut set: SetMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        if let Layout::PackedSet(packing) = layout {
            return self
                .with_packed(packing, input, |config, all| add_members(&mut set, all, config));
        }
        for left in (0..input.number()?).rev() {
            self.strings.read(input)?;
            if self.ends_run(left) {
                add_members(&mut set, &self.strings.iter().collect::<Few<_>>(), self.config)?;
                self.strings.clear();
            }
        }
        Ok(())
    }

    fn sorted_set(&mut self, mut set: ZSetMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        let mut scores = Few::new();
        let Layout::PackedSortedSet(packing) = layout else {
            let is_text = matches!(layout, Layout::SortedSet { text_scores: true });
            for _ in 0..input.number()? {
                self.strings.read(input)?;
                scores.push(read_score(input, is_text)?);
            }
            return assign_scored(&mut set, self.strings.iter(), &scores, self.config);
        };
        let (packed, mut members) = (input.string(&mut self.buffer)?, Few::new());
        let mut is_score = true;
        unpack_texts(
            packing,
            packed,
            &mut self.integers,
            &mut members,
            #[inline(always)]
            |item| {
                is_score = !is_score;
                match item {
                    _ if !is_score => {}
                    Item::Integer(score) => scores.push(score as f64),
                    Item::Text(score) => scores.push(parse_f64(score).unwrap_or(f64::NAN)),
                }
                is_score
            },
        )?;
        require(is_score, UNFINISHED)?;
        assign_scored(&mut set, members.iter().copied(), &scores, self.config)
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
                let string = |index| self.strings.get(index);
                let field = |(nth, deadline)| Field {
                    name: string(2 * nth),
                    value: string(2 * nth + 1),
                    deadline,
                };
                let fields = deadlines.drain(..).enumerate().map(field);
                add_fields(&mut hash, &mut fields.collect::<Few<_>>(), self.config)?;
                self.strings.clear();
            }
        }
        Ok(())
    }

    fn packed_hash(&mut self, mut hash: HashMut, layout: Layout, input: &mut Cursor) -> Result<()> {
        if let Layout::PackedHash(packing) = layout {
            return self.with_packed(packing, input, |config, all| {
                let mut fields = Few::new();
                groups(all)?.iter().for_each(|[name, value]| fields.push(Field::new(name, value)));
                add_fields(&mut hash, &mut fields, config)
            });
        }
        if matches!(layout, Layout::TimedHashListpack { starts_with_earliest: true }) {
            input.time()?;
        }
        self.with_packed(Packing::Listpack, input, |config, all| {
            let fields = groups(all)?.iter().map(|[name, value, deadline]| {
                let deadline = Some(parse_i64(deadline).ok_or(BAD_DEADLINE)?).filter(|&at| at != 0);
                Ok(Field { name, value, deadline })
            });
            add_fields(&mut hash, &mut fields.collect::<Result<Few<_>>>()?, config)
        })
    }
}

fn gather_items(packing: Packing, packed: &[u8], items: &mut list::Batch) -> Result<()> {
    items.restart(packed.len());
    if matches!(packing, Packing::Listpack)
        && let Some((len, texts)) = listpack::alike_texts(packed)
    {
        items.push_alike(len, texts);
        return Ok(());
    }
    // Nothing promises that a text does not spell an integer.
    unpack(
        packing,
        packed,
        #[inline(always)]
        |item| match item {
            Item::Text(text) => items.push(text.into()),
            Item::Integer(_) => items.push(item),
        },
    )
}

fn add_members(set: &mut SetMut, members: &[&[u8]], config: &Config) -> Result<()> {
    let limits = SetLimits {
        integers: config.set_max_intset_entries,
        entries: config.set_max_listpack_entries,
        member_len: config.set_max_listpack_value,
    };
    if !set.view().is_empty() {
        return require(set.insert_all(members, limits) == members.len(), REPEATED);
    }
    require_distinct(members, |member| member)?;
    set.assign(members, limits);
    Ok(())
}

#[inline]
fn assign_scored<'a>(
    set: &mut ZSetMut,
    members: impl Iterator<Item = &'a [u8]>,
    scores: &[f64],
    config: &Config,
) -> Result<()> {
    require(!scores.iter().any(|score| score.is_nan()), "a score is not a number")?;
    let mut items = Few::with_capacity(scores.len());
    members.zip(scores).for_each(|(member, &score)| items.push(Scored { score, member }));
    require_distinct(&items, |item| item.member)?;
    let limits = zset::Limits {
        entries: config.zset_max_listpack_entries,
        member_bytes: config.zset_max_listpack_value,
    };
    if !items.is_empty() {
        set.assign(&mut items, limits);
    }
    Ok(())
}

fn add_fields(hash: &mut HashMut, fields: &mut [Field], config: &Config) -> Result<()> {
    let limits = HashLimits {
        entries: config.hash_max_listpack_entries,
        value_len: config.hash_max_listpack_value,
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
