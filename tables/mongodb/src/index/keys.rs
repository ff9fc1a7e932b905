//! The entries that a document has in an index.

use documents::{Doc, Part, Result, Value, code, fail, geo, key};
use smallvec::SmallVec;

use super::{Column, ColumnKind, Index, SHAPES_MARK, wildcard_mark};

/// A compound index multiplies its text terms, cells and array elements.
const MAX_ENTRIES: usize = 1_000_000;

/// How far a column's path has been followed.
#[derive(Clone, Copy)]
struct Walk<'a> {
    value: Value<'a>,
    rest: &'a [Part],
    /// An array's element is a key as it is, even if it is an array too.
    is_done: bool,
}

type Walks<'a> = SmallVec<[Walk<'a>; 4]>;

struct Generator<'a, F> {
    index: &'a Index,
    /// For each column that does not hold a plain value, its encoded keys.
    derived: SmallVec<[Vec<Vec<u8>>; 1]>,
    key: &'a mut Vec<u8>,
    marks: u64,
    count: usize,
    emit: F,
}

impl Index {
    /// Calls `emit` with each key, some perhaps twice. Returns the marks that the document sets.
    pub fn entries(&self, doc: Doc, buffer: &mut Vec<u8>, emit: impl FnMut(&[u8])) -> Result<u64> {
        if let Some(condition) = &self.partial
            && !condition.matches(doc)?
        {
            return Ok(0);
        }
        buffer.clear();
        let mut generator = Generator {
            index: self,
            derived: SmallVec::new(),
            key: buffer,
            marks: 0,
            count: 0,
            emit,
        };
        if generator.derive(doc)? {
            let start = |column| Walk::start(column, doc);
            generator.expand(self.columns.iter().map(start).collect())?;
        }
        Ok(generator.marks)
    }
}

impl<'a> Walk<'a> {
    fn start(column: &'a Column, doc: Doc<'a>) -> Self {
        if column.kind.is_derived() {
            return Self::done(Value::Missing);
        }
        Self { value: doc.into(), rest: column.path.parts(), is_done: false }
    }

    fn done(value: Value<'a>) -> Self {
        Self { value, rest: &[], is_done: true }
    }

    /// Goes on to the path's end, or to an array that must be expanded. Sets `met_array`.
    fn advance(&mut self, met_array: &mut bool) -> Result<Option<Doc<'a>>> {
        while !self.is_done {
            let next = match (self.value, self.rest.first()) {
                (Value::Array(array), part) => {
                    *met_array = true;
                    let position =
                        part.and_then(|part| Some((part, array.at(part.index?).present()?)));
                    let Some((part, element)) = position else { return Ok(Some(array)) };
                    if array.values().filter_map(Value::as_document).any(|it| it.has(&part.name)) {
                        fail!(
                            16746,
                            "cannot index {}, which is both a position in an array and a field of its elements",
                            part.name
                        );
                    }
                    element
                }
                (value, None) => {
                    *self = Self::done(value);
                    break;
                }
                (Value::Document(fields), Some(part)) => fields.get(&part.name),
                (_, Some(_)) => Value::Missing,
            };
            (self.value, self.rest) = (next, &self.rest[1..]);
        }
        Ok(None)
    }

    /// Goes on from one element of the array that it stopped at. An empty array has a missing one.
    fn enter(&mut self, element: Value<'a>) {
        *self = match element {
            _ if self.rest.is_empty() => Self::done(element.or(Value::Undefined)),
            Value::Document(_) => Self { value: element, ..*self },
            _ => Self::done(Value::Missing),
        };
    }
}

