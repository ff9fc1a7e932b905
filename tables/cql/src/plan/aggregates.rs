//! COUNT, MIN, MAX, SUM and AVG, each in constant memory.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};

use super::expr::{Expr, Scope};
use crate::error::Result;
use crate::types::{Type, number, order};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Count,
    Min,
    Max,
    Sum,
    Avg,
    /// What a plain column gives when it is selected beside an aggregate.
    First,
}

impl Fold {
    pub fn named(name: &str) -> Option<Self> {
        let folds = [Self::Count, Self::Min, Self::Max, Self::Sum, Self::Avg];
        ["count", "min", "max", "sum", "avg"]
            .iter()
            .position(|fold| *fold == name)
            .map(|i| folds[i])
    }
}

pub struct Aggregate {
    pub fold: Fold,
    pub argument: Expr,
    pub ty: Type,
}

/// One aggregate's state for one group. Each fold uses only the fields that it needs.
#[derive(Default, Clone)]
pub struct Accumulator {
    count: i64,
    kept: Option<Vec<u8>>,
    integer: i128,
    exact: BigDecimal,
    float: f64,
    /// What rounding has taken from `float`, for Kahan's summation.
    lost: f64,
}

impl Aggregate {
    pub fn add(&self, state: &mut Accumulator, scope: &Scope) -> Result<()> {
        if self.fold == Fold::First && state.count > 0 {
            return Ok(());
        }
        let value = self.argument.eval(scope)?;
        state.count += i64::from(value.is_some() || self.fold == Fold::First);
        let Some(value) = value else { return Ok(()) };
        let improves = |wanted: Ordering| {
            state.kept.as_ref().is_none_or(|kept| order::compare(&self.ty, &value, kept) == wanted)
        };
        match (self.fold, &self.ty) {
            (Fold::Count, _) => {}
            (Fold::Min, _) if !improves(Ordering::Less) => {}
            (Fold::Max, _) if !improves(Ordering::Greater) => {}
            (Fold::First | Fold::Min | Fold::Max, _) => state.kept = Some(Cow::into_owned(value)),
            (_, Type::VarInt | Type::Decimal) => state.exact += number::exact(&self.ty, &value)?,
            (_, Type::Float | Type::Double) => {
                let term = number::float(&self.ty, &value) - state.lost;
                let sum = state.float + term;
                state.lost = if sum.is_finite() { (sum - state.float) - term } else { 0.0 };
                state.float = sum;
            }
            _ => state.integer += i128::from(number::integer(&value)),
        }
        Ok(())
    }

    /// A sum or an average has the type of what it adds up, as in Cassandra.
    pub fn result(&self, state: Accumulator) -> Result<Option<Vec<u8>>> {
        let ty = &self.ty;
        let divisor = if self.fold == Fold::Avg { state.count.max(1) } else { 1 };
        Ok(Some(match (self.fold, number::width(ty)) {
            (Fold::Count, _) => state.count.to_be_bytes().into(),
            (Fold::First | Fold::Min | Fold::Max, _) => return Ok(state.kept),
            (_, Some(width)) => {
                number::narrowed((state.integer / i128::from(divisor)) as i64, width)
            }
            _ if matches!(ty, Type::Float | Type::Double) => {
                number::from_float(ty, state.float / divisor as f64)
            }
            _ => {
                let rounding =
                    if *ty == Type::Decimal { RoundingMode::HalfEven } else { RoundingMode::Down };
                let scale = state.exact.fractional_digit_count();
                let quotient = if divisor == 1 { state.exact } else { state.exact / divisor };
                number::from_exact(ty, &quotient.with_scale_round(scale, rounding))?
            }
        }))
    }
}
