//! Tests written as what a client would type and see. docs/testing.md describes the notation.

mod case;
mod expect;
mod notation;
mod pattern;
mod record;
mod session;
mod suite;

pub use case::{Action, Args, Authority, Case, Step, command_line, parse_cases};
pub use expect::Expectations;
pub use pattern::{Order, Pattern, Variables};
pub use record::record;
pub use session::{Subject, run_case};
pub use suite::{Suite, Tally};
