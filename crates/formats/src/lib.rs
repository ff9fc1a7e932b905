//! The files that larder shares with Redis.

pub mod conf;
