//! The checkpoint lives in each shard of the cache, and is written after the effects that it
//! covers. Replication keeps that order, so a promoted replica's copy says what it has missed.

use anyhow::{Result, bail};
use resp::Value;
use serde::{Deserialize, Serialize};

use super::link::is_out_of_memory;
use super::{Client, Command, OWN_PREFIX, accepted};
use crate::position::{Place, Position};
use crate::state;

/// A proxy hides its shards. This many keys miss one of eight with a chance of 1 in 600.
const KEYS_BEHIND_A_PROXY: usize = 64;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The rules' fingerprint.
    pub rules: u32,
    /// Without one, every rule is still to be invalidated.
    pub position: Option<Position>,
    pub frontier: Option<Frontier>,
}

/// How far `set` may have got. It is written before those rows are, and a replay deletes instead
/// of setting until it is past, so an older row never replaces a newer one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    pub place: Place,
    /// Part of the next transaction too.
    pub is_partial: bool,
}

impl Frontier {
    pub fn is_ahead_of(&self, place: &Place) -> bool {
        self.place.has_reached(place) && (self.is_partial || !place.has_reached(&self.place))
    }
}

pub struct Checkpoints {
    name: String,
    /// The slots' owners, when the keys were chosen.
    owners: Vec<usize>,
    /// Each key, and what it should hold if that is known.
    keys: Vec<(Vec<u8>, Option<Value>)>,
}

impl Checkpoints {
    /// With the earliest of the shards' checkpoints, or none if no shard has one.
    pub async fn load(
        client: &mut Client,
        name: &str,
    ) -> Result<(Checkpoints, Option<Checkpoint>)> {
        let mut own = Checkpoints { name: name.into(), owners: Vec::new(), keys: Vec::new() };
        own.choose_keys(client);
        let reads = Vec::from_iter(own.keys.iter().map(|(key, _)| Command::new(&[b"GET", key])));
        let mut found = Vec::new();
        for ((_, expected), reply) in own.keys.iter_mut().zip(client.execute(&reads).await?) {
            let reply = accepted(reply)?;
            // One that cannot be read is as good as none, and costs only an invalidation.
            found.push(reply.as_bytes().and_then(|json| state::decode::<Checkpoint>(json).ok()));
            *expected = Some(reply);
        }
        let is_complete = found.iter().all(Option::is_some);
        let earliest = found.into_iter().flatten().reduce(earlier);
        Ok((
            own,
            earliest
                .map(|one| Checkpoint { position: one.position.filter(|_| is_complete), ..one }),
        ))
    }

    fn choose_keys(&mut self, client: &Client) {
        let key =
            |number: usize| format!("{OWN_PREFIX}{}:checkpoint:{number}", self.name).into_bytes();
        let chosen: Vec<_> = match client.is_proxy() {
            true => (0..KEYS_BEHIND_A_PROXY).map(key).collect(),
            false => {
                let first_in = |shard| (0..).map(key).find(|key| client.shard_of(key) == shard);
                client.shards().into_iter().filter_map(first_in).collect()
            }
        };
        self.keys = chosen.into_iter().map(|key| (key, None)).collect();
        self.owners = client.owners().to_vec();
    }

    /// Takes up new keys if slots have moved, and says so. Until those are written, a failover
    /// finds no checkpoint, and invalidates everything.
    pub fn follow(&mut self, client: &Client) -> bool {
        let have_moved = self.owners != client.owners();
        if have_moved {
            self.choose_keys(client);
        }
        have_moved
    }

    /// Returns whether every shard had room for it. Fails if a shard held something unexpected:
    /// that is a failover behind a proxy, or another instance at work.
    pub async fn save(&mut self, client: &mut Client, checkpoint: &Checkpoint) -> Result<bool> {
        let json = state::encode(checkpoint);
        let swaps = self.keys.iter().map(|(key, _)| Command::new(&[b"GETSET", key, &json]));
        let replies = client.execute(&Vec::from_iter(swaps)).await?;
        let (mut is_saved, mut repairs, mut failure) = (true, Vec::new(), None);
        for ((key, expected), reply) in self.keys.iter_mut().zip(replies) {
            if is_out_of_memory(&reply) {
                is_saved = false;
                continue;
            }
            let Ok(previous) = accepted(reply).map_err(|error| failure = Some(error)) else {
                continue;
            };
            // The server at the end of an unbroken connection lost it to a flush or to eviction.
            let is_harmless = previous.is_null() && !client.is_proxy();
            if !is_harmless && expected.as_ref().is_some_and(|expected| *expected != previous) {
                repairs.push(match previous.as_bytes() {
                    Some(previous) => Command::new(&[b"SET", key, previous]),
                    None => Command::new(&[b"DEL", key]),
                });
            }
            *expected = Some(Value::Bulk(json.clone()));
        }
        if !repairs.is_empty() {
            client.execute(&repairs).await?;
            bail!(
                "the cache holds another checkpoint than was written, as after a failover or \
                 when two pipelines have one name; going back to it"
            );
        }
        failure.map_or(Ok(is_saved), Err)
    }
}

fn earlier(one: Checkpoint, other: Checkpoint) -> Checkpoint {
    let position = match (one.position, other.position) {
        (Some(one), Some(other)) if other.place.has_reached(&one.place) => Some(one),
        (Some(one), Some(other)) if one.place.has_reached(&other.place) => Some(other),
        _ => None,
    };
    let frontiers = one.frontier.into_iter().chain(other.frontier);
    let frontier =
        frontiers.reduce(|one, other| if one.is_ahead_of(&other.place) { one } else { other });
    Checkpoint { rules: one.rules, position, frontier }
}
