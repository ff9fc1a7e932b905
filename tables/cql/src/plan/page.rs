//! One page of a SELECT's result: groups, limits, and where the next page starts.

use store::{Direction, KeyBuf};

use super::aggregates::Accumulator;
use super::expr::{Expr, Scope};
use super::select::{Grouping, Select};
use crate::data::keys::{self, Partition, ROWS};
use crate::data::read::{Flow, Position, View};
use crate::error::{Error, Result, require};
use crate::protocol::request::Parameters;
use crate::protocol::response::Rows;
use crate::protocol::wire::{Reader, Writer};
use crate::types::{json, number};

/// A page ends early once it has this many bytes, which the protocol allows.
const PAGE_BYTES: usize = 4 << 20;
/// The largest frame that the protocol allows, for a client that does not page.
const MAX_RESULT_BYTES: usize = 256 << 20;
const STATE_FORMAT: u8 = 1;

/// The server keeps nothing between pages: the client hands this back.
pub struct PagingState {
    pub position: Position,
    /// Rows returned so far: in all, and from the position's partition.
    returned: u64,
    from_partition: u64,
}

impl PagingState {
    fn encode(&self) -> Vec<u8> {
        let mut out = vec![STATE_FORMAT];
        out.vint(self.returned);
        out.vint(self.from_partition);
        out.extend_from_slice(&self.position.partition.key(&self.position.sort_key));
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let mut reader = Reader(bytes.strip_prefix(&[STATE_FORMAT])?);
            let mut count = || reader.vint().ok().filter(|&count| count < 1 << 62);
            let (returned, from_partition) = (count()?, count()?);
            let (partition, sort_key) = Partition::split(reader.0).ok()?;
            let position = Position { partition, sort_key: sort_key.into() };
            (reader.0.len() <= store::MAX_KEY_BYTES).then_some(Self {
                position,
                returned,
                from_partition,
            })
        };
        read().ok_or_else(|| Error::Protocol("Invalid value for the paging state".into()))
    }
}

pub struct Page<'a> {
    select: &'a Select,
    scope: Scope<'a>,
    out: &'a mut Vec<u8>,
    header: Rows,
    start: usize,
    rows: usize,
    size: Option<usize>,
    limit: u64,
    per_partition_limit: u64,
    returned: u64,
    partition: Option<Partition>,
    from_partition: u64,
    group: Option<Group>,
    /// For each row, what it is sorted by and where it starts in `out`.
    unsorted: Vec<(KeyBuf, usize)>,
    next: Option<PagingState>,
}

struct Group {
    /// What the sort keys of its rows start with.
    prefix: KeyBuf,
    last_row: KeyBuf,
    order: KeyBuf,
    accumulators: Vec<Accumulator>,
}

impl<'a> Page<'a> {
    pub fn begin(
        select: &'a Select,
        scope: Scope<'a>,
        parameters: &Parameters,
        state: Option<&PagingState>,
        out: &'a mut Vec<u8>,
    ) -> Result<Self> {
        let limit = limit(select.limit.as_ref(), &scope)?;
        let per_partition_limit = self::limit(select.per_partition_limit.as_ref(), &scope)?;
        let mut size = parameters.page_size.map(|rows| rows as usize);
        if !select.merge_order.is_empty() {
            require!(
                size.take().is_none_or(|size| limit <= size as u64),
                "Cannot page queries with both ORDER BY and a IN restriction on the partition key; you must \
                 either remove the ORDER BY or the IN and sort client side, or disable paging for this query"
            );
        }
        Ok(Self {
            select,
            scope,
            header: Rows::begin(&select.metadata, parameters.skip_metadata, out),
            start: out.len(),
            out,
            rows: 0,
            size,
            limit,
            per_partition_limit: if select.distinct { 1 } else { per_partition_limit },
            returned: state.map_or(0, |state| state.returned),
            partition: state.map(|state| state.position.partition.clone()),
            from_partition: state.map_or(0, |state| state.from_partition),
            group: None,
            unsorted: Vec::new(),
            next: None,
        })
    }

    pub fn add(&mut self, row: &View) -> Result<Flow> {
        let is_new_partition = self.partition.as_ref() != Some(row.partition);
        if let Grouping::By(_) = self.select.grouping
            && let Some(group) = self
                .group
                .take_if(|group| is_new_partition || !row.sort_key.starts_with(&group.prefix))
            && self.close(group)? == Flow::Stop
        {
            return Ok(Flow::Stop);
        }
        if is_new_partition {
            (self.partition, self.from_partition) = (Some(row.partition.clone()), 0);
        }
        if self.from_partition >= self.per_partition_limit {
            return Ok(Flow::NextPartition);
        }
        let scope = self.scope.with_row(row);
        if self.select.grouping == Grouping::None {
            return self.write(&scope, row.sort_key, self.order_of(row));
        }
        let mut group = self.group.take().unwrap_or_else(|| self.open(Some(row)));
        group.last_row = row.sort_key.into();
        for (aggregate, state) in self.select.aggregates.iter().zip(&mut group.accumulators) {
            aggregate.add(state, &scope)?;
        }
        self.group = Some(group);
        Ok(if self.select.distinct { Flow::NextPartition } else { Flow::NextRow })
    }

