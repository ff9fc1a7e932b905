//! A stable external merge sort of keyed rows, which keeps only what a limit can use.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::spill::{Entry, Run, Spill, memory};
use crate::{Context, Result, Row};

pub(crate) type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

pub(crate) struct Sorter {
    context: Context,
    limit: usize,
    entries: Vec<Entry>,
    bytes: usize,
    /// With a limit, no key from this one on can be in the result.
    cutoff: Option<Vec<u8>>,
    spill: Spill,
    runs: Vec<Run>,
    seen: usize,
}

impl Sorter {
    pub fn new(context: &Context, limit: Option<u64>) -> Sorter {
        Sorter {
            context: context.clone(),
            limit: limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX)),
            entries: Vec::new(),
            bytes: 0,
            cutoff: None,
            spill: Spill::default(),
            runs: Vec::new(),
            seen: 0,
        }
    }

    pub fn push(&mut self, key: &[u8], row: Row) -> Result<()> {
        self.seen += 1;
        self.context.poll(self.seen)?;
        if self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff) {
            return Ok(());
        }
        let entry = (key.to_vec(), row);
        self.bytes += memory(&entry);
        self.entries.push(entry);
        let is_full = self.bytes > self.context.memory_limit;
        if is_full || self.entries.len() / 2 >= self.limit {
            self.sort_and_trim();
        }
        // Trimming must free a good part, or each further row would sort them all again.
        if is_full && self.bytes > self.context.memory_limit / 8 * 7 {
            self.runs.push(self.spill.write(self.entries.drain(..), &self.context)?);
            self.bytes = 0;
        }
        Ok(())
    }

    fn sort_and_trim(&mut self) {
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        if self.entries.len() > self.limit {
            self.bytes -=
                self.entries.drain(self.limit..).map(|entry| memory(&entry)).sum::<usize>();
            self.cutoff = self.entries.last().map(|entry| entry.0.clone());
        }
    }

    pub fn finish(mut self) -> Result<Entries> {
        self.sort_and_trim();
        let in_memory: Entries = Box::new(self.entries.into_iter().map(Ok));
        if self.runs.is_empty() {
            return Ok(in_memory);
        }
        let runs = self.runs.iter().map(|run| Box::new(run.read()) as Entries);
        let sources: Vec<_> =
            runs.chain([in_memory]).map(|source| (source, Row::default())).collect();
        let mut merge = Merge { sources, heads: BinaryHeap::new() };
        (0..merge.sources.len()).try_for_each(|source| merge.advance(source))?;
        Ok(Box::new(merge.take(self.limit)))
    }
}

struct Merge {
    /// Each with its next row, whose key is in the heap.
    sources: Vec<(Entries, Row)>,
    /// Among equal keys the earlier run wins, which keeps the sort stable.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Merge {
    fn advance(&mut self, source: usize) -> Result<()> {
        if let Some((key, row)) = self.sources[source].0.next().transpose()? {
            self.sources[source].1 = row;
            self.heads.push(Reverse((key, source)));
        }
        Ok(())
    }
}

impl Iterator for Merge {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        let Reverse((key, source)) = self.heads.pop()?;
        let row = std::mem::take(&mut self.sources[source].1);
        Some(self.advance(source).map(|()| (key, row)))
    }
}
