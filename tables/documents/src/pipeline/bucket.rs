//! The stages that group by ranges or by frequency.

use std::sync::Arc;

use bumpalo::Bump;

use super::group::Group;
use super::{Session, Stage, deferred};
use crate::accumulator::Accumulator;
use crate::expression::{Expr, Scope};
use crate::sort::Sorter;
use crate::{
    Builder, Context, Doc, OwnedValue, Result, Rows, Value, code, compare, doc, fail, key,
};

fn is_computed(spec: Value) -> bool {
    let name = spec.as_document().and_then(Doc::first).map(|first| first.0);
    name.or(spec.as_str()).is_some_and(|name| name.starts_with('$'))
}

/// The fields of `output`, or else a count.
fn outputs(output: Option<Doc>, context: &Context) -> Result<Vec<Accumulator>> {
    let count = doc! { "count": &doc! { "$sum": 1 } };
    let fields = output.unwrap_or(count.as_doc()).iter().map(|(name, spec)| match name {
        "_id" => fail!(15948, "a group's _id may only be specified once"),
        _ => Accumulator::parse(name, spec, context),
    });
    fields.collect()
}

pub(super) fn by_count(spec: Value, context: &Context) -> Result<Group> {
    match spec {
        _ if is_computed(spec) => {
            Ok(Group { key: Expr::parse(spec, context)?, accumulators: outputs(None, context)? })
        }
        Value::Document(_) => fail!(
            40147,
            "the sortByCount field must be defined as a $-prefixed path or an expression inside an object"
        ),
        Value::String(_) => fail!(
            40148,
            "the sortByCount field must be defined as a $-prefixed path or an expression inside an object"
        ),
        _ => fail!(40149, "the sortByCount field must be specified as a string or as an object"),
    }
}

fn constant(spec: Value, code: i32, context: &Context) -> Result<OwnedValue> {
    match Expr::parse(spec, context)?.constant() {
        Some(value) => Ok(value.to_owned()),
        None => fail!(
            code,
            "The $bucket 'boundaries' and 'default' must be constant values, but found {spec}"
        ),
    }
}

pub(super) fn by_boundaries(spec: Doc, context: &Context) -> Result<Group> {
    let (mut group_by, mut boundaries, mut default, mut output) = (None, None, None, None);
    for (name, value) in spec.iter() {
        match (name, value) {
            ("groupBy", _) if is_computed(value) => group_by = Some(value),
            ("groupBy", _) => fail!(
                40202,
                "The $bucket 'groupBy' field must be defined as a $-prefixed path or an expression, but found: {value}"
            ),
            ("boundaries", Value::Array(items)) => {
                boundaries = Some(parse_boundaries(items, context)?)
            }
            ("boundaries", _) => fail!(
                40200,
                "The $bucket 'boundaries' field must be an array, but found type: {}",
                value.type_name()
            ),
            ("default", _) => default = Some(constant(value, 40195, context)?),
            ("output", Value::Document(fields)) => output = Some(fields),
            ("output", _) => fail!(
                40196,
                "The $bucket 'output' field must be an object, but found type: {}",
                value.type_name()
            ),
            _ => fail!(40197, "Unrecognized option to $bucket: {name}."),
        }
    }
    let (Some(group_by), Some(boundaries)) = (group_by, boundaries) else {
        fail!(40198, "$bucket requires 'groupBy' and 'boundaries' to be specified.");
    };
    let is_reached = |value: &OwnedValue, bound: &OwnedValue| {
        compare(value.get(), bound.get(), context.collation()).is_ge()
    };
    if default.as_ref().is_some_and(|default| {
        is_reached(default, &boundaries[0])
            && !is_reached(default, &boundaries[boundaries.len() - 1])
    }) {
        fail!(
            40199,
            "The $bucket 'default' field must be less than the lowest boundary or greater than or equal to the highest boundary."
        );
    }
    let key =
        Expr::Bucket(Box::new(Expr::parse(group_by, context)?), boundaries, default.map(Box::new));
    Ok(Group { key, accumulators: outputs(output, context)? })
}