    fn open(&self, first: Option<&View>) -> Group {
        let (mut prefix, mut order) = (KeyBuf::from(&[ROWS][..]), KeyBuf::new());
        if let (Grouping::By(columns), Some(first)) = (self.select.grouping, first) {
            let values = first.row.clustering;
            prefix = keys::sort_key(&self.select.table, &values[..columns.min(values.len())]);
            order = self.order_of(first);
        }
        let accumulators = vec![Accumulator::default(); self.select.aggregates.len()];
        Group { prefix, last_row: KeyBuf::new(), order, accumulators }
    }

    fn close(&mut self, group: Group) -> Result<Flow> {
        let states = self.select.aggregates.iter().zip(group.accumulators);
        let results =
            states.map(|(aggregate, state)| aggregate.result(state)).collect::<Result<Vec<_>>>()?;
        self.write(&Scope { aggregates: &results, ..self.scope }, &group.last_row, group.order)
    }

    #[inline]
    fn order_of(&self, row: &View) -> KeyBuf {
        let mut key = KeyBuf::new();
        for column in &self.select.merge_order {
            keys::append(column, &row.value(column).unwrap_or_default(), &mut key);
        }
        key
    }

    /// Appends a row of the result. `sort_key` is of the last stored row that went into it.
    fn write(&mut self, scope: &Scope, sort_key: &[u8], order: KeyBuf) -> Result<Flow> {
        let (selectors, must_sort) = (&self.select.selectors, !self.select.merge_order.is_empty());
        if must_sort {
            self.unsorted.push((order, self.out.len()));
        }
        if self.select.json {
            let values = selectors
                .iter()
                .map(|selector| selector.expr.eval(scope))
                .collect::<Result<Vec<_>>>()?;
            let fields =
                selectors.iter().zip(&values).map(|(s, value)| (&*s.name, &s.ty, value.as_deref()));
            self.put(Some(json::object(fields).as_bytes()))?;
        } else {
            selectors
                .iter()
                .try_for_each(|selector| self.put(selector.expr.eval(scope)?.as_deref()))?;
        }
        self.rows += 1;
        self.returned += 1;
        self.from_partition += 1;
        if self.returned >= self.limit && !must_sort {
            return Ok(Flow::Stop);
        }
        if self
            .size
            .is_some_and(|size| self.rows >= size || self.out.len() - self.start >= PAGE_BYTES)
        {
            self.next = self.partition.clone().map(|partition| PagingState {
                position: Position { partition, sort_key: sort_key.into() },
                returned: self.returned,
                from_partition: self.from_partition,
            });
            return Ok(Flow::Stop);
        }
        // Only a partition's first rows can be among the first of all.
        let is_done = self.from_partition >= self.per_partition_limit.min(self.limit);
        Ok(if is_done { Flow::NextPartition } else { Flow::NextRow })
    }

    #[inline]
    fn put(&mut self, value: Option<&[u8]>) -> Result<()> {
        self.out.bytes(value);
        let len = self.out.len() - self.start;
        require!(
            len <= MAX_RESULT_BYTES,
            "The result is over {MAX_RESULT_BYTES} bytes: read it in pages"
        );
        Ok(())
    }

    /// Gives the number of rows in the page.
    pub fn finish(mut self) -> Result<usize> {
        let is_total = self.select.grouping == Grouping::Everything;
        if let Some(group) = self.group.take().or_else(|| is_total.then(|| self.open(None))) {
            self.close(group)?;
            self.next = None;
        }
        if !self.unsorted.is_empty() {
            self.sort();
        }
        self.header.finish(self.rows, self.next.map(|state| state.encode()).as_deref(), self.out);
        Ok(self.rows)
    }

    fn sort(&mut self) {
        let ends = self.unsorted.iter().skip(1).map(|(_, start)| *start).chain([self.out.len()]);
        let mut rows: Vec<_> = self
            .unsorted
            .iter()
            .zip(ends)
            .map(|((key, start), end)| (key, &self.out[*start..end]))
            .collect();
        match self.select.direction {
            Direction::Forward => rows.sort_by(|a, b| a.0.cmp(b.0)),
            Direction::Backward => rows.sort_by(|a, b| b.0.cmp(a.0)),
        }
        rows.truncate(self.limit.try_into().unwrap_or(usize::MAX));
        self.rows = rows.len();
        let sorted: Vec<u8> = rows.into_iter().flat_map(|(_, bytes)| bytes).copied().collect();
        self.out.truncate(self.start);
        self.out.extend(sorted);
    }
}

fn limit(limit: Option<&Expr>, scope: &Scope) -> Result<u64> {
    let Some(limit) = limit.filter(|limit| !limit.is_unset(scope)) else { return Ok(u64::MAX) };
    let limit = number::integer(&limit.required(scope, "of", "limit")?);
    require!(limit > 0, "LIMIT must be strictly positive");
    Ok(limit as u64)
}
