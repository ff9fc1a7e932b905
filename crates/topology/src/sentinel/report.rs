//! What a data node says about itself in INFO.

use std::collections::BTreeMap;
use std::time::Duration;

use super::hosts::is_plain_word;
use crate::Address;
use crate::protocol::{Position, Standing};

const DEFAULT_PRIORITY: u64 = 100;

#[derive(Clone, Debug)]
pub struct Report {
    pub run_id: String,
    /// `None` on a primary.
    pub upstream: Option<Upstream>,
    /// The replication ID, which names the stream that `offset` counts.
    pub history: String,
    pub offset: u64,
    pub priority: u64,
    pub is_announced: bool,
    pub replicas: Vec<Address>,
    /// `None` unless the node is larder.
    pub standing: Option<Standing>,
}

/// A replica's link to its primary.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub primary: Address,
    pub is_up: bool,
    /// Zero while it is up; `None` if it has never been up.
    pub down_for: Option<Duration>,
}

impl Report {
    /// `None` if the text does not say what the node's role is.
    pub fn parse(info: &str) -> Option<Self> {
        let lines = || info.lines().filter_map(|line| line.split_once(':'));
        let fields: BTreeMap<&str, &str> = lines().collect();
        let field = |name: &str| fields.get(name).copied();
        let number = |name| field(name)?.parse::<u64>().ok();
        let upstream = match field("role")? {
            "master" => None,
            "slave" => Some(Upstream {
                primary: Address::new(field("master_host")?, field("master_port")?.parse().ok()?),
                is_up: field("master_link_status") == Some("up"),
                down_for: match field("master_link_down_since_seconds") {
                    Some(seconds) => {
                        seconds.parse::<u32>().ok().map(|n| Duration::from_secs(n.into()))
                    }
                    None => Some(Duration::ZERO),
                },
            }),
            _ => return None,
        };
        let is_replica_line =
            |name: &str| name.strip_prefix("slave").is_some_and(|n| n.parse::<u32>().is_ok());
        Some(Self {
            run_id: field("run_id").filter(|id| is_plain_word(id)).unwrap_or_default().into(),
            upstream,
            history: field("master_replid").unwrap_or_default().into(),
            offset: number("slave_repl_offset").or(number("master_repl_offset")).unwrap_or(0),
            priority: number("slave_priority").unwrap_or(DEFAULT_PRIORITY),
            is_announced: field("replica_announced") != Some("0"),
            replicas: lines()
                .filter(|(name, _)| is_replica_line(name))
                .filter_map(|(_, line)| replica_address(line))
                .collect(),
            standing: Standing::from_info(field),
        })
    }

    pub fn position(&self) -> Position {
        let epoch = self.standing.as_ref().map_or(0, |standing| standing.history_epoch);
        Position { epoch, offset: self.offset }
    }

    /// False for a node that has restarted and not yet caught up.
    pub fn has_whole_history(&self) -> bool {
        match &self.standing {
            Some(standing) => standing.history_complete,
            None => self.upstream.as_ref().is_none_or(|upstream| upstream.down_for.is_some()),
        }
    }

    pub fn says(&self, flag: impl FnOnce(&Standing) -> bool) -> bool {
        self.standing.as_ref().is_some_and(flag)
    }
}

/// Reads `ip=10.0.0.2,port=6379,state=online,…`.
fn replica_address(line: &str) -> Option<Address> {
    let part = |name| line.split(',').find_map(|part| part.strip_prefix(name));
    let port = part("port=")?.parse().ok().filter(|port| *port != 0)?;
    Some(Address::new(part("ip=").filter(|host| is_plain_word(host))?, port))
}
