//! Who should have which slots and replicas. Nothing here does any I/O.

use std::cmp::Reverse;

use topology::Address;
use topology::cluster::{SLOT_COUNT, SlotSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Primary(Box<SlotSet>),
    /// Of the node at this place in the list.
    Replica(usize),
}

/// The role of each node of a new cluster. Primaries are spread over the hosts, and a replica is
/// kept off the hosts of the rest of its shard where that can be done.
pub fn lay_out(addresses: &[Address], primaries: usize) -> Vec<Role> {
    let host = |at: usize| &addresses[at].host;
    let mut order = Vec::from_iter(0..addresses.len());
    order.sort_by_cached_key(|&at| (0..at).filter(|&before| host(before) == host(at)).count());
    let mut spare = order.split_off(primaries);
    let mut shards = Vec::from_iter(order.into_iter().map(|primary| vec![primary]));
    let clashes =
        |shard: &[usize], node| shard.iter().filter(|&&at| host(at) == host(node)).count();
    for turn in 0..spare.len() {
        let shard = &mut shards[turn % primaries];
        let best = (0..spare.len()).min_by_key(|&at| clashes(shard, spare[at]));
        shard.extend(best.map(|at| spare.remove(at)));
    }
    // The last shards to choose may have been left with a bad host, which a swap can mend.
    let places = shards
        .iter()
        .enumerate()
        .flat_map(|(at, shard)| (1..shard.len()).map(move |place| (at, place)));
    let places = Vec::from_iter(places);
    for &(one, here) in &places {
        for &(other, there) in places.iter().filter(|(other, _)| *other != one) {
            let cost = |shards: &[Vec<usize>]| {
                clashes(&shards[one], shards[one][here])
                    + clashes(&shards[other], shards[other][there])
            };
            let swap = |shards: &mut [Vec<usize>]| {
                (shards[one][here], shards[other][there]) =
                    (shards[other][there], shards[one][here]);
            };
            let before = cost(&shards);
            swap(&mut shards);
            if cost(&shards) >= before {
                swap(&mut shards);
            }
        }
    }
    let mut roles = vec![Role::Replica(0); addresses.len()];
    let border = |at: usize| ((at * SLOT_COUNT + primaries / 2) / primaries) as u16;
    for (at, shard) in shards.iter().enumerate() {
        roles[shard[0]] = Role::Primary(Box::new((border(at)..border(at + 1)).collect()));
        shard[1..].iter().for_each(|&replica| roles[replica] = Role::Replica(shard[0]));
    }
    roles
}

/// Between two places in the list of primaries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub from: usize,
    pub to: usize,
    pub slots: SlotSet,
}

/// The fewest moves that give each primary slots in proportion to its weight. Some weight must be
/// above zero.
pub fn balance(primaries: &[(&SlotSet, u32)]) -> Vec<Move> {
    let held = |at: usize| primaries[at].0.len();
    let weight = |at: usize| u64::from(primaries[at].1);
    let places = || 0..primaries.len();
    let (slots, weights) = (places().map(held).sum::<usize>(), places().map(weight).sum::<u64>());
    let mut due = Vec::from_iter(places().map(|at| (slots as u64 * weight(at) / weights) as usize));
    // What rounding leaves goes to those that have it already, so a second run moves nothing.
    let mut takers = Vec::from_iter(places().filter(|&at| weight(at) > 0));
    takers.sort_by_key(|&at| Reverse(held(at) > due[at]));
    let left = slots - due.iter().sum::<usize>();
    takers.into_iter().take(left).for_each(|at| due[at] += 1);

    let mut lacking = Vec::from_iter(places().map(|at| due[at].saturating_sub(held(at))));
    let mut moves = Vec::new();
    for from in places() {
        let mut surplus = primaries[from].0.iter().skip(due[from]);
        for (to, lacking) in lacking.iter_mut().enumerate() {
            let slots = SlotSet::from_iter(surplus.by_ref().take(*lacking));
            *lacking -= slots.len();
            moves.extend((!slots.is_empty()).then_some(Move { from, to, slots }));
        }
    }
    moves
}
