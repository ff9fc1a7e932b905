//! Figures with names and labels, and Prometheus's text format for them.
//!
//! The format is written here because libraries speak OpenMetrics, which cannot spell some of
//! redis_exporter's names: counters without `_total`, and quantiles as percentages.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

type Name = Cow<'static, str>;
type Labels<'a> = &'a [(&'static str, &'a str)];

/// A process's figures at one moment. Displays as a page for Prometheus.
#[derive(Clone, Debug, Default)]
pub struct Metrics(BTreeMap<Name, Family>);

#[derive(Clone, Debug)]
struct Family {
    kind: Kind,
    help: Name,
    samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
    Summary,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub labels: Vec<(&'static str, String)>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Number(f64),
    Histogram(Histogram),
    Summary { quantiles: Vec<(f64, f64)>, sum: f64, count: u64 },
}

/// Everything observed since the process started.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Finite bounds in rising order, each with how many observations were at most that.
    pub buckets: Vec<(f64, u64)>,
    pub sum: f64,
    pub count: u64,
}

impl Metrics {
    pub fn gauge(&mut self, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        self.add(Kind::Gauge, name.into(), help.into(), labels, Value::Number(value));
    }

    pub fn counter(&mut self, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        self.add(Kind::Counter, name.into(), help.into(), labels, Value::Number(value));
    }

    pub fn histogram(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: Labels,
        histogram: Histogram,
    ) {
        self.add(Kind::Histogram, name.into(), help.into(), labels, Value::Histogram(histogram));
    }

    pub(crate) fn add(&mut self, kind: Kind, name: Name, help: Name, labels: Labels, value: Value) {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        let family = self.0.entry(name).or_insert(Family { kind, help, samples: Vec::new() });
        family.samples.push(Sample { labels, value });
    }

    pub fn kind(&self, name: &str) -> Option<Kind> {
        self.0.get(name).map(|family| family.kind)
    }

    pub fn samples(&self, name: &str) -> &[Sample] {
        self.0.get(name).map_or(&[], |family| &family.samples)
    }

    /// The sum over all labels. A histogram gives its count.
    pub fn total(&self, name: &str) -> Option<f64> {
        self.samples(name).iter().map(Sample::number).reduce(|sum, number| sum + number)
    }
}

impl Sample {
    /// A histogram or summary gives its count.
    pub fn number(&self) -> f64 {
        match self.value {
            Value::Number(number) => number,
            Value::Histogram(Histogram { count, .. }) | Value::Summary { count, .. } => {
                count as f64
            }
        }
    }

    /// Empty if it has no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(label, _)| *label == name).map_or("", |(_, value)| value)
    }

    fn write(&self, name: &str, out: &mut Formatter) -> fmt::Result {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels =
            self.labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value)));
        let labels = Vec::from_iter(labels).join(",");
        let comma = if labels.is_empty() { "" } else { "," };
        let braced = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let (sum, count) = match &self.value {
            Value::Number(number) => return writeln!(out, "{name}{braced} {number}"),
            Value::Histogram(Histogram { buckets, sum, count }) => {
                for (bound, count) in buckets {
                    writeln!(out, "{name}_bucket{{{labels}{comma}le=\"{bound}\"}} {count}")?;
                }
                writeln!(out, "{name}_bucket{{{labels}{comma}le=\"+Inf\"}} {count}")?;
                (sum, count)
            }
            Value::Summary { quantiles, sum, count } => {
                for (quantile, value) in quantiles {
                    writeln!(out, "{name}{{{labels}{comma}quantile=\"{quantile}\"}} {value}")?;
                }
                (sum, count)
            }
        };
        writeln!(out, "{name}_sum{braced} {sum}\n{name}_count{braced} {count}")
    }
}

impl Display for Metrics {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (name, Family { kind, help, samples }) in &self.0 {
            let kind = match kind {
                Kind::Gauge => "gauge",
                Kind::Counter => "counter",
                Kind::Histogram => "histogram",
                Kind::Summary => "summary",
            };
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            samples.iter().try_for_each(|sample| sample.write(name, out))?;
        }
        Ok(())
    }
}
