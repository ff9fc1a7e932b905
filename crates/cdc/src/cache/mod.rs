//! Carries out effects on the cache.

mod checkpoint;
mod client;
mod link;

use anyhow::{Context, Result, bail};
pub use checkpoint::{Checkpoint, Checkpoints, Frontier};
pub use client::{Client, Command, sentinel_address, slot_range};
pub use link::accepted;
use link::is_out_of_memory;
use resp::Value;

use crate::config::{Access, Redis};
use crate::problem::Problem;
use crate::rules::{Action, Effects, Reach, Reaches, Rule, Sweep};
use crate::stats::Stats;

/// larder's own keys, which no rule reaches.
pub const OWN_PREFIX: &str = "larder:cdc:";
const ARGUMENTS_PER_COMMAND: usize = 512;
/// The server tries each on every lease.
const MAX_LEASE_PATTERNS: usize = 32;
const SCAN_COUNT: &[u8] = b"2000";
/// No key can carry a longer tag, or an empty one, and TAG.INVAL refuses both.
const MAX_TAG_LEN: usize = 1024;

pub struct Abilities {
    /// It has leases too.
    pub has_tags: bool,
    can_scan: bool,
}

impl Abilities {
    pub async fn of(server: &Redis) -> Result<Abilities> {
        let lists_servers =
            matches!(&server.access, Access::Proxy { servers } if !servers.is_empty());
        Ok(Abilities {
            has_tags: knows(server, &[b"TAG.LIST", OWN_PREFIX.as_bytes()]).await?,
            can_scan: lists_servers || knows(server, &[b"SCAN", b"0", b"COUNT", b"1"]).await?,
        })
    }

    pub fn problems(&self, rules: &[Rule]) -> Vec<Problem> {
        let tagged = rules.iter().filter(|rule| !self.has_tags && !rule.tags.is_empty());
        let mut problems = Vec::from_iter(tagged.map(|rule| {
            Problem::error(
                format!("the rule at line {} has tags, and the cache has no TAG.LIST", rule.line),
                "use delete_matching, or larder as the cache with a user who may run TAG commands",
            )
        }));
        if !self.can_scan {
            problems.push(Problem::error(
                "the cache refuses SCAN, which invalidating a whole rule needs",
                "allow SCAN, or behind a proxy list its servers: servers = [\"redis://HOST:PORT\"]",
            ));
        }
        problems
    }
}

/// Asks on a connection of its own, since twemproxy answers an unknown command by closing it.
async fn knows(server: &Redis, command: &[&[u8]]) -> Result<bool> {
    let mut client = Client::connect(server).await?;
    match client.execute_one(command).await {
        Ok(Value::Error(error)) if error.starts_with(b"ERR") => Ok(false),
        Ok(Value::Error(error)) if error.starts_with(b"NOPERM") => Ok(false),
        Ok(reply) => accepted(reply).map(|_| true),
        Err(_) if client.is_proxy() => Ok(false),
        Err(error) => Err(error),
    }
}

impl Client {
    /// Everything but the sweep.
    pub async fn apply(&mut self, effects: &Effects, stats: &Stats) -> Result<()> {
        let (mut sets, mut set_keys, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, action) in effects.keys.iter().filter(|(key, _)| !is_own(key)) {
            let Action::Set { json, ttl } = action else {
                deleted.push(key.as_slice());
                continue;
            };
            set_keys.push(key.as_slice());
            sets.push(match ttl.map(|ttl| ttl.as_millis().to_string()) {
                Some(ttl) => Command::new(&[b"SET", key, json, b"PX", ttl.as_bytes()]),
                None => Command::new(&[b"SET", key, json]),
            });
        }
        for (key, reply) in set_keys.into_iter().zip(self.execute(&sets).await?) {
            if is_out_of_memory(&reply) {
                deleted.push(key);
            } else {
                accepted(reply)?;
                stats.keys_set.add(1);
            }
        }
        self.invalidate(&deleted, effects.tags.iter().map(Vec::as_slice), stats).await
    }

