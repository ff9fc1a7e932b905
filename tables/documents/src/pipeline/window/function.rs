//! The window functions.

use bumpalo::Bump;

use super::frame::{Frame, unit_millis};
use crate::accumulator::Accumulator;
use crate::code::FAILED_TO_PARSE;
use crate::expression::{Expr, Scope};
use crate::number::Number;
use crate::options::Options;
use crate::{Context, Doc, OwnedValue, Result, Row, Sort, SortBy, Value, fail};

/// Rows that share a partition, in order, with their sort keys.
pub(super) struct Partition<'a> {
    pub rows: &'a [Row],
    pub keys: &'a [Vec<u8>],
    pub sort: Option<&'a Sort>,
    pub context: &'a Context,
}

impl Partition<'_> {
    /// The sort field of each row, with dates as milliseconds.
    pub fn positions(&self, are_dates: bool) -> Result<Vec<Number>> {
        let position = |row: &Row| match (self.sort_field(row), are_dates) {
            (Value::Date(millis), true) => Ok(Number::Long(millis)),
            (other, true) => fail!(
                5429513,
                "With a 'unit' the sortBy field must be a date, but it is {}",
                other.type_name()
            ),
            (other, false) => match other.as_number() {
                Some(number) => Ok(number),
                None => fail!(
                    5429414,
                    "Without a 'unit' the sortBy field must be a number, but it is {}",
                    other.type_name()
                ),
            },
        };
        self.rows.iter().map(position).collect()
    }

    fn sort_field<'r>(&self, row: &'r Row) -> Value<'r> {
        match self.sort.map(|sort| &sort.keys()[0].by) {
            Some(SortBy::Field(path)) => path.get_nested(row.document.as_doc()),
            _ => Value::Missing,
        }
    }

    fn values(&self, expr: &Expr) -> Result<Vec<OwnedValue>> {
        let mut bytes = 0;
        let value = |row: &Row| {
            let value =
                expr.with_value(row.document.as_doc(), self.context, |value| value.to_owned())?;
            bytes += value.memory();
            super::check_memory(bytes, self.context).map(|()| value)
        };
        self.rows.iter().map(value).collect()
    }
}

pub(super) enum Function {
    Accumulate(Accumulator, Frame),
    /// `$rank`, `$denseRank` and `$documentNumber`.
    Rank {
        shares_ties: bool,
        is_dense: bool,
    },
    Shift {
        output: Expr,
        by: isize,
        default: OwnedValue,
    },
    CarryForward(Expr),
    Interpolate(Expr),
    /// With the weight of the newest value.
    MovingAverage(Expr, Number),
    /// With the milliseconds in the unit of time.
    Derivative(Expr, Option<i64>, Frame),
}

type Emit<'e> = dyn FnMut(usize, Value) -> Result<()> + 'e;

impl Function {
    pub fn of_each_row(output: Expr) -> Function {
        Function::Shift { output, by: 0, default: OwnedValue::default() }
    }

