//! Filters: the query operators, as a tree that a planner can read.

mod evaluate;
mod explain;
mod operand;
mod parse;
mod schema;

use std::fmt;
use std::sync::Arc;

pub use operand::{Bits, Set, Types};
pub(crate) use parse::Allowed;
pub use schema::Schema;

use crate::expression::Expr;
use crate::{Collation, Context, Doc, Document, OwnedValue, Path, Regex, Result, Value, geo, text};

#[derive(Clone)]
pub struct Filter(Arc<Parsed>);

#[derive(Clone)]
struct Parsed {
    root: Node,
    source: Document,
    context: Context,
    text: Option<Arc<text::Query>>,
}

/// `$ne`, `$nin` and `$exists: false` are a `Not`, and `$all` is an `And`.
#[derive(Clone, Debug)]
pub enum Node {
    And(Vec<Node>),
    Or(Vec<Node>),
    Nor(Vec<Node>),
    Not(Box<Node>),
    /// Holds if any value at the path passes the test.
    Field(Path, Test),
    Expr(Condition),
    Schema(Arc<Schema>),
    Text(text::Search),
    Always(bool),
    Sample(f64),
}

#[derive(Clone, Debug)]
pub enum Test {
    Compare(Comparison, OwnedValue),
    /// Follows from an `$expr` beside it, and so is not tested. It can bound the scan of an index
    /// that holds no arrays.
    Implied(Comparison, OwnedValue),
    In(Set),
    Regex(Regex),
    Exists,
    Type(Types),
    Mod {
        divisor: i64,
        remainder: i64,
    },
    Size(usize),
    Bits(Bits),
    ElemMatchObject(Box<Node>),
    /// Its fields have empty paths, which stand for the element.
    ElemMatchValue(Box<Node>),
    Within(geo::Region),
    Intersects(geo::Region),
    Near(geo::Near),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Lt,
    Lte,
    Gt,
    Gte,
}

/// The expression of an `$expr`.
#[derive(Clone, Debug)]
pub struct Condition(pub(crate) Arc<Expr>);

impl Filter {
    pub fn parse(source: Doc, context: &Context) -> Result<Filter> {
        Filter::parse_allowing(source, context, Allowed::ALL)
    }

    pub(crate) fn parse_allowing(
        source: Doc,
        context: &Context,
        allowed: Allowed,
    ) -> Result<Filter> {
        Ok(Filter::new(parse::filter(source, context, allowed)?, source.to_owned(), context))
    }

    fn new(root: Node, source: Document, context: &Context) -> Filter {
        Filter(Arc::new(Parsed { root, source, context: context.clone(), text: None }))
    }

    pub(crate) fn everything(context: &Context) -> Filter {
        Filter::new(Node::Always(true), Document::default(), context)
    }

    pub(crate) fn and(&self, other: &Filter) -> Filter {
        if self.source().is_empty() {
            return other.clone();
        }
        let mut source = crate::Builder::new();
        source.array("$and", |both| both.extend([self.source(), other.source()]));
        Filter::new(
            Node::all(vec![self.root().clone(), other.root().clone()]),
            source.finish(),
            &self.0.context,
        )
    }

    pub fn matches(&self, doc: Doc) -> Result<bool> {
        self.matches_node(self.root(), doc)
    }

    /// Tests one part of the tree, such as what an index leaves to check.
    pub fn matches_node(&self, node: &Node, doc: Doc) -> Result<bool> {
        self.0.evaluate(node, Value::Document(doc), &mut None)
    }

    /// Tests an array's element, with a filter whose paths are empty.
    pub(crate) fn matches_value(&self, value: Value) -> Result<bool> {
        self.0.evaluate(self.root(), value, &mut None)
    }

    /// If the document matches: the position in an array that the `$` operator stands for.
    pub fn position(&self, doc: Doc) -> Result<Option<Option<usize>>> {
        let mut position = None;
        Ok(self.0.evaluate(self.root(), Value::Document(doc), &mut position)?.then_some(position))
    }

    pub fn root(&self) -> &Node {
        &self.0.root
    }

    pub fn source(&self) -> Doc<'_> {
        self.0.source.as_doc()
    }

    pub fn collation(&self) -> Option<&Collation> {
        self.0.context.collation()
    }

    /// Whether it lets everything through.
    pub fn is_empty(&self) -> bool {
        matches!(self.root(), Node::Always(true))
    }

    pub fn near(&self) -> Option<(&Path, &geo::Near)> {
        self.root().find(&|node| {
            if let Node::Field(path, Test::Near(near)) = node { Some((path, near)) } else { None }
        })
    }

    pub fn text(&self) -> Option<&text::Search> {
        self.root().find(&|node| if let Node::Text(search) = node { Some(search) } else { None })
    }

    /// `$text` means something only with an index's fields and language. Until then it is false.
    pub fn bind_text(&mut self, index: &text::Index) -> Result<Option<Arc<text::Query>>> {
        let query = self.text().map(|search| Arc::new(text::Query::new(search, index)));
        Arc::make_mut(&mut self.0).text = query.clone();
        Ok(query)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.source().fmt(f)
    }
}

impl Node {
    fn all(nodes: Vec<Node>) -> Node {
        let mut flat = Vec::with_capacity(nodes.len());
        for node in nodes {
            match node {
                Node::And(inner) => flat.extend(inner),
                Node::Always(true) => {}
                node => flat.push(node),
            }
        }
        if flat.len() > 1 { Node::And(flat) } else { flat.pop().unwrap_or(Node::Always(true)) }
    }

    fn negated(self) -> Node {
        Node::Not(Box::new(self))
    }

    pub(crate) fn children(&self) -> &[Node] {
        match self {
            Node::And(nodes) | Node::Or(nodes) | Node::Nor(nodes) => nodes,
            Node::Not(node) => std::slice::from_ref(node),
            _ => &[],
        }
    }

    /// The nodes that must all hold.
    pub(crate) fn conjuncts(&self) -> &[Node] {
        if let Node::And(nodes) = self { nodes } else { std::slice::from_ref(self) }
    }

    pub(crate) fn find<'n, T>(&'n self, pick: &impl Fn(&'n Node) -> Option<T>) -> Option<T> {
        pick(self).or_else(|| self.children().iter().find_map(|child| child.find(pick)))
    }
}

impl Comparison {
    fn from_name(name: &str) -> Option<Comparison> {
        Some(match name {
            "$eq" => Comparison::Eq,
            "$lt" => Comparison::Lt,
            "$lte" => Comparison::Lte,
            "$gt" => Comparison::Gt,
            "$gte" => Comparison::Gte,
            _ => return None,
        })
    }
}
