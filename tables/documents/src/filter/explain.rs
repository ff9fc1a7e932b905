//! Says why a document fails a validator.

use super::{Filter, Node};
use crate::{Builder, Doc, Document, Path, Value, doc};

impl Filter {
    /// The `details` of a validation error: each clause that fails, and the value that it saw.
    pub fn explain_failure(&self, doc: Doc) -> Document {
        let mut failed = self.source().iter().enumerate().filter_map(|(index, (name, operand))| {
            let clause = Filter::parse(doc! { name: operand }.as_doc(), &self.0.context).ok()?;
            let is_failed = !clause.matches(doc).unwrap_or(false);
            is_failed.then(|| (index as i32, clause.explain_clause(name, operand, doc)))
        });
        if self.source().count() == 1 {
            return failed.next().unwrap_or_default().1;
        }
        let mut out = Builder::new();
        out.push("operatorName", "$and").array("clausesNotSatisfied", |clauses| {
            failed.for_each(|(index, details)| {
                clauses.push(&doc! { "index": index, "details": &details });
            });
        });
        out.finish()
    }

    fn explain_clause(&self, name: &str, operand: Value, doc: Doc) -> Document {
        let mut out = Builder::new();
        if let Node::Schema(schema) = self.root() {
            let violation = schema.first_violation(Value::Document(doc)).ok().flatten();
            out.push("operatorName", name)
                .array("schemaRulesNotSatisfied", |rules| rules.extend(&violation));
        } else if name.starts_with('$') {
            out.push("operatorName", name)
                .push("specifiedAs", self.source())
                .push("reason", "expression did not match");
        } else {
            let operator = operand.as_document().and_then(Doc::first).map(|first| first.0);
            let value = Path::new(name).get(doc);
            out.push(
                "operatorName",
                operator.filter(|name| name.starts_with('$')).unwrap_or("$eq"),
            )
            .push("specifiedAs", self.source())
            .push(
                "reason",
                if value.is_missing() { "field was missing" } else { "comparison failed" },
            )
            .push("consideredValue", value);
        }
        out.finish()
    }
}
