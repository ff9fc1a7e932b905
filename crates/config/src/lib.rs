//! The server's options.