    pub fn parse(spec: Value, sort: Option<&Sort>, context: &Context) -> Result<Function> {
        let fields = spec.as_document().unwrap_or(Doc::EMPTY);
        let operators: Vec<_> = fields.iter().filter(|field| field.0 != "window").collect();
        let &[(name, operand)] = operators.as_slice() else {
            fail!(FAILED_TO_PARSE, "Expected one window function and an optional 'window': {spec}")
        };
        let frame = || Frame::parse(fields.get("window").or(Doc::EMPTY.into()), sort, context);
        let expr = |spec| Expr::parse(spec, context);
        let options = |known| match operand {
            Value::Document(options) => Options::new("window function", options, known),
            _ => fail!(FAILED_TO_PARSE, "{name} takes an object"),
        };
        let sort_keys = sort.map_or(0, |sort| sort.keys().len());
        Ok(match name {
            "$rank" | "$denseRank" | "$documentNumber" => match operand {
                _ if fields.has("window") => {
                    fail!(5371601, "Rank style window functions take no other arguments")
                }
                _ if !operand.as_document().is_some_and(Doc::is_empty) => {
                    fail!(5371603, "{name} must be specified with '{{}}' as the value")
                }
                _ if sort_keys != 1 => fail!(
                    5371602,
                    "{name} must be specified with a top level sortBy expression with exactly one element"
                ),
                _ => Function::Rank {
                    shares_ties: name != "$documentNumber",
                    is_dense: name == "$denseRank",
                },
            },
            "$shift" | "$locf" | "$linearFill" | "$expMovingAvg" if fields.has("window") => {
                fail!(FAILED_TO_PARSE, "{name} does not accept a 'window' field")
            }
            "$shift" | "$expMovingAvg" if sort_keys == 0 => {
                fail!(FAILED_TO_PARSE, "{name} requires a sortBy")
            }
            "$linearFill" | "$derivative" if sort_keys != 1 => {
                fail!(FAILED_TO_PARSE, "{name} requires a sortBy of one field")
            }
            "$locf" => Function::CarryForward(expr(operand)?),
            "$linearFill" => Function::Interpolate(expr(operand)?),
            "$shift" => {
                let options = options("output by default")?;
                let default = expr(options.any("default")?.unwrap_or(Value::Null))?;
                let (Some(by), Some(default)) =
                    (options.required("by", Options::any)?.exact_i32(), default.constant())
                else {
                    fail!(FAILED_TO_PARSE, "$shift needs an integer 'by' and a constant 'default'");
                };
                Function::Shift {
                    output: expr(options.required("output", Options::any)?)?,
                    by: by as isize,
                    default: default.to_owned(),
                }
            }
            "$expMovingAvg" => {
                let options = options("input N alpha")?;
                let weight = match (
                    options.any("N")?.map(Value::exact_i32),
                    options.any("alpha")?.map(Value::as_f64),
                ) {
                    (Some(Some(count @ 1..)), None) => 2.0 / (f64::from(count) + 1.0),
                    (None, Some(Some(alpha))) if alpha > 0.0 && alpha < 1.0 => alpha,
                    _ => fail!(
                        FAILED_TO_PARSE,
                        "$expMovingAvg needs a positive integer 'N', or an 'alpha' between 0 and 1"
                    ),
                };
                Function::MovingAverage(
                    expr(options.required("input", Options::any)?)?,
                    Number::Double(weight),
                )
            }
            "$derivative" if !fields.has("window") => {
                fail!(FAILED_TO_PARSE, "$derivative requires explicit window bounds")
            }
            "$derivative" => {
                let options = options("input unit")?;
                Function::Derivative(
                    expr(options.required("input", Options::any)?)?,
                    unit_millis(options.any("unit")?.into())?,
                    frame()?,
                )
            }
            _ => match Accumulator::of("", name, operand, context) {
                Err(error) if error.code() == 15952 => {
                    fail!(FAILED_TO_PARSE, "Unrecognized or unsupported window function: {name}")
                }
                accumulator => Function::Accumulate(accumulator?, frame()?),
            },
        })
    }

