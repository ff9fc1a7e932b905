//! Delivers changes elsewhere, at least once and in order for each row.

mod clickhouse;
mod elasticsearch;
mod event;
mod files;
mod http;
mod stream;

use std::path::{Path, PathBuf};

use anyhow::Result;
use event::{Event, Op};

use crate::backoff::Backoff;
use crate::change::Change;
use crate::config::{self, SinkKind};
use crate::kafka::Producer;
use crate::position::Position;
use crate::source::Job;

pub struct Sink<'a> {
    job: &'a Job,
    writer: Writer<'a>,
}

enum Writer<'a> {
    Kafka { producer: Box<Producer>, has_tombstones: bool },
    Stream(stream::Writer<'a>),
    Elasticsearch(elasticsearch::Writer<'a>),
    ClickHouse(clickhouse::Writer<'a>),
    Webhook(http::Client<'a>),
    Files(&'a Path),
}

impl<'a> Sink<'a> {
    pub fn new(job: &'a Job, settings: &'a config::Sink) -> Sink<'a> {
        let writer = match &settings.kind {
            SinkKind::Kafka { endpoint, sasl, has_tombstones } => Writer::Kafka {
                producer: Box::new(Producer::new(endpoint, *sasl)),
                has_tombstones: *has_tombstones,
            },
            SinkKind::Stream { server, key, max_length } => {
                Writer::Stream(stream::Writer::new(server, key, *max_length))
            }
            SinkKind::Elasticsearch(http) => {
                Writer::Elasticsearch(elasticsearch::Writer::new(http, settings.tables.len() > 1))
            }
            SinkKind::ClickHouse(http) => Writer::ClickHouse(clickhouse::Writer::new(http)),
            SinkKind::Webhook(http) => Writer::Webhook(http::Client::new(http)),
            SinkKind::Files(path) => Writer::Files(path),
        };
        Sink { job, writer }
    }

    /// Retries until the sink has taken them. The log waits meanwhile, so memory stays bounded.
    pub async fn deliver(&mut self, changes: &[Change], position: &Position) {
        let events = Event::list(changes, &self.job.config, position);
        let mut backoff = Backoff::default();
        // A writer moves this past what need not be sent again.
        let mut rest = events.as_slice();
        while !rest.is_empty()
            && let Err(error) = self.write(&mut rest).await
        {
            backoff.after(&error, &self.job.stats).await;
        }
    }

    async fn write(&mut self, rest: &mut &[Event<'_>]) -> Result<()> {
        let (events, rejects) = (*rest, Rejects(self.job));
        match &mut self.writer {
            Writer::Kafka { producer, has_tombstones } => {
                if !producer.is_sending() {
                    let records = events.iter().flat_map(|event| {
                        let key = event.key().into_bytes();
                        let tombstone = (*has_tombstones && event.op == Op::Delete)
                            .then(|| (key.clone(), None));
                        [(key, Some(event.envelope()))].into_iter().chain(tombstone)
                    });
                    producer.begin(records).await?;
                }
                producer.finish().await
            }
            Writer::Stream(writer) => writer.write(events).await,
            Writer::Elasticsearch(writer) => writer.write(rest, &rejects).await,
            Writer::ClickHouse(writer) => writer.write(rest).await,
            Writer::Webhook(client) => {
                let envelopes = Vec::from_iter(events.iter().map(Event::envelope));
                let body = [&b"["[..], &envelopes.join(&b','), b"]"].concat();
                client.post(&client.endpoint().target, "application/json", body).await.map(drop)
            }
            Writer::Files(path) => {
                let lines =
                    events.iter().flat_map(|event| event.envelope().into_iter().chain([b'\n']));
                files::append(files::current(path), lines.collect()).await
            }
        }
    }
}

/// Keeps the events that a sink will never take, so that one of them does not stop the rest.
struct Rejects<'a>(&'a Job);

impl Rejects<'_> {
    fn path(&self) -> PathBuf {
        let Job { config, stats, .. } = self.0;
        config.state_dir.join(format!("{}.{}.rejected.jsonl", config.name, stats.reader))
    }

    async fn keep(&self, event: &Event<'_>, why: &str) -> Result<()> {
        files::append(self.path(), [event.envelope(), b"\n".to_vec()].concat()).await?;
        let stats = &self.0.stats;
        stats.rejected.add(1);
        stats.warn(&format!(
            "{} was rejected ({why}), and is in {}",
            event.key(),
            self.path().display()
        ));
        Ok(())
    }
}
