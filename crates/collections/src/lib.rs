//! The data structures, and the heap that they live in.

mod blob;
mod entry;
pub mod heap;
mod key_table;
mod lookup;
mod stored;
pub mod varint;

pub use blob::{Blob, Splice};
pub use entry::{Entry, Kind, Str, StrMut};
pub use heap::{Boxed, BoxedSlice};
pub use key_table::{KeyTable, Verdict};
pub use lookup::{hash_bytes, prefetch};
pub use stored::{Collection, Form, Large, Packed, Stored, StoredMut};
