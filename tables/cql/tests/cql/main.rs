//! The server through its socket, on a clock that the tests move.

mod client;
mod model;
mod parsers;
mod protocol;
mod rig;
mod scripts;
mod space;
