use fastrand::Rng;

const ROUNDS: usize = 4000;

/// Changes a byte, cuts a stretch, or copies in a stretch of another seed.
fn mutate(input: &mut Vec<u8>, seeds: &[&[u8]], rng: &mut Rng) {
    let donor = seeds[rng.usize(..seeds.len())];
    let graft = donor[rng.usize(..donor.len())..].iter().copied().take(rng.usize(1..12));
    let at = rng.usize(..=input.len());
    let end = input.len().min(at + rng.usize(..6));
    match rng.u8(..4) {
        0 => _ = input.splice(at..end, [rng.u8(..)]),
        1 => _ = input.drain(at..end),
        2 => _ = input.splice(at..at, graft),
        _ => _ = input.splice(at..end, graft),
    }
}

#[test]
fn no_mutation_panics_a_parser_or_yields_a_malformed_item() {
    for (name, run, seeds) in dynamodb::fuzzing::PARSERS {
        let mut rng = Rng::with_seed(12);
        for seed in seeds.iter().cycle().take(ROUNDS) {
            let mut input = seed.to_vec();
            for _ in 0..rng.usize(..4) {
                mutate(&mut input, seeds, &mut rng);
            }
            let outcome = std::panic::catch_unwind(|| run(&input));
            assert!(outcome.is_ok(), "{name}: {}", input.escape_ascii());
        }
    }
}
