//! The decimal digits of a double, by Florian Loitsch's Grisu2.
//!
//! They always read back as the same double, but now and then there is one more than need be.
//! Redis prints with this algorithm, so a better one would make replies differ from its own.

/// `mantissa` times two to the `exponent`, with the mantissa's top bit set.
#[derive(Clone, Copy)]
struct Binary {
    mantissa: u64,
    exponent: i32,
}

const LOWEST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;

/// Every eighth power of ten.
const POWERS: [Binary; 87] = {
    let mut powers = [Binary { mantissa: 0, exponent: 0 }; 87];
    let mut at = 0;
    while at < powers.len() {
        powers[at] = power_of_ten(LOWEST_POWER + at as i32 * POWER_STEP);
        at += 1;
    }
    powers
};

/// Works in 124 bits, so that the errors stay far below the 64 that are kept.
const fn power_of_ten(mut power: i32) -> Binary {
    let (mut mantissa, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        mantissa = if power > 0 { mantissa * 10 } else { (mantissa << 4) / 10 };
        let excess = mantissa.ilog2() - 123;
        mantissa >>= excess;
        exponent += excess as i32 - if power > 0 { 0 } else { 4 };
        power -= power.signum();
    }
    Binary { mantissa: ((mantissa + (1 << 59)) >> 60) as u64, exponent: exponent + 60 }
}

/// A positive, finite number as digits and the power of ten to multiply them by.
pub fn decimal(number: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (fraction, biased) = (number.to_bits() % HIDDEN_BIT, (number.to_bits() >> 52) as i32);
    let mantissa = if biased == 0 { fraction } else { fraction | HIDDEN_BIT };
    // The points halfway to the neighbouring doubles. Below a power of two, they lie closer.
    let shift = mantissa.leading_zeros();
    let (middle, half_step) = (mantissa << shift, 1 << (shift - 1));
    let (low, high) =
        (middle - (half_step >> u32::from(mantissa == HIDDEN_BIT)), middle + half_step);
    let exponent = biased.max(1) - 1075 - shift as i32;

    // Scaling by this power leaves between 32 and 60 bits after the binary point.
    let estimate = (f64::from(-exponent - POWERS.len() as i32) * std::f64::consts::LOG10_2) as i32;
    let point_with = |index: i32| -(exponent + POWERS[index as usize].exponent + 64);
    let mut index = (estimate - LOWEST_POWER) / POWER_STEP;
    while !(32..=60).contains(&point_with(index)) {
        index += if point_with(index) > 60 { 1 } else { -1 };
    }
    let factor = u128::from(POWERS[index as usize].mantissa);
    let scale = |bits: u64| ((u128::from(bits) * factor + (1 << 63)) >> 64) as u64;
    let (digits, power) =
        shortest_between(scale(low) + 1, scale(middle), scale(high) - 1, point_with(index) as u32);
    (digits, power - (LOWEST_POWER + index * POWER_STEP))
}

/// Cuts `high` to the fewest digits that stay above `low`, and then steps towards `middle`. All
/// three have `point` bits after the binary point.
fn shortest_between(low: u64, middle: u64, high: u64, point: u32) -> (u64, i32) {
    let (mut width, mut overshoot) = (high - low, high - middle);
    let (mut digits, mut power, mut unit) = (high >> point, 0, 1u64 << point);
    let mut cut = high & (unit - 1);
    if cut <= width {
        while digits >= 10 && cut + digits % 10 * unit <= width {
            (digits, power, cut, unit) =
                (digits / 10, power + 1, cut + digits % 10 * unit, unit * 10);
        }
    } else {
        while cut >= width {
            (digits, power) = (digits * 10 + ((cut * 10) >> point), power - 1);
            (cut, width, overshoot) = ((cut * 10) & (unit - 1), width * 10, overshoot * 10);
        }
    }
    while cut < overshoot
        && width - cut >= unit
        && (cut + unit < overshoot || overshoot - cut > cut + unit - overshoot)
    {
        (digits, cut) = (digits - 1, cut + unit);
    }
    (digits, power)
}
