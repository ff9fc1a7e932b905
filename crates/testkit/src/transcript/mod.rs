//! Tests written as what a client would type and see. docs/testing.md describes the notation.

mod case;
mod expect;
mod notation;
mod pattern;
mod print;
mod record;
mod session;
mod suite;

pub use case::{Action, Args, Authority, Case, Step, parse_cases};
pub use expect::{Expectations, promised, word};
pub use pattern::{Order, Pattern, Variables};
pub use print::command_line;
pub use record::record;
pub use session::{Subject, first_failure, run_case};
pub use suite::{Suite, Tally};
