//! The conditions that a range of keys can answer.

use super::{Comparator, Condition, Name, Operand};
use crate::error::{Result, invalid};
use crate::value::{Literal, Value};

#[derive(Debug)]
pub struct KeyCondition {
    pub attribute: Name,
    pub test: KeyTest,
}

#[derive(Debug)]
pub enum KeyTest {
    /// Never `NotEqual`.
    Compare(Comparator, Literal),
    Between(Literal, Literal),
    BeginsWith(Literal),
}

impl KeyCondition {
    /// Splits a `KeyConditionExpression` into a condition for each attribute.
    pub fn split(condition: Condition) -> Result<Vec<KeyCondition>> {
        let mut parts = Vec::with_capacity(2);
        condition.into_conjuncts(&mut parts);
        let mut conditions: Vec<KeyCondition> = Vec::with_capacity(2);
        for part in &parts {
            let condition = KeyCondition::of(part)?;
            if conditions.iter().any(|other| other.attribute == condition.attribute) {
                return Err(invalid!(
                    "KeyConditionExpressions must only contain one condition per key"
                ));
            }
            conditions.push(condition);
            if conditions.len() > 2 {
                return Err(invalid!("Conditions can be of length 1 or 2 only"));
            }
        }
        Ok(conditions)
    }

    pub fn of(condition: &Condition) -> Result<KeyCondition> {
        let operator = match condition {
            Condition::Compare(_, Comparator::NotEqual, _) => "<>",
            Condition::Compare(left @ Operand::Literal(_), comparator, right) => {
                let attribute = attribute(right, None)?;
                let test = KeyTest::Compare(comparator.mirrored(), literal(left)?);
                return Ok(KeyCondition { attribute, test });
            }
            Condition::Compare(left, comparator, right) => {
                let attribute = attribute(left, None)?;
                let test = KeyTest::Compare(*comparator, literal(right)?);
                return Ok(KeyCondition { attribute, test });
            }
            Condition::Between(subject, low, high) => {
                let attribute = attribute(subject, Some("BETWEEN"))?;
                let test = KeyTest::Between(literal(low)?, literal(high)?);
                return Ok(KeyCondition { attribute, test });
            }
            Condition::BeginsWith(subject, prefix) => {
                let attribute = attribute(subject, Some("begins_with"))?;
                return Ok(KeyCondition { attribute, test: KeyTest::BeginsWith(literal(prefix)?) });
            }
            Condition::All(_) => "AND",
            Condition::Any(_) => "OR",
            Condition::Not(_) => "NOT",
            Condition::In(..) => "IN",
            Condition::Exists(_) => "attribute_exists",
            Condition::Missing(_) => "attribute_not_exists",
            Condition::HasType(..) => "attribute_type",
            Condition::Contains(..) => "contains",
        };
        Err(invalid!("Invalid operator used in KeyConditionExpression: {operator}"))
    }
}

const MISSHAPEN: &str = "Invalid condition in KeyConditionExpression";
const NESTED: &str = "KeyConditionExpressions cannot contain nested operations";

fn attribute(operand: &Operand, operator: Option<&str>) -> Result<Name> {
    match (operand, operator) {
        (Operand::Path(path), _) if path.steps.is_empty() => Ok(path.attribute.clone()),
        (Operand::Path(_), _) => {
            Err(invalid!("KeyConditionExpressions cannot have conditions on nested attributes"))
        }
        (_, Some(operator)) => Err(invalid!(
            "{MISSHAPEN}: {operator} operator must have the key attribute as its first operand"
        )),
        (Operand::Size(_), None) => Err(invalid!("{NESTED}")),
        (Operand::Literal(_), None) => Err(invalid!("{MISSHAPEN}: No key attribute specified")),
    }
}

fn literal(operand: &Operand) -> Result<Literal> {
    match operand {
        Operand::Literal(literal) => Ok(literal.clone()),
        Operand::Size(_) => Err(invalid!("{NESTED}")),
        Operand::Path(_) => {
            Err(invalid!("{MISSHAPEN}: Multiple attribute names used in one condition"))
        }
    }
}

impl KeyTest {
    pub fn operands(&self) -> impl Iterator<Item = &Literal> {
        let (first, second) = match self {
            KeyTest::Compare(_, only) | KeyTest::BeginsWith(only) => (only, None),
            KeyTest::Between(low, high) => (low, Some(high)),
        };
        [first].into_iter().chain(second)
    }

    /// The one value that passes, if this is an equality.
    pub fn exact(&self) -> Option<&Literal> {
        match self {
            KeyTest::Compare(Comparator::Equal, value) => Some(value),
            _ => None,
        }
    }

    pub fn accepts(&self, key: Value) -> bool {
        match self {
            KeyTest::Compare(comparator, operand) => comparator.accepts(key, operand.value()),
            KeyTest::Between(low, high) => {
                (low.value().body..=high.value().body).contains(&key.body)
            }
            KeyTest::BeginsWith(prefix) => key.body.starts_with(prefix.value().body),
        }
    }
}
