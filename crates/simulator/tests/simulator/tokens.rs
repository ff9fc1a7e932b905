//! Every run of every world checks its fencing tokens.

use simulator::{Sabotage, Violation, cluster, migration, sentinel};

#[test]
fn a_primary_that_is_elected_again_begins_a_new_term() {
    // In each, it never learns that it had been replaced.
    for seed in [1125, 1152, 1491] {
        assert_eq!(sentinel::run(seed, None, false), Ok(()));
    }
}

#[test]
fn tokens_need_both_the_disk_and_the_epoch() {
    for run in [sentinel::run, cluster::run, migration::run] {
        for sabotage in [Sabotage::ForgetTerm, Sabotage::TermWithoutEpoch] {
            let is_caught = |seed| {
                let outcome = run(seed, Some(sabotage), false);
                matches!(outcome, Err(Violation::TokenRepeated(_) | Violation::TokenFell(_)))
            };
            assert!((0..100).any(is_caught), "{sabotage:?} went unnoticed");
        }
    }
}
