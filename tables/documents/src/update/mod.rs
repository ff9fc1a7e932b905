//! Updates: by operators, by a replacement or by a pipeline, and the documents of upserts.

mod action;
mod apply;
mod describe;
mod tree;

use action::Action;
pub use describe::describe_update;
use tree::Tree;

use crate::filter::{Comparison, Node, Test};
use crate::limits::{check_id, check_stored_depth, with_id};
use crate::path::is_reference_field;
use crate::{Context, Doc, Document, Filter, MAX_DOCUMENT_BYTES, Path, Pipeline, Result, Value};
use crate::{code, fail, order, prepare_insert};

pub struct Update {
    form: Form,
    context: Context,
}

enum Form {
    Operators(Tree),
    Replacement(Document),
    Pipeline(Pipeline),
}

impl Update {
    pub fn parse(spec: Value, array_filters: Option<Doc>, context: &Context) -> Result<Update> {
        let array_filters = array_filters.unwrap_or(Doc::EMPTY);
        let is_operator =
            |first: (&str, Value)| first.0.starts_with('$') && !is_reference_field(first.0);
        let form = match spec {
            Value::Document(operators) if operators.first().is_some_and(is_operator) => {
                Form::Operators(Tree::parse(operators, array_filters, context)?)
            }
            Value::Document(replacement) => Form::Replacement(replacement.to_owned()),
            Value::Array(_) if !array_filters.is_empty() => {
                fail!(
                    code::FAILED_TO_PARSE,
                    "arrayFilters may not be specified for pipeline-style updates"
                )
            }
            Value::Array(stages) => Form::Pipeline(Pipeline::for_update(stages, context)?),
            _ => {
                fail!(code::FAILED_TO_PARSE, "Update argument must be either an object or an array")
            }
        };
        Ok(Update { form, context: context.clone() })
    }

    pub(crate) fn replacing(new: Doc, context: &Context) -> Update {
        Update { form: Form::Replacement(new.to_owned()), context: context.clone() }
    }

    pub fn is_replacement(&self) -> bool {
        matches!(self.form, Form::Replacement(_))
    }

    pub fn is_pipeline(&self) -> bool {
        matches!(self.form, Form::Pipeline(_))
    }

    /// The new document, which has the old one's bytes if nothing changes. `filter` found `old`.
    pub fn apply(&self, old: Doc, filter: &Filter) -> Result<Document> {
        self.change(old, Some(filter))
    }

    /// The document to insert when `filter` finds none: its equalities, updated.
    pub fn upsert(&self, filter: &Filter) -> Result<Document> {
        let mut seed = Tree::default();
        for (path, value) in filter.root().conjuncts().iter().filter_map(equality) {
            if !self.is_replacement()
                || path.parts().first().is_some_and(|first| *first.name == *"_id")
            {
                seed.insert(path.as_str(), Action::Set(value.to_owned())).map_err(|error| {
                    match error.code() {
                        code::CONFLICTING_UPDATE_OPERATORS => error
                            .with_code(code::NOT_SINGLE_VALUE_FIELD)
                            .context("cannot infer query fields to set"),
                        _ => error,
                    }
                })?;
            }
        }
        let seed = apply::run(&seed, Doc::EMPTY, None, &self.context)?;
        let new = self.change(seed.as_doc(), None)?;
        Ok(Document::trusted(prepare_insert(new.as_doc())?.into_owned()))
    }

    /// Without a filter, the document is being inserted.
    fn change(&self, old: Doc, filter: Option<&Filter>) -> Result<Document> {
        let id = old.get("_id");
        let keeping_id = |new: Doc| with_id(new.get("_id").or(id), new);
        let new = match &self.form {
            Form::Operators(tree) => apply::run(tree, old, filter, &self.context)?,
            Form::Replacement(new) => keeping_id(new.as_doc()),
            Form::Pipeline(pipeline) => keeping_id(pipeline.reshape(old)?.as_doc()),
        };
        let doc = new.as_doc();
        let is_forbidden =
            |name: &&str| name.starts_with('$') && !is_reference_field(name) && !old.has(name);
        let mut names = doc
            .elements()
            .filter(|element| element.name_bytes().starts_with(b"$"))
            .map(|element| element.name());
        if let Some(name) = names.find(is_forbidden).filter(|_| !self.is_pipeline()) {
            fail!(
                code::DOLLAR_PREFIXED_FIELD_NAME,
                "The dollar ($) prefixed field '{name}' is not allowed at the top level of an update. Consider using an aggregation pipeline with $replaceWith."
            );
        }
        check_id(doc.get("_id"))?;
        if !id.is_missing() && !order::equal(id, doc.get("_id"), None) {
            fail!(
                code::IMMUTABLE_FIELD,
                "Performing an update on the path '_id' would modify the immutable field '_id'"
            );
        }
        if doc.bytes().len() > MAX_DOCUMENT_BYTES {
            fail!(
                code::BSON_OBJECT_TOO_LARGE,
                "Resulting document after update is larger than {MAX_DOCUMENT_BYTES}"
            );
        }
        check_stored_depth(doc).map(|()| new)
    }
}

fn equality(node: &Node) -> Option<(&Path, Value<'_>)> {
    match node {
        Node::Field(path, Test::Compare(Comparison::Eq, value)) => Some((path, value.get())),
        Node::Field(path, Test::In(set)) => match (set.values(), set.regexes()) {
            ([only], []) => Some((path, only.get())),
            _ => None,
        },
        _ => None,
    }
}
