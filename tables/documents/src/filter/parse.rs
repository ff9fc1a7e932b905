//! Turns a query document into a filter's tree.

use std::sync::Arc;

use super::{Bits, Comparison, Condition, Filter, Node, Schema, Set, Test, Types};
use crate::code::{self, BAD_VALUE};
use crate::expression::Expr;
use crate::path::is_reference_field;
use crate::{Context, Doc, MAX_DEPTH, Path, Regex, Result, Value, doc, fail, geo, text};

/// The operators that only some places take.
#[derive(Clone, Copy)]
pub(crate) struct Allowed {
    pub text: bool,
    pub near: bool,
    pub expr: bool,
}

impl Allowed {
    pub const ALL: Allowed = Allowed { text: true, near: true, expr: true };
    pub const NONE: Allowed = Allowed { text: false, near: false, expr: false };
}

pub(super) fn filter(source: Doc, context: &Context, allowed: Allowed) -> Result<Node> {
    let mut parser = Parser { context, allowed, is_nested: false, texts: 0, nears: 0 };
    let root = parser.clauses(source)?;
    let is_near = |node: &Node| matches!(node, Node::Field(_, Test::Near(_)));
    let negates_text = |node: &Node| match node {
        Node::Nor(_) => node.find(&|inner| matches!(inner, Node::Text(_)).then_some(())),
        _ => None,
    };
    match (parser.texts, parser.nears) {
        (2.., _) => fail!(BAD_VALUE, "Too many text expressions"),
        (_, 2..) => fail!(BAD_VALUE, "Too many geoNear expressions"),
        (1, 1) => fail!(BAD_VALUE, "text and geoNear not allowed in same query"),
        (1, _) if root.find(&negates_text).is_some() => {
            fail!(BAD_VALUE, "text expression not allowed in nor")
        }
        (_, 1) if !root.conjuncts().iter().any(is_near) => {
            fail!(BAD_VALUE, "geo $near must be top-level expr")
        }
        _ => Ok(root),
    }
}

impl Filter {
    /// What `$pull` takes: a value, operators on the element, or a query on its fields.
    pub(crate) fn for_elements(spec: Value, context: &Context) -> Result<Filter> {
        let mut parser =
            Parser { context, allowed: Allowed::NONE, is_nested: false, texts: 0, nears: 0 };
        let itself = Path::default();
        let root = match spec {
            Value::Document(fields)
                if !fields.first().is_some_and(|first| is_field_operator(first.0)) =>
            {
                let is_document = Node::Field(itself, Test::Type(Types::parse("object".into())?));
                Node::all(vec![is_document, parser.clauses(fields)?])
            }
            // As a field, so that an element that is an array is searched too.
            Value::Document(_) | Value::Regex(..) => {
                return Filter::parse_allowing(doc! { "": spec }.as_doc(), context, Allowed::NONE);
            }
            _ => Node::Field(itself, Test::Compare(Comparison::Eq, spec.to_owned())),
        };
        Ok(Filter::new(root, doc! {}, context))
    }
}

struct Parser<'c> {
    context: &'c Context,
    allowed: Allowed,
    /// Inside `$elemMatch`.
    is_nested: bool,
    texts: usize,
    nears: usize,
}

/// Whether a document holds operators, and is not a value to compare with.
pub(super) fn is_operators(doc: Doc) -> bool {
    let is_reference = || doc.has("$ref") && doc.has("$id");
    doc.first().is_some_and(|first| first.0.starts_with('$')) && !is_reference()
}

fn is_field_operator(name: &str) -> bool {
    let is_pathless = matches!(
        name,
        "$and"
            | "$or"
            | "$nor"
            | "$expr"
            | "$jsonSchema"
            | "$text"
            | "$where"
            | "$comment"
            | "$alwaysTrue"
            | "$alwaysFalse"
            | "$sampleRate"
    );
    name.starts_with('$') && !is_pathless && !is_reference_field(name)
}

