//! Accumulators: what `$group` and its kin compute over many documents.

mod state;

use foldhash::HashMap;
pub(crate) use state::State;

use crate::expression::{Expr, Parser};
use crate::options::Options;
use crate::{Builder, Context, Doc, OwnedValue, Result, Sort, Value, code, fail};

pub(crate) enum Kind {
    Sum,
    Average,
    Deviation {
        is_sample: bool,
    },
    Min,
    Max,
    First,
    Last,
    Push,
    AddToSet,
    ConcatArrays,
    SetUnion,
    MergeObjects,
    FirstN,
    LastN,
    MinN,
    MaxN,
    /// `$top`, `$bottom`, and with `is_many` their N forms.
    Ranked {
        sort: Sort,
        is_top: bool,
        is_many: bool,
    },
    /// `None` is the median.
    Percentile(Option<Vec<f64>>),
}

pub(crate) struct Accumulator {
    pub name: Box<str>,
    pub kind: Kind,
    pub input: Expr,
    /// The `n` of those that have one. It may depend on the group's key.
    pub count: Expr,
}

impl Accumulator {
    /// One output field, such as `total: {$sum: "$x"}`.
    pub fn parse(name: &str, spec: Value, context: &Context) -> Result<Accumulator> {
        let Some((operator, operand)) =
            spec.as_document().and_then(Doc::first).filter(|first| first.0.starts_with('$'))
        else {
            fail!(40234, "The field '{name}' must be an accumulator object");
        };
        match operand {
            _ if name.contains('.') => fail!(40235, "The field name '{name}' cannot contain '.'"),
            _ if name.starts_with('$') => {
                fail!(40236, "The field name '{name}' cannot be an operator name")
            }
            _ if spec.as_document().is_some_and(|spec| spec.count() > 1) => {
                fail!(40238, "The field '{name}' must specify one accumulator")
            }
            Value::Array(_) => fail!(40237, "The {operator} accumulator is a unary operator"),
            _ => Accumulator::of(name, operator, operand, context),
        }
    }

    pub fn of(
        name: &str,
        operator: &str,
        operand: Value,
        context: &Context,
    ) -> Result<Accumulator> {
        let parser = &mut Parser::new(context);
        let (mut input, mut count) = (operand, Value::Int(1));
        let mut counted = |kind| {
            [input, count] =
                arguments(operator, operand, ["input", "n"], [5787900, 5787901, 5787907, 5787906])?;
            Result::<Kind>::Ok(kind)
        };
        let kind = match operator {
            "$sum" => Kind::Sum,
            "$avg" => Kind::Average,
            "$stdDevPop" | "$stdDevSamp" => {
                Kind::Deviation { is_sample: operator == "$stdDevSamp" }
            }
            "$min" => Kind::Min,
            "$max" => Kind::Max,
            "$first" => Kind::First,
            "$last" => Kind::Last,
            "$push" => Kind::Push,
            "$addToSet" => Kind::AddToSet,
            "$concatArrays" => Kind::ConcatArrays,
            "$setUnion" => Kind::SetUnion,
            "$mergeObjects" => Kind::MergeObjects,
            "$firstN" => counted(Kind::FirstN)?,
            "$lastN" => counted(Kind::LastN)?,
            "$minN" => counted(Kind::MinN)?,
            "$maxN" => counted(Kind::MaxN)?,
            "$count" if operand.as_document().is_some_and(Doc::is_empty) => {
                input = Value::Int(1);
                Kind::Sum
            }
            "$count" => fail!(code::TYPE_MISMATCH, "$count takes no arguments, i.e. $count:{{}}"),
            "$top" | "$bottom" | "$topN" | "$bottomN" => {
                let (is_many, sort);
                is_many = operator.ends_with('N');
                if is_many {
                    [count, input, sort] = arguments(
                        operator,
                        operand,
                        ["n", "output", "sortBy"],
                        [5788001, 5788002, 5788003, 5788004],
                    )?;
                } else {
                    [input, sort] = arguments(
                        operator,
                        operand,
                        ["output", "sortBy"],
                        [5788001, 5788002, 5788004, 5788005],
                    )?;
                }
                let Value::Document(sort) = sort else {
                    fail!(
                        5788604,
                        "expected 'sortBy' to be an object in the arguments to {operator}"
                    )
                };
                Kind::Ranked {
                    sort: Sort::parse(sort, context)?,
                    is_top: operator.starts_with("$top"),
                    is_many,
                }
            }
            "$median" | "$percentile" => {
                let kind;
                (kind, input) = Kind::percentile(operator, operand, parser)?;
                kind
            }
            _ => fail!(15952, "unknown or unsupported group operator '{operator}'"),
        };
        let count = parser.expression(count)?;
        if let Some(Err(error)) = count.constant().map(parse_count) {
            return Err(if let Kind::Ranked { .. } = kind {
                error.with_code(7548606)
            } else {
                error
            });
        }
        Ok(Accumulator { name: name.into(), kind, input: parser.expression(input)?, count })
    }

