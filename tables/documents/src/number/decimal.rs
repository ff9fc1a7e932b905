//! IEEE 754 decimal128 in BSON's binary encoding. Arithmetic is libdecnumber's.

use std::cmp::Ordering;
use std::fmt;

pub(crate) use dec::Rounding;

const DIGITS: u32 = 34;
const BIAS: i32 = 6176;

type Wide = dec::Decimal<12>;
type Context = dec::Context<Wide>;

#[derive(Clone, Copy, Debug)]
pub struct Decimal([u8; 16]);

/// A decimal without its sign.
#[derive(Clone, Copy)]
enum Magnitude {
    Finite { coefficient: u128, exponent: i32 },
    Infinite,
    Nan,
}

impl Decimal {
    pub(crate) const NAN: Decimal = Decimal((0x7c_u128 << 120).to_le_bytes());
    const INFINITY: Decimal = Decimal((0x78_u128 << 120).to_le_bytes());

    pub fn from_bytes(bytes: [u8; 16]) -> Decimal {
        Decimal(bytes)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// The coefficient has at most 34 digits, and the exponent is in range.
    pub(crate) fn new(negative: bool, coefficient: u128, exponent: i32) -> Decimal {
        let bits = ((exponent + BIAS) as u128) << 113 | coefficient;
        Decimal(bits.to_le_bytes()).with_sign(negative)
    }

    pub(crate) fn with_sign(mut self, negative: bool) -> Decimal {
        self.0[15] = self.0[15] & 0x7f | u8::from(negative) << 7;
        self
    }

    fn magnitude(self) -> Magnitude {
        let bits = u128::from_le_bytes(self.0);
        let exponent_at = |shift: u32| (bits >> shift & 0x3fff) as i32 - BIAS;
        match bits >> 122 & 0x1f {
            0x1f => Magnitude::Nan,
            0x1e => Magnitude::Infinite,
            // The standard reads a coefficient of over 34 digits as zero.
            0x18.. => Magnitude::Finite { coefficient: 0, exponent: exponent_at(111) },
            _ => {
                let coefficient =
                    Some(bits & ((1 << 113) - 1)).filter(|&c| c < 10_u128.pow(DIGITS));
                Magnitude::Finite {
                    coefficient: coefficient.unwrap_or(0),
                    exponent: exponent_at(113),
                }
            }
        }
    }

    pub(crate) fn is_negative(self) -> bool {
        self.0[15] >> 7 == 1
    }

    pub(crate) fn is_nan(self) -> bool {
        matches!(self.magnitude(), Magnitude::Nan)
    }

    pub(crate) fn is_finite(self) -> bool {
        matches!(self.magnitude(), Magnitude::Finite { .. })
    }

    pub(crate) fn is_zero(self) -> bool {
        matches!(self.magnitude(), Magnitude::Finite { coefficient: 0, .. })
    }

    pub(crate) fn from_i64(number: i64) -> Decimal {
        Decimal::new(number < 0, number.unsigned_abs().into(), 0)
    }

    /// To 15 digits, as arithmetic and conversions take a double.
    pub(crate) fn from_f64(number: f64) -> Decimal {
        Decimal::from_f64_to_digits(number, 15)
    }

    /// To all 34 digits, as comparisons take a double.
    pub(crate) fn nearest_to_f64(number: f64) -> Decimal {
        Decimal::from_f64_to_digits(number, DIGITS)
    }

    /// Like [`Decimal::nearest_to_f64`], but with no zeros after the point that say nothing.
    pub(crate) fn exactly_f64(number: f64) -> Decimal {
        let nearest = Decimal::nearest_to_f64(number);
        let Magnitude::Finite { mut coefficient, mut exponent } = nearest.magnitude() else {
            return nearest;
        };
        while exponent < 0 && coefficient % 10 == 0 {
            (coefficient, exponent) = (coefficient / 10, exponent + 1);
        }
        Decimal::new(nearest.is_negative(), coefficient, exponent)
    }

    fn from_f64_to_digits(number: f64, digits: u32) -> Decimal {
        let negative = number.is_sign_negative();
        if number == 0.0 {
            return Decimal::new(negative, 0, 0);
        }
        let text = format!("{:.*e}", digits as usize - 1, number.abs());
        let Some((mantissa, exponent)) = text.split_once('e') else {
            return if number.is_nan() {
                Decimal::NAN
            } else {
                Decimal::INFINITY.with_sign(negative)
            };
        };
        let mantissa = mantissa.bytes().filter(u8::is_ascii_digit);
        let coefficient = mantissa.fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        Decimal::new(negative, coefficient, exponent.parse().unwrap_or(0) + 1 - digits as i32)
    }

    pub(crate) fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// The whole part, if it fits, and whether that is all of the number.
    pub(crate) fn whole_part(self) -> Option<(i64, bool)> {
        let Magnitude::Finite { coefficient, exponent } = self.magnitude() else { return None };
        let scale = 10_u128.checked_pow(exponent.unsigned_abs());
        let (whole, is_exact) = match scale {
            _ if coefficient == 0 => (0, true),
            _ if exponent >= 0 => (coefficient.checked_mul(scale?)?, true),
            Some(scale) => (coefficient / scale, coefficient % scale == 0),
            None => (0, false),
        };
        let whole = i128::try_from(whole).ok()?;
        Some((i64::try_from(if self.is_negative() { -whole } else { whole }).ok()?, is_exact))
    }

    /// A pair that orders magnitudes: a biased exponent, and the coefficient at 34 digits.
    pub(crate) fn normalized(self) -> (u16, u128) {
        match self.magnitude() {
            Magnitude::Finite { coefficient: 0, .. } => (0, 0),
            Magnitude::Finite { coefficient, exponent } => {
                let digits = coefficient.ilog10() + 1;
                (
                    (exponent + BIAS) as u16 + digits as u16,
                    coefficient * 10_u128.pow(DIGITS - digits),
                )
            }
            Magnitude::Infinite | Magnitude::Nan => (u16::MAX, 0),
        }
    }

    /// NaN is below every number, and equal to itself.
    pub(crate) fn compare(self, other: Decimal) -> Ordering {
        let class = |number: Decimal| match () {
            () if number.is_nan() => -2,
            () if number.is_zero() => 0,
            () if number.is_negative() => -1,
            () => 1,
        };
        class(self).cmp(&class(other)).then_with(|| match class(self) {
            -1 => other.normalized().cmp(&self.normalized()),
            _ => self.normalized().cmp(&other.normalized()),
        })
    }

    /// `None` if the text is no number, or one beyond the range.
    pub(crate) fn parse(text: &str) -> Option<Decimal> {
        let mut context = context();
        context.set_rounding(Rounding::Down);
        let parsed = context.parse(text).ok()?;
        let status = context.status();
        (!status.overflow() && !status.underflow()).then(|| Decimal::from_wide(&parsed))
    }

    fn to_wide(self) -> Wide {
        let text =
            if self.is_nan() && self.is_negative() { "-NaN".into() } else { self.to_string() };
        context().parse(text).unwrap_or_else(|_| Wide::nan())
    }

    fn from_wide(wide: &Wide) -> Decimal {
        let negative = wide.to_raw_parts().2 & 0x80 != 0;
        if wide.is_nan() {
            return Decimal::NAN.with_sign(negative);
        }
        if wide.is_infinite() {
            return Decimal::INFINITY.with_sign(wide.is_negative());
        }
        let units = wide.coefficient_units().iter().rev();
        let coefficient = units.fold(0, |sum, &unit| sum * 1000 + u128::from(unit));
        Decimal::new(negative, coefficient, wide.exponent())
    }

    fn apply(self, operation: impl FnOnce(&mut Context, &mut Wide)) -> Decimal {
        let mut wide = self.to_wide();
        operation(&mut context(), &mut wide);
        Decimal::from_wide(&wide)
    }

    pub(crate) fn plus(self, other: Decimal) -> Decimal {
        self.apply(|context, wide| context.add(wide, &other.to_wide()))
    }

    pub(crate) fn minus(self, other: Decimal) -> Decimal {
        self.apply(|context, wide| context.sub(wide, &other.to_wide()))
    }

    pub(crate) fn times(self, other: Decimal) -> Decimal {
        self.apply(|context, wide| context.mul(wide, &other.to_wide()))
    }

    pub(crate) fn over(self, other: Decimal) -> Decimal {
        self.apply(|context, wide| context.div(wide, &other.to_wide()))
    }

    /// The remainder with the dividend's sign, exact however large the quotient.
    pub(crate) fn remainder(self, divisor: Decimal) -> Decimal {
        match (self.magnitude(), divisor.magnitude()) {
            (
                Magnitude::Finite { coefficient, exponent },
                Magnitude::Finite { coefficient: modulus @ 1.., exponent: least },
            ) if exponent > least => {
                let rest =
                    (least..exponent).fold(coefficient % modulus, |rest, _| rest * 10 % modulus);
                Decimal::new(self.is_negative(), rest, least)
            }
            _ => self.apply(|context, wide| context.rem(wide, &divisor.to_wide())),
        }
    }

    pub(crate) fn power(self, exponent: Decimal) -> Decimal {
        self.apply(|context, wide| context.pow(wide, &exponent.to_wide())).padded()
    }

    /// The same value with all the digits that fit, as MongoDB gives a power.
    fn padded(self) -> Decimal {
        let Magnitude::Finite { mut coefficient, mut exponent } = self.magnitude() else {
            return self;
        };
        while exponent > -BIAS && coefficient < 10_u128.pow(DIGITS - 1) {
            (coefficient, exponent) = (coefficient * 10, exponent - 1);
        }
        Decimal::new(self.is_negative(), coefficient, exponent)
    }

    pub(crate) fn sqrt(self) -> Decimal {
        self.apply(Context::sqrt)
    }

    pub(crate) fn exp(self) -> Decimal {
        self.apply(Context::exp)
    }

    pub(crate) fn ln(self) -> Decimal {
        self.apply(Context::ln)
    }

    pub(crate) fn log10(self) -> Decimal {
        self.apply(Context::log10)
    }

    /// Rounds to a multiple of ten to the `exponent`. NaN if that takes over 34 digits.
    pub(crate) fn quantize(self, exponent: i32, rounding: Rounding) -> Decimal {
        self.apply(|context, wide| {
            context.set_rounding(rounding);
            context.quantize(wide, &Decimal::new(false, 1, exponent).to_wide());
        })
    }
}

fn context() -> Context {
    let mut context = Context::default();
    context.set_precision(DIGITS as usize).expect("twelve units hold 36 digits");
    context.set_max_exponent(6144).expect("within the library's range");
    context.set_min_exponent(-6143).expect("within the library's range");
    context.set_clamp(true);
    context.set_rounding(Rounding::HalfEven);
    context
}

/// The standard's scientific string.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.is_negative() { "-" } else { "" };
        let (digits, exponent) = match self.magnitude() {
            Magnitude::Nan => return f.write_str("NaN"),
            Magnitude::Infinite => return write!(f, "{sign}Infinity"),
            Magnitude::Finite { coefficient, exponent } => (coefficient.to_string(), exponent),
        };
        let before_point = exponent + digits.len() as i32;
        if exponent > 0 || before_point < -5 {
            let (first, rest) = digits.split_at(1);
            let point = if rest.is_empty() { "" } else { "." };
            write!(f, "{sign}{first}{point}{rest}E{:+}", before_point - 1)
        } else if exponent == 0 {
            write!(f, "{sign}{digits}")
        } else if before_point > 0 {
            let (whole, fraction) = digits.split_at(before_point as usize);
            write!(f, "{sign}{whole}.{fraction}")
        } else {
            write!(f, "{sign}0.{digits:0>width$}", width = exponent.unsigned_abs() as usize)
        }
    }
}
