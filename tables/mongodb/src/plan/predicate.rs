//! What a filter demands of single fields, and the index bounds that follow from it.

use std::borrow::Cow;

use documents::filter::{Comparison, Node, Test};
use documents::{Collation, Value};

use super::bounds::{Bounds, Interval};

/// A test that every matching document passes.
pub struct Predicate<'a> {
    pub path: Cow<'a, str>,
    pub test: &'a Test,
    is_negated: bool,
    pub place: Place,
}

/// Tests in one `$elemMatch` hold for one element, so they can narrow one index entry together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Top,
    /// On an element itself. The number tells the `$elemMatch`es apart.
    Element(usize),
    /// On a field of an element.
    ElementField(usize),
    Deeper,
}

/// The conditions that a filter joins with "and".
pub struct Conjunction<'a> {
    pub predicates: Vec<Predicate<'a>>,
    /// The branches of each `$or`.
    pub alternatives: Vec<&'a [Node]>,
    pub has_text: bool,
    pub is_never_true: bool,
    /// How many conditions there are. Bounds that are exact for so many need no filter.
    pub conditions: usize,
}

impl<'a> Conjunction<'a> {
    pub fn of(node: &'a Node) -> Self {
        let mut all = Self {
            predicates: Vec::new(),
            alternatives: Vec::new(),
            has_text: false,
            is_never_true: false,
            conditions: 0,
        };
        for node in conjuncts(node) {
            match node {
                Node::Always(true) => continue,
                Node::Always(false) => all.is_never_true = true,
                Node::Or(branches) => all.alternatives.push(branches),
                Node::Text(_) => all.has_text = true,
                Node::Field(path, test) => all.add(path.as_str().into(), test, Place::Top),
                Node::Not(inner) => {
                    if let Node::Field(path, test) = &**inner {
                        let path = path.as_str().into();
                        all.predicates.push(Predicate {
                            path,
                            test,
                            is_negated: true,
                            place: Place::Top,
                        });
                    }
                }
                _ => {}
            }
            all.conditions += 1;
        }
        all
    }

    fn add(&mut self, path: Cow<'a, str>, test: &'a Test, place: Place) {
        let (Test::ElemMatchObject(inner) | Test::ElemMatchValue(inner)) = test else {
            return self.predicates.push(Predicate { path, test, is_negated: false, place });
        };
        // An array directly inside an array is indexed whole.
        if matches!(place, Place::Element(_)) {
            return;
        }
        let number = self.predicates.len();
        for node in conjuncts(inner) {
            let Node::Field(field, inner_test) = node else { continue };
            match (test, field.parts()) {
                (Test::ElemMatchValue(_), _) => {
                    self.add(path.clone(), inner_test, Place::Element(number))
                }
                (_, parts) if parts.iter().any(|part| part.index.is_some()) => {}
                (_, parts) => {
                    let is_direct = place == Place::Top && parts.len() == 1;
                    let place = if is_direct { Place::ElementField(number) } else { Place::Deeper };
                    self.add(format!("{path}.{}", field.as_str()).into(), inner_test, place);
                }
            }
        }
    }

    pub fn on<'s>(&'s self, path: &'s str) -> impl Iterator<Item = &'s Predicate<'a>> {
        self.predicates.iter().filter(move |predicate| predicate.path == path)
    }
}

pub fn conjuncts(node: &Node) -> &[Node] {
    match node {
        Node::And(nodes) => nodes,
        _ => std::slice::from_ref(node),
    }
}

/// How an index holds the field that a predicate tests.
#[derive(Clone, Copy)]
pub struct Keying<'c> {
    pub collation: Option<&'c Collation>,
    /// If not, the query orders strings otherwise, and they give no bounds.
    pub collation_matches: bool,
    pub is_multikey: bool,
}

