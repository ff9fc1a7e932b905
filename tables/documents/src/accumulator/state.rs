//! What one accumulator holds for one group.

use std::collections::{BTreeMap, VecDeque};

use super::{Fields, Kind};
use crate::expression::{Scope, push_checked};
use crate::limits::check_size;
use crate::number::{Number, Sum};
use crate::{ArrayBuilder, OwnedValue, Result, Value, code, compare, fail, key};

#[derive(Clone)]
pub(crate) enum State {
    Total(Sum, i64),
    /// Welford's count, mean and sum of squared differences.
    Moments([f64; 3]),
    One(Option<OwnedValue>),
    List(ArrayBuilder),
    /// The latest values, or the earliest, up to a count.
    Window(VecDeque<OwnedValue>, usize),
    Keyed(Keyed),
    Fields(Fields),
    Samples(Vec<f64>),
}

/// Values in the order of their keys.
#[derive(Clone)]
pub(crate) struct Keyed {
    values: BTreeMap<Vec<u8>, OwnedValue>,
    capacity: usize,
    added: u64,
    bytes: usize,
}

impl State {
    pub fn new(kind: &Kind, count: usize) -> State {
        let keyed = |capacity| {
            State::Keyed(Keyed { values: BTreeMap::new(), capacity, added: 0, bytes: 0 })
        };
        match kind {
            Kind::Sum | Kind::Average => State::Total(Sum::default(), 0),
            Kind::Deviation { .. } => State::Moments([0.0; 3]),
            Kind::Min | Kind::Max | Kind::First | Kind::Last => State::One(None),
            Kind::Push | Kind::ConcatArrays => State::List(ArrayBuilder::new()),
            Kind::FirstN | Kind::LastN => State::Window(VecDeque::new(), count),
            Kind::AddToSet | Kind::SetUnion => keyed(usize::MAX),
            Kind::MinN | Kind::MaxN | Kind::Ranked { .. } => keyed(count),
            Kind::MergeObjects => State::Fields(Fields::default()),
            Kind::Percentile(_) => State::Samples(Vec::new()),
        }
    }

    /// Returns how many bytes it has grown by.
    #[inline]
    pub fn add(&mut self, kind: &Kind, value: Value, scope: &Scope) -> Result<usize> {
        let State::Total(sum, count) = self else { return self.add_other(kind, value, scope) };
        if let Some(number) = value.as_number() {
            sum.add(number);
            *count += 1;
        }
        Ok(0)
    }

    fn add_other(&mut self, kind: &Kind, value: Value, scope: &Scope) -> Result<usize> {
        let collation = scope.context.collation();
        match (self, kind) {
            (State::Moments([count, mean, squares]), _) => {
                let Some(number) = value.as_f64() else { return Ok(0) };
                let difference = number - *mean;
                *count += 1.0;
                *mean += difference / *count;
                *squares += difference * (number - *mean);
            }
            (State::One(Some(_)), Kind::First) => {}
            (_, Kind::Min | Kind::Max | Kind::MinN | Kind::MaxN | Kind::MergeObjects)
                if value.is_nullish() => {}
            (State::One(Some(best)), Kind::Min)
                if compare(value, best.get(), collation).is_ge() => {}
            (State::One(Some(best)), Kind::Max)
                if compare(value, best.get(), collation).is_le() => {}
            (State::One(kept), _) => {
                let kept = kept.get_or_insert_default();
                let before = kept.memory();
                kept.set(value);
                return Ok(kept.memory().saturating_sub(before));
            }
            (_, Kind::Push | Kind::AddToSet | Kind::ConcatArrays | Kind::SetUnion)
                if value.is_missing() => {}
            (state, Kind::ConcatArrays | Kind::SetUnion) => {
                let Value::Array(items) = value else {
                    fail!(
                        code::TYPE_MISMATCH,
                        "$concatArrays and $setUnion require array inputs, but found {}",
                        value.type_name()
                    );
                };
                return items.values().map(|item| state.add_other(&Kind::Push, item, scope)).sum();
            }
            (State::List(list), _) => return push_checked(list, value).map(|()| value.size() + 8),
            (State::Window(values, count), _) if values.len() < *count => {
                values.push_back(value.to_owned());
                return Ok(size_of::<OwnedValue>() + value.size());
            }
            (State::Window(values, _), Kind::LastN) => {
                values.pop_front();
                values.push_back(value.to_owned());
            }
            (State::Keyed(keyed), _) => return keyed.add(kind, value, scope),
            (State::Fields(fields), _) => {
                let Value::Document(doc) = value else {
                    fail!(
                        5911200,
                        "$mergeObjects requires object inputs, but input {value} is of type {}",
                        value.type_name()
                    );
                };
                return Ok(doc.iter().map(|(name, value)| fields.set(name, value)).sum());
            }
            (State::Samples(samples), _) => {
                samples.extend(value.as_f64().filter(|sample| !sample.is_nan()));
                return Ok(size_of::<f64>());
            }
            (State::Total(..) | State::Window(..), _) => {}
        }
        Ok(0)
    }

