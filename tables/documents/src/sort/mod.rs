//! Sorts. Each document gets one key of bytes, so that comparing two is a `memcmp`.

mod sorter;
mod spill;

use std::sync::Arc;

use smallvec::SmallVec;
pub(crate) use sorter::Sorter;
pub(crate) use spill::Spool;

use crate::expression::MetaField;
use crate::pipeline::deferred;
use crate::{
    Collation, Context, Doc, Document, Meta, Part, Path, Result, Rows, Value, code, compare, fail,
    key,
};

const MAX_KEYS: usize = 32;

#[derive(Clone)]
pub struct Sort(Arc<(Vec<SortKey>, Document, Context)>);

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub by: SortBy,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SortBy {
    Field(Path),
    TextScore,
    Distance,
    Random,
}

/// How far each key's path has been followed: the value reached, and the parts that are left.
type Cursors<'a> = SmallVec<[(Value<'a>, &'a [Part]); 4]>;

impl Sort {
    pub fn parse(spec: Doc, context: &Context) -> Result<Sort> {
        let mut keys = Vec::new();
        for (name, direction) in spec.iter() {
            if keys.len() == MAX_KEYS {
                fail!(13103, "too many compound keys");
            }
            let key = parse_key(name, direction)?;
            if matches!(key.by, SortBy::Field(_))
                && keys.iter().any(|other: &SortKey| other.by == key.by)
            {
                fail!(7472500, "$sort key must not contain duplicates, but '{name}' is repeated");
            }
            keys.push(key);
        }
        if keys.is_empty() {
            fail!(15976, "$sort stage must have at least one sort key");
        }
        Ok(Sort(Arc::new((keys, spec.to_owned(), context.clone()))))
    }

    pub fn keys(&self) -> &[SortKey] {
        &self.0.0
    }

    pub fn source(&self) -> Doc<'_> {
        self.0.1.as_doc()
    }

    /// Reads nothing until the first row is asked for. Rows with equal keys keep their order.
    pub fn run(&self, rows: Rows, limit: Option<u64>) -> Rows {
        let sort = self.clone();
        deferred(move || {
            let (mut sorter, mut key) = (Sorter::new(&sort.0.2, limit), Vec::new());
            for row in rows {
                let row = row?;
                key.clear();
                sort.key(row.document.as_doc(), &row.meta, &mut key)?;
                sorter.push(&key, row)?;
            }
            Ok(Box::new(sorter.finish()?.map(|entry| Ok(entry?.1))))
        })
    }

    /// Appends the least of the keys that an index in this order would hold for the document.
    pub fn key(&self, doc: Doc, meta: &Meta, out: &mut Vec<u8>) -> Result<()> {
        let cursors = self.keys().iter().map(|key| match &key.by {
            SortBy::Field(path) => (Value::Document(doc), path.parts()),
            SortBy::TextScore => (meta.text_score.into(), &[][..]),
            SortBy::Distance => (meta.distance.into(), &[][..]),
            SortBy::Random => (fastrand::f64().into(), &[][..]),
        });
        // A sort by `_id` alone takes an array whole. Only a group's key can be one.
        let is_by_id = matches!(self.keys(), [SortKey { by: SortBy::Field(path), .. }] if path.as_str() == "_id");
        self.least_key(cursors.collect(), is_by_id.into(), out)
    }

    /// A bit of `settled` marks a cursor on an array's element, which is not taken apart again.
    fn least_key(&self, mut cursors: Cursors, settled: u32, out: &mut Vec<u8>) -> Result<()> {
        let (mut array, mut on_array) = (None::<Doc>, 0_u32);
        for (index, cursor) in cursors.iter_mut().enumerate() {
            advance(cursor);
            let (Value::Array(found), 0) = (cursor.0, settled >> index & 1) else { continue };
            if array.replace(found).is_some_and(|other| !std::ptr::eq(other.bytes(), found.bytes()))
            {
                fail!(code::BAD_VALUE, "cannot sort with keys that are parallel arrays");
            }
            on_array |= 1 << index;
        }
        let Some(array) = array else {
            for (key, (value, _)) in self.keys().iter().zip(cursors) {
                let start = out.len();
                key::encode(value, self.0.2.collation(), out);
                if key.descending {
                    key::invert(&mut out[start..]);
                }
            }
            return Ok(());
        };
        let (mut least, mut candidate) = (Vec::new(), Vec::new());
        for item in array.values().chain(array.is_empty().then_some(Value::Undefined)) {
            let (mut cursors, mut settled) = (cursors.clone(), settled);
            for (index, cursor) in
                cursors.iter_mut().enumerate().filter(|cursor| on_array >> cursor.0 & 1 == 1)
            {
                settled |= u32::from(cursor.1.is_empty()) << index;
                cursor.0 = if cursor.1.is_empty() || item.as_document().is_some() {
                    item
                } else {
                    Value::Missing
                };
            }
            candidate.clear();
            self.least_key(cursors, settled, &mut candidate)?;
            if least.is_empty() || candidate < least {
                std::mem::swap(&mut least, &mut candidate);
            }
        }
        out.extend_from_slice(&least);
        Ok(())
    }
}

