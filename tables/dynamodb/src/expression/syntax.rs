//! Parses an expression into a tree that still has its placeholders, and so can be cached.

use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;

use super::lexer::{Class, Lexer};
use super::reserved::is_reserved;
use super::{Comparator, Name, Step};
use crate::error::{Error, Result, invalid};

const MAX_BYTES: usize = 4096;
/// DynamoDB's limit, which also bounds the depth of every recursion over a tree.
const MAX_OPERATORS: usize = 300;
const CACHED_EXPRESSIONS: usize = 256;

const KEYWORDS: [&str; 8] = ["AND", "OR", "NOT", "BETWEEN", "IN", "SET", "ADD", "DELETE"];
const CONDITION_FUNCTIONS: [&str; 6] = [
    "attribute_exists",
    "attribute_not_exists",
    "attribute_type",
    "begins_with",
    "contains",
    "size",
];
const UPDATE_FUNCTIONS: [&str; 2] = ["if_not_exists", "list_append"];

#[derive(Debug)]
pub enum Node {
    Path(RawPath),
    Placeholder(Name),
    /// A function, or the `+` or `-` of an update.
    Call(&'static str, Vec<Node>),
    Compare(Comparator, Box<[Node; 2]>),
    Between(Box<[Node; 3]>),
    In(Box<Node>, Vec<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
}

/// A path in which a name that starts with `#` is an alias.
#[derive(Debug)]
pub struct RawPath(pub Name, pub Vec<Step>);

#[derive(Debug)]
pub enum Clause {
    Set(Node),
    Remove,
    Add(Name),
    Delete(Name),
}

type Parsed<T> = LazyLock<Cache<String, Arc<T>>>;

pub fn condition(text: &str) -> Result<Arc<Node>> {
    static CACHE: Parsed<Node> = LazyLock::new(|| Cache::new(CACHED_EXPRESSIONS));
    parse(&CACHE, text, &CONDITION_FUNCTIONS, |parser| parser.disjunction())
}

pub fn update(text: &str) -> Result<Arc<Vec<(RawPath, Clause)>>> {
    static CACHE: Parsed<Vec<(RawPath, Clause)>> = LazyLock::new(|| Cache::new(CACHED_EXPRESSIONS));
    parse(&CACHE, text, &UPDATE_FUNCTIONS, |parser| parser.sections())
}

pub fn projection(text: &str) -> Result<Arc<Vec<RawPath>>> {
    static CACHE: Parsed<Vec<RawPath>> = LazyLock::new(|| Cache::new(CACHED_EXPRESSIONS));
    parse(&CACHE, text, &[], |parser| parser.separated(",", Parser::path))
}

fn parse<T>(
    cache: &Parsed<T>,
    text: &str,
    functions: &'static [&'static str],
    grammar: fn(&mut Parser) -> Result<T>,
) -> Result<Arc<T>> {
    let size = text.len();
    if size == 0 {
        return Err(invalid!("The expression can not be empty;"));
    }
    if size > MAX_BYTES {
        return Err(invalid!(
            "Expression size has exceeded the maximum allowed size; expression size: {size}"
        ));
    }
    if let Some(tree) = cache.get(text) {
        return Ok(tree);
    }
    let lexer = Lexer::new(text);
    let mut parser =
        Parser { lexer, functions, operators: 0, brackets: 0, bracketed: false, complaint: None };
    let tree = grammar(&mut parser)?;
    if parser.lexer.token.class != Class::End {
        return Err(parser.lexer.unexpected());
    }
    if let Some(complaint) = parser.complaint {
        return Err(complaint);
    }
    let tree = Arc::new(tree);
    cache.insert(text.into(), tree.clone());
    Ok(tree)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    functions: &'static [&'static str],
    operators: usize,
    /// How many brackets are open.
    brackets: usize,
    /// Whether the condition last parsed was, as a whole, in brackets.
    bracketed: bool,
    /// The first fault that is not one of syntax. Those are reported ahead of it.
    complaint: Option<Error>,
}

