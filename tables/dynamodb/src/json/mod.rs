//! Reading requests and writing responses, neither by way of a tree.

mod read;
mod tape;
mod write;

pub use read::{Json, List, Object};
pub use tape::Tape;
pub use write::Writer;
