//! Everything that the dashboard shows, worked out for one user. The page only lays it out.

mod axis;
mod charts;
mod cluster;
mod history;
mod keys;
mod panels;
mod plot;

use std::sync::Arc;
use std::time::{Duration, Instant};

use acl::User;
use health::{Metrics, alerts};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::history::History;
use self::keys::Surveys;
use crate::guard::require;
use crate::source::{Chart, HotKey, Source};

/// How often the history grows while nobody asks.
pub const IDLE_PERIOD: Duration = Duration::from_secs(5);
/// However many dashboards are open, nothing is measured more often. A little under the second
/// after which a page asks again.
const BUSY_PERIOD: Duration = Duration::from_millis(900);

pub struct Dashboard {
    source: Arc<dyn Source>,
    charts: Vec<&'static Chart>,
    history: Mutex<History>,
    surveys: Mutex<Surveys>,
    hot_keys: Mutex<Option<(Instant, Option<Vec<HotKey>>)>>,
}

/// The span and the size of the plots that a page wants.
#[derive(Clone, Copy)]
pub struct Frame {
    seconds: u32,
    width: u32,
}

impl Frame {
    pub fn parse(query: &str) -> Result<Self, String> {
        let mut frame = Self { seconds: 300, width: 400 };
        for (name, text) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            let (field, range) = match name {
                "seconds" => (&mut frame.seconds, 60..=history::SPAN.as_secs() as u32),
                "width" => (&mut frame.width, 100..=4000),
                _ => continue,
            };
            let number = text.parse().ok().filter(|number| range.contains(number));
            let (least, most) = range.into_inner();
            *field = number.ok_or_else(|| format!("`{name}` must be from {least} to {most}."))?;
        }
        Ok(frame)
    }
}

impl Dashboard {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self {
            charts: charts::STANDARD.iter().chain(source.charts()).collect(),
            source,
            history: Mutex::default(),
            surveys: Mutex::default(),
            hot_keys: Mutex::default(),
        }
    }

    /// The metrics of this moment. They join the history too, so a scrape spares the page its own.
    pub fn measure(&self) -> Option<Arc<Metrics>> {
        let metrics = Arc::new(self.source.metrics()?);
        let (now, mut history) = (Instant::now(), self.history.lock());
        if history.latest_within(now, BUSY_PERIOD).is_none() {
            history.record(now, metrics.clone(), &self.charts);
        }
        Some(metrics)
    }

    fn metrics_within(&self, age: Duration) -> Option<Arc<Metrics>> {
        let latest = self.history.lock().latest_within(Instant::now(), age);
        latest.or_else(|| self.measure())
    }

    pub fn keep_history(&self) {
        self.metrics_within(IDLE_PERIOD / 2);
        self.surveys.lock().forget_old();
    }

    /// Nothing if the role is stuck.
    pub fn state(&self, user: &Arc<User>, frame: Frame) -> Option<Value> {
        let (source, metrics) = (&*self.source, self.metrics_within(BUSY_PERIOD)?);
        let (throughput, plots) = {
            let history = self.history.lock();
            let plot = |(index, chart)| plot::draw(chart, &history.lines(index, frame)?, frame);
            let plots = self.charts.iter().copied().enumerate().filter_map(plot);
            (history.throughput(), Vec::from_iter(plots))
        };
        let alerts = alerts::evaluate(&metrics, throughput).into_iter().map(|alert| {
            let alerts::Rule { name, severity, summary, advice, .. } = alert.rule;
            json!({
                "name": name, "severity": severity.name(), "summary": summary,
                "detail": alert.detail, "advice": advice,
            })
        });
        let may = |command| require(user, command).is_ok();

        let mut rankings = Vec::new();
        if may("HOTKEYS GET") {
            rankings.extend(self.rank_hot_keys(user));
        }
        if may("SCAN 0") {
            let keys = metrics.total("redis_db_keys").unwrap_or_default();
            rankings.extend(self.surveys.lock().advance(source, user, keys).into_iter().flatten());
        }
        let mut tables = source.tables();
        tables.extend(panels::replication(&metrics));
        let slow = may("SLOWLOG GET").then(|| source.slow_commands()).flatten();
        Some(json!({
            "role": source.role(),
            "facts": panels::facts(&metrics),
            "notReady": source.is_ready().err(),
            "alerts": Vec::from_iter(alerts),
            "plots": plots,
            "cluster": may("CLUSTER NODES").then(|| cluster::shards(source.cluster())),
            "rankings": rankings,
            "tables": tables,
            "slow": slow.map(|commands| panels::slow_commands(&commands, user)),
        }))
    }

    fn rank_hot_keys(&self, user: &User) -> Option<panels::Ranking> {
        let mut cached = self.hot_keys.lock();
        cached.take_if(|(at, _)| at.elapsed() >= BUSY_PERIOD);
        let (_, keys) = cached.get_or_insert_with(|| (Instant::now(), self.source.hot_keys()));
        Some(panels::hot_keys(keys.as_ref()?, user))
    }
}
