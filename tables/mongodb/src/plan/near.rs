//! Documents by their distance from a point, nearest first.
//!
//! The search reads the cells within a radius, hands out what is that near, and widens the radius.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::f64::consts::PI;

use documents::geo::Near;
use documents::{Context, Doc, Filter, Path, Result, code, fail};
use foldhash::HashSet;
use store::{Row, Snapshot, Table};

use super::entries::{Entries, Hit};
use super::matches::{Fetcher, Interrupt};
use super::predicate::Conjunction;
use super::scan::{Question, Scan, Source, cells};
use super::stage::{Count, Meter, Stage};
use super::{Selection, partial, sources};
use crate::collection::Collection;
use crate::index::{ColumnKind, Grid};

const EARTH_RADIUS_METRES: f64 = 6_378_100.0;
/// The first radius, as a share of the whole world's: about 80 metres.
const FIRST_SHARE: f64 = 1.0 / (1 << 18) as f64;
const GROWTH: f64 = 2.0;

pub struct Nearest {
    table: Table<Collection>,
    snapshot: Snapshot,
    index_name: String,
    /// The geospatial column's place in the index.
    place: usize,
    grid: Grid,
    path: Path,
    near: Near,
    filter: Filter,
    /// Everything this near has been found. Infinite once the search is over.
    radius: f64,
    seen: HashSet<Box<[u8]>>,
    /// By distance, whose bits sort as it does, and then by when it was seen.
    found: BTreeMap<(u64, usize), Row>,
    interrupt: Interrupt,
    meter: Meter,
}

impl Nearest {
    /// Without a path, the collection must have only one index that could serve.
    pub fn new(
        table: &Table<Collection>,
        snapshot: &Snapshot,
        (path, near): (Option<&Path>, &Near),
        Selection { filter, hint, .. }: &Selection,
        context: &Context,
        meter: Meter,
    ) -> Result<Self> {
        let known = Conjunction::of(filter.root());
        let is_whole = |it: &Source| {
            it.index.partial.as_ref().is_none_or(|it| partial::is_covered(filter, &known, it))
        };
        let mut usable = Vec::new();
        for source in sources(table, snapshot)
            .filter(is_whole)
            .filter(|it| hint.is_none() || hint.names(it.index))
        {
            for (place, column) in source.index.columns.iter().enumerate() {
                let ColumnKind::Geo(grid) = column.kind else { continue };
                let suits = if grid.is_spherical {
                    near.spherical
                } else {
                    !near.geojson || path.is_none()
                };
                if suits && path.is_none_or(|path| path.as_str() == column.path.as_str()) {
                    usable.push((source.index, place, grid));
                }
            }
        }
        usable.sort_by_key(|(_, place, grid)| (Reverse(grid.is_spherical == near.geojson), *place));
        let (index, place, grid) = match (usable.as_slice(), path) {
            ([], None) => fail!(
                code::INDEX_NOT_FOUND,
                "$geoNear requires a 2d or 2dsphere index, but none were found"
            ),
            ([], Some(_)) => {
                fail!(code::NO_QUERY_EXECUTION_PLANS, "unable to find index for $geoNear query")
            }
            ([(_, _, a), (_, _, b), ..], None) if a.is_spherical == b.is_spherical => {
                fail!(
                    code::INDEX_NOT_FOUND,
                    "There is more than one geospatial index: give $geoNear a 'key'"
                );
            }
            ([first, ..], _) => *first,
        };
        index.note_use();
        Ok(Self {
            table: table.clone(),
            snapshot: snapshot.clone(),
            index_name: index.name.clone(),
            place,
            grid,
            path: index.columns[place].path.clone(),
            near: near.clone(),
            filter: filter.clone(),
            radius: -1.0,
            seen: HashSet::default(),
            found: BTreeMap::new(),
            interrupt: Interrupt::new(context),
            meter,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stage(&self) -> Option<Stage> {
        let name = if self.grid.is_spherical { "GEO_NEAR_2DSPHERE" } else { "GEO_NEAR_2D" };
        let scan =
            Scan { meter: self.meter.clone(), ..self.index_scan(&self.table, &self.filter)? };
        Some(Stage::of_scan(&scan, name))
    }

    fn index_scan<'a>(&self, table: &'a Table<Collection>, filter: &'a Filter) -> Option<Scan<'a>> {
        let source = sources(table, &self.snapshot).find(|it| it.index.name == self.index_name)?;
        let known = Conjunction::of(filter.root());
        Question { filter, known: &known, text: None, sort: None }.scans(source, true).pop()
    }

    /// A radius that takes in every point.
    fn whole_radius(&self) -> f64 {
        match (self.near.geojson, self.near.spherical) {
            (true, _) => PI * EARTH_RADIUS_METRES,
            (_, true) => PI,
            _ => 2.0 * (self.grid.max - self.grid.min),
        }
    }

    fn widen(&mut self) -> Result<()> {
        let whole = self.whole_radius();
        let radius = (self.radius * GROWTH).max(whole * FIRST_SHARE).max(self.near.min_distance);
        let is_last = radius >= whole.min(self.near.max_distance);
        self.radius = if is_last { f64::INFINITY } else { radius };

        let (table, filter) = (self.table.clone(), self.filter.clone());
        let Some(mut scan) = self.index_scan(&table, &filter) else { return Ok(()) };
        let reach = self.radius.min(self.near.max_distance);
        if reach < whole {
            let marks = scan.source.stored.map_or(0, store::Index::marks);
            scan.parts[self.place].bounds = cells(&self.grid, &self.near.bounds(reach), marks);
        }
        let mut fetcher = Fetcher::new(&table, &self.snapshot);
        self.meter.count(Count::Seeks);
        for hit in Entries::new(&scan, &table, &self.snapshot, None) {
            let hit = hit?;
            self.interrupt.poll()?;
            self.meter.count(Count::Keys);
            if !matches!(hit, Hit::Miss) && self.seen.insert(hit.row_key().into()) {
                fetcher.row(hit)?.map(|row| self.consider(row)).transpose()?;
            }
        }
        Ok(())
    }

    fn consider(&mut self, row: Row) -> Result<()> {
        let doc = Doc::trusted(row.data());
        let distance = self.near.nearest(doc, &self.path).map(|(distance, _)| distance.abs());
        if let Some(distance) =
            distance.filter(|it| (self.near.min_distance..=self.near.max_distance).contains(it))
            && self.filter.matches(doc)?
        {
            self.found.insert((distance.to_bits(), self.seen.len()), row);
        }
        Ok(())
    }
}

impl Iterator for Nearest {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Result<Hit>> {
        loop {
            if let Some(first) =
                self.found.first_entry().filter(|it| f64::from_bits(it.key().0) <= self.radius)
            {
                self.meter.count(Count::Returned);
                return Some(Ok(Hit::Row(first.remove())));
            }
            if self.radius.is_infinite() {
                return None;
            }
            if let Err(error) = self.widen() {
                return Some(Err(error));
            }
        }
    }
}