    pub fn finish(self, kind: &Kind) -> OwnedValue {
        fn array<'v>(values: impl Iterator<Item = impl Into<Value<'v>>>) -> OwnedValue {
            OwnedValue::array(values.collect::<ArrayBuilder>().finish())
        }
        let or_null = |value: Value| value.or(Value::Null).to_owned();
        match (self, kind) {
            (State::Total(sum, _), Kind::Sum) => or_null(sum.total().into()),
            (State::Total(sum, count), _) => {
                or_null((count > 0).then(|| sum.total().over(Number::Long(count))).into())
            }
            (State::Moments([count, _, squares]), _) => {
                let freedom =
                    count - f64::from(matches!(kind, Kind::Deviation { is_sample: true }));
                or_null((freedom > 0.0).then(|| (squares / freedom).sqrt()).into())
            }
            (State::One(kept), _) => or_null(kept.as_ref().into()),
            (State::List(list), _) => OwnedValue::array(list.finish()),
            (State::Window(values, _), _) => array(values.iter()),
            (State::Keyed(keyed), Kind::Ranked { is_many: false, .. }) => {
                or_null(keyed.values.values().next().into())
            }
            (State::Keyed(keyed), Kind::MaxN) => array(keyed.values.values().rev()),
            (State::Keyed(keyed), _) => array(keyed.values.values()),
            (State::Fields(fields), _) => or_null((&fields.to_builder().finish()).into()),
            (State::Samples(mut samples), _) => {
                samples.sort_unstable_by(f64::total_cmp);
                let at = |rank: f64| {
                    samples
                        .get(((rank * samples.len() as f64).ceil() as usize).saturating_sub(1))
                        .copied()
                };
                match kind {
                    Kind::Percentile(Some(ranks)) => array(ranks.iter().map(|&rank| at(rank))),
                    _ => or_null(at(0.5).into()),
                }
            }
        }
    }
}

impl Keyed {
    fn add(&mut self, kind: &Kind, value: Value, scope: &Scope) -> Result<usize> {
        let (mut key, before) = (Vec::new(), self.bytes);
        match kind {
            Kind::Ranked { sort, .. } => sort.key(scope.root, scope.meta, &mut key)?,
            _ => key::encode(value, scope.context.collation(), &mut key),
        }
        // Only a set takes equal values as one.
        if matches!(kind, Kind::MinN | Kind::MaxN | Kind::Ranked { .. }) {
            self.added += 1;
            key.extend_from_slice(&self.added.to_be_bytes());
        }
        let key_bytes = key.len();
        self.values.entry(key).or_insert_with(|| {
            self.bytes += key_bytes + size_of::<OwnedValue>() + value.size();
            value.to_owned()
        });
        if self.values.len() > self.capacity {
            let keeps_greatest = matches!(kind, Kind::MaxN | Kind::Ranked { is_top: false, .. });
            let dropped =
                if keeps_greatest { self.values.pop_first() } else { self.values.pop_last() };
            self.bytes -= dropped.map_or(0, |(key, value)| key.len() + value.memory());
        }
        check_size(self.bytes).map(|()| self.bytes.saturating_sub(before))
    }
}
