//! A recursive-descent parser's position, and the small steps that every rule uses.

use super::ast::{QualifiedName, Statement, TypeName};
use super::is_reserved;
use super::lexer::{self, Kind, Token};
use crate::error::{Error, Result, require};

/// Everything that walks an expression or a type recurses, so their depth is bounded here.
const MAX_DEPTH: usize = 48;
const MAX_NAME_LEN: usize = 1024;

/// A statement, and how many markers it has.
pub fn parse(source: &str) -> Result<(Statement, usize)> {
    let mut parser = Parser::new(source)?;
    let statement = parser.statement()?;
    while parser.eat(";") {}
    if parser.peek().kind != Kind::End {
        return Err(parser.expected("the end of the statement"));
    }
    Ok((statement, parser.markers))
}

pub fn parse_type(source: &str) -> Result<TypeName> {
    Parser::new(source)?.type_name()
}

pub(super) struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    markers: usize,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Result<Self> {
        Ok(Self { source, tokens: lexer::tokens(source)?, position: 0, depth: 0, markers: 0 })
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += 1;
        token
    }

    /// Passes the given keywords or symbols, separated by spaces, if they all come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let found = words.split(' ').enumerate().all(|(i, word)| self.ahead(i).is(word));
        if found {
            self.position += words.split(' ').count();
        }
        found
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        for word in words.split(' ') {
            if !self.eat(word) {
                return Err(self.expected(&format!("'{word}'")));
            }
        }
        Ok(())
    }

    pub fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        let found = if token.kind == Kind::End { "<EOF>" } else { token.text };
        let found = &found[..found.floor_char_boundary(80)];
        self.error(&format!("no viable alternative at input '{found}': expecting {what}"))
    }

    pub fn error(&self, message: &str) -> Error {
        lexer::error_at(self.source, self.peek().offset, message)
    }

    /// Reads by `rule` one level deeper.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let result = rule(self);
        self.depth = depth;
        result
    }

    /// Counts a level until the enclosing [`Self::nested`] returns.
    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error(&format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    /// Reads by `rule`, or stays in place if it finds nothing.
    pub fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let position = self.position;
        let result = rule(self);
        if result.is_none() {
            self.position = position;
        }
        result
    }

    pub fn after<T>(
        &mut self,
        words: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(words).then(|| rule(self)).transpose()
    }

    /// One item or more.
    pub fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items between commas, and then `close`.
    pub fn until<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.peek().is(close) { Vec::new() } else { self.separated(",", item)? };
        self.expect(close).map(|()| items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(",", item)?;
        self.expect(")").map(|()| items)
    }

    pub fn at_name(&self) -> bool {
        let token = self.peek();
        token.kind == Kind::QuotedName || token.kind == Kind::Word && !is_reserved(&token.value())
    }

    pub fn name(&mut self) -> Result<String> {
        if !self.at_name() {
            return Err(self.expected("a name"));
        }
        let name = self.advance().value();
        require!(name.len() <= MAX_NAME_LEN, "A name may have at most {MAX_NAME_LEN} bytes");
        Ok(name)
    }

    pub fn qualified_name(&mut self) -> Result<QualifiedName> {
        let first = self.name()?;
        Ok(match self.after(".", Self::name)? {
            Some(name) => QualifiedName { keyspace: Some(first), name },
            None => QualifiedName { keyspace: None, name: first },
        })
    }

    pub fn next_marker(&mut self) -> Result<usize> {
        require!(self.markers < usize::from(u16::MAX), "Too many markers(?): at most {}", u16::MAX);
        self.markers += 1;
        Ok(self.markers - 1)
    }
}
