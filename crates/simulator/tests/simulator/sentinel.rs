//! Sentinel and replication together, in simulated time.

use std::time::Duration;

use simulator::sentinel::{Deployment, Layout, run};
use simulator::{Fault, Sabotage, Stop, Violation, World};

const LONG: Duration = Duration::from_secs(60);

fn layout() -> Layout {
    Layout {
        nodes: 3,
        sentinels: 3,
        quorum: 2,
        min_replicas_to_ack: 1,
        down_after: Duration::from_secs(5),
        priorities: Vec::new(),
        saves_data: false,
        has_config_file: true,
    }
}

fn start(layout: &Layout, seed: u64) -> Deployment {
    Deployment::start(layout, fastrand::Rng::with_seed(seed), None, false).unwrap()
}

/// How long it takes for another node than the first to be named, and to take writes.
fn outage(world: &mut Deployment) -> Duration {
    let began = world.simulation.now();
    while !world.primary().is_some_and(|primary| primary != 0 && world.takes_writes(primary)) {
        world.simulation.step();
        assert!(world.simulation.now().since(began) < LONG, "no failover");
    }
    world.simulation.now().since(began)
}

fn median_outage(min_replicas_to_ack: u32, fault: &Fault) -> Duration {
    let mut outages = [0, 1, 2, 3, 4].map(|seed| {
        let mut world = start(&Layout { min_replicas_to_ack, ..layout() }, seed);
        world.simulation.inflict(fault.clone(), LONG);
        outage(&mut world)
    });
    outages.sort();
    outages[2]
}

#[test]
fn every_promise_holds_under_random_faults() {
    // In the last, both nodes of a failover restart in their first roles.
    for seed in (0..40).chain([6667]) {
        assert_eq!(
            run(seed, None, false),
            Ok(()),
            "replay it with `simulate sentinel --seed {seed}`"
        );
    }
}

#[test]
fn each_planted_bug_is_caught_and_replays_from_its_seed() {
    let is_expected = |sabotage, outcome| match sabotage {
        Sabotage::VoteForAll => matches!(outcome, Err(Violation::TwoLeaders(_))),
        Sabotage::NoRestartGuard => matches!(outcome, Err(Violation::Wiped(_))),
        Sabotage::NoFences => matches!(outcome, Err(Violation::AcknowledgedWriteLost(_))),
        _ => false,
    };
    for sabotage in [Sabotage::VoteForAll, Sabotage::NoRestartGuard, Sabotage::NoFences] {
        let run = |seed| run(seed, Some(sabotage), false);
        let seed = (0..500).find(|seed| is_expected(sabotage, run(*seed)));
        let seed = seed.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
        assert_eq!(run(seed), run(seed));
    }
}

#[test]
fn a_dead_primary_is_replaced_without_the_timeout() {
    for acks in [0, 1] {
        let outage = median_outage(acks, &Fault::Stop { host: 0, how: Stop::Kill });
        assert!(outage < Duration::from_millis(500), "{outage:?}");
    }
}

#[test]
fn a_silent_primary_is_replaced_just_after_the_timeout() {
    for fault in [Fault::Pause(0), Fault::Stop { host: 0, how: Stop::PowerLoss }] {
        let outage = median_outage(1, &fault);
        assert!((5000..5500).contains(&outage.as_millis()), "{outage:?}");
    }
}

#[test]
fn a_primary_behind_a_firewall_holds_its_writes() {
    let mut world = start(&Layout { min_replicas_to_ack: 0, ..layout() }, 0);
    world.simulation.inflict(Fault::Firewall(0), Duration::from_secs(5));
    outage(&mut world);
    assert!(!world.takes_writes(0));
    assert_eq!(world.check(LONG), Ok(()));
}

#[test]
fn a_minority_of_sentinels_changes_nothing() {
    let mut world = start(&Layout { quorum: 1, ..layout() }, 0);
    world.simulation.inflict(Fault::Partition(vec![1, 3]), Duration::from_secs(30));
    assert_eq!(world.check(LONG), Ok(()));
    assert_eq!(world.primary(), Some(0));
}

#[test]
fn a_failover_waits_for_the_replica_that_may_have_the_last_write() {
    let mut world = start(&layout(), 0);
    world.simulation.inflict(Fault::Partition(vec![1]), Duration::from_secs(1));
    world.simulation.run_for(Duration::from_millis(900));
    world.simulation.inflict(Fault::Pause(2), Duration::from_secs(20));
    world.simulation.inflict(Fault::Stop { host: 0, how: Stop::PowerLoss }, LONG);
    assert!(outage(&mut world) > Duration::from_secs(20));
    assert_eq!(world.primary(), Some(2));
    let before = world.acknowledged_writes();
    assert_eq!(world.check(LONG * 2), Ok(()));
    assert!(world.acknowledged_writes() > before);
}

#[test]
fn priority_picks_the_replica_and_zero_is_never_picked() {
    for (priorities, chosen) in [([100, 100, 10], 2), ([100, 10, 100], 1), ([100, 0, 200], 2)] {
        let layout = Layout { min_replicas_to_ack: 0, priorities: priorities.into(), ..layout() };
        let mut world = start(&layout, 0);
        world.simulation.inflict(Fault::Stop { host: 0, how: Stop::Kill }, LONG);
        outage(&mut world);
        assert_eq!(world.primary(), Some(chosen));
    }
}

#[test]
fn sentinels_in_tilt_do_nothing_until_it_ends() {
    let mut world = start(&layout(), 0);
    for (host, by_ms) in [(3, -10_000), (4, 10_000)] {
        world.simulation.inflict(Fault::ClockJump { host, by_ms }, Duration::ZERO);
    }
    world.simulation.inflict(Fault::Stop { host: 0, how: Stop::Kill }, LONG);
    assert!((30..33).contains(&outage(&mut world).as_secs()));
}
