//! Walks a document and an update's tree together, writing the new document in one pass.

use std::borrow::Cow;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::action::Circumstances;
use super::tree::{Branch, Step, Tree};
use crate::code::{self, BAD_VALUE};
use crate::limits::check_size;
use crate::{
    ArrayBuilder, Builder, Context, Doc, Document, Filter, Part, Result, Value, doc, fail,
};

/// How many nulls may be added to reach a position beyond an array's end.
const MAX_PADDING: usize = 1_500_000;

/// Positional steps can bring several branches to one field.
type Branches<'t> = SmallVec<[&'t Branch; 1]>;

/// Without a filter, the document is being inserted.
pub(super) fn run(
    tree: &Tree,
    old: Doc,
    filter: Option<&Filter>,
    context: &Context,
) -> Result<Document> {
    let matched = match filter {
        Some(filter) if tree.has_positional => filter.position(old)?.flatten(),
        _ => None,
    };
    let walk = Walk {
        tree,
        matched,
        circumstances: Circumstances { old, is_insert: filter.is_none(), context },
    };
    let mut out = Builder::with_capacity(old.bytes().len() + 64);
    walk.fields(&[&tree.root], old, &mut out)?;
    Ok(out.finish())
}

struct Walk<'a> {
    tree: &'a Tree,
    matched: Option<usize>,
    circumstances: Circumstances<'a>,
}

/// The children of some branches.
#[derive(Default)]
struct Children<'t> {
    by_index: BTreeMap<usize, Branches<'t>>,
    by_name: BTreeMap<&'t [u8], Branches<'t>>,
    each: Vec<(&'t str, &'t Branch)>,
}

impl<'t> Children<'t> {
    fn take(&mut self, name: &[u8]) -> Option<Branches<'t>> {
        if self.by_index.is_empty() || !name.first().is_some_and(u8::is_ascii_digit) {
            return self.by_name.remove(name);
        }
        match Part::new(str::from_utf8(name).ok()?).index {
            Some(index) => self.by_index.remove(&index),
            None => self.by_name.remove(name),
        }
    }

    fn rest(self) -> impl Iterator<Item = (Cow<'t, str>, Branches<'t>)> {
        let numbered =
            self.by_index.into_iter().map(|(index, branches)| (index.to_string().into(), branches));
        numbered.chain(
            self.by_name
                .into_iter()
                .map(|(name, branches)| (String::from_utf8_lossy(name), branches)),
        )
    }
}

impl Walk<'_> {
    fn children<'t>(&self, branches: &[&'t Branch], value: Value) -> Result<Children<'t>> {
        let mut children = Children::default();
        for (step, child) in branches.iter().flat_map(|branch| &branch.children) {
            match (step, self.matched) {
                (Step::Name(name), _) => {
                    children.by_name.entry(name.as_bytes()).or_default().push(child)
                }
                (&Step::Index(index), _) | (Step::Matched, Some(index)) => {
                    children.by_index.entry(index).or_default().push(child)
                }
                (Step::Matched, None) => fail!(
                    BAD_VALUE,
                    "The positional operator did not find the match needed from the query."
                ),
                (Step::Each(identifier), _) => match value {
                    Value::Array(_) => children.each.push((identifier, child)),
                    Value::Missing => fail!(
                        BAD_VALUE,
                        "The path must exist in the document in order to apply array updates."
                    ),
                    _ => {
                        fail!(BAD_VALUE, "Cannot apply array updates to non-array element {value}")
                    }
                },
            }
        }
        Ok(children)
    }

    fn fields(&self, branches: &[&Branch], doc: Doc, out: &mut Builder) -> Result<()> {
        let mut children = self.children(branches, Value::Document(doc))?;
        for element in doc.elements() {
            match children.take(element.name_bytes()) {
                Some(branches) => {
                    self.field(&branches, element.name(), element.value(), Value::Missing, out)?
                }
                None => out.copy(element),
            }
        }
        children.rest().try_for_each(|(name, branches)| {
            self.field(&branches, &name, Value::Missing, Value::Missing, out)
        })
    }

    fn items(&self, branches: &[&Branch], items: Doc, out: &mut ArrayBuilder) -> Result<()> {
        let mut children = self.children(branches, Value::Array(items))?;
        for (index, item) in items.values().enumerate() {
            let mut branches = children.by_index.remove(&index).unwrap_or_default();
            for &(identifier, branch) in &children.each {
                let filter = self.tree.array_filters.get(identifier);
                if filter
                    .map_or(Ok(true), |filter| filter.matches(doc! { identifier: item }.as_doc()))?
                {
                    branches.push(branch);
                }
            }
            if branches.is_empty() {
                out.push(item);
            } else {
                out.next(|out, name| self.field(&branches, name, item, Value::Null, out))?;
                check_size(out.len())?;
            }
        }
        for (index, branches) in std::mem::take(&mut children.by_index) {
            if !self.creates(&branches)? {
                continue;
            }
            if index - out.count() > MAX_PADDING {
                fail!(34, "can't backfill more than {MAX_PADDING} elements");
            }
            out.extend((out.count()..index).map(|_| Value::Null));
            out.next(|out, name| self.field(&branches, name, Value::Missing, Value::Null, out))?;
            check_size(out.len())?;
        }
        self.check_blocked(children, Value::Array(items))
    }

    /// Writes `gap` in the place of a value that is removed.
    fn field(
        &self,
        branches: &[&Branch],
        name: &str,
        old: Value,
        gap: Value,
        out: &mut Builder,
    ) -> Result<()> {
        match (branches.iter().find_map(|branch| branch.action.as_ref()), old) {
            (Some(_), _) if branches.len() > 1 => {
                fail!(code::CONFLICTING_UPDATE_OPERATORS, "Update created a conflict at '{name}'")
            }
            (Some(action), _) => action
                .apply(name, old, &self.circumstances, |new| _ = out.push(name, new.or(gap)))?,
            (None, Value::Document(doc)) => {
                out.document(name, |out| self.fields(branches, doc, out))?
            }
            (None, Value::Array(items)) => {
                out.array(name, |out| self.items(branches, items, out))?
            }
            (None, Value::Missing) if self.creates(branches)? => {
                out.document(name, |out| self.fields(branches, Doc::EMPTY, out))?
            }
            (None, Value::Missing) => {}
            (None, _) => {
                self.check_blocked(self.children(branches, old)?, old)?;
                out.push(name, old);
            }
        }
        check_size(out.len())
    }

    /// Whether the branches put anything where nothing is yet.
    fn creates(&self, branches: &[&Branch]) -> Result<bool> {
        let mut creates = false;
        for branch in branches {
            creates |= branch
                .action
                .as_ref()
                .map_or(Ok(false), |action| action.creates(&self.circumstances))?;
        }
        self.children(branches, Value::Missing)?
            .rest()
            .try_fold(creates, |creates, (_, branches)| Ok(self.creates(&branches)? || creates))
    }

    /// Paths that go on into a value that cannot have such a field.
    fn check_blocked(&self, children: Children, value: Value) -> Result<()> {
        fn must_traverse(branch: &Branch) -> bool {
            branch.action.as_ref().is_some_and(|action| action.must_traverse())
                || branch.children.values().any(must_traverse)
        }
        for (name, branches) in children.rest() {
            if self.creates(&branches)? || branches.iter().copied().any(must_traverse) {
                fail!(code::PATH_NOT_VIABLE, "Cannot create field '{name}' in element {value}");
            }
        }
        Ok(())
    }
}
