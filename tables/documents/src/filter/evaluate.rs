//! Tests documents against a filter's tree.

use super::{Comparison, Node, Parsed, Test};
use crate::path::Leaf;
use crate::{Collation, Doc, Path, Regex, Result, Value, compare};

impl Parsed {
    /// Notes in `position` which element of an array made it true, if one did.
    pub(super) fn evaluate(
        &self,
        node: &Node,
        root: Value,
        position: &mut Option<usize>,
    ) -> Result<bool> {
        let doc = || root.as_container().unwrap_or(Doc::EMPTY);
        match node {
            Node::Field(_, Test::Implied(..)) => Ok(true),
            Node::Field(path, test) => self.field(path, test, root, position),
            Node::And(nodes) => {
                for (step, node) in nodes.iter().enumerate() {
                    self.context.poll(step)?;
                    if !self.evaluate(node, root, position)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Node::Or(nodes) => self.any(nodes, root),
            Node::Nor(_) | Node::Not(_) => Ok(!self.any(node.children(), root)?),
            Node::Expr(condition) => {
                condition.0.with_value(doc(), &self.context, |value| value.truthy())
            }
            Node::Schema(schema) => schema.accepts(root),
            Node::Text(_) => self.text.as_ref().map_or(Ok(false), |query| query.matches(doc())),
            Node::Always(result) => Ok(*result),
            Node::Sample(rate) => Ok(fastrand::f64() < *rate),
        }
    }

    fn any(&self, nodes: &[Node], root: Value) -> Result<bool> {
        for (step, node) in nodes.iter().enumerate() {
            self.context.poll(step)?;
            if self.evaluate(node, root, &mut None)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn field(
        &self,
        path: &Path,
        test: &Test,
        root: Value,
        position: &mut Option<usize>,
    ) -> Result<bool> {
        let leaf = match test {
            Test::Size(_) | Test::ElemMatchObject(_) | Test::ElemMatchValue(_) => Leaf::Whole,
            _ => Leaf::Both,
        };
        let mut failure = None;
        let is_found = path.any(root, leaf, &mut |value, outer| {
            let mut inner = None;
            let passes = self.passes(test, value, &mut inner).unwrap_or_else(|error| {
                failure = Some(error);
                true
            });
            if passes {
                *position = outer.or(inner).or(*position);
            }
            passes
        });
        failure.map_or(Ok(is_found), Err)
    }

    #[inline]
    fn passes(&self, test: &Test, value: Value, position: &mut Option<usize>) -> Result<bool> {
        let collation = self.context.collation();
        Ok(match test {
            Test::Compare(comparison, operand) => comparison.holds(value, operand.get(), collation),
            Test::Implied(..) => true,
            Test::In(set) => set.contains(value, collation)?,
            Test::Regex(regex) => matches_regex(regex, value)?,
            Test::Exists => !value.is_missing(),
            Test::Type(types) => types.contains(value),
            Test::Mod { divisor, remainder } => {
                let dividend = value.as_number().and_then(|number| number.truncate());
                dividend.is_some_and(|dividend| dividend.wrapping_rem(*divisor) == *remainder)
            }
            Test::Size(size) => value.as_array().is_some_and(|array| array.count() == *size),
            Test::Bits(bits) => bits.matches(value),
            Test::ElemMatchObject(node) | Test::ElemMatchValue(node) => {
                for (index, item) in value.as_array().unwrap_or(Doc::EMPTY).values().enumerate() {
                    let item = match (test, item.as_container()) {
                        (Test::ElemMatchValue(_), _) => item,
                        (_, Some(fields)) => Value::Document(fields),
                        (_, None) => continue,
                    };
                    if self.evaluate(node, item, &mut None)? {
                        *position = Some(index);
                        return Ok(true);
                    }
                }
                false
            }
            Test::Within(region) => region.contains(value),
            Test::Intersects(region) => region.intersects(value),
            Test::Near(near) => near.distance_in_range(value).is_some(),
        })
    }
}

impl Comparison {
    /// Unlike in expressions, values compare only within their type, and NaN only with NaN.
    #[inline]
    fn holds(self, value: Value, operand: Value, collation: Option<&Collation>) -> bool {
        let value = value.or(Value::Null);
        let is_comparable = value.rank() == operand.rank() && value.is_nan() == operand.is_nan();
        if !is_comparable && !matches!(operand, Value::MinKey | Value::MaxKey) {
            return false;
        }
        let order = compare(value, operand, collation);
        match self {
            Comparison::Eq => order.is_eq(),
            Comparison::Lt => order.is_lt(),
            Comparison::Lte => order.is_le(),
            Comparison::Gt => order.is_gt(),
            Comparison::Gte => order.is_ge(),
        }
    }
}

pub(super) fn matches_regex(regex: &Regex, value: Value) -> Result<bool> {
    match value {
        Value::String(text) | Value::Symbol(text) => regex.is_match(text),
        Value::Regex(pattern, options) => {
            Ok(pattern == regex.pattern() && options == regex.options())
        }
        _ => Ok(false),
    }
}
