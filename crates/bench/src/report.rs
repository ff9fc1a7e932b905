//! Gathers figures, and prints their medians as Markdown tables.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::contender::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Operations in a second of the server's CPU time.
    PerCpuSecond,
    Bytes,
    Millis,
    Percent,
    Count,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Unit::PerCpuSecond if value >= 1e6 => format!("{:.2}M/s", value / 1e6),
            Unit::PerCpuSecond => format!("{:.1}k/s", value / 1e3),
            Unit::Bytes => format!("{value:.1} B"),
            Unit::Millis if value >= 1e3 => format!("{:.2} s", value / 1e3),
            Unit::Millis if value >= 1.0 => format!("{value:.1} ms"),
            Unit::Millis => format!("{:.0} µs", value * 1e3),
            Unit::Count => format!("{value:.0}"),
            Unit::Percent if value.abs() < 10.0 => format!("{value:.1}%"),
            Unit::Percent => format!("{value:.0}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// At least this many times the higher peer.
    Over(f64),
    /// At most this share of the lower peer.
    Under(f64),
    AtLeast(f64),
    AtMost(f64),
    /// The figure is only reported.
    None,
}

impl Target {
    fn ratio(self, own: f64, peers: impl Iterator<Item = f64>) -> Option<f64> {
        let is_higher_better = matches!(self, Target::Over(_) | Target::AtLeast(_));
        let better = peers.reduce(if is_higher_better { f64::max } else { f64::min })?;
        (better > 0.0).then(|| own / better)
    }

    fn is_met(self, own: f64, ratio: Option<f64>) -> Option<bool> {
        Some(match self {
            Target::Over(bound) => ratio? >= bound,
            Target::Under(bound) => ratio? <= bound,
            Target::AtLeast(bound) => own >= bound,
            Target::AtMost(bound) => own <= bound,
            Target::None => return None,
        })
    }

    fn show(self, unit: Unit) -> String {
        match self {
            Target::Over(bound) => format!("≥ {bound:.2}x"),
            Target::Under(bound) => format!("≤ {bound:.2}x"),
            Target::AtLeast(bound) => format!("≥ {}", unit.show(bound)),
            Target::AtMost(bound) => format!("≤ {}", unit.show(bound)),
            Target::None => String::new(),
        }
    }
}

/// The table that a figure goes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Throughput,
    /// Its latency is that at a fixed rate of requests.
    Mixed,
    Overhead,
    Behaviour,
}

/// One measurement of one server.
#[derive(Clone, Debug)]
pub struct Figure {
    pub section: Section,
    pub what: &'static str,
    pub value: f64,
    pub unit: Unit,
    pub target: Target,
    pub latency: Option<Latency>,
}

