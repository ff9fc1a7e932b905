//! The checks behind PFSELFTEST.

use super::{EMPTY, Invalid, REGISTERS, SketchMut, dense};

/// What went wrong, in words.
#[derive(Debug)]
pub struct SelfTestFailure(pub String);

impl From<Invalid> for SelfTestFailure {
    fn from(invalid: Invalid) -> Self {
        Self(format!("a sketch became invalid: {invalid:?}"))
    }
}

pub fn self_test(seed: u64, max_sparse_bytes: usize) -> Result<(), SelfTestFailure> {
    check_packing(seed)?;
    check_estimates(seed, max_sparse_bytes)
}

fn check_packing(seed: u64) -> Result<(), SelfTestFailure> {
    const ROUNDS: usize = 16;
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut one_by_one, mut at_once) = ([0; dense::BYTES], [0; dense::BYTES]);
    for _ in 0..ROUNDS {
        let values: [u8; REGISTERS] = std::array::from_fn(|_| random.u8(..64));
        let mut unpacked = [0; REGISTERS];
        (0..REGISTERS).for_each(|index| dense::set(&mut one_by_one, index, values[index]));
        dense::pack(&values, &mut at_once);
        dense::merge_into(&one_by_one, &mut unpacked);
        let is_wrong = |&index: &usize| {
            unpacked[index] != values[index] || dense::get(&at_once, index) != values[index]
        };
        if let Some(index) = (0..REGISTERS).find(is_wrong) {
            return Err(SelfTestFailure(format!("register {index} lost its value")));
        }
    }
    Ok(())
}

fn check_estimates(seed: u64, max_sparse_bytes: usize) -> Result<(), SelfTestFailure> {
    let (mut first, mut second) = (EMPTY.to_vec(), EMPTY.to_vec());
    let mut sparse = SketchMut::new(&mut first, max_sparse_bytes)?;
    let mut dense = SketchMut::new(&mut second, 0)?;
    let mut added = 0;
    for checkpoint in (0..=6).map(|power| 10u64.pow(power)) {
        for element in (added..checkpoint).map(|nth| (nth ^ seed).to_le_bytes()) {
            sparse.add(&element)?;
            dense.add(&element)?;
        }
        added = checkpoint;
        let count = dense.view().count()?;
        if sparse.view().count()? != count {
            return Err(SelfTestFailure(format!("the encodings disagree at {added} elements")));
        }
        // Six standard errors, and two collisions, which matter among a few elements.
        let tolerance = 6.0 * 1.04 / (REGISTERS as f64).sqrt() * added as f64 + 2.0;
        if (count as f64 - added as f64).abs() > tolerance {
            return Err(SelfTestFailure(format!("counted {count} of {added} elements")));
        }
    }
    Ok(())
}
