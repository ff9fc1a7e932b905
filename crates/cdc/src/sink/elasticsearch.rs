//! Keeps a document for each row, through the bulk API.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Rejects;
use super::event::{Event, Op};
use super::http::{Client, url_encoded};
use crate::change::{Cell, Table};
use crate::config;
use crate::text::{Gaps, write_json_row};

pub struct Writer<'a> {
    client: Client<'a>,
    /// Several tables share one index, so a document's ID starts with its table's name.
    is_shared: bool,
}

#[derive(Deserialize)]
struct Response {
    /// Each is keyed by its action.
    items: Vec<HashMap<String, Item>>,
}

#[derive(Deserialize)]
struct Item {
    status: u16,
    error: Option<Value>,
}

impl<'a> Writer<'a> {
    pub fn new(settings: &'a config::Http, has_several_tables: bool) -> Writer<'a> {
        let is_shared = has_several_tables && !settings.endpoint.path.is_empty();
        Writer { client: Client::new(settings), is_shared }
    }

    fn index(&self, table: &Table) -> String {
        match self.client.endpoint().path.as_str() {
            "" => table.name.to_lowercase(),
            index => index.into(),
        }
    }

    pub async fn write(&mut self, rest: &mut &[Event<'_>], rejects: &Rejects<'_>) -> Result<()> {
        let is_row = |event: &&Event| event.primary_key().is_some();
        while let Some(first) = rest.first() {
            match rest.iter().take_while(is_row).count() {
                0 if first.op == Op::Truncate && !self.is_shared => {
                    self.truncate(first.table).await?
                }
                0 if first.op == Op::Truncate => rejects.keep(first, "its index is shared").await?,
                0 => rejects.keep(first, "the row has no primary key").await?,
                count => {
                    self.bulk(rest, count, rejects).await?;
                    continue;
                }
            }
            *rest = &rest[1..];
        }
        Ok(())
    }

    async fn truncate(&mut self, table: &Table) -> Result<()> {
        let index = url_encoded(&self.index(table));
        // The query sees only what has been refreshed.
        let refresh = format!("/{index}/_refresh?ignore_unavailable=true");
        self.client.post(&refresh, "application/json", Vec::new()).await?;
        let delete = format!("/{index}/_delete_by_query?ignore_unavailable=true");
        let query = br#"{"query":{"match_all":{}}}"#.to_vec();
        let response: Value =
            serde_json::from_slice(&self.client.post(&delete, "application/json", query).await?)?;
        let has_failures = response["failures"].as_array().is_some_and(|list| !list.is_empty());
        ensure!(!has_failures && response["timed_out"] != true, "emptying {index} did not finish");
        Ok(())
    }

    /// Stops at the first item that may succeed later. Sending again all that follows it, even
    /// what succeeded, keeps each row's changes in order.
    async fn bulk(
        &mut self,
        rest: &mut &[Event<'_>],
        count: usize,
        rejects: &Rejects<'_>,
    ) -> Result<()> {
        let mut body = Vec::new();
        rest[..count].iter().for_each(|event| self.write_action(event, &mut body));
        let response = self.client.post("/_bulk", "application/x-ndjson", body).await?;
        let Response { items } = serde_json::from_slice(&response).context("the bulk response")?;
        ensure!(items.len() == count, "the bulk response has {} items for {count}", items.len());
        for item in items {
            let Item { status, error } =
                item.into_values().next().context("a bulk item is empty")?;
            let event = &rest[0];
            let why = || {
                format!("{status} {}", error.as_ref().map_or(&Value::Null, |error| &error["type"]))
            };
            match status {
                200..300 => {}
                404 if event.op == Op::Delete => {}
                400 => rejects.keep(event, &why()).await?,
                _ => bail!("{} did not take a document: {}", self.client.endpoint(), why()),
            }
            *rest = &rest[1..];
        }
        Ok(())
    }

    fn write_action(&self, event: &Event, body: &mut Vec<u8>) {
        let id = if self.is_shared { Some(event.key()) } else { event.primary_key() };
        let target = json!({ "_index": self.index(event.table), "_id": id });
        let (action, start, end) = match event.after {
            None => ("delete", "", ""),
            // A partial update keeps the values that the log left out.
            Some(row) if row.contains(&Cell::Unknown) => {
                ("update", r#"{"doc_as_upsert":true,"doc":"#, "}\n")
            }
            Some(_) => ("index", "", "\n"),
        };
        body.extend(format!("{{\"{action}\":{target}}}\n{start}").bytes());
        if let Some(row) = event.after {
            write_json_row(event.table, row, Gaps::LeftOut, body);
        }
        body.extend(end.bytes());
    }
}
