//! Which rows of its partition a row's window holds.

use std::ops::Range;

use super::function::Partition;
use crate::code::FAILED_TO_PARSE;
use crate::expression::Expr;
use crate::number::Number;
use crate::{Context, Result, Sort, SortBy, Value, fail};

/// Offsets from the row. `None` is unbounded.
#[derive(Default)]
pub(super) struct Frame {
    bounds: [Option<Number>; 2],
    /// By the sort field's values, and not by rows.
    is_range: bool,
    /// The milliseconds in a unit, if the sort field holds dates.
    unit: Option<i64>,
}

pub(super) fn unit_millis(unit: Value) -> Result<Option<i64>> {
    Ok(Some(match unit {
        Value::Missing => return Ok(None),
        Value::String("millisecond") => 1,
        Value::String("second") => 1000,
        Value::String("minute") => 60_000,
        Value::String("hour") => 3_600_000,
        Value::String("day") => 86_400_000,
        Value::String("week") => 604_800_000,
        _ => fail!(
            FAILED_TO_PARSE,
            "The unit {unit} is not supported in a window: the longest is 'week'"
        ),
    }))
}

impl Frame {
    pub fn parse(spec: Value, sort: Option<&Sort>, context: &Context) -> Result<Frame> {
        let Value::Document(spec) = spec else {
            fail!(FAILED_TO_PARSE, "'window' field must be an object")
        };
        let (is_range, unit) = (spec.has("range"), unit_millis(spec.get("unit"))?);
        let pair = match spec.get(if is_range { "range" } else { "documents" }) {
            _ if spec.is_empty() => return Ok(Frame::default()),
            Value::Array(pair)
                if pair.count() == 2
                    && spec.count() == 1 + usize::from(is_range && unit.is_some()) =>
            {
                pair
            }
            _ => fail!(
                FAILED_TO_PARSE,
                "'window' takes two bounds as 'documents', or as 'range' with an optional 'unit': {spec}"
            ),
        };
        let bound = |bound: Value| match bound {
            Value::String("unbounded") => Ok(None),
            Value::String("current") => Ok(Some(Number::Int(0))),
            _ => match Expr::parse(bound, context)?.constant().and_then(Value::as_number) {
                Some(offset) if is_range && unit.is_none() || offset.exact_i64().is_some() => {
                    Ok(Some(offset))
                }
                _ => fail!(
                    FAILED_TO_PARSE,
                    "A window's bound must be 'unbounded', 'current' or a constant number, whole for documents and units: {bound}"
                ),
            },
        };
        let bounds = [bound(pair.at(0))?, bound(pair.at(1))?];
        match (bounds, sort.map(Sort::keys).unwrap_or_default()) {
            ([Some(lower), Some(upper)], _) if lower.compare(upper).is_gt() => {
                fail!(5339900, "Lower bound must not exceed upper bound: {spec}")
            }
            (_, [key]) if is_range && (key.descending || !matches!(key.by, SortBy::Field(_))) => {
                fail!(8947401, "Range-based bounds require an ascending sortBy on a field")
            }
            (_, [] | [_, _, ..]) if is_range => {
                fail!(5339902, "Range-based bounds require sortBy a single field")
            }
            ([Some(_), _] | [_, Some(_)], []) => {
                fail!(5339901, "Document-based bounds require a sortBy")
            }
            _ => Ok(Frame { bounds, is_range, unit }),
        }
    }

    /// Each row's window, in the rows' order.
    pub fn windows(&self, partition: &Partition) -> Result<Vec<Range<usize>>> {
        let count = partition.rows.len();
        let positions = match self.is_range {
            true => partition.positions(self.unit.is_some())?,
            false => (0..count as i64).map(Number::Long).collect(),
        };
        let [lower, upper] =
            self.bounds.map(|bound| Some(bound?.times(Number::Long(self.unit.unwrap_or(1)))));
        let window = |position: &Number| {
            let start = lower.map_or(0, |offset| {
                positions.partition_point(|other| other.compare(position.plus(offset)).is_lt())
            });
            let end = upper.map_or(count, |offset| {
                positions.partition_point(|other| other.compare(position.plus(offset)).is_le())
            });
            start..end.max(start)
        };
        Ok(positions.iter().map(window).collect())
    }
}
