//! An atomic move of slots leaves them with one owner, which has all their data.

use std::time::Duration;

use simulator::Stop;
use simulator::migration::{Move, Sabotage, Violation, run};

const BRIEFLY: Duration = Duration::from_millis(30);
/// Long enough to be declared failed.
const FOR_LONG: Duration = Duration::from_secs(4);

const TROUBLES: [fn(&mut Move); 10] = [
    |world| world.pause_target(Duration::from_millis(1500)),
    |world| {
        world.crash_source(Stop::Kill, BRIEFLY);
        world.pause_target(Duration::from_millis(1500));
    },
    |world| world.crash_source(Stop::Kill, BRIEFLY),
    |world| world.crash_source(Stop::PowerLoss, FOR_LONG),
    |world| world.crash_target(Stop::Kill, BRIEFLY),
    |world| world.crash_target(Stop::PowerLoss, BRIEFLY),
    |world| world.crash_target(Stop::PowerLoss, FOR_LONG),
    |world| world.sever(FOR_LONG),
    |world| {
        world.crash_source(Stop::PowerLoss, BRIEFLY);
        world.crash_target(Stop::PowerLoss, BRIEFLY);
    },
    |world| {
        world.crash_source(Stop::PowerLoss, BRIEFLY);
        world.crash_target(Stop::PowerLoss, FOR_LONG);
    },
];

/// The move as it stands after each of its steps.
fn at_each_step(seed: u64, sabotage: Option<Sabotage>) -> impl Iterator<Item = Move> {
    (0..).map_while(move |steps| {
        let mut world = Move::start(seed, sabotage, false);
        (0..steps).all(|_| world.step()).then_some(world)
    })
}

fn outcomes(
    seed: u64,
    sabotage: Option<Sabotage>,
    trouble: fn(&mut Move),
) -> impl Iterator<Item = Result<bool, Violation>> {
    at_each_step(seed, sabotage).map(move |mut world| {
        trouble(&mut world);
        world.settle()
    })
}

#[test]
fn an_untroubled_move_completes() {
    for seed in 0..20 {
        assert_eq!(Move::start(seed, None, false).settle(), Ok(true), "seed {seed}");
    }
}

#[test]
fn a_crash_of_either_side_at_any_step_loses_nothing() {
    let all = TROUBLES.into_iter().flat_map(|trouble| outcomes(0, None, trouble));
    let moved = all.collect::<Result<Vec<_>, _>>().unwrap();
    assert!(moved.contains(&true) && moved.contains(&false));
}

#[test]
fn the_source_serves_again_if_the_target_dies_before_its_claim_is_heard() {
    for mut world in at_each_step(1, None) {
        world.crash_target(Stop::PowerLoss, 2 * FOR_LONG);
        let has_resumed = world.source_serves_within(FOR_LONG * 3 / 2);
        assert_eq!(world.settle(), Ok(!has_resumed));
    }
}

#[test]
fn random_faults_lose_nothing() {
    for seed in 0..100 {
        run(seed, None, false).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
}

#[test]
fn the_checks_catch_a_broken_driver() {
    let [late_target, forgetful_source, _, _, restarted_target, ..] = TROUBLES;
    for (sabotage, trouble) in [
        (Sabotage::ThawInDoubt, late_target),
        (Sabotage::ForgetPromise, forgetful_source),
        (Sabotage::SkipSync, restarted_target),
    ] {
        let mut all = (0..8).flat_map(|seed| outcomes(seed, Some(sabotage), trouble));
        assert!(all.any(|outcome| outcome.is_err()), "{sabotage:?}");
    }
}
