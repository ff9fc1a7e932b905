//! Reading one page of a table or an index.

use store::Snapshot;
use store::key::{Direction, KeyBuf, Range};

use super::Shape;
use crate::api::Call;
use crate::capacity::Site;
use crate::error::{Error, Result, invalid, invalid_parameter};
use crate::expression::{Condition, Path};
use crate::json::Writer;
use crate::schema::{Index, KeySchema, Table};
use crate::throttle::Access;
use crate::value::{Item, ItemBuf};

/// A page ends with the item that takes it to this size, before any filter.
const PAGE_BYTES: usize = 1024 * 1024;

/// A table, or one of its indexes.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub table: &'a Table,
    pub index: Option<&'a Index>,
    consistent: bool,
}

impl<'a> Source<'a> {
    pub fn new(table: &'a Table, index: Option<&str>, consistent: bool) -> Result<Source<'a>> {
        let find = |name| match table.schema().index(name) {
            None => Err(invalid!("The table does not have the specified index: {name}")),
            Some(index) if consistent && !index.local => {
                Err(invalid!("Consistent reads are not supported on global secondary indexes"))
            }
            Some(index) => Ok(index),
        };
        Ok(Source { table, index: index.map(find).transpose()?, consistent })
    }

    pub fn key(self) -> &'a KeySchema {
        self.index.map_or(&self.table.schema().key, |index| &index.key)
    }

    /// Whether `shape` has attributes that the index lacks. Only a local index can fetch those.
    pub fn needs_table_for(self, shape: &Shape) -> Result<bool> {
        match self.check_holds(shape.paths()) {
            Err(_) if self.index.is_some_and(|index| index.local) => Ok(true),
            outcome => outcome.map(|()| false),
        }
    }

    /// Refuses paths into attributes that the index lacks.
    pub fn check_holds<'p>(self, paths: impl IntoIterator<Item = &'p Path>) -> Result<()> {
        let Some(index) = self.index else { return Ok(()) };
        let names = paths.into_iter().map(|path| &*path.attribute);
        let lacking: Vec<_> =
            names.filter(|name| !self.table.schema().projects(index, name.as_bytes())).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        let (scope, lacking) = (if index.local { "Local" } else { "Global" }, lacking.join(", "));
        Err(invalid_parameter!(
            "{scope} secondary index {} does not project [{lacking}]",
            index.name
        ))
    }

    /// Where in the store an `ExclusiveStartKey` is.
    pub fn position(self, start: Item) -> Result<KeyBuf> {
        let explained = |error: Error| {
            error.reworded(|why| format!("The provided starting key is invalid: {why}"))
        };
        let table_key = &self.table.schema().key;
        let Some(index) = self.index else { return table_key.of_key(start).map_err(explained) };
        let mut needed = table_key.attributes().chain(index.key.attributes());
        if !needed.all(|attribute| start.get(&attribute.name).is_some())
            || !start.as_map().members().all(|(name, _)| self.is_key(name))
        {
            return Err(invalid!("The provided starting key is invalid"));
        }
        let mut position = index.key.within(start).map_err(explained)?;
        position.raw(&table_key.within(start).map_err(explained)?);
        Ok(position)
    }

    fn is_key(self, name: &[u8]) -> bool {
        self.key().has(name) || self.table.schema().key.has(name)
    }
}

pub struct Read<'a> {
    pub source: Source<'a>,
    /// Read one after another, each with its partition's key if it is within one.
    pub ranges: Vec<(Range, KeyBuf)>,
    pub direction: Direction,
    pub limit: Option<i64>,
    pub filter: Option<Condition>,
    /// None to count the items only.
    pub shape: Option<Shape>,
    /// Whether each entry of a local index is exchanged for the whole item.
    pub fetch: bool,
}

#[derive(Default)]
pub struct Page {
    pub count: usize,
    pub scanned: usize,
    /// The `LastEvaluatedKey`, if a limit ended the page.
    pub last: Option<ItemBuf>,
    bytes: usize,
    /// The sizes of the items fetched from the table and not yet charged for.
    fetched: Vec<usize>,
    fetched_bytes: usize,
}

impl Read<'_> {
    /// Skips all up to a position and that too. False if it is in none of the ranges.
    pub fn resume(&mut self, position: &[u8]) -> bool {
        let Some(place) = self.ranges.iter().position(|(range, _)| range.contains(position)) else {
            return false;
        };
        self.ranges.drain(..place);
        let range = &mut self.ranges[0].0;
        *range = std::mem::take(range).resume(position, self.direction);
        true
    }

    /// Writes the `Items` member, unless only a count is wanted.
    pub fn run(&self, call: &mut Call) -> Result<Page> {
        let Source { table, index, consistent } = self.source;
        let snapshot = call.api.store.snapshot();
        if consistent {
            call.wait_for_what_was_read();
        }
        let meter = &mut call.meter;
        let mut page = Page::default();
        let mut visit = |out: &mut Writer| {
            for (range, partition) in &self.ranges {
                let site = Site { table, index, key: partition };
                meter.admit(site, Access::Read)?;
                let before = page.bytes;
                self.scan(&snapshot, range, &mut page, out)?;
                meter.read(site, page.bytes - before, consistent);
                for bytes in page.fetched.drain(..) {
                    meter.read(Site { index: None, ..site }, bytes, consistent);
                }
                if page.last.is_some() {
                    break;
                }
            }
            Ok::<(), Error>(())
        };
        match self.shape {
            Some(_) => call.out.key("Items").list(visit)?,
            None => visit(&mut call.out)?,
        }
        Ok(page)
    }

    fn scan(
        &self,
        snapshot: &Snapshot,
        range: &Range,
        page: &mut Page,
        out: &mut Writer,
    ) -> Result<()> {
        let table = self.source.table;
        let Some(Index { name, .. }) = self.source.index else {
            for row in snapshot.scan(table, range, self.direction) {
                let row = row?;
                let item = Item::stored(row.data())?;
                if !self.take(item, item.size(), page, out) {
                    break;
                }
            }
            return Ok(());
        };
        let index = table.index(name).filter(|index| snapshot.can_use(index)).ok_or_else(|| {
            invalid!("Cannot read from backfilling global secondary index: {name}")
        })?;
        for entry in snapshot.scan_index(index, range, self.direction) {
            let entry = entry?;
            let kept = Item::stored(entry.payload())?;
            let row = if self.fetch { snapshot.get(table, entry.row_key())? } else { None };
            let item = row.as_ref().map_or(Ok(kept), |row| Item::stored(row.data()))?;
            if row.is_some() {
                page.fetched.push(item.size());
                page.fetched_bytes += item.size();
            }
            if !self.take(item, kept.size(), page, out) {
                break;
            }
        }
        Ok(())
    }

    /// Adds an item to the page, and says whether there is room for another.
    fn take(&self, item: Item, bytes: usize, page: &mut Page, out: &mut Writer) -> bool {
        page.scanned += 1;
        page.bytes += bytes;
        if self.filter.as_ref().is_none_or(|filter| filter.holds(item)) {
            page.count += 1;
            if let Some(shape) = &self.shape {
                shape.write(item, out);
            }
        }
        let is_full = page.bytes + page.fetched_bytes >= PAGE_BYTES
            || self.limit.is_some_and(|limit| page.scanned as i64 >= limit);
        if is_full {
            page.last = Some(item.only(|name| self.source.is_key(name)));
        }
        !is_full
    }
}