impl Parser<'_> {
    fn clauses(&mut self, source: Doc) -> Result<Node> {
        let nodes = source.iter().map(|(name, value)| {
            if name.starts_with('$') && !is_reference_field(name) {
                return self.pathless(name, value);
            }
            let path = Path::new(name);
            if path.parts().len() > MAX_DEPTH {
                fail!(code::OVERFLOW, "FieldPath is too long");
            }
            match value {
                Value::Document(operators) if is_operators(operators) => {
                    self.operators(&path, operators)
                }
                _ => Ok(Node::Field(path, literal(value)?)),
            }
        });
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn pathless(&mut self, name: &str, value: Value) -> Result<Node> {
        Ok(match name {
            "$and" => Node::all(self.branches(name, value)?),
            "$or" => match <[Node; 1]>::try_from(self.branches(name, value)?) {
                Ok([only]) => only,
                Err(branches) => Node::Or(branches),
            },
            "$nor" => Node::Nor(self.branches(name, value)?),
            "$comment" => Node::Always(true),
            "$expr" | "$text" if self.is_nested => {
                fail!(BAD_VALUE, "{name} can only be applied to the top-level document")
            }
            "$expr" if !self.allowed.expr => {
                fail!(code::QUERY_FEATURE_NOT_ALLOWED, "$expr is not allowed in this context")
            }
            "$expr" => condition(Expr::parse(value, self.context)?),
            "$text" if !self.allowed.text => {
                fail!(BAD_VALUE, "$text is not allowed in this context")
            }
            "$text" => {
                self.texts += 1;
                Node::Text(text::Search::parse(value)?)
            }
            "$jsonSchema" => Node::Schema(Arc::new(Schema::parse(value)?)),
            "$alwaysTrue" | "$alwaysFalse" if value.exact_i64() == Some(1) => {
                Node::Always(name == "$alwaysTrue")
            }
            "$alwaysTrue" | "$alwaysFalse" => {
                fail!(code::FAILED_TO_PARSE, "{name} must be an integer value of 1")
            }
            "$sampleRate" => match value.as_f64() {
                Some(rate @ 0.0..=1.0) => Node::Sample(rate),
                _ => fail!(BAD_VALUE, "argument to $sampleRate must be a number in [0, 1]"),
            },
            "$where" => {
                fail!(BAD_VALUE, "$where is not supported, since no JavaScript is run. Use $expr.")
            }
            _ => fail!(
                BAD_VALUE,
                "unknown top level operator: {name}. If you have a field name that starts with a '$' symbol, consider using $getField or $setField."
            ),
        })
    }

    fn branches(&mut self, name: &str, value: Value) -> Result<Vec<Node>> {
        let Some(branches) = value.as_array().filter(|branches| !branches.is_empty()) else {
            fail!(BAD_VALUE, "{name} argument must be a non-empty array");
        };
        let parsed = branches.values().map(|branch| match branch {
            Value::Document(branch) => self.clauses(branch),
            _ => fail!(BAD_VALUE, "{name} argument's entries must be objects"),
        });
        parsed.collect()
    }

    fn operators(&mut self, path: &Path, operators: Doc) -> Result<Node> {
        if operators
            .iter()
            .any(|operator| matches!(operator.0, "$near" | "$nearSphere" | "$geoNear"))
        {
            if !self.allowed.near {
                fail!(
                    5626500,
                    "$geoNear, $near, and $nearSphere are not allowed in this context, as these operators require sorting geospatial data. Consider using $geoWithin."
                );
            }
            self.nears += 1;
            return Ok(Node::Field(path.clone(), Test::Near(geo::Near::parse(operators)?)));
        }
        let nodes =
            operators.iter().map(|(name, operand)| self.operator(path, name, operand, operators));
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn operator(&mut self, path: &Path, name: &str, operand: Value, siblings: Doc) -> Result<Node> {
        let field = |test| Node::Field(path.clone(), test);
        let array = || match operand {
            Value::Array(items) => Ok(items),
            _ => fail!(BAD_VALUE, "{name} needs an array"),
        };
        Ok(match name {
            "$ne" | "$lt" | "$lte" | "$gt" | "$gte" if matches!(operand, Value::Regex(..)) => {
                fail!(BAD_VALUE, "Can't have RegEx as arg to {name} over field '{path}'.")
            }
            "$ne" => field(comparison(Comparison::Eq, operand)?).negated(),
            "$in" => field(Test::In(Set::parse(array()?, self.context.collation())?)),
            "$nin" => field(Test::In(Set::parse(array()?, self.context.collation())?)).negated(),
            "$all" => self.all(path, array()?)?,
            "$exists" if operand.truthy() => field(Test::Exists),
            "$exists" => field(Test::Exists).negated(),
            "$type" => field(Test::Type(Types::parse(operand)?)),
            "$mod" => field(modulo(array()?)?),
            "$size" => match operand.exact_i32().and_then(|size| size.try_into().ok()) {
                Some(size) => field(Test::Size(size)),
                None => fail!(
                    BAD_VALUE,
                    "Failed to parse $size. Expected a non-negative integer in: $size: {operand}"
                ),
            },
            "$regex" => field(Test::Regex(regex(siblings)?)),
            "$options" if siblings.has("$regex") => Node::Always(true),
            "$options" => fail!(BAD_VALUE, "$options needs a $regex"),
            "$elemMatch" => field(self.elem_match(operand)?),
            "$not" => match operand {
                Value::Regex(..) => field(literal(operand)?).negated(),
                Value::Document(inner) if !inner.is_empty() => {
                    self.operators(path, inner)?.negated()
                }
                _ => fail!(BAD_VALUE, "$not argument must be a regex or a non-empty object"),
            },
            "$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear" => {
                field(Test::Bits(Bits::parse(name, operand)?))
            }
            "$geoWithin" | "$within" => field(Test::Within(geo::Region::parse_within(operand)?)),
            "$geoIntersects" => field(Test::Intersects(geo::Region::parse_intersects(operand)?)),
            _ => match Comparison::from_name(name) {
                Some(kind) => field(comparison(kind, operand)?),
                None => fail!(BAD_VALUE, "unknown operator: {name}"),
            },
        })
    }

    fn all(&mut self, path: &Path, items: Doc) -> Result<Node> {
        fn elem_match(item: Value) -> Option<Value> {
            item.as_document()?.first().filter(|first| first.0 == "$elemMatch").map(|first| first.1)
        }
        if items.is_empty() {
            return Ok(Node::Always(false));
        }
        let is_elem_matches = elem_match(items.at(0)).is_some();
        let nodes = items.values().map(|item| {
            let test = match (elem_match(item), item.as_document().and_then(Doc::first)) {
                (Some(operand), _) if is_elem_matches => self.elem_match(operand)?,
                _ if is_elem_matches => fail!(BAD_VALUE, "$all/$elemMatch has to be consistent"),
                (_, Some((name, _))) if is_field_operator(name) => {
                    fail!(BAD_VALUE, "no $ expressions in $all")
                }
                _ => literal(item)?,
            };
            Ok(Node::Field(path.clone(), test))
        });
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn elem_match(&mut self, operand: Value) -> Result<Test> {
        let Value::Document(spec) = operand else { fail!(BAD_VALUE, "$elemMatch needs an Object") };
        let was_nested = std::mem::replace(&mut self.is_nested, true);
        let test = match spec.first() {
            Some((name, _)) if is_field_operator(name) => {
                Test::ElemMatchValue(self.operators(&Path::default(), spec)?.into())
            }
            _ => Test::ElemMatchObject(self.clauses(spec)?.into()),
        };
        self.is_nested = was_nested;
        Ok(test)
    }
}

fn literal(value: Value) -> Result<Test> {
    match value {
        Value::Regex(pattern, options) => Regex::new(pattern, options).map(Test::Regex),
        _ => comparison(Comparison::Eq, value),
    }
}

fn comparison(kind: Comparison, operand: Value) -> Result<Test> {
    match operand {
        Value::Undefined => fail!(BAD_VALUE, "cannot compare to undefined"),
        _ => Ok(Test::Compare(kind, operand.to_owned())),
    }
}

fn modulo(operands: Doc) -> Result<Test> {
    let numbers: Option<Vec<_>> =
        operands.values().map(|value| value.as_number()?.truncate()).collect();
    match numbers.as_deref() {
        Some([0, _]) => fail!(BAD_VALUE, "divisor cannot be 0"),
        Some(&[divisor, remainder]) => Ok(Test::Mod { divisor, remainder }),
        _ => fail!(BAD_VALUE, "malformed mod, needs a divisor and a remainder that fit a long"),
    }
}

fn regex(operators: Doc) -> Result<Regex> {
    let (mut pattern, mut options) = ("", "");
    for operator in operators.iter() {
        match operator {
            ("$regex", Value::String(text) | Value::Regex(text, "")) => pattern = text,
            ("$regex", Value::Regex(text, flags)) if options.is_empty() => {
                (pattern, options) = (text, flags)
            }
            ("$regex", Value::Regex(..)) => fail!(51074, "options set in both $regex and $options"),
            ("$regex", _) => fail!(BAD_VALUE, "$regex has to be a string"),
            ("$options", Value::String(flags)) if options.is_empty() => options = flags,
            ("$options", Value::String(_)) => {
                fail!(51075, "options set in both $regex and $options")
            }
            ("$options", _) => fail!(BAD_VALUE, "$options has to be a string"),
            _ => {}
        }
    }
    Regex::new(pattern, options)
}

fn condition(expr: Expr) -> Node {
    if let Expr::Constant(value) = &expr {
        return Node::Always(value.get().truthy());
    }
    let mut nodes = Vec::new();
    implied(&expr, &mut nodes);
    nodes.push(Node::Expr(Condition(Arc::new(expr))));
    Node::all(nodes)
}

/// Finds the equalities of a field and a constant that an index could serve. Ranges are left
/// out, since in an expression they reach across types.
fn implied(expr: &Expr, nodes: &mut Vec<Node>) {
    match expr.as_call() {
        Some(("$and", terms)) => terms.iter().for_each(|term| implied(term, nodes)),
        Some(("$eq", [Expr::Field(path), other] | [other, Expr::Field(path)])) => {
            let is_plain =
                !path.parts().is_empty() && path.parts().iter().all(|part| part.index.is_none());
            let is_indexable = |value: &Value| {
                !value.is_nullish() && !matches!(value, Value::Array(_) | Value::Regex(..))
            };
            if let Some(value) = other.constant().filter(is_indexable).filter(|_| is_plain) {
                nodes.push(Node::Field(
                    path.clone(),
                    Test::Implied(Comparison::Eq, value.to_owned()),
                ));
            }
        }
        _ => {}
    }
}
