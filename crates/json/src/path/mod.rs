//! Paths. The `jsonpath-rust` library parses them. Its evaluator cannot be stopped and does not say
//! where a match lies, so `select` walks its syntax tree instead.

mod dialect;
mod filter;
mod nesting;
mod patterns;
mod select;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use jsonpath_rust::parser::errors::JsonPathError;
use jsonpath_rust::parser::model::{Segment, Selector};
use jsonpath_rust::parser::parse_json_path;
pub(crate) use patterns::Patterns;
pub(crate) use select::Location;

use crate::JsonError;

const MAX_LEN: usize = 4096;
const MAX_REMEMBERED_PATHS: usize = 256;
const MAX_REMEMBERED_LEN: usize = 128;

thread_local! {
    /// Parsing costs more than most commands do, and an application has few distinct paths.
    static REMEMBERED: RefCell<HashMap<Box<[u8]>, Rc<Path>>> = RefCell::default();
}

/// A JSONPath or a legacy path.
#[derive(Debug)]
pub struct Path {
    text: Box<str>,
    segments: Vec<Segment>,
}

/// A segment that can match only one child.
pub(crate) enum Step<'a> {
    Name(&'a str),
    Index,
}

impl Path {
    pub fn parse(text: &[u8]) -> Result<Rc<Self>, JsonError> {
        if text.len() > MAX_REMEMBERED_LEN {
            return Self::parse_anew(text).map(Rc::new);
        }
        REMEMBERED.with_borrow_mut(|remembered| {
            if let Some(path) = remembered.get(text) {
                return Ok(Rc::clone(path));
            }
            let path = Rc::new(Self::parse_anew(text)?);
            if remembered.len() == MAX_REMEMBERED_PATHS {
                remembered.clear();
            }
            remembered.insert(text.into(), Rc::clone(&path));
            Ok(path)
        })
    }

    fn parse_anew(text: &[u8]) -> Result<Self, JsonError> {
        at_most(MAX_LEN, "bytes", text.len())?;
        let text = str::from_utf8(text).map_err(|_| bad_path("it is not UTF-8"))?;
        let standard = match text {
            "" => return Err(bad_path("it is empty")),
            "." => "$".to_owned(),
            _ if !is_legacy(text) => dialect::to_standard(text)?,
            _ if text.starts_with(['.', '[']) => dialect::to_standard(&format!("${text}"))?,
            _ => dialect::to_standard(&format!("$.{text}"))?,
        };
        nesting::check(&standard)?;
        let query = parse_json_path(&standard).map_err(|error| match error {
            JsonPathError::PestError(error) => bad_path(error.variant.message()),
            other => bad_path(other.to_string()),
        })?;
        Ok(Self { text: text.into(), segments: query.segments })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A legacy path answers with one value, where a JSONPath answers with all its matches.
    pub fn is_legacy(&self) -> bool {
        is_legacy(&self.text)
    }

    pub fn is_root(&self) -> bool {
        self.segments.is_empty()
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The way to the parent and the last step, if the path has only names and indexes.
    pub(crate) fn split_static(&self) -> Option<(&[Segment], Step<'_>)> {
        let (last, to_parent) = self.segments.split_last()?;
        let is_static = to_parent.iter().all(|segment| as_step(segment).is_some());
        is_static.then_some((to_parent, as_step(last)?))
    }
}

fn as_step(segment: &Segment) -> Option<Step<'_>> {
    match segment {
        Segment::Selector(Selector::Name(name)) => Some(Step::Name(name)),
        Segment::Selector(Selector::Index(_)) => Some(Step::Index),
        _ => None,
    }
}

/// A legacy path may begin with a name such as `$ref`.
fn is_legacy(text: &str) -> bool {
    !matches!(text.as_bytes(), [b'$'] | [b'$', b'.' | b'[', ..])
}

fn bad_path(cause: impl Into<String>) -> JsonError {
    JsonError::BadPath(cause.into())
}

fn at_most(limit: usize, what: &'static str, count: usize) -> Result<(), JsonError> {
    if count <= limit { Ok(()) } else { Err(JsonError::PathPastLimit { limit, what }) }
}
