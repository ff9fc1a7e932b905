//! Projections, for `find` and for the stages that keep, drop and compute fields.
//!
//! One pass copies the input's fields to the output, descending only where the tree does.

mod parse;

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::expression::{Expr, MetaField, Scope};
use crate::limits::{check_size, intermediate};
use crate::{
    ArrayBuilder, Builder, Context, Doc, Document, Filter, Meta, Result, Value, doc, fail,
};

#[derive(Clone)]
pub struct Projection(Arc<Plan>);

struct Plan {
    root: Tree,
    /// Fields that the tree does not name are dropped, and not kept.
    is_inclusion: bool,
    context: Context,
}

#[derive(Default)]
struct Tree {
    fields: Vec<(Box<str>, Rule)>,
    positions: HashMap<Box<[u8]>, usize>,
    /// Whether any field in it gets a value even where the input has none.
    computes: bool,
}

enum Rule {
    Include,
    Exclude,
    Compute(Expr),
    Nested(Tree),
    Slice(Slice),
    /// The filter tests a field with the empty name.
    ElemMatch(Filter),
    /// On the first array along this path, keep the element that the query matched.
    Positional(Filter),
}

#[derive(Clone, Copy)]
pub(crate) struct Slice {
    skip: i32,
    count: usize,
}

impl Slice {
    /// With no count, the first number counts from the start, or if negative from the end.
    pub fn new(first: i32, count: Option<i32>) -> Slice {
        match count {
            Some(count) => Slice { skip: first, count: count.max(0) as usize },
            None => Slice { skip: first.min(0), count: first.unsigned_abs() as usize },
        }
    }

    pub fn of(self, array: Doc<'_>) -> impl Iterator<Item = Value<'_>> {
        let start = if self.skip < 0 { array.count() } else { 0 };
        array.values().skip(start.saturating_add_signed(self.skip as isize)).take(self.count)
    }
}

impl Projection {
    pub fn apply(&self, doc: Doc, meta: &Meta) -> Result<Document> {
        self.apply_in(&Scope::new(doc, meta, &Bump::new(), &self.0.context))
    }

    pub(crate) fn apply_in(&self, scope: &Scope) -> Result<Document> {
        let mut out = Builder::with_capacity(scope.root.bytes().len().min(4096) + 32);
        let pass = Pass { is_inclusion: self.0.is_inclusion, scope };
        pass.fields(&self.0.root, scope.root, &mut out)?;
        intermediate(out.finish())
    }

    pub fn needs_text_score(&self) -> bool {
        self.reads(MetaField::TextScore)
    }

    pub(crate) fn reads(&self, field: MetaField) -> bool {
        self.0.root.any(&|rule| matches!(rule, Rule::Compute(expr) if expr.reads(field)))
    }
}

impl Tree {
    #[inline]
    fn position(&self, name: &[u8]) -> Option<usize> {
        if self.fields.len() > 8 {
            return self.positions.get(name).copied();
        }
        self.fields.iter().position(|field| field.0.as_bytes() == name)
    }

    fn any(&self, test: &dyn Fn(&Rule) -> bool) -> bool {
        self.fields.iter().any(|(_, rule)| {
            if let Rule::Nested(tree) = rule { tree.any(test) } else { test(rule) }
        })
    }

    fn positional(&self) -> Option<&Filter> {
        self.fields.iter().find_map(|(_, rule)| match rule {
            Rule::Positional(filter) => Some(filter),
            Rule::Nested(tree) => tree.positional(),
            _ => None,
        })
    }
}

struct Pass<'a> {
    is_inclusion: bool,
    scope: &'a Scope<'a>,
}

impl Pass<'_> {
    fn fields(&self, tree: &Tree, doc: Doc, out: &mut Builder) -> Result<()> {
        let mut is_written = SmallVec::<[bool; 32]>::from_elem(false, tree.fields.len());
        for element in doc.elements() {
            let Some(position) = tree.position(element.name_bytes()) else {
                if !self.is_inclusion {
                    out.copy(element);
                }
                continue;
            };
            match &tree.fields[position] {
                (_, Rule::Include) => out.copy(element),
                // In an inclusion these follow the copied fields, in the order they were given.
                (_, Rule::Compute(_) | Rule::ElemMatch(_)) if self.is_inclusion => continue,
                (name, rule) => self.field(name, rule, element.value(), out)?,
            }
            is_written[position] = true;
        }
        for ((name, rule), _) in tree.fields.iter().zip(is_written).filter(|field| !field.1) {
            let value = if let Rule::ElemMatch(_) = rule { doc.get(name) } else { Value::Missing };
            self.field(name, rule, value, out)?;
        }
        Ok(())
    }

    fn field(&self, name: &str, rule: &Rule, value: Value, out: &mut Builder) -> Result<()> {
        match (rule, value) {
            (Rule::Compute(expr), _) => {
                check_size(out.push(name, expr.evaluate(self.scope)?).len())?
            }
            (Rule::Slice(slice), Value::Array(items)) => {
                out.array(name, |out| out.extend(slice.of(items)))
            }
            (Rule::Positional(filter), Value::Array(items)) => {
                let item = self.matched(filter, items)?;
                out.array(name, |out| out.extend([item]));
            }
            (Rule::ElemMatch(filter), Value::Array(items)) => {
                if let Some(Some(index)) = filter.position(doc! { "": value }.as_doc())? {
                    out.array(name, |out| out.extend([items.at(index)]));
                }
            }
            (Rule::Nested(tree), Value::Array(items)) => match tree.positional() {
                Some(filter) => {
                    let item = self.matched(filter, items)?;
                    out.array(name, |out| self.items(tree, [item], out))?;
                }
                None => out.array(name, |out| self.items(tree, items.values(), out))?,
            },
            (Rule::Nested(tree), Value::Document(doc)) => {
                out.document(name, |out| self.fields(tree, doc, out))?
            }
            (Rule::Nested(tree), _) if tree.computes => {
                out.document(name, |out| self.fields(tree, Doc::EMPTY, out))?
            }
            (Rule::Nested(_), _) if self.is_inclusion => {}
            (Rule::Exclude | Rule::ElemMatch(_), _) => {}
            _ => _ = out.push(name, value),
        }
        Ok(())
    }

    fn items<'v>(
        &self,
        tree: &Tree,
        items: impl IntoIterator<Item = Value<'v>>,
        out: &mut ArrayBuilder,
    ) -> Result<()> {
        for item in items {
            match item {
                Value::Document(doc) => out.document(|out| self.fields(tree, doc, out))?,
                Value::Array(inner) => out.array(|out| self.items(tree, inner.values(), out))?,
                _ if tree.computes => out.document(|out| self.fields(tree, Doc::EMPTY, out))?,
                _ if self.is_inclusion => {}
                _ => _ = out.push(item),
            }
            check_size(out.len())?;
        }
        Ok(())
    }

    fn matched<'v>(&self, filter: &Filter, items: Doc<'v>) -> Result<Value<'v>> {
        match filter.position(self.scope.root)?.flatten().map(|index| items.at(index)) {
            None => fail!(
                51246,
                "positional operator '.$' couldn't find a matching element in the array"
            ),
            Some(Value::Missing) => fail!(51247, "positional operator '.$' element mismatch"),
            Some(item) => Ok(item),
        }
    }
}
