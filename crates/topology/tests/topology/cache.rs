//! The coverage of an invalidation by tag, and the terms of fencing tokens.

use topology::cluster::NodeId;
use topology::coverage::{Applied, Coverage};
use topology::terms::Term;

fn nodes() -> [NodeId; 3] {
    [1, 2, 3].map(|seed| NodeId::random(&mut fastrand::Rng::with_seed(seed)))
}

fn applied(slots: &str) -> Applied {
    Applied::parse(&format!("APPLIED {slots}")).unwrap()
}

#[test]
fn rule_a_slot_that_moves_to_a_node_that_has_answered_is_not_covered() {
    let ([a, b, _], mut coverage) = (nodes(), Coverage::default());
    coverage.note_round(&[(b, applied("100-16383")), (a, applied("0-98"))]);
    assert_eq!(coverage.missing().to_string(), "99");
    coverage.note_round(&[(b, applied("99-16383"))]);
    assert!(coverage.missing().is_empty());
}

#[test]
fn an_open_slot_needs_its_source_and_then_its_target() {
    let ([a, b, other], mut coverage) = (nodes(), Coverage::default());
    let target = applied("100-16383 <99");
    coverage.note_round(&[(a, applied(&format!("0-98 99>{b}"))), (b, target.clone())]);
    coverage.note_round(&[(other, applied("<99"))]);
    assert_eq!(coverage.missing().to_string(), "99");
    coverage.note_round(&[(b, target)]);
    assert!(coverage.missing().is_empty());
}

#[test]
fn an_answer_reads_back_and_nonsense_does_not() {
    let answer = applied(&format!("0-5 7 8>{} <9", nodes()[0]));
    assert_eq!(Applied::parse(&answer.to_string()), Some(answer));
    assert_eq!(Applied::parse(&Applied::default().to_string()), Some(Applied::default()));
    for text in ["OK", "APPLIED 16384", "APPLIED 1-x", "APPLIED 1>nobody", "APPLIED <"] {
        assert_eq!(Applied::parse(text), None, "{text}");
    }
}

#[test]
fn terms_rise_whatever_the_epoch_and_their_tokens_are_positive() {
    let mut term = Term::default();
    for epoch in [0, 0, 7, 3, 7, u64::MAX, u64::MAX, 0] {
        let next = term.next(epoch).unwrap();
        assert!(next.tokens().start >= term.tokens().end && !next.tokens().is_empty());
        term = next;
    }
    assert_eq!(Term::new(u64::MAX), None);
}
