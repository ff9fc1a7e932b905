//! Each target on its seeds, and on a few seeded mutations of them. `fuzz` goes much further.

use std::panic;

use fastrand::Rng;

const MUTATIONS: usize = 150;

fn mutated(seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    let (at, other) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
    match rng.u8(..5) {
        0 => bytes[at] = rng.u8(..),
        1 => bytes[at] = seed[other],
        2 => bytes.truncate(at),
        3 => _ = bytes.remove(at),
        _ => _ = bytes.splice(at..at, seed[other..].iter().take(8).copied()),
    }
    bytes
}

#[test]
fn no_input_panics_a_parser() {
    let mut failures = Vec::new();
    for target in parsers::targets() {
        let (mut rng, mut inputs) = (Rng::with_seed(1), target.seeds.clone());
        inputs.retain(|seed| !seed.is_empty());
        assert!(!inputs.is_empty(), "{} has no seeds", target.name);
        let seeds = inputs.len();
        for round in 0..MUTATIONS {
            inputs.push(mutated(&inputs[round % seeds], &mut rng));
        }
        let failure =
            inputs.iter().find(|input| panic::catch_unwind(|| (target.run)(input)).is_err());
        failures.extend(failure.map(|input| format!("{}: {}", target.name, input.escape_ascii())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