fn parse_boundaries(items: Doc, context: &Context) -> Result<Vec<OwnedValue>> {
    let boundaries =
        items.values().map(|item| constant(item, 40191, context)).collect::<Result<Vec<_>>>()?;
    if boundaries.len() < 2 {
        fail!(
            40192,
            "The $bucket 'boundaries' field must have at least 2 values, but found {}",
            boundaries.len()
        );
    }
    for pair in boundaries.windows(2) {
        let (lower, upper) = (pair[0].get(), pair[1].get());
        if lower.rank() != upper.rank() {
            fail!(
                40193,
                "All values in the the 'boundaries' option to $bucket must have the same type. Found {lower} and {upper}."
            );
        }
        if compare(lower, upper, context.collation()).is_ge() {
            fail!(
                40194,
                "The 'boundaries' option to $bucket must be sorted in ascending order, but {lower} is not less than {upper}."
            );
        }
    }
    Ok(boundaries)
}

/// `$bucketAuto`.
pub(super) struct Automatic {
    group: Group,
    buckets: usize,
}

impl Automatic {
    pub fn parse(spec: Doc, context: &Context) -> Result<Automatic> {
        let (mut key, mut buckets, mut output) = (None, None, None);
        for (name, value) in spec.iter() {
            match (name, value) {
                ("groupBy", _) if is_computed(value) => key = Some(Expr::parse(value, context)?),
                ("groupBy", _) => fail!(
                    40239,
                    "The $bucketAuto 'groupBy' field must be defined as a $-prefixed path or an expression object, but found: {value}"
                ),
                ("buckets", _) => match value.exact_i32() {
                    Some(count @ 1..) => buckets = Some(count as usize),
                    Some(_) => fail!(
                        40243,
                        "The $bucketAuto 'buckets' field must be greater than 0, but found: {value}"
                    ),
                    None => fail!(
                        if value.is_number() { 40242 } else { 40241 },
                        "The $bucketAuto 'buckets' field must be a 32-bit integer, but found {value}"
                    ),
                },
                ("output", Value::Document(fields)) => {
                    output = Some(fields).filter(|fields| !fields.is_empty())
                }
                ("output", _) => fail!(
                    40244,
                    "The $bucketAuto 'output' field must be an object, but found type: {}",
                    value.type_name()
                ),
                ("granularity", _) => fail!(
                    code::NOT_IMPLEMENTED,
                    "The 'granularity' option of $bucketAuto is not supported"
                ),
                _ => fail!(40245, "Unrecognized option to $bucketAuto: {name}"),
            }
        }
        let (Some(key), Some(buckets)) = (key, buckets) else {
            fail!(40246, "$bucketAuto requires 'groupBy' and 'buckets' to be specified")
        };
        Ok(Automatic { group: Group { key, accumulators: outputs(output, context)? }, buckets })
    }

    fn fill(self: Arc<Self>, input: Rows, context: Context) -> Result<Rows> {
        let (mut sorter, mut count) = (Sorter::new(&context, None), 0_usize);
        for row in input {
            let row = row?;
            let key = self.group.key.with_value(row.document.as_doc(), &context, |value| {
                key::of(value, context.collation())
            })?;
            sorter.push(&key, row)?;
            count += 1;
        }
        let size = ((count as f64 / self.buckets as f64).round() as usize).max(1);
        let (mut entries, mut left) = (sorter.finish()?.peekable(), self.buckets);
        let mut next = move || {
            let value_in = |doc: Doc| {
                self.group.key.with_value(doc, &context, |value| value.or(Value::Null).to_owned())
            };
            let (mut tally, mut taken, mut last) =
                (self.group.start(Value::Null, &context)?, 0, None);
            // Equal values stay together, and the last bucket takes the rest.
            while let Some(entry) = entries.next_if(|entry| match (entry, &last) {
                (Ok((key, _)), Some((previous, _))) => taken < size || left == 1 || key == previous,
                _ => true,
            }) {
                let (_, row) = &*last.insert(entry?);
                if taken == 0 {
                    tally.id = value_in(row.document.as_doc())?;
                }
                self.group.add(
                    &mut tally,
                    &Scope::new(row.document.as_doc(), &row.meta, &Bump::new(), &context),
                )?;
                taken += 1;
            }
            let Some((_, last)) = &last else { return Ok(None) };
            let following =
                entries.peek().and_then(|entry| entry.as_ref().ok()).map_or(last, |entry| &entry.1);
            let mut bounds = Builder::new();
            bounds.push("min", &tally.id).push("max", &value_in(following.document.as_doc())?);
            tally.id.set((&bounds.finish()).into());
            left -= 1;
            self.group.finish(tally).map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

impl Stage for Automatic {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let context = session.context.clone();
        Ok(deferred(move || self.fill(input, context)))
    }
}