    async fn invalidate<'a>(
        &mut self,
        keys: &[&'a [u8]],
        tags: impl Iterator<Item = &'a [u8]>,
        stats: &Stats,
    ) -> Result<()> {
        let tags = Vec::from_iter(tags.filter(|tag| (1..=MAX_TAG_LEN).contains(&tag.len())));
        let command = |name: &'a [u8], args: &[&'a [u8]]| Command::new(&[&[name], args].concat());
        let keys_per_command = if self.is_cluster() { 1 } else { ARGUMENTS_PER_COMMAND };
        let mut commands =
            Vec::from_iter(keys.chunks(keys_per_command).map(|keys| command(b"DEL", keys)));
        commands.extend(tags.chunks(ARGUMENTS_PER_COMMAND).map(|tags| command(b"TAG.INVAL", tags)));
        for reply in self.execute(&commands).await? {
            accepted(reply)?;
        }
        stats.keys_deleted.add(keys.len());
        stats.tags_invalidated.add(tags.len());
        Ok(())
    }

    pub async fn sweep(&mut self, sweep: &Sweep, has_leases: bool, stats: &Stats) -> Result<()> {
        if sweep.is_empty() {
            return Ok(());
        }
        stats.scans.add(1);
        loop {
            let owners = self.owners().to_vec();
            for server in 0..self.open_servers().await?.len() {
                if has_leases {
                    self.drop_leases(server, sweep).await?;
                }
                self.sweep_server(server, sweep, stats).await?;
            }
            if self.is_cluster() {
                self.refresh().await?;
            }
            // A slot that moved may have carried its keys past the scan.
            if self.owners() == owners {
                return Ok(());
            }
        }
    }

    /// A scan sees neither a fill in flight nor a cached absence. What was filled before this, it finds.
    async fn drop_leases(&mut self, server: usize, sweep: &Sweep) -> Result<()> {
        let globs = match (sweep.tags.is_empty(), sweep.keys.len()) {
            (false, _) => vec![b"*".to_vec()],
            (true, ..=MAX_LEASE_PATTERNS) => sweep.keys.iter().map(Reach::glob).collect(),
            (true, _) => vec![Reaches::new(&sweep.keys).glob()],
        };
        let args =
            Vec::from_iter([&b"LEASE.DROP"[..]].into_iter().chain(globs.iter().map(Vec::as_slice)));
        self.open_servers().await?[server].call(&args).await.map(drop)
    }

    async fn sweep_server(&mut self, server: usize, sweep: &Sweep, stats: &Stats) -> Result<()> {
        let (keys, tags) = (Reaches::new(&sweep.keys), Reaches::new(&sweep.tags));
        // Tags cannot be listed, except by asking each key for its own.
        let glob = if sweep.tags.is_empty() { keys.glob() } else { b"*".to_vec() };
        let mut cursor = b"0".to_vec();
        loop {
            let link = &mut self.open_servers().await?[server];
            let page =
                link.call(&[b"SCAN", &cursor[..], b"MATCH", &glob, b"COUNT", SCAN_COUNT]).await?;
            let Some([next, Value::Array(found)]) = page.as_items() else {
                bail!("{} gave a reply to SCAN that is not valid", link.address);
            };
            let found = found.iter().filter_map(Value::as_bytes).filter(|key| !is_own(key));
            let (reached, others): (Vec<_>, Vec<_>) = found.partition(|key| keys.contains(key));
            let mut lists = Vec::new();
            if !sweep.tags.is_empty() {
                let asks = others.iter().map(|key| Command::new(&[b"TAG.LIST", key]));
                let replies = self.execute(&Vec::from_iter(asks)).await?;
                lists = replies.into_iter().map(accepted).collect::<Result<_>>()?;
            }
            let listed =
                lists.iter().filter_map(Value::as_items).flatten().filter_map(Value::as_bytes);
            self.invalidate(&reached, listed.filter(|tag| tags.contains(tag)), stats).await?;
            cursor = next.as_bytes().context("SCAN gave no cursor")?.to_vec();
            if cursor == b"0" {
                return Ok(());
            }
        }
    }
}

fn is_own(key: &[u8]) -> bool {
    key.starts_with(OWN_PREFIX.as_bytes())
}
