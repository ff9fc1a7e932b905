//! Sums that lose nothing to the order of their terms: integers are exact, and doubles carry
//! their rounding error beside them (Neumaier's method).

use super::{Decimal, Number};

#[derive(Clone, Default)]
pub(crate) struct Sum {
    integers: i128,
    doubles: Compensated,
    decimals: Option<Decimal>,
    has_long: bool,
    has_double: bool,
}

#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    #[inline]
    fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        if sum.is_finite() {
            let is_larger = self.sum.abs() >= term.abs();
            let (large, small) = if is_larger { (self.sum, term) } else { (term, self.sum) };
            self.error += (large - sum) + small;
        }
        self.sum = sum;
    }
}

impl Sum {
    #[inline]
    pub fn add(&mut self, term: Number) {
        match term {
            Number::Int(term) => self.integers += i128::from(term),
            Number::Long(term) => {
                self.integers += i128::from(term);
                self.has_long = true;
            }
            Number::Double(term) => {
                self.doubles.add(term);
                self.has_double = true;
            }
            Number::Decimal(term) => {
                self.decimals = Some(self.decimals.unwrap_or(Decimal::from_i64(0)).plus(term));
            }
        }
    }

    /// In the widest type among the terms, or a wider one if that overflows.
    pub fn total(&self) -> Number {
        let mut binary = self.doubles;
        let rounded = self.integers as f64;
        binary.add(rounded);
        binary.add((self.integers - rounded as i128) as f64);
        match (self.decimals, i64::try_from(self.integers)) {
            (Some(decimals), _) => {
                let binary =
                    Decimal::exactly_f64(binary.sum).plus(Decimal::exactly_f64(binary.error));
                Number::Decimal(decimals.plus(binary))
            }
            (None, Ok(total)) if !self.has_double && self.has_long => Number::Long(total),
            (None, Ok(total)) if !self.has_double => Number::integer(total),
            (None, _) => Number::Double(binary.sum + binary.error),
        }
    }
}
