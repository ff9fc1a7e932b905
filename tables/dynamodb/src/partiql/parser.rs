//! Statements and their clauses. [`super::predicate`] and [`super::literal`] parse the rest.

use super::lexer::{Token, malformed, tokens};
use super::{Select, Statement, Target, WriteStatement};
use crate::access::{Change, Returned, Shape};
use crate::error::{Error, Result, invalid};
use crate::expression::{Action, Condition, Name, Path, Projection, Source, Step, Update};
use crate::value::{ItemBuf, Kind, Literal, check_name};

/// Bounds the parser's recursion, and that of everything that walks what it builds.
const MAX_DEPTH: usize = 100;

/// The words that end a clause, and so need quotes to be names.
const KEYWORDS: [&str; 17] = [
    "AND",
    "BETWEEN",
    "DELETE",
    "FROM",
    "IN",
    "INSERT",
    "IS",
    "MISSING",
    "NOT",
    "OR",
    "ORDER",
    "REMOVE",
    "RETURNING",
    "SELECT",
    "SET",
    "UPDATE",
    "WHERE",
];

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    pub parameters: std::vec::IntoIter<Literal>,
    depth: usize,
}

/// Each `?` takes the next of `parameters`, as a value and never as text.
pub fn parse(statement: &str, parameters: Vec<Literal>) -> Result<Statement> {
    let tokens = tokens(statement)?;
    if tokens.iter().filter(|token| **token == Token::Symbol("?")).count() > parameters.len() {
        return Err(invalid!("Number of parameters in request and statement don't match."));
    }
    let mut parser = Parser { tokens, next: 0, parameters: parameters.into_iter(), depth: 0 };
    let statement = parser.statement()?;
    parser.take(";");
    if *parser.peek() == Token::End { Ok(statement) } else { Err(parser.expected("the end")) }
}

impl<'a> Parser<'a> {
    fn statement(&mut self) -> Result<Statement> {
        if self.take("SELECT") {
            return self.select().map(Statement::Select);
        }
        let (table, change, target) = if self.take("INSERT") {
            self.expect("INTO")?;
            (self.name()?, Change::Insert, self.inserted()?)
        } else if self.take("UPDATE") {
            (self.name()?, Change::Update(self.update()?), Target::Where(self.where_clause()?))
        } else if self.take("DELETE") {
            self.expect("FROM")?;
            (self.name()?, Change::Delete, Target::Where(self.where_clause()?))
        } else if self.take("EXISTS") {
            self.expect("(")?;
            self.expect("SELECT")?;
            let Select { table, index: None, condition, .. } = self.select()? else {
                return Err(invalid!("EXISTS cannot read an index"));
            };
            self.expect(")")?;
            (table, Change::Check, Target::Where(condition))
        } else {
            return Err(malformed("Expected data manipulation"));
        };
        let returning = match (self.returning()?, &change) {
            (any, Change::Update(_))
            | (any @ Returned::AllOld, Change::Delete)
            | (any @ Returned::Nothing, _) => any,
            _ => {
                return Err(invalid!(
                    "Invalid returning clause: only UPDATE takes any, and DELETE only ALL OLD *"
                ));
            }
        };
        Ok(Statement::Write(WriteStatement { table, change, target, returning }))
    }

    fn select(&mut self) -> Result<Select> {
        let shape = if self.take("*") { Shape::Whole } else { self.columns()? };
        self.expect("FROM")?;
        let table = self.name()?;
        let index = if self.take(".") { Some(self.name()?) } else { None };
        let (condition, mut order) = (self.where_clause()?, Vec::new());
        if self.take("ORDER") {
            self.expect("BY")?;
            order =
                self.separated(",", |it| Ok((it.name()?, !it.take("ASC") && it.take("DESC"))))?;
        }
        Ok(Select { table, index, shape, condition, order })
    }

    fn columns(&mut self) -> Result<Shape> {
        let paths = self.separated(",", Self::path)?;
        // Without this, a statement could have a large attribute returned thousands of times.
        let mut distinct = Projection::default();
        paths.iter().try_for_each(|path| distinct.insert(path.clone(), ()))?;
        Ok(Shape::Columns(paths))
    }

    fn inserted(&mut self) -> Result<Target> {
        self.expect("VALUE")?;
        match self.literal()? {
            item if item.kind == Kind::M => Ok(Target::Item(ItemBuf::from_map(item.value()))),
            _ => Err(invalid!("Unsupported operation: Inserted value must be a map")),
        }
    }

    fn update(&mut self) -> Result<Update> {
        let mut update = Update::default();
        loop {
            let actions = if self.take("SET") {
                self.separated(",", Self::assignment)?
            } else if self.take("REMOVE") {
                self.separated(",", |parser| Ok((parser.path()?, Action::Remove)))?
            } else if update.actions.paths().is_empty() {
                return Err(self.expected("SET or REMOVE"));
            } else {
                return Ok(update);
            };
            actions
                .into_iter()
                .try_for_each(|(path, action)| update.actions.insert(path, action))?;
        }
    }