impl Figure {
    pub fn new(what: &'static str, value: f64, unit: Unit, target: Target) -> Self {
        Self { section: Section::Behaviour, what, value, unit, target, latency: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Latency {
    /// The 50th, 99th and 99.9th percentiles.
    pub millis: [f64; 3],
    /// The share of the time for which the server was on its core, from 0 to 100.
    pub busy: f64,
}

struct Row {
    scenario: &'static str,
    /// The first figure, for its description.
    sample: Figure,
    rounds: BTreeMap<Kind, Vec<Figure>>,
}

impl Row {
    fn median(&self, kind: Kind, part: impl Fn(&Figure) -> Option<f64>) -> Option<f64> {
        median(self.rounds.get(&kind)?.iter().filter_map(part).collect())
    }

    fn value(&self, kind: Kind) -> Option<f64> {
        self.median(kind, |figure| Some(figure.value))
    }

    fn latency(&self, kind: Kind, percentiles: Range<usize>) -> String {
        let millis =
            percentiles.filter_map(|at| self.median(kind, |it| Some(it.latency?.millis[at])));
        Vec::from_iter(millis.map(|millis| Unit::Millis.show(millis))).join(" / ")
    }

    fn ratio(&self) -> Option<f64> {
        let peers = self
            .rounds
            .keys()
            .filter(|kind| **kind != Kind::Larder)
            .filter_map(|it| self.value(*it));
        self.sample.target.ratio(self.value(Kind::Larder)?, peers)
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

pub struct Report {
    kinds: Vec<Kind>,
    rows: Vec<Row>,
}

impl Report {
    /// The share of the better peer's overhead that larder aims at, over all types of data.
    const MEAN_OVERHEAD: f64 = 0.5;

    pub fn new(kinds: Vec<Kind>) -> Self {
        Self { kinds, rows: Vec::new() }
    }

    pub fn add(&mut self, scenario: &'static str, kind: Kind, figure: Figure) {
        if !self.kinds.contains(&kind) {
            self.kinds.push(kind);
        }
        let is_same = |row: &Row| row.scenario == scenario && row.sample.what == figure.what;
        let at = self.rows.iter().position(is_same).unwrap_or_else(|| {
            self.rows.push(Row { scenario, sample: figure.clone(), rounds: BTreeMap::new() });
            self.rows.len() - 1
        });
        self.rows[at].rounds.entry(kind).or_default().push(figure);
    }

    fn rows(&self, section: Section) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.sample.section == section)
    }

    fn heading(
        &self,
        out: &mut fmt::Formatter,
        title: &str,
        before: &[&str],
        after: &[&str],
    ) -> fmt::Result {
        let columns =
            [before, &Vec::from_iter(self.kinds.iter().map(|kind| kind.name())), after].concat();
        writeln!(
            out,
            "\n### {title}\n\n| {} |\n|{}",
            columns.join(" | "),
            "---|".repeat(columns.len())
        )
    }

    fn table(&self, out: &mut fmt::Formatter, section: Section, title: &str) -> fmt::Result {
        if self.rows(section).next().is_some() {
            self.heading(out, title, &["Scenario", "Measure"], &["Ratio", "Target", "Met"])?;
        }
        for row in self.rows(section) {
            let Figure { what, unit, target, .. } = row.sample;
            write!(out, "| `{}` | {what} |", row.scenario)?;
            for &kind in &self.kinds {
                let value = row.value(kind).map(|value| unit.show(value)).unwrap_or_default();
                match section {
                    Section::Mixed => write!(out, " {value}, {} |", row.latency(kind, 1..3))?,
                    _ => write!(out, " {value} |")?,
                }
            }
            let is_met = row.value(Kind::Larder).and_then(|own| target.is_met(own, row.ratio()));
            let ratio = row.ratio().map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
            writeln!(out, " {ratio} | {} | {} |", target.show(unit), is_met.map_or("", verdict))?;
        }
        Ok(())
    }

    fn latency_table(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.rows(Section::Throughput).next().is_some() {
            let title = "Round trips at full load: p50 / p99 / p99.9 (and how busy the server was)";
            self.heading(out, title, &["Scenario"], &[])?;
        }
        for row in self.rows(Section::Throughput) {
            write!(out, "| `{}` |", row.scenario)?;
            for &kind in &self.kinds {
                let millis = row.latency(kind, 0..3);
                let busy = row.median(kind, |figure| Some(figure.latency?.busy));
                write!(
                    out,
                    " {millis} {} |",
                    busy.map(|busy| format!("({busy:.0}%)")).unwrap_or_default()
                )?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.table(out, Section::Throughput, "Operations in a second of server CPU time")?;
        self.latency_table(out)?;
        self.table(out, Section::Mixed, "Applications: the same, and p99 / p99.9 at a fixed rate")?;
        self.table(out, Section::Overhead, "Resident bytes for each item, beyond its payload")?;
        let ratios: Vec<f64> = self.rows(Section::Overhead).filter_map(Row::ratio).collect();
        if ratios.len() > 1 {
            let (mean, bound) =
                (ratios.iter().sum::<f64>() / ratios.len() as f64, Self::MEAN_OVERHEAD);
            writeln!(
                out,
                "\nMean ratio: {mean:.2}x. Target: ≤ {bound:.2}x. Met: {}.",
                verdict(mean <= bound)
            )?;
        }
        self.table(out, Section::Behaviour, "Limits, expiry, connections and persistence")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_judged_against_the_better_peer() {
        let mut report = Report::new(vec![Kind::Larder, Kind::Redis, Kind::Valkey]);
        let rounds = [
            (Kind::Larder, 9.0),
            (Kind::Larder, 3.0),
            (Kind::Larder, 1.0),
            (Kind::Redis, 4.0),
            (Kind::Valkey, 8.0),
        ];
        for (kind, value) in rounds {
            report.add("a", kind, Figure::new("low", value, Unit::Bytes, Target::Under(0.5)));
            report.add("a", kind, Figure::new("high", value, Unit::Bytes, Target::Over(0.3)));
        }
        let text = report.to_string();
        assert!(
            text.contains("| low | 3.0 B | 4.0 B | 8.0 B | 0.75x | ≤ 0.50x | **no** |"),
            "{text}"
        );
        assert!(
            text.contains("| high | 3.0 B | 4.0 B | 8.0 B | 0.38x | ≥ 0.30x | yes |"),
            "{text}"
        );
    }
}
