//! What larder says about a server's health, whoever asks: the HTTP port, `larder doctor` or
//! `larder inspect`. Does no I/O, and serves for Redis and Valkey as well.

pub mod alerts;
mod biggest;
mod exporter;
mod info;
mod latency;
mod metrics;
mod prefixes;
pub mod show;

pub use biggest::Biggest;
pub use info::{Info, Record};
pub use latency::Latencies;
pub use metrics::{Histogram, Kind, Metrics, Sample, Value};
pub use prefixes::{Prefixes, Usage, prefix_of};
