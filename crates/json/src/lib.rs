//! JSON documents, the paths into them and the changes to them. Knows nothing of keys or replies.

mod budget;
mod document;
mod error;
mod minify;
mod number;
mod object;
mod parse;
mod path;
mod precision;
mod print;
mod targets;
mod tree;
mod value;

pub use budget::{Budget, Query};
pub use document::Document;
pub use error::JsonError;
pub use number::Number;
pub use object::Object;
pub use path::Path;
pub use precision::Precision;
pub use print::{Layout, Printer};
pub use targets::{Condition, Placement, Targets};
pub use tree::{Tree, clamped};
pub use value::Json;

/// How many arrays and objects may enclose a value. Parsing and every change keep to it, which is
/// what makes recursion over a document safe.
pub const MAX_DEPTH: usize = 128;
