//! Whether a partial index holds every document that a query can match.

use documents::filter::{Node, Test};
use documents::{Filter, Value};

use super::predicate::{Conjunction, Keying, Place, bounds_of};

/// `query` is the whole filter, and `known` the branch of it that is being planned.
pub fn is_covered(query: &Filter, known: &Conjunction, condition: &Filter) -> bool {
    let proof = Proof { query, condition };
    let holds_in = |branch| proof.implies(&Conjunction::of(branch), condition.root());
    proof.implies(known, condition.root())
        || known.alternatives.iter().any(|&branches| branches.iter().all(holds_in))
}

struct Proof<'a> {
    query: &'a Filter,
    condition: &'a Filter,
}

impl Proof<'_> {
    fn implies(&self, known: &Conjunction, goal: &Node) -> bool {
        match goal {
            Node::Always(is_true) => *is_true,
            Node::And(goals) => goals.iter().all(|goal| self.implies(known, goal)),
            Node::Or(goals) => goals.iter().any(|goal| self.implies(known, goal)),
            Node::Field(path, test) => self.implies_test(known, path.as_str(), test),
            _ => false,
        }
    }

    fn implies_test(&self, known: &Conjunction, path: &str, goal: &Test) -> bool {
        let collation = self.condition.collation();
        let collation_matches = collation == self.query.collation();
        let keying = Keying { collation, collation_matches, is_multikey: true };
        if matches!(goal, Test::Exists) {
            return known.on(path).any(|predicate| predicate.needs_field(keying));
        }
        // The same words prove any test, such as `$type`, that has no bounds.
        let (asked, required) = (self.query.source().get(path), self.condition.source().get(path));
        let is_repeated = !required.is_missing() && asked.to_owned() == required.to_owned();
        if is_repeated
            && collation_matches
            && self.condition.source().iter().all(|(name, _)| !name.starts_with('$'))
        {
            return true;
        }
        let wanted = bounds_of(goal, Keying { collation_matches: true, ..keying });
        known.on(path).filter(|it| it.place == Place::Top && !it.is_negated()).any(|predicate| {
            // An array's bounds are those of its first element, and say nothing of the others.
            let Some(bounds) = predicate.bounds(keying).filter(|it| it.is_exact) else {
                return false;
            };
            match (&wanted, goal) {
                (Some(wanted), _) => wanted.is_exact && bounds.lie_within(wanted),
                (None, Test::Type(types)) => {
                    has_type(predicate.test, |value| types.contains(value))
                }
                (None, _) => false,
            }
        })
    }
}

/// Whether a comparison matches only values of an accepted type. Numbers of all types compare
/// equal, so all must be accepted.
fn has_type(test: &Test, accepts: impl Fn(Value) -> bool) -> bool {
    let Test::Compare(_, value) = test else { return false };
    let numbers = [Value::Int(0), Value::Long(0), Value::Double(0.0)];
    accepts(value.get()) && (!value.get().is_number() || numbers.into_iter().all(accepts))
}
