//! Appends each event to a Redis stream.

use anyhow::Result;

use super::event::Event;
use crate::cache::{Client, Command, accepted};
use crate::config::Redis;

pub struct Writer<'a> {
    server: &'a Redis,
    /// Dropped after an error.
    client: Option<Box<Client>>,
    key: &'a str,
    max_length: Option<String>,
}

impl<'a> Writer<'a> {
    pub fn new(server: &'a Redis, key: &'a str, max_length: Option<u64>) -> Writer<'a> {
        Writer { server, client: None, key, max_length: max_length.map(|len| len.to_string()) }
    }

    pub async fn write(&mut self, events: &[Event<'_>]) -> Result<()> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => Box::new(Client::connect(self.server).await?),
        };
        let trim = self.max_length.iter().flat_map(|len| [b"MAXLEN", &b"~"[..], len.as_bytes()]);
        let start = Vec::from_iter([b"XADD", self.key.as_bytes()].into_iter().chain(trim));
        let commands = events.iter().map(|event| {
            let (key, value) = (event.key(), event.envelope());
            Command::new(&[&start[..], &[b"*", b"key", key.as_bytes(), b"value", &value]].concat())
        });
        for reply in client.execute(&Vec::from_iter(commands)).await? {
            accepted(reply)?;
        }
        self.client = Some(client);
        Ok(())
    }
}
