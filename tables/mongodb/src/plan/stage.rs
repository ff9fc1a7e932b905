//! The stages of a plan as `explain` shows them, and the counts of what they did.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use documents::{Builder, Doc, Document, Rows, Value};
use store::key::Direction;

use super::scan::Scan;

#[derive(Clone, Copy)]
pub enum Count {
    Returned,
    Keys,
    Documents,
    Seeks,
}

/// Counts a stage's work, if it is being explained.
#[derive(Clone, Default)]
pub struct Meter(Option<Arc<[AtomicI64; 4]>>);

impl Meter {
    pub fn new(is_on: bool) -> Self {
        Self(is_on.then(Arc::default))
    }

    #[inline]
    pub fn count(&self, what: Count) {
        if let Some(counts) = &self.0 {
            counts[what as usize].fetch_add(1, Relaxed);
        }
    }

    fn read(&self, what: Count) -> i64 {
        self.0.as_ref().map_or(0, |counts| counts[what as usize].load(Relaxed))
    }
}

pub struct Explanation {
    pub winner: Stage,
    pub rejected: Vec<Stage>,
}

impl Default for Explanation {
    fn default() -> Self {
        Self {
            winner: Stage::new("EOF", Document::default(), &Meter::default()),
            rejected: Vec::new(),
        }
    }
}

impl Explanation {
    /// Puts a stage on top of the winning plan. It returns no documents, as a count or a write
    /// does.
    pub fn end_with(mut self, name: &'static str) -> Self {
        self.winner = Stage::new(name, Document::default(), &Meter::default()).over([self.winner]);
        self
    }

    /// Puts a stage that yields `rows` on top of the winning plan.
    pub fn add_stage(&mut self, name: &'static str, details: Document, rows: Rows) -> Rows {
        let meter = Meter::new(true);
        let input = std::mem::replace(&mut self.winner, Stage::new(name, details, &meter));
        self.winner.inputs.push(input);
        Box::new(rows.inspect(move |_| meter.count(Count::Returned)))
    }
}

pub struct Stage {
    name: &'static str,
    details: Document,
    meter: Meter,
    /// Its meter is that of the fetch above it, which reads each row that it returns.
    is_feeding: bool,
    inputs: Vec<Stage>,
}

impl Stage {
    pub fn new(name: &'static str, details: Document, meter: &Meter) -> Self {
        Self { name, details, meter: meter.clone(), is_feeding: false, inputs: Vec::new() }
    }

    pub fn feeding(name: &'static str, fetch: &Meter) -> Self {
        Self { is_feeding: true, ..Self::new(name, Document::default(), fetch) }
    }

    pub fn over(self, inputs: impl IntoIterator<Item = Stage>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    pub fn of_scan(scan: &Scan, name: &'static str) -> Self {
        let index = scan.source.index;
        let is_backward = scan.direction == Direction::Backward;
        let mut details = Builder::new();
        details.push("keyPattern", index.key_pattern()).push("indexName", &index.name);
        details.push("collation", index.spec().get("collation"));
        details.push("isMultiKey", scan.can_repeat()).push("isUnique", index.is_unique);
        details.push("isSparse", index.is_sparse).push("isPartial", index.partial.is_some());
        details.push("direction", direction_name(scan.direction));
        details.document("indexBounds", |out| {
            for part in scan.parts.iter().filter(|part| part.path != "$_path") {
                let is_reversed = part.is_descending != is_backward;
                let mut shown: Vec<_> =
                    part.bounds.intervals().iter().map(|it| it.describe(is_reversed)).collect();
                if is_reversed {
                    shown.reverse();
                }
                out.array(&part.path, |out| out.extend(&shown));
            }
        });
        Self::new(
            if index.name.is_empty() { "CLUSTERED_IXSCAN" } else { name },
            details.finish(),
            &scan.meter,
        )
    }

    pub fn returned(&self) -> i64 {
        self.meter.read(if self.is_feeding { Count::Documents } else { Count::Returned })
    }

    pub fn total(&self, what: Count) -> i64 {
        let own = if self.is_feeding { 0 } else { self.meter.read(what) };
        own + self.inputs.iter().map(|input| input.total(what)).sum::<i64>()
    }

    pub fn write(&self, with_counts: bool, out: &mut Builder) {
        out.push("stage", self.name).extend(self.details.as_doc());
        if with_counts {
            let count = |what| Value::integer(self.meter.read(what));
            out.push("nReturned", Value::integer(self.returned()));
            if self.details.as_doc().has("indexBounds") {
                out.push("keysExamined", count(Count::Keys)).push("seeks", count(Count::Seeks));
            } else if matches!(self.name, "FETCH" | "COLLSCAN") {
                out.push("docsExamined", count(Count::Documents));
            }
            let taken = match self.name {
                "UPDATE" => Some("nMatched"),
                "DELETE" => Some("nWouldDelete"),
                _ => None,
            };
            if let Some((name, input)) = taken.zip(self.inputs.first()) {
                out.push(name, Value::integer(input.returned()));
            }
        }
        match self.inputs.as_slice() {
            [] => {}
            [input] => out.document("inputStage", |out| input.write(with_counts, out)),
            inputs => out.array("inputStages", |out| {
                inputs.iter().for_each(|input| out.document(|out| input.write(with_counts, out)));
            }),
        }
    }
}

pub fn direction_name(direction: Direction) -> &'static str {
    if direction == Direction::Forward { "forward" } else { "backward" }
}

/// A stage's filter is shown only if it has one.
pub fn shown_filter(filter: Doc) -> Option<Doc> {
    (!filter.is_empty()).then_some(filter)
}
