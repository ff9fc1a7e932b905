//! The protocol holds with all its rules, and fails without any one of them.

use model::{By, NEVER_STALE, Protocol, Rule, Safeguard};
use stateright::{Checker, HasDiscoveries, Model};

fn holds(by: By) {
    for safeguard in [Safeguard::DropAtPromotion, Safeguard::MinReplicasToAck, Safeguard::CdcReplay]
    {
        let checker = Protocol { by, safeguard, without: None }.checker().spawn_bfs().join();
        println!("{by:?}, {safeguard:?}: {} states", checker.unique_state_count());
        checker.assert_properties();
    }
}

#[test]
fn no_value_is_stale_after_an_invalidation_by_key() {
    holds(By::Key);
}

#[test]
fn no_value_is_stale_after_an_invalidation_by_tag() {
    holds(By::Tag);
}

#[test]
fn each_rule_that_is_left_out_leaves_a_stale_value() {
    use Safeguard::*;
    for (rule, by, safeguard) in [
        (Rule::MissingKeyRevokes, By::Key, DropAtPromotion),
        (Rule::MarksForFillsInFlight, By::Tag, DropAtPromotion),
        (Rule::InvalidateOnceVisible, By::Key, CdcReplay),
        (Rule::EpochInToken, By::Key, DropAtPromotion),
        (Rule::CdcRewinds, By::Key, CdcReplay),
        (Rule::SlotCoverage, By::Tag, DropAtPromotion),
        (Rule::SourceBeforeTarget, By::Tag, DropAtPromotion),
        (Rule::InvalidationFollowsMove, By::Tag, DropAtPromotion),
        (Rule::MoveVoidsLeases, By::Key, DropAtPromotion),
        (Rule::PromotionDropsEntries, By::Key, DropAtPromotion),
        (Rule::EveryDeleteAwaitsReplica, By::Key, MinReplicasToAck),
        (Rule::ImportAwaitsReplica, By::Key, MinReplicasToAck),
    ] {
        let checker = Protocol { by, safeguard, without: Some(rule) }.checker();
        let found = checker.finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
        let path = found.discovery(NEVER_STALE).unwrap_or_else(|| panic!("{rule:?} is not needed"));
        println!("without {rule:?}: {:?}", path.into_actions());
    }
}
