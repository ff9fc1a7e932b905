//! What a request consumes: for its response, and for the throttle.

use std::collections::BTreeMap;

use serde_json::json;
use store::Micros;

use crate::error::{Fault, Result};
use crate::json::Writer;
use crate::schema::{Index, Table};
use crate::throttle::{Access, Throttle, Traffic};
use crate::value::Item;

const READ_UNIT_BYTES: usize = 4096;
const WRITE_UNIT_BYTES: usize = 1024;
/// A key in the store begins with its partition's token.
const TOKEN_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    None,
    Total,
    Indexes,
}

pub struct Meter<'a> {
    detail: Detail,
    throttle: Option<(&'a Throttle, Micros)>,
    /// A transaction costs twice as much, and names its kind of units.
    pub transaction: Option<Access>,
    tables: Vec<Consumed>,
}

struct Consumed {
    table: Table,
    units: f64,
    index_units: BTreeMap<String, f64>,
}

/// Where capacity is consumed. `key` is any key in the partition, or empty for a scan.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub table: &'a Table,
    pub index: Option<&'a Index>,
    pub key: &'a [u8],
}

impl<'a> Site<'a> {
    pub fn row(table: &'a Table, key: &'a [u8]) -> Site<'a> {
        Site { table, index: None, key }
    }

    fn traffic(self, access: Access) -> Option<Traffic<'a>> {
        // A local index lives in its table's partitions.
        let index = self.index.filter(|index| !index.local).map(|index| index.name.as_str());
        Some(Traffic { table: self.table.id(), index, token: self.key.get(..TOKEN_BYTES)?, access })
    }
}

impl<'a> Meter<'a> {
    pub fn new(detail: Detail, throttle: Option<(&'a Throttle, Micros)>) -> Meter<'a> {
        Meter { detail, throttle, transaction: None, tables: Vec::new() }
    }

    pub fn admit(&self, site: Site, access: Access) -> Result<()> {
        match self.throttle.zip(site.traffic(access)) {
            Some(((throttle, now), traffic)) if !throttle.admits(traffic, now) => {
                let index = traffic.index.map_or(String::new(), |name| format!("index {name} of "));
                Err(Fault::ProvisionedThroughputExceeded.saying(format!(
                    "Throughput exceeds the current capacity for one partition of {index}table {}. \
                     A partition serves 3000 read units and 1000 write units a second.",
                    site.table.name()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Charges for reading so many bytes.
    pub fn read(&mut self, site: Site, bytes: usize, consistent: bool) {
        let units = bytes.div_ceil(READ_UNIT_BYTES).max(1) as f64;
        self.charge(site, Access::Read, if consistent { units } else { units / 2.0 });
    }

    /// Admits a write to a row and to the index entries that it changes, and charges for it.
    pub fn write(&mut self, row: Site, old: Option<Item>, new: Option<Item>) -> Result<()> {
        if self.detail == Detail::None && self.throttle.is_none() {
            return Ok(());
        }
        let units = |bytes: usize| bytes.div_ceil(WRITE_UNIT_BYTES).max(1) as f64;
        let size = |kept: &[u8]| Item::stored(kept).map_or(0, Item::size);
        let definition = row.table.schema();
        let mut entries = Vec::new();
        for index in &definition.indexes {
            match [old, new].map(|item| definition.entry(index, item?)) {
                [before, after] if before == after => {}
                [Some(before), Some(after)] if before.0 == after.0 => {
                    entries.push((index, after.0, size(&before.1).max(size(&after.1))));
                }
                moved => {
                    let both = moved.into_iter().flatten();
                    entries.extend(both.map(|(key, kept)| (index, key, size(&kept))));
                }
            }
        }
        let larger = old.map_or(0, Item::size).max(new.map_or(0, Item::size));
        let in_indexes = entries
            .iter()
            .map(|(index, key, bytes)| (Site { index: Some(index), key, ..row }, *bytes));
        let sites = [(row, larger)].into_iter().chain(in_indexes);
        sites.clone().try_for_each(|(site, _)| self.admit(site, Access::Write))?;
        sites.for_each(|(site, bytes)| self.charge(site, Access::Write, units(bytes)));
        Ok(())
    }

    /// Writes the `ConsumedCapacity` of an operation on one table, if it was asked for.
    pub fn report_one(&self, out: &mut Writer) {
        if let Some(consumed) = self.tables.first() {
            out.key("ConsumedCapacity").tree(&self.describe(consumed));
        }
    }

    pub fn report_each(&self, out: &mut Writer) {
        if self.detail != Detail::None {
            let each = self.tables.iter().map(|consumed| self.describe(consumed));
            out.key("ConsumedCapacity").tree(&each.collect());
        }
    }

    fn charge(&mut self, site: Site, access: Access, units: f64) {
        let doubled = self.transaction.is_some() && site.index.is_none();
        let units = if doubled { units * 2.0 } else { units };
        if let Some(((throttle, now), traffic)) = self.throttle.zip(site.traffic(access)) {
            throttle.charge(traffic, units, now);
        }
        if self.detail == Detail::None {
            return;
        }
        let place = self.tables.iter().position(|it| it.table.id() == site.table.id());
        let place = place.unwrap_or_else(|| {
            let table = site.table.clone();
            self.tables.push(Consumed { table, units: 0.0, index_units: BTreeMap::new() });
            self.tables.len() - 1
        });
        let consumed = &mut self.tables[place];
        match site.index {
            Some(index) => *consumed.index_units.entry(index.name.clone()).or_default() += units,
            None => consumed.units += units,
        }
    }

    fn describe(&self, consumed: &Consumed) -> serde_json::Value {
        let amount = |units: f64| match self.transaction {
            None => json!({ "CapacityUnits": units }),
            Some(Access::Read) => json!({ "CapacityUnits": units, "ReadCapacityUnits": units }),
            Some(Access::Write) => json!({ "CapacityUnits": units, "WriteCapacityUnits": units }),
        };
        let mut report = amount(consumed.units + consumed.index_units.values().sum::<f64>());
        report["TableName"] = consumed.table.name().into();
        if self.detail == Detail::Indexes {
            report["Table"] = amount(consumed.units);
            for (name, &units) in &consumed.index_units {
                let local = consumed.table.schema().index(name).is_some_and(|index| index.local);
                let group = if local { "LocalSecondaryIndexes" } else { "GlobalSecondaryIndexes" };
                report[group][name] = amount(units);
            }
        }
        report
    }
}
