//! The grammar of terms, selectors, relations and types.

use super::ast::{Arithmetic, Expr, LiteralKind, Operator, Relation, TypeName};
use super::lexer::Kind;
use super::parser::Parser;
use crate::error::{Error, Result};
use crate::types::Type;

const OPERATORS: [(&str, Operator); 9] = [
    ("=", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
    ("IN", Operator::In),
    ("CONTAINS KEY", Operator::ContainsKey),
    ("CONTAINS", Operator::Contains),
];

impl Parser<'_> {
    pub fn relation(&mut self) -> Result<Relation> {
        // Parentheses may hold a whole relation, or the columns of one: `(a, b) > (1, 2)`.
        if self.peek().is("(") && !self.ahead(2).is(",") && !self.ahead(2).is(")") {
            self.advance();
            let relation = self.nested(Self::relation)?;
            return self.expect(")").map(|()| relation);
        }
        let left = if self.peek().is("(") {
            Expr::Tuple(self.parenthesized(|parser| parser.name().map(Expr::Column))?)
        } else {
            self.nested(Self::postfix)?
        };
        for unsupported in ["LIKE", "IS NOT NULL", "BETWEEN", "NOT"] {
            if self.eat(unsupported) {
                return Err(Error::unsupported(&format!("{unsupported} in a restriction")));
            }
        }
        let found = OPERATORS.into_iter().find(|(words, _)| self.eat(words));
        let (_, op) = found.ok_or_else(|| self.expected("an operator"))?;
        let right = if op == Operator::In && self.eat("(") {
            Expr::List(self.until(")", Self::expression)?)
        } else {
            self.expression()?
        };
        Ok(Relation { left, op, right })
    }

    pub fn expression(&mut self) -> Result<Expr> {
        use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
        let product = |parser: &mut Self| parser.chain(&[Multiply, Divide, Remainder], Self::unary);
        self.nested(|parser| parser.chain(&[Add, Subtract], product))
    }

    fn chain(
        &mut self,
        ops: &[Arithmetic],
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut left = operand(self)?;
        while let Some(&op) = ops.iter().find(|op| self.eat(op.symbol())) {
            self.deepen()?;
            left = Expr::Binary(left.into(), op, operand(self)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        use LiteralKind::{Duration, Float, Integer};
        if !self.eat("-") {
            return self.postfix();
        }
        Ok(match self.nested(Self::unary)? {
            Expr::Literal(kind @ (Integer | Float | Duration), text) if !text.starts_with('-') => {
                Expr::Literal(kind, format!("-{text}"))
            }
            other => Expr::Negated(other.into()),
        })
    }

    /// A term with any fields and elements after it.
    pub fn postfix(&mut self) -> Result<Expr> {
        let mut value = self.primary()?;
        loop {
            value = if self.eat(".") {
                Expr::Field(value.into(), self.name()?)
            } else if self.eat("[") {
                self.subscript(value)?
            } else {
                return Ok(value);
            };
            self.deepen()?;
        }
    }

    fn subscript(&mut self, collection: Expr) -> Result<Expr> {
        let bound = |parser: &mut Self, end: &str| {
            (!parser.peek().is(end)).then(|| parser.expression().map(Box::new)).transpose()
        };
        let selected = match (bound(self, "..")?, self.eat("..")) {
            (Some(key), false) => Expr::Element(collection.into(), key),
            (from, _) => Expr::Slice(collection.into(), from, bound(self, "]")?),
        };
        self.expect("]").map(|()| selected)
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek();
        match token.kind {
            Kind::Literal(kind) => Ok(Expr::Literal(kind, self.advance().value())),
            Kind::Word | Kind::QuotedName => self.named(),
            _ if self.eat("?") => Ok(Expr::Marker(self.next_marker()?, None)),
            _ if self.eat(":") => Ok(Expr::Marker(self.next_marker()?, Some(self.name()?))),
            _ if self.eat("[") => self.until("]", Self::expression).map(Expr::List),
            _ if self.eat("{") => self.braces(),
            _ if token.is("(") => match self.attempt(Self::type_hint) {
                Some(ty) => Ok(Expr::Hinted(ty, self.nested(Self::unary)?.into())),
                None => self.parenthesized(Self::expression).map(Expr::Tuple),
            },
            _ => Err(self.expected("a value")),
        }
    }

    /// `(int)` before a term. A name alone in parentheses is otherwise a column.
    fn type_hint(&mut self) -> Option<TypeName> {
        self.advance();
        // Looking first keeps a failed attempt from making an error, which costs a scan of the text.
        let is_named = self.peek().kind == Kind::Word || self.peek().kind == Kind::QuotedName;
        if !is_named || !self.ahead(1).is(")") && !self.ahead(1).is("<") {
            return None;
        }
        let ty = self.type_name().ok()?;
        let next = self.eat(")").then(|| self.peek())?;
        let is_native = matches!(ty, TypeName::Native(_));
        let starts_term = matches!(next.kind, Kind::Literal(_))
            || ["?", ":", "[", "{", "(", "NULL", "NAN", "INFINITY"]
                .iter()
                .any(|text| next.is(text))
            || is_native && (next.is("-") || self.at_name() && !next.is("AS"));
        starts_term.then_some(ty)
    }

    fn braces(&mut self) -> Result<Expr> {
        if self.eat("}") {
            return Ok(Expr::Set(Vec::new()));
        }
        let first = self.expression()?;
        let Some(value) = self.after(":", Self::expression)? else {
            let rest = self.after(",", |parser| parser.separated(",", Self::expression))?;
            self.expect("}")?;
            return Ok(Expr::Set([first].into_iter().chain(rest.into_iter().flatten()).collect()));
        };
        let mut entries = vec![(first, value)];
        while let Some(key) = self.after(",", Self::expression)? {
            self.expect(":")?;
            entries.push((key, self.expression()?));
        }
        self.expect("}").map(|()| Expr::Map(entries))
    }

    /// A column, a call, or a literal that is a word.
    fn named(&mut self) -> Result<Expr> {
        let token = self.peek();
        let words = [
            ("true", LiteralKind::Boolean),
            ("false", LiteralKind::Boolean),
            ("NaN", LiteralKind::Float),
            ("Infinity", LiteralKind::Float),
        ];
        if let Some((word, kind)) = words.into_iter().find(|(word, _)| self.eat(word)) {
            return Ok(Expr::Literal(kind, word.into()));
        }
        if self.eat("NULL") {
            return Ok(Expr::Null);
        }
        if token.kind == Kind::Word && is_iso_duration(token.text) {
            return Ok(Expr::Literal(LiteralKind::Duration, self.advance().text.into()));
        }
        if self.ahead(1).is(".") && self.ahead(3).is("(") && !self.eat("system .") {
            return Err(Error::unsupported("user-defined functions"));
        }
        if self.eat("COUNT ( * )") {
            return Ok(Expr::CountRows);
        }
        if self.eat("CAST (") {
            let value = self.expression()?;
            self.expect("AS")?;
            let ty =
                Type::native(&self.peek().value()).ok_or_else(|| self.expected("a native type"))?;
            self.advance();
            return self.expect(")").map(|()| Expr::Cast(value.into(), ty));
        }
        let is_token = self.peek().is("TOKEN") && self.ahead(1).is("(");
        let name = if is_token { self.advance().value() } else { self.name()? };
        Ok(match self.after("(", |parser| parser.until(")", Self::expression))? {
            Some(args) if name == "count" && matches!(args[..], [Expr::Literal(..)]) => {
                Expr::CountRows
            }
            Some(args) => Expr::Call(name, args),
            None => Expr::Column(name),
        })
    }

    pub fn type_name(&mut self) -> Result<TypeName> {
        let token = self.peek();
        let inner = |parser: &mut Self, then: &str| {
            let ty = parser.nested(Self::type_name)?;
            parser.expect(then).map(|()| Box::new(ty))
        };
        if token.kind == Kind::Literal(LiteralKind::String) {
            let class = self.advance().value();
            let unknown = || Error::unsupported(&format!("custom types, such as '{class}'"));
            Type::of_class(&class).map(TypeName::Native).ok_or_else(unknown)
        } else if self.eat("LIST <") {
            inner(self, ">").map(TypeName::List)
        } else if self.eat("SET <") {
            inner(self, ">").map(TypeName::Set)
        } else if self.eat("FROZEN <") {
            inner(self, ">").map(TypeName::Frozen)
        } else if self.eat("MAP <") {
            Ok(TypeName::Map(inner(self, ",")?, inner(self, ">")?))
        } else if self.eat("TUPLE <") {
            let fields = self.separated(",", |parser| parser.nested(Self::type_name))?;
            self.expect(">").map(|()| TypeName::Tuple(fields))
        } else if self.eat("VECTOR <") {
            Err(Error::unsupported("the vector type"))
        } else if let (Kind::Word, Some(native)) = (token.kind, Type::native(&token.value())) {
            self.advance();
            Ok(TypeName::Native(native))
        } else {
            self.qualified_name().map(TypeName::User)
        }
    }
}

/// Such as `P1Y2M` or `PT30S`. Only in capitals, so that `p1d` is still a column.
fn is_iso_duration(word: &str) -> bool {
    word.starts_with('P')
        && !word.bytes().any(|byte| byte.is_ascii_lowercase())
        && crate::types::duration::Duration::parse(word).is_some()
}
