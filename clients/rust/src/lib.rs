#![doc = include_str!("../README.md")]

mod cache;
mod local;
mod lock;
mod server;
mod tracking;

pub use cache::{Cache, Policy};
pub use lock::Lock;
pub use redis;
pub use server::Server;
