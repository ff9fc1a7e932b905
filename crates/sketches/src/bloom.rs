//! A scalable Bloom filter: when a layer has had its share of items, a larger one is added.
//!
//! A false positive may come from any layer, so their error rates must add up to the one asked for.
//! The first layer takes nine tenths of it, which keeps a filter that was sized right within 3% of
//! the optimum. Layer `n` takes `1 / (n (n + 1))` of the rest.

use std::f64::consts::LN_2;
use std::io;

use collections::module::{Damaged, Fields, Module, Sink};

use crate::chunks::{self, Chunked, TableSource};
use crate::draws::Draws;
use crate::table::{self, BAD_SHAPE, TooLarge};

pub const MAX_EXPANSION: u64 = 32_768;
pub const MAX_LAYERS: usize = 4096;
/// A looser rate is taken as this one.
const MAX_ERROR_RATE: f64 = 0.25;
const FIRST_SHARE: f64 = 0.9;
/// Items that seem present are not counted, so a full layer holds a few more than its capacity.
const MARGIN: f64 = 0.98;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Between zero and one.
    pub error_rate: f64,
    /// Of the first layer; at least one.
    pub capacity: u64,
    /// Each layer has this many times the capacity of the one before. Zero allows only one layer.
    pub expansion: u64,
}

#[derive(Clone)]
pub struct Bloom {
    settings: Settings,
    layers: Vec<Layer>,
    table_bytes: usize,
}

#[derive(Clone)]
pub struct Layer {
    pub capacity: u64,
    pub items: u64,
    pub hashes: u32,
    bits: Vec<u8>,
}

/// Why an item was not added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    NotScaling,
    AtLimit,
}

impl Settings {
    /// The natural logarithm of a layer's error rate, which itself could round to zero.
    fn ln_error_rate(self, layer: usize) -> f64 {
        let share = match (self.expansion, layer as f64) {
            (0, _) => 1.0,
            (_, 0.0) => FIRST_SHARE,
            (_, layer) => (1.0 - FIRST_SHARE) / (layer * (layer + 1.0)),
        };
        libm::log(self.error_rate.min(MAX_ERROR_RATE)) + libm::log(share * MARGIN)
    }
}

impl Bloom {
    pub fn new(settings: Settings) -> Result<Self, TooLarge> {
        let mut filter = Self { settings, layers: Vec::with_capacity(1), table_bytes: 0 };
        filter.add_layer(table::zeroed).map(|()| filter)
    }

    /// Says whether the item seemed new.
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Full> {
        let draws = Draws::of(item);
        if self.has(draws) {
            return Ok(false);
        }
        if self.layers.last().is_some_and(|layer| layer.items >= layer.capacity) {
            if self.settings.expansion == 0 {
                return Err(Full::NotScaling);
            }
            self.add_layer(table::zeroed).or(Err(Full::AtLimit))?;
        }
        let layer = self.layers.last_mut().expect("a filter has a layer");
        for bit in layer.places(draws) {
            layer.bits[bit / 8] |= 1 << (bit % 8);
        }
        layer.items += 1;
        Ok(true)
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(Draws::of(item))
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.capacity).sum()
    }

    /// How many items seemed new.
    pub fn items(&self) -> u64 {
        self.layers.iter().map(|layer| layer.items).sum()
    }

    #[inline]
    fn has(&self, draws: Draws) -> bool {
        let is_set = |layer: &Layer, bit: usize| layer.bits[bit / 8] & 1 << (bit % 8) != 0;
        self.layers.iter().rev().any(|layer| layer.places(draws).all(|bit| is_set(layer, bit)))
    }

    fn add_layer<E: From<TooLarge>>(
        &mut self,
        table: impl FnOnce(usize) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let capacity = match self.layers.last() {
            None => self.settings.capacity,
            Some(_) if self.layers.len() == MAX_LAYERS => return Err(TooLarge.into()),
            Some(last) => last.capacity.saturating_mul(self.settings.expansion),
        };
        let ln_error_rate = self.settings.ln_error_rate(self.layers.len());
        let hashes = libm::round(-ln_error_rate / LN_2);
        // The share of bits that may be set, if so many are all to be set no more often than asked.
        let fill = libm::exp(ln_error_rate / hashes);
        let bits = hashes * (capacity as f64 + 0.5) / -libm::log(1.0 - fill) + 1.0;
        let len = table::len_of(&[libm::ceil(bits / 64.0) as usize, 8], self.table_bytes)?;
        self.layers.push(Layer { capacity, items: 0, hashes: hashes as u32, bits: table(len)? });
        self.table_bytes += len;
        Ok(())
    }
}

impl Layer {
    pub fn bytes(&self) -> usize {
        self.bits.len()
    }

    #[inline]
    fn places(&self, mut draws: Draws) -> impl Iterator<Item = usize> + use<> {
        let bits = 8 * self.bits.len();
        (0..self.hashes).map(move |_| draws.below(bits))
    }
}

impl Chunked for Bloom {
    fn header(&self) -> Vec<u64> {
        let Settings { error_rate, capacity, expansion } = self.settings;
        let items = self.layers.iter().map(|layer| layer.items);
        [error_rate.to_bits(), capacity, expansion].into_iter().chain(items).collect()
    }

    fn from_header(header: &[u64], tables: TableSource) -> Result<Self, Damaged> {
        let &[error_rate, capacity @ 1..=u64::MAX, expansion @ ..=MAX_EXPANSION, ref items @ ..] =
            header
        else {
            return Err(BAD_SHAPE);
        };
        let error_rate = f64::from_bits(error_rate);
        let max_layers = if expansion == 0 { 1 } else { MAX_LAYERS };
        if !(error_rate > 0.0 && error_rate < 1.0 && (1..=max_layers).contains(&items.len())) {
            return Err(BAD_SHAPE);
        }
        let settings = Settings { error_rate, capacity, expansion };
        let mut filter = Self { settings, layers: Vec::with_capacity(items.len()), table_bytes: 0 };
        for (at, &items) in items.iter().enumerate() {
            filter.add_layer(&mut *tables)?;
            let layer = &mut filter.layers[at];
            layer.items = Some(items).filter(|items| *items <= layer.capacity).ok_or(BAD_SHAPE)?;
        }
        Ok(filter)
    }

    fn tables(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().map(|layer| &layer.bits[..])
    }

    fn tables_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.layers.iter_mut().map(|layer| &mut layer.bits[..])
    }
}

impl Module for Bloom {
    const TYPE_NAME: &'static str = "MBbloom--";
    const SAVED_AS: (&'static str, u16) = ("larder-BF", 1);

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
        let places = layer.places(Draws::of(item)).take(8);
        places.for_each(|bit| collections::prefetch(&raw const layer.bits[bit / 8]));
        false
    }
}
