//! The most frequent items, by HeavyKeeper: each cell counts one fingerprint, and other items wear
//! its count down with a chance that falls as the count grows. A heap holds the leaders.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use collections::module::{Damaged, Field, Fields, Module, Sink};

use crate::draws::Draws;
use crate::table::{self, BAD_SHAPE, MAX_BYTES, MAX_DEPTH, TooLarge};

pub const MAX_K: usize = 1 << 20;
/// A fingerprint and its count.
const CELL: usize = 8;
/// How many times one increment lowers a cell by chance, before the average takes over.
const DRAWN_STEPS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub k: usize,
    pub width: usize,
    pub depth: usize,
    /// Above zero, and at most one.
    pub decay: f64,
}

#[derive(Clone)]
pub struct TopK {
    settings: Settings,
    cells: Vec<u8>,
    luck: Draws,
    /// Always `k`. One that nobody has taken yet has a count of zero.
    seats: Vec<Seat>,
    /// The seats' numbers, with the least count first.
    heap: Vec<u32>,
    seat_of: foldhash::HashMap<Arc<[u8]>, u32>,
    item_bytes: usize,
}

#[derive(Clone)]
struct Seat {
    item: Option<Arc<[u8]>>,
    count: u32,
    place_in_heap: u32,
}

impl TopK {
    /// The sizes are at least one.
    pub fn new(settings: Settings) -> Result<Self, TooLarge> {
        let Settings { k, width, depth, .. } = settings;
        if k > MAX_K || depth > MAX_DEPTH {
            return Err(TooLarge);
        }
        let cells = table::zeroed(table::len_of(&[width, depth, CELL], 0)?)?;
        let mut top = Self::without_seats(settings, cells, Draws(0));
        top.seats.reserve_exact(k);
        (0..k).for_each(|_| top.push_seat(None, 0));
        Ok(top)
    }

    /// Gives the item that had to leave the list, if any. `increment` is at least one.
    pub fn add(&mut self, item: &[u8], increment: u32) -> Option<Arc<[u8]>> {
        let (print, places) = self.places(item);
        let estimate = places.map(|at| self.bump(at, print, increment)).max().unwrap_or(0);
        let last = self.heap[0];
        if estimate < self.seats[last as usize].count.max(1) {
            return None;
        }
        let (number, expelled) = match self.seat_of.get(item) {
            Some(&number) => (number, None),
            None => (last, self.take_seat(last, item.into())),
        };
        let seat = &mut self.seats[number as usize];
        seat.count = seat.count.max(estimate);
        let place = seat.place_in_heap as usize;
        self.sink(place);
        expelled
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.seat_of.contains_key(item)
    }

    /// Never above the true count, unless two items share a fingerprint.
    pub fn estimate(&self, item: &[u8]) -> u32 {
        let (print, places) = self.places(item);
        let own = places.map(|at| self.cell(at)).filter(|cell| cell.0 == print);
        own.map(|cell| cell.1).max().unwrap_or(0)
    }

