//! The three ways to reach items, which the item operations and PartiQL share.

mod get;
mod page;
mod write;

pub use get::{Get, Shape};
pub use page::{Read, Source};
pub use write::{Change, Returned, Write, report_collections};
