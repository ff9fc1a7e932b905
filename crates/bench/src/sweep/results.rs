//! The sweep's figures: a line for each row, and a summary in Markdown.

use std::collections::BTreeMap;
use std::fmt;

use super::shape::Shape;
use crate::contender::Kind;
use crate::report::{Unit, median, verdict};

const KINDS: [Kind; 3] = [Kind::Larder, Kind::Redis, Kind::Valkey];
const MEAN_TARGET: f64 = 2.0;

/// Each server's samples, in requests for a second of its CPU time.
#[derive(Default)]
pub struct Rates(BTreeMap<Kind, Vec<f64>>);

impl Rates {
    pub fn add(&mut self, kind: Kind, rate: f64) {
        self.0.entry(kind).or_default().push(rate);
    }

    fn of(&self, kind: Kind) -> Option<f64> {
        median(self.0.get(&kind)?.clone())
    }

    /// To the faster peer. Samples are compared within a round, since the machine's speed drifts.
    pub fn ratio(&self) -> Option<f64> {
        let own = self.0.get(&Kind::Larder)?;
        let peers = self.0.iter().filter(|(kind, _)| **kind != Kind::Larder);
        let ratio = |peer: &Vec<f64>| median(own.iter().zip(peer).map(|(a, b)| a / b).collect());
        peers.filter_map(|(_, peer)| ratio(peer)).reduce(f64::min)
    }
}

pub struct Row {
    pub name: String,
    pub family: &'static str,
    pub shape: Shape,
    pub rates: Rates,
}

impl Row {
    pub const CSV_HEADER: &str = "workload,family,shape,larder,redis,valkey,ratio,samples";

    pub fn csv(&self) -> String {
        let rates = KINDS.map(|kind| self.rates.of(kind).map(|it| format!("{it:.0}")));
        let rates = rates.map(Option::unwrap_or_default).join(",");
        let ratio = self.rates.ratio().map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
        let samples = self.rates.0.values().next().map_or(0, Vec::len);
        format!("{},{},{},{rates},{ratio},{samples}", self.name, self.family, self.shape.name())
    }

    fn is_missed(&self) -> bool {
        self.rates.ratio().is_some_and(|ratio| ratio < self.shape.target())
    }
}

pub struct Summary(pub Vec<Row>);

impl Summary {
    /// A line for each family that has a `figure`, with its geometric mean in each shape.
    fn means(
        &self,
        out: &mut fmt::Formatter,
        title: &str,
        figure: fn(&Row) -> Option<f64>,
        show: fn(f64) -> String,
    ) -> fmt::Result {
        let mut families: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
        let rows = Vec::from_iter(self.0.iter().filter(|row| figure(row).is_some()));
        rows.iter().for_each(|row| families.entry(row.family).or_default().push(row));
        if families.is_empty() {
            return Ok(());
        }
        let shapes = Shape::ALL.map(Shape::name).join(" | ");
        writeln!(out, "\n### {title}\n\n| Family | Rows | {shapes} |\n|---|---|---|---|---|---|")?;
        for (family, rows) in families.into_iter().chain([("all", rows)]) {
            let cells = Shape::ALL.map(|shape| {
                let figures =
                    rows.iter().filter(|row| row.shape == shape).filter_map(|row| figure(row));
                geometric_mean(figures).map(show).unwrap_or_default()
            });
            writeln!(out, "| {family} | {} | {} |", rows.len(), cells.join(" | "))?;
        }
        Ok(())
    }
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), it| (count + 1.0, sum + it.ln()));
    (count > 0.0).then(|| f64::exp(sum / count))
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ratio = |row: &Row| row.rates.ratio();
        self.means(out, "Ratio to the faster peer", ratio, |mean| format!("{mean:.2}x"))?;
        let pipelined = self.0.iter().filter(|row| row.shape != Shape::Unpipelined);
        if let Some(mean) = geometric_mean(pipelined.filter_map(ratio)) {
            let met = verdict(mean >= MEAN_TARGET);
            writeln!(
                out,
                "\nPipelined mean: {mean:.2}x. Target: ≥ {MEAN_TARGET:.2}x. Met: {met}."
            )?;
        }
        let alone = |row: &Row| row.rates.of(Kind::Larder).filter(|_| row.rates.ratio().is_none());
        self.means(out, "Timed alone", alone, |mean| Unit::PerCpuSecond.show(mean))?;

        if self.0.iter().any(Row::is_missed) {
            let columns = "| Workload | Shape | larder | Redis | Valkey | Ratio |";
            writeln!(out, "\n### Misses\n\n{columns}\n|---|---|---|---|---|---|")?;
        }
        for row in self.0.iter().filter(|row| row.is_missed()) {
            let rates = KINDS.map(|kind| row.rates.of(kind).map(|it| Unit::PerCpuSecond.show(it)));
            let rates = rates.map(Option::unwrap_or_default).join(" | ");
            let (shape, ratio) = (row.shape.name(), ratio(row).unwrap_or_default());
            writeln!(out, "| `{}` | {shape} | {rates} | {ratio:.2}x |", row.name)?;
        }
        Ok(())
    }
}
