//! The plans of `larder cluster`, which need no servers.

use admin::cluster::plan::{Role, balance, lay_out};
use topology::Address;
use topology::cluster::{SLOT_COUNT, SlotSet};

fn slots_of(roles: &[Role]) -> Vec<SlotSet> {
    let primaries = roles.iter().filter_map(|role| match role {
        Role::Primary(slots) => Some((**slots).clone()),
        Role::Replica(_) => None,
    });
    primaries.collect()
}

fn on_hosts(hosts: &str) -> Vec<Address> {
    hosts.chars().zip(7000..).map(|(host, port)| Address::new(host, port)).collect()
}

#[test]
fn a_new_cluster_serves_each_slot_once() {
    for primaries in [1, 3, 7, 100] {
        let slots = slots_of(&lay_out(&on_hosts(&"a".repeat(primaries * 2 + 1)), primaries));
        assert_eq!(slots.len(), primaries);
        assert!(slots.iter().flat_map(SlotSet::iter).eq(0..SLOT_COUNT as u16));
    }
}

#[test]
fn no_replica_shares_a_host_with_its_primary_if_it_need_not() {
    for hosts in ["aabbcc", "abcabc", "aaabbb", "aaabbbccc"] {
        let addresses = on_hosts(hosts);
        for (address, role) in addresses.iter().zip(lay_out(&addresses, 3)) {
            if let Role::Replica(primary) = role {
                assert_ne!(address.host, addresses[primary].host, "on {hosts}");
            }
        }
    }
}

/// Returns how many slots moved.
fn rebalance(slots: &mut [SlotSet], weights: &[u32]) -> usize {
    let moves = balance(&Vec::from_iter(slots.iter().zip(weights.iter().copied())));
    for planned in &moves {
        slots[planned.from] = slots[planned.from].without(&planned.slots);
        planned.slots.iter().for_each(|slot| assert!(slots[planned.to].insert(slot)));
    }
    moves.iter().map(|planned| planned.slots.len()).sum()
}

#[test]
fn balancing_moves_the_fewest_slots_and_then_none() {
    let mut slots = slots_of(&lay_out(&on_hosts("abc"), 3));
    slots.push(SlotSet::EMPTY);
    assert_eq!(rebalance(&mut slots, &[1, 1, 1, 1]), 4096);
    assert!(slots.iter().all(|slots| slots.len() == 4096));

    for weights in [[0, 1, 1, 1], [3, 1, 2, 1], [0, 0, 5, 0]] {
        assert!(rebalance(&mut slots, &weights) > 0);
        assert_eq!(slots.iter().map(SlotSet::len).sum::<usize>(), SLOT_COUNT);
        for (slots, weight) in slots.iter().zip(weights) {
            let share = SLOT_COUNT * weight as usize / weights.iter().sum::<u32>() as usize;
            assert!(slots.len().abs_diff(share) <= usize::from(weight > 0));
        }
        assert_eq!(rebalance(&mut slots, &weights), 0);
    }
}