    /// Gives `emit` each row's index and value.
    pub fn evaluate(&self, partition: &Partition, emit: &mut Emit) -> Result<()> {
        let mut indexes = 0..partition.rows.len();
        match self {
            Function::Accumulate(accumulator, frame) => {
                accumulate(accumulator, frame, partition, emit)
            }
            Function::Rank { shares_ties, is_dense } => {
                let mut rank = 0;
                indexes.try_for_each(|index| {
                    if !shares_ties
                        || index == 0
                        || partition.keys[index] != partition.keys[index - 1]
                    {
                        rank = 1 + if *is_dense { rank } else { index as i64 };
                    }
                    emit(index, Value::integer(rank))
                })
            }
            Function::Shift { output, by, default } => {
                let values = partition.values(output)?;
                let shifted = |index: usize| values.get(index.checked_add_signed(*by)?);
                indexes.try_for_each(|index| {
                    emit(index, shifted(index).unwrap_or(default).get().or(Value::Null))
                })
            }
            Function::CarryForward(input) => {
                let (values, mut last) = (partition.values(input)?, Value::Null);
                indexes.try_for_each(|index| {
                    last = Some(values[index].get())
                        .filter(|value| !value.is_nullish())
                        .unwrap_or(last);
                    emit(index, last)
                })
            }
            Function::MovingAverage(input, weight) => {
                let (values, mut average) = (partition.values(input)?, None::<Number>);
                indexes.try_for_each(|index| {
                    let Some(next) = values[index].get().as_number() else {
                        return emit(index, Value::Null);
                    };
                    let start = next.over(Number::Int(1));
                    let moved =
                        average.map_or(start, |old| old.plus(next.minus(old).times(*weight)));
                    emit(index, (*average.insert(moved)).into())
                })
            }
            Function::Interpolate(input) => interpolate(&partition.values(input)?, partition, emit),
            Function::Derivative(input, unit, frame) => {
                let (values, positions) =
                    (partition.values(input)?, partition.positions(unit.is_some())?);
                frame.windows(partition)?.into_iter().enumerate().try_for_each(
                    |(index, mut window)| {
                        let Some((first, last)) = window.next().zip(window.last()) else {
                            return emit(index, Value::Null);
                        };
                        let run = positions[last]
                            .minus(positions[first])
                            .over(Number::Long(unit.unwrap_or(1)));
                        let rise = number(&values[last])?.minus(number(&values[first])?);
                        emit(index, if run.is_zero() { Value::Null } else { rise.over(run).into() })
                    },
                )
            }
        }
    }
}

fn number(value: &OwnedValue) -> Result<Number> {
    match value.get().as_number() {
        Some(number) => Ok(number),
        None => fail!(
            crate::code::TYPE_MISMATCH,
            "This window function needs numbers, but found {value}"
        ),
    }
}

/// A window that only grows keeps its state. One whose start moves is computed afresh.
fn accumulate(
    accumulator: &Accumulator,
    frame: &Frame,
    partition: &Partition,
    emit: &mut Emit,
) -> Result<()> {
    let (Accumulator { kind, input, .. }, context) = (accumulator, partition.context);
    let (empty, values) = (accumulator.start(Value::Null, context)?, partition.values(input)?);
    let (mut state, mut held, mut result) = (empty.clone(), 0..0, empty.clone().finish(kind));
    let (arena, mut steps) = (Bump::new(), 0);
    for (index, window) in frame.windows(partition)?.into_iter().enumerate() {
        if window != held {
            if window.start != held.start || window.end < held.end {
                (state, held) = (empty.clone(), window.start..window.start);
            }
            for (row, value) in partition.rows[held.end..window.end].iter().zip(&values[held.end..])
            {
                steps += 1;
                context.poll(steps)?;
                state.add(
                    kind,
                    value.get(),
                    &Scope::new(row.document.as_doc(), &row.meta, &arena, context),
                )?;
            }
            (held, result) = (window, state.clone().finish(kind));
        }
        emit(index, result.get())?;
    }
    Ok(())
}

fn interpolate(values: &[OwnedValue], partition: &Partition, emit: &mut Emit) -> Result<()> {
    let are_dates = partition
        .rows
        .first()
        .is_some_and(|row| matches!(partition.sort_field(row), Value::Date(_)));
    let positions = partition.positions(are_dates)?;
    if partition.keys.windows(2).any(|pair| pair[0] == pair[1]) {
        fail!(6050106, "There can be no repeated values in the sort field");
    }
    let known: Vec<_> =
        (0..values.len()).filter(|&index| !values[index].get().is_nullish()).collect();
    (0..values.len()).try_for_each(|index| match known.binary_search(&index) {
        Ok(_) => emit(index, number(&values[index])?.into()),
        Err(next @ 1..) if next < known.len() => {
            let (before, after) = (known[next - 1], known[next]);
            let (low, high) = (number(&values[before])?, number(&values[after])?);
            let slope = high.minus(low).over(positions[after].minus(positions[before]));
            emit(index, low.plus(positions[index].minus(positions[before]).times(slope)).into())
        }
        Err(_) => emit(index, Value::Null),
    })
}
