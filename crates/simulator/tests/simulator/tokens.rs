//! Every run of every world checks its fencing tokens. This shows that the check can fail.

use simulator::{Sabotage, Violation, cluster, migration, sentinel};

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
