//! A Count-Min sketch: an item adds to one counter in each row, and the least is its estimate.

use std::io;

use collections::module::{Damaged, Field, Fields, Module, Sink};

use crate::draws::Draws;
use crate::table::{self, MAX_BYTES, MAX_DEPTH, TooLarge};

const CELL: usize = size_of::<u32>();

#[derive(Clone)]
pub struct CountMin {
    width: usize,
    depth: usize,
    total: u64,
    cells: Vec<u8>,
}

/// A counter would leave its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

impl CountMin {
    /// Both are at least one.
    pub fn new(width: usize, depth: usize) -> Result<Self, TooLarge> {
        if depth > MAX_DEPTH {
            return Err(TooLarge);
        }
        let cells = table::zeroed(table::len_of(&[width, depth, CELL], 0)?)?;
        Ok(Self { width, depth, total: 0, cells })
    }

    /// The width and depth at which an estimate is over by more than `error` times the total with
    /// at most this `probability`. Both lie between zero and one.
    pub fn dimensions(error: f64, probability: f64) -> (usize, usize) {
        (libm::ceil(2.0 / error) as usize, libm::ceil(-libm::log2(probability)).max(1.0) as usize)
    }

    /// Gives the new estimate. Counters stop at their maximum, so none ever falls.
    pub fn add(&mut self, item: &[u8], increment: u64) -> Result<u32, Overflow> {
        let (cells, mut least) = (self.cells.as_chunks_mut().0, u64::MAX);
        for at in Draws::of(item).cells(self.width, self.depth) {
            let sum = increment.saturating_add(u32::from_le_bytes(cells[at]).into());
            cells[at] = u32::try_from(sum).unwrap_or(u32::MAX).to_le_bytes();
            least = least.min(sum);
        }
        self.total = self.total.saturating_add(increment);
        u32::try_from(least).or(Err(Overflow))
    }

    pub fn estimate(&self, item: &[u8]) -> u32 {
        let cells = Draws::of(item).cells(self.width, self.depth);
        cells.map(|at| self.cell(at)).min().unwrap_or(0)
    }

    /// Sets every counter to the weighted sum of the sources', which all have this one's dimensions.
    pub fn assign_sum(&mut self, sources: &[(&Self, i64)]) -> Result<(), Overflow> {
        let sum = |term: &dyn Fn(&Self) -> u64| {
            sources.iter().try_fold(0i128, |sum, &(source, weight)| {
                sum.checked_add(i128::from(term(source)) * i128::from(weight))
            })
        };
        self.total = sum(&Self::total).and_then(|sum| sum.try_into().ok()).ok_or(Overflow)?;
        for (at, cell) in self.cells.as_chunks_mut().0.iter_mut().enumerate() {
            let sum = sum(&|source| source.cell(at).into());
            *cell = sum.and_then(|sum| u32::try_from(sum).ok()).ok_or(Overflow)?.to_le_bytes();
        }
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The sum of all increments.
    pub fn total(&self) -> u64 {
        self.total
    }

    #[inline]
    fn cell(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.cells.as_chunks().0[at])
    }
}

impl Module for CountMin {
    const TYPE_NAME: &'static str = "CMSk-TYPE";
    const SAVED_AS: (&'static str, u16) = ("larder-CM", 1);

    fn heap_bytes(&self) -> usize {
        self.cells.len()
    }

    fn prefetch(&self, item: &[u8], _stage: u8) -> bool {
        let cells = Draws::of(item).cells(self.width, self.depth).take(8);
        cells.for_each(|at| collections::prefetch(self.cells.as_ptr().wrapping_add(at * CELL)));
        false
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        let numbers = [self.width as u64, self.depth as u64, self.total].map(Field::Number);
        numbers.into_iter().chain([Field::Bytes(&self.cells)]).try_for_each(out)
    }

    fn load(_version: u16, input: &mut dyn Fields) -> Result<Self, Damaged> {
        let width = table::read_size(input, MAX_BYTES)?;
        let (depth, total) = (table::read_size(input, MAX_DEPTH)?, input.number()?);
        let cells = table::read(input, table::len_of(&[width, depth, CELL], 0)?)?;
        Ok(Self { width, depth, total, cells })
    }
}
