//! A plot's vertical axis, whose ends and middle are round figures.

use crate::source::Unit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    /// From zero.
    Linear { top: f64 },
    /// Between two powers of ten, for percentiles, which lie orders of magnitude apart.
    Logarithmic { bottom: f64, top: f64 },
}

impl Axis {
    pub fn linear(unit: Unit, values: impl Iterator<Item = f64>) -> Self {
        let highest = values.fold(0.0, f64::max);
        let (base, least) = match unit {
            Unit::Percent => return Self::Linear { top: 100.0 },
            Unit::Seconds if highest == 0.0 => return Self::Linear { top: 1.0 },
            Unit::Seconds => (1000.0_f64, 2e-9),
            Unit::Bytes | Unit::BytesPerSecond => (1024.0, 2.0),
            Unit::Count | Unit::PerSecond => (1000.0, 2.0),
        };
        let highest = highest.max(least);
        let prefix = base.powf(highest.log(base).floor());
        let decade = prefix * 10_f64.powf((highest / prefix).log10().floor());
        // A top of 1000 KB gives way to 1 MB.
        let tops = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0].map(|digit| digit * decade).into_iter();
        let top = tops.filter(|top| *top < 999.0 * prefix).find(|top| *top >= highest);
        let top = top.unwrap_or(base * prefix);
        Self::Linear { top }
    }

    /// Nothing if no value is above zero.
    pub fn logarithmic(values: impl Iterator<Item = f64>) -> Option<Self> {
        let powers =
            values.filter(|value| *value > 0.0).map(|value| (value.log10(), value.log10()));
        let (lowest, highest) = powers.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let bottom = lowest.floor();
        let half = ((highest - bottom) / 2.0).ceil().max(1.0);
        Some(Self::Logarithmic { bottom, top: bottom + 2.0 * half })
    }

    /// From 0 at the bottom to 1 at the top.
    pub fn height_of(self, value: f64) -> f64 {
        match self {
            Self::Linear { top } => value / top,
            Self::Logarithmic { bottom, top } => (value.log10() - bottom) / (top - bottom),
        }
        .clamp(0.0, 1.0)
    }

    pub fn value_at(self, height: f64) -> f64 {
        match self {
            Self::Linear { top } => height * top,
            Self::Logarithmic { bottom, top } => 10_f64.powf(bottom + height * (top - bottom)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_axis_ends_at_the_next_round_figure() {
        let top = |unit, highest| Axis::linear(unit, [highest].into_iter()).value_at(1.0);
        let counts = [0.0, 7.0, 95.0, 850.0, 12_000.0].map(|it| top(Unit::Count, it));
        assert_eq!(counts, [2.0, 8.0, 100.0, 1000.0, 20_000.0]);
        let sizes = [900.0, 1010.0, 3e6].map(|it| top(Unit::Bytes, it));
        assert_eq!(sizes, [1024.0, 1024.0, 3.0 * 1024.0 * 1024.0]);
    }

    #[test]
    fn a_logarithmic_axis_has_a_power_of_ten_in_its_middle() {
        let axis = Axis::logarithmic([0.0, 3e-7, 2e-5].into_iter());
        assert_eq!(axis, Some(Axis::Logarithmic { bottom: -7.0, top: -3.0 }));
        assert_eq!(Axis::logarithmic([0.0].into_iter()), None);
    }
}
