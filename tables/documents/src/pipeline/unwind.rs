//! `$unwind`.

use std::sync::Arc;

use super::{Session, Stage};
use crate::{Path, Result, Row, Rows, Value, fail};

pub(super) struct Unwind {
    path: Path,
    index_path: Option<Path>,
    preserves_empty: bool,
}

impl Unwind {
    pub fn parse(spec: Value) -> Result<Unwind> {
        let (mut path, mut index_path, mut preserves_empty) =
            (spec.as_str().unwrap_or_default(), None, false);
        if spec.as_str().is_none() {
            let Value::Document(options) = spec else {
                fail!(
                    15981,
                    "expected either a string or an object as specification for $unwind stage, got {}",
                    spec.type_name()
                );
            };
            for option in options.iter() {
                match option {
                    ("path", Value::String(text)) => path = text,
                    ("path", _) => fail!(28808, "expected a string as the path for $unwind stage"),
                    ("preserveNullAndEmptyArrays", Value::Bool(flag)) => preserves_empty = flag,
                    ("preserveNullAndEmptyArrays", _) => fail!(
                        28809,
                        "expected a boolean for the preserveNullAndEmptyArrays option to $unwind stage"
                    ),
                    ("includeArrayIndex", Value::String(text)) if text.starts_with('$') => {
                        fail!(
                            28822,
                            "includeArrayIndex option to $unwind stage should not be prefixed with a '$': {text}"
                        )
                    }
                    ("includeArrayIndex", Value::String(text)) if !text.is_empty() => {
                        index_path = Some(Path::checked(text)?)
                    }
                    ("includeArrayIndex", _) => fail!(
                        28810,
                        "expected a non-empty string for the includeArrayIndex option to $unwind stage"
                    ),
                    (name, _) => fail!(28811, "unrecognized option to $unwind stage: {name}"),
                }
            }
        }
        match path.strip_prefix('$') {
            _ if path.is_empty() => fail!(28812, "no path specified to $unwind stage"),
            _ if path.contains('\0') => {
                fail!(16419, "field path must not contain embedded null characters")
            }
            Some(path) => Ok(Unwind { path: Path::checked(path)?, index_path, preserves_empty }),
            None => {
                fail!(28818, "path option to $unwind stage should be prefixed with a '$': {path}")
            }
        }
    }

    fn emit(&self, row: &Row, item: Value, index: Value) -> Result<Row> {
        let mut document = self.path.set_nested(row.document.as_doc(), item)?;
        if let Some(path) = &self.index_path {
            document = path.set_nested(document.as_doc(), index)?;
        }
        Ok(Row { document, meta: row.meta.clone() })
    }
}

impl Stage for Unwind {
    fn run(self: Arc<Self>, mut input: Rows, session: &Session) -> Result<Rows> {
        let context = session.context.clone();
        // The row being unwound, and the offset and index of its array's next element.
        let (mut current, mut offset, mut index) = (Row::default(), 0, 0);
        let mut step = 0;
        let mut next = move || loop {
            step += 1;
            context.poll(step)?;
            let items = self.path.get_nested(current.document.as_doc()).as_array();
            if let Some((item, after)) = items.and_then(|items| items.value_at_offset(offset)) {
                (offset, index) = (after, index + 1);
                return self.emit(&current, item, Value::Long(index - 1)).map(Some);
            }
            let Some(row) = input.next().transpose()? else { return Ok(None) };
            (current, offset, index) = (row, 0, 0);
            match self.path.get_nested(current.document.as_doc()) {
                Value::Array(items) if !items.is_empty() => {}
                Value::Array(_) if self.preserves_empty => {
                    return self.emit(&current, Value::Missing, Value::Null).map(Some);
                }
                Value::Array(_) => {}
                value if value.is_nullish() && !self.preserves_empty => {}
                value => return self.emit(&current, value, Value::Null).map(Some),
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
