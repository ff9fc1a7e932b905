//! Reading one item by its key.

use store::key::KeyBuf;
use store::{Row, Snapshot};

use crate::api::Call;
use crate::capacity::Site;
use crate::error::Result;
use crate::expression::{Path, Projection, Step};
use crate::json::Writer;
use crate::schema::Table;
use crate::throttle::Access;
use crate::value::Item;

pub struct Get {
    pub table: Table,
    pub key: KeyBuf,
    pub consistent: bool,
}

impl Get {
    pub fn new(table: Table, key: Item, consistent: bool) -> Result<Get> {
        Ok(Get { key: table.schema().key.of_key(key)?, table, consistent })
    }

    pub fn fetch(&self, call: &mut Call, snapshot: &Snapshot) -> Result<Option<Row>> {
        let site = Site::row(&self.table, &self.key);
        call.meter.admit(site, Access::Read)?;
        let row = snapshot.get(&self.table, &self.key)?;
        let item = row.as_ref().map_or(Ok(Item::EMPTY), |row| Item::stored(row.data()))?;
        call.meter.read(site, item.size(), self.consistent);
        if self.consistent {
            call.wait_for_what_was_read();
        }
        Ok(row)
    }
}

/// What a response shows of an item.
#[derive(Debug)]
pub enum Shape {
    Whole,
    /// These paths, nested as they are in the item.
    Projected(Projection),
    /// These paths side by side, as PartiQL returns them.
    Columns(Vec<Path>),
}

impl Shape {
    pub fn of(projection: Option<Projection>) -> Shape {
        projection.map_or(Shape::Whole, Shape::Projected)
    }

    pub fn paths(&self) -> &[Path] {
        match self {
            Shape::Whole => &[],
            Shape::Projected(projection) => projection.paths(),
            Shape::Columns(paths) => paths,
        }
    }

    pub fn write(&self, item: Item, out: &mut Writer) {
        match self {
            Shape::Whole => out.item(item),
            Shape::Projected(projection) => out.item(projection.project(item).as_item()),
            Shape::Columns(paths) => {
                let found = paths.iter().filter_map(|path| Some((heading(path), path.find(item)?)));
                let columns: Vec<_> = found.collect();
                out.attributes(columns.iter().map(|(name, value)| (name.as_bytes(), *value)));
            }
        }
    }

    /// Whether anything of the row would be shown.
    pub fn finds_any(&self, row: &Row) -> bool {
        let finds = |item| self.paths().iter().any(|path| path.find(item).is_some());
        matches!(self, Shape::Whole) || Item::stored(row.data()).is_ok_and(finds)
    }

    /// Writes an `Item` member, if there is a row.
    pub fn write_member(&self, row: Option<&Row>, out: &mut Writer) -> Result<()> {
        if let Some(row) = row {
            self.write(Item::stored(row.data())?, out.key("Item"));
        }
        Ok(())
    }
}

/// A column is named by the last name in its path, and the indexes that follow it.
fn heading(path: &Path) -> String {
    path.steps.iter().fold(path.attribute.to_string(), |heading, step| match step {
        Step::Member(name) => name.to_string(),
        Step::Element(index) => format!("{heading}[{index}]"),
    })
}
