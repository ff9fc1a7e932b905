//! Reads a projection, and settles whether it includes or excludes.

use std::sync::Arc;

use super::{Plan, Projection, Rule, Slice, Tree};
use crate::expression::{Expr, is_operator};
use crate::filter::Allowed;
use crate::path::is_reference_field;
use crate::{Context, Doc, Filter, Path, Result, Value, code, doc, fail};

#[derive(Clone, Copy)]
enum Dialect<'f> {
    Find(&'f Filter),
    Project,
    AddFields,
}

impl Projection {
    /// The projection of a `find`, whose filter the positional operator refers to.
    pub fn parse(spec: Doc, filter: &Filter, context: &Context) -> Result<Projection> {
        Parser::run(spec, Dialect::Find(filter), context)
    }

    pub(crate) fn project(spec: Doc, context: &Context) -> Result<Projection> {
        if spec.is_empty() {
            fail!(51272, "projection specification must have at least one field");
        }
        Parser::run(spec, Dialect::Project, context)
    }

    pub(crate) fn add_fields(spec: Doc, context: &Context) -> Result<Projection> {
        Parser::run(spec, Dialect::AddFields, context)
    }
}

struct Parser<'c> {
    context: &'c Context,
    dialect: Dialect<'c>,
    root: Tree,
    is_inclusion: Option<bool>,
}

fn is_operator_name(name: &str) -> bool {
    name.starts_with('$') && !is_reference_field(name)
}

