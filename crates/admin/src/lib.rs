//! Administration over the wire protocol, so it serves Redis and Valkey nodes as well as larder's.

pub mod cluster;
pub mod console;
pub mod fuzzing;
pub mod link;
pub mod proxy;