impl<F: FnMut(&[u8])> Generator<'_, F> {
    /// Works out the terms, cells or paths. Returns whether the document is in the index at all.
    fn derive(&mut self, doc: Doc) -> Result<bool> {
        let mut has_any = false;
        for column in self.index.columns.iter().filter(|column| column.kind.is_derived()) {
            let mut keys = self.derived_keys(column, doc)?;
            has_any |= !keys.is_empty();
            if keys.is_empty() {
                keys.push(key::of(Value::Null, None));
            }
            self.derived.push(keys);
        }
        Ok(has_any || self.derived.is_empty())
    }

    fn derived_keys(&mut self, column: &Column, doc: Doc) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        match &column.kind {
            ColumnKind::Ordered | ColumnKind::Hashed => {}
            ColumnKind::Text(text) => {
                keys.extend(text.terms(doc)?.iter().map(|(term, _)| key::of(term.into(), None)));
            }
            ColumnKind::Wildcard(coverage) => coverage.leaves(doc, &mut |path, value, in_array| {
                let mut key = key::of(path.into(), None);
                column.encode(value, self.index.collation.as_ref(), &mut key);
                keys.push(key);
                self.marks |= if in_array { wildcard_mark(path) } else { 0 };
            }),
            ColumnKind::Geo(grid) => {
                let mut values = Vec::new();
                whole_values(doc.into(), column.path.parts(), &mut values);
                for value in values {
                    for rect in geo::stored_bounds(value, grid.is_spherical)? {
                        if !grid.holds(&rect) {
                            fail!(
                                13027,
                                "{value} is outside the index's bounds of {} to {}",
                                grid.min,
                                grid.max
                            );
                        }
                        self.marks |= if rect.min == rect.max { 0 } else { SHAPES_MARK };
                        keys.extend(grid.cells(&rect).map(|cell| key::of(cell.into(), None)));
                    }
                }
            }
        }
        Ok(keys)
    }

    /// Columns may pass through one array together, so that `a.x` and `a.y` stay paired.
    fn expand(&mut self, mut walks: Walks) -> Result<()> {
        let mut shared: Option<(Doc, &Column)> = None;
        for (place, (walk, column)) in walks.iter_mut().zip(&self.index.columns).enumerate() {
            let mut met_array = false;
            let array = walk.advance(&mut met_array)?;
            self.marks |= u64::from(met_array) << place;
            match (array, shared) {
                (None, _) => {}
                (Some(array), None) => shared = Some((array, column)),
                (Some(array), Some((first, _))) if std::ptr::eq(array.bytes(), first.bytes()) => {}
                (Some(_), Some((_, first))) => fail!(
                    code::CANNOT_INDEX_PARALLEL_ARRAYS,
                    "cannot index parallel arrays [{}] [{}]",
                    column.path.as_str(),
                    first.path.as_str()
                ),
            }
        }
        let Some((array, column)) = shared else {
            let is_absent = self.derived.is_empty() && walks.iter().all(|it| it.value.is_missing());
            return if self.index.is_sparse && is_absent {
                Ok(())
            } else {
                self.combine(&walks, 0, 0)
            };
        };
        self.check_array_allowed(column)?;
        for element in array.values().chain(array.is_empty().then_some(Value::Missing)) {
            let mut inner = walks.clone();
            inner.iter_mut().filter(|walk| !walk.is_done).for_each(|walk| walk.enter(element));
            self.expand(inner)?;
        }
        Ok(())
    }

    fn check_array_allowed(&self, column: &Column) -> Result<()> {
        let path = column.path.as_str();
        for other in &self.index.columns {
            match other.kind {
                ColumnKind::Hashed => {
                    fail!(16766, "a hashed index cannot hold an array, as at {path}")
                }
                ColumnKind::Wildcard(_) => {
                    fail!(7246301, "a compound wildcard index cannot hold an array at {path}");
                }
                ColumnKind::Text(_) => {
                    fail!(
                        code::CANNOT_BUILD_INDEX_KEYS,
                        "a compound text index cannot hold an array at {path}"
                    );
                }
                ColumnKind::Ordered | ColumnKind::Geo(_) => {}
            }
        }
        Ok(())
    }

    /// Emits every key that begins as `self.key` does, and goes on from column `place`.
    fn combine(&mut self, walks: &[Walk], place: usize, derived: usize) -> Result<()> {
        let Some(column) = self.index.columns.get(place) else {
            self.count += 1;
            if self.count > MAX_ENTRIES {
                fail!(
                    code::CANNOT_BUILD_INDEX_KEYS,
                    "a document can have at most {MAX_ENTRIES} keys in the index {}",
                    self.index.name
                );
            }
            (self.emit)(self.key);
            return Ok(());
        };
        let length = self.key.len();
        if column.kind.is_derived() {
            for number in 0..self.derived[derived].len() {
                self.key.extend_from_slice(&self.derived[derived][number]);
                self.combine(walks, place + 1, derived + 1)?;
                self.key.truncate(length);
            }
        } else {
            column.encode(walks[place].value, self.index.collation.as_ref(), self.key);
            self.combine(walks, place + 1, derived)?;
            self.key.truncate(length);
        }
        Ok(())
    }
}

/// The values at a path, through arrays on the way but not at its end, where one may be a point.
fn whole_values<'a>(value: Value<'a>, path: &[Part], found: &mut Vec<Value<'a>>) {
    match (value, path) {
        (_, []) if !value.is_nullish() => found.push(value),
        (Value::Document(fields), [part, rest @ ..]) => {
            whole_values(fields.get(&part.name), rest, found)
        }
        (Value::Array(array), [part, rest @ ..]) => {
            if let Some(position) = part.index {
                whole_values(array.at(position), rest, found);
            }
            let documents = array.values().filter(|it| it.as_document().is_some());
            documents.for_each(|element| whole_values(element, path, found));
        }
        _ => {}
    }
}