/// Follows a path to its end, or to an array that it does not pick an element of.
fn advance((value, parts): &mut (Value, &[Part])) {
    while let Some((part, rest)) = parts.split_first() {
        *value = match *value {
            Value::Document(doc) => doc.get(&part.name),
            Value::Array(array) => match part.index.and_then(|index| array.at(index).present()) {
                Some(item) => item,
                None => return,
            },
            _ => Value::Missing,
        };
        *parts = rest;
    }
}

fn parse_key(name: &str, direction: Value) -> Result<SortKey> {
    if let Value::Document(spec) = direction {
        let by = match spec.first() {
            Some(("$meta", _)) if spec.count() > 1 => fail!(
                code::FAILED_TO_PARSE,
                "Cannot have additional keys in a $meta sort specification"
            ),
            Some(("$meta", field)) => match MetaField::parse(field) {
                Ok(MetaField::TextScore) => SortBy::TextScore,
                Ok(MetaField::Distance) => SortBy::Distance,
                Ok(MetaField::Random) => SortBy::Random,
                _ => fail!(31138, "Illegal $meta sort: {spec}"),
            },
            _ => fail!(17312, "$meta is the only expression supported by $sort right now"),
        };
        return Ok(SortKey { by, descending: true });
    }
    match direction.as_number().map(|order| order.coerced_i64().unwrap_or(0)) {
        Some(order @ (1 | -1)) => {
            Ok(SortKey { by: SortBy::Field(Path::checked(name)?), descending: order < 0 })
        }
        Some(_) => {
            fail!(15975, "$sort key ordering must be 1 (for ascending) or -1 (for descending)")
        }
        None => fail!(15974, "Illegal key in $sort specification: {name}: {direction}"),
    }
}

/// The order of `$sortArray` and of `$push`'s `$sort`: by whole elements, or by their fields.
#[derive(Clone)]
pub(crate) struct ElementOrder(Arc<[(Path, bool)]>);

impl ElementOrder {
    pub fn parse(spec: Value) -> Result<ElementOrder> {
        let is_descending = |direction: Value, code| match direction.as_f64() {
            Some(order @ (1.0 | -1.0)) => Ok(order < 0.0),
            _ => fail!(code, "The sort element value must be either 1 or -1, not {direction}"),
        };
        let field = |(name, direction): (&str, Value)| {
            if name.split('.').any(str::is_empty) {
                fail!(2942505, "The sort field '{name}' is empty or has an empty part");
            }
            Ok((Path::new(name), is_descending(direction, 2942505)?))
        };
        Ok(ElementOrder(match spec {
            Value::Document(fields) if fields.is_empty() => {
                fail!(2942505, "The sort pattern is empty when it should be a set of fields.")
            }
            Value::Document(fields) => fields.iter().map(field).collect::<Result<_>>()?,
            _ => [(
                Path::default(),
                is_descending(spec, if spec.is_number() { 2942506 } else { 2942507 })?,
            )]
            .into(),
        }))
    }

    pub fn sort(&self, items: &mut [Value], collation: Option<&Collation>) {
        fn field<'v>(item: Value<'v>, path: &Path) -> Value<'v> {
            if path.parts().is_empty() {
                item
            } else {
                path.get(item.as_document().unwrap_or(Doc::EMPTY)).or(Value::Null)
            }
        }
        items.sort_by(|&a, &b| {
            let mut orders = self.0.iter().map(|(path, descending)| {
                let order = compare(field(a, path), field(b, path), collation);
                if *descending { order.reverse() } else { order }
            });
            orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        });
    }
}
