//! `$group` and `$count`.
//!
//! Groups live in a hash table until it reaches the memory limit. From then on the table is left
//! as it is, and the remaining rows are sorted by their keys on disk. Each group is then finished
//! in turn, from its state in the table if it has one. So no state is ever written out, and every
//! accumulator sees its rows in their order.

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;

use super::{Session, Stage, deferred};
use crate::accumulator::{Accumulator, State};
use crate::expression::{Expr, Scope};
use crate::limits::intermediate;
use crate::sort::Sorter;
use crate::{Builder, Context, Doc, OwnedValue, Result, Row, Rows, Value, doc, fail, key};

pub(super) struct Group {
    pub key: Expr,
    pub accumulators: Vec<Accumulator>,
}

/// One group's key and states.
pub(super) struct Tally {
    pub id: OwnedValue,
    states: Vec<State>,
}

impl Group {
    pub fn parse(spec: Doc, context: &Context) -> Result<Group> {
        let (mut key, mut accumulators) = (None, Vec::new());
        for (name, value) in spec.iter() {
            if name != "_id" {
                accumulators.push(Accumulator::parse(name, value, context)?);
                continue;
            }
            let fields = value.as_document().unwrap_or(Doc::EMPTY);
            if fields.iter().any(|(name, value)| {
                !name.starts_with('$') && (value.is_number() || value.as_bool().is_some())
            }) {
                fail!(17390, "$group does not support inclusion-style expressions");
            }
            if key.replace(Expr::parse(value, context)?).is_some() {
                fail!(15948, "a group's _id may only be specified once");
            }
        }
        let Some(key) = key else { fail!(15955, "a group specification must include an _id") };
        Ok(Group { key, accumulators })
    }

    pub fn start(&self, id: Value, context: &Context) -> Result<Tally> {
        let states = self.accumulators.iter().map(|accumulator| accumulator.start(id, context));
        Ok(Tally { id: id.or(Value::Null).to_owned(), states: states.collect::<Result<_>>()? })
    }

    /// Returns how many bytes the tally has grown by.
    #[inline]
    pub fn add(&self, tally: &mut Tally, scope: &Scope) -> Result<usize> {
        let mut grown = 0;
        for (accumulator, state) in self.accumulators.iter().zip(&mut tally.states) {
            grown += state.add(&accumulator.kind, accumulator.input.evaluate(scope)?, scope)?;
        }
        Ok(grown)
    }

    pub fn finish(&self, tally: Tally) -> Result<Row> {
        let mut out = Builder::new();
        out.push("_id", &tally.id);
        for (accumulator, state) in self.accumulators.iter().zip(tally.states) {
            out.push(&accumulator.name, &state.finish(&accumulator.kind));
        }
        intermediate(out.finish()).map(Row::from)
    }

    fn gather(self: Arc<Self>, input: Rows, context: Context) -> Result<Rows> {
        let (mut table, mut overflow) = (Table::default(), Sorter::new(&context, None));
        let (mut arena, mut key, mut bytes) = (Bump::new(), Vec::new(), 0);
        for (step, row) in input.enumerate() {
            context.poll(step)?;
            let row = row?;
            arena.reset();
            key.clear();
            let scope = Scope::new(row.document.as_doc(), &row.meta, &arena, &context);
            let id = self.key.evaluate(&scope)?;
            key::encode(id, context.collation(), &mut key);
            if bytes > context.memory_limit {
                context.spill_dir()?;
                overflow.push(&key, row)?;
                continue;
            }
            let position = match table.positions.get(key.as_slice()) {
                Some(&position) => position,
                None => {
                    bytes += key.len()
                        + id.size()
                        + size_of::<Tally>()
                        + self.accumulators.len() * size_of::<State>();
                    table.insert(&key, self.start(id, &context)?)
                }
            };
            if let Some(tally) = &mut table.tallies[position] {
                bytes += self.add(tally, &scope)?;
            }
        }

        let mut overflow = overflow.finish()?.peekable();
        let mut next = move || {
            let mut group = None;
            while let Some(entry) = overflow.next_if(|entry| match (entry, &group) {
                (Ok((key, _)), Some((current, _))) => key == current,
                _ => true,
            }) {
                let (key, row) = entry?;
                arena.reset();
                let scope = Scope::new(row.document.as_doc(), &row.meta, &arena, &context);
                let (_, tally) = match &mut group {
                    Some(group) => group,
                    None => {
                        let tally = table
                            .remove(&key)
                            .map_or_else(|| self.start(self.key.evaluate(&scope)?, &context), Ok)?;
                        group.insert((key, tally))
                    }
                };
                self.add(tally, &scope)?;
            }
            group
                .map(|group| group.1)
                .or_else(|| table.next())
                .map(|tally| self.finish(tally))
                .transpose()
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

impl Stage for Group {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let context = session.context.clone();
        Ok(deferred(move || self.gather(input, context)))
    }
}

/// Gives its groups back in the order they were first seen, so that results repeat.
#[derive(Default)]
struct Table {
    positions: HashMap<Box<[u8]>, usize>,
    tallies: std::collections::VecDeque<Option<Tally>>,
}

impl Table {
    fn insert(&mut self, key: &[u8], tally: Tally) -> usize {
        self.positions.insert(key.into(), self.tallies.len());
        self.tallies.push_back(Some(tally));
        self.tallies.len() - 1
    }

    fn remove(&mut self, key: &[u8]) -> Option<Tally> {
        self.tallies[*self.positions.get(key)?].take()
    }

    /// Positions are stale after this.
    fn next(&mut self) -> Option<Tally> {
        std::iter::from_fn(|| self.tallies.pop_front()).flatten().next()
    }
}

pub(super) struct Count(String);

impl Count {
    pub fn parse(spec: Value) -> Result<Count> {
        match spec {
            Value::String("") => fail!(40157, "the count field must be a non-empty string"),
            Value::String(name) if name.starts_with('$') => {
                fail!(40158, "the count field cannot be a $-prefixed path")
            }
            Value::String(name) if name.contains('\0') => {
                fail!(40159, "the count field cannot contain a null byte")
            }
            Value::String(name) if name.contains('.') => {
                fail!(40160, "the count field cannot contain '.'")
            }
            Value::String("_id") => fail!(9039800, "the count field cannot be '_id'"),
            Value::String(name) => Ok(Count(name.into())),
            _ => fail!(40156, "the count field must be a non-empty string"),
        }
    }
}

impl Stage for Count {
    fn run(self: Arc<Self>, mut input: Rows, _: &Session) -> Result<Rows> {
        Ok(deferred(move || {
            let count = input.try_fold(0, |count, row| row.map(|_| count + 1))?;
            let name = self.0.as_str();
            Ok(Box::new(
                (count > 0).then(|| Ok(doc! { name: Value::integer(count) }.into())).into_iter(),
            ))
        }))
    }
}
