//! Tests of the whole server, through its sockets.

mod atomicity;
mod harness;
mod limits;
mod scanning;
mod transcripts;
