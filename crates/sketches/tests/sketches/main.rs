//! Measured error against what was asked for, and saved forms. Every input is seeded.

mod counters;
mod filters;
mod quantiles;
mod saving;

fn item(number: u64) -> Vec<u8> {
    format!("item:{number}").into_bytes()
}

/// Numbers below `range`, each about as likely as one over itself.
fn skewed(seed: u64, range: u64) -> impl Iterator<Item = u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || (range as f64).powf(rng.f64()) as u64)
}