    fn assignment(&mut self) -> Result<(Path, Action)> {
        let path = self.path()?;
        self.expect("=")?;
        let action: fn(Literal) -> Action = if self.take_call("set_add") {
            Action::Add
        } else if self.take_call("set_delete") {
            Action::Delete
        } else {
            return Ok((path, Action::Set(self.sum()?)));
        };
        let subject = self.path()?;
        self.expect(",")?;
        let elements = self.literal()?;
        self.expect(")")?;
        if subject != path || !elements.kind.is_set() {
            return Err(invalid!(
                "SET_ADD and SET_DELETE take the path that is set, and then a set"
            ));
        }
        Ok((path, action(elements)))
    }

    fn sum(&mut self) -> Result<Source> {
        let left = self.nested(Self::source)?;
        let combine = if self.take("+") {
            Source::Plus
        } else if self.take("-") {
            Source::Minus
        } else {
            return Ok(left);
        };
        Ok(combine(Box::new([left, self.nested(Self::source)?])))
    }

    fn source(&mut self) -> Result<Source> {
        let source = if self.take_call("list_append") {
            let left = self.sum()?;
            self.expect(",")?;
            Source::ListAppend(Box::new([left, self.sum()?]))
        } else if self.take_call("if_not_exists") {
            let path = self.path()?;
            self.expect(",")?;
            Source::IfNotExists(path, Box::new(self.sum()?))
        } else if self.take("(") {
            self.sum()?
        } else if self.at_path() {
            return self.path().map(Source::Path);
        } else {
            return self.literal().map(Source::Literal);
        };
        self.expect(")")?;
        Ok(source)
    }

    fn where_clause(&mut self) -> Result<Option<Condition>> {
        self.take("WHERE").then(|| self.disjunction()).transpose()
    }

    fn returning(&mut self) -> Result<Returned> {
        if !self.take("RETURNING") {
            return Ok(Returned::Nothing);
        }
        let all = self.take("ALL");
        if !all {
            self.expect("MODIFIED")?;
        }
        let old = self.take("OLD");
        if !old {
            self.expect("NEW")?;
        }
        self.expect("*")?;
        Ok(match (all, old) {
            (true, true) => Returned::AllOld,
            (true, false) => Returned::AllNew,
            (false, true) => Returned::UpdatedOld,
            (false, false) => Returned::UpdatedNew,
        })
    }

    pub fn path(&mut self) -> Result<Path> {
        let (attribute, mut steps) = (self.name()?, Vec::new());
        loop {
            if self.take(".") {
                steps.push(Step::Member(self.name()?));
            } else if self.take("[") {
                steps.push(match self.peek() {
                    Token::Text(name) => {
                        Step::Member(check_name(name).map(|()| name.as_ref().into())?)
                    }
                    Token::Number(digits) if let Ok(index) = digits.parse() => Step::Element(index),
                    _ => return Err(self.expected("an index or a quoted name")),
                });
                self.advance();
                self.expect("]")?;
            } else {
                return Path::new(attribute, steps);
            }
        }
    }

    fn name(&mut self) -> Result<Name> {
        let name: Name = match self.peek() {
            Token::QuotedName(name) => name.as_ref().into(),
            Token::Word(word) if !KEYWORDS.iter().any(|keyword| self.at(keyword)) => (*word).into(),
            _ => return Err(self.expected("a name")),
        };
        check_name(&name)?;
        self.advance();
        Ok(name)
    }

    pub fn at_path(&self) -> bool {
        matches!(self.peek(), Token::Word(_) | Token::QuotedName(_))
            && !["TRUE", "FALSE", "NULL"].iter().any(|word| self.at(word))
    }

    pub fn peek(&self) -> &Token<'a> {
        &self.tokens[self.next]
    }

    pub fn advance(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    /// Whether the next token is this symbol, or this word in any case.
    fn at(&self, text: &str) -> bool {
        matches!(self.peek(), Token::Word(it) | Token::Symbol(it) if it.eq_ignore_ascii_case(text))
    }

    pub fn take(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.next += usize::from(found);
        found
    }

    /// Takes a function's name and its opening bracket.
    pub fn take_call(&mut self, function: &str) -> bool {
        let found = self.at(function) && self.tokens[self.next + 1] == Token::Symbol("(");
        self.next += 2 * usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.take(text) { Ok(()) } else { Err(self.expected(text)) }
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let found = match self.peek() {
            Token::Word(text) | Token::Number(text) | Token::Symbol(text) => text.to_string(),
            Token::QuotedName(name) => format!("\"{name}\""),
            Token::Text(text) => format!("'{text}'"),
            Token::End => "the end".into(),
        };
        malformed(format_args!("Expected {wanted} but found {found}"))
    }

    pub fn separated<T>(
        &mut self,
        separator: &str,
        mut part: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut parts = vec![part(self)?];
        while self.take(separator) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    /// Every recursion of the grammar goes through this.
    pub fn nested<T>(&mut self, part: fn(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::nested_too_deeply());
        }
        self.depth += 1;
        let parsed = part(self);
        self.depth -= 1;
        parsed
    }
}
