//! The files that larder shares with Redis.
