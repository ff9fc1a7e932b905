mod alerts;
mod keys;
mod metrics;

use health::{Info, Metrics};

/// `fields` are INFO's lines, with spaces between them.
fn metrics_of(fields: &str) -> Metrics {
    Metrics::from_info(&Info::parse(&fields.replace(' ', "\r\n")))
}
