//! An atomic move of slots leaves them with one owner, which has all their data.

use std::time::Duration;

use simulator::cluster::Layout;
use simulator::migration::{Move, run};
use simulator::{Fault, Sabotage, Stop, Violation, World};
use topology::cluster::Insistence;

const BRIEFLY: Duration = Duration::from_millis(30);
/// Enough for the rest of a move.
const A_MOMENT: Duration = Duration::from_millis(150);
/// Longer than a restarted node waits to serve. Without replicas, too short to be declared failed.
const A_WHILE: Duration = Duration::from_secs(3);
const SOURCE: usize = 0;

type Trouble = fn(&mut Move);

fn layout(replicas: usize) -> Layout {
    Layout {
        min_replicas_to_ack: replicas as u32,
        node_timeout: Duration::from_millis(if replicas == 0 { 3500 } else { 1500 }),
        ..Layout::plain(3, replicas)
    }
}

/// Replicas, but no `min-replicas-to-ack`, and so no pledges.
fn unpledged() -> Layout {
    Layout { min_replicas_to_ack: 0, ..layout(1) }
}

fn target(world: &Move) -> usize {
    world.cluster.layout.hosts_of(1).start
}

/// Enough to be declared failed.
fn long(world: &Move) -> Duration {
    world.cluster.layout.node_timeout * 3
}

fn stop(world: &mut Move, host: usize, how: Stop, span: Duration) {
    world.simulation().inflict(Fault::Stop { host, how }, span);
}

fn cut(world: &mut Move, from: usize, to: &[usize]) {
    let span = long(world);
    world.simulation().inflict(Fault::Cut { from: vec![from], to: to.to_vec() }, span);
}

fn late_target(world: &mut Move) {
    let target = target(world);
    world.simulation().inflict(Fault::Pause(target), A_WHILE);
}

fn restarted_source(world: &mut Move) {
    stop(world, SOURCE, Stop::Kill, BRIEFLY);
    late_target(world);
}

fn dead_target(world: &mut Move) {
    stop(world, target(world), Stop::PowerLoss, long(world));
}

/// Only the source hears of its claim, and not in time to tell its replica.
fn target_dies_unheard(world: &mut Move) {
    cut(world, 2, &[1, 3, 4, 5, 6, 7, 8, 9]);
    cut(world, SOURCE, &[3]);
    world.simulation().run_for(A_MOMENT);
    stop(world, 2, Stop::PowerLoss, long(world) * 3 / 2);
}

/// Only the source hears of the target's claim, and tells its replica to drop the keys.
fn source_dies_unheard(world: &mut Move) {
    cut(world, 2, &[1, 4, 5, 6, 7, 8, 9]);
    world.simulation().run_for(A_MOMENT);
    stop(world, SOURCE, Stop::Kill, long(world));
}

fn start(layout: &Layout, sabotage: Option<Sabotage>) -> Move {
    Move::start(layout, fastrand::Rng::with_seed(1), sabotage, false).unwrap()
}

/// The move as it stands after each of its steps.
fn at_each_step(layout: Layout, sabotage: Option<Sabotage>) -> impl Iterator<Item = Move> {
    (0..).map_while(move |steps| {
        let mut world = start(&layout, sabotage);
        (0..steps).all(|_| world.step()).then_some(world)
    })
}

/// With five shards, a replica can be elected without the votes of the two that are moving slots.
fn about_to_offer(layout: Layout, sabotage: Option<Sabotage>) -> Move {
    let mut world = start(&Layout { shards: 5, ..layout }, sabotage);
    while !world.has_promised() {
        assert!(world.step());
    }
    world
}

/// Whether the slots have moved.
fn outcome(mut world: Move, trouble: Trouble) -> Result<bool, Violation> {
    trouble(&mut world);
    world.check(Move::RECOVERY).map(|()| world.has_moved())
}

fn assert_nothing_is_lost(replicas: usize, troubles: &[Trouble]) {
    let mut moved = Vec::new();
    for (index, trouble) in troubles.iter().enumerate() {
        for (step, world) in at_each_step(layout(replicas), None).enumerate() {
            let outcome = outcome(world, *trouble);
            moved.push(outcome.unwrap_or_else(|it| panic!("trouble {index}, step {step}: {it}")));
        }
    }
    assert!(moved.contains(&true) && moved.contains(&false));
}

#[test]
fn an_untroubled_move_completes() {
    for replicas in 0..3 {
        assert_eq!(outcome(start(&layout(replicas), None), |_| {}), Ok(true));
    }
}

#[test]
fn a_claim_that_only_the_source_has_heard_outlives_either_primary() {
    for trouble in [target_dies_unheard, source_dies_unheard] {
        assert_eq!(outcome(about_to_offer(unpledged(), None), trouble), Ok(true));
    }
    assert!(
        outcome(about_to_offer(unpledged(), Some(Sabotage::IgnoreMarks)), target_dies_unheard)
            .is_err()
    );
}

