//! A cuckoo filter: an item is one byte in either of two buckets, and so can be deleted again.
//! When no room can be made, another layer is added.
//!
//! Layers have powers of two of buckets and never shrink from one to the next, so two items that
//! look alike in one layer also do in all before it. Deleting from the newest layer that matches
//! therefore leaves a byte for each of the others.

use std::io;

use collections::module::{Damaged, Fields, Module, Sink};

use crate::chunks::{self, Chunked, TableSource};
use crate::draws::Draws;
use crate::table::{self, BAD_SHAPE, TooLarge};

pub const MAX_BUCKET_SIZE: u64 = 255;
pub const MAX_ITERATIONS: u64 = 65_535;
pub const MAX_EXPANSION: u64 = 32_768;
pub const MAX_LAYERS: usize = 65_536;
const EMPTY: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Of the first layer. It is rounded up to a power of two of buckets.
    pub capacity: u64,
    pub bucket_size: u64,
    /// How many others an item may push on before the filter counts as full.
    pub max_iterations: u64,
    /// Rounded up to a power of two. Zero allows only one layer.
    pub expansion: u64,
}

#[derive(Clone)]
pub struct Cuckoo {
    settings: Settings,
    layers: Vec<Layer>,
    table_bytes: usize,
    items: u64,
    deletions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full;

#[derive(Clone)]
struct Layer {
    slots: Vec<u8>,
    bucket_size: usize,
    /// The number of buckets, less one.
    mask: usize,
}

/// A fingerprint, and one of its buckets before it is cut to a layer's size.
#[derive(Clone, Copy)]
struct Probe {
    print: u8,
    bucket: usize,
}

impl Probe {
    #[inline]
    fn of(item: &[u8]) -> Self {
        let mut draws = Draws::of(item);
        Self { print: 1 + draws.below(255) as u8, bucket: draws.word() as usize }
    }

    /// The step is odd, so the two buckets differ in every layer.
    #[inline]
    fn other(self) -> Self {
        Self { bucket: self.bucket ^ (Draws(self.print.into()).word() as usize | 1), ..self }
    }
}

impl Layer {
    #[inline]
    fn start_of(&self, probe: Probe) -> usize {
        (probe.bucket & self.mask) * self.bucket_size
    }

    /// The slots of the probe's two buckets that hold `byte`.
    #[inline]
    fn holding(&self, probe: Probe, byte: u8) -> impl Iterator<Item = usize> {
        let [first, second] = [probe, probe.other()].map(|probe| self.start_of(probe));
        let slots = (first..first + self.bucket_size).chain(second..second + self.bucket_size);
        slots.filter(move |slot| self.slots[*slot] == byte)
    }

    #[inline]
    fn replace(&mut self, probe: Probe, from: u8, to: u8) -> bool {
        let slot = self.holding(probe, from).next();
        slot.map(|slot| self.slots[slot] = to).is_some()
    }

    #[inline]
    fn place(&mut self, probe: Probe) -> bool {
        self.replace(probe, EMPTY, probe.print)
    }

    /// Pushes fingerprints on to their other buckets, and takes it all back if that finds no room.
    fn force(&mut self, mut probe: Probe, max_iterations: u64) -> bool {
        let (mut choices, mut path) = (Draws(probe.bucket as u64), Vec::new());
        for _ in 0..max_iterations {
            let slot = self.start_of(probe) + choices.below(self.bucket_size);
            std::mem::swap(&mut self.slots[slot], &mut probe.print);
            path.push(slot);
            probe = probe.other();
            if self.place(probe) {
                return true;
            }
        }
        for slot in path.into_iter().rev() {
            std::mem::swap(&mut self.slots[slot], &mut probe.print);
        }
        false
    }
}

impl Cuckoo {
    /// The settings are within this module's limits, and the capacity is two buckets or more.
    pub fn new(settings: Settings) -> Result<Self, TooLarge> {
        let mut filter = Self::without_layers(settings);
        filter.add_layer(table::zeroed).map(|()| filter)
    }

    /// Leaves the filter as it was if it is full.
    pub fn insert(&mut self, item: &[u8], max_layers: usize) -> Result<(), Full> {
        let (probe, iterations) = (Probe::of(item), self.settings.max_iterations);
        if !self.layers.iter_mut().rev().any(|layer| layer.place(probe))
            && !self.newest().force(probe, iterations)
        {
            if self.settings.expansion == 0 || self.layers.len() >= max_layers.min(MAX_LAYERS) {
                return Err(Full);
            }
            self.add_layer(table::zeroed).or(Err(Full))?;
            self.newest().place(probe);
        }
        self.items = self.items.saturating_add(1);
        Ok(())
    }

