//! MongoDB's query language: filters, projections, sorts, updates, expressions and pipelines.
//!
//! It knows no sockets and no storage. Everything works on BSON bytes in place, and a pipeline
//! reaches collections only through [`Collections`].

mod accumulator;
mod bson;
mod collation;
mod context;
mod error;
mod expression;
pub mod filter;
pub mod fuzzing;
pub mod geo;
pub mod key;
mod limits;
mod number;
mod options;
mod order;
mod path;
mod pattern;
mod pipeline;
mod projection;
mod sort;
pub mod text;
mod update;

pub use bson::{
    ArrayBuilder, Builder, Doc, Document, Element, OwnedValue, Value, new_object_id, tag,
};
pub use bson::{MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH};
pub use collation::Collation;
pub use context::{Context, Meta, Row, Rows, Variables};
pub use error::{Error, Result, code};
pub use filter::Filter;
pub use limits::prepare_insert;
pub use number::Decimal;
pub use order::compare;
pub use path::{Part, Path};
pub use pattern::Regex;
pub use pipeline::{Collections, Namespace, Pipeline, Query};
pub use projection::Projection;
pub use sort::{Sort, SortBy, SortKey};
pub use update::{Update, describe_update};
