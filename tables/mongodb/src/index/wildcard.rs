//! Which fields a wildcard index holds.

use documents::{Doc, Result, Value, fail};

/// Either the fields under some paths, or all but those.
#[derive(Clone)]
pub struct Coverage {
    included: Vec<String>,
    excluded: Vec<String>,
}

impl Coverage {
    /// From a key such as `a.$**`.
    pub fn under(path: &str) -> Self {
        Self { included: vec![path.to_owned()], excluded: Vec::new() }
    }

    /// From the key `$**` and its `wildcardProjection`, which may be empty.
    pub fn projected(projection: Doc) -> Result<Self> {
        let mut coverage = Self { included: Vec::new(), excluded: Vec::new() };
        let others = projection.iter().filter(|(name, _)| *name != "_id");
        others
            .into_iter()
            .try_for_each(|(name, value)| coverage.project(name.to_owned(), value))?;
        if !coverage.included.is_empty()
            && let Some(path) = coverage.excluded.first()
        {
            fail!(31254, "a wildcardProjection cannot both include fields and exclude {path}");
        }
        match (projection.get("_id").truthy(), coverage.excluded.is_empty()) {
            (true, true) => coverage.included.push("_id".into()),
            (true, false) => {}
            (false, _) => coverage.excluded.push("_id".into()),
        }
        Ok(coverage)
    }

    fn project(&mut self, path: String, value: Value) -> Result<()> {
        match value {
            Value::Document(fields) if fields.iter().all(|(name, _)| !name.starts_with('$')) => {
                return fields
                    .iter()
                    .try_for_each(|(name, it)| self.project(format!("{path}.{name}"), it));
            }
            Value::Bool(_) => {}
            _ if value.is_number() => {}
            _ => fail!(51271, "a wildcardProjection cannot compute {path}"),
        }
        (if value.truthy() { &mut self.included } else { &mut self.excluded }).push(path);
        Ok(())
    }

    pub fn holds(&self, path: &str) -> bool {
        let is_under = |root: &String| is_within(path, root);
        (self.included.is_empty() || self.included.iter().any(is_under))
            && !self.excluded.iter().any(is_under)
    }

    /// Whether it holds the path and everything below it.
    pub fn holds_whole(&self, path: &str) -> bool {
        self.holds(path) && !self.excluded.iter().any(|excluded| is_within(excluded, path))
    }

    /// Calls `found` with each indexed path and value, and whether an array is on the way.
    pub fn leaves(&self, doc: Doc, found: &mut impl FnMut(&str, Value, bool)) {
        self.fields(doc, &mut String::new(), false, found);
    }

    fn fields(
        &self,
        doc: Doc,
        path: &mut String,
        in_array: bool,
        found: &mut impl FnMut(&str, Value, bool),
    ) {
        let length = path.len();
        for (name, value) in doc.iter() {
            path.push_str(name);
            match value {
                Value::Array(array) if array.is_empty() => {
                    self.value(Value::Undefined, path, true, found)
                }
                Value::Array(array) => {
                    array.values().for_each(|it| self.value(it, path, true, found))
                }
                _ => self.value(value, path, in_array, found),
            }
            path.truncate(length);
        }
    }

    fn value(
        &self,
        value: Value,
        path: &mut String,
        in_array: bool,
        found: &mut impl FnMut(&str, Value, bool),
    ) {
        match value {
            Value::Document(fields) if !fields.is_empty() => {
                path.push('.');
                self.fields(fields, path, in_array, found);
                path.pop();
            }
            _ if self.holds(path) => found(path, value, in_array),
            _ => {}
        }
    }
}

pub fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
