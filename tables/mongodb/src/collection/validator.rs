//! The rule that a collection's documents must meet.

use documents::{Collation, Context, Doc, Error, Filter, Result, code, doc, fail};

pub struct Validator {
    rule: Filter,
    /// `validationLevel: "moderate"`: a document that breaks the rule already may go on doing so.
    spares_invalid: bool,
    only_warns: bool,
}

impl Validator {
    pub fn new(options: Doc, collation: Option<&Collation>) -> Result<Option<Self>> {
        let Some(rule) = options.get("validator").as_document() else { return Ok(None) };
        let rule =
            Filter::parse(rule, &Context { collation: collation.cloned(), ..Context::default() })?;
        if rule.near().is_some() {
            fail!(5626500, "$geoNear, $near, and $nearSphere are not allowed in a validator");
        }
        if rule.text().is_some() {
            fail!(code::BAD_VALUE, "$text is not allowed in a validator");
        }
        let level = options.get("validationLevel").as_str();
        let only_warns = options.get("validationAction").as_str() == Some("warn");
        Ok((level != Some("off") && !rule.is_empty()).then_some(Self {
            rule,
            spares_invalid: level == Some("moderate"),
            only_warns,
        }))
    }

    pub fn accepts(&self, doc: Doc) -> bool {
        self.rule.matches(doc).unwrap_or(false)
    }

    pub fn check(&self, old: Option<Doc>, new: Doc) -> Result<()> {
        if self.accepts(new) || (self.spares_invalid && old.is_some_and(|old| !self.accepts(old))) {
            return Ok(());
        }
        if self.only_warns {
            tracing::warn!(
                "the document with _id {:?} fails validation, and is written",
                new.get("_id").to_string()
            );
            return Ok(());
        }
        let info = doc! { "failingDocumentId": new.get("_id"), "details": &self.rule.explain_failure(new) };
        Err(Error::new(code::DOCUMENT_VALIDATION_FAILURE, "Document failed validation")
            .with_extra(doc! { "errInfo": &info }))
    }
}