impl Parser<'_> {
    fn run(spec: Doc, dialect: Dialect, context: &Context) -> Result<Projection> {
        let mut parser = Parser { context, dialect, root: Tree::default(), is_inclusion: None };
        spec.iter().try_for_each(|(name, value)| parser.field(name, value))?;
        let Parser { mut root, is_inclusion, .. } = parser;
        let id = root.position(b"_id").map(|position| &root.fields[position].1);
        let has_elem_match = root.any(&|rule| matches!(rule, Rule::ElemMatch(_)));
        let is_inclusion =
            is_inclusion.unwrap_or(has_elem_match || matches!(id, Some(Rule::Include)));
        if is_inclusion && id.is_none() {
            root.add("_id", Rule::Include);
        }
        Ok(Projection(Arc::new(Plan { root, is_inclusion, context: context.clone() })))
    }

    fn field(&mut self, name: &str, value: Value) -> Result<()> {
        if name.ends_with(".$") || name.contains(".$.") {
            return self.positional(name, value);
        }
        let path = Path::checked(name)?;
        let is_adding = matches!(self.dialect, Dialect::AddFields);
        let rule = match value {
            Value::Document(inner) => {
                match inner.first() {
                    None if is_adding => self.computed(value)?,
                    None => fail!(51270, "Invalid empty sub-projection: {name}"),
                    Some((operator, operand)) if is_operator_name(operator) => {
                        self.operator(&path, operator, operand, inner)?
                    }
                    Some(_) => {
                        return inner.iter().try_for_each(|(child, value)| {
                        if is_adding && child.contains('.') {
                            fail!(40183, "cannot use dotted field name '{child}' in a sub object: {inner}");
                        }
                        Path::checked(child.strip_suffix(".$").unwrap_or(child))?;
                        self.field(&format!("{name}.{child}"), value)
                    });
                    }
                }
            }
            _ if is_adding || !value.is_number() && value.as_bool().is_none() => {
                self.settle(true, 31310, name)?;
                self.computed(value)?
            }
            _ => {
                if name != "_id" {
                    self.settle(value.truthy(), if value.truthy() { 31253 } else { 31254 }, name)?;
                }
                if value.truthy() { Rule::Include } else { Rule::Exclude }
            }
        };
        self.insert(&path, rule)
    }

    fn computed(&self, spec: Value) -> Result<Rule> {
        Expr::parse(spec, self.context).map(Rule::Compute)
    }

    fn settle(&mut self, is_inclusion: bool, code: i32, name: &str) -> Result<()> {
        if !matches!(self.dialect, Dialect::AddFields)
            && *self.is_inclusion.get_or_insert(is_inclusion) != is_inclusion
        {
            let (wanted, found) =
                if is_inclusion { ("inclusion", "exclusion") } else { ("exclusion", "inclusion") };
            fail!(code, "Cannot do {wanted} on field {name} in {found} projection");
        }
        Ok(())
    }

    fn operator(
        &mut self,
        path: &Path,
        operator: &str,
        operand: Value,
        whole: Doc,
    ) -> Result<Rule> {
        let is_find = matches!(self.dialect, Dialect::Find(_));
        match (operator, self.dialect) {
            (_, Dialect::AddFields) if whole.count() > 1 => {
                fail!(
                    40181,
                    "an expression specification must contain exactly one field, the name of the expression. Found {whole}"
                )
            }
            (_, Dialect::AddFields) => {}
            ("$elemMatch", Dialect::Find(_)) => return self.elem_match(path, operand, whole),
            ("$slice", _) if is_find && whole.count() == 1 && slice(operand).is_some() => {
                return Ok(slice(operand).map_or(Rule::Include, Rule::Slice));
            }
            ("$meta", _) if is_find || self.is_inclusion == Some(false) => {}
            _ if !is_operator(operator) => {
                fail!(31325, "Unknown or unsupported expression {operator}")
            }
            _ => self.settle(true, 31252, path.as_str())?,
        }
        self.computed(Value::Document(whole))
    }

    fn elem_match(&mut self, path: &Path, operand: Value, whole: Doc) -> Result<Rule> {
        if operand.as_document().is_none() {
            fail!(
                31274,
                "elemMatch: Invalid argument, object required, but got {}",
                operand.type_name()
            );
        }
        if self.root.positional().is_some() {
            fail!(31255, "Cannot specify positional operator and $elemMatch.");
        }
        if path.parts().len() > 1 {
            fail!(31275, "Cannot use $elemMatch projection on a nested field.");
        }
        Filter::parse_allowing(doc! { "": whole }.as_doc(), self.context, Allowed::NONE)
            .map(Rule::ElemMatch)
    }

    fn positional(&mut self, name: &str, value: Value) -> Result<()> {
        let Dialect::Find(filter) = self.dialect else {
            let is_project = matches!(self.dialect, Dialect::Project);
            fail!(
                if is_project { 31324 } else { 16410 },
                "Cannot use positional projection in aggregation projection"
            );
        };
        match value {
            _ if name.contains(".$.") => fail!(
                31394,
                "positional projection may only be used at the end, for example: a.b.$"
            ),
            Value::Document(_) => fail!(
                31271,
                "positional projection cannot be used with an expression or sub object"
            ),
            _ if !value.is_number() && value.as_bool().is_none() => {
                fail!(31308, "positional projection cannot be used with a literal")
            }
            _ if !value.truthy() => {
                fail!(31395, "positional projection cannot be used with exclusion")
            }
            _ if self.root.positional().is_some() => {
                fail!(31276, "Cannot specify more than one positional projection per query.")
            }
            _ if self.root.any(&|rule| matches!(rule, Rule::ElemMatch(_))) => {
                fail!(31256, "Cannot specify positional operator and $elemMatch.")
            }
            _ => self.settle(true, 31253, name)?,
        }
        self.insert(&Path::checked(name.trim_end_matches(".$"))?, Rule::Positional(filter.clone()))
    }

    fn insert(&mut self, path: &Path, rule: Rule) -> Result<()> {
        let collision = |code| if let Dialect::AddFields = self.dialect { 40176 } else { code };
        if path.parts().len() > crate::MAX_STORED_DEPTH && matches!(rule, Rule::Compute(_)) {
            fail!(code::OVERFLOW, "FieldPath is too long");
        }
        let Some((last, parents)) = path.parts().split_last() else { return Ok(()) };
        let mut tree = &mut self.root;
        for part in parents {
            let position = tree.position(part.name.as_bytes());
            let position =
                position.unwrap_or_else(|| tree.add(&part.name, Rule::Nested(Tree::default())));
            let Rule::Nested(inner) = &mut tree.fields[position].1 else {
                fail!(collision(31249), "Path collision at {path}");
            };
            inner.computes |= matches!(rule, Rule::Compute(_));
            tree = inner;
        }
        if tree.position(last.name.as_bytes()).is_some() {
            fail!(collision(31250), "Path collision at {path}");
        }
        tree.add(&last.name, rule);
        Ok(())
    }
}

impl Tree {
    fn add(&mut self, name: &str, rule: Rule) -> usize {
        self.positions.insert(name.as_bytes().into(), self.fields.len());
        self.fields.push((name.into(), rule));
        self.fields.len() - 1
    }
}

/// `None` if it can only be the expression of the same name.
fn slice(operand: Value) -> Option<Slice> {
    let int =
        |value: Value| Some(value.truncated_i64()?.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    match operand {
        Value::Array(pair) if pair.count() == 2 => {
            Some(Slice::new(int(pair.at(0))?, Some(int(pair.at(1)).filter(|&count| count > 0)?)))
        }
        _ => Some(Slice::new(int(operand)?, None)),
    }
}
