//! The difference between two versions of a document, as a change stream reports it.

use foldhash::HashMap;

use crate::{ArrayBuilder, Builder, Doc, Document, Value, doc};

/// An `updateDescription`: applied to `old`, it gives `new`.
pub fn describe_update(old: Doc, new: Doc) -> Document {
    let mut changes = Changes::default();
    changes.compare("", old, new);
    let (updated, removed) = (changes.updated.finish(), changes.removed.finish());
    doc! {
        "updatedFields": &updated,
        "removedFields": Value::Array(removed.as_doc()),
        "truncatedArrays": Value::Array(Doc::EMPTY),
    }
}

#[derive(Default)]
struct Changes {
    updated: Builder,
    removed: ArrayBuilder,
}

impl Changes {
    fn compare(&mut self, prefix: &str, old: Doc, new: Doc) {
        let mut before: HashMap<_, _> = old.iter().collect();
        for (name, value) in new.iter() {
            match (before.remove(name).unwrap_or_default(), value) {
                (old, new) if old.to_owned() == new.to_owned() => {}
                (Value::Document(old), Value::Document(new)) => {
                    self.compare(&format!("{prefix}{name}."), old, new)
                }
                (Value::Array(old), Value::Array(new))
                    if !old.is_empty() && old.count() <= new.count() =>
                {
                    self.compare(&format!("{prefix}{name}."), old, new);
                }
                _ => _ = self.updated.push(&format!("{prefix}{name}"), value),
            }
        }
        for (name, _) in old.iter().filter(|field| before.contains_key(field.0)) {
            self.removed.push(&format!("{prefix}{name}"));
        }
    }
}
