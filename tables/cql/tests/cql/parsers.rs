//! Seeded mutations of each parser's seeds. None may panic.

use fastrand::Rng;

#[test]
fn mutated_input_never_panics() {
    let mut rng = Rng::with_seed(14);
    for (_, parse, seeds) in cql::fuzzing::PARSERS {
        for _ in 0..6000 {
            let mut input = seeds[rng.usize(..seeds.len())].to_vec();
            for _ in 0..rng.usize(..4) {
                let start = rng.usize(..=input.len());
                let end = (start + rng.usize(..6)).min(input.len());
                let donor = seeds[rng.usize(..seeds.len())];
                let piece = match rng.u8(..3) {
                    0 => vec![rng.u8(..)],
                    1 => vec![[0x00, 0xff, b'9', b'('][rng.usize(..4)]; end - start],
                    _ => donor[rng.usize(..donor.len())..]
                        .iter()
                        .take(rng.usize(..24))
                        .copied()
                        .collect(),
                };
                input.splice(start..end, piece);
            }
            parse(&input);
        }
    }
}
