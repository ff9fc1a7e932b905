//! The Cluster bus: a quick set of seeds, and the scenes that its promises are about.

use std::time::Duration;

use simulator::cluster::{Deployment, Layout, run};
use simulator::{Fault, Sabotage, Stop, Violation, World};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn start(layout: &Layout, sabotage: Option<Sabotage>) -> Deployment {
    Deployment::start(layout, fastrand::Rng::with_seed(1), sabotage, false).unwrap()
}

fn stop(world: &mut Deployment, host: usize, how: Stop, span: Duration) {
    world.simulation.inflict(Fault::Stop { host, how }, span);
}

#[test]
fn random_faults_break_no_promise() {
    for seed in 0..12 {
        assert_eq!(run(seed, None, false), Ok(()), "replay with `simulate cluster --seed {seed}`");
    }
}

#[test]
fn killed_primaries_are_replaced_within_a_second_even_two_at_once() {
    for min_replicas_to_ack in [0, 1] {
        let mut world = start(&Layout { min_replicas_to_ack, ..Layout::plain(5, 1) }, None);
        [0, 2].into_iter().for_each(|host| stop(&mut world, host, Stop::Kill, 3 * SECOND));
        world.simulation.run_for(SECOND);
        assert!(world.takes_writes(1) && world.all_route_to(0, 1));
        assert!(world.takes_writes(3) && world.all_route_to(1, 3));
        assert_eq!(world.check(MINUTE), Ok(()));
    }
}

#[test]
fn a_silent_primary_gets_the_whole_timeout_and_loses_no_acknowledged_write() {
    let layout = Layout { min_replicas_to_ack: 1, node_timeout: 4 * SECOND, ..Layout::plain(3, 2) };
    let mut world = start(&layout, None);
    world.simulation.inflict(Fault::Pause(0), 12 * SECOND);
    world.simulation.run_for(layout.node_timeout);
    assert_eq!(world.primary(0), Some(0));
    world.simulation.run_for(6 * SECOND);
    assert_ne!(world.primary(0), Some(0));
    assert!(world.acknowledged_writes() > 100);
    assert_eq!(world.check(MINUTE), Ok(()));
}

#[test]
fn a_primary_that_a_firewall_makes_look_dead_stops_taking_writes() {
    let mut world = start(&Layout::plain(3, 1), None);
    world.simulation.inflict(Fault::Firewall(0), 5 * SECOND);
    for _ in 0..400 {
        world.simulation.run_for(SECOND / 100);
        assert!(!(world.takes_writes(0) && world.takes_writes(1)));
    }
    assert!(world.takes_writes(1));
    assert_eq!(world.check(MINUTE), Ok(()));
}

#[test]
fn the_restart_of_a_primary_without_replicas_does_not_take_the_others_down() {
    let mut world = start_without_replicas();
    stop(&mut world, 0, Stop::Kill, 2 * SECOND);
    world.simulation.run_for(SECOND);
    assert!(world.takes_writes(1));
    world.simulation.run_for(4 * SECOND);
    assert!(world.takes_writes(0));
}

fn start_without_replicas() -> Deployment {
    let mut world =
        Deployment::introduce(&Layout::plain(3, 0), fastrand::Rng::with_seed(1), None, false);
    world.simulation.run_for(8 * SECOND);
    assert!(world.views_agree());
    world
}

#[test]
fn an_empty_restart_wipes_nothing_and_the_check_would_see_it() {
    for sabotage in [None, Some(Sabotage::NoRestartGuard)] {
        let mut world = start(&Layout::plain(1, 1), sabotage);
        world.note_settled();
        stop(&mut world, 0, Stop::DiskLoss, SECOND / 10);
        let outcome = world.check(MINUTE);
        assert!(
            if sabotage.is_none() {
                outcome.is_ok()
            } else {
                matches!(outcome, Err(Violation::Wiped(_)))
            },
            "{outcome:?}"
        );
    }
}

#[test]
fn a_shard_with_too_many_restarts_for_an_election_resumes_from_its_primarys_aof() {
    let crash = |hosts: &[usize], how| {
        let mut world = start(&Layout { min_replicas_to_ack: 1, ..Layout::plain(3, 2) }, None);
        world.simulation.hosts.iter_mut().for_each(|node| node.data.has_journal = true);
        world.simulation.run_for(SECOND);
        hosts.iter().for_each(|host| stop(&mut world, *host, how, SECOND));
        world.check(MINUTE / 4)
    };
    assert_eq!(crash(&[0, 1], Stop::Kill), Ok(()));
    assert_eq!(crash(&[0, 1, 2], Stop::Kill), Ok(()));
    // The AOF may have lost its end, so it takes an operator to say which copy is to count.
    assert_eq!(crash(&[0, 1, 2], Stop::PowerLoss), Err(Violation::NoConvergence));
}

#[test]
fn voters_that_vote_twice_are_caught() {
    for sabotage in [None, Some(Sabotage::VoteForAll)] {
        let mut world = start(&Layout::plain(3, 2), sabotage);
        for host in [1, 2] {
            world.command(host, |cluster| cluster.fail_over(topology::cluster::Insistence::Force));
        }
        let outcome = world.check(MINUTE);
        assert!(
            if sabotage.is_none() {
                outcome.is_ok()
            } else {
                matches!(outcome, Err(Violation::TwoOwners { .. }))
            },
            "{outcome:?}"
        );
    }
}

#[test]
fn one_spare_replica_moves_to_a_primary_that_has_lost_its_own() {
    let mut world = start(&Layout { migrates_replicas: true, ..Layout::plain(3, 2) }, None);
    [1, 2].into_iter().for_each(|host| stop(&mut world, host, Stop::Kill, MINUTE));
    world.simulation.run_for(20 * SECOND);
    let orphan = world.id(0);
    let has_moved = |host: &usize| {
        world.simulation.hosts[*host].cluster().unwrap().myself().primary == Some(orphan)
    };
    assert_eq!((3..9).filter(has_moved).count(), 1);
}

#[test]
fn primaries_that_take_a_slot_in_one_epoch_come_to_agree() {
    let mut world = start_without_replicas();
    for host in [1, 2] {
        assert_eq!(
            world.command(host, |cluster| cluster.take_slots(&[7].into_iter().collect())),
            Some(4)
        );
    }
    world.simulation.run_for(20 * SECOND);
    let owners = [0, 1, 2].map(|host| world.command(host, |cluster| cluster.owner(7).unwrap().id));
    assert!(world.views_agree() && owners.iter().all(|owner| *owner == owners[0]));
}

#[test]
fn a_hundred_nodes_agree_within_seconds() {
    let mut world =
        Deployment::introduce(&Layout::plain(50, 1), fastrand::Rng::with_seed(0), None, false);
    world.simulation.run_for(3 * SECOND);
    assert_eq!(world.disagreement(), None);
}
