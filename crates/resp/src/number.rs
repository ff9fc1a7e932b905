//! Numbers as Redis reads and prints them.

use crate::grisu;

/// Reads an integer in its one canonical spelling: no `+`, spaces or leading zeros.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        // This spares a long value's first bytes a trip from memory.
        _ if text.len() > "-9223372036854775808".len() => None,
        [b'-', b'0', ..] => None,
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(parse_u64(digits)?),
        digits => i64::try_from(parse_u64(digits)?).ok(),
    }
}

/// Reads an unsigned integer in its one canonical spelling.
#[inline]
pub fn parse_u64(text: &[u8]) -> Option<u64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] => text.iter().try_fold(0u64, |sum, byte| {
            let digit = byte.wrapping_sub(b'0');
            if digit > 9 { None } else { sum.checked_mul(10)?.checked_add(digit.into()) }
        }),
        _ => None,
    }
}

/// Reads a double. Infinities may be spelled out, but NaN and text that is far out of range are
/// refused.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    parse_i64(text).map(|integer| integer as f64).or_else(|| parse_fraction(text))
}

fn parse_fraction(text: &[u8]) -> Option<f64> {
    let spelled = str::from_utf8(text).ok()?;
    let Ok(number) = spelled.parse::<f64>() else { return parse_hexadecimal(spelled) };
    let mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range = (number == 0.0 || number.is_infinite())
        && mantissa.into_iter().any(|byte| matches!(byte, b'1'..=b'9'));
    (!number.is_nan() && (!out_of_range || is_nearly_in_range(spelled))).then_some(number)
}

/// Redis rounds such text to zero or infinity, where it refuses any other that is out of range.
#[cold]
fn is_nearly_in_range(text: &str) -> bool {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let decimals = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i64);
    let powers = decimals - 342..=decimals + 308;
    mantissa.bytes().filter(u8::is_ascii_digit).count() <= 19
        && exponent.parse().is_ok_and(|power: i64| powers.contains(&power))
}

/// C's notation, such as `-0x1.8p3`.
#[cold]
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let body = unsigned.strip_prefix('0')?.strip_prefix(['x', 'X'])?;
    let (digits, exponent) = body.split_once(['p', 'P']).unwrap_or((body, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent = i128::from(exponent.parse::<i64>().ok()?) - 4 * fraction.len() as i128;
    let mut mantissa = None;
    for digit in whole.chars().chain(fraction.chars()) {
        let (digit, so_far) = (u64::from(digit.to_digit(16)?), mantissa.unwrap_or(0u64));
        // Digits that no longer fit can still decide the rounding.
        let is_full = so_far >> 60 != 0;
        mantissa = Some(if is_full { so_far | u64::from(digit != 0) } else { so_far << 4 | digit });
        exponent += 4 * i128::from(is_full);
    }
    let (mantissa, exponent) = (mantissa?, exponent.clamp(-2000, 2000) as i32);
    let size = mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    let in_range = size.is_finite() && (size != 0.0 || mantissa == 0);
    in_range.then_some(if text.starts_with('-') { -size } else { size })
}

/// Text that reads back as the same double, as Redis prints it.
pub struct DoubleText {
    bytes: [u8; 40],
    len: usize,
}

impl DoubleText {
    pub fn new(number: f64) -> Self {
        Self::spell(number, (i64::MAX / 2) as f64)
    }

    /// As in Redis's digests, where a round integer gets an exponent too.
    pub fn shortest(number: f64) -> Self {
        Self::spell(number, 0.0)
    }

    /// Integers up to `spelled_in_full` get all their digits.
    #[inline]
    fn spell(number: f64, spelled_in_full: f64) -> Self {
        let mut text = Self { bytes: [0; 40], len: 0 };
        if number.is_nan() {
            text.push(b"nan");
            return text;
        }
        if number.is_sign_negative() {
            text.push(b"-");
        }
        let size = number.abs();
        if size.is_infinite() {
            text.push(b"inf");
        } else if size <= spelled_in_full && size == size as u64 as f64 {
            text.push(itoa::Buffer::new().format(size as u64).as_bytes());
        } else {
            let (digits, power) = grisu::decimal(size);
            text.push_decimal(itoa::Buffer::new().format(digits), power);
        }
        text
    }

    /// As C's `%.17g` prints it.
    pub fn with_17_digits(number: f64) -> Self {
        if !number.is_finite() || (number.abs() < 1e17 && number.fract() == 0.0) {
            return Self::new(number);
        }
        let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
        let scientific = format!("{number:.16e}");
        let (mantissa, exponent) = scientific.split_once('e').expect("`e` writes an exponent");
        let exponent: i32 = exponent.parse().expect("an exponent is an integer");
        let spelled = match exponent {
            -4..17 => trimmed(&format!("{number:.*}", (16 - exponent) as usize)),
            _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
        };
        let mut text = Self { bytes: [0; 40], len: 0 };
        text.push(spelled.as_bytes());
        text
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, bytes: &[u8]) {
        crate::copy_short(&mut self.bytes[self.len..][..bytes.len()], bytes);
        self.len += bytes.len();
    }

    /// Whether `digits` times ten to the `power` gets an exponent depends on both.
    fn push_decimal(&mut self, digits: &str, power: i32) {
        const ZEROS: &str = "0000000";
        // How many digits stand before the point, or minus how many zeros follow it.
        let point = digits.len() as i32 + power;
        match power {
            0..8 => self.push_all(&[digits, &ZEROS[..power as usize]]),
            ..0 if power > -7 || (point - 1).abs() < 4 => match usize::try_from(point) {
                Ok(point @ 1..) => self.push_all(&[&digits[..point], ".", &digits[point..]]),
                _ => self.push_all(&["0.", &ZEROS[..-point as usize], digits]),
            },
            _ => {
                let (first, rest) = digits.split_at(1);
                let dot = if rest.is_empty() { "" } else { "." };
                let marker = if point > 0 { "e+" } else { "e" };
                self.push_all(&[first, dot, rest, marker, itoa::Buffer::new().format(point - 1)]);
            }
        }
    }

    fn push_all(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.push(part.as_bytes()));
    }
}
