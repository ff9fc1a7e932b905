//! Filters and sketches: small summaries that answer approximately. Knows nothing of keys or replies.
//!
//! The same operations give the same bytes on every machine, since replicas run the primary's
//! commands. So hashes have fixed seeds, chance comes from saved state, and logarithms come from
//! `libm` instead of the platform.

pub mod bloom;
mod chunks;
pub mod count_min;
pub mod cuckoo;
mod draws;
mod table;
pub mod tdigest;
pub mod top_k;

pub use bloom::Bloom;
pub use chunks::Chunked;
pub use count_min::CountMin;
pub use cuckoo::Cuckoo;
pub use table::{MAX_BYTES, MAX_DEPTH, TooLarge};
pub use tdigest::TDigest;
pub use top_k::TopK;
