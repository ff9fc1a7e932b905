//! Inserts each change as a row for a ReplacingMergeTree, with `_version` and `_deleted`.

use anyhow::{Result, ensure};

use super::event::{Event, Op};
use super::http::{Client, url_encoded};
use crate::change::{now_ms, split_name};
use crate::config;
use crate::text::{Gaps, write_json_row};

pub struct Writer<'a> {
    client: Client<'a>,
    /// Grows with each row and with the clock, so the latest delivery wins, also after a restart.
    version: u64,
}

impl<'a> Writer<'a> {
    pub fn new(settings: &'a config::Http) -> Writer<'a> {
        Writer { client: Client::new(settings), version: 0 }
    }

    /// The URL's path is empty, a database, or `database.table`.
    fn destination(&self, event: &Event) -> String {
        let (database, table) = split_name(&event.table.name);
        let (database, table) = match self.client.endpoint().path.as_str() {
            "" => (database, table),
            path => path.split_once('.').unwrap_or((path, table)),
        };
        let quoted = |name: &str| format!("`{}`", name.replace('\\', r"\\").replace('`', r"\`"));
        format!("{}.{}", quoted(database), quoted(table))
    }

    pub async fn write(&mut self, rest: &mut &[Event<'_>]) -> Result<()> {
        while let Some(first) = rest.first() {
            let count = rest.iter().take_while(|event| event.op != Op::Truncate).count();
            if count == 0 {
                self.run(&format!("TRUNCATE TABLE {}", self.destination(first)), Vec::new())
                    .await?;
            } else {
                self.insert(&rest[..count]).await?;
            }
            *rest = &rest[count.max(1)..];
        }
        Ok(())
    }

    /// One insert for each table, since each insert makes a part on disk.
    async fn insert(&mut self, events: &[Event<'_>]) -> Result<()> {
        let mut by_table = Vec::from_iter(events);
        by_table.sort_by_key(|event| &event.table.name);
        for run in by_table.chunk_by(|one, other| one.table.name == other.table.name) {
            self.version = self.version.max(now_ms() * 1_000_000);
            let mut body = Vec::new();
            for (event, row) in run.iter().filter_map(|event| Some((event, event.row()?))) {
                self.version += 1;
                write_json_row(event.table, row, Gaps::LeftOut, &mut body);
                body.pop();
                if body.last() != Some(&b'{') {
                    body.push(b',');
                }
                let deleted = u8::from(event.op == Op::Delete);
                body.extend(
                    format!("\"_version\":{},\"_deleted\":{deleted}}}\n", self.version).bytes(),
                );
            }
            self.run(&format!("INSERT INTO {} FORMAT JSONEachRow", self.destination(run[0])), body)
                .await?;
        }
        Ok(())
    }

    async fn run(&mut self, query: &str, body: Vec<u8>) -> Result<()> {
        let target = format!("/?wait_end_of_query=1&query={}", url_encoded(query));
        let response = self.client.post(&target, "application/x-ndjson", body).await?;
        // An error that comes after the headers were sent arrives under status 200.
        let response = String::from_utf8_lossy(&response);
        ensure!(!response.contains("Exception"), "{}: {response:.300}", self.client.endpoint());
        Ok(())
    }
}
