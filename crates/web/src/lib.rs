//! The HTTP port: metrics, liveness, readiness and the dashboard. It knows no role: each one
//! implements [`Source`] and opens a [`Port`].
//!
//! A request's path is `port` (connections) → `guard` (who may ask) → `site` (what is answered).

mod dashboard;
pub mod fuzzing;
mod guard;
mod places;
mod port;
mod site;
mod source;

pub use port::Port;
pub use source::{
    Chart, ClusterNode, HotKey, KeySize, Line, Login, Readings, Row, SlowCommand, Source, State,
    Table, Unit, Walk,
};