    /// The leaders and their counts, from the most frequent.
    pub fn list(&self) -> Vec<(&[u8], u32)> {
        let taken =
            self.in_heap_order().filter_map(|seat| Some((seat.item.as_deref()?, seat.count)));
        let mut leaders = Vec::from_iter(taken);
        leaders.sort_by_key(|&(_, count)| Reverse(count));
        leaders
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    fn without_seats(settings: Settings, cells: Vec<u8>, luck: Draws) -> Self {
        let (seats, heap, seat_of) = Default::default();
        Self { settings, cells, luck, seats, heap, seat_of, item_bytes: 0 }
    }

    fn push_seat(&mut self, item: Option<Arc<[u8]>>, count: u32) {
        let number = self.seats.len() as u32;
        self.seats.push(Seat { item: None, count, place_in_heap: number });
        self.heap.push(number);
        item.into_iter().for_each(|item| _ = self.take_seat(number, item));
    }

    fn take_seat(&mut self, number: u32, item: Arc<[u8]>) -> Option<Arc<[u8]>> {
        self.item_bytes += item.len();
        self.seat_of.insert(item.clone(), number);
        let expelled = self.seats[number as usize].item.replace(item)?;
        self.item_bytes -= expelled.len();
        self.seat_of.remove(&expelled);
        Some(expelled)
    }

    fn in_heap_order(&self) -> impl Iterator<Item = &Seat> {
        self.heap.iter().map(|number| &self.seats[*number as usize])
    }

    fn places(&self, item: &[u8]) -> (u32, impl Iterator<Item = usize> + use<>) {
        let mut draws = Draws::of(item);
        (draws.word() as u32, draws.cells(self.settings.width, self.settings.depth))
    }

    fn cell(&self, at: usize) -> (u32, u32) {
        let word = u64::from_le_bytes(self.cells.as_chunks().0[at]);
        ((word >> 32) as u32, word as u32)
    }

    /// Gives what the cell now says of the fingerprint.
    fn bump(&mut self, at: usize, print: u32, increment: u32) -> u32 {
        let (owner, count) = match self.cell(at) {
            (owner, count) if owner == print => (print, count.saturating_add(increment)),
            (_, 0) => (print, increment),
            (owner, count) => match self.wear_down(count, increment) {
                (0, unspent) => (print, unspent + 1),
                (count, _) => (owner, count),
            },
        };
        self.cells.as_chunks_mut().0[at] =
            (u64::from(owner) << 32 | u64::from(count)).to_le_bytes();
        if owner == print { count } else { 0 }
    }

    /// Each try takes one off with the chance `decay ^ count`. Gives what is left of both.
    fn wear_down(&mut self, mut count: u32, mut tries: u32) -> (u32, u32) {
        if self.settings.decay == 1.0 {
            return (count.saturating_sub(tries), tries.saturating_sub(count));
        }
        for _ in 0..DRAWN_STEPS {
            if count == 0 || tries == 0 {
                break;
            }
            let (chance, draw) = (power(self.settings.decay, count), self.luck.fraction());
            // Many tries are not made one by one: the wait for a success is geometric.
            let failures = match tries {
                1 => u32::from(draw > chance),
                _ if chance == 0.0 => tries,
                _ => (libm::log(draw) / libm::log1p(-chance)) as u32,
            };
            count -= u32::from(failures < tries);
            tries = tries.saturating_sub(failures.saturating_add(1));
        }
        if count > 0 && tries > 0 { self.wear_down_at_once(count, tries) } else { (count, tries) }
    }

    /// A step down from `n` takes `decay ^ -n` tries on average, and the sum of those is geometric.
    fn wear_down_at_once(&mut self, count: u32, tries: u32) -> (u32, u32) {
        let (rate, gap) = (-libm::log(self.settings.decay), 1.0 - self.settings.decay);
        let lacking = libm::expm1(rate * f64::from(count)) / gap - f64::from(tries);
        if lacking <= 0.0 {
            return (0, (-lacking as u32).min(tries - 1));
        }
        let left = libm::log1p(lacking * gap) / rate;
        (((left + self.luck.fraction()) as u32).clamp(1, count), 0)
    }

    /// The first step also passes an equal count, so that among equals the newest is not the next
    /// to go. Redis's replies show the same order.
    fn sink(&mut self, start: usize) {
        let count_at = |top: &Self, place: usize| top.seats[top.heap[place] as usize].count;
        let (mut place, count) = (start, count_at(self, start));
        while let Some(child) = (2 * place + 1..self.heap.len().min(2 * place + 3))
            .min_by_key(|child| count_at(self, *child))
            && (count_at(self, child) < count || count_at(self, child) == count && place == start)
        {
            self.heap.swap(place, child);
            for moved in [place, child] {
                self.seats[self.heap[moved] as usize].place_in_heap = moved as u32;
            }
            place = child;
        }
    }
}

/// By squaring, since `powi` may round differently on another machine. What could never win a draw
/// becomes zero, before it gets small enough to be slow.
fn power(mut base: f64, mut exponent: u32) -> f64 {
    const NEGLIGIBLE: f64 = 1e-30;
    let mut product = 1.0;
    while exponent > 0 {
        if base < NEGLIGIBLE {
            return 0.0;
        }
        product *= if exponent % 2 == 1 { base } else { 1.0 };
        (base, exponent) = (base * base, exponent / 2);
    }
    product
}

impl Module for TopK {
    const TYPE_NAME: &'static str = "TopK-TYPE";
    const SAVED_AS: (&'static str, u16) = ("larder-TK", 1);

    fn heap_bytes(&self) -> usize {
        /// Its place in the map, and its allocation's counts.
        const PER_LEADER: usize = 48;
        let seats = size_of_val(&self.seats[..]) + size_of_val(&self.heap[..]);
        self.cells.len() + seats + PER_LEADER * self.seat_of.len() + self.item_bytes
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        let Settings { k, width, depth, decay } = self.settings;
        let numbers = [k as u64, width as u64, depth as u64, self.luck.0].map(Field::Number);
        let seats = self.in_heap_order().flat_map(|seat| {
            [Field::Number(seat.count.into())]
                .into_iter()
                .chain(seat.item.as_deref().map(Field::Bytes))
        });
        let rest = [Field::Double(decay), Field::Bytes(&self.cells)];
        numbers.into_iter().chain(rest).chain(seats).try_for_each(out)
    }

    fn load(_version: u16, input: &mut dyn Fields) -> Result<Self, Damaged> {
        let (k, width) = (table::read_size(input, MAX_K)?, table::read_size(input, MAX_BYTES)?);
        let (depth, luck) = (table::read_size(input, MAX_DEPTH)?, Draws(input.number()?));
        let decay = Some(input.double()?).filter(|it| *it > 0.0 && *it <= 1.0).ok_or(BAD_SHAPE)?;
        let cells = table::read(input, table::len_of(&[width, depth, CELL], 0)?)?;
        let mut top = Self::without_seats(Settings { k, width, depth, decay }, cells, luck);
        for place in 0..k {
            let count = u32::try_from(input.number()?).or(Err(BAD_SHAPE))?;
            let item = (count > 0).then(|| input.bytes()).transpose()?;
            let is_in_order = place == 0 || top.seats[(place - 1) / 2].count <= count;
            if !is_in_order || item.as_ref().is_some_and(|item| top.contains(item)) {
                return Err(Damaged("its list is out of order, or repeats an item"));
            }
            top.push_seat(item.map(Arc::from), count);
        }
        Ok(top)
    }
}
