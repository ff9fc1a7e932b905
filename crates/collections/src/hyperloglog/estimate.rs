//! Otmar Ertl's improved raw estimator, which is accurate over the whole range without bias tables.
//!
//! The floating-point operations come in the same order as in Redis, so the counts are equal.

use std::f64::consts::LOG2_E;

use multiversion::multiversion;

use super::{REGISTERS, RUN_BITS};

/// How many registers hold each value.
pub type Histogram = [u32; 64];

const M: f64 = REGISTERS as f64;
/// Up to this value, 2^-value is a whole number of units, and the sum of a block of those fits
/// 32 bits.
const FIXED_POINT: u8 = 23;

pub fn from_histogram(histogram: &Histogram) -> i64 {
    let (lower, saturated) = (&histogram[1..=RUN_BITS as usize], histogram[RUN_BITS as usize + 1]);
    let top = M * tau((M - f64::from(saturated)) / M);
    let sum = lower.iter().rev().fold(top, |sum, &count| (sum + f64::from(count)) * 0.5);
    finish(sum, histogram[0])
}

pub fn from_registers(registers: &[u8; REGISTERS]) -> i64 {
    if let Some((sum, zeros)) = exact_sum(registers) {
        return finish(sum, zeros);
    }
    let mut histogram = [0; 64];
    registers.iter().for_each(|&value| histogram[usize::from(value) % 64] += 1);
    from_histogram(&histogram)
}

/// The sum of 2^-value over the registers that are not zero, and the number that are. Integers
/// add far faster than a histogram fills. Gives up where the sum in floating point could round.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn exact_sum(registers: &[u8; REGISTERS]) -> Option<(f64, u32)> {
    const MAX_EXACT: u8 = 38;
    let unit = |value: u8| 1.0 / (1u64 << value) as f64;
    let (mut sum, mut zeros) = (0.0, 0);
    for block in registers.as_chunks::<256>().0 {
        let highest = block.iter().fold(0, |highest, &value| value.max(highest));
        if highest == 0 {
            (sum, zeros) = (sum + block.len() as f64, zeros + block.len() as u32);
            continue;
        }
        zeros += u32::from(block.iter().map(|&value| u16::from(value == 0)).sum::<u16>());
        if highest <= FIXED_POINT {
            let units = block.iter().map(|&value| (1u32 << FIXED_POINT) >> (value % 32));
            sum += f64::from(units.sum::<u32>()) * unit(FIXED_POINT);
        } else if highest <= MAX_EXACT {
            sum += block.iter().copied().map(unit).sum::<f64>();
        } else {
            return None;
        }
    }
    Some((sum - f64::from(zeros), zeros))
}

fn finish(sum: f64, zeros: u32) -> i64 {
    const ALPHA: f64 = 0.5 * LOG2_E;
    let estimate = (ALPHA * M * M / (sum + M * sigma(f64::from(zeros) / M))).round();
    // Only forged registers overflow. Redis then gives the lowest integer.
    if estimate < i64::MAX as f64 { estimate as i64 } else { i64::MIN }
}

/// Corrects for registers that are still zero.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut weight, mut sum) = (1.0, x);
    loop {
        x *= x;
        let next = sum + x * weight;
        if next == sum {
            return sum;
        }
        (sum, weight) = (next, weight + weight);
    }
}

/// Corrects for registers that are saturated.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut weight, mut sum) = (1.0, 1.0 - x);
    loop {
        (x, weight) = (x.sqrt(), weight * 0.5);
        let next = sum - (1.0 - x) * (1.0 - x) * weight;
        if next == sum {
            return sum / 3.0;
        }
        sum = next;
    }
}
