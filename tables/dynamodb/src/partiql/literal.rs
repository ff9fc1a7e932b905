//! Values, written out or given as parameters.

use std::collections::BTreeMap;

use super::lexer::Token;
use super::parser::Parser;
use crate::error::{Error, Result, invalid};
use crate::value::{Kind, Literal, MAX_NESTING, Number, Value, check_name, put_bytes, put_set};

impl Parser<'_> {
    /// An inserted item is a map, and so has one level more than a value may. That is checked
    /// here, and the stricter bound on a value when it is written.
    pub fn literal(&mut self) -> Result<Literal> {
        let literal = self.nested(Self::any_literal)?;
        if literal.value().nesting() > MAX_NESTING + 1 {
            return Err(Error::nested_too_deeply());
        }
        Ok(literal)
    }

    fn any_literal(&mut self) -> Result<Literal> {
        let mut body = Vec::new();
        let kind = if self.take("?") {
            return Ok(self.parameters.next().expect("the parameters were counted"));
        } else if self.take("[") {
            let elements = self.enclosed("]", Self::inner_literal)?;
            elements.iter().for_each(|element| element.value().write(&mut body));
            Kind::L
        } else if self.take("{") {
            self.map(&mut body)?
        } else if self.take("<<") {
            self.set(&mut body)?
        } else {
            return self.scalar();
        };
        Ok(Value { kind, body: &body }.into())
    }

    fn inner_literal(&mut self) -> Result<Literal> {
        self.nested(Self::any_literal)
    }

    fn scalar(&mut self) -> Result<Literal> {
        let words =
            [("TRUE", Value::flag(true)), ("FALSE", Value::flag(false)), ("NULL", Value::NULL)];
        if let Some((_, value)) = words.into_iter().find(|(word, _)| self.take(word)) {
            return Ok(value.into());
        }
        let sign = ["-", "+"].into_iter().find(|sign| self.take(sign)).unwrap_or_default();
        let literal = match self.peek() {
            Token::Number(digits) => {
                Value::number(&Number::parse(&format!("{sign}{digits}"))?).into()
            }
            Token::Text(text) if sign.is_empty() => {
                Value { kind: Kind::S, body: text.as_bytes() }.into()
            }
            _ => return Err(self.expected("a value")),
        };
        self.advance();
        Ok(literal)
    }

    fn map(&mut self, body: &mut Vec<u8>) -> Result<Kind> {
        let members = self.enclosed("}", |parser| {
            let name = parser.inner_literal()?;
            if name.kind != Kind::S {
                return Err(invalid!("The names in a map must be strings"));
            }
            parser.expect(":")?;
            Ok((name.value().to_string(), parser.inner_literal()?))
        })?;
        let count = members.len();
        let members: BTreeMap<_, _> = members.into_iter().collect();
        if members.len() < count {
            return Err(invalid!("Duplicate keys in tuple"));
        }
        for (name, member) in &members {
            check_name(name)?;
            put_bytes(name.as_bytes(), body);
            member.value().write(body);
        }
        Ok(Kind::M)
    }

    fn set(&mut self, body: &mut Vec<u8>) -> Result<Kind> {
        let elements = self.enclosed(">>", Self::inner_literal)?;
        let first = elements.first().ok_or_else(|| invalid!("Empty bags are not supported"))?;
        let alike = elements.iter().all(|element| element.kind == first.kind);
        let Some(kind) = first.kind.of_set().filter(|_| alike) else {
            return Err(invalid!("A set must hold only strings, only numbers or only binaries"));
        };
        if !put_set(&mut elements.iter().map(|element| element.value().body).collect(), body) {
            return Err(invalid!("Input collection contains duplicates"));
        }
        Ok(kind)
    }

    /// Any number of parts between commas, and then `close`.
    fn enclosed<T>(&mut self, close: &str, part: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.take(close) {
            return Ok(Vec::new());
        }
        let parts = self.separated(",", part)?;
        self.expect(close)?;
        Ok(parts)
    }
}