    pub fn start(&self, key: Value, context: &Context) -> Result<State> {
        let count =
            self.count.with_value(key.as_document().unwrap_or(Doc::EMPTY), context, parse_count)?;
        Ok(State::new(&self.kind, count?))
    }
}

/// The codes are for no object, an unknown name, the first name missing, and any other missing.
fn arguments<'v, const N: usize>(
    operator: &str,
    operand: Value<'v>,
    names: [&str; N],
    codes: [i32; 4],
) -> Result<[Value<'v>; N]> {
    let Value::Document(spec) = operand else {
        fail!(codes[0], "specification of {operator} must be an object; found {operand}")
    };
    if let Some((unknown, _)) = spec.iter().find(|field| !names.contains(&field.0)) {
        fail!(codes[1], "Unknown argument to {operator}: {unknown}");
    }
    match names.iter().position(|name| !spec.has(name)) {
        Some(absent) => fail!(codes[2 + absent.min(1)], "Missing value for '{}'", names[absent]),
        None => Ok(names.map(|name| spec.get(name))),
    }
}

pub(crate) fn parse_count(count: Value) -> Result<usize> {
    match count.exact_i64() {
        Some(count @ 1..) => Ok(count as usize),
        Some(_) => fail!(5787908, "'n' must be greater than 0, found {count}"),
        None => fail!(
            if count.is_number() { 5787903 } else { 5787902 },
            "Value for 'n' must be of integral type, but found {count}"
        ),
    }
}

impl Kind {
    /// Also gives the unparsed input.
    pub fn percentile<'v>(
        operator: &str,
        operand: Value<'v>,
        parser: &mut Parser,
    ) -> Result<(Kind, Value<'v>)> {
        let is_median = operator == "$median";
        let Value::Document(spec) = operand else {
            fail!(
                if is_median { 7436100 } else { 7429703 },
                "specification must be an object; found {operand}"
            );
        };
        let options = if is_median {
            Options::new("$median", spec, "input method")
        } else {
            Options::new("$percentile", spec, "input p method")
        }?;
        let input = options.required("input", Options::any)?;
        if options.required("method", Options::string)? != "approximate" {
            fail!(
                code::BAD_VALUE,
                "Currently only 'approximate' can be used as a percentile 'method'."
            );
        }
        if is_median {
            return Ok((Kind::Percentile(None), input));
        }
        let ranks = parser.expression(options.required("p", Options::any)?)?;
        let Some(ranks) = ranks.constant() else {
            fail!(7750300, "The $percentile 'p' field must be an array of constant values")
        };
        let Some(ranks) = ranks.as_array().filter(|ranks| !ranks.is_empty()) else {
            fail!(
                7750301,
                "The $percentile 'p' field must be an array of numbers from [0.0, 1.0], but found: {ranks}"
            );
        };
        let ranks = ranks.values().map(|rank| match rank.as_f64() {
            Some(rank @ 0.0..=1.0) => Ok(rank),
            found => fail!(
                if found.is_some() { 7750303 } else { 7750302 },
                "The $percentile 'p' field must hold numbers from [0.0, 1.0], but found: {rank}"
            ),
        });
        Ok((Kind::Percentile(Some(ranks.collect::<Result<_>>()?)), input))
    }
}

/// Fields in the order they were first set, each with its latest value.
#[derive(Clone, Default)]
pub(crate) struct Fields(HashMap<Box<str>, (usize, OwnedValue)>);

impl Fields {
    /// Returns the bytes that a new field takes.
    pub fn set(&mut self, name: &str, value: Value) -> usize {
        if let Some(field) = self.0.get_mut(name) {
            let before = field.1.memory();
            field.1.set(value);
            return field.1.memory().saturating_sub(before);
        }
        self.0.insert(name.into(), (self.0.len(), value.to_owned()));
        name.len() + value.size() + size_of::<OwnedValue>()
    }

    pub fn to_builder(&self) -> Builder {
        let mut fields: Vec<_> = self.0.iter().collect();
        fields.sort_unstable_by_key(|field| field.1.0);
        let mut out = Builder::new();
        for (name, (_, value)) in fields {
            out.push(name, value);
        }
        out
    }
}
