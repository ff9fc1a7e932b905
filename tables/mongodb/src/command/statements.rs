//! Updates and deletes as `update`, `delete`, `findAndModify` and `bulkWrite` describe them.

use documents::{Builder, Doc, Filter, Namespace, Result, Sort, Update, Value, code, fail};

use super::call::{Call, is_small};
use super::explain::{Report, Verbosity};
use super::find;
use crate::fields::Fields;
use crate::plan::{self, Hint, Selection};
use crate::write::{Action, Image, Modification, Outcome};

/// One statement, whose fields have the right types. What they mean is checked when it runs.
pub struct Statement<'a> {
    pub filter: Doc<'a>,
    /// Absent in a delete.
    pub update: Option<Value<'a>>,
    pub array_filters: Option<Doc<'a>>,
    pub constants: Option<Doc<'a>>,
    pub collation: Option<Doc<'a>>,
    pub sort: Option<Doc<'a>>,
    pub hint: Hint,
    pub is_multi: bool,
    pub is_upsert: bool,
    pub image: Image,
}

/// What a command says about all of its statements.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub is_ordered: bool,
    pub skips_validation: bool,
    pub variables: Option<Doc<'a>>,
}

impl<'a> Shared<'a> {
    pub fn parse(fields: &mut Fields<'a>) -> Result<Self> {
        // The tools send this, so that a zero timestamp is stored as it is. Here it always is.
        fields.boolean("bypassEmptyTsReplacement")?;
        Ok(Self {
            is_ordered: fields.boolean("ordered")?.unwrap_or(true),
            skips_validation: fields.flag("bypassDocumentValidation")?.unwrap_or(false),
            variables: fields.document("let")?,
        })
    }
}

impl<'a> Statement<'a> {
    /// Reads what updates and deletes have in common.
    pub fn selecting(filter: Doc<'a>, fields: &mut Fields<'a>) -> Result<Self> {
        Ok(Self {
            filter,
            update: None,
            array_filters: None,
            constants: None,
            collation: fields.document("collation")?,
            sort: None,
            hint: Hint::parse(fields.take("hint"))?,
            is_multi: false,
            is_upsert: false,
            image: Image::None,
        })
    }

    /// The commands differ in their names for the filter, the update and the constants.
    pub fn update(mut fields: Fields<'a>, [filter, update, constants]: [&str; 3]) -> Result<Self> {
        let statement = Self {
            update: Some(checked_update(fields.required(update, Fields::any)?)?),
            array_filters: fields.documents("arrayFilters")?,
            constants: fields.document(constants)?,
            sort: fields.document("sort")?,
            is_multi: fields.boolean("multi")?.unwrap_or(false),
            is_upsert: fields.boolean("upsert")?.unwrap_or(false),
            ..Self::selecting(fields.required(filter, Fields::document)?, &mut fields)?
        };
        fields.finish()?;
        Ok(statement)
    }

    pub fn prepare(
        &self,
        call: &Call,
        namespace: &Namespace,
        shared: Shared,
    ) -> Result<Modification<'static>> {
        let table = call.server.collections.stored(namespace)?;
        let mut context = call.context(self.collation, table.as_ref(), shared.variables)?;
        if let Some(constants) = self.constants {
            if self.update.is_none_or(|update| update.as_array().is_none()) {
                fail!(51198, "Constant values may only be specified for pipeline updates");
            }
            let mut literals = Builder::new();
            constants.iter().for_each(|(name, value)| {
                literals.document(name, |it| _ = it.push("$literal", value))
            });
            context.bind(literals.finish().as_doc())?;
        }
        let mut selection = Selection {
            hint: self.hint.clone(),
            limit: (!self.is_multi).then_some(1),
            ..Selection::new(Filter::parse(self.filter, &context)?)
        };
        if let Some(sort) = self.sort.filter(|sort| !sort.is_empty()) {
            match Hint::natural(sort)? {
                _ if self.is_multi => {
                    fail!(code::FAILED_TO_PARSE, "Cannot specify sort with multi=true")
                }
                Some(natural) => selection.hint = natural,
                None => selection.sort = Some(Sort::parse(sort, &context)?),
            }
        }
        let action = match self
            .update
            .map(|update| Update::parse(update, self.array_filters, &context))
            .transpose()?
        {
            Some(update) if update.is_replacement() && self.is_multi => {
                fail!(
                    code::FAILED_TO_PARSE,
                    "multi update is not supported for replacement-style update"
                );
            }
            Some(update) => Action::Update { update, is_upsert: self.is_upsert },
            None => Action::Delete,
        };
        Ok(Modification { selection, action, is_multi: self.is_multi, image: self.image, context })
    }

    /// `number` is its place in the command.
    pub fn run(
        &self,
        call: &mut Call,
        namespace: &Namespace,
        shared: Shared,
        number: usize,
    ) -> Result<Outcome> {
        let mut change = self.prepare(call, namespace, shared)?;
        apply(call, namespace, &mut change, shared, number)
    }

    /// Shows how it would find its documents, and changes none.
    pub fn explain(
        &self,
        call: &mut Call,
        namespace: &Namespace,
        shared: Shared,
        verbosity: Verbosity,
        out: &mut Builder,
    ) -> Result<()> {
        let Modification { selection, context, .. } = self.prepare(call, namespace, shared)?;
        let (table, selection) =
            (call.server.collections.get(namespace), Selection { is_explained: true, ..selection });
        let (rows, explanation, _) =
            find::read(call, namespace, table.as_ref(), call.snapshot()?.0, selection, &context)?;
        let explanation =
            Some(explanation.unwrap_or_default().end_with(if self.update.is_some() {
                "UPDATE"
            } else {
                "DELETE"
            }));
        call.perform(false, |_| {
            Report { verbosity, namespace, filter: self.filter, explanation }.run(rows, out)
        })
    }
}

pub fn apply(
    call: &mut Call,
    namespace: &Namespace,
    change: &mut Modification,
    shared: Shared,
    number: usize,
) -> Result<Outcome> {
    let is_short = call.server.collections.get(namespace).is_none_or(|table| {
        is_small(&table)
            || change.key(table.schema()).is_some()
            || (!change.is_multi && plan::is_lookup(&table, &change.selection))
    });
    call.perform(is_short, |call| {
        call.writer(shared.skips_validation).modify(namespace, change, number as u32)
    })
}

pub fn checked_update(update: Value) -> Result<Value> {
    match update {
        Value::Document(_) | Value::Array(_) => Ok(update),
        _ => fail!(code::FAILED_TO_PARSE, "Update argument must be either an object or an array"),
    }
}