/// The voters hear nothing of the move, and elect the source's replica under a greater epoch, while
/// the target is already having writes acknowledged.
fn source_fails_over_behind_the_targets_back(world: &mut Move) {
    let span = long(world) * 2;
    let cut = |from: &[usize], to: &[usize]| Fault::Cut { from: from.into(), to: to.into() };
    world.simulation().inflict(cut(&[2, 3], &[1, 4, 5, 6, 7, 8, 9]), span);
    world.simulation().inflict(cut(&[2, 3], &[SOURCE]), span);
    world.simulation().run_for(A_MOMENT);
    stop(world, SOURCE, Stop::Kill, span);
}

/// The target serves the slots where nobody can tell, for so long that it is declared failed.
fn target_falls_silent(world: &mut Move) {
    let span = long(world) * 2;
    let others = vec![SOURCE, 1, 4, 5, 6, 7, 8, 9];
    world.simulation().inflict(Fault::Cut { from: vec![2, 3], to: others }, span);
}

#[test]
fn a_claim_that_nobody_has_heard_is_not_overruled() {
    for trouble in [source_fails_over_behind_the_targets_back, target_falls_silent] {
        assert_eq!(outcome(about_to_offer(layout(1), None), trouble), Ok(true));
    }
    let careless = about_to_offer(layout(1), Some(Sabotage::IgnorePledges));
    let outcome = outcome(careless, source_fails_over_behind_the_targets_back);
    assert!(matches!(outcome, Err(Violation::KeyLost(_))), "{outcome:?}");
}

#[test]
fn both_primaries_can_die_in_the_middle_of_the_handover() {
    for moment in [1, 4, 6] {
        let mut world = about_to_offer(layout(1), None);
        world.simulation().run_for(Duration::from_millis(5) * moment);
        let both: Trouble =
            |world| [SOURCE, 2].into_iter().for_each(|host| stop(world, host, Stop::Kill, A_WHILE));
        assert!(outcome(world, both).is_ok(), "after {moment} steps");
    }
}

#[test]
fn a_primary_that_has_lost_its_disk_does_not_give_its_empty_slots_away() {
    let mut world = start(&layout(1), None);
    stop(&mut world, SOURCE, Stop::DiskLoss, BRIEFLY);
    world.simulation().inflict(Fault::Pause(1), A_MOMENT * 8);
    world.simulation().run_for(A_MOMENT * 2);
    world.begin();
    assert_eq!(world.check(Move::RECOVERY), Ok(()));
}

#[test]
fn a_crash_of_either_side_at_any_step_loses_nothing() {
    let troubles: [Trouble; 7] = [
        late_target,
        restarted_source,
        dead_target,
        |world| stop(world, SOURCE, Stop::PowerLoss, long(world)),
        |world| stop(world, 1, Stop::Kill, BRIEFLY),
        |world| {
            [SOURCE, 1].into_iter().for_each(|host| stop(world, host, Stop::PowerLoss, BRIEFLY))
        },
        |world| {
            [(SOURCE, 1), (1, SOURCE)].into_iter().for_each(|(from, to)| cut(world, from, &[to]))
        },
    ];
    assert_nothing_is_lost(0, &troubles);
}

#[test]
fn a_failover_of_either_side_at_any_step_loses_nothing() {
    let troubles: [Trouble; 4] = [
        |world| stop(world, SOURCE, Stop::Kill, BRIEFLY),
        |world| stop(world, 2, Stop::Kill, BRIEFLY),
        |world| _ = world.cluster.command(1, |cluster| cluster.fail_over(Insistence::Plain)),
        |world| _ = world.cluster.command(3, |cluster| cluster.fail_over(Insistence::Force)),
    ];
    assert_nothing_is_lost(1, &troubles);
}

#[test]
fn the_source_serves_again_if_the_target_dies_before_its_claim_is_heard() {
    for mut world in at_each_step(layout(0), None) {
        let span = long(&world);
        stop(&mut world, 1, Stop::PowerLoss, span + A_WHILE);
        world.simulation().run_for(span + A_WHILE / 2);
        let has_thawed = world.has_thawed(SOURCE);
        assert_eq!(world.check(Move::RECOVERY), Ok(()));
        assert_eq!(world.has_moved(), !has_thawed);
    }
}

#[test]
fn random_faults_lose_nothing() {
    for seed in 0..4 {
        assert_eq!(
            run(seed, None, false),
            Ok(()),
            "replay with `simulate migration --seed {seed}`"
        );
    }
}

#[test]
fn the_checks_catch_a_broken_driver() {
    let cases: [(Sabotage, Layout, Trouble); 3] = [
        (Sabotage::ThawInDoubt, layout(0), late_target),
        (Sabotage::ForgetPromise, layout(0), restarted_source),
        (Sabotage::SkipSync, unpledged(), |world| {
            cut(world, 2, &[3]);
            world.simulation().run_for(A_MOMENT * 2);
            dead_target(world);
        }),
    ];
    for (sabotage, layout, trouble) in cases {
        let mut all = at_each_step(layout, Some(sabotage));
        assert!(all.any(|world| outcome(world, trouble).is_err()), "{sabotage:?}");
    }
}
