//! The expression language.
//!
//! Text is parsed into a [`syntax`] tree once and cached. Each request then binds that tree to its
//! own names and values, which gives a [`Condition`], an [`Update`] or a [`Projection`]. The legacy
//! parameters and PartiQL build the same three, so there is one evaluator.

mod bind;
mod condition;
mod key_condition;
mod lexer;
mod path;
mod reserved;
mod substitutions;
mod syntax;
mod update;

pub use bind::Expressions;
pub use condition::{Comparator, Condition, Operand};
pub use key_condition::{KeyCondition, KeyTest};
pub use path::{Name, Path, PathTree, Projection, Step};
pub use update::{Action, Source, Update};
