//! The data structures, and the heap that they live in.

pub mod bitmap;
mod blob;
mod entry;
pub mod geo;
pub mod hash;
pub mod heap;
pub mod hyperloglog;
mod key_table;
pub mod list;
pub mod long_bytes;
mod lookup;
mod members;
pub mod module;
mod packing;
mod sample;
pub mod set;
mod span;
mod stored;
pub mod stream;
pub mod tags;
mod uncached;
pub mod varint;
pub mod zset;

pub use blob::{Blob, Splice};
pub use entry::{Entry, EntryTrail, Kind, Next, Part, Rest, Str, StrMut, Usage};
pub use heap::{Boxed, BoxedSlice};
pub use key_table::{Approach, BucketTrail, KeyTable, Verdict};
pub use lookup::{are_distinct, hash_bytes, prefetch, prefetch_bytes, same_member};
pub use members::PREFETCH_BATCH;
pub use sample::Population;
pub use span::Span;
pub use stored::{Collection, Form, Large, Packed, Stored, StoredMut};
pub use uncached::append_uncached;