impl<'a> Predicate<'a> {
    /// Every match has a key within these, though not only matches do.
    pub fn bounds(&self, keying: Keying) -> Option<Bounds<'a>> {
        let bounds = if self.is_negated {
            self.negated_bounds(keying)?
        } else {
            bounds_of(self.test, keying)?
        };
        // In these places, which documents count as lacking a field differs from how they are
        // keyed.
        let has_position = || self.path.split('.').any(|part| part.parse::<usize>().is_ok());
        let is_odd = self.place != Place::Top || (keying.is_multikey && has_position());
        (!(is_odd && bounds.admits_missing())).then_some(bounds)
    }

    fn negated_bounds(&self, keying: Keying) -> Option<Bounds<'a>> {
        let excluded = match self.test {
            Test::Exists => {
                return Some(Bounds::union(vec![Interval::point(Value::Null, None)], false));
            }
            _ if keying.is_multikey => return None,
            Test::Compare(Comparison::Eq, value) if matches!(value.get(), Value::Null) => {
                Bounds::union(vec![Interval::point(Value::Null, None)], true)
            }
            test => bounds_of(test, keying)?,
        };
        excluded.is_exact.then(|| excluded.complement())
    }

    /// Whether no document that lacks the field passes.
    pub fn needs_field(&self, keying: Keying) -> bool {
        match self.test {
            Test::Exists | Test::Regex(_) | Test::Mod { .. } | Test::Size(_)
                if !self.is_negated =>
            {
                true
            }
            Test::Type(_) if !self.is_negated => true,
            _ => self.bounds(keying).is_some_and(|bounds| !bounds.admits_missing()),
        }
    }

    pub fn is_exists(&self) -> bool {
        matches!(self.test, Test::Exists) && !self.is_negated
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.test, Test::Compare(Comparison::Eq, _)) && !self.is_negated
    }

    pub fn is_negated(&self) -> bool {
        self.is_negated
    }
}

pub fn bounds_of<'a>(test: &'a Test, keying: Keying) -> Option<Bounds<'a>> {
    let mut parts = Vec::new();
    let is_exact = match test {
        Test::Compare(comparison, value) => compared(*comparison, value.get(), keying, &mut parts)?,
        // `$expr` compares across types, and takes arrays whole.
        Test::Implied(Comparison::Eq, value) if !keying.is_multikey => {
            compared(Comparison::Eq, value.get(), keying, &mut parts)?;
            false
        }
        Test::In(set) => {
            let mut is_exact = set.regexes().is_empty();
            for value in set.values() {
                is_exact &= compared(Comparison::Eq, value.get(), keying, &mut parts)?;
            }
            set.regexes().iter().for_each(|regex| matched(regex, keying, &mut parts));
            is_exact
        }
        Test::Regex(regex) => {
            matched(regex, keying, &mut parts);
            false
        }
        _ => return None,
    };
    Some(Bounds::union(parts, is_exact))
}

/// Adds the intervals of one comparison, and says whether they are exact.
fn compared<'a>(
    comparison: Comparison,
    value: Value<'a>,
    keying: Keying,
    parts: &mut Vec<Interval<'a>>,
) -> Option<bool> {
    let has_strings =
        matches!(value, Value::String(_) | Value::Symbol(_) | Value::Document(_) | Value::Array(_));
    if has_strings && !keying.collation_matches {
        return None;
    }
    let collation = keying.collation;
    let point = |value| Interval::point(value, collation);
    let (interval, is_exact) = match (comparison, value) {
        (_, Value::Null | Value::Undefined) => {
            parts.push(point(Value::Undefined));
            (point(Value::Null), false)
        }
        // The field may be that array, whose elements are the keys, or may hold it.
        (Comparison::Eq, Value::Array(array)) => {
            parts.push(point(array.at(0).or(Value::Undefined)));
            (point(value), false)
        }
        (Comparison::Eq, _) => (point(value), true),
        (_, Value::Array(_) | Value::MinKey | Value::MaxKey) => return None,
        _ if value.is_nan() => (point(value), false),
        (Comparison::Gt, _) => (Interval::above(value, false, collation), true),
        (Comparison::Gte, _) => (Interval::above(value, true, collation), true),
        (Comparison::Lt, _) => (Interval::below(value, false, collation), true),
        (Comparison::Lte, _) => (Interval::below(value, true, collation), true),
    };
    parts.push(interval);
    Some(is_exact)
}

fn matched<'a>(regex: &'a documents::Regex, keying: Keying, parts: &mut Vec<Interval<'a>>) {
    let itself = Value::Regex(regex.pattern(), regex.options());
    parts.push(match regex.literal_prefix().filter(|_| keying.collation.is_none()) {
        Some(prefix) => Interval::prefixed(&prefix, itself),
        None => Interval::bracket("".into()),
    });
    // A stored regular expression matches its equal.
    parts.push(Interval::point(itself, None));
}
