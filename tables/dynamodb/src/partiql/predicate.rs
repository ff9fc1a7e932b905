//! The conditions of a `WHERE`.

use super::lexer::Token;
use super::parser::Parser;
use crate::error::{Result, invalid};
use crate::expression::{Comparator, Condition, Operand};
use crate::value::{Kind, Value};

const MAX_IN_OPERANDS: usize = 100;

/// What may follow `IS`, besides `MISSING`.
const TYPES: [(&str, Kind); 8] = [
    ("NULL", Kind::Null),
    ("BOOLEAN", Kind::Bool),
    ("BLOB", Kind::B),
    ("STRING", Kind::S),
    ("NUMERIC", Kind::N),
    ("STRUCT", Kind::M),
    ("TUPLE", Kind::M),
    ("LIST", Kind::L),
];

type Binary = fn(Operand, Operand) -> Condition;

const FUNCTIONS: [(&str, Binary); 3] = [
    ("begins_with", Condition::BeginsWith),
    ("contains", Condition::Contains),
    ("attribute_type", Condition::HasType),
];

impl Parser<'_> {
    pub fn disjunction(&mut self) -> Result<Condition> {
        Ok(joined(self.separated("OR", Self::conjunction)?, Condition::Any))
    }

    fn conjunction(&mut self) -> Result<Condition> {
        Ok(joined(self.separated("AND", |parser| parser.nested(Self::negation))?, Condition::All))
    }

    fn negation(&mut self) -> Result<Condition> {
        if self.take("NOT") {
            return Ok(negated_if(true, self.nested(Self::negation)?));
        }
        let condition = if self.take("(") {
            self.disjunction()?
        } else if let Some((_, function)) = FUNCTIONS.iter().find(|(name, _)| self.take_call(name))
        {
            let subject = self.operand()?;
            self.expect(",")?;
            function(subject, self.operand()?)
        } else if self.take_call("attribute_exists") {
            Condition::Exists(self.path()?)
        } else if self.take_call("attribute_not_exists") {
            Condition::Missing(self.path()?)
        } else {
            return self.test();
        };
        self.expect(")")?;
        Ok(condition)
    }

    fn test(&mut self) -> Result<Condition> {
        let subject = self.operand()?;
        if let Token::Symbol(symbol) = *self.peek()
            && let Some(comparator) =
                Comparator::spelled(if symbol == "!=" { "<>" } else { symbol })
        {
            self.advance();
            return Ok(Condition::Compare(subject, comparator, self.operand()?));
        }
        let is = self.take("IS");
        let not = self.take("NOT");
        let condition = if is && let Some((_, kind)) = TYPES.iter().find(|it| self.take(it.0)) {
            let name = Value { kind: Kind::S, body: kind.name().as_bytes() };
            Condition::HasType(subject, Operand::Literal(name.into()))
        } else if is {
            self.expect("MISSING")?;
            let Operand::Path(path) = subject else {
                return Err(invalid!("IS MISSING requires a document path"));
            };
            Condition::Missing(path)
        } else if self.take("BETWEEN") {
            let low = self.operand()?;
            self.expect("AND")?;
            Condition::Between(subject, low, self.operand()?)
        } else if self.take("IN") {
            match <[Operand; 1]>::try_from(self.choices()?) {
                Ok([only]) => Condition::Compare(subject, Comparator::Equal, only),
                Err(several) => Condition::In(subject, several),
            }
        } else {
            return Err(self.expected("a comparison"));
        };
        Ok(negated_if(not, condition))
    }

    fn choices(&mut self) -> Result<Vec<Operand>> {
        let close = if self.take("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let choices = self.separated(",", Self::operand)?;
        self.expect(close)?;
        if choices.len() > MAX_IN_OPERANDS {
            return Err(invalid!("The IN operator takes at most {MAX_IN_OPERANDS} values"));
        }
        Ok(choices)
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.take_call("size") {
            let path = self.path()?;
            self.expect(")")?;
            Ok(Operand::Size(Box::new(Operand::Path(path))))
        } else if self.at_path() {
            self.path().map(Operand::Path)
        } else {
            self.literal().map(Operand::Literal)
        }
    }
}

fn joined(mut parts: Vec<Condition>, join: fn(Vec<Condition>) -> Condition) -> Condition {
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}

fn negated_if(not: bool, condition: Condition) -> Condition {
    if not { Condition::Not(Box::new(condition)) } else { condition }
}
