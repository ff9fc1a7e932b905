//! The last minutes of every chart's lines. It is told the time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use health::Metrics;
use health::alerts::{RECENT_SECONDS, Throughput, USUAL_SECONDS};

use super::Frame;
use super::charts::{self, COMMANDS};
use crate::source::Chart;

pub const SPAN: Duration = Duration::from_secs(15 * 60);
/// A longer span is averaged into this many columns.
const COLUMNS: u32 = 150;

#[derive(Default)]
pub struct History {
    latest: Option<Arc<Metrics>>,
    points: VecDeque<Point>,
    /// For each chart, the lines that it has now.
    charts: Vec<Vec<Track>>,
}

struct Point {
    at: Instant,
    /// It counts the points, so that columns keep their members as the plot moves on.
    number: u64,
    /// Since the first point, so a reset of the counter does not show in it.
    commands: f64,
}

/// One line's values at the newest points.
struct Track {
    name: String,
    values: VecDeque<Option<f32>>,
}

/// One chart over a span, oldest first.
pub struct Lines {
    /// How many milliseconds before the newest point each column is.
    pub ages: Vec<i64>,
    pub lines: Vec<PlottedLine>,
}

pub struct PlottedLine {
    pub name: String,
    pub now: Option<f64>,
    pub values: Vec<Option<f64>>,
}

impl History {
    pub fn latest_within(&self, now: Instant, age: Duration) -> Option<Arc<Metrics>> {
        self.latest.clone().filter(|_| self.points.back().is_some_and(|last| now - last.at < age))
    }

    pub fn record(&mut self, at: Instant, metrics: Arc<Metrics>, charts: &[&Chart]) {
        let before = self.latest.replace(metrics.clone()).unwrap_or_default();
        let (seconds, number, commands) = self.points.back().map_or((1.0, 0, 0.0), |last| {
            ((at - last.at).as_secs_f64(), last.number + 1, last.commands)
        });
        let commands = commands + charts::growth(&before, &metrics, COMMANDS).unwrap_or(0.0);
        self.points.push_back(Point { at, number, commands });
        while self.points.front().is_some_and(|first| at - first.at > SPAN) {
            self.points.pop_front();
        }

        self.charts.resize_with(charts.len(), Vec::new);
        for (chart, tracks) in charts.iter().zip(&mut self.charts) {
            let mut old = std::mem::take(tracks);
            for (name, value) in charts::read(chart, &before, &metrics, seconds) {
                let known = old.iter().position(|track| track.name == name);
                let mut values = known.map(|it| old.swap_remove(it).values).unwrap_or_default();
                values.push_back(value.map(|value| value as f32).filter(|it| it.is_finite()));
                values.drain(..values.len().saturating_sub(self.points.len()));
                tracks.push(Track { name, values });
            }
        }
    }

    /// Nothing until the earlier span is at least as long as the recent one.
    pub fn throughput(&self) -> Option<Throughput> {
        let last = self.points.back()?;
        let age = |point: &Point| (last.at - point.at).as_secs();
        let turn = self.points.iter().rfind(|point| age(point) >= RECENT_SECONDS)?;
        let first = self.points.iter().find(|it| age(it) <= RECENT_SECONDS + USUAL_SECONDS)?;
        let rate = |from: &Point, to: &Point| {
            (to.commands - from.commands) / (to.at - from.at).as_secs_f64()
        };
        (age(first) >= age(turn) + RECENT_SECONDS)
            .then(|| Throughput { recent: rate(turn, last), usual: rate(first, turn) })
    }

    /// Nothing if the chart has no lines.
    pub fn lines(&self, chart: usize, frame: Frame) -> Option<Lines> {
        let tracks = self.charts.get(chart).filter(|tracks| !tracks.is_empty())?;
        let newest = self.points.back()?.at;
        let age = |point: &Point| (newest - point.at).as_millis() as i64;
        // Each with how many points are newer.
        let shown = Vec::from_iter(
            (self.points.iter().rev().enumerate().rev())
                .filter(|(_, point)| age(point) <= i64::from(frame.seconds) * 1000),
        );
        let per_column = (shown.len() as u64).div_ceil(COLUMNS.into());
        let columns = Vec::from_iter(
            shown.chunk_by(|a, b| a.1.number / per_column == b.1.number / per_column),
        );

        let plot = |Track { name, values }: &Track| {
            let value = |newer: usize| values[values.len().checked_sub(newer + 1)?].map(f64::from);
            let mean = |column: &&[(usize, &Point)]| {
                let known = column.iter().filter_map(|&(newer, _)| value(newer));
                let (sum, count) =
                    known.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
                (count > 0.0).then(|| sum / count)
            };
            PlottedLine {
                name: name.clone(),
                now: value(0),
                values: columns.iter().map(mean).collect(),
            }
        };
        Some(Lines {
            ages: columns.iter().filter_map(|column| Some(age(column.last()?.1))).collect(),
            lines: tracks.iter().map(plot).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A history of one point a second, at these rates of commands.
    fn history_of(rates: impl IntoIterator<Item = f64>) -> History {
        let (mut history, start, mut total) = (History::default(), Instant::now(), 0.0);
        for (second, rate) in (0..).zip(rates) {
            total += rate;
            let mut metrics = Metrics::default();
            metrics.counter(COMMANDS, "", &[], total);
            let at = start + Duration::from_secs(second);
            history.record(at, Arc::new(metrics), &[&charts::STANDARD[0]]);
        }
        history
    }

    #[test]
    fn throughput_compares_the_last_minute_with_the_ten_before() {
        let history = history_of([[9.0; 2000].as_slice(), &[1000.0; 600], &[200.0; 60]].concat());
        let Throughput { recent, usual } = history.throughput().unwrap();
        assert_eq!((recent, usual), (200.0, 1000.0));
        assert!(history_of([1000.0; 120]).throughput().is_none());
    }

    #[test]
    fn a_reset_counter_leaves_a_gap() {
        let history = history_of([5.0, 7.0, -12.0, 3.0]);
        let lines = history.lines(0, Frame { seconds: 60, width: 400 }).unwrap();
        assert_eq!(lines.ages, [3000, 2000, 1000, 0]);
        assert_eq!(lines.lines[0].values, [None, Some(7.0), None, Some(3.0)]);
    }

    #[test]
    fn a_long_run_is_kept_and_drawn_in_bounded_size() {
        let history = history_of([4.0; 5000]);
        assert_eq!((history.points.len(), history.charts[0][0].values.len()), (901, 901));
        let lines = history.lines(0, Frame { seconds: 900, width: 400 }).unwrap();
        assert!((100..=151).contains(&lines.ages.len()));
        assert!(lines.lines[0].values.iter().all(|value| *value == Some(4.0)));
    }
}
