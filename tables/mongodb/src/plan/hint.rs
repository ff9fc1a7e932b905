//! How a client overrules the planner: `hint`, `min` and `max`.

use documents::{Doc, Document, Result, Value, code, fail};
use store::key::{Direction, Range};

use super::choice::Access;
use crate::index::Index;

#[derive(Clone, Default)]
pub enum Hint {
    #[default]
    None,
    Natural(Direction),
    Name(String),
    Pattern(Document),
}

impl Hint {
    pub fn parse(hint: Value) -> Result<Self> {
        Ok(match hint {
            Value::Missing => Self::None,
            Value::String(name) => Self::Name(name.to_owned()),
            Value::Document(pattern) if pattern.is_empty() => Self::None,
            Value::Document(pattern) => {
                Self::natural(pattern)?.unwrap_or_else(|| Self::Pattern(pattern.to_owned()))
            }
            _ => fail!(code::FAILED_TO_PARSE, "Hint must be a string or an object"),
        })
    }

    /// Reads `{$natural: 1}` or `{$natural: -1}`, which may be a hint or a sort.
    pub fn natural(pattern: Doc) -> Result<Option<Self>> {
        let Some(direction) = pattern.get("$natural").present() else { return Ok(None) };
        match (direction.exact_i64(), pattern.count()) {
            (Some(1), 1) => Ok(Some(Self::Natural(Direction::Forward))),
            (Some(-1), 1) => Ok(Some(Self::Natural(Direction::Backward))),
            _ => fail!(code::BAD_VALUE, "$natural must stand alone, and be 1 or -1: {pattern}"),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn names(&self, index: &Index) -> bool {
        match self {
            Self::None | Self::Natural(_) => false,
            Self::Name(name) => !name.is_empty() && index.name == *name,
            Self::Pattern(pattern) => index.has_key_pattern(pattern.as_doc()),
        }
    }
}

/// The keys of the hinted index from `min` up to, but without, `max`. Either may be empty.
#[derive(Clone)]
pub struct Span {
    pub min: Document,
    pub max: Document,
}

impl Span {
    pub(super) fn range(&self, access: &Access, hint: &Hint) -> Result<Range> {
        let (Access::Index(scan), false) = (access, hint.is_none()) else {
            fail!(51173, "When using min()/max() a hint of which index to use must be provided");
        };
        let index = scan.source.index;
        let (min, max) = (self.min.as_doc(), self.max.as_doc());
        let names = |doc: Doc| doc.iter().map(|(name, _)| name.to_owned()).collect::<Vec<_>>();
        if !min.is_empty() && !max.is_empty() && names(min) != names(max) {
            fail!(51176, "min and max must have the same field names");
        }
        let key = |values: Doc| -> Result<Option<Vec<u8>>> {
            if values.is_empty() {
                return Ok(None);
            }
            if names(values) != names(index.key_pattern())
                || index.columns.iter().any(|it| it.kind.is_derived())
            {
                fail!(
                    51174,
                    "The index chosen is not compatible with min/max: {}",
                    index.key_pattern()
                );
            }
            let mut key = Vec::new();
            for (column, value) in index.columns.iter().zip(values.values()) {
                column.encode(value, index.collation.as_ref(), &mut key);
            }
            Ok(Some(key))
        };
        let from = Range::all().from(&key(min)?.unwrap_or_default());
        let range = match key(max)? {
            Some(end) => from.before(&end),
            None => from,
        };
        if range.is_empty() {
            fail!(
                51175,
                "The value provided for min() does not come before the value provided for max()"
            );
        }
        Ok(range)
    }
}