impl Parser<'_> {
    fn disjunction(&mut self) -> Result<Node> {
        let parts = self.separated("OR", Self::conjunction)?;
        self.joined(parts, Node::Or)
    }

    fn conjunction(&mut self) -> Result<Node> {
        let parts = self.separated("AND", Self::negation)?;
        self.joined(parts, Node::And)
    }

    fn joined(&mut self, mut parts: Vec<Node>, join: fn(Vec<Node>) -> Node) -> Result<Node> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        self.bracketed = false;
        self.count_operators(parts.len() - 1)?;
        Ok(join(parts))
    }

    fn negation(&mut self) -> Result<Node> {
        if self.lexer.token.text == "(" {
            return self.brackets();
        }
        let node = if self.lexer.take("NOT") {
            self.count_operators(1)?;
            Node::Not(Box::new(self.negation()?))
        } else {
            let subject = self.operand()?;
            self.test(subject)?
        };
        self.bracketed = false;
        Ok(node)
    }

    fn brackets(&mut self) -> Result<Node> {
        let redundant = || invalid!("The expression has redundant parentheses;");
        self.lexer.advance();
        self.brackets += 1;
        // Each pair that is not redundant holds an operator of its own.
        if self.brackets > MAX_OPERATORS {
            return Err(redundant());
        }
        let inner = self.disjunction()?;
        self.expect(")")?;
        self.brackets -= 1;
        if std::mem::replace(&mut self.bracketed, true) {
            self.complaint.get_or_insert_with(redundant);
        }
        if matches!(inner, Node::Path(_) | Node::Placeholder(_) | Node::Call("size", _)) {
            self.bracketed = false;
            return self.test(inner);
        }
        Ok(inner)
    }

    /// Parses what is asked of `subject`.
    fn test(&mut self, subject: Node) -> Result<Node> {
        let node = if let Some(comparator) = Comparator::spelled(self.lexer.token.text) {
            self.lexer.advance();
            Node::Compare(comparator, Box::new([subject, self.operand()?]))
        } else if self.lexer.take("BETWEEN") {
            let low = self.operand()?;
            self.expect("AND")?;
            Node::Between(Box::new([subject, low, self.operand()?]))
        } else if self.lexer.take("IN") {
            Node::In(Box::new(subject), self.arguments()?)
        } else if matches!(subject, Node::Call(..)) || self.closes_operand() {
            return Ok(subject);
        } else {
            return Err(self.lexer.unexpected());
        };
        self.count_operators(1)?;
        Ok(node)
    }

    /// Whether a bracket closes here, and something is then asked of its contents: `(a) = :b`.
    fn closes_operand(&self) -> bool {
        let after = self.lexer.following().text;
        self.lexer.token.text == ")"
            && self.brackets > 0
            && (Comparator::spelled(after).is_some()
                || ["BETWEEN", "IN"].iter().any(|word| word.eq_ignore_ascii_case(after)))
    }

    fn operand(&mut self) -> Result<Node> {
        match self.lexer.token.class {
            Class::Placeholder => Ok(Node::Placeholder(self.placeholder()?)),
            Class::Word if self.lexer.following().text == "(" && !self.at_keyword() => self.call(),
            Class::Symbol if self.lexer.token.text == "(" && self.lexer.following().text != "(" => {
                self.lexer.advance();
                let inner = self.operand()?;
                self.expect(")")?;
                Ok(inner)
            }
            _ => Ok(Node::Path(self.path()?)),
        }
    }

    fn call(&mut self) -> Result<Node> {
        let name = self.lexer.advance().text;
        self.count_operators(1)?;
        let known = self.functions.iter().copied().find(|&function| function == name);
        if known.is_none() {
            let complaint = || invalid!("Invalid function name; function: {name}");
            self.complaint.get_or_insert_with(complaint);
        }
        Ok(Node::Call(known.unwrap_or_default(), self.arguments()?))
    }

    fn arguments(&mut self) -> Result<Vec<Node>> {
        self.expect("(")?;
        let arguments = self.separated(",", Self::operand)?;
        self.expect(")")?;
        Ok(arguments)
    }

    fn sections(&mut self) -> Result<Vec<(RawPath, Clause)>> {
        let (mut clauses, mut seen) = (Vec::new(), Vec::new());
        while seen.is_empty() || self.lexer.token.class != Class::End {
            let mut sections = ["SET", "REMOVE", "ADD", "DELETE"].into_iter();
            let Some(section) = sections.find(|section| self.lexer.take(section)) else {
                return Err(self.lexer.unexpected());
            };
            if seen.contains(&section) {
                self.complaint.get_or_insert_with(|| {
                    invalid!(
                        "The \"{section}\" section can only be used once in an update expression;"
                    )
                });
            }
            seen.push(section);
            clauses.extend(self.separated(",", |parser| {
                let path = parser.path()?;
                let clause = match section {
                    "SET" => Clause::Set(parser.assignment()?),
                    "REMOVE" => Clause::Remove,
                    "ADD" => Clause::Add(parser.placeholder()?),
                    _ => Clause::Delete(parser.placeholder()?),
                };
                Ok((path, clause))
            })?);
        }
        Ok(clauses)
    }

    fn assignment(&mut self) -> Result<Node> {
        self.expect("=")?;
        let mut open = self.lexer.take("(");
        let mut value = self.operand()?;
        // The brackets may hold the first operand, or the whole sum.
        open = open && !self.lexer.take(")");
        if let Some(sign) = ["+", "-"].into_iter().find(|sign| self.lexer.take(sign)) {
            self.count_operators(1)?;
            value = Node::Call(sign, vec![value, self.operand()?]);
        }
        if open {
            self.expect(")")?;
        }
        Ok(value)
    }

    fn path(&mut self) -> Result<RawPath> {
        let mut path = RawPath(self.name()?, Vec::new());
        loop {
            if self.lexer.take(".") {
                path.1.push(Step::Member(self.name()?));
            } else if self.lexer.take("[") {
                let digits = self.token_of(Class::Digits)?;
                let index = digits.parse::<u32>().map_err(|_| {
                    invalid!("List index is not within the allowable range; index: [{digits}]")
                })?;
                path.1.push(Step::Element(index as usize));
                self.expect("]")?;
            } else {
                return Ok(path);
            }
        }
    }

    fn name(&mut self) -> Result<Name> {
        if self.lexer.token.class != Class::Word || self.at_keyword() {
            return self.token_of(Class::Alias);
        }
        let word = self.lexer.advance().text;
        if is_reserved(word) {
            self.complaint.get_or_insert_with(|| {
                invalid!("Attribute name is a reserved keyword; reserved keyword: {word}")
            });
        }
        Ok(word.into())
    }

    fn placeholder(&mut self) -> Result<Name> {
        self.token_of(Class::Placeholder)
    }

    fn token_of(&mut self, class: Class) -> Result<Name> {
        if self.lexer.token.class == class {
            Ok(self.lexer.advance().text.into())
        } else {
            Err(self.lexer.unexpected())
        }
    }

    fn at_keyword(&self) -> bool {
        KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(self.lexer.token.text))
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.lexer.take(text) { Ok(()) } else { Err(self.lexer.unexpected()) }
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        part: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut parts = vec![part(self)?];
        while self.lexer.take(separator) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn count_operators(&mut self, more: usize) -> Result<()> {
        self.operators += more;
        match self.operators {
            ..=MAX_OPERATORS => Ok(()),
            count => {
                Err(invalid!("The expression contains too many operators; operator count: {count}"))
            }
        }
    }
}
