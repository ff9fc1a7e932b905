//! Filter expressions, as RFC 9535 defines them.

use std::borrow::Cow;
use std::cmp::Ordering;

use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, SingularQuery,
    SingularQuerySegment, Test, TestFunction,
};
use smallvec::SmallVec;

use super::bad_path;
use super::patterns::Extent;
use super::select::position_at;
use crate::value::text_size;
use crate::{Json, JsonError, Number, Query};

/// `None` is the RFC's "Nothing", such as a member that is missing.
type Operand<'doc> = Option<Cow<'doc, Json>>;

impl<'doc> Query<'doc, '_> {
    pub(super) fn passes(&mut self, at: &'doc Json, filter: &Filter) -> Result<bool, JsonError> {
        self.spend(1)?;
        match filter {
            Filter::Or(terms) | Filter::And(terms) => {
                let decisive = matches!(filter, Filter::Or(_));
                for term in terms {
                    if self.passes(at, term)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Filter::Atom(FilterAtom::Filter { expr, not }) => Ok(self.passes(at, expr)? != *not),
            Filter::Atom(FilterAtom::Test { expr, not }) => Ok(self.test(at, expr)? != *not),
            Filter::Atom(FilterAtom::Comparison(comparison)) => self.compare(at, comparison),
        }
    }

    fn test(&mut self, at: &'doc Json, test: &Test) -> Result<bool, JsonError> {
        let Test::Function(function) = test else { return Ok(!self.nodes(at, test)?.is_empty()) };
        let (text, pattern, extent) = match &**function {
            TestFunction::Search(text, pattern) => (text, pattern, Extent::Anywhere),
            TestFunction::Match(text, pattern) => (text, pattern, Extent::Whole),
            _ => return Err(bad_path("of the functions, only match and search are conditions")),
        };
        let (text, pattern) = (self.argument(at, text)?, self.argument(at, pattern)?);
        match (text.as_deref(), pattern.as_deref()) {
            (Some(Json::String(text)), Some(Json::String(pattern))) => {
                self.is_match(text, pattern, extent)
            }
            _ => Ok(false),
        }
    }

    fn nodes(
        &mut self,
        at: &'doc Json,
        query: &Test,
    ) -> Result<SmallVec<[&'doc Json; 4]>, JsonError> {
        match query {
            Test::RelQuery(segments) => self.select_from(at, segments),
            Test::AbsQuery(query) => self.select_from(self.root(), &query.segments),
            Test::Function(_) => Err(bad_path("count takes a path")),
        }
    }

    fn compare(&mut self, at: &'doc Json, comparison: &Comparison) -> Result<bool, JsonError> {
        let (left, right) = comparison.vals();
        let (left, right) = (self.operand(at, left)?, self.operand(at, right)?);
        let order = match (left.as_deref(), right.as_deref()) {
            (Some(left), Some(right)) => self.order(left, right)?,
            (None, None) => Some(Ordering::Equal),
            _ => None,
        };
        Ok(match comparison {
            Comparison::Eq(..) => order.is_some_and(Ordering::is_eq),
            Comparison::Ne(..) => order.is_none_or(Ordering::is_ne),
            Comparison::Lt(..) => order.is_some_and(Ordering::is_lt),
            Comparison::Lte(..) => order.is_some_and(Ordering::is_le),
            Comparison::Gt(..) => order.is_some_and(Ordering::is_gt),
            Comparison::Gte(..) => order.is_some_and(Ordering::is_ge),
        })
    }

    /// Only numbers and strings have an order. Other values are equal or not.
    fn order(&mut self, left: &Json, right: &Json) -> Result<Option<Ordering>, JsonError> {
        self.spend(1)?;
        match (left, right) {
            (Json::Number(left), Json::Number(right)) => return Ok(left.compare(*right)),
            (Json::String(left), Json::String(right)) => {
                self.spend(text_size(left.len().min(right.len())))?;
                return Ok(Some(left.cmp(right)));
            }
            (Json::Array(left), Json::Array(right)) if left.len() == right.len() => {
                for (left, right) in left.iter().zip(right) {
                    let Some(Ordering::Equal) = self.order(left, right)? else { return Ok(None) };
                }
            }
            (Json::Object(left), Json::Object(right)) if left.len() == right.len() => {
                for (name, left) in left.iter() {
                    self.spend(text_size(name.len()))?;
                    let Some(right) = right.get(name) else { return Ok(None) };
                    let Some(Ordering::Equal) = self.order(left, right)? else { return Ok(None) };
                }
            }
            (Json::Bool(left), Json::Bool(right)) if left == right => {}
            (Json::Null, Json::Null) => {}
            _ => return Ok(None),
        }
        Ok(Some(Ordering::Equal))
    }

    fn operand(&mut self, at: &'doc Json, side: &Comparable) -> Result<Operand<'doc>, JsonError> {
        let (mut value, segments) = match side {
            Comparable::Literal(literal) => return self.literal(literal),
            Comparable::Function(function) => return self.call(at, function),
            Comparable::SingularQuery(SingularQuery::Current(segments)) => (at, segments),
            Comparable::SingularQuery(SingularQuery::Root(segments)) => (self.root(), segments),
        };
        for segment in segments {
            self.spend(1)?;
            let position = match segment {
                SingularQuerySegment::Name(name) => self.position_of(name, value)?,
                SingularQuerySegment::Index(index) => {
                    value.as_array().and_then(|items| position_at(*index, items.len()))
                }
            };
            let Some(child) = position.and_then(|at| value.child(at)) else { return Ok(None) };
            value = child;
        }
        Ok(Some(Cow::Borrowed(value)))
    }

    fn literal(&mut self, literal: &Literal) -> Result<Operand<'doc>, JsonError> {
        Ok(Some(Cow::Owned(match literal {
            Literal::Null => Json::Null,
            Literal::Bool(flag) => Json::Bool(*flag),
            Literal::Int(number) => Json::Number(Number::Integer(*number)),
            Literal::Float(number) => Json::Number(Number::Float(*number)),
            Literal::String(text) => {
                self.spend(text_size(text.len()))?;
                Json::String(text.into())
            }
        })))
    }

    fn call(&mut self, at: &'doc Json, call: &TestFunction) -> Result<Operand<'doc>, JsonError> {
        let count = match call {
            TestFunction::Value(argument) => return self.argument(at, argument),
            TestFunction::Count(FnArg::Test(query)) => Some(self.nodes(at, query)?.len()),
            TestFunction::Length(argument) => match self.argument(at, argument)?.as_deref() {
                Some(Json::String(text)) => {
                    self.spend(text_size(text.len()))?;
                    Some(text.chars().count())
                }
                other => other.and_then(Json::child_count),
            },
            _ => return Err(bad_path("of the functions, only length, count and value are values")),
        };
        Ok(count.map(|count| Cow::Owned(Json::Number((count as u64).into()))))
    }

    fn argument(&mut self, at: &'doc Json, argument: &FnArg) -> Result<Operand<'doc>, JsonError> {
        match argument {
            FnArg::Literal(literal) => self.literal(literal),
            FnArg::Test(test) => match &**test {
                Test::Function(function) => self.call(at, function),
                query => Ok(match self.nodes(at, query)?[..] {
                    [only] => Some(Cow::Borrowed(only)),
                    _ => None,
                }),
            },
            FnArg::Filter(_) => Err(bad_path("a condition is not a function's argument")),
        }
    }
}