    pub fn remove(&mut self, item: &[u8]) -> bool {
        let probe = Probe::of(item);
        let found = self.layers.iter_mut().rev().any(|it| it.replace(probe, probe.print, EMPTY));
        self.items = self.items.saturating_sub(found.into());
        self.deletions = self.deletions.saturating_add(found.into());
        found
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.matches(Probe::of(item)).next().is_some()
    }

    /// No less than the number of times that the item is in the filter.
    pub fn count(&self, item: &[u8]) -> usize {
        self.matches(Probe::of(item)).count()
    }

    /// Moves fingerprints from the newest layers into room that deletions have left in older ones,
    /// and drops the layers that this empties.
    pub fn compact(&mut self) {
        while let [older @ .., newest] = &mut self.layers[..]
            && !older.is_empty()
        {
            for (slot, print) in newest.slots.iter_mut().enumerate() {
                let probe = Probe { print: *print, bucket: slot / newest.bucket_size };
                if *print != EMPTY && !older.iter_mut().any(|layer| layer.place(probe)) {
                    return;
                }
                *print = EMPTY;
            }
            self.table_bytes -= newest.slots.len();
            self.layers.pop();
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// Of the first layer.
    pub fn buckets(&self) -> usize {
        self.layers[0].mask + 1
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// Insertions, less deletions.
    pub fn items(&self) -> u64 {
        self.items
    }

    pub fn deletions(&self) -> u64 {
        self.deletions
    }

    fn without_layers(mut settings: Settings) -> Self {
        if settings.expansion > 0 {
            settings.expansion = settings.expansion.next_power_of_two();
        }
        Self { settings, layers: Vec::with_capacity(1), table_bytes: 0, items: 0, deletions: 0 }
    }

    #[inline]
    fn matches(&self, probe: Probe) -> impl Iterator<Item = usize> {
        self.layers.iter().rev().flat_map(move |layer| layer.holding(probe, probe.print))
    }

    fn newest(&mut self) -> &mut Layer {
        self.layers.last_mut().expect("a filter has a layer")
    }

    fn add_layer<E: From<TooLarge>>(
        &mut self,
        table: impl FnOnce(usize) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let Settings { capacity, bucket_size, expansion, .. } = self.settings;
        let buckets = match self.layers.last() {
            None => capacity.div_ceil(bucket_size).checked_next_power_of_two().ok_or(TooLarge)?,
            Some(last) => (last.mask as u64 + 1) * expansion,
        };
        let (buckets, bucket_size) = (buckets as usize, bucket_size as usize);
        let len = table::len_of(&[buckets, bucket_size], self.table_bytes)?;
        self.layers.push(Layer { slots: table(len)?, bucket_size, mask: buckets - 1 });
        self.table_bytes += len;
        Ok(())
    }
}

impl Chunked for Cuckoo {
    fn header(&self) -> Vec<u64> {
        let Settings { capacity, bucket_size, max_iterations, expansion } = self.settings;
        let layers = self.layers.len() as u64;
        vec![capacity, bucket_size, max_iterations, expansion, layers, self.items, self.deletions]
    }

    fn from_header(header: &[u64], tables: TableSource) -> Result<Self, Damaged> {
        let &[
            capacity,
            bucket_size @ 1..=MAX_BUCKET_SIZE,
            max_iterations @ 1..=MAX_ITERATIONS,
            expansion @ ..=MAX_EXPANSION,
            layers @ 1..=u64::MAX,
            items,
            deletions,
        ] = header
        else {
            return Err(BAD_SHAPE);
        };
        if capacity < 2 * bucket_size || layers > if expansion == 0 { 1 } else { MAX_LAYERS as u64 }
        {
            return Err(BAD_SHAPE);
        }
        let settings = Settings { capacity, bucket_size, max_iterations, expansion };
        let mut filter = Self { items, deletions, ..Self::without_layers(settings) };
        (0..layers).try_for_each(|_| filter.add_layer(&mut *tables)).map(|()| filter)
    }

    fn tables(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().map(|layer| &layer.slots[..])
    }

    fn tables_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.layers.iter_mut().map(|layer| &mut layer.slots[..])
    }
}

impl Module for Cuckoo {
    const TYPE_NAME: &'static str = "MBbloomCF";
    const SAVED_AS: (&'static str, u16) = ("larder-CF", 1);

    fn heap_bytes(&self) -> usize {
        self.table_bytes + size_of_val(&self.layers[..])
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        chunks::save(self, out)
    }

    fn load(_version: u16, input: &mut dyn Fields) -> Result<Self, Damaged> {
        chunks::load(input)
    }

    fn prefetch(&self, item: &[u8], stage: u8) -> bool {
        let Some(layer) = self.layers.last() else { return false };
        if stage == 0 {
            collections::prefetch(layer);
            return true;
        }
        let probe = Probe::of(item);
        for probe in [probe, probe.other()] {
            collections::prefetch(&raw const layer.slots[layer.start_of(probe)]);
        }
        false
    }
}
